"""Training the outliner."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from lungtexture.training.fitting import Budget, fit, in_16_bits
from lungtexture.training.nodules.decoys import find_decoys
from lungtexture.training.nodules.network import Outliner
from lungtexture.training.nodules.samples import Sampler, Samples


@dataclass(frozen=True)
class Pace:
    """A trained outliner keeps its batch statistics, which small batches would spoil."""

    steps: int
    rate: float
    trained: bool


ANEW = Pace(12_000, 3e-3, trained=False)
ONWARD = Pace(1_000, 4e-4, trained=True)
GENTLE = Pace(100, 5e-5, trained=True)
_VOXELS = (1, 2, 3)
_BATCH = {"cpu": 12, "cuda": 36}
_DECOY_TRIES_PER_STEP = 2
_BETAS, _WEIGHT_DECAY = (0.9, 0.98), 0.05
_VOXELWISE_WEIGHT, _CORE_WEIGHT, _PRESENCE_WEIGHT = 0.3, 0.6, 1.2
"""In the loss, beside the outline's Dice."""
_FEWEST_NODULE_VOXELS = 8
_OUTLINE_FLOOR_VOXELS, _CORE_FLOOR_VOXELS, _CORE_FLOOR_SHARE = 100, 20, 0.15
"""Errors are divided by the size of what is to be drawn plus these, so that a speck does not rule a batch."""


def fit_outliner(outliner: Outliner, sampler: Sampler, budget: Budget, pace: Pace) -> None:
    device = sampler.bank.device
    outliner.to(device, memory_format=torch.channels_last_3d).train(not pace.trained)  # type: ignore[call-overload]
    if pace.trained:
        tries = _DECOY_TRIES_PER_STEP * min(budget.steps, pace.steps)
        sampler.decoys = find_decoys(outliner, sampler.bank, sampler.pools.anatomy, tries)
    batches = sampler.batches(_BATCH[device])

    def step_loss() -> Tensor:
        samples = next(batches)
        with in_16_bits(device):
            maps, presence = outliner(samples.cubes[:, None])
        return _loss(maps.float(), presence.float(), samples)

    optimizer = torch.optim.AdamW(outliner.parameters(), pace.rate, _BETAS, weight_decay=_WEIGHT_DECAY)
    fit(outliner, optimizer, step_loss, budget)


def _loss(maps: Tensor, presence: Tensor, samples: Samples) -> Tensor:
    """Outlines are learnt on nodules only, so that a forced class still gets one."""
    volume = samples.outline.sum(_VOXELS)
    marked = samples.score > 0
    # A pasted nodule may have vanished into the chest wall, or past the scan's end.
    nodule = (marked & (volume > _FEWEST_NODULE_VOXELS)).float()
    share = nodule / nodule.sum().clamp(min=1)
    outline, core = maps.unbind(dim=1)
    target = (2 * samples.outline - 0.5).clamp(0, 1)
    drawn = outline.sigmoid()
    dice = (2 * (drawn * target).sum(_VOXELS) + 1) / ((drawn.square() + target.square()).sum(_VOXELS) + 1)
    voxelwise = binary_cross_entropy_with_logits(outline, target, reduction="none").sum(_VOXELS)
    voxelwise = voxelwise / (volume + _OUTLINE_FLOOR_VOXELS)
    # Where the outline overruns into the pleura or a vessel, the solid part must not follow.
    known = torch.where(samples.core >= 0, torch.maximum(samples.outline, drawn.detach()), 0)
    solid = binary_cross_entropy_with_logits(core, samples.core.clamp(0, 1), known, reduction="none").sum(_VOXELS)
    solid = solid / ((known * samples.core).sum(_VOXELS) + _CORE_FLOOR_SHARE * volume + _CORE_FLOOR_VOXELS)
    found = binary_cross_entropy_with_logits(presence, nodule, nodule + ~marked)
    of_maps = 1 - dice + _VOXELWISE_WEIGHT * voxelwise + _CORE_WEIGHT * solid
    return (of_maps * share).sum() + _PRESENCE_WEIGHT * found
