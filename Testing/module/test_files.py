"""Scans coming in through the panel, and readings going out."""

import csv
import json
import shutil

import numpy as np
import psutil
import pydicom
import pytest
import slicer

from engine.ct_files import ct_slices, strided, write_series, write_volume
from host.extensions import ctkDICOMDatabase
from lungtexture.models.manifest import bundled_model
from lungtexture.patterns.classes import EMPHYSEMA, NORMAL
from lungtexture.scan.scan import Scan
from lungtexture.scan.volume_files import read_volume
from module.radiologist import SOLID, slab_around


@pytest.fixture(scope="module")
def slab(phantom):
    return slab_around(phantom.scan, SOLID[2], 16)


@pytest.fixture(scope="module")
def series(slab, tmp_path_factory):
    return write_series(ct_slices(slab, ConvolutionKernel="B45f"), tmp_path_factory.mktemp("in") / "Brust ä")


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_main_path_on_a_real_series(reader, host, lidc_series):
    reader.press("loadFolderButton", lidc_series)
    reader.analyze()
    reader.mark((-56.4, -86.4, -115.8))
    assert reader.findings[0].texture == "solid"
    assert all(1500 < reader.figures.regions[side].lung_ml < 3500 for side in ("right", "left"))
    reader.logic.setPatternVisible(reader.ct, NORMAL.key, True)
    lungs = reader.logic.lungSegmentation(reader.ct)
    right = slicer.util.arrayFromSegmentBinaryLabelmap(lungs, "right", reader.ct) > 0
    assert np.mean(slicer.util.arrayFromVolume(reader.ct)[right] < -500) > 0.9
    assert lungs.GetSegmentCenterRAS("right")[0] > 0 > lungs.GetSegmentCenterRAS("left")[0]
    assert np.ptp(host.pixel("Yellow", (-56.4, -86.4, -112))) < 20, "the mass is no longer coloured as a pattern"


def test_every_export_holds_the_readers_corrections(reader, series, slab, tmp_path):
    reader.press("loadFolderButton", series)
    assert reader.ct.GetName() == "Brust ä" and not reader.ui.pdfButton.enabled
    reader.analyze()
    assert "kernel B45f" in reader.ui.densityLabel.text
    reader.mark(SOLID)
    reader.choose("typeBox", "part-solid")
    clear_lung = np.array([75.0, -10.0, SOLID[2]])
    reader.paint(reader.logic.patternSegmentation(reader.ct), EMPHYSEMA.key, clear_lung, 10)

    reader.press("resultsButton", tmp_path)
    exported = read_volume(tmp_path / "patterns.nrrd")
    i, j, k = np.rint(exported.to_index(clear_lung * (-1, -1, 1))).astype(int)
    assert exported.voxels[k, j, i] == EMPHYSEMA.value and np.allclose(exported.affine, slab.affine)
    assert [row["texture"] for row in rows_of(tmp_path / "nodules.csv")] == ["part-solid"]
    reader.press("resultsButton", tmp_path, False)
    assert "Replace" in reader.message()

    reader.press("findingsButton")
    assert "part-solid" in slicer.app.clipboard().text()
    reader.press("htmlButton", tmp_path / "report")
    assert "pattern map was edited" in (tmp_path / "report.html").read_text(encoding="utf-8")
    reader.press("pdfButton", tmp_path / "report.pdf")
    assert (tmp_path / "report.pdf").read_bytes().count(b"/Type /Page\n") in (1, 2)
    reader.press("dicomButton", tmp_path)
    source = pydicom.dcmread(next(series.iterdir()))
    assert pydicom.dcmread(tmp_path / "seg.dcm").FrameOfReferenceUID == source.FrameOfReferenceUID
    reader.press("trainingButton", tmp_path / "cases")
    assert len(rows_of(tmp_path / "cases" / "patterns" / "cases.csv")) == 1


@pytest.mark.parametrize("button", ["pdfButton", "resultsButton"])
def test_a_place_that_cannot_be_written_gives_a_message(reader, tmp_path, button):
    reader.logic.addNodule(reader.ct, SOLID)
    reader.host.settle()
    (tmp_path / "file").write_text("earlier")
    reader.press(button, tmp_path / "file" / "report.pdf")
    assert "Cannot write" in reader.message() and (tmp_path / "file").read_text() == "earlier"


@pytest.mark.parametrize("name", ["nodules.csv", "report.pdf", "report.html"])
def test_a_users_file_is_never_replaced_and_another_place_is_offered(reader, tmp_path, name):
    reader.mark(SOLID)
    (tmp_path / name).write_text("mine")
    suffix = name.partition(".")[2]
    if suffix == "csv":
        reader.press("resultsButton", tmp_path, True, tmp_path / "other")
    else:
        reader.press(f"{suffix}Button", tmp_path / name, True, tmp_path / "other" / name)
    assert f"one: {name}" in reader.message()
    reader.wait()
    assert (tmp_path / name).read_text() == "mine" and (tmp_path / "other" / name).stat().st_size > 100


