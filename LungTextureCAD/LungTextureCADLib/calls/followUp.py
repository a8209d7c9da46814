"""The logic's calls for the comparison with a prior CT."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from lungtexture.export.change_wording import comparison_heading
from lungtexture.follow_up.changes import NoduleChange
from lungtexture.follow_up.checks import DaysNeededError, WordNeededError, check_comparable, days_between
from lungtexture.follow_up.match import Mend
from lungtexture.follow_up.patterns import RegionChange
from lungtexture.nodules.result import ACCEPTED, REJECTED
from lungtexture.scan.crops import crop_around
from LungTextureCADLib import database
from LungTextureCADLib.calls.base import OnDone, PathLike
from LungTextureCADLib.calls.scans import ScanCalls
from LungTextureCADLib.jobs import Steps
from LungTextureCADLib.scene import analysis, roles
from LungTextureCADLib.scene.origin import mayBeFromDicom
from LungTextureCADLib.scene.reading import SceneReading
from LungTextureCADLib.scene.snapshots import headerOf, originOf, studyOf
from LungTextureCADLib.scene.volumes import addVolume, flipped
from LungTextureCADLib.worker import comparing
from LungTextureCADLib.worker.runner import OnProgress, ask, between

PICTURE_REACH_MM = (150.0, 150.0, 5.0)


class PriorInDoubt(LungTextureError):
    """Compare again with an answer, and with `prior`, which is the node of the prior: it need not be loaded twice."""

    def __init__(self, message: str, prior: Any) -> None:
        super().__init__(message)
        self.prior = prior


class DaysNeeded(PriorInDoubt):
    """The answer is `days`."""


class WordNeeded(PriorInDoubt):
    """The answer is `confirmed=True`."""


@dataclass(frozen=True)
class Changes:
    """What has changed in `days`. `heading` names the prior, and `cautions` what weakens the comparison."""

    days: int
    heading: str
    nodules: list[NoduleChange]
    regions: list[RegionChange]
    cautions: list[str]
    selected: int | None
    """The row in `nodules` of this CT's selected nodule, or without one, of the prior's."""


class FollowUpCalls(ScanCalls):
    """`volume` is the later CT."""

    def priorCandidates(self, volume: Any) -> list[database.DatabaseSeries]:
        """The CT series of the patient's other studies in Slicer's DICOM database, the latest first.

        Of a CT that another module loaded, they are known once it has been prepared, analysed or clicked in.
        """
        return database.otherStudies(originOf(self._reading(volume)).identifiers)

    def compare(
        self,
        volume: Any,
        prior: Any,
        series: int | None = None,
        results: PathLike | None = None,
        days: int | None = None,
        confirmed: bool = False,
        onProgress: OnProgress = None,
        onDone: OnDone = None,
    ) -> Any:
        """Compare a CT with a prior, and return the `Changes`. A CT that has no patterns yet is analysed first.

        `prior` is a volume node, a path and `series` as `loadCT` takes them, or one of `priorCandidates`. `results` is
        a folder with its saved reading. `days` stands in where the scans have no dates, and `confirmed` is the
        reader's word that they are to be compared even if patients or lungs do not match.
        """

        def steps(reading: SceneReading) -> Steps[Changes | None]:
            yield from reading.ct.frame()
            earlier = self._reading((yield from self._priorNode(prior, series, results)))
            if earlier is reading:
                raise LungTextureError(_("A CT cannot be its own prior. Choose an earlier scan."))
            yield earlier.start(earlier.ct.frame())
            with _asking(earlier.ct.volume):
                interval = days_between(headerOf(reading), headerOf(earlier), days)
                if not confirmed:
                    check_comparable(headerOf(reading), headerOf(earlier))
                parts = [each for each in (reading, earlier) if each.patterns.figures is None]
                share = 1 / (len(parts) + 1)
                for number, part in enumerate(parts):
                    progress = between(onProgress, number * share, (number + 1) * share)
                    yield part.start(analysis.analyze(part, False, progress, lobes=True, search=True))
                for part in (reading, earlier):
                    yield part.settle()
                followUp = self._case(volume).followUp
                yield from followUp.compare(earlier, interval, confirmed, between(onProgress, 1 - share, 1))
            return self.comparison(volume)

        return self._run(volume, steps, onDone)

    def prior(self, volume: Any) -> Any:
        """The node of the CT that this one was compared with, or None."""
        return self._reading(volume).nodes.get(roles.PRIOR)

    def comparison(self, volume: Any) -> Changes | None:
        """None before `compare`, and while either CT is not as it was then. It follows both readings."""
        found = self._case(volume).followUp.comparison
        if found is None:
            return None
        study = studyOf(self._reading(volume))
        heading = comparison_heading(found.prior.scan, found.days)
        rows = found.nodule_changes(study)
        selected = self._selectedRow(volume, rows)
        return Changes(found.days, heading, rows, found.region_changes(study), found.cautions(study), selected)

    def _selectedRow(self, volume: Any, rows: list[NoduleChange]) -> int | None:
        now = self._reading(volume).selected
        before = self._reading(self.prior(volume)).selected
        for index, row in enumerate(rows):
            if (now and row.name == now.name) or (before and not now and row.prior_name == before.name):
                return index
        return None

    def removeComparison(self, volume: Any) -> None:
        """The prior stays in the scene with its own reading."""
        self.showSideBySide(volume, False)
        self._case(volume).followUp.remove()

    def mendMatch(self, volume: Any, name: str | None, priorName: str | None, onDone: OnDone = None) -> Any:
        """Say that a nodule and one of the prior's are the same. With None for either, the other is new or gone."""
        return self._run(volume, lambda reading: self._mend(reading, name, priorName, True), onDone)

    def mendMatchAt(self, volume: Any, index: int, ras: Sequence[float], onDone: OnDone = None) -> Any:
        """Pair a row of the comparison's `nodules` with the nodule at a world (R, A, S), which is marked if need be.

        The point lies in the prior, or in this CT for a row that only the prior has a name for.
        """

        def steps(reading: SceneReading) -> Steps[None]:
            prior, row = self._change(volume, index)
            other = prior if row.name else reading
            partner = yield other.start(_noduleAt(other, flipped(ras)))
            name, priorName = (row.name, partner) if row.name else (partner, row.prior_name)
            yield from self._mend(reading, name, priorName, True)

        return self._run(volume, steps, onDone)

    def unmendMatch(self, volume: Any, name: str | None, priorName: str | None = None, onDone: OnDone = None) -> Any:
        """Take back what `mendMatch` said of a nodule of either CT."""
        return self._run(volume, lambda reading: self._mend(reading, name, priorName, False), onDone)

    def selectChange(self, volume: Any, index: int) -> None:
        """Bring the views of both CTs to a row of the comparison's `nodules`."""
        prior, row = self._change(volume, index)
        for reading, name in ((self._reading(volume), row.name), (prior, row.prior_name)):
            reading.select(reading.named(name) if name else None)
        sighted = not (row.name and row.prior_name)
        self.workspace.linkedViews.showPlace(volume, flipped(row.point), flipped(row.prior_point), sighted)

    def changePictures(self, volume: Any, index: int, onDone: OnDone = None) -> Any:
        """RGB arrays of the axial plane through a row's place, at one scale: the prior's, then this CT's."""

        def steps(reading: SceneReading) -> Steps[tuple[np.ndarray, np.ndarray]]:
            prior, row = self._change(volume, index)
            before = crop_around((yield from prior.ct.frame()).scan, row.prior_point, PICTURE_REACH_MM)
            now = crop_around((yield from reading.ct.frame()).scan, row.point, PICTURE_REACH_MM)
            return (yield from ask(self.runner, comparing.pictures(before, now, row)))

        return self._run(volume, steps, onDone)

    def setNewDiseaseVisible(self, volume: Any, visible: bool, onDone: OnDone = None) -> Any:
        """Draw the patterns that the prior did not show, or remove that map."""

        def steps(reading: SceneReading) -> Steps[None]:
            if visible:
                yield from self._case(volume).followUp.showNewDisease()
            else:
                reading.nodes.remove(roles.NEW_DISEASE)

        return self._run(volume, steps, onDone)

    def isNewDiseaseVisible(self, volume: Any) -> bool:
        """Whether there is a `newDiseaseSegmentation`."""
        return self.newDiseaseSegmentation(volume) is not None

    def newDiseaseSegmentation(self, volume: Any) -> Any:
        """The node of that map, or None. Its segment IDs are "new_" and a pattern's key. Editing it changes nothing."""
        return self._reading(volume).nodes.get(roles.NEW_DISEASE)

    def showSideBySide(self, volume: Any, shown: bool = True) -> None:
        """Show the CT on the left and its prior on the right, or go back to the layout from before."""
        workspace = self.workspace
        if shown:
            prior, _comparison = self._case(volume).followUp.require()
            with workspace.linkedViews.unlinked():
                leading = workspace.sideBySide.show(volume, prior.ct.volume)
            if leading:
                workspace.linkedViews.align(leading)
        elif self.isSideBySide(volume):
            for each in (volume, self.prior(volume)):
                self._reading(each).nodes.remove(roles.PLACE)
            with workspace.linkedViews.unlinked():
                workspace.sideBySide.hide(volume)

    def isSideBySide(self, volume: Any) -> bool:
        """Whether the views are as `showSideBySide` sets them."""
        return self.workspace.sideBySide.isShown(volume, self.prior(volume))

    def matchingPoint(self, volume: Any, ras: Sequence[float]) -> tuple[float, ...]:
        """The world (R, A, S) in the prior of a point of this CT. Of a prior's point, that in the later CT."""
        links = self.workspace.linksOf(volume)
        if not links:
            self._case(volume).followUp.require()
        return tuple(links[0].across(ras).tolist())

    def _priorNode(self, prior: Any, series: int | None, results: PathLike | None) -> Steps[Any]:
        folder = Path(results).absolute() if results else None
        if isinstance(prior, database.DatabaseSeries):
            if not folder and series is None and (loaded := self._loadedAlready(prior)):
                return loaded
            volume = addVolume((yield from self._read(prior.files, series)), _("Prior {date}").format(date=prior.date))
        elif isinstance(prior, str | Path):
            volume = yield from self._loadPath(prior, series)
        else:
            if folder:
                yield self._reading(prior).start(self._loadResults(self._reading(prior), folder))
            return prior
        return (yield from self._withResults(volume, folder)) if folder else volume

    def _loadedAlready(self, series: database.DatabaseSeries) -> Any:
        """So that its reading, with the corrections, is the one that is compared."""
        for volume in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"):
            if mayBeFromDicom(volume) and self._reading(volume).ct.origin.isOf(series):
                return volume
        return None

    def _mend(self, reading: SceneReading, name: str | None, priorName: str | None, lasting: bool) -> Steps[None]:
        followUp = self._case(reading.ct.volume).followUp
        prior, _comparison = followUp.require()
        yield followUp.mend(Mend(_followedId(reading, name), _followedId(prior, priorName)), lasting)

    def _change(self, volume: Any, index: int) -> tuple[SceneReading, NoduleChange]:
        prior, comparison = self._case(volume).followUp.require()
        rows = comparison.nodule_changes(studyOf(self._reading(volume)))
        if not 0 <= index < len(rows):
            raise LungTextureError(_("The comparison has no nodule in row {row}.").format(row=index))
        return prior, rows[index]


@contextmanager
def _asking(prior: Any) -> Iterator[None]:
    try:
        yield
    except DaysNeededError as error:
        raise DaysNeeded(str(error), prior) from error
    except WordNeededError as error:
        raise WordNeeded(str(error), prior) from error


def _noduleAt(reading: SceneReading, lps: np.ndarray) -> Steps[str]:
    """Its name. The reader has seen one there, whatever the model sees."""
    nodule = yield from reading.nodules.add(lps)
    if nodule.findings.status == REJECTED:
        reading.nodules.setStatus(nodule.name, ACCEPTED)
    if not nodule.findings.is_nodule:
        yield from reading.nodules.override(nodule.name, {"forced": True})
    return nodule.name


def _followedId(reading: SceneReading, name: str | None) -> str | None:
    if not name:
        return None
    ids = {known: result.findings.id for known, result in studyOf(reading).followed()}
    if name not in ids:
        raise LungTextureError(_("{name} is neither a finding nor an unread proposal.").format(name=name))
    return ids[name]
