"""Smoothing a sharp or low-dose scan within its axial slices, until it looks like an ordinary one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from lungtexture.scan.crops import crop_around
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.scan import Scan

_ORDINARY_NOISE_HU, _ORDINARY_CRISPNESS = 30.0, 0.6
"""By the measures below. Chosen on LIDC-IDRI's nodules with two readers, as scanned, sharpened and with added noise."""
_SIGMAS_MM = (0.0, 0.3, 0.4, 0.5, 0.65, 0.8, 1.0)
"""The last is the most: more would blur a 4 mm nodule into haze."""
_GRAIN_MM = 0.8
"""Noise is what a Gaussian of this width takes out. Its median ignores the few pixels on edges."""
_MEDIAN_TO_DEVIATION = 1.48
_COARSE_MM = 2.0
_SOFT_TISSUE_TOP_HU = 100
_REACH_MM = (30, 30, 0)


def ordinary_sigma_mm(scan: Scan, point: ArrayLike) -> float:
    """The narrowest Gaussian that makes the slice around an LPS point no noisier and no crisper than ordinary."""
    section = _section_at(scan, point)
    softening_mm = _least_sigma_mm(lambda sigma_mm: crispness(section, sigma_mm), _ORDINARY_CRISPNESS)
    return max(softening_mm, quieting_sigma_mm(scan, point))


def quieting_sigma_mm(scan: Scan, point: ArrayLike) -> float:
    """The same for noise alone."""
    section = _section_at(scan, point)
    return _least_sigma_mm(lambda sigma_mm: _noise_hu(smoothed(section, sigma_mm)), _ORDINARY_NOISE_HU)


def crispness(section: Scan, sigma_mm: float) -> float:
    """After smoothing: the finest detail over the next coarser, bone aside. 1 HU on each keeps a blank slice at 1."""
    image = smoothed(replace(section, voxels=section.voxels.clip(max=_SOFT_TISSUE_TOP_HU)), sigma_mm)
    fine = smoothed(image, _GRAIN_MM).voxels
    coarse = smoothed(image, _COARSE_MM).voxels
    return float((np.std(image.voxels - fine) + 1) / (np.std(fine - coarse) + 1))


def smoothed(scan: Scan, sigma_mm: float) -> Scan:
    """In floats. The array axis that runs most along the body is left alone."""
    sigmas = sigma_mm / scan.spacing
    sigmas[np.abs(scan.affine[2, :3] / scan.spacing).argmax()] = 0
    return replace(scan, voxels=ndimage.gaussian_filter(scan.voxels, sigmas[::-1], output=np.float32))


def _section_at(scan: Scan, point: ArrayLike) -> Scan:
    near = axial_view(crop_around(scan, point, _REACH_MM)).scan
    nearest = int(np.clip(np.rint(near.to_index(point)[2]), 0, len(near.voxels) - 1))
    return replace(near, voxels=near.voxels[nearest][None])


def _least_sigma_mm(level_after: Callable[[float], float], limit: float) -> float:
    levels = []
    for sigma_mm in _SIGMAS_MM:
        levels.append(level_after(sigma_mm))
        if levels[-1] <= limit:
            break
    if levels[-1] > limit or len(levels) == 1:
        return _SIGMAS_MM[len(levels) - 1]
    return float(np.interp(limit, levels[:-3:-1], _SIGMAS_MM[: len(levels)][:-3:-1]))


def _noise_hu(section: Scan) -> float:
    grain = section.voxels - smoothed(section, _GRAIN_MM).voxels
    return _MEDIAN_TO_DEVIATION * float(np.median(np.abs(grain)))
