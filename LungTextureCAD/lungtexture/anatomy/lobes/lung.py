"""One lung's fissures, and how much of each the image showed."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lungtexture.anatomy.lobes import settings
from lungtexture.anatomy.lobes.band import LungImage
from lungtexture.anatomy.lobes.fissures import Placed, ending_at, moved_onto_image
from lungtexture.anatomy.lobes.outline import Outline
from lungtexture.anatomy.lobes.result import HORIZONTAL, LEAST_SEEN_PERCENT, LEFT_OBLIQUE, RIGHT_OBLIQUE, Fissure
from lungtexture.anatomy.lobes.surface import Surface, tilted_axes

OBLIQUE_TILT_DEGREES, HORIZONTAL_TILT_DEGREES = 50.0, 5.0
"""Each fissure is looked for along about its usual normal. Swept: 7 degrees either way do not matter."""
PLAIN_CLEARING, FAINT_CLEARING = 0.6, 0.4
"""Of the oblique fissures in 30 series, most have the former. Of those not seen, two that lay beside the true one have
0.33 at most, and the others 0.47 or more."""


@dataclass(frozen=True, eq=False)
class Found:
    """A fissure within its lung. `unseen` has (z, y, x) points in mm, away from all that was seen."""

    surface: Surface
    seen_percent: float
    clearing: float
    unseen: np.ndarray

    @property
    def is_seen(self) -> bool:
        return self.seen_percent >= LEAST_SEEN_PERCENT

    @property
    def is_traced(self) -> bool:
        """The image shows it, or at least the layer without vessels that it lies in."""
        return self.is_seen or self.clearing >= PLAIN_CLEARING

    @property
    def is_traceless(self) -> bool:
        return not self.is_traced and self.clearing < FAINT_CLEARING


@dataclass(frozen=True, eq=False)
class DividedLung:
    outline: Outline
    fissures: dict[Fissure, Found]

    @property
    def oblique(self) -> Found:
        return self.fissures[LEFT_OBLIQUE if self.outline.is_left else RIGHT_OBLIQUE]


def divided_lung(outline: Outline, expected: dict[str, Surface], image: LungImage | None) -> DividedLung:
    """Without an image, the fissures stay where they are expected."""
    oblique = _found(outline, outline.mask, _placed(expected[settings.OBLIQUE], OBLIQUE_TILT_DEGREES, image))
    if outline.is_left:
        return DividedLung(outline, {LEFT_OBLIQUE: oblique})
    clearance_mm = oblique.surface.clearance(*outline.grid_mm)
    placed = _placed(expected[settings.HORIZONTAL], HORIZONTAL_TILT_DEGREES, image and image.above(clearance_mm))
    if image:
        placed = ending_at(placed, oblique.surface)
    horizontal = _found(outline, outline.mask & (clearance_mm > 0), placed)
    return DividedLung(outline, {RIGHT_OBLIQUE: oblique, HORIZONTAL: horizontal})


def _placed(expected: Surface, tilt_degrees: float, image: LungImage | None) -> Placed:
    surface = expected.over(tilted_axes(tilt_degrees))
    return moved_onto_image(image, surface) if image else Placed.unseen(surface)


def _found(outline: Outline, lung: np.ndarray, placed: Placed) -> Found:
    points = placed.surface.points()
    indices = np.moveaxis((points - outline.start_mm) / outline.step_mm, -1, 0)
    within = ndimage.map_coordinates(lung, indices, order=0, mode="grid-constant")
    percent = round(100 * float(placed.seen[within].mean()), 1) if within.any() else 0.0
    sure = ndimage.binary_dilation(placed.seen) & (percent >= LEAST_SEEN_PERCENT)
    return Found(placed.surface, percent, placed.clearing, points[ndimage.binary_dilation(within) & ~sure])
