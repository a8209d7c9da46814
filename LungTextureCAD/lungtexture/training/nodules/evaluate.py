"""The figures of nodule models, from clicks through the engine."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from lungtexture.errors import LungTextureError
from lungtexture.nodules.classes import PART_SOLID, SOLID, TEXTURE_NAMES
from lungtexture.nodules.guidelines import LUNG_RADS, GuidelineChoice, suggest
from lungtexture.nodules.result import NoduleFindings
from lungtexture.training.evidence import Answer, ScoredModels
from lungtexture.training.metrics import AGREEMENTS, Figure, auc, calibration_error, confusion, estimate
from lungtexture.training.nodules.cases import (
    CUBE,
    NODULE,
    SERIES,
    SPICULATED_FROM,
    SURE_READERS,
    NoduleCase,
    texture_class,
)
from lungtexture.training.nodules.sites import CLEAR, HILUM, VESSEL, WALL
from lungtexture.training.nodules.trials import SCANNERS, SECOND_CLICK, SIMULATED, Trial, run_trials

Rows = Iterator[tuple[str, Figure]]
SURE, ALL = "three or more readers", "all nodules"
_LARGE_MM, _MASS_MM = 15, 30
_FEWEST_FOR_AUC = 20


def try_models(cases: Iterable[NoduleCase], models: ScoredModels) -> list[Trial]:
    trials: list[Trial] = []
    for case in cases:
        if engine := models.not_trained_on(case.patient, case.fold):
            trials += run_trials(case, engine)
    if not trials:
        raise LungTextureError("There is no case to score. Give cases of patients that a model was not trained on.")
    return trials


def texture_answers(trials: list[Trial]) -> list[Answer]:
    nodules = _of_kind(trials, NODULE)
    return [Answer(trial.id, trial.patient, _true_texture(trial), trial.findings.texture) for trial in nodules]


def figures(trials: list[Trial]) -> dict[str, dict[str, Figure]]:
    """Figures by group of cases and by measure. Those that the cases cannot give are left out."""
    groups = {title: dict(_of_nodules(group)) for title, group in _nodule_groups(trials).items()}
    groups["against the mean of the other readers"] = dict(_beside_readers(_nodule_groups(trials).get(SURE, [])))
    groups["the same nodule read again"] = dict(_read_again(trials))
    groups["whole surroundings"] = dict(_of_whole(trials))
    groups["simulated part-solid nodules"] = dict(_of_simulated(_of_kind(trials, SIMULATED)))
    return {title: rows for title, rows in groups.items() if rows}


def confusions(trials: list[Trial]) -> dict[str, np.ndarray]:
    return {title: confusion(*_classes(group)) for title, group in _nodule_groups(trials).items()}


def _of_kind(trials: list[Trial], *kinds: str) -> list[Trial]:
    return [trial for trial in trials if trial.kind in kinds]


def _nodule_groups(trials: list[Trial]) -> dict[str, list[Trial]]:
    nodules = _of_kind(trials, NODULE)
    groups = {SURE: [trial for trial in nodules if len(trial.scores) >= SURE_READERS], ALL: nodules}
    return {title: group for title, group in groups.items() if group}


def _classes(trials: list[Trial]) -> tuple[np.ndarray, np.ndarray]:
    truth = texture_class(np.array([np.mean(trial.scores) for trial in trials]))
    return truth, np.array([TEXTURE_NAMES.index(trial.findings.texture) for trial in trials])


def _row(name: str, trials: list[Trial], value: Callable[[Trial], float], statistic: Callable = np.mean) -> Rows:
    if trials:
        yield name, estimate(statistic, [trial.patient for trial in trials], [value(trial) for trial in trials])


def _size_error(trial: Trial) -> float:
    sizes = trial.findings.sizes
    assert sizes
    return abs((sizes.solid_diameter_mm if trial.kind == SIMULATED else sizes.diameter_mm) - trial.true_mm)


def _of_nodules(trials: list[Trial]) -> Rows:
    patients, (truth, answers) = [trial.patient for trial in trials], _classes(trials)
    for name, agreement in AGREEMENTS.items():
        yield name, estimate(agreement, patients, truth, answers)
    called_part_solid = [trial for trial in trials if trial.findings.texture == PART_SOLID]
    yield from _row("part-solid answers that the readers called solid", called_part_solid, _is_solid)
    probabilities = np.array([trial.findings.probabilities for trial in trials])
    for index, name in enumerate(TEXTURE_NAMES):
        yield (
            f"calibration error, {name}",
            estimate(calibration_error, patients, probabilities[:, index], truth == index),
        )
    yield from _of_spiculation(trials)
    yield from _row("shown as a close call", trials, lambda trial: trial.findings.close_call)
    wrong = [trial for trial, right in zip(trials, truth == answers, strict=True) if not right]
    yield from _row("wrong classes shown as a close call", wrong, lambda trial: trial.findings.close_call)
    yield from _row("outline Dice", trials, lambda trial: trial.dice)
    yield from _row("diameter, median error in mm", trials, _size_error, np.median)
    yield from _row("diameter, mean excess in mm", trials, lambda trial: _diameter_mm(trial.findings) - trial.true_mm)
    for name, calcified in (("sensitivity", True), ("specificity", False)):
        group = [trial for trial in trials if trial.calcified == calcified]
        yield from _row(f"calcification {name}", group, lambda trial: trial.findings.calcified == trial.calcified)
    yield from _row("no nodule, on nodules", trials, lambda trial: trial.findings.forced)
    large = [trial for trial in trials if _is_solid(trial) and trial.true_mm >= _LARGE_MM]
    yield from _row("solid and 15 mm or more: found, and category 4B", large, _is_found_as_4b)
    masses = [trial for trial in trials if trial.true_mm > _MASS_MM]
    yield from _row("masses: found", masses, lambda trial: not trial.findings.forced)


def _is_solid(trial: Trial) -> bool:
    return _true_texture(trial) == SOLID


def _true_texture(trial: Trial) -> str:
    return TEXTURE_NAMES[int(texture_class(float(np.mean(trial.scores))))]


def _diameter_mm(findings: NoduleFindings) -> float:
    assert findings.sizes
    return findings.sizes.diameter_mm


def _is_found_as_4b(trial: Trial) -> bool:
    (suggestion,) = suggest([trial.findings], GuidelineChoice(LUNG_RADS))
    return not trial.findings.forced and suggestion is not None and suggestion.category == "4B"


def _of_spiculation(trials: list[Trial]) -> Rows:
    scored = [trial for trial in trials if trial.spiculation and trial.findings.spiculation_probability is not None]
    truth = np.array([trial.spiculation >= SPICULATED_FROM for trial in scored], bool)
    if min(truth.sum(), (~truth).sum()) < _FEWEST_FOR_AUC:
        return
    probabilities = [trial.findings.spiculation_probability for trial in scored]
    patients = [trial.patient for trial in scored]
    yield (
        "spiculation, AUC",
        estimate(lambda given, true: auc(given[true], given[~true]), patients, probabilities, truth),
    )
    for name, spiculated in (("sensitivity", True), ("specificity", False)):
        group = [trial for trial, true in zip(scored, truth, strict=True) if true == spiculated]
        yield from _row(f"spiculation {name}", group, _spiculation_is_right)


def _spiculation_is_right(trial: Trial) -> bool:
    return trial.findings.spiculated == (trial.spiculation >= SPICULATED_FROM)


def _read_again(trials: list[Trial]) -> Rows:
    repeated = [trial for trial in trials if trial.again]
    for way in (SECOND_CLICK, *SCANNERS) if repeated else ():
        patients = [trial.patient for trial in repeated]
        pairs = [(trial.findings, trial.again[way]) for trial in repeated]
        agreements = {
            "same class": [one.texture == other.texture for one, other in pairs],
            "same calcification flag": [one.calcified == other.calcified for one, other in pairs],
            "diameter within 1 mm": [abs(_diameter_mm(one) - _diameter_mm(other)) <= 1 for one, other in pairs],
        }
        for name, agreed in agreements.items():
            yield f"{way}: {name}", estimate(np.mean, patients, agreed)


def _beside_readers(trials: list[Trial]) -> Rows:
    """Each reader of each nodule, and the model, against the mean of that nodule's other readers."""
    rows = [
        (trial.patient, (sum(trial.scores) - score) / (len(trial.scores) - 1), score, trial.findings.texture)
        for trial in trials
        for score in trial.scores
    ]
    if not rows:
        return
    patients, others, own, textures = zip(*rows, strict=True)
    truth = texture_class(np.array(others))
    reader = texture_class(np.array(own))
    model = np.array([TEXTURE_NAMES.index(texture) for texture in textures])
    for name, agreement in AGREEMENTS.items():
        yield f"{name}, one reader", estimate(agreement, patients, truth, reader)
        yield f"{name}, model", estimate(agreement, patients, truth, model)
        yield f"{name}, model less reader", estimate(_difference(agreement), patients, truth, model, reader)


