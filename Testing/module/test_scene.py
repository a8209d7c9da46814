"""A reading in a saved scene, under transforms, and beside other volumes."""

import json

import numpy as np
import pytest
import slicer
from scipy.spatial.transform import Rotation

from lungtexture.patterns.classes import CONSOLIDATION, EMPHYSEMA, NORMAL
from lungtexture.scan.scan import Scan
from LungTextureCADLib.worker import services
from module.radiologist import PART_SOLID, SOLID, inside, is_tinted, node_ids, reopen, slab_around, slice_shifter


@pytest.fixture(scope="module")
def lesion(phantom, phantom_result):
    return inside(phantom_result.patterns, CONSOLIDATION.value, phantom.scan.affine)


def linear(degrees, shift):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("z", degrees, degrees=True).as_matrix(), shift
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(node, matrix)
    return node


def uneven_slices(slant_mm=0):
    """With a slant, the slices are warped and no longer only shifted."""
    shifts = np.interp(range(112), (0, 55, 111), (-8, -22, -8))
    return slice_shifter(shifts[:, None] + np.multiply(slant_mm, (-1, 1, -1, 1)), -111, 2)


def lung_ends(figures):
    """Without specks, which come and go as the scan is resampled."""
    heights = [row.s_mm for row in figures.slices if row.lung_ml >= 0.5]
    return heights[0], heights[-1]


def through(node, ras):
    return np.array(node.GetTransformToParent().TransformPoint(ras))


@pytest.mark.parametrize("left_handed", [False, True])
def test_a_reopened_scene_has_everything_and_runs_no_model(
    reader, host, phantom, lesion, tmp_path, monkeypatch, left_handed
):
    if left_handed:
        slicer.mrmlScene.Clear()
        affine = phantom.scan.affine @ np.diag([1, 1, -1, 1])
        affine[2, 3] *= -1
        reader.add(Scan(phantom.scan.voxels[::-1].copy(), affine))
    logic = reader.logic
    reader.analyze()
    for point in (SOLID, PART_SOLID):
        logic.addNodule(reader.ct, point)
    logic.overrideNodule(reader.ct, "N1", juxtapleural=True)
    logic.overrideSlice(reader.ct, lesion[2], "fibrosis")
    logic.setGuideline(reader.ct, "fleischner", "low")
    reader.paint(logic.noduleSegmentation(reader.ct), "N1", SOLID, 9)
    reader.catch_up()

    def state():
        labels = (reader.ui.suggestionLabel, reader.ui.noduleLabel, reader.ui.densityLabel)
        shown = host.pixel("Red", lesion).tolist(), host.view_texts("Red"), [label.text for label in labels]
        return (
            reader.figures,
            logic.nodules(reader.ct),
            reader.table("noduleTable"),
            reader.table("patternTable"),
            shown,
        )

    before, asked, submit = state(), [], logic.runner.submit
    allowed = {services.prepare, services.planes}
    if logic.patternSegmentation(reader.ct).GetSegmentation().GetNumberOfLayers() > 1:
        allowed.add(services.remeasurePatterns)  # Saving honeycombing's own layer sends the same event as Undo.
    with monkeypatch.context() as patch:
        patch.setattr(logic.runner, "submit", lambda order, *how: asked.append(order.service) or submit(order, *how))
        reopen(host, tmp_path)
        reader.catch_up()
        assert state() == before and set(asked) <= allowed

    reader.paint(logic.noduleSegmentation(reader.ct), "N1", SOLID, 11)
    reader.catch_up()
    assert reader.findings[0].diameter_mm == pytest.approx(22, abs=1)
    assert reader.findings[1] == before[1][1].findings and not reader.figures.edited


def test_a_scene_from_a_later_release_is_refused_and_left_alone(reader, host, tmp_path):
    reader.logic.addNodule(reader.ct, SOLID)
    node = slicer.util.getNode("CT reading")
    later = json.dumps(json.loads(node.GetAttribute("LungTextureCAD.nodules")) | {"format_version": 2})
    node.SetAttribute("LungTextureCAD.nodules", later)
    reopen(host, tmp_path)
    assert "format version 2" in reader.ui.scanLabel.text and not reader.ui.analyzeButton.enabled
    assert slicer.util.getNode("CT reading").GetAttribute("LungTextureCAD.nodules") == later


@pytest.mark.parametrize(
    "make",
    [lambda: linear(8, (20, -15, 30)), uneven_slices, lambda: uneven_slices(1)],
    ids=["linear", "uneven", "warped"],
)
def test_all_lands_in_the_right_place_under_a_transform(reader, host, phantom_result, phantom, lesion, make, tmp_path):
    transform = make()
    reader.ct.SetAndObserveTransformNodeID(transform.GetID())
    reader.analyze()
    reader.mark(through(transform, SOLID))
    assert reader.findings[0].texture == "solid" and reader.findings[0].diameter_mm == pytest.approx(12, abs=2)
    assert np.allclose(reader.findings[0].centre, through(transform, SOLID) * (-1, -1, 1), atol=1.5)
    assert is_tinted(host.pixel("Green", through(transform, lesion)))
    for end, expected in zip(lung_ends(reader.figures), lung_ends(phantom_result.figures), strict=True):
        assert end == pytest.approx(through(transform, (0, 0, expected))[2], abs=3)

    reopen(host, tmp_path)
    transform, segmentation = reader.ct.GetParentTransformNode(), reader.logic.patternSegmentation(reader.ct)
    assert segmentation.GetParentTransformNode() is (transform if transform.IsLinear() else None)
    before = reader.figures.regions["whole"].ml["emphysema"]
    clear_lung = through(transform, inside(phantom_result.patterns, NORMAL.value, phantom.scan.affine))
    reader.paint(segmentation, EMPHYSEMA.key, clear_lung, 10)
    reader.catch_up()
    assert reader.figures.regions["whole"].ml["emphysema"] - before == pytest.approx(4.19, abs=0.3)
    assert is_tinted(host.pixel("Red", clear_lung))


