"""The Muon optimiser for convolutions, which learns in fewer steps than AdamW. Torch's own takes only matrices."""

from collections.abc import Iterable
from typing import Any

import torch

MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
"""The coefficients of Jordan et al., "Muon: an optimizer for hidden layers in neural networks" (2024)."""
ITERATIONS = 4
LEAST_NORM = 1e-12
SMALLEST_SIDE = 16
"""Narrower layers, biases and scales are left to AdamW."""
ADAM_SIZED = 0.2
"""The root mean square of a typical AdamW step. Steps are scaled to it, so that one rate serves both."""


class Muon(torch.optim.AdamW):
    """AdamW, except that a convolution steps along its momentum with all singular values made about equal."""

    def __init__(self, parameters: Iterable[torch.nn.Parameter], rate: float, weight_decay: float) -> None:
        super().__init__(parameters, rate, weight_decay=weight_decay)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.ndim > 1 and min(weight.flatten(1).shape) >= SMALLEST_SIDE:
                    self._orthogonal_step(weight, group["lr"], group["weight_decay"])
        return super().step(closure)

    def _orthogonal_step(self, weight: torch.Tensor, rate: float, weight_decay: float) -> None:
        assert weight.grad is not None
        gradient = weight.grad.flatten(1)
        weight.grad = None  # AdamW skips what has no gradient.
        state = self.state[weight]
        state.setdefault("step", torch.zeros(()))  # AdamW asks for it when a checkpoint is loaded.
        momentum = state.setdefault("momentum", torch.zeros_like(gradient))
        momentum.lerp_(gradient, 1 - MOMENTUM)
        direction = _orthogonalised(gradient.lerp(momentum, MOMENTUM))
        weight.mul_(1 - rate * weight_decay)
        length = rate * ADAM_SIZED * max(direction.shape) ** 0.5
        weight.sub_(direction.reshape(weight.shape), alpha=length)


def _orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + LEAST_NORM)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix
