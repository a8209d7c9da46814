"""One CT's comparison with a prior in the scene, which follows the readings of both."""

import zlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from lungtexture.follow_up.comparison import Comparison
from lungtexture.follow_up.match import Match, Mend
from lungtexture.follow_up.registration import Registration
from lungtexture.nodules.course import Course
from lungtexture.nodules.result import NoduleResult
from lungtexture.reading.proposals import verdicts
from LungTextureCADLib.jobs import Job, Steps, Updater
from LungTextureCADLib.scene import segments
from LungTextureCADLib.scene.comparisonRecords import ComparisonRecord, RegistrationRecord
from LungTextureCADLib.scene.reading import SceneReading
from LungTextureCADLib.scene.roles import NEW_DISEASE, OUR_KINDS, PLACE, PRIOR
from LungTextureCADLib.scene.shelf import hasReadersWork
from LungTextureCADLib.scene.snapshots import stateOf, studyOf
from LungTextureCADLib.scene.volumes import Frame
from LungTextureCADLib.state import ComparisonState, SceneState
from LungTextureCADLib.worker import comparing
from LungTextureCADLib.worker.orders import HeldScan
from LungTextureCADLib.worker.runner import OnProgress, ask

RECORD, REGISTRATION = "comparison", "registration"
DELAY_MS = 100
NEW_DISEASE_FILL = 0.3
NEW_DISEASE_OUTLINE_PIXELS = 3


