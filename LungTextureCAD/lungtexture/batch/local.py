"""A cohort on this machine: the next scan is read, and the last one written, while this one is analysed."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, Any

from lungtexture.batch.cohort import Cohort
from lungtexture.batch.jobs import BatchOptions, Job, Row
from lungtexture.errors import Cancelled
from lungtexture.scan.reading import read_source

if TYPE_CHECKING:
    from lungtexture.engine import Engine

POLL_SECONDS = 0.05


def run_locally(
    jobs: Sequence[Job], cohort: Cohort, options: BatchOptions, make_engine: Callable[[], "Engine"]
) -> None:
    """At most three scans are in memory."""
    writing: deque[tuple[Job, Future[Row]]] = deque()

    def collect() -> None:
        while writing and writing[0][1].done():
            job, written = writing.popleft()
            error = written.exception()
            cohort.record(job, job.failed_row(error) if error else written.result())

    def progress(fraction: float = 0) -> None:
        collect()
        cohort.report(len(writing) + fraction)

    def await_done(future: Future[Any], fraction: float) -> None:
        while wait([future], POLL_SECONDS).not_done:
            progress(fraction)

    try:
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
            upcoming = reader.submit(read_source, jobs[0].source)
            engine = make_engine()
            for job, following in zip(jobs, [*jobs[1:], None], strict=True):
                progress()
                await_done(current := upcoming, 0)
                upcoming = reader.submit(read_source, following.source) if following else current
                try:
                    scan = current.result()
                    reading = engine.read(scan, lobes=options.lobes, search=options.search, progress=progress)
                except Cancelled:
                    raise
                except Exception as error:  # One bad case must not end a night's run.
                    cohort.record(job, job.failed_row(error))
                    continue
                if writing:
                    await_done(writing[-1][1], 1)
                writing.append((job, writer.submit(job.write, reading)))
    finally:
        collect()
