"""One CT's reading: a parameter node that refers to the CT and to every node made for it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError, NoLungsError
from lungtexture.nodules.guidelines import GuidelineChoice
from lungtexture.nodules.marks import ScanMarks
from LungTextureCADLib.jobs import Deferred, Job, Steps, Task, Updater
from LungTextureCADLib.scene import origin, segments
from LungTextureCADLib.scene.nodes import LUNGS, OUTLINES, PATTERNS, POINTS, PREVIEW, ReadingNodes
from LungTextureCADLib.scene.nodules import Nodules
from LungTextureCADLib.scene.patterns import Patterns
from LungTextureCADLib.scene.pose import SAME_MATRIX, Pose
from LungTextureCADLib.scene.volumes import Ct
from LungTextureCADLib.worker.runner import Runner

PATTERN_DELAY_MS = 400  # a stroke of the brush is many events
RECORD = "case"  # its name in saved scenes


class EditsWouldBeLost(LungTextureError):
    """Raised by an analysis that was not told to discard the reader's edits."""


@dataclass(frozen=True)
class ReadingRecord:
    """`pose` is where the CT lay when the nodes were last put on it."""

    pose: Pose
    guideline: GuidelineChoice = field(default_factory=GuidelineChoice)
    marks: ScanMarks = field(default_factory=ScanMarks)


