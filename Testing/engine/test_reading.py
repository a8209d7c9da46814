"""`Engine.read`, the `Reading` that it gives, and the identity of its scan and its nodules."""

import datetime
import re
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from ct_files import ct_slices, strided, write_series, write_volume
from pydicom.uid import UID
from true_reading import true_reading, with_origin

from lungtexture import Engine, GuidelineChoice, LungTextureError, Reading, read_scan
from lungtexture.anatomy import regions
from lungtexture.export.dicom import write_dicom
from lungtexture.export.findings import findings_text
from lungtexture.export.report import report_html
from lungtexture.export.results import write_results
from lungtexture.export.rows import nodule_rows
from lungtexture.measurement import counting
from lungtexture.models.runtime import load_model
from lungtexture.nodules.result import REJECTED
from lungtexture.patterns.classes import GROUND_GLASS

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def reading(phantom):
    return true_reading(phantom, (4, 2, 2))


def test_the_manuals_example_runs(phantom, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_volume(strided(phantom.scan, (2, 2, 2)), tmp_path / "ct.nrrd")
    complete, whole = Engine.complete, []

    def once(engine, given, *steps):
        """The examples all read the same scan. Only the likeliest proposal is kept, since each is followed up."""
        whole[:] = whole or [complete(engine, given, *steps)]
        search = replace(whole[0].search, proposals=whole[0].search.proposals[:1])
        return given if given.mapped else replace(given, mapped=whole[0].mapped, search=search)

    monkeypatch.setattr(Engine, "complete", once)
    monkeypatch.setattr("lungtexture.models.holder.load_model", cache(load_model))
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text("utf-8"), re.DOTALL):
        exec(example, {})
    printed = capsys.readouterr().out
    assert "N1 right" in printed and "N1 stable" in printed
    assert "The pattern map was edited" in (tmp_path / "results" / "findings.txt").read_text("utf-8")


def test_a_reading_is_measured_and_exported_without_torch():
    script = "import sys, lungtexture.export.saved; from lungtexture import Reading; print('torch' in sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], cwd=ROOT / "LungTextureCAD", capture_output=True, text=True)
    assert run.stdout.strip() == "False", run.stderr


def test_figures_follow_the_map_as_nodules_come_and_go(engine, phantom, phantom_result):
    nodule = engine.read_nodule(phantom.scan, phantom.nodules[0].point)
    hazy = np.where(phantom_result.lungs > 0, GROUND_GLASS.value, 0)
    marked = (
        Reading(phantom.scan, phantom_result, [nodule]).with_edited_maps(hazy).with_slice_labels([(21, "fibrosis")])
    )
    rejected = replace(marked, nodules=[nodule.with_status(REJECTED)])
    for each in (marked, rejected):
        voxels = np.count_nonzero(each.patterns.patterns == GROUND_GLASS.value)
        figures = each.patterns.figures
        assert figures.regions["whole"].ml["ground_glass"] == pytest.approx(voxels * phantom.scan.voxel_mm3 / 1000)
        assert figures.slice_at(21).label == "fibrosis"
    assert marked.patterns.figures.regions["whole"].ml["normal"] > nodule.findings.sizes.volume_mm3 / 1000
    assert rejected.patterns.figures.regions["whole"].ml["normal"] == 0


def test_a_new_division_is_counted_from_its_entry_alone(reading, monkeypatch):
    def halves(section):
        return np.where(np.indices(section.sides.shape)[0] < len(section.sides) / 2, 1, 2)

    front, back = (regions.Region(key, key, key, key) for key in ("front", "back"))
    monkeypatch.setattr(counting, "DIVISIONS", (*regions.DIVISIONS, regions.Division("", (front, back), halves)))
    volumes = replace(reading).patterns.figures.regions
    assert volumes["front"].lung_ml + volumes["back"].lung_ml == pytest.approx(volumes["whole"].lung_ml)
    assert 0.3 < volumes["front"].lung_ml / volumes["whole"].lung_ml < 0.7


def test_a_nodule_listed_twice_counts_once(engine, phantom):
    solid, other = phantom.nodules[2].point, phantom.nodules[0].point
    guideline = GuidelineChoice("fleischner", "low")
    twice = engine.read(phantom.scan, [solid, np.add(solid, 2)], guideline=guideline, patterns=False)
    first, second = nodule_rows(twice)
    assert (first["status"], second["status"], first["origin"]) == ("accepted", "repeated", "clicked")
    assert first["nodule_id"] == second["nodule_id"] and UID(first["nodule_id"]).is_valid
    assert twice.overall_suggestion.rule.startswith("single") and second["texture"] == "solid"
    again = engine.read(phantom.scan, [other, solid], patterns=False)
    assert [point.findings.id == first["nodule_id"] for point in again.found_nodules] == [False, True]


def test_a_rejected_nodule_is_listed_and_is_no_finding(reading):
    rejected = replace(reading, nodules=[*reading.nodules[:2], reading.nodules[2].with_status(REJECTED)])
    rows = nodule_rows(rejected)
    assert [(row["status"], row["side"], "category" in row) for row in rows[1:]] == [
        ("accepted", "left", True),
        ("rejected", "right", False),
    ]
    assert "N3: rejected" in findings_text(rejected) and "N3: solid" not in findings_text(rejected)


@pytest.mark.parametrize(
    ("points", "names", "cause"),
    [((1, 2, 3), (), "not a point"), ([(1, 2)], (), "not a point"), ([(1, 2, 3)], "ab", "2 names")],
)
def test_points_that_are_none_are_refused(engine, phantom, points, names, cause):
    with pytest.raises(LungTextureError, match=cause):
        engine.read(phantom.scan, points, names=names)


@pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
def test_a_scan_keeps_the_identifiers_that_it_was_read_with(reading, tmp_path):
    folder = write_series(ct_slices(reading.scan, StudyDate="20240131"), tmp_path / "ct")
    first = with_origin(reading, read_scan(folder).origin)
    assert first.scan.date == datetime.date(2024, 1, 31)
    write_series(ct_slices(reading.scan, PatientID="another", StudyDate="00000000"), folder)
    assert read_scan(folder).date is None
    page = report_html(first)
    assert "Patient ID P-17" in page and "2024-01-31" in page and "another" not in page
    with pytest.raises(LungTextureError, match="were replaced"):
        write_dicom(first, tmp_path / "out")
    assert not any(b"P-17" in path.read_bytes() for path in write_results(first, tmp_path / "results"))
