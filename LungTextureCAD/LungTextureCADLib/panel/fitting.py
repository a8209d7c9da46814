"""Fitting the open tab into the room that Slicer leaves it: lists scroll by themselves, and long notes are folded."""

import math
from abc import ABC, abstractmethod
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from LungTextureCADLib.jobs import Deferred
from LungTextureCADLib.panel.guards import Guard
from LungTextureCADLib.panel.widgets import rowHeight, showRows

MOST_ROWS = 6
LEAST_WIDTH = 407  # to which Slicer adds 55
ANY_HEIGHT = (1 << 24) - 1  # Qt's QWIDGETSIZE_MAX
PROBE_SWING = 110
"""The Data Probe grows and shrinks by up to this many pixels as the mouse moves. Folding it frees more."""
GIVING_WAY = (
    *(("noduleTable", 4), ("changeTable", 4), ("scopeLabel", 1), ("densityLabel", 4), ("patternChangeLabel", 4)),
    *(("noduleTable", 3), ("changeTable", 3), ("scanLabel", 3), ("noduleHint", 2), ("comparisonCautionLabel", 3)),
    *(("densityLabel", 2), ("noduleTable", 2), ("changeTable", 2), ("brockLabel", 1), ("scanLabel", 2)),
    *(("noduleLabel", 3), ("noduleHint", 1), ("changeLabel", 3), ("patternChangeLabel", 2), ("scanLabel", 1)),
    *(("noduleAdviceLabel", 2), ("comparisonCautionLabel", 1), ("densityLabel", 1), ("noduleLabel", 2)),
)
"""In this order, each part goes down to so many rows or lines, until the tab fits. The scan's advice stays whole."""


class Part(ABC):
    """A widget that is as high as its rows or lines. It shows at most `most` of them."""

    def __init__(self, widget: Any, most: int) -> None:
        self.widget = widget
        self.most = most

    @property
    @abstractmethod
    def step(self) -> int:
        """The height of a row or line."""

    @property
    @abstractmethod
    def wanted(self) -> int:
        """How many it would show with room to spare."""

    @abstractmethod
    def limit(self, count: int) -> None:
        """Show no more than so many."""


class Rows(Part):
    @property
    def step(self) -> int:
        return rowHeight(self.widget)

    @property
    def wanted(self) -> int:
        return min(int(self.widget.rowCount), MOST_ROWS)

    def limit(self, count: int) -> None:
        most = count if count < self.wanted else MOST_ROWS
        if most != self.most:
            self.most = most
            showRows(self.widget, most)


class Note(Part):
    """A folded note ends in a button that gives all of it."""

    def __init__(self, label: Any) -> None:
        super().__init__(label, ANY_HEIGHT)
        label.alignment = qt.Qt.AlignLeft | qt.Qt.AlignTop
        self._more = qt.QToolButton(label)
        self._more.text = _("… more")
        self._more.toolTip = _("Show all of this note.")
        self._more.autoFillBackground = True
        self._more.hide()
        self._more.connect("clicked()", self._showAll)

    @property
    def step(self) -> int:
        return int(qt.QFontMetrics(self.widget.font).lineSpacing())

    @property
    def wanted(self) -> int:
        return round(int(self.widget.heightForWidth(self.widget.width)) / self.step)

    def limit(self, count: int) -> None:
        label = self.widget
        folded = count < self.wanted
        lineHeight = qt.QFontMetrics(label.font).height()
        lastLine = (count - 1) * self.step
        width = self._more.sizeHint.width()
        self.most = count if folded else ANY_HEIGHT
        label.maximumHeight = lastLine + lineHeight if folded else ANY_HEIGHT
        self._more.setGeometry(label.width - width, lastLine, width, lineHeight)
        self._more.visible = folded

    def _showAll(self) -> None:
        slicer.util.infoDisplay(self.widget.text, "LungTextureCAD", textFormat=qt.Qt.PlainText)


