"""Whole lungs to learn from and to paste into, as scanned and in simulated variants.

The lungs are found by thresholds, so nothing of the pattern model, whose data is non-commercial, enters the search.
Numbers are set by eye against real scans.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from lungtexture.anatomy.body import outside_body
from lungtexture.nodules.search.passes import Lungs
from lungtexture.nodules.search.settings import SearchSettings
from lungtexture.nodules.search.volumes import Pyramid, Volume, to_places, windowed_volume
from lungtexture.scan.acquired import interpolated
from lungtexture.scan.crops import bounding_box
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.scan import Scan
from lungtexture.simulation.canvas import AIR_HU
from lungtexture.simulation.fields import blur, log_uniform, ramp, ridge, rough_noise, smooth_noise
from lungtexture.training.nodules.sites import CLEAR, VESSEL, chest_sites
from lungtexture.training.search.lesions import overlay
from lungtexture.training.search.sources import Mark

THIN_MM = 1.5
_SITES_MM, _MARGIN_MM = 3.0, 21.0
_KEEP_OFF_MM = 8
_MOSTLY = 0.5
_CLOSING_VOXELS, _SLOPE_VOXELS = 2, 3
"""Over which gaps in the lungs are closed, and their depth is smoothed to find the way to the pleura."""
_SITE_COUNT = 12_000
_PLEURAL_MM, _PLEURAL_WEIGHT = 4.5, 1.5
_VESSEL_HU, _VESSEL_WEIGHT = -600, 3
_AIRWAY_RADIUS_MM, _AIRWAYS_REACH_MM = 13, 45
_THICKENED_MM = 2.4
_THICKEST_VARIED_MM, _DISEASED_CHANCE = 3.5, 0.8

# Emphysema and sharp kernels
_EMPHYSEMA_CHANCE, _SHARP_CHANCE = 0.6, 0.5
_HOLE_SCALE_MM, _HOLE_FROM, _HOLE_EDGE = (4, 10), (-0.6, 0.5), 0.4
_REGION_SCALE_MM = 70
_PARENCHYMA_HU, _VESSEL_FADE_HU = -780, 350
"""A hole takes away what is less dense, and leaves a vessel whole."""
_KERNEL_MM, _KERNEL_GAIN, _KERNEL_NOISE_HU = 0.8, (1.0, 2.2), (10, 30)

# Diffuse disease
_PATCH_SCALE_MM = (25, 60)
_PATCH_FROM = (0.3, 1.2)
_PATCH_EDGE = (0.15, 0.7)
_PATCH_CORE, _FADING_VOXELS = 0.25, 3
_SMALLEST_PATCH_MM3 = 25_000
"""A smaller patch on its own cannot be told from a non-solid nodule."""
_PERIPHERAL_MM, _PERIPHERAL_GAIN = (8, 25), (0.3, 1.6)
_HAZE_SHARE, _MOTTLE_MM, _MOTTLE_UNEVENNESS = (0.15, 0.45), 5, 0.25
_NET_SCALE_MM, _NET_SHARE, _NET_STEEPNESS = (4, 9), (0.0, 0.55), 3.5
_DENSE_SCALE_MM, _DENSE_FROM = 18, (0.9, 2.8)


@dataclass(frozen=True, eq=False)
class Sites:
    """Places in the lungs, their depths, the (P, L) directions of the nearest pleura, and whether they are vessels."""

    places: np.ndarray
    depths_mm: np.ndarray
    outward: np.ndarray
    vessel: np.ndarray


@dataclass(frozen=True, eq=False)
class Marked:
    """Marks in a volume. One that does not count is neither a nodule nor sure to be none."""

    places: np.ndarray
    diameters_mm: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, marks: Sequence[Mark], scan: Scan) -> "Marked":
        places = to_places(scan, np.reshape([mark.point for mark in marks], (-1, 3)))
        diameters_mm = np.array([mark.diameter_mm for mark in marks])
        return cls(places, diameters_mm, np.array([mark.counts for mark in marks], bool))

    def clear(self, places: np.ndarray, margin_mm: float) -> np.ndarray:
        """Which places lie so far outside all of them."""
        distances = np.linalg.norm(places[:, None] - self.places, axis=2)
        return np.asarray((distances > self.diameters_mm / 2 + margin_mm).all(axis=1))


@dataclass(frozen=True, eq=False)
class Host:
    pyramid: Pyramid
    lungs: Lungs
    sites: Sites
    marked: Marked
    diseased: bool = False

    @property
    def slice_mm(self) -> float:
        return self.pyramid.own.axes[0].step_mm


def host_of(scan: Scan, marks: Sequence[Mark], settings: SearchSettings, rng: Generator) -> Host:
    """Its places are those of `windowed_volume` for the scan's axial view."""
    axial = interpolated(axial_view(scan).scan)
    whole = windowed_volume(axial, settings)
    coarse = whole.with_step(_SITES_MM)
    kinds = chest_sites(Scan(coarse.values, np.diag([*coarse.steps_mm, 1])), np.zeros(coarse.values.shape, bool))
    lung = _without_couch(_closed(kinds[CLEAR] | kinds[VESSEL]), coarse.values)
    box = bounding_box(lung, 1)
    lungs = Lungs(Volume(lung, coarse.axes)[box])
    part = whole.around(lungs.low - _MARGIN_MM, lungs.high + _MARGIN_MM)
    marked = Marked.of(marks, axial)
    own = Volume(part.values.clip(*part.window).astype(np.int16), part.axes)
    return Host(_compact(own, settings), lungs, _sites(lungs.mask, coarse.values[box], marked, rng), marked)


