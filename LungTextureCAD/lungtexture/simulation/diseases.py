"""The five abnormal patterns: where each tends to lie, and who paints it. Numbers are set by eye against real scans.

Each voxel gets a score, of random patches and of pulls towards a part of the lung, and the highest are diseased.
An extent is the share of the free lung that is taken; above 1 it is all.
"""

import numpy as np

from lungtexture.patterns.classes import CONSOLIDATION, EMPHYSEMA, FIBROSIS, GROUND_GLASS, MICRONODULES, Pattern
from lungtexture.simulation.canvas import Canvas
from lungtexture.simulation.emphysema import paint_emphysema
from lungtexture.simulation.fibrosis import paint_fibrosis
from lungtexture.simulation.fields import log_uniform
from lungtexture.simulation.micronodules import paint_micronodules
from lungtexture.simulation.opacities import paint_consolidation, paint_ground_glass

RIND_MM = (8, 25)

FIBROSIS_SCALE_MM = (20, 60)
FIBROSIS_PLEURAL_PULL = (1, 8)
FIBROSIS_POSTERIOR_PULL = (0, 5)
FIBROSIS_BASAL_PULL = 3
FIBROSIS_OUTWARD_PULL = (0, 10)
FIBROSIS_EXTENT = (0.08, 0.95)

MICRONODULE_SCALE_MM = (45, 120)
MICRONODULE_EXTENT = (0.15, 1.4)

EMPHYSEMA_SCALE_MM = (25, 90)
EMPHYSEMA_APICAL_PULL = 2
EMPHYSEMA_PLEURAL_CHANCE = 0.25
EMPHYSEMA_PLEURAL_PULL = 8
EMPHYSEMA_EXTENT = (0.1, 1.3)

OPACITY_SCALE_MM = (12, 70)
OPACITY_PLEURAL_PULL = (-1, 4)
OPACITY_POSTERIOR_PULL = (-1, 5)
OPACITY_EXTENTS = {GROUND_GLASS: (0.015, 0.9), CONSOLIDATION: (0.015, 0.65)}

_PAINTERS = {
    EMPHYSEMA: paint_emphysema,
    GROUND_GLASS: paint_ground_glass,
    FIBROSIS: paint_fibrosis,
    MICRONODULES: paint_micronodules,
    CONSOLIDATION: paint_consolidation,
}


def paint(canvas: Canvas, pattern: Pattern, region: np.ndarray) -> None:
    """Paint a pattern into a region of the lungs, with a random subtype and severity."""
    if region.any():
        _PAINTERS[pattern](canvas, region)


def usual_region(canvas: Canvas, pattern: Pattern, free: np.ndarray) -> np.ndarray:
    """A random part of the `free` lung, distributed as the pattern usually is."""
    rng = canvas.rng
    superior, posterior, left = (axis / max(float(axis.max()), 1) for axis in canvas.position_mm)
    rind = np.exp(-canvas.depth_mm / rng.uniform(*RIND_MM))
    if pattern is FIBROSIS:
        score = canvas.rough(rng.uniform(*FIBROSIS_SCALE_MM))
        score += rng.uniform(*FIBROSIS_PLEURAL_PULL) * rind
        score += rng.uniform(*FIBROSIS_POSTERIOR_PULL) * posterior
        score -= FIBROSIS_BASAL_PULL * superior
        score += rng.uniform(*FIBROSIS_OUTWARD_PULL) * np.hypot(left - 0.5, posterior - 0.5)
        extent = log_uniform(rng, *FIBROSIS_EXTENT)
    elif pattern is MICRONODULES:
        score = canvas.smooth(rng.uniform(*MICRONODULE_SCALE_MM)) + superior
        extent = rng.uniform(*MICRONODULE_EXTENT)
    elif pattern is EMPHYSEMA:
        score = canvas.rough(rng.uniform(*EMPHYSEMA_SCALE_MM))
        score += EMPHYSEMA_APICAL_PULL * superior
        if rng.random() < EMPHYSEMA_PLEURAL_CHANCE:
            score += EMPHYSEMA_PLEURAL_PULL * rind
        extent = log_uniform(rng, *EMPHYSEMA_EXTENT)
    else:
        score = canvas.rough(log_uniform(rng, *OPACITY_SCALE_MM))
        score += rng.uniform(*OPACITY_PLEURAL_PULL) * rind
        score += rng.uniform(*OPACITY_POSTERIOR_PULL) * posterior
        extent = log_uniform(rng, *OPACITY_EXTENTS[pattern])
    lowest = np.quantile(score[free], max(1 - extent, 0))
    return np.asarray(free & (score >= lowest))
