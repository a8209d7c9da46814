"""Moving a fissure from where the lung's shape puts it to where the image shows it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from lungtexture.anatomy.lobes.band import SAMPLE_MM, LungImage
from lungtexture.anatomy.lobes.fitting import best_layers, thin_plate
from lungtexture.anatomy.lobes.sheets import SAMPLES_PER_CELL, Band
from lungtexture.anatomy.lobes.surface import Surface
from lungtexture.models.runtime import to_array


@dataclass(frozen=True)
class Search:
    """One look at the band around a surface. `moving_cost` is for each spread moved, in units of a patch's score."""

    reach_mm: float
    layer_mm: float
    slopes: np.ndarray
    moving_cost: float
    stiffness: float


SEARCHES = (
    Search(36.0, 1.5, np.linspace(-0.5, 0.5, 5), 0.02, 0.2),
    Search(15.0, 0.75, np.linspace(-0.4, 0.4, 5), 0.01, 0.07),
    Search(9.0, 0.75, np.linspace(-0.4, 0.4, 5), 0.01, 0.07),
)
"""Each looks around what the one before has found, and so can follow a sharper bend.

Swept: fewer or dearer searches see less, and slopes and stiffness do not matter. A first reach of 48 mm finds the
fissure that is left after a lobectomy, and takes it for the oblique one.
"""
SEEN_SCORE = 0.3
"""By so much a sheet must stand out on each side. Swept: 69 % of a fissure does, and 3 % of a surface beside it."""

# Swept, each by a third or more either way: about 1 % of the voxels change their lobe.
SLOPE_COST = 0.6
"""For leaning from the surface by 45 degrees."""
CLEARING_WEIGHT = 0.45
PLAIN_SHEET, PLAIN_SHEET_GAIN = 0.2, 2.0
"""A thickened fissure is as bright as a vessel, so a sheet above this score needs no clearing."""
THIN_MM = 3.0
"""On thicker slices a sheet counts for less, in proportion."""
TRUSTED_SCORES = (0.15, 0.6)
"""A cell's weight in the fit rises from 0 to 1 between these."""
TENSION, PULL = 0.02, 0.001
OUTSIDE_SHARE = 0.9
"""Of the usual score of the best layer."""
JUDGING_REACH_MM, JUDGING_LAYER_MM = 15.0, 0.75
SEEN_WITHIN_MM, SEEN_SLOPES = 1.5, np.linspace(-0.15, 0.15, 3)
MEETING_MM = 12.0
"""Where the middle lobe tapers to this height and no fissure is seen above it, it is about to end."""
_LEAST_WEIGHT, _WELL_INSIDE = 0.05, 0.9
_GLANCE_MM = 3.0


@dataclass(frozen=True, eq=False)
class Placed:
    """A fissure, and for each point of its surface whether the image showed a sheet there.

    `clearing` is 1 if no vessel comes near it, and 0 if as many do as anywhere around.
    """

    surface: Surface
    seen: np.ndarray
    clearing: float = 0.0

    @classmethod
    def unseen(cls, surface: Surface) -> "Placed":
        return cls(surface, np.zeros(surface.height.shape, bool))


def moved_onto_image(image: LungImage, expected: Surface) -> Placed:
    step_mm = SAMPLE_MM * SAMPLES_PER_CELL
    cells = expected.at(np.arange(expected.rows[0], expected.rows[-1], step_mm), image.columns[::SAMPLES_PER_CELL])
    for search in SEARCHES:
        if rows := _rows_in_lung(image, cells, search.reach_mm):
            cells = cells.raised(_correction(image, cells, rows, search))
    rows = _rows_in_lung(image, cells, _GLANCE_MM)
    return _judged(image, cells, rows) if rows else Placed.unseen(cells)


