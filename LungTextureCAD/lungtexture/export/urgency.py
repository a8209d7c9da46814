"""The order of the impression. It ranks findings, and gives no advice."""

from dataclasses import dataclass
from enum import IntEnum, auto


class Urgency(IntEnum):
    """The most pressing first. A nodule's is that of its Lung-RADS category, whichever guideline advises."""

    DOUBTFUL_COMPARISON = auto()
    WORK_UP = auto()
    EXTENSIVE_OPACITY = auto()
    EARLY_FOLLOW_UP = auto()
    OTHER_FINDING = auto()
    OPACITY = auto()
    FOLLOW_UP = auto()
    SLIGHT_PATTERN = auto()
    OPEN_QUESTION = auto()
    ROUTINE = auto()
    NO_NODULE = auto()
    NO_PATTERN = auto()


BY_CATEGORY = {
    "4X": Urgency.WORK_UP,
    "4B": Urgency.WORK_UP,
    "4A": Urgency.EARLY_FOLLOW_UP,
    "3": Urgency.FOLLOW_UP,
    "": Urgency.FOLLOW_UP,  # It has no size yet.
}


@dataclass(frozen=True)
class Item:
    """A numbered paragraph of the impression."""

    urgency: Urgency
    text: str
