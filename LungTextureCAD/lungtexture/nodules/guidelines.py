"""The chosen guideline's suggestion for each nodule and for the scan, from the types, sizes and marks in force."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lungtexture.errors import LungTextureError
from lungtexture.nodules import fleischner, lung_rads
from lungtexture.nodules.fleischner import RISKS
from lungtexture.nodules.marks import THIN_WALLED, ScanMarks
from lungtexture.nodules.result import NoduleFindings
from lungtexture.nodules.suggestion import LYMPH_NODE_MM, OPEN, Suggestion, benign_reason, is_lymph_node

LUNG_RADS, FLEISCHNER = "lung-rads", "fleischner"
GUIDELINE_TITLES = {LUNG_RADS: "Lung-RADS v2022", FLEISCHNER: "Fleischner 2017"}
GUIDELINE_SCOPE = {
    LUNG_RADS: "baseline, no prior compared",
    FLEISCHNER: "incidental nodules; not for screening, patients under 35, known cancer or immunosuppression",
}


@dataclass(frozen=True)
class GuidelineChoice:
    """Neither a guideline nor a risk is chosen until the reader does so.

    Attributes:
        guideline: "lung-rads" or "fleischner".
        risk: the patient's, "low" or "high". Only Fleischner uses it.
    """

    guideline: str | None = None
    risk: str | None = None

    def __post_init__(self) -> None:
        if self.guideline not in (None, *GUIDELINE_TITLES):
            raise LungTextureError(f"'{self.guideline}' is not a guideline. Choose {LUNG_RADS} or {FLEISCHNER}.")
        if self.risk not in (None, *RISKS):
            raise LungTextureError(f"'{self.risk}' is not a patient's risk. Choose low or high.")


def suggest(nodules: Sequence[NoduleFindings], choice: GuidelineChoice) -> list[Suggestion | None]:
    """A suggestion for each of a scan's points: None without a guideline, or where there is no finding."""
    count = sum(nodule.is_finding and not (benign_reason(nodule) or is_lymph_node(nodule)) for nodule in nodules)
    return [_suggest(nodule, choice, count) if choice.guideline and nodule.is_finding else None for nodule in nodules]


def overall(
    nodules: Sequence[NoduleFindings], choice: GuidelineChoice, marks: ScanMarks | None = None
) -> Suggestion | None:
    """The scan's suggestion: that of its most pressing nodule, with what the reader has said of the whole scan."""
    if choice.guideline is None:
        return None
    marks = marks or ScanMarks()
    suggestion = _most_pressing(nodules, choice)
    if suggestion is None and marks.clear and not marks.incomplete:
        suggestion = _negative(choice, "the reader found no nodule")
    if choice.guideline == LUNG_RADS:
        suggestion = lung_rads.for_scan(suggestion, marks)
    unjudged = sum(nodule.turned_down for nodule in nodules)
    if suggestion and unjudged:
        return suggestion.noting(f"provisional: the model saw no nodule at {unjudged} of the marked points")
    return suggestion


def _most_pressing(nodules: Sequence[NoduleFindings], choice: GuidelineChoice) -> Suggestion | None:
    """Of equally pressing nodules the one with the most solid tissue leads, so that their order never decides."""

    def rank(pair: tuple[NoduleFindings, Suggestion]) -> tuple[int, float, float, str]:
        nodule, suggestion = pair
        return suggestion.urgency, nodule.solid_diameter_mm or 0, nodule.diameter_mm or 0, suggestion.text

    pairs = [(nodule, given) for nodule, given in zip(nodules, suggest(nodules, choice), strict=True) if given]
    if not pairs:
        return None
    *others, (leader, suggestion) = sorted(pairs, key=rank)
    if unsized := sum(given.withheld for _, given in others):
        suggestion = suggestion.noting(f"provisional: {unsized} more to be measured")
    if not _may_be_larger(leader) and any(_may_be_larger(nodule) for nodule, _ in others):
        suggestion = suggestion.noting("another nodule's size is a lower bound")
    return suggestion


def _suggest(nodule: NoduleFindings, choice: GuidelineChoice, count: int) -> Suggestion:
    if reason := benign_reason(nodule):
        return _negative(choice, reason)
    size = nodule.diameter_mm
    core = nodule.solid_diameter_mm
    if size is None or core is None:
        return Suggestion("", "Outline the nodule, or enter its size and its solid part's", "no size", OPEN)
    if choice.guideline == LUNG_RADS:
        suggestion = lung_rads.for_nodule(nodule, size, core)
    else:
        suggestion = fleischner.for_nodule(nodule, size, core, count, choice.risk)
    if nodule.gapped:
        advice = f"{suggestion.advice}. This is the least that applies: measure it on contiguous thin slices"
        suggestion = replace(suggestion, advice=advice).noting("the slices leave gaps, so the size is a lower bound")
    elif _may_be_larger(nodule):
        suggestion = suggestion.noting("not seen whole, so possibly larger")
    return suggestion.noting(*_open_questions(nodule), *_marks_passed_over(nodule))


def _negative(choice: GuidelineChoice, rule: str) -> Suggestion:
    return lung_rads.negative(rule) if choice.guideline == LUNG_RADS else fleischner.negative(rule)


def _may_be_larger(nodule: NoduleFindings) -> bool:
    return not benign_reason(nodule) and (nodule.gapped or (nodule.cut_off and nodule.overrides.diameter_mm is None))


def _open_questions(nodule: NoduleFindings) -> list[str]:
    """A yes to one of these would make the advice milder, so the advice is that for a no."""
    marks = nodule.overrides
    if marks.suspicious:
        return []
    questions = []
    if nodule.calcified and marks.benign is None:
        questions.append("unless its calcification is benign, which is yours to mark")
    if nodule.cavity and not nodule.cavity.thick_walled and marks.cyst is None:
        questions.append("unless it is a simple cyst, which is yours to mark")
    return questions


def _marks_passed_over(nodule: NoduleFindings) -> list[str]:
    marks = nodule.overrides
    notes = []
    if marks.benign or marks.cyst == THIN_WALLED:
        notes.append("the mark of suspicion outweighs the benign one")
    if marks.juxtapleural and not is_lymph_node(nodule):
        notes.append(f"the juxtapleural rule is only for a smooth solid nodule under {LYMPH_NODE_MM} mm")
    return notes
