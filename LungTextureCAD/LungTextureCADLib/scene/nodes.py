"""The nodes that belong to one CT's reading: making, finding, watching and removing them."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import slicer
import vtk

from LungTextureCADLib.scene import tree
from LungTextureCADLib.scene.records import readRecord, recordText, writeRecord
from LungTextureCADLib.scene.roles import BOX, CT, KINDS, OUR_IDS, OUTLINES, POINTS, READING, ROLES, nodeClass, title
from LungTextureCADLib.scene.segments import EDIT_EVENTS, removeSegments

T = TypeVar("T")
MODULE = "LungTextureCAD"


def readingNodes() -> list[Any]:
    nodes = slicer.util.getNodesByClass("vtkMRMLScriptedModuleNode")
    return [node for node in nodes if node.GetAttribute("ModuleName") == MODULE and not node.GetSingletonTag()]


def removeReading(reading: Any) -> None:
    for role in ROLES:
        node = reading.GetNodeReference(role)
        if _removeOurs(node, role) and (display := node.GetDisplayNode()):
            display.RemoveAllViewNodeIDs()
            display.SetVisibility2D(True)
    removeNode(reading)


def removeSegmentations() -> None:
    """Of all readings, as the scene starts to close.

    Slicer would empty its tree first, and then log an error for each segmentation that it no longer finds there.
    """
    for reading in readingNodes():
        for role in ROLES:
            if nodeClass(role) == "vtkMRMLSegmentationNode":
                removeNode(reading.GetNodeReference(role))


def roleOf(node: Any) -> str:
    """Empty for a node that belongs to no reading."""
    roles = (role for reading in readingNodes() for role in ROLES if node and reading.GetNodeReference(role) is node)
    return next(roles, "")


def ourSegments(node: Any, role: str) -> list[str]:
    return [segmentId for segmentId in _segmentIds(node, role) if re.fullmatch(OUR_IDS[role], segmentId)]


def readersSegments(node: Any, role: str) -> set[str]:
    return set(_segmentIds(node, role)) - set(ourSegments(node, role))


def sceneIsBusy() -> bool:
    return bool(slicer.mrmlScene.IsImporting() or slicer.mrmlScene.IsClosing() or slicer.mrmlScene.IsRestoring())


def _segmentIds(node: Any, role: str) -> tuple[str, ...]:
    return node.GetSegmentation().GetSegmentIDs() if node and role in OUR_IDS else ()


def _removeOurs(node: Any, role: str) -> bool:
    """Remove a node, or only our segments if it holds one of the reader's own. Says whether the node stays."""
    if not readersSegments(node, role):
        removeNode(node)
        return False
    removeSegments(node, ourSegments(node, role))
    return True


