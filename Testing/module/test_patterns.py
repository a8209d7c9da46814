"""From the Analyze button to the overlay, the table, the chart and the reader's corrections."""

import numpy as np
import pytest
import qt
import slicer

from lungtexture.export.wording import slice_label_text
from lungtexture.patterns.classes import CONSOLIDATION, EMPHYSEMA, LISTED, NORMAL
from LungTextureCADLib.panel.caption import Caption, Clearance
from LungTextureCADLib.scene.terminology import CONTEXT
from module.radiologist import CHEST_WALL, SOLID, inside, is_tinted, node_ids


@pytest.fixture(scope="module")
def lesion(phantom, phantom_result):
    return inside(phantom_result.patterns, CONSOLIDATION.value, phantom.scan.affine)


@pytest.fixture(scope="module")
def clear_lung(phantom, phantom_result):
    return inside(phantom_result.patterns, NORMAL.value, phantom.scan.affine)


def volume_of(reader, pattern):
    return reader.figures.regions["whole"].ml[pattern.key]


def test_the_overlay_is_the_engines_map_and_lies_on_the_anatomy(reader, host, phantom_result, lesion, clear_lung):
    reader.analyze()
    segmentation = reader.logic.patternSegmentation(reader.ct)
    shown = slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, CONSOLIDATION.key, reader.ct)
    assert np.mean(shown.astype(bool) != (phantom_result.patterns == CONSOLIDATION.value)) < 1e-5
    for view in ("Red", "Green", "Yellow"):
        red, green, blue = host.pixel(view, lesion)
        assert red > green + 20 > blue + 40
        assert not is_tinted(host.pixel(view, clear_lung))
        assert not is_tinted(host.pixel(view, CHEST_WALL))
    assert reader.ct.GetDisplayNode().GetLevel() == -600
    assert reader.ui.deviceLabel.text.startswith("Device: ") and "starting" not in reader.ui.deviceLabel.text


def test_legend_opacity_and_shortcut_control_the_overlay(analysed, host, lesion):
    ui, usual = analysed.ui, np.ptp(host.pixel("Red", lesion))
    ui.opacitySlider.value = 90
    assert np.ptp(host.pixel("Red", lesion)) > 2 * usual
    legend = ui.patternTable.item(LISTED.index(CONSOLIDATION), 0)
    legend.setCheckState(qt.Qt.Unchecked)
    assert not is_tinted(host.pixel("Red", lesion))
    legend.setCheckState(qt.Qt.Checked)
    host.shortcut("O")
    assert not is_tinted(host.pixel("Red", lesion))
    host.shortcut("O")
    assert is_tinted(host.pixel("Red", lesion))


def test_the_table_shows_each_region_in_either_unit(analysed):
    regions, row = analysed.figures.regions, LISTED.index(CONSOLIDATION)
    shares = [f"{regions[name].percent['consolidation']:.1f}" for name in ("whole", "right", "left")]
    assert analysed.table("patternTable")[row][1:] == shares
    analysed.choose("regionBox", "By zone")
    analysed.choose("unitBox", "mL")
    volumes = [f"{regions[name].ml['consolidation']:.0f}" for name in ("whole", "upper", "middle", "lower")]
    assert analysed.table("patternTable")[row][1:] == volumes
    assert analysed.table("patternTable")[len(LISTED)][1] == f"{regions['whole'].ild_ml:.0f}"
    starred = [cells[0].endswith("*") for cells in analysed.table("patternTable")[: len(LISTED)]]
    assert starred == [pattern.key in analysed.figures.model.simulated_only for pattern in LISTED]
    assert ("* checked only on simulation" in analysed.ui.densityLabel.text) == any(starred)
    unsmoothed = analysed.figures.densitometry.laa950_unsmoothed_percent
    assert f"Unsmoothed LAA-950 {unsmoothed:.1f} %" in analysed.ui.densityLabel.text
    analysed.choose("regionBox", "By side")
    analysed.choose("unitBox", "% of lung")


