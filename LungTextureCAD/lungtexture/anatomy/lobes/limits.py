"""What a scan does not tell of its lobes."""

from collections.abc import Sequence

from lungtexture.anatomy.coverage import CUT_MM2
from lungtexture.anatomy.lobes.lung import DividedLung, Found
from lungtexture.anatomy.lobes.outline import MM3_PER_ML, Outline
from lungtexture.anatomy.lobes.result import ABSENT, CUT_OFF, DISPLACED, GAPS, MIRRORED, SMALL, THICK
from lungtexture.anatomy.quality import ScanQuality
from lungtexture.anatomy.regions import LEFT, RIGHT, SIDE_VALUES
from lungtexture.scan.gaps import find_gaps
from lungtexture.scan.scan import Scan

THICKEST_MM = 6.0
"""Of slices or their steps. Swept: at 5 mm the image puts 3 % more voxels right than the shape, at 7.5 mm under 2 %."""
SHORTEST_SHARE = 0.75
"""Of the lungs' depth: a lung that the scan cuts off must be this high. Swept: 96 % keep their lobe, at 0.6 only 82."""
SHORTEST_MM = 50.0
"""A newborn's lungs are about as high."""
LARGEST_SIDE_CUT = 0.35
"""Of a face of a cube with the lung's volume. Swept by cuts from the front, which do no harm up to twice this."""
SMALLEST_SHARES = {RIGHT: 0.45, LEFT: 0.33}
"""Of both lungs' volume. Of people who have all five lobes, one in forty has less on each side."""
LOPSIDED_SHARE = 0.37
"""Likewise. No lung of 30 series has less, and a left one without a lobe had 0.27 to 0.34 in three of them."""
PLAIN_PERCENT, SEEN_RATIO = 50.0, 5.0
"""A scan that shows so much of one oblique fissure shows the other. In two series that lack it, the ratio is 7 or more;
in the rest it reaches 4.3, beside a collapse."""


def slice_limit(scan: Scan, quality: ScanQuality, thickness_mm: float) -> tuple[str | None, bool]:
    """GAPS, THICK or None, and whether fissures can be looked for."""
    gaps = find_gaps(scan) if quality.gaps else None
    if gaps and (gaps.largest_step_mm is None or gaps.largest_step_mm > THICKEST_MM):
        return GAPS, not gaps.throughout and thickness_mm <= THICKEST_MM
    if thickness_mm > THICKEST_MM:
        return THICK, False
    return None, True


def untold_by_shape(outlines: Sequence[Outline], heart_on_right: bool) -> dict[str, str]:
    """As `LobeFindings.untold`, for what no fissure in the image could settle."""
    untold = {side.key: ABSENT for side in SIDE_VALUES}
    for outline in outlines:
        if _is_fragment(outline):
            untold[outline.side.key] = CUT_OFF
        elif heart_on_right:
            untold[outline.side.key] = MIRRORED
        else:
            del untold[outline.side.key]
    return untold


def untold_by_fissures(lungs: Sequence[DividedLung], outlines: Sequence[Outline]) -> dict[str, str]:
    """A lung may have lost a lobe if it is small and lacks a fissure, or has no trace of what the other one shows."""
    both_ml = sum(outline.ml for outline in outlines)
    untold = {}
    for lung in lungs:
        side = lung.outline.side
        is_small = lung.outline.ml < SMALLEST_SHARES[side] * both_ml
        lacks_a_fissure = not all(found.is_seen for found in lung.fissures.values())
        is_lopsided = lung.outline.ml < LOPSIDED_SHARE * both_ml
        shows_less = not lung.oblique.is_seen and any(other.oblique.is_seen for other in lungs)
        if (is_small and lacks_a_fissure) or (is_lopsided and shows_less):
            untold[side.key] = CUT_OFF if lung.outline.side_cut_mm2 > CUT_MM2 else SMALL
        elif any(_is_displaced(lung.oblique, other.oblique) for other in lungs):
            untold[side.key] = DISPLACED
    return untold


def _is_displaced(oblique: Found, other: Found) -> bool:
    if oblique.is_traceless and other.is_traced:
        return True
    return not oblique.is_traced and other.seen_percent > max(PLAIN_PERCENT, SEEN_RATIO * oblique.seen_percent)


def _is_fragment(outline: Outline) -> bool:
    if outline.height_mm < SHORTEST_MM:
        return True
    if outline.is_cut and outline.height_mm < SHORTEST_SHARE * outline.depth_mm:
        return True
    return bool(outline.side_cut_mm2 > LARGEST_SIDE_CUT * (MM3_PER_ML * outline.ml) ** (2 / 3))
