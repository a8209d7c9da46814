"""Choosing a prior, and comparing with it."""

from functools import partial
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from lungtexture.export.prose import joined
from lungtexture.follow_up.checks import LONGEST_DAYS
from LungTextureCADLib.jobs import Job
from LungTextureCADLib.logic import DaysNeeded, SeveralSeries, WordNeeded
from LungTextureCADLib.panel import dialogs
from LungTextureCADLib.panel.section import Section
from LungTextureCADLib.panel.tasks import COMPARE
from LungTextureCADLib.panel.widgets import showChoices, showText

Choice = tuple[str, Any]
"""A prior's name in the list, and that prior as `compare` takes it."""


class PriorSection(Section):
    """The days and the saved reading belong to one pair of scans, and go when either is another."""

    def setUp(self) -> None:
        ui = self.ui
        self.on(
            ui.priorBox, "currentIndexChanged(int)", lambda: self._choose(self._choices[ui.priorBox.currentIndex][1])
        )
        self.onClick(ui.priorFileButton, lambda: self._choosePath(dialogs.askForVolume(_("The prior CT"))))
        self.onClick(
            ui.priorFolderButton, lambda: self._choosePath(dialogs.askForFolder(_("The prior's DICOM folder")))
        )
        self.onClick(ui.priorResultsButton, self._onResults)
        self.onClick(ui.compareButton, self._onCompare)
        self.onClick(ui.removeComparisonButton, lambda: self.logic.removeComparison(self.volume))
        self.onClick(ui.sideBySideButton, lambda: self.logic.showSideBySide(self.volume, ui.sideBySideButton.checked))
        self.onClick(ui.priorButton)
        ui.daysBox.maximum = LONGEST_DAYS
        self._choices: list[Choice] = []
        self._studies: list[Choice] = []
        self._studiesOf: Any = None
        self._chosenFor: Any = None
        self._choose(None)

    def refresh(self) -> None:
        ui = self.ui
        volume = self.volume
        if volume is not self._chosenFor:
            self._chosenFor = volume
            self._choose(None)
        if not self.panel.shows(COMPARE):
            self._studiesOf = None
            return
        changes = self.panel.changes
        prior = self.logic.prior(volume) if volume else None
        ui.comparisonRow.visible = changes is not None
        ui.priorSection.visible = bool(volume) and (changes is None or ui.priorButton.checked)
        ui.removeComparisonButton.visible = prior is not None
        ui.sideBySideButton.checked = changes is not None and self.logic.isSideBySide(volume)
        ui.priorResultsButton.checked = bool(self._results)
        if volume:
            self._showChoices(prior)
        unchosen = None if self._chosen else _("Choose a prior first.")
        self.disable(unchosen, ui.priorResultsButton, ui.daysBox)
        self.disable(unchosen or self.panel.busy, ui.compareButton)
        showText(ui.comparisonLabel, self._question or (changes.heading if changes else self._hint(prior)))

    def _hint(self, prior: Any) -> str:
        if self.panel.busy:
            return ""
        if prior:
            return _("One of the scans has changed since the comparison. Compare again, or remove it.")
        return joined(
            [
                _("Choose the newer scan as the CT above, and the earlier one here."),
                _("Without a prior, you can call a nodule new or growing under Nodules, Correct…"),
            ]
        )

    def _showChoices(self, prior: Any) -> None:
        volumes = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
        loaded = [(node.GetName(), node) for node in volumes if _isListed(node) and node is not self.volume]
        path = [(self._chosen.name, self._chosen)] if isinstance(self._chosen, Path) else []
        self._choices = [(_("Choose a prior…"), None), *path, *loaded, *self._databaseStudies()]
        priors = [each for _name, each in self._choices]
        if self._chosen is None or self._chosen not in priors:
            self._choose(prior if prior in priors else None)
        showChoices(self.ui.priorBox, [name for name, _prior in self._choices], priors.index(self._chosen))

    def _databaseStudies(self) -> list[Choice]:
        """Asked for once while the tab is open, and again when the CT has been prepared, which tells its patient."""
        subject = self.volume, bool(self.logic.qualityLine(self.volume))
        if subject != self._studiesOf:
            self._studiesOf = subject
            name = _("{series}, in the database")
            self._studies = [(name.format(series=each.title), each) for each in self.logic.priorCandidates(self.volume)]
        return self._studies

    def _choose(self, prior: Any) -> None:
        self._chosen = prior
        self._results = ""
        self._question = ""
        self.ui.daysBox.value = 0

    def _choosePath(self, path: str) -> None:
        if path:
            self._choose(Path(path))

    def _onResults(self) -> None:
        self._results = "" if self._results else dialogs.askForFolder(_("The folder with the prior's saved reading"))

    def _onCompare(self) -> None:
        if self.panel.offerTorch():
            self._compare(self.volume)

    def _compare(self, volume: Any, series: int | None = None, confirmed: bool = False) -> None:
        def compared(job: Job) -> None:
            if volume is not self.volume:
                job.result()
            elif isinstance(job.error, SeveralSeries):
                if number := dialogs.askForSeries(job.error.labels):
                    self._compare(volume, number)
            elif isinstance(job.error, DaysNeeded):
                self._loaded(job.error.prior)
                self._question = _("{reason} Then press Compare again.").format(reason=job.error)
                self.ui.daysBox.setFocus()
                self.ui.daysBox.selectAll()
            elif isinstance(job.error, WordNeeded):
                self._loaded(job.error.prior)
                if dialogs.confirmAgainstDoubt(job.error, _("Compare them all the same?")):
                    self._compare(volume, confirmed=True)
            else:
                job.result()
                self._loaded(self.logic.prior(volume))
                self.ui.priorButton.checked = False
                self.logic.showSideBySide(volume)
                changes = self.logic.comparison(volume)
                if changes and changes.selected is not None:
                    self.logic.selectChange(volume, changes.selected)

        self._question = ""
        answers = series, self._results or None, self.ui.daysBox.value or None, confirmed
        call = partial(self.logic.compare, volume, self._chosen, *answers, self.panel.showProgress)
        self.panel.start(_("Comparing"), call, compared)

    def _loaded(self, node: Any) -> None:
        """The prior is in the scene now, with its saved reading."""
        self._chosen = node
        self._results = ""


def _isListed(node: Any) -> bool:
    """As in the CT's selector."""
    return bool(node.GetClassName() == "vtkMRMLScalarVolumeNode" and not node.GetHideFromEditors())
