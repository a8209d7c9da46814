"""The stages of an analysis. Each puts its result in the scene as soon as it has one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from LungTextureCADLib.jobs import Steps
from LungTextureCADLib.scene import views
from LungTextureCADLib.scene.reading import EditsWouldBeLost, SceneReading
from LungTextureCADLib.scene.roles import LOBES
from LungTextureCADLib.state import SceneState
from LungTextureCADLib.worker import services
from LungTextureCADLib.worker.runner import OnProgress, ask, between

PATTERN_STAGE, LOBE_STAGE, SEARCH_STAGE = "patterns", "lobes", "search"
LOBES_FROM, SEARCH_FROM = 0.6, 0.7
"""Of the progress."""


def analyze(reading: SceneReading, discard: bool, onProgress: OnProgress, lobes: bool, search: bool) -> Steps[None]:
    yield from mapPatterns(reading, discard, between(onProgress, 0, LOBES_FROM if search else 1))
    if lobes:
        yield from findLobes(reading, discard=False)
    if search:
        yield from searchNodules(reading, between(onProgress, SEARCH_FROM, 1))


def mapPatterns(reading: SceneReading, discard: bool, onProgress: OnProgress) -> Steps[None]:
    """Edits are lost only with `discard`, and then only those made before the run."""
    patterns = reading.patterns
    heightMm = views.shownHeight(reading.ct.volume)
    with _stage(reading, PATTERN_STAGE):
        yield from reading.measureEdits()
        if patterns.hasEdits and not discard:
            message = _("Analyzing again would discard your edits of the patterns, lungs, lobes and slice labels.")
            raise EditsWouldBeLost(message)
        edits = reading.edits
        show = yield from patterns.analyze(onProgress, heightMm)
        if edits != reading.edits:
            yield from reading.measureEdits()
            if patterns.hasEdits:
                message = _("The patterns were edited during the analysis, so they were kept as they are.")
                raise LungTextureError(message)
        with views.renderingOnce():
            show()
        reading.relabelling.forget()
        if reading.nodules.outlined:
            reading.remeasureSoon()
            yield reading.settle()


def findLobes(reading: SceneReading, discard: bool) -> Steps[None]:
    patterns = reading.patterns
    with _stage(reading, LOBE_STAGE):
        yield from reading.measureEdits()
        frame = yield from reading.ct.frame()
        if patterns.requireRecord().lobesEdited and not discard:
            raise EditsWouldBeLost(_("Finding the lobes again would discard your edits of them."))
        maps = patterns.maps(frame)
        assert maps
        state = SceneState(replace(maps, lobes=[], modelLobes=None), reading.nodules.results(frame))
        revision = patterns.revision
        drawn = patterns.overlay.version(LOBES)
        lobes, figures = yield from ask(reading.runner, services.findLobes(reading.ct.held(frame), state))
        reading.ct.requireUnchanged(frame)
        if drawn != patterns.overlay.version(LOBES):
            raise LungTextureError(_("The lobes were edited during the analysis, so they were kept as they are."))
        patterns.showLobes(frame, lobes, figures, revision)
        yield from reading.measureEdits()


def searchNodules(reading: SceneReading, onProgress: OnProgress) -> Steps[None]:
    with _stage(reading, SEARCH_STAGE):
        frame = yield from reading.ct.frame()
        reading.patterns.requireRecord()
        maps = reading.patterns.maps(frame)
        assert maps
        order = services.searchNodules(reading.ct.held(frame), maps.lungs)
        result = yield from ask(reading.runner, order, onProgress)
        reading.ct.requireUnchanged(frame)
        reading.proposals.take(result)
        reading.showMarks()


@contextmanager
def _stage(reading: SceneReading, stage: str) -> Iterator[None]:
    reading.stage = stage
    reading.changed()
    try:
        yield
    finally:
        reading.stage = ""
        reading.changed()
