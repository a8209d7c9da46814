"""All cases on the training device, from which cubes are cut at any position and angle."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from lungtexture.models.runtime import to_tensor
from lungtexture.nodules.cube import CUBE_MIDDLE, CUBE_SPACING_MM, CUBE_VOXELS, windowed
from lungtexture.nodules.looks import WIDE_ZOOM
from lungtexture.scan.crops import bounding_box
from lungtexture.training.nodules.cases import BACKGROUND, CACHE_PIXELS, NoduleCase
from lungtexture.training.nodules.sites import CLEAR, HILUM, VESSEL, WALL, local_sites, pick

_AXES = 3
_THIN_MM = 1.3

# Clicks on nodules. Those that more readers saw are surer, subsolid ones are rare, and large ones rare and varied.
_CLICKS = 64
_VOXELS_PER_CENTRAL = 20
_FEWEST_CENTRAL = 2
_CLICK_SCATTER_VOXELS = (0, 0.6, 0.6)
_MOST_READERS = 4
_SUBSOLID_BELOW_SCORE = 4
_SUBSOLID_WEIGHT = 1.6
_USUAL_WIDTH_MM, _MOST_SIZE_WEIGHT = 10, 6
_WIDE_FROM_MM, _WIDE_CHANCE = 30, 0.3
"""So wide a nodule is sometimes shown as the cube for a mass shows it."""

# Clicks elsewhere
_NEGATIVE_SHARES = {CLEAR: 0.14, VESSEL: 0.46, HILUM: 0.24, WALL: 0.16}
_SITES = {"whole": 400, "thin": 24}
_PLENTIFUL_SHARE = 0.01
"""A kind of place that fills less of a case is drawn less often."""
_BORDER_PIXELS = 8
_END_MM = 6

# Lung
_LEVEL_STRIDE = 4
_LUNG_BELOW_HU = -600
_ASSUMED_LUNG_HU = -850
_PARENCHYMA_HU = (-950, -650)


class Pool:
    """Rows of (case, k, j, i) to draw from, by weight."""

    def __init__(self, rows: list[np.ndarray], weights: list[float], device: str) -> None:
        each = [np.full(len(group), weight / max(len(group), 1)) for group, weight in zip(rows, weights, strict=True)]
        self.rows = to_tensor(np.concatenate([np.empty((0, 4)), *rows]).astype(np.float32), device)
        self._cumulative = to_tensor(np.concatenate([np.empty(0), *each]).cumsum(), device)

    def __len__(self) -> int:
        return len(self.rows)

    def draw(self, count: int) -> Tensor:
        chances = torch.rand(count, device=self.rows.device, dtype=torch.float64) * self._cumulative[-1]
        return self.rows[torch.searchsorted(self._cumulative, chances)]


@dataclass(frozen=True)
class Pools:
    """Clicks on nodules and off them, in thin stacks and in whole surroundings, and lung to paste nodules into.

    `anatomy` are clicks on the vessels, hila and walls of scans whose every nodule is marked.
    """

    thin: Pool
    whole: Pool
    thin_negative: Pool
    whole_negative: Pool
    lung: Pool
    anatomy: Pool


class Bank:
    """The cases' slices as one tall volume, with an empty slice between cases, so that one call cuts many cubes."""

    def __init__(self, cases: list[NoduleCase], device: str) -> None:
        self.cases = cases
        self.device = device
        starts = np.cumsum([1] + [len(case.outline) + 1 for case in cases])
        images = np.zeros((starts[-1], CACHE_PIXELS, CACHE_PIXELS), np.float32)
        outlines = np.zeros(images.shape, bool)
        for case, start in zip(cases, starts, strict=False):
            depth, rows, columns = case.outline.shape
            padding = ((0, 0), (0, CACHE_PIXELS - rows), (0, CACHE_PIXELS - columns))
            images[start : start + depth] = np.pad(windowed(case.scan.voxels), padding, "symmetric")
            if case.kind != BACKGROUND:
                outlines[start : start + depth, :rows, :columns] = _filled(case.outline)
        self._images, self._outlines = (to_tensor(array, device).float()[None, None] for array in (images, outlines))
        self._starts = self._column(starts[:-1])
        self._depths = self._column([len(case.outline) for case in cases])
        self.spacings = self._column([case.scan.spacing for case in cases])
        self.scores = self._column([case.score if case.scores else 0 for case in cases])
        self._widths_mm = self._column([_width_mm(case) for case in cases])
        self.lung_levels = self._column([_lung_level(case) for case in cases])
        self.steps_mm = (torch.arange(CUBE_VOXELS, device=device) - CUBE_MIDDLE) * CUBE_SPACING_MM

    def cut(self, clicks: Tensor, turns: Tensor) -> tuple[Tensor, Tensor]:
        """Cubes and outlines at rows of (case, k, j, i). `turns` take a cube's (L, P, S) to the case's.

        Past its sides a case is mirrored, and past its end slices it fades to air, as a scan does.
        """
        case = clicks[:, 0].long()
        grid = self.offsets(turns / self.spacings[case][:, :, None], clicks[:, 1:].flip(1))
        level = torch.minimum(grid[..., 2].clamp(min=-1), each(self._depths[case]))
        height = level + each(self._starts[case])
        # Heights are squeezed to the width of a slice, so that one scaling takes all three axes to -1 to 1.
        squeeze = CACHE_PIXELS / self._images.shape[2]
        grid[..., 2] = height * squeeze + 0.5 * (squeeze - 1)
        grid.mul_(2 / CACHE_PIXELS).add_(1 / CACHE_PIXELS - 1)
        grid = grid.flatten(0, 1)[None]
        cubes, outlines = (
            torch.nn.functional.grid_sample(volume, grid, padding_mode=padding, align_corners=False)
            for volume, padding in ((self._images, "reflection"), (self._outlines, "zeros"))
        )
        return cubes.view(height.shape), outlines.view(height.shape)

    def offsets(self, matrices: Tensor, origins: Tensor) -> Tensor:
        """[n, S, P, L, 3]: each voxel's (L, P, S) mm from the cube's middle, times a matrix, plus an origin."""
        across, down, up = (self.steps_mm[None, :, None] * matrices[:, None, :, axis] for axis in range(_AXES))
        slices = up + origins[:, None]
        plane = down[:, :, None] + across[:, None]
        return slices[:, :, None, None] + plane[:, None]

    def turns(self, clicks: Tensor, zoom: float = 0.0, tumble: float = 0.0) -> Tensor:
        """Random turns about S and mirrorings. A share of the cases with thin slices is laid on its side."""
        count = len(clicks)
        device = self.device
        angle = torch.rand(count, device=device) * 2 * math.pi
        cos = angle.cos()
        sin = angle.sin()
        nought = torch.zeros_like(angle)
        rows = ([cos, -sin, nought], [sin, cos, nought], [nought, nought, nought + 1])
        turns = torch.stack([torch.stack(row, dim=1) for row in rows], dim=1)
        # On its side, a stack shows a real nodule's ends along S with their real surroundings.
        thin = self.spacings[clicks[:, 0].long(), 2] < _THIN_MM
        tumbled = thin & (torch.rand(count, device=device) < tumble)
        turns = torch.where(tumbled[:, None, None], turns.roll(1, dims=2), turns)
        mirrors = torch.randint(2, (count, 1, _AXES), device=device) * 2 - 1
        log_zooms = zoom * (2 * torch.rand(count, 1, 1, device=device) - 1)
        return turns * mirrors * log_zooms.exp()

    def widenings(self, clicks: Tensor) -> Tensor:
        """Factors for `turns` that show some of the masses at half their size."""
        masses = self._widths_mm[clicks[:, 0].long()] >= _WIDE_FROM_MM
        widened = masses & (torch.rand(len(clicks), device=self.device) < _WIDE_CHANCE)
        return torch.where(widened, WIDE_ZOOM, 1)[:, None, None]

    def middles(self, numbers: list[int]) -> Tensor:
        """For these cases, a click on the outline's voxel nearest to its centre of mass."""
        rows = []
        for number in numbers:
            inside, distances = _voxels_from_middle(self.cases[number])
            rows.append([number, *inside[distances.argmin()]])
        return self._column(rows)

    def pools(self, rng: np.random.Generator) -> Pools:
        groups: dict[str, tuple[list[np.ndarray], list[float]]] = {name: ([], []) for name in Pools.__annotations__}

        def add(pool: str, number: int, indices: np.ndarray, weight: float) -> None:
            rows, weights = groups[pool]
            rows.append(np.c_[np.full(len(indices), number), indices])
            weights.append(weight)

        for number, case in enumerate(self.cases):
            depth = "whole" if case.whole else "thin"
            if case.kind != BACKGROUND:
                add(depth, number, _clicks(case, rng), _nodule_weight(case))
            inner = _away_from_edges(case)
            for kind, mask in local_sites(case.scan, case.outline).items():
                sites = pick(mask & inner, _SITES[depth], rng)
                share = np.count_nonzero(mask & inner) / inner.size
                plenty = min(share / _PLENTIFUL_SHARE, 1)
                add(f"{depth}_negative", number, sites, _NEGATIVE_SHARES[kind] * plenty)
                if case.whole and kind == CLEAR:
                    add("lung", number, sites[_in_lung(case, sites)], plenty)
                if case.kind == BACKGROUND and kind != CLEAR:
                    add("anatomy", number, sites, plenty)
        return Pools(**{name: Pool(*group, self.device) for name, group in groups.items()})

    def _column(self, values: list | np.ndarray) -> Tensor:
        return to_tensor(np.asarray(values, np.float32), self.device)


