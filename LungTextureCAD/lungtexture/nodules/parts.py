"""A nodule's solid core and the ground glass around it, and the class that they allow.

Testing/nodule_limits.py sweeps the limits on simulated cores, and on LIDC-IDRI's nodules with one or two readers.
"""

import numpy as np
from scipy import ndimage

from lungtexture.nodules.classes import NON_SOLID, PART_SOLID, SOLID
from lungtexture.nodules.result import CORE, OUTLINE
from lungtexture.nodules.sections import IN_PLANE, axial_axes, largest_part
from lungtexture.scan.scan import Scan

_NEVER_SOLID_HU = -500
"""The network's solid part takes in cavities, so it is cut here."""
_SMALL_CORE_HU = -400
"""A core of a few pixels shares them with haze. Where the network sees none, what is denser than this is one."""
_CLEAR_CORE_MM = 4.0
"""A solid part of this mean diameter is no crossing vessel. It is Lung-RADS's lowest limit for a solid part, and 94 %
of the sweep's non-solid nodules stay under it."""
_HAZE_HU = (-800, -400)
"""Another 100 HU at either end changes one answer in a hundred or two."""
_BLUR_MM = 0.7
"""Haze this near to a core within its slice, or on the next slice, is its partial volume."""
_LEAST_HAZE_MM2 = 3.0
"""These two part the classes best in the sweep: 63 % of part-solid nodules have such haze, and 21 % of solid ones."""


def with_core(hu: np.ndarray, outline: Scan, drawn_core: np.ndarray) -> Scan:
    """An axial outline as a mask of OUTLINE and CORE, given the solid part that the network drew."""
    inside = outline.voxels > 0
    core = inside & drawn_core & (hu > _NEVER_SOLID_HU)
    if not core.any():
        core = largest_part(inside & (hu > _SMALL_CORE_HU))
    return Scan(np.where(core, CORE, OUTLINE).astype(np.uint8) * inside, outline.affine)


def possible_textures(hu: np.ndarray, mask: Scan, drawn_core: np.ndarray) -> set[str]:
    """Part-solid takes a core with ground glass around it. Non-solid takes that the network drew no clear core."""
    core = mask.voxels == CORE
    possible = {SOLID}
    if axial_axes(Scan(largest_part(core & drawn_core), mask.affine)).mean_mm < _CLEAR_CORE_MM:
        possible.add(NON_SOLID)
    if core.any() and _haze_mm2(hu, mask) >= _LEAST_HAZE_MM2:
        possible.add(PART_SOLID)
    return possible


def _haze_mm2(hu: np.ndarray, mask: Scan) -> float:
    """The most ground glass that one slice through the core shows beyond the core's partial volume."""
    core = mask.voxels == CORE
    blurred = ndimage.binary_dilation(core, IN_PLANE, max(round(_BLUR_MM / mask.spacing[0]), 1))
    blurred |= ndimage.maximum_filter1d(core, 3, axis=0)
    haze = (mask.voxels == OUTLINE) & ~blurred & (hu > _HAZE_HU[0]) & (hu < _HAZE_HU[1])
    return float(haze[core.any(axis=(1, 2))].sum(axis=(1, 2)).max() * mask.spacing[:2].prod())
