"""What the texture head learns from: each nodule as a trained outliner draws it, through several scanners."""

import hashlib
import logging
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lungtexture.files import write_atomically
from lungtexture.models.runtime import to_array
from lungtexture.nodules.classes import TEXTURE_NAMES
from lungtexture.nodules.cube import CUBE_MIDDLE, CUBE_SPACING_MM, HU_WINDOW
from lungtexture.nodules.parts import possible_textures, with_core
from lungtexture.scan.crops import bounding_box
from lungtexture.scan.scan import Scan
from lungtexture.training.fitting import in_16_bits
from lungtexture.training.nodules.bank import Bank
from lungtexture.training.nodules.cases import BACKGROUND, CLASS_LIMITS, NODULE, SURE_READERS, NoduleCase
from lungtexture.training.nodules.network import Outliner, soft_masks
from lungtexture.training.nodules.samples import Sampler
from lungtexture.training.nodules.scanner import rescanned
from lungtexture.training.nodules.statistics import Statistics

log = logging.getLogger(__name__)
OUTLINE_LEVELS = (-0.5, -0.25, 0.0, 0.25, 0.5, 0.75, 1.0)
"""What may be added to the outline's logits, so that outlines are as wide as the readers'."""
_RECIPE = 3
"""Part of a kept file's name. Raise it when views come to be made differently."""
_RESCAN_STRENGTHS = (0.6, 1.0)
_NODULES_PER_SIMULATED = 3.5
_SIMULATED_RADIUS_MM, _SIMULATED_OFF_CENTRE = (4, 16), 0.1
_CHUNK = 16
_PARTS_MARGIN_VOXELS = 3

_BOUNDARIES = (CLASS_LIMITS[0] - 0.05, CLASS_LIMITS[1] + 0.08)
"""A mean of exactly 2.5 or 3.5 is part-solid."""
_SPICULATION_BOUNDARY = 2.85
"""A mean of exactly 3 is spiculated."""
_LOWEST_SCORE, _SCORE_SPAN = 1, 4
_SIMULATED_WEIGHT = 0.5
_LASTING_VARIANCE, _READER_VARIANCE = 0.4, 1.6
"""For a view's weight: a mean score's variance has a part that no reader removes, and one that shrinks with each."""
_LASTING_DOUBT, _READER_DOUBT, _SIMULATED_DOUBT = 0.03, 0.45, 0.01
"""The same two parts, in squared scores, for how sharply a target changes at a class boundary."""


@dataclass(frozen=True)
class Views:
    """A row for each look at a nodule. Simulated nodules have no readers. `spiculation` is 0 if not scored.

    `judges` may tune the rule: sure nodules, as they were scanned. `possible` says which textures a nodule's parts
    allow, and `dice` how well it is outlined at each of OUTLINE_LEVELS.
    """

    features: Tensor
    sections: Tensor
    scores: Tensor
    spiculation: Tensor
    readers: Tensor
    folds: Tensor
    judges: Tensor
    possible: Tensor
    dice: Tensor

    @property
    def weights(self) -> Tensor:
        of_real = 1 / (_LASTING_VARIANCE + _READER_VARIANCE / self.readers)
        return torch.where(self.readers > 0, of_real, _SIMULATED_WEIGHT)

    @property
    def targets(self) -> Tensor:
        """How likely more readers' mean is to lie above each class boundary, and the score's place from 1 to 5."""
        return self._targets(self.scores, _BOUNDARIES)

    @property
    def spiculation_targets(self) -> Tensor:
        return self._targets(self.spiculation.clamp(min=_LOWEST_SCORE), (_SPICULATION_BOUNDARY,))

    @property
    def best_outline_level(self) -> float:
        return OUTLINE_LEVELS[int(self.dice[self.readers > 0].mean(dim=0).argmax())]

    def _targets(self, scores: Tensor, boundaries: tuple[float, ...]) -> Tensor:
        doubt = torch.where(self.readers > 0, _LASTING_DOUBT + _READER_DOUBT / self.readers, _SIMULATED_DOUBT).sqrt()
        above = [torch.special.ndtr((scores - boundary) / doubt) for boundary in boundaries]
        return torch.stack([*above, (scores - _LOWEST_SCORE) / _SCORE_SPAN], dim=1)


def collect_views(cases: list[NoduleCase], outliner: Outliner, device: str, simulate: bool, work: Path | None) -> Views:
    """Fold by fold, each from its own cases alone, so that runs which hold out different folds share `work`."""
    outliner.to(device, memory_format=torch.channels_last_3d).eval()  # type: ignore[call-overload]
    parts = []
    for fold in sorted({case.fold for case in cases if case.kind != BACKGROUND}):
        own = [case for case in cases if case.fold == fold]
        kept = work / f"fold{fold}-{_fingerprint(own, outliner, simulate)}.views" if work else None
        if kept and kept.is_file():
            parts.append(Views(**torch.load(kept, map_location=device, weights_only=True)))
            continue
        log.info("Outlining the nodules of fold %d", fold)
        with torch.random.fork_rng(), torch.no_grad():
            torch.manual_seed(abs(fold))
            parts.append(_of_fold(Bank(own, device), outliner, simulate))
        if kept:
            with write_atomically(kept) as temporary:
                torch.save(vars(parts[-1]), temporary)
    return _together(parts)


