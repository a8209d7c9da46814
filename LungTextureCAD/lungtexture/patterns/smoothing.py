"""Smoothing logits along the body, which steadies the map in coronal and sagittal views."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from lungtexture.models.runtime import to_tensor
from lungtexture.patterns.classes import FIBROSIS
from lungtexture.patterns.segmenter import CHANNELS, HONEYCOMB, LEFT, LUNG

VOTERS_A_SIDE = 4
"""It keeps the work proportional to the number of slices. 2 and 8 give the same Dice (Testing/pattern_limits.py)."""
FIRMEST_VOTE_AGAINST = -4.0
"""A logit. Clear lung is far surer than any pattern is, and would otherwise eat into every region from its ends.

-2 adds at most 0.03 to the Dice of painted disease, but lies within the shifts that test a slice's label.
"""
_LEAST_VOTE = 1e-4
"""Keeps the weights from adding up to nothing where no slice has lung."""


@dataclass(frozen=True)
class Along:
    """Where acquired slices lie along the body: at `levels` of a grid with this step."""

    levels: np.ndarray
    step_mm: float

    def votes(self, part: slice, reach_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """The slices within reach of some others, and their (part, voters) weights, which fall with true distance."""
        reach = reach_mm / self.step_mm
        stride = int(reach / VOTERS_A_SIDE)
        voters = np.arange(len(self.levels))
        if stride > 1:
            voters = np.unique((self.levels - self.levels[0]) // stride, return_index=True)[1]
        weights = np.clip(1 - np.abs(self.levels[part, None] - self.levels[voters]) / reach, 0, None)
        heard = weights.any(0)
        return voters[heard], weights[:, heard].astype(np.float32)


def smoothing_reaches(smoothing_mm: Mapping[str, float]) -> dict[float, list[int]]:
    """The channels to smooth over each distance. Honeycombing and the side go with fibrosis."""
    reaches = defaultdict(list)
    for pattern, channel in CHANNELS.items():
        if pattern.key in smoothing_mm:
            reaches[smoothing_mm[pattern.key]].append(channel)
    if FIBROSIS.key in smoothing_mm:
        reaches[smoothing_mm[FIBROSIS.key]] += [HONEYCOMB, LEFT]
    return reaches


def smoothed(logits: torch.Tensor, part: slice, along: Along, reaches: Mapping[float, list[int]]) -> torch.Tensor:
    """The logits of some slices, after those nearby have voted.

    A vote counts as far as its voxel is lung, since the network has learnt no pattern for what lies outside.
    """
    values = logits[part].float()
    for reach_mm, channels in reaches.items():
        voters, nearness = (to_tensor(array, logits.device.type) for array in along.votes(part, reach_mm))
        lung = logits[voters, LUNG].float().sigmoid_().add_(_LEAST_VOTE)
        total = torch.tensordot(nearness, lung, 1)
        for channel in channels:
            if channel < logits.shape[1]:
                cast = logits[voters, channel]
                if channel in CHANNELS.values():
                    cast = cast.clamp(min=FIRMEST_VOTE_AGAINST)
                votes = torch.tensordot(nearness, lung * cast, 1)
                torch.div(votes, total, out=values[:, channel])
    return values
