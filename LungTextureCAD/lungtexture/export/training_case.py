"""A corrected reading as a case that `lungtexture train` reads. Only voxels, geometry and labels are written."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from lungtexture.anatomy.chest import turned
from lungtexture.case_table import DIGEST_DIGITS, FILE_NAME, FORMAT_VERSION, SAVED_PREFIX, read_case_table, rows_of
from lungtexture.errors import LungTextureError
from lungtexture.export.folders import check_replaceable, staged
from lungtexture.export.ownership import Ledger, work_in_the_way
from lungtexture.export.tables import write_csv
from lungtexture.i18n import _
from lungtexture.measurement.relabelling import relabel_slices
from lungtexture.nodules.classes import NON_SOLID, PART_SOLID, SOLID
from lungtexture.nodules.cube import neighbourhood
from lungtexture.nodules.result import REJECTED, NoduleFindings
from lungtexture.patterns.classes import NORMAL
from lungtexture.patterns.result import PatternResult
from lungtexture.reading import Reading
from lungtexture.reading.proposals import verdicts
from lungtexture.scan.crops import bounding_box, crop
from lungtexture.scan.geometry import axial_view, paste
from lungtexture.scan.scan import Scan
from lungtexture.scan.volume_files import write_nrrd

_FOLDS = 3
_MARGIN_MM = 10
_DIGESTED_SLICES = 8
"""A case's id comes from so many. Another number would give stored cases another id."""
_PART = re.compile(r"(-n\d+)?\.((ct|patterns|lungs|honeycombing|readers)\.nrrd|slices\.csv)")
"""What follows a case's id in the names of its files."""
# On LIDC's scales.
_TEXTURE_SCORES = {NON_SOLID: 1, PART_SOLID: 3, SOLID: 5}
_CALCIFIED, _NOT_CALCIFIED = 3, 6

Cells = dict[str, object]


def save_training_case(reading: Reading, folder: str | Path, patient: str | None = None) -> str:
    """Add the scan to the cases in a folder, or replace it there, and return its id.

    Scans that are given the same `patient` code stay in one fold. Only a digest of the code is stored.
    A case whose files or rows were changed since it was saved is refused, with `WorkInTheWayError`.
    """
    outlined = [nodule for nodule in reading.nodules if nodule.findings.is_finding and nodule.mask]
    rejected = _rejections(reading)
    if not (reading.patterns or outlined or rejected):
        raise LungTextureError(_("There is nothing to train on yet. Analyse the scan, or mark a nodule."))
    case = check_training_case(reading.scan, folder)
    patient = f"patient-{_digest(patient.encode())}" if patient else case
    common: Cells = {"patient": patient, "fold": int(patient[-4:], 16) % _FOLDS, "format_version": FORMAT_VERSION}
    patterns, nodules, rejections = _places(folder)
    if result := reading.patterns:
        with _replacing(patterns, case) as (stage, rows):
            rows.append({"id": case} | common | {"labels": _write_patterns(reading.scan, result, stage, case)})
    if outlined or _files_of(nodules, case):
        with _replacing(nodules, case) as (stage, rows):
            rows += _write_nodules(reading, stage, case, common)
    if rejected or _files_of(rejections, case):
        with _replacing(rejections, case) as (stage, rows):
            rows += _write_rejections(reading.scan, rejected, stage, case, common)
    return case


