"""What the DICOM objects say of one thing. An entry is a measurement group and, where it has an outline, a segment."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import highdicom as hd
from pydicom.sr.coding import Code

from lungtexture.anatomy.regions import LOBE_CODES, LUNG_CODE, SIDE_CODES, Location
from lungtexture.measurement.table import PRIVATE_SCHEME
from lungtexture.models.manifest import ModelStamp
from lungtexture.nodules.suggestion import Suggestion
from lungtexture.scan.scan import Scan

LUNG = Code(*LUNG_CODE)
UTF_8 = "ISO_IR 192"

_LABEL_BYTES = 64


def private(value: str, meaning: str) -> Code:
    return Code(value, PRIVATE_SCHEME, meaning)


LIMIT = private("LIMIT", "Limit of the scan")
GAPS = private("GAPS", "Gaps between slices")
_CATEGORY = private("LUNGRADS", "Lung-RADS v2022 category")

Figure = tuple[Code, float | None, Code]
"""What is measured, its value if there is one, and its unit."""
Judgement = tuple[Code, Code]
"""A question and its answer."""


@dataclass(frozen=True)
class Outline:
    """The voxels of `labels` that have `value`. Without a value it is a small crop, and all that is not 0 counts."""

    labels: Scan
    value: int | None
    category: Code
    colour: tuple[int, int, int]
    model: ModelStamp
    automatic: bool


@dataclass(frozen=True, eq=False)
class Entry:
    """`figures` may become columns of the report's table, and `details` never do."""

    name: str
    kind: Code
    location: Location = field(default_factory=Location)
    outline: Outline | None = None
    figures: Sequence[Figure] = ()
    details: Sequence[Figure] = ()
    judgements: Sequence[Judgement] = ()
    comments: Sequence[str] = ()
    tracking_uid: str = field(default_factory=hd.UID)

    @property
    def label(self) -> str:
        return short_text(self.name)

    @property
    def site(self) -> Code:
        """Its lobe, if that is known beyond doubt."""
        lobes = self.location.lobes
        return Code(*LOBE_CODES[lobes[0].key]) if len(lobes) == 1 else LUNG

    @property
    def side(self) -> Code | None:
        return Code(*SIDE_CODES[self.location.side.key]) if self.location.side else None


def short_text(text: str) -> str:
    """Within what a DICOM label may hold."""
    printable = "".join(letter if letter.isprintable() and letter != "\\" else " " for letter in text)
    return printable.encode()[:_LABEL_BYTES].decode(errors="ignore").strip()


def category_judgements(suggestion: Suggestion | None) -> list[Judgement]:
    if not (suggestion and suggestion.category):
        return []
    category = suggestion.category + suggestion.modifier
    return [(_CATEGORY, private(f"LUNGRADS{category}", f"Lung-RADS {category}"))]
