"""Whether the field of view cuts the lungs off."""

import numpy as np

from lungtexture.scan.geometry import axial_view
from lungtexture.scan.scan import Scan

CUT_MM2 = 300.0
"""Less lung than this at the edge of the scan is a tip, which holds next to no volume. Swept: 150 to 600 agree."""
RIM_PIXELS = 3
"""Scanners blur the edge of a round reconstruction, so it is looked at from this far to each side. 2 to 5 agree."""


def lungs_are_cut_off(scan: Scan, lungs: np.ndarray) -> bool:
    """True if `lungs`, on the scan's grid, reach a face of the volume or the rim of a round reconstruction."""
    for axis, step_mm in enumerate(scan.spacing[::-1]):
        if np.count_nonzero(lungs.take([0, -1], axis)) * scan.voxel_mm3 / step_mm > CUT_MM2:
            return True
    view = axial_view(scan)
    count, rows, columns = view.scan.voxels.shape
    radius = np.hypot(*(axis - (rows - 1) / 2 for axis in np.ogrid[:rows, :columns]))
    corners = view.scan.voxels[count // 2][radius > rows / 2 + RIM_PIXELS]
    if rows != columns or not corners.size or corners.min() != corners.max():
        return False
    rim = np.abs(radius - (rows / 2 - RIM_PIXELS)) < 0.5
    on_rim = np.count_nonzero(view.project(lungs)[:, rim])
    return bool(on_rim * view.scan.spacing[1:].prod() > CUT_MM2)
