"""Starting the worker, and what the panel does when that fails."""

import importlib.metadata
import shutil
import sys

import pytest
import qt
import slicer

from lungtexture.errors import LungTextureError
from lungtexture.models.manifest import bundled_model
from LungTextureCADLib import installer
from LungTextureCADLib.panel import settings
from LungTextureCADLib.worker import client, services
from module.radiologist import Radiologist


@pytest.fixture
def older_numpy_on_disk(monkeypatch):
    version = importlib.metadata.version
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "1.26.4" if name == "numpy" else version(name))


def test_the_worker_starts_before_slicer_has_set_its_executable(host, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "SlicerApp-real"))
    runner = client.WorkerProcess()
    with pytest.raises(LungTextureError, match=r"failed and was stopped \(TypeError"):  # So it ran.
        runner.wait(runner.submit(services.load(5, None)))
    assert runner.processId is None


def test_a_dead_worker_is_quoted(host, tmp_path):
    script = tmp_path / "dies.py"
    script.write_text("import no_such_module")
    runner = client.WorkerProcess(script)
    with pytest.raises(LungTextureError, match="No module named 'no_such_module'") as caught:
        runner.wait(runner.submit(services.warmUp()))
    assert "memory" not in str(caught.value)


@pytest.mark.parametrize("fault", ["no worker", "no model"])
def test_a_failure_at_the_start_keeps_the_saved_model(host, monkeypatch, tmp_path, fault):
    path = str(bundled_model("patterns") if fault == "no worker" else tmp_path / "unplugged.pt")
    reader, section, key = Radiologist(host), host.widget.panel.settings, settings.MODELS["patterns"]
    qt.QSettings().setValue(key, path)
    with monkeypatch.context() as patch:
        patch.setattr(reader.logic.workspace, "runner", client.WorkerProcess())
        patch.setattr(shutil, "which", lambda name: None)
        patch.setattr(section, "_toRestore", settings._savedModels())
        section.warmUp()
        message = reader.message()
        in_use = reader.logic.runner.settings.models
    assert slicer.util.settingsValue(key, "") == path and reader.ui.bundledButton.enabled
    if fault == "no worker":
        assert "could not be started" in message and "bundled" not in message and in_use == {"patterns": path}
    else:
        assert "bundled model is used" in message and not in_use
    reader.ui.bundledButton.click()
    assert not slicer.util.settingsValue(key, "")


def test_an_installation_that_replaces_numpy_asks_for_a_restart(host, older_numpy_on_disk):
    host.answers.extend([True, True])
    assert not installer.installTorch()
    assert "has to restart" in host.messages[-1] and host.installs[-1] == "restart"
    with pytest.raises(LungTextureError, match="NumPy has been replaced"):
        client.WorkerProcess().submit(services.warmUp())
