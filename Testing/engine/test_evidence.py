"""A model cannot vouch for itself, is never scored on its own patients, and says where it comes from."""

import json
import shutil

import numpy as np
import pytest
from ct_files import strided

from lungtexture.case_table import read_case_table, rows_of
from lungtexture.cli import main
from lungtexture.errors import LungTextureError
from lungtexture.export.training_case import save_training_case
from lungtexture.models.manifest import Manifest, bundled_model, manifest_path, read_manifest
from lungtexture.nodules.cube import Cube
from lungtexture.reading import Reading
from lungtexture.training.evidence import FEWEST_PATIENTS, Agreement, Answer, ScoredModels, checked_classes, record
from lungtexture.training.patterns.evaluate_series import enclosed
from lungtexture.training.provenance import OWN_DATA, PLAIN_TERMS, Origin, credit_for

SAVED = "case-0123456789ab"


def answers(patients=FEWEST_PATIENTS, right=1.0, case="own"):
    return [
        Answer(case, f"p{n}", "fibrosis", "fibrosis" if n < right * patients else "normal") for n in range(patients)
    ]


def copy_of(task, folder, **changes):
    model = shutil.copy(bundled_model(task), folder / f"{task}.pt")
    plain = json.loads(manifest_path(bundled_model(task)).read_text()) | changes
    manifest_path(model).write_text(json.dumps(plain))
    return model


def scored(model, task):
    return ScoredModels([model], task, lambda path: "engine")


def test_evidence_needs_independent_labels_enough_patients_and_a_fair_score():
    assert checked_classes(answers()) == {"fibrosis"}
    assert not checked_classes(answers(case=SAVED))
    assert not checked_classes(answers(FEWEST_PATIENTS - 1) * 50)
    assert not checked_classes(answers(right=0.3))


def test_outlines_are_held_to_the_same_rule():
    def outlines(patients=FEWEST_PATIENTS, case="drawn", sums=(6, 10), shown=True):
        return [Agreement(case, f"p{number}", "fibrosis", shown, np.array(sums)) for number in range(patients)]

    assert checked_classes([], outlines()) == {"fibrosis"}
    assert not checked_classes([], outlines(case=SAVED))
    assert not checked_classes([], outlines(sums=(4, 10)))
    assert not checked_classes([], outlines(FEWEST_PATIENTS - 1) + outlines(sums=(0, 0), shown=False))
    assert not checked_classes([], outlines() + outlines(sums=(0, 10), shown=False))


def test_only_a_model_that_knows_its_patients_earns_evidence(tmp_path):
    model = copy_of("patterns", tmp_path, patients_complete=False)
    record(model, {}, answers(), scored(model, "patterns"))
    assert read_manifest(model).classes["fibrosis"] == "simulation"
    model = copy_of("patterns", tmp_path)
    record(model, {}, answers(), scored(model, "patterns"))
    assert read_manifest(model).classes["fibrosis"] == "real"


