"""The pattern overlay of one CT and its figures, which follow the reader's edits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from slicer.i18n import tr as _

from lungtexture.anatomy.regions import RIGHT, WHOLE
from lungtexture.errors import LungTextureError
from lungtexture.nodules.result import NoduleResult
from lungtexture.patterns.classes import BY_KEY
from lungtexture.patterns.figures import override_slice
from lungtexture.patterns.result import PatternFigures
from lungtexture.scan.crops import Box, crop
from lungtexture.scan.scan import Scan
from LungTextureCADLib.blocks import Maps, Runs, SceneState, wholeBox
from LungTextureCADLib.jobs import Job, Steps
from LungTextureCADLib.scene.lungs import ModelLungs, dividedByShare
from LungTextureCADLib.scene.nodes import LUNGS, PATTERNS, PREVIEW, ReadingNodes, ourSegments
from LungTextureCADLib.scene.overlay import Overlay
from LungTextureCADLib.scene.pose import Pose
from LungTextureCADLib.scene.records import require
from LungTextureCADLib.scene.volumes import Ct, Frame
from LungTextureCADLib.worker import services
from LungTextureCADLib.worker.runner import Runner, ask

PREVIEW_COSINE = 0.99  # a plane that is tilted further is not the one that the axial view shows
SAME_SIDE_COSINE = 0.85  # a CT turned further has other slices, and perhaps other sides
REGIONS_OF_EVERY_RELEASE = {"whole", "right", "left", "upper", "middle", "lower", "peripheral", "central"}


@dataclass(frozen=True)
class PatternRecord:
    """The figures, with what they hold for: the CT's voxels, and where it lay when analysed and last measured.

    In the first release, erasing a pattern took that lung away, which left no trace in the lungs' segments.
    """

    figures: PatternFigures
    modelFingerprints: tuple[int, int]
    ctChecksum: int
    analysedAt: Pose
    measuredAt: Pose
    erasingLeftTheLungs: bool = True

    def __post_init__(self) -> None:
        rows = self.figures.slices
        regions = self.figures.regions
        require(rows and regions.keys() >= REGIONS_OF_EVERY_RELEASE and regions[WHOLE.key].lung_ml > 0)
        require(all(each.percent.keys() == BY_KEY.keys() for each in (*rows, *regions.values())))
        require(all(region.ml.keys() == BY_KEY.keys() for region in regions.values()))
        require(all(BY_KEY.keys() >= {row.label, row.model_label or row.label, *row.tags} for row in rows))
        require(self.measuredAt.moveTo(self.analysedAt) is not None)


@dataclass(frozen=True)
class Unmeasured:
    """Stored while the figures lag behind the segments, so that a scene saved meanwhile catches up."""

    segmentsTouched: bool = True


class Patterns:
    """`outdated` says that the CT is no longer the one analysed: the results are kept, but neither shown nor given."""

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
        self._overlay = Overlay(nodes, ct.volume)
        self._revision = 0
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
            return any(ourSegments(self._nodes.get(role), role) for role in (PATTERNS, LUNGS))
        if self._unmeasured and self._unmeasured.segmentsTouched:
            return True
        return self._record.figures.edited or any(row.overridden for row in self._record.figures.slices)

    @property
    def outdatedText(self) -> str:
        if self.hasEdits:
            remedy = _("Undo that change to get them back with your edits.")
        else:
            remedy = _("Undo that change, or analyze it again.")
        return _("The CT has changed since its patterns were mapped, so they are hidden.") + f" {remedy}"

    def analyze(self, onProgress: Callable[[float], None] | None, heightMm: float | None) -> Steps[Callable[[], None]]:
        """Run the model, and return the function that puts its result in the scene."""
        frame = yield from self._ct.frame(ownSlices=True)
        pose = self._ct.pose()
        box = _sliceAt(frame.scan, heightMm) if heightMm is not None and self.figures is None else None
        preview = self._runner.submit(services.previewSlice(crop(frame.scan, box))) if box else Job()
        preview.then(lambda job: self._showPreview(job, frame, box))
        try:
            patterns, lungs, figures = yield from ask(self._runner, services.analyze(self._ct.held(frame)), onProgress)
        finally:
            preview.cancel()
            self._nodes.remove(PREVIEW)
            self._nodes.removeIfEmpty()
        self._requireCurrent(frame)

        def show() -> None:
            self._requireCurrent(frame)
            self._ct.keepsOwnSlices = True
            self._overlay.showLungs(frame, lungs)
            self._overlay.showPatterns(frame, patterns)
            self._storeModelLungs(lungs)
            self.outdated = False
            fingerprints = patterns.fingerprint, lungs.fingerprint
            self._store(PatternRecord(figures, fingerprints, self._ct.checksum(), pose, pose, False))

        return show

    def invalidate(self, segmentsTouched: bool) -> None:
        """The segments, the nodules or the CT's place have changed."""
        self._revision += 1
        if self._record:
            before = self._unmeasured is not None and self._unmeasured.segmentsTouched
            self._setUnmeasured(Unmeasured(segmentsTouched or before))

    def complete(self) -> Steps[None]:
        """Give the model's lungs to a record that lacks them, before an edit can be mistaken for an earlier one."""
        if self.figures and self._modelLungs is None:
            self._lungsAsAnalysed((yield from self._ct.frame()))

    def restoreSegments(self) -> Steps[None]:
        frame = yield from self._ct.frame()
        self._requireRecord()
        if not self._nodes.get(LUNGS):
            self._overlay.showLungs(frame, self._lungsAsAnalysed(frame))
        self._overlay.addMissingSegments()
        self._changed()

    def remeasure(self) -> Steps[None]:
        frame = yield from self._ct.frame()
        maps = self.maps(frame)
        revision = self._revision
        pose = self._ct.pose()
        if maps is None:
            return
        state = SceneState(maps, self._nodules(frame))
        figures = yield from ask(self._runner, services.remeasurePatterns(self._ct.held(frame), state))
        if self._record and revision == self._revision:
            self._store(replace(self._record, figures=figures, measuredAt=pose))

    def maps(self, frame: Frame) -> Maps | None:
        """The segments as they are now, with the last figures at the CT's present height."""
        if self._record is None or self.outdated:
            return None
        modelLungs = self._lungsAsAnalysed(frame)
        return Maps(
            patterns=self._overlay.layers(PATTERNS, frame),
            lungs=self._overlay.layers(LUNGS, frame) if self._nodes.get(LUNGS) else [modelLungs.layer()],
            modelLungs=modelLungs,
            figures=_moved(self._record, self._ct.pose()),
            modelFingerprints=self._record.modelFingerprints,
            measured=not self.needsMeasuring,
        )

    def overrideSlice(self, heightMm: float, label: str | None) -> None:
        record = self._requireRecord()
        self._store(replace(record, figures=override_slice(record.figures, heightMm, label)), self._unmeasured)

    def checkAgainstCt(self) -> None:
        if self._record:
            fits = _fits(self._record.analysedAt, self._ct.pose())
            self.outdated = not fits or self._record.ctChecksum != self._ct.checksum()

    def forgetIfDeleted(self) -> None:
        """Figures go with their overlay, and so do the lungs, unless they may hold an edit."""
        if self._record and not self._nodes.get(PATTERNS):
            if not self.hasEdits:
                self._nodes.remove(LUNGS)
            self.outdated = False
            self._storeModelLungs(None)
            self._store(None)

    def _requireRecord(self) -> PatternRecord:
        if self._record is None:
            raise LungTextureError(_("This CT has no patterns yet. Analyze it first."))
        if self.outdated:
            raise LungTextureError(self.outdatedText)
        return self._record

    def _adoptEarlierRelease(self) -> None:
        """Its overlay lacks the segment for honeycombing, and lies on the grid that it resampled a warped CT to."""
        self._ct.keepsOwnSlices = False
        self._overlay.addMissingSegments()

    def _lungsAsAnalysed(self, frame: Frame) -> Runs:
        """Where the scene does not hold them, the lungs that its figures describe take their place."""
        if self._modelLungs:
            return self._modelLungs.runs
        record = self._requireRecord()
        overlay = self._overlay.flat(PATTERNS, frame)
        if self._nodes.get(LUNGS):
            lungs = self._overlay.flat(LUNGS, frame)
            if record.erasingLeftTheLungs and lungs[overlay == 0].any():
                lungs[overlay == 0] = 0
                self._overlay.showLungs(frame, Runs.of(lungs))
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
        self._revision += 1
        self._nodes.write("patterns", record)
        self._setUnmeasured(unmeasured)
        self._changed()

    def _setUnmeasured(self, unmeasured: Unmeasured | None) -> None:
        self._unmeasured = unmeasured
        self._nodes.write("unmeasured", unmeasured)

    def _requireCurrent(self, frame: Frame) -> None:
        if frame.key != self._ct.key():
            raise LungTextureError(_("The CT was changed or moved during the analysis. Analyze it again."))

    def _showPreview(self, job: Job, frame: Frame, box: Box | None) -> None:
        if box and not job.error and job.result() is not None and frame.key == self._ct.key():
            self._overlay.showPreview(frame, Runs.of(job.result(), [side.start for side in box]))
            self._changed()


