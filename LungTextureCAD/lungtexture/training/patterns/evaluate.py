"""Scoring pattern models on labelled cases and patches, through the engine that users run."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from lungtexture.case_table import case_tables, rows_of
from lungtexture.engine import Engine
from lungtexture.errors import NoLungsError
from lungtexture.models.runtime import Model, to_array
from lungtexture.models.tasks import PATTERN_TASK
from lungtexture.patterns.classes import (
    ABNORMAL,
    BY_KEY,
    CONSOLIDATION,
    EMPHYSEMA,
    GROUND_GLASS,
    NORMAL,
    PATTERNS,
    Pattern,
)
from lungtexture.patterns.segmenter import PATTERN_CHANNELS, Stack, segment
from lungtexture.patterns.slice_classifier import SLICE_CLASSIFIER, class_probabilities, classifier_settings
from lungtexture.scan.geometry import slice_heights
from lungtexture.scan.scan import Scan
from lungtexture.training.evidence import Agreement, Answer, ScoredModels
from lungtexture.training.metrics import DECIMALS, Figures, auc, balanced_accuracy, confusion, dice, estimate, overlap
from lungtexture.training.patterns.cases import EITHER_OPACITY, UNLABELLED, Labelled, PatternCase, read_image
from lungtexture.training.patterns.paper import Patch, patch_channels

OPACITY = (GROUND_GLASS.value, CONSOLIDATION.value, EITHER_OPACITY)
_BATCH = 32
_MIRRORINGS = 2
"""On each side of a patch."""
NO_LUNG = "no lung"
ANSWERS = (NO_LUNG, *BY_KEY)
"""In the order of Pattern.value."""


def score_cases(cases: Iterable[PatternCase], models: ScoredModels) -> tuple[Figures, list[Answer], list[Agreement]]:
    """Dice pooled over voxels with the mean over patients beside it, and the slice labels."""
    sums: dict[tuple[str, str], dict[str, np.ndarray]] = defaultdict(lambda: defaultdict(lambda: np.zeros(2, int)))
    answers: list[Answer] = []
    outlines: list[Agreement] = []
    for case in cases:
        if (engine := models.not_trained_on(case.patient)) is None:
            continue
        reference = case.load()
        predicted, labels = _read(engine, reference)
        answers += [Answer(case.id, case.patient, true, given) for true, given in labels]
        if models.manifests[0].architecture == SLICE_CLASSIFIER:
            continue
        outlines += _agreements(case, predicted, reference.labels)
        for measure, counts in _overlaps(predicted, reference.labels).items():
            for source in (case.source, "all cases"):
                sums[source, measure][case.patient] += counts
    figures: Figures = defaultdict(dict)
    for (source, measure), patients in sorted(sums.items()):
        if scores := _dice_scores(list(patients.values())):
            figures[source][f"Dice, {measure}"] = scores
    if answers:
        figures["slice labels"] = classification(answers)
    return dict(figures), answers, outlines


def _dice_scores(patients: list[np.ndarray]) -> Figures:
    """Of each patient's `overlap`. Empty where none has anything to score."""
    scores = [score for score in map(dice, patients) if score is not None]
    if not scores:
        return {}
    return {
        "pooled": dice(np.sum(patients, 0)),
        "per patient": round(float(np.mean(scores)), DECIMALS),
        "patients": len(scores),
    }


def _balanced_accuracy(true: np.ndarray, given: np.ndarray) -> float:
    return balanced_accuracy(confusion(true, given, len(ANSWERS)))


def classification(answers: list[Answer]) -> Figures:
    """An answer of no lung is wrong."""
    true = np.array([ANSWERS.index(answer.true) for answer in answers])
    given = np.array([ANSWERS.index(answer.given) for answer in answers])
    matrix = confusion(true, given, len(ANSWERS))
    balanced = estimate(_balanced_accuracy, [answer.patient for answer in answers], true, given)
    present = {ANSWERS[value]: value for value in np.unique(true)}
    return {
        "count": len(answers),
        "accuracy": round(float(np.mean(true == given)), DECIMALS),
        "balanced accuracy": round(balanced.value, DECIMALS),
        "balanced accuracy, 95 % interval": [round(balanced.low, DECIMALS), round(balanced.high, DECIMALS)],
        "F-score": {key: dice(overlap(given == value, true == value)) for key, value in present.items()},
        "confusion (no lung, then the six patterns)": {key: matrix[value].tolist() for key, value in present.items()},
    }


