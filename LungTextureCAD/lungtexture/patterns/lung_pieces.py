"""Finding the lungs in the segmenter's output: the box that holds them, and the pieces that are not theirs.

In Testing/pattern_limits.py, half or twice a limit for pieces changes no lung, and one for scouting under 20 mL of it.
"""

import numpy as np
from scipy import ndimage

from lungtexture.anatomy.body import TISSUE_ABOVE_HU, outside_body
from lungtexture.errors import NoLungsError
from lungtexture.i18n import _
from lungtexture.models.runtime import Model, to_array, to_tensor
from lungtexture.patterns.segmenter import LUNG, Logits, Progress, Stack, segment
from lungtexture.scan.crops import Box
from lungtexture.scan.grids import grid_of
from lungtexture.scan.scan import Scan

# Swept on 12 scans by Testing/scan_limits.py. Another step or margin moves the network's grid, and with it about 1 % of
# the map's voxels. Two thirds or one and a half times any other size or share changes 0.1 % at most.
SCOUT_STEP_MM = 15.0
FEWEST_SCOUTS = 4
"""The lungs are first looked for on slices this far apart, and on so many of a short scan."""
MARGIN_MM = 14.0
"""Around the scouted lungs: for what bulges between those slices, and to show the network the chest wall."""
SMALLEST_LUNG_MM2, SHORTEST_LUNG_MM = 400.0, 60.0
"""A scan shows lung if it holds as much as a column of this size, or of the scan's own length if that is less."""
SMALLEST_PIECE = 0.05
"""Of the largest connected piece. Smaller ones are bowel gas, sinuses and the like."""
LEAST_AERATED_SHARE = 0.05
LARGEST_AIRLESS_PIECE = 0.3
"""Of the largest piece. A smaller one without air is part of the heart or the liver; a larger may be a whole lung."""
ROOM_PIXEL_MM = 4.0
ROOM_BELOW_HU = -940
"""The room reads lower than this, and lung, but for severe emphysema, higher."""
NOT_LUNG = -8
"""A lung logit, so low that it has no vote when patterns are smoothed."""


def find_lungs(stack: Stack, model: Model, batch: int, progress: Progress) -> Box:
    """The box that holds the lungs with a margin, reaching to the nearest scouted slices without lung."""
    scan = stack.scan
    count, rows, columns = scan.voxels.shape
    step = max(min(int(SCOUT_STEP_MM / scan.spacing[2]), count // FEWEST_SCOUTS), 1)
    scouted = slice((count - 1) % step // 2, count, step)
    logits = segment(stack, (scouted, slice(0, rows), slice(0, columns)), model, batch, progress, may_pad=True)
    remove_strays(scan, logits)
    found, *extents = ndimage.find_objects(to_array((logits.values[:, LUNG] > 0).byte()))[0]
    first = scouted.start + (found.start - 1) * step
    last = scouted.start + found.stop * step
    box = [slice(max(first, 0), min(last + 1, count))]
    for axis, coarse, extent in zip(grid_of(scan), logits.grid, extents, strict=True):
        box.append(axis.within(coarse.centres[extent.start] - MARGIN_MM, coarse.centres[extent.stop - 1] + MARGIN_MM))
    return tuple(box)


def remove_strays(scan: Scan, logits: Logits) -> None:
    """Clear the lung logits of pieces in the room, or apart from the lungs. Pieces are on a grid half as fine."""
    lung = logits.values[:, LUNG] > 0
    rows = lung[:, ::2] | lung[:, 1::2]
    pieces, count = ndimage.label(to_array(rows[..., ::2] | rows[..., 1::2]))
    sizes = np.bincount(pieces.ravel(), minlength=count + 1)
    sizes[0] = 0
    in_room, in_room_air, aerated = (np.bincount(pieces[cells], minlength=count + 1) for cells in _air(scan, logits))
    outside = in_room > sizes / 2
    airy = in_room_air > sizes / 2
    # A tight crop of a lung has no chest wall around it. So if no piece has one, only pure air is the room's.
    sizes[outside if sizes[~outside].sum() > SMALLEST_PIECE * sizes.sum() else airy] = 0
    airless = aerated < LEAST_AERATED_SHARE * sizes
    sizes[airless & (sizes < LARGEST_AIRLESS_PIECE * sizes.max())] = 0
    strays = np.append(False, sizes[1:] <= SMALLEST_PIECE * sizes.max())
    if strays.any():
        cleared = to_tensor(strays[pieces], lung.device.type).repeat_interleave(2, 1).repeat_interleave(2, 2)
        logits.values[:, LUNG].masked_fill_(cleared, NOT_LUNG)
        lung &= ~cleared
    summed_mm2 = int(lung.count_nonzero()) * logits.grid[0].step_mm * logits.grid[1].step_mm
    spacing_mm = (logits.box[0].step or 1) * float(scan.spacing[2])
    if summed_mm2 < SMALLEST_LUNG_MM2 * min(len(lung), max(SHORTEST_LUNG_MM / spacing_mm, 1)):
        raise NoLungsError(_("No lungs were found in this scan. Choose a CT that shows the chest."))


def _air(scan: Scan, logits: Logits) -> np.ndarray:
    """On the pieces' grid: what lies outside the body, the air there, and all that is not tissue.

    Whole slices are looked at, since the box may cut the chest wall off.
    """
    pixel_mm = float(scan.spacing[:2].mean())
    stride = max(round(ROOM_PIXEL_MM / pixel_mm), 1)
    hu = np.ascontiguousarray(scan.voxels[logits.box[0], ::stride, ::stride])
    outside = outside_body(hu, stride * pixel_mm)
    masks = np.stack([outside, outside & (hu < ROOM_BELOW_HU), hu < TISSUE_ABOVE_HU])
    for axis, (own, wanted) in enumerate(zip(grid_of(scan), logits.grid, strict=True), 2):
        masks = masks.take(np.rint(wanted.centres[::2] / (stride * own.step_mm)).astype(int), axis, mode="clip")
    return np.asarray(masks)
