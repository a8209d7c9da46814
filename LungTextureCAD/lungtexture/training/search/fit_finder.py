"""Training the finder, on blocks of lung with a few things pasted into each, and on nodules as they were scanned.

The recipe's numbers are set by eye, and were not swept.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss, softplus

from lungtexture.models.runtime import to_tensor
from lungtexture.nodules.search.settings import CELL_VOXELS, LEVELS, SearchSettings
from lungtexture.nodules.search.volumes import Volume, cube_axes
from lungtexture.training.fitting import Budget, fit, in_16_bits
from lungtexture.training.muon import Muon
from lungtexture.training.search.augment import Augmenter, turned
from lungtexture.training.search.hosts import THIN_MM, Host
from lungtexture.training.search.lesions import overlay
from lungtexture.training.search.network import Finder
from lungtexture.training.search.stock import LEVEL_DIAMETERS_MM, Stock, draw

_BATCH, _SIDE = 6, 40
_RATE, _WEIGHT_DECAY = 6e-3, 0.03
_LEVEL_SHARES = np.array([0.67, 0.25, 0.08])
_REAL_SHARE, _SLAB_SHARE, _SHAM_SHARE, _MARKED_SHARE = 0.18, 0.1, 0.3, 0.04
_REAL_SLAB_SHARE = 0.4
_TRIES = (7, 4, 2)
"""To paste a nodule into a block, at each level."""
_INNER_SHARE = 0.85
_APART_MM, _SLAB_SITES_MM = 5, 1.5
_OWN_CELLS = 0.9
"""Any cell so near to a nodule's middle may mark it."""
_UNSURE_CELLS = 0.8
"""So far around a thing, a cell is not blamed for marking it."""
_NEGATIVE_WEIGHT, _FOCUS = 0.5, 1.5
_SHAPE_WEIGHT, _SHAPE_TOLERANCE = 1.0, 0.15
_NEVER = -1e4


@dataclass(frozen=True)
class _Thing:
    place: np.ndarray
    diameter_mm: float
    counts: bool


class Blocks:
    def __init__(self, stock: Stock, settings: SearchSettings) -> None:
        self.stock = stock
        self.settings = settings
        self.rng = stock.rng
        self.augmenter = Augmenter(stock.rng)

    def batch(self, size: int) -> tuple[Tensor, Tensor, Tensor]:
        """Blocks, their levels, and rows of things: the block, the place and diameter in cells, and if it counts."""
        levels = [draw(_LEVEL_SHARES, self.rng) for _ in range(size)]
        blocks, things = zip(*map(self._block, levels), strict=True)
        rows = np.concatenate([np.c_[np.full(len(each), number), each] for number, each in enumerate(things)])
        return to_tensor(np.stack(blocks))[:, None], torch.eye(LEVELS)[levels], to_tensor(rows.astype(np.float32))

    def _block(self, level: int) -> tuple[np.ndarray, np.ndarray]:
        steps_mm = self.settings.level_mm(level) * self.augmenter.zoom()
        if self.rng.random() < _REAL_SHARE and (real := self.stock.real(level)):
            axes = cube_axes(real.place + self.rng.uniform(-1, 1, 3) * CELL_VOXELS * steps_mm, steps_mm, _SIDE)
            cut = self.rng.random() < _REAL_SLAB_SHARE
            source = self.augmenter.slab(real.volume, real.place) if cut else real.volume
            block = Volume(source.on(axes), axes)
            things = [_Thing(real.place, real.diameter_mm, True)]
            tumble = False
        else:
            host = self.stock.host()
            block, things = self._pasted(host, level, steps_mm)
            tumble = host.slice_mm <= THIN_MM and not level
        self.augmenter.rescan(block)
        order, flips = self.augmenter.symmetry(tumble)
        cell_mm = CELL_VOXELS * steps_mm
        low, high = LEVEL_DIAMETERS_MM[level]
        rows = []
        for thing in things:
            cells = ((thing.place - block.corner) / cell_mm)[order]
            cells = np.where(flips, _SIDE / CELL_VOXELS - cells, cells)
            inside = ((cells > 0) & (cells < _SIDE / CELL_VOXELS)).all()
            counts = thing.counts and inside and low <= thing.diameter_mm <= high
            rows.append([*cells, thing.diameter_mm / cell_mm.mean(), counts])
        return turned(block.values, order, flips), np.reshape(rows, (-1, 5))

    def _pasted(self, host: Host, level: int, steps_mm: np.ndarray) -> tuple[Volume, list[_Thing]]:
        sites = host.sites.places
        marked = host.marked
        middle = sites[self.rng.integers(len(sites))]
        if marked.counts.any() and self.rng.random() < _MARKED_SHARE:
            middle = self.rng.choice(marked.places[marked.counts]) + self.rng.normal(0, CELL_VOXELS * steps_mm)
        cut = self.rng.random() < _SLAB_SHARE
        source = self.augmenter.slab(host.pyramid.own, middle) if cut else host.pyramid
        centre = middle + np.array([self.rng.uniform(-1, 1) * CELL_VOXELS * steps_mm[0], 0, 0]) if cut else middle
        axes = cube_axes(centre, steps_mm, _SIDE)
        block = Volume(source.on(axes), axes)
        reach_mm = _SIDE * steps_mm / 2
        near = (np.abs(marked.places - centre) < reach_mm + marked.diameters_mm[:, None]).all(axis=1)
        things = list(map(_Thing, marked.places[near], marked.diameters_mm[near], marked.counts[near]))
        inner_mm = _INNER_SHARE * reach_mm
        if cut:
            inner_mm[0] = _SLAB_SITES_MM
            things = [_Thing(thing.place, thing.diameter_mm, False) for thing in things]
        among = np.flatnonzero((np.abs(sites - middle) <= inner_mm).all(axis=1))
        if len(among) and not level and self.rng.random() < _SHAM_SHARE:
            overlay(block, self.stock.sham(host).placed(sites[self.rng.choice(among)], host.pyramid.own.axes[0]))
        for _ in range(1 if host.diseased else _TRIES[level]):
            pasted = self.stock.nodule(host, level, among)
            if pasted and all(_apart(pasted.place, pasted.diameter_mm, thing) for thing in things):
                overlay(block, pasted.filling)
                things.append(_Thing(pasted.place, pasted.diameter_mm, True))
        return block, things


