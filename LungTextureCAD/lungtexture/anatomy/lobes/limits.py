"""Which lungs' lobes cannot be told."""

from collections.abc import Sequence

from lungtexture.anatomy.lobes.outline import Outline
from lungtexture.anatomy.lobes.result import ABSENT, CUT_OFF, MIRRORED
from lungtexture.anatomy.regions import LEFT, RIGHT, SIDE_VALUES

SHORTEST_SHARE = 0.75
"""Of the lungs' depth: a lung that the scan cuts off must be this high. A whole one is about 1.3."""
SHORTEST_MM = 50.0
LARGEST_SIDE_CUT = 0.35
"""Of a face of a cube with the lung's volume."""
SMALLEST_SHARES = {RIGHT: 0.45, LEFT: 0.33}
"""Of both lungs' volume. Of people who have all five lobes, one in forty has less on each side."""


def untold_lungs(outlines: Sequence[Outline], heart_on_right: bool) -> dict[str, str]:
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


def _is_fragment(outline: Outline) -> bool:
    if outline.height_mm < SHORTEST_MM:
        return True
    if outline.is_cut and outline.height_mm < SHORTEST_SHARE * outline.depth_mm:
        return True
    return bool(outline.side_cut_mm2 > LARGEST_SIDE_CUT * (1000 * outline.ml) ** (2 / 3))


def is_small(outline: Outline, outlines: Sequence[Outline]) -> bool:
    return outline.ml < SMALLEST_SHARES[outline.side] * sum(each.ml for each in outlines)
