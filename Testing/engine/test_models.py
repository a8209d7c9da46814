"""Manifests, loading, the choice of device, and the GPU's answers."""

import json
import shutil
import zipfile

import numpy as np
import pytest
import torch

from lungtexture.engine import Engine
from lungtexture.errors import LungTextureError
from lungtexture.models import holder, integers, runtime
from lungtexture.models.manifest import bundled_model, read_manifest
from lungtexture.models.runtime import Device, choose_device, to_array, to_tensor
from lungtexture.models.tasks import PATTERN_TASK
from lungtexture.patterns import segmenter
from lungtexture.scan.scan import Scan

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
needs_integers = pytest.mark.skipif(not integers.has_instructions(), reason="this CPU has no 8-bit dot products")


@pytest.fixture
def model(tmp_path):
    folder = tmp_path / "modèles à moi"
    folder.mkdir()
    for suffix in (".pt", ".json"):
        shutil.copy(bundled_model("patterns").with_suffix(suffix), folder)
    return folder / "patterns.pt"


@pytest.fixture
def few_slices(phantom):
    return Scan(phantom.scan.voxels[28:32], phantom.scan.affine)


def edit_manifest(model, **changes):
    path = model.with_suffix(".json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (lambda model: model.write_bytes(model.read_bytes()[:-9]), "checksum"),
        (lambda model: model.with_suffix(".json").unlink(), "not found"),
        (lambda model: model.with_suffix(".json").write_text("[]"), "not a model manifest"),
        (lambda model: edit_manifest(model, task="nodules"), "model for nodules"),
        (lambda model: edit_manifest(model, format_version=3), "Update LungTextureCAD"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(model, few_slices, spoil, cause):
    spoil(model)
    with pytest.raises(LungTextureError, match=cause):
        Engine("cpu", pattern_model=model).analyze(few_slices)


def test_a_class_that_the_model_lacks_is_not_assessed(model, few_slices):
    edit_manifest(model, classes={"normal": "real", "ground_glass": "real", "consolidation": "simulation"})
    result = Engine("cpu", pattern_model=model).analyze(few_slices)
    assert set(np.unique(result.patterns)) == {0, 1, 3, 6}
    assert result.figures.regions["whole"].percent["fibrosis"] is None
    assert result.figures.model.simulated_only == ("consolidation",)


@pytest.mark.parametrize("task", ["patterns", "nodules"])
def test_bundled_models_state_their_terms_and_hold_no_paths(task):
    manifest = read_manifest(bundled_model(task), task)
    assert manifest.terms and manifest.training_data
    assert not [name for name in zipfile.ZipFile(bundled_model(task)).namelist() if "debug" in name]


def test_a_gpu_that_fails_its_trial_gives_the_cpu_and_the_reason(monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("no kernel image is available\nmore")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    assert str(choose_device("auto")) == "CPU (the GPU failed a trial run: no kernel image is available)"
    with pytest.raises(LungTextureError, match="no kernel image"):
        choose_device("cuda")


@pytest.mark.parametrize("factor", [1, 1.2, torch.nan])
def test_a_gpu_whose_16_bits_are_wrong_works_in_32(monkeypatch, factor):
    trial = runtime._trial

    def on_a_card(kind, dtype):
        # The CPU stands in for the card, with the 16 bits that it has.
        if dtype == torch.float16:
            return [result * factor for result in trial("cpu", torch.bfloat16)]
        return trial("cpu", dtype)

    monkeypatch.setattr(runtime, "_trial", on_a_card)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "A card")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 5))
    device = choose_device("auto")
    assert (device.kind, "32 bits" in str(device)) == ("cuda", factor != 1)
    assert runtime.fast_dtype(device) == (torch.float16 if factor == 1 else torch.float32)


@pytest.mark.parametrize("spoilt", [{torch.bfloat16}, {torch.bfloat16, torch.float32}], ids=["16 bits", "always"])
def test_nan_never_reads_as_no_lungs(monkeypatch, few_slices, spoilt):
    def load(*arguments):
        model = runtime.load_model(*arguments)
        if model.dtype in spoilt:
            network = model._network
            model._network = lambda *inputs: network(*inputs) * torch.nan
        return model

    monkeypatch.setattr(integers, "has_instructions", lambda: False)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True, raising=False)
    monkeypatch.setattr("lungtexture.models.holder.load_model", load)
    engine = Engine("cpu")
    if torch.float32 in spoilt:
        with pytest.raises(LungTextureError, match="gives NaN"):
            engine.analyze(few_slices)
        assert str(engine.device) == "CPU"
    else:
        assert engine.analyze(few_slices).figures.device == "CPU (16-bit arithmetic failed, so working in 32 bits)"


