"""Many scans at once, outside the scene."""

import math
from functools import partial
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from lungtexture.errors import Cancelled, LungTextureError
from LungTextureCADLib import database
from LungTextureCADLib.jobs import Job
from LungTextureCADLib.panel import dialogs
from LungTextureCADLib.panel.cohort import CohortSection
from LungTextureCADLib.panel.core import PanelCore
from LungTextureCADLib.panel.section import Section
from LungTextureCADLib.panel.widgets import showText

MOST_LISTED = 5


class BatchSection(Section):
    def __init__(self, panel: PanelCore, cohort: CohortSection) -> None:
        super().__init__(panel)
        self._cohort = cohort

    def setUp(self) -> None:
        ui = self.ui
        self._inputs: list[str | tuple[str, ...]] = []
        self.onClick(ui.batchFilesButton, self._onAddFiles)
        self.onClick(ui.batchFolderButton, self._onAddFolder)
        self.onClick(ui.batchDatabaseButton, self._onAddDatabase)
        self.onClick(ui.batchRemoveButton, self._onRemove)
        self.onClick(ui.batchRunButton, self._onRun)
        self.on(ui.batchList, "itemSelectionChanged()")
        showText(ui.batchLabel)

    def refresh(self) -> None:
        ui = self.ui
        self.disable(self.panel.busy if self._inputs else _("Add files, folders or series first."), ui.batchRunButton)
        self.disable(None if ui.batchList.selectedItems() else _("Select inputs in the list."), ui.batchRemoveButton)

    def _add(self, label: str, given: str | tuple[str, ...]) -> None:
        if given and given not in self._inputs:
            self._inputs.append(given)
            self.ui.batchList.addItem(label)

    def _onAddFiles(self) -> None:
        for path in qt.QFileDialog.getOpenFileNames(slicer.util.mainWindow(), _("Add CT volumes")):
            self._add(path, path)

    def _onAddFolder(self) -> None:
        path = dialogs.askForFolder(_("Add a folder of scans"))
        self._add(path, path)

    def _onAddDatabase(self) -> None:
        with slicer.util.WaitCursor():
            found = database.ctSeries()
        if not found:
            raise LungTextureError(_("Slicer's DICOM database has no CT series. Import some in the DICOM module."))
        for series in found:
            self._add(series.label, series.files)

    def _onRemove(self) -> None:
        listing = self.ui.batchList
        for row in sorted(map(listing.row, listing.selectedItems()), reverse=True):
            listing.takeItem(row)
            del self._inputs[row]

    def _onRun(self) -> None:
        ui = self.ui
        if not self.panel.offerTorch():
            return
        folder = dialogs.askForFolder(_("Folder for the cohort's results"))
        if folder:
            boxes = {"report": ui.batchReportCheckBox, "dicom": ui.batchDicomCheckBox}
            extras = [extra for extra, box in boxes.items() if box.checked]
            call = partial(self.logic.batch, list(self._inputs), folder, extras, onProgress=self._onProgress)
            self.panel.start(_("Finding the scans"), call, self._onDone)

    def _onProgress(self, state: Any) -> None:
        if not state.total:
            return
        text = _("{done} of {total} scans done").format(done=state.done, total=state.total)
        if state.seconds_left is not None:
            text += _(", about {minutes} min left").format(minutes=math.ceil(state.seconds_left / 60))
        self.panel.showProgress(state.fraction, _("Running the batch"))
        showText(self.ui.batchLabel, text)

    def _onDone(self, job: Job) -> None:
        stopped = _("Stopped. Run again into the same folder to do what is missing.")
        showText(self.ui.batchLabel, stopped if isinstance(job.error, Cancelled) else "")
        outcome = job.result()
        counts = {"done": len(outcome.rows) - outcome.failed, "failed": outcome.failed, "skipped": len(outcome.skipped)}
        lines = [_("{done} done, {failed} failed, {skipped} skipped.").format(**counts)]
        if kept := sum("kept" in row for row in outcome.rows):
            lines.append(_("{kept} with a reader's work were left as they stand.").format(kept=kept))
        lines += [_("Failed: {error}").format(**row) for row in outcome.rows if row.get("error")][:MOST_LISTED]
        lines += [_("Skipped {what}: {reason}").format(**item) for item in outcome.skipped[:MOST_LISTED]]
        showText(self.ui.batchLabel, *lines)
        self._cohort.open(outcome.table.parent)
