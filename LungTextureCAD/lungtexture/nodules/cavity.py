"""Air within a nodule, and the wall around it.

Testing/nodule_limits.py sweeps the limits on cavities painted into real lung, all of which these values find, and on
LIDC-IDRI's nodules with one or two readers, under 1 % of which they call hollow.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lungtexture.nodules.result import Cavity
from lungtexture.nodules.sections import IN_PLANE, axial_axes, largest_part
from lungtexture.scan.scan import Scan

_LUNG_HU = -900
"""Aerated lung, at full inspiration."""
_BULK_QUANTILE = 0.8
_FAINTEST_WALL_HU = -700
"""The wall begins halfway between lung and the nodule's dense parts, but no lower than this."""
_AIR_UNDER_WALL_HU = 200
"""The darkest share of a cavity lies so far under that level. Partial volume keeps a small one from reading as air."""
_DARKEST_SHARE = 0.25
_NARROWEST_AIR_MM = 3.0
_LEAST_AIR_SHARE = 0.2
"""Of the nodule's diameter. Anything narrower than either is a bronchus or a bubble."""
_RAYS = 36
_RAY_STEP_MM = 0.2
_THICKEST_QUANTILE = 0.9
"""Of the rays: the others run along a vessel or a spicule. The sweep's walls are truest here, to 0.13 mm."""


@dataclass(frozen=True, eq=False)
class Hollow:
    """A cavity with its voxels. `wall_hu` is the wall's usual density along its densest line."""

    cavity: Cavity
    air: np.ndarray
    wall_hu: float


def find_hollow(hu: np.ndarray, mask: Scan) -> Hollow | None:
    """The largest air space that a nodule encloses within the slices of an axial mask."""
    outline = mask.voxels > 0
    wall_from_hu = max((_LUNG_HU + np.quantile(hu[outline], _BULK_QUANTILE)) / 2, _FAINTEST_WALL_HU)
    wall = ndimage.binary_dilation(outline, IN_PLANE) & (hu > wall_from_hu)
    enclosed = ndimage.binary_fill_holes(wall, IN_PLANE) & ~wall
    if not enclosed.any():
        return None
    air = largest_part(enclosed)
    axes = axial_axes(Scan(air, mask.affine))
    narrowest_mm = max(_NARROWEST_AIR_MM, _LEAST_AIR_SHARE * axial_axes(mask).mean_mm)
    if axes.short_mm < narrowest_mm or np.quantile(hu[air], _DARKEST_SHARE) > wall_from_hu - _AIR_UNDER_WALL_HU:
        return None
    level = int(air.sum(axis=(1, 2)).argmax())
    wall_mm, wall_hu = _wall(hu[level], outline[level], air[level], float(mask.spacing[:2].mean()))
    return Hollow(Cavity(axes.long_mm, wall_mm), air, wall_hu)


def _wall(hu: np.ndarray, outline: np.ndarray, air: np.ndarray, pixel_mm: float) -> tuple[float, float]:
    """Along rays from the cavity's middle: the wall's width at half its height where it is thick, and its height."""
    middle = np.array(np.unravel_index(ndimage.distance_transform_edt(air).argmax(), air.shape))
    angles = np.linspace(0, 2 * np.pi, _RAYS, endpoint=False)
    distances = np.arange(0, max(air.shape), _RAY_STEP_MM / pixel_mm)
    places = middle[:, None, None] + np.stack([np.sin(angles), np.cos(angles)])[..., None] * distances
    air_hu = float(hu[air].min())
    profiles = ndimage.map_coordinates(np.where(outline, hu, air_hu), places, np.float32, order=1, cval=air_hu)
    heights = profiles.max(axis=1)
    widths_mm = (profiles > (heights[:, None] + air_hu) / 2).sum(axis=1) * _RAY_STEP_MM
    return float(np.quantile(widths_mm, _THICKEST_QUANTILE)), float(np.median(heights))
