"""A marked nodule counts as no pattern, so the overlay does not tint it.

What the map has there moves to a hidden segment. So it is saved, moved and undone with the rest, and can come back.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from lungtexture.i18n import translated
from lungtexture.measurement.corrections import NODULE_RIM_MM, clear_nodules
from lungtexture.patterns.classes import CONSOLIDATION, NORMAL
from lungtexture.scan.crops import crop_around
from lungtexture.scan.scan import Scan
from LungTextureCADLib.blocks import Block, overlap, startOf
from LungTextureCADLib.scene import segments
from LungTextureCADLib.scene.kinds import COVERED_KINDS, TINTED_KINDS
from LungTextureCADLib.scene.segments import SegmentKind
from LungTextureCADLib.scene.volumes import Frame


def zoneOf(mask: Scan, scan: Scan) -> Block:
    """The voxels in and around a nodule that the figures count as normal lung."""
    half = (np.array(mask.voxels.shape[::-1]) - 1) / 2
    near = crop_around(scan, mask.to_world(half), np.abs(mask.affine[:3, :3]) @ half + 2 * NODULE_RIM_MM)
    tinted = np.full(near.voxels.shape, CONSOLIDATION.value, np.uint8)
    clear_nodules(near, tinted, [mask])
    return Block(tinted == NORMAL.value, startOf(near, scan))


def canCover(node: Any, frame: Frame) -> bool:
    """Whether each pattern lies on the scan's grid, in one image with its hidden segment. An edit can part them."""
    for kind in TINTED_KINDS:
        image = segments.imageOf(node, kind.id)
        hidden = segments.imageOf(node, COVERED_KINDS[kind.id].id)
        if image and segments.writableBlock(image, frame) is None:
            return False
        if segments.segmentOf(node, kind.id) and hidden not in (None, image):
            return False
    return True


def cover(node: Any, frame: Frame, zones: Sequence[Block]) -> None:
    """Hide the patterns in these zones, and show them everywhere else."""
    for kind in TINTED_KINDS:
        image = segments.imageOf(node, kind.id)
        block = segments.writableBlock(image, frame) if image else None
        if not (block and _coverPattern(node, kind, block, zones)):
            segments.removeSegments(node, [COVERED_KINDS[kind.id].id])


def _coverPattern(node: Any, kind: SegmentKind, block: Block, zones: Sequence[Block]) -> bool:
    """Says whether any of the pattern is hidden now."""
    hidden = COVERED_KINDS[kind.id]
    image = segments.imageOf(node, kind.id)
    values = segments.valuesOn(node, image)
    shownValue = values[kind.id]
    hiddenValue = values.get(hidden.id, max(values.values()) + 1)
    voxels = block.voxels.reshape(-1)
    before = np.flatnonzero(voxels == hiddenValue) if hidden.id in values else np.zeros(0, int)
    wanted = _indicesIn(block, zones)
    after = wanted[(voxels[wanted] == shownValue) | np.isin(wanted, before)]
    if not np.array_equal(before, after):
        voxels[before] = shownValue
        voxels[after] = hiddenValue
        if hidden.id not in values:
            name = _("{pattern} under a nodule").format(pattern=translated(kind.name))
            segments.putOnImage(node, replace(hidden, name=name), image, hiddenValue)
            node.GetDisplayNode().SetSegmentVisibility(hidden.id, False)
        image.Modified()
    return len(after) > 0


def _indicesIn(block: Block, zones: Sequence[Block]) -> np.ndarray:
    """The sorted indices of the zones' voxels in a block that is laid out flat."""
    found = [np.zeros(0, int)]
    for zone in zones:
        common = overlap(block.box, zone.box)
        if all(side.stop > side.start for side in common):
            places = np.argwhere(zone.within(common)) + [side.start for side in common] - np.array(block.start)
            found.append(np.ravel_multi_index(tuple(places.T), block.voxels.shape))
    return np.unique(np.concatenate(found))
