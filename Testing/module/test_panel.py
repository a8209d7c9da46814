"""The panel as a new user meets it."""

import subprocess
import sys

import pytest
import PyTorchUtils
import qt
import slicer

from LungTextureCADLib import installer
from module.radiologist import PART_SOLID, SOLID, Radiologist, fits

CONTROLS = ("QPushButton", "QToolButton", "QCheckBox", "QComboBox", "QDoubleSpinBox", "QSlider", "QTableWidget")
CONTROLS += ("QSpinBox", "QLineEdit")


def controls(reader):
    named = [widget for name, widget in vars(reader.ui).items() if not name.startswith("qt_")]
    return [widget for widget in named if widget.className() in CONTROLS]


@pytest.fixture
def no_torch(reader, host, monkeypatch):
    monkeypatch.setattr(installer, "torchIsReady", lambda: any(name.startswith("torch") for name in host.installs))
    host.widget.panel.settings.warmUp()
    host.widget.panel.refresh()
    yield reader
    monkeypatch.undo()
    host.widget.panel.settings.warmUp()


def test_with_no_ct_the_samples_are_offered_and_disabled_buttons_say_why(host):
    reader = Radiologist(host)
    assert not reader.ui.analyzeButton.enabled and "No CT" in reader.ui.analyzeButton.toolTip
    assert "not a medical device" in reader.ui.disclaimerLabel.text
    reader.press("ctChestButton")
    assert "Without the internet" in reader.message()
    reader.press("phantomButton")
    assert reader.ct.GetName() == "LungPhantom" and not reader.ui.sampleRow.visible
    assert reader.ui.analyzeButton.enabled and "Map the lungs" in reader.ui.analyzeButton.toolTip


def test_sample_data_has_the_phantom(host, afresh, phantom):
    (source,) = slicer.modules.sampleDataSources["LungTextureCAD"]
    assert (slicer.util.arrayFromVolume(source.customDownloader(source)) == phantom.scan.voxels).all()


def test_each_task_fits_and_every_control_has_a_tooltip(analysed, host):
    analysed.mark(PART_SOLID)
    analysed.choose("guidelineBox", "Fleischner 2017")
    for name in ("patternTable", "axialPlane", "typeBox", "ageBox", "pdfButton", "batchList"):
        assert analysed.reach(name).visible
        assert fits(host), name
    assert len(controls(analysed)) > 40 and all(widget.toolTip for widget in controls(analysed))


def test_long_notes_are_folded_only_while_room_is_short(analysed, host, monkeypatch):
    notes = [f"This is note {number} on the scan, which is long enough to fill a line." for number in range(40)]
    label = analysed.ui.scanLabel
    monkeypatch.setattr(analysed.logic, "readingNotes", lambda volume: notes)
    analysed.mark(PART_SOLID)
    analysed.choose("guidelineBox", "Lung-RADS v2022")
    for name in ("axialPlane", "typeBox", "patternTable"):
        assert analysed.reach(name).visible and fits(host), name
    more = label.findChild(qt.QToolButton)
    host.wait_until(lambda: more.visible, seconds=10)
    host.press(more)
    assert notes[-1] in analysed.message()
    del notes[2:]
    analysed.reach("noduleTable")
    host.wait_until(lambda: not more.visible, seconds=10)


def test_scrolling_over_a_box_changes_nothing_and_a_typed_size_is_not_left_behind(reader):
    ui = reader.ui
    reader.mark(SOLID)
    before, place, still = reader.findings, qt.QPointF(5, 5), qt.QPoint(0, 0)
    for box in (ui.typeBox, ui.sizeBox):
        keys = qt.Qt.NoButton, qt.Qt.NoModifier, qt.Qt.NoScrollPhase, False
        qt.QApplication.sendEvent(box, qt.QWheelEvent(place, place, still, qt.QPoint(0, -120), *keys))
    reader.catch_up()
    assert reader.findings == before
    ui.sizeBox.findChild(qt.QLineEdit).text = "7.0 mm"
    reader.press("findingsButton")
    assert "7.0 mm" in slicer.app.clipboard().text()


def test_the_shortcuts_belong_to_the_open_module(reader, host):
    slicer.util.selectModule("SegmentEditor")
    with pytest.raises(ValueError):
        host.shortcut("N")
    slicer.util.selectModule("LungTextureCAD")
    host.shortcut("N")
    assert reader.logic.isPlacingNodule(reader.ct)
    host.shortcut("Esc")
    with pytest.raises(ValueError):
        host.shortcut("Esc")
    reader.catch_up()
    assert not reader.logic.isPlacingNodule(reader.ct) and not reader.logic.nodulePoints(reader.ct)


def test_the_cpu_can_be_forced(reader, host):
    reader.ui.cpuCheckBox.click()
    host.wait_until(lambda: reader.ui.deviceLabel.text == "Device: CPU", seconds=60)
    reader.ui.cpuCheckBox.click()
    host.wait_until(lambda: reader.ui.deviceLabel.text != "Device: CPU", seconds=60)


def test_torch_is_installed_only_after_asking(no_torch, host):
    assert no_torch.ui.installRow.visible
    no_torch.press("analyzeButton", False)
    assert "needs PyTorch" in no_torch.message() and not host.installs
    no_torch.press("analyzeButton", True)
    no_torch.message()
    assert host.installs == ["torch>=2.2.2"] and no_torch.figures and not no_torch.ui.installRow.visible


def test_without_the_pytorch_extension_that_is_installed_first(no_torch, host, monkeypatch):
    monkeypatch.setitem(sys.modules, "PyTorchUtils", None)
    no_torch.press("installButton", True, True)
    assert host.installs == ["PyTorch", "restart"]
    host.messages.clear()


def test_an_installation_without_internet_says_what_to_do(no_torch, host, monkeypatch):
    def offline(*_, **__):
        raise subprocess.CalledProcessError(1, "pip")

    monkeypatch.setattr(PyTorchUtils.PyTorchUtilsLogic, "installTorch", offline)
    no_torch.press("installButton", True)
    assert "install PyTorch from a file" in host.messages[-1] and no_torch.ui.installRow.visible
    host.messages.clear()
