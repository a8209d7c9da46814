"""Which patterns a scan's pixels are fine enough to show."""

from lungtexture.models.manifest import ModelStamp
from lungtexture.patterns.classes import FIBROSIS, HONEYCOMBING, MICRONODULES
from lungtexture.scan.scan import Scan

COARSEST_PIXEL_MM = {FIBROSIS.key: 2.0, HONEYCOMBING.key: 1.5, MICRONODULES.key: 1.5}
"""Up to here, painted disease loses under 0.06 of its Dice (Testing/pattern_limits.py).

Honeycombing and micronodules lose over 0.1 at 2 mm. Fibrosis holds at 3 mm, where a reader could not check its lines.
"""


def pixel_mm(scan: Scan) -> float:
    """The longer side of an axial scan's pixels."""
    return round(float(scan.spacing[:2].max()), 2)


def too_fine_for(size_mm: float | None) -> tuple[str, ...]:
    """The keys of the patterns that pixels of this size cannot show."""
    return tuple(key for key, limit_mm in COARSEST_PIXEL_MM.items() if size_mm and size_mm > limit_mm)


def assessed_keys(model: ModelStamp, size_mm: float | None) -> set[str]:
    """What the model assesses on pixels of this size. Honeycombing is found only within fibrosis."""
    keys = set(model.assessed) - set(too_fine_for(size_mm))
    if FIBROSIS.key not in keys:
        keys.discard(HONEYCOMBING.key)
    return keys
