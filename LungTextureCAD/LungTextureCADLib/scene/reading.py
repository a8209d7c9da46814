"""One CT's reading: a parameter node that refers to the CT and to every node made for it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from lungtexture.nodules.guidelines import GuidelineChoice
from lungtexture.nodules.marks import ScanMarks
from LungTextureCADLib.jobs import Job, Steps, Task, Updater
from LungTextureCADLib.scene import segments
from LungTextureCADLib.scene.nodes import LUNGS, OUTLINES, PATTERNS, POINTS, PREVIEW, ReadingNodes
from LungTextureCADLib.scene.nodules import Nodules
from LungTextureCADLib.scene.patterns import Patterns
from LungTextureCADLib.scene.volumes import SAME_MATRIX, Ct, Pose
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
        self.ct = Ct(volume, runner, changed)
        self.nodes = ReadingNodes(volume, self._storeRecord)
        self._record = self.nodes.read(RECORD, ReadingRecord) or ReadingRecord(self.ct.pose())
        self.nodes.keep(self.isMarked)
        self._voxelsKey = self.ct.voxelsKey
        self._changed = changed
        self._edits = self._measuredEdits = 0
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
        unmeasurable = self.patterns.outdated and self._edits != self._measuredEdits
        if (self.patterns.hasEdits or unmeasurable) and not discard:
            raise EditsWouldBeLost(_("Analyzing again would discard your edits of the patterns and slice labels."))
        edits = self._edits
        show = yield from self.patterns.analyze(onProgress, heightMm)
        if edits != self._edits:
            yield from self._measureEdits()
            if self.patterns.hasEdits:
                raise LungTextureError(
                    _("The patterns were edited during the analysis, so they were kept as they are.")
                )
        show()
        self._measuredEdits = self._edits
        if self.nodules.outlined:
            self._remeasureSoon()
            yield self.settle()

    def overrideSlice(self, heightMm: float, label: str | None) -> None:
        lagging = self.patterns.needsMeasuring
        self.patterns.overrideSlice(heightMm, label)
        self._edits += 1
        if lagging:
            self._remeasureSoon()

    def onNodeRemoved(self) -> None:
        if self.nodes.forgetRemoved():
            self.nodules.outlinesTouched()
            self._pointUpdater.request()

    def close(self) -> None:
        """Stop all work, and leave the nodes as they are."""
        self.nodes.close()
        for work in (self._pointUpdater, self._figureUpdater):
            work.close()
        for task in list(self._tasks):
            task.cancel()
        self.ct.release()

    def _storeRecord(self) -> None:
        self.nodes.write(RECORD, self._record)

    def _onOutlinesEdited(self) -> None:
        self.nodules.outlinesTouched()
        self._pointUpdater.request()

    def _measureEdits(self) -> Steps[None]:
        if self.patterns.needsMeasuring:
            yield self.settle()

    def _onPatternsEdited(self) -> None:
        self._edits += 1
        self._remeasureSoon()

    def _remeasureSoon(self) -> None:
        self.patterns.invalidate()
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
        while self.patterns.needsMeasuring:
            edits = self._edits
            yield from self.patterns.remeasure()
            self._measuredEdits = edits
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
