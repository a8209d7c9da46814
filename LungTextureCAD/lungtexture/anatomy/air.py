"""What the scanner read for air, which is -1000 HU only on one that is well calibrated."""

import numpy as np
from scipy import ndimage, special

from lungtexture.anatomy.body import outside_body
from lungtexture.scan.scan import Scan

AS_CALIBRATED_HU = -1000.0
BELIEVABLE_HU = (-1060.0, -950.0)
"""The series read -1012 to -988. A level far beyond is more likely an artefact than a drift, and calibrates nothing."""

# Swept together with those of `body`, each by about a third either way: the level moves by half a HU on average.
SAMPLED_SLICES = 12
BLOCK_MM = 5.0
FEWEST_BLOCK_PIXELS = 4
"""Along a block's side."""
AIR_BELOW_HU = -930
"""Blankets and clothes read higher."""
SMALLEST_SAMPLE_MM2 = 3000.0
FRONT_SHARE = 0.6
"""The couch's foam reads 30 to 80 HU above air, so the back of the image is left out."""


def room_air_hu(scan: Scan) -> float | None:
    """The air in front of and beside the patient on an axial scan, or None where too little of it shows."""
    pixel_mm = float(scan.spacing[:2].mean())
    side = max(round(BLOCK_MM / pixel_mm), FEWEST_BLOCK_PIXELS)
    blocks = pixel_blocks(scan.voxels[:: max(len(scan.voxels) // SAMPLED_SLICES, 1)], side)
    if not blocks.size:
        return None
    means = blocks.mean(-1)
    padding = blocks.min(-1) == blocks.max(-1)
    air = outside_body(means, side * pixel_mm) & (means < AIR_BELOW_HU) & ~padding
    air &= _in_round_field(*air.shape[1:])
    air = ndimage.minimum_filter(air, (1, 3, 3))
    air[:, round(FRONT_SHARE * air.shape[1]) :] = False
    if air.sum() * (side * pixel_mm) ** 2 < SMALLEST_SAMPLE_MM2:
        return None
    level = float(np.median(_unclipped_means(blocks[air])))
    return round(level, 1) if BELIEVABLE_HU[0] <= level <= BELIEVABLE_HU[1] else None


def calibration_gain(air_hu: float | None) -> float:
    """The factor that brings a scan's own air to -1000 HU, and leaves water at 0."""
    return AS_CALIBRATED_HU / (air_hu or AS_CALIBRATED_HU)


def _in_round_field(rows: int, columns: int) -> np.ndarray:
    """The corners are padding, which compression or added noise can make look like air."""
    down, across = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, columns), indexing="ij")
    return np.asarray(np.hypot(down, across) < 1)


def pixel_blocks(planes: np.ndarray, side: int) -> np.ndarray:
    """(slices, rows, columns, pixels of a block)."""
    count = len(planes)
    rows = planes.shape[1] // side
    columns = planes.shape[2] // side
    whole = planes[:, : rows * side, : columns * side].reshape(count, rows, side, columns, side)
    return whole.swapaxes(2, 3).reshape(count, rows, columns, side * side)


def _unclipped_means(blocks: np.ndarray) -> np.ndarray:
    """Each block's mean before its noise was cut off at the lowest value stored, taking that noise as Gaussian."""
    floor = float(blocks.min())
    above = (np.count_nonzero(blocks > floor, axis=1) + 0.5) / (blocks.shape[1] + 1)
    sigmas_above_floor = special.ndtri(above)
    density = np.exp(-0.5 * sigmas_above_floor**2) / np.sqrt(2 * np.pi)
    sigma = (blocks.mean(1) - floor) / (density + sigmas_above_floor * above)
    return np.asarray(floor + sigma * sigmas_above_floor)
