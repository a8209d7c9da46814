"""Corrections of the pattern map in one step, and taking them back."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from LungTextureCADLib.blocks import Runs
from LungTextureCADLib.jobs import Job, Steps
from LungTextureCADLib.scene.nodules import Nodules
from LungTextureCADLib.scene.patternRecords import PatternRecord
from LungTextureCADLib.scene.patterns import Patterns
from LungTextureCADLib.scene.volumes import Ct
from LungTextureCADLib.state import SceneState
from LungTextureCADLib.worker import services
from LungTextureCADLib.worker.runner import Runner, ask

MOST_UNDONE = 20


class Relabelling:
    """`count` goes up with each step. `settle` brings the figures up to date."""

    def __init__(self, ct: Ct, patterns: Patterns, nodules: Nodules, runner: Runner, settle: Callable[[], Job]) -> None:
        self.count = 0
        self._ct = ct
        self._patterns = patterns
        self._nodules = nodules
        self._runner = runner
        self._settle = settle
        self._earlier: deque[tuple[Runs, PatternRecord]] = deque(maxlen=MOST_UNDONE)

    @property
    def canUndo(self) -> bool:
        return bool(self._earlier) and self._patterns.figures is not None

    def forget(self) -> None:
        """The map was changed by other means, which an earlier one would wipe out."""
        self._earlier.clear()

    def apply(self, change: services.Relabel) -> Steps[None]:
        """It is made again if anything changes while the worker is at it."""
        patterns = self._patterns
        while True:
            yield self._settle()
            frame = yield from self._ct.frame()
            patterns.requireRecord()
            state = SceneState(patterns.maps(frame), self._nodules.results(frame))
            revision = patterns.revision
            before, after, figures = yield from ask(self._runner, services.relabel(self._ct.held(frame), state, change))
            if revision == patterns.revision:
                break
        old = patterns.requireRecord()
        record = replace(old, figures=figures, measuredAt=self._ct.pose())
        if not figures.edited:
            record = replace(record, modelFingerprints=(after.fingerprint, old.modelFingerprints[1]))
        self._earlier.append((before, old))
        self.count += 1
        patterns.redraw(frame, after, record, measured=True)

    def undo(self) -> Steps[None]:
        frame = yield from self._ct.frame()
        now = self._patterns.requireRecord()
        if not self._earlier:
            raise LungTextureError(_("There is no correction to undo."))
        overlay, record = self._earlier.pop()
        self.count += 1
        self._patterns.redraw(frame, overlay, replace(record, modelLobes=now.modelLobes), measured=False)
        yield self._settle()
