"""Filters for the events of the panel's widgets."""

from typing import Any

import qt

BOXES = ("QComboBox", "QSpinBox", "QDoubleSpinBox")


class Guard(qt.QObject):
    def __init__(self, widgets: list[Any]) -> None:
        qt.QObject.__init__(self)
        self._widgets: list[Any] = []
        for widget in widgets:
            self.watch(widget)

    def watch(self, widget: Any) -> None:
        self._widgets.append(widget)
        widget.installEventFilter(self)

    def close(self) -> None:
        for widget in self._widgets:
            widget.removeEventFilter(self)


class WheelGuard(Guard):
    """Passes the wheel on to the panel. Scrolling over a box would otherwise change a nodule's type or size."""

    def __init__(self, ui: Any) -> None:
        Guard.__init__(self, [widget for widget in vars(ui).values() if widget.className() in BOXES])

    def eventFilter(self, _box: Any, event: Any) -> bool:
        if event.type() != qt.QEvent.Wheel:
            return False
        event.ignore()
        return True