class Fitter(Guard):
    """Also gives the form the height of its wrapped text: Slicer keeps a stale one for a module that is entered again.

    So that buttons stay under the mouse, what has given way stays so until the subject changes or much room is freed.
    """

    def __init__(self, ui: Any) -> None:
        self._form = ui.taskFrame.parent()
        # Slicer widens its panel for good to whatever a module would like, and a long note would like much.
        self._form.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)
        self._fitSoon = Deferred(self._fitIfChanged)
        self._area: Any = None
        self._room = ANY_HEIGHT
        self._subject: Any = None
        self._mayGrow = True
        self._fitted: tuple[int, ...] = ()
        widgets = {name: getattr(ui, name) for name, _least in GIVING_WAY}
        self._parts: dict[str, Part] = {
            name: Note(widget) if widget.className() == "QLabel" else Rows(widget, MOST_ROWS)
            for name, widget in widgets.items()
        }
        Guard.__init__(self, [self._form])

    def mostRows(self, table: Any) -> int:
        return self._parts[table.objectName].most

    def close(self) -> None:
        Guard.close(self)
        self._fitSoon.close()

    def eventFilter(self, _widget: Any, event: Any) -> bool:
        if event.type() in (qt.QEvent.LayoutRequest, qt.QEvent.Resize):
            self._fitSoon.request()
        return False

    def fit(self, subject: Any) -> None:
        self._mayGrow |= subject != self._subject
        self._subject = subject
        self._fit()

    def _fitIfChanged(self) -> None:
        """Fitting asks for a layout itself."""
        if self._sizes(self._neededHeight(self._shownParts())) != self._fitted:
            self._fit()

    def _shownParts(self) -> dict[str, Part]:
        return {name: part for name, part in self._parts.items() if part.widget.visible}

    def _sizes(self, neededHeight: int) -> tuple[int, ...]:
        room = self._roomForForm() if self._area else ANY_HEIGHT
        return neededHeight, room, self._form.width, self._form.layout().totalMinimumSize().width()

    def _fit(self) -> None:
        parts = self._shownParts()
        if parts and self._findArea():
            self._giveWay(parts)
        self._form.minimumHeight = self._neededHeight(parts)
        self._form.minimumWidth = max(self._form.layout().totalMinimumSize().width(), LEAST_WIDTH)
        self._fitted = self._sizes(self._form.minimumHeight)

    def _neededHeight(self, parts: dict[str, Part]) -> int:
        """Left to itself, Qt passes a change up by one layout at each turn of the event loop."""
        for part in parts.values():
            widget = part.widget
            while widget != self._form:
                widget = widget.parent()
                widget.layout().activate()
        layout = self._form.layout()
        return int(max(layout.totalHeightForWidth(self._form.width), layout.totalMinimumSize().height()))

    def _giveWay(self, parts: dict[str, Part]) -> None:
        excess = self._neededHeight(parts) - self._roomForForm()
        counts = {name: min(part.wanted, part.most) for name, part in parts.items()}
        if self._mayGrow:
            self._mayGrow = False
            excess += sum((part.wanted - counts[name]) * part.step for name, part in parts.items())
            counts = {name: part.wanted for name, part in parts.items()}
        for name, least in GIVING_WAY:
            if name in parts and excess > 0 and counts[name] > least:
                count = min(math.ceil(excess / parts[name].step), counts[name] - least)
                counts[name] -= count
                excess -= count * parts[name].step
        for name, part in parts.items():
            part.limit(counts[name])

    def _roomForForm(self) -> int:
        height = self._area.viewport().height
        if height > self._room + PROBE_SWING:
            self._room = height
            self._mayGrow = True
        self._room = min(self._room, height)
        return int(self._room - (self._area.widget().height - self._form.height))

    def _findArea(self) -> bool:
        """The module has no place in Slicer's panel until it is entered."""
        widget = self._form
        while widget and not self._area:
            widget = widget.parent()
            if widget and widget.className() == "QScrollArea":
                self._area = widget
                self.watch(widget.viewport())
        return bool(self._area)
