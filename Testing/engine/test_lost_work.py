"""Only what an earlier run wrote, and nobody has changed since, is replaced or deleted."""

import csv
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from ct_files import ct_slices, write_series, write_volume
from true_reading import true_reading, with_origin

from lungtexture.batch.jobs import BatchOptions
from lungtexture.batch.run import run_batch
from lungtexture.cli import main
from lungtexture.engine import Engine
from lungtexture.errors import WorkInTheWayError
from lungtexture.export.dicom import write_dicom
from lungtexture.export.report import write_report
from lungtexture.export.results import write_results
from lungtexture.export.training_case import save_training_case
from lungtexture.scan.reading import read_scan
from lungtexture.scan.scan import Scan
from lungtexture.scan.volume_files import read_volume, write_nrrd

RELEASED = Path(__file__).parent / "released"
POINTS = "label,l,p,s,note\nmine,-70,52,13,ask again\n"


@pytest.fixture(scope="module")
def reading(phantom):
    return true_reading(phantom, (4, 3, 3))


def only_patterns(engine, reading, *_):
    return replace(reading, mapped=engine.analyze(reading.scan))


@pytest.fixture
def analyses(reading, tmp_path, monkeypatch):
    """In a folder with ct.nrrd and points.csv, the models answer with the truth. Lists the scans that they get."""
    scans = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Engine, "analyze", lambda _, scan, progress=None: scans.append(scan) or reading.mapped)
    monkeypatch.setattr(Engine, "read_nodule", lambda *_: reading.nodules[2])
    monkeypatch.setattr(Engine, "warm_up", lambda *_, **__: None)
    monkeypatch.setattr(Engine, "complete", only_patterns)
    write_volume(reading.scan, Path("ct.nrrd"))
    Path("points.csv").write_text(POINTS)
    return scans


def run(command):
    return main([*command.split(), "--device", "cpu"])


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def edit(path, old, new):
    """Of the same time, so that only the content tells."""
    status, content = Path(path).stat(), Path(path).read_bytes()
    assert old in content
    Path(path).write_bytes(content.replace(old, new, 1))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_the_users_ct_and_table_are_refused_before_the_analysis(analyses, capsys):
    Path("ct.nrrd").rename("lungs.nrrd")
    Path("points.csv").rename("nodules.csv")
    before = contents(".")
    assert run("analyze lungs.nrrd --out . --nodules nodules.csv") == 1
    assert "lungs.nrrd, nodules.csv. Choose another place" in capsys.readouterr().err
    assert contents(".") == before and not analyses


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("nodules.csv", b"N1", b"M1"), ("findings.txt", b"N1", b"M1"), ("summary.json", b"N1", b"M1")],
)
def test_a_change_that_keeps_the_size_is_neither_replaced_nor_deleted(reading, tmp_path, name, old, new):
    write_results(reading, tmp_path, ["findings"])
    edit(tmp_path / name, old, new)
    before = contents(tmp_path)
    with pytest.raises(WorkInTheWayError, match=name):
        write_results(replace(reading, nodules=()), tmp_path)
    assert contents(tmp_path) == before


def test_corrections_are_fed_back_into_their_folder_and_the_readers_files_are_kept(analyses, capsys):
    for _ in range(2):
        assert run("analyze ct.nrrd --out r --nodules points.csv") == 0
    edit("r/nodules.csv", b",solid,", b",part-solid,")
    edit("r/slices.csv", b",normal,", b",fibrosis,")
    patterns = read_volume("r/patterns.nrrd")
    patterns.voxels[patterns.voxels == 2] = 3
    write_nrrd(patterns, Path("r/patterns.nrrd"))
    mine = {name: Path("r", name).read_bytes() for name in ("nodules.csv", "slices.csv", "patterns.nrrd")}
    feedback = "analyze ct.nrrd --out r --nodules r/nodules.csv --slice-labels r/slices.csv"
    assert run(feedback) == 1
    assert ": patterns.nrrd." in capsys.readouterr().err
    for _ in range(2):
        assert run(f"{feedback} --corrected r/patterns.nrrd") == 0
        assert {path.name.removeprefix("kept-1-"): path.read_bytes() for path in Path("r").glob("kept-*")} == mine
        assert rows_of("r/nodules.csv")[0]["texture"] == "part-solid"
        assert [row["label"] for row in rows_of("r/slices.csv") if row["overridden"] == "yes"] == ["fibrosis"]
    assert "slices.csv is kept as kept-1-slices.csv" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "old", "new"), [("slices.csv", b"25,emphysema", b"25,EMPHYSEMA"), ("nodules.csv", b",4A,", b",4B,")]
)
def test_a_folder_of_the_first_release_is_judged_without_checksums(reading, tmp_path, name, old, new):
    folder = shutil.copytree(RELEASED / "result", tmp_path / "result", copy_function=shutil.copy)
    edit(folder / name, old, new)
    with pytest.raises(WorkInTheWayError, match=f": {name}. "):
        write_results(reading, folder)
    edit(folder / name, new, old)
    assert set(write_results(reading, folder)) == set(folder.iterdir())


