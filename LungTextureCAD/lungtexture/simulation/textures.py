"""The fine structure of disease: repeating 3D tiles at true size, which hold the share of each voxel that is filled.

Cells form around scattered points, and their walls lie where the two nearest points are equally far. An `_APART` is
the least distance of two points, as a share of the usual one. Numbers are set by eye against real scans.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial import KDTree

from lungtexture.simulation.fields import log_uniform

VOXEL_MM = 0.5
SHAPE = (40, 96, 96)
SIZE_MM = np.array(SHAPE) * VOXEL_MM
CACHED_TILES = 160
SIGMA_PER_SCALE = 0.4
WARP_SCALE_MM = 5

CYST_MM = (3.6, 10)
CYSTS_APART = (0.2, 0.55)
CYST_WARP_PER_MM = 0.08
CELLS_AT_A_CORNER = 3
WALL_MM = (0.4, 0.95)
WALL_FOR_CYST_MM = 6
WALL_GROWTH_POWER = 0.4
WALL_UNEVENNESS = 0.3
WALL_SCALE_MM = 6
CORNER_PER_WALL = 0.6
CORNER_REACH_PER_MM = 0.2

MESH_MM = (3.5, 8)
MESH_WARP_MM = (0.4, 0.9)
LINE_MM = (0.35, 0.9)
LINE_UNEVENNESS = 0.8
LINE_SCALE_MM = 3.5

STRAND_SCALE_MM = (2.8, 6)
STRAND_RELATIVE_WIDTH = (0.15, 0.3)
STRAND_SHARE = 0.6
STRAND_UNEVENNESS = 0.7
STRAND_LENGTH_MM = (2.5, 5)
DENSEST_STRAND_SHARE = 1.3

BRONCHIOLE_SCALE_MM = (7, 13)
BRONCHIOLE_RADIUS_MM = (0.65, 1.15)
BEADING_UNEVENNESS = 0.45
BEADING_SCALE_MM = 4
DISTANCE_PER_SCALE = 0.55
"""About how far smooth noise runs to change by 1."""

LOBULES_APART = 0.6
LOBULE_MM = (9, 15)
LOBULE_WARP_MM = 0.9
SEPTA_APART_MM = (9, 14)
SEPTUM_WARP_MM = 0.4
SEPTUM_MM = 0.45

NODULE_LIMITS_MM = (1, 3)
NODULE_SIZE_SPREAD = 0.2
NODULE_BOX_VOXELS = (9, 9, 9)
RANDOM_SPACING_MM = (3.0, 6.5)
RANDOM_NODULE_MM = (1.4, 2.8)
CENTRILOBULAR_SPACING_MM = (5, 7.5)
CENTRILOBULAR_NODULE_MM = (2.3, 3)
CENTRILOBULAR_BLUR_VOXELS = (0, 1.1)
MOST_BUDS = 4
BUD_SCATTER_MM = 1.3
BUD_MM = (1.5, 2.4)
BEAD_SPACING_MM = (2.2, 3.2)
BEAD_MM = (1.3, 2.4)
BEADED_LOBULE_MM = 13
BEADED_SEPTUM_MM = 1.2
BEADED_SEPTUM_UNEVENNESS_MM = 0.9
BEADED_SCALE_MM = 9

HOLES_APART = 0.4
HOLE_UNEVENNESS = 0.3
HOLE_SPACING_MM = (5, 11)
HOLE_WARP_PER_MM = 0.11
HOLE_RADIUS_PER_SPACING = (0.3, 0.7)
HOLE_OVERLAP_MM = 0.1
HOLE_OVERLAP_UNEVENNESS_MM = 0.5
HOLE_OVERLAP_SCALE_MM = 4
SPECK_SPACING_MM = (6.5, 10)
SPECK_WARP_MM = 0.6
SPECK_RADIUS_MM = (1.5, 2.4)
SPECK_SCALE_MM = 8
LONE_HOLE_SPACING_MM = (9, 17)
LONE_HOLE_RADIUS_MM = (1.9, 3.2)

Texture = Callable[[Generator], np.ndarray]


@lru_cache(maxsize=CACHED_TILES)
def tile(texture: Texture, variant: int) -> np.ndarray:
    return texture(np.random.default_rng(variant)).astype(np.float32)


def honeycomb(rng: Generator) -> np.ndarray:
    """The walls that stacked cysts share. Corners fill in, which rounds the cysts."""
    size_mm = log_uniform(rng, *CYST_MM)
    centres = _scattered(rng, size_mm, apart=rng.uniform(*CYSTS_APART))
    first, second, third = _nearest(centres, rng, CYST_WARP_PER_MM * size_mm, CELLS_AT_A_CORNER)
    wall_mm = rng.uniform(*WALL_MM) * _around_one(rng, WALL_UNEVENNESS, WALL_SCALE_MM)
    wall_mm = wall_mm * (size_mm / WALL_FOR_CYST_MM) ** WALL_GROWTH_POWER
    near_corner = np.exp(-(third - second) / (CORNER_REACH_PER_MM * size_mm))
    rounding_mm = CORNER_PER_WALL * wall_mm * near_corner
    return _step(wall_mm + rounding_mm - (second - first))


def reticulation(rng: Generator) -> np.ndarray:
    """A fine, crooked and broken net of intralobular lines."""
    centres = _scattered(rng, log_uniform(rng, *MESH_MM))
    first, second = _nearest(centres, rng, rng.uniform(*MESH_WARP_MM))
    line_mm = rng.uniform(*LINE_MM) * _around_one(rng, LINE_UNEVENNESS, LINE_SCALE_MM)
    return _step(line_mm - (second - first))


def strands(rng: Generator) -> np.ndarray:
    """Wavy sheets that end freely, and that a slice cuts into short lines and dots."""
    course = _noise(rng, log_uniform(rng, *STRAND_SCALE_MM))
    widths_away = course / rng.uniform(*STRAND_RELATIVE_WIDTH)
    sheets = np.exp(-(widths_away**2))
    share = STRAND_SHARE + STRAND_UNEVENNESS * _noise(rng, rng.uniform(*STRAND_LENGTH_MM))
    return np.asarray(sheets * np.clip(share, 0, DENSEST_STRAND_SHARE))


def bronchioles(rng: Generator) -> np.ndarray:
    """Crooked channels of 1 to 4 mm, where two wavy sheets cross."""
    scale_mm = rng.uniform(*BRONCHIOLE_SCALE_MM)
    off_axis = np.hypot(_noise(rng, scale_mm), _noise(rng, scale_mm))
    radius_mm = rng.uniform(*BRONCHIOLE_RADIUS_MM) * _around_one(rng, BEADING_UNEVENNESS, BEADING_SCALE_MM)
    return _step(radius_mm - DISTANCE_PER_SCALE * scale_mm * off_axis)


def septa(rng: Generator) -> np.ndarray:
    """Hairlines between secondary lobules."""
    centres = _scattered(rng, rng.uniform(*SEPTA_APART_MM), LOBULES_APART)
    first, second = _nearest(centres, rng, SEPTUM_WARP_MM)
    return _step(SEPTUM_MM - (second - first))


def lobules(rng: Generator) -> np.ndarray:
    """One random level from 0 to 1 for each secondary lobule."""
    centres = _scattered(rng, rng.uniform(*LOBULE_MM), LOBULES_APART)
    _, nearest = _tree(centres).query(_warped_grid(rng, LOBULE_WARP_MM))
    return np.asarray(rng.random(len(centres))[nearest])


def random_nodules(rng: Generator) -> np.ndarray:
    """Miliary nodules, sharp and evenly likely everywhere."""
    centres = _scattered(rng, log_uniform(rng, *RANDOM_SPACING_MM))
    return _balls(centres, rng.uniform(*RANDOM_NODULE_MM), rng)


def centrilobular_nodules(rng: Generator) -> np.ndarray:
    """Evenly spaced nodules, alone or in budding clusters."""
    centres = _scattered(rng, rng.uniform(*CENTRILOBULAR_SPACING_MM), LOBULES_APART)
    buds = int(rng.integers(1, MOST_BUDS + 1))
    points = np.repeat(centres, buds, 0)
    points += rng.normal(0, BUD_SCATTER_MM, points.shape)
    diameters_mm = CENTRILOBULAR_NODULE_MM if buds == 1 else BUD_MM
    balls = _balls(points, rng.uniform(*diameters_mm), rng)
    return np.asarray(ndimage.gaussian_filter(balls, rng.uniform(*CENTRILOBULAR_BLUR_VOXELS), mode="wrap"))


def perilymphatic_nodules(rng: Generator) -> np.ndarray:
    """Nodules beaded along the septa, in patches."""
    points = _scattered(rng, rng.uniform(*BEAD_SPACING_MM))
    centres = _scattered(rng, BEADED_LOBULE_MM, LOBULES_APART)
    distances, _ = _tree(centres).query(points, 2)
    first, second = distances.T
    voxels = (points / VOXEL_MM).astype(int)
    patches = _noise(rng, BEADED_SCALE_MM)[tuple(voxels.T)]
    on_septa = second - first < BEADED_SEPTUM_MM + BEADED_SEPTUM_UNEVENNESS_MM * patches
    return _balls(points[on_septa], rng.uniform(*BEAD_MM), rng)


def holes(rng: Generator) -> np.ndarray:
    """Destroyed lobule centres without walls, from moderate to confluent."""
    spacing_mm = rng.uniform(*HOLE_SPACING_MM)
    centres = _scattered(rng, spacing_mm, HOLES_APART)
    first, second = _nearest(centres, rng, HOLE_WARP_PER_MM * spacing_mm)
    radius_mm = spacing_mm * rng.uniform(*HOLE_RADIUS_PER_SPACING) * _around_one(rng, HOLE_UNEVENNESS, spacing_mm)
    in_cell_mm = second - first + HOLE_OVERLAP_MM
    in_cell_mm += HOLE_OVERLAP_UNEVENNESS_MM * _noise(rng, HOLE_OVERLAP_SCALE_MM)
    return _step(np.minimum(radius_mm - first, in_cell_mm))


def specks(rng: Generator) -> np.ndarray:
    """Early emphysema: scattered holes of 2 to 6 mm in otherwise whole lung."""
    return _small_holes(rng, SPECK_SPACING_MM, SPECK_RADIUS_MM)


def lone_holes(rng: Generator) -> np.ndarray:
    """Trace and mild emphysema: a hole in some lobules, in up to a tenth of the lung."""
    return _small_holes(rng, LONE_HOLE_SPACING_MM, LONE_HOLE_RADIUS_MM)


def _small_holes(rng: Generator, spacings_mm: tuple[float, float], radii_mm: tuple[float, float]) -> np.ndarray:
    centres = _scattered(rng, rng.uniform(*spacings_mm), HOLES_APART)
    first, _ = _nearest(centres, rng, SPECK_WARP_MM)
    radius_mm = rng.uniform(*radii_mm) * _around_one(rng, HOLE_UNEVENNESS, SPECK_SCALE_MM)
    return _step(radius_mm - first)


def _noise(rng: Generator, scale_mm: float) -> np.ndarray:
    spectrum = np.fft.rfftn(rng.standard_normal(SHAPE, dtype=np.float32))
    smoothed = ndimage.fourier_gaussian(spectrum, SIGMA_PER_SCALE * scale_mm / VOXEL_MM, n=SHAPE[2])
    field = np.fft.irfftn(smoothed)
    return np.asarray((field - field.mean()) / field.std())


def _around_one(rng: Generator, unevenness: float, scale_mm: float) -> np.ndarray:
    return 1 + unevenness * _noise(rng, scale_mm)


def _tree(points: np.ndarray) -> KDTree:
    """Its distances wrap around the tile."""
    return KDTree(points, boxsize=SIZE_MM)


def _scattered(rng: Generator, spacing_mm: float, apart: float = 0.0) -> np.ndarray:
    """Points about `spacing_mm` from each other, and none closer than `apart` times that."""
    count = int(SIZE_MM.prod() / spacing_mm ** len(SHAPE) * (1 + apart))
    points = rng.random((count, len(SHAPE))) * SIZE_MM
    crowded = _tree(points).query_pairs(apart * spacing_mm, output_type="ndarray")
    return np.delete(points, crowded[:, 1], 0)


def _nearest(points: np.ndarray, rng: Generator, warp_mm: float, count: int = 2) -> np.ndarray:
    """Each voxel's distances to its nearest points, in a gently warped space."""
    distances, _ = _tree(points).query(_warped_grid(rng, warp_mm), count)
    return np.moveaxis(distances, -1, 0)


