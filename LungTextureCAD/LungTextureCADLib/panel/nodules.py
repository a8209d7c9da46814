"""The table of nodules and proposals, the verdicts on proposals, and the selected one's planes and sizes."""

from functools import partial
from operator import itemgetter

from slicer.i18n import tr as _

from lungtexture.anatomy.regions import Location
from lungtexture.export import nodule_wording
from lungtexture.export.prose import capitalised, joined, sentence
from lungtexture.nodules.result import REJECTED, REPEATED, UNREAD
from lungtexture.nodules.suggestion import Suggestion
from LungTextureCADLib.panel.section import Section
from LungTextureCADLib.panel.tasks import NODULES
from LungTextureCADLib.panel.widgets import Pictures, fillTable, showSelected, showText
from LungTextureCADLib.scene.noduleRecords import Nodule
from LungTextureCADLib.scene.proposals import Proposal


class NoduleSection(Section):
    def setUp(self) -> None:
        ui = self.ui
        self.on(ui.noduleTable, "itemSelectionChanged()", self._onSelect)
        self.on(ui.noduleTable, "cellClicked(int,int)", self._onSelect)  # The selected row jumps back, too.
        self.on(self.panel.tasks.bar, "tabBarClicked(int)", self._onTabClicked)
        self.onClick(ui.acceptButton, lambda: self.logic.acceptProposal(self.volume, None, self.panel.whenDone()))
        self.onClick(ui.rejectButton, lambda: self.logic.rejectProposal(self.volume))
        self.onClick(ui.nextProposalButton, self._onNextProposal)
        self.onClick(ui.deleteNoduleButton, self._onDelete)
        self._planes = Pictures(ui.axialPlane, ui.coronalPlane, ui.sagittalPlane)
        self._names: list[str] = []

    def refresh(self) -> None:
        ui = self.ui
        logic = self.logic
        volume = self.volume
        unread = logic.proposals(volume) if volume else []
        listed: list[Nodule | Proposal] = []
        if volume:
            listed = [*logic.nodules(volume), *unread, *logic.rejectedProposals(volume)]
        selected = logic.selectedNodule(volume) if volume else None
        locations = logic.noduleLocations(volume) if volume else {}
        formOpen = not (ui.correctionSection.isHidden() and ui.scanMarkSection.isHidden())
        self.panel.tasks.setWaiting(NODULES, len(unread))
        showText(ui.noduleHint, self._hint(bool(listed)))
        ui.noduleResults.visible = bool(volume)
        ui.noduleTable.visible = ui.noduleButtons.visible = bool(listed)
        self._showTable(listed, locations)
        showSelected(ui.noduleTable, self._names.index(selected.name) if selected else None)
        self._showButtons(selected, bool(unread))
        if selected and not selected.outdated:
            self._showDetails(selected, locations[selected.name], formOpen)
        else:
            ui.planeRow.visible = False
            self._planes.clear()
            showText(ui.noduleLabel)

    def _hint(self, anyListed: bool) -> str:
        """The tab and the table tell what is unread, so of the search's notes only its limits are then needed."""
        volume = self.volume
        howTo = "" if anyListed else _("Press Mark nodule, then click a nodule in any slice view.")
        if not (volume and self.logic.wasSearched(volume)):
            return joined([howTo, "" if self.panel.busy else _("Analyze lungs searches for nodules.")])
        state, *limits = self.logic.searchNotes(volume)
        return joined(["" if self.logic.proposals(volume) else state, *limits, howTo])

    def _showTable(self, listed: list[Nodule | Proposal], locations: dict[str, Location]) -> None:
        suggestions = self.logic.suggestions(self.volume) if listed else {}
        self._names = [each.name for each in listed]
        rows = [_row(each, locations[each.name], suggestions.get(each.name)) for each in listed]
        most = self.panel.fitter.mostRows(self.ui.noduleTable)
        fillTable(self.ui.noduleTable, ["", _("Type"), _("mm"), _("Lobe"), _("Status")], rows, stretched=1, most=most)

    def _showButtons(self, selected: Nodule | Proposal | None, anyUnread: bool) -> None:
        ui = self.ui
        verdicts, edits = (ui.acceptButton, ui.rejectButton), (ui.correctButton, ui.deleteNoduleButton)
        shown, hidden = (verdicts, edits) if isinstance(selected, Proposal) else (edits, verdicts)
        for button in (*hidden, *shown):  # With all of them for a moment, Slicer would widen the panel for good.
            button.visible = button in shown
        rejected = selected is not None and selected.findings.status == REJECTED
        self.disable(_("It is rejected already.") if rejected else None, ui.rejectButton)
        self.disable(None if selected else _("Select a nodule in the table."), ui.deleteNoduleButton)
        ui.nextProposalButton.visible = ui.nextProposalButton.enabled = anyUnread

    def _showDetails(self, selected: Nodule | Proposal, location: Location, formOpen: bool) -> None:
        """An open form takes the place of the planes."""
        volume = self.volume
        self.ui.planeRow.visible = not formOpen
        outline = selected.measuredMask if isinstance(selected, Nodule) else None
        subject = volume, selected.name, selected.findings.centre, outline
        ask = partial(self.logic.nodulePlanes, volume, selected.name)
        self._planes.show(subject, ask, itemgetter("axial", "coronal", "sagittal"))
        place = nodule_wording.place_text(location, self.logic.noduleImages(volume)[selected.name])
        showText(self.ui.noduleLabel, *_details(selected, place))

    def _onSelect(self) -> None:
        row = self.ui.noduleTable.currentRow()
        if 0 <= row < len(self._names):
            self.logic.selectNodule(self.volume, self._names[row])

    def _onTabClicked(self) -> None:
        """Qt tells of the click before it turns the page."""
        self.panel.soon(self._offerFirstProposal)

    def _offerFirstProposal(self) -> None:
        if self.panel.tasks.current == NODULES and self.volume and not self.logic.selectedNodule(self.volume):
            self.logic.selectNextProposal(self.volume)

    def _onNextProposal(self) -> None:
        self.panel.tasks.open(NODULES)
        self.logic.selectNextProposal(self.volume)

    def _onDelete(self) -> None:
        if nodule := self.logic.selectedNodule(self.volume):
            self.logic.removeNodule(self.volume, nodule.name)


