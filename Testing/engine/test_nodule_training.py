import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from lungtexture.cli import main
from lungtexture.engine import Engine
from lungtexture.models.manifest import bundled_model, read_manifest
from lungtexture.models.runtime import load_network, to_array
from lungtexture.nodules.cube import cube_affine, windowed
from lungtexture.nodules.sections import axial_axes
from lungtexture.scan.crops import crop_around, values_at, voxel_points
from lungtexture.scan.geometry import on_grid
from lungtexture.scan.reading import read_scan
from lungtexture.scan.scan import Scan
from lungtexture.scan.volume_files import write_nrrd
from lungtexture.training.fitting import Budget
from lungtexture.training.metrics import balanced_accuracy, calibration_error, confusion, estimate, quadratic_kappa
from lungtexture.training.nodules.bank import Bank, Pool
from lungtexture.training.nodules.cases import (
    BACKGROUND,
    NODULE,
    SERIES,
    compact,
    load_cache,
    save_cache,
    texture_class,
)
from lungtexture.training.nodules.decoys import find_decoys
from lungtexture.training.nodules.fit import starting_point
from lungtexture.training.nodules.fit_paper import PlaneSet
from lungtexture.training.nodules.fit_texture import fit_head, tune_rule, unseen_section_odds
from lungtexture.training.nodules.network import NoduleNetwork
from lungtexture.training.nodules.paper import PaperHead, Recipe
from lungtexture.training.nodules.rule import best_class_weights, solid_among_part_solid
from lungtexture.training.nodules.section_network import SectionNetwork
from lungtexture.training.nodules.sources import Inputs, read_cases
from lungtexture.training.nodules.statistics import FEATURES
from lungtexture.training.nodules.texture import class_logits, joined
from lungtexture.training.nodules.views import Views

HEADER = "id,patient,fold,l,p,s,texture,calcification\n"


def write_cases(folder, phantom, scores, reach=(34, 34, 4), copies=1):
    """The phantom's nodules, as thin stacks by default, each from a patient of its own."""
    rows = []
    for number, (nodule, score) in enumerate(list(zip(phantom.nodules, scores, strict=True)) * copies):
        scan = crop_around(phantom.scan, nodule.point, reach)
        outline = np.linalg.norm(voxel_points(scan) - nodule.point, axis=-1) < nodule.diameter_mm / 2
        write_nrrd(scan, folder / f"n{number}.ct.nrrd")
        write_nrrd(replace(scan, voxels=outline.astype(np.uint8)), folder / f"n{number}.readers.nrrd")
        rows.append(f"n{number},p{number},{number // 3},{','.join(map(str, nodule.point))},{score},6\n")
    (folder / "cases.csv").write_text(HEADER + "".join(rows))
    return folder


@pytest.fixture(scope="module")
def stacks(tmp_path_factory, phantom):
    return write_cases(tmp_path_factory.mktemp("stacks"), phantom, ("1|2|1", "3|3|4", "5|5|4"), copies=3)


@pytest.fixture(scope="module")
def cases(stacks):
    return [compact(case) for case in read_cases(Inputs([stacks]))]


def run(*arguments):
    return main([str(argument) for argument in arguments])


def test_the_class_of_a_mean_score():
    assert texture_class(np.array([2.49, 2.5, 3.5, 3.51])).tolist() == [0, 1, 1, 2]


