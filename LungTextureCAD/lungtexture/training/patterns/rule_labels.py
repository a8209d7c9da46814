"""Training slices from scans in true HU that nobody outlined. Only what looks normal is called so.

Numbers are set by eye against real scans. Pixels are 1 mm wide.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from lungtexture.scan.scan import Scan
from lungtexture.simulation.destruction import destroyed_lung
from lungtexture.training.patterns import allowed as bits
from lungtexture.training.patterns import findings, outlines
from lungtexture.training.patterns.networks import PIXEL_MM
from lungtexture.training.patterns.slices import SPACING, Slices, cropped, maybe_destroyed, on_network_grid

LEVELS_EVERY_MM = 2.5
KEPT_EVERY_MM = 6.0
KEPT_WITHOUT_LUNG_EVERY_MM = 20.0
NEAR_LUNG_LEVELS = 5
THICKENED_SHARE = 0.25
THICKEST_SLAB_MM = 5.0
HILA_RADII_MM = (55, 68)
PARTIAL_VOLUME_MM = 6.0
"""Lung that ends this near above or below is hazy from the diaphragm or a rib."""
VESSEL_REACH_PIXELS = 5
SLIVER_BELOW_HU = -250

MASS_ABOVE_HU = -200
MASS_RIM_ABOVE_HU = -700
MASS_RIM_PIXELS = 5

CROP_LUNG_BELOW_HU = -420
TILE_PIXELS = 72
TILES_ACROSS = 4

WITHOUT_VESSELS_PIXELS = (1, 4, 4)
PLEURA_PIXELS = 2
DENSEST_USUAL_HU = -800
ASSUMED_USUAL_HU = -850
OPAQUE_EXCESS_HU = 170
OPAQUE_SHARE = 0.45
SUSPECTED_EXCESS_HU = 110
SUSPECTED_SHARE = 0.3
OPAQUE_WINDOW_PIXELS = (1, 11, 11)
OPAQUE_RIM_PIXELS = 5


def by_density(hu: np.ndarray, lung: np.ndarray, stated: set[str], may_be_opaque: np.ndarray) -> np.ndarray:
    """What each lung pixel may be, given what is stated about the scan. None of it is micronodules."""
    allowed = np.where(lung, bits.NORMAL, bits.OUTSIDE).astype(np.uint8)
    if findings.NO_EMPHYSEMA not in stated:
        allowed[maybe_destroyed(hu, lung)] |= bits.EMPHYSEMA
    if findings.HAS_EMPHYSEMA in stated:
        allowed[destroyed_lung(hu, lung, SPACING)] = bits.EMPHYSEMA
    opaque = _opaque(hu, lung, findings.HAS_OPACITIES in stated, may_be_opaque)
    allowed[lung & opaque] |= bits.OPACITIES
    return allowed


def from_series(scan: Scan, masses: np.ndarray, stated: set[str], rng: np.random.Generator) -> Slices:
    """A whole scan to paint into. Most thin slices stay thin, and the others are averaged to a random thickness.

    `masses`, on the scan's grid, are lung however dense they are.
    """
    spacing = float(scan.spacing[2])
    step = max(round(LEVELS_EVERY_MM / spacing), 1)
    slabs, depths = _slabs(scan, step, rng)
    hu, masses = on_network_grid(slabs, masses[::step])
    air, airways = outlines.aerated_lung(hu)
    kept = _kept_levels(air, masses, spacing, step)
    hu = hu[kept]

    closed = [outlines.with_vessels(plane) for plane in outlines.split_sides(hu, air[kept])]
    sides, bays = map(np.stack, zip(*closed, strict=True))
    beyond_hila = _beyond_hila(airways if airways.any() else air)
    reach = max(round(PARTIAL_VOLUME_MM / spacing / step), 1)
    below = np.maximum(kept - reach, 0)
    above = np.minimum(kept + reach, len(air) - 1)
    filled = outlines.grow(air, VESSEL_REACH_PIXELS)
    allowed = by_density(hu, sides > 0, stated, may_be_opaque=filled[below] & filled[above] & beyond_hila)

    slivers = (sides == 0) & (hu < SLIVER_BELOW_HU) & air[above]
    # A bay may be a lesion on the pleura. With no lung under it, it is the liver, the spleen or the heart.
    over_lung = np.logical_or.accumulate(air, axis=0)[below]
    is_organ = ~over_lung & (outlines.smoothed(hu) > SLIVER_BELOW_HU)
    allowed[((bays & ~is_organ) | slivers) & beyond_hila] = bits.UNKNOWN
    gas = np.stack([outlines.loose_gas(plane, side > 0) for plane, side in zip(hu, sides, strict=True)])
    allowed[gas] = bits.UNKNOWN
    sides[gas] = 0
    _label_masses(masses[kept] > 0, hu, allowed, sides)
    thickness_mm = (depths[kept] - 1) * spacing + (scan.info.thickness_mm or spacing)
    return cropped(hu, allowed, sides, thickness_mm)


def _slabs(scan: Scan, step: int, rng: np.random.Generator) -> tuple[Scan, np.ndarray]:
    """A slab at every `step` slices, and how many slices each averages."""
    count = len(scan.voxels[::step])
    deepest = max(int(THICKEST_SLAB_MM / scan.spacing[2]), 1)
    depths = rng.integers(1, deepest + 1, count)
    depths[rng.random(count) > THICKENED_SHARE] = 1
    slabs = [scan.voxels[index * step :][:depth].mean(0, np.float32) for index, depth in enumerate(depths)]
    return Scan(np.stack(slabs), scan.affine), depths


def _kept_levels(air: np.ndarray, masses: np.ndarray, spacing: float, step: int) -> np.ndarray:
    near_lung = ndimage.maximum_filter1d(air.any((1, 2)), NEAR_LUNG_LEVELS)
    apart_mm = np.where(near_lung, KEPT_EVERY_MM, KEPT_WITHOUT_LUNG_EVERY_MM)
    apart_levels = np.maximum(np.rint(apart_mm / spacing / step), 1)
    regular = np.arange(len(air)) % apart_levels == 0
    return np.flatnonzero(regular | masses.any((1, 2)))


def _beyond_hila(airways: np.ndarray) -> np.ndarray:
    """In the plane: outside an ellipse around the airways."""
    _, row, column = ndimage.center_of_mass(airways)
    rows, columns = np.indices(airways.shape[1:])
    depth_mm, width_mm = HILA_RADII_MM
    return np.asarray(np.hypot((rows - row) / depth_mm, (columns - column) / width_mm) > 1)


def _label_masses(masses: np.ndarray, hu: np.ndarray, allowed: np.ndarray, sides: np.ndarray) -> None:
    """A mass is consolidation, in the nearest lung. Its rim may be anything."""
    for level in np.flatnonzero(masses.any((1, 2)) & sides.any((1, 2))):
        rim = outlines.grow(masses[level], MASS_RIM_PIXELS) & (hu[level] > MASS_RIM_ABOVE_HU)
        allowed[level][rim] = bits.UNKNOWN
        inner = ~outlines.grow(~masses[level], 1) & (hu[level] > MASS_ABOVE_HU)
        nearest = ndimage.distance_transform_edt(sides[level] == 0, return_distances=False, return_indices=True)
        sides[level][inner] = sides[level][tuple(nearest)][inner]
        allowed[level][inner] = bits.CONSOLIDATION


def from_crop(scan: Scan, name: str, stated: set[str]) -> Slices:
    """A crop is too small to tell lung from the room, so it teaches texture and nothing about the lungs' outline."""
    (hu,) = on_network_grid(scan)
    air = outlines.smoothed(hu) < CROP_LUNG_BELOW_HU
    lung = np.stack([outlines.close(plane, outlines.VESSEL_RADIUS) for plane in air])
    allowed = by_density(hu, lung, stated, lung) | bits.OUTSIDE
    allowed[~lung] = bits.UNKNOWN
    if findings.HAS_OPACITIES in stated:
        allowed |= bits.OPACITIES
    findings.draw_outlines(name, allowed, lung, PIXEL_MM)
    return cropped(hu, allowed, lung.astype(np.uint8), scan.spacing[2])


