"""What the reader says of the whole scan, and of the patient for the Brock risk."""

from functools import partial
from typing import Any

from slicer.i18n import tr as _

from lungtexture.nodules.marks import FEMALE, INFECTION, LUNGS_UNSEEN, MALE, OLDEST_YEARS, PRIOR_AWAITED, ScanMarks
from LungTextureCADLib.panel.section import Section
from LungTextureCADLib.panel.widgets import showAnswer


class ScanMarkSection(Section):
    def setUp(self) -> None:
        ui = self.ui
        incomplete = {
            None: _("Complete"),
            PRIOR_AWAITED: _("0: prior awaited"),
            LUNGS_UNSEEN: _("0: lungs not all seen"),
            INFECTION: _("0: infection likely"),
        }
        family = {None: _("Family history?"), True: _("Lung cancer in family"), False: _("None in family")}
        self._boxes: dict[str, tuple[Any, dict[Any, str]]] = {
            "incomplete": (ui.incompleteBox, incomplete),
            "sex": (ui.sexBox, {None: _("Sex?"), FEMALE: _("Female"), MALE: _("Male")}),
            "family_history": (ui.familyBox, family),
            "emphysema": (ui.emphysemaBox, {None: _("Emphysema?"), True: _("Emphysema"), False: _("No emphysema")}),
        }
        for name, (box, answers) in self._boxes.items():
            self.onAnswer(box, answers, partial(self._mark, name))
        self.onClick(ui.clearCheckBox, lambda: self._mark("clear", ui.clearCheckBox.checked))
        self.on(ui.ageBox, "valueChanged(int)", lambda: self._mark("age", ui.ageBox.value or None))
        self.on(ui.findingEdit, "textEdited(QString)", lambda: self._mark("other_finding", ui.findingEdit.text))
        self.onClick(ui.scanMarkButton, self._onOpen)
        ui.ageBox.maximum = OLDEST_YEARS
        self._shown: tuple[Any, ScanMarks] | None = None

    def refresh(self) -> None:
        ui = self.ui
        ui.scanMarkSection.visible = ui.scanMarkButton.checked
        if not self.volume:
            self._shown = None
            return
        marks = self.logic.scanMarks(self.volume)
        if (self.volume, marks) == self._shown:  # What is being typed is left alone.
            return
        self._shown = self.volume, marks
        for name, (box, answers) in self._boxes.items():
            showAnswer(box, answers, getattr(marks, name))
        ui.clearCheckBox.checked = bool(marks.clear)
        ui.ageBox.value = round(marks.age or 0)
        ui.findingEdit.text = marks.other_finding

    def _onOpen(self) -> None:
        self.ui.correctButton.checked = False

    def _mark(self, name: str, answer: Any) -> None:
        self.logic.markScan(self.volume, **{name: answer})
        self._shown = self.volume, self.logic.scanMarks(self.volume)
