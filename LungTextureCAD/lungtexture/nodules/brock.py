"""The Brock probability that a nodule is cancer: the full model of McWilliams et al. 2013, with spiculation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from lungtexture.nodules.classes import NON_SOLID, PART_SOLID, SOLID
from lungtexture.nodules.marks import FEMALE, ScanMarks
from lungtexture.nodules.result import NoduleFindings
from lungtexture.nodules.suggestion import benign_reason

YOUNGEST, OLDEST = 50, 75
SCOPE = f"for present or former smokers of {YOUNGEST} to {OLDEST} at a first screening CT"

_CONSTANT = -6.7892
_PER_YEAR, _MIDDLE_AGE = 0.0287, 62
_PER_NODULE, _MIDDLE_COUNT = -0.0824, 4
_PER_SIZE_TERM, _MIDDLE_SIZE_TERM = -5.3854, 1.58113883
_MM_PER_CM = 10
_BY_TEXTURE = {NON_SOLID: -0.1276, PART_SOLID: 0.3770, SOLID: 0.0}
_FEMALE, _FAMILY_HISTORY, _EMPHYSEMA, _UPPER_LOBE, _SPICULATION = 0.6011, 0.2961, 0.2953, 0.6581, 0.7729
_LEAST_SHOWN_PERCENT = 0.1


@dataclass(frozen=True)
class BrockRisk:
    """`percent` is None while an answer is lacking, or where the model does not apply. `note` then says which."""

    percent: float | None
    note: str = ""

    @property
    def text(self) -> str:
        if self.percent is None:
            return f"No Brock risk: {self.note}"
        figure = f"{self.percent:.1f}" if self.percent >= _LEAST_SHOWN_PERCENT else f"under {_LEAST_SHOWN_PERCENT}"
        return f"Brock risk {figure} % ({self.note})"


def brock_risks(nodules: Sequence[NoduleFindings], marks: ScanMarks) -> list[BrockRisk | None]:
    """One for each of a scan's points: None where there is no finding, or until something is said of the patient."""
    if all(answer is None for answer in (marks.age, marks.sex, marks.family_history, marks.emphysema)):
        return [None] * len(nodules)
    count = sum(nodule.is_finding and not benign_reason(nodule) for nodule in nodules)
    return [_risk(nodule, marks, count) if nodule.is_finding else None for nodule in nodules]


def _risk(nodule: NoduleFindings, marks: ScanMarks, count: int) -> BrockRisk:
    if benign_reason(nodule):
        return BrockRisk(None, "it is marked as benign")
    if nodule.is_mass or nodule.overrides.cyst or nodule.overrides.airway:
        return BrockRisk(None, "it is not for masses, cysts or airway nodules")
    size_mm = nodule.long_axis_mm or nodule.diameter_mm
    answers = {
        "sex": (None if marks.sex is None else marks.sex == FEMALE, _FEMALE),
        "family history": (marks.family_history, _FAMILY_HISTORY),
        "emphysema": (marks.emphysema, _EMPHYSEMA),
        "upper lobe": (nodule.overrides.upper_lobe, _UPPER_LOBE),
        "spiculation": (nodule.spiculated, _SPICULATION),
    }
    given = {"size": size_mm, "age": marks.age} | {name: answer for name, (answer, _) in answers.items()}
    lacking = [name for name, answer in given.items() if answer is None]
    if lacking or size_mm is None or marks.age is None:
        return BrockRisk(None, f"it needs your answer on {', '.join(lacking)}")
    logit = _CONSTANT + _BY_TEXTURE[nodule.texture] + sum(weight for answer, weight in answers.values() if answer)
    logit += _PER_SIZE_TERM * (math.sqrt(_MM_PER_CM / size_mm) - _MIDDLE_SIZE_TERM)
    logit += _PER_YEAR * (marks.age - _MIDDLE_AGE)
    logit += _PER_NODULE * (count - _MIDDLE_COUNT)
    odds = math.exp(logit)
    notes = [SCOPE]
    if not YOUNGEST <= marks.age <= OLDEST:
        notes.append("this patient's age is outside that")
    if nodule.gapped or nodule.cut_off:
        notes.append("a lower bound, as the size is")
    return BrockRisk(100 * odds / (1 + odds), "; ".join(notes))
