"""A CT and its prior in one scene."""

import csv

import numpy as np
import pytest
import slicer

from engine.ct_files import ct_slices, strided, write_series
from host.extensions import ctkDICOMDatabase
from lungtexture.errors import LungTextureError
from lungtexture.simulation.follow_up_phantom import make_follow_up
from LungTextureCADLib.logic import DaysNeeded, WordNeeded
from LungTextureCADLib.scene import views
from LungTextureCADLib.scene.volumes import flipped
from module.radiologist import NON_SOLID, PART_SOLID, SOLID, reopen


def changes(logic, ct):
    logic.update(ct)
    return [(row.name, row.prior_name, row.change) for row in logic.comparison(ct).nodules]


def test_a_comparison_follows_both_readings_links_the_views_and_is_saved(reader, host, phantom, tmp_path):
    logic, prior, later = reader.logic, reader.ct, make_follow_up(phantom)
    now, before = ({change: flipped(pair[scan]) for change, pair in later.places.items()} for scan in (0, 1))
    for point in (SOLID, PART_SOLID):
        logic.addNodule(prior, point)
    ct = reader.add(later.scan, "Later")
    logic.addNodule(ct, now["new"])
    with pytest.raises(DaysNeeded) as asked:
        logic.compare(ct, prior)
    assert logic.figures(ct) is None, "it asks before the work"
    logic.compare(ct, asked.value.prior, days=180)
    assert changes(logic, ct) == [("N1", "", "new"), ("N2", "N1", "growing"), ("", "N2", "gone")]
    logic.addNodule(prior, NON_SOLID)
    logic.mendMatchAt(ct, 0, PART_SOLID)
    assert [row[:2] for row in changes(logic, ct)] == [("N1", "N2"), ("N2", "N1"), ("N3", "N3")]
    logic.removeNodule(ct, "N3")
    assert changes(logic, ct)[2] == ("", "N3", "stable"), "it is not marked for the reader twice"

    assert [picture.shape for picture in logic.changePictures(ct, 1)] == [(256, 256, 3)] * 2
    logic.setNewDiseaseVisible(ct, True)
    logic.showSideBySide(ct)
    rows, alike = logic.comparison(ct).nodules, logic.comparison(ct).regions[0].alike_points
    reopen(host, tmp_path)
    ct, prior = (slicer.mrmlScene.GetFirstNodeByName(name) for name in ("Later", "CT"))
    assert logic.comparison(ct).nodules == rows and logic.prior(ct) is prior and logic.isNewDiseaseVisible(ct)
    assert logic.comparison(ct).regions[0].alike_points == alike is not None
    logic.showSideBySide(ct)
    host.click("Red", now["stable"])
    sight = slicer.util.getNode("CT matching place").GetNthControlPointPositionWorld(0)
    assert np.allclose(sight, before["stable"], atol=2) and views.shownHeight(prior) == pytest.approx(1, abs=2)
    host.look_at("Yellow", before["stable"] - (0, 0, 40))
    level = later.breath.to_repeat(flipped([before["stable"] - (0, 0, 40)]))[0, 2]
    assert views.shownHeight(ct) == pytest.approx(level, abs=2.5)

    logic.unmendMatch(ct, "N1")
    logic.exportResults(ct, tmp_path / "out")
    with (tmp_path / "out" / "changes.csv").open(encoding="utf-8-sig") as table:
        assert sorted(row["change"] for row in csv.DictReader(table)) == ["gone", "growing", "new", "stable"]
    logic.mendMatch(ct, None, "N1")
    assert ("", "N1", "gone") in changes(logic, ct), "and the point that only this match had marked goes"

    slicer.util.arrayFromVolume(prior)[0] = 0
    slicer.util.arrayFromVolumeModified(prior)
    host.settle()
    with pytest.raises(LungTextureError, match="comparison is out of date"):
        logic.findingsText(ct)
    slicer.mrmlScene.RemoveNode(prior)
    host.settle()
    assert logic.prior(ct) is None and not logic.isNewDiseaseVisible(ct) and len(logic.nodules(ct)) == 1
    assert len(views.onScreen(ct)) == 3


def test_a_prior_comes_from_the_database_and_another_patient_needs_the_readers_word(
    host, phantom, tmp_path, monkeypatch
):
    logic, scan = host.widget.logic, strided(phantom.scan, (16, 4, 4))
    studies = {"now": {}, "old": {"StudyDate": "20220101"}, "recent": {"StudyDate": "20230101"}}
    for name, attributes in (studies | {"other": {"PatientID": "P-18"}}).items():
        write_series(ct_slices(scan, **attributes), tmp_path / name)
    monkeypatch.setattr(slicer, "dicomDatabase", ctkDICOMDatabase(tmp_path))
    ct = logic.loadCT(tmp_path / "old")
    assert [series.date for series in logic.priorCandidates(ct)] == ["2024-01-31", "2023-01-01"]
    priors = []
    for prior, doubt in [(logic.priorCandidates(ct)[0], "later scan")] * 2 + [(tmp_path / "other", "patient IDs")]:
        with pytest.raises(WordNeeded, match=doubt) as asked:
            logic.compare(ct, prior)
        priors.append(asked.value.prior)
    assert priors[0] is priors[1] and views.backgroundVolume() is ct
    with pytest.raises(LungTextureError, match="its own prior"):
        logic.compare(ct, ct)
