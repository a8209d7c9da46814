"""Searching scans through `Engine`, as a reading does, and noting what was found."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lungtexture.engine import Engine
from lungtexture.models.tasks import SEARCH_TASK
from lungtexture.nodules.cube import HU_WINDOW
from lungtexture.nodules.search.settings import SearchSettings, search_settings
from lungtexture.nodules.search.volumes import Volume, to_world
from lungtexture.scan.acquired import interpolated
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.reading import read_scan
from lungtexture.scan.scan import Scan
from lungtexture.training.evidence import ScoredModels
from lungtexture.training.nodules.cases import NODULE, NoduleCase
from lungtexture.training.provenance import patient_of
from lungtexture.training.search.froc import MISSED, Outcome, outcome
from lungtexture.training.search.hosts import host_of
from lungtexture.training.search.lesions import diameter_of
from lungtexture.training.search.planting import plant, queues_for
from lungtexture.training.search.sources import LESION, Mark, marked_images
from lungtexture.training.search.stock import is_solid, is_sure

log = logging.getLogger(__name__)
LOWEST_SCORE = 0.1
"""The FROC curve runs down to it, or to the end of a full list."""
_PASTED_AT_ONCE = 12
_LUNG_BELOW_HU = -500


@dataclass(frozen=True, eq=False)
class SeriesTrial:
    """A whole scan, searched down to LOWEST_SCORE. `threshold` is that of the model that searched it."""

    name: str
    engine: Engine
    scan: Scan
    lungs: np.ndarray
    marks: Sequence[Mark]
    outcome: Outcome
    threshold: float

    @property
    def complete(self) -> bool:
        """Whether every nodule is marked, so that any other proposal is false."""
        return all(mark.role != LESION for mark in self.marks)

    @property
    def false_count(self) -> int:
        return sum(score >= self.threshold for score in self.outcome.false)


@dataclass(frozen=True)
class NoduleTrial:
    """One nodule of three or more readers. `solid` is None where its type is not known.

    `others` counts the other proposals, where the nodule had an image to itself.
    """

    patient: str
    diameter_mm: float
    solid: bool | None
    found: bool
    others: int | None = None


def try_series(name: str, scan: Scan, marks: Sequence[Mark], engine: Engine) -> SeriesTrial:
    log.info("Searching %s", name)
    lungs = engine.analyze(scan).lungs
    threshold = search_settings(engine.model(SEARCH_TASK).manifest).threshold
    found = _outcome(engine, scan, lungs, marks, min(LOWEST_SCORE, threshold))
    return SeriesTrial(name, engine, scan, lungs, marks, found, threshold)


def try_pasted(
    hosts: Sequence[SeriesTrial], cases: Sequence[NoduleCase], models: ScoredModels
) -> Iterator[NoduleTrial]:
    """Stacks in whole scans that the same model has not seen either. The lungs are those of the scan without them."""
    rng = np.random.default_rng(0)
    engines = {patient: models.not_trained_on(patient) for patient in {case.patient for case in cases}}
    for engine in models.engines:
        own = [trial for trial in hosts if trial.engine is engine]
        if not own:
            continue
        slices_mm = [float(axial_view(trial.scan).scan.spacing[2]) for trial in own]
        queues = queues_for(slices_mm, (case for case in cases if engines[case.patient] is engine), rng)
        for trial, waiting in zip(own, queues, strict=True):
            log.info("Pasting %d nodules into %s", len(waiting), trial.name)
            view = axial_view(trial.scan)
            lungs = view.project(trial.lungs)
            host = host_of(trial.scan, trial.marks, SearchSettings(), rng)
            while waiting:
                scan = replace(view.scan, voxels=interpolated(view.scan).voxels.clip(HU_WINDOW[0]))
                planted = plant(Volume.spaced(scan.voxels, scan.spacing[::-1]), host, waiting, _PASTED_AT_ONCE, rng)
                marks = [Mark(tuple(to_world(scan, one.place)), one.diameter_mm) for one in planted]
                for one, score in zip(planted, _outcome(engine, scan, lungs, marks).found, strict=True):
                    yield NoduleTrial(one.case.patient, one.diameter_mm, is_solid(one.case), score > MISSED)


def try_cubes(cases: Iterable[NoduleCase], models: ScoredModels) -> Iterator[NoduleTrial]:
    """Nodules in their own surroundings, where a case has the slices above and below. All its air counts as lung."""
    for case in cases:
        if is_sure(case) and case.whole and (engine := models.not_trained_on(case.patient)):
            middle = case.scan.to_world(np.argwhere(case.outline).mean(axis=0)[::-1])
            mark = Mark(tuple(middle), diameter_of(case))
            scored = _outcome(engine, case.scan, case.scan.voxels < _LUNG_BELOW_HU, [mark])
            yield _alone(case.patient, is_solid(case), scored)


def try_slices(data: Sequence[Path], cases: Sequence[NoduleCase], models: ScoredModels) -> Iterator[NoduleTrial]:
    """A few whole slices through each nodule. Its type is that of the patient's sure case of the nearest size."""
    for patient, image, mark in marked_images(data, rejected=False):
        if engine := models.not_trained_on(patient):
            scan = read_scan(image)
            scored = _outcome(engine, scan, engine.analyze(scan).lungs, [mark])
            own = [case for case in cases if case.patient == patient_of(patient) and case.kind == NODULE]
            sizes = {case: abs(diameter_of(case) - mark.diameter_mm) for case in own if is_sure(case)}
            solid = is_solid(min(sizes, key=sizes.__getitem__)) if sizes else None
            yield _alone(patient, solid, scored)


def _alone(patient: str, solid: bool | None, scored: Outcome) -> NoduleTrial:
    return NoduleTrial(patient, scored.nodules[0].diameter_mm, solid, scored.found[0] > MISSED, len(scored.false))


def _outcome(
    engine: Engine, scan: Scan, lungs: np.ndarray, marks: Sequence[Mark], threshold: float | None = None
) -> Outcome:
    proposals = engine.search(scan, lungs, threshold=threshold).proposals
    return outcome([(one.findings.point, one.findings.score or MISSED) for one in proposals], marks)
