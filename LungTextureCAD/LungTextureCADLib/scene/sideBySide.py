"""The layout with a CT on the left and its prior on the right."""

from typing import Any

import qt
import slicer

from LungTextureCADLib.scene import views

LEFT, RIGHT = "Red", "Yellow"  # the views of Slicer's own layout
SIDE_BY_SIDE = slicer.vtkMRMLLayoutNode.SlicerLayoutSideBySideView


class SideBySide:
    """Without a window there is no layout, and nothing happens."""

    def __init__(self) -> None:
        self._earlierLayout = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView
        self._earlierOrientation = "Sagittal"

    def isShown(self, volume: Any, prior: Any) -> bool:
        return prior is not None and _shown() == [volume, prior]

    def show(self, volume: Any, prior: Any) -> Any:
        """Returns the CT's slice node."""
        layout = slicer.app.layoutManager()
        if not layout:
            return None
        views.show(volume)
        views.setLungWindow(prior)
        earlier = layout.layout
        layout.setLayout(SIDE_BY_SIDE)
        left, right = (layout.sliceWidget(name) for name in (LEFT, RIGHT))
        if earlier != SIDE_BY_SIDE:
            self._earlierLayout = earlier
            self._earlierOrientation = right.mrmlSliceNode().GetOrientation()
            _refit(left)
        for widget in (left, right):
            widget.mrmlSliceCompositeNode().SetLinkedControl(False)  # Slicer's own link knows no anatomy.
        if views.backgroundOf(left.mrmlSliceNode()) is not volume:
            _present(left, volume, "Axial")
        _present(right, prior, left.mrmlSliceNode().GetOrientation())
        return left.mrmlSliceNode()

    def hide(self, volume: Any) -> None:
        layout = slicer.app.layoutManager()
        layout.setLayout(self._earlierLayout)
        _refit(layout.sliceWidget(LEFT))
        _present(layout.sliceWidget(RIGHT), volume, self._earlierOrientation)

    def hideIfAlone(self, volume: Any) -> None:
        """For a CT whose prior has left the scene."""
        if _shown() == [volume, None]:
            self.hide(volume)


def _shown() -> list[Any]:
    """The volumes on the left and on the right, if that is the layout."""
    layout = slicer.app.layoutManager()
    if not (layout and layout.layout == SIDE_BY_SIDE):
        return []
    return [views.backgroundOf(layout.sliceWidget(name).mrmlSliceNode()) for name in (LEFT, RIGHT)]


def _refit(widget: Any) -> None:
    """Slicer keeps a view's height in millimetres, so one that has become narrow would cut the lungs off."""
    slicer.app.processEvents(qt.QEventLoop.ExcludeUserInputEvents)  # The view learns its new size.
    node = widget.mrmlSliceNode()
    offset = node.GetSliceOffset()
    widget.sliceLogic().FitSliceToBackground()
    node.SetSliceOffset(offset)


def _present(widget: Any, volume: Any, orientation: str) -> None:
    node = widget.mrmlSliceNode()
    if node.HasSliceOrientationPreset(orientation):
        node.SetOrientation(orientation)
    widget.mrmlSliceCompositeNode().SetBackgroundVolumeID(volume.GetID())
    widget.sliceLogic().FitSliceToBackground()
    views.snapToSlice(node)
