"""Whole scans and the tables that say what lies in them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lungtexture.case_table import FILE_NAME, case_tables, rows_of
from lungtexture.errors import LungTextureError
from lungtexture.nodules.result import REJECTED, Point
from lungtexture.scan.points import PointsTable, read_points
from lungtexture.scan.reading import read_scan
from lungtexture.scan.scan import Scan
from lungtexture.scan.table import parse_table, read_text
from lungtexture.training.provenance import credit_for, patient_of

NODULE, LESION, IGNORED = "nodule", "lesion", "ignored"
"""A nodule's scan is read completely, as LUNA16's are. Beside a lesion, other nodules may be unmarked."""
UNSIZED_MM = 10.0
"""LUNA16's diameter for an ignored finding that has none."""


@dataclass(frozen=True)
class Mark:
    point: Point
    diameter_mm: float
    role: str = NODULE

    @property
    def counts(self) -> bool:
        return self.role in (NODULE, LESION)


def read_marks(paths: Iterable[Path]) -> dict[str, list[Mark]]:
    """By series. In a table without roles, every row is a nodule."""
    marks: dict[str, list[Mark]] = {}
    for path in paths:
        table = read_points(path)
        size = next((name for name in ("diameter", "long_axis") if table.has([name])), None)
        if size is None or not table.has(["series"]):
            raise LungTextureError(f"{path} needs the columns series and diameter_mm beside each point.")
        roles = table.column("role") or [NODULE] * len(table.rows)
        rows = zip(table.column("series"), table.points, table.millimetres(size), roles, table.places, strict=True)
        for series, point, diameter_mm, written, place in rows:
            role = written.lower()
            if role not in (NODULE, LESION, IGNORED):
                raise LungTextureError(f"{place}: '{written}' is not a role. Write {NODULE}, {LESION} or {IGNORED}.")
            if diameter_mm <= 0 and role != IGNORED:
                raise LungTextureError(f"{place}: a {role} needs its diameter.")
            marks.setdefault(series, []).append(Mark(point, diameter_mm if diameter_mm > 0 else UNSIZED_MM, role))
    return marks


def find_series(name: str, data: Sequence[Path]) -> Path:
    """A DICOM folder or volume file of this name, in one of the folders or one level below."""
    for root in data:
        for folder in (root, *sorted(root.glob("*/"))):
            if (folder / name).exists():
                return folder / name
    raise LungTextureError(f"The series {name} was not found. Give the folder that holds it as DATA.")


def patients_in(paths: Iterable[Path]) -> set[str]:
    """Those whom tables name, as a patient or by a series."""
    tables = (parse_table(read_text(path), str(path), [("patient",), ("series",)]) for path in paths)
    return {patient_of(name) for table in tables for name in table.column("patient", "series")}


def marked_images(data: Sequence[Path], rejected: bool) -> Iterator[tuple[str, Path, Mark]]:
    """The patient, image and mark of cases without outlines: nodules with a diameter, or rejected proposals."""
    for folder, listed in case_tables(data):
        if not listed.rows or listed.has(["texture"]) or not listed.has(["status" if rejected else "diameter"]):
            continue
        table = read_points(folder / FILE_NAME)
        patients = table.column("patient", "id")
        for name, patient, mark in zip(table.column("id"), patients, _marks_of(table), strict=True):
            if (mark.role == REJECTED) == rejected:
                yield patient, folder / f"{name}.ct.nrrd", mark


def _marks_of(table: PointsTable) -> Iterator[Mark]:
    count = len(table.rows)
    sizes = table.millimetres("diameter") if table.has(["diameter"]) else [UNSIZED_MM] * count
    for point, diameter_mm, status in zip(table.points, sizes, table.column("status") or [""] * count, strict=True):
        yield Mark(point, diameter_mm, REJECTED if status.lower() == REJECTED else NODULE)


def read_series(name: str, data: Sequence[Path]) -> Scan:
    return read_scan(find_series(name, data))


def credits_of_series(names: Sequence[str], findings: Iterable[Path]) -> list[str]:
    """From the columns `collection` and `licence`, where a table of findings has them."""
    rows = {row["series"]: row for path in findings for row in rows_of(read_points(path)) if row.get("licence")}
    return [credit_for(name, rows.get(name)) for name in names]
