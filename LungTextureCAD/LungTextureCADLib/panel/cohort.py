"""A batch's results, scan by scan."""

from functools import partial
from pathlib import Path

import qt
from slicer.i18n import tr as _

from lungtexture.batch.cohort import PAGE_FILE
from LungTextureCADLib.jobs import Job
from LungTextureCADLib.panel import dialogs
from LungTextureCADLib.panel.section import Section
from LungTextureCADLib.panel.tasks import PATTERNS
from LungTextureCADLib.panel.widgets import fillTable

VISIBLE_ROWS = 6


class CohortSection(Section):
    def setUp(self) -> None:
        ui = self.ui
        self.onClick(ui.cohortFolderButton, self._onChoose)
        self.onClick(ui.cohortPageButton, lambda: qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(self._page))))
        self.onClick(ui.cohortOpenButton, self._onOpen)
        self.on(ui.cohortTable, "cellDoubleClicked(int,int)", lambda: ui.cohortOpenButton.click())
        self.on(ui.cohortTable, "itemSelectionChanged()")
        self._folder = Path()
        self._rows: list[dict[str, str]] = []
        self._page: Path | None = None

    def refresh(self) -> None:
        ui = self.ui
        ui.cohortTable.visible = bool(self._rows)
        self.disable(self.panel.busy, ui.cohortFolderButton)
        self.disable(None if self._page else _("Run a batch, or open a cohort."), ui.cohortPageButton)
        self.disable(self.panel.busy if ui.cohortTable.selectedItems() else _("Select a scan."), ui.cohortOpenButton)

    def open(self, folder: Path) -> None:
        self.panel.start(_("Reading the cohort"), partial(self.logic.cohortRows, folder), partial(self._list, folder))

    def _list(self, folder: Path, job: Job) -> None:
        self._rows = job.result()
        self._folder = folder
        self._page = folder / PAGE_FILE if (folder / PAGE_FILE).is_file() else None
        headers = [_("Scan"), _("Abnormal %"), _("ILD %"), _("Proposals")]
        self.ui.cohortTable.clearSelection()
        fillTable(self.ui.cohortTable, headers, list(map(_cells, self._rows)), stretched=0, most=VISIBLE_ROWS)

    def _onChoose(self) -> None:
        if folder := dialogs.askForFolder(_("The folder with a cohort's results")):
            self.open(Path(folder))

    def _onOpen(self) -> None:
        def opened(job: Job) -> None:
            self.ui.ctSelector.setCurrentNode(job.result())
            self.panel.tasks.open(PATTERNS)

        row = self._rows[self.ui.cohortTable.currentRow()]
        self.panel.start(_("Opening the scan"), partial(self.logic.openCohortRow, self._folder, row), opened)


def _cells(row: dict[str, str]) -> list[str]:
    if row["status"].lower() != "ok":
        return [Path(row["input"]).name, _("failed"), "", ""]
    return [
        row["output"],
        *map(_share, (row.get("abnormal_percent"), row.get("ild_percent"))),
        row.get("proposals", ""),
    ]


def _share(cell: str | None) -> str:
    """A cell may hold words, such as that it was not assessed."""
    try:
        return f"{float(cell or ''):.1f}"
    except ValueError:
        return cell or ""