class SceneReading:
    """Keeps a reading true to its CT. `changed` is called when there is something new to show."""

    def __init__(
        self, volume: Any, runner: Runner, changed: Callable[[], None], onError: Callable[[Exception], None]
    ) -> None:
        self._damaged: list[str] = []
        self._tellOfDamage = Deferred(lambda: onError(self._damageError()))
        self.ct = Ct(volume, runner, changed, lambda _text: self._onDamaged(origin.RECORD))
        self.nodes = ReadingNodes(volume, self._storeRecord, self._onDamaged)
        self.ct.origin.fileIsTrusted = self.nodes.has("patterns") or self.nodes.has("nodules")
        blank = ReadingRecord(self.ct.pose())
        self._record = self.nodes.read(RECORD, ReadingRecord, blank) or blank
        self.nodes.keep(self.isMarked)
        self._voxelsKey = self.ct.voxelsKey
        self._changed = changed
        self._edits = 0
        self._tasks: set[Task] = set()
        self.nodules = Nodules(self.ct, self.nodes, runner, self._onNodulesChanged, onError)
        self.patterns = Patterns(self.ct, self.nodes, runner, changed, self.nodules.results)
        self._pointUpdater = Updater(self._followCtAndPoints, 0, onError)
        self._figureUpdater = Updater(self._settle, PATTERN_DELAY_MS, onError)
        self.nodes.onPointsMoved = self._pointUpdater.request
        self.nodes.onOutlinesEdited = self._onOutlinesEdited
        self.nodes.onPatternsEdited = self._onPatternsEdited
        self.nodes.onCtChanged = self._pointUpdater.request
        self.nodes.watch()
        self._pointUpdater.request()
        self._figureUpdater.request()

    @property
    def guideline(self) -> GuidelineChoice:
        return self._record.guideline

    def setGuideline(self, choice: GuidelineChoice) -> None:
        self._record = replace(self._record, guideline=choice)
        self._storeRecord()
        self._changed()

    @property
    def marks(self) -> ScanMarks:
        return self._record.marks

    @property
    def isMarked(self) -> bool:
        return self.marks != ScanMarks()

    def setMarks(self, marks: ScanMarks) -> None:
        self._record = replace(self._record, marks=marks)
        self.nodes.keep(self.isMarked)
        self._storeRecord()
        self.nodes.removeIfEmpty()
        self._changed()

    def start(self, steps: Steps[Any]) -> Task:
        """Run steps that are cancelled if the CT leaves the scene."""
        task = Task(self._afterFollowingCt(steps))
        self._tasks.add(task)
        task.then(lambda _job: self._tasks.discard(task))
        return task

    def settle(self) -> Job:
        """Bring everything up to date with the scene."""
        return self._figureUpdater.run()

    def settleNodules(self) -> Job:
        return self._pointUpdater.run()

    def analyze(self, onProgress: Callable[[float], None] | None, heightMm: float | None, discard: bool) -> Steps[None]:
        """Edits are lost only with `discard`, and then only those made before the run."""
        yield from self._measureEdits()
        if self.patterns.hasEdits and not discard:
            message = _("Analyzing again would discard your edits of the patterns, the lungs and the slice labels.")
            raise EditsWouldBeLost(message)
        edits = self._edits
        show = yield from self.patterns.analyze(onProgress, heightMm)
        if edits != self._edits:
            yield from self._measureEdits()
            if self.patterns.hasEdits:
                raise LungTextureError(
                    _("The patterns were edited during the analysis, so they were kept as they are.")
                )
        show()
        if self.nodules.outlined:
            self._remeasureSoon()
            yield self.settle()

    def overrideSlice(self, heightMm: float, label: str | None) -> None:
        self.patterns.overrideSlice(heightMm, label)
        self._edits += 1

    def onNodeRemoved(self) -> None:
        removed = self.nodes.forgetRemoved()
        if LUNGS in removed:
            self._remeasureSoon()
        if removed:
            self.nodules.outlinesTouched()
            self._pointUpdater.request()

    def close(self) -> None:
        """Stop all work, and leave the nodes as they are."""
        self.nodes.close()
        for work in (self._pointUpdater, self._figureUpdater, self._tellOfDamage):
            work.close()
        for task in list(self._tasks):
            task.cancel()
        self.ct.release()

    def _storeRecord(self) -> None:
        self.nodes.write(RECORD, self._record)

    def _onDamaged(self, record: str) -> None:
        self._damaged.append(record)
        self._tellOfDamage.request()

    def _damageError(self) -> LungTextureError:
        losses = {
            origin.RECORD: _("the CT's origin: check the patient ID in the report"),
            RECORD: _("the guideline and what you said of the scan: check them"),
            "nodules": _("the nodules' findings: they are read again, so check what you said of each"),
            "patterns": _("the patterns' figures and slice labels: the map itself is unchanged"),
        }
        other = _("a note on the lungs' map, which is made again")
        listed = dict.fromkeys(losses.get(record, other) for record in self._damaged)
        self._damaged = []
        message = _("This scene holds a damaged record. All else is kept, with every point and segment. Damaged:")
        return LungTextureError("\n• ".join([message, *listed]))

    def _onOutlinesEdited(self) -> None:
        self.nodules.outlinesTouched()
        self._pointUpdater.request()

    def _measureEdits(self) -> Steps[None]:
        if self.patterns.needsMeasuring:
            with suppress(NoLungsError):  # An edit that leaves no lung stays unmeasured, and so counts as one.
                yield self.settle()

    def _onPatternsEdited(self) -> None:
        self._edits += 1
        self._remeasureSoon(segmentsTouched=True)

    def _remeasureSoon(self, segmentsTouched: bool = False) -> None:
        self.patterns.invalidate(segmentsTouched)
        self._figureUpdater.request()

    def _onNodulesChanged(self, outlinesToo: bool) -> None:
        if outlinesToo:
            self._remeasureSoon()
        self._changed()

    def _afterFollowingCt(self, steps: Steps[Any]) -> Steps[Any]:
        self._followCt()
        if self.nodules.retryFailed():
            self._pointUpdater.request()
        return (yield from steps)

    def _settle(self) -> Steps[None]:
        yield self.settleNodules()
        yield from self.patterns.complete()
        while self.patterns.needsMeasuring:
            yield from self.patterns.remeasure()
            yield self.settleNodules()

    def _followCtAndPoints(self) -> Steps[None]:
        self.patterns.forgetIfDeleted()
        self._followCt()
        while (yield from self.nodules.updateOne()):
            self._followCt()
        self._changed()

    def _followCt(self) -> None:
        old = self._record.pose
        new = self.ct.pose()
        edited = self._voxelsKey != self.ct.voxelsKey
        self._voxelsKey = self.ct.voxelsKey
        with self.nodes.writing():
            self._place(old, new)
        if edited or not old.same(new):
            self._record = replace(self._record, pose=new)
            if self.nodes.exists:
                self._storeRecord()
            self.nodules.followCt(old.moveTo(new))
            self.patterns.checkAgainstCt()
            self._remeasureSoon()
            self._pointUpdater.request()
            self._changed()

    def _place(self, old: Pose, new: Pose) -> None:
        """Give the nodes the CT's parent. Segments stay out of a non-linear one, where painting would go astray."""
        regridded = not np.allclose(old.local, new.local, atol=SAME_MATRIX)
        parent = self.ct.linearParent
        for node in filter(None, map(self.nodes.get, (PATTERNS, LUNGS, PREVIEW, OUTLINES))):
            if regridded and old.moveTo(new) is not None:
                segments.regrid(node, np.array(old.local), np.array(new.local), new.shape)
            node.SetAndObserveTransformNodeID(parent.GetID() if parent else None)
        if points := self.nodes.get(POINTS):
            if regridded or old.shape != new.shape:
                points.HardenTransform()
            points.SetAndObserveTransformNodeID(self.ct.volume.GetTransformNodeID())
