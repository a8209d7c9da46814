"""Places without a nodule that a trained outliner takes for one, so that it can be shown them more often.

A click's cube moves to the middle of what is outlined, where a vessel or a hilum looks most like a nodule. Clicks at
random seldom land there.
"""

import numpy as np
import torch
from torch import Tensor

from lungtexture.models.runtime import to_array
from lungtexture.nodules.looks import HOPELESS_LOGIT
from lungtexture.training.fitting import in_16_bits
from lungtexture.training.nodules.bank import Bank, Pool
from lungtexture.training.nodules.network import Outliner

_CHUNK = 4
_OTHER_AXES = ((2, 3), (1, 3), (1, 2))


@torch.no_grad()
def find_decoys(outliner: Outliner, bank: Bank, places: Pool, tries: int) -> Pool:
    """Where so many clicks on `places` lead, each weighted by the nodule probability that it gets there."""
    rows = []
    weights = []
    for _ in range(tries // _CHUNK if places else 0):
        clicks = places.draw(_CHUNK)
        drawn, presence = _look(outliner, bank, clicks)
        moved = _at_middles(bank, clicks, drawn)[presence > HOPELESS_LOGIT]
        if not len(moved):
            continue
        probabilities = _look(outliner, bank, moved)[1].sigmoid().tolist()
        for row, probability in zip(to_array(moved), probabilities, strict=True):
            if _is_free(bank, row):
                rows.append(row[None])
                weights.append(probability)
    return Pool(rows, weights, bank.device)


def _look(outliner: Outliner, bank: Bank, clicks: Tensor) -> tuple[Tensor, Tensor]:
    upright = torch.eye(3, device=bank.device).expand(len(clicks), -1, -1)
    cubes, _ = bank.cut(clicks, upright)
    with in_16_bits(bank.device):
        maps, presence = outliner(cubes[:, None])
    return (maps[:, 0] > 0).float(), presence.float()


def _at_middles(bank: Bank, clicks: Tensor, drawn: Tensor) -> Tensor:
    """Where nothing is drawn, the click stays."""
    moments = torch.stack([drawn.sum(others) @ bank.steps_mm for others in _OTHER_AXES], dim=1)
    moves_mm = moments / drawn.flatten(1).sum(dim=1, keepdim=True).clamp(min=1)
    moves = moves_mm / bank.spacings[clicks[:, 0].long()].flip(1)
    return torch.cat([clicks[:, :1], clicks[:, 1:] + moves], dim=1)


def _is_free(bank: Bank, row: np.ndarray) -> bool:
    """Whether the row lies within its case, and on no marked nodule."""
    number, *index = np.rint(row).astype(int).tolist()
    marked = bank.cases[number].outline
    inside = all(0 <= at < size for at, size in zip(index, marked.shape, strict=True))
    return inside and not marked[tuple(index)]
