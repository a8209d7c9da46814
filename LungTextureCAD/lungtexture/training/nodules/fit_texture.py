"""Fitting the texture head to its views, with its calibration and rule tuned in inner folds."""

import copy
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, dropout

from lungtexture.models.runtime import to_array, to_tensor
from lungtexture.nodules.classes import TEXTURE_NAMES
from lungtexture.training.fitting import Budget, fit, in_16_bits
from lungtexture.training.nodules.cases import texture_class
from lungtexture.training.nodules.rule import best_class_weights, calibrated
from lungtexture.training.nodules.section_network import SectionNetwork
from lungtexture.training.nodules.texture import EXAMPLES, TEXTURE_ODDS, TextureHead, class_logits, joined
from lungtexture.training.nodules.views import Views

_SEEDS = 3
_LEAST_PER_CLASS = 10
_LEAST_SPREAD = 1e-3
_STEPS, _BATCH = 400, 1024
_RATE, _ADAPTING_RATE = 1e-2, 3e-3
_WEIGHT_DECAY, _DROPOUT = 0.5, 0.15
_CORRECTION_WEIGHT = 28.0
"""Of all the new cases' views beside the rehearsed ones, before it is spread over the root of their number."""

SECTION_STEPS = 500
_SECTION_BATCH = 32
_TRUNK_RATE, _TOP_RATE, _SECTION_WEIGHT_DECAY = 6e-4, 4e-3, 0.05
_RARE_BELOW_SCORE, _RARE_FACTOR = 4.3, 2.0
"""Subsolid nodules are drawn more often, and weigh as much less."""
_ZOOM_DEVIATION = 0.08


