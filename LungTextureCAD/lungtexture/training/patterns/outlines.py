"""Lung outlines by rule, for scans that come without. Slices have 1 mm pixels, and ascend towards the head.

The rules hold for aerated lung only. They teach the network, which learns dense lung from simulated and real disease.
Numbers are set by eye against real scans.
"""

import numpy as np
from scipy import ndimage

from lungtexture.anatomy.regions import LEFT_LUNG, RIGHT_LUNG

# Lengths are in pixels, and so in mm; areas in mm².
_SMOOTHING = 0.8
_BODY_ABOVE_HU = -400
_BODY_EROSION = (1, 5, 5)
_AIR_BELOW_HU = -450
_SURE_AIR_BELOW_HU = -550
_AIR_EROSION = (1, 3, 3)
_AIR_REGROWTH = 4
_PARENCHYMA_HU = (-930, -650)
_SMALLEST_LUNG = 0.2
"""Of the parenchyma in the largest piece of air. Bowel gas has next to none."""

VESSEL_RADIUS = 4.5
_LARGEST_VESSEL_AREA = 450
_BAY_RADIUS = 11
"""At half size."""
_NARROWEST_BAY = 5
_BAY_RIM = 4

_LARGEST_GAS_AREA = 1500
_GAS_BELOW_HU = -950
_GAS_SHARE = 0.25

_AIRWAY_BELOW_HU = -740
_LUMEN_BELOW_HU = -870
_LUMEN_SHARE = 0.3
_AIRWAY_OFF_MIDLINE = 62
_WIDEST_AIRWAY = 40
_SMALLEST_AIRWAY_AREA = 15
_AIRWAY_JOINING = (2, 3, 3)
_AIRWAY_WALL = 3

_AIR_HU = -1000
_HU_PER_COST = 100
_CUT_STEP = 2
_OFF_MIDLINE_SCALE = 50
"""The cut between the lungs pays as much for lying this far from the midline as for crossing the densest lung."""


