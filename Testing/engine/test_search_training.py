"""Pasting, LUNA16's rules, and the search's recipes from the command line."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from lungtexture.cli import main
from lungtexture.errors import LungTextureError
from lungtexture.models.manifest import bundled_model, read_manifest
from lungtexture.nodules.search import analysis
from lungtexture.nodules.search.settings import SearchSettings
from lungtexture.nodules.search.volumes import BEYOND_HU, Volume
from lungtexture.scan.crops import crop_around, voxel_points
from lungtexture.scan.scan import Scan
from lungtexture.scan.volume_files import write_nrrd
from lungtexture.training.nodules.cases import NODULE, NoduleCase
from lungtexture.training.search import fit_finder, fit_judge, froc, hosts, reshaping, trials
from lungtexture.training.search.lesions import lifted, paste
from lungtexture.training.search.pleura import pleura_beside
from lungtexture.training.search.sources import IGNORED, Mark, read_marks
from lungtexture.training.search.stock import Stock

LUNG_HU = -850


def stack(phantom, number):
    nodule = phantom.nodules[number]
    scan = crop_around(phantom.scan, nodule.point, (24, 24, nodule.diameter_mm / 2 - 2))
    outline = np.linalg.norm(voxel_points(scan) - nodule.point, axis=-1) < nodule.diameter_mm / 2
    return NoduleCase("n", "p", 0, NODULE, scan, outline, (5, 5, 5))


def lung(slice_mm):
    return Volume.spaced(np.full((round(40 / slice_mm), 40, 40), LUNG_HU, np.float32), (slice_mm, 1, 1))


@pytest.mark.parametrize("slice_mm", [1, 2, 5])
def test_a_pasted_nodule_keeps_its_bulk_and_place_in_any_slices(phantom, slice_mm):
    rng = np.random.default_rng(0)
    lesion = lifted(stack(phantom, 2), rng).facing(np.ones(2), rng)
    host = lung(slice_mm)
    place = np.array([19.0, 18.0, 23.0])
    assert paste(host, lesion.placed(place, host.axes[0])) == pytest.approx(place, abs=1.2)
    bulk_mm3 = (host.values - LUNG_HU).sum() * slice_mm / (35 - LUNG_HU)
    assert bulk_mm3 == pytest.approx(np.pi / 6 * 12**3, rel=0.2)


@pytest.mark.parametrize("hu", [40, BEYOND_HU])
def test_nothing_is_pasted_where_it_would_not_show(phantom, hu):
    host = lung(2)
    host.values[...] = hu
    lesion = lifted(stack(phantom, 2), np.random.default_rng(0))
    assert paste(host, lesion.placed(np.full(3, 20.0), host.axes[0])) is None
    assert (host.values == hu).all()


@pytest.mark.parametrize(
    ("reshape", "least", "most"),
    [
        (reshaping.hazy, 0.05, 0.7),
        (reshaping.hollow, 0.4, 0.99),
        (reshaping.spiculated, 1.001, 1.5),
        (reshaping.stretched, 0.999, 1.001),
    ],
)
def test_a_reshaped_nodule_stays_in_its_place_and_changes_its_bulk(phantom, reshape, least, most):
    rng = np.random.default_rng(0)
    lesion = lifted(stack(phantom, 2), rng)
    before = lesion.filling.values.sum()
    reshaped = reshape(lesion, rng)
    assert lesion.filling.values.sum() == before
    assert least < reshaped.filling.values.sum() / before < most
    host, place = lung(2), np.full(3, 20.0)
    assert paste(host, reshaped.placed(place, host.axes[0])) == pytest.approx(place, abs=2)


@pytest.fixture(scope="module")
def boxed():
    """A host whose lung spans 45 to 135 mm along P and 45 to 255 mm along L, above a couch."""
    hu = np.full((12, 90, 100), -1000, np.int16)
    hu[:, 5:55] = 30
    hu[:, 15:45, 15:85] = LUNG_HU
    hu[:, 75:77] = 200
    return hosts.host_of(Scan(hu, np.diag([3.0, 3, 3, 1])), [], SearchSettings(), np.random.default_rng(0))


def test_nothing_is_pasted_between_the_back_and_the_couch(boxed):
    assert boxed.sites.places[:, 1].max() < 3 * 46


def test_training_pastes_some_small_nodules_against_the_pleura(phantom, boxed):
    stock = Stock([boxed], [stack(phantom, 2)], SearchSettings(), np.random.default_rng(0))
    pasted = [one for _ in range(150) if (one := stock.nodule(boxed, 0))]
    places = np.array([one.place[1:] for one in pasted])
    depths_mm = np.minimum(places - 45, (135, 255) - places).min(axis=1)
    broad_based = depths_mm < np.array([one.diameter_mm for one in pasted]) / 3
    assert depths_mm.min() > 0
    assert 0.03 < broad_based.mean() < 0.3


@pytest.mark.parametrize("degrees", [-40, 0, 25])
def test_the_pleura_is_found_past_a_vessel(degrees):
    host = lung(2)
    host.values[:, :, 14:17] = 40
    host.values[:, :, 22:] = 40
    outward = np.array([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])
    pleura = pleura_beside(host, np.array([20.0, 20, 10]), 3 * outward)
    assert pleura.place == pytest.approx([20, *((20, 10) + 12 / outward[1] * outward)], abs=0.5)
    assert pleura_beside(host, np.array([20.0, 20, 10]), -outward) is None


def test_the_finder_is_not_punished_for_an_ignored_finding():
    maps = torch.full((1, 5, 6, 6, 6), -9.0)
    maps[0, :, 2, 2, 2] = torch.tensor([9.0, 0, 0, 0, 0])

    def loss(place, counts):
        return float(fit_finder.finder_loss(maps, torch.tensor([[0, *[place] * 3, 1, counts]])))

    assert loss(2.5, 1) < 0.01
    assert loss(2.5, 0) < 0.01
    assert 1 < loss(4.5, 0) < loss(4.5, 1)


def test_hits_and_false_proposals_follow_luna16():
    marks = [Mark((0, 0, 0), 8), Mark((50, 0, 0), 8), Mark((0, 50, 0), 10, IGNORED), Mark((0, 0, 0), 9, IGNORED)]
    proposals = [((3.9, 0, 0), 0.6), ((0, 1, 0), 0.9), ((54.1, 0, 0), 0.8), ((0, 54, 0), 0.7), ((9, 9, 9), 0.2)]
    scored = froc.outcome(proposals, marks)
    assert scored.found == (0.9, froc.MISSED)
    assert scored.false == (0.8, 0.2)


def test_the_froc_curve_and_its_intervals():
    false = [0.8, 0.5, 0.2]
    assert froc.curve([0.9, 0.4, froc.MISSED, 0.9], false, 2) == [(0.9, 0, 0.5), (0.4, 1, 0.75)]
    assert [froc.threshold_at(rate, false, 2) for rate in (0.25, 0.5, 1, 2)] == [0.8, 0.5, 0.2, froc.MISSED]
    assert froc.share([True] * 17).low == pytest.approx(0.025 ** (1 / 17))


@pytest.mark.parametrize(
    ("row", "message"), [("a,0,0,0,5,mass", "'mass' is not a role"), ("a,0,0,0,-1,nodule", "needs its diameter")]
)
def test_a_faulty_table_of_findings_is_named(tmp_path, row, message):
    (tmp_path / "findings.csv").write_text(f"series,l,p,s,diameter_mm,role\n{row}\n")
    with pytest.raises(LungTextureError, match=message):
        read_marks([tmp_path / "findings.csv"])


@pytest.fixture(scope="module")
def data(tmp_path_factory, phantom):
    """Three slabs of the chest, a stack of each of three patients, and a rejected proposal."""
    folder = tmp_path_factory.mktemp("search")
    for name in ("stacks", "rejected"):
        (folder / name).mkdir()
    rows = ["id,patient,fold,l,p,s,texture"]
    for number, nodule in enumerate(phantom.nodules):
        case = stack(phantom, number)
        write_nrrd(case.scan, folder / f"stacks/n{number}.ct.nrrd")
        write_nrrd(replace(case.scan, voxels=case.outline.astype(np.uint8)), folder / f"stacks/n{number}.readers.nrrd")
        rows.append(f"n{number},p{number},{number},{','.join(map(str, nodule.point))},5|5|5")
    (folder / "stacks/cases.csv").write_text("\n".join(rows))
    write_nrrd(crop_around(phantom.scan, (-60, 0, 40), 15), folder / "rejected/r.ct.nrrd")
    (folder / "rejected/cases.csv").write_text("id,patient,fold,l,p,s,status\nr,reader,0,-60,0,40,rejected\n")
    for name, height in (("low.nrrd", 13), ("middle.nrrd", 45), ("high.nrrd", 70)):
        write_nrrd(crop_around(phantom.scan, (0, 0, height), (300, 300, 14)), folder / name)
    marks = [f"low.nrrd,{','.join(map(str, one.point))},{one.diameter_mm}" for one in phantom.nodules]
    (folder / "findings.csv").write_text("\n".join(["series,l,p,s,diameter_mm", *marks]))
    return folder


def test_a_model_is_adapted_and_scored_only_on_patients_that_it_has_not_seen(data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(fit_finder, "_BATCH", 2)
    monkeypatch.setattr(fit_judge, "_BATCH", 16)
    monkeypatch.setattr(hosts, "_SITE_COUNT", 1000)
    monkeypatch.setattr(hosts, "_DISEASED_CHANCE", 1)
    monkeypatch.setattr(trials, "LOWEST_SCORE", 0.9)
    monkeypatch.setattr(analysis, "MOST_PROPOSALS", 5)
    model = tmp_path / "mine.pt"
    common = ["search", str(data), "--findings", str(data / "findings.csv"), "--device", "cpu"]
    options = ["--scans", "high.nrrd", "--tuning-scans", "middle.nrrd", "--hold-out", "2"]
    options += ["--finder-steps", "1", "--steps", "1"]
    assert main(["train", *common, *options, "--start-from", "bundled", "--out", str(model)]) == 0
    manifest, parent = read_manifest(model, "search"), read_manifest(bundled_model("search"))
    added = set(manifest.training_patients) - set(parent.training_patients)
    assert added == {"p0", "p1", "high.nrrd", "middle.nrrd", "reader"}
    assert manifest.training_runs[-1].started_from == parent.sha256 != manifest.sha256

    assert main(["evaluate", *common, "--diffuse", "high.nrrd", "--model", str(model), "--record", str(model)]) == 0
    printed = capsys.readouterr().out
    assert "high.nrrd is left out" in printed
    assert "| nodules and lesions found | 1.000 (0.292 to 1.000), n = 3 |" in printed
    assert "| pasted into whole scans |" in printed
    assert "| found | 1.000 (0.025 to 1.000), n = 1 |" in printed
    assert json.loads(model.with_suffix(".json").read_text())["accuracy"]["pasted into whole scans"]["solid"] == 1


def test_a_missing_series_is_named(data, tmp_path, capsys):
    assert main(["train", "search", str(data), "--scans", "absent", "--out", str(tmp_path / "mine.pt")]) != 0
    assert "The series absent was not found" in capsys.readouterr().err


def test_a_scan_that_is_learnt_from_cannot_set_the_threshold(data, tmp_path, capsys):
    options = ["--scans", "high.nrrd", "--tuning-scans", "high.nrrd", "--out", str(tmp_path / "mine.pt")]
    assert main(["train", "search", str(data), *options]) != 0
    assert "both --scans and --tuning-scans" in capsys.readouterr().err


def test_the_shipped_model_has_no_restricted_data():
    manifest = read_manifest(bundled_model("search"))
    assert all("CC BY " in credit for credit in manifest.training_data)
    numbers = [int(patient[-4:]) for patient in manifest.training_patients if patient.startswith("LIDC")]
    assert {number % 5 for number in numbers} == {1, 2, 4}