def test_agreement_measures_and_their_interval():
    matrix = np.array([[8, 2, 0], [1, 3, 1], [0, 5, 80]])
    assert balanced_accuracy(matrix) == pytest.approx((0.8 + 0.6 + 80 / 85) / 3)
    assert quadratic_kappa(matrix) == pytest.approx(1 - 9 / 77)
    values = np.repeat(np.arange(20) % 2, 50)
    by_patient, by_item = (estimate(np.mean, owners, values) for owners in (np.arange(1000) // 50, np.arange(1000)))
    assert by_patient.low < by_item.low < 0.5 < by_item.high < by_patient.high


def test_the_cache_returns_what_was_saved(cases, tmp_path):
    save_cache(cases, tmp_path / "a.cases")
    for saved, loaded in zip(cases, load_cache(tmp_path / "a.cases"), strict=True):
        assert (saved.id, saved.fold, saved.scores) == (loaded.id, loaded.fold, loaded.scores)
        assert np.array_equal(saved.scan.voxels, loaded.scan.voxels)
        assert np.array_equal(saved.outline, loaded.outline)


def test_training_cuts_the_cube_that_a_click_does(cases):
    bank = Bank(cases, "cpu")
    click = bank.middles([4])
    cube, outline = bank.cut(click, torch.eye(3)[None])
    grid = Scan(np.empty((64, 64, 64)), cube_affine(cases[4].scan.to_world(to_array(click)[0, :0:-1])))
    expected = windowed(values_at(cases[4].scan, voxel_points(grid), -1000))
    assert np.abs(to_array(cube[0]) - expected).max() < 0.002
    assert outline[0, 32, 32, 32] > 0.99


@pytest.mark.parametrize("marked", [False, True])
def test_a_decoy_is_the_middle_of_what_the_outliner_takes_for_a_nodule_unless_that_is_marked(cases, marked):
    case = cases[2]
    middle = np.argwhere(case.outline).mean(axis=0)
    bank = Bank([replace(case, kind=BACKGROUND, outline=case.outline & marked)], "cpu")
    on_the_rim = Pool([np.array([[0, *middle + np.array([0, 0, 4])]])], [1], "cpu")
    outliner = starting_point(bundled_model("nodules")).outliner.eval()
    decoys = to_array(find_decoys(outliner, bank, on_the_rim, 4).rows)
    assert len(decoys) == (0 if marked else 4)
    assert np.allclose(decoys[:, 1:], middle, atol=1.5)


@pytest.mark.parametrize(("hu", "gain"), [(30, 2), (-700, 0)])
def test_the_presence_level_counts_only_for_what_is_dense(hu, gain):
    maps = torch.full((1, 2, 8, 8, 8), 9.0)
    network = NoduleNetwork(lambda cube: (maps, torch.zeros(1)), lambda *_: torch.zeros(1, 3), presence_level=2.0)
    assert float(network(torch.full((1, 1, 8, 8, 8), float(windowed(hu))))[1]) == gain


def test_the_head_is_calibrated_in_inner_folds_together_with_a_biased_cnn():
    torch.manual_seed(0)
    scores = 1 + 4 * torch.rand(900)
    features = scores[:, None] + 3 * torch.randn(900, FEATURES)
    seen, unused = slice(300), torch.zeros(300)
    columns = (scores[seen], unused, unused + 4, torch.arange(300.0) % 2, unused == 0, torch.ones(300, 3) > 0, unused)
    views = Views(features[seen], unused, *columns)
    of_sections = 4 * (scores[:, None] - torch.tensor([2.5, 3.5, 3])) + torch.randn(900, 3) + 6
    head = fit_head(views, None, judges_spiculation=False)
    tune_rule(head, views, of_sections[seen])
    odds = joined(head.members(head.standardised(features[300:])).mean(dim=0), of_sections[300:])
    probabilities, truth = to_array(class_logits(odds, head.calibration).exp()), texture_class(to_array(scores[300:]))
    assert probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert balanced_accuracy(confusion(truth, probabilities.argmax(axis=1))) > 0.75
    assert calibration_error(probabilities[:, 1], truth == 1) < 0.07


def test_the_cnn_that_tunes_the_rule_has_not_seen_the_fold_that_it_answers(tmp_path):
    torch.manual_seed(0)
    folds, unused = torch.arange(16) % 2, torch.zeros(16)
    sections = torch.ones(16, 2, 64, 64)
    views = Views(unused, sections, 1.0 + 4 * folds, unused, unused + 4, folds, unused == 0, unused, unused)
    odds = unseen_section_odds(SectionNetwork(), views, lambda _: Budget(12, np.inf, tmp_path / "checkpoint"))
    assert odds[folds == 0].min() > odds[folds == 1].max()  # Each fold gets the other's texture.


def test_the_rule_favours_a_rare_class_only_while_its_answers_are_mostly_right():
    rng = np.random.default_rng(0)
    priors = np.array([0.08, 0.05, 0.87])
    truth = rng.choice(3, 3000, p=priors)
    logits = np.log(priors) - ((3.5 * truth + rng.normal(size=3000))[:, None] - (0, 3.5, 7)) ** 2 / 2
    weights = best_class_weights(logits, np.ones((3000, 3), bool), truth)
    plain, weighted = (confusion(truth, (logits + np.log(each)).argmax(axis=1)) for each in (1, weights))
    assert balanced_accuracy(weighted) > balanced_accuracy(plain) + 0.02
    assert solid_among_part_solid(weighted) < 0.4


def test_a_correction_changes_the_prediction_and_spares_the_others(phantom, tmp_path):
    write_cases(tmp_path, phantom, (1, 5, 5), reach=40)
    model = tmp_path / "mine.pt"
    assert run("train", "nodules", tmp_path, "--start-from", "bundled", "--steps", 1, "--out", model) == 0
    engine = Engine("cpu", nodule_model=model)
    textures = [engine.read_nodule(phantom.scan, nodule.point).findings.texture for nodule in phantom.nodules]
    assert textures == ["non-solid", "solid", "solid"]
    assert read_manifest(model).terms == read_manifest(bundled_model("nodules")).terms


@pytest.fixture(scope="module")
def fold_model(stacks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fold")
    options = ("--hold-out", 2, "--steps", 1, "--work", folder)
    assert run("train", "nodules", stacks, *options, "--out", folder / "fold.pt") == 0
    return folder / "fold.pt"


def test_a_fold_is_held_out_of_training_and_then_scored(stacks, fold_model, capsys):
    assert read_manifest(fold_model).training_patients == tuple(f"p{number}" for number in range(6))
    assert len(load_cache(next(fold_model.parent.glob("*.cases")))) == 9
    assert run("evaluate", "nodules", stacks, "--model", fold_model, "--record", fold_model) == 0
    printed = capsys.readouterr().out
    assert "n = 3 |" in printed
    assert "Only the texture head" not in printed
    assert "outline Dice" in json.loads(fold_model.with_suffix(".json").read_text())["accuracy"]["all nodules"]


def test_a_new_head_is_scored_on_its_outliners_patients_with_a_caution(phantom, fold_model, tmp_path, capsys):
    cases = write_cases(tmp_path, phantom, (1, 3, 5), copies=2)
    resnet = SectionNetwork().state_dict() | {"conv1.weight": torch.full((64, 3, 7, 7), 0.1)}
    save_file(resnet, tmp_path / "resnet.safetensors")
    model = tmp_path / "head.pt"
    options = ("--start-from", fold_model, "--keep-outliner", "--imagenet", tmp_path / "resnet.safetensors")
    assert run("train", "nodules", cases, *options, "--hold-out", 1, "--steps", 1, "--out", model) == 0
    (parent, _), (child, manifest) = (load_network(path, "nodules") for path in (fold_model, model))
    assert torch.equal(child.outliner.maps.weight, parent.outliner.maps.weight)
    assert float(child.head.sections.conv1.weight.mean()) == pytest.approx(0.3, abs=0.01)
    assert manifest.outline_only_patients == ("p3", "p4", "p5")
    assert run("evaluate", "nodules", cases, "--model", model, "--record", model) == 0
    assert "n = 3 |" in capsys.readouterr().out
    assert "outliner was trained on" in read_manifest(model).accuracy["caution"]


def test_the_outliner_alone_is_trained_on_and_the_run_recorded(stacks, fold_model, tmp_path):
    model = tmp_path / "on.pt"
    options = ("--start-from", fold_model, "--keep-head", "--presence-level", 2)
    assert run("train", "nodules", stacks, *options, "--steps", 1, "--out", model) == 0
    (parent, earlier), (child, manifest) = (load_network(path, "nodules") for path in (fold_model, model))
    assert torch.equal(child.head.hidden, parent.head.hidden)
    assert starting_point(model).presence_level == 2
    assert not torch.equal(child.outliner.maps.weight, parent.outliner.maps.weight)
    assert (len(manifest.training_patients), manifest.outline_only_patients) == (9, ())
    assert "--keep-head" in manifest.training_runs[-1].command
    assert manifest.training_runs[-1].started_from == earlier.sha256


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--keep-outliner"], "no outliner to keep"),
        (["--keep-head"], "no texture head to keep"),
        (["--imagenet", __file__], "no ResNet-18"),
    ],
)
def test_a_start_that_cannot_be_used_is_refused(stacks, tmp_path, capsys, options, message):
    assert run("train", "nodules", stacks, *options, "--out", tmp_path / "m.pt") != 0
    assert message in capsys.readouterr().err


def test_the_shipped_model_scores_well_on_the_phantoms_stacks(stacks, capsys):
    assert run("evaluate", "nodules", stacks) == 0
    assert "| balanced accuracy | 1.000" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("recipe", "planes", "pixels"),
    [
        (Recipe(1), 1, 64),
        (Recipe(9, joined=False), 9, 64),
        (Recipe(3, cropped=True), 3, 32),
        (Recipe(3, scales=True), 9, 64),
    ],
)
def test_the_papers_options(cases, recipe, planes, pixels):
    found = PlaneSet(cases[:3], recipe, "cpu")
    assert found.test.shape == (3, 8, planes, pixels, pixels)
    assert np.bincount(found.owners).tolist() == [11, 15, 1]
    assert PaperHead(recipe).logits(found.training[:2] / 255).shape == (2, 1 if recipe.joined else planes, 3)
    solid = found.test[2, 0, 0] > 128
    assert solid.float().mean() > 0.6 if recipe.cropped else solid[32, 32] and not solid[32, 2]