def fit_finder(
    finder: Finder, stock: Stock, settings: SearchSettings, budget: Budget, device: str, pace: float = 1.0
) -> None:
    """`pace` scales the learning rate."""
    finder.to(device, memory_format=torch.channels_last_3d).train()  # type: ignore[call-overload]
    blocks = Blocks(stock, settings)

    def step_loss() -> Tensor:
        values, levels, things = (tensor.to(device) for tensor in blocks.batch(_BATCH))
        with in_16_bits(device):
            maps = finder(values, levels)
        return finder_loss(maps.float(), things)

    fit(finder, Muon(finder.parameters(), pace * _RATE, _WEIGHT_DECAY), step_loss, budget)
    finder.eval()


def finder_loss(maps: Tensor, things: Tensor) -> Tensor:
    """One of the cells at a nodule must mark it, and no cell that is clear of all things. Easy cells count little."""
    sides = (torch.arange(count, device=maps.device) + 0.5 for count in maps.shape[2:])
    middles = torch.cartesian_prod(*sides)
    logits = maps[:, 0].flatten(1)
    owners = things[:, 0].long()
    offsets = things[:, None, 1:4] - middles
    distances = offsets.norm(dim=2)
    radii = things[:, 4:5] / 2
    counts = things[:, 5] > 0
    unsure = torch.zeros_like(logits).index_add_(0, owners, (distances < radii + _UNSURE_CELLS).float()) > 0
    false = (softplus(logits) * logits.detach().sigmoid() ** _FOCUS)[~unsure].sum()
    marks = torch.where(distances < _OWN_CELLS, logits[owners], _NEVER)[counts]
    missed = softplus(-marks.logsumexp(dim=1)).sum()
    on_nodule = counts[:, None] & (distances < (radii + _UNSURE_CELLS / 2).clamp(min=_OWN_CELLS))
    shapes = torch.cat([offsets, things[:, None, 4:5].log().expand(-1, len(middles), 1)], dim=2)
    errors = smooth_l1_loss(maps[:, 1:].flatten(2).mT[owners], shapes, reduction="none", beta=_SHAPE_TOLERANCE)
    shares = on_nodule / on_nodule.sum(dim=1, keepdim=True).clamp(min=1)
    misshapen = (errors.sum(dim=2) * shares).sum()
    return (missed + _NEGATIVE_WEIGHT * false + _SHAPE_WEIGHT * misshapen) / (2 * len(maps))


def _apart(place: np.ndarray, diameter_mm: float, thing: _Thing) -> bool:
    return bool(np.linalg.norm(place - thing.place) > (diameter_mm + thing.diameter_mm) / 2 + _APART_MM)