def _warped_grid(rng: Generator, warp_mm: float) -> np.ndarray:
    warp = np.stack([_noise(rng, WARP_SCALE_MM) for _ in SHAPE])
    return np.moveaxis(np.indices(SHAPE) * VOXEL_MM + warp_mm * warp, 0, -1)


def _balls(centres: np.ndarray, diameter_mm: float, rng: Generator) -> np.ndarray:
    diameters_mm = diameter_mm * rng.lognormal(0, NODULE_SIZE_SPREAD, len(centres))
    radii_mm = np.clip(diameters_mm, *NODULE_LIMITS_MM) / 2
    box = np.argwhere(np.ones(NODULE_BOX_VOXELS)) - np.array(NODULE_BOX_VOXELS) // 2
    voxels = np.rint(centres / VOXEL_MM).astype(int)[:, None] + box
    distances_mm = np.linalg.norm(voxels * VOXEL_MM - centres[:, None], axis=2)
    filled = _step(radii_mm[:, None] - distances_mm)
    wrapped = (voxels % SHAPE).reshape(-1, len(SHAPE))
    result = np.zeros(SHAPE)
    np.maximum.at(result, tuple(wrapped.T), filled.ravel())
    return result


def _step(inside_mm: np.ndarray) -> np.ndarray:
    return np.asarray(np.clip(inside_mm / VOXEL_MM + 0.5, 0, 1))
