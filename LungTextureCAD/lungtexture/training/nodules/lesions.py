"""Nodules to put into real lung: simulated ones, and real ones lifted out of their thin stacks.

Cubes hold windowed values, from 0 to 1. Numbers are set by eye against real scans.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import interpolate, normalize

from lungtexture.nodules.cube import CUBE_MIDDLE, CUBE_VOXELS, windowed
from lungtexture.training.nodules.bank import Bank, each
from lungtexture.training.nodules.scanner import (
    HU,
    along_s,
    blurred,
    chance,
    gaussians,
    in_plane,
    noise,
    scanned_slices,
    slicings,
    uniform,
)

TISSUE = float(windowed(30))
_LUNG_LIMIT = float(windowed(-350))
_AXES = 3
_NON_SOLID = 1.0
_PART_SOLID = 3.0
_SOLID = 5.0
"""LIDC-IDRI's texture scores."""

# Pasting
_PLEURA_BLUR_MM = 1.8
_PLEURA_STEEPNESS = 12
_AIR_STEEPNESS = 8

# Lifting
_LIFTED_LOG_ZOOM = 0.2
_HALO_MM = (0.6, 1.2)
_HALO_GAIN = 3
_WALL_LEVEL = 0.6
_WALL_STEEPNESS = 8
_END_HALO_SLICES = 0.5
_END_HALO_GAIN = 2
_TRACE_SHARE = (0, 0.9)

# Simulating
_DENSER_CHANCE = 0.5
"""Drawn twice: each success makes a nodule one class denser."""
_LARGEST_SUBSOLID_RADIUS_MM = 17
_SMALLEST_PART_SOLID_RADIUS_MM = 3.8
_SOLID_EDGE_MM = (0.25, 0.5)
_SUBSOLID_EDGE_MM = (0.3, 1.0)
_CORE_PER_RADIUS = (0.22, 0.68)
_SMALLEST_CORE_RADIUS_MM = 1.7
_CORE_OFF_CENTRE = (0, 0.6)
_CORE_EDGE_MM = (0.12, 0.3)
_CORE_SHARE = (0.8, 1)
_SOLID_SHARE = (0.95, 1.06)
_HAZE_SHARE = (0.17, 0.47)
_HAZE_KNOTS = 24
_HAZE_UNEVENNESS = (0, 0.25)
_CAVITY_CHANCE = 0.3
_SMALLEST_HOLLOW_RADIUS_MM = 5
_CAVITY_PER_RADIUS = (0.3, 0.8)
_CAVITY_STEEPNESS_PER_MM = 6
_CAVITY_GAIN = 1.1
_POINT_SPREAD_MM = (0.25, 0.5)
_NOISE_HU = (8, 35)
_OUTLINE_GAIN = 1.3
"""Readers outline a slice that a nodule only partly fills."""

# A simulated nodule's shape
_STRAIN_SPREAD = 0.1
_STRAIN_LIMIT_SIGMAS = 2
_LOBE_KNOTS = 6
_LOBE_PER_RADIUS = (0, 0.12)
_RIPPLE_KNOTS = 16
_RIPPLE_MM = (0, 0.9)
_FULL_RIPPLE_FROM_RADIUS_MM = 5
_SECOND_LOBE_PER_RADIUS = (0.6, 1.4)
_LOBES_APART = (0.5, 0.8)
"""Of the sum of their radii, so that they always join."""


@dataclass(frozen=True)
class Lesions:
    """Cubes of the share of air that each lesion replaces, of its outline and of its solid part; and its score."""

    filling: Tensor
    outline: Tensor
    core: Tensor
    score: Tensor


