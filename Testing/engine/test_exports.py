import base64
import csv
import errno
import io
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ct_files import BIRTH_DATE, ct_slices, reoriented, write_series
from PIL import Image
from true_reading import true_reading, with_origin

from lungtexture.anatomy.quality import ScanQuality
from lungtexture.errors import LungTextureError
from lungtexture.export.findings import findings_text
from lungtexture.export.pictures import AXIAL, CORONAL, Chest
from lungtexture.export.poster import poster
from lungtexture.export.report import report_html, write_report
from lungtexture.export.results import write_results
from lungtexture.export.tables import write_csv
from lungtexture.export.training_case import save_training_case
from lungtexture.nodules.marks import ScanMarks
from lungtexture.nodules.result import Cavity, NoduleResult, Overrides
from lungtexture.patterns.classes import EMPHYSEMA
from lungtexture.patterns.figures import override_slice
from lungtexture.patterns.result import PatternResult
from lungtexture.records import check_format_version
from lungtexture.scan.reading import read_scan
from lungtexture.scan.scan import Scan, ScanInfo, ScanOrigin
from lungtexture.scan.volume_files import read_volume


@pytest.fixture(scope="module")
def reading(phantom):
    return true_reading(phantom)


def rows_of(path):
    return list(csv.DictReader(io.StringIO(path.read_text(encoding="utf-8"))))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def with_figures(reading, figures):
    return replace(reading, mapped=replace(reading.mapped, figures=figures))


def overridden(reading):
    nodules = [reading.nodules[0].with_overrides(Overrides("solid", 7.0)), *reading.nodules[1:]]
    figures = override_slice(reading.patterns.figures, 60, "consolidation")
    return with_figures(replace(reading, nodules=nodules), replace(figures, partial=True))


