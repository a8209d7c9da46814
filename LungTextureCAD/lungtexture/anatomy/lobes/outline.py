"""A lung's coarse shape. Positions are (z, y, x) in mm from the first voxel of an axial scan."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lungtexture.anatomy.coverage import CUT_MM2
from lungtexture.anatomy.regions import LEFT, SIDE_VALUES, Region
from lungtexture.scan.crops import Box, bounding_box

COARSE_MM = 4.0
"""Half a cell of the network, which was trained on outlines made with this and with `_DEPTH_PERCENTILES`."""
SMALLEST_LUNG_ML = 20.0
"""Less is a stray piece."""
MM3_PER_ML = 1000
_MARGIN = 3
_DEPTH_PERCENTILES = (0.25, 99.75)


@dataclass(frozen=True, eq=False)
class Outline:
    """`mask` is the box `box` of the coarse grid, whose voxels are `step_mm` apart. Its grooves are closed.

    `ends_mm` are the heights at which the scan cuts the lung off below and above, or infinite, and `side_cut_mm2`
    is the lung's area on the scan's other four faces. `depth_mm` is that of both lungs, from front to back.
    """

    side: Region
    mask: np.ndarray
    box: Box
    step_mm: np.ndarray
    ends_mm: tuple[float, float]
    side_cut_mm2: float
    depth_mm: float

    @property
    def start_mm(self) -> np.ndarray:
        return np.asarray([side.start for side in self.box] * self.step_mm)

    @property
    def grid_mm(self) -> list[np.ndarray]:
        """The positions of the mask's voxels along each axis."""
        axes = zip(self.start_mm, self.step_mm, self.mask.shape, strict=True)
        return [start + step * np.arange(count) for start, step, count in axes]

    @property
    def is_left(self) -> bool:
        return self.side == LEFT

    @property
    def is_cut(self) -> bool:
        return any(map(math.isfinite, self.ends_mm))

    @property
    def ml(self) -> float:
        return _ml(self.mask, self.step_mm)

    @property
    def height_mm(self) -> float:
        return float(np.count_nonzero(self.mask.any(axis=(1, 2))) * self.step_mm[0])

    @property
    def centre_mm(self) -> np.ndarray:
        flat = self.mask.sum(axis=0)
        profiles = self.mask.sum(axis=(1, 2)), flat.sum(axis=1), flat.sum(axis=0)
        centre = [np.average(np.arange(len(profile)), weights=profile) for profile in profiles]
        return np.asarray(self.start_mm + centre * self.step_mm)


def coarsened(labels: np.ndarray, spacing_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every few voxels of a map, and their spacing."""
    steps = np.maximum(np.rint(COARSE_MM / spacing_mm), 1).astype(int)
    return np.ascontiguousarray(labels[:: steps[0], :: steps[1], :: steps[2]]), steps * spacing_mm


def outlines(lungs: np.ndarray, step_mm: np.ndarray) -> list[Outline]:
    """Of each lung that a coarsened lung map has."""
    masks = {side: lungs == value for side, value in SIDE_VALUES.items()}
    masks = {side: mask for side, mask in masks.items() if _ml(mask, step_mm) >= SMALLEST_LUNG_ML}
    if not masks:
        return []
    depth_mm = _depth_mm(lungs, step_mm)
    found = []
    for side, mask in masks.items():
        box = bounding_box(mask, _MARGIN)
        closed = ndimage.minimum_filter(ndimage.maximum_filter(mask[box], 3), 3)
        found.append(
            Outline(side, closed, box, step_mm, _ends_mm(mask, step_mm), _side_cut_mm2(mask, step_mm), depth_mm)
        )
    return found


def _ml(mask: np.ndarray, step_mm: np.ndarray) -> float:
    return float(np.count_nonzero(mask) * step_mm.prod() / MM3_PER_ML)


def _depth_mm(lungs: np.ndarray, step_mm: np.ndarray) -> float:
    rows = np.count_nonzero(lungs, axis=(0, 2))
    percent_before = 100 * np.r_[0, rows.cumsum()] / rows.sum()
    front, back = np.interp(_DEPTH_PERCENTILES, percent_before, np.arange(len(percent_before)))
    return float((back - front) * step_mm[1])


def _side_cut_mm2(mask: np.ndarray, step_mm: np.ndarray) -> float:
    return float(sum(np.count_nonzero(mask.take([0, -1], axis)) * step_mm.prod() / step_mm[axis] for axis in (1, 2)))


def _ends_mm(mask: np.ndarray, step_mm: np.ndarray) -> tuple[float, float]:
    below, above = np.count_nonzero(mask[[0, -1]], axis=(1, 2)) * step_mm[1:].prod() > CUT_MM2
    return -step_mm[0] / 2 if below else -math.inf, (len(mask) - 0.5) * step_mm[0] if above else math.inf
