"""From the segmenter's logits to maps on the scan's grid."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from lungtexture.anatomy.regions import LEFT_LUNG, RIGHT_LUNG
from lungtexture.models.runtime import to_array
from lungtexture.patterns.classes import ABNORMAL, FIBROSIS, HONEYCOMBING, NORMAL, PATTERNS
from lungtexture.patterns.sampling import Resampler
from lungtexture.patterns.segmenter import (
    FIRST_PATTERN,
    HONEYCOMB,
    LEFT,
    LUNG,
    PATTERN_CHANNELS,
    Logits,
    Progress,
    Stack,
    batches,
)
from lungtexture.patterns.slice_labels import label_agreement
from lungtexture.patterns.smoothing import Along, smoothed, smoothing_reaches
from lungtexture.scan.grids import grid_of


@dataclass(frozen=True, eq=False)
class Drawn:
    """uint8 maps on the grid of a stack, and (slices, patterns): how firmly each slice holds each label."""

    overlay: np.ndarray
    lungs: np.ndarray
    stability: np.ndarray


def draw_maps(stack: Stack, logits: Logits, smoothing_mm: Mapping[str, float], batch: int, progress: Progress) -> Drawn:
    """`batch` slices at a time, since the maps' logits at full size would not fit on the device."""
    box = logits.box
    shape = stack.scan.voxels.shape
    rows, columns = grid_of(stack.scan)
    enlarge = Resampler(logits.grid, (rows[box[1]], columns[box[2]]), logits.values.device.type)
    along = Along(stack.levels[box[0]], stack.step_mm)
    reaches = smoothing_reaches(smoothing_mm)
    drawn = Drawn(np.zeros(shape, np.uint8), np.zeros(shape, np.uint8), np.zeros((shape[0], len(PATTERNS))))
    for part in batches(len(logits.values), batch, progress):
        values = smoothed(logits.values, part, along, reaches)
        lung = enlarge.positive(values[:, LUNG])
        drawn.lungs[box][part] = to_array(_sides(values, enlarge).mul_(lung))
        drawn.overlay[box][part] = to_array(_patterns(values, lung, enlarge))
        drawn.stability[box[0]][part] = label_agreement(values[:, PATTERN_CHANNELS], values[:, LUNG] > 0)
    return drawn


def _sides(values: torch.Tensor, enlarge: Resampler) -> torch.Tensor:
    return enlarge.nearest(torch.where(values[:, LEFT] > 0, LEFT_LUNG, RIGHT_LUNG).byte())


def _patterns(values: torch.Tensor, lung: torch.Tensor, enlarge: Resampler) -> torch.Tensor:
    """The boundaries that the eye follows are interpolated; the choice among abnormal patterns need not be."""
    strongest, which = values[:, FIRST_PATTERN + 1 : HONEYCOMB].max(1)
    steps = [pattern.value - NORMAL.value for pattern in ABNORMAL]
    above_normal = torch.tensor(steps, dtype=torch.uint8, device=values.device)[which]
    abnormal = enlarge.positive(strongest)
    patterns = enlarge.nearest(above_normal).mul_(abnormal).add_(NORMAL.value)
    patterns.mul_(lung)
    if values.shape[1] > HONEYCOMB and patterns.amax() >= FIBROSIS.value:
        cystic = enlarge.positive(values[:, HONEYCOMB]).mul_((patterns == FIBROSIS.value).view(torch.uint8))
        patterns.add_(cystic, alpha=HONEYCOMBING.value - FIBROSIS.value)
    return patterns
