"""The lobe that a point lies in."""

import numpy as np
from numpy.typing import ArrayLike

from lungtexture.anatomy.lobes.result import PLACE_SPACING_MM, LobeFindings, grid_position
from lungtexture.anatomy.regions import (
    LOBE_SIDES,
    LOBE_VALUES,
    SIDE_VALUES,
    Location,
    Region,
    locate,
)
from lungtexture.scan.crops import crop_around
from lungtexture.scan.scan import Scan

LOBE_REACH_MM = 30.0
"""Crops of the maps that reach so far around a point give the same answer as the whole maps.

The middle of a mass may lie this far from what the map calls lung.
"""
BETWEEN_LUNGS_MM = 5.0
"""A point outside the lungs has no side unless it is so much nearer to one of them: a thick slice."""


def locate_point(
    scan: Scan, lungs: Scan, lobes: Scan | None, findings: LobeFindings | None, point: ArrayLike
) -> Location:
    """Of an LPS point in mm. Near a fissure that was not seen, and that the reader has left there, both lobes.

    The maps may be crops. Of `scan`, the whole CT, only the grid is used.
    """
    if lobes is None or findings is None:
        return locate(lungs, point)
    sides = _nearest(lungs, SIDE_VALUES, point, lungs.spacing.max())[:1]
    sides = sides or _nearest(lungs, SIDE_VALUES, point, LOBE_REACH_MM)
    if not sides:
        return Location()
    side, gap_mm, _place = sides[0]
    if len(sides) > 1 and sides[1][1] < gap_mm + BETWEEN_LUNGS_MM:
        return Location()
    own = {lobe: value for lobe, value in LOBE_VALUES.items() if LOBE_SIDES[lobe] == side}
    near = _nearest(lobes, own, point, min(gap_mm + findings.doubt_mm + lobes.spacing.max(), LOBE_REACH_MM))
    if not near:
        return Location(side)
    (lobe, nearest_mm, _place), *others = near
    for other, distance_mm, place in others:
        if distance_mm <= nearest_mm + findings.doubt_mm and _is_unseen(findings, grid_position(scan, place)):
            return Location(side, lobe, other)
    return Location(side, lobe)


def _nearest(
    labels: Scan, values: dict[Region, int], point: ArrayLike, reach_mm: float
) -> list[tuple[Region, float, np.ndarray]]:
    """The regions within reach, the nearest first, each with its distance and its nearest point."""
    near = crop_around(labels, point, reach_mm)
    found = []
    for region, value in values.items():
        places = near.to_world(np.argwhere(near.voxels == value)[:, ::-1])
        distances = np.linalg.norm(places - np.asarray(point), axis=1)
        if len(distances) and distances.min() <= reach_mm:
            found.append((region, float(distances.min()), places[distances.argmin()]))
    return sorted(found, key=lambda each: each[1])


def _is_unseen(findings: LobeFindings, position: np.ndarray) -> bool:
    distances = np.linalg.norm(np.reshape(findings.unseen, (-1, 3)) - position, axis=1)
    return bool((distances <= PLACE_SPACING_MM).any())
