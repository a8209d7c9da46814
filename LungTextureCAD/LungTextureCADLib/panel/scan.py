"""Choosing or loading the CT, and the two main buttons."""

from contextlib import suppress
from functools import partial
from typing import Any

import slicer
from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from lungtexture.export.prose import joined
from LungTextureCADLib import samples
from LungTextureCADLib.jobs import Deferred, Job
from LungTextureCADLib.logic import SeveralSeries
from LungTextureCADLib.panel import dialogs
from LungTextureCADLib.panel.section import Section
from LungTextureCADLib.panel.tasks import NODULES
from LungTextureCADLib.panel.widgets import showText
from LungTextureCADLib.scene import views
from LungTextureCADLib.scene.nodes import sceneIsBusy
from LungTextureCADLib.scene.reading import EditsWouldBeLost


class ScanSection(Section):
    def setUp(self) -> None:
        ui = self.ui
        ui.ctSelector.setMRMLScene(slicer.mrmlScene)
        self._chosen = Deferred(self._showChosen)  # A volume that is being loaded has no voxels yet.
        self.on(ui.ctSelector, "currentNodeChanged(vtkMRMLNode*)", self._chosen.request)
        self.onClick(ui.loadFileButton, lambda: self._load(dialogs.askForVolume(_("Load a CT"))))
        self.onClick(ui.loadFolderButton, lambda: self._load(dialogs.askForFolder(_("Load a DICOM folder"))))
        self.onClick(ui.phantomButton, self._onPhantom)
        self.onClick(ui.ctChestButton, lambda: self._choose(samples.downloadCTChest()))
        self.onClick(ui.analyzeButton, lambda: self._analyze(self.volume, discardEdits=False))
        self.onClick(ui.markButton, self._onMark)
        self._refreshedFor: Any = None
        self._background: Any = None

    def enter(self) -> None:
        self._background = None
        self._showChosen()

    def refresh(self) -> None:
        ui = self.ui
        panel = self.panel
        self._followViews()
        volume = self.volume
        ui.sampleRow.visible = not ui.ctSelector.currentNode()
        self.disable(panel.busy, ui.loadFileButton, ui.loadFolderButton, ui.phantomButton, ui.ctChestButton)
        self.disable(panel.noVolume or panel.busy, ui.analyzeButton)
        self.disable(panel.noVolume, ui.markButton)
        self._stopPlacingElsewhere()
        ui.markButton.checked = bool(volume) and self.logic.isPlacingNodule(volume)
        ui.markButton.text = _("Click the nodule…") if ui.markButton.checked else _("Mark nodule")
        refusal = panel.noVolume if ui.ctSelector.currentNode() else None
        quality = self.logic.qualityLine(volume) if volume else ""
        notes = self.logic.readingNotes(volume) if volume else ()
        showText(ui.scanLabel, refusal or "", joined([quality, *(note for note in notes if note not in quality)]))

    def _followViews(self) -> None:
        """The panel describes the CT on screen: when the views turn to another volume, so does the selector."""
        if sceneIsBusy():
            return
        background = views.backgroundVolume()
        before = self._background
        self._background = background
        listed = background and background.GetClassName() == "vtkMRMLScalarVolumeNode"
        if listed and background is not before and not (self.volume and views.viewsOf(self.volume)):
            self.ui.ctSelector.setCurrentNode(background)
            self._chosen.request()

    def _showChosen(self) -> None:
        """What is not a CT is left as it is; the buttons say why when they are pressed."""
        self._followViews()
        if self.volume and self.panel.entered:
            with suppress(LungTextureError):
                self.logic.showCT(self.volume)
                self.logic.prepare(self.volume, onDone=lambda _job: None)

    def _stopPlacingElsewhere(self) -> None:
        """A click that was awaited for one CT is not taken for the next."""
        volume = self.volume
        if volume is not self._refreshedFor and not (volume and self.logic.isPlacingNodule(volume)):
            self.logic.cancelPlacing()
        self._refreshedFor = volume

    def _choose(self, volume: Any) -> None:
        self.ui.ctSelector.setCurrentNode(volume)

    def _onPhantom(self) -> None:
        self.panel.start(_("Making the phantom"), self.logic.loadPhantom, lambda job: self._choose(job.result()))

    def _load(self, path: str, series: int | None = None) -> None:
        def loaded(job: Job) -> None:
            if not isinstance(job.error, SeveralSeries):
                self._choose(job.result())
            elif number := dialogs.askForSeries(job.error.labels):
                self._load(path, number)

        if path:
            self.panel.start(_("Loading the CT"), partial(self.logic.loadCT, path, series), loaded)

    def _analyze(self, volume: Any, discardEdits: bool) -> None:
        def analysed(job: Job) -> None:
            if not isinstance(job.error, EditsWouldBeLost):
                job.result()
            elif dialogs.confirm(job.error, _("Discard them?")):
                self._analyze(volume, discardEdits=True)

        def progressed(fraction: float) -> None:
            stages = {"lobes": _("Finding the lobes"), "search": _("Searching for nodules")}
            self.panel.showProgress(fraction, stages.get(self.logic.analysisStage(volume)))

        if self.panel.offerTorch():
            self.logic.showCT(volume)
            call = partial(self.logic.analyze, volume, discardEdits, progressed)
            self.panel.start(_("Analyzing the lungs"), call, analysed)

    def _onMark(self) -> None:
        placing = self.ui.markButton.checked and self.panel.offerTorch()
        self.logic.setPlacingNodule(self.volume, placing)
        if placing and not self.panel.changes:
            self.panel.tasks.open(NODULES)
