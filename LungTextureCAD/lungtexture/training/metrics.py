"""Overlap, agreement between classes, and confidence intervals that treat each patient as one draw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import mannwhitneyu

Figures = dict[str, Any]
"""Values by name, in nested groups."""
DECIMALS = 3
_RESAMPLES = 1000
_INTERVAL_PERCENTILES = (2.5, 97.5)
_CONFIDENCE_BINS = 10
_TEXTURE_CLASSES = 3


@dataclass(frozen=True)
class Figure:
    """A value with its 95 % interval, from `count` items."""

    value: float
    low: float
    high: float
    count: int

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f}), n = {self.count}"


def overlap(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Dice's numerator and denominator, which can be summed over scans."""
    return np.array([2 * np.count_nonzero(predicted & true), np.count_nonzero(predicted) + np.count_nonzero(true)])


def dice(sums: np.ndarray) -> float | None:
    """Of an `overlap`; over items rather than voxels it is the F-score. None where there is nothing on either side."""
    return round(float(sums[0] / sums[1]), DECIMALS) if sums[1] else None


def auc(positive: np.ndarray, negative: np.ndarray) -> float:
    return round(float(mannwhitneyu(positive, negative).statistic) / len(positive) / len(negative), DECIMALS)


def confusion(truth: np.ndarray, answers: np.ndarray, classes: int = _TEXTURE_CLASSES) -> np.ndarray:
    """Counts, with a row for each true class."""
    return np.bincount(classes * truth + answers, minlength=classes**2).reshape(classes, classes)


def balanced_accuracy(matrix: np.ndarray) -> float:
    """The mean recall of the classes that occur."""
    totals = matrix.sum(axis=1)
    return float((matrix.diagonal()[totals > 0] / totals[totals > 0]).mean())


def quadratic_kappa(matrix: np.ndarray) -> float:
    disagreement = np.subtract.outer(range(len(matrix)), range(len(matrix))) ** 2
    pairings = np.outer(matrix.sum(axis=1), matrix.sum(axis=0))
    by_chance = (disagreement * pairings).sum() / matrix.sum()
    return float(1 - (disagreement * matrix).sum() / by_chance) if by_chance else 1.0


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over bins a tenth wide."""
    bins = (_CONFIDENCE_BINS * confidence).astype(int).clip(max=_CONFIDENCE_BINS - 1)
    gaps = np.bincount(bins, confidence - right)
    return float(np.abs(gaps).sum() / len(right))


def estimate(statistic: Callable[..., float], patients: Sequence[str], *columns: Sequence | np.ndarray) -> Figure:
    """A statistic of columns of equal length, with a bootstrap interval over patients."""
    arrays = [np.asarray(column) for column in columns]
    owners = np.unique(patients, return_inverse=True)[1]
    rng = np.random.default_rng(0)
    count = owners.max() + 1
    values = []
    for _ in range(_RESAMPLES):
        times_drawn = np.bincount(rng.integers(count, size=count), minlength=count)
        rows = np.repeat(np.arange(len(owners)), times_drawn[owners])
        values.append(statistic(*(array[rows] for array in arrays)))
    low, high = np.percentile(values, _INTERVAL_PERCENTILES)
    return Figure(float(statistic(*arrays)), float(low), float(high), len(owners))


AGREEMENTS: dict[str, Callable[[np.ndarray, np.ndarray], float]] = {
    "balanced accuracy": lambda truth, answers: balanced_accuracy(confusion(truth, answers)),
    "quadratic kappa": lambda truth, answers: quadratic_kappa(confusion(truth, answers)),
}
