"""What the first release stored opens whole. Its scene is in the module's tests.

`released/` is the work of that release's `lungtexture analyze`, on six slices of its phantom, with one nodule, one
slice label of the reader's and `--training-case`. The case holds the whole scan.
"""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from lungtexture import Engine, GuidelineChoice, read_scan
from lungtexture.cli import main
from lungtexture.export.results import read_summary
from lungtexture.export.rows import NODULE_COLUMNS, SLICE_COLUMNS, nodule_rows
from lungtexture.export.training_case import save_training_case
from lungtexture.models.manifest import read_manifest
from lungtexture.patterns.classes import CONSOLIDATION, PATTERNS
from lungtexture.records import to_plain
from lungtexture.scan.scan import Scan
from lungtexture.scan.volume_files import read_volume
from lungtexture.training.nodules.sources import Inputs, read_cases
from lungtexture.training.patterns.cases import UNLABELLED, listed_cases

RELEASE = "0e5b189"
STORED = Path(__file__).parent / "released"
RESULT = STORED / "result"
(CT,) = STORED.glob("cases/patterns/*.ct.nrrd")
CASE = CT.name.partition(".")[0]
SUMMARY = json.loads((RESULT / "summary.json").read_bytes())


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for name in ("patterns.pt", "patterns.json", "nodules.pt", "nodules.json"):
        command = ["git", "-C", STORED, "show", f"{RELEASE}:LungTextureCAD/lungtexture/models/bundled/{name}"]
        try:
            (folder / name).write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
        except (OSError, subprocess.CalledProcessError):
            pytest.skip(f"git or commit {RELEASE} is absent")
    return {"pattern_model": folder / "patterns.pt", "nodule_model": folder / "nodules.pt"}


@pytest.fixture(scope="module")
def released_engine(models):
    return Engine("cpu", **models)


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def run(*arguments):
    assert main([*map(str, arguments), "--device", "cpu"]) == 0


def test_the_pattern_model_maps_its_six_classes(released_engine, phantom):
    scan = Scan(phantom.scan.voxels[::3], phantom.scan.affine * [1, 1, 3, 1])
    result, truth = released_engine.analyze(scan), phantom.patterns[::3]
    for pattern in PATTERNS:
        assert np.bincount(result.patterns[truth == pattern.value]).argmax() == pattern.value, pattern.name
    assert (result.lungs == phantom.lungs[::3])[truth > 0].mean() > 0.97
    assert result.honeycombing is None
    assert json.loads(json.dumps(to_plain(result.figures.model))) == SUMMARY["models"][0]


def test_the_nodule_model_gives_the_row_that_it_gave(released_engine):
    reading = released_engine.read(CT, RESULT / "nodules.csv", guideline=GuidelineChoice("lung-rads"), patterns=False)
    ((row,), (stored,)) = nodule_rows(reading), SUMMARY["nodules"]
    stored = stored | {"solid_volume_mm3": stored["volume_mm3"]}  # That release gave a solid nodule less.
    assert {key: row[key] for key in stored} == pytest.approx(stored, abs=1e-3)


def test_a_result_folder_is_measured_again_to_its_own_figures_and_replaced(tmp_path):
    folder = shutil.copytree(RESULT, tmp_path / "result")
    assert read_summary(folder) == SUMMARY
    corrections = "--corrected", RESULT / "patterns.nrrd", "--slice-labels", RESULT / "slices.csv"
    run("analyze", CT, "--out", folder, *corrections, "--corrected-lungs", RESULT / "lungs.nrrd", "--no-search")
    summary = read_summary(folder)
    assert {path.name for path in folder.iterdir()} == {*summary["files"], "summary.json"}
    assert "nodules.nrrd" not in summary["files"]
    assert np.array_equal(*(read_volume(place / "patterns.nrrd").voxels for place in (folder, RESULT)))
    for key in ("whole", "upper", "middle", "lower", "peripheral", "central"):
        ours, stored = summary["regions"][key]["ml"], SUMMARY["regions"][key]["ml"]
        assert {pattern: ml or 0 for pattern, ml in ours.items()} == pytest.approx(stored)
    assert summary["totals"]["mean_hu"] == pytest.approx(SUMMARY["totals"]["mean_hu"])
    assert set(SUMMARY["totals"]) <= set(summary["totals"])
    new, old = (
        [(row["s_mm"], row["label"], row["overridden"]) for row in rows_of(place / "slices.csv")]
        for place in (folder, RESULT)
    )
    assert new == old and ("13", "consolidation", "yes") in new


@pytest.mark.parametrize(
    ("name", "columns"), [("slices.csv", SLICE_COLUMNS), ("nodules.csv", ("name", *"lps", *NODULE_COLUMNS))]
)
def test_the_tables_keep_their_columns_in_their_places(name, columns):
    stored = tuple(rows_of(RESULT / name)[0])
    assert columns[: len(stored)] == stored


def test_training_cases_give_their_labels():
    (case,) = listed_cases([STORED / "cases"])
    labelled, lungs = case.load(), read_volume(RESULT / "lungs.nrrd").voxels
    assert (case.id, case.fold, labelled.tags) == (CASE, 0, {2: CONSOLIDATION.value})
    assert np.array_equal(labelled.sides, lungs) and np.array_equal(labelled.labels == UNLABELLED, lungs > 0)
    (nodule,) = read_cases(Inputs([STORED / "cases"]))
    assert (nodule.patient, nodule.scores, nodule.calcified) == (case.patient, (5,), False)
    assert nodule.outline.sum() * nodule.scan.voxel_mm3 == pytest.approx(SUMMARY["nodules"][0]["volume_mm3"])


def test_a_training_case_is_replaced_when_its_scan_is_saved_again(engine, tmp_path):
    cases = shutil.copytree(STORED / "cases", tmp_path / "cases")
    before = rows_of(cases / "patterns" / "cases.csv")
    assert save_training_case(engine.read(read_scan(CT), lobes=False, search=False), cases, patient="one") == CASE
    assert rows_of(cases / "patterns" / "cases.csv") == [before[0] | {"labels": "voxels"}]


@pytest.mark.parametrize(("task", "argument"), [("patterns", "pattern_model"), ("nodules", "nodule_model")])
def test_its_models_go_on_training_on_its_cases(models, tmp_path, task, argument):
    out, parent = tmp_path / "child.pt", read_manifest(models[argument])
    painters = ("--painters", 0) if task == "patterns" else ()
    run("train", task, STORED / "cases", "--start-from", models[argument], "--steps", 1, "--out", out, *painters)
    written = json.loads(out.with_suffix(".json").read_bytes())
    assert (written["format_version"], written["training_runs"][-1]["started_from"]) == (2, parent.sha256)
    assert tuple(written["outputs"][: len(parent.outputs)]) == parent.outputs
    assert written["preprocessing"].keys() >= parent.preprocessing.keys()
    assert Engine("cpu", **{argument: out}).read(CT, RESULT / "nodules.csv", lobes=False, search=False).found_nodules