def test_a_tilted_series_keeps_its_shear_in_segments_and_in_a_saved_scene(reader, host, phantom, lesion, tmp_path):
    shear = np.eye(4)
    shear[1, 2] = 0.15
    slab = slab_around(phantom.scan, -23, 50)
    reader.add(Scan(slab.voxels, shear @ slab.affine))
    lesion, solid = (point - (0, 0.15 * point[2], 0) for point in (lesion, SOLID))
    reader.analyze()
    reader.mark(solid)
    reopen(host, tmp_path)
    assert is_tinted(host.pixel("Yellow", lesion))
    reader.paint(reader.logic.noduleSegmentation(reader.ct), "N1", solid, 9)
    reader.catch_up()
    assert reader.findings[0].diameter_mm == pytest.approx(18, abs=1) and not reader.figures.edited


def test_the_reading_moves_with_its_ct_and_keeps_the_corrections(analysed, host, lesion):
    logic, ct = analysed.logic, analysed.ct
    logic.addNodule(ct, SOLID)
    analysed.paint(logic.noduleSegmentation(ct), "N1", SOLID, 9)
    logic.overrideSlice(ct, lesion[2], "fibrosis")
    analysed.catch_up()
    volume, transform = analysed.figures.regions["whole"].lung_ml, linear(8, (20, -15, 31))
    for step in (lambda: ct.SetAndObserveTransformNodeID(transform.GetID()), ct.HardenTransform):
        step()
        analysed.catch_up()
        assert is_tinted(host.pixel("Red", through(transform, lesion)))
        assert logic.shownSlice(ct).overridden and not analysed.figures.edited
        assert analysed.figures.regions["whole"].lung_ml == pytest.approx(volume, rel=0.01)
        assert analysed.findings[0].diameter_mm == pytest.approx(18, abs=1)
        assert np.allclose(logic.nodulePoints(ct).GetNthControlPointPositionWorld(0), through(transform, SOLID))


def test_results_are_hidden_while_the_ct_is_not_the_one_analysed(analysed, host, lesion):
    analysed.logic.addNodule(analysed.ct, SOLID)
    voxels = slicer.util.arrayFromVolume(analysed.ct)
    original = voxels.copy()
    voxels[:] = np.roll(original, 30, axis=2)
    slicer.util.arrayFromVolumeModified(analysed.ct)
    analysed.catch_up()
    assert not is_tinted(host.pixel("Red", lesion)) and not host.view_texts("Red")
    assert "has changed" in analysed.ui.patternHint.text and not analysed.findings[0].is_nodule

    voxels[:] = original
    slicer.util.arrayFromVolumeModified(analysed.ct)
    analysed.catch_up()
    assert is_tinted(host.pixel("Red", lesion)) and analysed.findings[0].texture == "solid"


def test_each_of_two_cts_shows_only_its_own_reading(reader, host, held_back, phantom, lesion):
    first = reader.ct
    answer = held_back()
    second = reader.add(phantom.scan, "Other")
    answer()
    reader.wait()
    assert reader.logic.figures(first) and reader.figures is None and not reader.ui.patternResults.visible
    assert not is_tinted(host.pixel("Red", lesion)) and not host.view_texts("Red")
    reader.mark(SOLID)
    assert len(reader.logic.nodules(second)) == 1 and not reader.logic.nodules(first)

    slicer.util.setSliceViewerLayers(background=first)
    host.settle()
    assert reader.ct is first and not reader.table("noduleTable")
    assert is_tinted(host.pixel("Red", lesion)) and host.view_texts("Red")
    reader.logic.setOverlayVisible(first, False)
    host.look_at("Red", SOLID)
    assert np.ptp(host.pixels("Red")[80:], axis=2).max() == 0, "nothing of the other CT's nodule, below the slice label"


def test_deleting_the_ct_or_the_overlay_leaves_no_stray_nodes(reader, host, phantom):
    before = node_ids()
    reader.analyze()
    slicer.mrmlScene.RemoveNode(reader.logic.patternSegmentation(reader.ct))
    reader.catch_up()
    assert reader.figures is None and node_ids() == before

    reader.add(phantom.scan, "Other")
    reader.analyze()
    reader.mark(SOLID)
    slicer.mrmlScene.RemoveNode(reader.ct)
    host.settle()
    assert node_ids() == before and not reader.table("noduleTable")


def test_our_segmentations_leave_a_closing_scene_before_its_tree_does(analysed):
    """The application logs an error for each one that is still there."""
    scene, left = slicer.mrmlScene, []
    tag = scene.AddObserver(
        scene.StartCloseEvent, lambda *_: left.append(scene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode")), -1
    )
    scene.Clear()
    scene.RemoveObserver(tag)
    assert left == [0]
