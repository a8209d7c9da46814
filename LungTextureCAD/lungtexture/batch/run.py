"""Running a cohort."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from lungtexture.batch.cluster import run_on_cluster
from lungtexture.batch.cohort import COHORT_FILE, SEARCHING, SKIPPED_FILE, BatchProgress, Cohort
from lungtexture.batch.jobs import BatchOptions, Row, plan_batch
from lungtexture.batch.local import run_locally
from lungtexture.export.extras import check_extras
from lungtexture.export.folders import check_replaceable
from lungtexture.models.manifest import bundled_model, read_manifest
from lungtexture.models.tasks import PATTERN_TASK
from lungtexture.scan.sources import Input, Skipped

if TYPE_CHECKING:
    from lungtexture.engine import Engine


@dataclass(frozen=True)
class BatchOutcome:
    """`rows` are those of `table`, of which `reused` were done by an earlier run."""

    table: Path
    rows: list[Row]
    skipped: list[Skipped]
    reused: int

    @property
    def failed(self) -> int:
        return sum(row["status"] != "ok" for row in self.rows)


def run_batch(
    inputs: Iterable[Input] | Path,
    out: str | Path,
    options: BatchOptions | None = None,
    progress: Callable[[BatchProgress], None] | None = None,
    engine: "Engine | None" = None,
    scheduler: str | None = None,
) -> BatchOutcome:
    """Analyse every scan of the inputs that `out` has no current result for. A reader's work there is left alone.

    Args:
        inputs: files, folder trees, and lists of one series' DICOM files.
        out: the folder for cohort.csv, and for a result folder a scan.
        options: the extra exports, the device and the pattern model.
        progress: is called on this thread, and may raise `Cancelled`: what is finished stays, and is listed.
        engine: stands for the options' model and device.
        scheduler: the address of a Dask scheduler whose workers see the same files.
    """
    options = options or BatchOptions()
    out = Path(out).absolute()
    tell = progress or (lambda _: None)
    check_extras(options.extras)
    model = engine.models[PATTERN_TASK] if engine else Path(options.pattern_model or bundled_model("patterns"))
    sha256 = read_manifest(model, "patterns").sha256
    inputs = [inputs] if isinstance(inputs, str | Path) else inputs
    check_replaceable(out, (COHORT_FILE, SKIPPED_FILE))
    plan = plan_batch(inputs, out, options.extras, sha256, lambda: tell(SEARCHING))
    cohort = Cohort(plan, out, tell)
    try:
        if cohort.missing and scheduler:
            shared = replace(options, pattern_model=None if model == bundled_model("patterns") else model.absolute())
            run_on_cluster(cohort.missing, cohort, shared, sha256, scheduler)
        elif cohort.missing:
            run_locally(cohort.missing, cohort, lambda: engine or _new_engine(options))
    finally:
        cohort.save()
    cohort.report()
    return BatchOutcome(cohort.table, cohort.rows, plan.skipped, cohort.reused)


def _new_engine(options: BatchOptions) -> "Engine":
    from lungtexture.engine import Engine

    return Engine(options.device, pattern_model=options.pattern_model)
