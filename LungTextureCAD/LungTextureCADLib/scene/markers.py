"""What the views show of the nodules: their points and their segments."""

import re
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from lungtexture.export.codes import ABNORMAL, NODULE
from lungtexture.export.nodule_wording import diameter_text, short_kind_text
from lungtexture.i18n import translated
from lungtexture.nodules.classes import CORE_COLOR, PART_SOLID, TEXTURE_BY_NAME
from lungtexture.nodules.measure import MARGIN_VOXELS
from lungtexture.nodules.result import CORE, OUTLINE, REJECTED, NoduleFindings
from lungtexture.scan.crops import bounding_box, crop, crop_around
from lungtexture.scan.scan import Scan
from LungTextureCADLib.blocks import Block, Runs, enclosing, flatten, overlap, startOf
from LungTextureCADLib.scene import markups, segments
from LungTextureCADLib.scene.nodes import ReadingNodes
from LungTextureCADLib.scene.roles import OUTLINES, POINTS
from LungTextureCADLib.scene.segments import SegmentKind
from LungTextureCADLib.scene.terminology import Term
from LungTextureCADLib.scene.volumes import Frame, flipped

POINT_SCALE = 1.5
EDIT_REACH_MM = 120.0  # a saved scene merges all outlines into one large image, of which only this much is read
NODULE_TERM = Term(ABNORMAL, NODULE)


def segmentIds(name: str) -> tuple[str, str]:
    """The IDs of a nodule's outline and of its solid part."""
    return name, f"{name}_solid"


