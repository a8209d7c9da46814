"""From a scan and its lungs to its lobes."""

import numpy as np
import torch
from scipy import ndimage

from lungtexture.anatomy.chest import turned
from lungtexture.anatomy.coverage import CUT_MM2, lungs_are_cut_off
from lungtexture.anatomy.lobes import settings
from lungtexture.anatomy.lobes.band import LungImage
from lungtexture.anatomy.lobes.drawing import draw_lobes
from lungtexture.anatomy.lobes.filling import fitted_to_lungs
from lungtexture.anatomy.lobes.fissures import Placed, moved_onto_image
from lungtexture.anatomy.lobes.limits import is_small, untold_lungs
from lungtexture.anatomy.lobes.outline import Outline, coarsened, outlines
from lungtexture.anatomy.lobes.result import (
    CUT_OFF,
    GAPS,
    HORIZONTAL,
    LEAST_SEEN_PERCENT,
    LEFT_OBLIQUE,
    PARTIAL,
    PLACE_SPACING_MM,
    RIGHT_OBLIQUE,
    SMALL,
    THICK,
    Fissure,
    LobeFindings,
    LobeResult,
    grid_position,
)
from lungtexture.anatomy.lobes.settings import lobe_settings
from lungtexture.anatomy.lobes.shape import expected_fissures
from lungtexture.anatomy.lobes.surface import Surface, tilted_axes
from lungtexture.anatomy.quality import ScanQuality
from lungtexture.models.runtime import Model
from lungtexture.scan.gaps import find_gaps
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.scan import Scan

__all__ = ["find_lobes", "lobe_settings", "warm_up_lobes"]

THICKEST_MM = 6.0
"""Thicker slices show neither a fissure nor the clearing around it."""
OBLIQUE_TILT_DEGREES, HORIZONTAL_TILT_DEGREES = 50.0, 5.0
"""Each fissure is looked for along about its usual normal."""
DOUBT_MM, SHAPE_DOUBT_MM = 10.0, 18.0
"""The latter where the image was of no use, or the lungs are cut off."""


def find_lobes(
    scan: Scan, lungs: np.ndarray, model: Model, quality: ScanQuality | None = None, use_image: bool = True
) -> LobeResult:
    """For a lung map on the scan's grid. Without `use_image` the voxels are not read, and only the shape counts."""
    quality = quality or ScanQuality()
    view = axial_view(scan)
    spacing_mm = view.scan.spacing[::-1]
    voxels, sides = view.scan.voxels, view.project(lungs)
    result = labels = np.zeros(sides.shape, np.uint8)
    if quality.turned:
        voxels, sides, labels = map(turned, (voxels, sides, result))
    shapes = outlines(*coarsened(sides, spacing_mm))
    thickness_mm = max(quality.thickness_mm or 0, float(spacing_mm.max()))
    limits = _image_limits(scan, quality, thickness_mm) if use_image else []
    use_image = use_image and not limits
    untold = untold_lungs(shapes, quality.heart_on_right)
    seen_percent: dict[str, float] = {}
    unseen = [np.empty((0, 3))]
    for outline in shapes:
        if outline.side.key in untold:
            continue
        image = LungImage.of(voxels, spacing_mm, outline, thickness_mm) if use_image else None
        placed = _placed_fissures(outline, model, image)
        percent, places = _what_was_seen(outline, placed)
        if is_small(outline, shapes) and min(percent.values()) < LEAST_SEEN_PERCENT:
            untold[outline.side.key] = CUT_OFF if outline.side_cut_mm2 > CUT_MM2 else SMALL
            continue
        draw_lobes(labels, sides, spacing_mm, {fissure: each.surface for fissure, each in placed.items()})
        seen_percent |= percent
        unseen += places
    if lungs_are_cut_off(scan, lungs):
        limits.append(PARTIAL)
    findings = LobeFindings(
        model=model.manifest.stamp,
        seen_percent=seen_percent,
        unseen=_thinned(scan, view.scan, np.concatenate(unseen) / spacing_mm, quality.turned),
        doubt_mm=DOUBT_MM if use_image and not limits else SHAPE_DOUBT_MM,
        untold=untold,
        limits=tuple(limits),
    )
    restored = view.restore(result)
    was_resampled = not np.may_share_memory(view.scan.voxels, scan.voxels)
    return LobeResult(fitted_to_lungs(restored, lungs, scan.spacing[::-1]) if was_resampled else restored, findings)


def warm_up_lobes(model: Model) -> None:
    model(torch.zeros(1, *lobe_settings(model.manifest).shape), torch.zeros(1, 1))


def _image_limits(scan: Scan, quality: ScanQuality, thickness_mm: float) -> list[str]:
    gaps = find_gaps(scan) if quality.gaps else None
    if gaps and gaps.throughout and (gaps.largest_step_mm or np.inf) > THICKEST_MM:
        return [GAPS]
    return [THICK] if thickness_mm > THICKEST_MM else []


def _placed_fissures(outline: Outline, model: Model, image: LungImage | None) -> dict[Fissure, Placed]:
    """The oblique one first."""

    def place(surface: Surface, tilt_degrees: float, within: LungImage | None) -> Placed:
        return moved_onto_image(within, surface.over(tilted_axes(tilt_degrees))) if within else Placed.unseen(surface)

    expected = expected_fissures(outline, model)
    oblique = place(expected[settings.OBLIQUE], OBLIQUE_TILT_DEGREES, image)
    if outline.is_left:
        return {LEFT_OBLIQUE: oblique}
    above = image.above(oblique.surface) if image else None
    return {RIGHT_OBLIQUE: oblique, HORIZONTAL: place(expected[settings.HORIZONTAL], HORIZONTAL_TILT_DEGREES, above)}


def _what_was_seen(outline: Outline, placed: dict[Fissure, Placed]) -> tuple[dict[str, float], list[np.ndarray]]:
    """How much of each fissure within the lung, and the points of the rest."""
    percent = {}
    unseen = []
    lung = outline.mask
    for fissure, each in placed.items():
        points = each.surface.points()
        indices = np.moveaxis((points - outline.start_mm) / outline.step_mm, -1, 0)
        within = ndimage.map_coordinates(lung, indices, order=0, mode="grid-constant")
        percent[fissure.key] = round(100 * float(each.seen[within].mean()), 1) if within.any() else 0.0
        unseen.append(points[within & ~each.seen])
        lung = lung & (each.surface.clearance(*outline.grid_mm) > 0)
    return percent, unseen


def _thinned(scan: Scan, upright: Scan, indices: np.ndarray, is_turned: bool) -> tuple[tuple[int, int, int], ...]:
    """(k, j, i) of the upright scan as grid positions, at most one in a small cube."""
    if is_turned:
        indices[:, 1:] = np.subtract(upright.voxels.shape[1:], 1) - indices[:, 1:]
    positions = grid_position(scan, upright.to_world(indices[:, ::-1]))
    kept = np.unique(positions // PLACE_SPACING_MM, axis=0, return_index=True)[1]
    return tuple(map(tuple, np.rint(positions[kept]).astype(int).tolist()))
