"""The panel's tasks from end to end: proposals, lobes, a comparison, the report's notes, and a cohort."""

import numpy as np
import pytest
import qt
import slicer

from engine.ct_files import ct_slices, strided, write_series
from lungtexture.export.results import write_results
from lungtexture.reading import Reading
from lungtexture.scan.volume_files import write_nrrd
from lungtexture.simulation.follow_up_phantom import make_follow_up
from LungTextureCADLib.scene.volumes import flipped
from module.radiologist import PART_SOLID, SOLID, Radiologist, fits, slab_around
from module.test_proposals import proposing  # noqa: F401


def column(reader, table, index):
    return [row[index] for row in reader.table(table)]


def test_proposals_are_read_with_two_keys_and_the_advice_waits_for_them(reader, host, proposing):  # noqa: F811
    ui, bar = reader.ui, host.widget.panel.tasks.bar
    reader.analyze()
    reader.logic.selectNodule(reader.ct, "P1")
    host.shortcut("A")
    assert bar.tabText(1) == "Nodules (3)", "no verdict on what the panel does not show"
    reader.choose("guidelineBox", "Lung-RADS v2022")
    assert "unread proposals" in ui.suggestionLabel.text and "P1, if accepted: Category 4A" in ui.noduleAdviceLabel.text
    assert "P1 (unread proposal)" in host.view_texts("Red")[0] and fits(host)

    host.shortcut("X")
    assert reader.logic.shownSlice(reader.ct).s_mm == pytest.approx(PART_SOLID[2], abs=1)
    host.shortcut("A")
    assert column(reader, "noduleTable", 0) == ["N1", "P3", "P1"]
    assert column(reader, "noduleTable", 4)[1:] == ["unread", ""] and ui.noduleTable.currentRow() == 1
    host.shortcut("X")
    host.shortcut("A")
    ui.noduleTable.selectRow(0)
    host.settle()
    assert not ui.acceptButton.visible and bar.tabText(1) == "Nodules" and "can miss a nodule" in ui.noduleHint.text
    reader.press("deleteNoduleButton")
    host.turn_to(ui.patternTable)
    host.shortcut("P")
    assert ui.acceptButton.visible and ui.noduleLabel.text.startswith("P2: part-solid")


def test_the_figures_and_a_nodule_have_their_lobes(whole, reader, host, proposing):  # noqa: F811
    proposing[:] = [SOLID]
    reader.analyze()
    reader.choose("regionBox", "By lobe")
    volumes = [f"{reader.figures.regions[key].lung_ml:.0f}" for key in ("whole", "RUL", "RML", "RLL", "LUL", "LLL")]
    assert reader.table("patternTable")[-1][1:] == volumes and "issure" in reader.ui.densityLabel.text
    assert fits(host)
    reader.choose("regionBox", "By side")
    shown = reader.logic.areLobesVisible(reader.ct)
    host.shortcut("L")
    assert reader.logic.areLobesVisible(reader.ct) != shown
    assert reader.edit("editLobesButton") is reader.logic.lobeSegmentation(reader.ct)

    host.shortcut("P")
    host.shortcut("A")
    assert column(reader, "noduleTable", 3)[0].startswith("R")
    reader.choose("lobeBox", "Right middle lobe")
    assert column(reader, "noduleTable", 3) == ["RML"] and "Right middle lobe" in reader.ui.noduleLabel.text


