"""Qt gives the wheel to the box under the mouse, so scrolling the panel would change a nodule's type or size."""

from typing import Any

import qt

BOXES = ("QComboBox", "QSpinBox", "QDoubleSpinBox")


class WheelGuard(qt.QObject):
    """Passes the wheel on to the panel."""

    def __init__(self, ui: Any) -> None:
        qt.QObject.__init__(self)
        self._boxes = [widget for widget in vars(ui).values() if widget.className() in BOXES]
        for box in self._boxes:
            box.installEventFilter(self)

    def close(self) -> None:
        for box in self._boxes:
            box.removeEventFilter(self)

    def eventFilter(self, _box: Any, event: Any) -> bool:
        if event.type() != qt.QEvent.Wheel:
            return False
        event.ignore()
        return True
