"""Fleischner 2017 follow-up: the guideline's table, and the rules of its text."""

from enum import IntEnum, auto

from lungtexture.nodules.classes import NON_SOLID, PART_SOLID, SOLID
from lungtexture.nodules.marks import SEGMENTAL
from lungtexture.nodules.result import MASS_MM, NoduleFindings, rounded
from lungtexture.nodules.suggestion import Suggestion, is_lymph_node

LOW_RISK, HIGH_RISK = RISKS = ("low", "high")

# Sizes are rounded to whole millimetres.
FOLLOWED_FROM_MM = 6
WORKED_UP_OVER_MM = 8
SUSPICIOUS_CORE_MM = 6

_NO_FOLLOW_UP = "No routine follow-up"


class _Urgency(IntEnum):
    """By whether a work-up is offered, then by the time to the next CT. The guideline does not rank its advice."""

    NONE = 0
    SMALL_SUSPICIOUS_SUBSOLID = auto()
    SMALL_SOLID = auto()
    SINGLE_SOLID = auto()
    SINGLE_NON_SOLID = auto()
    SEVERAL_SMALL_SUBSOLID = auto()
    SEVERAL_SOLID = auto()
    SEVERAL_NON_SOLID = auto()
    PART_SOLID = auto()
    SUSPICIOUS_CORE = auto()
    CYST_OR_AIRWAY = auto()
    LARGE_SOLID = auto()
    SUSPICIOUS_PART_SOLID = auto()
    MASS = auto()


_Advice = tuple[str, _Urgency]


def negative(rule: str) -> Suggestion:
    return Suggestion("", _NO_FOLLOW_UP, rule)


def for_nodule(nodule: NoduleFindings, size_mm: float, core_mm: float, count: int, risk: str | None) -> Suggestion:
    """`count` is the number of the scan's nodules that are not harmless."""
    size = rounded(size_mm, 0)
    core = rounded(core_mm, 0)
    if is_lymph_node(nodule):
        return negative(f"juxtapleural, with the shape of a lymph node, {size:.0f} mm")
    if nodule.is_mass:
        rule = f"{nodule.texture} mass, {size:.0f} mm; over {MASS_MM} mm, the intervals for nodules do not apply"
        return Suggestion("", "Work up now: diagnostic CT, PET/CT, tissue sampling or referral", rule, _Urgency.MASS)
    facts = ["single" if count == 1 else f"one of {count}", nodule.texture, f"{size:.0f} mm"]
    if nodule.texture == PART_SOLID:
        facts.append(f"solid part {core:.0f} mm")
    if nodule.is_cystic:
        facts.append(nodule.atypical_cyst or "cystic")
    if nodule.overrides.suspicious:
        facts.append("with suspicious features")
    if nodule.texture != SOLID:
        advice, urgency = _subsolid(nodule, size, core, count > 1)
    elif size > WORKED_UP_OVER_MM:
        advice, urgency = "Consider CT at 3 months, PET/CT or tissue sampling", _Urgency.LARGE_SOLID
    elif nodule.overrides.suspicious:
        advice, urgency = _small_solid(size, count > 1, HIGH_RISK)
        facts.append("so as for high risk")
    else:
        advice, urgency = _small_solid(size, count > 1, risk)
        facts.append(f"{risk} risk" if risk else "the patient's risk is not chosen")
    return _beyond_the_guideline(nodule, Suggestion("", advice, ", ".join(facts), urgency))


def _small_solid(size: float, multiple: bool, risk: str | None) -> _Advice:
    """Until the risk is chosen, the advice for both."""
    if size < FOLLOWED_FROM_MM:
        return {
            LOW_RISK: (_NO_FOLLOW_UP, _Urgency.NONE),
            HIGH_RISK: ("Optional CT at 12 months", _Urgency.SMALL_SOLID),
            None: (f"{_NO_FOLLOW_UP} at low risk; optional CT at 12 months at high risk", _Urgency.SMALL_SOLID),
        }[risk]
    second = {
        LOW_RISK: "consider CT at 18–24 months",
        HIGH_RISK: "CT at 18–24 months",
        None: "CT at 18–24 months, which at low risk is only to be considered",
    }[risk]
    if multiple:
        return f"CT at 3–6 months, then {second}", _Urgency.SEVERAL_SOLID
    return f"CT at 6–12 months, then {second}", _Urgency.SINGLE_SOLID


def _subsolid(nodule: NoduleFindings, size: float, core: float, multiple: bool) -> _Advice:
    suspicious = nodule.overrides.suspicious
    worrying_shape = size >= FOLLOWED_FROM_MM and (suspicious or nodule.is_cystic)
    if nodule.texture == PART_SOLID and (core > WORKED_UP_OVER_MM or worrying_shape):
        return "PET/CT, tissue sampling or resection", _Urgency.SUSPICIOUS_PART_SOLID
    if core >= SUSPICIOUS_CORE_MM:
        return (
            "CT at 3–6 months; a persistent solid part of 6 mm or more is highly suspicious",
            _Urgency.SUSPICIOUS_CORE,
        )
    if size < FOLLOWED_FROM_MM:
        return _small_subsolid(multiple, suspicious)
    if nodule.texture != NON_SOLID:
        advice = "CT at 3–6 months; if unchanged and the solid part stays under 6 mm, yearly CT for 5 years"
        return advice, _Urgency.PART_SOLID
    if multiple:
        advice = "CT at 3–6 months, then by the most suspicious nodule: for this one, every 2 years until 5 years"
        return advice, _Urgency.SEVERAL_NON_SOLID
    return "CT at 6–12 months, then every 2 years until 5 years", _Urgency.SINGLE_NON_SOLID


def _small_subsolid(multiple: bool, suspicious: bool) -> _Advice:
    if multiple:
        return "CT at 3–6 months; if stable, consider CT at 2 and 4 years", _Urgency.SEVERAL_SMALL_SUBSOLID
    if suspicious:
        return "Consider CT at 2 and 4 years", _Urgency.SMALL_SUSPICIOUS_SUBSOLID
    return _NO_FOLLOW_UP, _Urgency.NONE


def _beyond_the_guideline(nodule: NoduleFindings, by_size: Suggestion) -> Suggestion:
    """Fleischner has no rule for an atypical cyst or a central airway nodule, and neither may go unfollowed."""
    lesion = "in a segmental or more central airway" if nodule.overrides.airway == SEGMENTAL else nodule.atypical_cyst
    if not lesion or by_size.urgency > _Urgency.CYST_OR_AIRWAY:
        return by_size
    rule = f"{lesion}, which the guideline does not cover; the interval is that of Lung-RADS"
    return Suggestion("", "CT at 3 months", rule, _Urgency.CYST_OR_AIRWAY)
