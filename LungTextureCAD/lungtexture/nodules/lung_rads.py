"""Lung-RADS v2022: a category by type, size and change, then by the kind of lesion, then the step down."""

from collections.abc import Sequence
from dataclasses import replace

from lungtexture.i18n import _, later, translated
from lungtexture.nodules.classes import NON_SOLID, PART_SOLID, SOLID
from lungtexture.nodules.course import GROWTH_MM, NEW, SLOWLY_GROWING, STABLE, Course
from lungtexture.nodules.marks import (
    INCOMPLETE_REASONS,
    INFECTION,
    LUNGS_UNSEEN,
    PRIOR_AWAITED,
    SEGMENTAL,
    SUBSEGMENTAL,
    ScanMarks,
)
from lungtexture.nodules.result import NoduleFindings, rounded
from lungtexture.nodules.suggestion import LYMPH_NODE_MM, Suggestion, is_lymph_node, months_without_growth

# The sizes, in mm, from which each category applies.
CATEGORY_3_MM, CATEGORY_4A_MM, CATEGORY_4B_MM = 6, 8, 15
CORE_4A_MM, CORE_4B_MM = 6, 8
NON_SOLID_3_MM = 30
NEW_3_MM, NEW_4A_MM, NEW_4B_MM = 4, 6, 8
GROWING_4B_MM = 8
CHANGED_CORE_4B_MM = 4
STEPS_DOWN = {"4A": ("3", 3), "3": ("2", 6)}
"""The next category, and the months without growth that lead to it. The months of two steps add up."""
PERSISTENT_AIRWAY_MONTHS = 3
_MONTHS_PER_YEAR = 12

_WORK_UP = later._("Diagnostic chest CT, PET/CT if the solid part is 8 mm or more, tissue sampling or referral")
_ADVICE = {
    "1": later._("Low-dose CT in 12 months"),
    "2": later._("Low-dose CT in 12 months"),
    "3": later._("Low-dose CT in 6 months"),
    "4A": later._("Low-dose CT in 3 months; consider PET/CT if the solid part is 8 mm or more"),
    "4B": _WORK_UP,
    "4X": _WORK_UP,
}
_INCOMPLETE_ADVICE = {
    PRIOR_AWAITED: later._("Compare with the prior chest CT"),
    LUNGS_UNSEEN: later._("Additional screening CT of what cannot be judged"),
    INFECTION: later._("Low-dose CT in 1–3 months"),
}

_Rows = Sequence[tuple[bool, str, str]]
"""Whether a row fits, its category and its rule. The first that fits applies."""


def negative(rule: str) -> Suggestion:
    return _category("1", rule)


def for_nodule(nodule: NoduleFindings, size_mm: float, core_mm: float, course: Course | None = None) -> Suggestion:
    suggestion = _before_any_step(nodule, size_mm, core_mm, course)
    if course:
        suggestion = _stepped_down(nodule, size_mm, core_mm, course, suggestion.noting(*_remarks(nodule, course)))
    return _with_further_signs(nodule, suggestion)


def for_scan(of_nodules: Suggestion | None, marks: ScanMarks) -> Suggestion | None:
    """Category 0 is the reader's to give. It does not hide what the nodules call for."""
    suggestion = of_nodules
    if marks.incomplete:
        advice = translated(_INCOMPLETE_ADVICE[marks.incomplete])
        suggestion = Suggestion("0", advice, translated(INCOMPLETE_REASONS[marks.incomplete]))
        if of_nodules:
            alone = of_nodules.advice
            if of_nodules.category:
                alone = _("category {category}, {advice}").format(category=of_nodules.category, advice=alone)
            advice = _("{advice}. By the nodules alone: {alone}").format(advice=advice, alone=alone)
            suggestion = replace(suggestion, advice=advice, urgency=max(of_nodules.urgency, 0)).noting(of_nodules.rule)
    if suggestion and suggestion.category and marks.other_finding:
        return replace(suggestion, modifier="S").noting(f"S: {marks.other_finding}")
    return suggestion


def _category(category: str, rule: str) -> Suggestion:
    return Suggestion(category, translated(_ADVICE[category]), rule, list(_ADVICE).index(category))


def _grows(course: Course | None) -> bool:
    """By the reader's word, or by the guideline's own measure."""
    if course is None or not course.has_grown:
        return False
    return course.growth_mm is None or rounded(course.growth_mm, 1) > GROWTH_MM or course.solid_grew


def _before_any_step(nodule: NoduleFindings, size_mm: float, core_mm: float, course: Course | None) -> Suggestion:
    size, core = rounded(size_mm, 1), rounded(core_mm, 1)
    rows = [
        (is_lymph_node(nodule, course), "2", _("juxtapleural, under {size} mm").format(size=LYMPH_NODE_MM)),
        *(_rows_by_change(nodule.texture, size, core, course) if course else ()),
        *_rows_at_baseline(nodule.texture, size, core),
    ]
    kind = translated(nodule.texture)
    if nodule.is_mass:
        kind = _("{texture} mass").format(texture=kind)
    suggestion = next(_category(category, f"{kind}, {rule}") for fits, category, rule in rows if fits)
    return _as_a_cyst(nodule, course, _in_an_airway(nodule, course, suggestion))


