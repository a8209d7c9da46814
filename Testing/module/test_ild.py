"""Honeycombing and scans with gaps in the scene, and scenes that the first release saved."""

import json
import re
from pathlib import Path

import numpy as np
import pydicom
import pytest
import slicer

from engine.ct_files import ct_slices, strided, write_series
from host.extensions import ctkDICOMDatabase
from lungtexture.patterns.classes import FIBROSIS, HONEYCOMBING, LISTED, NORMAL
from lungtexture.scan.reading import read_scan
from lungtexture.scan.volume_files import read_volume
from module.radiologist import SOLID, inside, reopen, slab_around, slice_shifter

RELEASED = Path(__file__).resolve().parents[3] / "shared" / "released"
PAIRS = [level for level in range(45) if level % 5 < 2]


@pytest.fixture
def use_model(reader):
    yield reader.logic.useModel
    reader.logic.useBundledModels()


@pytest.fixture(scope="module")
def middle(phantom):
    return slab_around(phantom.scan, 3, 44)


@pytest.fixture(scope="module")
def pairs(middle, tmp_path_factory):
    slices = ct_slices(middle, LossyImageCompression="01")
    return write_series([slices[level] for level in PAIRS], tmp_path_factory.mktemp("pairs"))


@pytest.fixture(scope="module")
def pairs_read(engine, pairs):
    scan = read_scan(pairs)
    return scan, engine.analyze(scan).figures


def segment(reader, pattern):
    node = reader.logic.patternSegmentation(reader.ct)
    return slicer.util.arrayFromSegmentBinaryLabelmap(node, pattern.key, reader.ct) > 0


def honeycombing_row(reader):
    return reader.table("patternTable")[LISTED.index(HONEYCOMBING)]


def paint_honeycombing(reader, ras):
    """Returns how much fibrosis and honeycombing that adds, in mL."""
    before = reader.figures.regions["whole"]
    reader.paint(reader.logic.patternSegmentation(reader.ct), HONEYCOMBING.key, ras, 10)
    reader.catch_up()
    after = reader.figures.regions["whole"]
    return [after.volume(pattern) - (before.volume(pattern) or 0) for pattern in (FIBROSIS, HONEYCOMBING)]


def load_as_the_dicom_module(reader, monkeypatch, scan, folder):
    """The slices evenly spaced, under a transform that puts each in its place."""
    affine = scan.affine.copy()
    affine[2, 2] *= PAIRS[-1] / (len(PAIRS) - 1)
    volume = slicer.util.addVolumeFromArray(scan.voxels[PAIRS], np.diag([-1, -1, 1, 1]) @ affine, "Pairs")
    shifts = scan.spacing[2] * np.array(PAIRS) - affine[2, 2] * np.arange(len(PAIRS))
    volume.SetAndObserveTransformNodeID(slice_shifter(shifts, affine[2, 3], affine[2, 2]).GetID())
    monkeypatch.setattr(slicer, "dicomDatabase", ctkDICOMDatabase(folder))
    instances = (pydicom.dcmread(file, stop_before_pixels=True).SOPInstanceUID for file in sorted(folder.iterdir()))
    volume.SetAttribute("DICOM.instanceUIDs", " ".join(instances))
    reader.ui.ctSelector.setCurrentNode(volume)
    reader.host.settle()


def test_honeycombing_lies_within_the_fibrosis_segment_in_its_own_colour(
    reader, host, phantom, use_model, honeycombing_model, tmp_path
):
    use_model(honeycombing_model)
    scan = slab_around(phantom.scan, -20, 45)
    reader.add(scan)
    reader.analyze()
    reopen(host, tmp_path)
    whole, ml = reader.figures.regions["whole"], phantom.scan.voxel_mm3 / 1000
    honeycombing, fibrosis = segment(reader, HONEYCOMBING), segment(reader, FIBROSIS)
    assert [honeycombing.sum() * ml, fibrosis.sum() * ml] == pytest.approx(
        [whole.honeycombing_ml, whole.ml["fibrosis"]]
    )
    assert honeycombing_row(reader)[:2] == ["of which honeycombing*", f"{whole.honeycombing_percent:.1f}"]
    red, _green, blue = host.pixel("Red", inside(honeycombing, True, scan.affine)).astype(int)
    assert blue > red + 25
    assert "honeycombing*" in host.view_texts("Red")[0]
    red, _green, blue = host.pixel("Red", inside(fibrosis & ~honeycombing, True, scan.affine)).astype(int)
    assert blue < red

    reader.logic.addNodule(reader.ct, SOLID)
    reader.logic.exportResults(reader.ct, tmp_path / "out")
    assert np.array_equal(read_volume(tmp_path / "out" / "honeycombing.nrrd").voxels, honeycombing)
    reader.catch_up()
    assert not reader.figures.edited

    reader.paint(reader.logic.patternSegmentation(reader.ct), FIBROSIS.key, (0, 0, 0), 400)
    reader.catch_up()
    assert reader.figures.regions["whole"].honeycombing_ml == 0


