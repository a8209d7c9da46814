"""Nodules of known size, painted into a scan through its own slices."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lungtexture.nodules.classes import NON_SOLID, SOLID
from lungtexture.scan.crops import crop_around, voxel_points
from lungtexture.scan.scan import Scan

_TISSUE_HU = 30
_HAZE_SHARE = (0.3, 0.5)
"""Of the air, that ground glass replaces."""
_CORE_SHARE = (0.35, 0.55)
_ELONGATION = 0.12
_LOBULES = 8
_LOBULE_SHARE = 0.1
_LOBULE_SHARPNESS = 6
_SUBSLICE_MM = 0.4
_BLUR_MM = 0.4
_EDGE_MM = {"solid": 0.5, "haze": 1.2}
_MARGIN_MM = 4


@dataclass(frozen=True, eq=False)
class PaintedNodule:
    """A lobulated ellipsoid. `shape` takes a step from its centre to one in a ball of `diameter_mm`."""

    texture: str
    diameter_mm: float
    shape: np.ndarray
    lobules: np.ndarray
    core_share: float
    haze_share: float

    @classmethod
    def random(cls, rng: np.random.Generator, texture: str, diameter_mm: float) -> "PaintedNodule":
        stretch = rng.normal(0, _ELONGATION, 3)
        shape = np.exp(stretch - stretch.mean())[:, None] * Rotation.from_quat(rng.normal(size=4)).as_matrix()
        lobules = rng.normal(size=(_LOBULES, 3))
        lobules /= np.linalg.norm(lobules, axis=1, keepdims=True)
        return cls(texture, diameter_mm, shape, lobules, rng.uniform(*_CORE_SHARE), rng.uniform(*_HAZE_SHARE))

    def grown(self, by_mm: float) -> "PaintedNodule":
        return replace(self, diameter_mm=self.diameter_mm + by_mm)

    def turned(self, turn: np.ndarray) -> "PaintedNodule":
        """For a scan whose steps `turn` takes to those of the first."""
        return replace(self, shape=self.shape @ turn)

    def paint(self, scan: Scan, centre: np.ndarray, thickness_mm: float) -> None:
        """In place, into a scan of axial slices."""
        region = crop_around(scan, centre, 0.8 * self.diameter_mm + thickness_mm + _MARGIN_MM)
        steps = voxel_points(region) - centre
        count = int(np.ceil(thickness_mm / _SUBSLICE_MM))
        heights = ((np.arange(count) + 0.5) / count - 0.5) * thickness_mm
        filled = np.mean([self._tissue(steps + np.array([0, 0, height])) for height in heights], axis=0)
        filled = ndimage.gaussian_filter(filled, (0, *(_BLUR_MM / region.spacing[1::-1])))
        region.voxels[...] = np.rint(region.voxels + filled * (_TISSUE_HU - region.voxels))

    def _tissue(self, steps: np.ndarray) -> np.ndarray:
        in_ball = steps @ self.shape.T
        distance = np.linalg.norm(in_ball, axis=-1)
        towards = in_ball @ self.lobules.T / np.maximum(distance, 1e-6)[..., None]
        bumps = np.exp(_LOBULE_SHARPNESS * (towards - 1)).sum(-1) - _LOBULES / (2 * _LOBULE_SHARPNESS)
        radius = self.diameter_mm / 2 * (1 + _LOBULE_SHARE * bumps)
        if self.texture == SOLID:
            return _inside(radius - distance, _EDGE_MM["solid"])
        haze = self.haze_share * _inside(radius - distance, _EDGE_MM["haze"])
        if self.texture == NON_SOLID:
            return haze
        return np.asarray(np.maximum(haze, _inside(self.core_share * radius - distance, _EDGE_MM["solid"])))


def _inside(depth_mm: np.ndarray, edge_mm: float) -> np.ndarray:
    return np.asarray((0.5 + depth_mm / edge_mm).clip(0, 1))
