"""Deciding along the body whether solid tissue is lung, since one slice shows a mass much like the top of the liver."""

import numpy as np

from lungtexture.models.runtime import to_array, to_tensor
from lungtexture.patterns.segmenter import LUNG, Logits, Stack
from lungtexture.scan.grids import grid_of, nearest_pixels

SOLID_ABOVE_HU = -200
"""Fat and all that is denser. The pleura's partial volume stays below it."""
REACH_MM = 12.0
FIRMEST_VOTE = 2.0
"""A logit. Both were swept on 14 training series: they halve the liver taken for lung, and cost 1 % of the masses."""


def settle_dense_lung(stack: Stack, logits: Logits) -> None:
    """A solid voxel can be outvoted by the unbroken solid column that it lies in. Nearer voxels weigh more."""
    rows, columns = (nearest_pixels(own, wanted) for own, wanted in zip(grid_of(stack.scan), logits.grid, strict=True))
    solid = stack.scan.voxels[logits.box[0]].take(rows, 1).take(columns, 2) > SOLID_ABOVE_HU
    lung = logits.values[:, LUNG]
    device = lung.device.type
    in_question = (solid & to_array(lung > 0)).any(0)
    solid = solid[:, in_question]
    chosen = to_tensor(in_question, device)
    values = to_array(lung[:, chosen].float())
    votes = np.stack([values.clip(-FIRMEST_VOTE, FIRMEST_VOTE), np.ones_like(values)], 1)
    kept = np.exp(-np.diff(stack.levels[logits.box[0]]) * stack.step_mm / REACH_MM)
    from_below = _carried(votes, solid, kept)
    from_above = _carried(votes[::-1], solid[::-1], kept[::-1])[::-1]
    total, weight = np.moveaxis(from_below + from_above - votes, 1, 0)
    outvoted = solid & ((total > 0) != (values > 0))
    np.divide(total, weight, out=values, where=outvoted)
    lung[:, chosen] = to_tensor(values, device).to(lung.dtype)


def _carried(votes: np.ndarray, solid: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The fading sum of the votes up to each slice. `kept` is the share that outlasts each step."""
    sums = votes * solid[:, None]
    for level, share in enumerate(kept.tolist(), start=1):
        sums[level] += share * sums[level - 1] * solid[level]
    return sums
