"""Training slices from lone slices and published figures: the bundled model's own map, corrected by what is known."""

from dataclasses import replace

import numpy as np

from lungtexture.engine import Engine
from lungtexture.patterns import classes
from lungtexture.scan.scan import Scan
from lungtexture.training.patterns import allowed as bits
from lungtexture.training.patterns import findings, outlines
from lungtexture.training.patterns.allowed import (
    AIRSPACE_OPACITY,
    CONSOLIDATION,
    EMPHYSEMA,
    FIBROSIS,
    GROUND_GLASS,
    MICRONODULES,
    NORMAL,
    OPACITIES,
)
from lungtexture.training.patterns.networks import PIXEL_MM
from lungtexture.training.patterns.rule_labels import by_density
from lungtexture.training.patterns.slices import Slices, cropped, maybe_destroyed, on_network_grid

CORRECTIONS: dict[classes.Pattern, dict[int, int]] = {
    classes.NORMAL: {},
    classes.EMPHYSEMA: {OPACITIES: NORMAL | OPACITIES},
    classes.GROUND_GLASS: {NORMAL | MICRONODULES: NORMAL | GROUND_GLASS, OPACITIES: AIRSPACE_OPACITY},
    classes.FIBROSIS: {NORMAL | EMPHYSEMA | MICRONODULES: NORMAL | FIBROSIS, OPACITIES: FIBROSIS},
    classes.MICRONODULES: {
        NORMAL: NORMAL | MICRONODULES,
        MICRONODULES: MICRONODULES,
        OPACITIES: MICRONODULES | AIRSPACE_OPACITY,
    },
    classes.CONSOLIDATION: {GROUND_GLASS | FIBROSIS: AIRSPACE_OPACITY, CONSOLIDATION: CONSOLIDATION},
}
"""For a figure's label: what the lung may be where the model saw these patterns. Elsewhere it is normal.

A figure's grey levels are too rough to move the border between ground glass and consolidation.
"""
EDGE_PIXELS = 1
DOUBTFUL_RIM_PIXELS = 3


def from_lone_slices(scan: Scan, names: tuple[str, str], label: classes.Pattern | None, engine: Engine) -> Slices:
    """`names` are the scan's and its patient's. A figure has a `label`, and HU too rough to find holes by."""
    alone = [engine.analyze(Scan(plane[None], scan.affine)) for plane in scan.voxels]
    maps = (np.concatenate([getattr(result, name) for result in alone]) for name in ("patterns", "lungs"))
    hu, patterns, sides = on_network_grid(scan, *maps)
    lung = sides > 0
    seen = bits.of_map(patterns)
    allowed = _by_label(seen, lung, label) if label else _by_findings(hu, seen, lung, findings.stated(*names))
    findings.draw_outlines(names[0], allowed, lung, PIXEL_MM)
    if label is classes.EMPHYSEMA:
        allowed[lung & outlines.grow(seen == EMPHYSEMA, DOUBTFUL_RIM_PIXELS)] |= EMPHYSEMA
    if label:
        allowed[(allowed & NORMAL > 0) & maybe_destroyed(hu, lung)] |= EMPHYSEMA
    bays = np.stack([outlines.with_vessels(plane)[1] for plane in sides])
    edge = outlines.grow(lung, EDGE_PIXELS) & ~lung
    allowed[bays | edge] = bits.UNKNOWN
    made = cropped(hu, allowed, sides, scan.info.thickness_mm or scan.spacing[2])
    return replace(made, labels=np.full(len(hu), label.value if label else 0))


def _by_label(seen: np.ndarray, lung: np.ndarray, label: classes.Pattern) -> np.ndarray:
    allowed = np.where(lung, NORMAL, bits.OUTSIDE).astype(np.uint8)
    for mistaken, corrected in CORRECTIONS[label].items():
        allowed[seen & mistaken > 0] = corrected
    return allowed


def _by_findings(hu: np.ndarray, seen: np.ndarray, lung: np.ndarray, stated: set[str]) -> np.ndarray:
    allowed = by_density(hu, lung, stated, lung)
    if findings.HAS_OPACITIES in stated:
        allowed[lung & outlines.grow(seen & OPACITIES > 0, DOUBTFUL_RIM_PIXELS)] |= OPACITIES
    allowed[seen == CONSOLIDATION] |= AIRSPACE_OPACITY
    return allowed
