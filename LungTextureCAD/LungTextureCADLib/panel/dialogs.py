"""The questions that several sections ask."""

from collections.abc import Sequence

import ctk
import PythonQt
import qt
import slicer
from slicer.i18n import tr as _


def confirm(*paragraphs: object) -> bool:
    return bool(slicer.util.confirmOkCancelDisplay("\n\n".join(map(str, paragraphs)), textFormat=qt.Qt.PlainText))


def confirmAgainstDoubt(doubt: object, question: str) -> bool:
    """Enter and Esc both say no."""
    box = ctk.ctkMessageBox(slicer.util.mainWindow())
    box.windowTitle = "LungTextureCAD"
    box.textFormat = qt.Qt.PlainText
    box.text = f"{doubt}\n\n{question}"
    box.setIcon(qt.QMessageBox.Warning)
    box.setStandardButtons(qt.QMessageBox.Yes | qt.QMessageBox.No)
    box.setDefaultButton(qt.QMessageBox.No)
    answer = box.exec_()
    box.deleteLater()
    return bool(answer == qt.QMessageBox.Yes)


def askForFolder(title: str) -> str:
    """Empty after Cancel, as is `askForVolume`."""
    return str(qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title))


def askForVolume(title: str) -> str:
    kinds = _("CT volumes (*.nrrd *.nhdr *.nii *.nii.gz *.mha *.mhd *.dcm);;All files (*)")
    return str(qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), title, "", kinds))


def askForSeries(labels: Sequence[str]) -> int | None:
    """Its number, counted from 1."""
    items = [f"{number}  {label}" for number, label in enumerate(labels, start=1)]
    accepted = PythonQt.BoolResult()
    question = _("This folder holds several CT series. Which one?")
    item = qt.QInputDialog.getItem(slicer.util.mainWindow(), "LungTextureCAD", question, items, 0, False, accepted)
    return items.index(item) + 1 if accepted else None
