import csv
import json
import shutil
from functools import cache

import numpy as np
import pytest
from ct_files import ct_slices, strided, write_series, write_volume

from lungtexture.cli import main
from lungtexture.models.runtime import load_model
from lungtexture.scan.reading import choose_source
from lungtexture.scan.scan import Scan
from lungtexture.scan.volume_files import read_volume, write_nrrd


@pytest.fixture(scope="module")
def files(phantom, tmp_path_factory):
    folder = tmp_path_factory.mktemp("données 肺")
    write_volume(phantom.scan, folder / "ct.nrrd")
    write_volume(strided(phantom.scan, (14, 1, 1)), folder / "thin.nii.gz")
    write_nrrd(Scan(phantom.scan.voxels[:2], phantom.scan.affine), folder / "no-lungs.nrrd")
    write_nrrd(strided(Scan(phantom.lungs, phantom.scan.affine), (14, 1, 1)), folder / "lungs.nrrd")
    return folder


@pytest.fixture(scope="module", autouse=True)
def models_loaded_once():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lungtexture.models.holder.load_model", cache(load_model))
        yield


def lungtexture(*arguments, whole=False):
    quick = () if whole or arguments[0] == "nodules" else ("--no-lobes", "--no-search")
    return main([*map(str, arguments), "--device", "cpu", *quick])


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def test_the_real_series_with_every_export(lidc_series, tmp_path, capsys):
    (series := tmp_path / "around the nodule").mkdir()
    for frame in choose_source(lidc_series).frames:
        if abs(frame.position[2] + 115.8) < 35:
            shutil.copy(frame.path, series)
    points = tmp_path / "points.csv"
    points.write_text("r,a,s\n-56.4,-86.4,-115.8\n")
    extras = ("--report", "--findings", "--picture", "--dicom", "--guideline", "lung-rads")
    assert lungtexture("analyze", series, "--out", tmp_path / "out", "--nodules", points, *extras, whole=True) == 0
    (nodule,) = rows_of(tmp_path / "out" / "nodules.csv")
    assert (nodule["texture"], nodule["category"]) == ("solid", "4B")
    lungs = read_volume(tmp_path / "out" / "lungs.nrrd")
    right, left = (lungs.to_world(np.argwhere(lungs.voxels == side)[:, ::-1].mean(0))[0] for side in (1, 2))
    assert right < -30 < 30 < left
    printed = capsys.readouterr().out
    assert "solid nodule" in printed and "Scan quality: " in printed
    assert {"report.html", "findings.txt", "result.png", "seg.dcm", "sr.dcm"} < {p.name for p in tmp_path.glob("out/*")}


def test_nodules_adds_columns_and_goes_on_after_bad_rows(phantom, files, tmp_path, capsys):
    good = [f"ct.nrrd;=note;{n.texture};" + ";".join(map(str, n.point)).replace(".", ",") for n in phantom.nodules]
    bad = ["ct.nrrd;;;0;0;900", "gone.nrrd;;;0;0;0"]
    (files / "points.csv").write_text("\n".join(["Image;note;texture;l;p;s", bad[0], *good, bad[1]]))
    assert lungtexture("nodules", files / "points.csv", "--out", tmp_path / "result.csv") == 1
    outside, *rows, missing = rows_of(tmp_path / "result.csv")
    assert list(outside)[:7] == ["Image", "note", "input_texture", "l", "p", "s", "texture"]
    assert [row["texture"] for row in rows] == [row["input_texture"] for row in rows]
    assert {(row["note"], row["error"]) for row in rows} == {("'=note", "")}
    assert "outside the volume" in outside["error"]
    assert "not found" in missing["error"]
    assert "points.csv, line 2: The point" in capsys.readouterr().err


def test_marks_come_from_the_table_and_the_options_and_survive_being_fed_back(files, tmp_path, capsys):
    (tmp_path / "points.csv").write_text(
        "label,l,p,s,reader_diameter_mm,reader_upper_lobe,reader_spiculated,reader_forced,reader_status\n"
        "solid,-70,52,13,7,yes,no,,\nagain,-69,52,13,,,,,\nwall,0,-92,0,,,,,\nforced,0,-92,0,,,,yes,rejected\n"
    )
    options = "--guideline lung-rads --other-finding goitre --age 62 --sex male --family-history no --emphysema yes"
    arguments = "--image", files / "ct.nrrd", *options.split()
    assert lungtexture("nodules", tmp_path / "points.csv", "--out", tmp_path / "first.csv", *arguments) == 0
    solid, again, wall, forced = first = rows_of(tmp_path / "first.csv")
    assert (solid["category"], again["status"], wall["texture"], forced["status"]) == (
        "3",
        "repeated",
        "none",
        "rejected",
    )
    assert forced["texture"] != "none" and 1 < float(solid["brock_percent"]) < 5
    assert solid["scan_suggestion"].startswith("Category 3S") and "provisional" in solid["scan_suggestion"]
    assert lungtexture("nodules", tmp_path / "first.csv", "--out", tmp_path / "second.csv", *arguments) == 0
    second = rows_of(tmp_path / "second.csv")
    assert [{key: row[key] for key in first[0]} for row in second] == first
    assert not capsys.readouterr().err