def check_training_case(scan: Scan, folder: str | Path) -> str:
    """The id of the scan's case, if saving it would lose nobody's work."""
    sample = scan.voxels[:: max(len(scan.voxels) // _DIGESTED_SLICES, 1)]
    case = f"{SAVED_PREFIX}{_digest(sample.tobytes())}"
    for place in _places(folder):
        check_replaceable(place, _files_of(place, case))
        recorded = Ledger(place).checksums(case)
        own, _others = _own_and_other_rows(place, case)
        if own and recorded and _rows_checksum(own) not in recorded:
            raise work_in_the_way(
                place, [_("the rows of {case} in {file_name}").format(case=case, file_name=FILE_NAME)]
            )
    return case


def _places(folder: str | Path) -> tuple[Path, Path, Path]:
    return Path(folder, "patterns"), Path(folder, "nodules"), Path(folder, "rejected")


def _files_of(place: Path, case: str) -> list[str]:
    return [path.name for path in sorted(place.glob(f"{case}*")) if _PART.fullmatch(path.name.removeprefix(case))]


@contextmanager
def _replacing(place: Path, case: str) -> Iterator[tuple[Path, list[Cells]]]:
    """Yield a folder for the case's files and a list for its rows, which replace those that it had."""
    _own, others = _own_and_other_rows(place, case)
    with staged(place, last=FILE_NAME, stale=_files_of(place, case), merged=FILE_NAME) as stage:
        rows: list[Cells] = []
        yield stage, rows
        _write_cases(stage, others + rows)
        Ledger(place).add({case: _rows_checksum(_own_and_other_rows(stage, case)[0])})


def _write_patterns(scan: Scan, result: PatternResult, stage: Path, case: str) -> str:
    """Only the slices around the lungs are kept: a face could identify the patient."""
    slices = result.figures.slices
    # A label on a normal slice has covered all its lung, which is no outline.
    if covered := [(row.s_mm, None) for row in slices if row.covered and row.model_label == NORMAL.key]:
        result = relabel_slices(scan, result, covered)
    view = axial_view(scan)
    lungs = view.project(result.lungs)
    box = bounding_box(lungs, round(_MARGIN_MM / view.scan.spacing[2]))[0], slice(0, None), slice(0, None)
    volumes = {"ct": view.scan.voxels, "patterns": view.project(result.patterns), "lungs": lungs}
    if result.honeycombing is not None:
        volumes["honeycombing"] = view.project(result.honeycombing)
    if result.figures.quality and result.figures.quality.turned:  # As the model read it, which the sides follow.
        volumes = {name: turned(voxels) for name, voxels in volumes.items()}
    for name, voxels in volumes.items():
        write_nrrd(crop(Scan(voxels, view.scan.affine), box), stage / f"{case}.{name}.nrrd")
    relabelled = [{"s_mm": row.s_mm, "label": row.label} for row in slices if row.overridden]
    write_csv(stage / f"{case}.slices.csv", relabelled, ("s_mm", "label"))
    return "slices" if not result.figures.has_volumes or (relabelled and not result.figures.edited) else "voxels"


def _write_nodules(reading: Reading, stage: Path, case: str, common: Cells) -> list[Cells]:
    rows = []
    for number, result in enumerate(reading.nodules, start=1):
        nodule = result.findings
        if not (nodule.is_finding and result.mask):
            continue
        name = f"{case}-n{number}"
        near = neighbourhood(reading.scan, nodule.centre)
        outline = Scan(np.zeros(near.voxels.shape, np.uint8), near.affine)
        paste(result.mask, outline, 1)
        write_nrrd(near, stage / f"{name}.ct.nrrd")
        write_nrrd(outline, stage / f"{name}.readers.nrrd")
        scores = {
            "thickness_mm": nodule.thickness_mm,
            "texture": _TEXTURE_SCORES[nodule.texture],
            "calcification": _CALCIFIED if nodule.calcified else _NOT_CALCIFIED,
        }
        rows.append({"id": name} | common | dict(zip("lps", nodule.centre, strict=True)) | scores)
    return rows


def _rejections(reading: Reading) -> dict[int, NoduleFindings]:
    """By their numbers among the points. A second point that was rejected on a finding says nothing against that."""
    found = [point.findings for point in reading.found_nodules]
    return {
        number: nodule.findings
        for number, nodule in enumerate(reading.nodules, start=1)
        if nodule.findings.status == REJECTED and verdicts([nodule.findings], found) == [None]
    }


def _write_rejections(
    scan: Scan, rejected: dict[int, NoduleFindings], stage: Path, case: str, common: Cells
) -> list[Cells]:
    rows = []
    for number, nodule in rejected.items():
        name = f"{case}-n{number}"
        write_nrrd(neighbourhood(scan, nodule.centre), stage / f"{name}.ct.nrrd")
        facts = {"thickness_mm": nodule.thickness_mm, "status": REJECTED, "origin": nodule.origin}
        rows.append({"id": name} | common | dict(zip("lps", nodule.centre, strict=True)) | facts)
    return rows


def _own_and_other_rows(folder: Path, case: str) -> tuple[list[Cells], list[Cells]]:
    table = folder / FILE_NAME
    own: list[Cells] = []
    others: list[Cells] = []
    for row in rows_of(read_case_table(table)) if table.is_file() else ():
        if not row["id"]:
            message = _("{table} has a row without an id. Correct it, or choose another folder.")
            raise LungTextureError(message.format(table=table))
        (own if row["id"].startswith(case) else others).append(dict(row))
    return own, others


def _rows_checksum(rows: list[Cells]) -> str:
    """The same after a spreadsheet has sorted the table, or has added a column that these rows leave empty."""
    cells = [sorted((column, cell) for column, cell in row.items() if cell) for row in rows]
    return _digest(ascii(sorted(cells)).encode())


def _write_cases(stage: Path, rows: list[Cells]) -> None:
    write_csv(stage / FILE_NAME, rows, list(dict.fromkeys(["id", *(column for row in rows for column in row)])))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_DIGITS]
