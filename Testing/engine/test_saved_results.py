"""A result folder holds the lobes and the proposals, and opens again with all that the reader has said."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ct_files import reoriented
from made_up_results import FAINT, SCAN, edit_row, rows_of, small_reading

from lungtexture import LungTextureError, Overrides, ReaderNotes, ScanMarks, read_scan
from lungtexture.errors import WorkInTheWayError
from lungtexture.export.results import write_results
from lungtexture.export.saved import read_results
from lungtexture.export.summary_content import summary_of
from lungtexture.export.training_case import save_training_case
from lungtexture.scan.scan import Scan
from lungtexture.scan.volume_files import read_volume, write_nrrd

RELEASED = Path(__file__).parent / "released"
(RELEASED_CT,) = RELEASED.glob("cases/patterns/*.ct.nrrd")


@pytest.fixture(scope="module")
def reading():
    return small_reading()


@pytest.fixture(scope="module")
def written(reading, tmp_path_factory):
    return write_results(reading, tmp_path_factory.mktemp("result"))[0].parent


@pytest.fixture
def folder(written, tmp_path):
    return shutil.copytree(written, tmp_path / "result")


def test_proposals_have_their_own_table_and_are_no_findings(written):
    cells = ("name", "status", "texture", "lobe", "category")
    assert [tuple(map(row.get, cells)) for row in rows_of(written / "candidates.csv")] == [
        ("P1", "unread", "solid", "LUL", "4B"),
        ("P2", "unread", "non-solid", "RUL|RML", "2"),
        ("P3", "accepted", "solid", "RLL", "2"),
    ]
    (row,) = rows_of(written / "nodules.csv")
    assert (row["side"], row["lobe"]) == ("right", "RLL")
    assert "P1 would raise it to category 4B" in row["scan_suggestion"]
    assert read_volume(written / "nodules.nrrd").voxels.max() == 1
    assert set(np.unique(read_volume(written / "lobes.nrrd").voxels)) == set(range(6))


def test_the_summary_gives_no_bare_category(written):
    summary = json.loads((written / "summary.json").read_bytes())
    guideline, totals = summary["guideline"], summary["totals"]
    assert (guideline["category"], guideline["category_if_accepted"]) == ("2", "4B")
    assert "P1" in guideline["unread_warning"] and "P1" in guideline["suggestion"]
    assert (totals["proposals"], totals["unread_proposals"], totals["largest_proposal_mm"]) == (3, 2, 18)
    assert totals["rll_fibrosis_percent"] == pytest.approx(100 * 5 / 28)
    assert totals["right_ild_percent"] == pytest.approx(100 * 5 / 56)
    assert (totals["lll_fibrosis_percent"], totals["slice_interval_mm"]) == (0, 3)


def test_a_corrected_reading_comes_back_as_it_was(reading, tmp_path):
    corrected = reading.with_verdicts(["P2"], ["P1"]).with_slice_labels([(9.0, "consolidation")])
    corrected = corrected.with_nodule(corrected.nodules[1].with_overrides(Overrides(lobe="RML")), index=1)
    corrected = replace(corrected, marks=ScanMarks(age=60), notes=ReaderNotes("uip", "Müller's\nword", "Me", (9,)))
    write_results(corrected, tmp_path)
    opened = read_results(tmp_path, SCAN)
    assert json.dumps(summary_of(opened)) == json.dumps(summary_of(corrected))
    assert np.array_equal(opened.nodules[1].mask.voxels, FAINT.mask.voxels)
    taken_back = opened.with_slice_labels([(9.0, None)])
    assert taken_back.patterns.figures.regions["RLL"] == reading.patterns.figures.regions["RLL"]


def test_only_its_own_scan_opens_it(written, reading):
    turned = read_results(written, reoriented(SCAN, (2, 0, 1), (1, -1, 1)))
    assert turned.patterns.figures.regions == reading.patterns.figures.regions
    moved = SCAN.affine + np.outer([0, 0, 9, 0], [0, 0, 0, 1])
    for other in (Scan(SCAN.voxels + 1, SCAN.affine), Scan(SCAN.voxels, moved)):
        with pytest.raises(LungTextureError, match="of another scan"):
            read_results(written, other)


def test_tables_that_were_edited_in_the_folder_count(folder):
    edit_row(folder / "candidates.csv", 0, status="Accepted", diameter_mm="14")
    edit_row(folder / "candidates.csv", 1, status="no")
    edit_row(folder / "nodules.csv", 0, lobe="right middle lobe")
    edit_row(folder / "slices.csv", -2, label="normal")
    opened = read_results(folder, SCAN)
    assert [point.findings.status for point in opened.proposals] == ["accepted", "rejected", "accepted"]
    assert [point.location.lobe_key for point in opened.found_nodules] == ["RML", "LUL"]
    assert (opened.overall_suggestion.category, opened.unread_warning) == ("4A", "")
    assert opened.patterns.figures.regions["RLL"].percent["fibrosis"] == pytest.approx(100 * 4 / 28)
    edit_row(folder / "nodules.csv", 1, l="100", p="90", s="30")
    with pytest.raises(LungTextureError, match="A point was added"):
        read_results(folder, SCAN)


def test_maps_that_were_edited_in_the_folder_count(folder, reading):
    lungs, lobes = reading.mapped.lungs.copy(), reading.mapped.lobes.copy()
    lungs[:7] = 0
    lobes[lobes == 2] = 1
    for name, labels in (("lungs.nrrd", lungs), ("lobes.nrrd", lobes)):
        write_nrrd(Scan(labels, SCAN.affine), folder / name)
    regions = read_results(folder, SCAN).patterns.figures.regions
    assert (regions["whole"].ml["fibrosis"], regions["RML"].lung_ml) == (0, 0)
    assert regions["whole"].lung_ml == pytest.approx(np.count_nonzero(lungs) * 0.027)


@pytest.mark.parametrize("name", ["reading.json", "lobes.nrrd"])
def test_a_folder_that_is_not_whole_is_refused(folder, name):
    (folder / name).unlink()
    with pytest.raises(LungTextureError, match=f"{name} is missing"):
        read_results(folder, SCAN)


@pytest.mark.parametrize("name", ["candidates.csv", "lobes.nrrd", "reading.json"])
def test_a_new_file_that_the_reader_changed_is_not_replaced(folder, reading, name):
    (folder / name).write_text("mine")
    with pytest.raises(WorkInTheWayError, match=name):
        write_results(replace(reading, search=None), folder)
    assert (folder / name).read_text() == "mine"


def test_the_first_releases_folder_opens_with_its_corrections(tmp_path):
    folder, scan = shutil.copytree(RELEASED / "result", tmp_path / "result"), read_scan(RELEASED_CT)
    summary = json.loads((folder / "summary.json").read_bytes())
    summary["nodules"][0]["overrides"] = "marked as not benign; marked as suspicious (4X)"
    (folder / "summary.json").write_text(json.dumps(summary))
    edit_row(folder / "nodules.csv", 0, diameter_mm="16")
    opened = read_results(folder, scan)
    (point,) = opened.found_nodules
    assert (point.name, point.suggestion.category) == ("solid one", "4X")
    assert point.findings.overrides == Overrides(diameter_mm=16, benign=False, suspicious=True)
    assert point.result.mask.voxels.sum() * scan.voxel_mm3 == summary["nodules"][0]["volume_mm3"]
    figures = opened.patterns.figures
    assert figures.regions["whole"].ml == pytest.approx(summary["regions"]["whole"]["ml"])
    assert [(row.s_mm, row.label) for row in figures.slices if row.overridden] == [(13, "consolidation")]
    with pytest.raises(LungTextureError, match="of another scan"):
        read_results(folder, Scan(scan.voxels + 5, scan.affine))


def test_rejections_go_into_a_training_case_and_unread_proposals_do_not(reading, tmp_path):
    case = save_training_case(reading.with_verdicts(reject=["P1"]), tmp_path)
    (row,) = rows_of(tmp_path / "rejected" / "cases.csv")
    assert [row[key] for key in ("status", "origin", *"lps")] == ["rejected", "proposed", "108", "30", "60"]
    assert [each["id"] for each in rows_of(tmp_path / "nodules" / "cases.csv")] == [f"{case}-n1"]
    assert (tmp_path / "rejected" / f"{row['id']}.ct.nrrd").is_file()
    save_training_case(reading.with_verdicts(accept=["P1"]), tmp_path)
    assert rows_of(tmp_path / "rejected" / "cases.csv") == list((tmp_path / "rejected").glob("*.nrrd")) == []