def test_analyze_takes_only_its_own_rows_of_a_cohorts_table(files, tmp_path):
    (files / "cohort points.csv").write_text("image,label,l,p,s\nthin.nii.gz,mine,-70,52,13\nct.nrrd,other,0,0,900\n")
    assert (
        lungtexture("analyze", files / "thin.nii.gz", "--out", tmp_path, "--nodules", files / "cohort points.csv") == 0
    )
    assert [row["name"] for row in rows_of(tmp_path / "nodules.csv")] == ["mine"]


def test_edited_result_files_become_corrections(files, tmp_path):
    ct, first, second = files / "thin.nii.gz", tmp_path / "first", tmp_path / "second"
    assert lungtexture("analyze", ct, "--out", first) == 0
    patterns = read_volume(first / "patterns.nrrd")
    write_nrrd(Scan((patterns.voxels > 0) * np.uint8(3), patterns.affine), first / "edited.nrrd")
    lines = (first / "slices.csv").read_text().splitlines()
    s_mm, label, rest = lines[4].split(",", 2)
    chosen = "Consolidation" if label != "consolidation" else "Emphysema"
    (first / "slices.csv").write_text("\n".join([*lines[:4], f"{s_mm},{chosen},{rest}", *lines[5:]]))
    corrections = ("--corrected", first / "edited.nrrd", "--slice-labels", first / "slices.csv")
    assert lungtexture("analyze", ct, "--out", second, *corrections, "--training-case", tmp_path / "cases") == 0
    assert json.loads((second / "summary.json").read_bytes())["totals"]["ground_glass_percent"] == 100
    rows = [row for row in rows_of(second / "slices.csv") if row["sliver"] != "yes"]
    assert [row["label"] for row in rows if row["label"] != "ground_glass"] == [chosen.lower()]
    assert rows_of(tmp_path / "cases" / "patterns" / "cases.csv")[0]["labels"] == "voxels"


def test_a_series_is_chosen_by_its_number(phantom, tmp_path, capsys):
    for step in (16, 28):
        write_series(ct_slices(strided(phantom.scan, (step, 1, 1))), tmp_path / "ct" / str(step))
    assert lungtexture("analyze", tmp_path / "ct", "--out", tmp_path / "out") == 1
    assert "2  series 2: 4 axial slices" in capsys.readouterr().err
    assert lungtexture("analyze", tmp_path / "ct", "--out", tmp_path / "out", "--series", 2) == 0
    assert len(read_volume(tmp_path / "out" / "lungs.nrrd").voxels) == 4


def test_the_exit_status_of_a_batch_tells_of_failures(files, tmp_path, capsys):
    assert lungtexture("batch", files / "thin.nii.gz", "--out", tmp_path) == 0
    assert lungtexture("batch", files / "thin.nii.gz", files / "gone", "--out", tmp_path) == 1
    printed = capsys.readouterr()
    assert "1 ok (1 from an earlier run), 1 failed" in printed.out
    assert "thin" not in printed.out + printed.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("analyze gone.nrrd", "gone.nrrd was not found"),
        ("analyze thin.nii.gz --dicom", "is not DICOM"),
        ("analyze thin.nii.gz --nodules far.csv", "outside the volume"),
        ("analyze thin.nii.gz --nodules gone.csv", "gone.csv cannot be read"),
        ("analyze thin.nii.gz --pattern-model gone.pt", "gone.pt was not found"),
        ("analyze thin.nii.gz --corrected thin.nii.gz", "not a pattern map"),
        ("analyze thin.nii.gz --corrected lungs.nrrd", "one of the right and left lung"),
        ("analyze no-lungs.nrrd", "No lungs were found"),
        ("analyze thin.nii.gz --nodules other.csv", "names another scan (ct.nrrd)"),
        ("analyze thin.nii.gz --slice-labels labels.csv", "line 2: '#DIV/0!' is not a coordinate"),
        ("analyze thin.nii.gz --slice-labels slices.csv", "line 2: the model_label 'normale'"),
        ("analyze thin.nii.gz --age 620", "age must be"),
        ("nodules far.csv", "no image column"),
        ("nodules other.csv --image thin.nii.gz --clear", "covers several scans"),
    ],
)
def test_mistakes_get_a_plain_message_and_write_nothing(files, tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(files)
    (files / "far.csv").write_text("l,p,s\n0,0,900\n")
    (files / "other.csv").write_text("l,p,s,image\n0,0,0,ct.nrrd\n" + "0,0,0,\n" * arguments.startswith("nodules"))
    (files / "slices.csv").write_text("s_mm,label,model_label\n13,normal,normale\n")
    (files / "labels.csv").write_text("s_mm,label\n#DIV/0!,normal\n")
    assert lungtexture(*arguments.split(), "--out", tmp_path / "out") == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
