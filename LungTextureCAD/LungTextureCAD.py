"""The entry file. Slicer reads it in the locale's encoding when the folder is dropped on it, so it stays ASCII."""

from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

from lungtexture import i18n
from LungTextureCADLib import samples, selftests
from LungTextureCADLib.logic import Logic
from LungTextureCADLib.panel.panel import Panel
from LungTextureCADLib.scene.terminology import loadTerminology
from LungTextureCADLib.scene.workspace import Workspace
from LungTextureCADLib.worker.runner import Runner


class LungTextureCAD(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        i18n.use(translate)
        parent.title = "LungTextureCAD"
        parent.categories = [translate("qSlicerAbstractCoreModule", "Quantification")]
        parent.dependencies = ["Markups", "SampleData", "SegmentEditor", "Segmentations", "Terminologies"]
        parent.contributors = ["The LungTextureCAD developers"]
        parent.helpText = _(
            "Maps six patterns of interstitial lung disease in a chest CT by lobe, proposes nodules with their type, "
            "size and guideline category, and compares with a prior scan. Research software, not a medical device."
        )
        parent.acknowledgementText = _(
            "The models were trained on public data, which their manifests and model cards credit with its terms."
        )
        if slicer.util.mainWindow():  # The module was added to a Slicer that is running already.
            self.onStartupCompleted()
        else:
            slicer.app.connect("startupCompleted()", self.onStartupCompleted)
        slicer.app.connect("aboutToQuit()", lambda: Workspace.shared().close())

    def onStartupCompleted(self) -> None:
        """From here on a reading follows edits, whether or not the panel is ever opened."""
        loadTerminology()
        samples.registerPhantom(Logic().loadPhantom, self.resourcePath("Icons/LungPhantom.png"))
        Workspace.shared()


class LungTextureCADWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        form = slicer.util.loadUI(self.resourcePath("UI/LungTextureCAD.ui"))
        self.layout.addWidget(form)
        self.ui = slicer.util.childWidgetVariables(form)
        self.logic = LungTextureCADLogic()
        self.panel = Panel(self.ui, self.logic)
        if self.parent.isEntered:  # Reload does not enter the module again.
            self.enter()

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.close()
        self.logic.close()


class LungTextureCADLogic(ScriptedLoadableModuleLogic, Logic):
    def __init__(self, runner: Runner | None = None) -> None:
        ScriptedLoadableModuleLogic.__init__(self)
        Logic.__init__(self, runner)


class LungTextureCADTest(ScriptedLoadableModuleTest):
    """These need torch, and no network."""

    def setUp(self) -> None:
        slicer.mrmlScene.Clear()

    def test_logic(self) -> None:
        selftests.checkLogic(self, LungTextureCADLogic())
        self.delayDisplay(_("The logic reads the phantom correctly."))

    def test_panel(self) -> None:
        if slicer.util.mainWindow():
            slicer.util.selectModule("LungTextureCAD")
        selftests.checkPanel(self, slicer.util.getModuleWidget("LungTextureCAD"))
        self.delayDisplay(_("The panel reads the phantom correctly."))
