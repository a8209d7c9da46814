"""What the nodule commands do, once their arguments are parsed."""

import hashlib
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from lungtexture.models.manifest import read_manifest
from lungtexture.models.runtime import choose_device
from lungtexture.nodules.classes import TEXTURE_NAMES
from lungtexture.training.metrics import AGREEMENTS, Figure, Figures, confusion, estimate
from lungtexture.training.nodules.cases import SURE_READERS, NoduleCase, load_cache, save_cache
from lungtexture.training.nodules.fit import Settings, train
from lungtexture.training.nodules.fit_paper import PlaneSet, train_paper
from lungtexture.training.nodules.paper import Recipe
from lungtexture.training.provenance import this_run

_OUTLINES_SEEN = (
    "Only the texture head is held out: the outliner was trained on some of these patients, "
    "which flatters outlines, sizes and the answer that there is no nodule."
)
_RECIPE = 2
"""Part of the name of a work folder's cache. Raise it when cases come to be prepared differently."""


def train_nodules(arguments: Namespace) -> None:
    names = ("minutes", "rate", "keep_outliner", "keep_head", "imagenet", "work", "presence_level")
    options = {name: getattr(arguments, name) for name in names}
    settings = replace(_settings(arguments), **options)
    train(_cases(arguments), settings)


def train_nodule_paper(arguments: Namespace) -> None:
    recipe = _recipe(arguments)
    settings = _settings(arguments)
    train_paper(_cases(arguments), recipe, settings)


def evaluate_nodules(arguments: Namespace) -> None:
    from lungtexture.engine import Engine
    from lungtexture.training.evidence import ScoredModels, record
    from lungtexture.training.nodules.evaluate import confusions, figures, texture_answers, try_models
    from lungtexture.training.nodules.sources import Inputs, read_cases

    if arguments.record:
        read_manifest(arguments.record, "nodules")
    models = ScoredModels(arguments.model, "nodules", lambda path: Engine(arguments.device, nodule_model=path))
    trials = try_models(read_cases(Inputs(arguments.data, arguments.marks, arguments.clear)), models)
    groups = figures(trials)
    _print_tables(groups, confusions(trials))
    values: Figures = {}
    if models.outlines_were_seen:
        print(f"\n{_OUTLINES_SEEN}")
        values["caution"] = _OUTLINES_SEEN
    if arguments.record:
        values |= {title: {name: round(row.value, 3) for name, row in rows.items()} for title, rows in groups.items()}
        record(arguments.record, values, texture_answers(trials), models)


def evaluate_nodule_paper(arguments: Namespace) -> None:
    recipe = _recipe(arguments)
    device = choose_device(arguments.device).kind
    torch.manual_seed(0)
    planes = PlaneSet(_cases(arguments), recipe, device)
    rng = np.random.default_rng(0)
    splits = list(planes.paper_folds(rng) if arguments.protocol == "paper" else planes.patient_folds(rng))
    answers = [planes.answers(split, arguments.steps) for split in splits]
    if arguments.protocol == "paper":
        accuracies = [
            np.mean(planes.classes[split.test] == found) for split, found in zip(splits, answers, strict=True)
        ]
        print(f"{recipe}: accuracy {np.mean(accuracies):.3f} ± {np.std(accuracies):.3f} over {len(splits)} tests")
        return
    tested = np.concatenate([split.test for split in splits])
    found = np.concatenate(answers)
    sure = np.array([len(planes.cases[number].scores) >= SURE_READERS for number in tested])
    groups = {}
    matrices = {}
    for title, rows in ((f"{recipe}: three or more readers", sure), (f"{recipe}: all nodules", np.ones_like(sure))):
        if rows.any():
            patients = planes.patients[tested[rows]].tolist()
            pair = (planes.classes[tested[rows]], found[rows])
            groups[title] = {name: estimate(agreement, patients, *pair) for name, agreement in AGREEMENTS.items()}
            matrices[title] = confusion(*pair)
    _print_tables(groups, matrices)


def _settings(arguments: Namespace) -> Settings:
    device = choose_device(arguments.device).kind
    return Settings(
        arguments.out,
        device,
        arguments.steps,
        start_from=arguments.start_from,
        hold_out=arguments.hold_out,
        seed=arguments.seed,
        record=this_run(arguments),
    )


def _recipe(arguments: Namespace) -> Recipe:
    return Recipe(arguments.planes, not arguments.averaged, arguments.cropped, arguments.scales)


def _cases(arguments: Namespace) -> list[NoduleCase]:
    """The compact cases: from a cache that is given as the data, from the work folder's if it is current, or anew."""
    if [path.suffix for path in arguments.data] == [".cases"] and arguments.data[0].is_file():
        return load_cache(arguments.data[0])
    # Fitting from a cache must work where the readers' libraries are missing.
    from lungtexture.training.nodules.prepare import prepare
    from lungtexture.training.nodules.sources import Inputs

    inputs = Inputs(arguments.data, arguments.marks, arguments.clear)
    if not arguments.work:
        return prepare(inputs)
    cache = (
        arguments.work / f"nodules-{_fingerprint([*inputs.data, *inputs.clear, inputs.marks], arguments.work)}.cases"
    )
    if not cache.is_file() and (cases := prepare(inputs)):
        save_cache(cases, cache)
    return load_cache(cache) if cache.is_file() else []


def _fingerprint(paths: list[Path | None], work: Path) -> str:
    files = (file.resolve() for path in paths if path for file in (path, *sorted(path.rglob("*"))) if file.is_file())
    listing = [(str(file), file.stat().st_mtime_ns) for file in files if not file.is_relative_to(work.resolve())]
    return hashlib.sha256(repr((_RECIPE, listing)).encode()).hexdigest()[:12]


def _print_tables(groups: dict[str, dict[str, Figure]], matrices: dict[str, np.ndarray]) -> None:
    for title, rows in groups.items():
        print(f"\n| {title} | value (95 % interval) |\n| --- | --- |")
        print("\n".join(f"| {name} | {figure} |" for name, figure in rows.items()))
    for title, matrix in matrices.items():
        print(f"\n| {title} | {' | '.join(f'called {name}' for name in TEXTURE_NAMES)} |\n{'| --- ' * 4}|")
        print(
            "\n".join(
                f"| {name} | {' | '.join(map(str, row))} |" for name, row in zip(TEXTURE_NAMES, matrix, strict=True)
            )
        )
