"""Verdicts, corrected lobes and the reader's notes on the command line, with an engine that knows the answers."""

import json
from pathlib import Path

import numpy as np
import pytest
from ct_files import ct_slices, write_series, write_volume
from made_up_results import SCAN, answer_with, edit_row, rows_of, small_reading

from lungtexture.cli import main
from lungtexture.scan.scan import Scan
from lungtexture.scan.volume_files import read_volume, write_nrrd

ANALYZE = "analyze ct.nrrd --out out --guideline lung-rads"


@pytest.fixture(scope="module")
def reading():
    return small_reading()


@pytest.fixture(autouse=True)
def analyses(reading, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_volume(SCAN, Path("ct.nrrd"))
    Path("points.csv").write_text("l,p,s\n33,90,30\n")
    return answer_with(reading, monkeypatch)


def run(command, *more):
    return main([*command.split(), *more, "--device", "cpu"])


def summary():
    return json.loads(Path("out/summary.json").read_bytes())


def statuses(name):
    return [(row["name"], row["status"]) for row in rows_of(f"out/{name}.csv")]


def test_verdicts_go_round_any_number_of_times(capsys):
    assert run(f"{ANALYZE} --nodules points.csv") == 0
    assert "P1 would raise it to category 4B" in capsys.readouterr().out
    edit_row("out/candidates.csv", 0, status="accepted", texture="part-solid")
    edit_row("out/candidates.csv", 1, status="rejected")
    again = f"{ANALYZE} --nodules out/nodules.csv --proposals out/candidates.csv"
    for command in (again, again, f"{ANALYZE} --nodules out/nodules.csv"):
        assert run(command) == 0
        assert statuses("nodules") == [("N1", "accepted"), ("N2", "accepted"), ("N3", "rejected")]
        assert statuses("candidates") == [("P1", "accepted"), ("P2", "rejected"), ("P3", "accepted")]
        assert [(row["origin"], row["texture"]) for row in summary()["nodules"]][1] == ("proposed", "part-solid")
    assert rows_of("out/kept-1-candidates.csv")[0]["texture"] == "part-solid"
    edit_row("out/candidates.csv", 1, status="accepted")
    assert run(again) == 1 and "N3 is accepted in one table and rejected in the other" in capsys.readouterr().err


def test_a_verdict_outlasts_the_search():
    Path("mine.csv").write_text("L;P;S;Status\n108;30;60;yes\n33;30;45;\n")
    assert run(f"{ANALYZE} --proposals mine.csv --no-search") == 0
    assert statuses("nodules") == [("N1", "accepted")] and not Path("out/candidates.csv").exists()
    assert summary()["guideline"]["category"] == "4B"
    assert summary()["search"] is summary()["totals"]["proposals"] is None


@pytest.mark.parametrize("option", ["--nodules", "--proposals"])
def test_an_unread_proposal_never_becomes_a_finding_by_being_fed_back(option, capsys):
    assert run(ANALYZE) == run(f"{ANALYZE} {option} out/candidates.csv") == 0
    assert statuses("nodules") == [] and summary()["guideline"]["category"] is None
    assert "still unread (3)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("l,p,s\n108,30,60\n", "no status column"),
        ("l,p,s,status\n108,30,60,maybe\n", "line 2: 'maybe' under status"),
        ("l,p,s,status,reader_texture\n108,30,60,unread,solid\n", "corrected, but unread"),
    ],
)
def test_a_table_without_clear_verdicts_is_refused(table, cause, analyses, capsys):
    Path("mine.csv").write_text(table)
    assert run(f"{ANALYZE} --proposals mine.csv") == 1
    assert cause in capsys.readouterr().err and analyses == []


@pytest.mark.parametrize("name", ["candidates.csv", "lobes.nrrd"])
def test_a_file_of_the_users_stops_the_run_before_the_analysis(name, analyses):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    assert run(ANALYZE) == 1 and analyses == []
    assert Path("out", name).read_text() == "mine"