def test_a_saved_reading_does_not_certify_its_model(phantom, engine, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("lungtexture.training.evidence.FEWEST_PATIENTS", 1)
    scan, model = strided(phantom.scan, (8, 1, 1)), copy_of("patterns", tmp_path)
    save_training_case(Reading(scan, engine.analyze(scan)), tmp_path / "cases")
    assert main(["evaluate", "patterns", str(tmp_path / "cases"), "--record", str(model), "--device", "cpu"]) == 0
    assert read_manifest(model).accuracy["slice labels"]["F-score"]["fibrosis"] > 0.6
    assert read_manifest(model).classes["fibrosis"] == "simulation"
    assert "Not marked as checked on real scans: fibrosis" in capsys.readouterr().out


def test_a_child_is_not_scored_on_its_parents_patients(tmp_path):
    parent = read_manifest(bundled_model("nodules"))
    child = Origin(None, [], ["mine"], parent).manifest(
        "nodules", "child", parent.architecture, parent.outputs, parent.classes, Cube()
    )
    patients = {"training_patients": child.training_patients, "outline_only_patients": child.outline_only_patients}
    models = scored(copy_of("nodules", tmp_path, **patients), "nodules")
    assert not any(map(models.not_trained_on, ("mine", "LIDC-IDRI-0005", "LIDC-IDRI-0132_22057")))
    assert models.not_trained_on("someone else") and models.surely_held_out


def test_a_released_nodule_model_is_scored_on_its_fold_with_a_warning(tmp_path, caplog):
    model = copy_of("nodules", tmp_path, training_patients=[], accuracy={"held_out_fold": 2})
    models = scored(model, "nodules")
    assert models.not_trained_on("a", 2) and not models.not_trained_on("a", 1)
    assert "its figures flatter it" in caplog.text
    child = Origin(None, [], ["mine"], read_manifest(model)).manifest("nodules", "child", "", (), (), Cube())
    assert not child.knows_its_patients


def test_terms_come_from_the_data():
    def manifest(*credits) -> Manifest:
        return Origin(None, credits, ["p"], None).manifest("nodules", "m", "", ["solid"], ["solid"], Cube())

    own, stated = credit_for("my-patient"), credit_for("x", {"collection": "Some set", "licence": "CC BY-NC 4.0"})
    assert (manifest(own).training_data, manifest(own).terms) == ((OWN_DATA,), PLAIN_TERMS)
    assert manifest(stated).training_data == ("Some set: CC BY-NC 4.0",)
    for restricted in (stated, credit_for("sirm-case-2"), credit_for("radiopaedia-1")):
        assert manifest(own, restricted).terms.startswith("Non-commercial")
    assert manifest(credit_for("LIDC-IDRI-0001")).terms == PLAIN_TERMS


def test_training_writes_its_command_without_paths_and_ignores_the_folders_name(phantom, engine, tmp_path):
    scan, model = strided(phantom.scan, (16, 1, 1)), tmp_path / "own.pt"
    save_training_case(Reading(scan, engine.analyze(scan)), tmp_path)
    folder = (tmp_path / "patterns").rename(tmp_path / "covid_volumes")
    options = ["--steps", "1", "--painters", "0", "--seed", "7", "--device", "cpu"]
    assert main(["train", "patterns", str(folder), "--out", str(model), "--start-from", "bundled", *options]) == 0
    parent, manifest = read_manifest(bundled_model("patterns")), read_manifest(model)
    assert manifest.training_data == (*parent.training_data, OWN_DATA)
    *earlier, run = manifest.training_runs
    assert (tuple(earlier), run.seed, run.started_from) == (parent.training_runs, 7, parent.sha256)
    assert run.command.startswith("lungtexture train patterns covid_volumes ") and "--steps 1" in run.command
    assert run.commit and str(tmp_path) not in manifest_path(model).read_text()


@pytest.mark.parametrize("text", ["id,format_version\na,1\n", "\ufeffID;Format_Version\r\na;1,0\r\n", "id\na\n"])
def test_a_table_of_cases_is_read_as_spreadsheets_save_it(tmp_path, text):
    (tmp_path / "cases.csv").write_text(text, encoding="utf-8")
    assert [row["id"] for row in rows_of(read_case_table(tmp_path / "cases.csv"))] == ["a"]


def test_a_later_table_of_cases_is_refused(tmp_path):
    (tmp_path / "cases.csv").write_text("id,format_version\na,2\n")
    with pytest.raises(LungTextureError, match="format version 2"):
        read_case_table(tmp_path / "cases.csv")


def test_a_reference_contour_that_is_stored_twice_is_no_hole():
    lung, hole = np.zeros((2, 20, 20), bool)
    lung[2:18, 2:18] = hole[8:11, 8:11] = True
    again = lung.copy()
    again[2, 2] = False
    assert np.array_equal(enclosed([lung, again, hole]), lung & ~hole)
