"""Fleischner 2017 follow-up: the guideline's table, and the rules of its text."""

from enum import IntEnum, auto

from lungtexture.i18n import _, later, translated
from lungtexture.nodules.classes import NON_SOLID, PART_SOLID, SOLID
from lungtexture.nodules.course import NEW, Course
from lungtexture.nodules.marks import SEGMENTAL
from lungtexture.nodules.result import MASS_MM, NoduleFindings, rounded
from lungtexture.nodules.suggestion import Suggestion, is_lymph_node, months_without_growth

LOW_RISK, HIGH_RISK = RISKS = (later._("low"), later._("high"))

# Sizes are rounded to whole millimetres.
FOLLOWED_FROM_MM = 6
WORKED_UP_OVER_MM = 8
SUSPICIOUS_CORE_MM = 6
GROWTH_FROM_MM = 2
PERSISTENT_MONTHS = 3


class _Urgency(IntEnum):
    """By whether a work-up is offered, then by the time to the next CT. The guideline does not rank its advice."""

    NONE = 0
    SMALL_SUSPICIOUS_SUBSOLID = auto()
    STABLE_SMALL_SUBSOLID = auto()
    SMALL_SOLID = auto()
    STABLE_NON_SOLID = auto()
    STABLE_SOLID = auto()
    STABLE_PART_SOLID = auto()
    SINGLE_SOLID = auto()
    SINGLE_NON_SOLID = auto()
    SEVERAL_SMALL_SUBSOLID = auto()
    SEVERAL_SOLID = auto()
    SEVERAL_NON_SOLID = auto()
    PART_SOLID = auto()
    SUSPICIOUS_CORE = auto()
    CYST_OR_AIRWAY = auto()
    GROWING_SUBSOLID = auto()
    LARGE_SOLID = auto()
    GROWING_SOLID = auto()
    PERSISTENT_CORE = auto()
    SUSPICIOUS_PART_SOLID = auto()
    MASS = auto()


_Advice = tuple[str, _Urgency]

_FIRST_CT_AND_END_MONTHS = {
    _Urgency.SMALL_SOLID: (12, 12),
    _Urgency.SINGLE_SOLID: (6, 18),
    _Urgency.SEVERAL_SOLID: (3, 18),
    _Urgency.SINGLE_NON_SOLID: (6, 60),
    _Urgency.SEVERAL_NON_SOLID: (3, 60),
    _Urgency.SEVERAL_SMALL_SUBSOLID: (3, 48),
    _Urgency.PART_SOLID: (3, 60),
}
"""For each schedule of the table, the months without growth after which its first CT is done, and all of it."""


def negative(rule: str) -> Suggestion:
    return Suggestion("", _("No routine follow-up"), rule)


def for_nodule(
    nodule: NoduleFindings, size_mm: float, core_mm: float, count: int, risk: str | None, course: Course | None = None
) -> Suggestion:
    """`count` is the number of the scan's nodules that are not harmless."""
    size = rounded(size_mm, 0)
    core = rounded(core_mm, 0)
    remarks = _remarks(course) if course else []
    if is_lymph_node(nodule, course):
        rule = _("juxtapleural, with the shape of a lymph node, {size:.0f} mm")
        return negative(rule.format(size=size)).noting(*remarks)
    if nodule.is_mass:
        rule = _("{texture} mass, {size:.0f} mm; over {limit} mm, the intervals for nodules do not apply")
        rule = rule.format(texture=translated(nodule.texture), size=size, limit=MASS_MM)
        advice = _("Work up now: diagnostic CT, PET/CT, tissue sampling or referral")
        return Suggestion("", advice, rule, _Urgency.MASS).noting(*remarks)
    facts = _facts(nodule, size, core, count)
    if nodule.texture != SOLID:
        advice, urgency = _subsolid(nodule, size, core, count > 1)
    elif size > WORKED_UP_OVER_MM:
        advice, urgency = _("Consider CT at 3 months, PET/CT or tissue sampling"), _Urgency.LARGE_SOLID
    elif nodule.overrides.suspicious:
        advice, urgency = _small_solid(size, count > 1, HIGH_RISK)
        facts.append(_("so as for high risk"))
    else:
        advice, urgency = _small_solid(size, count > 1, risk)
        facts.append(
            _("{level} risk").format(level=translated(risk)) if risk else _("the patient's risk is not chosen")
        )
    if course:
        advice, urgency = _by_change(nodule, size, course, risk, (advice, urgency))
    return _beyond_the_guideline(nodule, Suggestion("", advice, ", ".join(facts), urgency)).noting(*remarks)


