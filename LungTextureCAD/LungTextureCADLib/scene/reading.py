"""One CT's reading: a parameter node that refers to the CT and to every node made for it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from lungtexture.errors import LungTextureError, NoLungsError
from lungtexture.nodules.guidelines import GuidelineChoice
from lungtexture.nodules.result import NoduleFindings, NoduleResult
from LungTextureCADLib.jobs import Deferred, Job, Steps, Task, Updater
from LungTextureCADLib.scene import origin, segments, views
from LungTextureCADLib.scene.nodes import ReadingNodes
from LungTextureCADLib.scene.noduleRecords import Nodule
from LungTextureCADLib.scene.nodules import Nodules
from LungTextureCADLib.scene.patterns import Patterns
from LungTextureCADLib.scene.places import Places
from LungTextureCADLib.scene.pose import SAME_MATRIX, Pose
from LungTextureCADLib.scene.preferences import Preferences
from LungTextureCADLib.scene.proposals import Proposal, Proposals
from LungTextureCADLib.scene.readingRecord import RECORD, ReadingRecord, damageError
from LungTextureCADLib.scene.relabelling import Relabelling
from LungTextureCADLib.scene.roles import LOBES, LUNGS, POINTS, SEGMENTATIONS
from LungTextureCADLib.scene.signs import Signs
from LungTextureCADLib.scene.volumes import Ct, Frame
from LungTextureCADLib.worker.runner import Runner

PATTERN_DELAY_MS = 400  # a stroke of the brush is many events


class EditsWouldBeLost(LungTextureError):
    """Raised by an analysis that was not told to discard the reader's edits."""


