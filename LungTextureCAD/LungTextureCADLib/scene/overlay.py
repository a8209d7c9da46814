"""The segmentations of a CT's patterns, lungs and lobes."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from lungtexture.patterns import classes
from lungtexture.scan.crops import crop_around
from lungtexture.scan.scan import Scan
from LungTextureCADLib.blocks import Block, Drawn, Layer, Runs, flatten, onGrid, startOf
from LungTextureCADLib.scene import covering, segments
from LungTextureCADLib.scene.kinds import COVERED_KINDS, PATTERN_KINDS
from LungTextureCADLib.scene.nodes import ReadingNodes, ourSegments
from LungTextureCADLib.scene.roles import KINDS, LOBES, LUNGS, OUR_KINDS, PATTERNS, PREVIEW
from LungTextureCADLib.scene.volumes import Frame

DEFAULT_OPACITY = 0.35
OUTLINE_OPACITY = 0.6
*CLASS_KINDS, HONEYCOMBING_KIND = PATTERN_KINDS
COVERED_IDS = [kind.id for kind in COVERED_KINDS.values()]


class Overlay:
    """Whatever is written here leaves the reader's own segments as they are."""

    def __init__(self, nodes: ReadingNodes, volume: Any) -> None:
        self._nodes = nodes
        self._volume = volume
        self._written: dict[str, tuple[Hashable, Runs]] = {}

    def showPreview(self, frame: Frame, patterns: Runs) -> None:
        node = self._addPatterns(PREVIEW, frame, patterns)
        for part in (node, node.GetDisplayNode()):
            part.SetSaveWithScene(False)

    def showLungs(self, frame: Frame, lungs: Runs) -> None:
        self._showOutlines(LUNGS, frame, lungs)

    def showLobes(self, frame: Frame, lobes: Runs) -> None:
        self._showOutlines(LOBES, frame, lobes)

    def showPatterns(self, frame: Frame, patterns: Runs) -> None:
        with self._nodes.writing():
            old = self._nodes.get(PATTERNS)
            opacity = old.GetDisplayNode().GetOpacity2DFill() if old else DEFAULT_OPACITY
            node = self._addPatterns(PATTERNS, frame, patterns)
            node.GetDisplayNode().SetOpacity2DFill(opacity)
            node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), self._volume.GetID())
        self._remember(PATTERNS, patterns)

    def redrawPatterns(self, frame: Frame, patterns: Runs) -> None:
        """In the segments that there are, so that what the reader has hidden stays so."""
        node = self._nodes.get(PATTERNS)
        with self._nodes.writing():
            segments.removeSegments(node, COVERED_IDS)
            _setPatternSegments(node, frame, patterns)
        self._remember(PATTERNS, patterns)

    def hideUnder(self, frame: Frame, nodules: Sequence[Scan]) -> None:
        """Take the tint off these masks, and off nothing else. What `drawn` gives stays the same."""
        node = self._nodes.get(PATTERNS)
        if not node or not (nodules or any(segments.segmentOf(node, each) for each in COVERED_IDS)):
            return
        if not covering.canCover(node, frame):
            self.redrawPatterns(frame, Runs.of(self.flat(PATTERNS, frame)))
        unchanged = self._unchanged(PATTERNS)
        with self._nodes.writing():
            covering.cover(node, frame, [covering.zoneOf(mask, frame.scan) for mask in nodules])
        if unchanged:
            self._remember(PATTERNS, unchanged)

    def addMissingSegments(self) -> None:
        """They are empty, so this is no edit."""
        with self._nodes.writing():
            for role, kinds in KINDS.items():
                node = self._nodes.get(role)
                for kind in kinds:
                    if node and not segments.segmentOf(node, kind.id):
                        segments.addEmptySegment(node, kind)

    def drawn(self, role: str, frame: Frame) -> Drawn:
        return self._unchanged(role) or self._layers(role, frame)

    def flat(self, role: str, frame: Frame) -> np.ndarray:
        return onGrid(self.drawn(role, frame), frame.scan.voxels.shape)

    def near(self, role: str, frame: Frame, point: Sequence[float], reachMm: float) -> Scan:
        """A map around an LPS point."""
        part = crop_around(frame.scan, point, reachMm)
        box = Block(part.voxels, startOf(part, frame.scan)).box
        return Scan(flatten(self._layers(role, frame), box).voxels, part.affine)

    def version(self, role: str) -> Hashable:
        """Changes whenever a map may have."""
        node = self._nodes.get(role)
        parts = (
            (each, segments.segmentOf(node, each), segments.imageOf(node, each)) for each in ourSegments(node, role)
        )
        return tuple((each, segment.GetLabelValue(), image and image.GetMTime()) for each, segment, image in parts)

    def _layers(self, role: str, frame: Frame) -> list[Layer]:
        node = self._nodes.get(role)
        meanings = {kind.id: kind.value for kind in OUR_KINDS[role]}
        for pattern, hidden in COVERED_KINDS.items():
            if not segments.segmentOf(node, pattern):  # The reader has deleted all of it.
                meanings.pop(hidden.id, None)
        return segments.readLayers(node, frame, meanings)

    def _remember(self, role: str, runs: Runs) -> None:
        self._written[role] = self.version(role), runs

    def _unchanged(self, role: str) -> Runs | None:
        version, runs = self._written.get(role, (None, None))
        return runs if version == self.version(role) else None

    def _showOutlines(self, role: str, frame: Frame, labels: Runs) -> None:
        with self._nodes.writing():
            node = self._nodes.create(role)
            segments.prepare(node, frame)
            node.GetDisplayNode().SetVisibility2DFill(False)
            node.GetDisplayNode().SetOpacity2DOutline(OUTLINE_OPACITY)
            segments.setSegments(node, frame, labels, KINDS[role])
        self._remember(role, labels)

    def _addPatterns(self, role: str, frame: Frame, patterns: Runs) -> Any:
        node = self._nodes.create(role)
        segments.prepare(node, frame)
        display = node.GetDisplayNode()
        display.SetOpacity2DFill(DEFAULT_OPACITY)
        display.SetVisibility2DOutline(False)
        _setPatternSegments(node, frame, patterns)
        display.SetSegmentVisibility(classes.NORMAL.key, False)
        return node


def _setPatternSegments(node: Any, frame: Frame, overlay: Runs) -> None:
    """Honeycombing lies on top of the fibrosis segment, which includes it."""
    honeycombing = classes.HONEYCOMBING.value
    if not overlay.holds(honeycombing):
        segments.setSegments(node, frame, overlay, PATTERN_KINDS)
        return
    segments.setSegments(node, frame, overlay.relabelled({honeycombing: classes.FIBROSIS.value}), CLASS_KINDS)
    segments.setSegments(node, frame, overlay.only(honeycombing), [HONEYCOMBING_KIND])