def _facts(nodule: NoduleFindings, size: float, core: float, count: int) -> list[str]:
    facts = [
        _("single") if count == 1 else _("one of {count}").format(count=count),
        translated(nodule.texture),
        _("{size:.0f} mm").format(size=size),
    ]
    if nodule.texture == PART_SOLID:
        facts.append(_("solid part {size:.0f} mm").format(size=core))
    if nodule.is_cystic:
        facts.append(translated(nodule.atypical_cyst) or _("cystic"))
    if nodule.overrides.suspicious:
        facts.append(_("with suspicious features"))
    return facts


def _grows(course: Course) -> bool:
    """By the reader's word, or by the guideline's own measure."""
    if not course.has_grown:
        return False
    return course.growth_mm is None or rounded(course.growth_mm, 0) >= GROWTH_FROM_MM or course.solid_grew


def _remarks(course: Course) -> list[str]:
    remarks = [course.words]
    if course.solid_grew:
        remarks.append(_("its solid part is new or has grown"))
    if course.change == NEW:
        remarks.append(_("the guideline has no rule of its own for a new nodule"))
    if course.has_grown and not _grows(course):
        remarks.append(_("growth by volume alone, where the guideline asks for 2 mm"))
    return remarks


def _by_change(nodule: NoduleFindings, size: float, course: Course, risk: str | None, by_size: _Advice) -> _Advice:
    urgency = by_size[1]
    options = [by_size]
    if _grows(course):
        options.append(_growing(nodule, size, course))
    too_soon = course.months is not None and course.whole_months < PERSISTENT_MONTHS
    if urgency == _Urgency.SUSPICIOUS_CORE and course.persists and not too_soon:
        advice = _("A persistent solid part of 6 mm or more is highly suspicious: PET/CT, tissue sampling or resection")
        options.append((advice, _Urgency.PERSISTENT_CORE))
    if urgency in _FIRST_CT_AND_END_MONTHS:
        first_ct, end = _FIRST_CT_AND_END_MONTHS[urgency]
        months = months_without_growth(nodule, course)
        if months >= end:
            return _("No further routine follow-up"), _Urgency.NONE
        if months >= first_ct:
            return _rest_of_schedule(nodule.texture, size, risk)
    return max(options, key=lambda option: option[1])


def _growing(nodule: NoduleFindings, size: float, course: Course) -> _Advice:
    """The table ends at growth. A solid nodule that grows gets the advice for the next size, whatever its own."""
    if nodule.texture == SOLID and size <= WORKED_UP_OVER_MM:
        return _("Consider CT at 3 months, PET/CT or tissue sampling"), _Urgency.LARGE_SOLID
    if nodule.texture == SOLID:
        return _("PET/CT, tissue sampling or resection"), _Urgency.GROWING_SOLID
    if nodule.texture == PART_SOLID and (course.solid_grew or course.by_reader):
        return _("PET/CT, tissue sampling or resection"), _Urgency.SUSPICIOUS_PART_SOLID
    return _("Consider tissue sampling or resection"), _Urgency.GROWING_SUBSOLID


