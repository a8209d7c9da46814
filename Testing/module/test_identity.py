"""Which scan a request is about, whose it is, and which nodule is which."""

import json
import shutil
import zipfile

import pydicom
import pytest
import slicer

from engine.ct_files import ct_slices, write_series
from host.extensions import ctkDICOMDatabase
from lungtexture.scan.reading import read_scan
from lungtexture.scan.scan import Scan
from LungTextureCADLib.exports import DicomFilesNeeded
from LungTextureCADLib.scene import origin
from LungTextureCADLib.worker import protocol
from module.radiologist import FLIP, NON_SOLID, SOLID, reopen, slab_around


def test_a_nodule_keeps_its_id_until_its_point_goes_to_another(reader, host, tmp_path):
    logic = reader.logic
    first = logic.addNodule(reader.ct, SOLID).findings.id

    def drag(ras):
        logic.nodulePoints(reader.ct).SetNthControlPointPositionWorld(0, *ras)
        reader.catch_up()
        return reader.findings[0].id

    assert drag(SOLID + 2) == first
    reader.paint(logic.noduleSegmentation(reader.ct), "N1", SOLID, 9)
    reader.catch_up()
    reopen(host, tmp_path)
    assert (reader.findings[0].id, reader.findings[0].edited) == (first, True)
    assert drag(NON_SOLID) != first


def test_the_worker_holds_two_scans_and_tells_them_apart(reader, afresh, phantom, monkeypatch):
    logic, sent, encode = reader.logic, [], protocol.encode
    volumes = [
        reader.add(Scan(phantom.scan.voxels[start : start + 3].copy(), phantom.scan.affine)) for start in (30, 55, 80)
    ]
    monkeypatch.setattr(protocol, "encode", lambda message: sent.append(message) or encode(message))

    def analysed(*numbers):
        sent.clear()
        lungs = [logic.analyze(volumes[number]).regions["whole"].lung_ml for number in numbers]
        return lungs, sum(isinstance(message, protocol.Hold) and message.scan is not None for message in sent)

    (first, second, third), _sent = analysed(0, 1, 2)
    assert len({first, second, third}) == 3
    assert analysed(1, 2, 1) == ([second, third, second], 0)
    assert analysed(0, 1) == ([first, second], 1)


@pytest.fixture
def disc(phantom, tmp_path):
    """A folder named after its patient, and the function that fills it with the same images of another."""
    scan = slab_around(phantom.scan, SOLID[2])
    folder = write_series(ct_slices(scan, ConvolutionKernel="B45f"), tmp_path / "Erika")
    shutil.copytree(folder, tmp_path / "copy")
    return folder, lambda: write_series(ct_slices(scan, PatientID="another"), folder)


def load_as_the_dicom_module(reader, monkeypatch, folder):
    monkeypatch.setattr(slicer, "dicomDatabase", ctkDICOMDatabase(folder))
    scan = read_scan(folder)
    volume = slicer.util.addVolumeFromArray(scan.voxels, FLIP @ scan.affine, "2: Chest")
    instances = (pydicom.dcmread(file, stop_before_pixels=True).SOPInstanceUID for file in sorted(folder.iterdir()))
    volume.SetAttribute("DICOM.instanceUIDs", " ".join(instances))
    return volume


def report_of(reader, volume, path):
    reader.logic.exportReport(volume, path)
    return path.read_text(encoding="utf-8")


def restart_with(host, folder, monkeypatch):
    monkeypatch.setattr(origin, "_filesByKey", {})
    reopen(host, folder)


@pytest.mark.parametrize("loader", ["panel", "DICOM module"])
def test_exports_name_the_patient_who_was_loaded(reader, host, disc, monkeypatch, tmp_path, loader):
    folder, replace_patient = disc
    slicer.mrmlScene.Clear()
    volume = reader.logic.loadCT(folder) if loader == "panel" else load_as_the_dicom_module(reader, monkeypatch, folder)
    reader.logic.showCT(volume)
    assert reader.logic.analyze(volume).densitometry.kernel == "B45f"
    assert [path.name for path in reader.logic.exportDicom(volume, tmp_path / "first")] == ["seg.dcm", "sr.dcm"]
    replace_patient()
    for step in ("now", "reopened"):
        host.settle()
        report = report_of(reader, reader.ct, tmp_path / f"{step}.html")
        assert "Patient ID P-17" in report and "Erika" not in report
        with pytest.raises(DicomFilesNeeded):
            reader.logic.exportDicom(reader.ct, tmp_path / "out")
        reopen(host, tmp_path)
    reader.press("dicomButton", tmp_path / "out", True, folder, True, tmp_path / "copy")
    host.wait_until(lambda: reader.ui.exportLabel.text, seconds=60)
    assert "Erika does not hold" in host.messages[1]
    host.messages.clear()
    assert pydicom.dcmread(tmp_path / "out" / "seg.dcm").PatientID == "P-17"


def test_files_that_were_replaced_before_the_first_use_lend_no_identity(reader, disc, monkeypatch, tmp_path):
    folder, replace_patient = disc
    volume = load_as_the_dicom_module(reader, monkeypatch, folder)
    replace_patient()
    reader.logic.addNodule(volume, SOLID)
    assert "Patient ID" not in report_of(reader, volume, tmp_path / "report.html")
    with pytest.raises(DicomFilesNeeded):
        reader.logic.exportDicom(volume, tmp_path / "out")


@pytest.mark.parametrize("first_release", [False, True])
def test_a_saved_scene_holds_no_path_and_no_earlier_name(reader, host, disc, monkeypatch, tmp_path, first_release):
    folder, _replace_patient = disc
    slicer.mrmlScene.Clear()
    volume = reader.logic.loadCT(folder)
    reader.logic.analyze(volume)
    reader.logic.addNodule(volume, SOLID)
    if first_release:
        stored = {"format_version": 1, "info": {}, "dicomFiles": sorted(map(str, folder.iterdir()))}
        volume.SetAttribute("LungTextureCAD.origin", json.dumps(stored))
        assert len(reader.logic.exportDicom(volume, tmp_path / "first")) == 4
    volume.SetName("Case 1")
    restart_with(host, tmp_path, monkeypatch)
    with zipfile.ZipFile(tmp_path / "reading.mrb") as scene:
        assert [name for name in scene.namelist() if "Erika" in name or b"Erika" in scene.read(name)] == []
    with pytest.raises(DicomFilesNeeded, match="Give the folder"):
        reader.logic.exportDicom(reader.ct, tmp_path / "out")
    monkeypatch.setattr(slicer, "dicomDatabase", ctkDICOMDatabase(folder))
    assert len(reader.logic.exportDicom(reader.ct, tmp_path / "out", source=folder if first_release else None)) == 4