def test_the_papers_protocol_tests_twenty_a_class_forty_times(cases):
    planes = PlaneSet(cases[:3], Recipe(1), "cpu")
    planes.classes, planes.patients = np.arange(600) % 3, np.arange(600) // 2
    splits = list(planes.paper_folds(np.random.default_rng(0)))
    assert len(splits) == 40
    assert len(set(np.concatenate([split.test for split in splits[:8]]))) == 480
    for split in splits:
        assert np.bincount(planes.classes[split.test]).tolist() == [20] * 3
        assert np.bincount(planes.classes[split.validation]).tolist() == [20] * 3
        assert not set(planes.patients[split.test]) & set(planes.patients[split.validation])


def test_a_model_of_the_papers_learns_and_reads_a_click(stacks, phantom, tmp_path):
    model = tmp_path / "paper.pt"
    assert run("train", "nodule-paper", stacks, "--cropped", "--steps", 200, "--out", model) == 0
    engine = Engine("cpu", nodule_model=model)
    for nodule in (phantom.nodules[0], phantom.nodules[2]):
        findings = engine.read_nodule(phantom.scan, nodule.point).findings
        assert findings.texture == nodule.texture
        assert findings.diameter_mm == pytest.approx(nodule.diameter_mm, abs=2)


@pytest.mark.parametrize(
    ("table", "message"),
    [(HEADER + "n0,p,0,1,1,1,7,6\n", "scores from 1 to 5"), ("id,patient\n", "no nodule to train on")],
)
def test_unusable_cases_are_refused(stacks, tmp_path, capsys, table, message):
    shutil.copytree(stacks, tmp_path / "cases")
    (tmp_path / "cases" / "cases.csv").write_text(table)
    assert run("train", "nodules", tmp_path / "cases", "--out", tmp_path / "m.pt") != 0
    assert message in capsys.readouterr().err


