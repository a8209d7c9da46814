"""From a click in a slice view to type, size and guideline, with no analysis of the lungs before it."""

import re
from unittest import mock

import numpy as np
import pytest
import slicer

from lungtexture.scan.scan import Scan
from LungTextureCADLib.worker import services
from module.radiologist import CHEST_WALL, NON_SOLID, PART_SOLID, SOLID, node_ids, reopen

ASIDE = np.array([3.0, 0, 0])


def types(reader):
    return [row[1].removesuffix(" ?") for row in reader.table("noduleTable")]


@pytest.mark.parametrize(("clicked", "kind", "readings"), [(SOLID, "solid", 1), (NON_SOLID, "non-solid", 2)])
def test_a_reading_starts_while_the_mouse_rests_and_serves_only_there(reader, host, clicked, kind, readings):
    runner = reader.logic.runner
    reader.logic.prepare(reader.ct)
    with mock.patch.object(runner, "submit", wraps=runner.submit) as submit:
        host.press(reader.ui.markButton)
        host.hover("Red", SOLID)
        host.wait_until(lambda: submit.called, seconds=60)
        assert not reader.findings
        host.click("Red", clicked)
        reader.catch_up()
    assert types(reader) == [kind]
    assert [call.args[0].service for call in submit.call_args_list].count(services.readNodule) == readings


