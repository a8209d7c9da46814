"""The chart of pattern share from apex to base."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import qt
from slicer.i18n import tr as _

from lungtexture.patterns.classes import TINTED
from lungtexture.patterns.result import PatternFigures, SliceReading
from LungTextureCADLib.panel.widgets import pixmapOf

PLOT_HEIGHT = 56
TIP = 0.15  # of the largest slice: the tips of the lungs do not set the scale
LEAST_FULL_SCALE = 20  # per cent, so that a speck does not look like disease


class ShareChart(qt.QWidget):
    """Marks the slice on screen. A click or a drag calls `onPick` with the S of the slice under the mouse."""

    def __init__(self, onPick: Callable[[float], None]) -> None:
        qt.QWidget.__init__(self)
        self._onPick = onPick
        self._figures: PatternFigures | None = None
        self._heights: list[float] = []
        self.markedSlice: int | None = None
        self.setFixedHeight(PLOT_HEIGHT + qt.QFontMetrics(self.font).height() + 2)

    def setFigures(self, figures: PatternFigures | None) -> None:
        if figures is self._figures:
            return
        self._figures = figures
        self._heights = [row.s_mm for row in figures.slices] if figures else []
        if figures:
            shares = np.array([[row.tinted_share(p) for p in TINTED] for row in figures.slices]).cumsum(axis=1)
            sizes = np.array([row.lung_ml for row in figures.slices])
            shares[[row.sliver for row in figures.slices]] = 0
            highest = shares[sizes >= TIP * sizes.max()].max()
            self._fullScale = min(max(10 * math.ceil(highest / 10), LEAST_FULL_SCALE), 100)
            levels = (np.arange(PLOT_HEIGHT)[::-1] + 0.5) * self._fullScale / PLOT_HEIGHT
            colours = np.array([*((*pattern.colour, 255) for pattern in TINTED), (0, 0, 0, 0)], np.uint8)
            self._bars = pixmapOf(colours[(shares < levels[:, None, None]).sum(axis=2)])
        self.update()

    def setCurrent(self, row: SliceReading | None) -> None:
        self.markedSlice = self._heights.index(row.s_mm) if row and row.s_mm in self._heights else None
        self.update()

    def paintEvent(self, _event: Any) -> None:
        if not self._heights:
            return
        painter = qt.QPainter(self)
        plot = qt.QRect(0, 0, self.width, PLOT_HEIGHT)
        painter.fillRect(plot, self.palette.color(qt.QPalette.Base))
        painter.drawPixmap(plot, self._bars)
        ink = self.palette.color(qt.QPalette.WindowText)
        if self.markedSlice is not None:
            x = round((self.markedSlice + 0.5) * self.width / len(self._heights))
            painter.fillRect(qt.QRect(x - 1, 0, 2, PLOT_HEIGHT), ink)
        painter.setPen(ink)
        axis = qt.QRect(0, PLOT_HEIGHT, self.width, self.height - PLOT_HEIGHT)
        painter.drawText(axis, qt.Qt.AlignLeft, _("Apex"))
        painter.drawText(axis, qt.Qt.AlignHCenter, _("share of each slice, 0 to {top} %").format(top=self._fullScale))
        painter.drawText(axis, qt.Qt.AlignRight, _("Base"))
        painter.end()

    def mousePressEvent(self, event: Any) -> None:
        self.pick(event.pos().x())

    def mouseMoveEvent(self, event: Any) -> None:
        self.pick(event.pos().x())

    def pick(self, x: int) -> None:
        if self._heights:
            index = min(max(x * len(self._heights) // self.width, 0), len(self._heights) - 1)
            self._onPick(self._heights[index])
