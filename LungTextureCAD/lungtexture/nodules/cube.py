"""The part of a scan around a click: its neighbourhood, and the cube that a model sees."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _
from lungtexture.models.checks import check_pixel_count, check_spacings, check_windows
from lungtexture.models.manifest import Manifest
from lungtexture.nodules.classes import TEXTURE_NAMES
from lungtexture.scan.crops import crop_around
from lungtexture.scan.scan import Scan

CUBE_VOXELS = 64
CUBE_MIDDLE = CUBE_VOXELS // 2
CUBE_SPACING_MM = 0.7
CUBE_SIDE_MM = CUBE_VOXELS * CUBE_SPACING_MM
HU_WINDOW = (-1000, 400)
"""With the size and the spacing above, the cube that training uses."""
NEIGHBOURHOOD_MM = 60.0
"""Around a click. It holds the wide cube in which a mass is outlined, and room to centre that anew."""
_FEWEST_VOXELS = 8
SPICULATED = "spiculated"
"""The output, beside the textures, of a model that judges spiculation."""
EQUAL_WEIGHTS = (1.0, 1.0, 1.0)


@dataclass(frozen=True)
class Cube:
    """A nodule model's preprocessing: voxels a side, their size, and the HU that become 0 and 1.

    The class is the one whose probability, times its `class_weights` in the order of TEXTURE_NAMES, is largest.
    """

    cube_voxels: int = CUBE_VOXELS
    spacing_mm: float = CUBE_SPACING_MM
    window_hu: tuple[float, float] = HU_WINDOW
    class_weights: tuple[float, float, float] = EQUAL_WEIGHTS

    def __post_init__(self) -> None:
        if len(self.class_weights) != len(TEXTURE_NAMES) or not all(0 < one < math.inf for one in self.class_weights):
            raise ValueError("class_weights takes a number above 0 for each texture")
        check_windows(self.window_hu)
        check_spacings(self.spacing_mm)
        check_pixel_count(self.cube_voxels, _FEWEST_VOXELS, int(NEIGHBOURHOOD_MM / self.spacing_mm))

    @property
    def middle(self) -> int:
        return self.cube_voxels // 2

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.cube_voxels, self.cube_voxels, self.cube_voxels

    @property
    def side_mm(self) -> float:
        return self.cube_voxels * self.spacing_mm


def cube_of(manifest: Manifest) -> Cube:
    """Refuses a manifest that cannot be followed."""
    manifest.check_outputs(TEXTURE_NAMES)
    return replace(manifest, preprocessing={"class_weights": EQUAL_WEIGHTS} | manifest.preprocessing).settings(Cube)


def neighbourhood(scan: Scan, point: ArrayLike) -> Scan:
    """All of the scan that reading a nodule at this LPS point can need."""
    check_inside(scan, point)
    return crop_around(scan, point, NEIGHBOURHOOD_MM)


def check_inside(scan: Scan, point: ArrayLike) -> None:
    index = scan.to_index(point)
    if not np.all((index >= -0.5) & (index <= np.array(scan.voxels.shape[::-1]) - 0.5)):
        where = ", ".join(f"{value:.1f}" for value in np.asarray(point))
        message = _("The point at LPS ({where}) lies outside the volume. Place it on a nodule in the CT.")
        raise LungTextureError(message.format(where=where))


def cube_affine(centre: ArrayLike, spacing_mm: float = CUBE_SPACING_MM, middle: int = CUBE_MIDDLE) -> np.ndarray:
    """The matrix of the cube whose middle voxel is at an LPS point. Its axes are L, P and S."""
    affine = np.diag([spacing_mm] * 3 + [1.0])
    affine[:3, 3] = np.asarray(centre) - spacing_mm * middle
    return affine


def windowed(hu: ArrayLike, window_hu: tuple[float, float] = HU_WINDOW) -> np.ndarray:
    """HU as the networks take them: from 0, which also stands for all beyond the scan, to 1."""
    low, high = window_hu
    return np.asarray((np.asarray(hu, np.float32).clip(low, high) - low) / (high - low))
