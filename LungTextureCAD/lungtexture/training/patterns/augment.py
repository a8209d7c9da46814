"""Cutting turned, stretched and bent squares from training slices. Numbers are set by eye against real scans.

Places are as `grid_sample` takes them: from -1 to 1 across a slice.
"""

import math
from dataclasses import dataclass

import torch
from torch.nn import functional

from lungtexture.anatomy.regions import LEFT_LUNG, RIGHT_LUNG
from lungtexture.training.patterns import allowed as bits
from lungtexture.training.patterns.pool import Batch
from lungtexture.training.patterns.scanner import LOWEST_HU, sometimes, through_a_scanner, uniform
from lungtexture.training.patterns.slices import SIDE_PIXELS

CHEST_PIXELS = 256
"""A square of this side shows both lungs, and is cut near the middle. A smaller one is cut around some lung."""
TILT_RADIANS = (-0.3, 0.3)
ANY_WAY_UP_CHANCE = 0.25
LOG_ZOOM = (-0.2, 0.2)
STRETCH = (0.88, 1.12)
MIRROR_CHANCE = 0.5
BEND_KNOTS = 6
BEND_SPREAD = 0.018
NARROW_VIEW_CHANCE = 0.08
NARROW_VIEW_RADIUS = (0.55, 0.9)
OFF_MIDDLE = 0.13
FAR_OFF_MIDDLE = 0.4
FAR_OFF_CHANCE = 0.25
TOWARDS_MIDDLE = 0.7
"""Nearer the middle, more of a small square is lung."""
FOCUS_STRIDE = 8
UNLABELLED_FOCUS = 1e-6
DISEASE_FOCUS = 3.0
"""How much likelier diseased lung is to be the middle of a small square."""


@dataclass(frozen=True)
class Crops:
    """(slices, rows, columns) each. `hu` is `as_scanned` through another scanner. `sides` is 0 where not known."""

    hu: torch.Tensor
    as_scanned: torch.Tensor
    allowed: torch.Tensor
    sides: torch.Tensor


def warped_crops(batch: Batch, pixels: int) -> Crops:
    hu = batch["hu"].float()
    any_way_up = sometimes(hu, 0 if pixels >= CHEST_PIXELS else ANY_WAY_UP_CHANCE)
    angle = torch.where(any_way_up, uniform(hu, -math.pi, math.pi), uniform(hu, *TILT_RADIANS))
    scale = uniform(hu, *LOG_ZOOM).exp() * pixels / SIDE_PIXELS
    mirrored = sometimes(hu, MIRROR_CHANCE)
    across, down = _places(batch, pixels, angle, scale, mirrored)
    grid = torch.stack([across, down], -1)

    hu = functional.grid_sample(hu[:, None], grid, "bicubic", "border", align_corners=False)[:, 0]
    maps = torch.stack([batch["allowed"], batch["sides"]], 1).float()
    maps = functional.grid_sample(maps, grid, "nearest", "border", align_corners=False)
    allowed, sides = maps.byte().unbind(1)
    other_sides = RIGHT_LUNG + LEFT_LUNG - sides
    sides = torch.where(mirrored & (sides > 0), other_sides, sides)

    narrow_view = sometimes(hu, NARROW_VIEW_CHANCE)
    out_of_view = narrow_view & (across.hypot(down) > uniform(hu, *NARROW_VIEW_RADIUS))
    return Crops(
        through_a_scanner(hu, batch["estimated_hu"]).masked_fill(out_of_view, LOWEST_HU),
        hu.masked_fill(out_of_view, LOWEST_HU),
        allowed.masked_fill(out_of_view, bits.OUTSIDE),
        sides.masked_fill(out_of_view | any_way_up, 0),
    )


def _places(
    batch: Batch, pixels: int, angle: torch.Tensor, scale: torch.Tensor, mirrored: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Where in its slice each pixel of a square lies: across, and down."""
    hu = batch["hu"]
    steps = (torch.arange(pixels, device=hu.device) + 0.5) * 2 / pixels - 1
    x = torch.where(mirrored, -steps, steps) * scale
    y = steps[:, None] * scale * uniform(hu, *STRETCH)
    middle_x, middle_y = _near_the_middle(hu) if pixels >= CHEST_PIXELS else _on_some_lung(batch)
    knots = torch.randn(len(hu), 2, BEND_KNOTS, BEND_KNOTS, device=hu.device)
    knots *= BEND_SPREAD * pixels / CHEST_PIXELS
    bend_x, bend_y = functional.interpolate(knots, pixels, mode="bilinear").unbind(1)
    across = x * angle.cos() - y * angle.sin() + middle_x + bend_x
    down = x * angle.sin() + y * angle.cos() + middle_y + bend_y
    return across, down


def _near_the_middle(hu: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    stray = torch.where(sometimes(hu, FAR_OFF_CHANCE), FAR_OFF_MIDDLE, OFF_MIDDLE)
    return stray * uniform(hu, -1, 1), stray * uniform(hu, -1, 1)


def _on_some_lung(batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
    allowed = batch["allowed"][:, ::FOCUS_STRIDE, ::FOCUS_STRIDE]
    patterns = allowed & bits.ANY_PATTERN
    labelled = (patterns > 0) & (patterns != bits.ANY_PATTERN)
    weights = torch.where(allowed & bits.NORMAL > 0, 1, DISEASE_FOCUS)
    weights = torch.where(labelled, weights, UNLABELLED_FOCUS)
    chosen = torch.multinomial(weights.flatten(1), 1)[..., None]
    side = allowed.shape[2]
    x = chosen % side * 2 / side - 1
    y = chosen // side * 2 / side - 1
    return TOWARDS_MIDDLE * x, TOWARDS_MIDDLE * y
