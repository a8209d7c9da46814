"""Whether a scan leaves stretches of the body unseen between its slices."""

from dataclasses import dataclass

import numpy as np

from lungtexture.scan.acquired import acquired_slices
from lungtexture.scan.scan import Scan

GAP_RATIO = 1.4
"""Of their thickness, between slices with a gap: near half-way from contiguous (1) to one slice missing (2)."""
SPACED_MM = 9.5
"""Slices of unknown thickness that lie this far apart are spaced HRCT: contiguous ones are no longer made so thick."""
THROUGHOUT_SHARE = 0.25
"""Gaps beside so many of the slices are no accident."""


@dataclass(frozen=True)
class Gaps:
    """`count` gaps lie between `slices` acquired slices. A figure that the file does not tell is None.

    `largest_step_mm` is from the middle of one slice to that of the next, and `imaged_percent` the share of the scan's
    length that lies within a slice.
    """

    count: int
    slices: int
    largest_step_mm: float | None
    imaged_percent: float | None

    @property
    def throughout(self) -> bool:
        """The gaps are the protocol's, and not a few lost files."""
        return self.count >= THROUGHOUT_SHARE * self.slices


def find_gaps(scan: Scan) -> Gaps | None:
    """None for contiguous or overlapping slices, and for a single one."""
    thickness_mm = scan.info.thickness_mm
    acquired = acquired_slices(scan)
    if thickness_mm is None and not acquired.has_repeats:
        return _gaps_by_spacing(scan)
    grid_step_mm = scan.voxel_mm3 / float(np.linalg.norm(np.cross(scan.affine[:3, 0], scan.affine[:3, 1])))
    thickness_mm = thickness_mm or grid_step_mm
    steps_mm = np.diff(acquired.levels) * grid_step_mm
    count = int(np.count_nonzero(steps_mm > GAP_RATIO * thickness_mm))
    if not count:
        return None
    placed = bool(scan.info.slice_positions) or not acquired.has_repeats
    imaged_percent = float(100 * np.minimum(steps_mm, thickness_mm).sum() / steps_mm.sum())
    return Gaps(count, len(acquired.levels), float(steps_mm.max()) if placed else None, imaged_percent)


def _gaps_by_spacing(scan: Scan) -> Gaps | None:
    """A volume file may hold its slices along any axis."""
    axis = int(scan.spacing.argmax())
    step_mm = float(scan.spacing[axis])
    slices = scan.voxels.shape[2 - axis]
    if step_mm < SPACED_MM or slices < 2:
        return None
    return Gaps(slices - 1, slices, step_mm, None)
