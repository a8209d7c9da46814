"""A reading as the engine takes it, and a saved one put back into the scene."""

import re

import numpy as np
from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from lungtexture.follow_up.study import Study
from lungtexture.nodules.identity import with_repeats_marked
from lungtexture.nodules.result import PROPOSED, REJECTED, NoduleResult
from lungtexture.patterns.result import PatternResult
from lungtexture.scan.scan import Scan, ScanOrigin
from LungTextureCADLib.blocks import NO_VOXELS, Runs
from LungTextureCADLib.jobs import Steps
from LungTextureCADLib.scene.origin import OriginRecord
from LungTextureCADLib.scene.reading import SceneReading
from LungTextureCADLib.scene.volumes import Frame
from LungTextureCADLib.state import SceneState


def stateOf(reading: SceneReading, frame: Frame, dicomFiles: tuple[str, ...] = ()) -> SceneState:
    """Without its comparison. A proposal that was rejected is one of the reader's points."""
    nodules = [nodule for nodule in reading.nodules.all if not nodule.outdated]
    rejected = reading.proposals.rejected
    return SceneState(
        maps=reading.patterns.maps(frame),
        nodules=[*reading.nodules.results(frame), *(proposal.result(frame) for proposal in rejected)],
        noduleNames=[nodule.name for nodule in nodules] + [proposal.name for proposal in rejected],
        guideline=reading.guideline,
        origin=originOf(reading, dicomFiles),
        dicomToScan=dicomToScan(reading),
        marks=reading.record.marks,
        search=reading.proposals.result(frame),
        notes=reading.record.notes,
    )


def originOf(reading: SceneReading, dicomFiles: tuple[str, ...] = ()) -> ScanOrigin:
    stored = reading.ct.origin.stored or OriginRecord()
    # A CT from DICOM is named after its folder, which is often the patient's name. Its identifiers say enough.
    title = "" if stored.identifiers and stored.identifiers.patient_id else reading.ct.volume.GetName()
    return ScanOrigin(title, dicomFiles, stored.identifiers, stored.images)


def dicomToScan(reading: SceneReading) -> np.ndarray:
    matrix = reading.ct.parentMatrix()
    return np.eye(4) if matrix is None else matrix


def headerOf(reading: SceneReading) -> Scan:
    """What is known of the CT, without its voxels."""
    return Scan(NO_VOXELS, np.eye(4), (reading.ct.origin.stored or OriginRecord()).info, originOf(reading))


def studyOf(reading: SceneReading) -> Study:
    """With findings and figures but no voxels, which is enough for all that a comparison puts in words."""
    figures = reading.patterns.figures
    nodules = [nodule for nodule in reading.nodules.all if not nodule.outdated]
    unread = reading.proposals.unread
    results = with_repeats_marked(NoduleResult(nodule.findings) for nodule in nodules)
    return Study(
        headerOf(reading),
        PatternResult(NO_VOXELS, NO_VOXELS, figures) if figures else None,
        [*results, *(NoduleResult(proposal.findings) for proposal in unread)],
        [nodule.name for nodule in nodules] + [proposal.name for proposal in unread],
    )


def requireBlank(reading: SceneReading) -> None:
    if reading.nodes.exists:
        raise LungTextureError(_("This CT has results already. Load it again to open the saved ones beside them."))


def restore(reading: SceneReading, frame: Frame, state: SceneState) -> Steps[None]:
    """`state` has its maps as runs."""
    reading.ct.requireUnchanged(frame)
    requireBlank(reading)
    if maps := state.maps:
        assert isinstance(maps.patterns, Runs)
        reading.patterns.show(frame, maps.patterns, maps.modelLungs, maps.figures)
        if isinstance(maps.lobes, Runs):
            reading.patterns.showLobes(frame, maps.lobes, maps.figures, reading.patterns.revision)
    named = list(zip(state.noduleNames, state.nodules, strict=True))
    if state.search:
        reading.proposals.take(state.search, [result for _name, result in named if _isRejectedProposal(result)])
        named = [(name, result) for name, result in named if not _isRejectedProposal(result)]
    for name, result in sorted(named, key=lambda pair: _numberIn(pair[0]) is None):
        taken = {nodule.number for nodule in reading.nodules.all}
        reading.nodules.take(frame, result, None if _numberIn(name) in taken else _numberIn(name))
    guideline = state.guideline if state.guideline.guideline else reading.guideline
    reading.amend(guideline=guideline, marks=state.marks, notes=state.notes)
    reading.showMarks()
    yield reading.settle()


def _isRejectedProposal(result: NoduleResult) -> bool:
    return (result.findings.origin, result.findings.status) == (PROPOSED, REJECTED)


def _numberIn(name: str) -> int | None:
    match = re.fullmatch(r"N([1-9]\d{0,5})", name)
    return int(match[1]) if match else None