def test_running_out_of_gpu_memory_shrinks_the_batches_and_then_uses_the_cpu(monkeypatch, few_slices):
    import lungtexture.engine as module

    batches, analyze = [], module.map_patterns

    def short_of_memory(scan, model, batch, report):
        if engine.device.kind == "cuda":
            batches.append(batch)
            raise RuntimeError("CUDA out of memory")
        return analyze(scan, model, batch, report)

    monkeypatch.setattr(holder, "choose_device", lambda preference: Device("cuda", "A small card"))
    monkeypatch.setattr(holder, "load_model", lambda *a: runtime.load_model(*a[:2], Device("cpu", str(a[2]))))
    monkeypatch.setattr(module, "map_patterns", short_of_memory)
    engine = Engine()
    assert engine.analyze(few_slices).figures.device == "CPU (the GPU ran out of memory)"
    assert batches[-1] == 1 and batches == sorted(set(batches), reverse=True) and len(batches) > 2


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16, np.int64, np.float32])
def test_arrays_cross_to_torch_and_back(dtype):
    array = (np.random.default_rng(0).random((3, 4, 5)) * 3).astype(dtype)[::-1, :, ::2]
    assert np.array_equal(to_array(to_tensor(array).transpose(0, 2)), array.T)


def test_reduced_precision_keeps_the_answers(model, phantom, phantom_result):
    edit_manifest(model, reduced_precision=False)
    exact = Engine("cpu", pattern_model=model).analyze(phantom.scan)
    assert (exact.patterns == phantom_result.patterns)[exact.lungs > 0].mean() > 0.995


def _is_in_integers(engine):
    return "quantized::conv2d" in str(engine.model(PATTERN_TASK)._network.graph)


@needs_integers
def test_the_segmenter_runs_in_8_bits_unless_its_manifest_forbids_it(engine, model):
    edit_manifest(model, reduced_precision=False)
    assert _is_in_integers(engine)
    assert not _is_in_integers(Engine("cpu", pattern_model=model))


@needs_integers
@pytest.mark.parametrize("converted", [None, lambda inputs: torch.zeros(1)], ids=["fails", "wrong"])
def test_a_faulty_conversion_to_8_bits_leaves_the_floats(monkeypatch, few_slices, converted):
    monkeypatch.setattr(torch.ao.quantization, "convert_jit", lambda *_, **__: converted)
    engine = Engine("cpu")
    assert engine.analyze(few_slices).lungs.any()
    assert not _is_in_integers(engine)


def test_the_gpus_padding_keeps_the_answers_and_the_shapes_of_warm_up(monkeypatch, phantom, phantom_result):
    shapes, call = [], runtime.Model.__call__
    monkeypatch.setitem(segmenter.FIXED_SIDES, "cpu", segmenter.FIXED_SIDES["cuda"])
    monkeypatch.setattr(runtime.Model, "__call__", lambda model, *x: shapes.append(x[0].shape) or call(model, *x))
    padding = Engine("cpu")
    padding.warm_up()
    warmed = set(shapes)
    result = padding.analyze(phantom.scan)
    assert set(shapes) == warmed
    assert (result.patterns == phantom_result.patterns)[result.lungs > 0].mean() > 0.99
    shares = result.figures.regions["whole"].percent
    assert shares == pytest.approx(phantom_result.figures.regions["whole"].percent, abs=0.5)


@needs_gpu
def test_the_gpu_agrees_with_the_cpu(engine, phantom, phantom_result):
    gpu = Engine("cuda")
    result = gpu.analyze(phantom.scan)
    assert "CPU" not in result.figures.device
    for ours, theirs in ((result.patterns, phantom_result.patterns), (result.lungs, phantom_result.lungs)):
        assert (ours == theirs)[theirs > 0].mean() > 0.99
    for nodule in phantom.nodules:
        ours, theirs = (one.read_nodule(phantom.scan, nodule.point).findings for one in (gpu, engine))
        assert ours.texture == theirs.texture
        assert ours.diameter_mm == pytest.approx(theirs.diameter_mm, abs=0.3)


@needs_gpu
def test_a_gpu_that_is_really_full_still_answers(phantom, phantom_result):
    gpu = Engine("cuda")
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**20 / torch.cuda.get_device_properties(0).total_memory)
    try:
        result = gpu.analyze(phantom.scan)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert result.figures.device == "CPU (the GPU ran out of memory)"
    assert (result.patterns == phantom_result.patterns).mean() > 0.995
