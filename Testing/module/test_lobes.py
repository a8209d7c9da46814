"""The lobes as a segmentation, and saved results back in a scene."""

import pytest
import slicer

from engine.ct_files import write_volume
from lungtexture.anatomy.regions import LOBES, RIGHT
from lungtexture.errors import LungTextureError
from lungtexture.patterns.classes import FIBROSIS
from module.radiologist import NON_SOLID, SOLID, reopen, slab_around


def lobe_ml(reader):
    reader.catch_up()
    return {lobe.key: reader.figures.regions[lobe.key].lung_ml for lobe in LOBES}


def test_figures_and_nodules_follow_an_edit_of_the_lobes_into_scenes_and_folders(
    whole, reader, host, phantom, tmp_path
):
    logic, ct = reader.logic, reader.ct
    logic.addNodule(ct, SOLID)
    assert logic.noduleLocations(ct)["N1"].side == RIGHT, "also without an analysis"
    logic.analyze(ct, search=False)
    before, lobe = lobe_ml(reader), logic.noduleLocations(ct)["N1"].lobe.key
    assert sum(before.values()) == pytest.approx(reader.figures.regions["whole"].lung_ml)
    undo = reader.paint(logic.lobeSegmentation(ct), "RML", SOLID, 10)
    assert lobe != "RML" and lobe_ml(reader)["RML"] - before["RML"] == pytest.approx(4.19, abs=0.3)
    assert reader.figures.lobes.edited and not reader.figures.edited
    with pytest.raises(LungTextureError, match="discard"):
        logic.analyze(ct)
    undo()
    assert lobe_ml(reader) == before and not reader.figures.lobes.edited

    reader.paint(logic.lobeSegmentation(ct), "RML", SOLID, 20)
    reader.paint(logic.patternSegmentation(ct), FIBROSIS.key, NON_SOLID, 10)
    reader.paint(logic.noduleSegmentation(ct), "N1", SOLID, 9)
    logic.setReportNotes(ct, comment="Seen.")
    reopen(host, tmp_path)
    edited = lobe_ml(reader), reader.figures.regions, reader.findings[0].diameter_mm
    assert logic.noduleLocations(reader.ct)["N1"].lobe.key == "RML"
    logic.exportResults(reader.ct, tmp_path / "out")
    with pytest.raises(LungTextureError, match="has results already"):
        logic.loadResults(reader.ct, tmp_path / "out")

    ct = reader.add(phantom.scan, "Again")
    logic.loadResults(ct, tmp_path / "out")
    assert (lobe_ml(reader), reader.figures.regions, reader.findings[0].diameter_mm) == edited
    assert reader.figures.edited and reader.figures.lobes.edited and reader.findings[0].edited
    assert logic.reportNotes(ct).comment == "Seen."
    slicer.mrmlScene.RemoveNode(logic.lobeSegmentation(ct))
    reader.catch_up()
    assert "RML" not in reader.figures.regions and logic.noduleLocations(ct)["N1"].lobe is None


def test_a_cohorts_row_opens_with_its_proposals(host, phantom, tmp_path):
    logic = host.widget.logic
    scan = write_volume(slab_around(phantom.scan, SOLID[2]), tmp_path / "ct.nrrd")
    (tmp_path / "bad.nrrd").write_text("no volume")
    logic.batch([scan, tmp_path / "bad.nrrd"], tmp_path / "out")
    rows = {row["status"]: row for row in logic.cohortRows(tmp_path / "out")}
    with pytest.raises(LungTextureError, match=r"no result|no longer holds"):
        logic.openCohortRow(tmp_path / "out", rows["failed"])
    ct = logic.openCohortRow(tmp_path / "out", rows["ok"])
    assert logic.figures(ct).regions["whole"].lung_ml == pytest.approx(float(rows["ok"]["lung_ml"]), abs=0.1)
    assert "solid" in [proposal.findings.texture for proposal in logic.proposals(ct)]
