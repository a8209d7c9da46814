"""Painting emphysema: paraseptal, panlobular or centrilobular. Numbers are set by eye against real scans."""

import numpy as np

from lungtexture.patterns.classes import EMPHYSEMA
from lungtexture.simulation import textures
from lungtexture.simulation.canvas import AIR_HU, VISIBLE_SHARE, Canvas
from lungtexture.simulation.destruction import destroyed_lung, wide_enough
from lungtexture.simulation.fields import ramp

DESTROYED_SHARE = 0.55
EDGE_MM = (1, 4)
PLEURA_MM = 1
AIR_ERROR_HU = (-10, 25)
WATER_ABOVE_AIR_HU = 1000
VESSEL_BLUR_MM = 0.7
VESSELS_FROM_HU = -760
VESSEL_RAMP_HU = (200, 500)

PARASEPTAL_CHANCE = 0.7
"""In a region of which RIND_QUANTILE lies within RIND_MM of the pleura."""
RIND_QUANTILE = 0.9
RIND_MM = 14
PARASEPTAL_EDGE_MM = 0.7
PARASEPTAL_WALL_SHARE = (0.1, 0.5)

PANLOBULAR_CHANCE = 0.25
PANLOBULAR_LOST_SHARE = (0.65, 0.95)
PANLOBULAR_WALL_SHARE = (0, 0.12)

LARGE_HOLES_CHANCE = 0.6
LOST_SHARE_BETWEEN_HOLES = (0, 0.3)

# Mild emphysema
MILD_LOST_SHARE = (0.7, 1)
MILD_HOLE_SHARE = 0.45

# Holes within an opacity
REOPENED_SCALE_MM = 45
REOPENED_BIAS = (0, 1.2)
REOPENED_BELOW_PLEURA_MM = 5
REOPENED_GAIN = 2
REOPENED_ABOVE_AIR_HU = (0, 90)


def paint_emphysema(canvas: Canvas, region: np.ndarray) -> None:
    """`lost` is the share of the lung that gives way, and `walls` the share of tissue in what takes its place."""
    rng = canvas.rng
    under_pleura = ramp(canvas.depth_mm, PLEURA_MM)
    edge = canvas.feathered(region, rng.uniform(*EDGE_MM)) * under_pleura
    reach = edge > VISIBLE_SHARE
    vessels = _vessels(canvas)
    is_rind = np.quantile(canvas.depth_mm[region], RIND_QUANTILE) < RIND_MM
    if is_rind and rng.random() < PARASEPTAL_CHANCE:
        lost = canvas.feathered(region, PARASEPTAL_EDGE_MM) * under_pleura
        walls = rng.uniform(*PARASEPTAL_WALL_SHARE) * canvas.texture(textures.septa, reach)
    elif rng.random() < PANLOBULAR_CHANCE:
        lost = edge * canvas.mottled(rng.uniform(*PANLOBULAR_LOST_SHARE))
        walls = rng.uniform(*PANLOBULAR_WALL_SHARE) * canvas.texture(textures.septa, reach)
    else:
        holes = _centrilobular_holes(canvas, reach)
        lost = edge * (holes + rng.uniform(*LOST_SHARE_BETWEEN_HOLES) * (1 - holes))
        walls = np.zeros_like(holes)
    air_hu = AIR_HU + rng.uniform(*AIR_ERROR_HU)
    canvas.replace(lost * (1 - vessels), air_hu + WATER_ABOVE_AIR_HU * walls)
    destroyed = (lost > DESTROYED_SHARE) | destroyed_lung(canvas.hu, canvas.lungs, canvas.spacing)
    canvas.painted[region & destroyed] = EMPHYSEMA.value


def paint_mild_emphysema(canvas: Canvas, region: np.ndarray) -> None:
    """A few small holes, some of which still hold tissue. The lung between them stays as it is."""
    rng = canvas.rng
    holes = canvas.texture(textures.lone_holes, region) * ramp(canvas.depth_mm, PLEURA_MM)
    holes *= 1 - _vessels(canvas)
    canvas.replace(holes * rng.uniform(*MILD_LOST_SHARE), AIR_HU + rng.uniform(*AIR_ERROR_HU))
    canvas.painted[wide_enough(holes > MILD_HOLE_SHARE, canvas.spacing)] = EMPHYSEMA.value


def reopen_holes(canvas: Canvas, region: np.ndarray) -> None:
    """Pneumonia spares the holes of emphysema. They mimic honeycombing, but lie deep and lack walls."""
    rng = canvas.rng
    patches = np.clip(canvas.smooth(REOPENED_SCALE_MM) + rng.uniform(*REOPENED_BIAS), 0, 1)
    deep = ramp(canvas.depth_mm / REOPENED_BELOW_PLEURA_MM, 1)
    strength = np.where(region, patches * deep, 0)
    holes = _centrilobular_holes(canvas, strength > VISIBLE_SHARE)
    holes *= np.clip(REOPENED_GAIN * strength, 0, 1)
    canvas.replace(holes, AIR_HU + rng.uniform(*REOPENED_ABOVE_AIR_HU))
    canvas.painted[region & (holes > DESTROYED_SHARE)] = EMPHYSEMA.value


def _vessels(canvas: Canvas) -> np.ndarray:
    """They outlast the lung around them."""
    return ramp(canvas.blur(canvas.hu, VESSEL_BLUR_MM), VESSELS_FROM_HU, canvas.rng.uniform(*VESSEL_RAMP_HU))


def _centrilobular_holes(canvas: Canvas, reach: np.ndarray) -> np.ndarray:
    large = canvas.rng.random() < LARGE_HOLES_CHANCE
    return canvas.texture(textures.holes if large else textures.specks, reach)
