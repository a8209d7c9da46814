"""The worker's part of a comparison. Slicer imports this too, so the registration is imported on use."""

from dataclasses import replace

import numpy as np

from lungtexture.export.change_pictures import change_pictures
from lungtexture.follow_up.changes import NoduleChange
from lungtexture.follow_up.study import Study
from lungtexture.patterns.result import PatternResult
from lungtexture.scan.scan import Scan
from LungTextureCADLib.blocks import NO_VOXELS, Runs
from LungTextureCADLib.state import Matched, SceneState
from LungTextureCADLib.worker.heap import releaseFreePages
from LungTextureCADLib.worker.orders import Call, HeldScan, Thread, service
from LungTextureCADLib.worker.readings import cleaned, readingOf


@service(Thread.MODELS)
def compare(
    call: Call, ct: HeldScan, prior: HeldScan, state: SceneState, priorState: SceneState, days: int, confirmed: bool
) -> Matched:
    from lungtexture.follow_up import analysis

    releaseFreePages()
    studies = _forMatching(ct, state), _forMatching(prior, priorState)
    engine = call.engine()
    found = analysis.compare(*studies, engine.read_nodule, max(days, 0), confirmed, call.progress, engine.analyze)
    comparison = found.comparison
    return Matched(comparison.registration, comparison.matches, found.carried, comparison.alike_points)


@service(Thread.MODELS)
def rematch(call: Call, ct: HeldScan, prior: HeldScan | None, state: SceneState) -> Matched:
    from lungtexture.follow_up import analysis

    assert prior and state.comparison, "The state must have a comparison"
    comparison = state.comparison.withPrior(_forMatching(prior, state.comparison.prior))
    found = analysis.rematch(_forMatching(ct, state), comparison, call.engine().read_nodule)
    return Matched(found.comparison.registration, found.comparison.matches, found.carried)


@service(Thread.OTHER)
def newDisease(call: Call, ct: HeldScan, prior: HeldScan | None, state: SceneState) -> Runs:
    labels = readingOf(ct, state, prior).new_disease
    assert labels is not None, "The state must have a comparison"
    return Runs.of(labels)


@service(Thread.OTHER)
def pictures(call: Call, rawPrior: Scan, raw: Scan, row: NoduleChange) -> tuple[np.ndarray, np.ndarray]:
    return change_pictures(cleaned(rawPrior), cleaned(raw), row)


def _forMatching(ct: HeldScan, state: SceneState) -> Study:
    """Of the maps only the lungs matter here, so the others are neither counted again nor kept."""
    reading = readingOf(ct, state)
    lungs = reading.mapped and PatternResult(NO_VOXELS, reading.mapped.lungs, reading.mapped.figures)
    return replace(replace(reading, mapped=None).study, patterns=lungs)
