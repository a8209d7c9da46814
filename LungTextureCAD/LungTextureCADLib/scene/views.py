"""The slice views, through their MRML nodes, so that all of this is harmless without a main window."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any

import numpy as np
import slicer

LUNG_WINDOW, LUNG_LEVEL = 1500, -600
AXIAL_COSINE = 0.9
ON_SLICE = 0.5  # of a slice's spacing
ALL_IN_VIEW, IN_VIEW, WELL_IN_VIEW = 0.52, 0.5, 0.35  # from the middle, in shares of a view's size


def sliceNodes() -> list[Any]:
    return list(slicer.util.getNodesByClass("vtkMRMLSliceNode"))


def compositeNodes() -> list[Any]:
    return list(slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"))


def backgroundVolume() -> Any:
    """The volume that the first slice view shows."""
    shown = (node.GetBackgroundVolumeID() for node in compositeNodes())
    return next(map(slicer.mrmlScene.GetNodeByID, filter(None, shown)), None)


def viewsOf(volume: Any) -> list[Any]:
    """The slice nodes whose background is this volume."""
    names = {node.GetLayoutName() for node in compositeNodes() if node.GetBackgroundVolumeID() == volume.GetID()}
    return [node for node in sliceNodes() if node.GetLayoutName() in names]


def onScreen(volume: Any) -> list[Any]:
    return [node for node in viewsOf(volume) if node.IsMappedInLayout()]


def backgroundOf(sliceNode: Any) -> Any:
    shown = (
        node.GetBackgroundVolumeID() for node in compositeNodes() if node.GetLayoutName() == sliceNode.GetLayoutName()
    )
    return next(map(slicer.mrmlScene.GetNodeByID, filter(None, shown)), None)


def snapToSlice(sliceNode: Any) -> None:
    """Between two slices, a view would blur them."""
    if logic := slicer.app.applicationLogic().GetSliceLogic(sliceNode):
        logic.SnapSliceOffsetToIJK()


@contextmanager
def renderingOnce() -> Iterator[None]:
    """Slicer would draw its views again in the midst of these changes. The block must not wait for anything."""
    logic = slicer.app.applicationLogic()
    logic.PauseRender()
    try:
        yield
    finally:
        logic.ResumeRender()


def centre3D(volume: Any) -> None:
    """Fit a volume into the 3D views, from the side from which each looks."""
    layout = slicer.app.layoutManager()
    for index in range(layout.threeDViewCount if layout else 0):
        layout.threeDWidget(index).threeDView().resetFocalPoint()
    middle = middleOf(volume)
    radiusMm = np.ptp(boundsOf(volume), axis=1).max() / 2
    for node in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        distanceMm = radiusMm / np.sin(np.radians(node.GetViewAngle() / 2))
        position = middle - distanceMm * np.array(node.GetCamera().GetDirectionOfProjection())
        node.SetFocalPoint(*middle)
        node.SetPosition(*position)
        node.ResetClippingRange()


def axialHeight(sliceNode: Any, volume: Any) -> float | None:
    """The S at which a view cuts the middle of a volume, if the view is axial."""
    toRas = slicer.util.arrayFromVTKMatrix(sliceNode.GetSliceToRAS())
    normal = toRas[:3, 2]
    origin = toRas[:3, 3]
    if abs(normal[2]) < AXIAL_COSINE:
        return None
    return float(origin[2] + normal[:2] @ (origin - middleOf(volume))[:2] / normal[2])


def shownHeight(volume: Any) -> float | None:
    """The height of the first axial view of a volume, preferring one that is on screen."""
    views = sorted(viewsOf(volume), key=lambda node: not node.IsMappedInLayout())
    return next((height for node in views if (height := axialHeight(node, volume)) is not None), None)


def setLungWindow(volume: Any) -> None:
    """Once for a volume, so that a window that the reader sets afterwards stays."""
    if not volume.GetAttribute("LungTextureCAD.windowed"):
        volume.SetAttribute("LungTextureCAD.windowed", "true")
        volume.CreateDefaultDisplayNodes()
        with slicer.util.NodeModify(volume.GetDisplayNode()) as display:
            display.AutoWindowLevelOff()
            display.SetWindowLevel(LUNG_WINDOW, LUNG_LEVEL)


def show(volume: Any) -> None:
    """Put a CT in every slice view, unless one on screen has it: the reader may be comparing two."""
    setLungWindow(volume)
    if not onScreen(volume):
        slicer.util.setSliceViewerLayers(background=volume, fit=True)
        for node in viewsOf(volume):
            snapToSlice(node)


def jumpTo(volume: Any, ras: Iterable[float]) -> None:
    """Bring every view of a volume to a point. One that shows the point already, or the whole volume, is not panned."""
    point = [*map(float, ras)]
    for node in viewsOf(volume):
        offCentre, depth = _placeIn(node, point)
        showsAll = all(_placeIn(node, corner)[0] <= ALL_IN_VIEW for corner in product(*boundsOf(volume)))
        if not showsAll and offCentre > (IN_VIEW if abs(depth) < ON_SLICE else WELL_IN_VIEW):
            node.JumpSliceByCentering(*point)
        else:
            node.JumpSliceByOffsetting(*point)
        snapToSlice(node)


def _placeIn(sliceNode: Any, ras: Iterable[float]) -> tuple[float, float]:
    """How far a point lies from a view's middle, in shares of its size, and from its plane, in slices."""
    x, y, depth, _one = np.linalg.solve(slicer.util.arrayFromVTKMatrix(sliceNode.GetXYToRAS()), [*ras, 1])
    return float(np.abs(np.array([x, y]) / sliceNode.GetDimensions()[:2] - 0.5).max()), float(depth)


def jumpToHeight(volume: Any, heightMm: float) -> None:
    for node in viewsOf(volume):
        if axialHeight(node, volume) is not None:
            node.JumpSliceByOffsetting(*middleOf(volume)[:2], heightMm)


def confine(nodes: Iterable[Any], volume: Any, shown: bool = True) -> None:
    """Show nodes only over the volume that they belong to. The 3D view belongs to the first slice view's."""
    views = viewsOf(volume)
    leads = backgroundVolume() in (volume, None)
    ids = [node.GetID() for node in (*views, *slicer.util.getNodesByClass("vtkMRMLViewNode"))]
    for display in filter(None, (node.GetDisplayNode() for node in nodes if node)):
        if ids != [display.GetNthViewNodeID(index) for index in range(display.GetNumberOfViewNodeIDs())]:
            display.SetViewNodeIDs(ids)
        display.SetVisibility2D(shown and (bool(views) or not sliceNodes()))
        display.SetVisibility3D(shown and leads)


def boundsOf(volume: Any) -> np.ndarray:
    """The least and the greatest world R, A and S, a row each."""
    bounds = [0.0] * 6
    volume.GetRASBounds(bounds)
    return np.reshape(bounds, (3, 2))


def middleOf(volume: Any) -> np.ndarray:
    return np.asarray(boundsOf(volume).mean(axis=1))
