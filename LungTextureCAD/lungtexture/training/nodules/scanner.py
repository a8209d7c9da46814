"""What a scanner does to a batch of cubes [n, S, P, L]: blur, slices, noise and the ends of the scan.

Numbers are set by eye against real scans.
"""

import torch
from torch import Tensor

from lungtexture.nodules.cube import CUBE_MIDDLE, CUBE_SPACING_MM, CUBE_VOXELS, HU_WINDOW
from lungtexture.training.nodules.bank import each

HU = 1 / (HU_WINDOW[1] - HU_WINDOW[0])
"""One HU in a cube's windowed values."""
_NARROWEST_SIGMA_MM = 0.05
_LEAST_WEIGHT = 1e-6
_NOISE_GRAIN_MM = (0.2, 0.6)

_OTHER_KERNEL_CHANCE = 0.5
_KERNEL_MM = (0.35, 0.7)
_SMOOTHING = (-0.8, 1)
"""Below 0 it sharpens."""
_NOISE_CHANCE = 0.5
_MOST_NOISE_HU = 50
_GAIN_ERROR = (-0.04, 0.04)
_OFFSET_HU = (-25, 25)

_CUT_OFF_CHANCE = 0.12
_END_DISTANCE_MM = (1.5, 14)
_SIDE_DISTANCE_MM = (10, 40)
_BEYOND_THE_CUBE_MM = 99
_FADING_MM = 1.5


def uniform(like: Tensor, low: float, high: float) -> Tensor:
    """One random number for each of a batch."""
    return torch.empty(len(like), device=like.device).uniform_(low, high)


def chance(like: Tensor, share: float) -> Tensor:
    return uniform(like, 0, 1) < share


def gaussians(sigmas_mm: Tensor) -> Tensor:
    """Matrices [n, 64, 64] that blur along one axis."""
    positions = _positions(sigmas_mm)
    sigmas = sigmas_mm.clamp(min=_NARROWEST_SIGMA_MM)[:, None, None]
    sigmas_apart = (positions[:, None] - positions) / sigmas
    return (-0.5 * sigmas_apart**2).softmax(dim=2)


def slicings(thickness_mm: Tensor) -> Tensor:
    """Matrices that average along S into slices, one of them through the middle, and interpolate between these."""
    positions = _positions(thickness_mm)
    thickness = thickness_mm.clamp(min=CUBE_SPACING_MM)[:, None, None]
    slice_positions = positions[:, None] / CUBE_SPACING_MM * thickness
    apart = (slice_positions - positions).abs()
    overlap = ((thickness / 2 - apart) / CUBE_SPACING_MM + 0.5).clamp(_LEAST_WEIGHT, 1)
    averaging = overlap / overlap.sum(dim=2, keepdim=True)
    interpolating = (1 - apart / thickness).relu().mT
    return interpolating @ averaging


def in_plane(cubes: Tensor, matrices: Tensor) -> Tensor:
    count = len(cubes)
    across = (cubes.reshape(count, -1, CUBE_VOXELS) @ matrices.mT).view_as(cubes)
    return matrices[:, None] @ across


def along_s(cubes: Tensor, matrices: Tensor) -> Tensor:
    return (matrices @ cubes.flatten(2)).view_as(cubes)


def blurred(cubes: Tensor, sigma_mm: float) -> Tensor:
    matrices = gaussians(torch.full((len(cubes),), sigma_mm, device=cubes.device))
    return along_s(in_plane(cubes, matrices), matrices)


def noise(cubes: Tensor, thickness_mm: Tensor) -> Tensor:
    """Noise with a standard deviation of about 1, as coarse as a random kernel makes it."""
    kernels = gaussians(uniform(cubes, *_NOISE_GRAIN_MM))
    left_by_kernel = kernels[:, CUBE_MIDDLE].square().sum(dim=1)
    voxels_in_slice = (thickness_mm / CUBE_SPACING_MM).clamp(min=1)
    gain = 1 / left_by_kernel * voxels_in_slice.sqrt()
    grain = in_plane(torch.randn_like(cubes), kernels)
    return along_s(grain, slicings(thickness_mm) * gain[:, None, None])


def scanned_slices(cubes: Tensor) -> Tensor:
    """1 for each slice within the scan, and 0 past its ends."""
    return (cubes.amax(dim=(2, 3), keepdim=True) > 0).float()


def sometimes(values: Tensor, share: float) -> Tensor:
    """A random share of the values, and 0 for the rest."""
    return torch.where(chance(values, share), values, 0)


def rescanned(cubes: Tensor, thickness_mm: Tensor, strength: float = 1.0) -> Tensor:
    """The cubes with a smoother or sharper kernel, more noise, and a small error of calibration."""
    inside = scanned_slices(cubes)
    smooth = in_plane(cubes, gaussians(uniform(cubes, *_KERNEL_MM)))
    smoothing = sometimes(uniform(cubes, *_SMOOTHING), _OTHER_KERNEL_CHANCE) * strength
    cubes = torch.lerp(cubes, smooth, each(smoothing))
    noise_hu = uniform(cubes, 0, 1) ** 2 * _MOST_NOISE_HU
    level = sometimes(noise_hu * HU, _NOISE_CHANCE) * strength
    gain = 1 + uniform(cubes, *_GAIN_ERROR) * strength
    offset = uniform(cubes, *_OFFSET_HU) * HU * strength
    cubes = cubes * each(gain) + each(offset)
    cubes = cubes + noise(cubes, thickness_mm) * each(level)
    return (cubes * inside).clamp(0, 1)


def field_of_view(cubes: Tensor) -> Tensor:
    """1 within a scan, and 0 past its ends and sides, which some of the cubes reach at random places."""
    positions = _positions(cubes)

    def span(distance_mm: tuple[float, float]) -> Tensor:
        cut = chance(cubes, _CUT_OFF_CHANCE)
        low = torch.where(cut, uniform(cubes, *distance_mm), _BEYOND_THE_CUBE_MM)
        high = torch.where(cut, uniform(cubes, *distance_mm), _BEYOND_THE_CUBE_MM)
        inside_mm = torch.minimum(positions + low[:, None], high[:, None] - positions)
        return (inside_mm / _FADING_MM).clamp(0, 1)

    slices = span(_END_DISTANCE_MM)[:, :, None, None]
    rows = span(_SIDE_DISTANCE_MM)[:, None, :, None]
    columns = span(_SIDE_DISTANCE_MM)[:, None, None, :]
    return slices * (rows * columns)


def _positions(like: Tensor) -> Tensor:
    return (torch.arange(CUBE_VOXELS, device=like.device) - CUBE_MIDDLE) * CUBE_SPACING_MM
