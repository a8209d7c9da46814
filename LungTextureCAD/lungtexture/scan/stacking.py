"""Parallel slices at any spacing, on one even grid. No slice is blended with another."""

from dataclasses import dataclass, replace

import numpy as np

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _, later
from lungtexture.scan.scan import Scan, ScanInfo

UNEVEN = later._(
    "Slices are missing or unevenly spaced. Only acquired slices are read, each repeated over its interval."
)

_LONGEST_BRIDGE_MM = 15.0
_LOST_FILES_RATIO = 2.5
_WIDE_STEP_QUANTILE = 0.9
"""A step is a run of lost files if it is longer than that bridge, and so many times the series' other wide steps."""
_USUAL_STEP_QUANTILE = 0.25
"""The grid takes the finest spacing that is common, so that thin sections keep their detail."""
_WHOLE_STEP_SLACK = 0.25
"""Steps this near to multiples of the usual one are missing slices, and not another spacing."""
_ROUNDING_LEVELS = 0.12
"""Positions are stored with few decimals."""


class ShiftedSlicesError(LungTextureError):
    """The slices do not lie along one line."""


@dataclass(frozen=True, eq=False)
class EvenGrid:
    """The matrix of a grid from the first slice to the last, and each slice's continuous index on it."""

    affine: np.ndarray
    levels: np.ndarray

    @property
    def count(self) -> int:
        return round(self.levels[-1]) + 1

    def filled(self, slices: np.ndarray, info: ScanInfo) -> Scan:
        """The scan in which each level holds the nearest slice, the earlier of two that are equally near."""
        if np.array_equal(self.levels, np.arange(len(slices))):
            return Scan(slices, self.affine, info)
        nearest = np.searchsorted((self.levels[:-1] + self.levels[1:]) / 2, np.arange(self.count))
        scan = Scan(slices[nearest], self.affine)
        positions = scan.to_world([(0, 0, level) for level in self.levels[np.unique(nearest)]])
        info = replace(info, notes=(*info.notes, UNEVEN), slice_positions=tuple(map(tuple, positions.tolist())))
        return replace(scan, info=info)


def even_grid(affine: np.ndarray, positions: np.ndarray) -> EvenGrid:
    """For slices with the rows and columns of `affine`, whose first pixels lie at LPS `positions`, in order."""
    affine = affine.copy()
    affine[:3, 3] = positions[0]
    if len(positions) == 1:
        return EvenGrid(affine, np.zeros(1))
    normal = np.cross(affine[:3, 0], affine[:3, 1])
    heights = (positions - positions[0]) @ normal / (np.linalg.norm(normal) or 1)
    steps = np.diff(heights)
    _check_no_files_lost(steps, positions)
    usual = np.quantile(steps, _USUAL_STEP_QUANTILE, method="lower")
    multiples = np.rint(steps / usual)
    whole = multiples.min() >= 1 and np.abs(steps / usual - multiples).max() < _WHOLE_STEP_SLACK
    intervals = int(multiples.sum()) if whole else round(heights[-1] / usual)
    affine[:3, 2] = (positions[-1] - positions[0]) / intervals
    levels = heights / heights[-1] * intervals
    if np.abs(positions - positions[0] - np.outer(levels, affine[:3, 2])).max() > np.linalg.norm(affine[:3, 0]):
        raise ShiftedSlicesError(
            _(
                "The slices of this series are shifted against each other, so they do not form one volume. "
                "Use a series that was reconstructed in one piece."
            )
        )
    return EvenGrid(affine, np.where(np.abs(levels - np.rint(levels)) < _ROUNDING_LEVELS, np.rint(levels), levels))


def _check_no_files_lost(steps: np.ndarray, positions: np.ndarray) -> None:
    widest = int(steps.argmax())
    others = np.delete(steps, widest)
    if not others.size:
        return
    if steps[widest] > max(_LONGEST_BRIDGE_MM, _LOST_FILES_RATIO * np.quantile(others, _WIDE_STEP_QUANTILE)):
        low, high = sorted(positions[widest : widest + 2, 2])
        message = _(
            "This series has a gap of {gap:.0f} mm (from S {low:.0f} to {high:.0f} mm): files are missing. Copy or "
            "export the whole series again."
        )
        raise LungTextureError(message.format(gap=steps[widest], low=low, high=high))
