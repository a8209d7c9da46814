"""One place in two scans: on one fine grid, aligned, and blurred to the same resolution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from lungtexture.nodules.sections import extent_of
from lungtexture.scan.acquired import interpolated
from lungtexture.scan.crops import crop_around
from lungtexture.scan.scan import Scan

# Swept together, each by about a third either way: one call in 184 changes, from uncertain to right.
_SURROUNDINGS_MM = 9.0
_FINEST_MM = 0.7
_MOST_STEPS_OUT = 26
_LEAST_BLUR_MM = 0.5
"""Added to both scans, it takes out most of what their kernels and their noise differ by."""
_CLEARANCE = 0.03
"""Where the blurred outlines are fainter than this, the surroundings begin."""
_ALIGNING_STEPS = 6
_FARTHEST_MM = 4.0
_ALIGNING_POINTS = 12_000
_ALIGNING_WINDOW_HU = (-1000, -100)
_OUTLIER_HU = 100.0
_DAMPING = 0.02
_NOISE_BLUR_MM = 1.0
_MOST_BLUR_MM2 = 1.5


@dataclass(frozen=True, eq=False)
class View:
    """A scan as seen from a point. `turn` takes a step on the site's grid to one in the scan."""

    scan: Scan
    centre: np.ndarray
    turn: np.ndarray
    outline: Scan | None = None

    @property
    def thickness_mm(self) -> float:
        return max(self.scan.info.thickness_mm or 0, float(self.scan.spacing.max()))

    def blur_mm2(self) -> np.ndarray:
        """The variance, along the grid's S, P and L, of its voxels' own blur and of interpolating between them."""
        spacing = self.scan.spacing
        widths = spacing.copy()
        widths[2] = max(self.scan.info.thickness_mm or 0, spacing[2])
        cosines = self.turn.T @ self.scan.affine[:3, :3] / spacing
        return np.asarray(cosines**2 @ (widths**2 / 12 + spacing**2 / 6))[::-1]


@dataclass(frozen=True, eq=False)
class Site:
    """Arrays are on the common grid, and pairs are in the order of `views`.

    Attributes:
        outlines: the share of each voxel within a scan's outline, blurred as its HU are. 0 without an outline.
    """

    views: tuple[View, View]
    hu: tuple[np.ndarray, np.ndarray]
    outlines: tuple[np.ndarray, np.ndarray]
    step_mm: float

    @property
    def either_outline(self) -> np.ndarray:
        return np.asarray(np.maximum(*self.outlines))

    @property
    def surroundings(self) -> np.ndarray:
        return np.asarray(self.either_outline < _CLEARANCE)


def site_of(one: View, other: View, align: bool = True) -> Site:
    """With `align`, the other view is moved until the surroundings agree. The nodule, which may have changed, is left
    out of that."""
    reach_mm = max(_reach_mm(view) for view in (one, other)) + _SURROUNDINGS_MM
    step_mm = max(_FINEST_MM, reach_mm / _MOST_STEPS_OUT)
    count = int(np.ceil(reach_mm / step_mm))
    steps = step_mm * (np.moveaxis(np.indices((2 * count + 1,) * 3, np.float32)[::-1], 0, -1) - count)
    blur_mm2 = np.maximum(one.blur_mm2(), other.blur_mm2()) + _LEAST_BLUR_MM**2

    def seen(view: View) -> tuple[np.ndarray, np.ndarray]:
        near = interpolated(crop_around(view.scan, view.centre, reach_mm * np.abs(view.turn).sum(1)))
        sigmas = np.sqrt(blur_mm2 - view.blur_mm2()) / step_mm
        hu = ndimage.gaussian_filter(_sampled(near, view, steps, "nearest"), sigmas)
        if view.outline is None:
            return hu, np.zeros_like(hu)
        inside = _sampled(Scan(view.outline.voxels > 0, view.outline.affine), view, steps, "grid-constant")
        return hu, ndimage.gaussian_filter(inside, sigmas)

    def site(views: Sequence[View], images: Sequence[tuple[np.ndarray, np.ndarray]]) -> Site:
        return Site((views[0], views[1]), (images[0][0], images[1][0]), (images[0][1], images[1][1]), step_mm)

    ours = seen(one)
    first = site((one, other), (ours, seen(other)))
    if not align:
        return first
    moved = replace(other, centre=other.centre + other.turn @ _misalignment(first))
    return _equally_sharp(site((one, moved), (ours, seen(moved))))


def _reach_mm(view: View) -> float:
    if view.outline is None:
        return 0.0
    middle, reach_mm = extent_of(view.outline)
    return float((np.abs(middle - view.centre) + reach_mm).max())


def _sampled(source: Scan, view: View, steps: np.ndarray, mode: str) -> np.ndarray:
    to_index = np.linalg.inv(source.affine[:3, :3]) @ view.turn
    indices = np.moveaxis(source.to_index(view.centre) + steps @ to_index.T, -1, 0)[::-1]
    return np.asarray(ndimage.map_coordinates(source.voxels.astype(np.float32), indices, order=1, mode=mode))


def _equally_sharp(site: Site) -> Site:
    """Headers do not tell a kernel's blur, but the vessels around the nodule do.

    A little blur adds an image's curvature to it, times half the variance. So the difference between the images is
    fitted by their curvature along and across the slices.
    """
    ours, theirs = (ndimage.gaussian_filter(hu.clip(max=0), _NOISE_BLUR_MM / site.step_mm) for hu in site.hu)
    mean = (ours + theirs) / 2
    along, *across = (ndimage.correlate1d(mean, [0.5, -1, 0.5], axis) for axis in range(3))
    used = site.surroundings & ndimage.binary_erosion(np.ones(mean.shape, bool), iterations=2)
    terms = np.stack([term[used] for term in (along, across[0] + across[1], mean, np.ones_like(mean))], -1)
    fitted = np.linalg.lstsq(terms.astype(float), (theirs - ours)[used], rcond=None)[0]
    most = _MOST_BLUR_MM2 / site.step_mm**2
    theirs_more, ours_more = (np.sqrt((sign * fitted[[0, 1, 1]]).clip(0, most)) for sign in (1, -1))
    hu = ndimage.gaussian_filter(site.hu[0], theirs_more), ndimage.gaussian_filter(site.hu[1], ours_more)
    one, other = (ndimage.gaussian_filter(outline, np.maximum(theirs_more, ours_more)) for outline in site.outlines)
    return replace(site, hu=hu, outlines=(one, other))


def _misalignment(site: Site) -> np.ndarray:
    """The LPS step at which the second image shows what the first shows at the centre."""
    ours, theirs = (hu.clip(*_ALIGNING_WINDOW_HU) for hu in site.hu)
    slopes = np.stack([slope[site.surroundings] for slope in np.gradient(ours)], -1)
    kept = np.argsort(-(slopes**2).sum(1))[:_ALIGNING_POINTS]
    indices, slopes = np.argwhere(site.surroundings)[kept], slopes[kept]
    values = ours[tuple(indices.T)]
    shift = np.zeros(3)
    for _ in range(_ALIGNING_STEPS):
        difference = values - ndimage.map_coordinates(theirs, (indices + shift).T, order=1, mode="nearest")
        trusted = slopes / (1 + (difference / _OUTLIER_HU) ** 2)[:, None]
        normal = trusted.T @ slopes
        shift += np.linalg.solve(normal + (_DAMPING * normal.trace() + 1) * np.eye(3), trusted.T @ difference)
    if np.linalg.norm(shift) * site.step_mm > _FARTHEST_MM:
        return np.zeros(3)
    return shift[::-1] * site.step_mm
