"""Real solid nodules lend their shapes to the kinds of which there are few: faint, hollow, spiculated and flat ones.

The ranges only widen what training shows, and are set by eye against real scans.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from lungtexture.nodules.search.volumes import Volume
from lungtexture.scan.grids import Axis
from lungtexture.simulation.fields import blur, draw_tube, log_uniform, ramp, ridge, smooth_noise
from lungtexture.training.search.lesions import Lesion

_HAZE_SHARE = (0.11, 0.55)
"""Of the air. In ordinary lung that is ground glass of -750 to -360 HU."""
_HAZE_BLUR_DIAMETERS = (0.02, 0.1)
_MOTTLE_DIAMETERS, _MOTTLE_UNEVENNESS = (0.12, 0.4), (0.0, 0.35)
_CORE_CHANCE, _CORE_DIAMETERS, _CORE_OFF_DIAMETERS, _CORE_SHARE = 0.3, (0.1, 0.28), 0.12, (0.5, 1.0)
_CAVITY_DIAMETERS, _CAVITY_OFF_DIAMETERS, _CAVITY_RAGGEDNESS = (0.15, 0.38), 0.05, (0.05, 0.45)
_CAVITY_EDGE = 0.3
_SPICULES, _SPICULE_DIAMETERS, _SPICULE_RADIUS_MM = (6, 18), (0.55, 0.95), (0.3, 0.9)
_SPICULE_ROOT_SHARE = 1 / 3
"""Of the way from the middle to its tip."""
_STRETCH_SPREAD = 0.22


def hazy(lesion: Lesion, rng: Generator) -> Lesion:
    """Mottled ground glass, sometimes with a solid core."""
    filling = lesion.filling
    body = blur(filling.values, filling.steps_mm, lesion.diameter_mm * rng.uniform(*_HAZE_BLUR_DIAMETERS))
    mottle = 1 + rng.uniform(*_MOTTLE_UNEVENNESS) * _noise(lesion, rng)
    shares = log_uniform(rng, *_HAZE_SHARE) * mottle.clip(0)
    if rng.random() < _CORE_CHANCE:
        core = ridge(_distances(lesion, _CORE_OFF_DIAMETERS, rng) / rng.uniform(*_CORE_DIAMETERS))
        shares = np.maximum(shares, rng.uniform(*_CORE_SHARE) * core * mottle)
    return _with_values(lesion, body * shares.clip(max=1))


def hollow(lesion: Lesion, rng: Generator) -> Lesion:
    """With a cavity, which may fall apart into cysts."""
    distances = _distances(lesion, _CAVITY_OFF_DIAMETERS, rng) / rng.uniform(*_CAVITY_DIAMETERS)
    distances += rng.uniform(*_CAVITY_RAGGEDNESS) * _noise(lesion, rng)
    return _with_values(lesion, lesion.filling.values * ramp(distances, 1 - _CAVITY_EDGE, _CAVITY_EDGE))


def spiculated(lesion: Lesion, rng: Generator) -> Lesion:
    reach_mm = lesion.diameter_mm * _SPICULE_DIAMETERS[1]
    filling = lesion.filling
    margins = np.ceil((reach_mm + filling.corner).clip(0) / filling.steps_mm).astype(int).tolist()
    axes = tuple(
        Axis(axis.start_mm - margin * axis.step_mm, axis.step_mm, axis.count + 2 * margin)
        for axis, margin in zip(filling.axes, margins, strict=True)
    )
    wider = Volume(np.pad(filling.values, [(margin, margin) for margin in margins]), axes)
    spacing = wider.steps_mm
    middle = -wider.places(0)
    for direction in rng.standard_normal((rng.integers(*_SPICULES), 3)):
        tip = direction / np.linalg.norm(direction) * lesion.diameter_mm * rng.uniform(*_SPICULE_DIAMETERS)
        ends = middle + np.array([_SPICULE_ROOT_SHARE * tip, tip])
        draw_tube(wider.values, spacing, ends, rng.uniform(*_SPICULE_RADIUS_MM), spacing[0])
    return replace(lesion, filling=wider)


def stretched(lesion: Lesion, rng: Generator) -> Lesion:
    """Longer and narrower within the slices, with the same area."""
    stretch = float(np.exp(rng.normal(0, _STRETCH_SPREAD)))
    pairs = zip(lesion.filling.axes, (1, stretch, 1 / stretch), strict=True)
    axes = tuple(Axis(factor * axis.start_mm, factor * axis.step_mm, axis.count) for axis, factor in pairs)
    return replace(lesion, filling=replace(lesion.filling, axes=axes))


def _noise(lesion: Lesion, rng: Generator) -> np.ndarray:
    scale_mm = lesion.diameter_mm * rng.uniform(*_MOTTLE_DIAMETERS)
    return smooth_noise(lesion.filling.values.shape, lesion.filling.steps_mm, scale_mm, rng)


def _distances(lesion: Lesion, off_diameters: float, rng: Generator) -> np.ndarray:
    """In diameters, from a point about so far from the middle."""
    z, y, x = (
        (axis.centres / lesion.diameter_mm - rng.normal(0, off_diameters)).astype(np.float32)
        for axis in lesion.filling.axes
    )
    return np.asarray(np.sqrt(z[:, None, None] ** 2 + y[:, None] ** 2 + x**2))


def _with_values(lesion: Lesion, values: np.ndarray) -> Lesion:
    return replace(lesion, filling=replace(lesion.filling, values=values.astype(np.float32)))