def ending_at(horizontal: Placed, oblique: Surface) -> Placed:
    """The clearing around the oblique fissure draws the horizontal one up along it, unless that is kept level."""
    surface = horizontal.surface
    gap_mm = surface.height - oblique.over(surface.axes).at(surface.rows, surface.columns).height
    behind_widest = np.arange(len(gap_mm))[:, None] >= gap_mm.argmax(axis=0)
    ended = np.logical_or.accumulate(behind_widest & (gap_mm < MEETING_MM) & ~horizontal.seen, axis=0)
    level = np.minimum.accumulate(np.where(ended, surface.height, np.inf), axis=0)
    drop_mm = ndimage.uniform_filter(np.where(ended, surface.height - level, 0), (1, 3))
    return replace(horizontal, surface=surface.raised(-drop_mm))


def _rows_in_lung(image: LungImage, cells: Surface, reach_mm: float) -> slice | None:
    weights = image.weights(cells, np.arange(-reach_mm, reach_mm, _GLANCE_MM))
    rows = np.flatnonzero(to_array(weights.amax((0, 2))) > 0)
    return slice(rows[0], rows[-1] + 1) if len(rows) else None


def _band(image: LungImage, cells: Surface, rows: slice, reach_mm: float, layer_mm: float) -> Band:
    count = (rows.stop - rows.start) * SAMPLES_PER_CELL
    surface = cells.at(cells.rows[rows.start] + np.arange(count) * SAMPLE_MM, image.columns)
    return Band(image, surface, reach_mm, layer_mm)


def _correction(image: LungImage, cells: Surface, rows: slice, search: Search) -> np.ndarray:
    band = _band(image, cells, rows, search.reach_mm, search.layer_mm)
    sheets = band.sheets().mul_(min(THIN_MM / image.thickness_mm, 1))
    in_clearing = band.best_patches(sheets.add_(band.clearings(), alpha=CLEARING_WEIGHT), search.slopes)
    alone = (band.best_patches(band.plain_sheets(), search.slopes) - PLAIN_SHEET) * PLAIN_SHEET_GAIN
    scores = np.maximum(in_clearing, alone).clip(min=0)
    moving = search.moving_cost * np.abs(band.offsets_mm) / cells.spread[rows, :, None]
    cell_mm = np.array([SAMPLE_MM, image.column_mm]) * SAMPLES_PER_CELL
    layers = best_layers(_continued(scores, band.inside()) - moving, SLOPE_COST * (search.layer_mm / cell_mm) ** 2)
    offsets, weights = np.zeros((2, *cells.height.shape))
    offsets[rows] = band.offsets_mm[layers]
    weights[rows] = np.interp(np.take_along_axis(scores, layers[..., None], 2)[..., 0], TRUSTED_SCORES, (0, 1))
    return thin_plate(cells.height, offsets, weights, search.stiffness, TENSION, PULL)


def _continued(scores: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """With about a fissure's score beyond the lung, or the surface would cling to the pleura instead of leaving."""
    best = scores.max(axis=2)[inside.max(axis=2) > _WELL_INSIDE]
    usual = np.median(best) if len(best) else 0
    return np.asarray(scores + OUTSIDE_SHARE * usual * (1 - inside))


def _judged(image: LungImage, cells: Surface, rows: slice) -> Placed:
    """A cell is judged with its neighbours, and so at the lung's rim by those further in."""
    band = _band(image.thinned(SAMPLES_PER_CELL), cells, rows, JUDGING_REACH_MM, JUDGING_LAYER_MM)
    middle = len(band.offsets_mm) // 2
    clearing = float(band.clearings()[..., middle].sum() / band.weights[..., middle].sum().clamp(min=1))
    band = _band(image, cells, rows, SEEN_WITHIN_MM, JUDGING_LAYER_MM)
    sheet = np.minimum(*(band.best_patches(side, SEEN_SLOPES) for side in band.sides_of_sheets())).max(axis=2)
    weight = band.inside().mean(axis=2)
    sheet, weight = (ndimage.uniform_filter(each, 3, mode="constant") for each in (sheet, weight))
    seen = np.zeros(cells.height.shape, bool)
    seen[rows] = sheet > SEEN_SCORE * np.maximum(weight, _LEAST_WEIGHT)
    return Placed(cells, seen, clearing)