def removeNode(node: Any) -> None:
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

    def __init__(self, volume: Any, onCreated: Callable[[], None], onDamaged: Callable[[str], None]) -> None:
        self.onCtChanged: Callable[[], None] = _nothing
        self.onPatternsEdited: Callable[[], None] = _nothing
        self.onOutlinesEdited: Callable[[], None] = _nothing
        self.onPointsMoved: Callable[[], None] = _nothing
        self.dragging = False
        self._kept: set[str] = set()
        self._volume = volume
        self._onCreated = onCreated
        self._onDamaged = onDamaged
        self._reading = next((node for node in readingNodes() if node.GetNodeReference(CT) is volume), None)
        self._watched: dict[Any, tuple[str, list[int]]] = {}
        self._writing = False

    @property
    def exists(self) -> bool:
        return self._reading is not None

    def watch(self) -> None:
        self._followName()
        for role in (CT, *ROLES):
            if node := self._volume if role == CT else self.get(role):
                self._watch(role, node)
                tree.putBeside(node, self._volume)

    def get(self, role: str) -> Any:
        return self._reading.GetNodeReference(role) if self._reading else None

    def create(self, role: str) -> Any:
        """A node for this role that holds nothing of ours: a new one, or the old one with the reader's own segments."""
        self.remove(role)
        if node := self.get(role):
            return node
        name = title(role, self._volume.GetName())
        node = slicer.mrmlScene.AddNewNodeByClass(nodeClass(role), name)
        tree.putBeside(node, self._volume)
        self._readingNode().SetNodeReferenceID(role, node.GetID())
        self._watch(role, node)
        return node

    def remove(self, role: str) -> None:
        """Segments of the reader's own stay, and their node with them."""
        node = self.get(role)
        with self.writing():
            if node and not readersSegments(node, role):
                self._unwatch(node)
            _removeOurs(node, role)

    def keep(self, record: str, kept: bool) -> None:
        """Have the reading's own node, even with no other, for the sake of what a record holds."""
        self._kept.discard(record)
        if kept:
            self._kept.add(record)
            self._readingNode()

    def refer(self, role: str, node: Any) -> None:
        """To a node that is not the reading's own, or with None, to none."""
        if node or self._reading:
            self._readingNode().SetNodeReferenceID(role, node.GetID() if node else None)

    def removeIfEmpty(self) -> None:
        """Leave no trace of a request that came to nothing."""
        if self._reading and not self._kept and not any(map(self.get, ROLES)):
            reading = self._reading
            self._reading = None
            removeNode(reading)

    def forgetRemoved(self) -> set[str]:
        """Stop watching nodes that the user has deleted, and return their roles."""
        present = slicer.mrmlScene.IsNodePresent
        removed = {node: role for node, (role, _tags) in self._watched.items() if not present(node)}
        for node in removed:
            self._unwatch(node)
        return set(removed.values())

    def has(self, name: str) -> bool:
        return bool(recordText(self._reading, name))

    def read(self, name: str, kind: type[T], blank: T | None = None) -> T | None:
        """The text of a damaged record is set aside in the scene."""

        def setAside(text: str) -> None:
            self._readingNode().SetAttribute(f"{MODULE}.{name}.damaged", text)
            self._onDamaged(name)

        return readRecord(self._reading, name, kind, setAside, blank)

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
            name = title(READING, self._volume.GetName())
            self._reading = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScriptedModuleNode", name)
            self._reading.SetAttribute("ModuleName", MODULE)
            self._reading.SetNodeReferenceID(CT, self._volume.GetID())
            self._onCreated()
        return self._reading

    def _watch(self, role: str, node: Any) -> None:
        handlers: dict[int, Callable[[], None]] = {}
        if role == CT:
            events = (node.ImageDataModifiedEvent, node.TransformModifiedEvent, vtk.vtkCommand.ModifiedEvent)
            handlers = dict.fromkeys(events, self._onCtEvent)
        elif role in KINDS:
            handlers = dict.fromkeys(EDIT_EVENTS, lambda: self.onPatternsEdited())
        elif role == OUTLINES:
            handlers = dict.fromkeys(EDIT_EVENTS, lambda: self.onOutlinesEdited())
        elif role == POINTS:
            events = (node.PointModifiedEvent, node.PointRemovedEvent, node.PointPositionDefinedEvent)
            handlers = dict.fromkeys(events, lambda: self.onPointsMoved())
            handlers[node.PointStartInteractionEvent] = lambda: self._setDragging(True)
            handlers[node.PointEndInteractionEvent] = lambda: self._setDragging(False)
        tags = [node.AddObserver(event, self._heeding(handler)) for event, handler in handlers.items()]
        self._watched[node] = role, tags

    def _onCtEvent(self) -> None:
        self._followName()
        self.onCtChanged()

    def _followName(self) -> None:
        """A CT's name may be its patient's, so the nodes that were named after it are renamed with it."""
        name = self._volume.GetName()
        if self._reading is None or self._reading.GetName() == title(READING, name):
            return
        earlier = (self._reading.GetName() or "").replace(title(READING, ""), "")
        self._reading.SetName(title(READING, name))
        if (box := self.get(BOX)) and box.GetNumberOfControlPoints():
            box.SetNthControlPointLabel(0, title(BOX, name))  # Slicer made it of the node's name.
        for role in ROLES:
            node = self.get(role)
            if node and node.GetName() == title(role, earlier):
                node.SetName(title(role, name))

    def _heeding(self, handler: Callable[[], None]) -> Callable[..., None]:
        return lambda *_event: None if self._writing or sceneIsBusy() else handler()

    def _setDragging(self, dragging: bool) -> None:
        self.dragging = dragging
        self.onPointsMoved()

    def _unwatch(self, node: Any) -> None:
        _role, tags = self._watched.pop(node, ("", []))
        for tag in tags:
            node.RemoveObserver(tag)