def variants(host: Host, settings: SearchSettings, rng: Generator) -> Iterator[Host]:
    """The scan, in thicker slices if it has thin ones, with emphysema or a sharp kernel, and often with pneumonia."""
    yield host
    own = host.pyramid.own
    if host.slice_mm > _THICKEST_VARIED_MM:
        return
    if host.slice_mm <= THIN_MM:
        own = _thickened(own, round(_THICKENED_MM / host.slice_mm))
        yield replace(host, pyramid=_compact(own, settings))
    yield replace(host, pyramid=_compact(_harsher(own, host.lungs, settings, rng), settings))
    if rng.random() < _DISEASED_CHANCE:
        own = Volume(host.pyramid.own.values.copy(), host.pyramid.own.axes)
        overlay(own, _disease(host, rng))
        unsure = replace(host.marked, counts=np.zeros_like(host.marked.counts))
        yield replace(host, pyramid=_compact(own, settings), marked=unsure, diseased=True)


def _closed(lung: np.ndarray) -> np.ndarray:
    closed = ndimage.binary_closing(np.pad(lung, _CLOSING_VOXELS, "edge"), iterations=_CLOSING_VOXELS)
    inner = slice(_CLOSING_VOXELS, -_CLOSING_VOXELS)
    return np.asarray(closed[inner, inner, inner])


def _without_couch(lung: np.ndarray, hu: np.ndarray) -> np.ndarray:
    """The air between the back and the couch can pass for a lung."""
    parts, count = ndimage.label(lung)
    outside = ndimage.mean(outside_body(hu, _SITES_MM), parts, np.arange(count + 1)) > _MOSTLY
    return np.asarray(lung & ~outside[parts])


def _compact(own: Volume, settings: SearchSettings) -> Pyramid:
    """In whole HU, which halves the memory."""
    levels = Pyramid.of(own, settings).levels
    return Pyramid(own, tuple(Volume(level.values.round().astype(np.int16), level.axes) for level in levels))


def _sites(lung: Volume, hu: np.ndarray, marked: Marked, rng: Generator) -> Sites:
    """Drawn so that the pleura and vessels, where nodules are hardest to see, get more than their share."""
    depths_mm = _depths_mm(lung)
    tissue = lung.values & ~_central_airways(lung, depths_mm)
    inside = np.argwhere(tissue)
    weights = np.where(depths_mm[tissue] < _PLEURAL_MM, _PLEURAL_WEIGHT, 1)
    vessel = (hu[tissue] > _VESSEL_HU) & (depths_mm[tissue] >= _PLEURAL_MM)
    weights = np.where(vessel, _VESSEL_WEIGHT, weights)
    drawn = rng.choice(len(inside), _SITE_COUNT, p=weights / weights.sum())
    places = lung.places(inside[drawn] + rng.uniform(-0.5, 0.5, (len(drawn), 3)))
    free = marked.clear(places, _KEEP_OFF_MM)
    at = tuple(inside[drawn[free]].T)
    slopes = np.gradient(ndimage.uniform_filter(depths_mm, _SLOPE_VOXELS), axis=(1, 2))
    return Sites(places[free], depths_mm[at], -np.stack([slope[at] for slope in slopes], axis=1), vessel[drawn[free]])


