"""The same range of scanners for every slice, so that a pattern's source is no clue to it.

Numbers are set by eye against real scans.
"""

import io
import math

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from lungtexture.models.runtime import to_array, to_tensor

AIR_HU = -1000
LOWEST_HU = -1024

AIR_ERROR_HU = (-6.0, 6.0)
"""What is left after calibration on the scan's own air."""
TISSUE_ERROR_HU = (-35, 35)
PICTURE_AIR_ERROR_HU = (-10, 25)
"""Pictures are shifted further, but not down to what would be emphysema."""
PICTURE_TONE_HU = (-160, 160)
BREATH_TONE_HU = (-100, 100)
"""This thins or thickens aerated lung by up to a tenth, as another breath does."""

OTHER_KERNEL_CHANCE = 0.7
SHARPER_CHANCE = 0.6
SHARPEST_GAIN = 3.2
SOFTER_GAIN = (-1, 0)
SECOND_BLUR_SHARE = (-0.5, 1)
"""A draw below 0 means none."""
BLUR_WEIGHT_SUM = 16

NOISE_CHANCE = 0.7
NOISE_HU = (12.0, 140.0)
RAISED_FLOOR_CHANCE = 0.2
RAISED_FLOOR_HU = (-1010, -990)
NOISE_COARSENESS = (-0.3, 0.7)
BLURRED_NOISE_GAIN = 2.67
"""Brings blurred white noise back to a standard deviation of 1."""
SECOND_PIXEL_SHARE = (0.2, 0.5)

CEILING_CHANCE = 0.3
CEILING_HU = (30, 300)
COARSE_CHANCE = 0.13
COARSE_PIXELS = (1.2, 3.2)
FIGURE_CHANCE = 0.2
FIGURE_WHITE_HU = (40, 400)
WHITE = 255
JPEG_QUALITY = (65, 98)


def uniform(like: torch.Tensor, low: float, high: float) -> torch.Tensor:
    """One number for each of (slices, rows, columns)."""
    return torch.empty((len(like), 1, 1), device=like.device).uniform_(low, high)


def _log_uniform(like: torch.Tensor, low: float, high: float) -> torch.Tensor:
    return uniform(like, math.log(low), math.log(high)).exp()


def sometimes(like: torch.Tensor, chance: float) -> torch.Tensor:
    return uniform(like, 0, 1) < chance


def through_a_scanner(hu: torch.Tensor, estimated_hu: torch.Tensor) -> torch.Tensor:
    """Another kernel, dose, pixel size, breath and calibration, and sometimes the look of a published figure.

    `estimated_hu` marks the slices that were pictures, whose grey levels are less certain.
    """
    hu = _recalibrated(hu.float(), estimated_hu[:, None, None])
    hu = _with_another_kernel(hu)
    hu = _with_noise(hu)
    capped = sometimes(hu, CEILING_CHANCE)
    hu = torch.where(capped, torch.minimum(hu, uniform(hu, *CEILING_HU)), hu)
    for chance, degraded in ((COARSE_CHANCE, _on_coarse_pixels), (FIGURE_CHANCE, _as_figures)):
        chosen = sometimes(hu, chance).ravel()
        if chosen.any():
            hu[chosen] = degraded(hu[chosen])
    return hu


def _recalibrated(hu: torch.Tensor, estimated: torch.Tensor) -> torch.Tensor:
    air_shift = uniform(hu, *AIR_ERROR_HU)
    air_shift += torch.where(estimated, uniform(hu, *PICTURE_AIR_ERROR_HU), 0)
    air_share = (hu / AIR_HU).clamp(0, 1)
    tone = torch.where(estimated, uniform(hu, *PICTURE_TONE_HU), uniform(hu, *BREATH_TONE_HU))
    midtone_shift = tone * air_share * (1 - air_share)
    tissue_shift = uniform(hu, *TISSUE_ERROR_HU)
    return hu + torch.lerp(tissue_shift, air_shift, air_share) + midtone_shift


def _with_another_kernel(hu: torch.Tensor) -> torch.Tensor:
    once = _blurred(hu)
    soft = torch.lerp(once, _blurred(once), uniform(hu, *SECOND_BLUR_SHARE).clamp(min=0))
    sharper = SHARPEST_GAIN * uniform(hu, 0, 1) ** 2
    gain = torch.where(sometimes(hu, SHARPER_CHANCE), sharper, uniform(hu, *SOFTER_GAIN))
    gain = torch.where(sometimes(hu, OTHER_KERNEL_CHANCE), gain, 0)
    return hu + gain * (hu - soft)


def _with_noise(hu: torch.Tensor) -> torch.Tensor:
    """A scanner cuts its noise off at its lowest value, before about two of its pixels are averaged into ours."""
    level = torch.where(sometimes(hu, NOISE_CHANCE), _log_uniform(hu, *NOISE_HU), 0)
    floor = torch.where(sometimes(hu, RAISED_FLOOR_CHANCE), uniform(hu, *RAISED_FLOOR_HU), LOWEST_HU)
    coarseness = uniform(hu, *NOISE_COARSENESS)

    def noisy() -> torch.Tensor:
        white = torch.randn_like(hu)
        grain = torch.lerp(white, BLURRED_NOISE_GAIN * _blurred(white), coarseness)
        grain *= level / grain.std((1, 2), keepdim=True)
        return torch.maximum(hu + grain, floor)

    return torch.lerp(noisy(), noisy(), uniform(hu, *SECOND_PIXEL_SHARE))


def _blurred(images: torch.Tensor) -> torch.Tensor:
    """With weights of 1, 2 and 1 along each axis."""
    padded = functional.pad(images, (1, 1, 1, 1), "replicate")
    rows = (padded[:, :-2] + padded[:, 2:]).add_(padded[:, 1:-1], alpha=2)
    return (rows[..., :-2] + rows[..., 2:]).add_(rows[..., 1:-1], alpha=2).div_(BLUR_WEIGHT_SUM)


def _on_coarse_pixels(hu: torch.Tensor) -> torch.Tensor:
    """Sampled without averaging, as resampling pipelines do it."""
    pixels = float(_log_uniform(torch.empty(1), *COARSE_PIXELS))
    shape = [round(side / pixels) for side in hu.shape[1:]]
    coarse = functional.interpolate(hu[:, None], shape, mode="bilinear")
    return functional.interpolate(coarse, hu.shape[1:], mode="bilinear")[:, 0]


def _as_figures(hu: torch.Tensor) -> torch.Tensor:
    """Through a lung window, 8 bits and JPEG, as one tall picture."""
    width_hu = uniform(hu, *FIGURE_WHITE_HU) - LOWEST_HU
    grey = (hu - LOWEST_HU) * (WHITE / width_hu)
    picture = Image.fromarray(to_array(grey.round().clamp(0, WHITE).byte().flatten(0, 1)))
    stream = io.BytesIO()
    picture.save(stream, "JPEG", quality=int(torch.randint(*JPEG_QUALITY, ())))
    grey = to_tensor(np.asarray(Image.open(stream)), hu.device.type)
    return grey.view_as(hu) * (width_hu / WHITE) + LOWEST_HU
