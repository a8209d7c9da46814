"""Lung-RADS v2022 at baseline. Each kind of lesion has a function, where a comparison with a prior would enter."""

from dataclasses import replace

from lungtexture.nodules.classes import NON_SOLID, PART_SOLID, SOLID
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
from lungtexture.nodules.suggestion import LYMPH_NODE_MM, Suggestion, is_lymph_node

# The sizes, in mm, from which each category applies.
CATEGORY_3_MM, CATEGORY_4A_MM, CATEGORY_4B_MM = 6, 8, 15
CORE_4A_MM, CORE_4B_MM = 6, 8
NON_SOLID_3_MM = 30

_WORK_UP = "Diagnostic chest CT, PET/CT if the solid part is 8 mm or more, tissue sampling or referral"
_ADVICE = {
    "1": "Low-dose CT in 12 months",
    "2": "Low-dose CT in 12 months",
    "3": "Low-dose CT in 6 months",
    "4A": "Low-dose CT in 3 months; consider PET/CT if the solid part is 8 mm or more",
    "4B": _WORK_UP,
    "4X": _WORK_UP,
}
_INCOMPLETE_ADVICE = {
    PRIOR_AWAITED: "Compare with the prior chest CT",
    LUNGS_UNSEEN: "Additional screening CT of what cannot be judged",
    INFECTION: "Low-dose CT in 1–3 months",
}


def negative(rule: str) -> Suggestion:
    return _category("1", rule)


def for_nodule(nodule: NoduleFindings, size_mm: float, core_mm: float) -> Suggestion:
    suggestion = _in_the_lung(nodule, rounded(size_mm, 1), rounded(core_mm, 1))
    suggestion = _in_an_airway(nodule, suggestion)
    suggestion = _as_a_cyst(nodule, suggestion)
    return _with_further_signs(nodule, suggestion)


def for_scan(of_nodules: Suggestion | None, marks: ScanMarks) -> Suggestion | None:
    """Category 0 is the reader's to give. It does not hide what the nodules call for."""
    suggestion = of_nodules
    if marks.incomplete:
        suggestion = Suggestion("0", _INCOMPLETE_ADVICE[marks.incomplete], INCOMPLETE_REASONS[marks.incomplete])
        if of_nodules:
            category = f"category {of_nodules.category}, " if of_nodules.category else ""
            advice = f"{suggestion.advice}. By the nodules alone: {category}{of_nodules.advice}"
            suggestion = replace(suggestion, advice=advice, urgency=max(of_nodules.urgency, 0)).noting(of_nodules.rule)
    if suggestion and suggestion.category and marks.other_finding:
        return replace(suggestion, modifier="S").noting(f"S: {marks.other_finding}")
    return suggestion


def _category(category: str, rule: str) -> Suggestion:
    return Suggestion(category, _ADVICE[category], rule, list(_ADVICE).index(category))


def _in_the_lung(nodule: NoduleFindings, size: float, core: float) -> Suggestion:
    rows = {
        SOLID: [
            (is_lymph_node(nodule), "2", f"juxtapleural, under {LYMPH_NODE_MM} mm"),
            (size < CATEGORY_3_MM, "2", "under 6 mm"),
            (size < CATEGORY_4A_MM, "3", "6 to under 8 mm"),
            (size < CATEGORY_4B_MM, "4A", "8 to under 15 mm"),
            (True, "4B", "15 mm or more"),
        ],
        PART_SOLID: [
            (size < CATEGORY_3_MM, "2", "under 6 mm"),
            (core < CORE_4A_MM, "3", "6 mm or more, solid part under 6 mm"),
            (core < CORE_4B_MM, "4A", "solid part 6 to under 8 mm"),
            (True, "4B", "solid part 8 mm or more"),
        ],
        NON_SOLID: [
            (size < NON_SOLID_3_MM, "2", "under 30 mm"),
            (True, "3", "30 mm or more"),
        ],
    }
    kind = f"{nodule.texture} mass" if nodule.is_mass else nodule.texture
    return next(_category(category, f"{kind}, {rule}") for fits, category, rule in rows[nodule.texture] if fits)


def _in_an_airway(nodule: NoduleFindings, by_size: Suggestion) -> Suggestion:
    """An airway nodule goes by its level. A mass, or one marked as suspicious, does not fall below its size."""
    if nodule.overrides.airway == SEGMENTAL:
        by_level = _category("4A", "in a segmental or more central airway")
    elif nodule.overrides.airway == SUBSEGMENTAL:
        by_level = _category("2", "in a subsegmental airway")
    else:
        return by_size
    if by_level.urgency >= by_size.urgency:
        return by_level
    if nodule.is_mass or nodule.overrides.suspicious:
        return by_size.noting(by_level.rule)
    return by_level.noting(f"outside an airway it would be category {by_size.category}")


def _as_a_cyst(nodule: NoduleFindings, otherwise: Suggestion) -> Suggestion:
    if not nodule.atypical_cyst:
        return otherwise
    as_cyst = _category("4A", nodule.atypical_cyst)
    return as_cyst if as_cyst.urgency > otherwise.urgency else otherwise.noting(as_cyst.rule)


def _with_further_signs(nodule: NoduleFindings, suggestion: Suggestion) -> Suggestion:
    may_be_4x = suggestion.category != "2"
    if nodule.overrides.suspicious and may_be_4x:
        return _category("4X", f"{suggestion.rule}, with suspicious features")
    if nodule.overrides.suspicious:
        return suggestion.noting("4X applies only to categories 3 and 4")
    if nodule.spiculated and may_be_4x:
        return suggestion.noting("spiculated, so consider 4X")
    return suggestion