def _read(engine: Engine, reference: Labelled) -> tuple[np.ndarray, list[tuple[str, str]]]:
    """The predicted map, and the reference and the answer for each slice that has a reference."""
    try:
        result = engine.analyze(reference.scan)
    except NoLungsError:
        result = None
    labels = []
    for index, height in enumerate(slice_heights(reference.scan)):
        if true := reference.slice_label(index):
            row = result and result.figures.slice_at(height)
            labels.append((ANSWERS[true], row.label if row else NO_LUNG))
    predicted = result.patterns if result else np.zeros_like(reference.labels)
    return predicted, labels


def _overlaps(predicted: np.ndarray, true: np.ndarray) -> dict[str, np.ndarray]:
    stated = true != UNLABELLED
    sums = {
        "lungs": overlap(predicted > 0, true > 0),
        "any opacity": overlap(np.isin(predicted, OPACITY) & stated, np.isin(true, OPACITY)),
    }
    only_opacities = np.isin(true, (0, NORMAL.value, *OPACITY)).all()
    for pattern in (GROUND_GLASS, CONSOLIDATION) if only_opacities else ABNORMAL:
        sums[pattern.key] = overlap(*_outlines(pattern, predicted, true))
    return sums


def _agreements(case: PatternCase, predicted: np.ndarray, true: np.ndarray) -> Iterator[Agreement]:
    for pattern in PATTERNS:
        found, drawn = _outlines(pattern, predicted, true)
        yield Agreement(case.id, case.patient, pattern.key, bool(drawn.any()), overlap(found, drawn))


def _outlines(pattern: Pattern, predicted: np.ndarray, true: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The model's and the reference's, where that names one pattern."""
    stated = (true != UNLABELLED) & ~(true == EITHER_OPACITY).any((1, 2), keepdims=True)
    return (predicted == pattern.value) & stated, (true == pattern.value) & stated


def score_emphysema(folders: Iterable[Path], engine: Engine) -> Figures:
    """AUC of the mean emphysema probability on stacks of patches, against the normal ones."""
    model = engine.model(PATTERN_TASK)
    normal = []
    subtypes = {}
    for folder, table in case_tables(folders):
        if not table.has(["patches"]):
            continue
        for row in rows_of(table):
            scores = _emphysema_scores(read_image(folder / f"{row['id']}.ct.nrrd"), model)
            if int(row["pattern"]) == NORMAL.value:
                normal.append(scores)
            else:
                subtypes[row["id"]] = scores
    if not normal or not subtypes:
        return {}
    subtypes["all"] = np.concatenate(list(subtypes.values()))
    return {"emphysema patches, AUC": {name: auc(scores, np.concatenate(normal)) for name, scores in subtypes.items()}}


def _emphysema_scores(patches: Scan, model: Model) -> np.ndarray:
    """A patch is far smaller than what the segmenter looks at, so it is mirrored into a 5 x 5 mosaic."""
    if model.manifest.architecture == SLICE_CLASSIFIER:
        return _patch_probabilities(model, patches.voxels)[:, EMPHYSEMA.value - 1]
    count, size, _ = patches.voxels.shape
    margins = (_MIRRORINGS * size, _MIRRORINGS * size)
    mosaics = Scan(np.pad(patches.voxels, ((0, 0), margins, margins), "symmetric"), patches.affine)
    # The patches are not each other's neighbours, so they lie too far apart to serve as context.
    stack = Stack(mosaics, np.arange(count), step_mm=math.inf)
    box = tuple(slice(0, length) for length in mosaics.voxels.shape)
    logits = segment(stack, box, model, _BATCH, lambda done: None)
    side_mm = size * float(patches.spacing[0])
    rows, columns = (axis.within(_MIRRORINGS * side_mm, (_MIRRORINGS + 1) * side_mm) for axis in logits.grid)
    probabilities = logits.values[:, PATTERN_CHANNELS, rows, columns].float().softmax(1)
    return to_array(probabilities[:, EMPHYSEMA.value - 1].mean((1, 2)))


def score_patch_setting(patches: dict[str, list[Patch]], models: ScoredModels) -> tuple[Figures, list[Answer]]:
    """The paper's patch classification, for patches grouped by patient."""
    answers = []
    for patient, own in patches.items():
        if (engine := models.not_trained_on(patient)) is None:
            continue
        for start in range(0, len(own), _BATCH):
            images, values = zip(*own[start : start + _BATCH], strict=True)
            found = _patch_probabilities(engine.model(PATTERN_TASK), images).argmax(1) + 1
            for true, given in zip(values, found, strict=True):
                answers.append(Answer(patient, patient, ANSWERS[true], ANSWERS[given]))
    figures = {"patch labels": classification(answers)} if answers else {}
    return figures, answers


def _patch_probabilities(model: Model, patches: Iterable[np.ndarray]) -> np.ndarray:
    settings = classifier_settings(model.manifest)
    return class_probabilities(model, patch_channels(patches, model.device.kind, settings))
