"""Where a lung's shape says that its fissures lie."""

import numpy as np
import torch
from scipy import ndimage

from lungtexture.anatomy.lobes.outline import Outline
from lungtexture.anatomy.lobes.settings import HORIZONTAL, OBLIQUE, LobeSettings, lobe_settings
from lungtexture.anatomy.lobes.surface import Surface, tilted_axes
from lungtexture.models.runtime import Model, to_array, to_tensor

BEYOND_THE_SCAN = -0.5
"""The occupancy past the end of a scan that cuts the lung off."""
_SMOOTHING_MM = 3.0
"""As in training."""


def expected_fissures(outline: Outline, model: Model) -> dict[str, Surface]:
    """OBLIQUE and HORIZONTAL. The latter means nothing in a left lung."""
    settings = lobe_settings(model.manifest)
    centre = outline.centre_mm
    points = cell_points(settings, cell_axes(outline, settings), centre)
    cells = occupancy_at(smoothed(outline), outline, points)
    maps = model(cells[None], torch.full((1, 1), float(outline.is_left)))
    if not isinstance(maps, torch.Tensor) or tuple(maps.shape[2:]) != settings.shape[1:]:
        raise model.manifest.faulty("the network does not give a map of its rows and columns")
    model.manifest.check_output_count(maps.shape[1])
    cell_mm = outline.depth_mm / settings.cells_per_depth
    maps = to_array(maps[0].float().cpu()) * cell_mm
    named = dict(zip(model.manifest.outputs, maps[..., ::-1] if outline.is_left else maps, strict=True))
    axes = tilted_axes(settings.tilt_degrees)
    height, row, column = centre @ axes
    rows = row + centred(settings.rows) * cell_mm
    columns = column + centred(settings.columns) * cell_mm
    return {
        name: Surface(axes, rows, columns, height + named[name], named[f"{name}_spread"])
        for name in (OBLIQUE, HORIZONTAL)
    }


def centred(count: int) -> np.ndarray:
    return np.arange(count) - (count - 1) / 2


def cell_axes(outline: Outline, settings: LobeSettings) -> np.ndarray:
    """Columns: a step to the next layer, row and column, in mm. A left lung is mirrored."""
    mirror = (1, 1, -1 if outline.is_left else 1)
    return np.asarray(tilted_axes(settings.tilt_degrees) * mirror * outline.depth_mm / settings.cells_per_depth)


def cell_points(settings: LobeSettings, axes: np.ndarray, centre_mm: np.ndarray) -> torch.Tensor:
    """[layer, row, column, (z, y, x)]."""
    layers, rows, columns = (
        to_tensor(np.outer(centred(count), axis).astype(np.float32))
        for count, axis in zip(settings.shape, axes.T, strict=True)
    )
    return layers[:, None, None] + (rows[:, None] + columns + to_tensor(centre_mm.astype(np.float32)))


def smoothed(outline: Outline) -> np.ndarray:
    return np.asarray(ndimage.gaussian_filter(outline.mask, _SMOOTHING_MM / outline.step_mm, output=np.float32))


def occupancy_at(smooth: np.ndarray, outline: Outline, points: torch.Tensor) -> torch.Tensor:
    below, above = outline.ends_mm
    beyond = (points[..., 0] < below) | (points[..., 0] > above)
    return sampled(smooth, outline.start_mm, outline.step_mm, points).masked_fill(beyond, BEYOND_THE_SCAN)


def sampled(
    values: np.ndarray, start_mm: np.ndarray, step_mm: np.ndarray, points: torch.Tensor, mode: str = "bilinear"
) -> torch.Tensor:
    """A volume at [a, b, c, (z, y, x)] points, and 0 around it."""
    half_mm = step_mm * values.shape / 2
    middle, scale = (to_tensor(each.astype(np.float32)) for each in (start_mm - step_mm / 2 + half_mm, 1 / half_mm))
    grid = ((points - middle) * scale).flip(-1)
    volume = to_tensor(values).float()
    return torch.nn.functional.grid_sample(volume[None, None], grid[None], mode, align_corners=False)[0, 0]
