"""The panel as a whole: its sections and shortcuts."""

from typing import Any

import qt
import slicer

from LungTextureCADLib.logic import Logic
from LungTextureCADLib.panel.annotation import SliceAnnotations
from LungTextureCADLib.panel.batch import BatchSection
from LungTextureCADLib.panel.core import PanelCore
from LungTextureCADLib.panel.corrections import CorrectionSection
from LungTextureCADLib.panel.export import ExportSection
from LungTextureCADLib.panel.marks import ScanMarkSection
from LungTextureCADLib.panel.nodules import NoduleSection
from LungTextureCADLib.panel.patterns import PatternSection
from LungTextureCADLib.panel.scan import ScanSection
from LungTextureCADLib.panel.settings import SettingsSection
from LungTextureCADLib.panel.wheel import WheelGuard

# Slicer uses none of these letters, neither in its menus nor in its views.
SHORTCUTS = {"N": "markButton", "O": "overlayCheckBox", "J": "nextAbnormalButton", "Shift+J": "previousAbnormalButton"}


class Panel(PanelCore):
    def __init__(self, ui: Any, logic: Logic) -> None:
        super().__init__(ui, logic)
        self._shortcuts: list[Any] = []
        self.settings, self._scan, self.patterns = SettingsSection(self), ScanSection(self), PatternSection(self)
        others = (NoduleSection, CorrectionSection, ScanMarkSection, ExportSection, BatchSection)
        self._sections = [self.settings, self._scan, self.patterns, *(section(self) for section in others)]
        self._annotations = SliceAnnotations(logic, self._onScrolled)
        self._workspace = logic.workspace
        self._workspace.changed.listeners.append(self.requestRefresh)
        self._workspace.failed.listeners.append(self.showError)
        while self._workspace.unheard:
            self.showError(self._workspace.unheard.pop(0))
        self._wheelGuard = WheelGuard(ui)
        self.refresh()

    def enter(self) -> None:
        if self.entered:
            return
        self.entered = True
        self._scan.enter()
        self.settings.warmUp()
        window = slicer.util.mainWindow()
        for keys, name in SHORTCUTS.items() if window else ():
            shortcut = qt.QShortcut(qt.QKeySequence(keys), window)
            shortcut.connect("activated()", lambda name=name: getattr(self.ui, name).click())
            self._shortcuts.append(shortcut)
        self.refresh()

    def exit(self) -> None:
        self.entered = False
        while self._shortcuts:
            shortcut = self._shortcuts.pop()
            shortcut.enabled = False
            shortcut.deleteLater()

    def close(self) -> None:
        self.exit()
        self.refreshing = True  # The old widgets outlive a Reload, and the CT selector goes on signalling.
        self._refresh.close()
        self._showErrors.close()
        self._annotations.close()
        self._wheelGuard.close()
        self._workspace.changed.listeners.remove(self.requestRefresh)
        self._workspace.failed.listeners.remove(self.showError)

    def refresh(self) -> None:
        self.refreshing = True
        try:
            self.ui.progressRow.visible = self.job is not None
            for section in self._sections:
                section.refresh()
            self._annotations.refresh()
        finally:
            self.refreshing = False

    def offerTorch(self) -> bool:
        return self.settings.offerTorch()

    def _onScrolled(self) -> None:
        if not self.refreshing:
            self.refreshing = True
            try:
                self.patterns.showSlice()
            finally:
                self.refreshing = False
