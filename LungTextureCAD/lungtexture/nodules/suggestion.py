"""What a guideline suggests, and the findings that both guidelines let go."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from lungtexture.i18n import _
from lungtexture.nodules.classes import SOLID
from lungtexture.nodules.course import Course
from lungtexture.nodules.marks import THIN_WALLED
from lungtexture.nodules.result import NoduleFindings, rounded

OPEN = -1
"""The urgency of a question that stands in place of advice."""
LYMPH_NODE_MM = 10
"""Lung-RADS's limit. Fleischner names none, but a larger nodule is not taken for a lymph node under either."""


@dataclass(frozen=True)
class Suggestion:
    """`category` and its `modifier` are Lung-RADS's, and otherwise empty. `urgency` orders those of one guideline."""

    category: str
    advice: str
    rule: str
    urgency: int = 0
    modifier: str = ""

    @property
    def withheld(self) -> bool:
        """There is no size to go by, and the advice asks for one."""
        return self.urgency == OPEN

    @property
    def text(self) -> str:
        text = f"{self.advice} ({self.rule})"
        if not self.category:
            return text
        return _("Category {category}: {advice}").format(category=self.category + self.modifier, advice=text)

    def noting(self, *notes: str) -> "Suggestion":
        return replace(self, rule="; ".join([self.rule, *notes]))


def course_of(nodule: NoduleFindings, courses: Mapping[str, Course] | None) -> Course | None:
    """The reader's word, or else what a comparison found. The comparison's interval serves unless one is given."""
    found = (courses or {}).get(nodule.id)
    marks = nodule.overrides
    months = marks.change_months or (found.months if found else None)
    if marks.change:
        return Course(marks.change, months, by_reader=True)
    return found


def may_be_larger(nodule: NoduleFindings) -> bool:
    return not benign_reason(nodule) and (nodule.gapped or (nodule.cut_off and nodule.overrides.diameter_mm is None))


def months_without_growth(nodule: NoduleFindings, course: Course | None) -> int:
    """As far as they may make the advice milder. Suspicion forbids that, and so does a size that is a lower bound."""
    if course is None or not course.has_not_grown or nodule.overrides.suspicious:
        return 0
    return course.whole_months if course.by_reader or not may_be_larger(nodule) else 0


def benign_reason(nodule: NoduleFindings) -> str:
    """Why the reader has called it harmless at any size, if so. A mark of suspicion outweighs that."""
    marks = nodule.overrides
    if marks.suspicious:
        return ""
    if marks.benign:
        return _("benign calcification or fat")
    return _("thin-walled simple cyst") if marks.cyst == THIN_WALLED else ""


def is_lymph_node(nodule: NoduleFindings, course: Course | None = None) -> bool:
    """Marked as juxtapleural, and nothing else speaks against it."""
    marks = nodule.overrides
    if not marks.juxtapleural or marks.suspicious or marks.spiculated or marks.airway or nodule.is_cystic:
        return False
    if course and course.has_grown:
        return False
    return nodule.texture == SOLID and rounded(nodule.diameter_mm or LYMPH_NODE_MM, 1) < LYMPH_NODE_MM
