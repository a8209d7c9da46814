"""Measuring a result again after the reader has edited its maps or marked nodules."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from lungtexture.anatomy.lobes.filling import fitted_to_lungs, join_nearest
from lungtexture.anatomy.lobes.result import ABSENT, ERASED, LobeResult
from lungtexture.anatomy.regions import LEFT_LUNG, LOBES, SIDE_VALUES
from lungtexture.errors import LungTextureError
from lungtexture.i18n import _
from lungtexture.measurement.volumes import Conditions, measure_maps, with_lobe_figures
from lungtexture.patterns.classes import HONEYCOMBING, NORMAL, PATTERNS
from lungtexture.patterns.figures import relabelled
from lungtexture.patterns.overlay import joined, split, within_fibrosis
from lungtexture.patterns.result import PatternResult, SliceReading
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.scan import Scan
from lungtexture.scan.sparse import copied_map

NODULE_RIM_MM = 3.0
"""The pattern map is coarser than a nodule's outline, so this rim around the nodule is cleared with it.

Swept on 14 proposals: each millimetre up to here clears 4 % of their tint, and each further one 2 % or less.
"""


def with_edits(
    scan: Scan,
    result: PatternResult,
    patterns: np.ndarray | None = None,
    honeycombing: np.ndarray | None = None,
    lungs: np.ndarray | None = None,
    lobes: np.ndarray | None = None,
) -> PatternResult:
    """The result with the reader's maps, which lie on the scan's grid, in place of its own. Its figures are stale.

    Where `honeycombing` is not 0 the lung becomes fibrosis. Without it, the result's honeycombing is kept wherever
    there still is fibrosis. Lung without a pattern becomes normal, and a pattern painted beyond the result's lungs
    joins the nearer one. Only `lungs` takes lung away. The lobes end where the lungs do, and lung without a lobe joins
    the nearest one of its side.
    """
    only_lobes = lobes is not None and patterns is None and honeycombing is None and lungs is None
    patterns = result.patterns if patterns is None else patterns.astype(np.uint8, copy=False)
    if patterns.shape != scan.voxels.shape or patterns.max() > len(PATTERNS):
        sentence = _("The pattern map must be on the CT's grid, with values from 0 to {highest}.")
        raise LungTextureError(sentence.format(highest=len(PATTERNS)))
    if honeycombing is None:
        honeycombing = within_fibrosis(result.honeycombing, patterns)
    elif honeycombing.shape != scan.voxels.shape:
        raise LungTextureError(_("The honeycombing map must be on the CT's grid."))
    if lungs is not None and (lungs.shape != scan.voxels.shape or lungs.min() < 0 or lungs.max() > LEFT_LUNG):
        sentence = _("The lung map must be on the CT's grid, with values from 0 to {highest}.")
        raise LungTextureError(sentence.format(highest=LEFT_LUNG))
    if lobes is not None and (lobes.shape != scan.voxels.shape or lobes.min() < 0 or lobes.max() > len(LOBES)):
        sentence = _("The lobe map must be on the CT's grid, with values from 0 to {highest}.")
        raise LungTextureError(sentence.format(highest=len(LOBES)))
    overlay = copied_map(joined(patterns, honeycombing))
    lungs = np.array(result.lungs if lungs is None else lungs, np.uint8)
    join_nearest(lungs, (overlay > 0) & (result.lungs == 0), scan.spacing[::-1])
    for plane, sides in zip(overlay, lungs, strict=True):
        plane[plane == 0] = NORMAL.value
        plane[sides == 0] = 0
    patterns = overlay
    figures = result.figures
    if figures.has_volumes and not only_lobes:
        figures = replace(figures, edited=True)
    if honeycombing is not None:
        patterns, honeycombing = split(overlay, HONEYCOMBING.key in figures.assessed)
    return _with_fitted_lobes(scan, PatternResult(patterns, lungs, figures, honeycombing, True, result.lobes), lobes)


def with_lobes(scan: Scan, result: PatternResult, lobes: LobeResult) -> PatternResult:
    """The result with the lobes that were found in its lungs, and their figures."""
    view = axial_view(scan)
    overlay, labels = view.project(result.overlay()), view.project(lobes.labels)
    figures = with_lobe_figures(result.figures, view.scan, overlay, labels, lobes.findings)
    return replace(result, figures=figures, lobes=lobes.labels)


def remeasure(scan: Scan, result: PatternResult, nodules: Sequence[Scan] = ()) -> PatternResult:
    """The result with figures counted from its maps, in which the nodules' masks have become normal lung.

    The model's own slice labels and the reader's overrides are kept.
    """
    cleared = result.overlay()
    if nodules:
        cleared = copied_map(cleared) if cleared is result.patterns else cleared
        clear_nodules(scan, cleared, nodules)
    figures = old = result.figures
    view = axial_view(scan)
    overlay = view.project(cleared)
    if old.has_volumes:
        new = measure_maps(view.scan, overlay, view.project(result.lungs), Conditions.of(old))
        slices = tuple(_keeping_history(row, old.slice_at(row.s_mm)) for row in new.slices)
        figures = replace(new, slices=slices, edited=old.edited)
    lobes = None if result.lobes is None else view.project(result.lobes)
    figures = with_lobe_figures(figures, view.scan, overlay, lobes, old.lobes)
    patterns, honeycombing = result.patterns, result.honeycombing
    if nodules:
        patterns, honeycombing = split(cleared, assessed=honeycombing is not None)
    return PatternResult(patterns, result.lungs, figures, honeycombing, lobes=result.lobes)


def _with_fitted_lobes(scan: Scan, result: PatternResult, edited: np.ndarray | None) -> PatternResult:
    """Each lung filled with its own lobes, the reader's or else the result's. A lung with none stays without."""
    findings = result.figures.lobes
    given = result.lobes if edited is None else edited
    if given is None:
        return result
    if findings is None:
        if edited is None:
            return replace(result, lobes=None)
        raise LungTextureError(_("This reading has no lobes to correct. Read the scan with its lobes."))
    lobes = fitted_to_lungs(given, result.lungs, scan.spacing[::-1])
    untold = {}
    for side, value in SIDE_VALUES.items():
        lung = result.lungs == value
        if not lung.any():
            untold[side.key] = ABSENT
        elif not lobes.flat[lung.argmax()]:
            untold[side.key] = findings.untold.get(side.key, ERASED)
    findings = replace(findings, untold=untold, edited=findings.edited or edited is not None)
    return replace(result, lobes=lobes, figures=replace(result.figures, lobes=findings))


def clear_nodules(scan: Scan, patterns: np.ndarray, nodules: Iterable[Scan]) -> None:
    """Make each nodule's mask and rim normal lung."""
    reach = np.ceil(NODULE_RIM_MM / scan.spacing).astype(int)
    for mask in nodules:
        indices = np.rint(scan.to_index(mask.to_world(np.argwhere(mask.voxels)[:, ::-1]))).astype(int)
        indices = indices[((indices >= 0) & (indices < patterns.shape[::-1])).all(1)]
        if not len(indices):
            continue
        low = np.maximum(indices.min(0) - reach, 0)
        part = patterns[tuple(map(slice, low[::-1], (indices.max(0) + reach + 1)[::-1]))]
        outside = np.ones(part.shape, bool)
        outside[tuple((indices - low).T[::-1])] = False
        near = ndimage.distance_transform_edt(outside, scan.spacing[::-1]) <= NODULE_RIM_MM
        part[near & (part > 0)] = NORMAL.value


def _keeping_history(row: SliceReading, before: SliceReading | None) -> SliceReading:
    if before is None:
        return replace(row, model_label="")
    if not row.sliver:
        row = replace(row, model_label=before.model_label, confidence=before.confidence)
    return relabelled(row, before.label, before.covered) if before.overridden else row