def _difference(agreement: Callable[[np.ndarray, np.ndarray], float]) -> Callable[..., float]:
    return lambda truth, one, other: agreement(truth, one) - agreement(truth, other)


def _of_whole(trials: list[Trial]) -> Rows:
    stacks = {trial.id: trial.findings.texture for trial in _of_kind(trials, NODULE)}
    series = _of_kind(trials, SERIES)
    sure = [trial for trial in series if len(trial.scores) >= SURE_READERS]
    yield from _row(f"outline Dice in series, {SURE}", sure, lambda trial: trial.dice)
    yield from _row(f"outline Dice in series, {ALL}", series, lambda trial: trial.dice)
    yield from _row(f"diameter in series, median error in mm, {ALL}", series, _size_error, np.median)
    again = _of_kind(trials, SERIES, CUBE)
    for title, group in ((SURE, [trial for trial in again if len(trial.scores) >= SURE_READERS]), (ALL, again)):
        yield from _row(
            f"same class as the stack, {title}", group, lambda trial: trial.findings.texture == stacks[trial.id]
        )
        yield from _row(f"no nodule, on nodules, {title}", group, lambda trial: trial.findings.forced)
    for place in (CLEAR, WALL, VESSEL, HILUM):
        yield from _row(f"no nodule, on {place}", _of_kind(trials, place), lambda trial: not trial.findings.is_nodule)


def _of_simulated(trials: list[Trial]) -> Rows:
    yield from _row("solid part, median error in mm", trials, _size_error, np.median)
    yield from _row("solid part, mean error in mm", trials, _size_error)
    yield from _row("called part-solid", trials, lambda trial: trial.findings.texture == PART_SOLID)