@pytest.mark.parametrize(("above", "left"), [(120, 0), (45, 0), (5, 150)])
def test_a_long_caption_keeps_clear_of_the_lungs(reader, host, above, left):
    lines = ["Fibrosis*, 41 % of this slice's lung", "with honeycombing*", "* checked only on simulation"]
    view = slicer.app.layoutManager().sliceWidget("Red").sliceView()
    before = host.pixels("Red")
    caption = Caption(view.renderWindow().GetRenderers().GetFirstRenderer())
    caption.show(lines, (1, 1, 0), Clearance(*before.shape[:2], above, left))
    view.scheduleRender()
    covered, (text,) = (host.pixels("Red") != before).any(axis=2), host.view_texts("Red")
    caption.remove()
    assert covered.any() and not covered[above:, left:].any()
    assert text.replace("·", "").split() == " ".join(lines).split()


def test_label_and_chart_follow_the_scroll(analysed, host):
    rows, chart = analysed.figures.slices, host.widget.panel.patterns.chart
    for index in range(3, len(rows), 17):
        host.look_at("Red", (0, 0, rows[index].s_mm))
        (text,) = host.view_texts("Red")
        assert text.startswith(slice_label_text(rows[index], analysed.figures.model))
        assert chart.markedSlice == index
    assert not host.view_texts("Green")
    host.look_at("Red", (0, 0, rows[0].s_mm + 4))
    assert not host.view_texts("Red")

    middle, left = qt.QPointF(chart.width * 30.5 / len(rows), 10), qt.Qt.LeftButton
    qt.QApplication.sendEvent(
        chart, qt.QMouseEvent(qt.QEvent.MouseButtonPress, middle, middle, left, left, qt.Qt.NoModifier)
    )
    assert analysed.logic.shownSlice(analysed.ct) == rows[30]


def test_the_shortcut_goes_through_the_abnormal_slices(analysed, host):
    abnormal = [row for row in analysed.figures.slices if row.label != "normal"]
    host.look_at("Red", (0, 0, abnormal[-2].s_mm))
    for keys, expected in (("J", abnormal[-1]), ("J", abnormal[0]), ("Shift+J", abnormal[-1])):
        host.shortcut(keys)
        assert analysed.logic.shownSlice(analysed.ct) == expected


def test_the_slice_on_screen_comes_first_and_cancel_leaves_nothing(reader, afresh, host, lesion):
    assert not is_tinted(host.pixel("Red", lesion))
    before, seen = node_ids(), []

    def on_progress(_fraction):
        seen.append(is_tinted(host.pixels("Red").reshape(-1, 3)[np.ptp(host.pixels("Red"), axis=2).argmax()]))
        reader.ui.cancelButton.click()

    panel = host.widget.panel
    panel.start(
        "", lambda onDone: reader.logic.analyze(reader.ct, False, on_progress, onDone), lambda job: job.result()
    )
    reader.wait()
    assert seen == [True]
    assert reader.figures is None and node_ids() == before
    assert not is_tinted(host.pixel("Red", lesion))


def test_figures_follow_an_edit_and_a_new_analysis_asks_first(analysed, host, clear_lung):
    before = volume_of(analysed, EMPHYSEMA)
    analysed.press("editPatternsButton")
    segmentation = slicer.util.getModuleWidget("SegmentEditor").editor.segmentationNode()
    analysed.paint(segmentation, EMPHYSEMA.key, clear_lung, 10)
    host.wait_until(lambda: analysed.figures.edited, seconds=60)
    slicer.util.selectModule("LungTextureCAD")
    assert volume_of(analysed, EMPHYSEMA) - before == pytest.approx(4.19, abs=0.3)
    assert "edited" in analysed.ui.densityLabel.text

    analysed.press("analyzeButton", False)
    assert "discard" in analysed.message() and analysed.figures.edited
    analysed.press("analyzeButton", True)
    assert "discard" in analysed.message() and not analysed.figures.edited
    assert volume_of(analysed, EMPHYSEMA) == pytest.approx(before, abs=0.01)


def test_an_undone_edit_is_no_edit(analysed, clear_lung):
    before = volume_of(analysed, EMPHYSEMA)
    undo = analysed.paint(analysed.logic.patternSegmentation(analysed.ct), EMPHYSEMA.key, clear_lung, 10)
    analysed.catch_up()
    undo()
    analysed.catch_up()
    assert not analysed.figures.edited and volume_of(analysed, EMPHYSEMA) == pytest.approx(before, abs=0.01)


