"""Painting fibrosis: reticulation with or without haze, dilated airways, and honeycombing.

Numbers are set by eye against real scans and published figures.
"""

import numpy as np

from lungtexture.patterns.classes import FIBROSIS
from lungtexture.simulation import textures
from lungtexture.simulation.canvas import AIR_HU, TISSUE_HU, VISIBLE_SHARE, Canvas
from lungtexture.simulation.fields import log_uniform, ramp

# The strength of the disease, by which all else is multiplied
FAINTEST_STRENGTH = 0.4
"""Where the disease fades below this, the lung still counts as normal."""
EDGE_MM = (1, 4)
PATCHY_CHANCE = 0.6
PATCH_STRENGTH = 0.9
PATCH_UNEVENNESS = (0.2, 0.45)
PATCH_SCALE_MM = (9, 22)
PATCH_STRENGTH_LIMITS = (0.1, 1.2)
SUBPLEURAL_EXCESS = (0, 0.5)
SUBPLEURAL_MM = 6

# Haze
HAZY_CHANCE = 0.45
HAZE_SHARE = (0.09, 0.3)
FAINT_HAZE_SHARE = (0.005, 0.06)
HAZE_UNEVENNESS = (0.8, 1.6)
SPECKLE_UNEVENNESS = (0.1, 0.4)
SPECKLE_SCALE_MM = (1.3, 3)

# The net of lines
NET_MIX = {textures.reticulation: 0.7, textures.strands: 0.6, textures.septa: 0.35}
"""The concentrations of a Dirichlet distribution."""
NET_HAZE_MM = 3
NET_HAZE_REMOVED = (0.2, 0.8)
NET_UNEVENNESS = (0.1, 0.4)
NET_SCALE_MM = (2, 7)
NET_CONTRAST = (0.075, 0.16)
"""The standard deviation of the share of a thin slice's voxels that the lines fill, as in published figures."""
THIN_SLICE_MM = 1.25
CONTRAST_FADING_POWER = 0.4
LEAST_TILE_CONTRAST = 0.02
DENSEST_NET_SHARE = 0.9
CUFF_MM = 0.7
CUFF_SCALE_MM = 2.5
CUFF_PEAK = 1.5
CUFF_GAIN = (0, 0.7)

# Traction bronchiolectasis. An amount of 1 reaches most of the fibrosis.
BRONCHIOLE_AMOUNT = 0.2
HAZY_BRONCHIOLE_AMOUNT = 1.2
BRONCHIOLE_AMOUNT_SPREAD = 0.5
MOST_BRONCHIOLE_AMOUNT = 1.3
BRONCHIOLE_UNEVENNESS = 0.5
BRONCHIOLE_SCALE_MM = 18
BRONCHIOLES_FROM_STRENGTH = 0.3
BRONCHIOLE_RAMP_STRENGTH = 0.5
BRONCHIOLES_BELOW_PLEURA_MM = 0.5
BRONCHIOLE_WALL_MM = 1.0
BRONCHIOLE_WALL_GAIN = (0.3, 1.2)
DENSEST_BRONCHIOLE_WALL = 0.5
BRONCHIOLE_LUMEN_GAIN = (0.8, 1.3)

# Traction bronchiectasis
BRONCHI_PER_CM2 = (0, 0.22)
BRONCHUS_RADIUS_MM = (0.8, 1.8)
BRONCHI_BELOW_PLEURA_MM = 2
BRONCHUS_WALL_MM = 1.1
BRONCHUS_WALL_GAIN = 1.6
DENSEST_BRONCHUS_WALL = 0.7
BRONCHUS_LUMEN_GAIN = 1.15

# The teeth of an irregular pleura
TOOTH_SCALE_MM = (1.8, 4)
TOOTH_HEIGHT_MM = (0.8, 1.8)
PLEURAL_THICKENING_MM = (-0.5, 1.6)
TOOTH_SHARE = (0.4, 0.9)

# Honeycombing
HONEYCOMB_CHANCE = 0.45
HONEYCOMB_DEPTH_MM = (8, 80)
HONEYCOMB_DEPTH_UNEVENNESS = 0.4
HONEYCOMB_DEPTH_SCALE_MM = 25
HONEYCOMB_PATCH_SCALE_MM = 45
HONEYCOMB_PATCH_THRESHOLD = (-2, 0.3)
HONEYCOMB_EDGE_MM = 1.2
HONEYCOMB_SHARE = (0.8, 1)
WALL_UNEVENNESS = (0.1, 0.35)
WALL_SCALE_MM = 5
WALL_SHARE = (0.36, 1.05)
PLEURAL_WALL_MM = 0.9
CYST_CONTENT_SHARE = (0, 0.12)
CYST_CONTENT_UNEVENNESS = 0.8
CYST_CONTENT_SCALE_MM = 6