def _sliceAt(scan: Scan, heightMm: float) -> Box | None:
    """The plane of voxels at this height, if the scan has axial planes."""
    cosines = np.abs(scan.affine[2, :3] / scan.spacing)
    column = int(cosines.argmax())
    middle = scan.to_world((np.array(scan.voxels.shape[::-1]) - 1) / 2)
    index = round(scan.to_index([*middle[:2], heightMm])[column])
    box = list(wholeBox(scan.voxels.shape))
    if cosines[column] < PREVIEW_COSINE or not 0 <= index < box[2 - column].stop:
        return None
    box[2 - column] = slice(index, index + 1)
    return tuple(box)


def _fits(analysed: Pose, now: Pose) -> bool:
    move = analysed.moveTo(now)
    return move is not None and bool(
        (move.diagonal()[:3] / np.linalg.norm(move[:3, :3], axis=0) > SAME_SIDE_COSINE).all()
    )


def _moved(record: PatternRecord, pose: Pose) -> PatternFigures:
    """The figures with each slice at the height that its middle has now."""
    move = record.measuredAt.moveTo(pose)
    assert move is not None
    left, posterior, _height = np.mean(record.measuredAt.landmarks, axis=0)
    rows = (replace(row, s_mm=float(move[2] @ (left, posterior, row.s_mm, 1))) for row in record.figures.slices)
    return replace(record.figures, slices=tuple(rows))
