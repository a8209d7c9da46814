"""The panel and the console, under the test host, whose views are rendered in software."""

import contextlib
import itertools
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import host
from benchmarks.inputs import PRIOR_DAYS
from benchmarks.meters import peak_gb, seconds, stage

STAGES = ("patterns", "lobes", "search")
CLICKS = 5
REST_S = 0.15
"""From the mouse's last move until its button comes up."""
SCROLLED_SLICES = 20


def _open_module(figures, device):
    host.start()
    from host.user import User

    with stage(figures, "start"):
        user = User()
        user.widget.logic.setDevice(device)
        user.widget.logic.warmUp()
    figures["idle host GB"] = peak_gb()
    return user, user.widget.logic


@contextlib.contextmanager
def _stages(figures, logic, volume):
    """Times a whole reading, and each stage from its start to the next one's."""
    starts = {}

    def note_stage():
        starts.setdefault(logic.analysisStage(volume), time.perf_counter())

    logic.workspace.changed.listeners.append(note_stage)
    with stage(figures, "whole reading"):
        yield
    logic.workspace.changed.listeners.remove(note_stage)
    marks = [*(starts[name] for name in STAGES), time.perf_counter()]
    figures |= {name: end - start for name, (start, end) in zip(STAGES, itertools.pairwise(marks), strict=True)}
    figures["proposals"] = len(logic.proposals(volume))


@contextlib.contextmanager
def _longest_stall(figures, name):
    """The longest time between two ticks of a 5 ms timer."""
    import qt

    ticks, timer = [time.perf_counter()], qt.QTimer()
    timer.connect("timeout()", lambda: ticks.append(time.perf_counter()))
    timer.start(5)
    yield
    timer.stop()
    figures[name] = max(b - a for a, b in itertools.pairwise([*ticks, time.perf_counter()]))


def _both_peaks_gb(logic):
    return peak_gb() + peak_gb(logic.runner.processId)


def _ras(lps):
    return [-lps[0], -lps[1], lps[2]]


def _read_prior(logic, path):
    prior = logic.loadCT(path)
    logic.analyze(prior)
    return prior


def console(case, device, folder, runs):
    figures = {}
    _, logic = _open_module(figures, device)
    with stage(figures, "read"):
        volume = logic.loadCT(case["path"])
    with _stages(figures, logic, volume):
        logic.analyze(volume)
    with stage(figures, "export"):
        logic.exportResults(volume, Path(folder, "results"))
    with stage(figures, "DICOM export"):
        logic.exportDicom(volume, Path(folder, "dicom"))

    def median_of(mark):
        times = []
        for _ in range(CLICKS):
            times.append(seconds(mark))
            logic.removeNodule(volume, logic.nodules(volume)[-1].name)
        return statistics.median(times)

    if figures["proposals"]:
        figures["accept"] = median_of(lambda: logic.acceptProposal(volume, logic.proposals(volume)[0].name))
    if case["nodule"]:
        figures["click"] = median_of(lambda: logic.addNodule(volume, _ras(case["nodule"])))
    figures["peak GB"] = _both_peaks_gb(logic)
    if case["prior"]:
        prior = _read_prior(logic, case["prior"])
        with stage(figures, "comparison"):
            logic.compare(volume, prior, days=PRIOR_DAYS)
        figures["peak GB with a prior"] = _both_peaks_gb(logic)
    return figures


def _press_and_wait(user, button, answer=None):
    user.answers.extend(filter(None, [answer]))
    assert button.enabled
    button.click()
    user.wait_until(lambda: not user.widget.panel.busy or user.messages)
    user.settle()
    assert not user.messages, user.messages


def _analyse_in_panel(figures, user, volume):
    import slicer

    ui, scene = user.widget.ui, slicer.mrmlScene
    user.pixels("Red")
    overlays, start = [], time.perf_counter()

    def note_overlay(*_):
        if not overlays and scene.GetFirstNodeByClass("vtkMRMLSegmentationNode"):
            overlays.append(time.perf_counter() - start)

    with _stages(figures, user.widget.logic, volume), _longest_stall(figures, "stall in run"):
        ui.analyzeButton.click()
        user.wait_until(lambda: note_overlay() or ui.analyzeButton.enabled)
    figures["first overlay"] = overlays[0]