def test_honeycombing_can_be_painted_where_the_model_does_not_assess_it(
    reader, phantom, phantom_result, use_model, model_without_honeycombing
):
    clear_lung = inside(phantom_result.patterns, NORMAL.value, phantom.scan.affine)
    use_model(model_without_honeycombing)
    reader.add(slab_around(phantom.scan, clear_lung[2]))
    reader.analyze()
    assert honeycombing_row(reader)[1] == "not assessed"
    added = paint_honeycombing(reader, clear_lung)
    assert added == pytest.approx([4.19, 4.19], abs=0.3) and float(honeycombing_row(reader)[1]) > 0


def test_the_panel_says_why_coarse_pixels_leave_patterns_out(reader, phantom):
    reader.add(strided(phantom.scan, (4, 3, 3)))
    reader.analyze()
    assert "too coarse to show fibrosis, honeycombing and micronodules" in reader.ui.densityLabel.text
    assert reader.table("patternTable")[len(LISTED)][1] == "not assessed"


@pytest.mark.parametrize("loader", ["panel", "DICOM module"])
def test_a_gapped_series_reads_as_on_the_command_line(
    reader, host, engine, middle, pairs, pairs_read, monkeypatch, tmp_path, loader
):
    if loader == "panel":
        reader.press("loadFolderButton", pairs)
    else:
        load_as_the_dicom_module(reader, monkeypatch, middle, pairs)
    reader.analyze()
    scan, expected = pairs_read
    assert [row.s_mm for row in reader.figures.slices] == pytest.approx([row.s_mm for row in expected.slices], abs=0.01)
    assert reader.figures.regions["whole"].ml == pytest.approx(expected.regions["whole"].ml, abs=0.5)
    assert "slices lie up to 8 mm apart" in reader.ui.scanLabel.text and "lossy" in reader.ui.scanLabel.text

    reopen(host, tmp_path)
    nodule = reader.logic.addNodule(reader.ct, SOLID).findings
    assert nodule.sizes.volume_mm3 == pytest.approx(
        engine.read_nodule(scan, nodule.point).findings.sizes.volume_mm3, rel=0.02
    )
    reader.catch_up()
    assert not reader.figures.edited and len(reader.figures.slices) == len(expected.slices)
    assert "gaps between its slices" in reader.logic.findingsText(reader.ct)
    assert len(reader.logic.exportDicom(reader.ct, tmp_path)) == 4


def test_the_acquired_slices_move_with_a_hardened_transform(reader, pairs):
    reader.press("loadFolderButton", pairs)
    before = [row.s_mm for row in reader.logic.analyze(reader.ct).slices]
    reader.ct.SetOrigin(np.add(reader.ct.GetOrigin(), (0, 0, 25)))
    assert [row.s_mm - 25 for row in reader.logic.analyze(reader.ct).slices] == pytest.approx(before)


def test_a_warped_ct_of_the_first_release_stays_on_its_grid_until_it_is_analysed_again(
    reader, host, middle, pairs, monkeypatch, tmp_path
):
    load_as_the_dicom_module(reader, monkeypatch, middle, pairs)
    with monkeypatch.context() as released:
        ct = reader.logic.workspace.reading(reader.ct).ct
        released.setattr(ct, "_evened", lambda scan, _ownSlices: ct._unwarped(scan, gapped=False))
        ct._frame = None
        reader.analyze()
    node = slicer.util.getNode("Pairs reading")
    record = json.loads(node.GetAttribute("LungTextureCAD.patterns"))
    del record["figures"]["pixel_mm"]
    node.SetAttribute("LungTextureCAD.patterns", json.dumps(record))
    reopen(host, tmp_path)
    spacing_mm = reader.figures.slice_spacing_mm
    reader.mark(SOLID)
    assert not reader.figures.edited and reader.figures.slice_spacing_mm == spacing_mm > 4
    reader.analyze()
    assert not reader.figures.edited and reader.figures.slice_spacing_mm == pytest.approx(2)


@pytest.mark.skipif(not (RELEASED / "scene-1.mrb").is_file(), reason="../shared/released is absent")
def test_a_scene_of_the_first_release_opens_whole(reader, host):
    slicer.mrmlScene.Clear()
    slicer.util.loadScene(str(RELEASED / "scene-1.mrb"))
    host.settle()
    reader.catch_up()
    figures = reader.figures
    assert figures.edited and round(figures.regions["whole"].lung_ml) == 4806
    assert [(row.s_mm, row.label) for row in figures.slices if row.overridden] == [(79, "normal")]
    assert (reader.findings[0].diameter_mm, reader.findings[0].overrides.suspicious) == (7, True)
    assert honeycombing_row(reader)[1] == "not assessed"
    host.wait_until(lambda: reader.ui.scanLabel.text.startswith("Scan quality"), seconds=60)
    text = reader.logic.findingsText(reader.ct)
    released = (RELEASED / "scene-1.findings.txt").read_text(encoding="utf-8")
    abnormal, *others = re.findall(r"\d+\.\d (?:%|mm)", released)
    assert abnormal == f"{figures.regions['whole'].abnormal_percent:.1f} %"
    assert [figure for figure in others if figure not in text] == [] and "Category 4X" in text
    ids = [findings.id for findings in reader.findings]
    assert paint_honeycombing(reader, (-60, 0, 20))[1] == pytest.approx(4.19, abs=0.4)
    assert [findings.id for findings in reader.findings] == ids and len(set(ids)) == 2
