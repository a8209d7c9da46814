"""Running a cohort."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lungtexture.batch.cluster import run_on_cluster
from lungtexture.batch.cohort import FILES, PAGE_FILE, BatchProgress, Cohort, searching
from lungtexture.batch.jobs import BatchOptions, Row, plan_batch
from lungtexture.batch.local import run_locally
from lungtexture.export.extras import check_extras
from lungtexture.export.folders import check_replaceable
from lungtexture.models.manifest import PAPER, bundled_model, model_file, read_manifest
from lungtexture.models.tasks import TASKS, Task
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
    def page(self) -> Path:
        return self.table.with_name(PAGE_FILE)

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
        out: the folder for cohort.csv and cohort.html, and for a result folder a scan.
        options: the extra exports, what is left out, the device and the models.
        progress: is called on this thread, and may raise `Cancelled`: what is finished stays, and is listed.
        engine: stands for the options' models and device.
        scheduler: the address of a Dask scheduler whose workers see the same files.
    """
    options = options or BatchOptions()
    out = Path(out).absolute()
    tell = progress or (lambda _: None)
    check_extras(options.extras)
    models = engine.models if engine else _chosen_models(options)
    checksums = {task: read_manifest(models[task], task.key).sha256 for task in options.tasks}
    inputs = [inputs] if isinstance(inputs, str | Path) else inputs
    check_replaceable(out, FILES)
    plan = plan_batch(inputs, out, options.extras, checksums, lambda: tell(searching()))
    cohort = Cohort(plan, out, tell)
    try:
        if cohort.missing and scheduler:
            run_on_cluster(cohort.missing, cohort, _for_workers(options, models), tuple(checksums.items()), scheduler)
        elif cohort.missing:
            run_locally(cohort.missing, cohort, options, lambda: engine or _new_engine(options))
    finally:
        cohort.save()
        cohort.save_page()
    cohort.report()
    return BatchOutcome(cohort.table, cohort.rows, plan.skipped, cohort.reused)


def _chosen_models(options: BatchOptions) -> dict[Task, Path]:
    return {task: model_file(options.models[task.argument] or bundled_model(task.key)) for task in TASKS.values()}


def _for_workers(options: BatchOptions, models: dict[Task, Path]) -> BatchOptions:
    """Each has its own copy of the bundled models, and another working folder."""
    paths: dict[str, Any] = {}
    for task, path in models.items():
        paths[task.argument] = PAPER if path == model_file(PAPER) else path.absolute()
        if path == bundled_model(task.key):
            paths[task.argument] = None
    return replace(options, **paths)


def _new_engine(options: BatchOptions) -> "Engine":
    from lungtexture.engine import Engine

    return Engine(options.device, **options.models)
