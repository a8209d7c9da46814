"""From a scan to the maps of its lungs and patterns."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch

from lungtexture.anatomy.air import room_air_hu
from lungtexture.anatomy.chest import Chest, coarse_box, coarse_chest, turned
from lungtexture.anatomy.couch import couch_is_in_front
from lungtexture.anatomy.plausibility import check_lungs, lies_turned
from lungtexture.anatomy.quality import ScanQuality, scan_quality, with_lungs_judged
from lungtexture.errors import NoLungsError
from lungtexture.models.manifest import Manifest
from lungtexture.models.runtime import Model
from lungtexture.patterns.classes import NORMAL
from lungtexture.patterns.dense_lung import settle_dense_lung
from lungtexture.patterns.lung_pieces import find_lungs, remove_strays
from lungtexture.patterns.maps import Drawn, draw_maps
from lungtexture.patterns.sampling import attenuation_channels
from lungtexture.patterns.segmenter import (
    FIXED_SIDES,
    SEGMENTER,
    Progress,
    Stack,
    padded_logits,
    segment,
    segmenter_settings,
)
from lungtexture.scan.acquired import Acquired, acquired_slices
from lungtexture.scan.geometry import AxialView, axial_view
from lungtexture.scan.scan import Scan

SCOUTED, SEGMENTED = 0.1, 0.8
"""About the share of the time that has passed when each stage ends."""
_WARM_UP_LUNG_HU, _WARM_UP_WALL_HU = -850, 40
_EXAMPLE_SIDE, _EXAMPLE_CELLS = 256, (3, 8, 64)
_EXAMPLE_MEAN_HU, _EXAMPLE_SPREAD_HU = -500, 500
"""Half the side, or other cells, changed the error of 8 bits on real slices by under 3 %."""


@dataclass(frozen=True, eq=False)
class Mapped:
    """What the segmenter made of a scan, on the grid of `view`. `stability` goes by acquired slice."""

    view: AxialView
    overlay: np.ndarray
    lungs: np.ndarray
    stability: np.ndarray
    air_hu: float | None
    quality: ScanQuality


def map_patterns(scan: Scan, model: Model, batch: int, progress: Progress) -> Mapped:
    """Read every acquired slice, `batch` at a time, and check the result against anatomy.

    A scan with the spine in front is read again, turned. Its maps still lie on its own grid.
    """
    view = axial_view(scan)
    acquired = acquired_slices(view.scan)
    slices = acquired.stack(view.scan)
    couch_in_front = couch_is_in_front(slices)
    air_hu = room_air_hu(_turned(slices) if couch_in_front else slices)
    stack = Stack(slices, acquired.levels, float(view.scan.spacing[2]), air_hu)
    drawn = _spread(acquired, _draw(stack, model, batch, progress))
    chest = _checked_chest(view.scan, drawn)
    is_turned = lies_turned(chest, scan.info.from_dicom)
    if is_turned:
        drawn = _spread(acquired, _draw(replace(stack, scan=_turned(slices)), model, batch, stage(progress, 1, 1)))
        chest = _checked_chest(_turned(view.scan), drawn)
    normal = drawn.overlay[coarse_box(drawn.overlay.shape, view.scan.spacing)] == NORMAL.value
    quality = with_lungs_judged(scan_quality(scan), chest, normal, air_hu)
    lies_on_its_front = quality.prone or couch_in_front
    if is_turned:
        lies_on_its_front = not lies_on_its_front
        drawn = replace(drawn, overlay=turned(drawn.overlay).copy(), lungs=turned(drawn.lungs).copy())
    quality = replace(quality, prone=lies_on_its_front, turned=is_turned)
    return Mapped(view, drawn.overlay, drawn.lungs, drawn.stability, air_hu, quality)


def _spread(acquired: Acquired, drawn: Drawn) -> Drawn:
    return replace(drawn, overlay=acquired.spread(drawn.overlay), lungs=acquired.spread(drawn.lungs))


def _turned(scan: Scan) -> Scan:
    return replace(scan, voxels=turned(scan.voxels))


def _checked_chest(scan: Scan, drawn: Drawn) -> Chest:
    chest = coarse_chest(scan.voxels, drawn.lungs, scan.spacing)
    check_lungs(chest)
    return chest


def _draw(stack: Stack, model: Model, batch: int, progress: Progress) -> Drawn:
    """Find the lungs on a few slices, then read every slice through them."""
    settings = segmenter_settings(model.manifest)
    slices = stack.scan
    with torch.inference_mode():
        box = find_lungs(stack, model, batch, stage(progress, 0, SCOUTED))
        # Padding right beside a lung, as in a tight crop, would change how that lung is read.
        roomy = all(side.stop < size for side, size in zip(box[1:], slices.voxels.shape[1:], strict=True))
        logits = segment(stack, box, model, batch, stage(progress, SCOUTED, SEGMENTED), may_pad=roomy)
        settle_dense_lung(stack, logits)
        remove_strays(slices, logits)
        return draw_maps(stack, logits, settings.smoothing_mm, 2 * batch, stage(progress, SEGMENTED, 1))


def stage(progress: Progress, start: float, end: float) -> Progress:
    """For a part of the work, which goes from the fraction `start` to `end`."""
    return lambda done: progress(start + (end - start) * done)


def range_examples(manifest: Manifest) -> torch.Tensor | None:
    """For a segmenter: noise, from coarse to fine, which drives its layers about as far as real disease does."""
    if manifest.architecture != SEGMENTER:
        return None
    settings = segmenter_settings(manifest)
    side = math.ceil(_EXAMPLE_SIDE / settings.side_multiple) * settings.side_multiple
    random = torch.Generator().manual_seed(0)
    fields = [torch.randn(1, 1, cells, cells, generator=random) for cells in _EXAMPLE_CELLS]
    noise = torch.cat([torch.nn.functional.interpolate(field, side, mode="bilinear")[0] for field in fields])
    channels = attenuation_channels(noise * _EXAMPLE_SPREAD_HU + _EXAMPLE_MEAN_HU, settings.windows_hu)
    return channels.repeat(1, len(settings.slice_offsets_mm), 1, 1)


def warm_up_patterns(model: Model, batch: int) -> None:
    """Run every step once on a small drawing of two lungs, which makes torch load its kernels."""
    settings = segmenter_settings(model.manifest)
    for side in FIXED_SIDES[model.device.kind]:
        if side % settings.side_multiple == 0:
            blank = torch.zeros(1, len(settings.slice_offsets_mm), side, side, device=model.device.kind)
            padded_logits(model, settings, blank, batch)
    rows, columns = np.ogrid[-1:1:128j, -1:1:160j]
    lungs = np.hypot(rows / 0.7, (np.abs(columns) - 0.45) / 0.33) < 1
    drawing = np.where(lungs, _WARM_UP_LUNG_HU, _WARM_UP_WALL_HU).astype(np.int16)
    slices = np.stack([drawing + level for level in range(batch)])  # Equal slices would be read once.
    with suppress(NoLungsError):
        map_patterns(Scan(slices, np.diag([1.5, 1.5, 2, 1])), model, batch, lambda done: None)
