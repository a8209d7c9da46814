"""Properties of what passes between Slicer and the worker."""

from itertools import pairwise

import numpy as np
import pytest
import slicer

from lungtexture.errors import LungTextureError
from lungtexture.scan.scan import Scan
from LungTextureCADLib.blocks import Block, Layer, Runs, flatten, onGrid, rightHanded, wholeBox
from LungTextureCADLib.worker import protocol, services
from LungTextureCADLib.worker.client import WorkerProcess


@pytest.mark.parametrize("seed", range(5))
def test_messages_survive_being_cut_anywhere(seed):
    rng = np.random.default_rng(seed)
    large = rng.integers(-1000, 1000, (9, 300, 300), np.int16)
    sent = [large, large[::-1, 5:9], np.zeros((0, 3)), rng.random((4, 5)).T]
    stream = b"".join(chunk for array in sent for chunk in protocol.encode(protocol.Hold(0, Scan(array, np.eye(4)))))
    cuts = sorted({0, len(stream), *rng.integers(0, len(stream), 20), *rng.integers(0, 60, 10)})
    decoder = protocol.Decoder()
    received = [message for start, stop in pairwise(cuts) for message in decoder.feed(stream[start:stop])]
    for array, message in zip(sent, received, strict=True):
        assert np.array_equal(message.scan.voxels, array) and message.scan.voxels.flags.writeable


@pytest.mark.parametrize("seed", range(5))
def test_one_value_of_a_map_keeps_its_place(seed):
    labels = np.random.default_rng(seed).integers(0, 150, (6, 7, 8), np.uint8)
    labels[0] = 0
    assert np.array_equal(onGrid(Runs.of(labels).only(7), labels.shape), labels * (labels == 7))


@pytest.mark.parametrize("seed", range(10))
def test_layers_flatten_as_if_pasted_on_a_larger_grid(seed):
    rng = np.random.default_rng(seed)
    layers = [
        Layer(Block(rng.integers(0, 9, rng.integers(1, 9, 3)), rng.integers(-8, 12, 3).tolist()), {2: 5, 4: number})
        for number in range(1, 7)
    ]
    expected = np.zeros((40, 40, 40), np.uint8)
    for layer in layers:
        part = expected[tuple(slice(side.start + 10, side.stop + 10) for side in layer.block.box)]
        for value, meaning in layer.meanings.items():
            np.maximum(part, np.uint8(meaning) * (layer.block.voxels == value), out=part)
    assert np.array_equal(flatten(layers, wholeBox((10, 10, 10))).voxels, expected[10:20, 10:20, 10:20])


@pytest.mark.parametrize("seed", range(10))
def test_runs_give_their_map_back_and_know_it_wherever_it_lies(seed):
    rng = np.random.default_rng(seed)
    content = rng.integers(1, 4, rng.integers(1, 7, 3), np.uint8)
    labels = np.pad(content, rng.integers(0, 4, (3, 2)))
    runs, restored = Runs.of(labels), np.zeros_like(labels)
    runs.fill(restored[runs.box])
    assert np.array_equal(restored, labels) and runs.fingerprint == Runs.of(content).fingerprint
    content[-1, 0, 0] += 1
    assert runs.fingerprint != Runs.of(content).fingerprint


@pytest.mark.parametrize("seed", range(10))
def test_a_right_handed_scan_keeps_each_voxel_in_its_place(seed):
    rng = np.random.default_rng(seed)
    scan = Scan(rng.random((3, 4, 5)), np.vstack([rng.normal(size=(3, 4)), (0, 0, 0, 1)]))
    turned = rightHanded(scan)
    i, j, k = np.rint(turned.to_index(scan.to_world((4, 1, 0)))).astype(int)
    assert np.linalg.det(turned.affine) > 0 and turned.voxels[k, j, i] == scan.voxels[0, 1, 4]


def test_the_worker_speaks_slicers_language(monkeypatch, tmp_path):
    monkeypatch.setattr(slicer.app, "applicationLocaleName", "de_DE")
    monkeypatch.setattr(slicer.app, "translate", lambda _context, text: f"Übersetzt: {text}")
    runner = WorkerProcess()
    try:
        with pytest.raises(LungTextureError, match=r"^Übersetzt: .*gone\.nrrd"):
            runner.wait(runner.submit(services.load(str(tmp_path / "gone.nrrd"), None)))
    finally:
        runner.stop()
