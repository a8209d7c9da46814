"""Where each point of a scan's lungs lay in the prior scan, and back. Plain arrays, read with NumPy alone."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from lungtexture.scan.scan import Scan

_INVERSION_STEPS = 60
_INVERSION_DAMPING = 0.7
"""Undamped steps would swing where the lungs stretch to twice their size."""
_INVERTED_MM = 0.005


@dataclass(frozen=True, eq=False)
class Registration:
    """A point p of the scan lay at `matrix` applied to p + shift(p). All is in LPS millimetres.

    Beyond the lungs the shifts are only continued, so ribs and other organs need not match.

    Attributes:
        shifts: float32 [k, j, i, 3], interpolated linearly.
        grid: 4 x 4, from (i, j, k) of `shifts` to the scan.
        matrix: 4 x 4 and rigid.
        agreement: the correlation of the two scans' vessels once they are registered, from about 0 to 1.
    """

    shifts: np.ndarray
    grid: np.ndarray
    matrix: np.ndarray
    agreement: float

    def to_prior(self, points: ArrayLike) -> np.ndarray:
        """For (..., 3) points of the scan."""
        places = np.asarray(points, float)
        return transformed(self.matrix, places + self._shift(places))

    def to_current(self, prior_points: ArrayLike) -> np.ndarray:
        """For (..., 3) points of the prior scan."""
        wanted = transformed(np.linalg.inv(self.matrix), np.asarray(prior_points, float))
        places = wanted - self._shift(wanted)
        for _step in range(_INVERSION_STEPS):
            miss = wanted - places - self._shift(places)
            places += _INVERSION_DAMPING * miss
            if np.abs(miss).max(initial=0) < _INVERTED_MM:
                break
        return places

    def gradient(self, points: ArrayLike, reach_mm: float) -> np.ndarray:
        """For (..., 3) points of the scan, 3 x 3 matrices that take a step of about that reach to the prior."""
        places = np.asarray(points)[..., None, :]
        steps = reach_mm * np.eye(3)
        across = self.to_prior(places + steps) - self.to_prior(places - steps)
        return np.asarray(across.swapaxes(-1, -2) / (2 * reach_mm))

    def moved(self, current: np.ndarray, prior: np.ndarray) -> "Registration":
        """For the scans after a rigid 4 x 4 LPS matrix has been applied to each."""
        shifts = (self.shifts @ current[:3, :3].T).astype(np.float32)
        matrix = prior @ self.matrix @ np.linalg.inv(current)
        return replace(self, shifts=shifts, grid=current @ self.grid, matrix=matrix)

    def _shift(self, points: np.ndarray) -> np.ndarray:
        last = np.array(self.shifts.shape[2::-1]) - 1
        index = Scan(self.shifts, self.grid).to_index(points).clip(0, last)
        low = np.minimum(index.astype(int), last - 1)
        beyond = index - low
        shift = np.zeros(points.shape)
        for corner in itertools.product((0, 1), repeat=3):
            i, j, k = np.moveaxis(low + corner, -1, 0)
            shift += np.where(corner, beyond, 1 - beyond).prod(-1, keepdims=True) * self.shifts[k, j, i]
        return shift


def transformed(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., 3) points under a 4 x 4 matrix."""
    return np.asarray(points @ matrix[:3, :3].T + matrix[:3, 3])
