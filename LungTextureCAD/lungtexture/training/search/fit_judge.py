"""Training the judge, on nodules and on the finder's own false candidates.

A stack holds only its nodule's slices. So false candidates come from the stacks too and from slabs of the whole scans,
scans and stacks are cut short as often for a nodule as for none, and most nodules are shown pasted into whole lung.
The recipe's numbers are set by eye, and were not swept.
"""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, binary_cross_entropy_with_logits, grid_sample

from lungtexture.models.runtime import to_array, to_tensor
from lungtexture.nodules.search.passes import Candidate, Lungs, Network, find_candidates, patch_axes, peaks
from lungtexture.nodules.search.settings import SearchSettings
from lungtexture.nodules.search.volumes import Pyramid, Volume
from lungtexture.training.fitting import Budget, fit, in_16_bits
from lungtexture.training.muon import Muon
from lungtexture.training.search.augment import Augmenter, turned
from lungtexture.training.search.hosts import THIN_MM, Host
from lungtexture.training.search.lesions import overlay
from lungtexture.training.search.network import SearchNetwork
from lungtexture.training.search.stock import Stock, draw

log = logging.getLogger(__name__)
_BATCH = 32
_RATE, _WEIGHT_DECAY = 3e-3, 0.05
_SHARES = {"pasted": 0.27, "real": 0.18, "marked": 0.02, "mined": 0.41, "beside": 0.06, "sliced": 0.03, "sham": 0.03}
_LEVEL_SHARES = np.array([0.68, 0.26, 0.06])
_MINED_A_SCAN, _MINED_LOGIT = (520, 140, 30), -7.0
_OFF_MARK_MM, _OFF_MARK_DIAMETERS, _OFF_NODULE_MM = 3, 0.25, 6
"""What lies nearer to a marked finding may be part of it."""
_MOST_NODULES_OF_A_PATIENT = 3
"""With more, what lies beside one in its stack may well be another."""
_MINED_A_STACK, _STACK_RIM_MM = 3, 8
_SLABS_A_SCAN, _MINED_A_SLAB = 14, (5, 2, 0)
_EASIEST_WEIGHT, _FIRST_DOUBT = 0.03, 0.3
_PLACE_SPREAD_MM, _PLACE_SPREAD_DIAMETERS, _SIZE_SPREAD = 0.45, 0.07, 0.2
_SLAB_CHANCE, _STACK_SLAB_CHANCE = 0.08, 0.4
_ROTATED_SHARE = 0.7
_SMOOTHING = 0.01
"""Of the labels, some of which are wrong."""


@dataclass(frozen=True, eq=False)
class Spot:
    """A place to show. Only a `Pyramid` is a whole scan. `sliced` shows it always cut short."""

    source: Pyramid | Volume
    place: np.ndarray
    diameter_mm: float
    sliced: bool = False


@dataclass(frozen=True, eq=False)
class _Sample:
    detail: np.ndarray
    diameter_mm: float
    is_nodule: bool
    mined: int | None = None


