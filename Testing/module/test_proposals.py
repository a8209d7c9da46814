"""The search's proposals in the scene, and the reader's verdicts."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import slicer

from lungtexture.errors import LungTextureError
from lungtexture.nodules.cube import neighbourhood
from lungtexture.nodules.result import PROPOSED, UNREAD
from lungtexture.nodules.search.result import SearchRecord, SearchResult
from LungTextureCADLib.jobs import Task
from LungTextureCADLib.scene import analysis
from LungTextureCADLib.scene.volumes import flipped
from LungTextureCADLib.worker import services
from module.radiologist import CHEST_WALL, NON_SOLID, PART_SOLID, SOLID, reopen

SEARCH = analysis.searchNodules


@pytest.fixture
def proposing(reader, phantom, monkeypatch):
    """The search proposes the points of this list, each read as a forced click."""
    points, submit = [SOLID, PART_SOLID, NON_SOLID], reader.logic.runner.submit

    def search():
        results = []
        for point in map(flipped, points):
            read = yield submit(services.readNodule(neighbourhood(phantom.scan, point), point, True))
            results.append(replace(read, findings=replace(read.findings, origin=PROPOSED, status=UNREAD, score=0.9)))
        return SearchResult(SearchRecord(read.findings.model, 2.0), tuple(results))

    monkeypatch.setattr(analysis, "searchNodules", SEARCH)
    monkeypatch.setattr(
        reader.logic.runner,
        "submit",
        lambda order, *how: Task(search()) if order.service is services.searchNodules else submit(order, *how),
    )
    return points


def names(listed):
    return [each.name for each in listed]


def test_verdicts_need_no_worker_and_outlast_a_new_analysis_and_the_scene(reader, proposing, tmp_path, monkeypatch):
    logic, ct, shown = reader.logic, reader.ct, []
    logic.setGuideline(ct, "lung-rads")
    logic.workspace.changed.listeners.append(lambda: shown.append((logic.analysisStage(ct), bool(logic.figures(ct)))))
    logic.analyze(ct)
    logic.workspace.changed.listeners.pop()
    assert ("search", True) in shown and ("search", False) not in shown
    assert names(logic.proposals(ct)) == ["P1", "P2", "P3"] and not logic.nodules(ct)
    assert logic.overallSuggestion(ct) is None and "P1" in logic.unreadWarning(ct)
    assert names(logic.nodulesOnSlice(ct, NON_SOLID[2])) == ["P3"]

    proposal = logic.selectNextProposal(ct)
    with monkeypatch.context() as patch:
        patch.setattr(logic.runner, "submit", pytest.fail)
        nodule = logic.acceptProposal(ct)
        assert logic.selectedNodule(ct).name == "P2" and logic.shownSlice(ct).s_mm == pytest.approx(19, abs=1)
        logic.rejectProposal(ct)
    assert (nodule.name, nodule.findings.id, nodule.findings.is_finding) == ("N1", proposal.findings.id, True)
    assert slicer.util.arrayFromSegmentBinaryLabelmap(logic.noduleSegmentation(ct), "N1", ct).sum() > 300

    proposing[:] = [NON_SOLID, SOLID + 1]
    logic.analyze(ct)
    reopen(reader.host, tmp_path)
    ct = reader.ct
    assert (names(logic.proposals(ct)), names(logic.rejectedProposals(ct))) == (["P1"], ["P3"])
    assert logic.rejectedProposals(ct)[0].findings.texture == "part-solid"
    labels = slicer.util.getNode("CT labels")
    assert [labels.GetNthControlPointLabel(index) for index in range(2)] == ["N1", "P1"]
    assert np.linalg.norm(labels.GetNthControlPointPositionWorld(0) - SOLID) > 7, "clear of the nodule"
    logic.exportResults(ct, tmp_path / "out")
    with (tmp_path / "out" / "nodules.csv").open(encoding="utf-8-sig") as table:
        assert [row["status"] for row in csv.DictReader(table)] == ["accepted", "rejected"]

    logic.removeNodule(ct, "N1")
    logic.rejectProposal(ct, "P3", rejected=False)
    logic.addNodule(ct, NON_SOLID)
    assert names(logic.proposals(ct)) == ["P2"] and not logic.rejectedProposals(ct)


def test_proposals_move_with_their_ct_and_are_withheld_once_it_is_edited(reader, proposing):
    logic, ct = reader.logic, reader.ct
    proposing[:] = [SOLID, CHEST_WALL]
    logic.analyze(ct)
    logic.acceptProposal(ct, "P2")
    assert logic.overrideNodule(ct, "N1", lobe="RLL").findings.is_finding, "though the model sees none there"
    logic.addKeyImage(ct, SOLID[2])
    ct.SetOrigin(np.add(ct.GetOrigin(), (0, 0, 30)))
    logic.update(ct)
    assert logic.keyImages(ct) == pytest.approx([SOLID[2] + 30]) and reader.findings[0].is_finding
    assert logic.proposals(ct)[0].findings.centre[2] == pytest.approx(SOLID[2] + 30, abs=1)

    slicer.util.arrayFromVolume(ct)[0] = -1000
    slicer.util.arrayFromVolumeModified(ct)
    logic.update(ct)
    assert not logic.proposals(ct) and "did not search" in logic.searchNotes(ct)[0]
    with pytest.raises(LungTextureError, match="no open proposal"):
        logic.acceptProposal(ct, "P1")
