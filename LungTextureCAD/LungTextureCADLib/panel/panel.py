"""The panel as a whole: its sections and keys."""

from collections.abc import Callable
from functools import partial
from typing import Any

from LungTextureCADLib.logic import Logic
from LungTextureCADLib.panel.advice import AdviceSection
from LungTextureCADLib.panel.annotation import SliceAnnotations
from LungTextureCADLib.panel.batch import BatchSection
from LungTextureCADLib.panel.cohort import CohortSection
from LungTextureCADLib.panel.core import PanelCore
from LungTextureCADLib.panel.corrections import CorrectionSection
from LungTextureCADLib.panel.export import ExportSection
from LungTextureCADLib.panel.guards import WheelGuard
from LungTextureCADLib.panel.keys import Keys
from LungTextureCADLib.panel.marks import ScanMarkSection
from LungTextureCADLib.panel.noduleChanges import NoduleChangeSection
from LungTextureCADLib.panel.nodules import NoduleSection
from LungTextureCADLib.panel.notes import NoteSection, PreviewSection
from LungTextureCADLib.panel.overlay import OverlaySection
from LungTextureCADLib.panel.patternChanges import PatternChangeSection
from LungTextureCADLib.panel.patterns import PatternSection
from LungTextureCADLib.panel.prior import PriorSection
from LungTextureCADLib.panel.relabel import RelabelSection
from LungTextureCADLib.panel.scan import ScanSection
from LungTextureCADLib.panel.settings import SettingsSection
from LungTextureCADLib.panel.tasks import COMPARE

KEYS = {
    "N": "markButton",
    "O": "overlayCheckBox",
    "L": "lobesCheckBox",
    "J": "nextAbnormalButton",
    "Shift+J": "previousAbnormalButton",
    "P": "nextProposalButton",
    "K": "addKeyImageButton",
}
REPEATING_KEYS = ("J", "Shift+J")
VERDICT_KEYS = {"A": "acceptButton", "X": "rejectButton"}
"""They act only while their buttons, and so the proposal's pictures, are on screen."""
CANCEL_KEY = "Esc"

OTHER_SECTIONS = (
    *(OverlaySection, RelabelSection),
    *(CorrectionSection, ScanMarkSection, NoduleSection, AdviceSection),  # The forms first: the rest makes room.
    *(PriorSection, NoduleChangeSection, PatternChangeSection),
    *(NoteSection, PreviewSection, ExportSection),
)


class Panel(PanelCore):
    def __init__(self, ui: Any, logic: Logic) -> None:
        super().__init__(ui, logic)
        self.settings = SettingsSection(self)
        self._scan = ScanSection(self)
        self.patterns = PatternSection(self)
        cohort = CohortSection(self)
        others = (section(self) for section in OTHER_SECTIONS)
        self._sections = [self.settings, self._scan, self.patterns, *others, BatchSection(self, cohort), cohort]
        self._annotations = SliceAnnotations(logic, self._onScrolled)
        self._workspace = logic.workspace
        self._workspace.changed.listeners.append(self.requestRefresh)
        self._workspace.failed.listeners.append(self.showError)
        while self._workspace.unheard:
            self.showError(self._workspace.unheard.pop(0))
        self._guards = WheelGuard(ui), self.fitter
        self._keys = Keys(self._keyActions(), REPEATING_KEYS)
        self.tasks.bar.connect("currentChanged(int)", self._onTurned)
        self.refresh()

    def enter(self) -> None:
        if self.entered:
            return
        self.entered = True
        self._scan.enter()
        self.settings.warmUp()
        self._keys.bind()
        self.refresh()

    def exit(self) -> None:
        self.entered = False
        self._keys.release()
        self.requestRefresh()

    def close(self) -> None:
        self.exit()
        self.refreshing = True  # The old widgets outlive a Reload, and the CT selector goes on signalling.
        for part in (self._refresh, self._showErrors, self._annotations, *self._guards, *self._sections):
            part.close()
        self._workspace.changed.listeners.remove(self.requestRefresh)
        self._workspace.failed.listeners.remove(self.showError)

    def refresh(self) -> None:
        ui = self.ui
        self.refreshing = True
        try:
            self.changes = self.logic.comparison(self.volume) if self.volume and self.shows(COMPARE) else None
            ui.overlayRow.visible = self.job is None  # One takes the other's place, so that nothing jumps.
            ui.progressRow.visible = self.job is not None
            for section in self._sections:
                section.refresh()
            self.fitter.fit((self.volume, self.tasks.current, ui.correctButton.checked, ui.scanMarkButton.checked))
            self._annotations.refresh()
            awaitsClick = any(button.checked for button in (ui.markButton, ui.relabelButton, ui.pickMatchButton))
            self._keys.enable(CANCEL_KEY, awaitsClick)
        finally:
            self.refreshing = False

    def offerTorch(self) -> bool:
        return self.settings.offerTorch()

    def _keyActions(self) -> dict[str, Callable[[], Any]]:
        actions: dict[str, Callable[[], Any]] = {CANCEL_KEY: lambda: self.attempt(self.logic.cancelPlacing)}
        for keys, name in (KEYS | VERDICT_KEYS).items():
            actions[keys] = partial(self._press, getattr(self.ui, name), keys in VERDICT_KEYS)
        return actions

    def _press(self, button: Any, mustBeShown: bool) -> None:
        if button.visible or not mustBeShown:
            button.click()

    def _onTurned(self) -> None:
        if not self.refreshing:
            self.refresh()

    def _onScrolled(self, view: str) -> None:
        if self._refresh.pending:
            return
        self._annotations.annotate(view)
        if not self.refreshing:
            self.refreshing = True
            try:
                self.patterns.showSlice()
            finally:
                self.refreshing = False
