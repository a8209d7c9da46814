"""The chosen guideline's suggestion for each nodule and for the scan, from the types, sizes and marks in force."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _, later, translated
from lungtexture.nodules import fleischner, lung_rads
from lungtexture.nodules.course import NEW, UNCERTAIN, Course
from lungtexture.nodules.fleischner import RISKS
from lungtexture.nodules.marks import THIN_WALLED, ScanMarks
from lungtexture.nodules.result import NoduleFindings
from lungtexture.nodules.suggestion import (
    LYMPH_NODE_MM,
    OPEN,
    Suggestion,
    benign_reason,
    course_of,
    is_lymph_node,
    may_be_larger,
)

LUNG_RADS, FLEISCHNER = "lung-rads", "fleischner"
GUIDELINE_TITLES = {LUNG_RADS: "Lung-RADS v2022", FLEISCHNER: "Fleischner 2017"}
GUIDELINE_SCOPE = {
    LUNG_RADS: later._("baseline, no prior compared"),
    FLEISCHNER: later._("incidental nodules; not for screening, patients under 35, known cancer or immunosuppression"),
}

Courses = Mapping[str, Course] | None
"""What a comparison has found, by nodule ID. None where no prior was compared."""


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
            message = _("'{value}' is not a guideline. Choose {one} or {other}.")
            raise LungTextureError(message.format(value=self.guideline, one=LUNG_RADS, other=FLEISCHNER))
        if self.risk not in (None, *RISKS):
            raise LungTextureError(_("'{value}' is not a patient's risk. Choose low or high.").format(value=self.risk))


def guideline_scope(choice: GuidelineChoice, nodules: Sequence[NoduleFindings] = (), courses: Courses = None) -> str:
    """What the chosen guideline's suggestions rest on, or are meant for."""
    if choice.guideline == LUNG_RADS and courses is not None:
        return _("compared with a prior")
    if choice.guideline == LUNG_RADS and any(nodule.is_finding and nodule.overrides.change for nodule in nodules):
        return _("change by the reader's word, no prior compared")
    return translated(GUIDELINE_SCOPE[choice.guideline]) if choice.guideline else ""


def suggest(
    nodules: Sequence[NoduleFindings], choice: GuidelineChoice, courses: Courses = None
) -> list[Suggestion | None]:
    """A suggestion for each of a scan's points: None without a guideline, or where there is no finding."""
    pairs = [(nodule, course_of(nodule, courses)) for nodule in nodules]
    count = sum(
        nodule.is_finding and not (benign_reason(nodule) or is_lymph_node(nodule, course)) for nodule, course in pairs
    )
    return [
        _suggest(nodule, course, choice, count) if choice.guideline and nodule.is_finding else None
        for nodule, course in pairs
    ]


def overall(
    nodules: Sequence[NoduleFindings], choice: GuidelineChoice, marks: ScanMarks | None = None, courses: Courses = None
) -> Suggestion | None:
    """The scan's suggestion: that of its most pressing nodule, with what the reader has said of the whole scan."""
    if choice.guideline is None:
        return None
    marks = marks or ScanMarks()
    suggestion = _most_pressing(nodules, choice, courses)
    if suggestion is None and marks.clear and not marks.incomplete:
        suggestion = _negative(choice, _("the reader found no nodule"))
    if choice.guideline == LUNG_RADS:
        suggestion = lung_rads.for_scan(suggestion, marks)
    unjudged = sum(nodule.turned_down for nodule in nodules)
    if suggestion and unjudged:
        note = _("provisional: the model saw no nodule at {count} of the marked points")
        return suggestion.noting(note.format(count=unjudged))
    return suggestion


def _most_pressing(nodules: Sequence[NoduleFindings], choice: GuidelineChoice, courses: Courses) -> Suggestion | None:
    """Of equally pressing nodules the one with the most solid tissue leads, so that their order never decides."""

    def rank(pair: tuple[NoduleFindings, Suggestion]) -> tuple[int, float, float, str]:
        nodule, suggestion = pair
        return suggestion.urgency, nodule.solid_diameter_mm or 0, nodule.diameter_mm or 0, suggestion.text

    suggestions = suggest(nodules, choice, courses)
    pairs = [(nodule, given) for nodule, given in zip(nodules, suggestions, strict=True) if given]
    if not pairs:
        return None
    *others, (leader, suggestion) = sorted(pairs, key=rank)
    if unsized := sum(given.withheld for _nodule, given in others):
        suggestion = suggestion.noting(_("provisional: {count} more to be measured").format(count=unsized))
    if not may_be_larger(leader) and any(may_be_larger(nodule) for nodule, _given in others):
        suggestion = suggestion.noting(_("another nodule's size is a lower bound"))
    if any(_change_is_open(nodule, courses) for nodule, _given in others):
        suggestion = suggestion.noting(_("another nodule's change is uncertain"))
    return suggestion


def _change_is_open(nodule: NoduleFindings, courses: Courses) -> bool:
    course = course_of(nodule, courses)
    return course is not None and course.change == UNCERTAIN and not benign_reason(nodule)


def _suggest(nodule: NoduleFindings, course: Course | None, choice: GuidelineChoice, count: int) -> Suggestion:
    if reason := benign_reason(nodule):
        harmless = _negative(choice, reason)
        if course and (course.has_grown or course.change == NEW):
            return harmless.noting(_("{change}, so check that mark").format(change=course.words))
        return harmless
    size = nodule.diameter_mm
    core = nodule.solid_diameter_mm
    if size is None or core is None:
        return Suggestion("", _("Outline the nodule, or enter its size and its solid part's"), _("no size"), OPEN)
    if choice.guideline == LUNG_RADS:
        suggestion = lung_rads.for_nodule(nodule, size, core, course)
    else:
        suggestion = fleischner.for_nodule(nodule, size, core, count, choice.risk, course)
    if nodule.gapped:
        advice = _("{advice}. This is the least that applies: measure it on contiguous thin slices")
        suggestion = replace(suggestion, advice=advice.format(advice=suggestion.advice))
        suggestion = suggestion.noting(_("the slices leave gaps, so the size is a lower bound"))
    elif may_be_larger(nodule):
        suggestion = suggestion.noting(_("not seen whole, so possibly larger"))
    return suggestion.noting(*_open_questions(nodule), *_marks_passed_over(nodule, course))


def _negative(choice: GuidelineChoice, rule: str) -> Suggestion:
    return lung_rads.negative(rule) if choice.guideline == LUNG_RADS else fleischner.negative(rule)


def _open_questions(nodule: NoduleFindings) -> list[str]:
    """A yes to one of these would make the advice milder, so the advice is that for a no."""
    marks = nodule.overrides
    if marks.suspicious:
        return []
    questions = []
    if nodule.calcified and marks.benign is None:
        questions.append(_("unless its calcification is benign"))
    if nodule.cavity and not nodule.cavity.thick_walled and marks.cyst is None:
        questions.append(_("unless it is a simple cyst"))
    return questions


def _marks_passed_over(nodule: NoduleFindings, course: Course | None) -> list[str]:
    marks = nodule.overrides
    notes = []
    if marks.benign or marks.cyst == THIN_WALLED:
        notes.append(_("the mark of suspicion outweighs the benign one"))
    if marks.juxtapleural and not is_lymph_node(nodule):
        note = _("the juxtapleural rule is only for a smooth solid nodule under {size} mm")
        notes.append(note.format(size=LYMPH_NODE_MM))
    elif marks.juxtapleural and not is_lymph_node(nodule, course):
        notes.append(_("the juxtapleural rule is not for a growing nodule"))
    return notes
