"""On which side of the patient the couch lies."""

import numpy as np
from scipy import ndimage

from lungtexture.anatomy.body import TISSUE_ABOVE_HU
from lungtexture.anatomy.chest import coarse_box
from lungtexture.scan.scan import Scan

# Swept together: no couch is seen on the wrong side, and 21 to 28 are seen on the right one; as they are, 26.
SHELL_ABOVE_HU = -850
"""A couch's shell is thin, so a pixel seldom holds its full density."""
STEADY_SHARE = 0.9
"""A couch is the same on so many of the slices. Blankets and leads are not."""
SHORTEST_SCAN_MM = 60.0
THINNEST_TRUNK_MM = 25.0
SKIN_MM = 7.0
NARROWEST_COUCH_MM = 150.0


def couch_is_in_front(scan: Scan) -> bool:
    """Of an axial scan, by its header's directions. False where no couch shows."""
    if len(scan.voxels) * scan.spacing[2] < SHORTEST_SCAN_MM:
        return False
    levels, _, columns = coarse_box(scan.voxels.shape, scan.spacing)
    hu = scan.voxels[levels, :, columns]
    row_mm = float(scan.spacing[1])
    trunk = ndimage.minimum_filter1d(hu > TISSUE_ABOVE_HU, max(round(THINNEST_TRUNK_MM / row_mm), 1), axis=1).any(
        axis=0
    )
    trunk = ndimage.maximum_filter1d(trunk, 1 + round((THINNEST_TRUNK_MM + 2 * SKIN_MM) / row_mm), axis=0)
    shell = ((hu > SHELL_ABOVE_HU).mean(axis=0) >= STEADY_SHARE) & trunk.any(axis=0)
    front_mm, back_mm = (
        np.count_nonzero((shell[rows] & ~np.logical_or.accumulate(trunk[rows])).any(axis=0))
        * columns.step
        * scan.spacing[0]
        for rows in (slice(None), slice(None, None, -1))
    )
    return bool(front_mm >= NARROWEST_COUCH_MM > back_mm)
