"""Moving axial slices between grids, and the attenuation windows that the networks see."""

from collections.abc import Sequence

import numpy as np
import torch

from lungtexture.models.runtime import to_tensor
from lungtexture.scan.grids import Grid, blending_weights, nearest_pixels

Window = tuple[float, float]
"""The lowest and the highest HU."""

HU_RANGE = (-1024.0, 600.0)
"""Training clips slices to this, so that metal does not bleed into the lung when they are resampled."""
WINDOWS = ((-1400, -950), (-1400, 200), (-160, 240))
"""Those that training uses: low, normal and high attenuation, from Gao et al."""


class Resampler:
    """Takes (..., rows, columns) tensors from one grid to another. Beyond the source, its edge continues."""

    def __init__(self, source: Grid, target: Grid, device: str, sigma_mm: float | None = None) -> None:
        pairs = list(zip(source, target, strict=True))
        self._rows, self._columns = (_taps(blending_weights(old, new, sigma_mm), device) for old, new in pairs)
        self._nearest = [to_tensor(nearest_pixels(old, new), device) for old, new in pairs]

    def smooth(self, images: torch.Tensor) -> torch.Tensor:
        """Linear interpolation that averages where it shrinks, or a Gaussian if `sigma_mm` was given."""
        *leading, rows, columns = images.shape
        planes = images.reshape(-1, rows, columns).float()
        # Columns are resampled as the rows of a transposed copy, which is made while the planes are small.
        if len(self._rows[0]) < rows:
            planes = self._across(_weighted_rows(planes, *self._rows))
        else:
            planes = _weighted_rows(self._across(planes), *self._rows)
        return planes.reshape(*leading, *planes.shape[1:])

    def positive(self, images: torch.Tensor) -> torch.Tensor:
        """uint8: 1 where the interpolated values are above 0."""
        return (self.smooth(images) > 0).view(torch.uint8)

    def nearest(self, labels: torch.Tensor) -> torch.Tensor:
        widened = labels.gather(-1, self._nearest[1].expand(*labels.shape[:-1], -1))
        return widened.index_select(-2, self._nearest[0])

    def _across(self, planes: torch.Tensor) -> torch.Tensor:
        count, _, columns = planes.shape
        transposed = planes.reshape(-1, columns).T.contiguous()
        resampled = _weighted_rows(transposed[None], *self._columns)[0]
        return resampled.T.contiguous().unflatten(0, (count, -1))


def attenuation_channels(hu: torch.Tensor, windows: Sequence[Window] = WINDOWS) -> torch.Tensor:
    """(slices, rows, columns) in HU as (slices, windows, rows, columns), each window scaled to 0..1."""
    channels = torch.empty((len(hu), len(windows), *hu.shape[1:]), device=hu.device)
    for channel, (low, high) in enumerate(windows):
        torch.sub(hu, low, out=channels[:, channel]).div_(high - low)
    return channels.clamp_(0, 1)


def load_slices(voxels: np.ndarray, device: str, clip_hu: Window = HU_RANGE) -> torch.Tensor:
    """HU on the device, clipped."""
    return to_tensor(voxels, device).float().clamp_(*clip_hu)


def _weighted_rows(planes: torch.Tensor, indices: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """A sparse matrix times each plane. On a CPU this is several times faster than a dense product or a convolution."""
    count, rows, columns = planes.shape
    first_rows = torch.arange(0, count * rows, rows, device=planes.device)
    in_table = (first_rows[:, None, None] + indices).flatten(0, 1)
    table = planes.reshape(-1, columns).contiguous()
    sums = torch.nn.functional.embedding_bag(in_table, table, per_sample_weights=weights.repeat(count, 1), mode="sum")
    return sums.unflatten(0, (count, -1))


def _taps(weights: np.ndarray, device: str) -> tuple[torch.Tensor, torch.Tensor]:
    """The columns and values of each row's weights."""
    width = int(np.count_nonzero(weights, axis=1).max())
    indices = np.minimum((weights > 0).argmax(1), weights.shape[1] - width)[:, None] + np.arange(width)
    return to_tensor(indices, device), to_tensor(np.take_along_axis(weights, indices, 1), device)
