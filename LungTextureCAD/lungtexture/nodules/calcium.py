"""Whether a nodule holds enough calcium for the reader to be asked about its pattern."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from lungtexture.nodules.noise import crispness, quieting_sigma_mm, smoothed
from lungtexture.nodules.sections import IN_PLANE, axial_axes, extent_of
from lungtexture.scan.crops import crop_around
from lungtexture.scan.geometry import axial_view, on_grid
from lungtexture.scan.scan import Scan

# The bar above which a peak is calcium, from a logistic regression on LIDC-IDRI's nodules with one or two readers, each
# as scanned, sharpened and with added noise. It is raised by 20 HU, so that a sharp kernel moves fewer flags.
_BAR_HU = 500
_BAR_AT_MM = 5
_BAR_HU_PER_LOG_SIZE = 345
_BAR_HU_PER_LOG_CRISPNESS = 480
_BAR_HU_PER_SMOOTHING_MM = 195
_BAR_HU_PER_SLICE_MM = -24
_FITTED_SIZES_MM = (3, 30)
_THICKEST_FITTED_MM = 3

_CALCIUM_HU = 150
_LEAST_CALCIUM_SHARE = 0.02
"""Of the nodule. Specks in a mass are no benign pattern. Both are the strictest limits that lose no calcified nodule in
the sweep of Testing/nodule_limits.py."""
_SURROUNDINGS_MM = 10


def is_calcified(scan: Scan, mask: Scan) -> bool:
    """Whether the peak within a mask, in unclipped HU, is too high for soft tissue.

    The bar is lower where partial volume dims calcium (small nodules, thick slices), and higher where noise and a sharp
    kernel make peaks of their own.
    """
    centre, reach_mm = extent_of(mask)
    region = axial_view(crop_around(scan, centre, reach_mm + np.array([_SURROUNDINGS_MM, _SURROUNDINGS_MM, 0]))).scan
    outline = on_grid(mask, region.affine, region.voxels.shape) > 0
    if not outline.any():
        return False
    # The rim is left out, since it may lie on a rib.
    inner = ndimage.binary_erosion(outline, IN_PLANE)
    sigma_mm = quieting_sigma_mm(region, centre)
    hu = smoothed(region, sigma_mm).voxels[inner if inner.any() else outline]
    if np.mean(hu > _CALCIUM_HU) < _LEAST_CALCIUM_SHARE:
        return False
    section = region.voxels[outline.sum(axis=(1, 2)).argmax()][None]
    size_mm = np.clip(axial_axes(Scan(outline, region.affine)).mean_mm, *_FITTED_SIZES_MM)
    bar = _BAR_HU + _BAR_HU_PER_LOG_SIZE * np.log(size_mm / _BAR_AT_MM)
    bar += _BAR_HU_PER_LOG_CRISPNESS * np.log(crispness(replace(region, voxels=section), sigma_mm))
    bar += _BAR_HU_PER_SMOOTHING_MM * sigma_mm
    bar += _BAR_HU_PER_SLICE_MM * min(region.spacing[2], _THICKEST_FITTED_MM)
    return bool(hu.max() > bar)
