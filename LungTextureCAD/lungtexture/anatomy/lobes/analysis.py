"""From a scan and its lungs to its lobes."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from lungtexture.anatomy.chest import turned
from lungtexture.anatomy.coverage import lungs_are_cut_off
from lungtexture.anatomy.lobes.band import LungImage
from lungtexture.anatomy.lobes.drawing import draw_lobes
from lungtexture.anatomy.lobes.filling import fitted_to_lungs
from lungtexture.anatomy.lobes.limits import slice_limit, untold_by_fissures, untold_by_shape
from lungtexture.anatomy.lobes.lung import DividedLung, divided_lung
from lungtexture.anatomy.lobes.outline import Outline, coarsened, outlines
from lungtexture.anatomy.lobes.result import PARTIAL, PLACE_SPACING_MM, LobeFindings, LobeResult, grid_position
from lungtexture.anatomy.lobes.settings import lobe_settings
from lungtexture.anatomy.lobes.shape import expected_fissures
from lungtexture.anatomy.lobes.surface import Surface
from lungtexture.anatomy.quality import ScanQuality
from lungtexture.anatomy.regions import SIDE_VALUES
from lungtexture.models.runtime import Model
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.scan import Scan

DOUBT_MM, SHAPE_DOUBT_MM = 8.0, 16.0
"""The latter where the image shows no trace of an oblique fissure. Swept: each holds the true lobe of over 99.6 %."""


def find_lobes(
    scan: Scan, lungs: np.ndarray, model: Model, quality: ScanQuality | None = None, use_image: bool = True
) -> LobeResult:
    """For a lung map on the scan's grid. Without `use_image`, only the lungs' shape counts."""
    quality = quality or ScanQuality()
    device = model.device.kind
    view = axial_view(scan)
    spacing_mm = view.scan.spacing[::-1]
    upright_labels = np.zeros(view.scan.voxels.shape, np.uint8)
    voxels, sides, labels = (
        turned(each) if quality.turned else each for each in (view.scan.voxels, view.project(lungs), upright_labels)
    )
    thickness_mm = max(quality.thickness_mm or 0, float(spacing_mm.max()))
    limit, shows_fissures = slice_limit(scan, quality, thickness_mm)
    shapes = outlines(*coarsened(sides, spacing_mm))
    untold = untold_by_shape(shapes, quality.heart_on_right)
    wanted = [outline for outline in shapes if outline.side.key not in untold]

    def divide(outline: Outline, expected: dict[str, Surface]) -> DividedLung:
        if not (use_image and shows_fissures):
            return divided_lung(outline, expected, None)
        return divided_lung(outline, expected, LungImage.of(voxels, spacing_mm, outline, thickness_mm, device))

    with ThreadPoolExecutor(len(SIDE_VALUES)) as pool:
        divided = list(pool.map(divide, wanted, [expected_fissures(outline, model) for outline in wanted]))
    untold |= untold_by_fissures(divided, shapes)
    told = [lung for lung in divided if lung.outline.side.key not in untold]
    surfaces = {fissure: found.surface for lung in told for fissure, found in lung.fissures.items()}
    draw_lobes(labels, sides, spacing_mm, surfaces, device)
    findings = LobeFindings(
        model=model.manifest.stamp,
        seen_percent={fissure.key: found.seen_percent for lung in told for fissure, found in lung.fissures.items()},
        unseen=_unseen_places(scan, view.scan, told, quality.turned),
        doubt_mm=DOUBT_MM if all(lung.oblique.is_traced for lung in told) else SHAPE_DOUBT_MM,
        untold=untold,
        limits=tuple(filter(None, (limit, PARTIAL if lungs_are_cut_off(scan, lungs) else None))),
    )
    restored = view.restore(upright_labels)
    was_resampled = not np.may_share_memory(view.scan.voxels, scan.voxels)
    return LobeResult(fitted_to_lungs(restored, lungs, scan.spacing[::-1]) if was_resampled else restored, findings)


def warm_up_lobes(model: Model) -> None:
    model(torch.zeros(1, *lobe_settings(model.manifest).shape), torch.zeros(1, 1))


def _unseen_places(
    scan: Scan, upright: Scan, lungs: Sequence[DividedLung], is_turned: bool
) -> tuple[tuple[int, int, int], ...]:
    """As grid positions, of those in a small cube only the nearest to its middle."""
    points = [found.unseen for lung in lungs for found in lung.fissures.values()]
    if not points:
        return ()
    indices = np.concatenate(points) / upright.spacing[::-1]
    if is_turned:
        indices[:, 1:] = np.subtract(upright.voxels.shape[1:], 1) - indices[:, 1:]
    positions = grid_position(scan, upright.to_world(indices[:, ::-1]))
    off_middle = np.linalg.norm(positions % PLACE_SPACING_MM - PLACE_SPACING_MM / 2, axis=1)
    positions = positions[off_middle.argsort()]
    kept = np.unique(positions // PLACE_SPACING_MM, axis=0, return_index=True)[1]
    return tuple(map(tuple, np.rint(positions[kept]).astype(int).tolist()))
