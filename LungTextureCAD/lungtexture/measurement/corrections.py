"""Measuring a result again after the reader has edited the map or marked nodules."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from lungtexture.anatomy.regions import LEFT_LUNG
from lungtexture.errors import LungTextureError
from lungtexture.measurement.volumes import Conditions, measure_maps
from lungtexture.patterns.classes import HONEYCOMBING, NORMAL, PATTERNS
from lungtexture.patterns.figures import relabelled
from lungtexture.patterns.overlay import joined, split, within_fibrosis
from lungtexture.patterns.result import PatternResult, SliceReading
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.scan import Scan

NODULE_RIM_MM = 3.0
"""The pattern map is coarser than a nodule's outline, so this rim around the nodule is cleared with it."""
NEAREST_LUNG_MM = 3
"""The size of the voxels on which newly painted lung finds its side."""


def with_edits(
    scan: Scan,
    result: PatternResult,
    patterns: np.ndarray | None = None,
    honeycombing: np.ndarray | None = None,
    lungs: np.ndarray | None = None,
) -> PatternResult:
    """The result with the reader's maps, which lie on the scan's grid, in place of its own. Its figures are stale.

    Where `honeycombing` is not 0 the lung becomes fibrosis. Without it, the result's honeycombing is kept wherever
    there still is fibrosis. Lung without a pattern becomes normal, and a pattern painted beyond the result's lungs
    joins the nearer one. Only `lungs` takes lung away.
    """
    patterns = result.patterns if patterns is None else patterns.astype(np.uint8, copy=False)
    if patterns.shape != scan.voxels.shape or patterns.max() > len(PATTERNS):
        raise LungTextureError(f"The pattern map must be on the CT's grid, with values from 0 to {len(PATTERNS)}.")
    if honeycombing is None:
        honeycombing = within_fibrosis(result.honeycombing, patterns)
    elif honeycombing.shape != scan.voxels.shape:
        raise LungTextureError("The honeycombing map must be on the CT's grid.")
    if lungs is not None and (lungs.shape != scan.voxels.shape or lungs.min() < 0 or lungs.max() > LEFT_LUNG):
        raise LungTextureError(f"The lung map must be on the CT's grid, with values from 0 to {LEFT_LUNG}.")
    overlay = patterns.copy() if honeycombing is None else joined(patterns, honeycombing)
    lungs = np.array(result.lungs if lungs is None else lungs, np.uint8)
    _join_painted(lungs, (overlay > 0) & (result.lungs == 0), scan.spacing[::-1])
    for plane, sides in zip(overlay, lungs, strict=True):
        plane[plane == 0] = NORMAL.value
        plane[sides == 0] = 0
    patterns = overlay
    figures = replace(result.figures, edited=True) if result.figures.has_volumes else result.figures
    if honeycombing is not None:
        patterns, honeycombing = split(overlay, HONEYCOMBING.key in figures.assessed)
    return PatternResult(patterns, lungs, figures, honeycombing, stale=True)


def remeasure(scan: Scan, result: PatternResult, nodules: Sequence[Scan] = ()) -> PatternResult:
    """The result with figures counted from its maps, in which the nodules' masks have become normal lung.

    The model's own slice labels and the reader's overrides are kept.
    """
    patterns = result.patterns
    honeycombing = result.honeycombing
    if nodules:
        patterns = _without_nodules(scan, patterns, nodules)
        honeycombing = within_fibrosis(honeycombing, patterns)
    figures = old = result.figures
    if old.has_volumes:
        view = axial_view(scan)
        overlay = view.project(joined(patterns, honeycombing))
        new = measure_maps(view.scan, overlay, view.project(result.lungs), Conditions.of(old))
        slices = tuple(_keeping_history(row, old.slice_at(row.s_mm)) for row in new.slices)
        figures = replace(new, slices=slices, edited=old.edited)
    return PatternResult(patterns, result.lungs, figures, honeycombing)


def _without_nodules(scan: Scan, patterns: np.ndarray, nodules: Iterable[Scan]) -> np.ndarray:
    """A copy of the map in which each nodule's mask and rim are normal lung."""
    cleared = patterns.copy()
    reach = np.ceil(NODULE_RIM_MM / scan.spacing).astype(int)
    for mask in nodules:
        indices = np.rint(scan.to_index(mask.to_world(np.argwhere(mask.voxels)[:, ::-1]))).astype(int)
        indices = indices[((indices >= 0) & (indices < patterns.shape[::-1])).all(1)]
        if not len(indices):
            continue
        low = np.maximum(indices.min(0) - reach, 0)
        part = cleared[tuple(map(slice, low[::-1], (indices.max(0) + reach + 1)[::-1]))]
        outside = np.ones(part.shape, bool)
        outside[tuple((indices - low).T[::-1])] = False
        near = ndimage.distance_transform_edt(outside, scan.spacing[::-1]) <= NODULE_RIM_MM
        part[near & (part > 0)] = NORMAL.value
    return cleared


def _join_painted(lungs: np.ndarray, painted: np.ndarray, spacing: np.ndarray) -> None:
    """Add each painted voxel to the nearest lung, in place."""
    added = np.flatnonzero(painted & (lungs == 0))
    if len(added):
        steps = np.maximum(NEAREST_LUNG_MM // spacing, 1).astype(int)
        coarse = lungs[:: steps[0], :: steps[1], :: steps[2]]
        nearest = ndimage.distance_transform_edt(coarse == 0, spacing * steps, False, True)
        where = np.unravel_index(added, lungs.shape)
        lungs[where] = coarse[tuple(nearest)][tuple(index // step for index, step in zip(where, steps, strict=True))]


def _keeping_history(row: SliceReading, before: SliceReading | None) -> SliceReading:
    if before is None:
        return replace(row, model_label="")
    row = replace(row, model_label=before.model_label, confidence=before.confidence)
    return relabelled(row, before.label) if before.overridden else row
