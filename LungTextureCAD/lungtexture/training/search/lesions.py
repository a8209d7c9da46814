"""What is pasted into lungs: real nodules lifted from their stacks, simulated ones, and things that are no nodule.

A lesion is the share of air that it replaces with tissue, about its middle at 0. It keeps its own voxels until it is
laid on the grid that a network sees, so it is interpolated no more often than the lung around it.
Numbers are set by eye against real scans.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage

from lungtexture.models.runtime import to_array
from lungtexture.nodules.cube import CUBE_SPACING_MM
from lungtexture.nodules.search.volumes import Axes, Volume
from lungtexture.nodules.sections import IN_PLANE
from lungtexture.scan.crops import bounding_box
from lungtexture.scan.grids import Axis
from lungtexture.simulation.canvas import AIR_HU, TISSUE_HU
from lungtexture.simulation.fields import blur, ramp, ridge
from lungtexture.training.nodules import lesions as simulator
from lungtexture.training.nodules.bank import Bank
from lungtexture.training.nodules.cases import NoduleCase

SAME_SLICES_RATIO = 1.25
"""Slices that differ by less are laid on each other one for one."""
_LUNG_BELOW_HU, _USUAL_LUNG_HU = -600, -850
_MARGIN_PIXELS = 6
_HALO_MM, _HALO_GAIN = (0.7, 1.6), 4
_WIDER_HALO_MM = (9, 24)
"""Between these diameters the halo grows with the nodule, to take in its spicules."""
_WALL_HU, _WALL_PIXELS = -250, 2
_TRACE_SHARE, _TRACE_BLUR_MM = (0.0, 0.35), 0.8
_SIMULATED_RADIUS_MM, _SIMULATED_AT_ONCE = (2.2, 16), 8
_FAINTEST = 0.02
_VESSEL_REACH_MM, _VESSEL_SHARE_FROM = 14, 0.12
_NOTHING_AWAY_PIXELS, _MOST_FILLING_OF_NOTHING = 24, 0.15
_LEAST_SHOWING = 0.45
"""A lesion of which less lies in lung is lost in the chest wall."""


@dataclass(frozen=True, eq=False)
class Lesion:
    """`wall` is the (P, L) direction in which it touched the chest wall, and about as long as the share that did."""

    filling: Volume
    diameter_mm: float
    wall: tuple[float, float] = (0.0, 0.0)

    @property
    def slice_mm(self) -> float:
        return self.filling.axes[0].step_mm

    def turned(self, flips: np.ndarray, transposed: bool, zoom: float = 1.0) -> "Lesion":
        values = np.flip(self.filling.values, tuple(np.flatnonzero(flips)))
        axes = []
        for axis, flipped in zip(self.filling.axes, flips, strict=True):
            start_mm = -(axis.start_mm + axis.step_mm * axis.count) if flipped else axis.start_mm
            axes.append(Axis(zoom * start_mm, zoom * axis.step_mm, axis.count))
        filling = Volume(values.mT, (axes[0], axes[2], axes[1])) if transposed else Volume(values, tuple(axes))
        return Lesion(filling, zoom * self.diameter_mm)

    def facing(self, outward: np.ndarray, rng: Generator, zoom: float = 1.0) -> "Lesion":
        """At random, or with the side that touched a wall towards the (P, L) direction of the nearest pleura."""
        flips = rng.random(3) < 0.5
        transposed = rng.random() < 0.5
        if any(self.wall):
            wall = np.array(self.wall)
            transposed = np.abs(wall).argmax() != np.abs(outward).argmax()
            flips[1:] = wall * (outward[::-1] if transposed else outward) < 0
        return self.turned(flips, transposed, zoom)

    def placed(self, place: np.ndarray, slices: Axis) -> Volume:
        """Near a place, as a scan with such slices would show it."""
        own = self.filling.axes[0]
        filling = self.filling
        if 1 / SAME_SLICES_RATIO <= own.step_mm / slices.step_mm <= SAME_SLICES_RATIO:
            start_mm = own.start_mm / own.step_mm * slices.step_mm
            first = round((place[0] + start_mm - slices.start_mm) / slices.step_mm)
            along = Axis(slices.start_mm + first * slices.step_mm, slices.step_mm, own.count)
            values = filling.values
        else:
            first = math.floor((place[0] + own.start_mm - slices.start_mm) / slices.step_mm) - 1
            count = math.ceil(own.count * own.step_mm / slices.step_mm) + 3
            along = Axis(slices.start_mm + first * slices.step_mm, slices.step_mm, count)
            values = np.tensordot(_overlaps(_moved(own, place[0]), along), filling.values, 1)
        return Volume(values, (along, *map(_moved, filling.axes[1:], place[1:])))


def paste(target: Volume, filling: Volume) -> np.ndarray | None:
    """Fill the target's air, and return the middle of what shows. Where too little would show, nothing is pasted."""
    part = covered(target, filling)
    shares = filling.on(part.axes, beyond=0)
    added = shares * _room_hu(part.values)
    showing = added.sum()
    if showing <= _LEAST_SHOWING * shares.sum() * (TISSUE_HU - _USUAL_LUNG_HU):
        return None
    part.values[...] = part.values + added
    profiles = (added.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1)))
    return np.array([profile @ axis.centres for profile, axis in zip(profiles, part.axes, strict=True)]) / showing


