"""Filling labels, boxes and tables."""

import io
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import qt
from PIL import Image

from LungTextureCADLib.jobs import Job

ROW_PADDING = 3


def showText(label: Any, *lines: str) -> None:
    """A label takes no room while it has nothing to say."""
    label.text = "\n".join(filter(None, lines))
    label.visible = any(lines)


def showChoices(box: Any, texts: Sequence[str], current: int) -> None:
    """A list that has not changed is left alone, since it may be open."""
    if list(texts) != [box.itemText(index) for index in range(box.count)]:
        box.clear()
        box.addItems(list(texts))
    box.currentIndex = current


def showAnswer(box: Any, answers: Iterable[Any], answer: Any) -> None:
    box.currentIndex = list(answers).index(answer)


def showSelected(table: Any, row: int | None) -> None:
    """The table scrolls to a row only when it becomes the selected one."""
    if row is None:
        table.clearSelection()
    elif row != table.currentRow() or not table.selectedItems():
        table.selectRow(row)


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
    height = rowHeight(table)
    header.setMinimumSectionSize(height)
    for column in range(len(headers)):
        header.setSectionResizeMode(
            column, qt.QHeaderView.Stretch if column == stretched else qt.QHeaderView.ResizeToContents
        )
    table.verticalHeader().setMinimumSectionSize(height)
    table.verticalHeader().setDefaultSectionSize(height)
    showRows(table, most)


def rowHeight(table: Any) -> int:
    return int(qt.QFontMetrics(table.font).height()) + ROW_PADDING


def showRows(table: Any, most: int) -> None:
    """The selected row stays in sight."""
    rows = rowHeight(table) * min(table.rowCount, most)
    height = table.horizontalHeader().sizeHint.height() + rows + 2 * table.frameWidth
    if height != table.maximumHeight:
        table.setFixedHeight(height)
        for item in table.selectedItems()[:1]:
            table.scrollToItem(item)


def pixmapOf(pixels: np.ndarray) -> Any:
    """From 8-bit RGB or RGBA rows."""
    file = io.BytesIO()
    pixmap = qt.QPixmap()
    Image.fromarray(pixels).save(file, "PNG", compress_level=0)
    pixmap.loadFromData(qt.QByteArray(file.getvalue()))
    return pixmap


class Pictures:
    """Labels whose pictures come from the worker. None shows a picture that was asked for another subject."""

    def __init__(self, *labels: Any) -> None:
        self._labels = labels
        self._subject: Any = None

    def show(self, subject: Any, ask: Callable[[Callable[[Job], None]], Any], ordered: Callable[[Any], Any]) -> None:
        """`ask` takes an `onDone`, and `ordered` turns its result into an array for each label."""

        def arrived(job: Job) -> None:
            if subject == self._subject and not job.error:
                for label, pixels in zip(self._labels, ordered(job.result()), strict=True):
                    label.setPixmap(pixmapOf(pixels).scaledToWidth(label.minimumWidth, qt.Qt.SmoothTransformation))

        if subject != self._subject:
            self.clear()
            self._subject = subject
            ask(arrived)

    def clear(self) -> None:
        self._subject = None
        for label in self._labels:
            label.clear()
