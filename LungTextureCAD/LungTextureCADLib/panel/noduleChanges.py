"""Each nodule's change since the prior, with both pictures, and mending a match."""

from functools import partial
from typing import Any

from slicer.i18n import tr as _

from lungtexture.export import change_wording, nodule_wording
from lungtexture.follow_up.changes import NoduleChange
from LungTextureCADLib.panel.advice import scanAdvice
from LungTextureCADLib.panel.corrections import changeAnswers
from LungTextureCADLib.panel.section import Section
from LungTextureCADLib.panel.widgets import Pictures, fillTable, showAnswer, showChoices, showSelected, showText

AUTOMATIC, NO_MATCH = "automatic", ""


class NoduleChangeSection(Section):
    def setUp(self) -> None:
        ui = self.ui
        self.on(ui.changeTable, "itemSelectionChanged()", self._onSelect)
        self.on(ui.changeTable, "cellClicked(int,int)", self._onSelect)
        self.on(ui.matchBox, "currentIndexChanged(int)", self._onMatch)
        self.onClick(ui.pickMatchButton, self._onPick)
        self.onClick(ui.noduleChangesButton)
        self._words = changeAnswers(_("Measured change"))
        self.onAnswer(ui.changeWordBox, self._words, self._onWord)
        self._pictures = Pictures(ui.priorPicture, ui.currentPicture)
        self._rows: list[NoduleChange] = []
        self._partners: list[str] = []

    def refresh(self) -> None:
        ui = self.ui
        changes = self.panel.changes
        ui.noduleChanges.visible = shown = changes is not None and ui.noduleChangesButton.checked
        if ui.pickMatchButton.checked:
            if not shown:
                self.logic.cancelPlacing()
            ui.pickMatchButton.checked = shown and any(map(self.logic.isPickingPoint, self._scans))
        if changes is None:
            self._pictures.clear()
            return
        self._rows = changes.nodules
        index = changes.selected
        cells = list(map(change_wording.change_cells, self._rows))
        most = self.panel.fitter.mostRows(ui.changeTable)
        fillTable(ui.changeTable, change_wording.change_headings(), cells, stretched=1, most=most)
        showSelected(ui.changeTable, index)
        ui.changeTable.visible = bool(self._rows)
        ui.changeDetails.visible = index is not None
        showText(ui.changeHint, self._hint(index))
        showText(ui.changeAdviceLabel, scanAdvice(self.logic, self.volume))
        if index is not None:
            self._showDetails(index)

    @property
    def _scans(self) -> tuple[Any, Any]:
        return self.volume, self.logic.prior(self.volume)

    def _hint(self, index: int | None) -> str:
        if not self._rows:
            return _("Neither scan has a nodule or a proposal. One that you mark is looked for in the other.")
        if index is None:
            return _("Select a row to see the nodule in both scans.")
        return _("This is only a proposal, and no finding until it is accepted.") if self._rows[index].unread else ""

    def _showDetails(self, index: int) -> None:
        ui = self.ui
        row = self._rows[index]
        subject = self._scans, row.point, row.prior_point, row.name, row.prior_name, row.size, row.prior_size
        self._pictures.show(subject, partial(self.logic.changePictures, self.volume, index), tuple)
        showText(ui.changeLabel, change_wording.change_text(row))
        self._showPartners(row)
        nodule = next((each for each in self.logic.nodules(self.volume) if each.name == row.name), None)
        self.disable(None if nodule else _("Only for a marked nodule of this CT."), ui.changeWordBox)
        showAnswer(ui.changeWordBox, self._words, nodule.findings.overrides.change if nodule else None)

    def _showPartners(self, row: NoduleChange) -> None:
        """What the row's nodule can be in the other scan."""
        volume, prior = self._scans
        other, partner = (prior, row.prior_name) if row.name else (volume, row.name)
        sameAs = _("Is the prior's {name}, {size}") if row.name else _("Is {name}, {size}")
        choices = {
            AUTOMATIC: _("Automatic match"),
            NO_MATCH: _("Not in the prior") if row.name else _("Not in this CT"),
        }
        found = {each.name: each.findings for each in self.logic.nodules(other) if each.findings.is_finding}
        found |= {each.name: each.findings for each in self.logic.proposals(other)}
        for name, findings in found.items():
            choices[name] = sameAs.format(name=name, size=nodule_wording.diameter_text(findings))
        self._partners = list(choices)
        shown = partner if row.mended and partner in choices else AUTOMATIC
        showChoices(self.ui.matchBox, list(choices.values()), self._partners.index(shown))

    def _onSelect(self) -> None:
        if 0 <= self.ui.changeTable.currentRow() < len(self._rows):
            self.logic.cancelPlacing()
            self.logic.selectChange(self.volume, self.ui.changeTable.currentRow())

    def _onMatch(self) -> None:
        row = self._rows[self.ui.changeTable.currentRow()]
        partner = self._partners[self.ui.matchBox.currentIndex]
        if partner == AUTOMATIC:
            self.logic.unmendMatch(self.volume, row.name or None, row.prior_name or None, self.panel.whenDone())
        else:
            name, priorName = (row.name, partner) if row.name else (partner, row.prior_name)
            self.logic.mendMatch(self.volume, name or None, priorName or None, self.panel.whenDone())

    def _onPick(self) -> None:
        volume, prior = self._scans
        index = self.ui.changeTable.currentRow()
        if not self.logic.isSideBySide(volume):
            self.logic.showSideBySide(volume)
        other = prior if self._rows[index].name else volume
        self.pick(self.ui.pickMatchButton, other, partial(self.logic.mendMatchAt, volume, index))

    def _onWord(self, change: str | None) -> None:
        row = self._rows[self.ui.changeTable.currentRow()]
        self.logic.overrideNodule(self.volume, row.name, self.panel.whenDone(), change=change)
