"""Every reading in the scene, and the runner that works on them."""

import gc
import logging
from contextlib import suppress
from typing import Any, ClassVar

import slicer
import vtk
from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from LungTextureCADLib.jobs import Deferred, Signal
from LungTextureCADLib.scene import nodes, views
from LungTextureCADLib.scene.origin import hasOrigin
from LungTextureCADLib.scene.overlap import OverlapGuard
from LungTextureCADLib.scene.reading import SceneReading
from LungTextureCADLib.worker.client import WorkerProcess
from LungTextureCADLib.worker.runner import Runner

COLLECT_DELAY_MS = 200


class Workspace(slicer.util.VTKObservationMixin):
    """`changed` says that there is something new to show, and `failed` gives errors that no caller waits for.

    The panel and all scripts share one, so that a click is read once, by one worker.
    """

    _shared: ClassVar["Workspace | None"] = None

    @classmethod
    def shared(cls) -> "Workspace":
        if cls._shared is None:
            cls._shared = cls()
        cls._shared.open()
        return cls._shared

    def __init__(self) -> None:
        super().__init__()
        self.changed = Signal()
        self.failed = Signal()
        self.unheard: list[Exception] = []  # from before there was a panel to show them
        self._overlapGuard = OverlapGuard()
        self._adopt(WorkerProcess())
        self._readings: dict[Any, SceneReading] = {}
        self._tidying: Deferred | None = None
        # A closed reading's parts refer to each other, and to voxels whose size Python's collector does not see.
        self._collecting = Deferred(gc.collect, COLLECT_DELAY_MS)

    def use(self, runner: Runner) -> None:
        """Work with another runner from now on."""
        self.close()
        self.runner.deviceChanged.listeners.remove(self.changed.emit)
        self._adopt(runner)

    def open(self) -> None:
        """Start following the scene, unless that is under way."""
        if self._tidying:
            return
        self._tidying = Deferred(self._tidy)
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.NodeRemovedEvent, self._onNodeRemoved)
        self.addObserver(scene, scene.StartCloseEvent, self._closeReadings)
        for event in (scene.NodeAddedEvent, scene.EndImportEvent, scene.EndCloseEvent):
            self.addObserver(scene, event, self._tidying.request)
        self._overlapGuard.open()
        self._tidying.request()

    def close(self) -> None:
        """Stop the worker and leave the scene alone, until the next use."""
        self._closeReadings()
        self.removeObservers()
        self._overlapGuard.removeObservers()
        self.runner.stop()
        if self._tidying:
            self._tidying.close()
            self._tidying = None

    def reading(self, volume: Any) -> SceneReading:
        if not (isinstance(volume, slicer.vtkMRMLVolumeNode) and slicer.mrmlScene.IsNodePresent(volume)):
            raise LungTextureError(_("No CT is chosen. Load one, or choose one that is in the scene."))
        if volume not in self._readings:
            if nodes.sceneIsBusy():  # Its reading may not have arrived yet.
                raise LungTextureError(_("Wait until the scene has been opened or closed."))
            self._readings[volume] = SceneReading(volume, self.runner, self._onChanged, self._report)
        return self._readings[volume]

    def _adopt(self, runner: Runner) -> None:
        self.runner: Runner = runner
        runner.deviceChanged.listeners.append(self.changed.emit)

    def _onChanged(self) -> None:
        self._confine()
        self.changed.emit()

    def _report(self, error: Exception) -> None:
        if not self.failed.listeners:
            logging.error("LungTextureCAD: %s", error)
            self.unheard.append(error)
        self.failed.emit(error)

    def _onNodeRemoved(self, *_event: Any) -> None:
        for volume, reading in list(self._readings.items()):
            if slicer.mrmlScene.IsNodePresent(volume):
                reading.onNodeRemoved()
            else:
                self._closeReading(volume)
        if self._tidying:
            self._tidying.request()

    def _closeReadings(self, *_event: Any) -> None:
        self.unheard.clear()
        for volume in list(self._readings):
            self._closeReading(volume)

    def _closeReading(self, volume: Any) -> None:
        self._readings.pop(volume).close()
        self._collecting.request()

    def _tidy(self) -> None:
        """Take up the readings of a scene that was opened, and remove those whose CT was deleted."""
        if nodes.sceneIsBusy():
            return
        volumes = list(filter(hasOrigin, slicer.util.getNodesByClass("vtkMRMLVolumeNode")))
        for node in nodes.readingNodes():
            if volume := node.GetNodeReference(nodes.CT):
                volumes.append(volume)
            else:
                nodes.removeReading(node)
        for volume in volumes:
            if volume not in self._readings:
                with suppress(LungTextureError):  # A later release's reading is refused when its CT is used.
                    self.reading(volume)
        self.removeObservers(self._onViewsChanged)
        interaction = slicer.app.applicationLogic().GetInteractionNode()
        self.addObserver(interaction, interaction.InteractionModeChangedEvent, self._onViewsChanged)
        for composite in views.compositeNodes():
            self.addObserver(composite, vtk.vtkCommand.ModifiedEvent, self._onViewsChanged)
        self._onChanged()

    def _onViewsChanged(self, caller: Any, _event: Any) -> None:
        if nodes.sceneIsBusy():
            return
        if caller.IsA("vtkMRMLInteractionNode"):
            for reading in self._readings.values():
                reading.nodes.onPointsMoved()
        self._onChanged()

    def _confine(self) -> None:
        for volume, reading in self._readings.items():
            get = reading.nodes.get
            views.confine(map(get, (nodes.PATTERNS, nodes.LUNGS)), volume, not reading.patterns.outdated)
            views.confine(map(get, (nodes.PREVIEW, nodes.POINTS, nodes.OUTLINES, nodes.BOX)), volume)