def aerated_lung(hu: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The air of both lungs, and apart from it the trachea and main bronchi."""
    smooth = smoothed(hu)
    air = (smooth < _AIR_BELOW_HU) & _within_body(smooth)
    cores = ndimage.minimum_filter(air & (smooth < _SURE_AIR_BELOW_HU), _AIR_EROSION)
    pieces, count = ndimage.label(cores)
    darkest, densest = _PARENCHYMA_HU
    textured = (smooth > darkest) & (smooth < densest)
    sizes = np.bincount(pieces[textured], minlength=count + 1)
    sizes[0] = 0
    is_lung = sizes > _SMALLEST_LUNG * sizes.max()
    lung = air & grow(is_lung[pieces], _AIR_REGROWTH)
    airways = _airways(smooth, lung)
    return lung & ~grow(airways, _AIRWAY_WALL), airways


def _within_body(smooth: np.ndarray) -> np.ndarray:
    body = _largest(ndimage.minimum_filter(smooth, _BODY_EROSION) > _BODY_ABOVE_HU)
    behind_front = np.maximum.accumulate(body, 1)
    before_back = np.maximum.accumulate(body[:, ::-1], 1)[:, ::-1]
    return np.asarray(behind_front & before_back)


def split_sides(hu: np.ndarray, lung: np.ndarray) -> np.ndarray:
    """Cut each slice from front to back along the path that crosses the least, and the densest, lung."""
    count, rows, columns = lung.shape
    middle = middle_of(lung, axis=2)
    crossing = np.where(lung, 1 + np.clip(-hu, 0, -_AIR_HU) / _HU_PER_COST, 0)
    straying = ((np.arange(columns) - middle) / _OFF_MIDLINE_SCALE) ** 2
    cost = crossing + straying
    steps = np.arange(-_CUT_STEP, _CUT_STEP + 1)
    for row in range(1, rows):
        cost[:, row] += ndimage.minimum_filter1d(cost[:, row - 1], len(steps))
    sides = np.empty(lung.shape, np.uint8)
    cut = cost[:, -1].argmin(1)
    for row in reversed(range(rows)):
        near = np.clip(cut[:, None] + steps, 0, columns - 1)
        cheapest = np.take_along_axis(cost[:, row], near, 1).argmin(1)
        cut = near[np.arange(count), cheapest]
        sides[:, row] = np.where(np.arange(columns) <= cut[:, None], RIGHT_LUNG, LEFT_LUNG)
    return np.where(lung, sides, 0)


def with_vessels(sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One slice's lungs closed over their vessels, and the bays and holes that may be a mass or lie outside."""
    closed = np.zeros_like(sides)
    bays = np.zeros(sides.shape, bool)
    for side in np.unique(sides[sides > 0]):
        lung = close(sides == side, VESSEL_RADIUS)
        holes, _ = ndimage.label(ndimage.binary_fill_holes(lung) & ~lung)
        small = np.bincount(holes.ravel()) < _LARGEST_VESSEL_AREA
        vessels = small[holes] & (holes > 0)
        other_lung = (sides > 0) & (sides != side)
        closed[(lung | vessels) & ~other_lung] = side
        bays |= _bays(lung)
    return closed, bays & (closed == 0)


def _bays(lung: np.ndarray) -> np.ndarray:
    rows, columns = lung.shape
    at_half_size = close(lung[::2, ::2], _BAY_RADIUS)
    bridged = at_half_size.repeat(2, 0).repeat(2, 1)[:rows, :columns]
    return grow(ndimage.minimum_filter(bridged & ~lung, _NARROWEST_BAY), _BAY_RIM)


def loose_gas(hu: np.ndarray, lung: np.ndarray) -> np.ndarray:
    """Small pieces of one slice's lung that hold pure air: bullae, or bowel that touches the lung."""
    pieces, _ = ndimage.label(lung)
    sizes = np.bincount(pieces.ravel())
    air = np.bincount(pieces.ravel(), (hu < _GAS_BELOW_HU).ravel())
    is_gas = (sizes < _LARGEST_GAS_AREA) & (air > _GAS_SHARE * sizes)
    return np.asarray(is_gas[pieces] & lung)


def smoothed(hu: np.ndarray) -> np.ndarray:
    return np.asarray(ndimage.gaussian_filter(hu, (0, _SMOOTHING, _SMOOTHING), output=np.float32))


def middle_of(mask: np.ndarray, axis: int) -> float:
    """Halfway between a mask's first and last index along an axis."""
    others = tuple(other for other in range(mask.ndim) if other != axis)
    filled = np.flatnonzero(mask.any(others))
    return float(filled[0] + filled[-1]) / 2


def grow(mask: np.ndarray, pixels: int) -> np.ndarray:
    return np.asarray(ndimage.maximum_filter(mask, 2 * pixels + 1, axes=(-2, -1)))


def close(mask: np.ndarray, radius: float) -> np.ndarray:
    if not mask.any():
        return mask
    grown = ndimage.distance_transform_edt(~mask) <= radius
    return np.asarray(ndimage.distance_transform_edt(grown) > radius) | mask


def _largest(mask: np.ndarray) -> np.ndarray:
    pieces, _ = ndimage.label(mask)
    sizes = np.bincount(pieces.ravel(), minlength=2)[1:]
    return np.asarray(pieces == 1 + sizes.argmax())


def _airways(smooth: np.ndarray, lung: np.ndarray) -> np.ndarray:
    """Small sections of pure air near the midline that join up from slice to slice."""
    middle = middle_of(lung, axis=2)
    sections = np.zeros_like(lung)
    for section, plane, inside in zip(sections, smooth, lung, strict=True):
        pieces, _ = ndimage.label(inside & (plane < _AIRWAY_BELOW_HU))
        for number, (rows, columns) in enumerate(ndimage.find_objects(pieces), 1):
            off_midline = max(abs(columns.start - middle), abs(columns.stop - middle))
            if off_midline > _AIRWAY_OFF_MIDLINE or rows.stop - rows.start > _WIDEST_AIRWAY:
                continue
            piece = pieces[rows, columns] == number
            values = plane[rows, columns][piece]
            if len(values) > _SMALLEST_AIRWAY_AREA and np.quantile(values, _LUMEN_SHARE) < _LUMEN_BELOW_HU:
                section[rows, columns] |= piece
    return sections & _largest(ndimage.maximum_filter(sections, _AIRWAY_JOINING))
