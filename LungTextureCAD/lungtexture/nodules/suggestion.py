"""What a guideline suggests, and the findings that both guidelines let go."""

from dataclasses import dataclass, replace

from lungtexture.nodules.classes import SOLID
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
        return f"Category {self.category}{self.modifier}: {text}" if self.category else text

    def noting(self, *notes: str) -> "Suggestion":
        return replace(self, rule="; ".join([self.rule, *notes]))


def benign_reason(nodule: NoduleFindings) -> str:
    """Why the reader has called it harmless at any size, if so. A mark of suspicion outweighs that."""
    marks = nodule.overrides
    if marks.suspicious:
        return ""
    if marks.benign:
        return "benign calcification or fat"
    return "thin-walled simple cyst" if marks.cyst == THIN_WALLED else ""


def is_lymph_node(nodule: NoduleFindings) -> bool:
    """Marked as juxtapleural, and nothing else speaks against it."""
    marks = nodule.overrides
    if not marks.juxtapleural or marks.suspicious or marks.spiculated or marks.airway or nodule.is_cystic:
        return False
    return nodule.texture == SOLID and rounded(nodule.diameter_mm or LYMPH_NODE_MM, 1) < LYMPH_NODE_MM
