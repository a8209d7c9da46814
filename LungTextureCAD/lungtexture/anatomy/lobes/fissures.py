"""Moving a fissure from where the lung's shape puts it to where the image shows it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lungtexture.anatomy.lobes.band import LAYER_MM, SAMPLE_MM, LungImage
from lungtexture.anatomy.lobes.fitting import best_layers, thin_plate
from lungtexture.anatomy.lobes.sheets import SAMPLES_PER_CELL, Band
from lungtexture.anatomy.lobes.surface import Surface
from lungtexture.models.runtime import to_array


@dataclass(frozen=True)
class Search:
    """One look at a band. The costs are in units of a patch's score: for each spread moved, and for a slope of 1."""

    reach_mm: float
    slopes: np.ndarray
    moving_cost: float
    slope_cost: float
    stiffness: float


SEARCHES = (
    Search(39.0, np.linspace(-0.54, 0.54, 7), 0.03, 0.8, 0.3),
    Search(12.0, np.linspace(-0.4, 0.4, 5), 0.02, 0.8, 0.1),
)
CLEARING_WEIGHT = 0.45
THIN_MM = 1.5
"""On thicker slices a sheet counts for less, in proportion."""
TRUSTED_SCORES = (0.15, 0.6)
"""A cell's weight in the fit rises from 0 to 1 between these."""
TENSION, PULL = 0.02, 0.001
SEEN_REACH_MM, SEEN_SLOPES = 1.5, np.linspace(-0.15, 0.15, 3)
SEEN_SCORE = 0.42
_GLANCE_MM = 3.0


@dataclass(frozen=True, eq=False)
class Placed:
    """A fissure, and for each point of its surface whether the image showed it there."""

    surface: Surface
    seen: np.ndarray

    @classmethod
    def unseen(cls, surface: Surface) -> "Placed":
        return cls(surface, np.zeros(surface.height.shape, bool))


def moved_onto_image(image: LungImage, expected: Surface) -> Placed:
    step_mm = SAMPLE_MM * SAMPLES_PER_CELL
    cells = expected.at(np.arange(expected.rows[0], expected.rows[-1], step_mm), image.columns[::SAMPLES_PER_CELL])
    for search in SEARCHES:
        rows = _rows_in_lung(image, cells, search.reach_mm)
        if rows is None:
            return Placed.unseen(cells)
        band = Band(image, _sampled(image, cells, rows), search.reach_mm)
        cells = cells.raised(_correction(image, cells, band, rows, search))
    assert rows
    band = Band(image, _sampled(image, cells, rows), SEEN_REACH_MM)
    seen = np.zeros(cells.height.shape, bool)
    seen[rows] = _shows_sheet(band)
    return Placed(cells, seen)


def _rows_in_lung(image: LungImage, cells: Surface, reach_mm: float) -> slice | None:
    weights = image.weights(cells, np.arange(-reach_mm, reach_mm, _GLANCE_MM))
    rows = np.flatnonzero(to_array(weights.amax((0, 2))) > 0)
    return slice(rows[0], rows[-1] + 1) if len(rows) else None


def _sampled(image: LungImage, cells: Surface, rows: slice) -> Surface:
    count = (rows.stop - rows.start) * SAMPLES_PER_CELL
    return cells.at(cells.rows[rows.start] + np.arange(count) * SAMPLE_MM, image.columns)


def _correction(image: LungImage, cells: Surface, band: Band, rows: slice, search: Search) -> np.ndarray:
    sheet_weight = min(THIN_MM / image.thickness_mm, 1)
    likeness = band.sheets().mul_(sheet_weight).add_(band.clearings(), alpha=CLEARING_WEIGHT)
    scores = band.best_patches(likeness, search.slopes).clip(min=0)
    moving = search.moving_cost * np.abs(band.offsets_mm) / cells.spread[rows, :, None]
    per_row, per_column = (
        search.slope_cost * (LAYER_MM / (axis[1] - axis[0])) ** 2 for axis in (cells.rows, cells.columns)
    )
    layers = best_layers(scores - moving, (per_row, per_column))
    offsets, weights = np.zeros((2, *cells.height.shape))
    offsets[rows] = band.offsets_mm[layers]
    weights[rows] = np.interp(np.take_along_axis(scores, layers[..., None], 2)[..., 0], TRUSTED_SCORES, (0, 1))
    return thin_plate(offsets, weights, search.stiffness, TENSION, PULL)


def _shows_sheet(band: Band) -> np.ndarray:
    """Judged with the neighbouring cells, and at the lung's rim by those further in."""
    sheet = band.best_patches(band.sheets(), SEEN_SLOPES).max(axis=2)
    weight = band.best_patches(band.weights, np.zeros(1)).mean(axis=2)
    sheet, weight = (ndimage.uniform_filter(each, 3, mode="constant") for each in (sheet, weight))
    return np.asarray(sheet > SEEN_SCORE * np.maximum(weight, 0.05))
