"""Finding the pleura beside a host's sites, which lie in clear lung and so keep some millimetres away from it."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lungtexture.nodules.search.volumes import Volume

_REACH_MM, _STEP_MM = 24, 0.5
_TISSUE_FROM_HU = -400
_WALL_STEPS = 12
"""Tissue that goes on for 6 mm is thicker than a vessel near the pleura."""


@dataclass(frozen=True, eq=False)
class Pleura:
    """A place on it, and the unit vector that leads out of the lung there."""

    place: np.ndarray
    outward: np.ndarray

    def inside_by(self, depth_mm: float) -> np.ndarray:
        return np.asarray(self.place - depth_mm * self.outward)


def pleura_beside(scan: Volume, site: np.ndarray, outward: np.ndarray) -> Pleura | None:
    """Within the site's slice, in the (P, L) direction `outward`, if it is near."""
    if not outward.any():
        return None
    direction = np.array([0, *outward / np.linalg.norm(outward)])
    ray = site + np.arange(0, _REACH_MM, _STEP_MM)[:, None] * direction
    indices = ((ray - scan.corner) // scan.steps_mm).astype(int).clip(0, np.array(scan.values.shape) - 1)
    tissue = scan.values[tuple(indices.T)] > _TISSUE_FROM_HU
    walls = np.flatnonzero(sliding_window_view(tissue, _WALL_STEPS).all(axis=1))
    if not len(walls) or tissue[0]:
        return None
    return Pleura(ray[walls[0]], direction)
