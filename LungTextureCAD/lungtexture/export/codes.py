"""The codes that DICOM segments and Slicer's share, as (value, scheme, meaning)."""

from lungtexture.nodules.result import NoduleFindings
from lungtexture.patterns.classes import NORMAL, Pattern

NODULE = ("27925004", "SCT", "Nodule")
MASS = ("4147007", "SCT", "Mass")
ANATOMY = ("91723000", "SCT", "Anatomical Structure")
ABNORMAL = ("49755003", "SCT", "Morphologically Abnormal Structure")
LUNG_COLOUR = (197, 165, 145)


def lesion_code(nodule: NoduleFindings) -> tuple[str, str, str]:
    return MASS if nodule.is_mass and not nodule.overrides.cyst else NODULE


def category_of(pattern: Pattern) -> tuple[str, str, str]:
    return ANATOMY if pattern is NORMAL else ABNORMAL
