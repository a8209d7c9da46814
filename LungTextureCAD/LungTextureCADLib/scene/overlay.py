"""The segmentations of a CT's patterns and lungs."""

from typing import Any

import numpy as np

from lungtexture.patterns import classes
from LungTextureCADLib.blocks import Layer, Runs, flatten, wholeBox
from LungTextureCADLib.scene import segments
from LungTextureCADLib.scene.kinds import LUNG_KINDS, PATTERN_KINDS
from LungTextureCADLib.scene.nodes import KINDS, LUNGS, PATTERNS, PREVIEW, ReadingNodes
from LungTextureCADLib.scene.volumes import Frame

DEFAULT_OPACITY = 0.35
*CLASS_KINDS, HONEYCOMBING_KIND = PATTERN_KINDS


class Overlay:
    """Whatever is written here leaves the reader's own segments as they are."""

    def __init__(self, nodes: ReadingNodes, volume: Any) -> None:
        self._nodes = nodes
        self._volume = volume

    def showPreview(self, frame: Frame, patterns: Runs) -> None:
        node = self._addPatterns(PREVIEW, frame, patterns)
        for part in (node, node.GetDisplayNode()):
            part.SetSaveWithScene(False)

    def showLungs(self, frame: Frame, lungs: Runs) -> None:
        with self._nodes.writing():
            node = self._nodes.create(LUNGS)
            segments.prepare(node, frame)
            node.GetDisplayNode().SetVisibility2DFill(False)
            node.GetDisplayNode().SetOpacity2DOutline(0.6)
            segments.addSegments(node, frame, lungs, LUNG_KINDS)

    def showPatterns(self, frame: Frame, patterns: Runs) -> None:
        with self._nodes.writing():
            old = self._nodes.get(PATTERNS)
            opacity = old.GetDisplayNode().GetOpacity2DFill() if old else DEFAULT_OPACITY
            node = self._addPatterns(PATTERNS, frame, patterns)
            node.GetDisplayNode().SetOpacity2DFill(opacity)
            node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), self._volume.GetID())

    def addMissingSegments(self) -> None:
        """They are empty, so this is no edit."""
        with self._nodes.writing():
            for role, kinds in KINDS.items():
                node = self._nodes.get(role)
                for kind in kinds:
                    if node and not segments.segmentOf(node, kind.id):
                        segments.addEmptySegment(node, kind)

    def layers(self, role: str, frame: Frame) -> list[Layer]:
        return segments.readLayers(self._nodes.get(role), frame, {kind.id: kind.value for kind in KINDS[role]})

    def flat(self, role: str, frame: Frame) -> np.ndarray:
        return flatten(self.layers(role, frame), wholeBox(frame.scan.voxels.shape)).voxels

    def _addPatterns(self, role: str, frame: Frame, patterns: Runs) -> Any:
        node = self._nodes.create(role)
        segments.prepare(node, frame)
        display = node.GetDisplayNode()
        display.SetOpacity2DFill(DEFAULT_OPACITY)
        display.SetVisibility2DOutline(False)
        _addPatternSegments(node, frame, patterns)
        display.SetSegmentVisibility(classes.NORMAL.key, False)
        return node


def _addPatternSegments(node: Any, frame: Frame, overlay: Runs) -> None:
    """Honeycombing lies on top of the fibrosis segment, which includes it."""
    honeycombing = classes.HONEYCOMBING.value
    if not overlay.holds(honeycombing):
        segments.addSegments(node, frame, overlay, PATTERN_KINDS)
        return
    segments.addSegments(node, frame, overlay.relabelled({honeycombing: classes.FIBROSIS.value}), CLASS_KINDS)
    alone = overlay.relabelled({kind.value: 0 for kind in CLASS_KINDS})
    segments.addSegments(node, frame, alone, [HONEYCOMBING_KIND])