def _row(nodule: Nodule | Proposal, location: Location, suggestion: Suggestion | None) -> list[str]:
    findings = nodule.findings
    if nodule.outdated or not (findings.is_finding or findings.status == UNREAD):
        states = {REJECTED: _("rejected"), REPEATED: _("marked twice")}
        state = _("out of date") if nodule.outdated else states.get(findings.status, _("no nodule"))
        return [nodule.name, state, "", "", ""]
    kind = nodule_wording.short_kind_text(findings)
    unsure = findings.close_call and not findings.overrides.texture
    bound = "≥ " if findings.size_is_lower_bound else ""
    size = "" if findings.diameter_mm is None else f"{bound}{findings.diameter_mm:.1f}"
    status = _("unread") if findings.status == UNREAD else _("finding")
    if suggestion and suggestion.category:
        status = _("category {category}").format(category=suggestion.category)
    return [nodule.name, f"{kind} ?" if unsure else kind, size, nodule_wording.short_place_text(location), status]


def _details(nodule: Nodule | Proposal, place: str) -> list[str]:
    findings = nodule.findings
    if findings.status == REJECTED:
        return [_("{name} is rejected: it stays listed, and is no finding.").format(name=nodule.name)]
    if not findings.is_nodule:
        return [_("The model sees no nodule here. Drag the point onto one, or force or reject it.")]
    headline = f"{nodule.name}: {nodule_wording.short_kind_text(findings)}, {nodule_wording.size_text(findings)}"
    if findings.sizes:
        headline += _(", mean {density:.0f} HU").format(density=findings.sizes.mean_hu)
    notes = joined([*findings.remarks, *nodule_wording.nodule_overrides(findings)], "; ")
    probabilities = capitalised(nodule_wording.probabilities_text(findings))
    return [joined([sentence(headline), sentence(place)]), joined([sentence(probabilities), sentence(notes)])]
