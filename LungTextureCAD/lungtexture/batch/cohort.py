"""cohort.csv as it fills, and the progress of the run."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lungtexture.batch.jobs import Job, Plan, Row
from lungtexture.batch.page import cohort_page
from lungtexture.batch.patients import patient_keys
from lungtexture.errors import LungTextureError
from lungtexture.export.folders import staged
from lungtexture.export.tables import write_csv
from lungtexture.export.totals import TOTAL_COLUMNS
from lungtexture.i18n import _, translated
from lungtexture.records import to_plain
from lungtexture.scan.names import readable

COLUMNS = ("input", "series", "output", "status", "error", *TOTAL_COLUMNS, "date", "patient_key", "kept")
COHORT_FILE, PAGE_FILE, SKIPPED_FILE = FILES = ("cohort.csv", "cohort.html", "skipped.csv")


@dataclass(frozen=True)
class BatchProgress:
    """`total` is 0 while the scans are being found. `message` tells of the latest scan, and names no patient."""

    fraction: float
    done: int
    total: int
    seconds_left: float | None
    message: str


def searching() -> BatchProgress:
    return BatchProgress(0.0, 0, 0, None, _("finding the scans"))


class Cohort:
    """A row for each scan that is settled, in the order of the inputs."""

    def __init__(self, plan: Plan, out: Path, progress: Callable[[BatchProgress], None]) -> None:
        self.table = out / COHORT_FILE
        self._plan = plan
        self._progress = progress
        self._settled: dict[Path, Row] = {}
        for job in plan.jobs:
            progress(searching())
            if row := job.finished_row():
                self._settled[job.folder] = row
        self._settled_before = len(self._settled)
        self.reused = sum(row["status"] == "ok" for row in self._settled.values())
        self._message = _("{reused} already done").format(reused=self.reused) if self.reused else _("starting")
        self._started = time.monotonic()
        with staged(out) as stage:
            write_csv(stage / SKIPPED_FILE, map(_as_text, map(to_plain, plan.skipped)), ("input", "what", "reason"))
        self._patient_keys = patient_keys(plan.jobs, out)
        self.save()

    @property
    def rows(self) -> list[Row]:
        folders = [job.folder for job in self._plan.jobs if job.folder in self._settled]
        rows = [self._settled[folder] | {"patient_key": self._patient_keys.get(folder)} for folder in folders]
        return rows + self._plan.failures

    @property
    def missing(self) -> list[Job]:
        return [job for job in self._plan.jobs if job.folder not in self._settled]

    def record(self, job: Job, row: Row) -> None:
        self._settled[job.folder] = row
        self._message = f"{job.folder.name} {translated(str(row['status']))}"
        with suppress(LungTextureError):  # A spreadsheet may hold the table open. The last save does report.
            self.save()

    def save(self) -> None:
        with staged(self.table.parent) as stage:
            write_csv(stage / COHORT_FILE, map(_as_text, self.rows), COLUMNS)

    def save_page(self) -> None:
        """It holds a picture of every scan, so it is written once a run."""
        with staged(self.table.parent) as stage:
            page = cohort_page(list(map(_as_text, self.rows)), self.table.parent, len(self.missing))
            (stage / PAGE_FILE).write_text(page, encoding="utf-8")

    def report(self, under_way: float = 0, news: str = "") -> None:
        """`under_way` counts scans that are begun and not settled, in fractions. `news` replaces the message."""
        done = len(self._settled)
        total = len(self._plan.jobs)
        reached = min(done + under_way, total)
        worked = reached - self._settled_before
        left = (time.monotonic() - self._started) / worked * (total - reached) if worked >= 1 else None
        self._progress(BatchProgress(reached / total if total else 1.0, done, total, left, news or self._message))


def _as_text(row: Row) -> Row:
    """One name in another encoding must not keep a program from reading the table."""
    return {column: readable(cell) if isinstance(cell, str) else cell for column, cell in row.items()}
