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

    def raised(self, by_mm: np.ndarray | float) -> "Surface":
        return replace(self, height=self.height + by_mm)

    def points(self) -> np.ndarray:
        """[row, column, (z, y, x)]."""
        along = np.stack(np.broadcast_arrays(self.height, self.rows[:, None], self.columns), axis=-1)
        return np.asarray(along @ self.axes.T)


def _linear(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(target, source, unit) for unit in np.eye(len(source))], axis=1)
