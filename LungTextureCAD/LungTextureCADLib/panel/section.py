"""What the panel's sections share."""

import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import qt
from PIL import Image

from LungTextureCADLib.panel.core import PanelCore


class Section:
    """Some of the panel's widgets. `refresh` shows the scene's state in them, and handlers call the logic."""

    def __init__(self, panel: PanelCore) -> None:
        self.panel = panel
        self.ui = panel.ui
        self.logic = panel.logic
        self._toolTips: dict[str, str] = {}
        self.setUp()

    @property
    def volume(self) -> Any:
        return self.panel.volume

    def setUp(self) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        raise NotImplementedError

    def on(self, widget: Any, signal: str, handler: Callable[[], Any]) -> None:
        """Call a handler for what the user does, not for what `refresh` does."""

        def slot(*_arguments: Any) -> None:
            if not self.panel.refreshing:
                self.panel.attempt(handler)

        widget.connect(signal, slot)

    def onClick(self, button: Any, handler: Callable[[], Any]) -> None:
        """A number that is being typed is taken first: on macOS a button does not draw the focus out of its box."""

        def clicked() -> None:
            for box in (self.ui.sizeBox, self.ui.solidBox, self.ui.ageBox):
                box.interpretText()
            handler()

        self.on(button, "clicked()", clicked)

    def onChoice(self, comboBox: Any, choices: Sequence[str], handler: Callable[[], Any]) -> None:
        comboBox.addItems(list(choices))
        self.on(comboBox, "currentIndexChanged(int)", handler)

    def onAnswer(self, comboBox: Any, answers: Mapping[Any, str], handler: Callable[[Any], Any]) -> None:
        """Offer each answer by its words, and give the handler the one that is chosen."""
        self.onChoice(comboBox, list(answers.values()), lambda: handler(list(answers)[comboBox.currentIndex]))

    def disable(self, reason: str | None, *widgets: Any) -> None:
        """Disable widgets, with the reason as their tooltip, or with None enable them."""
        for widget in widgets:
            toolTip = self._toolTips.setdefault(widget.objectName, widget.toolTip)
            widget.enabled = not reason
            widget.toolTip = reason or toolTip


def showText(label: Any, *lines: str) -> None:
    """A label takes no room while it has nothing to say."""
    label.text = "\n".join(filter(None, lines))
    label.visible = any(lines)


def fillTable(table: Any, headers: Sequence[str], rows: Sequence[Sequence[str]], stretched: int, most: int) -> None:
    """Columns after the stretched one hold figures. The table is as high as its rows, up to `most` of them."""
    table.setColumnCount(len(headers))
    table.setRowCount(len(rows))
    table.setHorizontalHeaderLabels(list(headers))
    for row, texts in enumerate(rows):
        for column, text in enumerate(texts):
            if not table.item(row, column):
                item = qt.QTableWidgetItem()
                item.setTextAlignment(
                    (qt.Qt.AlignRight if column > stretched else qt.Qt.AlignLeft) | qt.Qt.AlignVCenter
                )
                table.setItem(row, column, item)
            table.item(row, column).setText(text)
    header = table.horizontalHeader()
    rowHeight = qt.QFontMetrics(table.font).height() + 6
    header.setMinimumSectionSize(rowHeight)
    for column in range(len(headers)):
        header.setSectionResizeMode(
            column, qt.QHeaderView.Stretch if column == stretched else qt.QHeaderView.ResizeToContents
        )
    table.verticalHeader().setMinimumSectionSize(rowHeight)
    table.verticalHeader().setDefaultSectionSize(rowHeight)
    table.setFixedHeight(header.sizeHint.height() + rowHeight * min(len(rows), most) + 2 * table.frameWidth)


def pixmapOf(pixels: np.ndarray) -> Any:
    """From 8-bit RGB or RGBA rows."""
    file = io.BytesIO()
    pixmap = qt.QPixmap()
    Image.fromarray(pixels).save(file, "PNG", compress_level=0)
    pixmap.loadFromData(qt.QByteArray(file.getvalue()))
    return pixmap
