"""Batches for the outliner: real nodules, real and simulated nodules pasted into real lung, and clicks on no nodule.

Numbers are set by eye against real scans.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from torch import Tensor

from lungtexture.nodules.cube import CUBE_VOXELS, windowed
from lungtexture.training.nodules.bank import Bank, Pool, each
from lungtexture.training.nodules.lesions import TISSUE, at_middle, lifted, paste, radii_mm, simulated
from lungtexture.training.nodules.scanner import (
    along_s,
    blurred,
    chance,
    field_of_view,
    rescanned,
    slicings,
    sometimes,
    uniform,
)

_ECHO_AFTER = 8
_UNKNOWN = -1.0

# The shares of a batch
_THIN_SHARE = 0.25
_WHOLE_SHARE = 0.08
_TRANSPLANTED_SHARE = 0.17
_SIMULATED_SHARE = 0.17
_WHOLE_NEGATIVE_SHARE = 0.12
_THIN_NEGATIVE_SHARE = 0.06
_DECOY_SHARE = 0.15

_LOG_ZOOM = 0.22
_TUMBLE_CHANCE = 0.25
_RADIUS_MM = (2, 23)
_OFF_CENTRE_CHANCE = 0.6
_MOST_RADII_OFF_CENTRE = 0.9
_LOBED_CHANCE = 0.5

_CUBES_PER_NEIGHBOUR = 7
_NEIGHBOUR_RADIUS_MM = (2, 8)
_NEIGHBOUR_GAP_MM = (3, 13)
_NEIGHBOUR_HALO_MM = 0.7
_MOST_HALO_ON_NODULE = 0.15
_MOST_HALO_ON_CLICK = 0.01

_LUNG = float(windowed(-850))
_HAZE = float(windowed(-500))
_DENSE = float(windowed(-300))
_BULK = float(windowed(-200))
_BULK_MM = 1.0
_SURELY_SOLID_FROM_SCORE = 4.5
_SURELY_NON_SOLID_BELOW_SCORE = 2

_THICKENED_CHANCE = 0.2
_THICKENED_BELOW_MM = 1.9
_THICKENED_MM = (1.5, 5)
_OUTLINE_GAIN_PER_MM = 0.06
_LEAST_SMEAR = 0.05


@dataclass(frozen=True)
class Samples:
    """Cubes [n, S, P, L] and their truth. `core` is negative where it is not known; `score` is 0 off a nodule."""

    cubes: Tensor
    outline: Tensor
    core: Tensor
    score: Tensor
    thickness_mm: Tensor


class Sampler:
    def __init__(self, bank: Bank, rng: np.random.Generator) -> None:
        self.bank = bank
        self.pools = bank.pools(rng)
        self.decoys = Pool([], [], bank.device)

    def batches(self, size: int) -> Iterator[Samples]:
        """Endless batches. Each comes again a little later, turned over, which is cheaper than to make a new one."""
        waiting: deque[Samples] = deque()
        while True:
            waiting.append(self.batch(size))
            yield waiting[-1]
            if len(waiting) > _ECHO_AFTER:
                old = waiting.popleft()
                yield replace(old, cubes=_turned(old.cubes), outline=_turned(old.outline), core=_turned(old.core))

    def batch(self, size: int) -> Samples:
        """About `size` samples, of all the kinds that the cases allow."""
        pools = self.pools
        kinds = (
            (_THIN_SHARE, [pools.thin], lambda count: self._real(pools.thin, count)),
            (_WHOLE_SHARE, [pools.whole], lambda count: self._real(pools.whole, count)),
            (_TRANSPLANTED_SHARE, [pools.thin, pools.lung], self._transplanted),
            (_SIMULATED_SHARE, [pools.lung], lambda count: self.simulated(count, lobed=_LOBED_CHANCE)),
            (_WHOLE_NEGATIVE_SHARE, [pools.whole_negative], lambda count: self._negative(pools.whole_negative, count)),
            (_THIN_NEGATIVE_SHARE, [pools.thin_negative], lambda count: self._negative(pools.thin_negative, count)),
            (_DECOY_SHARE, [self.decoys], lambda count: self._negative(self.decoys, count)),
        )
        possible = [(share, make) for share, needs, make in kinds if all(needs)]
        total = sum(share for share, _ in possible)
        parts = [make(max(round(size * share / total), 1)) for share, make in possible]
        samples = _joined(parts)
        self._add_neighbours(samples)
        return _scanned_again(samples)

    def simulated(
        self,
        count: int,
        radius_mm: tuple[float, float] = _RADIUS_MM,
        off_centre: float = _MOST_RADII_OFF_CENTRE,
        lobed: float = 0.0,
    ) -> Samples:
        cubes, thickness_mm = self._surroundings(self.pools.lung, count)
        radius = radii_mm(cubes, *radius_mm)
        away_mm = sometimes(radius * uniform(cubes, 0, off_centre), _OFF_CENTRE_CHANCE)
        lesions = simulated(self.bank, thickness_mm, radius, away_mm, lobed)
        cubes, outline = paste(cubes, lesions)
        return Samples(cubes, outline, torch.minimum(lesions.core, outline), lesions.score, thickness_mm)

    def _real(self, pool: Pool, count: int) -> Samples:
        clicks = pool.draw(count)
        case = clicks[:, 0].long()
        cubes, outline = self._cut(clicks, self.bank.widenings(clicks))
        score = self.bank.scores[case]
        return Samples(cubes, outline, _likely_core(cubes, outline, score), score, self.bank.spacings[case, 2])

    def _transplanted(self, count: int) -> Samples:
        cubes, thickness_mm = self._surroundings(self.pools.lung, count)
        lesions = lifted(self.bank, self.pools.thin.draw(count))
        cubes, outline = paste(cubes, lesions)
        # Judged without its new surroundings, whose vessels are no core.
        alone = _LUNG + lesions.filling * (TISSUE - _LUNG)
        return Samples(cubes, outline, _likely_core(alone, outline, lesions.score), lesions.score, thickness_mm)

    def _negative(self, pool: Pool, count: int) -> Samples:
        cubes, thickness_mm = self._surroundings(pool, count)
        nothing = torch.zeros_like(cubes)
        return Samples(cubes, nothing, nothing, torch.zeros_like(thickness_mm), thickness_mm)

    def _surroundings(self, pool: Pool, count: int) -> tuple[Tensor, Tensor]:
        clicks = pool.draw(count)
        cubes, _ = self._cut(clicks)
        return cubes, self.bank.spacings[clicks[:, 0].long(), 2]

    def _cut(self, clicks: Tensor, widenings: Tensor | int = 1) -> tuple[Tensor, Tensor]:
        return self.bank.cut(clicks, self.bank.turns(clicks, zoom=_LOG_ZOOM, tumble=_TUMBLE_CHANCE) * widenings)

    def _add_neighbours(self, samples: Samples) -> None:
        """Put a second nodule near the click in some cubes, where it touches neither the click nor the first."""
        count = max(len(samples.cubes) // _CUBES_PER_NEIGHBOUR, 1)
        part = torch.randperm(len(samples.cubes), device=self.bank.device)[:count]
        cubes = samples.cubes[part]
        radius = radii_mm(cubes, *_NEIGHBOUR_RADIUS_MM)
        away_mm = radius + uniform(cubes, *_NEIGHBOUR_GAP_MM)
        lesions = simulated(self.bank, samples.thickness_mm[part], radius, away_mm)
        halo = blurred(lesions.outline, _NEIGHBOUR_HALO_MM)
        on_nodule = (halo * samples.outline[part]).flatten(1).amax(dim=1)
        apart = (on_nodule < _MOST_HALO_ON_NODULE) & (at_middle(halo) < _MOST_HALO_ON_CLICK)
        with_neighbour, _ = paste(cubes, lesions)
        samples.cubes[part] = torch.where(each(apart), with_neighbour, cubes)


def _joined(parts: list[Samples]) -> Samples:
    columns = ([getattr(part, field.name) for part in parts] for field in fields(Samples))
    return Samples(*map(torch.cat, columns))


def _turned(cubes: Tensor) -> Tensor:
    """Upside down and with L and P exchanged, about the same middle voxel."""
    downwards = -torch.arange(CUBE_VOXELS, device=cubes.device) % CUBE_VOXELS
    return cubes[:, downwards].mT.contiguous()


def _likely_core(cubes: Tensor, outline: Tensor, score: Tensor) -> Tensor:
    """Nobody outlined solid parts. Dense bulk is one; haze is not, nor a vessel in haze, nor what lies beside it."""
    surely_solid = each(score >= _SURELY_SOLID_FROM_SCORE)
    bulky = blurred(cubes, _BULK_MM) > _BULK
    solid = (cubes > _DENSE) & (bulky | surely_solid) & (outline > 0)
    hazy = (cubes < _HAZE) | each(score < _SURELY_NON_SOLID_BELOW_SCORE) | ((outline == 0) & ~surely_solid)
    return torch.where(hazy, 0.0, torch.where(solid, 1.0, _UNKNOWN))


def _scanned_again(samples: Samples) -> Samples:
    """The samples with thicker slices for some, another kernel and noise, and the scan's ends at other places."""
    cubes = samples.cubes
    old_mm = samples.thickness_mm
    new_mm = uniform(cubes, *_THICKENED_MM)
    thickened = chance(cubes, _THICKENED_CHANCE) & (old_mm < _THICKENED_BELOW_MM)
    new_mm = torch.where(thickened, new_mm, 0)
    slices = slicings(new_mm)
    thickness_mm = torch.maximum(old_mm, new_mm)
    seen = field_of_view(cubes)
    outline = along_s(samples.outline, slices) * each(1 + _OUTLINE_GAIN_PER_MM * new_mm)
    outline = outline.clamp(max=1) * seen
    smeared = along_s(samples.core.abs(), slices) > _LEAST_SMEAR
    core = torch.where(each(thickened) & smeared, _UNKNOWN, samples.core)
    cubes = rescanned(along_s(cubes, slices), thickness_mm) * seen
    return replace(samples, cubes=cubes, outline=outline, core=core, thickness_mm=thickness_mm)
