"""LUNA16's rules: which proposals hit a nodule, which are false, and the FROC curve."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest

from lungtexture.nodules.result import Point
from lungtexture.training.metrics import Figure
from lungtexture.training.search.sources import Mark

MISSED = 0.0
FALSE_RATES = (0.125, 0.25, 0.5, 1, 2, 4, 8)
"""False proposals a scan. LUNA16's score is the mean sensitivity at these."""


@dataclass(frozen=True)
class Outcome:
    """`found` has the best score on each nodule of a scan, or MISSED. `false` has the false proposals' scores."""

    nodules: tuple[Mark, ...]
    found: tuple[float, ...]
    false: tuple[float, ...]


def outcome(proposals: Sequence[tuple[Point, float]], marks: Sequence[Mark]) -> Outcome:
    """A proposal within a nodule's radius hits it. A second one, or one on an ignored finding, counts neither way."""
    nodules = tuple(mark for mark in marks if mark.counts)
    found = (max((score for point, score in proposals if _hits(point, mark)), default=MISSED) for mark in nodules)
    false = (score for point, score in proposals if not any(_hits(point, mark) for mark in marks))
    return Outcome(nodules, tuple(found), tuple(false))


def curve(found: Sequence[float], false: Sequence[float], scans: int) -> list[tuple[float, float, float]]:
    """The threshold, false proposals a scan and sensitivity, at each score where another nodule is found."""
    hits, misses = np.array(found), np.array(false)
    thresholds = sorted({score for score in found if score > MISSED}, reverse=True)
    return [(score, float((misses >= score).sum() / scans), float((hits >= score).mean())) for score in thresholds]


def threshold_at(false_rate: float, false: Sequence[float], scans: int) -> float:
    """The score that a proposal must exceed, for no more than so many false ones a scan."""
    allowed = math.floor(false_rate * scans)
    return sorted(false, reverse=True)[allowed] if allowed < len(false) else MISSED


def share(found: Sequence[bool]) -> Figure:
    """With Clopper and Pearson's interval, which unlike a bootstrap's is not empty where all of a few are found."""
    interval = binomtest(int(sum(found)), len(found)).proportion_ci()
    return Figure(float(np.mean(found)), float(interval.low), float(interval.high), len(found))


def _hits(point: Point, mark: Mark) -> bool:
    return math.dist(point, mark.point) <= mark.diameter_mm / 2
