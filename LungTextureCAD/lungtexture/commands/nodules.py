"""`lungtexture nodules`."""

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from lungtexture.commands.common import points_table, scan_marks, start_engine, tell_of_kept
from lungtexture.errors import LungTextureError, NoLungsError
from lungtexture.export.folders import check_replaceable, staged
from lungtexture.export.rows import NODULE_COLUMNS, nodule_rows
from lungtexture.export.tables import write_csv
from lungtexture.nodules.clicks import Click, clicks_in
from lungtexture.nodules.cube import check_inside
from lungtexture.nodules.guidelines import GuidelineChoice
from lungtexture.nodules.marks import ScanMarks
from lungtexture.nodules.result import UNREAD
from lungtexture.scan.points import PointsTable, rows_of_series
from lungtexture.scan.reading import read_scan
from lungtexture.scan.table import heading_key

if TYPE_CHECKING:
    from lungtexture.engine import Engine

_ADDED = (*NODULE_COLUMNS, "error")
_ADDED_KEYS = set(map(heading_key, _ADDED))
Row = dict[str, object]


def run(options: argparse.Namespace) -> int:
    """A row that cannot be read gets its reason under `error`, and the others go on."""
    table = points_table(options.points)
    if options.out.is_dir():
        raise LungTextureError(f"--out is the folder {options.out}. Give the name of a table, such as read.csv.")
    if options.out.resolve() == options.points.resolve():
        raise LungTextureError("--out is the points table itself. Choose another name for the result.")
    kept = check_replaceable(options.out.parent, [options.out.name])
    for key in map(heading_key, table.columns):
        if key != "image":
            table.text(key)  # The cells are written again, as UTF-8.
    by_image = _clicks_by_image(table, options)
    if len(by_image) > 1 and scan_marks(options) != ScanMarks():
        raise LungTextureError(
            f"{options.points.name} covers several scans, and options such as --age or --clear describe one. "
            "Give each scan its own table."
        )
    engine = start_engine(options)
    # A model that cannot be used is one error, not one for every row.
    engine.warm_up(lobes=options.lobes, search=False)
    answers: dict[int, Row] = {}
    for image, clicks in by_image.items():
        answers |= _read(engine, table, image, clicks, options)
    names = _kept_names(table.columns)
    rows = [{names[key]: cell for key, cell in row.items()} | answers[index] for index, row in enumerate(table.rows)]
    with staged(options.out.parent) as stage:
        write_csv(stage / options.out.name, rows, [*names.values(), *_ADDED])
    tell_of_kept(kept)
    failures = [f"{place}: {row['error']}" for place, row in zip(table.places, rows, strict=True) if row.get("error")]
    for failure in failures:
        print(f"lungtexture: {failure}", file=sys.stderr)
    print(f"Read {len(rows) - len(failures)} of {len(rows)} points on {engine.device}. Wrote {options.out}")
    return int(bool(failures))


def _clicks_by_image(table: PointsTable, options: argparse.Namespace) -> dict[Path | None, dict[int, Click]]:
    if not (options.image or table.has(["image"])):
        raise LungTextureError(f"{options.points.name} has no image column. Add one, or name the CT with --image.")
    default = options.image.resolve() if options.image else None
    grouped: dict[Path | None, dict[int, Click]] = defaultdict(dict)
    for index, (image, click) in enumerate(zip(table.images, clicks_in(table), strict=True)):
        grouped[image or default][index] = click
    return grouped


def _read(
    engine: "Engine", table: PointsTable, image: Path | None, clicks: dict[int, Click], options: argparse.Namespace
) -> dict[int, Row]:
    """One scan's points together, since a guideline counts them."""
    try:
        if image is None:
            raise LungTextureError("This row names no image. Fill in its image cell.")
        scan = read_scan(image)
        of_this_series = rows_of_series(table.only(list(clicks)), scan.origin)
    except LungTextureError as error:
        return {index: {"error": str(error)} for index in clicks}
    inside: dict[int, Click] = {}
    answers: dict[int, Row] = {}
    for number, (index, click) in enumerate(clicks.items()):
        try:
            if number not in of_this_series:
                raise LungTextureError("This row names another scan in its seriesuid cell.")
            if click.status == UNREAD:
                raise LungTextureError("This row is an unread proposal. Set its status to accepted or rejected.")
            check_inside(scan, click.point)
            inside[index] = click
        except LungTextureError as error:
            answers[index] = {"error": str(error)}
    try:
        reading = engine.read(
            scan,
            inside.values(),
            guideline=GuidelineChoice(options.guideline, options.risk),
            marks=scan_marks(options),
            force=options.force,
            patterns=options.lobes,
            search=False,
        )
    except NoLungsError as error:
        return {index: {"error": str(error)} for index in clicks}
    for index, row in zip(inside, nodule_rows(reading), strict=True):
        answers[index] = {column: row.get(column) for column in NODULE_COLUMNS}
    return answers


def _kept_names(columns: list[str]) -> dict[str, str]:
    """A column of the input that has the name of an added one is kept as input_<name>."""
    names = {}
    for column in columns:
        name = column
        while heading_key(name) in _ADDED_KEYS or (name != column and name in columns):
            name = f"input_{name}"
        names[column] = name
    return names