def as_mosaics(crops: Sequence[Slices]) -> Slices:
    """Sixteen one-slice crops to a slice, each with those of like thickness. The last are repeated to fill theirs."""
    ordered = sorted(crops, key=lambda crop: float(crop.thickness_mm[0]))
    per_mosaic = TILES_ACROSS**2
    missing = -len(ordered) % per_mosaic
    ordered += ordered[-1:] * missing
    return cropped(
        _tiled([crop.hu[0] for crop in ordered]),
        _tiled([crop.allowed[0] for crop in ordered]),
        _tiled([crop.sides[0] for crop in ordered]),
        np.array([crop.thickness_mm[0] for crop in ordered[::per_mosaic]]),
    )


def _tiled(images: list[np.ndarray]) -> np.ndarray:
    padded = (np.pad(image, (0, TILE_PIXELS), "reflect") for image in images)
    tiles = np.stack([image[:TILE_PIXELS, :TILE_PIXELS] for image in padded])
    grids = tiles.reshape(-1, TILES_ACROSS, TILES_ACROSS, TILE_PIXELS, TILE_PIXELS)
    side = TILES_ACROSS * TILE_PIXELS
    return grids.swapaxes(2, 3).reshape(-1, side, side)


def _opaque(hu: np.ndarray, lung: np.ndarray, suspected: bool, possible: np.ndarray) -> np.ndarray:
    """Lung, without its vessels, that is well above the scan's usual density."""
    excess_hu = SUSPECTED_EXCESS_HU if suspected else OPAQUE_EXCESS_HU
    least_share = SUSPECTED_SHARE if suspected else OPAQUE_SHARE
    parenchyma = ndimage.grey_opening(outlines.smoothed(hu), WITHOUT_VESSELS_PIXELS)
    inner = ~outlines.grow(~lung, PLEURA_PIXELS)
    usual_hu = min(float(np.median(parenchyma[inner])), DENSEST_USUAL_HU) if inner.any() else ASSUMED_USUAL_HU
    opaque = inner & (parenchyma > usual_hu + excess_hu) & possible
    share = ndimage.uniform_filter(opaque.astype(np.float32), OPAQUE_WINDOW_PIXELS)
    return outlines.grow(opaque & (share > least_share), OPAQUE_RIM_PIXELS)
