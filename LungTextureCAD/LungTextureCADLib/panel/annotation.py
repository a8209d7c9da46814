"""The slice's label and its nodules in each axial view, in an actor of our own: Data Probe rewrites the corners."""

from collections.abc import Callable, Sequence
from typing import Any

import slicer
import vtk
from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from lungtexture.export import wording
from lungtexture.patterns.classes import BY_KEY, NORMAL
from lungtexture.patterns.result import PatternFigures, SliceReading
from LungTextureCADLib.logic import Logic
from LungTextureCADLib.scene import views
from LungTextureCADLib.scene.noduleRecords import Nodule
from LungTextureCADLib.scene.proposals import Proposal

FONT_SIZE = 16
MOST_DESCRIBED = 2
MOST_NAMED = 5


def _patternLines(row: SliceReading, figures: PatternFigures) -> list[str]:
    lines = wording.slice_lines(row, figures.model)
    if any(wording.SIMULATED_MARK in line for line in lines):
        lines.append(wording.simulation_footnote(figures.model))
    return lines


def _noduleLines(nodules: Sequence[Nodule | Proposal]) -> list[str]:
    """Many are only named or counted, so that the text stays clear of the lungs."""
    if len(nodules) <= MOST_DESCRIBED:
        return wording.slice_nodule_lines((nodule.name, nodule.findings) for nodule in nodules)
    lines = []
    for kind, line in ((Nodule, _("Nodules: {names}")), (Proposal, _("Unread proposals: {names}"))):
        if names := [nodule.name for nodule in nodules if isinstance(nodule, kind)]:
            lines.append(line.format(names=", ".join(names) if len(names) <= MOST_NAMED else len(names)))
    return lines


class SliceAnnotations(slicer.util.VTKObservationMixin):
    """Each view describes its own background volume. `onScrolled` is called when a view has moved."""

    def __init__(self, logic: Logic, onScrolled: Callable[[], None]) -> None:
        super().__init__()
        self._logic = logic
        self._onScrolled = onScrolled
        self._actors: dict[str, tuple[Any, Any]] = {}
        self._layout = slicer.app.layoutManager()
        if self._layout:
            self._layout.connect("layoutChanged(int)", self.refresh)

    def refresh(self, *_layout: Any) -> None:
        self.removeObservers()
        for name in self._layout.sliceViewNames() if self._layout else ():
            self.addObserver(
                self._layout.sliceWidget(name).mrmlSliceNode(), vtk.vtkCommand.ModifiedEvent, self._onMoved
            )
            self._annotate(name)

    def close(self) -> None:
        self.removeObservers()
        if self._layout:
            self._layout.disconnect("layoutChanged(int)", self.refresh)
        while self._actors:
            renderer, actor = self._actors.popitem()[1]
            renderer.RemoveViewProp(actor)

    def _onMoved(self, sliceNode: Any, _event: Any) -> None:
        if not slicer.mrmlScene.IsBatchProcessing() and self._layout.sliceWidget(sliceNode.GetLayoutName()):
            self._annotate(sliceNode.GetLayoutName())
            self._onScrolled()

    def _annotate(self, name: str) -> None:
        widget = self._layout.sliceWidget(name)
        row, lines = self._shownIn(widget)
        text = "\n".join(lines)
        actor = self._actorIn(name, widget.sliceView().renderWindow().GetRenderers().GetFirstRenderer())
        if text != (actor.GetInput() or ""):
            colour = BY_KEY[row.label].colour if row and row.label != NORMAL.key else (255, 255, 255)
            actor.GetTextProperty().SetColor(*(0.3 + 0.7 * channel / 255 for channel in colour))
            actor.SetInput(text)
            actor.SetVisibility(bool(text))
            widget.sliceView().scheduleRender()

    def _shownIn(self, widget: Any) -> tuple[SliceReading | None, list[str]]:
        volumeId = widget.mrmlSliceCompositeNode().GetBackgroundVolumeID()
        volume = slicer.mrmlScene.GetNodeByID(volumeId) if volumeId else None
        try:
            figures = self._logic.figures(volume)
        except LungTextureError:
            return None, []
        height = views.axialHeight(widget.mrmlSliceNode(), volume)
        if height is None:
            return None, []
        row = figures.slice_at(height) if figures else None
        patterns = _patternLines(row, figures) if row and figures else []
        return row, patterns + _noduleLines(self._logic.nodulesOnSlice(volume, height))

    def _actorIn(self, name: str, renderer: Any) -> Any:
        if name not in self._actors or self._actors[name][0] is not renderer:
            actor = vtk.vtkTextActor()
            actor.GetPositionCoordinate().SetCoordinateSystemToNormalizedViewport()
            actor.SetPosition(0.5, 0.985)
            style = actor.GetTextProperty()
            style.SetFontSize(FONT_SIZE)
            style.SetJustificationToCentered()
            style.SetVerticalJustificationToTop()
            style.SetBackgroundColor(0, 0, 0)
            style.SetBackgroundOpacity(0.6)
            renderer.AddViewProp(actor)
            self._actors[name] = renderer, actor
        return self._actors[name][1]
