"""A nodule's place in two scans, to be seen side by side."""

import numpy as np

from lungtexture.follow_up.changes import NoduleChange
from lungtexture.nodules.cube import HU_WINDOW, windowed
from lungtexture.nodules.planes import PICTURE_PIXELS
from lungtexture.nodules.result import Point
from lungtexture.scan.crops import crop_around, values_at
from lungtexture.scan.scan import Scan

SCALE_BAR_MM = 10

_NARROWEST_MM = 40.0
_WIDTH_IN_DIAMETERS = 2.0
_BAR_MARGIN, _BAR_THICKNESS = 10, 4
_BAR_COLOUR = (255, 220, 0)


def change_pictures(prior: Scan, scan: Scan, row: NoduleChange) -> tuple[np.ndarray, np.ndarray]:
    """The prior's axial plane and the scan's as RGB, at one scale and without outlines, which would lead the eye."""
    largest_mm = max((size.diameter_mm or 0 for size in (row.size, row.prior_size) if size), default=0)
    width_mm = max(_NARROWEST_MM, _WIDTH_IN_DIAMETERS * largest_mm)
    return _axial(prior, row.prior_point, width_mm), _axial(scan, row.point, width_mm)


def _axial(scan: Scan, centre: Point, width_mm: float) -> np.ndarray:
    steps = ((np.arange(PICTURE_PIXELS) + 0.5) / PICTURE_PIXELS - 0.5) * width_mm
    points = centre + np.stack([*np.meshgrid(steps, steps), np.zeros((PICTURE_PIXELS, PICTURE_PIXELS))], axis=-1)
    hu = values_at(crop_around(scan, centre, width_mm / 2), points, HU_WINDOW[0])
    picture = np.repeat((windowed(hu) * 255).astype(np.uint8)[..., None], 3, axis=-1)
    bar = round(SCALE_BAR_MM / width_mm * PICTURE_PIXELS)
    picture[-_BAR_MARGIN - _BAR_THICKNESS : -_BAR_MARGIN, _BAR_MARGIN : _BAR_MARGIN + bar] = _BAR_COLOUR
    return picture
