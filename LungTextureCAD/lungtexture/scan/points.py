"""Points from a table or from Slicer's markups files, and which of them belong to a scan."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _
from lungtexture.scan.scan import ScanOrigin
from lungtexture.scan.table import Table, parse_table, read_text, unguarded

_LPS, _RAS = (1, 1, 1), (-1, -1, 1)
_MARKUP_SYSTEMS = {"lps": _LPS, "ras": _RAS}
_LUNA16_AXES = ("coordx", "coordy", "coordz")
_SYSTEMS = {("l", "p", "s"): _LPS, ("r", "a", "s"): _RAS, _LUNA16_AXES: _LPS}
_SERIES = "seriesuid"
_NAMES = ("label", "name", "id")
_NOT_PLACED = ("0", "3")
_UID = re.compile(r"\d+(\.\d+){3,}")


@dataclass(frozen=True)
class PointsTable(Table):
    """`points` are the rows in LPS millimetres, and `path` is their file."""

    points: list[tuple[float, float, float]]
    path: Path

    @property
    def names(self) -> list[str]:
        return [unguarded(name) for name in self.text(*_NAMES) or [""] * len(self.rows)]

    @property
    def images(self) -> list[Path | None]:
        """The image column. A relative path starts at the table's folder, or else at the working folder."""
        return [self._located(cell) if cell else None for cell in self.column("image") or [""] * len(self.rows)]

    def only(self, rows: Sequence[int]) -> "PointsTable":
        cells, places = [self.rows[row] for row in rows], [self.places[row] for row in rows]
        return PointsTable(self.columns, cells, places, [self.points[row] for row in rows], self.path)

    def _located(self, cell: str) -> Path:
        if "\0" in cell:
            message = _("{name} has an image cell that is no path. Correct it.")
            raise LungTextureError(message.format(name=self.path.name))
        given = _as_path(cell)
        beside = self.path.parent / given
        return Path(os.path.realpath(given if os.path.exists(given) and not os.path.exists(beside) else beside))


def read_points(path: str | Path) -> PointsTable:
    """A table with the columns l,p,s or r,a,s, one of LUNA16's, or a Slicer .mrk.json or .fcsv file."""
    path = Path(path)
    text = read_text(path)
    suffix = path.suffix.lower()
    if suffix == ".json":
        table = _from_markups(text, path.name)
    else:
        table = parse_table(_fiducials_as_table(text) if suffix == ".fcsv" else text, path.name, tuple(_SYSTEMS))
    # Slicer also lists the points that have a name and are not placed yet.
    status = table.column("defined") or [""] * len(table.rows)
    placed = [index for index, cell in enumerate(status) if cell not in _NOT_PLACED]
    table = Table(table.columns, [table.rows[index] for index in placed], [table.places[index] for index in placed])
    system = next(system for system in _SYSTEMS if table.has(system))
    axes = ([sign * mm for mm in table.millimetres(axis)] for axis, sign in zip(system, _SYSTEMS[system], strict=True))
    return PointsTable(table.columns, table.rows, table.places, list(zip(*axes, strict=True)), path)


def points_of_scan(table: PointsTable, origin: ScanOrigin, ct: Path | None) -> PointsTable:
    """The rows of one scan, which was read from `ct` if that is known. A table of other scans alone is refused."""
    rows = sorted(set(rows_of_series(table, origin)) & set(_rows_of_image(table, origin, ct)))
    if table.rows and not rows:
        named = (table.column("image", _SERIES))[0]
        message = _(
            "{name} names another scan ({named}), and has no point for {scan}. Correct its {column} column, or "
            "remove that column."
        )
        raise LungTextureError(
            message.format(
                name=table.path.name,
                named=named,
                scan=ct or _("this one"),
                column="image" if table.has(["image"]) else _SERIES,
            )
        )
    return table.only(rows)


def rows_of_series(table: PointsTable, origin: ScanOrigin) -> list[int]:
    """By the seriesuid column. LUNA16 names each volume file by its UID."""
    cells = table.column(_SERIES) or [""] * len(table.rows)
    in_title = _UID.search(origin.title)
    uid = origin.identifiers.series_uid if origin.identifiers else in_title and in_title[0]
    if not uid and len(set(cells)) < 2:
        return list(range(len(cells)))
    return _chosen(table, cells, [cell == uid for cell in cells])


def _rows_of_image(table: PointsTable, origin: ScanOrigin, ct: Path | None) -> list[int]:
    cells = table.column("image") or [""] * len(table.rows)
    if ct is None and origin == ScanOrigin() and len(set(cells)) < 2:
        return list(range(len(cells)))
    images = dict(zip(cells, table.images, strict=True))
    is_ours = {cell: bool(image and _names_scan(cell, image, origin, ct)) for cell, image in images.items()}
    return _chosen(table, cells, [is_ours[cell] for cell in cells])


def _chosen(table: PointsTable, cells: list[str], ours: list[bool]) -> list[int]:
    """A row that names no scan is this one's, unless the table has another."""
    if all(is_ours or not cell for cell, is_ours in zip(cells, ours, strict=True)):
        return list(range(len(cells)))
    if "" in cells:
        message = _("{place} names no scan, while other rows do. Fill it in.")
        raise LungTextureError(message.format(place=table.places[cells.index("")]))
    return [row for row, is_ours in enumerate(ours) if is_ours]


def _names_scan(cell: str, image: Path, origin: ScanOrigin, ct: Path | None) -> bool:
    """By its path or, where nothing lies there because the table has been moved, by how the scan's path ends."""
    paths = [Path(os.path.realpath(path)) for path in ([ct] if ct else [])]
    if origin.dicom_files:
        paths.append(Path(os.path.realpath(os.path.commonpath(origin.dicom_files))))
        if any(path.is_relative_to(image) for path in paths):
            return True
    if not paths:
        return image.name == origin.title
    if os.path.exists(image):
        return image in paths
    parts = _as_path(cell).parts
    return any(path.parts[-len(parts) :] == parts for path in paths)


def _as_path(cell: str) -> Path:
    return Path(os.path.expanduser(cell.replace("\\", "/")))


def _from_markups(text: str, name: str) -> Table:
    rows = []
    try:
        for markup in json.loads(text)["markups"]:
            if markup["type"] != "Fiducial":
                message = _("{name} holds a markup of type {kind}. Save a point list.")
                raise LungTextureError(message.format(name=name, kind=markup["type"]))
            signs = _MARKUP_SYSTEMS[markup.get("coordinateSystem", "LPS").lower()]
            for point in markup.get("controlPoints", []):
                if point.get("positionStatus", "defined") == "defined":
                    axes = zip("lps", signs, point["position"], strict=True)
                    rows.append(
                        {"label": str(point.get("label", ""))} | {a: str(sign * float(mm)) for a, sign, mm in axes}
                    )
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        message = _("{name} is not a whole Slicer point list. Save it again as .mrk.json.")
        raise LungTextureError(message.format(name=name)) from error
    places = [_("{name}, point {number}").format(name=name, number=number + 1) for number in range(len(rows))]
    return Table(["label", *"lps"], rows, places)


def _fiducials_as_table(text: str) -> str:
    """An .fcsv file names its coordinate system and its columns in comments, and may have two more than it names."""
    axes = "l,p,s" if re.search(r"^# CoordinateSystem = (LPS|1)", text, re.MULTILINE) else "r,a,s"
    return re.sub(r"^# columns = (id|label),x,y,z(.*)", rf"\1,{axes}\2,defined,auto_created", text, flags=re.MULTILINE)