def paste(cubes: Tensor, lesions: Lesions) -> tuple[Tensor, Tensor]:
    """The cubes with the lesions in them, and the outlines. A lesion ends at the pleura, and lets vessels show."""
    within_pleura = (_LUNG_LIMIT - blurred(cubes, _PLEURA_BLUR_MM)) * _PLEURA_STEEPNESS + 1
    airy = (_LUNG_LIMIT - cubes) * _AIR_STEEPNESS
    lung = torch.maximum(within_pleura, airy).clamp(0, 1)
    scanned = scanned_slices(cubes)
    reach = torch.where(cubes < TISSUE, 1, lung) * scanned
    filled = cubes + lesions.filling * reach * (TISSUE - cubes)
    return filled.clamp(0, 1), lesions.outline * lung * scanned


def lifted(bank: Bank, clicks: Tensor) -> Lesions:
    """Real nodules without their surroundings, with a faint trace on the slice past each end, as scans show."""
    case = clicks[:, 0].long()
    cubes, outline = bank.cut(clicks, bank.turns(clicks, zoom=_LIFTED_LOG_ZOOM))
    lung = each(bank.lung_levels[case])
    thickness_mm = bank.spacings[case, 2]
    density = ((cubes - lung) / (TISSUE - lung)).relu()
    filling = _halo(cubes, outline, thickness_mm) * density
    trace = along_s(filling, gaussians(thickness_mm)) * each(uniform(cubes, *_TRACE_SHARE))
    return Lesions(torch.maximum(filling, trace), outline, torch.zeros_like(outline), bank.scores[case])


def _halo(cubes: Tensor, outline: Tensor, thickness_mm: Tensor) -> Tensor:
    """It takes in the nodule's blurred edge, but none of a chest wall beside it."""
    soft = in_plane(outline, gaussians(uniform(cubes, *_HALO_MM)))
    off_wall = (_WALL_STEEPNESS * (_WALL_LEVEL - cubes)).clamp(0, 1)
    halo = torch.maximum(outline, (_HALO_GAIN * soft).clamp(max=1) * off_wall)
    past_ends = _END_HALO_GAIN * along_s(halo, gaussians(_END_HALO_SLICES * thickness_mm))
    return torch.maximum(halo, past_ends).clamp(max=1)


def simulated(bank: Bank, thickness_mm: Tensor, radius_mm: Tensor, away_mm: Tensor, lobed: float = 0.0) -> Lesions:
    """Lobulated non-solid, part-solid and solid nodules, some with a cavity, centred so far from the cube's middle.

    The share `lobed` has a second lobe, which may be the larger.
    """
    like = thickness_mm
    score = _scores(radius_mm)
    solid = score == _SOLID
    part_solid = score == _PART_SOLID
    centre = _directions(like) * away_mm[:, None]
    distance = _distances(bank, centre, radius_mm)
    if lobed:
        with_lobe = torch.minimum(distance, _second_lobe(bank, centre, radius_mm))
        distance = torch.where(each(chance(like, lobed)), with_lobe, distance)
    edge_mm = torch.where(solid, uniform(like, *_SOLID_EDGE_MM), uniform(like, *_SUBSOLID_EDGE_MM))
    body = torch.sigmoid((1 - distance) * each(2 * radius_mm / edge_mm))
    core = torch.where(each(part_solid), _core(bank, centre, radius_mm) * body, 0)
    core = torch.where(each(solid), body, core)

    haze = _haze(like)
    core_share = torch.where(part_solid, uniform(like, *_CORE_SHARE), uniform(like, *_SOLID_SHARE))
    filling = torch.maximum(core * each(core_share), body * haze)
    filling = filling - _CAVITY_GAIN * _cavity(distance, radius_mm, solid)

    slices = slicings(thickness_mm)
    kernels = gaussians(uniform(like, *_POINT_SPREAD_MM))
    filling = along_s(in_plane(filling, kernels), slices)
    grain = noise(filling, thickness_mm) * each(uniform(like, *_NOISE_HU) * HU / TISSUE)
    outline = (_OUTLINE_GAIN * along_s(body, slices)).clamp(max=1)
    return Lesions(filling * (1 + grain), outline, core, score)


