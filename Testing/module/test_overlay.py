"""The overlay under nodules, corrections in one step, the 3D view, and the Data tree."""

import numpy as np
import pytest
import slicer

from lungtexture.errors import LungTextureError
from lungtexture.patterns.classes import CONSOLIDATION, FIBROSIS, GROUND_GLASS
from module.radiologist import SOLID, inside, is_tinted, node_ids, reopen


@pytest.fixture(scope="module")
def lesion(phantom, phantom_result):
    return inside(phantom_result.patterns, CONSOLIDATION.value, phantom.scan.affine)


def drawn(reader, pattern):
    node = reader.logic.patternSegmentation(reader.ct)
    return np.count_nonzero(slicer.util.arrayFromSegmentBinaryLabelmap(node, pattern.key, reader.ct))


def ml(reader, pattern):
    return reader.figures.regions["whole"].ml[pattern.key]


def test_a_marked_nodule_loses_its_tint_until_it_is_rejected_or_removed(analysed, host, lesion, phantom, tmp_path):
    logic, before = analysed.logic, drawn(analysed, CONSOLIDATION)
    logic.addNodule(analysed.ct, lesion)
    logic.overrideNodule(analysed.ct, "N1", forced=True)
    analysed.catch_up()
    covered = drawn(analysed, CONSOLIDATION)
    assert covered < before and not analysed.figures.edited
    assert covered * phantom.scan.voxel_mm3 / 1000 == pytest.approx(ml(analysed, CONSOLIDATION))

    reopen(host, tmp_path)
    logic.rejectNodule(analysed.ct, "N1")
    analysed.catch_up()
    assert drawn(analysed, CONSOLIDATION) == before and not analysed.figures.edited
    logic.rejectNodule(analysed.ct, "N1", False)
    analysed.catch_up()
    assert drawn(analysed, CONSOLIDATION) == covered
    logic.removeNodule(analysed.ct, "N1")
    analysed.catch_up()
    assert drawn(analysed, CONSOLIDATION) == before and is_tinted(host.pixel("Red", lesion))
    assert logic.patternSegmentation(analysed.ct).GetSegmentation().GetNumberOfSegments() == 7


def test_a_region_a_slice_and_a_class_are_corrected_in_one_step_and_undone(analysed, host, lesion):
    logic, ct, before = analysed.logic, analysed.ct, analysed.figures
    consolidation, glass = ml(analysed, CONSOLIDATION), ml(analysed, GROUND_GLASS)
    logic.setPatternVisible(ct, FIBROSIS.key, False)
    logic.overrideSlice(ct, lesion[2], "normal")
    assert ml(analysed, CONSOLIDATION) < consolidation and not analysed.figures.edited
    logic.overrideSlice(ct, lesion[2], None)
    assert analysed.figures.regions == before.regions

    nodes = node_ids()
    logic.pickPoint(ct, lambda ras: logic.relabelRegion(ct, ras, GROUND_GLASS.key))
    host.click("Red", lesion)
    assert not logic.isPickingPoint(ct) and node_ids() == nodes
    assert ml(analysed, GROUND_GLASS) - glass > 0.8 * consolidation and analysed.figures.edited
    logic.relabelPattern(ct, GROUND_GLASS.key, "normal")
    assert ml(analysed, GROUND_GLASS) == drawn(analysed, GROUND_GLASS) == 0
    assert not logic.patternSegmentation(ct).GetDisplayNode().GetSegmentVisibility(FIBROSIS.key)
    with pytest.raises(LungTextureError, match="discard"):
        logic.analyze(ct)

    logic.undoRelabel(ct)
    logic.undoRelabel(ct)
    assert analysed.figures == before and logic.canUndoRelabel(ct)
    analysed.paint(logic.patternSegmentation(ct), FIBROSIS.key, lesion, 5)
    assert not logic.canUndoRelabel(ct), "it would wipe out the stroke"


def test_results_lie_in_their_cts_study_and_the_3d_view_follows_them(reader, host):
    logic, ct, tree = reader.logic, reader.ct, slicer.mrmlScene.GetSubjectHierarchyNode()
    study = tree.CreateStudyItem(tree.CreateSubjectItem(tree.GetSceneItemID(), "Patient"), "Study")
    tree.CreateItem(study, ct)
    with pytest.raises(LungTextureError, match="nothing to show"):
        logic.show3D(ct)
    logic.analyze(ct)
    logic.show3D(ct)
    logic.addNodule(ct, SOLID)
    host.wait_until(lambda: slicer.mrmlScene.GetFirstNodeByName("CT nodules in 3D"), seconds=60)
    points = slicer.util.arrayFromModelPoints(slicer.util.getNode("CT nodules in 3D"))
    assert np.allclose(points.mean(axis=0), SOLID, atol=1) and np.allclose(np.ptp(points, axis=0)[:2], 12, atol=1)
    for kind in ("Segmentation", "Markups", "Model"):
        ours = [node for node in slicer.util.getNodesByClass(f"vtkMRML{kind}Node") if node.GetName().startswith("CT ")]
        assert ours and {tree.GetItemParent(tree.GetItemByDataNode(node)) for node in ours} == {study}
    logic.show3D(ct, False)
    assert not logic.is3DShown(ct)


def test_a_click_brings_the_other_views_and_the_next_ct_gets_the_guideline(reader, host, phantom, tmp_path):
    logic, first = reader.logic, reader.ct
    logic.setGuideline(first, "fleischner", "high")
    reader.mark(SOLID)
    offsets = [slicer.util.getNode(f"vtkMRMLSliceNode{view}").GetSliceOffset() for view in ("Yellow", "Green", "Red")]
    assert np.allclose(np.abs(offsets), np.abs(SOLID), atol=1)
    second = reader.add(phantom.scan, "Next")
    assert (logic.guideline(second).guideline, logic.guideline(second).risk) == ("fleischner", None)
    logic.setGuideline(second, "lung-rads")
    logic.setReportNotes(second, uip="probable-uip", comment="a < b", reader="Dr. Ö")
    notes = logic.reportNotes(second)
    reopen(host, tmp_path)
    first, second = (slicer.mrmlScene.GetFirstNodeByName(name) for name in ("CT", "Next"))
    assert (logic.guideline(first).risk, logic.guideline(second).guideline) == ("high", "lung-rads")
    assert logic.reportNotes(second) == notes
