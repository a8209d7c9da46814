"""Painting ground glass and consolidation, as fluid in the air spaces. Numbers are set by eye against real scans."""

import numpy as np

from lungtexture.patterns.classes import CONSOLIDATION, GROUND_GLASS
from lungtexture.simulation import textures
from lungtexture.simulation.canvas import VISIBLE_SHARE, Canvas
from lungtexture.simulation.emphysema import reopen_holes
from lungtexture.simulation.fields import log_uniform, ramp, ridge

DENSE_SHARE = 0.57
"""Vessels disappear once this share of the air is gone, and ground glass becomes consolidation."""
DENSE_OVER_MM = 2.5

# Ground glass. What is given per level is multiplied by its share of fluid.
GLASS_SHARE = (0.11, 0.52)
GLASS_EDGE_MM = (0.7, 4)
GLASS_UNEVENNESS = (0.5, 1.8)
GLASS_AIRWAYS_PER_CM2_PER_LEVEL = (0, 0.7)
CRAZY_PAVING_CHANCE = 0.35
PAVING_SEPTA_PER_LEVEL = (0.3, 1.4)
PAVING_LINES_PER_LEVEL = (0, 0.45)
PAVING_LINES_BASELINE = 0.2
GLASS_BANDS_CHANCE = 0.25
SPECKLE_CHANCE = 0.5
SPECKLE_UNEVENNESS = (0.1, 0.35)
SPECKLE_SCALE_MM = (1.3, 3)
SPARED_HOLES_CHANCE = 0.15

# Consolidation, and the halo of ground glass around it
CONSOLIDATION_SHARE = (0.6, 1.3)
CONSOLIDATION_UNEVENNESS = (0.6, 1.8)
CONSOLIDATION_EDGE_MM = (0.6, 2.2)
CONSOLIDATION_AIRWAYS_PER_CM2 = (0.03, 0.4)
HALO_CHANCE = 0.6
HALO_MM = (3, 9)
HALO_EDGE_UNEVENNESS = 0.4
HALO_EDGE_SCALE_MM = 12
HALO_GAIN = 4
HALO_CUT = 0.6
HALO_SHARE = (0.16, 0.42)
HALO_UNEVENNESS = 1.4
HALO_BANDS_CHANCE = 0.4

# The outline
RESHAPED_CHANCE = 0.6
LOBULAR_CHANCE = 0.3
"""A part of RESHAPED_CHANCE. The rest is frayed."""
RESHAPING_MM = (2, 5)
FAINTEST_RESHAPED = 0.05
FRAYING_UNEVENNESS = 0.25
FRAYING_SCALE_MM = 7
OUTLINE_GAIN = (0.75, 1.1)

# Bands
BAND_SCALE_MM = (14, 32)
BAND_RELATIVE_WIDTH = (0.12, 0.4)
BAND_BLUR_MM = 0.7
BAND_SHARE = 0.6
BAND_UNEVENNESS = 0.35
BAND_FADING_SCALE_MM = 12

# The fluid, and what stays open or swells in it
FLUID_HU = (10, 70)
BRONCHUS_RADIUS_MM = (0.6, 1.7)
BRONCHI_BELOW_PLEURA_MM = 3
CUFF_MM = 1
CUFF_GAIN = (0, 1.5)
FULL_CUFFS_FROM_SHARE = 0.25


def paint_ground_glass(canvas: Canvas, region: np.ndarray) -> None:
    rng = canvas.rng
    level = log_uniform(rng, *GLASS_SHARE)
    region = _reshaped(canvas, region)
    edge = canvas.feathered(region, log_uniform(rng, *GLASS_EDGE_MM))
    share = canvas.mottled(level, rng.uniform(*GLASS_UNEVENNESS))
    if rng.random() < CRAZY_PAVING_CHANCE:
        _add_crazy_paving(canvas, share, level, edge > VISIBLE_SHARE)
    if rng.random() < GLASS_BANDS_CHANCE:
        share = np.maximum(share, _bands(canvas))
    if rng.random() < SPECKLE_CHANCE:
        share *= canvas.speckle(SPECKLE_UNEVENNESS, SPECKLE_SCALE_MM)
    airways_per_cm2 = level * rng.uniform(*GLASS_AIRWAYS_PER_CM2_PER_LEVEL)
    _fill_air_spaces(canvas, region, share * edge, airways_per_cm2)
    if rng.random() < SPARED_HOLES_CHANCE:
        reopen_holes(canvas, region)