# Roughened lung beside the fibrosis
ROUGH_EDGE_MM = 3
ROUGH_STRENGTH = (0.2, 0.75)
ROUGH_UNEVENNESS = 0.15
ROUGH_SCALE_MM = 20


def paint_fibrosis(canvas: Canvas, region: np.ndarray, honeycomb_chance: float = HONEYCOMB_CHANCE) -> None:
    rng = canvas.rng
    strength = _strength(canvas, region)
    hazy = rng.random() < HAZY_CHANCE
    haze = _haze(canvas, hazy)
    net = _net(canvas, strength > VISIBLE_SHARE)
    canvas.add_tissue(strength * (haze + net * (1 - haze)))
    _dilate_bronchioles(canvas, strength, hazy)
    _roughen_pleura(canvas, strength)
    painted = region & (strength > FAINTEST_STRENGTH)
    if rng.random() < honeycomb_chance:
        _honeycomb(canvas, painted)
    _dilate_bronchi(canvas, region, strength)
    canvas.painted[painted] = FIBROSIS.value


def roughen(canvas: Canvas, region: np.ndarray) -> None:
    """The faint dots and dashes of the lung between patches of fibrosis, which are no micronodules. Paints no label."""
    level = canvas.rng.uniform(*ROUGH_STRENGTH) + ROUGH_UNEVENNESS * canvas.rough(ROUGH_SCALE_MM)
    strength = canvas.feathered(region, ROUGH_EDGE_MM) * np.clip(level, 0, 1)
    canvas.add_tissue(strength * _net(canvas, strength > VISIBLE_SHARE))


def _strength(canvas: Canvas, region: np.ndarray) -> np.ndarray:
    """From 0 to about 1. Usual interstitial pneumonia spares some lobules and is worst under the pleura."""
    rng = canvas.rng
    strength = canvas.feathered(region, log_uniform(rng, *EDGE_MM))
    if rng.random() < PATCHY_CHANCE:
        patches = rng.uniform(*PATCH_UNEVENNESS) * canvas.rough(rng.uniform(*PATCH_SCALE_MM))
        strength *= np.clip(PATCH_STRENGTH + patches, *PATCH_STRENGTH_LIMITS)
    excess = rng.uniform(*SUBPLEURAL_EXCESS) * np.exp(-canvas.depth_mm / SUBPLEURAL_MM)
    return np.asarray(strength * (1 + excess))


def _haze(canvas: Canvas, hazy: bool) -> np.ndarray:
    level = canvas.rng.uniform(*(HAZE_SHARE if hazy else FAINT_HAZE_SHARE))
    haze = canvas.mottled(level, canvas.rng.uniform(*HAZE_UNEVENNESS))
    haze *= canvas.speckle(SPECKLE_UNEVENNESS, SPECKLE_SCALE_MM)
    return haze


def _net(canvas: Canvas, reach: np.ndarray) -> np.ndarray:
    """Lines inside and between lobules. Finer than the scanner resolves, they show as a grain of dots and dashes."""
    rng = canvas.rng
    net = np.zeros(reach.shape)
    for lines, weight in zip(NET_MIX, rng.dirichlet(list(NET_MIX.values())), strict=True):
        net += weight * canvas.texture(lines, reach)
    # The finest lines merge into a haze. Taking most of that out leaves dark lung between those that show.
    merged = rng.uniform(*NET_HAZE_REMOVED) * canvas.blur(net, NET_HAZE_MM)
    net = np.maximum(net - merged, 0)
    net *= np.exp(rng.uniform(*NET_UNEVENNESS) * canvas.smooth(rng.uniform(*NET_SCALE_MM)))

    fading = max(canvas.thickness_mm / THIN_SLICE_MM, 1) ** CONTRAST_FADING_POWER
    contrast = rng.uniform(*NET_CONTRAST) / fading
    if reach.any():
        net *= contrast / max(float(net[reach].std()), LEAST_TILE_CONTRAST)

    cuffs = canvas.scanned(canvas.blur(canvas.vessels, CUFF_MM))
    cuffs *= np.clip(canvas.smooth(CUFF_SCALE_MM), 0, CUFF_PEAK)
    net += rng.uniform(*CUFF_GAIN) * cuffs
    return np.asarray(np.clip(net, 0, DENSEST_NET_SHARE))