def test_an_edit_during_the_analysis_is_kept(analysed, held_back, clear_lung):
    answer = held_back()
    analysed.paint(analysed.logic.patternSegmentation(analysed.ct), EMPHYSEMA.key, clear_lung, 10)
    answer()
    assert "edited during the analysis" in analysed.message()
    assert analysed.figures.edited


def test_a_slice_label_can_be_overridden_and_restored(analysed, host, lesion):
    host.look_at("Red", lesion)
    model_label = analysed.logic.shownSlice(analysed.ct).label
    analysed.choose("sliceLabelBox", "Emphysema")
    host.wait_until(lambda: analysed.logic.shownSlice(analysed.ct).overridden, seconds=60)
    host.settle()
    assert host.view_texts("Red")[0].replace("*", "").startswith("Emphysema (reader's label)")
    analysed.logic.addNodule(analysed.ct, SOLID)
    analysed.catch_up()
    assert analysed.logic.shownSlice(analysed.ct).label == "emphysema"
    analysed.choose("sliceLabelBox", "Automatic")
    host.wait_until(lambda: analysed.logic.shownSlice(analysed.ct).label == model_label, seconds=60)


def test_a_region_or_a_whole_pattern_is_called_something_else_in_one_step(analysed, host, lesion):
    def relabelled(step):
        before = volume_of(analysed, CONSOLIDATION)
        step()
        host.wait_until(lambda: volume_of(analysed, CONSOLIDATION) != before, seconds=60)
        host.settle()
        return [volume_of(analysed, pattern) for pattern in (CONSOLIDATION, EMPHYSEMA)]

    consolidation, emphysema = volume_of(analysed, CONSOLIDATION), volume_of(analysed, EMPHYSEMA)
    analysed.choose("relabelWhatBox", "all consolidation")
    analysed.choose("relabelAsBox", "emphysema")
    assert relabelled(lambda: analysed.press("relabelButton")) == pytest.approx([0, consolidation + emphysema])
    assert relabelled(lambda: analysed.press("undoRelabelButton")) == pytest.approx([consolidation, emphysema])

    analysed.choose("relabelWhatBox", "one region")
    analysed.choose("relabelAsBox", "normal")
    analysed.press("relabelButton")
    host.shortcut("Esc")
    assert not analysed.ui.relabelButton.checked and not analysed.logic.isPickingPoint(analysed.ct)
    analysed.press("relabelButton")
    assert relabelled(lambda: host.click("Red", lesion))[0] < consolidation / 2
    assert not is_tinted(host.pixel("Red", lesion)) and not analysed.ui.relabelButton.checked


def test_a_marked_nodule_is_not_counted_as_a_pattern(analysed):
    analysed.paint(analysed.logic.patternSegmentation(analysed.ct), CONSOLIDATION.key, SOLID, 6)
    analysed.catch_up()
    painted = volume_of(analysed, CONSOLIDATION)
    analysed.mark(SOLID)
    assert painted - volume_of(analysed, CONSOLIDATION) > 0.7
    analysed.press("deleteNoduleButton")
    analysed.catch_up()
    assert volume_of(analysed, CONSOLIDATION) == pytest.approx(painted)


def test_every_segment_has_a_term_that_slicer_knows(analysed):
    analysed.logic.addNodule(analysed.ct, SOLID)
    terminologies, meanings = slicer.modules.terminologies.logic(), set()
    for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        for segment in map(node.GetSegmentation().GetSegment, node.GetSegmentation().GetSegmentIDs()):
            entry = slicer.vtkSlicerTerminologyEntry()
            assert terminologies.DeserializeTerminologyEntry(segment.GetTerminology(), entry)
            assert terminologies.UpdateEntryFromLoadedTerminologies(entry, [CONTEXT], [])
            meanings.add(entry.GetTypeObject().GetCodeMeaning())
    assert meanings == {"Lung", "Nodule", *(pattern.code[2] for pattern in LISTED)}
