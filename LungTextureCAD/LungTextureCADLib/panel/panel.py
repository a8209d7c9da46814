"""The panel as a whole: its sections and shortcuts."""

from collections.abc import Callable
from typing import Any

from LungTextureCADLib.logic import Logic
from LungTextureCADLib.panel.annotation import SliceAnnotations
from LungTextureCADLib.panel.batch import BatchSection
from LungTextureCADLib.panel.core import PanelCore
from LungTextureCADLib.panel.corrections import CorrectionSection
from LungTextureCADLib.panel.export import ExportSection
from LungTextureCADLib.panel.guards import HeightGuard, WheelGuard
from LungTextureCADLib.panel.keys import Keys
from LungTextureCADLib.panel.marks import ScanMarkSection
from LungTextureCADLib.panel.nodules import NoduleSection
from LungTextureCADLib.panel.patterns import PatternSection
from LungTextureCADLib.panel.scan import ScanSection
from LungTextureCADLib.panel.settings import SettingsSection

CANCEL_KEY = "Esc"


class Panel(PanelCore):
    def __init__(self, ui: Any, logic: Logic) -> None:
        super().__init__(ui, logic)
        self.settings, self._scan, self.patterns = SettingsSection(self), ScanSection(self), PatternSection(self)
        others = (CorrectionSection, ScanMarkSection, NoduleSection, ExportSection, BatchSection)
        self._sections = [self.settings, self._scan, self.patterns, *(section(self) for section in others)]
        self._annotations = SliceAnnotations(logic, self._onScrolled)
        self._workspace = logic.workspace
        self._workspace.changed.listeners.append(self.requestRefresh)
        self._workspace.failed.listeners.append(self.showError)
        while self._workspace.unheard:
            self.showError(self._workspace.unheard.pop(0))
        self._guards = WheelGuard(ui), HeightGuard([ui.taskFrame.parent()])
        self._keys = Keys(self._keyActions(), repeating=("J", "Shift+J"))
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

    def close(self) -> None:
        self.exit()
        self.refreshing = True  # The old widgets outlive a Reload, and the CT selector goes on signalling.
        self._refresh.close()
        self._showErrors.close()
        self._annotations.close()
        for guard in self._guards:
            guard.close()
        self._workspace.changed.listeners.remove(self.requestRefresh)
        self._workspace.failed.listeners.remove(self.showError)

    def refresh(self) -> None:
        self.refreshing = True
        try:
            self.ui.overlayRow.visible = self.job is None  # One takes the other's place, so that nothing jumps.
            self.ui.progressRow.visible = self.job is not None
            for section in self._sections:
                section.refresh()
            self._annotations.refresh()
            self._keys.enable(CANCEL_KEY, self.ui.markButton.checked)
        finally:
            self.refreshing = False

    def offerTorch(self) -> bool:
        return self.settings.offerTorch()

    def _keyActions(self) -> dict[str, Callable[[], Any]]:
        ui = self.ui
        return {
            "N": lambda: ui.markButton.click(),
            "O": lambda: ui.overlayCheckBox.click(),
            "J": lambda: ui.nextAbnormalButton.click(),
            "Shift+J": lambda: ui.previousAbnormalButton.click(),
            CANCEL_KEY: lambda: self.attempt(lambda: self.logic.setPlacingNodule(self.volume, False)),
        }

    def _onScrolled(self) -> None:
        if not self.refreshing:
            self.refreshing = True
            try:
                self.patterns.showSlice()
            finally:
                self.refreshing = False
