"""What the panel offers its sections: the chosen CT, the one long job at a time, and messages."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from lungtexture.errors import Cancelled, LungTextureError
from LungTextureCADLib.calls.followUp import Changes
from LungTextureCADLib.jobs import Deferred, Job
from LungTextureCADLib.logic import Logic
from LungTextureCADLib.panel.fitting import Fitter
from LungTextureCADLib.panel.tasks import Tasks

PROGRESS_STEPS = 1000
STATUS_MS = 4000


class PanelCore(ABC):
    """`volume` is the chosen CT, or None with the reason in `noVolume`.

    `changes` is its comparison as of the last refresh, and None while that tab is closed.
    """

    def __init__(self, ui: Any, logic: Logic) -> None:
        self.ui = ui
        self.logic = logic
        self.tasks = Tasks(ui)
        self.fitter = Fitter(ui)
        self.refreshing = False
        self.entered = False
        self.job: Job | None = None
        self.changes: Changes | None = None
        self._errors: list[str] = []
        self._refresh = Deferred(self.refresh)
        self._showErrors = Deferred(self._displayErrors)
        self.requestRefresh = self._refresh.request
        ui.cancelButton.connect("clicked()", self._cancel)

    @abstractmethod
    def refresh(self) -> None:
        """Show the scene's state in every section."""

    @abstractmethod
    def offerTorch(self) -> bool:
        """Whether torch is there, after offering to install it if it was not."""

    @property
    def volume(self) -> Any:
        return None if self.noVolume else self.ui.ctSelector.currentNode()

    @property
    def noVolume(self) -> str | None:
        try:
            self.logic.workspace.reading(self.ui.ctSelector.currentNode())
        except LungTextureError as error:
            return str(error)
        return None

    @property
    def busy(self) -> str | None:
        """Why no other long job can start now."""
        return _("Wait for the work in progress, or cancel it.") if self.job else None

    def shows(self, task: str) -> bool:
        return self.entered and self.tasks.current == task

    def soon(self, action: Callable[[], Any]) -> None:
        """Attempt it from the event loop."""
        qt.QTimer.singleShot(0, lambda: self.attempt(action))

    def attempt(self, action: Callable[[], Any]) -> None:
        try:
            action()
        except Cancelled:
            pass
        except LungTextureError as error:
            self.showError(error)
        self.requestRefresh()

    def whenDone(self, onResult: Callable[[Any], Any] = lambda _result: None) -> Callable[[Job], None]:
        """An `onDone` for the logic that shows errors."""
        return lambda job: self.attempt(lambda: onResult(job.result()))

    def start(self, title: str, call: Callable[..., Job], onDone: Callable[[Job], Any] = Job.result) -> None:
        """Run a long job with a progress bar and Cancel. `call` takes `onDone`."""

        def finished(job: Job) -> None:
            self.job = None
            self.soon(lambda: onDone(job))  # Handlers may open dialogs, which must not hold up the worker's replies.
            self.requestRefresh()

        self.showProgress(None, title)
        job = call(onDone=finished)
        self.job = None if job.done else job
        self.refresh()

    def showProgress(self, fraction: float | None, text: str | None = None) -> None:
        self.ui.progressBar.maximum = 0 if fraction is None else PROGRESS_STEPS
        self.ui.progressBar.value = round(PROGRESS_STEPS * (fraction or 0))
        if text:
            self.ui.progressLabel.text = text

    def showStatus(self, text: str) -> None:
        """For what a key has done on a tab that may be closed."""
        slicer.util.showStatusMessage(text, STATUS_MS)

    def showError(self, error: Exception) -> None:
        if not isinstance(error, LungTextureError):
            logging.error("LungTextureCAD failed", exc_info=error)
        if str(error) not in self._errors:
            self._errors.append(str(error))
            self._showErrors.request()

    def editSegments(self, segmentation: Any, segmentId: str) -> None:
        """Open Segment Editor on one of the CT's segmentations."""
        volume = self.volume
        segmentation.SetDisplayVisibility(True)
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setSegmentationNode(segmentation)
        editor.setSourceVolumeNode(volume)
        editor.setCurrentSegmentID(segmentId)

    def _displayErrors(self) -> None:
        text = "\n\n".join(self._errors)
        self._errors = []
        slicer.util.errorDisplay(text, "LungTextureCAD", textFormat=qt.Qt.PlainText)

    def _cancel(self) -> None:
        if self.job:
            self.job.cancel()
