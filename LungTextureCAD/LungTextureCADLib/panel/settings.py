"""Torch, the device and the models. These belong to the computer, and a model is code, so no scene chooses them."""

from functools import partial
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from lungtexture.models.manifest import PAPER
from lungtexture.models.tasks import TASKS
from LungTextureCADLib import installer
from LungTextureCADLib.jobs import Job
from LungTextureCADLib.panel.section import Section
from LungTextureCADLib.worker.protocol import WorkerFailed

FORCE_CPU = "LungTextureCAD/ForceCPU"
MODELS = {key: f"LungTextureCAD/{task.argument.title().replace('_', '')}" for key, task in TASKS.items()}
"""The setting for each task, such as LungTextureCAD/PatternModel."""


class SettingsSection(Section):
    def setUp(self) -> None:
        ui = self.ui
        self.onClick(ui.installButton, self.offerTorch)
        self.onClick(ui.cpuCheckBox, self._onForceCpu)
        self.onClick(ui.modelButton, self._onChooseModel)
        self.onClick(ui.paperButton, self._onPaper)
        self.onClick(ui.bundledButton, self._onBundled)
        ui.disclaimerLabel.text = _("Research software, not a medical device. Check every result.")
        self._torchReady = installer.torchIsReady()
        self._toRestore = _savedModels()
        if slicer.util.settingsValue(FORCE_CPU, False, converter=slicer.util.toBool):
            self.logic.setDevice("cpu")

    def refresh(self) -> None:
        ui = self.ui
        settings = self.logic.runner.settings
        ui.installRow.visible = not self._torchReady
        ui.cpuCheckBox.checked = settings.device == "cpu"
        waiting = _("starting…") if self._torchReady else _("none until PyTorch is installed")
        lines = [_("Device: {device}").format(device=self.logic.device or waiting)]
        ui.deviceLabel.text = "\n".join([*lines, *map(_described, settings.models.values())])
        self.disable(self.panel.busy, ui.modelButton, ui.cpuCheckBox)
        paperInUse = PAPER in settings.models.values()
        self.disable(_("The paper's network is in use.") if paperInUse else self.panel.busy, ui.paperButton)
        chosen = settings.models or _savedModels()
        self.disable(self.panel.busy if chosen else _("The standard models are in use."), ui.bundledButton)

    def warmUp(self) -> None:
        self._torchReady = installer.torchIsReady()
        if not self._torchReady:
            return
        while self._toRestore:
            self.logic.useModel(self._toRestore.pop(), self._onModelRestored)
        self.panel.attempt(lambda: self.logic.warmUp(self.panel.whenDone()))

    def offerTorch(self) -> bool:
        """Whether torch is there, after offering to install it if it was not."""
        if not self._torchReady and (installer.torchIsReady() or installer.installTorch()):
            self.logic.runner.stop()  # A worker that started without torch has cached its absence.
            self.warmUp()
        return self._torchReady

    def _onModelRestored(self, job: Job) -> None:
        """The saved choice stays, whatever failed: its drive may be back at the next start."""
        if isinstance(job.error, LungTextureError) and not isinstance(job.error, WorkerFailed):
            self.panel.showError(LungTextureError(_("The bundled model is used in place of yours.") + f" {job.error}"))

    def _onForceCpu(self) -> None:
        qt.QSettings().setValue(FORCE_CPU, self.ui.cpuCheckBox.checked)
        self.logic.setDevice("cpu" if self.ui.cpuCheckBox.checked else "auto")
        self.warmUp()

    def _onChooseModel(self) -> None:
        title = _("Choose a model from a source that you trust")
        path = self.offerTorch() and qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), title, "", "*.pt")
        if path:
            self._use(path)

    def _onPaper(self) -> None:
        if self.offerTorch():
            self._use(PAPER)

    def _use(self, choice: str) -> None:
        def chosen(job: Job) -> None:
            job.result()
            for task, model in self.logic.runner.settings.models.items():
                qt.QSettings().setValue(MODELS[task], model)

        self.panel.start(_("Loading the model"), partial(self.logic.useModel, choice), chosen)

    def _onBundled(self) -> None:
        self.logic.useBundledModels()
        for key in MODELS.values():
            qt.QSettings().setValue(key, "")
        self.warmUp()


def _described(choice: str) -> str:
    if choice == PAPER:
        return _("Nodule texture: the paper's network")
    return _("Your own model: {name}").format(name=Path(choice).name)


def _savedModels() -> list[str]:
    return [path for key in MODELS.values() if (path := slicer.util.settingsValue(key, ""))]