class Patches:
    """A false candidate is drawn the more often, the more it looked like a nodule when it was last seen."""

    def __init__(self, stock: Stock, settings: SearchSettings, network: Network, rejected: Sequence[Spot]) -> None:
        self.stock = stock
        self.settings = settings
        self.rng = stock.rng
        self.augmenter = Augmenter(stock.rng)
        found = [(host, _false_candidates(host, network, settings, _MINED_A_SCAN)) for host in stock.hosts]
        false = [(host, one) for host, candidates in found for one in candidates]
        self.mined = [Spot(host.pyramid, one.place, one.diameter_mm) for host, one in false]
        self.mined += [_as_found(spot, network, settings) for spot in rejected]
        self.doubts = np.array([_FIRST_DOUBT / (1 + math.exp(-one.logit)) for _, one in false] + [1] * len(rejected))
        self.beside = _beside_nodules(stock, network, settings)
        self.sliced = [spot for host in stock.hosts for spot in self._in_slabs(host, network)]
        self.marked = [
            Spot(host.pyramid, host.marked.places[number], host.marked.diameters_mm[number])
            for host in stock.hosts
            for number in np.flatnonzero(host.marked.counts)
        ]
        log.info("False candidates: %d in whole scans, %d in stacks", len(self.mined), len(self.beside))
        lacking = {kind for kind in ("mined", "beside", "sliced", "marked") if not getattr(self, kind)}
        self._shares = np.array([0 if kind in lacking else share for kind, share in _SHARES.items()])

    def batch(self, size: int) -> list[_Sample]:
        samples: list[_Sample] = []
        while len(samples) < size:
            if sample := self._draw(list(_SHARES)[draw(self._shares, self.rng)]):
                samples.append(sample)
        return samples

    def _in_slabs(self, host: Host, network: Network) -> Iterator[Spot]:
        """What the finder takes for a nodule once the slices above and below are gone."""
        for site in self.rng.choice(host.sites.places, _SLABS_A_SCAN):
            slab = Pyramid.of(self.augmenter.slab(host.pyramid.own, site), self.settings)
            for one in _false_candidates(replace(host, pyramid=slab), network, self.settings, _MINED_A_SLAB):
                yield Spot(host.pyramid, np.array([site[0], *one.place[1:]]), one.diameter_mm, sliced=True)

    def _draw(self, kind: str) -> _Sample | None:
        if kind == "mined":
            number = draw(self.doubts + _EASIEST_WEIGHT, self.rng)
            return self._sample(self.mined[number], False, mined=number)
        if kind in ("beside", "sliced", "marked"):
            spots = getattr(self, kind)
            return self._sample(spots[self.rng.integers(len(spots))], kind == "marked")
        if kind == "real":
            real = self.stock.real()
            return self._sample(Spot(real.volume, real.place, real.diameter_mm), True) if real else None
        host = self.stock.host()
        if kind == "sham":
            sham = self.stock.sham(host)
            place = self.rng.choice(host.sites.places)
            filling = sham.placed(place, host.pyramid.own.axes[0])
            return self._sample(Spot(host.pyramid, place, sham.diameter_mm), False, filling)
        pasted = self.stock.nodule(host, draw(_LEVEL_SHARES, self.rng))
        if pasted is None:
            return None
        return self._sample(Spot(host.pyramid, pasted.place, pasted.diameter_mm), True, pasted.filling)

    def _sample(self, spot: Spot, is_nodule: bool, filling: Volume | None = None, mined: int | None = None) -> _Sample:
        rng = self.rng
        diameter_mm = spot.diameter_mm * math.exp(rng.normal(0, _SIZE_SPREAD))
        place = spot.place + rng.normal(0, _PLACE_SPREAD_MM + _PLACE_SPREAD_DIAMETERS * diameter_mm, 3)
        axes = patch_axes(place, diameter_mm, self.settings, self.augmenter.zoom())
        whole = isinstance(spot.source, Pyramid)
        own = spot.source.own if isinstance(spot.source, Pyramid) else spot.source
        cut = spot.sliced or rng.random() < (_SLAB_CHANCE if whole else _STACK_SLAB_CHANCE)
        source = self.augmenter.slab(own, spot.place) if cut else spot.source
        detail = Volume(source.on(axes), axes)
        if filling:
            overlay(detail, filling)
        self.augmenter.rescan(detail)
        symmetry = self.augmenter.symmetry(whole and own.axes[0].step_mm <= THIN_MM and not cut)
        return _Sample(turned(detail.values, *symmetry), diameter_mm, is_nodule, None if cut else mined)


