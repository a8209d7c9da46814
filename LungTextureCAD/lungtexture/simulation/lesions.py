"""Lung that no longer looks like lung, and must stay in the outline all the same."""

import numpy as np

from lungtexture.patterns.classes import CONSOLIDATION, EMPHYSEMA
from lungtexture.simulation.canvas import AIR_HU, TISSUE_HU, Canvas
from lungtexture.simulation.fields import log_uniform


def bulla(canvas: Canvas, side: np.ndarray) -> None:
    """Pure air of up to 12 cm, with or without a hairline wall."""
    rng = canvas.rng
    depth_mm = _depth_in_ball(canvas, side, log_uniform(rng, 7, 60), rng.uniform(0, 0.12))
    inside = side & (depth_mm > 0)
    wall = canvas.scanned(np.exp(-np.minimum(depth_mm**2, 20))) * side
    canvas.replace(wall * max(rng.normal(0.15, 0.2), 0), np.maximum(canvas.hu, TISSUE_HU))
    canvas.replace(canvas.scanned(inside & (depth_mm > 0.5)), AIR_HU + rng.uniform(-30, 25))
    canvas.painted[inside] = EMPHYSEMA.value


def mass(canvas: Canvas, side: np.ndarray) -> None:
    """A lobulated ball of soft tissue of up to 9 cm, which may lie against the pleura."""
    rng = canvas.rng
    _fill(canvas, side & (_depth_in_ball(canvas, side, log_uniform(rng, 9, 45), rng.uniform(0.03, 0.18)) > 0))


def collapse(canvas: Canvas, side: np.ndarray) -> None:
    """Airless lung without bronchi, behind a straight or bulging fissure. An effusion's edge is hollow instead."""
    rng = canvas.rng
    _, y, x = canvas.position_mm
    heading = rng.normal(0, 0.5) if rng.random() < 0.7 else rng.uniform(-np.pi, np.pi)
    ahead = np.broadcast_to(y * np.cos(heading) + x * np.sin(heading), side.shape)
    across = np.broadcast_to(x * np.cos(heading) - y * np.sin(heading), side.shape)
    bulge = max(rng.normal(0.001, 0.003), 0) * (across - across[side].mean()) ** 2
    score = ahead - bulge + rng.uniform(0, 3) * canvas.rough(40)
    _fill(canvas, side & (score > np.quantile(score[side], rng.uniform(0.35, 0.85))))


def _fill(canvas: Canvas, region: np.ndarray) -> None:
    rng = canvas.rng
    tissue = rng.uniform(25, 80) + rng.uniform(0, 12) * canvas.smooth(14)
    canvas.replace(canvas.feathered(region, rng.uniform(0.5, 1.3)), tissue)
    canvas.painted[region] = CONSOLIDATION.value


def _depth_in_ball(canvas: Canvas, side: np.ndarray, radius_mm: float, lumpiness: float) -> np.ndarray:
    """Millimetres inside a lumpy ball around a random point of one lung; negative outside it."""
    centre = canvas.rng.choice(np.argwhere(side)) * canvas.spacing
    z, y, x = (axis - at for axis, at in zip(canvas.position_mm, centre, strict=True))
    return np.asarray(radius_mm * (1 + lumpiness * canvas.rough(radius_mm)) - np.sqrt(z * z + y * y + x * x))