class Markers:
    def __init__(self, nodes: ReadingNodes, volume: Any) -> None:
        self._nodes = nodes
        self._volume = volume

    def pointsNode(self) -> Any:
        """The list that nodules are placed in, made if need be."""
        if not self._nodes.get(POINTS):
            node = self._nodes.create(POINTS)
            node.SetAndObserveTransformNodeID(self._volume.GetTransformNodeID())
            node.SetControlPointLabelFormat("…")
            display = markups.styled(node, markups.NODULE_COLOUR)
            display.SetPointLabelsVisibility(False)
            display.SetGlyphType(display.CrossDot2D)
            display.SetGlyphScale(POINT_SCALE)
        return self._nodes.get(POINTS)

    def positions(self) -> dict[str, np.ndarray]:
        """The world LPS of each placed point, by its ID. The one that follows the mouse is not placed yet."""
        return self._positions(slicer.vtkMRMLMarkupsNode.PositionDefined)

    def hovered(self) -> np.ndarray | None:
        """The world LPS of the point that follows the mouse."""
        return next(iter(self._positions(slicer.vtkMRMLMarkupsNode.PositionPreview).values()), None)

    def outlinedNumbers(self) -> dict[str, int]:
        """By point ID, the number in each label that names an outline."""
        node = self._nodes.get(POINTS)
        numbers = {}
        for index in range(node.GetNumberOfControlPoints() if node else 0):
            name = re.match(r" *(N([1-9]\d*))\b", node.GetNthControlPointLabel(index))
            if name and segments.segmentOf(self._nodes.get(OUTLINES), name[1]):
                numbers[node.GetNthControlPointID(index)] = int(name[2])
        return numbers

    def addPoint(self, lps: np.ndarray) -> str:
        node = self.pointsNode()
        return str(node.GetNthControlPointID(node.AddControlPointWorld(flipped(lps).tolist())))

    def movePoint(self, pointId: str, lps: Any) -> None:
        node, index = self._find(pointId)
        if index >= 0:
            node.SetNthControlPointPositionWorld(index, *flipped(lps).tolist())

    def removePoint(self, pointId: str) -> None:
        node, index = self._find(pointId)
        if index >= 0:
            node.RemoveNthControlPoint(index)

    def setMask(self, name: str, findings: NoduleFindings, frame: Frame, mask: Scan | None) -> None:
        self.removeMask(name)
        if mask is None or not findings.is_nodule:
            return
        with self._nodes.writing():
            if not self._nodes.get(OUTLINES):
                node = self._nodes.create(OUTLINES)
                segments.prepare(node, frame)
                node.GetDisplayNode().SetOpacity2DFill(0.1)
                node.GetDisplayNode().SetSliceIntersectionThickness(2)
            start = startOf(mask, frame.scan)
            for kind, least in zip(_kinds(name, findings), (OUTLINE, CORE), strict=True):
                part = mask.voxels >= least
                if part.any():
                    segments.setSegments(self._nodes.get(OUTLINES), frame, Runs.of(part, start), [kind])

    def mask(self, name: str, frame: Frame, around: Any) -> Scan | None:
        """A nodule's segments as they are now, or None if its outline has been deleted."""
        node = self._nodes.get(OUTLINES)
        ids = segmentIds(name)
        if not segments.segmentOf(node, ids[0]):
            return None
        layers = segments.readLayers(node, frame, dict(zip(ids, (OUTLINE, CORE), strict=True)))
        near = crop_around(frame.scan, around, EDIT_REACH_MM)
        reach = Block(near.voxels, startOf(near, frame.scan)).box
        drawn = enclosing([layer.block.box for layer in layers] or [(slice(0, 0),) * 3])
        box = overlap(reach, tuple(slice(side.start - MARGIN_VOXELS, side.stop + MARGIN_VOXELS) for side in drawn))
        mask = Scan(flatten(layers, box).voxels, crop(frame.scan, box).affine)
        content = bounding_box(mask.voxels, MARGIN_VOXELS) if mask.voxels.any() else (slice(0, 0),) * 3
        return crop(mask, content)

    def removeMask(self, name: str) -> None:
        with self._nodes.writing():
            segments.removeSegments(self._nodes.get(OUTLINES), segmentIds(name))

    def describe(self, pointId: str, name: str, findings: NoduleFindings, outdated: bool) -> None:
        """Name and describe a point, and name and colour its segments, by the type in force."""
        points, index = self._find(pointId)
        rejected = findings.status == REJECTED
        words = [short_kind_text(findings) if findings.is_nodule else _("no nodule")]
        if rejected:
            words = [_("rejected")]
        elif findings.is_nodule and findings.diameter_mm is not None:
            words.append(diameter_text(findings))
        with self._nodes.writing():
            if index >= 0:
                points.SetNthControlPointLabel(index, name)
                points.SetNthControlPointDescription(index, "" if outdated else " ".join(words))
            node = self._nodes.get(OUTLINES)
            if not findings.is_nodule or not segments.segmentOf(node, name):
                return
            for kind in _kinds(name, findings):
                if findings.texture == PART_SOLID and not segments.segmentOf(node, kind.id):
                    node.GetSegmentation().AddEmptySegment(kind.id, kind.name)
                if segment := segments.segmentOf(node, kind.id):
                    segments.describe(segment, kind)
                    node.GetDisplayNode().SetSegmentVisibility(kind.id, not (outdated or rejected))

    def removeUnused(self) -> None:
        """Remove nodes that hold nothing, but for the list in which a point is about to be placed."""
        outlines = self._nodes.get(OUTLINES)
        points = self._nodes.get(POINTS)
        if outlines and not outlines.GetSegmentation().GetNumberOfSegments():
            self._nodes.remove(OUTLINES)
        if points and not points.GetNumberOfControlPoints() and not self.placing:
            self._nodes.remove(POINTS)
        self._nodes.removeIfEmpty()

    @property
    def placing(self) -> bool:
        return markups.isPlacingIn(self._nodes.get(POINTS))

    def setPlacing(self, placing: bool) -> None:
        """Make the next click in a slice view place a nodule, or stop that."""
        if placing:
            markups.startPlacing(self.pointsNode())
        elif self.placing:
            markups.stopPlacing()

    def _positions(self, status: int) -> dict[str, np.ndarray]:
        node = self._nodes.get(POINTS)
        indices = range(node.GetNumberOfControlPoints() if node else 0)
        return {
            node.GetNthControlPointID(index): flipped(tuple(node.GetNthControlPointPositionWorld(index)))
            for index in indices
            if node.GetNthControlPointPositionStatus(index) == status
        }

    def _find(self, pointId: str) -> tuple[Any, int]:
        node = self._nodes.get(POINTS)
        return node, node.GetNthControlPointIndexByID(pointId) if node else -1


def _kinds(name: str, findings: NoduleFindings) -> tuple[SegmentKind, SegmentKind]:
    texture, (outline, core) = TEXTURE_BY_NAME[findings.texture], segmentIds(name)
    return (
        SegmentKind(outline, f"{name} {translated(texture.name)}", texture.color, NODULE_TERM),
        SegmentKind(core, _("{name} solid part").format(name=name), CORE_COLOR, NODULE_TERM),
    )