def _of_fold(bank: Bank, outliner: Outliner, simulate: bool) -> Views:
    parts = []
    numbers = [number for number, case in enumerate(bank.cases) if case.kind != BACKGROUND]
    for clicks in bank.middles(numbers).split(_CHUNK):
        cubes, outlines = bank.cut(clicks, bank.turns(clicks))
        cases = [bank.cases[number] for number in clicks[:, 0].long().tolist()]
        truths = [(case.score, case.spiculation, len(case.scores), _is_judge(case)) for case in cases]
        parts += _looked_at(outliner, cubes, outlines, bank.spacings[clicks[:, 0].long(), 2], truths, cases[0].fold)
    sampler = Sampler(bank, np.random.default_rng(0)) if simulate else None
    if sampler and sampler.pools.lung:
        for _ in range(max(round(len(numbers) / _NODULES_PER_SIMULATED / _CHUNK), 1)):
            made = sampler.simulated(_CHUNK, _SIMULATED_RADIUS_MM, _SIMULATED_OFF_CENTRE)
            truths = [(score, 0.0, 0, False) for score in made.score.tolist()]
            parts += _looked_at(outliner, made.cubes, made.outline, made.thickness_mm, truths, bank.cases[0].fold)
    return _together(parts)


def _looked_at(
    outliner: Outliner,
    cubes: Tensor,
    outlines: Tensor,
    thickness_mm: Tensor,
    truths: list[tuple[float, float, int, bool]],
    fold: int,
) -> list[Views]:
    """The cubes as they are, and rescanned under the same outlines. A truth is a view's four columns from `scores`."""
    with in_16_bits(cubes.device.type):
        maps = torch.cat([outliner(part[:, None])[0] for part in cubes.split(1 if cubes.is_cpu else _CHUNK)]).float()
    masks = soft_masks(maps)
    scores, spiculation, readers, judges = torch.tensor(truths, device=cubes.device).T
    possible = torch.ones(len(cubes), len(TEXTURE_NAMES), dtype=torch.bool, device=cubes.device)
    for row in judges.nonzero()[:, 0].tolist():
        possible[row] = _possible(cubes[row], maps[row], float(thickness_mm[row]))
    dice = torch.stack([_dice(maps[:, 0] + level > 0, outlines > 0.5) for level in OUTLINE_LEVELS], dim=1)
    folds = torch.full_like(scores, fold)
    statistics = Statistics().to(cubes.device)
    views = []
    for strength in (0, *_RESCAN_STRENGTHS):
        features, sections = statistics(rescanned(cubes, thickness_mm, strength) if strength else cubes, masks)
        judging = (judges > 0) & (not strength)
        views.append(Views(features, sections.half(), scores, spiculation, readers, folds, judging, possible, dice))
    return views


def _is_judge(case: NoduleCase) -> bool:
    return case.kind == NODULE and len(case.scores) >= SURE_READERS


def _possible(cube: Tensor, maps: Tensor, thickness_mm: float) -> Tensor:
    """As a click would judge it, on slices as far apart as the scan's."""
    step = max(round(thickness_mm / CUBE_SPACING_MM), 1)
    slices = slice(CUBE_MIDDLE % step, None, step)
    outline, core = to_array(maps[:, slices] > 0)
    names = set(TEXTURE_NAMES)
    if outline.any():
        box = bounding_box(outline, _PARTS_MARGIN_VOXELS)
        hu = np.interp(to_array(cube[slices][box]), (0, 1), HU_WINDOW)
        affine = np.diag([CUBE_SPACING_MM, CUBE_SPACING_MM, step * CUBE_SPACING_MM, 1])
        names = possible_textures(hu, with_core(hu, Scan(outline[box], affine), core[box]), core[box])
    return torch.tensor([name in names for name in TEXTURE_NAMES])


def _dice(drawn: Tensor, true: Tensor) -> Tensor:
    both, of_drawn, of_true = (mask.flatten(1).count_nonzero(dim=1) for mask in (drawn & true, drawn, true))
    return 2 * both / (of_drawn + of_true).clamp(min=1)


def _together(parts: list[Views]) -> Views:
    return Views(*(torch.cat([getattr(part, column.name) for part in parts]) for column in fields(Views)))


def _fingerprint(cases: list[NoduleCase], outliner: Outliner, simulate: bool) -> str:
    said = [(case.id, case.kind, case.scores, case.spiculation) for case in cases]
    digest = hashlib.sha256(repr((_RECIPE, simulate, said)).encode())
    for case in cases:
        digest.update(case.scan.voxels.tobytes() + case.outline.tobytes())
    for weights in outliner.state_dict().values():
        digest.update(to_array(weights).tobytes())
    return digest.hexdigest()[:12]