def each(values: Tensor) -> Tensor:
    """One value a cube, shaped to broadcast over [n, S, P, L]."""
    return values[:, None, None, None]


def _filled(outline: np.ndarray) -> np.ndarray:
    """A cavity belongs to its nodule, whether or not the readers drew round it."""
    box = ndimage.find_objects(outline.view(np.uint8))[0]
    filled = outline.copy()
    filled[box] = ndimage.binary_fill_holes(outline[box], ndimage.generate_binary_structure(2, 1)[None])
    return filled


def _voxels_from_middle(case: NoduleCase) -> tuple[np.ndarray, np.ndarray]:
    """A nodule's voxels, and how many mm each lies from its centre of mass."""
    inside = np.argwhere(_filled(case.outline))
    offsets_mm = (inside - inside.mean(axis=0)) * case.scan.spacing[::-1]
    return inside, np.linalg.norm(offsets_mm, axis=1)


def _nodule_weight(case: NoduleCase) -> float:
    weight = math.sqrt(min(len(case.scores), _MOST_READERS))
    if case.score < _SUBSOLID_BELOW_SCORE:
        weight *= _SUBSOLID_WEIGHT
    areas = (_width_mm(case) / _USUAL_WIDTH_MM) ** 2
    return weight * min(max(areas, 1), _MOST_SIZE_WEIGHT)


