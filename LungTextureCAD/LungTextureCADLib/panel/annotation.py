"""The slice's label and its nodules in each axial view."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from lungtexture.export import wording
from lungtexture.patterns.classes import BY_KEY, NORMAL
from lungtexture.patterns.result import PatternFigures, SliceReading
from LungTextureCADLib.logic import Logic
from LungTextureCADLib.panel.caption import Caption, Clearance
from LungTextureCADLib.scene import views
from LungTextureCADLib.scene.noduleRecords import Nodule
from LungTextureCADLib.scene.proposals import Proposal

MOST_DESCRIBED = 2
MOST_NAMED = 5
WHITE = (255, 255, 255)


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
    """Each view describes its own background volume. `onScrolled` gets the name of a view that has moved."""

    def __init__(self, logic: Logic, onScrolled: Callable[[str], None]) -> None:
        super().__init__()
        self._logic = logic
        self._onScrolled = onScrolled
        self._captions: dict[str, Caption] = {}
        self._layout = slicer.app.layoutManager()
        if self._layout:
            self._layout.connect("layoutChanged(int)", self.refresh)

    def refresh(self, *_layout: Any) -> None:
        self.removeObservers()
        for name in self._layout.sliceViewNames() if self._layout else ():
            self.addObserver(
                self._layout.sliceWidget(name).mrmlSliceNode(), vtk.vtkCommand.ModifiedEvent, self._onMoved
            )
            self.annotate(name)

    def close(self) -> None:
        self.removeObservers()
        if self._layout:
            self._layout.disconnect("layoutChanged(int)", self.refresh)
        while self._captions:
            self._captions.popitem()[1].remove()

    def _onMoved(self, sliceNode: Any, _event: Any) -> None:
        if not slicer.mrmlScene.IsBatchProcessing() and self._layout.sliceWidget(sliceNode.GetLayoutName()):
            self._onScrolled(sliceNode.GetLayoutName())

    def annotate(self, name: str) -> None:
        widget = self._layout.sliceWidget(name)
        sliceNode = widget.mrmlSliceNode()
        volume = views.backgroundOf(sliceNode)
        row, lines = self._shownIn(sliceNode, volume)
        colour = BY_KEY[row.label].colour if row and row.label != NORMAL.key else WHITE
        paler = tuple(0.3 + 0.7 * channel / 255 for channel in colour)
        clear = Clearance.around(self._lungBounds(volume), sliceNode) if lines else None
        renderer = widget.sliceView().renderWindow().GetRenderers().GetFirstRenderer()
        if name not in self._captions or self._captions[name].renderer is not renderer:
            self._captions[name] = Caption(renderer)
        if self._captions[name].show(lines, paler, clear):
            widget.sliceView().scheduleRender()

    def _lungBounds(self, volume: Any) -> np.ndarray:
        """Those of the whole CT while its lungs are not known."""
        lungs = self._logic.lungSegmentation(volume)
        return views.boundsOf(lungs or volume)

    def _shownIn(self, sliceNode: Any, volume: Any) -> tuple[SliceReading | None, list[str]]:
        try:
            figures = self._logic.figures(volume)
        except LungTextureError:
            return None, []
        height = views.axialHeight(sliceNode, volume)
        if height is None:
            return None, []
        row = figures.slice_at(height) if figures else None
        patterns = _patternLines(row, figures) if row and figures else []
        return row, patterns + _noduleLines(self._logic.nodulesOnSlice(volume, height))
