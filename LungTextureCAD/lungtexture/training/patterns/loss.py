"""The segmenter's loss, for labels that may allow several classes."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.nn import functional

from lungtexture.anatomy.regions import LEFT_LUNG
from lungtexture.patterns.classes import FIBROSIS, MICRONODULES
from lungtexture.patterns.segmenter import HONEYCOMB, LEFT, LUNG, PATTERN_CHANNELS
from lungtexture.training.patterns import allowed as bits
from lungtexture.training.patterns.augment import Crops
from lungtexture.training.patterns.networks import OUTPUT_STRIDE

TAGGED_SHARE = 0.12
"""A slice's tag is taken to hold for this share of its lung: the part that looks most like the pattern."""
LUNG_WEIGHT = 2.0
SIDE_WEIGHT = 0.3
HONEYCOMB_WEIGHT = 0.4
"""Fibrosis is a small part of all lung, so the likelihood alone says little about its two kinds."""
OVERLAP_WEIGHT = 0.7
OVERLAPS = (
    bits.EMPHYSEMA,
    bits.GROUND_GLASS,
    bits.CONSOLIDATION,
    bits.AIRSPACE_OPACITY,
    bits.FIBROSIS,
    bits.HONEYCOMBING,
    bits.MICRONODULES,
)
OVERLAP_SMOOTHING_PIXELS = 150
REMEMBERED_STEPS = 100
HOLES_WEIGHT = 0.25
"""Pooled over a step, a few small holes count for nothing beside another square's severe emphysema."""
FEWEST_HOLE_PIXELS = 8
FEW_FIBROTIC_PIXELS = 500
"""A step with less fibrosis than this teaches less about honeycombing."""
DOTS_BESIDE_FIBROSIS_WEIGHT = 20.0
"""Fine fibrosis looks dotted. Calling it micronodules points to another disease, and so is the costliest mistake."""
FIBROTIC_FROM_PIXELS = 30
LEAST_PROBABILITY = 1e-6
PATTERN_BITS = (1, 8)
"""The first, and the one past the last."""


@dataclass(frozen=True)
class Answered:
    """Crops with the network's logits. Per slice: `real` is not painted, and `tags` a reader's Pattern.value or 0."""

    crops: Crops
    logits: torch.Tensor
    real: torch.Tensor
    tags: torch.Tensor


class RunningOverlap:
    """One less the soft Dice of recent steps, pooled, with the gradient that this step's areas have in it.

    A step's own Dice is biased against a rare pattern. Most steps lack it, and there a few false pixels cost as much as
    missing all of it does in the others.
    """

    def __init__(self) -> None:
        self._recent: deque[torch.Tensor] = deque(maxlen=REMEMBERED_STEPS)

    def loss(self, overlaps: torch.Tensor) -> torch.Tensor:
        areas = overlaps.sum(0)
        self._recent.append(areas.detach())
        usual = torch.stack(list(self._recent)).mean(0)
        predicted, true, shared = (usual + areas - areas.detach()).unbind(1)
        dice = 2 * shared / (predicted + true + OVERLAP_SMOOTHING_PIXELS)
        return 1 - dice.mean()


def segmenter_loss(parts: Sequence[Answered], on_real: RunningOverlap, on_painted: RunningOverlap) -> torch.Tensor:
    """The parts may differ in size, and are pooled by pixel."""
    row, column = torch.randint(OUTPUT_STRIDE, (2,)).tolist()
    coarse = (slice(None), slice(row, None, OUTPUT_STRIDE), slice(column, None, OUTPUT_STRIDE))
    logits = torch.cat([part.logits.movedim(1, -1).flatten(0, 2) for part in parts])
    allowed = torch.cat([part.crops.allowed[coarse].ravel() for part in parts])
    sides = torch.cat([part.crops.sides[coarse].ravel() for part in parts])
    sizes = [part.logits[0, 0].numel() for part in parts for _ in part.real]
    squares = torch.repeat_interleave(torch.tensor(sizes, device=logits.device))

    loss = LUNG_WEIGHT * _lung_loss(parts)
    loss = loss + SIDE_WEIGHT * _side_loss(logits, allowed, sides)
    loss = loss + HONEYCOMB_WEIGHT * _honeycomb_loss(logits, allowed)

    patterns = allowed & bits.ANY_PATTERN
    labelled = (patterns != 0) & (patterns != bits.ANY_PATTERN)
    probabilities = _probabilities(logits[labelled])
    patterns = patterns[labelled]
    likelihood = (probabilities * _as_rows(patterns)).sum(1)
    surprise = -(likelihood + LEAST_PROBABILITY).log()
    loss = loss + surprise.sum() / (len(surprise) + 1)

    squares = squares[labelled]
    overlaps = _overlaps(probabilities, patterns, squares, len(sizes))
    loss = loss + DOTS_BESIDE_FIBROSIS_WEIGHT * _dots_loss(probabilities, patterns, _only_fibrotic(overlaps)[squares])
    real = torch.cat([part.real for part in parts])
    loss = loss + OVERLAP_WEIGHT * (on_real.loss(overlaps[real]) + on_painted.loss(overlaps[~real]))
    loss = loss + HOLES_WEIGHT * _holes_loss(overlaps)
    return loss + sum(map(_tag_loss, parts)) / len(sizes)


