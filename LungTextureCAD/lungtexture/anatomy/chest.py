"""A coarse copy of a scan with its lungs, and the measures by which anatomy can be judged."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from lungtexture.anatomy.body import THINNEST_WALL_MM, TISSUE_ABOVE_HU

# Set on the 31 series, of which they put every wrong header right or refuse it. Swept together, each by about a quarter
# either way: no sound scan or third of one is refused or turned, but up to 3 mirror images pass, and 6 are not turned.
PIXEL_MM = 3.5
SLICE_STEP_MM = 8.0
FEWEST_SLICES = 8
BONE_ABOVE_HU = 150
DENSE_BONE_ABOVE_HU = 400
TIP_SHARE = 0.2
"""A slice with less of the lungs' largest section holds only their tips."""
NARROWEST_PAIR_MM, SHALLOWEST_PAIR_MM = 120.0, 70.0
"""Less is not told from a part of one lung, or from the tips of two."""
PADDING_BELOW_HU = -995
MOST_CUT_SHARE = 0.1
"""Of the lungs' outline. Where more of it is the edge of the field of view, their shape says nothing."""
MEDIASTINUM_SHARE = 0.6
"""Between two lungs there is less than this share of the lung that lies to either side."""
SPINE_DEPTH_MM = 40.0
"""About the depth of bone in a vertebra, which puts bone on the scale of the lungs' shape."""

_EXTENT_PERCENTILES = (0.5, 99.5)
# Bands of a slice, in the lungs' width from their middle, and in their depth from their front.
_MIDLINE, _SPINE, _BESIDE_SPINE, _FLANK = (-0.05, 0.05), (-0.08, 0.08), (0.08, 0.25), (0.15, 0.35)
_BESIDE_HEART, _BESIDE_AORTA = (0.0, 0.35), (0.02, 0.14)
_WHOLE, _GUTTERS, _ARCH, _HEART = (0.0, 1.0), (0.75, 0.95), (0.8, 1.1), (0.1, 0.5)
_AORTA = (0.55, 0.8)
_END_SHARE = 0.3
"""Of the lungs' height."""