def test_a_click_in_any_view_gives_type_size_box_planes_and_outline(reader, host):
    for view, point in (("Green", NON_SOLID), ("Yellow", PART_SOLID), ("Red", SOLID)):
        reader.mark(point, view)
    assert types(reader) == ["non-solid", "part-solid", "solid"]
    name, _type, size, place, _status = reader.table("noduleTable")[2]
    assert (name, place) == ("N3", "Right") and float(size) == pytest.approx(12, abs=2)
    assert sum(map(int, re.findall(r"(\d+) %", reader.ui.noduleLabel.text))) == pytest.approx(100, abs=2)
    assert f"N3: solid nodule, {size} mm" in host.view_texts("Red")[0]
    assert reader.logic.nodulePoints(reader.ct).GetNthControlPointLabel(2).strip() == "N3"
    assert reader.logic.nodulePoints(reader.ct).GetNthControlPointDescription(2) == f"solid {size} mm"
    assert set(reader.logic.noduleSegmentation(reader.ct).GetSegmentation().GetSegmentIDs()) == {
        "N1",
        "N2",
        "N2_solid",
        "N3",
    }
    red, green, blue = host.pixel("Green", SOLID + ASIDE + ASIDE[::-1] * -1)
    assert red > blue > green, "the outline of a solid nodule is pink"

    (box,) = slicer.util.getNodesByClass("vtkMRMLMarkupsROINode")
    assert np.allclose(box.GetSize(), 44.8) and np.allclose(box.GetCenter(), SOLID, atol=1.5)
    host.wait_until(lambda: reader.ui.sagittalPlane.grab().toImage().pixelColor(20, 20).red() < 100, seconds=60)
    for plane in (reader.ui.axialPlane, reader.ui.coronalPlane, reader.ui.sagittalPlane):
        picture = plane.grab().toImage()
        assert picture.pixelColor(picture.width() // 2, picture.height() // 2).red() in range(150, 220)
    assert not reader.ui.markButton.checked


def test_dragging_selecting_and_deleting(reader, host):
    before = node_ids()
    host.shortcut("N")
    host.click("Red", SOLID)
    reader.catch_up()
    reader.choose("typeBox", "part-solid")
    host.drag("Red", SOLID, SOLID + ASIDE)
    reader.catch_up()
    assert reader.findings[0].point[0] == pytest.approx(-SOLID[0] - 3, abs=1)
    assert types(reader) == ["part-solid"], "within its nodule, a point keeps what the reader said"

    host.drag("Red", SOLID + ASIDE, (*CHEST_WALL[:2], SOLID[2]))
    reader.catch_up()
    assert types(reader) == ["no nodule"]
    reader.mark(NON_SOLID)
    host.look_at("Red", (0, 0, -60))
    reader.ui.noduleTable.selectRow(0)
    assert slicer.util.getNode("vtkMRMLSliceNodeRed").GetSliceOffset() == pytest.approx(SOLID[2], abs=0.1)

    reader.logic.nodulePoints(reader.ct).RemoveNthControlPoint(0)
    reader.catch_up()
    assert [row[:2] for row in reader.table("noduleTable")] == [["N2", "non-solid"]]
    reader.ui.noduleTable.selectRow(0)
    host.settle()
    reader.press("deleteNoduleButton")
    assert not reader.table("noduleTable") and node_ids() == before


def test_an_answer_that_arrives_while_the_reader_aims_does_not_take_the_click(reader, host):
    host.press(reader.ui.markButton)
    reader.logic.addNodule(reader.ct, SOLID)
    host.click("Red", NON_SOLID)
    reader.catch_up()
    assert types(reader) == ["solid", "non-solid"]


def test_a_click_outside_the_volume_leaves_the_scene_as_it_was(reader, host):
    before = node_ids()
    reader.mark((0, 0, 400))
    assert "outside the volume" in reader.message()
    assert node_ids() == before

    reader.mark(SOLID)
    points = reader.logic.nodulePoints(reader.ct)
    points.SetNthControlPointPosition(0, 0, 0, 400)
    assert "outside the volume" in reader.message()
    assert np.allclose(points.GetNthControlPointPosition(0), SOLID, atol=1) and types(reader) == ["solid"]


def test_a_nodule_cannot_be_counted_twice(reader):
    reader.logic.addNodule(reader.ct, SOLID + ASIDE)
    reader.mark(SOLID - ASIDE)
    assert "marked already, as N1" in reader.message()
    assert reader.logic.nodulePoints(reader.ct).GetNumberOfControlPoints() == 1


def test_a_class_can_be_forced_and_taken_back(reader):
    reader.mark(CHEST_WALL)
    reader.choose("typeBox", "solid")
    reader.host.wait_until(lambda: types(reader) in (["solid"], ["solid mass"]), seconds=60)
    assert "class forced" in reader.ui.noduleLabel.text.lower()
    reader.choose("typeBox", "Automatic type")
    reader.host.wait_until(lambda: types(reader) == ["no nodule"], seconds=60)


def test_a_point_that_the_model_turns_down_can_be_forced_or_rejected(reader, host):
    reader.mark(CHEST_WALL)
    assert "the model saw no nodule here" in reader.logic.findingsText(reader.ct)
    reader.press("forceCheckBox")
    host.wait_until(lambda: reader.findings[0].is_finding, seconds=60)
    reader.press("rejectCheckBox")
    assert types(reader) == ["rejected"] and "rejected by the reader: N1" in reader.logic.findingsText(reader.ct)
    reader.press("rejectCheckBox")
    reader.press("forceCheckBox")
    host.wait_until(lambda: reader.findings[0].turned_down, seconds=60)


def test_the_readers_work_waits_for_a_point_that_was_dragged_away(reader, host, tmp_path):
    def drag(ras):
        reader.logic.nodulePoints(reader.ct).SetNthControlPointPosition(0, *ras)
        reader.catch_up()

    logic = reader.logic
    measured = logic.addNodule(reader.ct, SOLID).findings
    logic.overrideNodule(reader.ct, "N1", suspicious=True)
    reader.paint(logic.noduleSegmentation(reader.ct), "N1", SOLID, 10)
    drag(NON_SOLID)
    assert types(reader) == ["non-solid"] and not reader.findings[0].overrides.suspicious
    logic.overrideNodule(reader.ct, "N1", upper_lobe=True)
    reopen(host, tmp_path)
    drag(SOLID + ASIDE)
    (back,) = reader.findings
    assert (back.id, back.edited, back.overrides.suspicious, back.overrides.upper_lobe) == (
        measured.id,
        True,
        True,
        None,
    )
    assert back.diameter_mm == pytest.approx(20, abs=1)
    outlines = logic.noduleSegmentation(reader.ct)
    painted = slicer.util.arrayFromSegmentBinaryLabelmap(outlines, "N1", reader.ct).sum()
    assert painted * np.prod(reader.ct.GetSpacing()) == pytest.approx(back.volume_mm3)
    assert logic.addNodule(reader.ct, NON_SOLID).findings.overrides.upper_lobe, "a new point finds it too"
    outlines.GetSegmentation().RemoveSegment("N1")
    reader.catch_up()
    assert reader.findings[0].diameter_mm == pytest.approx(measured.diameter_mm, abs=1)


def test_the_whole_scan_and_the_patient_are_marked_and_saved(reader, host, tmp_path):
    ui, before = reader.ui, node_ids()
    reader.press("clearCheckBox")
    reader.press("clearCheckBox")
    assert node_ids() == before
    reader.choose("guidelineBox", "Lung-RADS v2022")
    reader.press("clearCheckBox")
    ui.findingEdit.insert("goitre")
    ui.ageBox.value = 62
    reopen(host, tmp_path)
    assert "Category 1S" in ui.suggestionLabel.text and "Category 1S" in reader.logic.findingsText(reader.ct)
    assert ui.findingsButton.enabled and (ui.findingEdit.text, ui.ageBox.value) == ("goitre", 62)

    reader.mark(SOLID)
    assert "needs your answer on sex" in ui.brockLabel.text
    answers = {"sex": "Male", "family": "None in family", "emphysema": "Emphysema", "lobe": "Right lower lobe"}
    for box, answer in (answers | {"spiculation": "Spiculated", "incomplete": "0: prior awaited"}).items():
        reader.choose(f"{box}Box", answer)
    assert ui.brockLabel.text.startswith("Brock risk 1") and "consider 4X" in ui.noduleAdviceLabel.text
    assert "Whole scan: Category 0S" in ui.suggestionLabel.text
    reader.choose("airwayBox", "Subsegmental")
    assert "N1: Category 2" in ui.noduleAdviceLabel.text
    reader.choose("cystBox", "Multilocular cyst")
    assert "N1: Category 4A" in ui.noduleAdviceLabel.text and types(reader) == ["multilocular cyst"]


def test_the_suggestion_follows_guideline_and_overrides(reader, host):
    ui = reader.ui
    reader.mark(SOLID)
    assert not ui.suggestionLabel.text
    reader.choose("guidelineBox", "Lung-RADS v2022")
    assert "Category 4A" in ui.suggestionLabel.text and "no prior compared" in ui.scopeLabel.text
    ui.sizeBox.value = 7.0
    host.settle()
    assert "Category 3" in ui.suggestionLabel.text and "measured: " in ui.noduleLabel.text
    reader.choose("changeBox", "Stable")
    ui.monthsBox.value = 6
    host.settle()
    assert "Category 2" in ui.suggestionLabel.text
    reader.choose("changeBox", "New")
    assert "Category 4A" in ui.suggestionLabel.text and not ui.noduleAdviceLabel.visible, "nothing is said twice"
    reader.choose("changeBox", "New or growing?")
    ui.suspiciousCheckBox.click()
    host.settle()
    assert "Category 4X" in ui.suggestionLabel.text
    ui.measuredButton.click()
    reader.choose("guidelineBox", "Fleischner 2017")
    assert ui.riskBox.visible and "under 35" in ui.scopeLabel.text
    reader.choose("riskBox", "High risk")
    assert "PET/CT" in ui.suggestionLabel.text
    reader.choose("benignBox", "Benign pattern")
    assert "No routine follow-up" in ui.suggestionLabel.text
    assert reader.findings[0].model_texture == "solid"


def test_a_calcified_nodule_opens_the_question(reader, phantom):
    voxels = phantom.scan.voxels.copy()
    i, j, k = np.rint(phantom.scan.to_index(SOLID * (-1, -1, 1))).astype(int)
    voxels[k - 1 : k + 2, j - 2 : j + 3, i - 2 : i + 3] = 1200
    reader.add(Scan(voxels, phantom.scan.affine))
    reader.mark(SOLID)
    reader.choose("guidelineBox", "Lung-RADS v2022")
    assert "Category 4A" in reader.ui.suggestionLabel.text
    assert "calcification is benign" in reader.ui.suggestionLabel.text
    assert reader.ui.correctionSection.visible


def test_sizes_follow_the_segments(reader, host):
    reader.mark(PART_SOLID)
    model, outlines = reader.findings[0].sizes, reader.logic.noduleSegmentation(reader.ct)
    reader.paint(outlines, "N1_solid", PART_SOLID, 6.5)
    host.wait_until(lambda: reader.findings[0].edited, seconds=60)
    assert reader.findings[0].solid_diameter_mm == pytest.approx(13, abs=1)
    assert reader.findings[0].sizes.volume_mm3 == pytest.approx(model.volume_mm3, rel=0.05)

    reader.paint(outlines, "N1", PART_SOLID, 15)
    reader.catch_up()
    assert float(reader.table("noduleTable")[0][2]) == pytest.approx(30, abs=1)
    host.drag("Red", PART_SOLID, PART_SOLID + ASIDE)
    reader.catch_up()
    assert reader.findings[0].diameter_mm == pytest.approx(30, abs=1)

    outlines.GetSegmentation().RemoveSegment("N1")
    reader.catch_up()
    assert not reader.findings[0].edited
    assert reader.findings[0].diameter_mm == pytest.approx(model.diameter_mm, abs=1)
