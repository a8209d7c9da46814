"""Painting micronodules: random, centrilobular or perilymphatic. Numbers are set by eye against real scans."""

import numpy as np

from lungtexture.patterns.classes import MICRONODULES
from lungtexture.simulation import textures
from lungtexture.simulation.canvas import VISIBLE_SHARE, Canvas
from lungtexture.simulation.fields import ramp

EDGE_MM = 1.5
FAINTEST_CONTRAST = 0.06
"""The standard deviation of the share that they fill. Fainter ones cannot be told from a normal lung's vessels."""
NO_CONTRAST = 1e-3
LEAST_GAIN = (0.75, 1.6)
MOST_GAIN = 2.0
HAZE_CHANCE = 0.3
"""Nodules too small to resolve, or inflamed air spaces, lie between as a haze."""
HAZE_SHARE = (0.02, 0.17)
SPARED_UNDER_PLEURA_MM = 2
BUNDLES_ABOVE_HU = -600
LYMPHATICS_MM = 2
LYMPHATICS_GAIN = 5


def paint_micronodules(canvas: Canvas, region: np.ndarray) -> None:
    rng = canvas.rng
    edge = canvas.feathered(region, EDGE_MM)
    subtype = _SUBTYPES[rng.integers(len(_SUBTYPES))]
    nodules = subtype(canvas, edge > VISIBLE_SHARE)
    contrast = max(float(nodules[region].std()), NO_CONTRAST)
    gain = np.clip(FAINTEST_CONTRAST / contrast, rng.uniform(*LEAST_GAIN), MOST_GAIN)
    if rng.random() < HAZE_CHANCE:
        canvas.add_tissue(edge * canvas.mottled(rng.uniform(*HAZE_SHARE)))
    canvas.add_tissue(edge * nodules * gain)
    canvas.painted[region] = MICRONODULES.value


def _random(canvas: Canvas, reach: np.ndarray) -> np.ndarray:
    return canvas.texture(textures.random_nodules, reach)


def _centrilobular(canvas: Canvas, reach: np.ndarray) -> np.ndarray:
    deep = ramp(canvas.depth_mm / SPARED_UNDER_PLEURA_MM, 1)
    return np.asarray(canvas.texture(textures.centrilobular_nodules, reach) * deep)


def _perilymphatic(canvas: Canvas, reach: np.ndarray) -> np.ndarray:
    bundles_and_pleura = (canvas.hu > BUNDLES_ABOVE_HU) | ~canvas.lungs
    lymphatics = np.clip(canvas.blur(bundles_and_pleura, LYMPHATICS_MM) * LYMPHATICS_GAIN, 0, 1)
    along_septa = canvas.texture(textures.perilymphatic_nodules, reach)
    return np.asarray(along_septa + lymphatics * _random(canvas, reach))


_SUBTYPES = (_random, _centrilobular, _perilymphatic)
