"""The reader's overrides of the selected nodule."""

from dataclasses import replace
from functools import partial
from typing import Any

from slicer.i18n import tr as _

from lungtexture.anatomy.regions import LOBES
from lungtexture.i18n import translated
from lungtexture.nodules import course, marks
from lungtexture.nodules.classes import PART_SOLID, TEXTURE_NAMES
from lungtexture.nodules.result import REJECTED, NoduleFindings
from LungTextureCADLib.panel.section import Section
from LungTextureCADLib.panel.widgets import showAnswer
from LungTextureCADLib.scene.noduleRecords import Nodule


def changeAnswers(unsaid: str) -> dict[str | None, str]:
    """The reader's words for a nodule's change."""
    return {
        None: unsaid,
        course.NEW: _("New"),
        course.GROWING: _("Growing"),
        course.SLOWLY_GROWING: _("Slowly growing"),
        course.STABLE: _("Stable"),
        course.SMALLER: _("Smaller"),
    }


class CorrectionSection(Section):
    def setUp(self) -> None:
        ui = self.ui
        self._boxes = self._choices()
        for name, (box, answers) in self._boxes.items():
            self.onAnswer(box, answers, partial(self._answer, name))
        self.on(ui.sizeBox, "valueChanged(double)", lambda: self._override(diameter_mm=ui.sizeBox.value or None))
        self.on(ui.solidBox, "valueChanged(double)", lambda: self._override(solid_diameter_mm=ui.solidBox.value))
        self.on(ui.monthsBox, "valueChanged(double)", lambda: self._override(change_months=ui.monthsBox.value or None))
        self.onClick(ui.measuredButton, lambda: self._override(diameter_mm=None, solid_diameter_mm=None))
        self.onClick(ui.juxtapleuralCheckBox, lambda: self._override(juxtapleural=ui.juxtapleuralCheckBox.checked))
        self.onClick(ui.suspiciousCheckBox, lambda: self._override(suspicious=ui.suspiciousCheckBox.checked))
        self.onClick(ui.forceCheckBox, lambda: self._override(forced=ui.forceCheckBox.checked))
        self.onClick(ui.rejectCheckBox, self._onReject)
        self.onClick(ui.editOutlineButton, self._onEditOutline)
        ui.sizeBox.maximum = ui.solidBox.maximum = marks.LARGEST_SIZE_MM
        ui.monthsBox.maximum = marks.LONGEST_MONTHS
        self.onClick(ui.correctButton, self._onCorrect)
        self._shown: NoduleFindings | None = None

    def refresh(self) -> None:
        ui = self.ui
        nodule = self.logic.selectedNodule(self.volume) if self.volume else None
        findings = nodule.findings if isinstance(nodule, Nodule) and not nodule.outdated else None
        self.disable(None if findings else _("Select a nodule in the table."), ui.correctButton)
        if findings and findings != self._shown:  # A size that is being typed is left alone.
            self._show(findings)
        self._shown = findings
        ui.correctionSection.visible = findings is not None and ui.correctButton.checked

    def _onCorrect(self) -> None:
        self.ui.scanMarkButton.checked = False

    def _choices(self) -> dict[str, tuple[Any, dict[Any, str]]]:
        """For each override that is chosen from a list, its box, and the words for each answer."""
        ui = self.ui
        cysts = {
            None: _("Cyst?"),
            marks.THIN_WALLED: _("Thin-walled cyst"),
            marks.THICK_WALLED: _("Thick-walled cyst"),
            marks.MULTILOCULAR: _("Multilocular cyst"),
        }
        airways = {
            None: _("In an airway?"),
            marks.SUBSEGMENTAL: _("Subsegmental"),
            marks.SEGMENTAL: _("Segmental or larger"),
        }
        margins = {None: _("Spiculated?"), True: _("Spiculated"), False: _("Not spiculated")}
        return {
            "texture": (ui.typeBox, {None: _("Automatic type")} | {name: translated(name) for name in TEXTURE_NAMES}),
            "benign": (ui.benignBox, {None: _("Calcium or fat?"), True: _("Benign pattern"), False: _("Not benign")}),
            "cyst": (ui.cystBox, cysts),
            "airway": (ui.airwayBox, airways),
            "spiculated": (ui.spiculationBox, margins),
            "lobe": (ui.lobeBox, {None: _("Automatic lobe")} | {lobe.key: translated(lobe.name) for lobe in LOBES}),
            "change": (ui.changeBox, changeAnswers(_("New or growing?"))),
        }

    def _show(self, findings: NoduleFindings) -> None:
        ui = self.ui
        given = findings.overrides
        for name, (box, answers) in self._boxes.items():
            showAnswer(box, answers, getattr(given, name))
        ui.sizeBox.value = findings.diameter_mm or 0.0
        ui.solidBox.value = findings.solid_diameter_mm or 0.0
        ui.monthsBox.value = given.change_months or 0.0
        ui.juxtapleuralCheckBox.checked = bool(given.juxtapleural)
        ui.suspiciousCheckBox.checked = bool(given.suspicious)
        ui.forceCheckBox.checked = findings.forced
        ui.rejectCheckBox.checked = findings.status == REJECTED
        self._enable(findings)
        if findings.turned_down or (findings.calcified and given.benign is None):
            ui.correctButton.checked = True
            self._onCorrect()

    def _enable(self, findings: NoduleFindings) -> None:
        ui = self.ui
        given = findings.overrides
        absent = None if findings.is_nodule else _("The model sees no nodule here. Force one first.")
        self.disable(absent, ui.sizeBox, ui.benignBox, ui.spiculationBox, ui.lobeBox, ui.changeBox)
        self.disable(absent, ui.juxtapleuralCheckBox, ui.suspiciousCheckBox)
        if findings.is_nodule and not findings.forced:
            self.disable(_("The model sees this nodule itself."), ui.forceCheckBox)
        else:
            described = replace(given, forced=False).forces
            self.disable(_("What you have said of it forces it.") if described else None, ui.forceCheckBox)
        self.disable(
            None if self.logic.noduleSegmentation(self.volume) and not absent else _("There is no outline."),
            ui.editOutlineButton,
        )
        self.disable(None if findings.texture == PART_SOLID else _("Only a part-solid nodule has one."), ui.solidBox)
        self.disable(None if given.change else _("Say first how it has changed."), ui.monthsBox)
        typed = given.diameter_mm is not None or given.solid_diameter_mm is not None
        self.disable(None if typed else _("These are the measured sizes."), ui.measuredButton)

    def _answer(self, name: str, answer: Any) -> None:
        """An answer takes back what would outweigh it, or would be left with nothing to refer to."""
        changes = {name: answer}
        if (name, answer) in (("benign", True), ("cyst", marks.THIN_WALLED)):
            changes["suspicious"] = False
        if (name, answer) == ("change", None):
            changes["change_months"] = None
        if name == "lobe":
            changes["upper_lobe"] = None
        self._override(**changes)

    def _override(self, **changes: Any) -> None:
        if nodule := self.logic.selectedNodule(self.volume):
            self._shown = None
            self.logic.overrideNodule(self.volume, nodule.name, self.panel.whenDone(), **changes)

    def _onReject(self) -> None:
        if nodule := self.logic.selectedNodule(self.volume):
            self.logic.rejectNodule(self.volume, nodule.name, self.ui.rejectCheckBox.checked)

    def _onEditOutline(self) -> None:
        if nodule := self.logic.selectedNodule(self.volume):
            self.logic.selectNodule(self.volume, nodule.name)
            self.panel.editSegments(self.logic.noduleSegmentation(self.volume), nodule.name)
