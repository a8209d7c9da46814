"""What the module has to refuse plainly, or survive."""

import gc
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import slicer

from engine.ct_files import strided, write_volume
from lungtexture.errors import LungTextureError
from lungtexture.scan.scan import Scan
from LungTextureCADLib.logic import Logic
from LungTextureCADLib.worker import client
from module.radiologist import FLIP, NON_SOLID, PART_SOLID, SOLID, node_ids


def test_a_missing_file_is_named(reader, tmp_path):
    before = node_ids()
    reader.press("loadFileButton", tmp_path / "gone.nrrd")
    assert "gone.nrrd" in reader.message() and node_ids() == before


@pytest.mark.parametrize("button", ["analyzeButton", "markButton"])
def test_a_volume_that_is_not_ct_is_refused(reader, phantom, button):
    volume = reader.add(Scan(phantom.scan.voxels + 1024, phantom.scan.affine))
    before = node_ids()
    reader.press(button)
    assert "plus 1024" in reader.message()
    assert node_ids() == before and volume.GetDisplayNode().GetAutoWindowLevel() and not reader.ui.markButton.checked


def test_scripts_are_told_what_else_they_passed(reader, phantom):
    colour = slicer.util.addVolumeFromArray(np.zeros((4, 5, 6, 3), np.uint8), nodeClassName="vtkMRMLVectorVolumeNode")
    labels = slicer.util.addVolumeFromArray(phantom.lungs, nodeClassName="vtkMRMLLabelMapVolumeNode")
    empty = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    for given, cause in ((colour, "colour"), (labels, "label map"), (empty, "empty"), (None, "No CT"), ("CT", "No CT")):
        with pytest.raises(LungTextureError, match=cause):
            reader.logic.analyze(given)


def test_a_scan_without_lungs_is_refused(reader, phantom):
    reader.add(Scan(phantom.scan.voxels[:3].copy(), phantom.scan.affine))
    before = node_ids()
    reader.analyze()
    assert "lung" in reader.message() and node_ids() == before


def test_an_impossible_scan_is_refused_with_its_cause(reader, phantom):
    thin = strided(phantom.scan, (4, 2, 2))
    reader.add(Scan(thin.voxels[::-1].copy(), thin.affine))
    before = node_ids()
    reader.analyze()
    assert "head first and feet first" in reader.message() and node_ids() == before and reader.figures is None


def test_a_point_in_a_head_gives_no_report(reader):
    distance = np.hypot(*np.ogrid[-120:120:2, -120:120:2])
    hu = np.select([distance < 12, distance < 80, distance < 88, distance < 94], [-1000, 35, 1200, 40], -1000)
    hu = hu + np.random.default_rng(0).normal(0, 5, (4, 120, 120))
    reader.add(Scan(hu.astype(np.int16), np.diag([2.0, 2.0, 5.0, 1.0])))
    reader.logic.addNodule(reader.ct, (-160, -120, 5))
    with pytest.raises(LungTextureError, match="No lungs"):
        reader.logic.findingsText(reader.ct)


def test_a_file_that_slicer_read_by_a_guess_is_refused_until_its_geometry_is_set(reader, phantom, tmp_path):
    voxels = phantom.scan.voxels
    header = "NRRD0004\ntype: short\ndimension: 3\nsizes: 336 256 112\nendian: little\nencoding: raw\n\n"
    (tmp_path / "bare.nrrd").write_bytes(header.encode() + voxels.tobytes())
    volume = slicer.util.loadVolume(tmp_path / "bare.nrrd")
    reader.host.settle()
    reader.analyze()
    assert "bare.nrrd does not say how the patient lies" in reader.message()
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(FLIP @ phantom.scan.affine))
    assert reader.logic.addNodule(volume, SOLID).findings.texture == "solid"


def test_a_truncated_file_that_slicer_read_is_refused_unless_it_is_gone(reader, phantom, tmp_path):
    path = write_volume(strided(phantom.scan, (2, 2, 2)), tmp_path / "cut.nii.gz")
    path.write_bytes(path.read_bytes()[:-5000])
    volume = slicer.util.loadVolume(path)
    volume.SetSpacing(2, 2, 4.1)
    with pytest.raises(LungTextureError, match="truncated"):
        reader.logic.addNodule(volume, SOLID)
    volume = slicer.util.loadVolume(path)
    path.unlink()
    assert reader.logic.addNodule(volume, SOLID).name == "N1"


@pytest.mark.parametrize("remove", [lambda ct: slicer.mrmlScene.Clear(), lambda ct: slicer.mrmlScene.RemoveNode(ct)])
def test_no_result_lands_on_a_ct_that_took_the_place_of_another(reader, host, held_back, phantom, remove):
    answer = held_back()
    click = reader.logic.addNodule(reader.ct, SOLID, onDone=lambda job: None)
    remove(reader.ct)
    reader.add(phantom.scan)
    before = node_ids()
    answer()
    reader.logic.warmUp()
    host.settle()
    assert click.error and reader.figures is None and not reader.findings and node_ids() == before
    assert reader.ui.analyzeButton.enabled


