"""Places that are no nodule, found by rule: for negative clicks, and for pasting nodules into.

Numbers are set by eye against real scans.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from lungtexture.errors import NoLungsError
from lungtexture.scan.crops import bounding_box
from lungtexture.scan.scan import Scan

CLEAR = "clear lung"
VESSEL = "vessel"
HILUM = "hilum"
WALL = "chest wall"

_AIR_HU = -600
_KEEP_OFF_MM = 3
_VESSEL_MM = 7
_HILUM_MM = 22
"""Vessels are what closing the air by the first fills, and hila what closing it by the second fills besides."""
_VESSEL_ABOVE_HU = -500
_SMOOTHING_MM = 2
_MOST_LUNG_RATIO = 4

# What makes a place clear-cut in a whole scan.
_CLEAR_BELOW_HU = -750
_CLEAR_WIDTH_MM = 4
_SURE_VESSEL_HU = -300
_SURE_HILUM_HU = -100
_SURE_WALL_HU = -200
_WALL_WIDTH_MM = 30
_HILAR_DEPTH = (0.35, 0.7)
_MEDIAL_WIDTH = (0.25, 0.75)
"""As shares of the lungs' box: the first along S and P, the second along L."""


def local_sites(scan: Scan, avoid: np.ndarray) -> dict[str, np.ndarray]:
    """A mask of each kind of place in an axial crop, where all air counts as lung and all bulk as chest wall."""
    return _sites(scan, scan.voxels < _AIR_HU, avoid)


def chest_sites(scan: Scan, avoid: np.ndarray) -> dict[str, np.ndarray]:
    """A mask of each kind of place in a whole axial chest scan, keeping only the clear-cut ones."""
    hu = scan.voxels
    lung = _lung_air(scan)
    sites = _sites(scan, lung, avoid)
    if not lung.any():
        raise NoLungsError("A scan given for its surroundings shows no lung. Give chest scans only.")
    k, j, i = bounding_box(lung)
    central = np.zeros_like(lung)
    central[_share(k, *_HILAR_DEPTH), _share(j, *_HILAR_DEPTH), _share(i, *_MEDIAL_WIDTH)] = True
    lateral = np.ones_like(lung)
    lateral[..., _share(i, *_MEDIAL_WIDTH)] = False
    dark = _in_plane(ndimage.uniform_filter, hu, scan, _CLEAR_WIDTH_MM) < _CLEAR_BELOW_HU
    beside_lung = _in_plane(ndimage.maximum_filter, lung, scan, _WALL_WIDTH_MM)
    return {
        CLEAR: sites[CLEAR] & dark,
        VESSEL: sites[VESSEL] & (hu > _SURE_VESSEL_HU),
        HILUM: sites[HILUM] & central & (hu > _SURE_HILUM_HU),
        WALL: sites[WALL] & lateral & beside_lung & (hu > _SURE_WALL_HU),
    }


def pick(mask: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `count` different [k, j, i] of a mask."""
    flat = np.flatnonzero(mask)
    chosen = rng.choice(flat, min(count, len(flat)), replace=False)
    return np.stack(np.unravel_index(chosen, mask.shape), axis=1)


def _sites(scan: Scan, air: np.ndarray, avoid: np.ndarray) -> dict[str, np.ndarray]:
    fine = _closed(air, scan, _VESSEL_MM)
    coarse = _closed(air, scan, _HILUM_MM)
    keep_off = np.ceil(_KEEP_OFF_MM / scan.spacing[::-1]).astype(int)
    free = ~ndimage.maximum_filter(avoid, 2 * keep_off + 1)
    dense = free & (scan.voxels >= _AIR_HU)
    return {
        CLEAR: air & free,
        VESSEL: dense & fine & (scan.voxels > _VESSEL_ABOVE_HU),
        HILUM: dense & coarse & ~fine,
        WALL: dense & ~coarse,
    }


def _closed(mask: np.ndarray, scan: Scan, width_mm: float) -> np.ndarray:
    grown = _in_plane(ndimage.maximum_filter, mask, scan, width_mm)
    return _in_plane(ndimage.minimum_filter, grown, scan, width_mm)


def _in_plane(apply: Callable[..., np.ndarray], values: np.ndarray, scan: Scan, width_mm: float) -> np.ndarray:
    reach = np.rint(width_mm / 2 / scan.spacing[1::-1]).astype(int)
    rows, columns = 2 * reach + 1
    return np.asarray(apply(values, (1, rows, columns)))


def _lung_air(scan: Scan) -> np.ndarray:
    """The largest body of air, and any of a quarter its size, that reaches no side of the image."""
    air = _in_plane(ndimage.uniform_filter, scan.voxels, scan, _SMOOTHING_MM) < _AIR_HU
    parts, _ = ndimage.label(air)
    sizes = np.bincount(parts.ravel())
    at_front_or_back = np.unique(parts[:, (0, -1)])
    sizes[[0, *at_front_or_back]] = 0
    is_lung = sizes > sizes.max() / _MOST_LUNG_RATIO
    return np.asarray(is_lung[parts])


def _share(span: slice, start: float, stop: float) -> slice:
    length = span.stop - 1 - span.start
    return slice(int(span.start + start * length), int(span.start + stop * length))