def _median_mark(user, volume, prepare, mark):
    """From the mark to its nodule in the panel. The recount of the patterns that follows is waited for apart."""
    logic, times = user.widget.logic, []

    def marked():
        mark()
        user.wait_until(lambda: logic.nodules(volume))
        user.settle()

    def catch_up():
        job = logic.update(volume, onDone=lambda job: None)
        user.wait_until(lambda: job.done)

    user.turn_to(user.widget.ui.noduleTable)
    for _ in range(CLICKS):
        prepare()
        user.settle()
        times.append(seconds(marked))
        catch_up()
        logic.removeNodule(volume, logic.nodules(volume)[0].name)
        catch_up()
    return statistics.median(times)


def _mark_in_panel(figures, user, volume, nodule):
    logic, mouse = user.widget.logic, []

    def click():
        logic.nodulePoints(volume).AddControlPointWorld(_ras(nodule))
        logic.setPlacingNodule(volume, False)

    def aim():
        logic.setPlacingNodule(volume, True)
        mouse.append(user.hover("Red", _ras(nodule)))
        mouse[-1].LeftButtonPressEvent()
        released = time.perf_counter() + REST_S
        user.wait_until(lambda: time.perf_counter() > released)

    if figures["proposals"]:
        select = partial(logic.selectNextProposal, volume)
        figures["accept"] = _median_mark(user, volume, select, user.widget.ui.acceptButton.click)
    if nodule:
        with _longest_stall(figures, "stall in click"):
            figures["click"] = _median_mark(user, volume, partial(logic.setPlacingNodule, volume, True), click)
        figures["click after a rest"] = _median_mark(user, volume, aim, lambda: mouse[-1].LeftButtonReleaseEvent())


def _compare_in_panel(figures, user, volume, path):
    ui, logic = user.widget.ui, user.widget.logic
    prior = _read_prior(logic, path)
    prior.SetName("Prior")
    user.settle()
    logic.showCT(volume)
    ui.ctSelector.setCurrentNode(volume)
    user.settle()
    user.turn_to(ui.priorBox)
    ui.priorBox.currentIndex = ui.priorBox.findText(prior.GetName())
    user.settle()
    ui.daysBox.value = PRIOR_DAYS
    with stage(figures, "comparison"):
        _press_and_wait(user, ui.compareButton)
    assert logic.comparison(volume), ui.comparisonLabel.text
    figures["peak GB with a prior"] = _both_peaks_gb(logic)


def _scroll(figures, user, volume):
    """Without the rendering, which a workstation leaves to its graphics card."""
    import slicer

    logic = user.widget.logic
    rows = logic.figures(volume).slices

    def step(height):
        logic.jumpToSlice(volume, height)
        slicer.app.processEvents()

    heights = [row.s_mm for row in rows[:: max(len(rows) // SCROLLED_SLICES, 1)]]
    figures["stall in scroll"] = max(seconds(lambda height=height: step(height)) for height in heights)


def panel(case, device, folder, runs):
    figures = {}
    user, logic = _open_module(figures, device)
    ui = user.widget.ui
    with stage(figures, "read"):
        _press_and_wait(user, ui.loadFolderButton, case["path"])
    volume = ui.ctSelector.currentNode()
    _analyse_in_panel(figures, user, volume)
    _scroll(figures, user, volume)
    user.turn_to(ui.resultsButton)
    with stage(figures, "export"):
        _press_and_wait(user, ui.resultsButton, tempfile.mkdtemp(dir=folder))
    with stage(figures, "DICOM export"):
        _press_and_wait(user, ui.dicomButton, tempfile.mkdtemp(dir=folder))
    _mark_in_panel(figures, user, volume, case["nodule"])
    figures["peak GB"] = _both_peaks_gb(logic)
    if case["prior"]:
        _compare_in_panel(figures, user, volume, case["prior"])
    return figures