def test_a_ct_edited_during_the_run_gets_no_result(reader, held_back):
    answer = held_back()
    slicer.util.arrayFromVolume(reader.ct)[50] = 0
    slicer.util.arrayFromVolumeModified(reader.ct)
    answer()
    assert "during the analysis" in reader.message()
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def test_a_nodule_that_the_edited_ct_has_lost_is_neither_shown_nor_exported(reader, tmp_path):
    reader.mark(SOLID)
    slicer.util.updateVolumeFromArray(reader.ct, slicer.util.arrayFromVolume(reader.ct)[:40].copy())
    assert "N1 is out of date" in reader.message()
    assert reader.table("noduleTable")[0][1:3] == ["out of date", ""]
    with pytest.raises(LungTextureError, match="out of date first: N1"):
        reader.logic.exportResults(reader.ct, tmp_path)
    reader.message()


def test_a_click_is_answered_during_the_run(reader, afresh):
    order = []

    def on_progress(_fraction):
        if not order:
            order.append("started")
            reader.logic.addNodule(reader.ct, SOLID, onDone=lambda job: order.append(bool(reader.figures)))

    reader.logic.analyze(reader.ct, onProgress=on_progress)
    assert order == ["started", False] and reader.findings[0].texture == "solid"


def test_ten_quick_clicks_each_get_their_own_answer(reader, host):
    clicks = [NON_SOLID, PART_SOLID, SOLID, *((x, -120, 0) for x in range(-90, 100, 30))]
    for point in clicks:
        host.shortcut("N")
        host.click("Red", point)
    reader.catch_up()
    assert np.allclose([findings.point for findings in reader.findings], np.array(clicks) * (-1, -1, 1), atol=1)
    assert [findings.texture for findings in reader.findings[:3]] == ["non-solid", "part-solid", "solid"]


def test_memory_and_nodes_stay_flat(reader, afresh, host, phantom):
    reader.add(Scan(phantom.scan.voxels[6::8].repeat(8, axis=0), phantom.scan.affine))  # Repeats are read once.

    def work(clicks, analyses):
        for _ in range(analyses):
            reader.logic.analyze(reader.ct)
        for _ in range(clicks):
            reader.logic.removeNodule(reader.ct, reader.logic.addNodule(reader.ct, SOLID).name)
        host.settle()
        gc.collect()
        processes = psutil.Process(), psutil.Process(reader.logic.runner.processId)
        return slicer.mrmlScene.GetNumberOfNodes(), np.array([process.memory_info().rss for process in processes])

    nodes, memory = work(2, 2)
    nodes_after, memory_after = work(8, 4)
    assert nodes_after == nodes
    assert (memory_after - memory < 3 * phantom.scan.voxels.nbytes).all()


def test_without_torch_a_ct_loads_and_the_models_say_what_is_missing(host, afresh, phantom, tmp_path):
    script = tmp_path / "no_torch.py"
    script.write_text(
        f"import runpy, sys; sys.modules['torch'] = None; runpy.run_path({str(client.SCRIPT)!r}, run_name='__main__')"
    )
    usual = Logic().runner
    logic = Logic(client.WorkerProcess(script))
    try:
        with pytest.raises(LungTextureError, match="PyTorch is not installed"):
            logic.analyze(logic.loadCT(write_volume(phantom.scan, tmp_path / "ct.nrrd")))
    finally:
        Logic(usual)


def test_a_killed_worker_gives_a_message_and_the_next_request_works(analysed, host):
    before, figures = node_ids(), analysed.figures
    worker = psutil.Process(analysed.logic.runner.processId)
    worker.suspend()
    host.press(analysed.ui.analyzeButton)
    worker.kill()
    assert "stopped unexpectedly" in analysed.message()
    assert node_ids() == before and analysed.figures == figures
    analysed.mark(SOLID)
    assert analysed.findings[0].texture == "solid"


def test_the_worker_ends_with_a_killed_slicer():
    start = "import subprocess, sys; print(subprocess.Popen(sys.argv[1:], stdin=-1).pid, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", start, sys.executable, client.SCRIPT], **pipes) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        assert worker.is_running()
        parent.kill()
        assert parent.stdout.read() == b"", "the worker holds the other end until it exits"


def test_reload_stops_the_worker_and_keeps_the_reading(analysed, host, held_back):
    analysed.mark(SOLID)
    worker, table = analysed.logic.runner.processId, analysed.table("noduleTable")
    held_back()
    host.reload()
    assert not psutil.pid_exists(worker)
    assert analysed.table("noduleTable") == table and len(host.view_texts("Red")) == 1
    host.shortcut("N")
    host.click("Red", NON_SOLID)
    analysed.catch_up()
    assert len(analysed.findings) == 2


def test_slicers_process_never_imports_torch_or_the_file_readers():
    script = "import sys, host; host.start(); print({'torch', 'SimpleITK', 'highdicom'} & set(sys.modules))"
    run = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert run.stdout.strip() == "set()", run.stderr
