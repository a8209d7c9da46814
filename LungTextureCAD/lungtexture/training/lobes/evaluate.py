"""`lungtexture evaluate lobes`: from the shape alone on every whole map, and with the image where a case has its CT."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lungtexture.anatomy.lobes.analysis import find_lobes
from lungtexture.anatomy.lobes.locating import locate_point
from lungtexture.anatomy.lobes.result import PARTIAL, LobeFindings
from lungtexture.anatomy.lobes.settings import HORIZONTAL, OBLIQUE
from lungtexture.anatomy.regions import LLL, LOBE_VALUES, LOBES, RLL, RML
from lungtexture.engine import Engine
from lungtexture.errors import LungTextureError
from lungtexture.models.manifest import read_manifest
from lungtexture.models.tasks import LOBE_TASK
from lungtexture.scan.geometry import on_grid
from lungtexture.scan.scan import Scan
from lungtexture.training.evidence import Answer, ScoredModels, record
from lungtexture.training.lobes.cases import LobeCase, lobe_cases, lungs_of
from lungtexture.training.metrics import DECIMALS, Figure, estimate, overlap

SMALLEST_LOBE_ML = 50.0
"""A reference with a smaller lobe is of a fragment or a lobectomy."""
POINTS = 200
"""Drawn at random from each case's lungs, and given a lobe as a nodule would be."""
FOUND_DICE = 0.7
"""With this overlap of the lobes beneath it, a fissure counts as found."""
_BENEATH = {OBLIQUE: (RLL, LLL), HORIZONTAL: (RML,)}


@dataclass(frozen=True)
class Score:
    """`dice` is by lobe, and None if a lung was left untold. `right` and `both` have an answer for each point."""

    case: LobeCase
    dice: np.ndarray | None
    right: list[bool]
    both: list[bool]


def evaluate_lobes(arguments: Namespace) -> None:
    if arguments.record:
        read_manifest(arguments.record, LOBE_TASK.key)
    models = ScoredModels(arguments.model, LOBE_TASK.key, lambda path: Engine(arguments.device, lobe_model=path))
    groups: dict[str, list[Score]] = {}
    for case in lobe_cases(arguments.data):
        if engine := models.not_trained_on(case.patient):
            for title, score in _scores(case, engine).items():
                groups.setdefault(f"{case.folder.name}, {title}", []).append(score)
    if not groups:
        raise LungTextureError("No case can be scored. It needs all five lobes, and a model that has not seen it.")
    tables = {title: _figures(scores) for title, scores in groups.items()}
    for title, rows in tables.items():
        print(f"\n| {title} | value (95 % interval) |\n| --- | --- |")
        print("\n".join(f"| {name} | {figure} |" for name, figure in rows.items()))
    if arguments.record:
        values = {title: {name: round(row.value, DECIMALS) for name, row in tables[title].items()} for title in tables}
        record(arguments.record, values, _answers([score for scores in groups.values() for score in scores]), models)


def _scores(case: LobeCase, engine: Engine) -> dict[str, Score]:
    truth = case.read()
    counts = [np.count_nonzero(truth.voxels == value) for value in LOBE_VALUES.values()]
    if min(counts) * truth.voxel_mm3 / 1000 < SMALLEST_LOBE_ML:
        return {}
    scores = {}
    lungs = lungs_of(truth.voxels)
    found = find_lobes(truth, lungs, engine.model(LOBE_TASK), use_image=False)
    title = "cut off, from the shape alone" if PARTIAL in found.findings.limits else "from the shape alone"
    scores[title] = _score(case, truth, lungs, found.labels, found.findings)
    if case.ct_path.is_file():
        reading = engine.read(case.ct_path, search=False)
        mapped, scan = reading.mapped, reading.scan
        assert mapped and mapped.lobes is not None and mapped.figures.lobes
        truth = Scan(on_grid(truth, scan.affine, scan.voxels.shape), scan.affine)
        scores["with the image"] = _score(case, truth, mapped.lungs, mapped.lobes, mapped.figures.lobes)
    return scores


def _score(case: LobeCase, truth: Scan, lungs: np.ndarray, lobes: np.ndarray, findings: LobeFindings) -> Score:
    if findings.untold:
        return Score(case, None, [], [])
    sums = np.array([overlap(lobes == value, truth.voxels == value) for value in LOBE_VALUES.values()])
    right, both = [], []
    for voxel in np.random.default_rng(0).choice(np.flatnonzero(truth.voxels), POINTS):
        index = np.unravel_index(voxel, truth.voxels.shape)
        maps = Scan(lungs, truth.affine), Scan(lobes, truth.affine)
        named = locate_point(truth, *maps, findings, truth.to_world(index[::-1])).lobes
        right.append(LOBES[truth.voxels[index] - 1] in named)
        both.append(len(named) > 1)
    return Score(case, sums[:, 0] / sums[:, 1], right, both)


def _figures(scores: Sequence[Score]) -> dict[str, Figure]:
    untold = [score.dice is None for score in scores]
    rows = {"cases with a lung left untold": estimate(np.mean, [score.case.patient for score in scores], untold)}
    told = [score for score in scores if score.dice is not None]
    if not told:
        return rows
    dice = np.array([score.dice for score in told])
    columns = {"mean Dice": dice.mean(axis=1)}
    columns |= {f"Dice, {lobe.key}": column for lobe, column in zip(LOBES, dice.T, strict=True)}
    columns["points whose lobe is named"] = np.mean([score.right for score in told], axis=1)
    columns["points with two lobes named"] = np.mean([score.both for score in told], axis=1)
    patients = [score.case.patient for score in told]
    return {name: estimate(np.mean, patients, column) for name, column in columns.items()} | rows


def _answers(scores: Sequence[Score]) -> list[Answer]:
    answers = []
    for score in scores:
        for fissure, lobes in _BENEATH.items():
            found = score.dice is not None and min(score.dice[LOBES.index(lobe)] for lobe in lobes) >= FOUND_DICE
            answers.append(Answer(score.case.id, score.case.patient, fissure, fissure if found else ""))
    return answers
