"""From the lungs' fissures to their lobes, on an axial scan's grid."""

import numpy as np
import torch

from lungtexture.anatomy.lobes.result import Fissure
from lungtexture.anatomy.lobes.surface import Surface
from lungtexture.anatomy.regions import LOBE_VALUES, SIDE_VALUES
from lungtexture.models.runtime import slabs, to_array, to_tensor
from lungtexture.scan.crops import bounding_box

_ROW_MM = 0.5
"""A surface is looked up in a table whose rows are this far apart."""


class _Floor:
    """A fissure, as tables that say for a box of the grid what lies below it."""

    def __init__(self, surface: Surface, shape: tuple[int, ...], spacing_mm: np.ndarray, device: str) -> None:
        levels_mm, depths_mm, columns_mm = (np.arange(count) * mm for count, mm in zip(shape, spacing_mm, strict=True))
        table = surface.at(np.arange(surface.rows[0], surface.rows[-1], _ROW_MM), columns_mm).height
        height, row = surface.heights_and_rows(levels_mm, depths_mm)
        table_row = np.rint((row - surface.rows[0]) / _ROW_MM).astype(int).clip(0, len(table) - 1)
        self._table = to_tensor(table.astype(np.float32), device)
        self._height = to_tensor(height.astype(np.float32), device)
        self._table_row = to_tensor(table_row, device)

    def below(self, levels: slice, rows: slice, columns: slice) -> torch.Tensor:
        """uint8."""
        heights = torch.nn.functional.embedding(self._table_row[levels, rows], self._table[:, columns].contiguous())
        return heights.gt_(self._height[levels, rows, None]).byte()


def draw_lobes(
    labels: np.ndarray, lungs: np.ndarray, spacing_mm: np.ndarray, surfaces: dict[Fissure, Surface], device: str
) -> None:
    """Fill blank `labels` in place. Where a lung's fissures cross, the lower lobe wins, which has the higher value."""
    floors = {fissure: _Floor(surface, lungs.shape, spacing_mm, device) for fissure, surface in surfaces.items()}
    for levels in slabs(lungs.shape, device):
        sides = to_tensor(lungs[levels], device)
        for side, value in SIDE_VALUES.items():
            fissures = [fissure for fissure in floors if fissure.side == side]
            lung = (sides == value).view(torch.uint8)
            shadow = to_array(lung.amax(0))
            if not (fissures and shadow.any()):
                continue
            _, rows, columns = bounding_box(shadow[None])
            lung = lung[:, rows, columns]
            lobes = torch.full_like(lung, LOBE_VALUES[fissures[0].above[0]])
            for fissure in fissures:
                lobes = torch.maximum(lobes, floors[fissure].below(levels, rows, columns) * LOBE_VALUES[fissure.below])
            labels[levels, rows, columns] += to_array(lobes * lung)
