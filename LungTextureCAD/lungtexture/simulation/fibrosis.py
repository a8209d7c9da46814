"""Painting fibrosis: reticulation with or without haze, dilated airways, and honeycombing."""

import numpy as np

from lungtexture.patterns.classes import FIBROSIS
from lungtexture.simulation import textures
from lungtexture.simulation.canvas import AIR_HU, TISSUE_HU, Canvas
from lungtexture.simulation.fields import log_uniform

HAZY_CHANCE = 0.45
HONEYCOMB_CHANCE = 0.45
PATCHY_CHANCE = 0.6
NET_CONTRAST = (0.075, 0.16)
"""The standard deviation of the share of a thin slice's voxels that the lines fill, as in published figures."""
FAINTEST_STRENGTH = 0.4
"""Where the disease fades below this, the lung still counts as normal."""


def paint_fibrosis(canvas: Canvas, region: np.ndarray, honeycomb_chance: float = HONEYCOMB_CHANCE) -> None:
    rng = canvas.rng
    strength = _strength(canvas, region)
    hazy = rng.random() < HAZY_CHANCE
    haze = canvas.mottled(rng.uniform(0.09, 0.3) if hazy else rng.uniform(0.005, 0.06), rng.uniform(0.8, 1.6))
    haze *= np.exp(rng.uniform(0.1, 0.4) * canvas.scanned(canvas.smooth(rng.uniform(1.3, 3))))
    net = _net(canvas, strength > 0.01)
    canvas.replace(strength * (haze + net * (1 - haze)), np.maximum(canvas.hu, TISSUE_HU))
    _dilate_bronchioles(canvas, strength, np.clip(rng.normal(1.2 if hazy else 0.2, 0.5), 0, 1.3))
    _roughen_pleura(canvas, strength)
    painted = region & (strength > FAINTEST_STRENGTH)
    if rng.random() < honeycomb_chance:
        _honeycomb(canvas, painted)
    _dilate_bronchi(canvas, region, strength)
    canvas.painted[painted] = FIBROSIS.value


def roughen(canvas: Canvas, region: np.ndarray) -> None:
    """The faint dots and dashes of the lung between patches of fibrosis, which are no micronodules. Paints no label."""
    strength = canvas.feathered(region, 3) * np.clip(canvas.rng.uniform(0.15, 0.5) + 0.15 * canvas.rough(20), 0, 1)
    canvas.replace(strength * _net(canvas, strength > 0.01), np.maximum(canvas.hu, TISSUE_HU))


def _strength(canvas: Canvas, region: np.ndarray) -> np.ndarray:
    """From 0 to about 1. Usual interstitial pneumonia spares some lobules and is worst under the pleura."""
    rng = canvas.rng
    strength = canvas.feathered(region, log_uniform(rng, 1, 4))
    if rng.random() < PATCHY_CHANCE:
        strength *= np.clip(0.9 + rng.uniform(0.2, 0.45) * canvas.rough(rng.uniform(9, 22)), 0.1, 1.2)
    return np.asarray(strength * (1 + rng.uniform(0, 0.5) * np.exp(-canvas.depth_mm / 6)))


def _net(canvas: Canvas, reach: np.ndarray) -> np.ndarray:
    """Lines inside and between lobules. Finer than the scanner resolves, they show as a grain of dots and dashes."""
    rng = canvas.rng
    lines, strands, septa = rng.dirichlet((0.7, 0.6, 0.35))
    net = lines * canvas.texture(textures.reticulation, reach)
    net += strands * canvas.texture(textures.strands, reach)
    net += septa * canvas.texture(textures.septa, reach)
    # The finest lines merge into a haze. Taking most of that out leaves dark lung between those that show.
    net = np.maximum(net - rng.uniform(0.2, 0.8) * canvas.blur(net, 3), 0)
    net *= np.exp(rng.uniform(0.1, 0.4) * canvas.smooth(rng.uniform(2, 7)))
    contrast = rng.uniform(*NET_CONTRAST) / max(canvas.thickness_mm / 1.25, 1) ** 0.4
    net *= contrast / max(float(net[reach].std()), 0.02) if reach.any() else 0
    cuffs = canvas.scanned(canvas.blur(canvas.vessels, 0.7)) * np.clip(canvas.smooth(2.5), 0, 1.5)
    return np.asarray(np.clip(net + rng.uniform(0, 0.7) * cuffs, 0, 0.9))


def _dilate_bronchioles(canvas: Canvas, strength: np.ndarray, amount: float) -> None:
    """Dark dots and short channels of 1 to 4 mm, which tell hazy fibrosis from ground glass."""
    where = np.clip(amount + 0.5 * canvas.smooth(18), 0, 1) * np.clip(2 * strength - 0.6, 0, 1)
    lumen = canvas.texture(textures.bronchioles, where > 0.01) * where * np.clip(canvas.depth_mm - 0.5, 0, 1)
    canvas.replace(np.minimum(canvas.blur(lumen, 1.0) * canvas.rng.uniform(0.3, 1.2), 0.5), TISSUE_HU)
    canvas.replace(lumen * canvas.rng.uniform(0.8, 1.3), AIR_HU)


def _roughen_pleura(canvas: Canvas, strength: np.ndarray) -> None:
    rng = canvas.rng
    teeth_mm = canvas.smooth(rng.uniform(1.8, 4)) * rng.uniform(0.8, 1.8) + rng.uniform(-0.5, 1.6)
    teeth = canvas.scanned(np.clip(teeth_mm - canvas.depth_mm, 0, 1))
    canvas.replace(np.minimum(strength, 1) * teeth * rng.uniform(0.4, 0.9), np.maximum(canvas.hu, TISSUE_HU))


def _honeycomb(canvas: Canvas, region: np.ndarray) -> None:
    """One or more layers of cysts, from the pleura inwards."""
    rng = canvas.rng
    layers = canvas.depth_mm < log_uniform(rng, 8, 80) * (1 + 0.4 * canvas.smooth(25))
    layers &= region & (canvas.smooth(45) > rng.uniform(-2, 0.3))
    cysts = canvas.feathered(layers, 1.2)
    walls = canvas.texture(textures.honeycomb, cysts > 0.01) * np.exp(rng.uniform(0.1, 0.35) * canvas.smooth(5))
    walls = walls * log_uniform(rng, 0.36, 1.05) + canvas.scanned(canvas.depth_mm < 0.9)
    floor = rng.uniform(0, 0.12) * np.clip(1 + 0.8 * canvas.smooth(6), 0, None)
    canvas.replace(cysts * rng.uniform(0.8, 1), AIR_HU + (TISSUE_HU - AIR_HU) * np.minimum(walls + floor, 1))
    canvas.honeycombing |= layers


def _dilate_bronchi(canvas: Canvas, region: np.ndarray, strength: np.ndarray) -> None:
    rng = canvas.rng
    lumen = canvas.airways(region, rng.uniform(0, 0.22), rng.uniform(0.8, 1.8), beading=1)
    lumen *= np.minimum(strength, 1) * (canvas.depth_mm > 2)
    canvas.replace(np.minimum(canvas.blur(lumen, 1.1) * 1.6, 0.7), TISSUE_HU)
    canvas.replace(lumen * 1.15, AIR_HU)