def showing_middle(target: Volume, filling: Volume) -> np.ndarray | None:
    """What `paste` would return."""
    part = covered(target, filling)
    return paste(replace(part, values=part.values.astype(np.float32)), filling)


def overlay(target: Volume, filling: Volume) -> None:
    """Fill the target's air, however little of it there is."""
    part = covered(target, filling)
    part.values[...] = part.values + filling.on(part.axes, beyond=0) * _room_hu(part.values)


def covered(target: Volume, filling: Volume) -> Volume:
    return target.around(filling.corner, filling.corner + filling.steps_mm * filling.values.shape)


def diameter_of(case: NoduleCase) -> float:
    """Of the circle with the area of its largest section."""
    return 2 * math.sqrt(case.outline.sum(axis=(1, 2)).max() * case.scan.spacing[:2].prod() / math.pi)


def lifted(case: NoduleCase, rng: Generator) -> Lesion:
    """A real nodule with its blurred edge and the stubs of its vessels, and a faint trace past each end."""
    spacing = case.scan.spacing[::-1]
    diameter_mm = diameter_of(case)
    wider = float(np.clip(diameter_mm, *_WIDER_HALO_MM)) / _WIDER_HALO_MM[0]
    slices, *sides = bounding_box(case.outline, round(wider * _MARGIN_PIXELS))
    box = bounding_box(case.outline)[0], *sides
    hu = case.scan.voxels[box]
    outline = ndimage.binary_fill_holes(case.outline[box], IN_PLANE)
    wall = ndimage.binary_opening((hu > _WALL_HU) & ~outline, IN_PLANE, _WALL_PIXELS)
    off_wall = ~ndimage.binary_dilation(wall, IN_PLANE, _WALL_PIXELS) | (hu < _LUNG_BELOW_HU)
    halo = (_HALO_GAIN * blur(outline, spacing, wider * rng.uniform(*_HALO_MM))).clip(max=1)
    filling = np.maximum(outline, halo * off_wall) * _density(hu, case.scan.voxels[slices])
    ends = blur(filling[[0, -1]] ** 2, spacing, _TRACE_BLUR_MM) * rng.uniform(*_TRACE_SHARE, (2, 1, 1))
    filling = np.concatenate([ends[:1], filling, ends[1:]])
    middle = np.array(ndimage.center_of_mass(outline))
    rim = np.argwhere(ndimage.binary_dilation(outline, IN_PLANE, _WALL_PIXELS) & ~outline)
    towards = (rim - middle)[:, 1:]
    towards *= wall[tuple(rim.T)][:, None] / np.linalg.norm(towards, axis=1, keepdims=True).clip(1)
    side = tuple(towards.sum(axis=0) / max(len(rim), 1))
    return _lesion(filling, spacing, np.add(middle, (1, 0, 0)), diameter_mm, side)


