"""A scan's result folder."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from lungtexture.export import change_rows, rows
from lungtexture.export.extras import EXTRA_FILES, check_extras
from lungtexture.export.folders import check_replaceable, staged, writing_to
from lungtexture.export.ownership import work_in_the_way
from lungtexture.export.reading_file import READING, write_reading
from lungtexture.export.summary_content import summary_of
from lungtexture.export.summary_file import SUMMARY, listed_files, read_summary, write_summary
from lungtexture.export.tables import write_csv
from lungtexture.reading import Reading
from lungtexture.scan.geometry import paste
from lungtexture.scan.scan import Scan
from lungtexture.scan.volume_files import write_nrrd

PATTERNS, LUNGS, HONEYCOMBING, LOBES = "patterns.nrrd", "lungs.nrrd", "honeycombing.nrrd", "lobes.nrrd"
SLICES, NODULES, OUTLINES, CANDIDATES = "slices.csv", "nodules.csv", "nodules.nrrd", "candidates.csv"
CHANGES, PATTERN_CHANGES, NEW_DISEASE = OF_A_COMPARISON = ("changes.csv", "pattern_changes.csv", "new_disease.nrrd")
THUMBNAIL = "thumbnail.jpg"
_OF_EVERY_ANALYSIS = (PATTERNS, LUNGS, HONEYCOMBING, SLICES, NODULES, READING, SUMMARY)


def write_results(
    reading: Reading,
    folder: str | Path,
    extras: Collection[str] = (),
    made_from: str = "",
    set_aside: Collection[str] = (),
) -> list[Path]:
    """Replace a folder's results with those of a reading, and return the files' paths.

    Raises `WorkInTheWayError`, with nothing touched, if a file would be lost that somebody else made or changed.

    Args:
        reading: from `Engine.read`.
        folder: is made if need be. Other files in it are left alone.
        extras: any of "report", "findings", "picture" and "dicom".
        made_from: is kept in the summary, for a batch to recognise the result.
        set_aside: the names of files that are not refused if changed, but kept as kept-1-<name>.
    """
    folder = Path(folder)
    check_extras(extras)
    earlier = _earlier_names(folder)
    # What is left of an earlier result would describe another reading, perhaps of another patient.
    with staged(folder, last=SUMMARY, stale=earlier, set_aside=set_aside) as stage:
        _write_patterns(reading, stage)
        _write_nodules(reading, stage)
        _write_changes(reading, stage)
        write_reading(reading, stage)
        _write_extras(reading, stage, extras)
        if made_from or THUMBNAIL in earlier:  # A cohort's page shows it.
            _write_thumbnail(reading, stage)
        written = [folder / path.name for path in sorted(stage.iterdir())]
        write_summary(summary_of(reading) | ({"made_from": made_from} if made_from else {}), stage)
    return [*written, folder / SUMMARY]


def check_result_folder(
    folder: Path, extras: Collection[str], expected: Collection[str], inputs: Collection[Path]
) -> dict[Path, Path]:
    """Refuse before an analysis what `write_results` would refuse after it.

    `expected` are the files that not every analysis writes. `inputs` are the files of points and corrections. Those
    that are the folder's own results, changed and now fed back, are to be set aside. Returns all that is, with its new
    name.
    """
    earlier = _earlier_names(folder)
    names = [*_OF_EVERY_ANALYSIS, *expected, *earlier, *(name for extra in extras for name in EXTRA_FILES[extra])]
    with writing_to(folder):
        given = [path for path in inputs if path.is_file()]
        read = [name for name in names if (folder / name).is_file() and any(map((folder / name).samefile, given))]
    kept = check_replaceable(folder, names, [name for name in read if name in earlier])
    if foreign := [name for name in read if name not in earlier]:
        raise work_in_the_way(folder, foreign)
    return kept


def _earlier_names(folder: Path) -> list[str]:
    with writing_to(folder):
        return [path.name for path in listed_files(folder, read_summary(folder))]


def _write_patterns(reading: Reading, stage: Path) -> None:
    if result := reading.patterns:
        maps = {PATTERNS: result.patterns, LUNGS: result.lungs, HONEYCOMBING: result.honeycombing, LOBES: result.lobes}
        for name, labels in maps.items():
            if labels is not None:
                write_nrrd(Scan(labels, reading.scan.affine), stage / name)
        write_csv(stage / SLICES, rows.slice_rows(result.figures), rows.SLICE_COLUMNS)


def _write_nodules(reading: Reading, stage: Path) -> None:
    write_csv(stage / NODULES, rows.nodule_rows(reading), rows.POINT_COLUMNS)
    if reading.search:
        write_csv(stage / CANDIDATES, rows.candidate_rows(reading), rows.CANDIDATE_COLUMNS)
    if any(point.result.mask for point in reading.found_nodules):
        scan = reading.scan
        outlines = Scan(np.zeros(scan.voxels.shape, np.min_scalar_type(len(reading.nodules))), scan.affine)
        for number, nodule in enumerate(reading.nodules, start=1):
            if nodule.mask and nodule.findings.is_finding:
                paste(nodule.mask, outlines, number)
        write_nrrd(outlines, stage / OUTLINES)


def _write_changes(reading: Reading, stage: Path) -> None:
    if reading.new_disease is not None:
        write_csv(stage / CHANGES, change_rows.change_rows(reading), change_rows.CHANGE_COLUMNS)
        write_csv(stage / PATTERN_CHANGES, change_rows.pattern_change_rows(reading), change_rows.PATTERN_CHANGE_COLUMNS)
        write_nrrd(Scan(reading.new_disease, reading.scan.affine), stage / NEW_DISEASE)


def _write_thumbnail(reading: Reading, stage: Path) -> None:
    from lungtexture.export.thumbnail import save_thumbnail

    if reading.patterns:
        save_thumbnail(reading.scan, reading.patterns, stage / THUMBNAIL)


def _write_extras(reading: Reading, stage: Path, extras: Collection[str]) -> None:
    """Each export's libraries are imported only if it is asked for, since a cold start counts them."""
    if "report" in extras:
        from lungtexture.export.report import report_html

        (stage / "report.html").write_text(report_html(reading), encoding="utf-8")
    if "findings" in extras:
        from lungtexture.export.findings import findings_text

        (stage / "findings.txt").write_text(findings_text(reading), encoding="utf-8")
    if "picture" in extras:
        from lungtexture.export.poster import poster

        poster(reading).save(stage / "result.png")
    if "dicom" in extras:
        from lungtexture.export.dicom import save_dicom

        save_dicom(reading, stage)