def test_corrected_lobes_move_the_figures_and_the_nodule(reading, capsys):
    assert run(ANALYZE) == 0
    lobes = read_volume("out/lobes.nrrd").voxels
    write_nrrd(Scan(np.where(lobes == 3, 2, lobes).astype(np.uint8), SCAN.affine), Path("out/lobes.nrrd"))
    assert run(f"{ANALYZE} --nodules points.csv --corrected-lobes out/lobes.nrrd") == 0
    assert (summary()["nodules"][0]["lobe"], summary()["regions"]["RLL"]["lung_ml"]) == ("RML", 0)
    assert summary()["lobes"]["edited"] and Path("out/kept-1-lobes.nrrd").is_file()
    assert run(f"{ANALYZE} --corrected-lobes out/lungs.nrrd") == 1
    assert "not a lobe map" in capsys.readouterr().err


def test_a_slice_label_moves_the_figures_once_and_leaves_a_corrected_map_alone():
    def shares():
        return [round(summary()["totals"][f"{key}_ml"] / before, 3) for key in ("fibrosis", "consolidation")]

    assert run(ANALYZE) == 0
    before = summary()["totals"]["fibrosis_ml"]
    edit_row("out/slices.csv", -1, label="consolidation")
    both = "--slice-labels out/slices.csv --corrected out/patterns.nrrd"
    assert run(f"{ANALYZE} {both}") == 0 and shares() == [1, 0]
    for options in ("--slice-labels out/slices.csv", both, "--slice-labels out/slices.csv"):
        assert run(f"{ANALYZE} {options}") == 0 and shares() == [0.8, 0.2]
        assert rows_of("out/slices.csv")[-1]["label"] == "consolidation"
    Path("out/slices.csv").write_text("s_mm,label,model_label,tags\n6,fibrosis,fibrosis,consolidation\n")
    assert run(f"{ANALYZE} {both}") == 0 and rows_of("out/slices.csv")[-1]["label"] == "fibrosis"


def test_the_readers_lobe_and_change_come_from_a_table_and_stay_in_it():
    Path("points.csv").write_text("l,p,s,reader_lobe,reader_change,reader_change_months\n33,90,30,rml,New,12 months\n")
    for table in ("points.csv", "out/nodules.csv"):
        assert run(f"{ANALYZE} --nodules {table}") == 0
        (row,) = rows_of("out/nodules.csv")
        cells = [row[key] for key in ("lobe", "model_lobe", "change", "change_months", "category")]
        assert cells == ["RML", "RLL", "new", "12", "3"]


def test_two_lobes_in_a_cell_are_no_correction():
    Path("points.csv").write_text("l,p,s\n33,30,45\n")
    assert run(f"{ANALYZE} --nodules points.csv") == run(f"{ANALYZE} --nodules out/nodules.csv") == 0
    assert (summary()["nodules"][0]["lobe"], summary()["reader_changes"]) == ("RUL|RML", [])


def test_the_readers_notes_and_image_numbers(capsys):
    slices = ct_slices(SCAN)
    for level, dataset in enumerate(slices):
        dataset.InstanceNumber = 40 - level
    write_series(slices, Path("series"))
    assert run(f"{ANALYZE} --key-image 30") == 1 and "no numbered axial images" in capsys.readouterr().err
    assert run(f"{ANALYZE} --key-slice -50") == 1 and "no slice at S -50" in capsys.readouterr().err
    command = "analyze series --out out --nodules points.csv --uip probable-uip --key-slice 12 --key-image"
    assert run(f"{command} 99") == 1 and "run from 9 to 40" in capsys.readouterr().err
    assert run(f"{command} 30", "--comment", "As in 2024.", "--reader", "A. Reader") == 0
    notes = {"uip": "probable-uip", "comment": "As in 2024.", "reader": "A. Reader", "key_images": [30, 12]}
    assert summary()["reader_notes"] == notes
    assert [rows_of("out/nodules.csv")[0][key] for key in ("series_number", "image_number")] == ["2", "30"]


def test_nodules_names_the_lobes_on_request_and_reads_no_unread_proposal():
    assert run(ANALYZE) == 0
    edit_row("out/candidates.csv", 0, status="accepted")
    assert run("nodules out/candidates.csv --image ct.nrrd --out read.csv --lobes") == 1
    accepted, *unread = rows_of("read.csv")
    assert (accepted["lobe"], accepted["origin"], accepted["error"]) == ("LUL", "proposed", "")
    assert all("unread proposal" in row["error"] and not row["texture"] for row in unread)
