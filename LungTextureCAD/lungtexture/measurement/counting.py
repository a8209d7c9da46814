"""Counting an overlay's voxels by slice and by region, and the lungs' density."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lungtexture.anatomy.air import calibration_gain
from lungtexture.anatomy.regions import DIVISIONS, LOBE_VALUES, WHOLE
from lungtexture.anatomy.sections import PERIPHERY_MM, CoarseGrid, LungSection
from lungtexture.errors import NoLungsError
from lungtexture.i18n import _
from lungtexture.patterns.classes import LISTED, NORMAL
from lungtexture.scan.acquired import Acquired
from lungtexture.scan.grids import blending_weights, grid_of
from lungtexture.scan.scan import Scan

SMALLEST_SLICE_MM2 = 20.0
"""A slice with less lung holds only a tip, and gets no row. From 5 to 80 changes no label."""
SLIVER_MM2, SLIVER_SHARE = 1000.0, 0.05
"""A slice with less lung than both this area and this share of the largest slice's shows no diffuse pattern.

Swept on seven scans: a larger area takes away no more false labels, and half or twice the share none.
"""
LOW_ATTENUATION_HU = -950
"""The usual threshold of emphysema, which gives LAA-950 its name."""
DENSITY_SIGMA_MM = 1.2
"""In-plane smoothing that brings sharp and smooth kernels to about the same noise before LAA-950 and Perc15.

The least in a sweep at which one scan's LAA-950 in two kernels agrees to 0.1 points.
"""
LOWEST_HU, HIGHEST_HU = -1024, 600
"""Density is clipped to these, so that metal does not bleed into the lung. From 200 to 1500 changes no figure."""

_OVERLAY_VALUES = 1 + max(pattern.value for pattern in LISTED)
_MOST_THREADS = 4


@dataclass(frozen=True, eq=False)
class Density:
    """`histogram` has the smoothed and calibrated density, in bins of 1 HU from LOWEST_HU.

    `hu_sum`, and the `low_voxels` under LOW_ATTENUATION_HU, are as scanned.
    """

    histogram: np.ndarray
    hu_sum: int
    low_voxels: int


@dataclass(frozen=True, eq=False)
class Counts:
    """Voxels by overlay value: for each acquired slice, and by Region.key. `with_lung` numbers those with a row."""

    by_slice: np.ndarray
    by_region: dict[str, np.ndarray]
    with_lung: np.ndarray
    slivers: np.ndarray
    density: Density


@dataclass
class _Stretch:
    """`length` levels of the grid, from `level` on, that repeat acquired slice `number` and hold the same maps."""

    number: int
    level: int
    length: int = 1


def count_voxels(
    scan: Scan, acquired: Acquired, overlay: np.ndarray, lungs: np.ndarray, air_hu: float | None
) -> Counts:
    """For an axial scan and maps on its grid. With `air_hu`, smoothed density is scaled so that this is -1000 HU."""
    rows, columns = _around_lungs(scan, lungs)
    hu, overlay, lungs = (volume[:, rows, columns] for volume in (scan.voxels, overlay, lungs))
    lung_voxels = np.array([np.count_nonzero(plane) for plane in overlay])
    lung_mm2 = acquired.pooled(lung_voxels) / acquired.repeats * scan.spacing[:2].prod()
    with_lung = np.flatnonzero(lung_mm2 >= SMALLEST_SLICE_MM2)
    if not len(with_lung):
        raise _no_lung()
    slivers = lung_mm2 < min(SLIVER_MM2, SLIVER_SHARE * lung_mm2.max())
    heights = _relative_heights(acquired, with_lung)
    stretches = [stretch for stretch in _stretches(acquired, overlay, lungs) if lung_voxels[stretch.level]]
    grid = CoarseGrid(scan, rows, columns)
    densitometer = _Densitometer(grid, air_hu)

    def count(stretch: _Stretch) -> tuple[dict[str, np.ndarray], Density]:
        section = LungSection(lungs[stretch.level], float(heights[stretch.number]), grid)
        inside = overlay[stretch.level] > 0
        return _count_regions(section, overlay[stretch.level], inside), densitometer.read(hu[stretch.level], inside)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        regions, densities = zip(*pool.map(count, stretches), strict=True)
    lengths = np.array([stretch.length for stretch in stretches])
    by_slice = np.zeros((len(heights), _OVERLAY_VALUES), np.int64)
    for stretch, counted in zip(stretches, regions, strict=True):
        by_slice[stretch.number] += stretch.length * counted[WHOLE.key]
    by_region = {key: lengths @ [counted[key] for counted in regions] for key in regions[0]}
    density = Density(
        histogram=lengths @ [each.histogram for each in densities],
        hu_sum=int(lengths @ [each.hu_sum for each in densities]),
        low_voxels=int(lengths @ [each.low_voxels for each in densities]),
    )
    return Counts(by_slice, by_region, with_lung, slivers, density)


def count_lobes(overlay: np.ndarray, lobes: np.ndarray) -> dict[str, np.ndarray]:
    """Voxels by overlay value, for each lobe. Normal lung is most of them, and is counted as what remains."""
    table = np.zeros((1 + len(LOBE_VALUES), _OVERLAY_VALUES), np.int64)
    for values, labels in zip(overlay, lobes, strict=True):
        if not labels.any():
            continue
        inside = labels * (values > 0)
        table[1:, NORMAL.value] += [np.count_nonzero(inside == value) for value in LOBE_VALUES.values()]
        abnormal = values > NORMAL.value
        cells = labels[abnormal] * np.uint8(_OVERLAY_VALUES) + values[abnormal]
        table += np.bincount(cells, minlength=table.size).reshape(table.shape)
    table[:, NORMAL.value] -= table[:, NORMAL.value + 1 :].sum(axis=1)
    return {lobe.key: table[value] for lobe, value in LOBE_VALUES.items()}


def _around_lungs(scan: Scan, lungs: np.ndarray) -> tuple[slice, slice]:
    shadow = np.asarray(lungs.max(axis=0))
    if not shadow.any():
        raise _no_lung()
    sides = []
    for axis, filled in zip(grid_of(scan), (shadow.any(axis=1), shadow.any(axis=0)), strict=True):
        first_mm, last_mm = axis.centres[filled][[0, -1]]
        sides.append(axis.within(first_mm - PERIPHERY_MM, last_mm + PERIPHERY_MM))
    return sides[0], sides[1]


def _no_lung() -> NoLungsError:
    return NoLungsError(_("The map holds no lung. Undo the last edit of the lungs."))


def _relative_heights(acquired: Acquired, with_lung: np.ndarray) -> np.ndarray:
    bounds = acquired.bounds
    bottom = bounds[with_lung[0]]
    top = bounds[with_lung[-1] + 1]
    middles = (bounds[:-1] + bounds[1:]) / 2
    return np.asarray((middles - bottom) / (top - bottom))


def _stretches(acquired: Acquired, *maps: np.ndarray) -> list[_Stretch]:
    """A slice's repeats are counted once, unless the reader has painted on some of them."""
    stretches = []
    for number, (start, stop) in enumerate(itertools.pairwise(acquired.bounds.tolist())):
        stretches.append(_Stretch(number, start))
        for level in range(start + 1, stop):
            if all(np.array_equal(labels[level], labels[level - 1]) for labels in maps):
                stretches[-1].length += 1
            else:
                stretches.append(_Stretch(number, level))
    return stretches


