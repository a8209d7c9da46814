"""The nodes that belong to one CT's reading: making, finding, watching and removing them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import slicer
import vtk
from slicer.i18n import tr as _

from LungTextureCADLib.scene.records import readRecord, writeRecord
from LungTextureCADLib.scene.segments import EDIT_EVENTS

T = TypeVar("T")
MODULE = "LungTextureCAD"
CT, PATTERNS, LUNGS, PREVIEW, POINTS, OUTLINES, BOX = "ct", "patterns", "lungs", "preview", "points", "outlines", "box"
_CLASSES = {POINTS: "vtkMRMLMarkupsFiducialNode", BOX: "vtkMRMLMarkupsROINode"}
ROLES = (PATTERNS, LUNGS, PREVIEW, POINTS, OUTLINES, BOX)


def readingNodes() -> list[Any]:
    nodes = slicer.util.getNodesByClass("vtkMRMLScriptedModuleNode")
    return [node for node in nodes if node.GetAttribute("ModuleName") == MODULE and not node.GetSingletonTag()]


def removeReading(reading: Any) -> None:
    for node in [*map(reading.GetNodeReference, ROLES), reading]:
        _remove(node)


def sceneIsBusy() -> bool:
    return bool(slicer.mrmlScene.IsImporting() or slicer.mrmlScene.IsClosing() or slicer.mrmlScene.IsRestoring())


def _remove(node: Any) -> None:
    if node and slicer.mrmlScene.IsNodePresent(node):
        slicer.mrmlScene.RemoveNode(node)
        if node.IsA("vtkMRMLSegmentationNode"):
            # Dying with its voxels, a segmentation first copies each shared segment into an image of its own.
            segmentation = node.GetSegmentation()
            for layer in range(segmentation.GetNumberOfLayers()):
                segmentation.GetLayerDataObject(layer).Initialize()


def _nothing() -> None:
    pass


class ReadingNodes:
    """The reading's own node appears with its first result. The `on...` callbacks tell of what others change."""

    def __init__(self, volume: Any, onCreated: Callable[[], None]) -> None:
        self.onCtChanged: Callable[[], None] = _nothing
        self.onPatternsEdited: Callable[[], None] = _nothing
        self.onOutlinesEdited: Callable[[], None] = _nothing
        self.onPointsMoved: Callable[[], None] = _nothing
        self.dragging = False
        self._kept = False
        self._volume = volume
        self._onCreated = onCreated
        self._reading = next((node for node in readingNodes() if node.GetNodeReference(CT) is volume), None)
        self._watched: dict[Any, list[int]] = {}
        self._writing = False

    @property
    def exists(self) -> bool:
        return self._reading is not None

    def watch(self) -> None:
        for role in (CT, *ROLES):
            if node := self._volume if role == CT else self.get(role):
                self._watch(role, node)

    def get(self, role: str) -> Any:
        return self._reading.GetNodeReference(role) if self._reading else None

    def create(self, role: str) -> Any:
        """A new node in place of the one that had this role."""
        self.remove(role)
        titles = {
            PATTERNS: _("{ct} patterns"),
            LUNGS: _("{ct} lungs"),
            PREVIEW: _("{ct} preview"),
            POINTS: _("{ct} nodules"),
            OUTLINES: _("{ct} nodule outlines"),
            BOX: _("{ct} nodule cube"),
        }
        name = titles[role].format(ct=self._volume.GetName())
        node = slicer.mrmlScene.AddNewNodeByClass(_CLASSES.get(role, "vtkMRMLSegmentationNode"), name)
        self._readingNode().SetNodeReferenceID(role, node.GetID())
        self._watch(role, node)
        return node

    def remove(self, role: str) -> None:
        if node := self.get(role):
            self._unwatch(node)
            _remove(node)

    def keep(self, kept: bool) -> None:
        """Have the reading's own node, even with no other: its record holds something of the reader's."""
        self._kept = kept
        if kept:
            self._readingNode()

    def removeIfEmpty(self) -> None:
        """Leave no trace of a request that came to nothing."""
        if self._reading and not self._kept and not any(map(self.get, ROLES)):
            reading = self._reading
            self._reading = None
            _remove(reading)

    def forgetRemoved(self) -> bool:
        """Stop watching nodes that the user has deleted, and say whether there were any."""
        removed = [node for node in self._watched if not slicer.mrmlScene.IsNodePresent(node)]
        for node in removed:
            self._unwatch(node)
        return bool(removed)

    def read(self, name: str, kind: type[T]) -> T | None:
        return readRecord(self._reading, name, kind)

    def write(self, name: str, record: Any) -> None:
        if self._reading:
            writeRecord(self._reading, name, record)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Changes made in this block are not the user's."""
        before = self._writing
        self._writing = True
        try:
            yield
        finally:
            self._writing = before

    def close(self) -> None:
        for node in list(self._watched):
            self._unwatch(node)

    def _readingNode(self) -> Any:
        if self._reading is None:
            name = _("{ct} reading").format(ct=self._volume.GetName())
            self._reading = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScriptedModuleNode", name)
            self._reading.SetAttribute("ModuleName", MODULE)
            self._reading.SetNodeReferenceID(CT, self._volume.GetID())
            self._onCreated()
        return self._reading

    def _watch(self, role: str, node: Any) -> None:
        handlers: dict[int, Callable[[], None]] = {}
        if role == CT:
            events = (node.ImageDataModifiedEvent, node.TransformModifiedEvent, vtk.vtkCommand.ModifiedEvent)
            handlers = dict.fromkeys(events, lambda: self.onCtChanged())
        elif role in (PATTERNS, LUNGS):
            handlers = dict.fromkeys(EDIT_EVENTS, lambda: self.onPatternsEdited())
        elif role == OUTLINES:
            handlers = dict.fromkeys(EDIT_EVENTS, lambda: self.onOutlinesEdited())
        elif role == POINTS:
            events = (node.PointModifiedEvent, node.PointRemovedEvent, node.PointPositionDefinedEvent)
            handlers = dict.fromkeys(events, lambda: self.onPointsMoved())
            handlers[node.PointStartInteractionEvent] = lambda: self._setDragging(True)
            handlers[node.PointEndInteractionEvent] = lambda: self._setDragging(False)
        self._watched[node] = [node.AddObserver(event, self._heeding(handler)) for event, handler in handlers.items()]

    def _heeding(self, handler: Callable[[], None]) -> Callable[..., None]:
        return lambda *_event: None if self._writing or sceneIsBusy() else handler()

    def _setDragging(self, dragging: bool) -> None:
        self.dragging = dragging
        self.onPointsMoved()

    def _unwatch(self, node: Any) -> None:
        for tag in self._watched.pop(node, ()):
            node.RemoveObserver(tag)
