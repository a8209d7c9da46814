"""How much a band of the image looks like a fissure: a thin bright sheet, in a layer that no vessel crosses."""

import numpy as np
import torch
from torch.nn import functional

from lungtexture.anatomy.lobes.band import DENSE_HU, SAMPLE_MM, LungImage
from lungtexture.anatomy.lobes.surface import Surface
from lungtexture.models.runtime import to_array, to_tensor

# Swept with the limits of `fissures`.
SAMPLES_PER_CELL = 4
PATCH_SAMPLES = 5
"""To each side of a cell's middle: the flat patch over which likeness is averaged."""
FLANK_MM, FLANK_PER_THICKNESS = 1.8, 0.45
"""How far to each side a sheet is compared with the lung around it."""
VESSEL_DEVIATIONS = (2.0, 5.0)
"""Above the lung around it, in median deviations: where a sample begins to count as vessel, and where it fully does."""
VESSEL_FREE_MM = 3.0
"""To each side of a fissure."""
_WHOLE_STEPS = 100
"""Patches are summed in 16-bit integers, which is twice as quick, and holds samples from -2.7 to 2.7."""
_WEIGHT_SAMPLES = 3
_GLANCE = np.s_[::3, ::5, ::3]
_LEAST_DEVIATION_HU = 3.0
_LEAST_VESSEL_SHARE, _MOST_CROWDED = 0.02, -2.0
_LUNG_LAYERS = 9


class Band:
    """Samples [column, row, offset] around a surface on the image's columns, whose rows are SAMPLE_MM apart."""

    def __init__(self, image: LungImage, surface: Surface, reach_mm: float, layer_mm: float) -> None:
        layers = round(reach_mm / layer_mm)
        self._layer_mm = layer_mm
        self.offsets_mm = np.arange(-layers, layers + 1) * layer_mm
        self._reach = round((FLANK_MM + FLANK_PER_THICKNESS * image.thickness_mm) / layer_mm)
        wide = image.hu.band(surface, np.arange(-layers - self._reach, layers + self._reach + 1) * layer_mm)
        self._hu = wide[..., self._reach : -self._reach]
        self._flanks = wide[..., : -2 * self._reach], wide[..., 2 * self._reach :]
        self._column_mm = image.column_mm
        self.weights = _weights(image, surface, self.offsets_mm)
        self._counted = self.weights[_GLANCE] > 0.5

    def sheets(self) -> torch.Tensor:
        """Contrast with the mean of both flanks. The border between two lobes of unequal density has it too."""
        return self._contrast((self._flanks[0] + self._flanks[1]).mul_(0.5))

    def plain_sheets(self) -> torch.Tensor:
        """Contrast with the brighter flank, which the edge of a lesion lacks."""
        return self._contrast(torch.maximum(*self._flanks))

    def sides_of_sheets(self) -> list[torch.Tensor]:
        return [self._contrast(flank) for flank in self._flanks]

    def clearings(self) -> torch.Tensor:
        """1 where no vessel is near, and 0 on average."""
        smooth = _running_mean(self._hu, self._reach // 2)
        lung = smooth[..., :: max(len(self.offsets_mm) // _LUNG_LAYERS, 1)].median(2, keepdim=True).values
        brighter = smooth.sub_(lung)
        low, high = VESSEL_DEVIATIONS
        vessels = brighter.div_(self._deviation(brighter)).sub_(low).div_(high - low).clamp_(0, 1)
        vessels = _running_mean(
            vessels.masked_fill_(self._hu >= DENSE_HU - 1, 1), round(VESSEL_FREE_MM / self._layer_mm)
        )
        counted = vessels[_GLANCE][self._counted]
        typical = max(float(counted.mean()) if len(counted) else 0, _LEAST_VESSEL_SHARE)
        return vessels.div_(-typical).add_(1).clamp_(min=_MOST_CROWDED).mul_(self.weights)

    def best_patches(self, samples: torch.Tensor, slopes: np.ndarray) -> np.ndarray:
        """[row, column, offset] of the cells: the highest mean over a patch that leans by any two of the slopes."""
        whole = (samples * _WHOLE_STEPS).to(torch.int16)
        along_rows = _line_sums(whole.permute(1, 0, 2), slopes * SAMPLE_MM / self._layer_mm)
        patches = _line_sums(along_rows.permute(2, 0, 1, 3), slopes * self._column_mm / self._layer_mm)
        best = to_array(patches.amax(0).amax(1)).swapaxes(0, 1)
        return np.asarray(best / (_WHOLE_STEPS * (2 * PATCH_SAMPLES + 1) ** 2))

    def inside(self) -> np.ndarray:
        """[row, column, offset] of the cells: how much the image counts in each one's patch."""
        return self.best_patches(self.weights, np.zeros(1))

    def _contrast(self, around: torch.Tensor) -> torch.Tensor:
        """From -1 to 1. A vessel is far brighter than a fissure, and may not count for more than typical contrast."""
        contrast = self._hu - around
        return contrast.div_(self._deviation(contrast)).clamp_(-1, 1).mul_(self.weights)

    def _deviation(self, values: torch.Tensor) -> float:
        counted = values[_GLANCE][self._counted]
        return max(float(counted.abs().median()) if len(counted) else 0, _LEAST_DEVIATION_HU)


def _weights(image: LungImage, surface: Surface, offsets_mm: np.ndarray) -> torch.Tensor:
    """They vary slowly, so each stands for a few rows and columns."""
    rows, row_groups = _grouped(surface.rows, image.hu.device)
    columns, column_groups = _grouped(surface.columns, image.hu.device)
    return image.weights(surface.at(rows, columns), offsets_mm).index_select(1, row_groups)[column_groups]


def _grouped(places: np.ndarray, device: str) -> tuple[np.ndarray, torch.Tensor]:
    """The middle of each group of neighbours, and the group of each place."""
    groups = np.arange(len(places)) // _WEIGHT_SAMPLES
    return np.bincount(groups, places) / np.bincount(groups), to_tensor(groups, device)


def _running_mean(values: torch.Tensor, reach: int) -> torch.Tensor:
    layers = torch.arange(values.shape[-1], device=values.device)
    window = ((layers[:, None] - layers).abs() <= reach).float()
    return values @ (window / window.sum(0))


def _line_sums(values: torch.Tensor, rises: np.ndarray) -> torch.Tensor:
    """[rise, cell, ...]: sums along short lines that run through the first axis, and rise through the last."""
    shifts = np.rint(np.outer(rises, np.arange(-PATCH_SAMPLES, PATCH_SAMPLES + 1))).astype(int)
    reach = int(np.abs(shifts).max())
    padded = functional.pad(values, (reach, reach, *(0, 0) * (values.ndim - 2), PATCH_SAMPLES, PATCH_SAMPLES))
    count, layers = len(values), values.shape[-1]
    sums = values.new_zeros(len(rises), *values[::SAMPLES_PER_CELL].shape)
    for total, line in zip(sums, shifts + reach, strict=True):
        for tap, shift in enumerate(line):
            total += padded[tap : tap + count : SAMPLES_PER_CELL, ..., shift : shift + layers]
    return sums