def fit_judge(
    network: SearchNetwork,
    stock: Stock,
    rejected: Sequence[Spot],
    settings: SearchSettings,
    budget: Budget,
    device: str,
    pace: float = 1.0,
) -> None:
    """`pace` scales the learning rate."""
    judge = network.to(device, memory_format=torch.channels_last_3d).eval().judge  # type: ignore[call-overload]
    with torch.no_grad(), in_16_bits(device):
        patches = Patches(stock, settings, lambda *inputs: network(*(one.to(device) for one in inputs)), rejected)
    judge.train()

    def step_loss() -> Tensor:
        samples = patches.batch(_BATCH)
        details = to_tensor(np.stack([sample.detail for sample in samples]), device)
        _rotate(details)
        sizes = torch.tensor([sample.diameter_mm for sample in samples], dtype=torch.float32, device=device)
        with in_16_bits(device):
            logits = judge(details[:, None], sizes).float()
        for sample, doubt in zip(samples, to_array(logits.sigmoid()), strict=True):
            if sample.mined is not None:
                patches.doubts[sample.mined] = (patches.doubts[sample.mined] + doubt) / 2
        truth = torch.tensor([1 - _SMOOTHING if sample.is_nodule else _SMOOTHING for sample in samples], device=device)
        return binary_cross_entropy_with_logits(logits, truth)

    fit(judge, Muon(judge.parameters(), pace * _RATE, _WEIGHT_DECAY), step_loss, budget)
    judge.eval()


def _rotate(patches: Tensor) -> None:
    """Turn the first patches of a batch by any angle."""
    count = round(_ROTATED_SHARE * len(patches))
    angles = torch.rand(count, device=patches.device) * math.pi / 2
    nought = torch.zeros_like(angles)
    turns = torch.stack([angles.cos(), -angles.sin(), nought, angles.sin(), angles.cos(), nought], dim=1).view(-1, 2, 3)
    grid = affine_grid(turns, list(patches[:count].shape), align_corners=False)
    patches[:count] = grid_sample(patches[:count], grid, padding_mode="reflection", align_corners=False)


def _false_candidates(host: Host, network: Network, settings: SearchSettings, most: Sequence[int]) -> list[Candidate]:
    candidates = find_candidates(host.pyramid, host.lungs, network, settings, most, _MINED_LOGIT)
    return [
        one
        for one in candidates
        if host.marked.clear(one.place[None], _OFF_MARK_MM + _OFF_MARK_DIAMETERS * one.diameter_mm)[0]
    ]


def _as_found(spot: Spot, network: Network, settings: SearchSettings) -> Spot:
    """The finder's likeliest candidate there, if it has one: a rejection does not keep the size that the judge saw."""
    assert isinstance(spot.source, Pyramid)
    coarsest = spot.source.levels[-1]
    anywhere = Lungs(Volume(np.ones(coarsest.values.shape, bool), coarsest.axes))
    for one in sorted(find_candidates(spot.source, anywhere, network, settings), key=lambda one: -one.logit):
        if np.linalg.norm(one.place - spot.place) <= max(one.diameter_mm / 2, _OFF_MARK_MM):
            return Spot(spot.source, one.place, one.diameter_mm)
    return spot


def _beside_nodules(stock: Stock, network: Network, settings: SearchSettings) -> list[Spot]:
    """The finder's likeliest other places in the stacks and cubes, which show the lungs of many more patients."""
    nodules = Counter(real.patient for real in stock.reals)
    spots = []
    for real in stock.reals:
        if nodules[real.patient] <= _MOST_NODULES_OF_A_PATIENT:
            volume = real.volume.with_step(settings.spacing_mm)
            places, diameters_mm, logits = peaks(volume, 0, network, settings, _MINED_LOGIT)
            apart = np.linalg.norm(places - real.place, axis=1) > real.diameter_mm + _OFF_NODULE_MM
            size_mm = real.volume.steps_mm * real.volume.values.shape
            apart &= (np.minimum(places, size_mm - places)[:, 1:] > _STACK_RIM_MM).all(axis=1)
            best = np.flatnonzero(apart)[logits[apart].argsort()[-_MINED_A_STACK:]]
            spots += [Spot(real.volume, places[number], diameters_mm[number]) for number in best]
    return spots
