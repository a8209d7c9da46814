"""What the reader adds to the report, and the findings text as it stands."""

from functools import partial
from typing import Any

from slicer.i18n import tr as _

from lungtexture.errors import Cancelled
from lungtexture.i18n import translated
from lungtexture.reading.notes import UIP_CATEGORIES, ReaderNotes
from LungTextureCADLib.jobs import Deferred, Job
from LungTextureCADLib.panel.section import Section
from LungTextureCADLib.panel.tasks import REPORT
from LungTextureCADLib.panel.widgets import showAnswer, showChoices

PREVIEW_DELAY_MS = 400


class NoteSection(Section):
    def setUp(self) -> None:
        ui = self.ui
        self._categories = {None: _("UIP category?")} | {key: translated(name) for key, name in UIP_CATEGORIES.items()}
        self.onAnswer(ui.uipBox, self._categories, lambda category: self._note(uip=category))
        self.on(ui.readerEdit, "textEdited(QString)", lambda: self._note(reader=ui.readerEdit.text))
        self.on(ui.commentEdit, "textChanged()", lambda: self._note(comment=ui.commentEdit.plainText))
        self.on(ui.keyImageBox, "activated(int)", lambda: self.logic.jumpToSlice(self.volume, self._keyImage))
        self.onClick(ui.addKeyImageButton, self._onAddKeyImage)
        self.onClick(ui.removeKeyImageButton, lambda: self.logic.removeKeyImage(self.volume, self._keyImage))
        self._shown: tuple[Any, ReaderNotes] | None = None

    def refresh(self) -> None:
        ui = self.ui
        notes = self.logic.reportNotes(self.volume) if self.volume else ReaderNotes()
        self.disable(self.panel.noVolume, ui.uipBox, ui.readerEdit, ui.commentEdit, ui.addKeyImageButton)
        self.disable(None if notes.key_images else _("The report chooses."), ui.keyImageBox, ui.removeKeyImageButton)
        if (self.volume, notes) == self._shown:  # What is being typed is left alone.
            return
        self._shown = self.volume, notes
        showAnswer(ui.uipBox, self._categories, notes.uip)
        ui.readerEdit.text = notes.reader
        ui.commentEdit.plainText = notes.comment
        images = [_("S {height:.1f} mm").format(height=height) for height in notes.key_images]
        showChoices(ui.keyImageBox, images or [_("Automatic")], max(len(images) - 1, 0))

    @property
    def _keyImage(self) -> float:
        return self.logic.keyImages(self.volume)[int(self.ui.keyImageBox.currentIndex)]

    def _onAddKeyImage(self) -> None:
        self.logic.addKeyImage(self.volume)
        message = _("The report has this slice as key image {number}.")
        self.panel.showStatus(message.format(number=len(self.logic.keyImages(self.volume))))

    def _note(self, **changes: Any) -> None:
        self.logic.setReportNotes(self.volume, **changes)
        self._shown = self.volume, self.logic.reportNotes(self.volume)


class PreviewSection(Section):
    """The text is written only while its tab is open. It is greyed from a change until it has caught up."""

    def setUp(self) -> None:
        self._writing = Deferred(self._write, PREVIEW_DELAY_MS)
        self._subject: tuple[Any, ...] | None = None

    def refresh(self) -> None:
        preview = self.ui.findingsPreview
        if not (self.panel.shows(REPORT) and self.volume and self.logic.hasResults(self.volume)):
            self._subject = None
            preview.clear()
        elif (subject := self._content()) != self._subject:
            if self._subject and self._subject[0] is not self.volume:
                preview.clear()
            self._subject = subject
            preview.enabled = False
            self._writing.request()

    def close(self) -> None:
        self._writing.close()
        self._subject = None

    def _content(self) -> tuple[Any, ...]:
        logic = self.logic
        parts = logic.figures, logic.nodules, logic.proposals, logic.searchNotes, logic.comparison
        said = logic.guideline, logic.scanMarks, logic.reportNotes
        return self.volume, *(part(self.volume) for part in (*parts, *said))

    def _write(self) -> None:
        if self._subject and self.panel.busy:
            self._writing.request()
        elif self._subject and self._subject[0] is self.volume:
            self.logic.findingsText(self.volume, partial(self._show, self._subject))

    def _show(self, subject: tuple[Any, ...], job: Job) -> None:
        if subject is self._subject and not isinstance(job.error, Cancelled):
            self.ui.findingsPreview.plainText = str(job.error) if job.error else job.result()
            self.ui.findingsPreview.enabled = True
