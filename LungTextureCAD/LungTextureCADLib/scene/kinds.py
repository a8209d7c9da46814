"""The segments that this module makes. Any other in its segmentations is the reader's own."""

from dataclasses import replace

from lungtexture.anatomy import regions
from lungtexture.anatomy.regions import LUNG_CODE, SIDE_CODES, SIDE_VALUES
from lungtexture.export.codes import ANATOMY, LUNG_COLOUR, category_of
from lungtexture.patterns import classes
from LungTextureCADLib.scene.segments import SegmentKind
from LungTextureCADLib.scene.terminology import Term

PATTERN_KINDS = [
    SegmentKind(pattern.key, pattern.name, pattern.colour, Term(category_of(pattern), pattern.code), pattern.value)
    for pattern in (*classes.PATTERNS, classes.HONEYCOMBING)
]
TINTED_KINDS = [kind for kind in PATTERN_KINDS if kind.id != classes.NORMAL.key]
COVERED_KINDS = {kind.id: replace(kind, id=f"{kind.id}_under_nodule") for kind in TINTED_KINDS}
"""By a pattern's ID, the hidden segment that keeps what the map has of it where a nodule is marked."""
NEW_DISEASE_KINDS = [replace(kind, id=f"new_{kind.id}") for kind in TINTED_KINDS]
LUNG_KINDS = [
    SegmentKind(side.key, side.name, LUNG_COLOUR, Term(ANATOMY, LUNG_CODE, SIDE_CODES[side.key]), value)
    for side, value in SIDE_VALUES.items()
]
LOBE_KINDS = [
    SegmentKind(
        lobe.key,
        lobe.name,
        regions.LOBE_COLOURS[lobe.key],
        Term(ANATOMY, regions.LOBE_CODES[lobe.key], SIDE_CODES[regions.LOBE_SIDES[lobe].key]),
        value,
    )
    for lobe, value in regions.LOBE_VALUES.items()
]
OUTLINE_IDS = r"N\d+(_solid)?"