def nothing(case: NoduleCase, rng: Generator) -> Lesion | None:
    """A nodule's outline lifted from the lung beside it, if that is clear."""
    away = rng.choice([-_NOTHING_AWAY_PIXELS, _NOTHING_AWAY_PIXELS])
    moved = np.roll(case.outline, away, axis=rng.choice([1, 2]))
    if _density(case.scan.voxels[moved], case.scan.voxels).mean() > _MOST_FILLING_OF_NOTHING:
        return None
    return lifted(replace(case, outline=moved), rng)


def vessels(scan: Volume, place: np.ndarray) -> Lesion:
    """The vessels around a place, fading with their distance from it."""
    part = scan.around(place - _VESSEL_REACH_MM, place + _VESSEL_REACH_MM)
    z, y, x = (2 * (axis.centres - middle) / _VESSEL_REACH_MM for axis, middle in zip(part.axes, place, strict=True))
    window = ridge((z[:, None, None] ** 2 + y[:, None] ** 2 + x**2) / 2)
    density = _density(part.values, part.values)
    filling = density * ramp(density, _VESSEL_SHARE_FROM / 2, _VESSEL_SHARE_FROM) * window
    return _lesion(filling, part.steps_mm, (place - part.corner) / part.steps_mm - 0.5, _VESSEL_REACH_MM / 2)


def simulated(count: int, bank: Bank) -> Iterator[Lesion]:
    """Lobulated nodules of all types, some with a cavity."""
    for _ in range(math.ceil(count / _SIMULATED_AT_ONCE)):
        thickness_mm = torch.full((_SIMULATED_AT_ONCE,), CUBE_SPACING_MM)
        radii_mm = simulator.radii_mm(thickness_mm, *_SIMULATED_RADIUS_MM)
        made = simulator.simulated(bank, thickness_mm, radii_mm, torch.zeros_like(radii_mm))
        for filling, radius_mm in zip(to_array(made.filling), radii_mm.tolist(), strict=True):
            box = bounding_box(filling > _FAINTEST, 1)
            middle = np.array(filling.shape) // 2 - [side.start for side in box]
            yield _lesion(filling[box], np.full(3, CUBE_SPACING_MM), middle, 2 * radius_mm)


def _lesion(
    filling: np.ndarray, spacing: np.ndarray, middle: np.ndarray, diameter_mm: float, wall: tuple[float, ...] = (0, 0)
) -> Lesion:
    """An empty voxel on every side lets it fade out on any grid."""
    volume = Volume.spaced(np.pad(filling.astype(np.float32), 1), spacing)
    axes: Axes = tuple(map(_moved, volume.axes, -volume.places(middle + 1)))
    return Lesion(Volume(volume.values, axes), diameter_mm, (float(wall[0]), float(wall[1])))


def _density(hu: np.ndarray, around: np.ndarray) -> np.ndarray:
    lung = around[around < _LUNG_BELOW_HU]
    lung_hu = float(np.median(lung)) if len(lung) else _USUAL_LUNG_HU
    return np.asarray(((hu - lung_hu) / (TISSUE_HU - lung_hu)).clip(0), np.float32)


def _room_hu(hu: np.ndarray) -> np.ndarray:
    """None beyond the scan."""
    return np.where(hu >= AIR_HU - 1, TISSUE_HU - hu, 0).clip(0)


def _moved(axis: Axis, by_mm: float) -> Axis:
    return Axis(axis.start_mm + float(by_mm), axis.step_mm, axis.count)


def _overlaps(source: Axis, target: Axis) -> np.ndarray:
    """(target, source): the share of each slice of the target that a slice of the source fills."""
    apart = np.abs(target.centres[:, None] - source.centres)
    overlap = ((source.step_mm + target.step_mm) / 2 - apart).clip(0, min(source.step_mm, target.step_mm))
    return np.asarray(overlap / target.step_mm, np.float32)