def paint_consolidation(canvas: Canvas, region: np.ndarray) -> None:
    rng = canvas.rng
    region = _reshaped(canvas, region)
    share = canvas.mottled(rng.uniform(*CONSOLIDATION_SHARE), rng.uniform(*CONSOLIDATION_UNEVENNESS))
    share *= canvas.feathered(region, log_uniform(rng, *CONSOLIDATION_EDGE_MM))
    if rng.random() < HALO_CHANCE:
        halo = _halo(canvas, region)
        haze = canvas.mottled(rng.uniform(*HALO_SHARE), HALO_UNEVENNESS)
        if rng.random() < HALO_BANDS_CHANCE:
            haze = np.maximum(haze, _bands(canvas))
        share = np.maximum(share, halo * haze)
        region = region | ((halo > 0.5) & canvas.lungs)
    _fill_air_spaces(canvas, region, share, rng.uniform(*CONSOLIDATION_AIRWAYS_PER_CM2))


def _add_crazy_paving(canvas: Canvas, share: np.ndarray, level: float, reach: np.ndarray) -> None:
    septal_share = level * canvas.rng.uniform(*PAVING_SEPTA_PER_LEVEL)
    share += septal_share * canvas.texture(textures.septa, reach)
    line_share = level * canvas.rng.uniform(*PAVING_LINES_PER_LEVEL)
    share += line_share * (canvas.texture(textures.reticulation, reach) - PAVING_LINES_BASELINE)


def _halo(canvas: Canvas, region: np.ndarray) -> np.ndarray:
    soft = canvas.feathered(region, canvas.rng.uniform(*HALO_MM))
    soft *= 1 + HALO_EDGE_UNEVENNESS * canvas.rough(HALO_EDGE_SCALE_MM)
    return np.where(canvas.painted == 0, ramp(HALO_GAIN * soft, HALO_CUT), 0)


def _reshaped(canvas: Canvas, region: np.ndarray) -> np.ndarray:
    """Sometimes an opacity stops at the septa and spares whole lobules, or has a frayed edge."""
    rng = canvas.rng
    draw = rng.random()
    if draw > RESHAPED_CHANCE:
        return region
    soft = canvas.feathered(region, rng.uniform(*RESHAPING_MM))
    near = (soft > FAINTEST_RESHAPED) & canvas.lungs & (canvas.painted == 0)
    if draw < LOBULAR_CHANCE:
        threshold = canvas.texture(textures.lobules, near)
    else:
        threshold = 0.5 + FRAYING_UNEVENNESS * canvas.rough(FRAYING_SCALE_MM)
    return np.asarray(near & (soft * rng.uniform(*OUTLINE_GAIN) > threshold))


def _bands(canvas: Canvas) -> np.ndarray:
    """Coarse, curved strands of dense lung, as in organising pneumonia and atelectasis."""
    rng = canvas.rng
    course = canvas.rough(rng.uniform(*BAND_SCALE_MM))
    strands = ridge(course / rng.uniform(*BAND_RELATIVE_WIDTH))
    share = BAND_SHARE + BAND_UNEVENNESS * canvas.smooth(BAND_FADING_SCALE_MM)
    return np.asarray(canvas.blur(strands, BAND_BLUR_MM) * np.clip(share, 0, 1))


def _fill_air_spaces(canvas: Canvas, region: np.ndarray, share: np.ndarray, airways_per_cm2: float) -> None:
    """Fluid replaces air. Vessels stay as dense as they were and may swell, and the bronchi stay open."""
    rng = canvas.rng
    share = np.minimum(share, 1)
    dense = canvas.blur(share, DENSE_OVER_MM) > DENSE_SHARE * canvas.blur(canvas.envelope, DENSE_OVER_MM)
    canvas.painted[region] = np.where(dense[region], CONSOLIDATION.value, GROUND_GLASS.value)

    bronchi = canvas.airways(region, airways_per_cm2, rng.uniform(*BRONCHUS_RADIUS_MM))
    bronchi[canvas.depth_mm <= BRONCHI_BELOW_PLEURA_MM] = 0
    bundles = np.maximum(canvas.vessels, bronchi)
    cuffs = canvas.blur(bundles, CUFF_MM) * rng.uniform(*CUFF_GAIN)
    cuffs = cuffs * np.minimum(share / FULL_CUFFS_FROM_SHARE, 1)
    share = np.minimum(share + cuffs * (1 - share), 1)
    fluid_hu = np.maximum(canvas.hu, rng.uniform(*FLUID_HU))
    canvas.replace(share * (1 - bronchi), fluid_hu)
