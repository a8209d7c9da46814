"""Honeycombing, the extent of ILD and the limits of a scan, in every file and through the command line."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from ct_files import ct_slices, strided, write_series, write_volume
from true_reading import true_reading, with_honeycombing

from lungtexture.cli import main
from lungtexture.export.findings import findings_text
from lungtexture.export.pictures import Chest, share_chart
from lungtexture.export.poster import poster
from lungtexture.export.report import report_html
from lungtexture.export.results import write_results
from lungtexture.export.training_case import save_training_case
from lungtexture.patterns.classes import HONEYCOMBING, PATTERNS
from lungtexture.scan.reading import read_scan
from lungtexture.scan.scan import Scan
from lungtexture.scan.volume_files import read_volume, write_nrrd

# Viénot, Brettel and Mollon's projections for red and green blindness, and Machado's for blue, in linear RGB.
COLOUR_BLINDNESS = {
    "none": np.eye(3),
    "protanopia": [[0.112, 0.888, 0], [0.112, 0.888, 0], [0.004, -0.004, 1]],
    "deuteranopia": [[0.293, 0.707, 0], [0.293, 0.707, 0], [-0.022, 0.022, 1]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.fixture(scope="module")
def plain(phantom):
    return true_reading(phantom)


@pytest.fixture(scope="module")
def reading(plain):
    return with_honeycombing(plain)


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def run(*arguments):
    assert main([*map(str, arguments), "--device", "cpu", "--no-search", "--no-lobes"]) == 0


def totals_in(folder):
    return json.loads((folder / "summary.json").read_bytes())["totals"]


@pytest.mark.parametrize("kind", COLOUR_BLINDNESS)
def test_honeycombing_has_a_colour_of_its_own_for_every_eye(kind):
    def seen(pattern):
        linear = COLOUR_BLINDNESS[kind] @ (np.array(pattern.colour) / 255) ** 2.2
        return 255 * linear.clip(0, 1) ** (1 / 2.2)

    assert min(np.linalg.norm(seen(HONEYCOMBING) - seen(pattern)) for pattern in PATTERNS) > 60


def test_the_map_the_tables_and_the_text_agree_on_honeycombing(reading, tmp_path):
    write_results(reading, tmp_path)
    totals, slices = totals_in(tmp_path), rows_of(tmp_path / "slices.csv")
    honeycombing, patterns = (read_volume(tmp_path / f"{name}.nrrd") for name in ("honeycombing", "patterns"))
    assert set(patterns.voxels[honeycombing.voxels == 1]) == {4} and patterns.voxels.max() == 6
    assert totals["honeycombing_ml"] == pytest.approx(honeycombing.voxels.sum() * honeycombing.voxel_mm3 / 1000)
    assert totals["ild_percent"] == totals["ground_glass_percent"] + totals["fibrosis_percent"]
    by_slice = sum(float(row["honeycombing_percent"]) * float(row["lung_ml"]) for row in slices)
    assert by_slice / totals["lung_ml"] == pytest.approx(totals["honeycombing_percent"], abs=1e-3)
    for text in (findings_text(reading), report_html(reading)):
        assert f"includes honeycombing (checked only on simulation): {totals['honeycombing_percent']:.1f} %" in text
        assert f"ILD extent (ground glass and fibrosis together): {totals['ild_percent']:.1f} %" in text
        assert f"Unsmoothed LAA-950 {totals['laa950_unsmoothed_percent']:.1f} %" in text
    assert "of which honeycombing*" in text and "% of this slice" in text and "confiden" not in text


def test_the_pictures_show_honeycombing_in_its_colour(reading, plain):
    def shown(one):
        chart = share_chart(Chest.of(one.scan, one.patterns), one.patterns.figures, (500, 400), 30)
        return (np.asarray(chart) == HONEYCOMBING.colour).all(-1).any()

    assert shown(reading) and not shown(plain)
    assert (np.asarray(poster(reading)) == HONEYCOMBING.colour).all(-1).any()


def test_a_training_case_has_honeycombing_only_while_it_is_known(reading, plain, tmp_path):
    path = tmp_path / "patterns" / f"{save_training_case(reading, tmp_path)}.honeycombing.nrrd"
    assert read_volume(path).voxels.sum() == reading.patterns.honeycombing.sum()
    save_training_case(plain, tmp_path)
    assert not path.exists()


def test_coarse_pixels_and_calibration_are_explained(plain, tmp_path):
    figures = plain.patterns.figures
    figures = replace(figures, pixel_mm=1.8, densitometry=replace(figures.densitometry, air_hu=-987.0))
    write_results(replace(plain, mapped=replace(plain.mapped, figures=figures)), tmp_path, ["findings"])
    text, totals = (tmp_path / "findings.txt").read_text(encoding="utf-8"), totals_in(tmp_path)
    reason = "Pixels of 1.8 mm are too coarse to show honeycombing and micronodules"
    assert reason in text and reason in totals["notes"]
    assert "calibrated on air at -987 HU" in text and totals["air_hu"] == -987


@pytest.mark.parametrize(("ratio", "expected"), [("40", 40), (["8", "12.5"], 12.5), ("", None)])
def test_lossy_compression_is_known_with_its_ratio(phantom, tmp_path, ratio, expected):
    slices = ct_slices(strided(phantom.scan, (28, 4, 4)), LossyImageCompression="01", LossyImageCompressionRatio=ratio)
    info = read_scan(write_series(slices, tmp_path)).info
    assert (info.lossy, info.lossy_ratio) == (True, expected)


def test_a_batch_names_gaps_and_compression_in_every_file(phantom, honeycombing_model, tmp_path):
    slices = ct_slices(phantom.scan, LossyImageCompression="01", LossyImageCompressionRatio="40")
    write_series([dataset for level, dataset in enumerate(slices) if level % 10 < 2], tmp_path / "in" / "a")
    write_volume(strided(phantom.scan, (4, 1, 1)), tmp_path / "in" / "b.nrrd")
    out = tmp_path / "out"
    run("batch", tmp_path / "in", "--out", out, "--pattern-model", honeycombing_model, "--report", "--findings")
    whole, gapped = sorted(rows_of(out / "cohort.csv"), key=lambda row: row["gaps"])
    assert [whole[key] for key in ("gaps", "imaged_percent", "lossy", "notes")] == ["no", "100", "no", ""]
    assert (gapped["gaps"], gapped["lossy"], round(float(gapped["imaged_percent"]))) == ("yes", "yes", 21)
    assert 0 < float(gapped["honeycombing_percent"]) < float(gapped["fibrosis_percent"]) < float(gapped["ild_percent"])
    folder = out / gapped["output"]
    for path in (out / "cohort.csv", folder / "summary.json", folder / "findings.txt", folder / "report.html"):
        text = path.read_text(encoding="utf-8")
        assert "(11 gaps): slices lie up to 18 mm apart" in text and "lossy compression (40:1)" in text
    assert {row["interval_mm"] for row in rows_of(folder / "slices.csv")} == {"10"}


def test_a_batch_redoes_results_that_lack_the_newer_columns(phantom, tmp_path):
    ct, out = write_volume(strided(phantom.scan, (14, 1, 1)), tmp_path / "ct.nrrd"), tmp_path / "out"
    run("batch", ct, "--out", out)
    (row,) = rows_of(out / "cohort.csv")
    path = out / row["output"] / "summary.json"
    summary = json.loads(path.read_bytes())
    del summary["totals"]["ild_percent"]
    path.write_text(json.dumps(summary))
    run("batch", ct, "--out", out)
    assert rows_of(out / "cohort.csv") == [row]


def test_corrections_of_honeycombing_on_the_command_line(phantom, honeycombing_model, tmp_path):
    ct = write_volume(strided(phantom.scan, (14, 1, 1)), tmp_path / "ct.nrrd")

    def analyze(option=None, voxels=None):
        options = ["--out", tmp_path, "--pattern-model", honeycombing_model]
        if option:
            write_nrrd(Scan(voxels.astype(np.uint8), read_volume(ct).affine), tmp_path / "edited.nrrd")
            options += [option, tmp_path / "edited.nrrd"]
        run("analyze", ct, *options)
        return [read_volume(tmp_path / f"{name}.nrrd").voxels for name in ("patterns", "honeycombing")]

    patterns, honeycombing = analyze()
    emphysema = patterns == 2
    assert honeycombing.any() and emphysema.any()
    assert np.array_equal(analyze("--corrected", np.where(emphysema, 1, patterns))[1], honeycombing)
    for option, voxels in (("--corrected", np.where(emphysema, 7, patterns)), ("--corrected-honeycombing", emphysema)):
        assert np.array_equal(analyze(option, voxels), [np.where(emphysema, 4, patterns), emphysema])