def _rest_of_schedule(texture: str, size: float, risk: str | None) -> _Advice:
    if texture == SOLID:
        return _("Counted from the first scan, {advice}").format(advice=_second_ct(risk)), _Urgency.STABLE_SOLID
    if size < FOLLOWED_FROM_MM:
        return _("Counted from the first scan, consider CT at 2 and 4 years"), _Urgency.STABLE_SMALL_SUBSOLID
    if texture == NON_SOLID:
        return _("CT in 2 years, and every 2 years until 5 years from the first scan"), _Urgency.STABLE_NON_SOLID
    return _("CT in 12 months, and yearly until 5 years from the first scan"), _Urgency.STABLE_PART_SOLID


def _second_ct(risk: str | None) -> str:
    return {
        LOW_RISK: _("consider CT at 18–24 months"),
        HIGH_RISK: _("CT at 18–24 months"),
        None: _("CT at 18–24 months, which at low risk is only to be considered"),
    }[risk]


def _small_solid(size: float, multiple: bool, risk: str | None) -> _Advice:
    """Until the risk is chosen, the advice for both."""
    if size < FOLLOWED_FROM_MM:
        return {
            LOW_RISK: (_("No routine follow-up"), _Urgency.NONE),
            HIGH_RISK: (_("Optional CT at 12 months"), _Urgency.SMALL_SOLID),
            None: (_("No routine follow-up at low risk; optional CT at 12 months at high risk"), _Urgency.SMALL_SOLID),
        }[risk]
    if multiple:
        return _("CT at 3–6 months, then {second}").format(second=_second_ct(risk)), _Urgency.SEVERAL_SOLID
    return _("CT at 6–12 months, then {second}").format(second=_second_ct(risk)), _Urgency.SINGLE_SOLID


def _subsolid(nodule: NoduleFindings, size: float, core: float, multiple: bool) -> _Advice:
    suspicious = nodule.overrides.suspicious
    worrying_shape = size >= FOLLOWED_FROM_MM and (suspicious or nodule.is_cystic)
    if nodule.texture == PART_SOLID and (core > WORKED_UP_OVER_MM or worrying_shape):
        return _("PET/CT, tissue sampling or resection"), _Urgency.SUSPICIOUS_PART_SOLID
    if core >= SUSPICIOUS_CORE_MM:
        return (
            _("CT at 3–6 months; a persistent solid part of 6 mm or more is highly suspicious"),
            _Urgency.SUSPICIOUS_CORE,
        )
    if size < FOLLOWED_FROM_MM:
        return _small_subsolid(multiple, suspicious)
    if nodule.texture != NON_SOLID:
        advice = _("CT at 3–6 months; if unchanged and the solid part stays under 6 mm, yearly CT for 5 years")
        return advice, _Urgency.PART_SOLID
    if multiple:
        advice = _("CT at 3–6 months, then by the most suspicious nodule: for this one, every 2 years until 5 years")
        return advice, _Urgency.SEVERAL_NON_SOLID
    return _("CT at 6–12 months, then every 2 years until 5 years"), _Urgency.SINGLE_NON_SOLID


def _small_subsolid(multiple: bool, suspicious: bool) -> _Advice:
    if multiple:
        return _("CT at 3–6 months; if stable, consider CT at 2 and 4 years"), _Urgency.SEVERAL_SMALL_SUBSOLID
    if suspicious:
        return _("Consider CT at 2 and 4 years"), _Urgency.SMALL_SUSPICIOUS_SUBSOLID
    return _("No routine follow-up"), _Urgency.NONE


def _beyond_the_guideline(nodule: NoduleFindings, by_size: Suggestion) -> Suggestion:
    """Fleischner has no rule for an atypical cyst or a central airway nodule, and neither may go unfollowed."""
    lesion = translated(nodule.atypical_cyst)
    if nodule.overrides.airway == SEGMENTAL:
        lesion = _("in a segmental or more central airway")
    if not lesion or by_size.urgency > _Urgency.CYST_OR_AIRWAY:
        return by_size
    rule = _("{lesion}, which the guideline does not cover; the interval is that of Lung-RADS").format(lesion=lesion)
    return Suggestion("", _("CT at 3 months"), rule, _Urgency.CYST_OR_AIRWAY)