def _central_airways(lung: Volume, depths_mm: np.ndarray) -> np.ndarray:
    """Thresholds take the trachea and the main bronchi for lung. They are what is narrow, and near the midline."""
    wide = depths_mm > _AIRWAY_RADIUS_MM
    if not wide.any():
        return wide
    narrow = ndimage.distance_transform_edt(~wide, lung.steps_mm) > _AIRWAY_RADIUS_MM + _SITES_MM
    across_mm = lung.axes[2].centres
    return np.asarray(narrow & (np.abs(across_mm - across_mm.mean()) < _AIRWAYS_REACH_MM))


def _depths_mm(lung: Volume) -> np.ndarray:
    return np.asarray((ndimage.distance_transform_edt(lung.values, lung.steps_mm) - _SITES_MM / 2).clip(0), np.float32)


def _thickened(volume: Volume, count: int) -> Volume:
    slices = len(volume.values) // count
    values = volume.values[: slices * count].reshape(slices, count, *volume.values.shape[1:])
    along = replace(volume.axes[0], step_mm=count * volume.axes[0].step_mm, count=slices)
    return Volume(values.mean(axis=1, dtype=np.float32).astype(np.int16), (along, *volume.axes[1:]))


def _harsher(volume: Volume, lungs: Lungs, settings: SearchSettings, rng: Generator) -> Volume:
    """With emphysema, a sharp and noisy kernel, or both."""
    hu = volume.values.astype(np.float32)
    spacing = volume.steps_mm
    emphysema = rng.random() < _EMPHYSEMA_CHANCE
    if emphysema:
        field = smooth_noise(hu.shape, spacing, rng.uniform(*_HOLE_SCALE_MM), rng)
        field += smooth_noise(hu.shape, spacing, _REGION_SCALE_MM, rng)
        holes = ramp(field, rng.uniform(*_HOLE_FROM), _HOLE_EDGE) * lungs.mask.on(volume.axes, beyond=0)
        holes *= 1 - ramp(hu, _PARENCHYMA_HU, _VESSEL_FADE_HU)
        hu -= holes * (blur(np.minimum(hu, _PARENCHYMA_HU), spacing, _KERNEL_MM) - AIR_HU)
    if not emphysema or rng.random() < _SHARP_CHANCE:
        hu += rng.uniform(*_KERNEL_NOISE_HU) * rng.standard_normal(hu.shape, np.float32)
        hu += rng.uniform(*_KERNEL_GAIN) * (hu - blur(hu, spacing, _KERNEL_MM))
    return Volume(hu.clip(*settings.window_hu).astype(np.int16), volume.axes)


def _disease(host: Host, rng: Generator) -> Volume:
    """Irregular patches, mostly peripheral, of ground glass with a net of lines and with consolidation."""
    mask = host.lungs.mask
    fine = host.pyramid.levels[0].around(host.lungs.low - _SITES_MM, host.lungs.high + _SITES_MM)
    shape = fine.values.shape
    spacing = fine.steps_mm
    rim = np.exp(-_depths_mm(mask) / rng.uniform(*_PERIPHERAL_MM)) - 0.5
    field = rough_noise(shape, spacing, log_uniform(rng, *_PATCH_SCALE_MM), rng)
    field += rng.uniform(*_PERIPHERAL_GAIN) * Volume(rim, mask.axes).on(fine.axes, beyond=0)
    patches = ramp(field, rng.uniform(*_PATCH_FROM), rng.uniform(*_PATCH_EDGE))
    patches *= Volume(ndimage.binary_dilation(mask.values), mask.axes).on(fine.axes, beyond=0)
    parts = ndimage.label(patches > _PATCH_CORE)[0]
    extensive = np.bincount(parts.ravel()) * spacing.prod() >= _SMALLEST_PATCH_MM3
    extensive[0] = False
    patches *= ndimage.uniform_filter(extensive[parts].astype(np.float32), _FADING_VOXELS)
    haze = rng.uniform(*_HAZE_SHARE) * (1 + _MOTTLE_UNEVENNESS * smooth_noise(shape, spacing, _MOTTLE_MM, rng))
    lines = ridge(_NET_STEEPNESS * smooth_noise(shape, spacing, rng.uniform(*_NET_SCALE_MM), rng))
    dense = ramp(rough_noise(shape, spacing, _DENSE_SCALE_MM, rng), rng.uniform(*_DENSE_FROM))
    return Volume(patches * (haze + rng.uniform(*_NET_SHARE) * lines + dense).clip(0, 1), fine.axes)
