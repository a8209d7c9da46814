"""Asking the reader for a point."""

from collections.abc import Callable
from typing import Any

import slicer
from slicer.i18n import tr as _

from LungTextureCADLib.jobs import Deferred
from LungTextureCADLib.scene import markups, views

COLOUR = (1.0, 1.0, 1.0)
OnPicked = Callable[[tuple[float, float, float]], Any]


class Picker(slicer.util.VTKObservationMixin):
    """`volume` is the CT in whose views a click is awaited, or None."""

    def __init__(self, changed: Callable[[], None]) -> None:
        super().__init__()
        self.volume: Any = None
        self._changed = changed
        self._node: Any = None
        self._onPicked: OnPicked = lambda _ras: None
        self._check = Deferred(self._finish)

    def start(self, volume: Any, onPicked: OnPicked) -> None:
        self.stop()
        self.volume = volume
        self._onPicked = onPicked
        self._node = node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", _("Point"))
        display = markups.styled(node, COLOUR)
        display.SetPointLabelsVisibility(False)
        display.SetGlyphType(display.Cross2D)
        for part in (node, display):
            part.SetSaveWithScene(False)
        views.confine([node], volume)
        markups.startPlacing(node)
        interaction = slicer.app.applicationLogic().GetInteractionNode()
        self.addObserver(interaction, interaction.InteractionModeChangedEvent, self._check.request)
        self.addObserver(node, node.PointPositionDefinedEvent, self._check.request)
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.NodeRemovedEvent, self._check.request)
        self._changed()

    def stop(self) -> None:
        node = self._node
        if node is None:
            return
        self._node = self.volume = None
        self.removeObservers()
        if markups.isPlacingIn(node):
            markups.stopPlacing()
        if slicer.mrmlScene.IsNodePresent(node):
            slicer.mrmlScene.RemoveNode(node)
        self._changed()

    def _finish(self) -> None:
        node = self._node
        if node is None:
            return
        if not slicer.mrmlScene.IsNodePresent(self.volume):
            self.stop()
        elif node.GetNumberOfDefinedControlPoints():
            right, anterior, superior = node.GetNthControlPointPositionWorld(0)
            self.stop()
            self._onPicked((right, anterior, superior))
        elif not markups.isPlacingIn(node):
            self.stop()
