"""The segments that this module makes. Any other in its segmentations is the reader's own."""

from lungtexture.anatomy.regions import LUNG_CODE, SIDE_CODES, SIDE_VALUES
from lungtexture.export.codes import ANATOMY, LUNG_COLOUR, category_of
from lungtexture.patterns import classes
from LungTextureCADLib.scene.segments import SegmentKind
from LungTextureCADLib.scene.terminology import Term

PATTERN_KINDS = [
    SegmentKind(pattern.key, pattern.name, pattern.colour, Term(category_of(pattern), pattern.code), pattern.value)
    for pattern in (*classes.PATTERNS, classes.HONEYCOMBING)
]
LUNG_KINDS = [
    SegmentKind(side.key, side.name, LUNG_COLOUR, Term(ANATOMY, LUNG_CODE, SIDE_CODES[side.key]), value)
    for side, value in SIDE_VALUES.items()
]
OUTLINE_IDS = r"N\d+(_solid)?"
