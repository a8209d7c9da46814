"""The training loop that the recipes share, with resumable checkpoints."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from lungtexture.errors import LungTextureError
from lungtexture.files import write_atomically
from lungtexture.models.runtime import Device, fast_dtype

log = logging.getLogger(__name__)
CHECKPOINT_SECONDS = 60
WARM_UP_SHARE, MOST_WARM_UP_STEPS = 0.1, 150
"""The rate rises over the first steps, while the optimiser's averages are still poor."""
LARGEST_GRADIENT = 2.0
REPORTS = 10


@dataclass(frozen=True)
class Budget:
    """Training ends after `steps` or `seconds`, whichever comes first, and the rate has decayed by then."""

    steps: int
    seconds: float
    checkpoint: Path


def fit(
    network: torch.nn.Module, optimizer: torch.optim.Optimizer, step_loss: Callable[[], torch.Tensor], budget: Budget
) -> None:
    """An interrupted run goes on from its checkpoint; a finished one removes it."""
    rates = [group["lr"] for group in optimizer.param_groups]
    step = 0
    spent = 0.0
    if budget.checkpoint.is_file():
        weights, state, step, spent = torch.load(budget.checkpoint, map_location="cpu", weights_only=True)
        network.load_state_dict(weights)
        optimizer.load_state_dict(state)
        log.info("Resuming at step %d", step)
    torch.backends.cudnn.benchmark = True
    began = time.monotonic() - spent
    saved = spent
    losses = []
    reported = 0
    while (done := max(step / budget.steps, spent / budget.seconds)) < 1:
        warm_up = min((step + 1) / min(WARM_UP_SHARE * budget.steps, MOST_WARM_UP_STEPS), 1)
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * warm_up * (1 + math.cos(math.pi * done)) / 2
        loss = step_loss()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), LARGEST_GRADIENT)
        optimizer.step()
        losses.append(loss.detach())
        if step == 0:
            began = time.monotonic()  # The first step is spent on choosing kernels.
        step = step + 1
        spent = time.monotonic() - began
        if int(REPORTS * done) > reported:
            log.info("Step %d, %.0f s: loss %.4f", step, spent, torch.stack(losses).mean())
            losses = []
            reported = int(REPORTS * done)
        if spent - saved > CHECKPOINT_SECONDS:
            with write_atomically(budget.checkpoint) as temporary:
                torch.save((network.state_dict(), optimizer.state_dict(), step, spent), temporary)
            saved = spent
    budget.checkpoint.unlink(missing_ok=True)


def in_16_bits(device: str) -> torch.autocast:
    """Where the hardware computes them natively."""
    return torch.autocast(device, torch.bfloat16, enabled=fast_dtype(Device(device, device)) != torch.float32)


def unlike_the_recipe(model: Path) -> LungTextureError:
    return LungTextureError(
        f"{model.name} has other inputs or outputs than this recipe trains. Start from another model, or from none."
    )
