"""What `analyze --prior` refuses, mends and keeps, with an engine that knows the answers."""

import json
from pathlib import Path

import numpy as np
import pytest
from ct_files import ct_slices, write_series, write_volume
from made_up_results import SCAN, answer_with, rows_of, small_reading

from lungtexture import Engine, LungTextureError
from lungtexture.cli import main
from lungtexture.follow_up.checks import DaysNeededError
from lungtexture.follow_up.registration import Registration

COMPARE = "analyze ct.nrrd --out out --no-search --prior ct.nrrd"


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    write_series(ct_slices(SCAN), folder / "now")
    write_series(ct_slices(SCAN, PatientID="P-18", StudyDate="20230131"), folder / "other")
    return folder


@pytest.fixture(autouse=True)
def analyses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unmoved = Registration(np.zeros((2, 2, 2, 3), np.float32), np.diag([150.0, 150, 150, 1]), np.eye(4), 1.0)
    monkeypatch.setattr("lungtexture.follow_up.analysis.register", lambda *_: unmoved)
    write_volume(SCAN, Path("ct.nrrd"))
    Path("now.csv").write_text("label,l,p,s\nsmall,33,90,30\n")
    Path("then.csv").write_text("label,l,p,s\nlarge,108,30,60\n")
    return answer_with(small_reading(), monkeypatch)


def run(command):
    return main([*command.split(), "--device", "cpu"])


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (COMPARE, "--days"),
        (f"{COMPARE} --days -3", "must be from 0"),
        (f"{COMPARE} --days 9 --match N1", "names no pair"),
        (f"{COMPARE} --days 9 --prior-results out", "would be lost"),
        (f"{COMPARE} --days 9 --prior-nodules out/nodules.csv", "would be lost"),
        (f"{COMPARE} --days 9 --prior-results .", "holds no finished result"),
        ("analyze ct.nrrd --out out --days 9", "--days needs the earlier CT"),
        ("analyze {0}/now --out out --prior {0}", "--prior-series"),
        ("analyze {0}/now --out out --prior {0}/other", "different patient IDs"),
    ],
)
def test_a_mistake_is_refused_before_either_scan_is_analysed(command, cause, series, analyses, capsys):
    assert run(command.format(series)) == 1
    assert cause in capsys.readouterr().err and analyses == [] and not Path("out").exists()


def test_the_readers_word_compares_two_patient_ids_and_the_result_says_so(series):
    assert run(f"analyze {series}/now --out out --no-search --prior {series}/other --same-patient") == 0
    comparison = json.loads(Path("out/summary.json").read_bytes())["comparison"]
    assert comparison["days"] == 365 and "different patient IDs" in comparison["cautions"][0]


def test_matches_are_mended_by_name_and_the_advice_follows(capsys):
    command = f"{COMPARE} --days 365 --nodules now.csv --prior-nodules then.csv --guideline lung-rads"
    assert run(f"{command} --match small= --match =large") == 0
    cells = "name", "prior_name", "change", "mended", "lobe"
    assert [tuple(map(row.get, cells)) for row in rows_of("out/changes.csv")] == [
        ("small", "", "new", "yes", "RLL"),
        ("", "large", "gone", "yes", "LUL"),
    ]
    assert [(row["name"], row["category"]) for row in rows_of("out/nodules.csv")] == [("small", "3")]
    assert run(f"{command} --match small=big") == 1 and "no nodule big. It has: large" in capsys.readouterr().err


def test_changes_are_neither_saved_over_nor_left_beside_another_reading(analyses):
    assert run(f"{COMPARE} --days 9") == run("analyze ct.nrrd --out out") == 0
    assert not [*Path("out").glob("*changes.csv"), *Path("out").glob("new_disease.nrrd")]
    Path("out/changes.csv").write_text("mine")
    assert run(f"{COMPARE} --days 9") == 1
    assert Path("out/changes.csv").read_text() == "mine" and len(analyses) == 3


def test_a_script_gives_the_prior_as_a_ct_or_as_its_reading(analyses):
    engine = Engine("cpu")
    with pytest.raises(DaysNeededError):
        engine.read(SCAN, prior=SCAN)
    with pytest.raises(LungTextureError, match="needs the lungs"):
        engine.read(SCAN, prior=SCAN, days=9, patterns=False)
    first = engine.read(SCAN, [(33, 90, 30)], search=False, prior="ct.nrrd", prior_points="now.csv", days=9)
    assert [(row.name, row.prior_name) for row in first.nodule_changes] == [("N1", "small")]
    second = engine.read(SCAN, [(33, 90, 30)], search=False, prior=first, days=9)
    assert [(row.name, row.prior_name) for row in second.nodule_changes] == [("N1", "N1")] and len(analyses) == 3
