"""Training and evaluating pattern models through the command line, on small data made from the phantom."""

import json

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import torch
from PIL import Image
from quick_training import quick_training  # noqa: F401

from lungtexture.cli import main
from lungtexture.engine import Engine
from lungtexture.models.manifest import read_manifest
from lungtexture.patterns.slice_classifier import MAJORITY, MAXIMUM, aggregate
from lungtexture.scan.scan import Scan
from lungtexture.training import fitting
from lungtexture.training.evidence import Answer
from lungtexture.training.patterns import runs
from lungtexture.training.patterns.cases import UNLABELLED
from lungtexture.training.patterns.evaluate import classification
from lungtexture.training.patterns.medgift import talisman_patches
from lungtexture.training.patterns.networks import SEGMENTER_WINDOWS, PaperNetwork, Segmenter
from lungtexture.training.patterns.paper import region_patches
from lungtexture.training.patterns.prepare import find_cases

LEVELS = (88, 66, 26)


def write_slice(path, pixels, preamble=True):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(pixels.astype(np.uint16), "MONOCHROME2", 16)
    dataset.SOPClassUID = pydicom.uid.CTImageStorage
    dataset.PixelSpacing, dataset.RescaleSlope, dataset.RescaleIntercept = [1, 1], 1, -1024
    if not preamble:
        del dataset.file_meta
    dataset.save_as(path, implicit_vr=not preamble, enforce_file_format=preamble)


@pytest.fixture(scope="module")
def medgift(phantom, tmp_path_factory):
    """Three patients, in each of the layout's forms. Only the lesions are drawn, and a strip of healthy lung."""
    root = tmp_path_factory.mktemp("medgift")
    for folder in ("3", "8/series-a", "HRCT_pilot/200"):
        for number, level in enumerate(LEVELS, 1):
            drawn = phantom.patterns[level] * ((phantom.patterns[level] > 1) | (level == 66))
            images = root / "ILD_DB_volumeROIs" / folder
            write_slice(images / f"CT-7605-{number:04}.dcm", phantom.scan.voxels[level] + 1024)
            write_slice(images / "roi_mask" / f"roi_mask_7605_{number}.dcm", drawn, preamble=False)
            lungs = root / "ILD_DB_lungMasks" / folder / "lung_mask" / f"lung_mask_7605_{number}.dcm"
            write_slice(lungs, phantom.lungs[level], preamble=False)
    return root


def run(*words):
    assert main([*map(str, words), "--device", "cpu"]) == 0


def test_the_medgift_layout_is_read_by_patient(medgift, phantom):
    cases = find_cases([medgift])
    assert sorted(case.patient for case in cases) == ["medgift-200", "medgift-3", "medgift-8"]
    assert len({case.fold for case in cases}) == 3
    case = cases[0].load()
    assert np.array_equal(case.scan.voxels, phantom.scan.voxels[list(LEVELS[::-1])])
    assert [case.slice_label(index) for index in range(3)] == [4, 1, 2]
    assert np.array_equal(case.labels[0] == UNLABELLED, phantom.patterns[26] == 1)
    assert {value for _, value in region_patches(case)} >= {1, 2, 4, 5}


def test_ready_made_patches_keep_their_patients(tmp_path):
    folder = tmp_path / "ILD_DB_talismanTestSuite"
    folder.mkdir()
    for name in ("ground_glass_patch1_patient57", "healthy_patch2_patient-1_3"):
        Image.fromarray(np.full((32, 32), -600, np.int16).view(np.uint16)).save(folder / f"{name}.tif")
    found = [(hu[0, 0], value, patient) for hu, value, patient in talisman_patches(tmp_path)]
    assert found == [(-600, 3, "medgift-57"), (-600, 1, None)]


def test_a_model_is_scored_only_on_patients_that_it_has_not_seen(medgift, tmp_path):
    model, figures = tmp_path / "own.pt", tmp_path / "figures.json"
    training = "--start-from", "bundled", "--steps", 2, "--painters", 0
    run("train", "patterns", medgift, "--hold-out", 0, "--out", model, *training)
    assert "non-commercial" in read_manifest(model).terms.lower()
    assert read_manifest(model).classes["fibrosis"] == "simulation"
    run("evaluate", "patterns", medgift, "--model", model, "--out", figures, "--record", model)
    scores = json.loads(figures.read_text())
    assert scores["medgift"]["Dice, fibrosis"]["patients"] == 1
    assert scores["medgift"]["Dice, fibrosis"]["pooled"] > 0.8
    assert scores["slice labels"]["count"] == 3
    assert read_manifest(model).accuracy == scores
    assert read_manifest(model).classes["fibrosis"] == "simulation", "One patient is no evidence."


