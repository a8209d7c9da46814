"""From a lung's fissures to its lobes, on an axial scan's grid."""

import numpy as np

from lungtexture.anatomy.lobes.result import Fissure
from lungtexture.anatomy.lobes.surface import Surface
from lungtexture.anatomy.regions import LOBE_VALUES, SIDE_VALUES

_ROW_MM = 0.5
"""A surface is looked up in a table whose rows are this far apart."""


def draw_lobes(labels: np.ndarray, lungs: np.ndarray, spacing_mm: np.ndarray, surfaces: dict[Fissure, Surface]) -> None:
    """Fill one lung of `labels` in place. Where its fissures cross, the lower lobe wins, which has the higher value."""
    levels_mm, depths_mm, columns_mm = (np.arange(n) * mm for n, mm in zip(lungs.shape, spacing_mm, strict=True))
    tables = {
        fissure: surface.at(np.arange(surface.rows[0], surface.rows[-1], _ROW_MM), columns_mm).height.astype(np.float32)
        for fissure, surface in surfaces.items()
    }
    any_fissure = next(iter(surfaces))
    side = SIDE_VALUES[any_fissure.side]
    values = {fissure: np.uint8(LOBE_VALUES[fissure.below]) for fissure in surfaces}
    for level_mm, target, plane in zip(levels_mm, labels, lungs, strict=True):
        lung = plane == side
        rows = np.flatnonzero(lung.any(axis=1))
        if not len(rows):
            continue
        columns = np.flatnonzero(lung.any(axis=0))
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        lobes = np.full(lung[box].shape, LOBE_VALUES[any_fissure.above[0]], np.uint8)
        for fissure, surface in surfaces.items():
            height, row = surface.axes[0, :2, None] * level_mm + surface.axes[1, :2, None] * depths_mm[box[0]]
            table_row = np.rint((row - surface.rows[0]) / _ROW_MM).astype(int).clip(0, len(tables[fissure]) - 1)
            below = height[:, None].astype(np.float32) < tables[fissure][table_row, box[1]]
            np.maximum(lobes, below.view(np.uint8) * values[fissure], out=lobes)
        np.copyto(target[box], lobes, where=lung[box])
