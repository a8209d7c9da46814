"""The lungs as registration sees them: on upright grids of cubes, with all around them made even tissue."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _
from lungtexture.scan.crops import Box, bounding_box, crop
from lungtexture.scan.geometry import axial_view, on_grid
from lungtexture.scan.grids import Axis, blending_weights, nearest_pixels
from lungtexture.scan.scan import Scan

_HALVINGS = 2
_LEAST_LUNG_MM = 30
"""About four voxels of the coarsest grid."""

# Swept with the limits of `registering`.
FINEST_MM = 2.0
_MARGIN_MM = 16.0
_WINDOW_HU = (-1000, -100)
_LOG_OFFSET_HU = 1150
"""The logarithm lifts small vessels against the edge of the lung."""
RIM_VOXELS, _RIM_SHARE = 1.5, 0.1
"""A blurred lung mask above this reaches a few millimetres beyond the pleura, so that the true edge counts."""
_BACKGROUND_VOXELS, _CONTRAST_VOXELS = 1.5, 2.5
_LEAST_CONTRAST = 0.04


@dataclass(frozen=True, eq=False)
class LungImage:
    """Arrays indexed [S, P, L], and points in mm in that order too.

    Attributes:
        density: the logarithm of the density.
        lung: the share of each voxel that is lung.
        start: the middle of the first voxel.
        seen: the lowest and the highest corner of what was scanned.
    """

    density: np.ndarray
    lung: np.ndarray
    start: np.ndarray
    step_mm: float
    seen: np.ndarray

    def points(self, indices: np.ndarray) -> np.ndarray:
        return np.asarray(self.start + indices * self.step_mm, np.float32)

    def all_points(self) -> np.ndarray:
        return self.points(np.moveaxis(np.indices(self.lung.shape), 0, -1))

    def sees(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(((points >= self.seen[0]) & (points <= self.seen[1])).all(-1))

    def sample(self, values: np.ndarray, points: np.ndarray) -> np.ndarray:
        """An array on this grid, at (..., 3) points."""
        indices = np.moveaxis((points - self.start) / self.step_mm, -1, 0)
        return np.asarray(ndimage.map_coordinates(values, indices, np.float32, order=1, mode="nearest"))

    def vessels(self) -> np.ndarray:
        """The detail at this grid's scale with its contrast evened out, which breath and kernel change little."""
        detail = self.density - blurred(self.density, _BACKGROUND_VOXELS)
        return np.asarray(detail / np.sqrt(blurred(detail**2, _CONTRAST_VOXELS) + _LEAST_CONTRAST**2))

    def halved(self) -> "LungImage":
        axes = [Axis(0, 1, count) for count in self.lung.shape]
        weights = [blending_weights(axis, Axis(0, 2, axis.count // 2), 1.0) for axis in axes]
        density, lung = (along_axes(values, weights) for values in (self.density, self.lung))
        return LungImage(density, lung, self.start + self.step_mm / 2, 2 * self.step_mm, self.seen)


def pyramid(scan: Scan, lungs: np.ndarray) -> list[LungImage]:
    """The coarsest first, and the last at FINEST_MM."""
    images = [_finest(scan, lungs)]
    for _halving in range(_HALVINGS):
        images.insert(0, images[0].halved())
    return images


def along_axes(values: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """A (new, old) matrix applied to each of the last three axes."""
    first, second, third = matrices
    values = second @ (values.reshape(-1, values.shape[-1]) @ third.T).reshape(*values.shape[:-1], -1)
    *leading, levels, rows, columns = values.shape
    return np.asarray(first @ values.reshape(*leading, levels, -1)).reshape(*leading, -1, rows, columns)


def blurred(values: np.ndarray, sigma_voxels: float) -> np.ndarray:
    """As matrix products, which are several times quicker than a filter."""
    axes = [Axis(0, 1, count) for count in values.shape]
    return along_axes(values, [blending_weights(axis, axis, sigma_voxels) for axis in axes])


def _finest(scan: Scan, lungs: np.ndarray) -> LungImage:
    view = axial_view(scan)
    mask = view.project(lungs)
    tight = _box_of_lungs(Scan(mask, view.scan.affine))
    margins = np.ceil(_MARGIN_MM / view.scan.spacing[::-1]).astype(int)
    box = tuple(slice(max(side.start - more, 0), side.stop + more) for side, more in zip(tight, margins, strict=True))
    hu, lung = _as_cubes(crop(view.scan, box), mask[box])
    hu, lung = _upright(hu), _upright(lung)
    share = lung.voxels.astype(np.float32)
    near = blurred(share, RIM_VOXELS) > _RIM_SHARE
    density = np.log(np.where(near, hu.voxels.clip(*_WINDOW_HU), _WINDOW_HU[1]) + _LOG_OFFSET_HU)
    ends = view.scan.to_world([(0, 0, 0), np.array(mask.shape[::-1]) - 1])
    return LungImage(density, share, hu.affine[2::-1, 3], FINEST_MM, ends[:, ::-1])


def _box_of_lungs(lungs: Scan) -> Box:
    if lungs.voxels.any():
        box = bounding_box(lungs.voxels)
        if (np.array([side.stop - side.start for side in box]) * lungs.spacing[::-1]).min() >= _LEAST_LUNG_MM:
            return box
    message = _("A comparison needs at least {size} mm of lung in each scan. Choose whole series.")
    raise LungTextureError(message.format(size=_LEAST_LUNG_MM))


def _as_cubes(region: Scan, mask: np.ndarray) -> tuple[Scan, Scan]:
    axes = [Axis(-step / 2, step, count) for step, count in zip(region.spacing[::-1], mask.shape, strict=True)]
    pairs = [(axis, axis.with_step(FINEST_MM)) for axis in axes]
    affine = region.affine @ np.diag([*(FINEST_MM / region.spacing), 1])
    affine[:3, 3] = region.to_world([cubes.centres[0] / axis.step_mm for axis, cubes in reversed(pairs)])
    hu = along_axes(np.ascontiguousarray(region.voxels, np.float32), [blending_weights(*pair) for pair in pairs])
    return Scan(hu, affine), Scan(mask[np.ix_(*(nearest_pixels(*pair) for pair in pairs))] > 0, affine)


def _upright(cubes: Scan) -> Scan:
    """Nothing is resampled unless the scan is tilted."""
    last = np.array(cubes.voxels.shape[::-1]) - 1
    corners = cubes.to_world(np.array(list(np.ndindex(2, 2, 2))) * last)
    affine = np.diag([FINEST_MM, FINEST_MM, FINEST_MM, 1])
    affine[:3, 3] = corners.min(0)
    shape = tuple(np.rint(np.ptp(corners, axis=0)[::-1] / FINEST_MM).astype(int) + 1)
    return Scan(on_grid(cubes, affine, shape, order=int(cubes.voxels.dtype != bool)), affine)
