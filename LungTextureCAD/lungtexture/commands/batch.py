"""`lungtexture batch`."""

import argparse
import sys
from collections import Counter
from datetime import timedelta

from lungtexture.batch.cohort import BatchProgress
from lungtexture.batch.jobs import BatchOptions
from lungtexture.batch.run import run_batch
from lungtexture.models.tasks import TASKS


def run(options: argparse.Namespace) -> int:
    """What is printed names result folders and not inputs, whose names are often the patients'."""
    shown = set()

    def show(progress: BatchProgress) -> None:
        if progress.total and (progress.done, progress.message) not in shown:
            shown.add((progress.done, progress.message))
            left = f", {timedelta(seconds=round(progress.seconds_left))} left" if progress.seconds_left else ""
            print(f"{progress.done} of {progress.total}: {progress.message}{left}", file=sys.stderr)

    models = {task.argument: getattr(options, task.argument) for task in TASKS.values()}
    chosen = BatchOptions(tuple(options.extras), options.device, lobes=options.lobes, search=options.search, **models)
    outcome = run_batch(options.inputs, options.out, chosen, show, scheduler=options.scheduler)
    for reason, count in Counter(skipped.reason for skipped in outcome.skipped).items():
        print(f"Skipped {count} x {reason} (see skipped.csv)")
    if kept := sum("kept" in row for row in outcome.rows):
        print(f"Left {kept} with a reader's work as they stand (see the column kept)")
    counts = f"{len(outcome.rows) - outcome.failed} ok ({outcome.reused} from an earlier run), {outcome.failed} failed"
    print(f"{counts}. {'The reasons are in' if outcome.failed else 'Wrote'} {outcome.table}")
    print(f"Open {outcome.page} in a browser for the overview")
    return int(outcome.failed > 0)
