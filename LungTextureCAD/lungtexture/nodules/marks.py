"""What the reader says of a nodule, and of the scan and its patient."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from typing import Any

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _, later
from lungtexture.nodules.classes import TEXTURE_NAMES
from lungtexture.nodules.course import READER_CHANGES

LARGEST_SIZE_MM = 300.0
"""No chest is wider, so a larger size is a slip of the keyboard."""
OLDEST_YEARS = 120
LONGEST_MONTHS = 600

THIN_WALLED, THICK_WALLED, MULTILOCULAR = CYSTS = (
    later._("thin-walled"),
    later._("thick-walled"),
    later._("multilocular"),
)
SUBSEGMENTAL, SEGMENTAL = AIRWAYS = (later._("subsegmental"), later._("segmental"))
UPPER_LOBES = ("LUL", "RUL")
LOBE_KEYS = ("RLL", "LLL", "RML", *UPPER_LOBES)
FEMALE, MALE = SEXES = (later._("female"), later._("male"))
PRIOR_AWAITED, LUNGS_UNSEEN, INFECTION = "prior", "lungs", "infection"
INCOMPLETE_REASONS = {
    PRIOR_AWAITED: later._("a prior CT is awaited"),
    LUNGS_UNSEEN: later._("part or all of the lungs cannot be judged"),
    INFECTION: later._("infection or inflammation is likely"),
}

_MILDEST_FIRST: dict[str, Sequence[Any]] = {
    "texture": TEXTURE_NAMES,
    "benign": (True, False),
    "cyst": CYSTS,
    "airway": AIRWAYS,
    "lobe": LOBE_KEYS,
    "change": READER_CHANGES,
}
_TRUE_OF_ANY_POINT = ("upper_lobe", "lobe", "change_months")


@dataclass(frozen=True)
class Overrides:
    """What the reader has said of a nodule. None leaves the model's answer in force, or the question open.

    Attributes:
        texture: "non-solid", "part-solid" or "solid".
        diameter_mm: the mean of the long and the short axis.
        solid_diameter_mm: the longest diameter of a part-solid nodule's solid part.
        benign: it has a benign pattern of calcification, or fat.
        juxtapleural: it lies at the pleura or a fissure, and has the shape of a lymph node.
        suspicious: it has further signs of cancer, which make it Lung-RADS 4X.
        cyst: "thin-walled" for a simple cyst, "thick-walled" or "multilocular".
        airway: it lies in a "subsegmental" airway, or in a "segmental" or more central one.
        forced: it is a nodule, even if the model sees none.
        lobe: "RUL", "RML", "RLL", "LUL" or "LLL". It comes before `upper_lobe`.
        change: "new", "growing", "slowly-growing", "stable" or "smaller". It comes before what a comparison finds.
        change_months: since the scan that `change` refers to. Advice steps down only when this is known.
    """

    texture: str | None = None
    diameter_mm: float | None = None
    solid_diameter_mm: float | None = None
    benign: bool | None = None
    juxtapleural: bool = False
    suspicious: bool = False
    spiculated: bool | None = None
    upper_lobe: bool | None = None
    cyst: str | None = None
    airway: str | None = None
    forced: bool = False
    lobe: str | None = None
    change: str | None = None
    change_months: float | None = None

    def __post_init__(self) -> None:
        _check_choice(self.texture, TEXTURE_NAMES, _("a texture"))
        _check_choice(self.cyst, CYSTS, _("a kind of cyst"))
        _check_choice(self.airway, AIRWAYS, _("a level of the airways"))
        _check_choice(self.lobe, LOBE_KEYS, _("a lobe"))
        _check_choice(self.change, READER_CHANGES, _("a nodule's change"))
        _check_answers(self, "benign", "juxtapleural", "suspicious", "spiculated", "upper_lobe", "forced")
        if self.diameter_mm is not None and not 0 < self.diameter_mm <= LARGEST_SIZE_MM:
            message = _("A nodule's diameter must be above 0 and at most {size:.0f} mm.")
            raise LungTextureError(message.format(size=LARGEST_SIZE_MM))
        if self.solid_diameter_mm is not None and not 0 <= self.solid_diameter_mm <= LARGEST_SIZE_MM:
            message = _("A solid part's diameter must be from 0 to {size:.0f} mm.")
            raise LungTextureError(message.format(size=LARGEST_SIZE_MM))
        if self.change_months is not None and not 0 < self.change_months <= LONGEST_MONTHS:
            message = _("The months since the earlier scan must be above 0 and at most {months}.")
            raise LungTextureError(message.format(months=LONGEST_MONTHS))

    @property
    def forces(self) -> bool:
        """A reader who describes a lesion has seen one, whatever the model sees."""
        return any(getattr(self, each.name) for each in fields(self) if each.name not in _TRUE_OF_ANY_POINT)


def joined(overrides: Collection[Overrides]) -> Overrides:
    """All that was said of one nodule in several places. Of two answers, the more cautious one holds."""
    answers = {}
    for name in (each.name for each in fields(Overrides)):
        given = [answer for each in overrides if (answer := getattr(each, name)) is not None]
        order = _MILDEST_FIRST.get(name)
        if given and name == "change_months":
            answers[name] = min(given)
        elif given:
            answers[name] = max(given, key=order.index) if order else max(given)
    return Overrides(**answers)


@dataclass(frozen=True)
class ScanMarks:
    """What the reader has said of the whole scan and of its patient.

    Attributes:
        clear: the reader has searched the scan, and found no nodule.
        incomplete: why it is Lung-RADS 0: "prior", "lungs" or "infection".
        other_finding: a significant finding other than lung cancer, in words. It adds Lung-RADS's S.
        age: in years. The Brock risk needs it, with the next three.
        sex: "female" or "male".
        family_history: of lung cancer.
        emphysema: as the reader sees it.
    """

    clear: bool = False
    incomplete: str | None = None
    other_finding: str = ""
    age: float | None = None
    sex: str | None = None
    family_history: bool | None = None
    emphysema: bool | None = None

    def __post_init__(self) -> None:
        _check_choice(self.incomplete, tuple(INCOMPLETE_REASONS), _("a reason for category 0"))
        _check_choice(self.sex, SEXES, _("a sex that the Brock model knows"))
        _check_answers(self, "clear", "family_history", "emphysema")
        if self.age is not None and not 0 < self.age <= OLDEST_YEARS:
            message = _("The patient's age must be above 0 and at most {years} years.")
            raise LungTextureError(message.format(years=OLDEST_YEARS))
        object.__setattr__(self, "other_finding", one_line(self.other_finding or ""))


def one_line(text: str) -> str:
    """A reader's words as every output can hold them."""
    return "".join(filter(str.isprintable, " ".join(text.split())))


def _check_choice(value: str | None, choices: Sequence[str], what: str) -> None:
    if value is not None and value not in choices:
        message = _("'{value}' is not {what}. Use {choices}.")
        raise LungTextureError(message.format(value=value, what=what, choices=", ".join(choices)))


def _check_answers(marks: object, *names: str) -> None:
    """The text "no" would count as true."""
    for name in names:
        if getattr(marks, name) not in (None, True, False):
            message = _("'{value}' is no answer for {name}. Use True or False.")
            raise LungTextureError(message.format(value=getattr(marks, name), name=name))