def _dilate_bronchioles(canvas: Canvas, strength: np.ndarray, hazy: bool) -> None:
    """Dark dots and short channels of 1 to 4 mm, which tell hazy fibrosis from ground glass."""
    rng = canvas.rng
    usual = HAZY_BRONCHIOLE_AMOUNT if hazy else BRONCHIOLE_AMOUNT
    amount = np.clip(rng.normal(usual, BRONCHIOLE_AMOUNT_SPREAD), 0, MOST_BRONCHIOLE_AMOUNT)
    patches = np.clip(amount + BRONCHIOLE_UNEVENNESS * canvas.smooth(BRONCHIOLE_SCALE_MM), 0, 1)
    patches *= ramp(strength, BRONCHIOLES_FROM_STRENGTH, BRONCHIOLE_RAMP_STRENGTH)
    lumen = canvas.texture(textures.bronchioles, patches > VISIBLE_SHARE) * patches
    lumen *= ramp(canvas.depth_mm, BRONCHIOLES_BELOW_PLEURA_MM)
    walls = canvas.blur(lumen, BRONCHIOLE_WALL_MM) * rng.uniform(*BRONCHIOLE_WALL_GAIN)
    canvas.replace(np.minimum(walls, DENSEST_BRONCHIOLE_WALL), TISSUE_HU)
    canvas.replace(lumen * rng.uniform(*BRONCHIOLE_LUMEN_GAIN), AIR_HU)


def _roughen_pleura(canvas: Canvas, strength: np.ndarray) -> None:
    rng = canvas.rng
    teeth_mm = canvas.smooth(rng.uniform(*TOOTH_SCALE_MM)) * rng.uniform(*TOOTH_HEIGHT_MM)
    teeth_mm += rng.uniform(*PLEURAL_THICKENING_MM)
    teeth = canvas.scanned(np.clip(teeth_mm - canvas.depth_mm, 0, 1))
    canvas.add_tissue(np.minimum(strength, 1) * teeth * rng.uniform(*TOOTH_SHARE))


def _honeycomb(canvas: Canvas, region: np.ndarray) -> None:
    """One or more layers of cysts, from the pleura inwards."""
    rng = canvas.rng
    usual_depth_mm = log_uniform(rng, *HONEYCOMB_DEPTH_MM)
    depth_mm = usual_depth_mm * (1 + HONEYCOMB_DEPTH_UNEVENNESS * canvas.smooth(HONEYCOMB_DEPTH_SCALE_MM))
    patches = canvas.smooth(HONEYCOMB_PATCH_SCALE_MM) > rng.uniform(*HONEYCOMB_PATCH_THRESHOLD)
    layers = region & patches & (canvas.depth_mm < depth_mm)
    cysts = canvas.feathered(layers, HONEYCOMB_EDGE_MM)

    walls = canvas.texture(textures.honeycomb, cysts > VISIBLE_SHARE)
    walls *= np.exp(rng.uniform(*WALL_UNEVENNESS) * canvas.smooth(WALL_SCALE_MM))
    walls *= log_uniform(rng, *WALL_SHARE)
    walls += canvas.scanned(canvas.depth_mm < PLEURAL_WALL_MM)
    usual_content = rng.uniform(*CYST_CONTENT_SHARE)
    content = usual_content * np.maximum(1 + CYST_CONTENT_UNEVENNESS * canvas.smooth(CYST_CONTENT_SCALE_MM), 0)
    hu = AIR_HU + (TISSUE_HU - AIR_HU) * np.minimum(walls + content, 1)
    canvas.replace(cysts * rng.uniform(*HONEYCOMB_SHARE), hu)
    canvas.honeycombing |= layers


def _dilate_bronchi(canvas: Canvas, region: np.ndarray, strength: np.ndarray) -> None:
    rng = canvas.rng
    lumen = canvas.airways(region, rng.uniform(*BRONCHI_PER_CM2), rng.uniform(*BRONCHUS_RADIUS_MM), beading=1)
    lumen *= np.minimum(strength, 1)
    lumen[canvas.depth_mm <= BRONCHI_BELOW_PLEURA_MM] = 0
    walls = canvas.blur(lumen, BRONCHUS_WALL_MM) * BRONCHUS_WALL_GAIN
    canvas.replace(np.minimum(walls, DENSEST_BRONCHUS_WALL), TISSUE_HU)
    canvas.replace(lumen * BRONCHUS_LUMEN_GAIN, AIR_HU)
