"""Other scanners, other lungs, and scans that end near the place that is looked at.

The ranges only widen what training shows, and are set by eye against real scans.
"""

import numpy as np
from numpy.random import Generator

from lungtexture.nodules.search.volumes import BEYOND_HU, Volume
from lungtexture.simulation.canvas import AIR_HU, TISSUE_HU

_ZOOM_SPREAD, _STRETCH_SPREAD = 0.1, 0.06
_DENSER_SHARE = (-0.06, 0.16)
_CONTRAST = (0.4, 1.8)
"""Of what is denser than tissue: bone, and vessels with or without contrast medium."""
_OFFSET_HU = 15
_NOISE_CHANCE, _MOST_NOISE_HU, _NOISE_VOXELS = 0.4, 70, 400_000
_NOISE_FALL = 1.5
"""Averaging divides white noise by the root of the voxel's volume."""
_FEWEST_SLICES = 3
_SLAB_MM, _FEWEST_CHANCE = (0.0, 15.0), 0.6
_KERNEL_CHANCE, _SHARPENING = 0.4, (-0.6, 1.0)
"""Times a voxel's excess over its four neighbours in the slice, if those are 1 mm away. Below 0, it blurs."""


class Augmenter:
    def __init__(self, rng: Generator) -> None:
        self.rng = rng
        self._noise = rng.standard_normal(_NOISE_VOXELS, np.float32)

    def zoom(self) -> np.ndarray:
        return np.exp(self.rng.normal(0, _ZOOM_SPREAD) + self.rng.normal(0, _STRETCH_SPREAD, 3))

    def slab(self, volume: Volume, place: np.ndarray) -> Volume:
        """A few slices around a place."""
        reaches_mm = np.zeros(2) if self.rng.random() < _FEWEST_CHANCE else self.rng.uniform(*_SLAB_MM, 2)
        slices = volume.axes[0]
        below, above = np.maximum(reaches_mm // slices.step_mm, _FEWEST_SLICES // 2).astype(int)
        middle = min(max(int((place[0] - slices.start_mm) // slices.step_mm), 0), slices.count - 1)
        return volume[max(middle - below, 0) : middle + above + 1, :, :]

    def rescan(self, view: Volume) -> None:
        """Noise and a kernel's effect fall with the size of the voxels."""
        rng = self.rng
        hu = view.values
        pixel_mm = view.axes[1].step_mm
        beyond = hu < AIR_HU - 1
        hu -= TISSUE_HU
        hu *= np.where(hu < 0, np.float32(1 - rng.uniform(*_DENSER_SHARE)), np.float32(rng.uniform(*_CONTRAST)))
        hu += TISSUE_HU + rng.normal(0, _OFFSET_HU)
        if rng.random() < _NOISE_CHANCE:
            noise_hu = _MOST_NOISE_HU * rng.random() ** 2 / pixel_mm**_NOISE_FALL
            first = rng.integers(len(self._noise) - hu.size)
            hu += self._noise[first : first + hu.size].reshape(hu.shape) * noise_hu
        if rng.random() < _KERNEL_CHANCE:
            _sharpen(hu, rng.uniform(*_SHARPENING) / pixel_mm**2)
        np.maximum(hu, AIR_HU, out=hu)
        hu[beyond] = BEYOND_HU

    def symmetry(self, tumble: bool) -> tuple[list[int], np.ndarray]:
        """Which axes are mirrored, after they were put in which order. Only thin slices can be laid on their side."""
        order = self.rng.permutation(3).tolist() if tumble else [0, *(self.rng.permutation(2) + 1).tolist()]
        return order, self.rng.random(3) < 0.5


def _sharpen(hu: np.ndarray, amount: float) -> None:
    neighbours = hu[:, :-2, 1:-1] + hu[:, 2:, 1:-1] + hu[:, 1:-1, :-2] + hu[:, 1:-1, 2:]
    inner = hu[:, 1:-1, 1:-1]
    inner += amount * (inner - neighbours / 4)


def turned(values: np.ndarray, order: list[int], flips: np.ndarray) -> np.ndarray:
    return np.flip(values.transpose(order), tuple(np.flatnonzero(flips)))
