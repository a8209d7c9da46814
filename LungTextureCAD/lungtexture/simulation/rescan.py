"""A real scan made again: in another breath, on another grid, with another kernel and more noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from lungtexture.anatomy.air import AS_CALIBRATED_HU
from lungtexture.models.runtime import to_array, to_tensor
from lungtexture.scan.crops import values_at, voxel_points
from lungtexture.scan.hounsfield import AIR_HU
from lungtexture.scan.scan import Scan, ScanInfo
from lungtexture.simulation.breathing import Breath
from lungtexture.simulation.painted_nodules import PaintedNodule

KERNELS = {"smooth": -0.6, "standard": 0.3, "sharp": 1.2}
"""How much of the fine detail each adds. Interpolation has taken some away."""
_DETAIL_MM = 0.8
_NOISE_GRAIN_PIXELS = 0.6
_THICKNESSES_MM = (1.0, 1.25, 2.0, 2.5, 3.0)
_PIXEL_MM = (0.6, 0.9)
_NOISE_HU = (8.0, 30.0)
_LATTICE_MM = 4.0
_LEAST_BLUR_SLICES = 0.1
_AROUND_LUNGS_MM = np.array([45.0, 50.0, 15.0])
_LOWEST_HU = AIR_HU - 100
"""Padding is lower, and would bleed into the air beside it."""
_AERATED_HU = (-700, -300)
"""Lung below the first figure thins and thickens with the breath, and tissue above the second does not."""


@dataclass(frozen=True)
class Protocol:
    """`noise_hu` comes on top of the first scan's noise."""

    pixel_mm: float
    thickness_mm: float
    kernel: str
    noise_hu: float

    @classmethod
    def random(cls, rng: np.random.Generator, first: Scan) -> "Protocol":
        """Its slices are no thinner than the first scan's, which holds no finer detail."""
        thinnest_mm = thickness_of(first)
        thicknesses = [each for each in _THICKNESSES_MM if each >= round(thinnest_mm, 2)] or [thinnest_mm]
        kernel = str(rng.choice(list(KERNELS)))
        return cls(rng.uniform(*_PIXEL_MM), float(rng.choice(thicknesses)), kernel, rng.uniform(*_NOISE_HU))


def thickness_of(scan: Scan) -> float:
    return scan.info.thickness_mm or float(scan.spacing[2])


def rescan(
    first: Scan,
    lungs: np.ndarray,
    breath: Breath,
    protocol: Protocol,
    rng: np.random.Generator,
    nodules: Sequence[tuple[PaintedNodule, np.ndarray]] = (),
) -> Scan:
    """`first` has axial slices, and `lungs` lies on its grid. Each of `nodules` is painted at a point of the repeat."""
    spacing = np.array([protocol.pixel_mm, protocol.pixel_mm, protocol.thickness_mm])
    start = breath.low + breath.couch - _AROUND_LUNGS_MM
    extent = breath.high - breath.low + 2 * _AROUND_LUNGS_MM
    deeper_mm = max(breath.depth, 0) * extent[2]
    start[2] -= deeper_mm
    extent[2] += deeper_mm
    counts = np.ceil(extent / spacing).astype(int)
    repeat = Scan(np.empty(counts[::-1], np.int16), _affine(start, spacing))
    lattice = _lattice(first, lungs, breath, start, (counts - 1) * spacing)
    _resample(_thickened(first, protocol.thickness_mm), lattice, repeat.voxels)
    for nodule, centre in nodules:
        nodule.turned(breath.turn).paint(repeat, centre, protocol.thickness_mm)
    for image in repeat.voxels:
        image[...] = _reconstructed(image, protocol, rng)
    return Scan(repeat.voxels, repeat.affine, ScanInfo(protocol.kernel, protocol.thickness_mm))


def _affine(start: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    affine = np.diag([*spacing, 1.0])
    affine[:3, 3] = start
    return affine


def _lattice(first: Scan, lungs: np.ndarray, breath: Breath, start: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """[4, k, j, i] over the repeat: where to sample the first scan, from -1 to 1, and the gain in lung density."""
    counts = np.ceil(extent / _LATTICE_MM).astype(int) + 1
    steps = extent / (counts - 1)
    sources = breath.to_first(voxel_points(Scan(np.empty(counts[::-1]), _affine(start, steps))))
    slopes = np.stack(np.gradient(sources, *steps[::-1], axis=(0, 1, 2))[::-1], -1)
    in_lung = ndimage.maximum_filter(values_at(Scan(lungs, first.affine), sources, 0) > 0, 3)
    gain = np.where(in_lung, np.linalg.det(slopes) - 1, 0)
    places = 2 * first.to_index(sources) / (np.array(first.voxels.shape[::-1]) - 1) - 1
    return np.concatenate([np.moveaxis(places, -1, 0), gain[None]]).astype(np.float32)


def _thickened(first: Scan, thickness_mm: float) -> np.ndarray:
    """HU above air. Slices are boxes, whose variance is a twelfth of their thickness squared."""
    sigma = np.sqrt(max(thickness_mm**2 - thickness_of(first) ** 2, 0) / 12) / first.spacing[2]
    levels = np.eye(len(first.voxels), dtype=np.float32)
    weights = ndimage.gaussian_filter1d(levels, sigma, axis=0) if sigma > _LEAST_BLUR_SLICES else levels
    return np.tensordot(weights, np.maximum(first.voxels, _LOWEST_HU).astype(np.float32) - AS_CALIBRATED_HU, 1)


def _resample(above_air: np.ndarray, lattice: np.ndarray, voxels: np.ndarray) -> None:
    source = to_tensor(above_air, "cpu")[None, None]
    nodes = to_tensor(lattice, "cpu")
    for image, level in zip(voxels, np.linspace(0, lattice.shape[1] - 1, len(voxels)), strict=True):
        below = min(int(level), lattice.shape[1] - 2)
        plane = torch.lerp(nodes[:, below], nodes[:, below + 1], float(level - below))
        plane = functional.interpolate(plane[None], image.shape, mode="bilinear", align_corners=True)[0]
        grid = plane[:3].permute(1, 2, 0)[None, None]
        values = functional.grid_sample(source, grid, padding_mode="border", align_corners=True)[0, 0, 0]
        aerated = ((_AERATED_HU[1] - AS_CALIBRATED_HU - values) / (_AERATED_HU[1] - _AERATED_HU[0])).clamp(0, 1)
        image[...] = to_array((values * (1 + aerated * plane[3]) + AS_CALIBRATED_HU).round())


def _reconstructed(image: np.ndarray, protocol: Protocol, rng: np.random.Generator) -> np.ndarray:
    hu = image.astype(np.float32)
    detail = hu - ndimage.gaussian_filter(hu, _DETAIL_MM / protocol.pixel_mm, truncate=3)
    noise = ndimage.gaussian_filter(rng.standard_normal(hu.shape, np.float32), _NOISE_GRAIN_PIXELS, truncate=2)
    return np.asarray(np.rint(hu + KERNELS[protocol.kernel] * detail + noise * (protocol.noise_hu / noise.std())))