def _scores(radius_mm: Tensor) -> Tensor:
    classes_denser = chance(radius_mm, _DENSER_CHANCE).int() + chance(radius_mm, _DENSER_CHANCE).int()
    score = _NON_SOLID + (_PART_SOLID - _NON_SOLID) * classes_denser
    too_large = radius_mm > _LARGEST_SUBSOLID_RADIUS_MM
    too_small = (score == _PART_SOLID) & (radius_mm < _SMALLEST_PART_SOLID_RADIUS_MM)
    return torch.where(too_large | too_small, _SOLID, score)


def _second_lobe(bank: Bank, centre: Tensor, radius_mm: Tensor) -> Tensor:
    lobe_mm = radius_mm * uniform(centre, *_SECOND_LOBE_PER_RADIUS)
    apart_mm = (radius_mm + lobe_mm) * uniform(centre, *_LOBES_APART)
    return _distances(bank, centre + _directions(centre) * apart_mm[:, None], lobe_mm)


def _core(bank: Bank, centre: Tensor, radius_mm: Tensor) -> Tensor:
    core_mm = (radius_mm * uniform(centre, *_CORE_PER_RADIUS)).clamp(min=_SMALLEST_CORE_RADIUS_MM)
    direction = _directions(centre)
    away_mm = (radius_mm - core_mm) * uniform(centre, *_CORE_OFF_CENTRE)
    distance = _distances(bank, centre + direction * away_mm[:, None], core_mm)
    steepness = core_mm / uniform(centre, *_CORE_EDGE_MM)
    return torch.sigmoid((1 - distance) * each(steepness))


def _haze(like: Tensor) -> Tensor:
    share = uniform(like, *_HAZE_SHARE)
    mottle = _bumps(like, _HAZE_KNOTS) * each(uniform(like, *_HAZE_UNEVENNESS))
    return each(share) * (1 + mottle)


def _cavity(distance: Tensor, radius_mm: Tensor, solid: Tensor) -> Tensor:
    hollow = chance(distance, _CAVITY_CHANCE) & solid & (radius_mm > _SMALLEST_HOLLOW_RADIUS_MM)
    inside = each(uniform(distance, *_CAVITY_PER_RADIUS)) - distance
    cavity = torch.sigmoid(inside * each(_CAVITY_STEEPNESS_PER_MM * radius_mm))
    return torch.where(each(hollow), cavity, 0)


def radii_mm(like: Tensor, smallest: float, largest: float) -> Tensor:
    return smallest * (largest / smallest) ** uniform(like, 0, 1)


def at_middle(cubes: Tensor) -> Tensor:
    return cubes[:, CUBE_MIDDLE, CUBE_MIDDLE, CUBE_MIDDLE]


def _distances(bank: Bank, centre: Tensor, radius_mm: Tensor) -> Tensor:
    """Each voxel's distance from the centre of a bumpy ellipsoid, which is 1 on its surface."""
    draws = torch.randn(len(centre), _AXES, _AXES, device=centre.device)
    strain = _STRAIN_SPREAD * draws.clamp(-_STRAIN_LIMIT_SIGMAS, _STRAIN_LIMIT_SIGMAS)
    shape = (torch.eye(_AXES, device=centre.device) + strain) / radius_mm[:, None, None]
    origin = -(shape @ centre[..., None])[..., 0]
    distance = bank.offsets(shape, origin).norm(dim=-1)
    lobes = _bumps(centre, _LOBE_KNOTS) * each(uniform(centre, *_LOBE_PER_RADIUS))
    ripples = _bumps(centre, _RIPPLE_KNOTS)
    ripple_per_radius = uniform(centre, *_RIPPLE_MM) / radius_mm.clamp(min=_FULL_RIPPLE_FROM_RADIUS_MM)
    return distance + lobes + ripples * each(ripple_per_radius)


def _bumps(like: Tensor, knots: int) -> Tensor:
    field = torch.randn(len(like), 1, knots, knots, knots, device=like.device)
    return interpolate(field, size=(CUBE_VOXELS,) * _AXES, mode="trilinear")[:, 0]


def _directions(like: Tensor) -> Tensor:
    return normalize(torch.randn(len(like), _AXES, device=like.device), dim=1)
