"""HU statistics of single axial sections within a nodule's outline, which read a thin stack as they do a whole scan.

Values are in the cube's window, from 0 to 1. Thresholds are soft, so that a small change moves a statistic little.
Stored models hold weights for exactly these statistics: a change here needs a new architecture's name.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pad

from lungtexture.nodules.cube import CUBE_MIDDLE, CUBE_VOXELS, windowed

_LEVELS = tuple(float(level) for level in windowed(range(-800, 101, 100)))
_BULK_LEVELS = slice(3, 8)
_LUNG_LIMIT = float(windowed(-650))
_QUANTILES = (0.2, 0.5, 0.8)
"""Of the nodule's mass along the body: where the further sections lie."""
_SECTION_STATISTICS, _CORE_STATISTICS = 14, 3
FEATURES = 2 * (2 * len(_LEVELS) + _SECTION_STATISTICS) + 2 * len(_LEVELS[_BULK_LEVELS]) + _CORE_STATISTICS

_LEVEL_STEEPNESS, _LUNG_STEEPNESS, _QUANTILE_STEEPNESS, _PEAK_STEEPNESS = 30, 40, 30, 20
_SEED_VOXELS, _SEED_WEIGHT = 1.5, 0.02
"""An empty outline falls back on a spot at the middle of the cube."""
_CLEAR_CORE_PIXELS, _CORE_SOFTNESS_PIXELS = 12, 3
_LEAST_CONTRAST = 0.03
_RING_GAIN = 10
_INNER_POWER, _BULK_POWER = 4, 6
"""A blurred mask to such a power keeps only what lies well inside it."""
_TINY = 1e-9


class Statistics(nn.Module):
    """Density, contrast, edge and size of the nodule's heaviest section, their mean over three more, and its core."""

    levels: Tensor
    quantiles: Tensor
    seed: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("levels", torch.tensor(_LEVELS)[:, None, None])
        self.register_buffer("quantiles", torch.tensor(_QUANTILES)[:, None])
        near = torch.exp(-0.5 * ((torch.arange(CUBE_VOXELS) - CUBE_MIDDLE) / _SEED_VOXELS) ** 2)
        self.register_buffer("seed", _SEED_WEIGHT * near[:, None] * near + 10 * _TINY)

    def forward(self, cubes: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        """The statistics [n, FEATURES], and the heaviest section with its outline [n, 2, rows, columns]."""
        outlines, cores = masks.unbind(dim=1)
        picks = self._picks(cubes, outlines)
        image = (picks @ cubes.flatten(2)).unflatten(2, (CUBE_VOXELS, CUBE_VOXELS))
        mask = (picks @ outlines.flatten(2)).unflatten(2, (CUBE_VOXELS, CUBE_VOXELS)) + self.seed
        sections = self._describe(image[:, :-1], mask[:, :-1])
        bulk = self._bulk(image[:, -1:], mask[:, -1:])
        features = torch.cat([sections[:, 0], sections[:, 1:].mean(dim=1), bulk, _solid_part(outlines, cores)], dim=1)
        return features, torch.stack([image[:, 0], mask[:, 0]], dim=1)

    def _picks(self, cubes: Tensor, outlines: Tensor) -> Tensor:
        """Weights over the slices for each section: the heaviest, those at the quantiles, and the densest."""
        weighted = cubes * outlines
        mass = weighted.sum(dim=(2, 3)) + self.seed[CUBE_MIDDLE]
        shares = mass**2 / (mass**2).sum(dim=1, keepdim=True)
        dense = (weighted * cubes * cubes * cubes).sum(dim=(2, 3)) + 1e-4 * self.seed[CUBE_MIDDLE]
        below = shares.cumsum(dim=1) - shares / 2
        others = (-_QUANTILE_STEEPNESS * (below[:, None] - self.quantiles).abs()).softmax(dim=2)
        others = others * shares[:, None] + 1e-12
        return torch.cat([_sharpened(mass), others / others.sum(dim=2, keepdim=True), _sharpened(dense)], dim=1)

    def _bulk(self, image: Tensor, mask: Tensor) -> Tensor:
        """By level, the area that is dense and too wide for a vessel, however wide the haze around it."""
        dense = torch.sigmoid(_LEVEL_STEEPNESS * (image - self.levels[_BULK_LEVELS])) * mask
        narrow = _box(dense)
        return torch.cat([(solid**_BULK_POWER).sum(dim=(2, 3)).log1p() for solid in (narrow, _box(narrow))], dim=1)

    def _describe(self, image: Tensor, mask: Tensor) -> Tensor:
        smooth = _box(image)
        soft = _box(mask).clamp(max=1)
        inner = _box(soft) ** _INNER_POWER + 1e-20
        edge = soft * (1 - soft) + _TINY
        ring = (_RING_GAIN * _box(_box(soft))).clamp(max=1) * (1 - soft) ** _INNER_POWER
        lung = ring * torch.sigmoid(_LUNG_STEEPNESS * (_LUNG_LIMIT - smooth)) + _TINY
        slope = _slope(image)
        whole = _mean(image, mask)
        middle = _mean(image, inner)
        around = _mean(image, lung)
        peak = (smooth * mask).amax(dim=(2, 3))
        area = mask.sum(dim=(2, 3))
        sharpness = _mean(slope, edge)
        contrast = (middle - around).clamp(min=_LEAST_CONTRAST)
        noise = _mean((image - smooth).abs(), lung)
        unevenness = _mean((smooth - middle[..., None, None]) ** 2, inner).sqrt()
        fullness = (whole - around) / (peak - around).clamp(min=_LEAST_CONTRAST)
        raggedness = edge.sum(dim=(2, 3)) / area.sqrt()
        densities = [whole, middle, peak, around, _mean(image, ring), contrast.log()]
        textures = [sharpness, sharpness / contrast, _mean(slope, inner), noise, unevenness, fullness]
        above = torch.sigmoid(_LEVEL_STEEPNESS * (image[:, :, None] - self.levels))
        histograms = [_mean(above, weights[:, :, None]) for weights in (mask, inner)]
        return torch.cat([*histograms, torch.stack([*densities, *textures, area.log(), raggedness], dim=2)], dim=2)


def _solid_part(outlines: Tensor, cores: Tensor) -> Tensor:
    core = (cores * outlines).sum(dim=(2, 3)).amax(dim=1)
    whole = outlines.sum(dim=(2, 3)).amax(dim=1)
    clear = torch.sigmoid((core - _CLEAR_CORE_PIXELS) / _CORE_SOFTNESS_PIXELS)
    return torch.stack([core.log1p(), core / (whole + 1), clear], dim=1)


def _sharpened(profile: Tensor) -> Tensor:
    """Weights that pick the section at a profile's peak."""
    return (_PEAK_STEEPNESS * profile / profile.amax(dim=1, keepdim=True)).softmax(dim=1)[:, None]


def _slope(image: Tensor) -> Tensor:
    across = image[..., 1:-1, 2:] - image[..., 1:-1, :-2]
    down = image[..., 2:, 1:-1] - image[..., :-2, 1:-1]
    return pad((across**2 + down**2).sqrt(), (1, 1, 1, 1))


def _box(images: Tensor) -> Tensor:
    return avg_pool2d(images, 3, 1, 1)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum(dim=(-2, -1)) / weights.sum(dim=(-2, -1))