def fit_sections(network: SectionNetwork, views: Views, budget: Budget, without_fold: int | None = None) -> None:
    network.to(views.features.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    trunk = [weight for name, weight in network.named_parameters() if not name.startswith("top.")]
    groups = [{"params": trunk, "lr": _TRUNK_RATE}, {"params": list(network.top.parameters()), "lr": _TOP_RATE}]
    targets = torch.cat([views.targets, views.spiculation_targets], dim=1)
    factors = torch.where(views.scores < _RARE_BELOW_SCORE, _RARE_FACTOR, 1.0)
    weights = torch.ones_like(targets) / factors[:, None]
    weights[views.spiculation == 0, TEXTURE_ODDS:] = 0
    chances = views.weights * factors
    if without_fold is not None:
        chances[views.folds == without_fold] = 0

    def step_loss() -> Tensor:
        rows = torch.multinomial(chances, _SECTION_BATCH, replacement=True)
        turns = _random_turns(rows)
        with in_16_bits(rows.device.type):
            odds = network.odds(views.sections[rows].float(), turns)
        return binary_cross_entropy_with_logits(odds.float(), targets[rows], weights[rows])

    fit(network, torch.optim.AdamW(groups, weight_decay=_SECTION_WEIGHT_DECAY), step_loss, budget)
    network.eval()


def can_tune_rule(views: Views) -> bool:
    counts = np.bincount(_judges_classes(views), minlength=len(TEXTURE_NAMES))
    return len(views.folds.unique()) > 1 and counts.min() >= _LEAST_PER_CLASS


def unseen_section_odds(first: SectionNetwork, views: Views, budget: Callable[[int], Budget]) -> Tensor:
    """For each of the judges, the answer of a copy of `first` that was trained without the judge's fold."""
    sections, folds = views.sections[views.judges], views.folds[views.judges]
    odds = torch.zeros(len(sections), TEXTURE_ODDS, device=sections.device)
    for fold in folds.unique().tolist():
        network = copy.deepcopy(first)
        fit_sections(network, views, budget(fold), without_fold=fold)
        with torch.no_grad():
            answers = [network(batch.float()) for batch in sections[folds == fold].split(_SECTION_BATCH)]
        odds[folds == fold] = torch.cat(answers)[:, :TEXTURE_ODDS]
    return odds


def fit_head(views: Views, sections: SectionNetwork | None, judges_spiculation: bool) -> TextureHead:
    """Each member leaves out one fold, if there are several."""
    left_out = _left_out(views)
    head = TextureHead(len(left_out), sections, judges_spiculation).to(views.features.device)
    head.mean.copy_(views.features.mean(dim=0))
    head.spread.copy_(views.features.std(dim=0, correction=0) + _LEAST_SPREAD)
    features = head.standardised(views.features)
    targets = views.targets.expand(len(left_out), -1, -1)

    def answer(rows: Tensor) -> Tensor:
        return head.members(dropout(features[rows], _DROPOUT))

    _descend(head, answer, targets, views.weights * ~left_out, _RATE, _WEIGHT_DECAY)
    head.examples.copy_(features[torch.randint(len(features), (EXAMPLES,), device=features.device)])
    return head


def tune_rule(head: TextureHead, views: Views, section_odds: Tensor) -> tuple[float, float, float]:
    """Calibrate the head on what its parts say of folds that they did not see, and give its class weights."""
    answers = head.members(head.standardised(views.features)).detach()
    of_statistics = (answers * _left_out(views)[..., None]).sum(dim=0)[views.judges] / _SEEDS
    unseen = joined(of_statistics, section_odds).cpu()
    truth = _judges_classes(views)
    calibration = calibrated(unseen, to_tensor(truth))
    head.calibration.copy_(calibration)
    logits = to_array(class_logits(unseen, calibration))
    return best_class_weights(logits, to_array(views.possible[views.judges]), truth)


def adapt_head(head: TextureHead, views: Views) -> None:
    """Teach the members a few cases, while they rehearse their own answers. The CNN and the rule stay as they are."""
    count = len(views.scores)
    features = torch.cat([head.standardised(views.features), head.examples])
    rehearsed = head.members(head.examples).detach().sigmoid()
    targets = torch.cat([views.targets.expand(len(rehearsed), -1, -1), rehearsed], dim=1)
    weights = torch.cat([_CORRECTION_WEIGHT * views.weights / count**0.5, torch.ones_like(head.examples[:, 0])])
    with torch.no_grad():
        seen = None if head.sections is None else head.sections.eval()(views.sections.float())

    def answer(rows: Tensor) -> Tensor:
        odds = head.members(features[rows])
        if seen is None:
            return odds
        # On the new cases the members must outvote the CNN.
        return torch.where(rows[:, None] < count, joined(odds, seen[rows.clamp(max=count - 1)]), odds)

    _descend(head, answer, targets, weights.expand(len(rehearsed), -1), _ADAPTING_RATE, weight_decay=0)


def _left_out(views: Views) -> Tensor:
    """[members, views]."""
    folds = views.folds.unique().repeat(_SEEDS)
    return (views.folds == folds[:, None]) & (len(folds) > _SEEDS)


def _judges_classes(views: Views) -> np.ndarray:
    return texture_class(to_array(views.scores[views.judges]))


def _descend(
    head: TextureHead,
    answer: Callable[[Tensor], Tensor],
    targets: Tensor,
    weights: Tensor,
    rate: float,
    weight_decay: float,
) -> None:
    """`answer` gives the members' odds for some views. `targets` and `weights` have a row for each member."""
    optimizer = torch.optim.AdamW(head.parameters(recurse=False), rate, weight_decay=weight_decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _STEPS)
    weights = weights / weights.mean()
    for _ in range(_STEPS):
        rows = torch.randperm(weights.shape[1], device=weights.device)[:_BATCH]
        optimizer.zero_grad()
        binary_cross_entropy_with_logits(answer(rows), targets[:, rows], weights[:, rows, None]).backward()
        optimizer.step()
        schedule.step()


def _random_turns(like: Tensor) -> Tensor:
    """For each of a batch, a 2 x 2 matrix that turns, may mirror, and zooms a little."""
    angle = 2 * math.pi * torch.rand(len(like), device=like.device)
    turns = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=1).view(-1, 2, 2)
    mirrors = 2 * torch.randint(2, (len(like), 1, 2), device=like.device) - 1
    return turns * mirrors * (_ZOOM_DEVIATION * torch.randn_like(angle)).exp()[:, None, None]