def _count_regions(section: LungSection, overlay: np.ndarray, inside: np.ndarray) -> dict[str, np.ndarray]:
    values = overlay[inside].astype(np.uint16)
    whole = np.bincount(values, minlength=_OVERLAY_VALUES)
    counts = {WHOLE.key: whole}
    for division in DIVISIONS:
        assert division.labels
        labels = division.labels(section)
        table = np.zeros((1 + len(division.regions), _OVERLAY_VALUES), np.int64)
        if isinstance(labels, int):
            table[labels] = whole
        else:
            cells = labels[inside] * np.uint16(_OVERLAY_VALUES) + values
            table[:] = np.bincount(cells, minlength=table.size).reshape(table.shape)
        counts |= {region.key: row for region, row in zip(division.regions, table[1:], strict=True)}
    return counts


class _Densitometer:
    def __init__(self, grid: CoarseGrid, air_hu: float | None) -> None:
        self._grid = grid
        self._gain = calibration_gain(air_hu)
        self._down, self._across = (sparse.csr_array(blending_weights(*axes, DENSITY_SIGMA_MM)) for axes in grid.axes)

    def read(self, hu: np.ndarray, inside: np.ndarray) -> Density:
        """Of the pixels of one slice that lie inside the lungs."""
        hu = hu.astype(np.float32).clip(LOWEST_HU, HIGHEST_HU)
        smooth = (self._across @ (self._down @ hu).T).T
        calibrated = (smooth[self._grid.shrink(inside)] * self._gain).clip(LOWEST_HU, HIGHEST_HU)
        bins = np.rint(calibrated - LOWEST_HU).astype(int)
        scanned = hu[inside]
        return Density(
            histogram=np.bincount(bins, minlength=HIGHEST_HU - LOWEST_HU + 1),
            hu_sum=round(scanned.sum(dtype=float)),
            low_voxels=int(np.count_nonzero(scanned < LOW_ATTENUATION_HU)),
        )
