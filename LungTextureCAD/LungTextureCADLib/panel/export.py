"""The buttons that take a reading out of Slicer."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from lungtexture.errors import WorkInTheWayError
from LungTextureCADLib.exports import DicomFilesNeeded
from LungTextureCADLib.jobs import Job
from LungTextureCADLib.panel import dialogs
from LungTextureCADLib.panel.section import Section
from LungTextureCADLib.panel.widgets import showText


class ExportSection(Section):
    def setUp(self) -> None:
        ui = self.ui
        logic = self.logic
        self._handlers: dict[str, Callable[[], None]] = {
            "findingsButton": self._onFindings,
            "pdfButton": lambda: self._saveReport(".pdf", _("PDF (*.pdf)")),
            "htmlButton": lambda: self._saveReport(".html", _("Web page (*.html)")),
            "resultsButton": lambda: self._saveIn(_("Folder for maps and tables"), logic.exportResults, "summary.json"),
            "dicomButton": lambda: self._saveIn(_("Folder for the DICOM files"), logic.exportDicom, "seg.dcm"),
            "trainingButton": lambda: self._saveIn(_("Folder of training cases"), logic.saveTrainingCase),
        }
        for name, handler in self._handlers.items():
            self.onClick(getattr(ui, name), handler)
        self._reportedFor: Any = None

    def refresh(self) -> None:
        volume = self.volume
        read = volume and self.logic.hasResults(volume)
        reason = self.panel.busy if read else _("Analyze the CT or mark a nodule first.")
        self.disable(reason, *(getattr(self.ui, name) for name in self._handlers))
        if volume is not self._reportedFor or not volume:
            self._reportedFor = volume
            showText(self.ui.exportLabel)

    def _onFindings(self) -> None:
        def copy(job: Job) -> None:
            slicer.app.clipboard().setText(job.result())
            showText(self.ui.exportLabel, _("The findings are on the clipboard."))

        self._start(_("Writing the findings"), partial(self.logic.findingsText, self.volume), copy)

    def _saveReport(self, suffix: str, kinds: str) -> None:
        chosen = qt.QFileDialog.getSaveFileName(
            slicer.util.mainWindow(), _("Save the report"), f"report{suffix}", kinds
        )
        if not chosen:
            return
        path = Path(chosen if chosen.lower().endswith(suffix) else chosen + suffix)
        if path == Path(chosen) or _mayReplace(path):
            self._save(self.logic.exportReport, path, lambda: self._saveReport(suffix, kinds))

    def _saveIn(self, title: str, export: Callable[..., Job], earlier: str | None = None) -> None:
        """`earlier` names a file that shows the folder to hold such an export already."""
        chosen = dialogs.askForFolder(title)
        if chosen and (earlier is None or _mayReplace(Path(chosen, earlier))):
            self._save(export, Path(chosen), lambda: self._saveIn(title, export, earlier))

    def _save(self, export: Callable[..., Job], path: Path, chooseAgain: Callable[[], None]) -> None:
        volume = self.volume

        def saved(job: Job) -> None:
            stillChosen = volume is self.volume
            if stillChosen and isinstance(job.error, WorkInTheWayError):
                if dialogs.confirm(job.error, _("Choose another place now?")):
                    chooseAgain()
            elif stillChosen and isinstance(job.error, DicomFilesNeeded):
                if source := _askForSource(job.error):
                    self._save(partial(export, source=source), path, chooseAgain)
            else:
                job.result()
                showText(self.ui.exportLabel, _("Saved: {name}").format(name=path.name))

        self._start(_("Saving"), partial(export, volume, path), saved)

    def _start(self, title: str, call: Callable[..., Job], onDone: Callable[[Job], None]) -> None:
        showText(self.ui.exportLabel)
        self.panel.start(title, call, onDone)


def _askForSource(reason: Exception) -> str:
    if not dialogs.confirm(reason, _("Choose that folder now?")):
        return ""
    return dialogs.askForFolder(_("Folder with the CT's DICOM files"))


def _mayReplace(path: Path) -> bool:
    question = _("{path} exists. Replace that export, if nobody has changed it since?").format(path=path)
    return not path.exists() or dialogs.confirm(question)
