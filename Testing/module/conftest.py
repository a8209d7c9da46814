"""The module at work in the test host. One worker serves all tests, as it serves a whole session of Slicer."""

import zlib

import numpy as np
import pytest

from host.fixtures import host  # noqa: F401
from LungTextureCADLib.blocks import LoadedCt, Runs
from LungTextureCADLib.jobs import Job, Task
from LungTextureCADLib.scene import analysis
from LungTextureCADLib.scene.workspace import Workspace
from LungTextureCADLib.worker import services
from LungTextureCADLib.worker.client import WorkerProcess
from module.radiologist import Radiologist

_analyses = {}


def _content(order):
    """What an analysis is given beside the CT, or None if the reader has had a hand in that."""
    _ct, *given = order.arguments
    if order.service is services.findLobes:
        maps = given[0].maps
        given = [maps.patterns, maps.lungs, *given[0].nodules]
    return tuple(each.fingerprint for each in given) if all(isinstance(each, Runs) for each in given) else None


def _analysis(runner, submit, order, on_progress):
    ct = order.arguments[0]
    scan = ct.scan
    voxels = scan.voxels.shape, zlib.crc32(np.ascontiguousarray(scan.voxels))
    key = order.service, _content(order), voxels, scan.affine.tobytes(), scan.info, repr(runner.settings)
    if key in _analyses:
        yield submit(runner, services.prepare(ct))
    else:
        _analyses[key] = yield submit(runner, order, on_progress)
    return _analyses[key]


def _phantom(runner, submit, phantom):
    yield submit(runner, services.checkFile(""))  # As any answer, it comes from the event loop.
    return LoadedCt.of(phantom.scan)


@pytest.fixture
def afresh():
    """For a test of the run itself: the worker does all that it is asked."""


@pytest.fixture
def whole():
    """For a test of lobes or proposals. In all others, Analyze stops after the patterns."""


@pytest.fixture(autouse=True)
def _patterns_only(request, monkeypatch):
    if "whole" not in request.fixturenames:
        for stage in ("findLobes", "searchNodules"):
            monkeypatch.setattr(analysis, stage, lambda *_given, **_named: iter(()))


@pytest.fixture(autouse=True)
def _no_remembered_guideline():
    yield
    Workspace.shared().preferences.setGuideline(None, lasting=True)


@pytest.fixture(autouse=True)
def _once(request, monkeypatch):
    """The worker analyses each scan once, and later requests get that answer. The phantom is made once too."""
    submit = WorkerProcess.submit

    def remembering(runner, order, on_progress=None):
        if (
            order.service in (services.analyze, services.findLobes, services.searchNodules)
            and _content(order) is not None
        ):
            return Task(_analysis(runner, submit, order, on_progress))
        if order.service is services.phantom:
            return Task(_phantom(runner, submit, request.getfixturevalue("phantom")))
        return submit(runner, order, on_progress)

    if "afresh" not in request.fixturenames:
        monkeypatch.setattr(WorkerProcess, "submit", remembering)


@pytest.fixture
def reader(host, phantom):  # noqa: F811
    """A radiologist at the open panel, with the phantom loaded."""
    reader = Radiologist(host)
    reader.add(phantom.scan)
    yield reader
    assert not host.messages, "A message was shown that the test did not expect"
    assert not host.answers, "A question was not asked"


@pytest.fixture
def analysed(reader):
    reader.analyze()
    return reader


@pytest.fixture
def held_back(monkeypatch, reader):
    """A function that presses Analyze, and returns the one that lets the worker's answer arrive."""
    runner = reader.logic.runner
    submit, gate = runner.submit, Job()

    def after_the_gate(order, *how):
        answer = yield submit(order, *how)
        yield gate
        return answer

    def gated(order, *how):
        return Task(after_the_gate(order, *how)) if order.service is services.analyze else submit(order, *how)

    def press():
        monkeypatch.setattr(runner, "submit", gated)
        reader.host.press(reader.ui.analyzeButton)
        return gate.finish

    return press
