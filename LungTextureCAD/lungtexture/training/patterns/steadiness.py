"""Teaching the segmenter to give the same shares through any scanner, also where no label says what they are.

The labels leave much lung in doubt, around emphysema above all, and noise would tip that lung one way. So the network's
own answer to a slice as it was scanned is the target for the same slice through another scanner.
"""

import math
from collections.abc import Callable

import torch
from torch.nn import functional

from lungtexture.patterns.segmenter import PATTERN_CHANNELS
from lungtexture.training.patterns import allowed as bits
from lungtexture.training.patterns.loss import Answered
from lungtexture.training.patterns.networks import OUTPUT_STRIDE

STEADIED_SHARE = 0.4
"""Of a batch: the squares with the most doubt. Each costs a second answer, without gradients."""
SHARPNESS = 3.0
"""Logits are multiplied by it, since a map counts only the likeliest class."""
WINDOW_PIXELS = 16
"""Shares are compared within windows, because noise may move a small hole's edge without changing how much is lost."""


def steadiness_loss(part: Answered, answer: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    """The share of the lung that changes its class, window by window. `answer` gives the logits for HU."""
    allowed = part.crops.allowed[:, ::OUTPUT_STRIDE, ::OUTPUT_STRIDE]
    lung = allowed & bits.OUTSIDE == 0
    in_doubt = lung & (allowed & bits.NORMAL > 0) & (allowed != bits.NORMAL)
    chosen = in_doubt.sum((1, 2)).topk(math.ceil(STEADIED_SHARE * len(allowed))).indices
    with torch.no_grad():
        as_scanned = answer(part.crops.as_scanned[chosen])
    counted = lung[chosen, None].float()
    difference = (_nearly_a_map(part.logits[chosen]) - _nearly_a_map(as_scanned)) * counted
    gained = functional.avg_pool2d(difference, WINDOW_PIXELS, divisor_override=1).relu()
    return gained.sum() / (counted.sum() + 1)


def _nearly_a_map(logits: torch.Tensor) -> torch.Tensor:
    return (SHARPNESS * logits[:, PATTERN_CHANNELS]).softmax(1)
