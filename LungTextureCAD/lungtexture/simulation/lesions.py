"""Lung that no longer looks like lung, and must stay in the outline all the same. Numbers are set by eye."""

import numpy as np

from lungtexture.patterns.classes import CONSOLIDATION, EMPHYSEMA
from lungtexture.simulation.canvas import AIR_HU, Canvas
from lungtexture.simulation.fields import log_uniform, ridge

BULLA_RADIUS_MM = (7, 60)
BULLA_LUMPINESS = (0, 0.12)
BULLA_WALL_MM = 0.5
BULLA_WALL_SHARE = 0.15
BULLA_WALL_SHARE_SPREAD = 0.2
BULLA_AIR_ERROR_HU = (-30, 25)

MASS_RADIUS_MM = (9, 45)
MASS_LUMPINESS = (0.03, 0.18)

POSTERIOR_COLLAPSE_CHANCE = 0.7
POSTERIOR_SPREAD_RADIANS = 0.5
BULGE_PER_MM = 0.001
BULGE_SPREAD_PER_MM = 0.003
FISSURE_RIPPLE_MM = (0, 3)
FISSURE_SCALE_MM = 40
AERATED_SHARE = (0.35, 0.85)

AIRLESS_HU = (25, 80)
AIRLESS_UNEVENNESS_HU = (0, 12)
AIRLESS_SCALE_MM = 14
AIRLESS_EDGE_MM = (0.5, 1.3)


def bulla(canvas: Canvas, side: np.ndarray) -> None:
    """Pure air, with or without a hairline wall."""
    rng = canvas.rng
    depth_mm = _depth_in_ball(canvas, side, log_uniform(rng, *BULLA_RADIUS_MM), rng.uniform(*BULLA_LUMPINESS))
    inside = side & (depth_mm > 0)
    wall = np.where(side, canvas.scanned(ridge(depth_mm)), 0)
    wall_share = max(rng.normal(BULLA_WALL_SHARE, BULLA_WALL_SHARE_SPREAD), 0)
    canvas.add_tissue(wall * wall_share)
    air = canvas.scanned(inside & (depth_mm > BULLA_WALL_MM))
    canvas.replace(air, AIR_HU + rng.uniform(*BULLA_AIR_ERROR_HU))
    canvas.painted[inside] = EMPHYSEMA.value


def mass(canvas: Canvas, side: np.ndarray) -> None:
    """A lobulated ball of soft tissue, which may lie against the pleura."""
    rng = canvas.rng
    depth_mm = _depth_in_ball(canvas, side, log_uniform(rng, *MASS_RADIUS_MM), rng.uniform(*MASS_LUMPINESS))
    _fill(canvas, side & (depth_mm > 0))


def collapse(canvas: Canvas, side: np.ndarray) -> None:
    """Airless lung without bronchi, behind a straight or bulging fissure. An effusion's edge is hollow instead."""
    rng = canvas.rng
    _, y, x = canvas.position_mm
    if rng.random() < POSTERIOR_COLLAPSE_CHANCE:
        heading = rng.normal(0, POSTERIOR_SPREAD_RADIANS)
    else:
        heading = rng.uniform(-np.pi, np.pi)
    ahead = np.broadcast_to(y * np.cos(heading) + x * np.sin(heading), side.shape)
    across = np.broadcast_to(x * np.cos(heading) - y * np.sin(heading), side.shape)
    curvature = max(rng.normal(BULGE_PER_MM, BULGE_SPREAD_PER_MM), 0)
    bulge = curvature * (across - across[side].mean()) ** 2
    score = ahead - bulge + rng.uniform(*FISSURE_RIPPLE_MM) * canvas.rough(FISSURE_SCALE_MM)
    fissure = np.quantile(score[side], rng.uniform(*AERATED_SHARE))
    _fill(canvas, side & (score > fissure))


def _fill(canvas: Canvas, region: np.ndarray) -> None:
    rng = canvas.rng
    hu = rng.uniform(*AIRLESS_HU) + rng.uniform(*AIRLESS_UNEVENNESS_HU) * canvas.smooth(AIRLESS_SCALE_MM)
    canvas.replace(canvas.feathered(region, rng.uniform(*AIRLESS_EDGE_MM)), hu)
    canvas.painted[region] = CONSOLIDATION.value


def _depth_in_ball(canvas: Canvas, side: np.ndarray, radius_mm: float, lumpiness: float) -> np.ndarray:
    """Millimetres inside a lumpy ball around a random point of one lung; negative outside it."""
    centre = canvas.rng.choice(np.argwhere(side)) * canvas.spacing
    surface_mm = radius_mm * (1 + lumpiness * canvas.rough(radius_mm))
    return np.asarray(surface_mm - canvas.distance_mm(centre))
