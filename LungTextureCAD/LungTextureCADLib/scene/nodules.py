"""The nodules of one CT. Whatever the event, points and segments are compared with what was last read of them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from lungtexture.nodules.cube import neighbourhood
from lungtexture.nodules.identity import same_nodule
from lungtexture.nodules.marks import Overrides
from lungtexture.nodules.result import NoduleFindings, NoduleResult
from LungTextureCADLib.jobs import Steps
from LungTextureCADLib.scene import views
from LungTextureCADLib.scene.markers import Markers
from LungTextureCADLib.scene.nodes import ReadingNodes
from LungTextureCADLib.scene.noduleRecords import Nodule, NoduleRecord, fingerprint, isForced, sameMask, samePlace
from LungTextureCADLib.scene.pointReader import PointReader
from LungTextureCADLib.scene.shelf import Shelved, asPoint, contains, hasReadersWork, movedBy
from LungTextureCADLib.scene.volumes import Ct, Frame, flipped
from LungTextureCADLib.worker import services
from LungTextureCADLib.worker.runner import Runner, ask


class Nodules:
    """`changed` is told whether outlines changed too. `onError` hears of a click or a drag that was undone."""

    def __init__(
        self, ct: Ct, nodes: ReadingNodes, runner: Runner, changed: Callable[[bool], None], onError: Callable[..., None]
    ) -> None:
        self._ct = ct
        self._nodes = nodes
        self._runner = runner
        self._changed = changed
        self._onError = onError
        self.markers = Markers(nodes, ct.volume)
        self.reader = PointReader(ct, runner, self.markers.hovered)
        record = nodes.read("nodules", NoduleRecord, NoduleRecord()) or NoduleRecord()
        self._byPoint = {nodule.pointId: nodule for nodule in record.nodules}
        self.selectedKey = record.selected
        self._shelf = list(record.shelf)
        self._touched = set(self._byPoint)  # A scene may have been saved right after a stroke.
        self._failed: set[str] = set()

    @property
    def all(self) -> list[Nodule]:
        return sorted(self._byPoint.values(), key=lambda nodule: nodule.number)

    @property
    def selected(self) -> Nodule | None:
        return self._byPoint.get(self.selectedKey or "")

    @property
    def outlined(self) -> bool:
        return any(nodule.measuredMask for nodule in self.all)

    def named(self, name: str) -> Nodule:
        for nodule in self.all:
            if nodule.name == name:
                return nodule
        raise LungTextureError(_("This CT has no nodule named {name}.").format(name=name))

    def result(self, nodule: Nodule, frame: Frame) -> NoduleResult:
        mask = self.markers.mask(nodule.name, frame, nodule.findings.centre)
        return NoduleResult(nodule.findings, mask if mask and mask.voxels.any() else None)

    def results(self, frame: Frame) -> list[NoduleResult]:
        """Of the nodules that are up to date."""
        return [self.result(nodule, frame) for nodule in self.all if not nodule.outdated]

    def add(self, point: np.ndarray) -> Steps[Nodule]:
        """Read a point, and only then mark it. A nodule that is marked already is returned as it is."""
        frame, result = yield from self.reader.read(point, force=False)
        result, shelved = yield from self._fromShelf(frame, result)
        nodule = self._twin(result.findings) or self._accept(self.markers.addPoint(point), frame, result, shelved)
        self.select(nodule.pointId)
        return nodule

    def take(self, frame: Frame, result: NoduleResult, number: int | None = None) -> Nodule:
        """Mark a nodule that was read elsewhere: by the search, by a comparison, or for a folder of results."""
        findings = result.findings
        pointId = self.markers.addPoint(np.array(findings.point))
        drawn = fingerprint(result.mask if findings.is_nodule else None)
        modelMask = 0 if findings.edited else drawn
        nodule = Nodule(number or self._nextNumber(), pointId, findings, False, modelMask, drawn)
        self.markers.setMask(nodule.name, findings, frame, result.mask)
        return self._put(nodule, outlinesToo=True)

    def override(self, name: str, changes: dict[str, Any]) -> Steps[Nodule]:
        """What describes a lesion where the model saw none forces a reading; taking it all back undoes that."""
        nodule = self.named(name)
        findings = nodule.findings
        overrides = replace(nodule.findings.overrides, **changes)
        forcing = isForced(replace(findings, overrides=overrides))
        if (forcing and not findings.is_nodule) or (findings.forced and not forcing and not findings.edited):
            frame, result = yield from self.reader.read(np.array(findings.point), forcing)
            now = self.named(name)
            overrides = replace(now.findings.overrides, **changes)  # The reader may have said more meanwhile.
            return self._accept(now.pointId, frame, result.in_place_of(now.findings).with_overrides(overrides))
        return self._put(replace(nodule, findings=replace(findings, overrides=overrides)))

    def setStatus(self, name: str, status: str) -> Nodule:
        nodule = self.named(name)
        return self._put(replace(nodule, findings=replace(nodule.findings, status=status)), outlinesToo=True)

    def remove(self, nodule: Nodule) -> None:
        self.markers.removePoint(nodule.pointId)
        self.markers.removeMask(nodule.name)
        del self._byPoint[nodule.pointId]
        if self.selectedKey == nodule.pointId:
            self.selectedKey = None
        self._store(outlinesToo=True)
        self.markers.removeUnused()

    def select(self, key: str | None) -> None:
        """By a point's ID, or by that of a proposal."""
        self.selectedKey = key
        self._store()

    def outlinesTouched(self) -> None:
        self._touched = set(self._byPoint)

    def retryFailed(self) -> bool:
        """Let nodules that could not be brought up to date be tried again, and say whether there are any."""
        failed = self._failed
        self._failed = set()
        return bool(failed)

    def followCt(self, move: np.ndarray | None) -> None:
        """The CT was edited or moved, by this LPS matrix if by one."""
        self._failed.clear()
        if move is not None:
            self._shelf = [shelved.movedBy(move) for shelved in self._shelf]
        for nodule in self.all:
            findings = nodule.findings
            if move is not None:
                findings = movedBy(findings, move)
                self.markers.movePoint(nodule.pointId, findings.point)
            elif (position := self.markers.positions().get(nodule.pointId)) is not None:
                findings = replace(findings, point=asPoint(position), centre=asPoint(position))
            self._put(replace(nodule, findings=findings, outdated=True))

    def updateOne(self) -> Steps[bool]:
        """Deal with one difference between the scene and the findings, and say whether there was one."""
        if self._nodes.dragging:
            return False
        positions = self.markers.positions()
        for nodule in self.all:
            if nodule.pointId not in positions:
                self.remove(nodule)
        orphans = self._orphans()
        for pointId, position in positions.items():
            if pointId in orphans:
                if pointId not in self._failed:
                    yield from self._adopt(pointId, orphans[pointId], position)
                    return True
            elif pointId not in self._byPoint or not samePlace(position, self._byPoint[pointId].findings.point):
                yield from self._placed(pointId, position)
                return True
        for nodule in self.all:
            if (nodule.outdated or nodule.pointId in self._touched) and nodule.pointId not in self._failed:
                try:
                    yield from self._refresh(nodule)
                except LungTextureError as error:
                    self._giveUp(nodule.pointId, error)
                return True
        self.markers.removeUnused()
        return False

    def _orphans(self) -> dict[str, int]:
        """The numbers of the points that have an outline but no findings, as a damaged record leaves them."""
        taken = {nodule.number for nodule in self.all}
        outlined = self.markers.outlinedNumbers().items()
        return {pointId: number for pointId, number in outlined if pointId not in self._byPoint and number not in taken}

    def _adopt(self, pointId: str, number: int, position: np.ndarray) -> Steps[None]:
        """The outline stays as it is, and counts as edited if it is not the model's."""
        try:
            _frame, result = yield from self.reader.read(position, force=False)
            if not result.findings.is_nodule:
                _frame, result = yield from self.reader.read(position, force=True)
                result = result.with_overrides(Overrides(forced=True))
        except LungTextureError as error:
            self._failed.add(pointId)
            self._onError(error)
            return
        drawn = fingerprint(result.mask)
        self._put(Nodule(number, pointId, result.findings, False, drawn, drawn), outlinesToo=True)
        self._touched.add(pointId)

    def _placed(self, pointId: str, position: np.ndarray) -> Steps[None]:
        """Read a new or dragged point. If that fails, take it away or back."""
        try:
            old = self._byPoint.get(pointId)
            if old and pointId in self._touched and not old.outdated:
                yield from self._refresh(old)  # A stroke just before the drag is an edit too.
            frame, result = yield from self._readPlaced(self._byPoint.get(pointId), position)
            result, shelved = yield from self._fromShelf(frame, result)
        except LungTextureError as error:
            if self._isAt(pointId, position):
                self._undoPlacing(pointId)
                self._onError(error)
            return
        if not self._isAt(pointId, position):
            return
        if twin := self._twin(result.findings, but=pointId):
            self._undoPlacing(pointId)
            self.select(twin.pointId)
            self._onError(LungTextureError(_("This nodule is marked already, as {name}.").format(name=twin.name)))
        else:
            self._shelve(self._byPoint.get(pointId), frame, result.findings)
            self.select(self._accept(pointId, frame, result, shelved).pointId)
            views.jumpTo(self._ct.volume, flipped(position))

    def _shelve(self, old: Nodule | None, frame: Frame, new: NoduleFindings) -> None:
        if old and old.findings.id != new.id and hasReadersWork(old.findings):
            self._shelf.append(Shelved.of(self.result(old, frame), old.modelMask))

    def _fromShelf(self, frame: Frame, result: NoduleResult) -> Steps[tuple[NoduleResult, Shelved | None]]:
        """A point that comes to a nodule which another has left gets what the reader had said and drawn there."""
        point = result.findings.point
        shelved = next((each for each in self._shelf if each.holds(result.findings)), None)
        if shelved is None or hasReadersWork(result.findings):
            return result, None
        left = shelved.findings
        if left.edited and shelved.mask:
            near = neighbourhood(frame.scan, left.point)
            order = services.remeasureNodule(near, NoduleResult(left), shelved.mask.on(frame.scan))
            result = yield from ask(self._runner, order)
        else:
            _frame, result = yield from self.reader.read(np.array(left.point), isForced(left))
        result = result.in_place_of(left)
        return replace(result, findings=replace(result.findings, point=point)), shelved

    def _readPlaced(self, old: Nodule | None, position: np.ndarray) -> Steps[tuple[Frame, NoduleResult]]:
        """What the reader has said or drawn stays as long as the point stays in its nodule."""
        frame = yield from self._ct.frame()
        before = self.result(old, frame) if old else None
        if before and before.mask and contains(before.mask, position):
            moved = replace(before, findings=replace(before.findings, point=asPoint(position)))
            if before.findings.edited:
                return frame, moved
            frame, result = yield from self.reader.read(position, before.findings.forced)
            return frame, result.in_place_of(before.findings)
        frame, result = yield from self.reader.read(position, force=False)
        if before and same_nodule(before.findings, result.findings):
            return frame, replace(before, findings=replace(before.findings, point=asPoint(position)))
        return frame, result

    def _refresh(self, nodule: Nodule) -> Steps[None]:
        """Measure an edited outline, and read again where the CT changed or the outline was deleted or restored."""
        self._touched.discard(nodule.pointId)
        frame = yield from self._ct.frame()
        findings = nodule.findings
        point = np.array(nodule.findings.point)
        mask = self.markers.mask(nodule.name, frame, findings.centre)
        drawn = fingerprint(mask)
        if drawn == nodule.measuredMask and not nodule.outdated:
            return
        if mask and drawn != nodule.modelMask and (not nodule.outdated or contains(mask, findings.centre, point)):
            near = neighbourhood(frame.scan, point)
            result = yield from ask(self._runner, services.remeasureNodule(near, NoduleResult(findings), mask))
        else:
            frame, result = yield from self.reader.read(point, isForced(findings))
        current = self._byPoint.get(nodule.pointId)
        if current and current.findings.point == findings.point and frame.key == self._ct.key():
            self._accept(nodule.pointId, frame, result.in_place_of(current.findings))

    def _accept(self, pointId: str, frame: Frame, result: NoduleResult, shelved: Shelved | None = None) -> Nodule:
        """Take a result as a point's. Segments are written only if they differ, so that Undo still works on them."""
        old = self._byPoint.get(pointId)
        drawn = fingerprint(result.mask if result.findings.is_nodule else None)
        number = old.number if old else self._nextNumber()
        earlier = shelved or old
        modelMask = earlier.modelMask if earlier and result.findings.edited else drawn
        self._shelf = [each for each in self._shelf if each is not shelved]
        nodule = Nodule(number, pointId, result.findings, False, modelMask, drawn)
        shown = self.markers.mask(nodule.name, frame, result.findings.centre)
        if (shelved or not result.findings.edited) and not sameMask(shown, result.mask):
            self.markers.setMask(nodule.name, result.findings, frame, result.mask)
        return self._put(nodule, outlinesToo=True)

    def _nextNumber(self) -> int:
        return 1 + max([*(nodule.number for nodule in self.all), *self._orphans().values()], default=0)

    def _put(self, nodule: Nodule, outlinesToo: bool = False) -> Nodule:
        self._byPoint[nodule.pointId] = nodule
        self.markers.describe(nodule.pointId, nodule.name, nodule.findings, nodule.outdated)
        self._store(outlinesToo)
        return nodule

    def _store(self, outlinesToo: bool = False) -> None:
        self._nodes.write("nodules", NoduleRecord(tuple(self.all), self.selectedKey, tuple(self._shelf)))
        self._changed(outlinesToo)

    def _giveUp(self, pointId: str, error: LungTextureError) -> None:
        if nodule := self._byPoint.get(pointId):
            self._failed.add(pointId)
            self._put(replace(nodule, outdated=True), outlinesToo=True)
            message = _("{name} is out of date, and could not be read again. {reason}")
            self._onError(LungTextureError(message.format(name=nodule.name, reason=error)))

    def _undoPlacing(self, pointId: str) -> None:
        if old := self._byPoint.get(pointId):
            self.markers.movePoint(pointId, old.findings.point)
            if not self._isAt(pointId, old.findings.point):
                self.remove(old)
        else:
            self.markers.removePoint(pointId)

    def _isAt(self, pointId: str, position: Any) -> bool:
        now = self.markers.positions().get(pointId)
        return now is not None and samePlace(now, position)

    def _twin(self, findings: NoduleFindings, but: str = "") -> Nodule | None:
        """Marked twice, one nodule would count as several."""
        others = (nodule for nodule in self.all if nodule.pointId != but and not nodule.outdated)
        return next((nodule for nodule in others if same_nodule(nodule.findings, findings)), None)
