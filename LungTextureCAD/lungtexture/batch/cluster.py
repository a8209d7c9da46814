"""A cohort on a Dask cluster whose machines share a file system."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from lungtexture.batch.cohort import Cohort
from lungtexture.batch.jobs import BatchOptions, Job, Row
from lungtexture.errors import LungTextureError
from lungtexture.i18n import _
from lungtexture.models.tasks import Task
from lungtexture.scan.reading import read_source

if TYPE_CHECKING:
    from lungtexture.engine import Engine

Checksums = tuple[tuple[Task, str], ...]

_CONNECT_SECONDS = 15
_FIRST_WORKER_SECONDS = 60
_LOST_WORKERS_SECONDS = 30
"""Time for Dask to restart a worker that has died."""
_POLL_SECONDS = 0.1

# However many threads a worker has, it holds three scans at most, and its one engine reads one at a time.
_in_memory = threading.Semaphore(3)
_engine_free = threading.Lock()


def run_on_cluster(
    jobs: Sequence[Job], cohort: Cohort, options: BatchOptions, checksums: Checksums, scheduler: str
) -> None:
    """Dask gives the scans of a lost worker to the others."""
    with _connect(scheduler) as client:
        pending = {}
        for job in jobs:
            future = client.submit(_process, job, options, checksums, key=f"{job.folder.name}-{uuid4().hex}")
            pending[future] = job
        last_seen = time.monotonic()
        while pending:
            for future in [future for future in pending if future.done()]:
                job = pending.pop(future)
                try:
                    row = future.result()
                except Exception as error:  # Such as a scan that has killed several workers in turn.
                    row = job.finished_row() or job.failed_row(error)
                cohort.record(job, row)
            if not pending or _has_workers(client, scheduler):
                last_seen = time.monotonic()
                cohort.report()
            elif time.monotonic() - last_seen < _LOST_WORKERS_SECONDS:
                cohort.report(news=_("no Dask worker is left: waiting for one"))
            else:
                message = _(
                    "The Dask scheduler at {scheduler} has lost its last worker. Finished scans are kept. Start a "
                    "worker, and run the batch again."
                )
                raise LungTextureError(message.format(scheduler=scheduler))
            time.sleep(_POLL_SECONDS)


def _has_workers(client: Any, scheduler: str) -> bool:
    with suppress(OSError):
        if client.status == "running":
            return bool(client.nthreads())
    message = _("The Dask scheduler at {scheduler} was lost. Start it, and run the batch again.")
    raise LungTextureError(message.format(scheduler=scheduler))


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise LungTextureError(_("A scheduler needs Dask. Install it with: pip install 'lungtexture[dask]'")) from error
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        message = _("No Dask scheduler answers at {scheduler}. Check the address, and that it runs.")
        raise LungTextureError(message.format(scheduler=scheduler)) from error
    try:
        client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
    except TimeoutError as error:
        client.close()
        message = _("The Dask scheduler at {scheduler} has no workers. Start one with: dask worker")
        raise LungTextureError(message.format(scheduler=scheduler)) from error
    return client


def _process(job: Job, options: BatchOptions, checksums: Checksums) -> Row:
    try:
        # A worker may have finished this scan just before it was lost.
        if row := job.finished_row():
            return row
        with _in_memory:
            scan = read_source(job.source)
            with _engine_free:
                engine = _engine(options.device, tuple(options.models.items()), checksums)
                reading = engine.read(scan, lobes=options.lobes, search=options.search)
            return job.write(reading)
    except Exception as error:
        return job.failed_row(error)


@cache
def _engine(device: str, models: tuple[tuple[str, str | Path | None], ...], checksums: Checksums) -> "Engine":
    from lungtexture.engine import Engine
    from lungtexture.models.manifest import read_manifest

    engine = Engine(device, **dict(models))
    if any(read_manifest(engine.models[task]).sha256 != sha256 for task, sha256 in checksums):
        raise LungTextureError(_("A Dask worker has another model. Install the same release on every machine."))
    return engine
