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
from LungTextureCADLib.scene import nodes, roles, views
from LungTextureCADLib.scene.case import Case
from LungTextureCADLib.scene.linkedViews import Link, LinkedViews
from LungTextureCADLib.scene.origin import hasOrigin
from LungTextureCADLib.scene.overlap import OverlapGuard
from LungTextureCADLib.scene.picking import Picker
from LungTextureCADLib.scene.preferences import Preferences
from LungTextureCADLib.scene.reading import SceneReading
from LungTextureCADLib.scene.sideBySide import SideBySide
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
        self.preferences = Preferences()
        self.picker = Picker(self.changed.emit)
        self.linkedViews = LinkedViews(self.linksOf)
        self.sideBySide = SideBySide()
        self._overlapGuard = OverlapGuard()
        self._adopt(WorkerProcess())
        self._cases: dict[Any, Case] = {}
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
        self.addObserver(scene, scene.StartCloseEvent, self._onSceneClosing)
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
        return self.case(volume).reading

    def case(self, volume: Any) -> Case:
        if not (isinstance(volume, slicer.vtkMRMLVolumeNode) and slicer.mrmlScene.IsNodePresent(volume)):
            raise LungTextureError(_("No CT is chosen. Load one, or choose one that is in the scene."))
        if volume not in self._cases:
            if nodes.sceneIsBusy():  # Its reading may not have arrived yet.
                raise LungTextureError(_("Wait until the scene has been opened or closed."))
            reading = SceneReading(volume, self.runner, self.preferences, self._onChanged, self._report)
            try:
                self._cases[volume] = Case(reading, self._readingIfAny)
            except LungTextureError:
                reading.close()
                raise
        return self._cases[volume]

    def linksOf(self, volume: Any) -> list[Link]:
        """To its prior, and to each CT whose prior it is."""
        links = (link for case in list(self._cases.values()) for link in case.links())
        return sorted((link for link in links if link.reading.ct.volume is volume), key=lambda link: not link.toPrior)

    def stopPlacing(self) -> None:
        self.picker.stop()
        for case in list(self._cases.values()):
            case.reading.nodules.markers.setPlacing(False)

    def _readingIfAny(self, volume: Any) -> SceneReading | None:
        with suppress(LungTextureError):
            return self.reading(volume)
        return None

    def _adopt(self, runner: Runner) -> None:
        self.runner: Runner = runner
        runner.deviceChanged.listeners.append(self.changed.emit)

    def _onChanged(self) -> None:
        cases = [] if nodes.sceneIsBusy() else list(self._cases.values())
        for case in cases:
            case.follow()
        self.linkedViews.watch(any(case.followUp.prior for case in cases))
        self.changed.emit()

    def _report(self, error: Exception) -> None:
        if not self.failed.listeners:
            logging.error("LungTextureCAD: %s", error)
            self.unheard.append(error)
        self.failed.emit(error)

    def _onNodeRemoved(self, *_event: Any) -> None:
        for volume, case in list(self._cases.items()):
            if slicer.mrmlScene.IsNodePresent(volume):
                case.reading.onNodeRemoved()
            else:
                self._closeReading(volume)
        if self._tidying:
            self._tidying.request()

    def _onSceneClosing(self, *_event: Any) -> None:
        self._closeReadings()
        nodes.removeSegmentations()

    def _closeReadings(self) -> None:
        self.unheard.clear()
        self.picker.stop()
        self.linkedViews.watch(False)
        while self._cases:  # One that is still open may take its prior up again.
            self._closeReading(next(iter(self._cases)))

    def _closeReading(self, volume: Any) -> None:
        self._cases.pop(volume).close()
        self._collecting.request()

    def _tidy(self) -> None:
        """Take up the readings of a scene that was opened, and remove those whose CT was deleted."""
        if nodes.sceneIsBusy():
            return
        volumes = list(filter(hasOrigin, slicer.util.getNodesByClass("vtkMRMLVolumeNode")))
        for node in nodes.readingNodes():
            if volume := node.GetNodeReference(roles.CT):
                volumes.append(volume)
            else:
                nodes.removeReading(node)
        for volume in volumes:
            self._readingIfAny(volume)  # A later release's reading is refused when its CT is used.
        for case in list(self._cases.values()):
            if case.followUp.hasLostItsPrior:
                case.followUp.remove()
                self.sideBySide.hideIfAlone(case.reading.ct.volume)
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
            for case in self._cases.values():
                case.reading.nodes.onPointsMoved()
        self._onChanged()
