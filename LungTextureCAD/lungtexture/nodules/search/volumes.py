"""Boxes of voxels along S, P and L, and any other grid cut from them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from lungtexture.nodules.search.settings import LEVELS, SearchSettings
from lungtexture.scan.grids import Axis, blending_weights
from lungtexture.scan.scan import Scan

BEYOND_HU = -1400.0
"""Stands for what was not scanned. Air would pass for emphysema, in which a vessel seems to end."""
_BAND = 24
"""So many outputs are blended at once, from only the inputs that they reach."""
_SLAB_VOXELS = 500_000
_FINE_ENOUGH = 0.6
"""A level with voxels of this share of a grid's adds little blur to it. The judge is trained with the same."""

Axes = tuple[Axis, ...]
Window = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Volume:
    """Places in it are (S, P, L) millimetres along `axes`. Other grids get its values clipped to `window`."""

    values: np.ndarray
    axes: Axes
    window: Window = (-math.inf, math.inf)

    @classmethod
    def spaced(cls, values: np.ndarray, steps_mm: ArrayLike) -> "Volume":
        """With the first voxel's corner at 0."""
        steps = np.broadcast_to(steps_mm, 3).tolist()
        return cls(values, tuple(Axis(0, step, count) for step, count in zip(steps, values.shape, strict=True)))

    @property
    def steps_mm(self) -> np.ndarray:
        return np.array([axis.step_mm for axis in self.axes])

    @property
    def corner(self) -> np.ndarray:
        return np.array([axis.start_mm for axis in self.axes])

    def places(self, indices: ArrayLike) -> np.ndarray:
        """Of (..., 3) indices as [k, j, i]."""
        return np.asarray(self.corner + (np.asarray(indices) + 0.5) * self.steps_mm)

    def __getitem__(self, box: Sequence[slice]) -> "Volume":
        parts = [slice(*side.indices(axis.count)[:2]) for side, axis in zip(box, self.axes, strict=True)]
        axes = tuple(axis[part] for axis, part in zip(self.axes, parts, strict=True))
        return Volume(self.values[tuple(parts)], axes, self.window)

    def around(self, low: Iterable[float], high: Iterable[float]) -> "Volume":
        """The voxels that cover a box, or the nearest one along an axis where it lies outside."""
        box = []
        for axis, low_mm, high_mm in zip(self.axes, low, high, strict=True):
            part = axis.within(low_mm, high_mm)
            start = min(part.start, axis.count - 1)
            box.append(slice(start, max(part.stop, start + 1)))
        return self[box]

    def on(self, axes: Axes, beyond: float = BEYOND_HU) -> np.ndarray:
        """The values on another grid, interpolated, or averaged where that is coarser."""
        reaches = [max(own.step_mm, axis.step_mm) / 2 for own, axis in zip(self.axes, axes, strict=True)]
        low = [axis.start_mm - reach for axis, reach in zip(axes, reaches, strict=True)]
        high = [_end_mm(axis) + reach for axis, reach in zip(axes, reaches, strict=True)]
        near = self.around(low, high)
        values = _blended(near, [blending_weights(*pair) for pair in zip(near.axes, axes, strict=True)])
        for number, (own, axis) in enumerate(zip(self.axes, axes, strict=True)):
            covered = axis.within(own.start_mm, _end_mm(own))
            along = values.swapaxes(0, number)
            along[: covered.start] = beyond
            along[max(covered.stop, 0) :] = beyond
        return values

    def with_step(self, step_mm: float) -> "Volume":
        axes = tuple(axis.with_step(step_mm) for axis in self.axes)
        return Volume(self.on(axes), axes)


@dataclass(frozen=True, eq=False)
class Pyramid:
    """A scan's own voxels, and the finder's levels."""

    own: Volume
    levels: tuple[Volume, ...]

    @classmethod
    def of(cls, own: Volume, settings: SearchSettings) -> "Pyramid":
        volumes = [own]
        for level in range(LEVELS):
            volumes.append(volumes[-1].with_step(settings.level_mm(level)))
        return cls(own, tuple(volumes[1:]))

    def on(self, axes: Axes) -> np.ndarray:
        """From the coarsest level that is clearly finer than this grid."""
        step_mm = min(axis.step_mm for axis in axes)
        finer = [level for level in self.levels if level.axes[0].step_mm <= _FINE_ENOUGH * step_mm]
        return (finer[-1] if finer else self.own).on(axes)


def windowed_volume(scan: Scan, settings: SearchSettings) -> Volume:
    """Of an axial scan, whose voxels are not copied."""
    return replace(Volume.spaced(scan.voxels, scan.spacing[::-1]), window=settings.window_hu)


def to_world(scan: Scan, places: np.ndarray) -> np.ndarray:
    """The LPS points of places in a scan's `windowed_volume`."""
    return scan.to_world(places[..., ::-1] / scan.spacing - 0.5)


def to_places(scan: Scan, points: ArrayLike) -> np.ndarray:
    return np.asarray(((scan.to_index(points) + 0.5) * scan.spacing)[..., ::-1])


def cube_axes(middle: np.ndarray, steps_mm: ArrayLike, count: int) -> Axes:
    pairs = zip(middle.tolist(), np.broadcast_to(steps_mm, 3).tolist(), strict=True)
    return tuple(Axis(place - step * count / 2, step, count) for place, step in pairs)


def _end_mm(axis: Axis) -> float:
    return axis.start_mm + axis.step_mm * axis.count


def _blended(volume: Volume, weights: Sequence[np.ndarray]) -> np.ndarray:
    """One axis after the other. A large volume goes a few slices at a time, which stay in the processor's cache."""
    up, down, across = weights
    values = volume.values
    if values.size <= _SLAB_VOXELS:
        planes = down @ _clipped(values, volume.window) @ across.T
        return np.asarray(up @ planes.reshape(len(planes), -1)).reshape(len(up), len(down), len(across))
    planes = np.empty((len(values), len(down), len(across)), np.float32)
    rows, columns = _bands(down), _bands(across)
    depth = max(_SLAB_VOXELS // values[0].size, 1)
    for first in range(0, len(values), depth):
        slab = _clipped(values[first : first + depth], volume.window)
        shorter = np.concatenate([band @ slab[:, reach] for reach, band in rows], axis=1).reshape(-1, slab.shape[2])
        narrower = np.concatenate([shorter[:, reach] @ band.T for reach, band in columns], axis=1)
        planes[first : first + depth] = narrower.reshape(len(slab), len(down), len(across))
    flat = planes.reshape(len(planes), -1)
    return np.concatenate([band @ flat[reach] for reach, band in _bands(up)]).reshape(len(up), len(down), len(across))


def _clipped(values: np.ndarray, window: Window) -> np.ndarray:
    floats = values.astype(np.float32)
    return np.asarray(floats.clip(*window, out=floats))


def _bands(weights: np.ndarray) -> list[tuple[slice, np.ndarray]]:
    bands = []
    for first in range(0, len(weights), _BAND):
        used = np.flatnonzero(weights[first : first + _BAND].any(axis=0))
        reach = slice(used[0], used[-1] + 1)
        bands.append((reach, weights[first : first + _BAND, reach].copy()))
    return bands
