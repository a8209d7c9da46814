"""What the reader draws, erases and deletes in the module's segmentations."""

import json

import numpy as np
import pytest
import slicer

from lungtexture.errors import LungTextureError
from lungtexture.patterns.classes import CONSOLIDATION, FIBROSIS, HONEYCOMBING, NORMAL
from lungtexture.scan.volume_files import read_volume
from module.radiologist import CHEST_WALL, SOLID, inside, reopen

BALL_ML = 4.19


@pytest.fixture(scope="module")
def lesion(phantom, phantom_result):
    return inside(phantom_result.patterns, CONSOLIDATION.value, phantom.scan.affine)


def whole(reader):
    reader.catch_up()
    return reader.figures.regions["whole"]


def voxels_in(reader, node, segment_id):
    return np.count_nonzero(slicer.util.arrayFromSegmentBinaryLabelmap(node, segment_id, reader.ct))


def test_a_segment_of_the_readers_own_changes_no_figure_and_outlives_ours(analysed, lesion):
    logic, ct = analysed.logic, analysed.ct
    logic.addNodule(ct, SOLID)
    before = whole(analysed), analysed.findings
    nodes = logic.patternSegmentation(ct), logic.lungSegmentation(ct), logic.noduleSegmentation(ct)
    for node, place in zip(nodes, (lesion, lesion, SOLID), strict=True):
        analysed.paint(node, node.GetSegmentation().AddEmptySegment("mine"), place, 10)
    drawn = [voxels_in(analysed, node, "mine") for node in nodes]
    assert min(drawn) > 2000
    assert (whole(analysed), analysed.findings) == before and not analysed.figures.edited

    analysed.analyze()
    assert logic.patternSegmentation(ct) is nodes[0] and (whole(analysed), analysed.findings) == before
    assert [voxels_in(analysed, node, "mine") for node in nodes] == drawn
    slicer.mrmlScene.RemoveNode(ct)
    analysed.host.settle()
    assert all(node.GetScene() and node.GetSegmentation().GetSegmentIDs() == ("mine",) for node in nodes)


def test_the_editor_overwrites_again_once_a_pattern_is_selected(analysed):
    node = analysed.logic.patternSegmentation(analysed.ct)
    editor = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentEditorNode")
    editor.SetOverwriteMode(editor.OverwriteVisibleSegments)
    editor.SetAndObserveSegmentationNode(node)
    editor.SetSelectedSegmentID(node.GetSegmentation().AddEmptySegment())
    assert editor.GetOverwriteMode() == editor.OverwriteNone
    editor.SetSelectedSegmentID(FIBROSIS.key)
    assert editor.GetOverwriteMode() == editor.OverwriteVisibleSegments


def test_lung_whose_pattern_is_erased_or_deleted_is_normal(analysed, lesion):
    before, node = whole(analysed), analysed.logic.patternSegmentation(analysed.ct)
    analysed.paint(node, CONSOLIDATION.key, lesion, 10, erase=True)
    for pattern in (FIBROSIS, HONEYCOMBING):
        node.GetSegmentation().RemoveSegment(pattern.key)
    after = whole(analysed)
    assert after.lung_ml == pytest.approx(before.lung_ml) and after.ml[FIBROSIS.key] == 0
    assert after.ml[NORMAL.key] - before.ml[NORMAL.key] == pytest.approx(before.ml[FIBROSIS.key] + BALL_ML, abs=0.3)

    analysed.edit("editPatternsButton")
    analysed.paint(node, FIBROSIS.key, lesion, 10)
    assert whole(analysed).ml[FIBROSIS.key] == pytest.approx(BALL_ML, abs=0.3)


def test_an_edit_of_the_lungs_takes_lung_away_and_adds_it(analysed, host, lesion, tmp_path):
    before = whole(analysed)
    reopen(host, tmp_path)
    lungs = analysed.edit("editLungsButton")
    undo = analysed.paint(lungs, "left", lesion, 10, erase=True)
    after = whole(analysed)
    assert before.lung_ml - after.lung_ml == pytest.approx(BALL_ML, abs=0.3)
    assert before.ml[CONSOLIDATION.key] - after.ml[CONSOLIDATION.key] == pytest.approx(BALL_ML, abs=0.3)
    undo()
    assert whole(analysed) == before and not analysed.figures.edited

    analysed.paint(lungs, "left", CHEST_WALL, 10)
    assert whole(analysed).ml[NORMAL.key] - before.ml[NORMAL.key] == pytest.approx(BALL_ML, abs=0.3)


def test_without_the_lungs_node_the_edited_map_is_measured_and_exported(analysed, lesion, phantom_result, tmp_path):
    logic, ct, before = analysed.logic, analysed.ct, whole(analysed)
    analysed.paint(logic.patternSegmentation(ct), FIBROSIS.key, lesion, 10)
    slicer.mrmlScene.RemoveNode(logic.lungSegmentation(ct))
    assert whole(analysed).ml[FIBROSIS.key] - before.ml[FIBROSIS.key] == pytest.approx(BALL_ML, abs=0.3)
    logic.exportResults(ct, tmp_path)
    assert np.mean(read_volume(tmp_path / "lungs.nrrd").voxels != phantom_result.lungs) < 1e-5
    assert voxels_in(analysed, analysed.edit("editLungsButton"), "right") > 500_000


def test_an_edit_that_leaves_no_lung_is_discarded_only_after_asking(analysed):
    analysed.logic.lungSegmentation(analysed.ct).GetSegmentation().RemoveAllSegments()
    assert "holds no lung" in analysed.message()
    analysed.press("analyzeButton", True)
    assert "discard" in analysed.message() and not analysed.figures.edited


def test_an_edit_that_was_never_measured_is_known_after_reopening(analysed, host, lesion, tmp_path):
    slicer.util.arrayFromVolume(analysed.ct)[0] = -1000
    slicer.util.arrayFromVolumeModified(analysed.ct)
    analysed.paint(analysed.logic.patternSegmentation(analysed.ct), FIBROSIS.key, lesion, 10)
    reopen(host, tmp_path)
    with pytest.raises(LungTextureError, match="get them back with your edits"):
        analysed.logic.exportResults(analysed.ct, tmp_path)
    assert "nalyze" not in analysed.ui.patternHint.text
    analysed.press("analyzeButton", False)
    assert "discard" in analysed.message() and analysed.logic.patternsOutdated(analysed.ct)


@pytest.mark.parametrize("lungs_deleted", [False, True])
def test_lung_that_was_erased_in_the_first_release_stays_out(analysed, host, lesion, tmp_path, lungs_deleted):
    before = analysed.figures.regions
    analysed.paint(analysed.logic.patternSegmentation(analysed.ct), CONSOLIDATION.key, lesion, 10, erase=True)
    if lungs_deleted:
        slicer.mrmlScene.RemoveNode(analysed.logic.lungSegmentation(analysed.ct))
    node = slicer.util.getNode("CT reading")
    record = json.loads(node.GetAttribute("LungTextureCAD.patterns"))
    del record["erasingLeftTheLungs"]
    node.SetAttribute("LungTextureCAD.patterns", json.dumps(record))
    node.RemoveAttribute("LungTextureCAD.lungs")
    reopen(host, tmp_path)
    assert before["whole"].lung_ml - whole(analysed).lung_ml == pytest.approx(BALL_ML, abs=0.3)
    assert analysed.figures.regions["right"].lung_ml == pytest.approx(before["right"].lung_ml, rel=0.005)
