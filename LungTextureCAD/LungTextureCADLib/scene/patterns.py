"""The maps of one CT's patterns, lungs and lobes, and their figures, which follow the reader's edits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from slicer.i18n import tr as _

from lungtexture.anatomy.regions import RIGHT, WHOLE
from lungtexture.errors import LungTextureError
from lungtexture.nodules.result import NoduleResult
from lungtexture.patterns.result import PatternFigures
from LungTextureCADLib.blocks import Runs
from LungTextureCADLib.jobs import Steps
from LungTextureCADLib.scene.lungs import ModelLungs, dividedByShare
from LungTextureCADLib.scene.nodes import ReadingNodes, ourSegments
from LungTextureCADLib.scene.overlay import Overlay
from LungTextureCADLib.scene.patternRecords import PatternRecord, Unmeasured
from LungTextureCADLib.scene.preview import previewing
from LungTextureCADLib.scene.roles import KINDS, LOBES, LUNGS, PATTERNS, PREVIEW
from LungTextureCADLib.scene.volumes import Ct, Frame
from LungTextureCADLib.state import Maps, ModelLobes, SceneState
from LungTextureCADLib.worker import services
from LungTextureCADLib.worker.runner import OnProgress, Runner, ask


class Patterns:
    """`outdated` says that the CT is no longer the one analysed: the results are kept, but neither shown nor given.

    `revision` changes with anything that the figures depend on.
    """

    def __init__(
        self,
        ct: Ct,
        nodes: ReadingNodes,
        runner: Runner,
        changed: Callable[[], None],
        nodules: Callable[[Frame], Sequence[NoduleResult]],
    ) -> None:
        self._ct = ct
        self._nodes = nodes
        self._runner = runner
        self._changed = changed
        self._nodules = nodules
        self._record = nodes.read("patterns", PatternRecord)
        self._modelLungs = nodes.read("lungs", ModelLungs)
        self._unmeasured = nodes.read("unmeasured", Unmeasured, Unmeasured() if nodes.has("unmeasured") else None)
        self.overlay = Overlay(nodes, ct.volume)
        self.revision = 0
        self.outdated = False
        self.checkAgainstCt()
        if self._record and self._record.figures.pixel_mm is None:
            self._adoptEarlierRelease()

    @property
    def figures(self) -> PatternFigures | None:
        return self._record.figures if self._record and not self.outdated else None

    @property
    def needsMeasuring(self) -> bool:
        return self.figures is not None and self._unmeasured is not None

    @property
    def hasEdits(self) -> bool:
        """True also where that cannot be told: of segments that have no record, or were not measured since."""
        if self._record is None:
            return any(ourSegments(self._nodes.get(role), role) for role in KINDS)
        if self._unmeasured and self._unmeasured.segmentsTouched:
            return True
        return self._record.hasEdits

    @property
    def outdatedText(self) -> str:
        if self.hasEdits:
            remedy = _("Undo that change to get them back with your edits.")
        else:
            remedy = _("Undo that change, or analyze it again.")
        return _("The CT has changed since its patterns were mapped, so they are hidden.") + f" {remedy}"

    def analyze(self, onProgress: OnProgress, heightMm: float | None) -> Steps[Callable[[], None]]:
        """Run the model, and return the function that puts its result in the scene."""
        frame = yield from self._ct.frame(ownSlices=True)
        previewAt = heightMm if self.figures is None else None
        try:
            with previewing(self._runner, frame.scan, previewAt, partial(self._showPreview, frame)):
                result = yield from ask(self._runner, services.analyze(self._ct.held(frame)), onProgress)
        finally:
            self._nodes.remove(PREVIEW)
            self._nodes.removeIfEmpty()
        self._ct.requireUnchanged(frame)
        return partial(self.show, frame, *result)

    def show(self, frame: Frame, patterns: Runs, lungs: Runs, figures: PatternFigures) -> None:
        """In place of all maps. Those that were edited elsewhere have no model's to be compared with."""
        self._ct.requireUnchanged(frame)
        self._ct.keepsOwnSlices = True
        self._nodes.remove(LOBES)
        self.overlay.showLungs(frame, lungs)
        self.overlay.showPatterns(frame, patterns)
        self._storeModelLungs(lungs)
        self.outdated = False
        self.hideUnderNodules(frame)
        pose = self._ct.pose()
        fingerprints = 0 if figures.edited else patterns.fingerprint, lungs.fingerprint
        self._store(PatternRecord(figures, fingerprints, self._ct.checksum(), pose, pose, False))

    def showLobes(self, frame: Frame, lobes: Runs, figures: PatternFigures, revision: int) -> None:
        """`figures` have the lobes' too, and are of the maps and nodules as they were at a `revision`."""
        record = self.requireRecord()
        assert figures.lobes
        self.overlay.showLobes(frame, lobes)
        findings = figures.lobes
        record = replace(record, modelLobes=ModelLobes(findings, 0 if findings.edited else lobes.fingerprint))
        if revision == self.revision:
            self._store(replace(record, figures=figures, measuredAt=self._ct.pose()))
        else:
            self._store(record, self._unmeasured or Unmeasured(False))

    def redraw(self, frame: Frame, patterns: Runs, record: PatternRecord, measured: bool) -> None:
        """Put a corrected overlay in place of the one that is shown."""
        self.overlay.redrawPatterns(frame, patterns)
        self.hideUnderNodules(frame)
        self._store(record, None if measured else Unmeasured())

    def hideUnderNodules(self, frame: Frame) -> None:
        if not self.outdated:
            marked = [each.mask for each in self._nodules(frame) if each.mask and each.findings.is_finding]
            self.overlay.hideUnder(frame, marked)

    def invalidate(self, segmentsTouched: bool) -> None:
        """The segments, the nodules or the CT's place have changed."""
        self.revision += 1
        if self._record:
            before = self._unmeasured is not None and self._unmeasured.segmentsTouched
            self._setUnmeasured(Unmeasured(segmentsTouched or before))

    def complete(self) -> Steps[None]:
        """Give the model's lungs to a record that lacks them, before an edit can be mistaken for an earlier one."""
        if self.figures and self._modelLungs is None:
            self._lungsAsAnalysed((yield from self._ct.frame()))

    def restoreSegments(self) -> Steps[None]:
        frame = yield from self._ct.frame()
        self.requireRecord()
        if not self._nodes.get(LUNGS):
            self.overlay.showLungs(frame, self._lungsAsAnalysed(frame))
        self.overlay.addMissingSegments()
        self._changed()

    def remeasure(self) -> Steps[None]:
        frame = yield from self._ct.frame()
        maps = self.maps(frame)
        revision = self.revision
        pose = self._ct.pose()
        if maps is None:
            return
        state = SceneState(maps, self._nodules(frame))
        figures = yield from ask(self._runner, services.remeasurePatterns(self._ct.held(frame), state))
        if self._record and revision == self.revision:
            self._store(replace(self._record, figures=figures, measuredAt=pose))

    def maps(self, frame: Frame) -> Maps | None:
        """The segments as they are now, with the last figures at the CT's present height."""
        if self._record is None or self.outdated:
            return None
        modelLungs = self._lungsAsAnalysed(frame)
        return Maps(
            patterns=self.overlay.drawn(PATTERNS, frame),
            lungs=self.overlay.drawn(LUNGS, frame) if self._nodes.get(LUNGS) else modelLungs,
            modelLungs=modelLungs,
            figures=self._record.figuresAt(self._ct.pose()),
            modelFingerprints=self._record.modelFingerprints,
            measured=not self.needsMeasuring,
            lobes=self.overlay.drawn(LOBES, frame),
            modelLobes=self._record.modelLobes if self._nodes.get(LOBES) else None,
        )

    def checkAgainstCt(self) -> None:
        if self._record:
            fits = self._record.fits(self._ct.pose())
            self.outdated = not fits or self._record.ctChecksum != self._ct.checksum()

    def forgetIfDeleted(self) -> None:
        """Figures go with their overlay, and so do lungs and lobes, unless they may hold an edit."""
        if self._record and not self._nodes.get(PATTERNS):
            if not self.hasEdits:
                self._nodes.remove(LUNGS)
                self._nodes.remove(LOBES)
            self.outdated = False
            self._storeModelLungs(None)
            self._store(None)

    def requireRecord(self) -> PatternRecord:
        if self._record is None:
            raise LungTextureError(_("This CT has no patterns yet. Analyze it first."))
        if self.outdated:
            raise LungTextureError(self.outdatedText)
        return self._record

    def _adoptEarlierRelease(self) -> None:
        """Its overlay lacks the segment for honeycombing, and lies on the grid that it resampled a warped CT to."""
        self._ct.keepsOwnSlices = False
        self.overlay.addMissingSegments()

    def _lungsAsAnalysed(self, frame: Frame) -> Runs:
        """Where the scene does not hold them, the lungs that its figures describe take their place."""
        if self._modelLungs:
            return self._modelLungs.runs
        record = self.requireRecord()
        overlay = self.overlay.flat(PATTERNS, frame)
        if self._nodes.get(LUNGS):
            lungs = self.overlay.flat(LUNGS, frame)
            if record.erasingLeftTheLungs and lungs[overlay == 0].any():
                lungs[overlay == 0] = 0
                self.overlay.showLungs(frame, Runs.of(lungs))
        else:
            regions = record.figures.regions
            lungs = dividedByShare(overlay, frame.scan.affine, regions[RIGHT.key].lung_ml / regions[WHOLE.key].lung_ml)
        runs = Runs.of(lungs)
        self._storeModelLungs(runs)
        self._store(replace(record, erasingLeftTheLungs=False), self._unmeasured)
        return runs

    def _storeModelLungs(self, lungs: Runs | None) -> None:
        self._modelLungs = ModelLungs.of(lungs) if lungs else None
        self._nodes.write("lungs", self._modelLungs)

    def _store(self, record: PatternRecord | None, unmeasured: Unmeasured | None = None) -> None:
        self._record = record
        self.revision += 1
        self._nodes.write("patterns", record)
        self._setUnmeasured(unmeasured)
        self._changed()

    def _setUnmeasured(self, unmeasured: Unmeasured | None) -> None:
        self._unmeasured = unmeasured
        self._nodes.write("unmeasured", unmeasured)

    def _showPreview(self, frame: Frame, patterns: Runs) -> None:
        if frame.key == self._ct.key():
            self.overlay.showPreview(frame, patterns)
            self._changed()