def _width_mm(case: NoduleCase) -> float:
    """The mean side of the axial box around a nodule."""
    if case.kind == BACKGROUND:
        return 0.0
    _, rows, columns = bounding_box(case.outline)
    return float(np.mean(case.scan.spacing[:2] * (columns.stop - columns.start, rows.stop - rows.start)))


def _away_from_edges(case: NoduleCase) -> np.ndarray:
    ends = round(_END_MM / case.scan.spacing[2]) if case.whole else 0
    sides = slice(_BORDER_PIXELS, -_BORDER_PIXELS)
    inner = np.zeros_like(case.outline)
    inner[ends : len(inner) - ends, sides, sides] = True
    return inner


def _clicks(case: NoduleCase, rng: np.random.Generator) -> np.ndarray:
    """Clicks anywhere in a nodule, a few just beside it, and more at its middle, where recentring leads."""
    inside, distances = _voxels_from_middle(case)
    nearest = distances.argsort()[: max(len(inside) // _VOXELS_PER_CENTRAL, _FEWEST_CENTRAL)]
    central = inside[rng.choice(nearest, _CLICKS // 2)]
    anywhere = inside[rng.integers(len(inside), size=_CLICKS // 2)]
    scatter = rng.normal(size=anywhere.shape) * _CLICK_SCATTER_VOXELS
    return np.concatenate([central, anywhere + scatter])


def _lung_level(case: NoduleCase) -> float:
    sample = case.scan.voxels[:, ::_LEVEL_STRIDE, ::_LEVEL_STRIDE]
    air = sample[sample < _LUNG_BELOW_HU]
    return float(windowed(np.median(air) if len(air) else _ASSUMED_LUNG_HU))


def _in_lung(case: NoduleCase, sites: np.ndarray) -> np.ndarray:
    """Most of what surrounds a site in lung is airy, but denser than the air outside the patient or in the trachea."""
    around = np.arange(-_BORDER_PIXELS, _BORDER_PIXELS + 1, 2)
    k, j, i = sites.T[..., None, None]
    hu = case.scan.voxels[k, j + around[:, None], i + around]
    darkest, densest = _PARENCHYMA_HU
    parenchyma = (hu > darkest) & (hu < densest)
    return np.asarray(parenchyma.mean(axis=(1, 2)) > 0.5)
