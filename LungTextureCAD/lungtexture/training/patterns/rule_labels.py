"""Training slices from scans in true HU that nobody outlined. Only what looks normal is called so."""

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
THICKENED_SHARE = 0.25
THICKEST_SLAB_MM = 5.0
HILA_RADII_MM = (55, 68)
PARTIAL_VOLUME_MM = 6.0
"""Lung that ends this near above or below is hazy from the diaphragm or a rib."""
MASS_ABOVE_HU, MASS_RIM_ABOVE_HU, MASS_RIM_PIXELS = -200, -700, 5
TILE_PIXELS, TILES_ACROSS = 72, 4


def by_density(hu: np.ndarray, lung: np.ndarray, stated: set[str], may_be_opaque: np.ndarray) -> np.ndarray:
    """What each lung pixel may be, given what is stated about the scan. None of it is micronodules."""
    allowed = np.where(lung, bits.NORMAL, bits.OUTSIDE).astype(np.uint8)
    if findings.NO_EMPHYSEMA not in stated:
        allowed[maybe_destroyed(hu, lung)] |= bits.EMPHYSEMA
    if findings.HAS_EMPHYSEMA in stated:
        allowed[destroyed_lung(hu, lung, SPACING)] = bits.EMPHYSEMA
    allowed[lung & _opaque(hu, lung, findings.HAS_OPACITIES in stated, may_be_opaque)] |= bits.OPACITIES
    return allowed


def from_series(scan: Scan, masses: np.ndarray, stated: set[str], rng: np.random.Generator) -> Slices:
    """A whole scan to paint into. Most thin slices stay thin, and the others are averaged to a random thickness.

    `masses`, on the scan's grid, are lung however dense they are.
    """
    spacing = float(scan.spacing[2])
    step = max(round(LEVELS_EVERY_MM / spacing), 1)
    count = len(scan.voxels[::step])
    depths = rng.integers(1, max(int(THICKEST_SLAB_MM / spacing), 1) + 1, count)
    depths[rng.random(count) > THICKENED_SHARE] = 1
    slabs = [scan.voxels[index * step :][:depth].mean(0, np.float32) for index, depth in enumerate(depths)]
    hu, masses = on_network_grid(Scan(np.stack(slabs), scan.affine), masses[::step])
    air, airways = outlines.aerated_lung(hu)
    near_lung = ndimage.maximum_filter1d(air.any((1, 2)), 5)
    apart_mm = np.where(near_lung, KEPT_EVERY_MM, KEPT_WITHOUT_LUNG_EVERY_MM)
    on_the_beat = np.arange(count) % np.maximum(np.rint(apart_mm / spacing / step), 1) == 0
    kept = np.flatnonzero(on_the_beat | masses.any((1, 2)))

    closed = [outlines.with_vessels(plane) for plane in outlines.split_sides(hu[kept], air[kept])]
    sides, bays = map(np.stack, zip(*closed, strict=True))
    _, row, column = ndimage.center_of_mass(airways if airways.any() else air)
    rows, columns = np.ogrid[: hu.shape[1], : hu.shape[2]]
    beyond_hila = np.hypot((rows - row) / HILA_RADII_MM[0], (columns - column) / HILA_RADII_MM[1]) > 1
    reach = max(round(PARTIAL_VOLUME_MM / spacing / step), 1)
    below, above = np.maximum(kept - reach, 0), np.minimum(kept + reach, count - 1)
    filled = outlines.grow(air, 5)
    allowed = by_density(hu[kept], sides > 0, stated, filled[below] & filled[above] & beyond_hila)
    slivers = (sides == 0) & (hu[kept] < -250) & air[above]
    allowed[(bays | slivers) & beyond_hila] = bits.UNKNOWN
    gas = np.stack([outlines.loose_gas(plane, side > 0) for plane, side in zip(hu[kept], sides, strict=True)])
    allowed[gas], sides[gas] = bits.UNKNOWN, 0
    _label_masses(masses[kept] > 0, hu[kept], allowed, sides)
    return cropped(hu[kept], allowed, sides, (depths[kept] - 1) * spacing + (scan.info.thickness_mm or spacing))


def _label_masses(masses: np.ndarray, hu: np.ndarray, allowed: np.ndarray, sides: np.ndarray) -> None:
    """A mass is consolidation, in the nearest lung. Its rim may be anything."""
    for level in np.flatnonzero(masses.any((1, 2)) & sides.any((1, 2))):
        allowed[level][outlines.grow(masses[level], MASS_RIM_PIXELS) & (hu[level] > MASS_RIM_ABOVE_HU)] = bits.UNKNOWN
        inner = ~outlines.grow(~masses[level], 1) & (hu[level] > MASS_ABOVE_HU)
        nearest = ndimage.distance_transform_edt(sides[level] == 0, return_distances=False, return_indices=True)
        sides[level][inner] = sides[level][tuple(nearest)][inner]
        allowed[level][inner] = bits.CONSOLIDATION


def from_crop(scan: Scan, name: str, stated: set[str]) -> Slices:
    """A crop is too small to tell lung from the room, so it teaches texture and nothing about the lungs' outline."""
    (hu,) = on_network_grid(scan)
    lung = np.stack([outlines.close(ndimage.gaussian_filter(plane, 0.8) < -420, 4.5) for plane in hu])
    allowed = np.where(lung, by_density(hu, lung, stated, lung) | bits.OUTSIDE, bits.UNKNOWN).astype(np.uint8)
    if findings.HAS_OPACITIES in stated:
        allowed |= bits.OPACITIES
    findings.draw_outlines(name, allowed, lung, PIXEL_MM)
    return cropped(hu, allowed, lung.astype(np.uint8), scan.spacing[2])


def as_mosaics(crops: Sequence[Slices]) -> Slices:
    """Sixteen one-slice crops to a slice, each with those of like thickness. The last are repeated to fill theirs."""
    ordered = sorted(crops, key=lambda crop: float(crop.thickness_mm[0]))
    ordered += ordered[-1:] * (-len(ordered) % TILES_ACROSS**2)
    layers = []
    for layer in ("hu", "allowed", "sides"):
        padded = (np.pad(getattr(crop, layer)[0], (0, TILE_PIXELS), "reflect") for crop in ordered)
        tiles = np.stack([tile[:TILE_PIXELS, :TILE_PIXELS] for tile in padded])
        rows = tiles.reshape(-1, TILES_ACROSS, TILES_ACROSS, TILE_PIXELS, TILE_PIXELS).swapaxes(2, 3)
        layers.append(rows.reshape(len(rows), TILES_ACROSS * TILE_PIXELS, -1))
    hu, allowed, sides = layers
    return cropped(hu, allowed, sides, np.array([crop.thickness_mm[0] for crop in ordered[:: TILES_ACROSS**2]]))


def _opaque(hu: np.ndarray, lung: np.ndarray, suspected: bool, possible: np.ndarray) -> np.ndarray:
    """Lung, without its vessels, that is well above the scan's usual density."""
    excess_hu, share = (110, 0.3) if suspected else (170, 0.45)
    parenchyma = ndimage.grey_opening(ndimage.gaussian_filter(hu, (0, 0.8, 0.8)), (1, 4, 4))
    inner = ~outlines.grow(~lung, 2)
    usual = min(float(np.median(parenchyma[inner])), -800) if inner.any() else -850
    opaque = inner & (parenchyma > usual + excess_hu) & possible
    opaque &= ndimage.uniform_filter(opaque.astype(np.float32), (1, 11, 11)) > share
    return outlines.grow(opaque, 5)
