"""The nodule table, the selected nodule's planes and sizes, and the guideline."""

from typing import Any

import qt
from slicer.i18n import tr as _

from lungtexture.export import nodule_wording
from lungtexture.nodules import fleischner, guidelines
from lungtexture.nodules.classes import TEXTURES
from lungtexture.nodules.result import REJECTED, REPEATED
from LungTextureCADLib.jobs import Job
from LungTextureCADLib.panel.section import Section, fillTable, pixmapOf, showText
from LungTextureCADLib.scene.noduleRecords import Nodule

GUIDELINES = (None, *guidelines.GUIDELINE_TITLES)
RISKS = (None, *fleischner.RISKS)
VISIBLE_ROWS = 5
PLANE_PIXELS = 112


class NoduleSection(Section):
    def setUp(self) -> None:
        ui = self.ui
        self.on(ui.noduleTable, "itemSelectionChanged()", self._onSelect)
        self.on(ui.noduleTable, "cellClicked(int,int)", self._onSelect)  # The selected row jumps back, too.
        self.onClick(ui.deleteNoduleButton, self._onDelete)
        self.onChoice(ui.guidelineBox, [_("No guideline"), *guidelines.GUIDELINE_TITLES.values()], self._onGuideline)
        self.onChoice(ui.riskBox, [_("Patient's risk?"), _("Low risk"), _("High risk")], self._onGuideline)
        self._pictured: tuple[Any, ...] = ()

    def refresh(self) -> None:
        ui = self.ui
        volume = self.volume
        nodules = self.logic.nodules(volume) if volume else []
        selected = self.logic.selectedNodule(volume) if volume else None
        showText(ui.noduleHint, "" if nodules else _("Press Mark nodule, then click a nodule in any slice view."))
        ui.noduleResults.visible = bool(volume)
        ui.noduleTable.visible = ui.noduleButtons.visible = bool(nodules)
        headers = ["", _("Type"), _("mm"), *(texture.name.capitalize() for texture in TEXTURES)]
        fillTable(ui.noduleTable, headers, [_row(nodule) for nodule in nodules], stretched=1, most=VISIBLE_ROWS)
        if selected:
            ui.noduleTable.selectRow([nodule.name for nodule in nodules].index(selected.name))
        else:
            ui.noduleTable.clearSelection()
        self.disable(None if selected else _("Select a nodule in the table."), ui.deleteNoduleButton)
        self._showDetails(selected if selected and not selected.outdated else None)
        if volume:
            self._showGuideline(selected)

    def _showDetails(self, nodule: Nodule | None) -> None:
        ui = self.ui
        formOpen = ui.correctButton.checked or ui.scanMarkButton.checked
        ui.planeRow.visible = nodule is not None and not formOpen
        showText(ui.noduleLabel, *(_details(nodule) if nodule else ()))
        pictured = (self.volume, nodule.name, nodule.findings.centre, nodule.measuredMask) if nodule else ()
        if pictured != self._pictured:
            self._pictured = pictured
            for label in (ui.axialPlane, ui.coronalPlane, ui.sagittalPlane):
                label.clear()
            if nodule:
                self.logic.nodulePlanes(self.volume, nodule.name, lambda job: self._showPlanes(job, pictured))

    def _showPlanes(self, job: Job, pictured: tuple[Any, ...]) -> None:
        if pictured == self._pictured and not job.error:
            for name, pixels in job.result().items():
                pixmap = pixmapOf(pixels).scaledToWidth(PLANE_PIXELS, qt.Qt.SmoothTransformation)
                getattr(self.ui, f"{name}Plane").setPixmap(pixmap)

    def _showGuideline(self, selected: Nodule | None) -> None:
        ui = self.ui
        choice = self.logic.guideline(self.volume)
        ui.guidelineBox.currentIndex = GUIDELINES.index(choice.guideline)
        ui.riskBox.currentIndex = RISKS.index(choice.risk)
        ui.riskBox.visible = choice.guideline == guidelines.FLEISCHNER
        suggestions = self.logic.suggestions(self.volume)
        overall = self.logic.overallSuggestion(self.volume)
        lines = [f"{name}: {given.text}" for name, given in suggestions.items() if selected and name == selected.name]
        if overall and (len(suggestions) > 1 or not lines or overall not in suggestions.values()):
            lines.append(_("Whole scan: {suggestion}").format(suggestion=overall.text))
        showText(ui.suggestionLabel, *lines)
        showText(ui.scopeLabel, nodule_wording.guideline_text(choice))
        risk = self.logic.brockRisks(self.volume).get(selected.name) if selected else None
        showText(ui.brockLabel, risk.text if risk else "")

    def _onSelect(self) -> None:
        row = self.ui.noduleTable.currentRow()
        nodules = self.logic.nodules(self.volume)
        if 0 <= row < len(nodules):
            self.logic.selectNodule(self.volume, nodules[row].name)

    def _onDelete(self) -> None:
        if nodule := self.logic.selectedNodule(self.volume):
            self.logic.removeNodule(self.volume, nodule.name)

    def _onGuideline(self) -> None:
        guideline = GUIDELINES[self.ui.guidelineBox.currentIndex]
        risk = RISKS[self.ui.riskBox.currentIndex]
        self.logic.setGuideline(self.volume, guideline, risk)


def _row(nodule: Nodule) -> list[str]:
    findings = nodule.findings
    if nodule.outdated or not findings.is_finding:
        states = {REJECTED: _("rejected"), REPEATED: _("marked twice")}
        state = _("out of date") if nodule.outdated else states.get(findings.status, _("no nodule"))
        return [nodule.name, state, "", *[""] * len(TEXTURES)]
    kind = nodule_wording.short_kind_text(findings)
    unsure = findings.close_call and not findings.overrides.texture
    size = "" if findings.diameter_mm is None else f"{'≥ ' if findings.gapped else ''}{findings.diameter_mm:.1f}"
    shares = ("–" if chance is None else f"{100 * chance:.0f} %" for chance in findings.assessed_probabilities)
    return [nodule.name, f"{kind} ?" if unsure else kind, size, *shares]


def _details(nodule: Nodule) -> list[str]:
    findings = nodule.findings
    if findings.status == REJECTED:
        return [_("{name} is rejected: it stays listed, and is no finding.").format(name=nodule.name)]
    if not findings.is_nodule:
        return [_("The model sees no nodule here. Drag the point onto one, or force or reject it below.")]
    headline = f"{nodule.name}: {nodule_wording.short_kind_text(findings)}, {nodule_wording.size_text(findings)}"
    if findings.sizes:
        headline += _(", mean {density:.0f} HU").format(density=findings.sizes.mean_hu)
    notes = [*findings.remarks, *nodule_wording.nodule_overrides(findings)]
    return [headline, *(f"• {note}" for note in notes)]
