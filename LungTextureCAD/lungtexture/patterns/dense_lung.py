"""Settling the network's doubt about masses and airless lung, which one slice alone shows much like chest wall."""

import numpy as np
import torch
from scipy import ndimage

from lungtexture.models.runtime import to_array, to_tensor
from lungtexture.patterns.segmenter import LUNG, Logits

_DOUBT = (-4.0, 3.0)
"""Lung logits. At an ordinary pleura they pass through this range within a pixel or two."""
_NARROWEST_MM, _SHORTEST_MM = 18.0, 10.0
"""The top of the liver is in doubt too, but on fewer slices."""
_RIM_MM = 4.0
_LEAST_LUNG_SHARE = 0.1
"""Of a region in doubt: so much of it the network must call lung by itself."""
_BENEFIT = 3.0
"""What is added to the lung logit there."""


def settle_dense_lung(logits: Logits, step_mm: float) -> None:
    """Give the benefit of the doubt to regions that are broad, tall and under sure lung, as spine and wall are not.

    `step_mm` is between the slices. The work is on a grid half as fine as the logits'.
    """
    lung = logits.values[:, LUNG]
    coarse = to_array(lung[:, ::2, ::2].float())
    pixel_mm = 2 * logits.grid[0].step_mm
    under_lung = np.maximum.accumulate(coarse[::-1] > _DOUBT[1], axis=0)[::-1]
    doubtful = under_lung & (coarse > _DOUBT[0]) & (coarse < _DOUBT[1])
    width = 2 * round(_NARROWEST_MM / pixel_mm / 2) + 1
    height = 2 * max(round(_SHORTEST_MM / step_mm / 2), 1) + 1
    cores = ndimage.minimum_filter(doubtful, (height, width, width))
    if not cores.any():
        return
    regions, count = ndimage.label(cores)
    called_lung = np.bincount(regions[cores], coarse[cores] > 0, count + 1)
    accepted = called_lung > _LEAST_LUNG_SHARE * np.bincount(regions[cores], minlength=count + 1)
    reach = width + 2 * round(_RIM_MM / pixel_mm)
    settled = ndimage.maximum_filter(accepted[regions], (height, reach, reach)) & under_lung
    where = to_tensor(settled, lung.device.type).repeat_interleave(2, 1).repeat_interleave(2, 2)
    lung.add_(torch.where(where, _BENEFIT, 0.0))
