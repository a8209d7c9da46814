"""A fissure as a height field over a tilted plane, in the millimetres of an axial scan's voxel grid."""

import math
from dataclasses import dataclass, replace

import numpy as np


def tilted_axes(tilt_degrees: float) -> np.ndarray:
    """Columns in (z, y, x): the height, up and forwards; the rows, up and backwards; the columns, to the left."""
    cosine, sine = math.cos(math.radians(tilt_degrees)), math.sin(math.radians(tilt_degrees))
    return np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])


@dataclass(frozen=True, eq=False)
class Surface:
    """`height` and its `spread` in mm at the ascending positions `rows` and `columns`, all along `axes`."""

    axes: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    height: np.ndarray
    spread: np.ndarray

    def at(self, rows: np.ndarray, columns: np.ndarray) -> "Surface":
        """On another grid. Beyond its own it goes on level."""
        down, across = _linear(self.rows, rows), _linear(self.columns, columns).T
        return Surface(self.axes, rows, columns, down @ self.height @ across, down @ self.spread @ across)

    def over(self, axes: np.ndarray) -> "Surface":
        """The same surface over a plane of another tilt. Where it would overhang, it becomes a step."""
        heights, places = np.moveaxis(self.points() @ axes[:, :2], -1, 0)
        places = np.maximum.accumulate(places, axis=0)
        rows = np.linspace(places.min(), places.max(), 2 * len(self.rows))
        height, spread = (
            np.stack([np.interp(rows, *column) for column in zip(places.T, values.T, strict=True)], axis=1)
            for values in (heights, self.spread)
        )
        return Surface(axes, rows, self.columns, height, spread)

    def raised(self, by_mm: np.ndarray | float) -> "Surface":
        return replace(self, height=self.height + by_mm)

    def points(self) -> np.ndarray:
        """[row, column, (z, y, x)]."""
        along = np.stack(np.broadcast_arrays(self.height, self.rows[:, None], self.columns), axis=-1)
        return np.asarray(along @ self.axes.T)

    def heights_and_rows(self, levels_mm: np.ndarray, depths_mm: np.ndarray) -> list[np.ndarray]:
        """[z, y] each: where the pixels of a sagittal grid lie along the first two axes."""
        return [levels_mm[:, None] * axis[0] + depths_mm * axis[1] for axis in self.axes.T[:2]]

    def clearance(self, levels_mm: np.ndarray, depths_mm: np.ndarray, columns_mm: np.ndarray) -> np.ndarray:
        """[z, y, x]: how far each voxel of a grid lies above the surface."""
        height, row = self.heights_and_rows(levels_mm, depths_mm)
        table = self.at(self.rows, columns_mm).height.astype(np.float32)
        place = np.interp(row, self.rows, np.arange(len(self.rows)))
        before = np.minimum(place.astype(int), len(self.rows) - 2)
        weight = (place - before).astype(np.float32)[..., None]
        return np.asarray(
            height.astype(np.float32)[..., None] - table[before] - weight * np.diff(table, axis=0)[before]
        )


def _linear(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    place = np.interp(target, source, np.arange(len(source)))
    return np.asarray((1 - np.abs(place[:, None] - np.arange(len(source)))).clip(min=0))
