"""What the pattern recipes of `lungtexture train` and `lungtexture evaluate` do with their arguments."""

import json
import math
import tempfile
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from lungtexture.engine import Engine
from lungtexture.errors import LungTextureError
from lungtexture.files import write_atomically
from lungtexture.models.runtime import choose_device
from lungtexture.training.evidence import Agreement, ScoredModels, record
from lungtexture.training.fitting import Budget
from lungtexture.training.metrics import Figures
from lungtexture.training.patterns import evaluate
from lungtexture.training.patterns.cases import find_lone_slices
from lungtexture.training.patterns.evaluate_lone import score_lone_slices
from lungtexture.training.patterns.evaluate_series import score_series
from lungtexture.training.patterns.medgift import talisman_patches
from lungtexture.training.patterns.paper import Patch, region_patches, train_paper
from lungtexture.training.patterns.prepare import Prepared, find_cases, prepare
from lungtexture.training.patterns.recipe import Run, train_segmenter
from lungtexture.training.provenance import this_run

STEPS_FROM_SCRATCH = 20_000
STEPS_FROM_A_MODEL = 1_000
STEPS_OF_THE_PAPER = 4_000


def train_patterns(arguments: Namespace) -> None:
    start = arguments.start_from
    with _run(arguments, STEPS_FROM_A_MODEL if start else STEPS_FROM_SCRATCH) as run:
        train_segmenter(run, start, arguments.rate)


def train_ild_paper(arguments: Namespace) -> None:
    with _run(arguments, STEPS_OF_THE_PAPER) as run:
        patches = None
        if arguments.patches:
            patients = {"", *(scan.patient for scan in run.scans)}
            patches = [patch for key, own in _patches(arguments.data).items() if key in patients for patch in own]
        train_paper(run, arguments.imagenet, arguments.aggregation, patches)


def evaluate_patterns(arguments: Namespace) -> None:
    models = ScoredModels(arguments.model, "patterns", lambda path: Engine(arguments.device, pattern_model=path))
    outlines: list[Agreement] = []
    if models.manifests[0].preprocessing.get("setting") == "patches":
        tested = {patient: own for patient, own in _patches(arguments.data).items() if patient}
        figures, answers = evaluate.score_patch_setting(tested, models)
    else:
        figures, answers, outlines = evaluate.score_cases(find_cases(arguments.data), models)
        figures |= score_lone_slices(find_lone_slices(arguments.data), models)
        # These are not split into folds, so the model that the figures are recorded for can be scored itself.
        final = Engine(arguments.device, pattern_model=arguments.record) if arguments.record else models.engines[0]
        figures |= evaluate.score_emphysema(arguments.data, final)
        if arguments.series:
            figures |= score_series(arguments.series[0], arguments.series[1], final)
    if not figures:
        raise LungTextureError("There is nothing to score: give labelled cases that a model was not trained on.")
    print("\n".join(_table(figures)))
    if arguments.out:
        with write_atomically(arguments.out) as temporary:
            temporary.write_text(json.dumps(figures, indent=2) + "\n", encoding="utf-8")
    if arguments.record:
        record(arguments.record, figures, answers, models, outlines)


@contextmanager
def _run(arguments: Namespace, default_steps: int) -> Iterator[Run]:
    device = choose_device(arguments.device).kind
    with tempfile.TemporaryDirectory() as scratch:
        work = arguments.work or Path(scratch)
        scans = [scan for scan in prepare(arguments.data, arguments.series, work) if _is_wanted(scan, arguments)]
        if not scans:
            raise LungTextureError("No scan is left to train on. Hold out fewer cases, or add unlabelled --series.")
        seconds = 60 * arguments.minutes if arguments.minutes else math.inf
        budget = Budget(arguments.steps or default_steps, seconds, work / f"{arguments.out.stem}.checkpoint")
        with closing(
            Run(scans, arguments.out, device, budget, arguments.painters, arguments.seed, this_run(arguments))
        ) as run:
            yield run
    print(f"Wrote {arguments.out}")


def _is_wanted(scan: Prepared, arguments: Namespace) -> bool:
    if scan.fold is None:
        return True
    return not (arguments.simulation_only or scan.fold == arguments.hold_out or scan.source in arguments.leave_out)


def _patches(folders: list[Path]) -> dict[str, list[Patch]]:
    """By patient: MedGIFT's ready-made patches where they are present, and otherwise cut from the labelled regions."""
    patches: dict[str, list[Patch]] = defaultdict(list)
    for folder in folders:
        for hu, value, patient in talisman_patches(folder):
            patches[patient or ""].append((hu, value))
    for case in [] if patches else find_cases(folders):
        patches[case.patient] += region_patches(case.load())
    return patches


def _table(figures: Figures, indent: str = "") -> Iterator[str]:
    for name, value in figures.items():
        if isinstance(value, dict):
            yield indent + name
            yield from _table(value, indent + "  ")
        else:
            yield f"{indent + name:<58}{value}"