def _rows_at_baseline(texture: str, size: float, core: float) -> _Rows:
    return {
        SOLID: [
            (size < CATEGORY_3_MM, "2", _("under 6 mm")),
            (size < CATEGORY_4A_MM, "3", _("6 to under 8 mm")),
            (size < CATEGORY_4B_MM, "4A", _("8 to under 15 mm")),
            (True, "4B", _("15 mm or more")),
        ],
        PART_SOLID: [
            (size < CATEGORY_3_MM, "2", _("under 6 mm")),
            (core < CORE_4A_MM, "3", _("6 mm or more, solid part under 6 mm")),
            (core < CORE_4B_MM, "4A", _("solid part 6 to under 8 mm")),
            (True, "4B", _("solid part 8 mm or more")),
        ],
        NON_SOLID: [
            (size < NON_SOLID_3_MM, "2", _("under 30 mm")),
            (True, "3", _("30 mm or more")),
        ],
    }[texture]


def _rows_by_change(texture: str, size: float, core: float, course: Course) -> _Rows:
    """None where the size alone decides. The reader's "growing" is taken to hold for a solid part too."""
    if course.change == SLOWLY_GROWING:
        return [(True, "2" if texture == NON_SOLID else "4B", _("slow growth over several screens"))]
    if texture == SOLID and course.change == NEW:
        return [
            (size < NEW_3_MM, "2", _("under 4 mm")),
            (size < NEW_4A_MM, "3", _("4 to under 6 mm")),
            (size < NEW_4B_MM, "4A", _("6 to under 8 mm")),
            (True, "4B", _("8 mm or more")),
        ]
    if texture == SOLID and _grows(course):
        return [(size < GROWING_4B_MM, "4A", _("under 8 mm")), (True, "4B", _("8 mm or more"))]
    core_changed = course.change == NEW or course.solid_grew or (course.has_grown and course.by_reader)
    if texture == PART_SOLID and core_changed:
        return [
            (course.change == NEW and size < CATEGORY_3_MM, "3", _("under 6 mm")),
            (core < CHANGED_CORE_4B_MM, "4A", _("new or growing solid part under 4 mm")),
            (True, "4B", _("new or growing solid part of 4 mm or more")),
        ]
    return []


def _remarks(nodule: NoduleFindings, course: Course) -> list[str]:
    remarks = [course.words]
    if course.has_grown and not _grows(course):
        remarks.append(_("growth by volume alone, where the guideline asks for more than 1.5 mm"))
    if course.has_grown and course.growth_mm and course.months and not course.solid_grew:
        slowly = course.growth_mm * _MONTHS_PER_YEAR / course.months <= GROWTH_MM
        if slowly and nodule.texture != NON_SOLID:
            remarks.append(_("slow growth over several screens is 4B"))
    return remarks


def _in_an_airway(nodule: NoduleFindings, course: Course | None, by_size: Suggestion) -> Suggestion:
    """An airway nodule goes by its level. A mass, a growing one or a suspicious one does not fall below its size."""
    grown = course is not None and course.has_grown
    stays = course is not None and course.change == STABLE and not _too_soon(course)
    if nodule.overrides.airway == SEGMENTAL:
        by_level = _category("4B" if grown or stays else "4A", _("in a segmental or more central airway"))
    elif nodule.overrides.airway == SUBSEGMENTAL:
        by_level = _category("2", _("in a subsegmental airway"))
    else:
        return by_size
    if by_level.urgency >= by_size.urgency:
        return by_level
    if nodule.is_mass or nodule.overrides.suspicious or grown:
        return by_size.noting(by_level.rule)
    return by_level.noting(_("outside an airway it would be category {category}").format(category=by_size.category))


def _too_soon(course: Course) -> bool:
    """Mucus may not have cleared yet."""
    return course.months is not None and course.whole_months < PERSISTENT_AIRWAY_MONTHS


def _as_a_cyst(nodule: NoduleFindings, course: Course | None, otherwise: Suggestion) -> Suggestion:
    if not nodule.atypical_cyst:
        return otherwise
    as_cyst = _category("4A", translated(nodule.atypical_cyst))
    if _grows(course):
        as_cyst = _category("4B", as_cyst.rule).noting(_("category 3 if only the space within a thick wall has grown"))
    return as_cyst if as_cyst.urgency > otherwise.urgency else otherwise.noting(translated(nodule.atypical_cyst))


def _stepped_down(
    nodule: NoduleFindings, size_mm: float, core_mm: float, course: Course, by_size: Suggestion
) -> Suggestion:
    if not course.has_not_grown or by_size.category not in STEPS_DOWN or nodule.overrides.airway == SEGMENTAL:
        return by_size
    before = _before_any_step(nodule, size_mm - (course.growth_mm or 0), core_mm - (course.solid_growth_mm or 0), None)
    if before.urgency < by_size.urgency:
        return by_size.noting(_("it has crossed a size limit, so it goes by its size"))
    if course.months is None:
        return by_size.noting(_("a step down needs the months since the earlier scan"))
    category, months = by_size.category, months_without_growth(nodule, course)
    while category in STEPS_DOWN and months >= STEPS_DOWN[category][1]:
        category, needed = STEPS_DOWN[category]
        months -= needed
    if category == by_size.category:
        return by_size
    return _category(category, by_size.rule).noting(_("stepped down from {category}").format(category=by_size.category))


def _with_further_signs(nodule: NoduleFindings, suggestion: Suggestion) -> Suggestion:
    may_be_4x = suggestion.category != "2"
    if nodule.overrides.suspicious and may_be_4x:
        return _category("4X", _("{rule}, with suspicious features").format(rule=suggestion.rule))
    if nodule.overrides.suspicious:
        return suggestion.noting(_("4X applies only to categories 3 and 4"))
    if nodule.spiculated and may_be_4x:
        return suggestion.noting(_("spiculated, so consider 4X"))
    return suggestion
