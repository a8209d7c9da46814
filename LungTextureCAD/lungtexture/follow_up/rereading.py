"""Emphysema's change with the breath taken out: today's slices, read once as they are and once with the prior's lung.

Emphysema is lung below a density, so its share follows the depth of the breath. Lung keeps its tissue as it fills, so
the prior's density at today's breath is its own times the volume that each piece had for a unit of today's.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import ndimage

from lungtexture.anatomy.air import AS_CALIBRATED_HU
from lungtexture.anatomy.regions import WHOLE
from lungtexture.errors import ImpossibleLungsError, NoLungsError
from lungtexture.follow_up.images import along_axes
from lungtexture.follow_up.patterns import is_beyond
from lungtexture.follow_up.registration import Registration
from lungtexture.follow_up.sites import View
from lungtexture.follow_up.study import Study
from lungtexture.patterns.classes import EMPHYSEMA
from lungtexture.patterns.result import PatternResult
from lungtexture.scan.crops import bounding_box, voxel_points
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.grids import Axis, blending_weights
from lungtexture.scan.scan import Scan

Analyze = Callable[[Scan], PatternResult]

_COMMON_BLUR_MM = 0.8
"""Given to both, against what their kernels differ by. On four unchanged repeats it left 1.1 points, and none 2.1."""
_LEAST_SHARED = 0.8
"""Of today's lung, that the prior must show. The rest counts as unchanged, which takes at most a fifth off a change."""

# Swept together, each by a third or more either way: the figure moves by half a point at most.
_SLICE_STEP_MM = 15.0
_BREATH_REACH_MM = 16.0
"""To each side of a point: the lung whose change in volume stands for that point's."""
_AERATED_HU = (-700, -300)
"""Lung below the first figure thins with the breath, and a vessel above the second does not."""

_NODE_PIXELS = 8
"""The registration is looked up at every so many pixels, which is finer than its own lattice."""


def emphysema_alike(current: Study, prior: Study, registration: Registration, analyze: Analyze) -> float | None:
    """In points of both lungs. None where neither scan has any to speak of, or their slices do not allow it."""
    shares = [study.mapped.figures.regions[WHOLE.key].share(EMPHYSEMA) for study in (current, prior)]
    if (
        None in shares
        or not any(is_beyond(share or 0) for share in shares)
        or current.quality.gaps
        or prior.quality.gaps
    ):
        return None
    view, prior_view = axial_view(current.scan), axial_view(prior.scan)
    blur_mm2, prior_blur_mm2 = _slice_blur_mm2(view.scan, False), _slice_blur_mm2(prior_view.scan, True)
    lungs = view.project(current.mapped.lungs)
    levels = _sampled_levels(lungs, view.scan)
    affine = view.scan.affine @ np.diag([1, 1, levels.step, 1])
    affine[:3, 3] = view.scan.to_world((0, 0, levels.start))
    now = Scan(_thickened(view.scan, prior_blur_mm2 - blur_mm2, levels), affine)
    lung = lungs[levels] > 0
    *indices, shrinking = _in_prior(now, lung, prior_view.scan, registration)
    shared = ndimage.map_coordinates(prior_view.project(prior.mapped.lungs), indices, order=0) > 0
    if shared.mean() < _LEAST_SHARED:
        return None
    source = _thickened(prior_view.scan, blur_mm2 - prior_blur_mm2, slice(None))
    hu = ndimage.map_coordinates(source, indices, np.float32, order=1, mode="nearest")
    before = replace(now, voxels=now.voxels.copy())
    before.voxels[lung] = np.where(shared, _at_another_breath(hu, shrinking), now.voxels[lung]).round()
    try:
        return _share(now, lung, analyze) - _share(before, lung, analyze)
    except (ImpossibleLungsError, NoLungsError):  # A few slices can look less like a chest than the whole scan.
        return None


def _slice_blur_mm2(scan: Scan, interpolated: bool) -> float:
    """The variance along S. Interpolation between slices adds a sixth of their spacing squared."""
    with_interpolation = float(View(scan, np.zeros(3), np.eye(3)).blur_mm2()[0])
    return with_interpolation if interpolated else with_interpolation - float(scan.spacing[2]) ** 2 / 6


def _sampled_levels(lungs: np.ndarray, scan: Scan) -> slice:
    span = bounding_box(lungs)[0]
    step = max(round(_SLICE_STEP_MM / scan.spacing[2]), 1)
    return slice(span.start + (span.stop - 1 - span.start) % step // 2, span.stop, step)


def _thickened(scan: Scan, variance_mm2: float, levels: slice) -> np.ndarray:
    """Some slices, blurred along S. Each step blends a slice with its neighbours, and adds a known variance."""
    if variance_mm2 <= 0:
        return scan.voxels[levels]
    variance = variance_mm2 / scan.spacing[2] ** 2
    steps = int(np.ceil(2 * variance))
    side = variance / steps / 2
    blend = ndimage.correlate1d(np.eye(len(scan.voxels), dtype=np.float32), [side, 1 - 2 * side, side])
    weights = np.linalg.matrix_power(blend, steps)[levels]
    blended = [np.tensordot(row[row > 0], scan.voxels[row > 0], 1).round().astype(scan.voxels.dtype) for row in weights]
    return np.stack(blended)


def _in_prior(slices: Scan, lung: np.ndarray, prior: Scan, registration: Registration) -> np.ndarray:
    """For each pixel of the lung: its k, j and i in the prior, and its volume there over its volume today."""
    nodes = Scan(lung[:, ::_NODE_PIXELS, ::_NODE_PIXELS], slices.affine @ np.diag([_NODE_PIXELS, _NODE_PIXELS, 1, 1]))
    near = ndimage.maximum_filter(nodes.voxels, (1, 5, 5))
    points = voxel_points(nodes)
    shrinking = np.ones(near.shape)
    shrinking[near] = np.linalg.det(registration.gradient(points[near], _BREATH_REACH_MM))
    indices = np.moveaxis(prior.to_index(registration.to_prior(points)), -1, 0)[::-1]
    weights = [np.eye(len(lung), dtype=np.float32)]
    for count, pixels in zip(near.shape[1:], lung.shape[1:], strict=True):
        weights.append(blending_weights(Axis(-_NODE_PIXELS / 2, _NODE_PIXELS, count), Axis(-0.5, 1, pixels)))
    return np.stack([along_axes(each.astype(np.float32), weights)[lung] for each in (*indices, shrinking)])


def _at_another_breath(hu: np.ndarray, shrinking: np.ndarray) -> np.ndarray:
    aerated = np.interp(hu, _AERATED_HU, (1, 0))
    return np.asarray(hu + (hu - AS_CALIBRATED_HU) * aerated * (shrinking - 1))


def _share(slices: Scan, lung: np.ndarray, analyze: Analyze) -> float:
    sigmas = 0, *(_COMMON_BLUR_MM / slices.spacing[1::-1])
    blurred = ndimage.gaussian_filter(slices.voxels, sigmas, output=np.float32).round().astype(np.int16)
    return 100 * float(np.mean(analyze(replace(slices, voxels=blurred)).patterns[lung] == EMPHYSEMA.value))