Band = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Chest:
    """HU and lung as [superior, posterior, left], on slices `step_mm` apart. `pixel_mm` is down and across them."""

    hu: np.ndarray
    lung: np.ndarray
    step_mm: float
    pixel_mm: np.ndarray

    def turned(self) -> "Chest":
        return replace(self, hu=turned(self.hu), lung=turned(self.lung))

    @cached_property
    def lung_pixels(self) -> np.ndarray:
        """On each slice."""
        return np.asarray(np.count_nonzero(self.lung, axis=(1, 2)))

    @cached_property
    def wall(self) -> np.ndarray:
        """Tissue that is thicker than a couch's shell."""
        width = np.maximum(np.rint(THINNEST_WALL_MM / self.pixel_mm), 1).astype(int)
        return np.asarray(ndimage.grey_opening(self.hu > TISSUE_ABOVE_HU, (1, *width)) & ~self.lung)

    @property
    def field_mm(self) -> float:
        """The shorter side of a slice."""
        return float((self.pixel_mm * self.hu.shape[1:]).min())

    @cached_property
    def size_mm(self) -> tuple[float, float, float]:
        """The lungs' height, depth and width."""
        depth, width = np.diff(self._extents).ravel() * self.pixel_mm
        return float(np.count_nonzero(self.lung_pixels) * self.step_mm), float(depth), float(width)

    @property
    def holds_whole_lungs(self) -> bool:
        """From tip to tip."""
        return bool(self.lung_pixels[[0, -1]].max() < TIP_SHARE * self.lung_pixels.max())

    @property
    def largest_section_share(self) -> float:
        """Of the body on that slice."""
        level = self.lung_pixels.argmax()
        return float(self.lung_pixels[level] / np.count_nonzero(self.wall[level] | self.lung[level]))

    @property
    def body_width_mm(self) -> float | None:
        """On the slices with lung. None if the field of view cuts the body off, or there is none."""
        covered = np.count_nonzero(self.wall[self.lung_pixels > 0], axis=1).max(axis=0) > 0
        if not covered.any() or covered[0] or covered[-1]:
            return None
        return float(np.count_nonzero(covered) * self.pixel_mm[1])

    @property
    def dense_bone_share(self) -> float:
        """Of the tissue on the slices with lung."""
        hu = self.hu[self.lung_pixels > 0]
        return int((hu > DENSE_BONE_ABOVE_HU).sum()) / max(int((hu > TISSUE_ABOVE_HU).sum()), 1)

    @cached_property
    def shows_both_lungs(self) -> bool:
        """Side by side, with the mediastinum between them. Only then can directions be told."""
        _, depth, width = self.size_mm
        if width < NARROWEST_PAIR_MM or depth < SHALLOWEST_PAIR_MM or self._cut_share > MOST_CUT_SHARE:
            return False
        flanks = (self._mean(self._shadow, _WHOLE, band) for band in (_FLANK, _mirrored(_FLANK)))
        return self._mean(self._shadow, _WHOLE, _MIDLINE) < MEDIASTINUM_SHARE * min(flanks)

    @property
    def spine_behind(self) -> float:
        """Positive if the spine lies behind, and as negative for the same chest turned: about 0.7 for whole lungs."""
        return self._like_a_back() - self.turned()._like_a_back()

    @property
    def heart_left(self) -> float:
        """The share by which the lower front of the right side holds more lung than that of the left."""
        levels = self._full_levels
        lower = self.lung[levels[: max(len(levels) // 2, 1)]].mean(axis=0)
        return self._more_on_the_right(lower, _HEART, _BESIDE_HEART)

    @property
    def heart_and_aorta_left(self) -> float:
        """`heart_left`, and the same before the spine, where the aorta descends. About 0.5; negative if mirrored."""
        return self.heart_left + self._more_on_the_right(self._shadow, _AORTA, _BESIDE_AORTA)

    @property
    def widening_downwards(self) -> float:
        """How much farther from the midline the lungs' lower end lies than their upper end, as a ratio."""
        lower, upper = (float(np.average(np.abs(self._across), weights=end.sum(axis=0))) for end in self._ends)
        return lower / upper if upper else 1.0

    @property
    def lower_end_off_centre(self) -> float:
        """Towards the back or the front, in the lungs' depth."""
        return abs(float(np.average(self._down, weights=self._ends[0].sum(axis=1))) - 0.5)

    @property
    def balance(self) -> float:
        """The smaller lung's volume over the larger one's."""
        columns = np.count_nonzero(self.lung, axis=(0, 1))
        sides = int(columns[self._across < 0].sum()), int(columns[self._across >= 0].sum())
        return min(sides) / max(sides)

    def _like_a_back(self) -> float:
        """At the back the lungs fill the gutters to either side of the spine, whose arch lies between them."""
        gutters = (self._mean(self._shadow, _GUTTERS, band) for band in (_BESIDE_SPINE, _mirrored(_BESIDE_SPINE)))
        shape = sum(gutters) / 2 - self._mean(self._shadow, _GUTTERS, _MIDLINE)
        bone = (self.hu[self._full_levels] > BONE_ABOVE_HU).mean(axis=0)
        bone_mm = self._mean(bone, _ARCH, _SPINE) * (_ARCH[1] - _ARCH[0]) * self.size_mm[1]
        return shape + bone_mm / SPINE_DEPTH_MM

    @cached_property
    def _ends(self) -> tuple[np.ndarray, np.ndarray]:
        """For each pixel, on how many slices of the lungs' lower end it is lung, and of their upper end."""
        levels = np.flatnonzero(self.lung_pixels)
        count = max(round(_END_SHARE * len(levels)), 1)
        return self.lung[levels[:count]].sum(axis=0), self.lung[levels[-count:]].sum(axis=0)

    @property
    def _cut_share(self) -> float:
        frame = (0, 0), (1, 1), (1, 1)
        lung = np.pad(self.lung, frame)
        outline = ndimage.maximum_filter(lung, (1, 3, 3)) & ~lung
        return float(np.pad(self.hu < PADDING_BELOW_HU, frame, constant_values=True)[outline].mean())

    @cached_property
    def _full_levels(self) -> np.ndarray:
        return np.flatnonzero(self.lung_pixels > TIP_SHARE * self.lung_pixels.max())

    @cached_property
    def _shadow(self) -> np.ndarray:
        """For each pixel, the share of the slices on which it is lung."""
        return np.asarray(self.lung[self._full_levels].mean(axis=0))

    @cached_property
    def _extents(self) -> np.ndarray:
        """The lungs' first and last row, and column."""
        return np.asarray(np.percentile(np.nonzero(self.lung)[1:], _EXTENT_PERCENTILES, axis=1).T)

    @property
    def _across(self) -> np.ndarray:
        first, last = self._extents[1]
        return np.asarray((np.arange(self.hu.shape[2]) - (first + last) / 2) / max(last - first, 1))

    @property
    def _down(self) -> np.ndarray:
        first, last = self._extents[0]
        return np.asarray((np.arange(self.hu.shape[1]) - first) / max(last - first, 1))

    def _more_on_the_right(self, plane: np.ndarray, down: Band, left: Band) -> float:
        return self._mean(plane, down, _mirrored(left)) - self._mean(plane, down, left)

    def _mean(self, plane: np.ndarray, down: Band, across: Band) -> float:
        part = plane[_within(self._down, down)][:, _within(self._across, across)]
        return float(part.mean()) if part.size else 0.0


def coarse_box(shape: tuple[int, ...], spacing: np.ndarray) -> tuple[np.ndarray, slice, slice]:
    """The voxels of an axial stack that a `Chest` keeps, with its first and last slice. `spacing` is along i, j, k."""
    across, down = np.maximum(np.rint(PIXEL_MM / spacing[:2]), 1).astype(int)
    count = max(round(shape[0] * spacing[2] / SLICE_STEP_MM), FEWEST_SLICES)
    levels = np.unique(np.linspace(0, shape[0] - 1, count).round().astype(int))
    return levels, slice(None, None, down), slice(None, None, across)


def coarse_chest(hu: np.ndarray, lungs: np.ndarray, spacing: np.ndarray) -> Chest:
    """Of an axial scan's voxels and a map on its grid."""
    box = levels, rows, columns = coarse_box(hu.shape, spacing)
    step_mm = float(spacing[2] * len(hu) / len(levels))
    return Chest(hu[box], lungs[box] > 0, step_mm, spacing[1::-1] * (rows.step, columns.step))


def turned(slices: np.ndarray) -> np.ndarray:
    """By 180° about the body's long axis. Nothing is copied."""
    return slices[:, ::-1, ::-1]


def _within(places: np.ndarray, band: Band) -> np.ndarray:
    return (band[0] < places) & (places < band[1])


def _mirrored(band: Band) -> Band:
    return -band[1], -band[0]