def test_nodules_replaces_only_its_own_untouched_table(analyses, capsys):
    command = "nodules points.csv --image ct.nrrd --out"
    Path("read.csv").touch()
    assert run(f"{command} read.csv --guideline lung-rads") == run(f"{command} read.csv") == 0
    edit("read.csv", b"ask again", b"all clear")
    before = contents(".")
    assert run(f"{command} read.csv") == run(f"{command} ct.nrrd") == 1
    assert contents(".") == before
    Path("released.csv").write_bytes(released := b"l,p,s,texture,category,advice,rule,error\r\n1,2,3,solid,,,,\r\n")
    assert run(f"{command} released.csv") == 0
    assert Path("kept-1-released.csv").read_bytes() == released


@pytest.mark.parametrize("name", ["report.html", "sr.dcm"])
def test_single_exports_replace_only_their_own(reading, tmp_path, name):
    origin = read_scan(write_series(ct_slices(reading.scan), tmp_path / "ct")).origin
    out = tmp_path / "out"

    def export(number):
        one = with_origin(replace(reading, mapped=None, nodules=[reading.nodules[number]]), origin)
        write_report(one, out / name) if name == "report.html" else write_dicom(one, out)

    export(0)
    export(1)
    assert name == "report.html" or {path.suffix for path in out.iterdir()} == {".dcm"}
    edit(out / name, b"N1", b"M1")
    before = contents(out)
    with pytest.raises(WorkInTheWayError, match=name):
        export(2)
    assert contents(out) == before and not list(out.glob("kept-*"))


@pytest.mark.parametrize(
    ("pattern", "old", "new"),
    [("nodules/*-n3.readers.nrrd", b"NRRD000", b"NRRD111"), ("patterns/cases.csv", b"voxels", b"slices")],
)
def test_a_training_case_that_was_changed_is_not_saved_over(reading, tmp_path, pattern, old, new):
    save_training_case(reading, tmp_path)
    edit(next(tmp_path.glob(pattern)), old, new)
    before = contents(tmp_path)
    with pytest.raises(WorkInTheWayError):
        save_training_case(replace(reading, nodules=()), tmp_path)
    assert contents(tmp_path) == before


def batch(*extras):
    (row,) = run_batch(["ct.nrrd"], "out", BatchOptions(extras, "cpu")).rows
    return row


def test_a_batch_keeps_a_corrected_slice_table_and_counts_by_it(analyses):
    first = batch()
    folder = Path("out", first["output"])
    edit(folder / "slices.csv", b",normal,", b",fibrosis,")
    before = contents(folder)
    os.utime("ct.nrrd", (0, 0))
    second = batch("findings")
    assert contents(folder) == before and len(analyses) == 1
    assert (second["status"], second["abnormal_slices"]) == ("ok", first["abnormal_slices"] + 1)
    assert rows_of("out/cohort.csv")[0]["kept"] == "slices.csv was edited; findings.txt is missing or damaged"


def test_a_batch_keeps_what_analyze_added_and_never_gives_it_to_another_scan(analyses, reading):
    folder = Path("out", batch()["output"])
    Path("labels.csv").write_text("s_mm,label\n13,consolidation\n")
    assert run(f"analyze ct.nrrd --out {folder} --nodules points.csv --slice-labels labels.csv --findings") == 0
    before = contents(folder)
    assert json.loads(before[folder / "summary.json"])["totals"].items() <= batch().items()
    write_volume(Scan(reading.scan.voxels + 1, reading.scan.affine), Path("ct.nrrd"))
    assert "a reader's work on another scan" in batch()["error"]
    assert contents(folder) == before and len(analyses) == 2


def test_a_changed_cohort_table_stops_the_batch_before_it_starts(analyses):
    batch()
    edit("out/cohort.csv", b",ok,", b",OK,")
    before = contents("out")
    with pytest.raises(WorkInTheWayError, match=r"cohort\.csv"):
        batch("findings")
    assert contents("out") == before and len(analyses) == 1