class SceneReading:
    """Keeps a reading true to its CT. `changed` is called when there is something new to show.

    `stage` names the part of an analysis that is running.
    """

    def __init__(
        self,
        volume: Any,
        runner: Runner,
        preferences: Preferences,
        changed: Callable[[], None],
        onError: Callable[[Exception], None],
    ) -> None:
        self.runner = runner
        self.changed = changed
        self.onError = onError
        self.stage = ""
        self._damaged: list[str] = []
        self._tellOfDamage = Deferred(self._reportDamage)
        self.ct = Ct(volume, runner, changed, lambda _text: self._onDamaged(origin.RECORD))
        self.nodes = ReadingNodes(volume, self.amend, self._onDamaged)
        self.ct.origin.fileIsTrusted = self.nodes.has("patterns") or self.nodes.has("nodules")
        blank = ReadingRecord(self.ct.pose())
        self.record = self.nodes.read(RECORD, ReadingRecord, blank) or blank
        self._preferences = None if self.nodes.exists else preferences
        self.nodes.keep(RECORD, self.record.hasReadersWords)
        self._voxelsKey = self.ct.voxelsKey
        self._strokes = 0
        self._tintIsStale = True
        self._signs = Signs(self.nodes)
        self._tasks: set[Task] = set()
        self.nodules = Nodules(self.ct, self.nodes, runner, self._onNodulesChanged, onError)
        self.proposals = Proposals(self.ct, self.nodes, self._markedFindings)
        self.patterns = Patterns(self.ct, self.nodes, runner, changed, self.nodules.results)
        self.relabelling = Relabelling(self.ct, self.patterns, self.nodules, runner, self.settle)
        self.places = Places(self.ct, self.nodes, self.patterns)
        self._pointUpdater = Updater(self._followCtAndPoints, 0, onError)
        self._figureUpdater = Updater(self._settle, PATTERN_DELAY_MS, onError)
        self.nodes.onPointsMoved = self._onPointsMoved
        self.nodes.onOutlinesEdited = self._onOutlinesEdited
        self.nodes.onPatternsEdited = self._onPatternsEdited
        self.nodes.onCtChanged = self._pointUpdater.request
        self.nodes.watch()
        self._pointUpdater.request()
        self._figureUpdater.request()

    @property
    def guideline(self) -> GuidelineChoice:
        """The one that was last chosen for any CT, until this one has results or a choice of its own."""
        return self._preferences.guideline if self._preferences else self.record.guideline

    @property
    def edits(self) -> int:
        """Goes up whenever the reader changes a map."""
        return self._strokes + self.relabelling.count

    @property
    def selected(self) -> Nodule | Proposal | None:
        return self.nodules.selected or self.proposals.find(self.nodules.selectedKey)

    def named(self, name: str) -> Nodule | Proposal:
        return self.proposals.find(name) or self.nodules.named(name)

    def select(self, chosen: Nodule | Proposal | None) -> None:
        if isinstance(chosen, Proposal):
            self.nodules.select(chosen.findings.id)
        else:
            self.nodules.select(chosen.pointId if chosen else None)

    def result(self, chosen: Nodule | Proposal, frame: Frame) -> NoduleResult:
        return self.nodules.result(chosen, frame) if isinstance(chosen, Nodule) else chosen.result(frame)

    def amend(self, **changes: Any) -> None:
        """Change fields of the record."""
        self.record = replace(self.record, **{"guideline": self.guideline, **changes})
        self._preferences = None
        self.nodes.keep(RECORD, self.record.hasReadersWords)
        self.nodes.write(RECORD, self.record)
        if changes:
            self.nodes.removeIfEmpty()
            self.changed()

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

    def measureEdits(self) -> Steps[None]:
        if self.patterns.needsMeasuring:
            with suppress(NoLungsError):  # An edit that leaves no lung stays unmeasured, and so counts as one.
                yield self.settle()

    def remeasureSoon(self, segmentsTouched: bool = False) -> None:
        self.patterns.invalidate(segmentsTouched)
        self._figureUpdater.request()

    def showMarks(self) -> None:
        """Draw names, unread proposals and the selected cube as they are now."""
        with views.renderingOnce():
            self._signs.show(self.nodules.all, self.proposals.unread, self.selected)
            self.changed()

    def onNodeRemoved(self) -> None:
        removed = self.nodes.forgetRemoved()
        if removed & {LUNGS, LOBES}:
            self.remeasureSoon()
        if removed:
            self.nodules.outlinesTouched()
            self._pointUpdater.request()

    def close(self) -> None:
        """Stop all work, and leave the nodes as they are."""
        self.nodes.close()
        for work in (self._pointUpdater, self._figureUpdater, self._tellOfDamage, self.nodules.reader):
            work.close()
        for task in list(self._tasks):
            task.cancel()
        self.ct.release()

    def _markedFindings(self) -> list[NoduleFindings]:
        return [nodule.findings for nodule in self.nodules.all]

    def _onDamaged(self, record: str) -> None:
        self._damaged.append(record)
        self._tellOfDamage.request()

    def _reportDamage(self) -> None:
        damaged = self._damaged
        self._damaged = []
        self.onError(damageError(damaged))

    def _onPointsMoved(self) -> None:
        self.nodules.reader.onMoved()
        self._pointUpdater.request()

    def _onOutlinesEdited(self) -> None:
        self.nodules.outlinesTouched()
        self._pointUpdater.request()

    def _onPatternsEdited(self) -> None:
        self._strokes += 1
        self.relabelling.forget()
        self.remeasureSoon(segmentsTouched=True)

    def _onNodulesChanged(self, outlinesToo: bool) -> None:
        if outlinesToo:
            self._tintIsStale = True  # It follows with the figures, so that class and outline wait for neither.
            self.remeasureSoon()
        self.showMarks()

    def _updateTint(self) -> Steps[None]:
        """Not after a stroke of the brush: a change of ours on top of it would be all that Undo takes back."""
        if self.patterns.figures and self._tintIsStale:
            frame = yield from self.ct.frame()
            self._tintIsStale = False
            with views.renderingOnce():
                self.patterns.hideUnderNodules(frame)

    def _afterFollowingCt(self, steps: Steps[Any]) -> Steps[Any]:
        self._followCt()
        if self.nodules.retryFailed():
            self._pointUpdater.request()
        return (yield from steps)

    def _settle(self) -> Steps[None]:
        yield self.settleNodules()
        yield from self.patterns.complete()
        yield from self._updateTint()
        while self.patterns.needsMeasuring:
            yield from self.patterns.remeasure()
            yield self.settleNodules()
            yield from self._updateTint()

    def _followCtAndPoints(self) -> Steps[None]:
        self.patterns.forgetIfDeleted()
        self._followCt()
        while (yield from self.nodules.updateOne()):
            self._followCt()
        self.showMarks()

    def _followCt(self) -> None:
        old = self.record.pose
        new = self.ct.pose()
        edited = self._voxelsKey != self.ct.voxelsKey
        self._voxelsKey = self.ct.voxelsKey
        with self.nodes.writing():
            self._place(old, new)
        if edited or not old.same(new):
            self.record = self.record.movedTo(new)
            self.nodes.write(RECORD, self.record)
            self.proposals.followCt()
            self.patterns.checkAgainstCt()
            self.nodules.followCt(old.moveTo(new))
            self.remeasureSoon()
            self._pointUpdater.request()
            self.showMarks()

    def _place(self, old: Pose, new: Pose) -> None:
        """Give the nodes the CT's parent. Segments stay out of a non-linear one, where painting would go astray."""
        regridded = not np.allclose(old.local, new.local, atol=SAME_MATRIX)
        parent = self.ct.linearParent
        for node in filter(None, map(self.nodes.get, SEGMENTATIONS)):
            if regridded and old.moveTo(new) is not None:
                segments.regrid(node, np.array(old.local), np.array(new.local), new.shape)
            node.SetAndObserveTransformNodeID(parent.GetID() if parent else None)
        if points := self.nodes.get(POINTS):
            if regridded or old.shape != new.shape:
                points.HardenTransform()
            points.SetAndObserveTransformNodeID(self.ct.volume.GetTransformNodeID())
