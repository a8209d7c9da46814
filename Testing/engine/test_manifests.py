"""A manifest defines its model: the engine obeys it, or says why it cannot."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from ct_files import strided

from lungtexture import Engine
from lungtexture.errors import LungTextureError
from lungtexture.export.rows import nodule_rows
from lungtexture.models.manifest import bundled_model, read_manifest
from lungtexture.models.runtime import save_manifest
from lungtexture.models.tasks import TASKS
from lungtexture.nodules.classes import TEXTURE_NAMES
from lungtexture.patterns.classes import PATTERNS
from lungtexture.patterns.sampling import WINDOWS
from lungtexture.patterns.segmenter import FIXED_SIDES, OUTPUTS, segmenter_settings
from lungtexture.patterns.slice_classifier import ClassifierSettings, classifier_settings
from lungtexture.scan.scan import Scan

SIX = [pattern.key for pattern in PATTERNS]


@pytest.fixture(scope="module")
def scan(phantom):
    return strided(phantom.scan, (14, 1, 1))


@pytest.fixture(scope="module")
def usual(engine, scan):
    return engine.analyze(scan)


def copied(task, folder, preprocessing=None, **changes):
    """The bundled network under another manifest."""
    path = Path(shutil.copy(bundled_model(task), folder))
    manifest = read_manifest(bundled_model(task))
    save_manifest(replace(manifest, preprocessing=manifest.preprocessing | (preprocessing or {}), **changes), path)
    return path


def wrapped(folder, task, wrapper, preprocessing=None, **changes):
    """An engine whose network is `wrapper(network, inputs)`, under a manifest that says so."""
    engine = Engine("cpu", **{TASKS[task].argument: copied(task, folder, preprocessing, **changes)})
    model = engine.model(TASKS[task])
    network = model._network
    model._network = lambda inputs: wrapper(network, inputs)
    return engine


def bundled_windows():
    return segmenter_settings(read_manifest(bundled_model("patterns"))).windows_hu


def agreement(result, usual):
    return ((result.overlay() == usual.overlay()) & (result.lungs == usual.lungs))[usual.lungs > 0].mean()


@pytest.mark.parametrize(
    ("architecture", "classes", "stated", "outputs"),
    [
        ("segmenter", SIX[:3], {}, ["lung", "left", *SIX]),
        (
            "segmenter",
            [*SIX, "honeycombing"],
            {"smoothing_mm": {"emphysema": 3.0}},
            ["lung", "left", *SIX, "honeycombing"],
        ),
        ("slice-classifier", SIX[2:], {"aggregation": "maximum", "setting": "slices", "imagenet": False}, SIX),
    ],
)
def test_format_1_gets_the_order_and_the_settings_of_its_time(tmp_path, architecture, classes, stated, outputs):
    path = copied("patterns", tmp_path)
    stated = stated | {"windows_hu": WINDOWS}
    if architecture == "segmenter":
        stated |= {"pixel_mm": 1.0, "output_pixel_mm": 2.0}
    plain = json.loads(path.with_suffix(".json").read_bytes())
    del plain["outputs"]
    plain |= {"format_version": 1, "architecture": architecture, "classes": dict.fromkeys(classes, "real")}
    path.with_suffix(".json").write_text(json.dumps(plain | {"preprocessing": stated}))
    manifest = read_manifest(path)
    assert (manifest.format_version, list(manifest.outputs)) == (2, outputs)
    if architecture == "segmenter":
        settings = segmenter_settings(manifest)
        assert (settings.slice_offsets_mm, settings.size_multiple, settings.clip_hu) == ((0,), 16, (-1024, 600))
        assert list(settings.smoothing_mm.values()) == [3 if "honeycombing" in classes else 10, 3, 6, 10, 3]
    else:
        assert classifier_settings(manifest) == ClassifierSettings(WINDOWS, (-1024, 600), 224, "maximum")
    save_manifest(manifest, path)
    assert read_manifest(path) == manifest


def test_outputs_in_another_order_and_one_that_is_no_class_change_nothing(tmp_path, scan, usual):
    def reversed_with_another(network, images):
        logits = network(images).flip(1)
        return torch.cat([torch.full_like(logits[:, :1], 50), logits], dim=1)

    outputs = ("airway", *read_manifest(bundled_model("patterns")).outputs[::-1])
    result = wrapped(tmp_path, "patterns", reversed_with_another, outputs=outputs).analyze(scan)
    assert agreement(result, usual) == 1 and result.figures.regions == usual.figures.regions


def test_a_pattern_without_an_output_is_not_assessed(tmp_path, scan):
    outputs = ("lung", "left", "normal", "ground_glass")
    classes = dict.fromkeys(outputs[2:], "real")
    engine = wrapped(
        tmp_path, "patterns", lambda network, x: network(x)[:, [0, 1, 2, 4]], outputs=outputs, classes=classes
    )
    result = engine.analyze(scan)
    assert set(np.unique(result.patterns)) == {0, 1, 3}
    assert result.figures.regions["whole"].percent["emphysema"] is None


def test_other_windows_and_another_spacing_are_obeyed(tmp_path, scan, usual):
    def coarse(network, images):
        return torch.nn.functional.avg_pool2d(network(images[:, 1:].flip(1)), 2)

    settings = {"windows_hu": [(0, 100), *bundled_windows()[::-1]], "output_pixel_mm": 4.0}
    assert agreement(wrapped(tmp_path, "patterns", coarse, settings).analyze(scan), usual) > 0.93


def test_a_finer_input_is_obeyed(tmp_path, scan, usual):
    settings = {"pixel_mm": 0.5, "size_multiple": 32}
    engine = wrapped(tmp_path, "patterns", lambda network, x: network(torch.nn.functional.avg_pool2d(x, 2)), settings)
    assert agreement(engine.analyze(scan), usual) > 0.9


@pytest.mark.parametrize("sides", [(), (384,)], ids=["as it is", "padded as on a GPU"])
def test_slice_context_is_the_nearest_slices_below_and_above(tmp_path, scan, monkeypatch, sides):
    monkeypatch.setitem(FIXED_SIDES, "cpu", sides)
    seen = []

    def middle(network, images):
        seen.append(images.unflatten(1, (3, -1)))
        return network(seen[-1][:, 1])

    alone = Engine("cpu", pattern_model=copied("patterns", tmp_path, reduced_precision=False)).analyze(scan)
    other = wrapped(tmp_path, "patterns", middle, {"slice_offsets_mm": [-25, 0, 30]}, reduced_precision=False)
    assert agreement(other.analyze(scan), alone) > 0.999
    below, own, above = seen[-2].unbind(1)
    assert torch.equal(below[1:], own[:-1]) and torch.equal(above[:-1], own[1:])
    assert not torch.equal(own[1], own[2])


@pytest.mark.parametrize(
    ("task", "preprocessing", "changes", "cause"),
    [
        ("patterns", {}, {"classes": {"normal": "real", "cysts": "real"}}, "class cysts, which this release does not"),
        ("patterns", {}, {"outputs": ("lung", "left", "normal")}, "must name emphysema once"),
        ("patterns", {}, {"classes": {"fibrosis": "real"}}, "normal lung is not among"),
        ("patterns", {}, {"outputs": (*OUTPUTS, "airway")}, "fewer outputs"),
        ("patterns", {}, {"outputs": OUTPUTS[:3], "classes": {"normal": "real"}}, "more outputs"),
        ("patterns", {}, {"architecture": "transformer"}, "architecture transformer"),
        ("patterns", {}, {"outputs": None}, "not a model manifest"),
        ("patterns", {"gamma": 2}, {}, "preprocessing gamma"),
        ("patterns", {"pixel_mm": None}, {}, "lacks pixel_mm"),
        ("patterns", {"pixel_mm": 0}, {}, "a spacing must be"),
        ("patterns", {"pixel_mm": "1"}, {}, "cannot be followed"),
        ("patterns", {"pixel_mm": 0.7}, {}, "whole multiple"),
        ("patterns", {"output_pixel_mm": 4}, {}, "pixels of output_pixel_mm"),
        ("patterns", {"windows_hu": [[200, -200]]}, {}, "not a window"),
        ("patterns", {"slice_offsets_mm": [-5, 0, 5]}, {}, "refuses the input"),
        ("nodules", {}, {"classes": {"solid": "real", "cystic": "real"}}, "class cystic"),
        ("nodules", {}, {"outputs": (*TEXTURE_NAMES, "spiculated", "other")}, "fewer outputs"),
        ("nodules", {"spacing_mm": 2.0}, {}, "not a whole number from 8 to 30"),
        ("nodules", {"cube_voxels": 48}, {}, "does not fit its manifest"),
    ],
)
def test_a_manifest_that_cannot_be_followed_is_refused(tmp_path, phantom, scan, task, preprocessing, changes, cause):
    model = {TASKS[task].argument: copied(task, tmp_path, preprocessing, **changes)}
    points = [phantom.nodules[2].point] if task == "nodules" else []
    with pytest.raises(LungTextureError, match=cause):
        Engine("cpu", **model).read(scan, points, lobes=False, search=False)


def test_a_nodule_models_order_cube_and_window_are_obeyed(tmp_path, engine, phantom):
    def wider(network, cube):
        """For a cube of 72 voxels that is windowed from -1000 to 1800 HU."""
        maps, presence, texture = network((2 * cube[..., 4:-4, 4:-4, 4:-4]).clamp(max=1))
        return torch.nn.functional.pad(maps, (4,) * 6, value=-9), presence, texture.flip(1)

    settings = {"cube_voxels": 72, "window_hu": (-1000, 1800)}
    other = wrapped(tmp_path, "nodules", wider, settings, outputs=("spiculated", *TEXTURE_NAMES[::-1]))
    for nodule in phantom.nodules:
        found, expected = (each.read_nodule(phantom.scan, nodule.point).findings for each in (other, engine))
        assert found.probabilities == pytest.approx(expected.probabilities, abs=0.01)
        assert found.diameter_mm == pytest.approx(expected.diameter_mm, abs=0.1)
        assert found.spiculation_probability == pytest.approx(expected.spiculation_probability, abs=0.01)
        assert found.cube_mm == pytest.approx(72 * 0.7)


def test_a_nodule_models_spacing_is_obeyed(tmp_path, engine, phantom, monkeypatch):
    """On a scan shrunk to its spacing, it sees the cube that the usual model sees on the scan itself."""
    monkeypatch.setattr("lungtexture.nodules.analysis.ordinary_sigma_mm", lambda scan, point: 0.0)
    shrink, point = 0.5 / 0.7, np.array(phantom.nodules[1].point) + 0.2
    small = Scan(phantom.scan.voxels, np.diag([shrink] * 3 + [1]) @ phantom.scan.affine)
    other = Engine("cpu", nodule_model=copied("nodules", tmp_path, {"spacing_mm": 0.5}))
    found, expected = (
        other.read_nodule(small, point * shrink).findings,
        engine.read_nodule(phantom.scan, point).findings,
    )
    assert found.probabilities == pytest.approx(expected.probabilities, abs=1e-3)
    assert found.diameter_mm == pytest.approx(expected.diameter_mm * shrink, abs=0.01)


def test_a_texture_that_the_model_lacks_is_not_assessed(tmp_path, phantom):
    model = copied("nodules", tmp_path, classes={"non-solid": "simulation", "solid": "simulation"})
    (row,) = nodule_rows(
        Engine("cpu", nodule_model=model).read(phantom.scan, [phantom.nodules[1].point], patterns=False)
    )
    assert row["texture"] != "part-solid" and row["p_part_solid"] == "not assessed"
    assert row["p_non_solid"] + row["p_solid"] == pytest.approx(1)
    assert "does not assess part-solid" in row["remarks"] and "checked only on simulation" in row["remarks"]


@pytest.mark.parametrize("task", TASKS)
def test_whole_numbers_may_have_decimals(tmp_path, task):
    path = copied(task, tmp_path)
    manifest = path.with_suffix(".json")
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes(), parse_int=float)))
    assert '"format_version": 2.0' in manifest.read_text()
    assert Engine("cpu", **{TASKS[task].argument: path}).models[TASKS[task]] == path


@pytest.mark.parametrize(
    "change", [{"architecture": []}, {"name": None}, {"terms": 1}, {"training_data": None}, {"accuracy": 1}]
)
def test_a_field_of_another_type_is_refused(tmp_path, change):
    with pytest.raises(LungTextureError, match="not a model manifest"):
        read_manifest(copied("patterns", tmp_path, **change))
