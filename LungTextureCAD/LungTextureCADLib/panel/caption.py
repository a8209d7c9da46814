"""Text in a slice view that keeps clear of the lungs, in an actor of our own: Data Probe rewrites the corners."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import slicer
import vtk

FONT_SIZE, SMALL_FONT_SIZE = 16, 13
MARGIN = 6
LEAST_COLUMNS = 14  # characters, for text beside the lungs
BACKGROUND_OPACITY = 0.85


@dataclass(frozen=True)
class Clearance:
    """In pixels: a view's size, and how much of it is free above and to the left of what must stay uncovered."""

    width: int
    height: int
    above: int
    left: int

    @classmethod
    def around(cls, bounds: np.ndarray, sliceNode: Any) -> "Clearance":
        """`bounds` has the least and the greatest world R, A and S, a row each."""
        corners = np.array([(*corner, 1) for corner in product(*bounds)])
        x, y, *_rest = np.linalg.solve(slicer.util.arrayFromVTKMatrix(sliceNode.GetXYToRAS()), corners.T)
        width, height, _depth = sliceNode.GetDimensions()
        return cls(width, height, round(height - y.max()), round(x.min()))


class Caption:
    """Above the lungs, in smaller type if need be, or else beside them. If they fill the view, it has no backing."""

    def __init__(self, renderer: Any) -> None:
        self.renderer = renderer
        self._shown: tuple[Any, ...] = ()
        self._actor = vtk.vtkTextActor()
        self._style = self._actor.GetTextProperty()
        self._style.SetBackgroundColor(0, 0, 0)
        self._style.ShadowOn()
        renderer.AddViewProp(self._actor)

    def show(self, lines: Sequence[str], colour: tuple[float, ...], clear: Clearance | None) -> bool:
        """Says whether the view has to be drawn again."""
        if (lines, colour, clear) == self._shown:
            return False
        self._shown = lines, colour, clear
        self._style.SetColor(*colour)
        self._actor.SetVisibility(bool(lines))
        if lines and clear:
            placed = any(self._tryPlaces(lines, clear))
            self._style.SetBackgroundOpacity(BACKGROUND_OPACITY if placed else 0)
        return True

    def remove(self) -> None:
        self.renderer.RemoveViewProp(self._actor)

    def _tryPlaces(self, lines: Sequence[str], clear: Clearance) -> Iterator[bool]:
        """Puts the text in one place after another, and says of each whether it fits there."""
        top = clear.width - 2 * MARGIN, clear.above - MARGIN
        side = clear.left - 2 * MARGIN, clear.height - 2 * MARGIN
        self._putAtTop(clear)
        yield self._fits("\n".join(lines), FONT_SIZE, *top)
        runOn = " · ".join(lines)
        charactersPerPixel = len(runOn) / self._write(runOn, SMALL_FONT_SIZE)[0]
        across = textwrap.fill(runOn, max(int(top[0] * charactersPerPixel), LEAST_COLUMNS))
        yield self._fits(across, SMALL_FONT_SIZE, *top)
        self._putAtSide(clear)
        for columns in range(int(side[0] * charactersPerPixel), LEAST_COLUMNS - 1, -2):
            yield self._fits("\n".join(textwrap.fill(line, columns) for line in lines), SMALL_FONT_SIZE, *side)
        self._putAtTop(clear)
        self._write(across, SMALL_FONT_SIZE)

    def _putAtTop(self, clear: Clearance) -> None:
        self._actor.SetPosition(clear.width // 2, clear.height - MARGIN)
        self._style.SetJustificationToCentered()
        self._style.SetVerticalJustificationToTop()

    def _putAtSide(self, clear: Clearance) -> None:
        self._actor.SetPosition(MARGIN, clear.height // 2)
        self._style.SetJustificationToLeft()
        self._style.SetVerticalJustificationToCentered()

    def _fits(self, text: str, fontSize: int, width: int, height: int) -> bool:
        taken = self._write(text, fontSize)
        return taken[0] <= width and taken[1] <= height

    def _write(self, text: str, fontSize: int) -> list[float]:
        """Returns its width and height."""
        self._actor.SetInput(text)
        self._style.SetFontSize(fontSize)
        size = [0.0, 0.0]
        self._actor.GetSize(self.renderer, size)
        return size
