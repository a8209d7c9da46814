"""What the commands share."""

import argparse
import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from lungtexture.collector import collector_paused
from lungtexture.models.tasks import TASKS
from lungtexture.nodules.clicks import READER_PREFIX, Click, clicks_in, unread_columns
from lungtexture.nodules.marks import ScanMarks
from lungtexture.nodules.result import UNREAD
from lungtexture.scan.points import PointsTable, points_of_scan, read_points
from lungtexture.scan.scan import Scan

if TYPE_CHECKING:
    from lungtexture.engine import Engine


def points_table(path: Path) -> PointsTable:
    table = read_points(path)
    if unread := unread_columns(table):
        print(
            f"lungtexture: {path.name}: {', '.join(unread)} will override nothing. The columns that do are "
            f"{READER_PREFIX}texture, {READER_PREFIX}diameter_mm, {READER_PREFIX}suspicious and so on.",
            file=sys.stderr,
        )
    return table


def clicks_of(table: PointsTable | None, scan: Scan, ct: Path, proposals: bool = False) -> list[Click]:
    """Those of one scan. A table of `proposals` holds verdicts."""
    if table is None:
        return []
    clicks = clicks_in(points_of_scan(table, scan.origin, ct), proposals)
    unread = sum(click.status == UNREAD for click in clicks)
    if unread and (not proposals or unread == len(clicks)):
        print(
            f"lungtexture: {table.path.name}: the proposals that are still unread ({unread}) count for nothing. "
            "Set each one's status to accepted or rejected.",
            file=sys.stderr,
        )
    return clicks


def scan_marks(options: argparse.Namespace) -> ScanMarks:
    answers = {"yes": True, "no": False}
    return ScanMarks(
        clear=options.clear,
        incomplete=options.incomplete,
        other_finding=options.other_finding,
        age=options.age,
        sex=options.sex,
        family_history=answers.get(options.family_history),
        emphysema=answers.get(options.emphysema),
    )


def tell_of_kept(kept: dict[Path, Path]) -> None:
    for old, new in kept.items():
        if new.exists():  # Unless it did not have to give way.
            print(f"The earlier {old.name} is kept as {new.name}")


def start_engine(options: argparse.Namespace) -> "Engine":
    with collector_paused():
        from lungtexture.engine import Engine

        gc.freeze()  # What torch has made lasts as long as the process.
    models = {task.argument: vars(options).get(task.argument) for task in TASKS.values()}
    return Engine(options.device, **models)