def test_a_lidc_download_gives_its_readers_nodule(lidc_series, engine):
    nodule, background = read_cases(Inputs([lidc_series.parent]))
    assert (nodule.kind, nodule.fold, sorted(nodule.scores), nodule.calcified) == (NODULE, 1, [4, 5, 5, 5], False)
    assert (background.kind, nodule.whole) == (BACKGROUND, True)
    centre = nodule.scan.to_world(np.argwhere(nodule.outline).mean(axis=0)[::-1])
    assert centre == pytest.approx((56.4, 86.4, -115.8), abs=1.5)
    assert axial_axes(Scan(nodule.outline, nodule.scan.affine)).long_mm == pytest.approx(32.8, abs=2.5)
    drawn = on_grid(engine.read_nodule(nodule.scan, centre).mask, nodule.scan.affine, nodule.outline.shape) > 0
    assert 2 * (drawn & nodule.outline).sum() / (drawn.sum() + nodule.outline.sum()) > 0.8


def test_an_upside_down_stack_is_found_in_its_series(lidc_series, tmp_path):
    point = np.array([56.4, 86.4, -115.8])
    stack = crop_around(read_scan(lidc_series), point, (36, 36, 10))
    outline = np.linalg.norm(voxel_points(stack) - point, axis=-1) < 10
    for name, voxels in (("ct", stack.voxels), ("readers", outline.astype(np.uint8))):
        write_nrrd(Scan(voxels[::-1], np.diag([*stack.spacing, 1])), tmp_path / f"a.{name}.nrrd")
    (tmp_path / "cases.csv").write_text(HEADER + "a,LIDC-IDRI-0001,1,36,36,10,5,6\n")
    (tmp_path / "marks.csv").write_text("series,l,p,s,long_axis_mm\nLIDC-IDRI-0001,57,85,-116,33\n")
    _, again, _ = read_cases(Inputs([tmp_path, lidc_series.parent], tmp_path / "marks.csv"))
    assert again.kind == SERIES
    assert np.array_equal(again.outline, np.linalg.norm(voxel_points(again.scan) - point, axis=-1) < 10)
