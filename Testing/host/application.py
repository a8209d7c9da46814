"""`slicer.app` and the main window; `launch` puts the whole shell in place."""

import atexit
import importlib.util
import os
import shlex
import sys
import tempfile
import types
from pathlib import Path

import qt
import slicer

from host import extensions, modules, mrml, scripted, views, widgets
from host.signals import Emitter

PANEL_WIDTH, PANEL_HEIGHT = 462, 630
"""What Slicer leaves a module on a screen of 1920 x 1080, above a Data Probe that lists four segments."""


class qSlicerModuleSelectorToolBar:
    selectedModule = ""

    def __init__(self, panel):
        self._panel = panel
        self._shown = None

    def selectModule(self, name):
        """Leave the current module. Only the scripted module has a panel to enter."""
        if name == self.selectedModule:
            return
        if self._shown:
            self._shown._set_entered(False)
        self.selectedModule, self._shown = name, None
        module = slicer.app.moduleManager().module(name)
        if isinstance(module, modules.qSlicerScriptedLoadableModule):
            self._shown = module.widgetRepresentation()
            if not self._panel.widget():
                self._shown.setSizePolicy(qt.QSizePolicy.Minimum, qt.QSizePolicy.Preferred)
                self._panel.setWidget(self._shown)
            self._shown._set_entered(True)


class qSlicerMainWindow(qt.QMainWindow):
    def __init__(self):
        qt.QMainWindow.__init__(self)
        self.objectName = "qSlicerMainWindow"
        self._panel = qt.QScrollArea()
        self._panel.widgetResizable = True
        self._selector = qSlicerModuleSelectorToolBar(self._panel)
        self.setCentralWidget(self._panel)
        self.resize(PANEL_WIDTH, 2 * views.VIEW_SIZE)
        self.layout().sizeConstraint = qt.QLayout.SetNoConstraint
        self.show()

    def moduleSelector(self):
        return self._selector


class qSlicerApplication(Emitter):
    _SIGNALS = ("startupCompleted()", "aboutToQuit()")
    applicationName = "Slicer"
    applicationLocaleName = "en_US"
    temporaryPath = ""

    def __init__(self):
        self._add_signals()
        self._folder = tempfile.TemporaryDirectory(prefix="slicer-host-")
        self.temporaryPath = self._folder.name
        qt.QCoreApplication.setOrganizationName("slicer.org")
        qt.QSettings.setDefaultFormat(qt.QSettings.IniFormat)
        qt.QSettings.setPath(qt.QSettings.IniFormat, qt.QSettings.UserScope, self.temporaryPath)
        self._core = mrml.Core(self.temporaryPath)
        self._io_manager = mrml.qSlicerCoreIOManager(self._core)
        self._module_manager = modules.qSlicerModuleManager()
        self._layout_manager = views.qSlicerLayoutManager(self._core.application_logic)
        self._window = qSlicerMainWindow()
        self._has_window = True

    def applicationLogic(self):
        return self._core.application_logic

    def coreIOManager(self):
        return self._io_manager

    def moduleManager(self):
        return self._module_manager

    def layoutManager(self):
        return self._layout_manager if self._has_window else None

    def topLevelWidgets(self):
        return (self._window,) if self._has_window else ()

    def extensionsManagerModel(self):
        return extensions.qSlicerExtensionsManagerModel()

    def restart(self):
        extensions.requests.append("restart")

    def testingEnabled(self):
        return False

    def translate(self, context, text):
        return text

    def __getattr__(self, name):
        """What the application inherits from QApplication."""
        if name in ("processEvents", "clipboard"):
            return getattr(qt.QApplication, name)
        raise AttributeError(f"The test host's application has no '{name}'")


def _publish(name, **members):
    """Make a module importable, unless Slicer's own is."""
    if name in sys.modules or importlib.util.find_spec(name):
        return
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(members)
    package, _, leaf = name.rpartition(".")
    if package:
        setattr(sys.modules[package], leaf, module)


def _publish_python_layer():
    _publish("ctk", ctkCollapsibleButton=widgets.ctkCollapsibleButton, ctkMessageBox=widgets.ctkMessageBox)
    _publish("slicer.i18n", tr=scripted.tr, translate=scripted.translate)
    _publish("slicer.ScriptedLoadableModule", **{name: getattr(scripted, name) for name in scripted.__all__})
    _publish("SampleData", SampleDataLogic=extensions.SampleDataLogic)
    _publish("PyTorchUtils", PyTorchUtilsLogic=extensions.PyTorchUtilsLogic)
    qt.QUiLoader, qt.QFileDialog, qt.QInputDialog = widgets.QUiLoader, widgets.QFileDialog, widgets.QInputDialog
    qt.QDesktopServices = widgets.QDesktopServices
    _publish("PythonQt", BoolResult=widgets.BoolResult)
    slicer.qSlicerScriptedLoadableModule = modules.qSlicerScriptedLoadableModule
    slicer.qSlicerScriptedLoadableModuleWidget = modules.qSlicerScriptedLoadableModuleWidget
    vars(slicer.util).pop("LazyImport", None)  # Slicer 5.12 lacks it.


def _put_python_slicer_on_the_path(folder):
    launcher = Path(folder, "PythonSlicer")
    launcher.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    launcher.chmod(0o755)
    os.environ["PATH"] = os.pathsep.join([folder, os.environ["PATH"]])


def launch(module_file):
    slicer.modules = types.ModuleType("slicer.modules")
    slicer.selfTests = {}
    app = slicer.app = qSlicerApplication()
    _publish_python_layer()
    _put_python_slicer_on_the_path(app.temporaryPath)
    for name, logic in app._core.logics.items():
        setattr(slicer.modules, name.lower(), modules.qSlicerLoadableModule(name, logic))
    slicer.modules.segmenteditor = modules.qSlicerLoadableModule("SegmentEditor", widget=extensions.SegmentEditor())
    slicer.dicomDatabase = extensions.ctkDICOMDatabase()
    setattr(slicer.modules, module_file.stem.lower(), modules.qSlicerScriptedLoadableModule(module_file))
    app.startupCompleted()
    atexit.register(app.moduleManager().moduleAboutToBeUnloaded, module_file.stem)
    atexit.register(app.aboutToQuit)
    return app
