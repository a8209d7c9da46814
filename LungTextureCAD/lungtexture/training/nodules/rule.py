"""The calibration of a texture head and the weights of its classes, from its answers on nodules that it did not see."""

import itertools

import numpy as np
import torch
from scipy import special
from torch import Tensor
from torch.nn.functional import cross_entropy

from lungtexture.training.metrics import balanced_accuracy, quadratic_kappa
from lungtexture.training.nodules.texture import class_logits

LEAST_KAPPA = 0.85
MOST_SOLID_AMONG_PART_SOLID = 0.35
"""Within these two, the weights give the best balanced accuracy."""
_SHORTFALL_COST = 2.0
_WEIGHT_CANDIDATES = np.geomspace(1, 16, 21).round(2).tolist()
_SOFTNESS = 0.2
"""In log odds. Nodules near a limit count for both sides, so that the choice does not hang on single ones."""
_CALIBRATION_STEPS, _CALIBRATION_RATE = 300, 0.03
_PART_SOLID, _SOLID = 1, 2


def calibrated(odds: Tensor, truth: Tensor) -> Tensor:
    """The slopes and offsets under which the true classes are likeliest."""
    calibration = torch.tensor([[1.0, 1.0], [0.0, 0.0]], requires_grad=True)
    optimizer = torch.optim.Adam([calibration], _CALIBRATION_RATE)
    for _ in range(_CALIBRATION_STEPS):
        optimizer.zero_grad()
        cross_entropy(class_logits(odds, calibration), truth).backward()
        optimizer.step()
    return calibration.detach()


def best_class_weights(logits: np.ndarray, possible: np.ndarray, truth: np.ndarray) -> tuple[float, float, float]:
    """For non-solid, part-solid and solid, the last of which weighs 1."""

    def merit(weights: tuple[float, float, float]) -> float:
        answers = special.softmax(np.where(possible, logits + np.log(weights), -np.inf) / _SOFTNESS, axis=1)
        matrix = np.eye(len(weights))[truth].T @ answers
        shortfall = max(LEAST_KAPPA - quadratic_kappa(matrix), 0)
        shortfall += max(solid_among_part_solid(matrix) - MOST_SOLID_AMONG_PART_SOLID, 0)
        return balanced_accuracy(matrix) - _SHORTFALL_COST * shortfall

    return max(itertools.product(_WEIGHT_CANDIDATES, _WEIGHT_CANDIDATES, [1.0]), key=merit)


def solid_among_part_solid(matrix: np.ndarray) -> float:
    """The share of the part-solid answers that the readers called solid."""
    return float(matrix[_SOLID, _PART_SOLID] / max(matrix[:, _PART_SOLID].sum(), 1))