def _lung_loss(parts: Sequence[Answered]) -> torch.Tensor:
    """On the input's pixels, since the analysis enlarges this logit before it draws the outline."""
    enlarged = [
        functional.interpolate(part.logits[:, LUNG, None], part.crops.hu.shape[1:], mode="bilinear") for part in parts
    ]
    logits = torch.cat([planes.ravel() for planes in enlarged])
    allowed = torch.cat([part.crops.allowed.ravel() for part in parts])
    inside = allowed & bits.OUTSIDE == 0
    errors = functional.binary_cross_entropy_with_logits(logits, inside.float(), reduction="none")
    return _mean(errors, inside | (allowed == bits.OUTSIDE))


def _side_loss(logits: torch.Tensor, allowed: torch.Tensor, sides: torch.Tensor) -> torch.Tensor:
    is_left = (sides == LEFT_LUNG).float()
    errors = functional.binary_cross_entropy_with_logits(logits[:, LEFT], is_left, reduction="none")
    inside = allowed & bits.OUTSIDE == 0
    return _mean(errors, inside & (sides > 0))


def _honeycomb_loss(logits: torch.Tensor, allowed: torch.Tensor) -> torch.Tensor:
    patterns = allowed & bits.ANY_PATTERN
    cystic = patterns == bits.HONEYCOMBING
    known = cystic | (patterns == bits.RETICULATION)
    errors = functional.binary_cross_entropy_with_logits(logits[:, HONEYCOMB], cystic.float(), reduction="none")
    return (errors * known).sum() / (known.sum() + FEW_FIBROTIC_PIXELS)


def _probabilities(logits: torch.Tensor) -> torch.Tensor:
    """(pixels, bits 1 to 7): fibrosis is split into reticulation and honeycombing."""
    patterns = list(logits[:, PATTERN_CHANNELS].softmax(1).unbind(1))
    fibrosis = patterns[FIBROSIS.value - 1]
    cystic = logits[:, HONEYCOMB].sigmoid()
    patterns[FIBROSIS.value - 1] = fibrosis * (1 - cystic)
    return torch.stack([*patterns, fibrosis * cystic], 1)


def _as_rows(allowed: torch.Tensor) -> torch.Tensor:
    """1 or 0 for each of the bits 1 to 7."""
    shifts = torch.arange(*PATTERN_BITS, device=allowed.device, dtype=torch.uint8)
    return ((allowed[:, None] >> shifts) & 1).float()


def _overlaps(probabilities: torch.Tensor, patterns: torch.Tensor, squares: torch.Tensor, count: int) -> torch.Tensor:
    """(squares, OVERLAPS, 3): the predicted, the true and the shared area, where the label says what belongs."""
    groups = torch.tensor(OVERLAPS, device=patterns.device, dtype=torch.uint8)
    true = (patterns[:, None] | groups) == groups
    false = (patterns[:, None] & groups) == 0
    predicted = torch.where(true | false, probabilities @ _as_rows(groups).T, 0)
    areas = torch.stack([predicted, true.float(), predicted * true], 2)
    return areas.new_zeros(count, *areas.shape[1:]).index_add(0, squares, areas)


def _holes_loss(overlaps: torch.Tensor) -> torch.Tensor:
    """Each square with emphysema counts alike."""
    predicted, true, shared = overlaps[:, OVERLAPS.index(bits.EMPHYSEMA)].unbind(1)
    dice = 2 * shared / (predicted + true + 1)
    return _mean(1 - dice, true >= FEWEST_HOLE_PIXELS)


def _only_fibrotic(overlaps: torch.Tensor) -> torch.Tensor:
    """The squares that show fibrosis, and no micronodules."""
    _, true, _ = overlaps.unbind(2)
    fibrotic = true[:, OVERLAPS.index(bits.FIBROSIS)] >= FIBROTIC_FROM_PIXELS
    return fibrotic & (true[:, OVERLAPS.index(bits.MICRONODULES)] == 0)


def _dots_loss(probabilities: torch.Tensor, patterns: torch.Tensor, in_fibrotic_square: torch.Tensor) -> torch.Tensor:
    surprise = -(1 - probabilities[:, MICRONODULES.value - 1] + LEAST_PROBABILITY).log()
    ruled_out = in_fibrotic_square & (patterns & bits.MICRONODULES == 0)
    return (surprise * ruled_out).sum() / (len(surprise) + 1)


def _mean(errors: torch.Tensor, where: torch.Tensor) -> torch.Tensor:
    return (errors * where).sum() / (where.sum() + 1)


def _tag_loss(part: Answered) -> torch.Tensor:
    loss = part.logits.new_zeros(())
    lungs = part.crops.allowed[:, ::OUTPUT_STRIDE, ::OUTPUT_STRIDE] & bits.OUTSIDE == 0
    for index, tag in enumerate(part.tags.tolist()):
        if tag and lungs[index].any():
            log_probabilities = part.logits[index, PATTERN_CHANNELS].log_softmax(0)
            likelihoods = log_probabilities[tag - 1][lungs[index]]
            count = int(TAGGED_SHARE * len(likelihoods)) + 1
            loss = loss - likelihoods.topk(count).values.mean()
    return loss