class FollowUp:
    """While either CT is not the one that was compared, the comparison is kept but not given."""

    def __init__(self, reading: SceneReading, readingOf: Callable[[Any], SceneReading | None]) -> None:
        self._reading = reading
        self._readingOf = readingOf
        self._nodes = nodes = reading.nodes
        self._record = nodes.read(RECORD, ComparisonRecord, ComparisonRecord()) or ComparisonRecord()
        self._registered = nodes.read(REGISTRATION, RegistrationRecord)
        self._tried: Hashable = None
        self._updater = Updater(self._update, DELAY_MS, reading.onError)
        nodes.keep(RECORD, nodes.has(RECORD))

    @property
    def prior(self) -> SceneReading | None:
        return self._readingOf(self._nodes.get(PRIOR))

    @property
    def hasLostItsPrior(self) -> bool:
        return self._nodes.has(RECORD) and not self._nodes.get(PRIOR)

    @property
    def registration(self) -> Registration | None:
        prior = self.prior
        if not (prior and self._registered):
            return None
        return self._registered.at((self._reading.record.pose, prior.record.pose), self._checksums(prior))

    @property
    def comparison(self) -> Comparison | None:
        """Its prior has no voxels, so its methods take `studyOf` the reading."""
        prior, registration, record = self.prior, self.registration, self._record
        if not (prior and registration and self._registered) or record.days is None:
            return None
        if not (prior.patterns.figures and self._reading.patterns.figures):
            return None
        matches = record.matches if registration is self._registered.registration else ()
        return Comparison(studyOf(prior), registration, record.days, matches, record.mends, record.alikePoints)

    @property
    def courses(self) -> dict[str, Course] | None:
        comparison = self.comparison
        return comparison.courses(studyOf(self._reading)) if comparison else None

    def require(self) -> tuple[SceneReading, Comparison]:
        prior, comparison = self.prior, self.comparison
        if prior and comparison:
            return prior, comparison
        if self._nodes.get(PRIOR):
            raise LungTextureError(_("The comparison is out of date. Compare again, or remove the comparison."))
        raise LungTextureError(_("This CT has no comparison yet. Compare it with a prior first."))

    def compare(self, prior: SceneReading, days: int, confirmed: bool, onProgress: OnProgress) -> Steps[None]:
        """What the reader has mended stays, if the prior does."""
        priorFrame = yield from prior.ct.frame()
        frame = yield from self._reading.ct.frame()
        scans = self._reading.ct.held(frame), prior.ct.held(priorFrame)
        order = comparing.compare(*scans, stateOf(self._reading, frame), stateOf(prior, priorFrame), days, confirmed)
        found = yield from ask(self._reading.runner, order, onProgress)
        self._reading.ct.requireUnchanged(frame)
        prior.ct.requireUnchanged(priorFrame)
        earlier = self._record if prior is self.prior else ComparisonRecord()
        self._nodes.refer(PRIOR, prior.ct.volume)
        self._record = ComparisonRecord(
            days, (), earlier.mends, bool(earlier.mends), earlier.carried, alikePoints=found.alikePoints
        )
        self._register(prior, found.registration)
        self._takeMatches(frame, found.matches, found.carried)
        yield self.settle()

    def mend(self, mend: Mend, lasting: bool) -> Job:
        """Unless it is `lasting`, it only takes back what was said of its nodules."""
        self.require()
        mends = [each for each in self._record.mends if not mend.replaces(each)]
        if lasting:
            self._unmarkCarried(mend)
        self._store(mends=(*mends, mend) if lasting else tuple(mends), mendsWaiting=True)
        return self.settle()

    def showNewDisease(self) -> Steps[None]:
        prior, _comparison = self.require()
        for reading in (self._reading, prior):
            yield reading.settle()
        drawnOf = self._figuresChecksum()
        frame = yield from self._reading.ct.frame()
        priorScan, state = yield from self.withComparison(stateOf(self._reading, frame))
        labels = yield from ask(
            self._reading.runner, comparing.newDisease(self._reading.ct.held(frame), priorScan, state)
        )
        self._reading.ct.requireUnchanged(frame)
        self.require()
        node = self._nodes.get(NEW_DISEASE)
        if not node:
            node = self._nodes.create(NEW_DISEASE)
            segments.prepare(node, frame)
            node.GetDisplayNode().SetOpacity2DFill(NEW_DISEASE_FILL)
            node.GetDisplayNode().SetSliceIntersectionThickness(NEW_DISEASE_OUTLINE_PIXELS)
        segments.setSegments(node, frame, labels, OUR_KINDS[NEW_DISEASE])
        self._store(newDiseaseOf=drawnOf)

    def withComparison(self, state: SceneState) -> Steps[tuple[HeldScan | None, SceneState]]:
        """The prior's scan, and the CT's state with its comparison, if it has one."""
        if not self._nodes.get(PRIOR):
            return None, state
        priorFrame = yield from self.require()[0].ct.frame()
        prior, found = self.require()
        comparison = ComparisonState(
            stateOf(prior, priorFrame), found.registration, found.days, found.matches, found.mends, found.alike_points
        )
        return prior.ct.held(priorFrame), replace(state, comparison=comparison)

    def remove(self) -> None:
        """The prior stays in the scene, and so do the nodules that were marked after it."""
        if prior := self.prior:
            prior.nodes.remove(PLACE)
        self._record = ComparisonRecord()
        self._registered = None
        self._nodes.refer(PRIOR, None)
        self._nodes.keep(RECORD, False)
        for name in (RECORD, REGISTRATION):
            self._nodes.write(name, None)
        for role in (NEW_DISEASE, PLACE):
            self._nodes.remove(role)
        self._nodes.removeIfEmpty()
        self._reading.changed()

    def follow(self) -> None:
        """Either reading may have changed."""
        if self._nextStep():
            self._updater.request()

    def settle(self) -> Job:
        """Also tries again what has failed."""
        self._tried = None
        return self._updater.run()

    def close(self) -> None:
        self._updater.close()

    def _update(self) -> Steps[None]:
        while prior := self.prior:
            for reading in (self._reading, prior):
                yield reading.settleNodules()
            step = self._nextStep()
            if step is None:
                return
            self._tried, steps = step
            yield from steps()

    def _nextStep(self) -> tuple[Hashable, Callable[[], Steps[None]]] | None:
        """With what it depends on, so that a step that has failed is not taken again unasked."""
        comparison = self.comparison
        if comparison is None:
            return None
        study = studyOf(self._reading)
        step: tuple[Hashable, Callable[[], Steps[None]]] | None = None
        if self._record.mendsWaiting or comparison.is_outdated(study):
            step = repr((study.nodules, comparison.prior.nodules, comparison.mends)), self._rematch
        elif self._nodes.get(NEW_DISEASE) and self._record.newDiseaseOf != self._figuresChecksum():
            step = self._figuresChecksum(), self.showNewDisease
        return step if step and step[0] != self._tried else None

    def _rematch(self) -> Steps[None]:
        prior, _comparison = self.require()
        frame = yield from self._reading.ct.frame()
        priorScan, state = yield from self.withComparison(stateOf(self._reading, frame))
        assert state.comparison
        registered = self._registered
        keys = frame.key, prior.ct.key()
        found = yield from ask(self._reading.runner, comparing.rematch(self._reading.ct.held(frame), priorScan, state))
        if registered and registered is self._registered and keys == (self._reading.ct.key(), prior.ct.key()):
            if state.comparison.registration is not registered.registration:
                self._register(prior, state.comparison.registration)
            self._record = replace(self._record, mendsWaiting=self._record.mends != state.comparison.mends)
            self._takeMatches(frame, found.matches, found.carried)

    def _takeMatches(self, frame: Frame, matches: tuple[Match, ...], carried: Sequence[NoduleResult]) -> None:
        """A nodule that was marked for the reader, and deleted by them, stays unmarked."""
        nodules = self._reading.nodules
        priorIds = {match.current.nodule_id: match.prior.nodule_id for match in matches}
        done = dict(self._record.carried)
        unmarked = set()
        for result in carried:
            findings = result.findings
            if priorIds[findings.id] not in done and verdicts([findings], [n.findings for n in nodules.all]) == [None]:
                nodules.take(frame, result)
                done[priorIds[findings.id]] = findings.id
            elif not self._reading.proposals.find(findings.id):
                unmarked.add(findings.id)
        kept = (
            replace(match, current=replace(match.current, nodule_id=""))
            if match.current.nodule_id in unmarked
            else match
            for match in matches
        )
        self._store(matches=tuple(kept), carried=done)

    def _unmarkCarried(self, mend: Mend) -> None:
        """A point that stands only on a match that the reader has now overruled goes with it."""
        carried = dict(self._record.carried)
        carriedId = carried.pop(mend.prior_id or "", None)
        nodules = self._reading.nodules
        for nodule in nodules.all:
            if nodule.findings.id == carriedId != mend.nodule_id and not hasReadersWork(nodule.findings):
                nodules.remove(nodule)
                self._record = replace(self._record, carried=carried)

    def _register(self, prior: SceneReading, registration: Registration) -> None:
        poses = self._reading.record.pose, prior.record.pose
        self._registered = RegistrationRecord.of(registration, poses, self._checksums(prior))
        self._nodes.write(REGISTRATION, self._registered)

    def _store(self, **changes: Any) -> None:
        self._record = replace(self._record, **changes)
        self._nodes.keep(RECORD, True)
        self._nodes.write(RECORD, self._record)
        self._reading.changed()

    def _checksums(self, prior: SceneReading) -> tuple[int, int]:
        return self._reading.ct.checksum(), prior.ct.checksum()

    def _figuresChecksum(self) -> int:
        both = (each.patterns.figures for each in (self._reading, self.prior) if each)
        return zlib.crc32(repr([figures.regions for figures in both if figures]).encode())
