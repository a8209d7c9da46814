"""The views of a CT and of its prior: side by side, scrolling together through the anatomy, and answering clicks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike

from lungtexture.follow_up.registration import Registration
from LungTextureCADLib.scene import markups, views
from LungTextureCADLib.scene.nodes import sceneIsBusy
from LungTextureCADLib.scene.reading import SceneReading
from LungTextureCADLib.scene.roles import PLACE
from LungTextureCADLib.scene.volumes import flipped

LUNG_MIDDLES_MM = np.array([(70.0, 0, 0), (-70.0, 0, 0)])  # from the middle of the CT
PARALLEL_COSINE = 0.95
SAME_VIEW_MM = 1e-3
CLICK_PIXELS = 3
BEFORE_SLICER = 1.0  # a priority, since Slicer's own observers end the events that they handle
PLACE_COLOUR = (1.0, 1.0, 1.0)


@dataclass(frozen=True)
class Link:
    """From one CT of a comparison to the `other`."""

    reading: SceneReading
    other: SceneReading
    registration: Registration
    toPrior: bool

    def across(self, ras: ArrayLike) -> np.ndarray:
        """The places in the other CT of (..., 3) points."""
        move = self.registration.to_prior if self.toPrior else self.registration.to_current
        return flipped(move(flipped(ras)))


@dataclass(frozen=True, eq=False)
class Window:
    """What a view shows."""

    centre: np.ndarray
    normal: np.ndarray
    pixels: tuple[int, ...]
    pixelMm: float

    @classmethod
    def of(cls, node: Any) -> "Window":
        toRas = slicer.util.arrayFromVTKMatrix(node.GetXYToRAS())
        width, height, _depth = node.GetDimensions()
        normal = slicer.util.arrayFromVTKMatrix(node.GetSliceToRAS())[:3, 2]
        return cls(toRas[:3] @ (width / 2, height / 2, 0, 1), normal, (width, height), node.GetFieldOfView()[0] / width)

    def onPlane(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(points + np.multiply.outer((self.centre - points) @ self.normal, self.normal))


class LinkedViews(slicer.util.VTKObservationMixin):
    """Any two views on screen that show a CT and its prior, in one orientation, are linked.

    They keep the last clicked place level, and before there is one, the middle of the lungs.
    """

    def __init__(self, linksOf: Callable[[Any], list[Link]]) -> None:
        super().__init__()
        self._linksOf = linksOf
        self._windows: dict[Any, Window] = {}
        self._focus: dict[str, np.ndarray] = {}
        self._pressedAt = (0, 0)
        self._moving = False

    def watch(self, watching: bool) -> None:
        nodes = views.sliceNodes() if watching else []
        if list(self._windows) == nodes:
            return
        self.removeObservers()
        self._focus = {}
        self._windows = {node: Window.of(node) for node in nodes}
        layout = slicer.app.layoutManager()
        for node in nodes:
            self.addObserver(node, vtk.vtkCommand.ModifiedEvent, self._onModified)
            if widget := layout and layout.sliceWidget(node.GetLayoutName()):
                interactor = widget.sliceView().interactorStyle().GetInteractor()
                events = vtk.vtkCommand
                self.addObserver(interactor, events.LeftButtonPressEvent, self._onPressed, priority=BEFORE_SLICER)
                onReleased = partial(self._onReleased, node)
                self.addObserver(interactor, events.LeftButtonReleaseEvent, onReleased, priority=BEFORE_SLICER)

    def align(self, node: Any) -> None:
        """Give the linked views this one's place and zoom."""
        self._follow(node, Window.of(node), panned=True)

    def showPlace(
        self, volume: Any, ras: np.ndarray, otherRas: np.ndarray | None = None, sighted: bool = False
    ) -> None:
        """Bring all views of a CT to a point, and those of the other to its place there."""
        with self.unlinked(), views.renderingOnce():
            views.jumpTo(volume, ras)
            for link in self._linksOnScreen(volume):
                there = link.across(ras) if otherRas is None else otherRas
                views.jumpTo(link.other.ct.volume, there)
                for reading, place in ((link.reading, ras), (link.other, there)):
                    self._focus[reading.ct.volume.GetID()] = place
                    _showSight(reading, place if sighted else None)
                link.reading.changed()

    def _linksOnScreen(self, volume: Any) -> list[Link]:
        return [link for link in self._linksOf(volume) if views.onScreen(link.other.ct.volume)]

    @contextmanager
    def unlinked(self) -> Iterator[None]:
        """No view follows those that are moved in this block."""
        before = self._moving
        self._moving = True
        try:
            yield
        finally:
            self._moving = before

    def _onModified(self, node: Any, _event: Any) -> None:
        before = self._windows[node]
        now = self._windows[node] = Window.of(node)
        if self._moving or sceneIsBusy() or not node.IsMappedInLayout() or now.pixels != before.pixels:
            return
        zoomed = not np.isclose(now.pixelMm, before.pixelMm)
        panned = np.linalg.norm(now.centre - now.onPlane(before.centre)) > SAME_VIEW_MM
        if zoomed or np.linalg.norm(now.centre - before.centre) > SAME_VIEW_MM:
            self._follow(node, now, bool(zoomed or panned))

    def _follow(self, node: Any, window: Window, panned: bool) -> None:
        volume = views.backgroundOf(node)
        for link in self._linksOnScreen(volume):
            anchors = self._focus.get(volume.GetID(), views.middleOf(volume) + LUNG_MIDDLES_MM)
            anchors = window.onPlane(np.atleast_2d(anchors))
            centre = window.centre + (link.across(anchors) - anchors).mean(axis=0)
            for other in views.onScreen(link.other.ct.volume):
                if abs(Window.of(other).normal @ window.normal) > PARALLEL_COSINE:
                    with self.unlinked():
                        _moveView(other, centre, window.pixelMm if panned else None)

    def _onPressed(self, interactor: Any, _event: Any) -> None:
        self._pressedAt = interactor.GetEventPosition()

    def _onReleased(self, node: Any, interactor: Any, _event: Any) -> None:
        position = interactor.GetEventPosition()
        volume = views.backgroundOf(node)
        if np.abs(np.subtract(position, self._pressedAt)).max() <= CLICK_PIXELS and self._linksOnScreen(volume):
            ras = slicer.util.arrayFromVTKMatrix(node.GetXYToRAS())[:3] @ (*position, 0, 1)
            self.showPlace(volume, ras, sighted=True)


def _moveView(node: Any, centre: np.ndarray, pixelMm: float | None) -> None:
    """Without a pixel size, it only scrolls."""
    if pixelMm is None:
        node.JumpSliceByOffsetting(*centre)
    else:
        width, height, _depth = node.GetDimensions()
        node.SetFieldOfView(width * pixelMm, height * pixelMm, node.GetFieldOfView()[2])
        node.JumpSliceByCentering(*centre)
    views.snapToSlice(node)


def _showSight(reading: SceneReading, ras: np.ndarray | None) -> None:
    if ras is None:
        reading.nodes.remove(PLACE)
        return
    node = reading.nodes.get(PLACE) or markups.createSights(reading.nodes, PLACE, PLACE_COLOUR)
    node.RemoveAllControlPoints()
    node.AddControlPointWorld(ras.tolist(), PLACE)
