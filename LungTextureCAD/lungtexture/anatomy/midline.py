"""A point's side in a scan whose lungs have not been outlined."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from lungtexture.anatomy.body import TISSUE_ABOVE_HU, outside_body
from lungtexture.anatomy.chest import Chest, coarse_box, coarse_chest
from lungtexture.anatomy.plausibility import BODY_FIELD_MM, LEAST_BALANCE, lies_turned
from lungtexture.anatomy.regions import LEFT, RIGHT, Region
from lungtexture.errors import ImpossibleLungsError
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.scan import Scan

CROSSING_MM = 20.0
"""A lung reaches so far across the midline, behind the sternum and before the spine. In the series, 19 mm at most."""
SHIFTED_CROSSING_MM = 60.0
"""Where one lung has lost volume, or is gone, the other takes its room."""
_EXTENT_PERCENTILES = (0.5, 99.5)


@dataclass(frozen=True, eq=False)
class Midline:
    """It runs down `column` of an axial `scan`. `turned` says that the spine lies in front, so that sides swap."""

    scan: Scan
    column: float
    crossing_mm: float
    turned: bool = False

    def side(self, point: ArrayLike) -> Region | None:
        """Of an LPS point. None where it could lie in either lung."""
        leftwards_mm = float((self.scan.to_index(point)[0] - self.column) * self.scan.spacing[0])
        if abs(leftwards_mm) < self.crossing_mm:
            return None
        return LEFT if (leftwards_mm > 0) != self.turned else RIGHT


def find_midline(scan: Scan) -> Midline | None:
    """Between the lungs, or else down the body. None for a crop that shows neither, and for a mirror image."""
    upright = axial_view(scan).scan
    chest = coarse_chest(upright.voxels, upright.voxels, upright.spacing)
    if chest.field_mm < BODY_FIELD_MM:
        return None
    air = _enclosed_air(chest)
    if not air.any():
        return None
    chest = replace(chest, lung=air)
    step = coarse_box(upright.voxels.shape, upright.spacing)[2].step
    if chest.shows_both_lungs:
        return _between_the_lungs(upright, chest, step)
    if chest.body_width_mm is None:
        return None
    return Midline(upright, step * _middle(chest.wall[chest.lung_pixels > 0]), SHIFTED_CROSSING_MM)


def _enclosed_air(chest: Chest) -> np.ndarray:
    """Air in the hollow of the back has the body on three sides, as a lung has, but opens into the room."""
    air = chest.hu <= TISSUE_ABOVE_HU
    room = outside_body(chest.hu, float(chest.pixel_mm.max()))
    within_slices = ndimage.generate_binary_structure(2, 1)[None]
    return np.asarray(air & ~ndimage.binary_propagation(room, within_slices, air))


def _between_the_lungs(upright: Scan, chest: Chest, step: int) -> Midline | None:
    try:
        turned = lies_turned(chest)
    except ImpossibleLungsError:
        return None
    crossing_mm = CROSSING_MM if chest.balance >= LEAST_BALANCE else SHIFTED_CROSSING_MM
    return Midline(upright, step * _middle(chest.lung), crossing_mm, turned)


def _middle(mask: np.ndarray) -> float:
    return float(np.percentile(np.nonzero(mask)[2], _EXTENT_PERCENTILES).mean())
