"""A scan's result folder."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from lungtexture.export import rows
from lungtexture.export.extras import EXTRA_FILES, check_extras
from lungtexture.export.folders import check_replaceable, staged, writing_to
from lungtexture.export.ownership import work_in_the_way
from lungtexture.export.summary_file import SUMMARY, listed_files, read_summary, write_summary
from lungtexture.export.tables import write_csv
from lungtexture.reading import Reading
from lungtexture.scan.geometry import paste
from lungtexture.scan.scan import Scan
from lungtexture.scan.volume_files import write_nrrd

_OF_EVERY_ANALYSIS = ("patterns.nrrd", "lungs.nrrd", "honeycombing.nrrd", "slices.csv", "nodules.csv", SUMMARY)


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
    # What is left of an earlier result would describe another reading, perhaps of another patient.
    with staged(folder, last=SUMMARY, stale=_earlier_names(folder), set_aside=set_aside) as stage:
        _write_tables_and_maps(reading, stage)
        _write_extras(reading, stage, extras)
        written = [folder / path.name for path in sorted(stage.iterdir())]
        write_summary(rows.summary(reading) | ({"made_from": made_from} if made_from else {}), stage)
    return [*written, folder / SUMMARY]


def check_result_folder(
    folder: Path, extras: Collection[str], with_nodules: bool, inputs: Collection[Path]
) -> dict[Path, Path]:
    """Refuse before an analysis what `write_results` would refuse after it.

    `inputs` are the files of points and corrections. Those that are the folder's own results, changed and now fed
    back, are to be set aside. Returns all that is, with its new name.
    """
    earlier = _earlier_names(folder)
    names = [*_OF_EVERY_ANALYSIS, *earlier, *(name for extra in extras for name in EXTRA_FILES[extra])]
    if with_nodules:
        names.append("nodules.nrrd")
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


def _write_tables_and_maps(reading: Reading, stage: Path) -> None:
    affine = reading.scan.affine
    if result := reading.patterns:
        write_nrrd(Scan(result.patterns, affine), stage / "patterns.nrrd")
        write_nrrd(Scan(result.lungs, affine), stage / "lungs.nrrd")
        if result.honeycombing is not None:
            write_nrrd(Scan(result.honeycombing, affine), stage / "honeycombing.nrrd")
        write_csv(stage / "slices.csv", rows.slice_rows(result.figures), rows.SLICE_COLUMNS)
    write_csv(stage / "nodules.csv", rows.nodule_rows(reading), ("name", *"lps", *rows.NODULE_COLUMNS))
    if any(point.result.mask for point in reading.found_nodules):
        outlines = Scan(np.zeros(reading.scan.voxels.shape, np.min_scalar_type(len(reading.nodules))), affine)
        for number, nodule in enumerate(reading.nodules, start=1):
            if nodule.mask and nodule.findings.is_finding:
                paste(nodule.mask, outlines, number)
        write_nrrd(outlines, stage / "nodules.nrrd")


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
