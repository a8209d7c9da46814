"""Segment Editor's brush overwrites other segments by default, so the reader's own would cut holes in ours."""

from typing import Any

import slicer
import vtk

from LungTextureCADLib.scene import nodes

EDITOR = "vtkMRMLSegmentEditorNode"
EARLIER_MODE = "LungTextureCAD.overwriteMode"


class OverlapGuard(slicer.util.VTKObservationMixin):
    """Lets segments overlap for as long as an editor has one of the reader's own selected, in a node of ours."""

    def open(self) -> None:
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.NodeAddedEvent, self._onNodeAdded)
        self.addObserver(scene, scene.NodeRemovedEvent, self._onNodeRemoved)
        for editor in slicer.util.getNodesByClass(EDITOR):
            self._onNodeAdded(scene, None, editor)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onNodeAdded(self, _scene: Any, _event: Any, node: Any) -> None:
        if node.IsA(EDITOR):
            self.addObserver(node, vtk.vtkCommand.ModifiedEvent, self._follow)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onNodeRemoved(self, _scene: Any, _event: Any, node: Any) -> None:
        if self.hasObserver(node, vtk.vtkCommand.ModifiedEvent, self._follow):
            self.removeObserver(node, vtk.vtkCommand.ModifiedEvent, self._follow)

    def _follow(self, editor: Any, _event: Any) -> None:
        if nodes.sceneIsBusy():
            return
        node = editor.GetSegmentationNode()
        own = editor.GetSelectedSegmentID() in nodes.readersSegments(node, nodes.roleOf(node))
        earlier = editor.GetAttribute(EARLIER_MODE)
        if own and not earlier:
            editor.SetAttribute(EARLIER_MODE, editor.ConvertOverwriteModeToString(editor.GetOverwriteMode()))
            editor.SetOverwriteMode(editor.OverwriteNone)
        elif earlier and not own:
            editor.RemoveAttribute(EARLIER_MODE)
            editor.SetOverwriteMode(editor.ConvertOverwriteModeFromString(earlier))