def test_the_files_agree_with_each_other_and_with_the_reading(reading, tmp_path):
    write_results(reading, tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    patterns, lungs, nodules = (read_volume(tmp_path / f"{name}.nrrd") for name in ("patterns", "lungs", "nodules"))
    assert np.allclose(patterns.affine, reading.scan.affine)
    assert np.array_equal(lungs.voxels, reading.patterns.lungs)
    assert summary["format_version"] == 1
    assert summary["totals"]["fibrosis_ml"] == pytest.approx((patterns.voxels == 4).sum() * patterns.voxel_mm3 / 1000)
    slices = rows_of(tmp_path / "slices.csv")
    assert sum(float(row["lung_ml"]) for row in slices) == pytest.approx(summary["totals"]["lung_ml"])
    for number, row in enumerate(rows_of(tmp_path / "nodules.csv"), start=1):
        assert float(row["volume_mm3"]) == pytest.approx((nodules.voxels == number).sum() * nodules.voxel_mm3)
    assert [row["texture"] for row in summary["nodules"]] == ["non-solid", "part-solid", "solid"]


def test_a_marked_nodule_is_not_a_pattern_in_the_map(reading, tmp_path):
    everywhere = replace(reading.patterns, patterns=(reading.patterns.lungs > 0) * np.uint8(6))
    write_results(replace(reading, mapped=everywhere), tmp_path)
    patterns, nodules = (read_volume(tmp_path / f"{name}.nrrd").voxels for name in ("patterns", "nodules"))
    assert set(patterns[nodules > 0]) == {1}
    totals = json.loads((tmp_path / "summary.json").read_text())["totals"]
    assert totals["normal_ml"] == pytest.approx((patterns == 1).sum() * reading.scan.voxel_mm3 / 1000)


def test_every_output_marks_what_is_not_assessed_or_only_simulated(reading, tmp_path):
    write_results(reading, tmp_path, ["report", "findings"])
    row = rows_of(tmp_path / "slices.csv")[0]
    assert (row["micronodules_percent"], row["checked_only_on_simulation"]) == ("not assessed", "fibrosis")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["not_assessed"] == ["micronodules", "honeycombing"]
    assert summary["checked_only_on_simulation"] == ["fibrosis"]
    assert row["honeycombing_percent"] == summary["totals"]["honeycombing_percent"] == "not assessed"
    assert not (tmp_path / "honeycombing.nrrd").exists()
    assert summary["regions"]["left"]["percent"]["micronodules"] is None
    for name in ("findings.txt", "report.html"):
        text = (tmp_path / name).read_text(encoding="utf-8")
        assert "Not assessed: honeycombing, micronodules" in text
        assert "ILD extent (ground glass and fibrosis together; partly checked only on simulation)" in text
        assert "Fibrosis (checked only on simulation)" in text
    assert "Fibrosis*" in text


def test_overrides_are_reported_beside_the_models_answers(reading, tmp_path):
    changed = overridden(reading)
    for text in (findings_text(changed), report_html(changed)):
        assert "N1: type set to solid (model: non-solid); size set to 7.0 mm" in text
        assert "set to consolidation (model: emphysema)" in text
        assert "volumes are partial" in text
    write_results(changed, tmp_path)
    nodule = rows_of(tmp_path / "nodules.csv")[0]
    assert [nodule[key] for key in ("texture", "model_texture", "diameter_mm", "category")] == [
        "solid",
        "non-solid",
        "7",
        "3",
    ]
    (row,) = (row for row in rows_of(tmp_path / "slices.csv") if row["overridden"] == "yes")
    assert (row["label"], row["model_label"], row["confidence"]) == ("consolidation", "emphysema", "")


def test_nodules_alone_and_a_point_without_one(reading, tmp_path):
    empty = NoduleResult(replace(reading.nodules[0].findings, model_texture="none", sizes=None))
    alone = replace(reading, mapped=None, nodules=[empty, reading.nodules[2]])
    write_results(alone, tmp_path, ["report", "findings", "picture"])
    first, second = rows_of(tmp_path / "nodules.csv")
    assert (first["texture"], first["p_solid"], first["category"], second["category"]) == ("none", "", "", "4A")
    assert "Lung patterns: not assessed" in (tmp_path / "findings.txt").read_text(encoding="utf-8")
    assert "N1 (right lung, slice at S" in report_html(alone)


def written(reading, folder):
    """The rows, the summary, and the findings and the report as text."""
    write_results(reading, folder, ["report", "findings", "picture"])
    texts = [(folder / name).read_text(encoding="utf-8") for name in ("findings.txt", "report.html")]
    return rows_of(folder / "nodules.csv"), json.loads((folder / "summary.json").read_bytes()), texts


def with_one(reading, **changes):
    solid = reading.nodules[2]
    return replace(reading, mapped=None, nodules=[replace(solid, findings=replace(solid.findings, **changes))])


def test_a_point_that_the_model_turns_down_is_in_every_output(reading, tmp_path):
    named = replace(with_one(reading, model_texture="none", sizes=None), nodule_names=["two\nlines"])
    (row,), summary, texts = written(named, tmp_path)
    for text in (row["remarks"], summary["nodules"][0]["remarks"], *texts):
        assert "the model saw no nodule here" in text and "No nodule is marked" not in text
    assert "two lines (right lung, slice at S 13.0 mm): the model saw" in texts[0]


def test_gaps_leave_no_volume_and_a_lower_bound(reading, tmp_path):
    (row,), _, texts = written(with_one(reading, gapped=True), tmp_path)
    assert (row["volume_mm3"], row["solid_volume_mm3"], row["gapped"]) == ("", "", "yes")
    assert all("at least 1" in text and "lower bound" in text and "mm³" not in text for text in texts)


def test_a_nodule_that_is_not_seen_whole_has_a_lower_bound_unless_the_reader_sizes_it(reading, tmp_path):
    *_, texts = written(with_one(reading, cut_off=True), tmp_path / "outlined")
    assert all("at least 1" in text for text in texts)
    *_, texts = written(with_one(reading, cut_off=True, overrides=Overrides(diameter_mm=14)), tmp_path / "sized")
    assert all("14.0 mm" in text and "at least 1" not in text for text in texts)


def test_a_cavitary_mass_is_called_so_with_its_wall_and_its_plane(reading, tmp_path):
    sizes = replace(
        reading.nodules[2].findings.sizes, long_axis_mm=50, short_axis_mm=30, diameter_mm=40, plane="coronal"
    )
    mass = with_one(reading, sizes=sizes, cavity=Cavity(21, 6), spiculation_probability=0.7)
    (row,), _, texts = written(replace(mass, nodule_names=["two\nlines"]), tmp_path)
    assert [row[key] for key in ("lesion", "plane", "wall_mm", "spiculated")] == [
        "cavitary mass",
        "coronal",
        "6",
        "yes",
    ]
    for text in texts:
        assert "solid cavitary mass" in text and "50.0 x 30.0 mm coronal" in text
        assert "cavity of 21.0 mm with a thick wall of 6.0 mm, spiculated" in text


def test_the_marks_of_the_scan_and_the_risk_are_in_every_output(reading, tmp_path):
    marks = ScanMarks(other_finding="<aneurysm>", age=62, sex="female", family_history=False, emphysema=False)
    marked = replace(with_one(reading, overrides=Overrides(None, 10, spiculated=False, upper_lobe=False)), marks=marks)
    (row,), summary, texts = written(marked, tmp_path)
    assert float(row["brock_percent"]) == pytest.approx(5.68, abs=0.01)
    assert (row["long_axis_mm"], row["volume_mm3"], summary["guideline"]["category"]) == ("", "", "4AS")
    for text in (row["scan_suggestion"], *texts):
        assert "Category 4AS" in text
    assert all("Brock risk 5.7 % (for present or former smokers" in text and " x " not in text for text in texts)
    assert "<aneurysm>" not in texts[1]
    clear = findings_text(replace(marked, nodules=[], marks=ScanMarks(clear=True)))
    assert "1. No pulmonary nodule. Lung-RADS v2022 Category 1" in clear


def test_a_model_that_only_labels_slices_reports_no_volumes(reading):
    figures = reading.patterns.figures
    nothing = dict.fromkeys(figures.regions["whole"].ml)
    regions = {name: replace(region, ml=nothing, percent=nothing) for name, region in figures.regions.items()}
    slices = tuple(replace(row, percent=nothing) for row in figures.slices)
    labelled = with_figures(reading, replace(figures, regions=regions, slices=slices))
    assert "Pattern volumes: not assessed" in findings_text(labelled)
    assert "Emphysema" in (page := report_html(labelled)) and "Lung, mL" not in page


def test_the_report_is_self_contained_and_keeps_text_as_text(reading, tmp_path):
    origin = read_scan(write_series(ct_slices(reading.scan), tmp_path / "ct")).origin
    named = with_origin(
        replace(reading, nodule_names=['"><b>', "", "a&b"]), replace(origin, title="<script>x</script>")
    )
    write_report(named, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    sources = re.findall(r'src="([^"]*)"', page)
    assert len(sources) == 2 + 3 + 3 * 3
    for source in sources:
        Image.open(io.BytesIO(base64.b64decode(source.removeprefix("data:image/png;base64,")))).verify()
    assert "<script>" not in page
    assert "&quot;&gt;&lt;b&gt;: non-solid" in page
    assert "Patient ID P-17" in page
    assert "Erika" not in page
    assert BIRTH_DATE not in page


def test_pictures_show_the_right_lung_on_the_left_however_the_scan_is_stored(reading):
    def turned(voxels):
        return reoriented(Scan(voxels, reading.scan.affine), (2, 0, 1), (-1, 1, -1))

    result = reading.patterns
    maps = PatternResult(turned(result.patterns).voxels, turned(result.lungs).voxels, result.figures)
    chest = Chest.of(turned(reading.scan.voxels), maps)
    for plane, index in ((AXIAL, round(chest.level(66))), (CORONAL, round(chest.ct.to_index((0, 8, 0))[1]))):
        pixels = np.asarray(chest.picture(plane, index, 1)).astype(int)
        down, across = np.argwhere(pixels[..., 2] - pixels[..., 0] > 50).mean(0) / pixels.shape[:2]
        assert across < 0.45
    assert down < 0.45
    assert (np.asarray(poster(reading)) == EMPHYSEMA.colour).all(-1).any()


def test_every_output_has_the_quality_line_and_says_each_limit_once(reading, tmp_path):
    scan = replace(reading.scan, info=ScanInfo(lossy=True))
    judged = replace(reading.patterns.figures, quality=ScanQuality(prone=True, noise_hu=55, lossy=True))
    rows, summary, texts = written(with_figures(replace(reading, scan=scan), judged), tmp_path)
    assert summary["totals"]["quality"] == rows[0]["scan_quality"] == "prone; noisy (55 HU); lossy compression"
    assert summary["quality"]["prone"] and summary["quality"]["text"].startswith("Scan quality: prone")
    for text in texts:
        assert "Scan quality: prone; noisy (55 HU). The images went through lossy" in text
        assert text.count("lossy") == text.count("Scan quality") == 1
    assert "Scan quality: thick slices (4 mm). The" in findings_text(replace(reading, scan=scan, mapped=None))


def test_the_side_marks_of_a_turned_scan_follow_the_anatomy(reading):
    turned = replace(reading.patterns, figures=replace(reading.patterns.figures, quality=ScanQuality(turned=True)))
    chests = [Chest.of(reading.scan, result) for result in (reading.patterns, turned)]
    assert [[chest.sides(plane) for plane in range(3)] for chest in chests] == [["RL", "RL", "AP"], ["LR", "LR", "PA"]]
    assert chests[0].picture(AXIAL, 20, 1).tobytes() != chests[1].picture(AXIAL, 20, 1).tobytes()


def test_text_cannot_act_as_a_formula(tmp_path):
    cells = ["=1+1", "+cmd", "-x", "@SUM(A1)", " =1", "-115.8", -115.8, "-115,8"]
    write_csv(tmp_path / "t.csv", [{"=a": cell} for cell in cells], ["=a"])
    expected = ["'=1+1", "'+cmd", "'-x", "'@SUM(A1)", "' =1", "-115.8", "-115.8", "-115,8"]
    assert [row["'=a"] for row in rows_of(tmp_path / "t.csv")] == expected


@pytest.mark.parametrize(
    ("owner", "call", "error"),
    [(Path, "write_text", errno.ENOSPC), (Path, "mkdir", errno.EROFS), (Path, "replace", errno.EACCES)],
    ids=["full disk", "read-only folder", "table open in a spreadsheet"],
)
def test_a_failed_write_leaves_the_earlier_results_whole(reading, tmp_path, monkeypatch, owner, call, error):
    write_results(reading, tmp_path, ["findings"])
    before, real = contents(tmp_path), getattr(owner, call)

    def failing(path, *arguments, **options):
        if call == "replace" and path != tmp_path / "nodules.csv":
            return real(path, *arguments, **options)
        raise OSError(error, "no room or no right")

    monkeypatch.setattr(owner, call, failing)
    with pytest.raises(LungTextureError, match=r"no room or no right\. Earlier results are unchanged"):
        write_results(overridden(reading), tmp_path)
    assert contents(tmp_path) == before


def test_new_results_leave_nothing_of_the_old_and_keep_other_files(reading, tmp_path):
    write_results(reading, tmp_path, ["findings"])
    (tmp_path / "my notes.txt").write_text("keep")
    written = write_results(replace(reading, nodules=()), tmp_path)
    assert set(contents(tmp_path)) == {"my notes.txt", *(path.name for path in written)}
    assert not {"findings.txt", "nodules.nrrd"} & set(contents(tmp_path))
    assert rows_of(tmp_path / "nodules.csv") == []


def test_results_of_a_newer_release_are_not_overwritten(reading, tmp_path):
    (tmp_path / "summary.json").write_text('{"format_version": 2}')
    with pytest.raises(LungTextureError, match="format version 2"):
        write_results(reading, tmp_path)


def test_a_format_version_may_have_decimals():
    check_format_version(1.0, 1, "It")
    for version in (2.0, 0.5, float("nan")):
        with pytest.raises(LungTextureError, match="format version"):
            check_format_version(version, 1, "It")


def test_a_training_case_holds_the_labels_and_nothing_of_the_patient(reading, tmp_path):
    case = save_training_case(with_origin(overridden(reading), ScanOrigin("Erika")), tmp_path, patient="Erika")
    (row,) = rows_of(tmp_path / "patterns" / "cases.csv")
    assert (row["id"], row["labels"], row["format_version"]) == (case, "slices", "1")
    assert [row["label"] for row in rows_of(tmp_path / "patterns" / f"{case}.slices.csv")] == ["consolidation"]
    ct, patterns = (read_volume(tmp_path / "patterns" / f"{case}.{part}.nrrd") for part in ("ct", "patterns"))
    assert patterns.voxels.shape == ct.voxels.shape
    assert patterns.voxels[tuple(np.rint(patterns.to_index((-62, 8, 66))).astype(int)[::-1])] == EMPHYSEMA.value
    nodules = rows_of(tmp_path / "nodules" / "cases.csv")
    assert [row["texture"] for row in nodules] == ["5", "3", "5"]
    near, outline = (
        read_scan(tmp_path / "nodules" / f"{case}-n3.ct.nrrd"),
        tmp_path / "nodules" / f"{case}-n3.readers.nrrd",
    )
    inside = near.voxels[read_volume(outline).voxels == 1]
    assert inside.mean() == pytest.approx(reading.nodules[2].findings.sizes.mean_hu)
    assert not any(b"Erika" in path.read_bytes() + bytes(path) for path in tmp_path.glob("*/*"))


def test_a_scan_that_was_read_turned_is_saved_for_training_as_it_was_read(reading, tmp_path):
    figures = replace(reading.patterns.figures, quality=ScanQuality(turned=True))
    alone = replace(reading, nodules=())
    saved = []
    for one in (alone, with_figures(alone, figures)):
        case = save_training_case(one, tmp_path)
        saved.append([read_volume(tmp_path / "patterns" / f"{case}.{part}.nrrd").voxels for part in ("ct", "lungs")])
    assert np.array_equal(np.flip(saved[0], (2, 3)), saved[1])


def test_saving_a_scan_again_replaces_its_case_and_keeps_the_others(reading, tmp_path):
    other = replace(reading, scan=Scan(reading.scan.voxels + 1, reading.scan.affine), nodules=())
    cases = [save_training_case(one, tmp_path, "same") for one in (reading, other)]
    save_training_case(replace(reading, nodules=reading.nodules[:1]), tmp_path, "same")
    rows = rows_of(tmp_path / "patterns" / "cases.csv")
    assert sorted(row["id"] for row in rows) == sorted(cases)
    assert len({(row["patient"], row["fold"]) for row in rows}) == 1
    assert len(rows_of(tmp_path / "nodules" / "cases.csv")) == len(list(tmp_path.glob("nodules/*.ct.nrrd"))) == 1
