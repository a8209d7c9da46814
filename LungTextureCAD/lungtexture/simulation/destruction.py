"""What counts as emphysema, in simulated and in real lungs alike: the holes, not the lung around them."""

import numpy as np
from scipy import ndimage

from lungtexture.simulation.fields import blur

SMOOTHING_MM = 1.2
DESTROYED_BELOW_HU = -940.0
"""After smoothing, this marks about as much as -950 HU does on an unsmoothed image of a soft kernel."""
HOLE_DEPTH_HU = 40.0
DENSEST_HOLE_HU = -885.0
"""A small hole shares its voxels with lung, so it counts up to here if it lies HOLE_DEPTH_HU under its surroundings."""
SURROUNDINGS_MM = 8.0
PARENCHYMA_BELOW_HU = -760.0
LEAST_WEIGHT = 1e-3
SMALLEST_HOLE_MM = 2.5
WIDEST_STRAND_MM = 3.0
"""Vessels and walls between holes count as destroyed too."""


def destroyed_lung(hu: np.ndarray, lung: np.ndarray, spacing: np.ndarray, slack_hu: float = 0.0) -> np.ndarray:
    """The holes in (z, y, x) lungs that are known to have emphysema. `slack_hu` takes in lung that much denser."""
    smooth = blur(hu, spacing, SMOOTHING_MM)
    parenchyma = lung & (smooth < PARENCHYMA_BELOW_HU)
    weight = np.maximum(blur(parenchyma, spacing, SURROUNDINGS_MM), LEAST_WEIGHT)
    surroundings = blur(smooth * parenchyma, spacing, SURROUNDINGS_MM) / weight
    limit = np.clip(surroundings - HOLE_DEPTH_HU, DESTROYED_BELOW_HU, DENSEST_HOLE_HU)
    holes = lung & (smooth < limit + slack_hu)
    holes = wide_enough(holes, spacing)
    with_strands = ndimage.binary_closing(holes, _disc(WIDEST_STRAND_MM / 2 + 0.5, spacing))
    return np.asarray(lung & (holes | with_strands))


def wide_enough(holes: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Narrower holes cannot be told from noise."""
    return np.asarray(ndimage.binary_opening(holes, _disc(SMALLEST_HOLE_MM / 2, spacing)))


def _disc(radius_mm: float, spacing: np.ndarray) -> np.ndarray:
    reach = int(radius_mm / spacing[1:].min())
    rows, columns = np.ogrid[-reach : reach + 1, -reach : reach + 1]
    return np.asarray(np.hypot(rows * spacing[1], columns * spacing[2]) <= radius_mm)[None]