def test_a_prior_is_compared_and_a_match_is_mended(reader, host, phantom):
    ui, logic, later = reader.ui, reader.logic, make_follow_up(phantom)
    grown = flipped(later.places["growing"][0])
    earlier = reader.add(slab_around(phantom.scan, SOLID[2], 24), "Earlier")
    logic.addNodule(earlier, SOLID)
    logic._reading(earlier).select(None)
    logic.addNodule(reader.add(slab_around(later.scan, grown[2], 24), "Later"), grown)
    assert not reader.reach("compareButton").enabled
    reader.choose("priorBox", "Earlier")
    reader.press("compareButton")
    assert "number of days" in ui.comparisonLabel.text and not logic.comparison(reader.ct)
    ui.daysBox.findChild(qt.QLineEdit).text = "180 days"
    reader.press("compareButton")
    assert "180 days earlier" in ui.comparisonLabel.text and logic.isSideBySide(reader.ct)
    assert column(reader, "changeTable", 1) == ["growing"]
    assert logic.selectedNodule(earlier), "the highlighted row is shown in both scans"

    ui.changeTable.selectRow(0)
    host.wait_until(lambda: ui.priorPicture.pixmap and not ui.priorPicture.pixmap.isNull(), seconds=60)
    pictures = [label.pixmap.toImage() for label in (ui.priorPicture, ui.currentPicture)]
    before, now = (sum(image.pixelColor(x, 64).red() > 128 for x in range(32, 96)) for image in pictures)
    assert 0 < before < now and "doubling time" in ui.changeLabel.text and fits(host)
    reader.choose("matchBox", "Not in the prior")
    reader.catch_up()
    assert column(reader, "changeTable", 1)[0] == "new" and ui.changeTable.rowCount == 2
    reader.press("pickMatchButton")
    host.click("Yellow", SOLID)
    host.wait_until(lambda: ui.changeTable.rowCount == 1, seconds=60)
    assert ui.matchBox.currentText.startswith("Is the prior's N1")
    reader.choose("changeWordBox", "Stable")
    assert "reader's judgement" in ui.changeLabel.text

    reader.press("patternChangesButton")
    change = logic.comparison(reader.ct).regions[0]
    assert float(reader.table("patternChangeTable")[-1][1]) == pytest.approx(change.lung_change_percent, abs=0.05)
    assert "Lung volume from" in ui.patternChangeLabel.text and fits(host)
    reader.press("noduleChangesButton")
    reader.press("priorButton")
    reader.press("removeComparisonButton")
    assert not logic.prior(reader.ct) and not ui.changeTable.visible and ui.compareButton.visible


def test_a_doubtful_prior_is_compared_only_on_the_readers_word(host, phantom, tmp_path):
    reader, scan = Radiologist(host), strided(phantom.scan, (16, 4, 4))
    reader.press("loadFolderButton", write_series(ct_slices(scan), tmp_path / "now"))
    reader.press("priorFolderButton", write_series(ct_slices(scan, PatientID="P-18"), tmp_path / "other"))
    reader.ui.daysBox.value = 90
    reader.press("compareButton", False)
    assert "different patient IDs" in reader.message() and reader.figures is None
    assert reader.ct.GetName() == "now" and reader.ui.priorBox.currentText == "other"
    reader.ui.ctSelector.setCurrentNode(slicer.util.getNode("other"))
    host.settle()
    assert reader.ui.daysBox.value == 0 and not reader.ui.compareButton.enabled, "the days were of that pair"


def test_the_readers_notes_reach_the_text_and_stay_with_their_ct(reader, host, phantom):
    ui, first = reader.ui, reader.ct
    reader.logic.addNodule(first, SOLID)
    reader.choose("uipBox", "Probable UIP pattern")
    for piece in ("Compare ", "<b>next</b> year."):
        ui.commentEdit.insertPlainText(piece)
        host.settle()
    ui.readerEdit.insert("Dr Ünal")
    host.look_at("Red", SOLID)
    host.shortcut("K")
    host.wait_until(lambda: "Compare <b>next</b> year." in ui.findingsPreview.plainText, seconds=60)
    notes = reader.logic.reportNotes(first)
    assert (notes.uip, notes.reader) == ("probable-uip", "Dr Ünal") and np.allclose(notes.key_images, [SOLID[2]])
    reader.press("removeKeyImageButton")
    assert not reader.logic.keyImages(first)
    reader.add(phantom.scan, "Next")
    assert not (ui.commentEdit.plainText or ui.readerEdit.text or ui.findingsPreview.plainText)


def test_a_cohorts_row_opens_with_its_results(reader, host, phantom, phantom_result, tmp_path):
    write_nrrd(phantom.scan, tmp_path / "chest.nrrd")
    write_results(Reading(phantom.scan, phantom_result), tmp_path / "out" / "chest")
    table = "input,output,status,ild_percent\nchest.nrrd,chest,ok,6.618\nbad.nrrd,,failed,\n"
    (tmp_path / "out" / "cohort.csv").write_text(table)
    (tmp_path / "out" / "cohort.html").touch()
    reader.press("cohortFolderButton", tmp_path / "out")
    assert reader.table("cohortTable") == [["chest", "", "6.6", ""], ["bad.nrrd", "failed", "", ""]]
    reader.press("cohortPageButton")
    assert reader.message() == str(tmp_path / "out" / "cohort.html")
    reader.ui.cohortTable.selectRow(0)
    host.settle()
    reader.press("cohortOpenButton")
    assert reader.ct.GetName() == "chest" and reader.ui.patternTable.visible
    assert reader.figures.regions["whole"].ml == pytest.approx(phantom_result.figures.regions["whole"].ml)
