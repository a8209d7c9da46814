"""A nodule's solid core and the ground glass around it, and the class that they allow.

Testing/nodule_limits.py sweeps the limits on simulated cores, and on LIDC-IDRI's nodules with one or two readers.
"""

import numpy as np
from scipy import ndimage

from lungtexture.nodules.classes import NON_SOLID, PART_SOLID, SOLID
from lungtexture.nodules.result import CORE, OUTLINE
from lungtexture.nodules.sections import IN_PLANE, axial_axes, largest_part
from lungtexture.scan.crops import bounding_box
from lungtexture.scan.scan import Scan

_NEVER_SOLID_HU = -500
"""The network's solid part takes in cavities, so it is cut here."""
_SMALL_CORE_HU = -400
"""A core of a few pixels shares them with haze. Where the network sees none, what is denser than this is one."""
_FRINGE_MM = 2.0
"""So near to such density outside the outline lies the edge of the pleura or of a vessel. It is core only beside a core
that reaches further in. From 1.4 to 3 mm the sweep's cores are about as true."""
_VESSEL_RADIUS_MM = 1.4
"""What is no wider makes no clear core. The sweep is the same at 0.7 mm, and loses true cores at 2 mm."""
_CLEAR_CORE_MM = 4.0
"""A solid part of this mean diameter is no crossing vessel. It is Lung-RADS's lowest limit for a solid part."""
_HAZE_HU = (-800, -400)
"""Another 100 HU at either end changes one answer in a hundred or two."""
_BLUR_MM = 0.7
"""Haze this near to a core within its slice, or on the next slice, is its partial volume."""
_LEAST_HAZE_MM2 = 3.0
"""These two part the classes best in the sweep: 57 % of part-solid nodules have such haze, and 21 % of solid ones."""


def with_core(hu: np.ndarray, outline: Scan, drawn_core: np.ndarray) -> Scan:
    """An axial outline as a mask of OUTLINE and CORE, given the solid part that the network drew."""
    inside = outline.voxels > 0
    dense = hu > _SMALL_CORE_HU
    fringe = _widened(dense & ~inside, outline.spacing)

    def reaching_inward(solid: np.ndarray) -> np.ndarray:
        return np.asarray(solid & _widened(solid & ~fringe, outline.spacing))

    core = reaching_inward(inside & drawn_core & (hu > _NEVER_SOLID_HU))
    if not core.any():
        core = largest_part(reaching_inward(inside & dense))
    return Scan(np.where(core, CORE, OUTLINE).astype(np.uint8) * inside, outline.affine)


def possible_textures(hu: np.ndarray, mask: Scan, drawn_core: np.ndarray) -> set[str]:
    """Part-solid takes a core with ground glass around it. Non-solid takes that the network drew no clear core."""
    core = mask.voxels == CORE
    possible = {SOLID}
    if _bulk_mm(Scan(core & drawn_core, mask.affine)) < _CLEAR_CORE_MM:
        possible.add(NON_SOLID)
    if core.any() and _haze_mm2(hu, mask) >= _LEAST_HAZE_MM2:
        possible.add(PART_SOLID)
    return possible


def _widened(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    reach = np.rint(_FRINGE_MM / spacing[::-1]).astype(int)
    return np.asarray(ndimage.maximum_filter(mask, 2 * reach + 1))


def _bulk_mm(core: Scan) -> float:
    """The mean diameter of a core without its parts that are as thin as a vessel."""
    solid = core.voxels[bounding_box(core.voxels)] if core.voxels.any() else core.voxels
    pixels = max(round(_VESSEL_RADIUS_MM / core.spacing[0]), 1)
    middle = ndimage.binary_erosion(solid, IN_PLANE, pixels)
    bulk = solid & ndimage.maximum_filter(middle, (1, 2 * pixels + 1, 2 * pixels + 1))
    return axial_axes(Scan(largest_part(bulk), core.affine)).mean_mm


def _haze_mm2(hu: np.ndarray, mask: Scan) -> float:
    """The most ground glass that one slice through the core shows beyond the core's partial volume."""
    core = mask.voxels == CORE
    blurred = ndimage.binary_dilation(core, IN_PLANE, max(round(_BLUR_MM / mask.spacing[0]), 1))
    blurred |= ndimage.maximum_filter1d(core, 3, axis=0)
    haze = (mask.voxels == OUTLINE) & ~blurred & (hu > _HAZE_HU[0]) & (hu < _HAZE_HU[1])
    return float(haze[core.any(axis=(1, 2))].sum(axis=(1, 2)).max() * mask.spacing[:2].prod())
