"""The pixel grids of axial slices, and the weights that take one to another."""

from dataclasses import dataclass

import numpy as np

from lungtexture.scan.scan import Scan

GAUSSIAN_REACH_SIGMAS = 4
"""Beyond lies under 0.01 % of the weight."""
_ROUNDING_PIXELS = 1e-6


@dataclass(frozen=True)
class Axis:
    """Evenly spaced pixels along a slice's rows or columns. `start_mm` is the first one's near edge."""

    start_mm: float
    step_mm: float
    count: int

    @property
    def centres(self) -> np.ndarray:
        return self.start_mm + (np.arange(self.count) + 0.5) * self.step_mm

    def with_step(self, step_mm: float, multiple: int = 1) -> "Axis":
        """The same stretch about the same middle, grown to a whole `multiple` of pixels of another size."""
        length = self.step_mm * self.count
        count = int(np.ceil(length / step_mm / multiple - _ROUNDING_PIXELS)) * multiple
        return Axis(self.start_mm + (length - count * step_mm) / 2, step_mm, count)

    def within(self, low_mm: float, high_mm: float) -> slice:
        """The pixels that cover a stretch."""
        low, high = ((edge - self.start_mm) / self.step_mm for edge in (low_mm, high_mm))
        return slice(max(int(np.floor(low)), 0), min(int(np.ceil(high)), self.count))

    def __getitem__(self, part: slice) -> "Axis":
        return Axis(self.start_mm + part.start * self.step_mm, self.step_mm, part.stop - part.start)


Grid = tuple[Axis, Axis]
"""Rows, then columns."""


def grid_of(scan: Scan) -> Grid:
    _, rows, columns = scan.voxels.shape
    return Axis(0, float(scan.spacing[1]), rows), Axis(0, float(scan.spacing[0]), columns)


def regrid(grid: Grid, step_mm: float, multiple: int = 1) -> Grid:
    return grid[0].with_step(step_mm, multiple), grid[1].with_step(step_mm, multiple)


def nearest_pixels(source: Axis, target: Axis) -> np.ndarray:
    """For each pixel of the target, the index of the nearest in the source."""
    return np.asarray(_distances(source, target).argmin(1))


def blending_weights(source: Axis, target: Axis, sigma_mm: float | None = None) -> np.ndarray:
    """(target, source): linear interpolation that averages where it shrinks, or a Gaussian of `sigma_mm`."""
    distances = _distances(source, target)
    if sigma_mm is None:
        weights = np.clip(1 - distances / max(source.step_mm, target.step_mm), 0, None)
    else:
        sigmas = distances / max(sigma_mm, source.step_mm / 2)
        weights = np.where(sigmas < GAUSSIAN_REACH_SIGMAS, np.exp(-0.5 * sigmas**2), 0)
    return np.asarray(weights / weights.sum(1, keepdims=True), np.float32)


def _distances(source: Axis, target: Axis) -> np.ndarray:
    wanted = np.clip(target.centres, source.centres[0], source.centres[-1])
    return np.asarray(np.abs(wanted[:, None] - source.centres))