def test_the_papers_model_fine_tunes_and_labels_slices_without_volumes(medgift, phantom, tmp_path):
    imagenet, model = tmp_path / "alexnet.pth", tmp_path / "paper.pt"
    with torch.device("meta"):
        shapes = {key: value.shape for key, value in PaperNetwork().state_dict().items()}
    shapes["classifier.6.weight"] = (1000, 4096)
    weights = {key: torch.linspace(-0.01, 0.01, shape[-1]).expand(shape) for key, shape in shapes.items()}
    torch.save(weights, imagenet)
    run("train", "ild-paper", medgift, "--imagenet", imagenet, "--out", model, "--steps", 1, "--painters", 0)
    assert Image.open(model.with_suffix(".filters.png")).size == (384, 384)
    result = Engine("cpu", pattern_model=model).analyze(Scan(phantom.scan.voxels[30:32], phantom.scan.affine))
    assert len(result.figures.slices) == 2
    assert result.figures.regions["whole"].abnormal_percent is None
    assert len(np.unique(result.patterns[0][result.lungs[0] > 0])) == 1


def test_the_papers_patch_setting(medgift, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(runs, "region_patches", lambda case: list(region_patches(case))[::12])
    model = tmp_path / "patches.pt"
    run("train", "ild-paper", medgift, "--patches", "--hold-out", 0, "--out", model, "--steps", 1)
    run("evaluate", "patterns", medgift, "--model", model)
    assert "patch labels" in capsys.readouterr().out


def test_votes_and_maximum_pooling_differ():
    probabilities = np.array([[0.6, 0.4, 0, 0, 0, 0]] * 2 + [[0.1, 0.9, 0, 0, 0, 0]])
    assert (aggregate(probabilities, MAJORITY), aggregate(probabilities, MAXIMUM)) == (0, 1)


def test_balanced_accuracy_counts_a_missed_lung_as_wrong():
    pairs = [("normal", "normal")] * 8 + [("fibrosis", "fibrosis"), ("fibrosis", "no lung")]
    figures = classification([Answer("a", "a", *pair) for pair in pairs])
    assert (figures["accuracy"], figures["balanced accuracy"]) == (0.9, 0.75)


def test_figures_teach_and_are_scored_by_fold_but_certify_nothing(phantom, tmp_path):
    folder, model, figures = tmp_path / "figures", tmp_path / "own.pt", tmp_path / "figures.json"
    folder.mkdir()
    rows = {"a": ("0", "fibrosis", 30), "b": ("0", "micronodules", 66), "c": ("1", "Fibrosis", 32)}
    for name, (_, _, level) in rows.items():
        sitk.WriteImage(sitk.GetImageFromArray(phantom.scan.voxels[level][None]), folder / f"{name}.ct.nrrd")
    lines = [f"{name},{name},{fold},{label}" for name, (fold, label, _) in rows.items()]
    (folder / "cases.csv").write_text("\n".join(["id,patient,fold,label", *lines]))
    training = "--start-from", "bundled", "--steps", 1, "--painters", 0
    run("train", "patterns", folder, "--hold-out", 0, "--out", model, *training)
    assert {"a", "b", "c"} & set(read_manifest(model).training_patients) == {"c"}
    run("evaluate", "patterns", folder, "--model", model, "--out", figures, "--record", model)
    scores = json.loads(figures.read_text())["figures"]
    assert (scores["count"], scores["wrong labels"]) == (2, {"b": "micronodules called normal"})
    assert read_manifest(model).classes["fibrosis"] == "simulation"


def test_a_model_that_lacks_the_last_window_starts_with_its_own_answers():
    torch.manual_seed(0)
    parent, grown = Segmenter().eval(), Segmenter().eval()
    stored = parent.state_dict()
    first = next(iter(stored))
    shared = stored[first].shape[1] * (len(SEGMENTER_WINDOWS) - 1) // len(SEGMENTER_WINDOWS)
    grown.take_weights(stored | {first: stored[first][:, :shared]})
    channels = torch.rand(1, len(SEGMENTER_WINDOWS), 32, 32)
    blank = channels.clone()
    blank[:, -1] = 0.5
    assert torch.allclose(grown(channels), parent(blank), atol=1e-5)
    assert not torch.allclose(grown(channels), parent(channels), atol=1e-5)


def test_an_interrupted_run_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", -1)
    budget, calls = fitting.Budget(10, 1e9, tmp_path / "run.checkpoint"), []

    def fit():
        network = torch.nn.Linear(1, 1)

        def loss():
            calls.append(1)
            if len(calls) == 7:
                raise KeyboardInterrupt
            return network(torch.ones(1)).sum()

        fitting.fit(network, torch.optim.SGD(network.parameters(), 0.1), loss, budget)

    with pytest.raises(KeyboardInterrupt):
        fit()
    fit()
    assert len(calls) == 11 and not budget.checkpoint.exists()
