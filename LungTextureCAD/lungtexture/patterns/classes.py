"""The six patterns, and honeycombing within fibrosis.

Colours are from Okabe and Ito's palette, with an indigo for honeycombing. They stay distinct under colour blindness.
"""

from dataclasses import dataclass

from lungtexture.i18n import later


@dataclass(frozen=True)
class Pattern:
    """`key` is the name in files, `value` the label in maps, `colour` 8-bit RGB, `code` (value, scheme, meaning)."""

    key: str
    name: str
    value: int
    colour: tuple[int, int, int]
    code: tuple[str, str, str]


NORMAL = Pattern("normal", later._("Normal"), 1, (153, 153, 153), ("17621005", "SCT", "Normal"))
EMPHYSEMA = Pattern("emphysema", later._("Emphysema"), 2, (86, 180, 233), ("87433001", "SCT", "Pulmonary emphysema"))
GROUND_GLASS = Pattern(
    "ground_glass", later._("Ground glass"), 3, (240, 228, 66), ("112120", "DCM", "Ground glass opacity")
)
FIBROSIS = Pattern("fibrosis", later._("Fibrosis"), 4, (204, 121, 167), ("51615001", "SCT", "Fibrosis of lung"))
MICRONODULES = Pattern("micronodules", later._("Micronodules"), 5, (0, 158, 115), ("112122", "DCM", "Micronodule"))
CONSOLIDATION = Pattern(
    "consolidation", later._("Consolidation"), 6, (213, 94, 0), ("95436008", "SCT", "Lung consolidation")
)

PATTERNS = (NORMAL, EMPHYSEMA, GROUND_GLASS, FIBROSIS, MICRONODULES, CONSOLIDATION)
ABNORMAL = PATTERNS[1:]
BY_KEY = {pattern.key: pattern for pattern in PATTERNS}

HONEYCOMBING = Pattern(
    "honeycombing", later._("Honeycombing"), 7, (75, 35, 215), ("112106", "DCM", "Honeycomb pattern")
)
"""A part of fibrosis, not a seventh class: its value stands only in an overlay, never in a pattern map."""
LISTED = (NORMAL, EMPHYSEMA, GROUND_GLASS, FIBROSIS, HONEYCOMBING, MICRONODULES, CONSOLIDATION)
"""All that has a colour and a share, in the order of tables and legends."""
TINTED = LISTED[1:]
ILD = (GROUND_GLASS, FIBROSIS)
"""The patterns that together give the extent of interstitial lung disease."""
