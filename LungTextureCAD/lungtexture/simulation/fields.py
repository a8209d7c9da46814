"""Random fields and shapes in millimetres. Arrays and spacings here are ordered (z, y, x)."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import ndimage

BELL_STEEPNESS = 1.5
SPARE_KNOTS = 3
NEGLIGIBLE = 1e-6
OCTAVES = 3
OCTAVE_RATIO = 2.7
OCTAVE_DECAY = (0.25, 0.6)
FINEST_OCTAVE_MM = 1.5
BLUR_REACH_SIGMAS = 2.5
DEPTHS_IN_SLICE = np.linspace(-0.35, 0.35, 3, dtype=np.float32)
"""Where a tube is sampled, as shares of the slice thickness."""
LARGEST_EXPONENT = 20
"""Beyond it a bell is as good as 0, and denormal numbers would slow the arithmetic down."""


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def ramp(values: np.ndarray, start: float, width: float = 1.0) -> np.ndarray:
    """0 up to `start`, rising to 1 over `width`."""
    return np.asarray(np.clip((values - start) / width, 0, 1))


def ridge(distance: np.ndarray) -> np.ndarray:
    """1 where `distance` is 0, falling off as a bell."""
    return np.asarray(np.exp(-np.minimum(distance**2, LARGEST_EXPONENT)))


def smooth_noise(shape: Sequence[int], spacing: np.ndarray, scale_mm: float, rng: Generator) -> np.ndarray:
    """A field of unit variance whose features are about `scale_mm` wide."""
    weights = [_knot_weights(size, step, scale_mm, rng) for size, step in zip(shape, spacing, strict=True)]
    field = rng.standard_normal([axis.shape[1] for axis in weights], dtype=np.float32)
    for axis in weights:
        field = np.tensordot(field, axis, (0, 1))
    return field


def _knot_weights(size: int, step_mm: float, scale_mm: float, rng: Generator) -> np.ndarray:
    """(voxels, knots) along one axis, for knots that lie `scale_mm` apart."""
    position = np.arange(size) * step_mm / scale_mm + 1 + rng.random()
    knots = np.arange(int(position[-1]) + SPARE_KNOTS)
    bells = np.exp(-BELL_STEEPNESS * (position[:, None] - knots) ** 2)
    bells[bells < NEGLIGIBLE] = 0  # Denormal numbers would slow the products down.
    bells /= np.linalg.norm(bells, axis=1, keepdims=True)
    return np.asarray(bells, np.float32)


def rough_noise(shape: Sequence[int], spacing: np.ndarray, scale_mm: float, rng: Generator) -> np.ndarray:
    """Smooth noise with two finer octaves, for outlines that are irregular at every size."""
    weights = rng.uniform(*OCTAVE_DECAY) ** np.arange(OCTAVES)
    weights /= np.linalg.norm(weights)
    field = np.zeros(shape, np.float32)
    for octave, weight in enumerate(weights):
        octave_mm = max(scale_mm / OCTAVE_RATIO**octave, FINEST_OCTAVE_MM)
        field += float(weight) * smooth_noise(shape, spacing, octave_mm, rng)
    return field


def blur(image: np.ndarray, spacing: np.ndarray, sigma_mm: float) -> np.ndarray:
    """Gaussian blur within each slice."""
    sigmas = (0, *(sigma_mm / spacing[1:]))
    return np.asarray(ndimage.gaussian_filter(image, sigmas, output=np.float32, truncate=BLUR_REACH_SIGMAS))


def draw_tube(target: np.ndarray, spacing: np.ndarray, ends: np.ndarray, radius_mm: float, thickness_mm: float) -> None:
    """Raise `target` to the share of each voxel that a tube between two points fills. Equal ends give a ball."""
    reach = radius_mm + np.array([thickness_mm / 2, 1.0, 1.0])
    low = np.ceil((ends.min(0) - reach) / spacing)
    low = np.maximum(low, 0).astype(int)
    high = np.floor((ends.max(0) + reach) / spacing) + 1
    high = np.minimum(high, target.shape).astype(int)
    if (high <= low).any():
        return
    z, y, x = (
        np.arange(first, last, dtype=np.float32) * float(step) - float(start)
        for first, last, step, start in zip(low, high, spacing, ends[0], strict=True)
    )
    depths = DEPTHS_IN_SLICE * thickness_mm
    z = z[:, None, None] + depths[:, None, None, None]
    distance = _distance_from_segment(z, y[:, None], x, ends[1] - ends[0])
    fullest = min(1.0, 2 * radius_mm)
    filled = np.clip(radius_mm - distance + 0.5, 0, fullest)
    box = target[tuple(map(slice, low, high))]
    np.maximum(box, filled.mean(0), out=box)


def _distance_from_segment(z: np.ndarray, y: np.ndarray, x: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The segment starts at the origin."""
    dz, dy, dx = end.tolist()
    squared_length = dz * dz + dy * dy + dx * dx + NEGLIGIBLE
    along = np.clip((z * dz + y * dy + x * dx) / squared_length, 0, 1)
    return np.asarray(np.sqrt((z - along * dz) ** 2 + (y - along * dy) ** 2 + (x - along * dx) ** 2))
