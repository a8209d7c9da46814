"""The Brock probability that a nodule is cancer: the full model of McWilliams et al. 2013, with spiculation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lungtexture.i18n import _
from lungtexture.nodules.classes import NON_SOLID, PART_SOLID, SOLID
from lungtexture.nodules.course import Course
from lungtexture.nodules.marks import FEMALE, UPPER_LOBES, ScanMarks
from lungtexture.nodules.result import NoduleFindings
from lungtexture.nodules.suggestion import benign_reason, course_of

YOUNGEST, OLDEST = 50, 75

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
            return _("No Brock risk: {reason}").format(reason=self.note)
        if self.percent < _LEAST_SHOWN_PERCENT:
            return _("Brock risk under {percent} % ({note})").format(percent=_LEAST_SHOWN_PERCENT, note=self.note)
        return _("Brock risk {percent:.1f} % ({note})").format(percent=self.percent, note=self.note)


def brock_risks(
    nodules: Sequence[NoduleFindings],
    marks: ScanMarks,
    upper_lobes: Sequence[bool | None] = (),
    courses: Mapping[str, Course] | None = None,
) -> list[BrockRisk | None]:
    """One for each of a scan's points: None where there is no finding, or until something is said of the patient.

    `upper_lobes` tells for each point whether the lobe map puts it in an upper lobe. The reader's word comes first.
    """
    if all(answer is None for answer in (marks.age, marks.sex, marks.family_history, marks.emphysema)):
        return [None] * len(nodules)
    count = sum(nodule.is_finding and not benign_reason(nodule) for nodule in nodules)
    return [
        _risk(nodule, marks, count, _in_upper_lobe(nodule, mapped), course_of(nodule, courses))
        if nodule.is_finding
        else None
        for nodule, mapped in zip(nodules, upper_lobes or [None] * len(nodules), strict=True)
    ]


def _in_upper_lobe(nodule: NoduleFindings, by_the_map: bool | None) -> bool | None:
    marks = nodule.overrides
    if marks.lobe:
        return marks.lobe in UPPER_LOBES
    return by_the_map if marks.upper_lobe is None else marks.upper_lobe


def _risk(
    nodule: NoduleFindings, marks: ScanMarks, count: int, upper_lobe: bool | None, course: Course | None
) -> BrockRisk:
    if benign_reason(nodule):
        return BrockRisk(None, _("it is marked as benign"))
    if nodule.is_mass or nodule.overrides.cyst or nodule.overrides.airway:
        return BrockRisk(None, _("it is not for masses, cysts or airway nodules"))
    size_mm = nodule.long_axis_mm or nodule.diameter_mm
    answers = {
        _("sex"): (None if marks.sex is None else marks.sex == FEMALE, _FEMALE),
        _("family history"): (marks.family_history, _FAMILY_HISTORY),
        _("emphysema"): (marks.emphysema, _EMPHYSEMA),
        _("upper lobe"): (upper_lobe, _UPPER_LOBE),
        _("spiculation"): (nodule.spiculated, _SPICULATION),
    }
    given = {_("size"): size_mm, _("age"): marks.age} | {name: answer for name, (answer, _) in answers.items()}
    lacking = [name for name, answer in given.items() if answer is None]
    if lacking or size_mm is None or marks.age is None:
        return BrockRisk(None, _("it needs your answer on {questions}").format(questions=", ".join(lacking)))
    logit = _CONSTANT + _BY_TEXTURE[nodule.texture] + sum(weight for answer, weight in answers.values() if answer)
    logit += _PER_SIZE_TERM * (math.sqrt(_MM_PER_CM / size_mm) - _MIDDLE_SIZE_TERM)
    logit += _PER_YEAR * (marks.age - _MIDDLE_AGE)
    logit += _PER_NODULE * (count - _MIDDLE_COUNT)
    odds = math.exp(logit)
    scope = _("for present or former smokers of {youngest} to {oldest} at a first screening CT")
    notes = [scope.format(youngest=YOUNGEST, oldest=OLDEST)]
    if not YOUNGEST <= marks.age <= OLDEST:
        notes.append(_("this patient's age is outside that"))
    if course:
        notes.append(_("this is no first CT, and the model takes no account of change"))
    if nodule.gapped or nodule.cut_off:
        notes.append(_("a lower bound, as the size is"))
    return BrockRisk(100 * odds / (1 + odds), "; ".join(notes))