def test_the_quality_line_is_the_reports_with_or_without_an_analysis(reader, phantom):
    reader.add(strided(slab_around(phantom.scan, 0), (3, 1, 1)))
    reader.host.wait_until(lambda: reader.ui.scanLabel.text, seconds=60)
    assert reader.ui.scanLabel.text == "Scan quality: thick slices (6 mm)."
    reader.analyze()
    assert reader.ui.scanLabel.text == reader.figures.quality.text
    assert reader.ui.scanLabel.text in reader.logic.findingsText(reader.ct)


def test_a_folder_with_several_series_asks_which(reader, phantom, tmp_path):
    for count in (6, 9):
        write_series(ct_slices(Scan(phantom.scan.voxels[50 : 50 + count], phantom.scan.affine)), tmp_path / str(count))
    first, sizes = reader.ct, set()
    reader.press("loadFolderButton", tmp_path, None)
    assert reader.ct is first
    for answer in (0, 1):
        reader.press("loadFolderButton", tmp_path, answer)
        sizes.add(len(slicer.util.arrayFromVolume(reader.ct)))
    assert sizes == {6, 9}


def test_a_batch_takes_files_and_the_database_and_leaves_the_scene_alone(reader, host, phantom, monkeypatch, tmp_path):
    series = write_series(ct_slices(slab_around(phantom.scan, 30)), tmp_path / "series")
    monkeypatch.setattr(slicer, "dicomDatabase", ctkDICOMDatabase(series))
    write_volume(slab_around(phantom.scan, 0), tmp_path / "a.nrrd")
    (tmp_path / "b.nrrd").write_text("not a volume")
    nodes, ui = slicer.mrmlScene.GetNumberOfNodes(), reader.ui
    ui.batchSection.collapsed = False
    reader.press("batchFilesButton", [tmp_path / "a.nrrd", tmp_path / "b.nrrd"])
    reader.press("batchDatabaseButton")
    host.answers.append(tmp_path / "out")
    host.press(ui.batchRunButton)
    reader.press("cancelButton")
    assert ui.batchLabel.text.startswith("Stopped")

    reader.press("batchRunButton", tmp_path / "out")
    assert ui.batchLabel.text.startswith("2 done, 1 failed")
    assert sorted(row["status"] for row in rows_of(tmp_path / "out" / "cohort.csv")) == ["failed", "ok", "ok"]
    assert slicer.mrmlScene.GetNumberOfNodes() == nodes
    ui.batchList.selectAll()
    host.settle()
    reader.press("batchRemoveButton")
    assert not ui.batchRunButton.enabled
    ui.batchSection.collapsed = True


def test_the_panel_types_nodules_with_the_papers_network_until_told_otherwise(reader, phantom):
    point = phantom.nodules[2].point
    reader.add(slab_around(phantom.scan, point[2]))
    reader.ui.settingsSection.collapsed = False
    reader.press("paperButton")
    assert "paper's network" in reader.ui.deviceLabel.text and not reader.ui.paperButton.enabled
    findings = reader.logic.addNodule(reader.ct, (-point[0], -point[1], point[2])).findings
    assert (findings.model.name, findings.texture) == ("nodule-paper", "solid")
    reader.press("bundledButton")
    assert reader.ui.paperButton.enabled and not reader.logic.runner.settings.models
    reader.ui.settingsSection.collapsed = True


def test_the_panel_switches_to_another_model_and_refuses_a_damaged_one(reader, phantom, tmp_path):
    reader.add(slab_around(phantom.scan, 0))
    manifest = json.loads(bundled_model("patterns").with_suffix(".json").read_bytes())
    del manifest["classes"]["emphysema"]
    (tmp_path / "own.json").write_text(json.dumps(manifest | {"name": "Own"}))
    (tmp_path / "own.pt").write_bytes(b"damaged")
    reader.ui.settingsSection.collapsed = False
    worker = psutil.Process(reader.logic.runner.processId)
    reader.press("modelButton", tmp_path / "own.pt")
    assert "checksum" in reader.message() and not reader.ui.bundledButton.enabled

    shutil.copy(bundled_model("patterns"), tmp_path / "own.pt")
    reader.press("modelButton", tmp_path / "own.pt")
    reader.analyze()
    assert reader.figures.model.name == "Own" and "own.pt" in reader.ui.deviceLabel.text
    assert reader.table("patternTable")[1][:2] == ["Emphysema", "not assessed"]
    reader.press("bundledButton")
    assert reader.logic.analyze(reader.ct).model.name == manifest["name"] and worker.is_running()
    reader.ui.settingsSection.collapsed = True
