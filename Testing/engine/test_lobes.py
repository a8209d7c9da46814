"""Finding the lobes in the phantom's lungs, into which fissures and vessels are painted, and training on them."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from lungtexture.anatomy.lobes.analysis import find_lobes
from lungtexture.anatomy.lobes.fissures import Placed, ending_at
from lungtexture.anatomy.lobes.fitting import best_layers, thin_plate
from lungtexture.anatomy.lobes.limits import untold_by_fissures
from lungtexture.anatomy.lobes.locating import locate_point
from lungtexture.anatomy.lobes.lung import Found
from lungtexture.anatomy.lobes.outline import coarsened, outlines
from lungtexture.anatomy.lobes.settings import lobe_settings
from lungtexture.anatomy.lobes.shape import expected_fissures
from lungtexture.anatomy.lobes.surface import Surface, tilted_axes
from lungtexture.anatomy.quality import ScanQuality
from lungtexture.anatomy.regions import LEFT, RIGHT
from lungtexture.cli import main
from lungtexture.errors import LungTextureError
from lungtexture.models.manifest import bundled_model, read_manifest
from lungtexture.models.tasks import LOBE_TASK
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.scan import Scan, ScanInfo
from lungtexture.scan.volume_files import write_nrrd
from lungtexture.training.lobes import evaluate, recipe
from lungtexture.training.lobes.cases import lungs_of

VESSEL_SHARE = 0.04


@pytest.fixture(scope="module")
def model(engine):
    return engine.model(LOBE_TASK)


@pytest.fixture(scope="module")
def lungs(phantom):
    """Upright, in voxels of about 2 mm."""
    upright = axial_view(Scan(phantom.lungs, phantom.scan.affine)).scan
    k, j, i = np.rint(2 / upright.spacing[::-1]).astype(int)
    return Scan(upright.voxels[::k, ::j, ::i].copy(), upright.affine * [i, j, k, 1])


def painted(lungs, model, seed, with_fissures=(1, 2)):
    """A scan and its lobes. Its fissures lie some 10 mm from where the shape puts them, and lean."""
    rng = np.random.default_rng(seed)
    spacing = lungs.spacing[::-1]
    grid = [np.arange(count) * mm for count, mm in zip(lungs.voxels.shape, spacing, strict=True)]
    lobes = np.zeros_like(lungs.voxels)
    distance = np.full(lobes.shape, 99.0)
    for side, outline in enumerate(outlines(*coarsened(lungs.voxels, spacing)), 1):
        oblique, horizontal = (
            surface.raised(
                rng.choice([-10, 10]) + rng.uniform(-0.1, 0.1) * (surface.rows - surface.rows.mean())[:, None]
            ).clearance(*grid)
            for surface in expected_fissures(outline, model).values()
        )
        own = lungs.voxels == side
        if outline.is_left:
            horizontal[:] = 99
        lobes[own] = np.select([oblique < 0, horizontal < 0], [2 * side + 1, 2], 3 * side - 2)[own]
        if side in with_fissures:
            distance[own] = np.where(oblique < 0, -oblique, np.minimum(oblique, np.abs(horizontal)))[own]
    vessels = (rng.random(lobes.shape) < VESSEL_SHARE) & (distance > 5)
    hu = -870 + rng.normal(0, 15, lobes.shape) + 90 * np.exp(-((distance / 1.5) ** 2)) + 400 * vessels
    return Scan(np.where(lobes > 0, hu, 30).astype(np.int16), lungs.affine), lobes


def agreement(found, true):
    return np.mean(found[true > 0] == true[true > 0])


@pytest.fixture(scope="module")
def case(lungs, model):
    scan, lobes = painted(lungs, model, seed=0)
    return scan, lobes, find_lobes(scan, lungs.voxels, model)


def test_the_shape_alone_gives_five_lobes_in_their_places(lungs, model):
    result = find_lobes(lungs, lungs.voxels, model, use_image=False)
    assert np.array_equal(lungs_of(result.labels), lungs.voxels)
    (rul, rml, rll, lul, lll) = (np.argwhere(result.labels == value).mean(axis=0) for value in range(1, 6))
    assert rul[0] > rml[0] and rul[0] > rll[0] and lul[0] > lll[0]
    assert rml[1] < rll[1] and lul[1] < lll[1]
    assert "Fissures not seen: right oblique, horizontal, left oblique" in result.findings.cautions[-1]


def test_the_lobes_move_onto_the_fissures_that_the_image_shows(lungs, model, case):
    scan, lobes, result = case
    assert agreement(find_lobes(scan, lungs.voxels, model, use_image=False).labels, lobes) < 0.92
    assert agreement(result.labels, lobes) > 0.98
    assert np.array_equal(lungs_of(result.labels), lungs.voxels)
    assert min(result.findings.seen_percent.values()) > 60 and result.findings.cautions == []


def test_both_lobes_are_named_at_a_fissure_only_if_it_was_not_seen(lungs, model, case):
    scan, _lobes, seen = case
    unseen = find_lobes(painted(lungs, model, 1, with_fissures=())[0], lungs.voxels, model)
    assert max(unseen.findings.seen_percent.values()) < 10
    for result, count in ((seen, 1), (unseen, 2)):
        border = np.argwhere((result.labels[1:] == 4) & (result.labels[:-1] == 5))
        middle = border[np.linalg.norm(border - border.mean(axis=0), axis=1).argmin()]
        maps = lungs, Scan(result.labels, scan.affine)
        assert len(locate_point(scan, *maps, result.findings, scan.to_world(middle[::-1])).lobes) == count


def test_a_scan_that_is_stored_otherwise_and_was_read_turned_gives_the_same_lobes(lungs, model, case):
    scan, _lobes, upright = case

    def stored(voxels):
        return voxels[:, ::-1, ::-1].T

    other = Scan(stored(scan.voxels), scan.affine[:, [2, 1, 0, 3]])
    result = find_lobes(other, stored(lungs.voxels), model, ScanQuality(turned=True))
    assert np.array_equal(result.labels, stored(upright.labels))
    turned_back = np.multiply(result.findings.unseen, (-1, -1, 1))
    assert np.abs(turned_back[:, None] - upright.findings.unseen).sum(axis=2).min(axis=1).max() <= 2


def test_the_lobes_of_a_scan_that_lies_askew_fill_its_lungs(lungs, model):
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("z", 15, degrees=True).as_matrix()
    askew = Scan(lungs.voxels[::2, ::2, ::2], turn @ lungs.affine * [2, 2, 2, 1])
    assert np.array_equal(lungs_of(find_lobes(askew, askew.voxels, model, use_image=False).labels), askew.voxels)


def test_a_lung_without_the_fissure_that_the_other_shows_is_left_untold(lungs, model):
    result = find_lobes(painted(lungs, model, 2, with_fissures=(2,))[0], lungs.voxels, model)
    assert result.findings.untold == {"right": "displaced"} and "lobectomy" in result.findings.cautions[0]
    assert np.array_equal(result.labels > 0, lungs.voxels == 2)


@pytest.mark.parametrize(
    ("share", "clearing", "other_seen", "untold"),
    [
        (0.35, 0.7, 80, "small"),
        (0.35, 0.7, 5, None),
        (0.30, 0.7, 5, "small"),
        (0.45, 0.7, 80, None),
        (0.45, 0.5, 80, "displaced"),
        (0.45, 0.5, 30, None),
    ],
)
def test_a_fissure_that_is_not_seen_counts_by_the_lungs_size_and_the_other_lung(share, clearing, other_seen, untold):
    def lung(side, ml, found):
        outline = SimpleNamespace(side=side, ml=ml, side_cut_mm2=0)
        return SimpleNamespace(outline=outline, oblique=found, fissures={side: found})

    both = lung(RIGHT, 1 - share, Found(None, other_seen, 0.7, None)), lung(LEFT, share, Found(None, 5, clearing, None))
    assert untold_by_fissures(both, [each.outline for each in both]).get("left") == untold


def without_upper(voxels, side):
    middle = int(np.median(np.nonzero(voxels == side)[0]))
    return np.where((voxels == side) & (np.arange(len(voxels)) > middle + 3)[:, None, None], 0, voxels).astype(np.uint8)


@pytest.mark.parametrize(
    "change, untold",
    [
        (lambda voxels: without_upper(voxels, 1), {"right": "small"}),
        (lambda voxels: voxels * (voxels == 1), {"left": "absent"}),
        (lambda voxels: voxels[-40:], {"right": "cut_off", "left": "cut_off"}),
        (lambda voxels: voxels[50:51], {"right": "cut_off", "left": "cut_off"}),
        (lambda voxels: voxels[:, 55:85, 30:60], {"right": "cut_off", "left": "absent"}),
        (lambda voxels: voxels * 0, {"right": "absent", "left": "absent"}),
    ],
)
def test_what_the_shape_cannot_tell_is_said_and_left_blank(lungs, model, change, untold):
    changed = Scan(change(lungs.voxels), lungs.affine)
    result = find_lobes(changed, changed.voxels, model, use_image=False)
    told = [value for value, side in enumerate(("right", "left"), 1) if side not in untold]
    assert result.findings.untold == untold and len(result.findings.cautions) >= len(untold)
    assert np.array_equal(result.labels > 0, np.isin(changed.voxels, told))


def test_a_heart_on_the_right_leaves_both_lungs_untold(lungs, model):
    result = find_lobes(lungs, lungs.voxels, model, ScanQuality(heart_on_right=True))
    assert result.findings.told == () and not result.labels.any()


@pytest.mark.parametrize(
    "levels, thickness_mm, limit",
    [(np.s_[::5], 1.0, "gaps"), (np.s_[::4], 8.0, "thick"), (np.s_[30:], 7.0, "partial")],
)
def test_spaced_thick_and_partial_scans_get_the_lobes_of_their_shape(lungs, model, case, levels, thickness_mm, limit):
    whole = find_lobes(lungs, lungs.voxels, model, use_image=False).labels
    scan = Scan(case[0].voxels[levels], lungs.affine * [1, 1, levels.step or 1, 1], ScanInfo(thickness_mm=thickness_mm))
    quality = ScanQuality(gaps=limit == "gaps", thickness_mm=thickness_mm)
    result = find_lobes(scan, lungs.voxels[levels], model, quality)
    assert limit in result.findings.limits and not any(result.findings.seen_percent.values())
    assert agreement(result.labels, whole[levels]) > 0.9


@pytest.mark.parametrize("seen", [False, True])
def test_the_middle_lobe_runs_on_along_the_oblique_fissure_only_where_that_is_seen(seen):
    rows, columns = np.arange(0.0, 200, 6), np.arange(0.0, 30, 6)
    rising = np.outer(0.8 * rows, np.ones(5))
    oblique = Surface(tilted_axes(0), rows, columns, rising, rising)
    tongue = replace(oblique, height=np.maximum(rising + 6, 80))
    height = ending_at(Placed(tongue, np.full(rising.shape, seen)), oblique).surface.height
    assert np.array_equal(height[:12], tongue.height[:12])
    assert np.array_equal(height[20:] > rising[20:], np.full((14, 5), seen))


@pytest.mark.parametrize("seed", range(5))
def test_a_smooth_surface_is_found_among_stronger_scattered_scores_and_across_a_hole(seed):
    rng = np.random.default_rng(seed)
    rows, columns = np.indices((16, 12))
    true = np.rint(20 + rng.uniform(-1, 1) * (rows - 8) + 3 * np.sin(columns / 3 + rng.random())).astype(int)
    shown = np.hypot(rows - 8, columns - 6) > 2
    scores = 1.5 * (rng.random((16, 12, 40)) < 0.02)
    scores[rows, columns, true] = shown
    layers = best_layers(scores, np.array([0.03, 0.03]))
    assert np.mean(layers[shown] == true[shown]) > 0.9
    base = np.where(shown, 0.0, 3.0)
    assert np.abs(base + thin_plate(base, true * shown, shown * 1.0, 0.1, 0.0, 0.0) - true)[~shown].max() < 1.5


@pytest.mark.parametrize(
    "change, cause",
    [({"architecture": "other"}, "architecture"), ({"outputs": ("oblique", "horizontal")}, "oblique_spread")],
)
def test_a_manifest_that_cannot_be_followed_is_refused(change, cause):
    with pytest.raises(LungTextureError, match=cause):
        lobe_settings(replace(read_manifest(bundled_model("lobes")), **change))


def test_a_model_is_trained_further_and_scored_only_on_the_fold_left_out(tmp_path, monkeypatch, capsys, lungs, case):
    monkeypatch.setattr(recipe, "BATCH", 2)
    monkeypatch.setattr(evaluate, "POINTS", 5)
    for name in ("a", "b"):
        write_nrrd(Scan(case[1][::2, ::2, ::2], lungs.affine * [2, 2, 2, 1]), tmp_path / f"{name}.lobes.nrrd")
    (tmp_path / "cases.csv").write_text("id,fold,source,licence\na,0,Ours,CC0\nb,1,Ours,CC0\n")
    out = tmp_path / "new.pt"
    options = ["--out", str(out), "--hold-out", "0", "--steps", "2", "--start-from", "bundled", "--device", "cpu"]
    assert main(["train", "lobes", str(tmp_path), *options]) == 0
    assert main(["evaluate", "lobes", str(tmp_path), "--model", str(out), "--record", str(out)]) == 0
    manifest = json.loads(out.with_suffix(".json").read_text())
    assert {"a", "b"} & set(manifest["training_patients"]) == {"b"} and "Ours: CC0" in manifest["training_data"]
    assert manifest["sha256"] != read_manifest(bundled_model("lobes")).sha256
    assert manifest["accuracy"][f"{tmp_path.name}, from the shape alone"]["mean Dice"] > 0.7
    assert "n = 1 |" in capsys.readouterr().out
