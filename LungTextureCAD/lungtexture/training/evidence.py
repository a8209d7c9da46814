"""Which model may be scored on a patient, and when a score counts as a check on real scans."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lungtexture.case_table import is_saved_reading
from lungtexture.engine import Engine
from lungtexture.models.manifest import REAL, Manifest, read_manifest
from lungtexture.models.runtime import save_manifest
from lungtexture.training.metrics import dice, overlap
from lungtexture.training.provenance import patient_of

log = logging.getLogger(__name__)
FEWEST_PATIENTS = 10
LOWEST_F_SCORE = 0.5
UNKNOWN_PATIENTS = (
    "%s does not list all the patients that it trained on. If these are among them, its figures flatter it."
)


class ScoredModels:
    """Models, each of which reads only patients that it was not trained on."""

    def __init__(self, paths: Sequence[Path], task: str, load: Callable[[Path], Engine]) -> None:
        self.manifests = [read_manifest(path, task) for path in paths]
        self.engines = [load(path) for path in paths]
        self._seen = [_barred_patients(manifest) for manifest in self.manifests]
        self.outlines_were_seen = False
        for path, manifest in zip(paths, self.manifests, strict=True):
            if not manifest.knows_its_patients:
                log.warning(UNKNOWN_PATIENTS, path.name)

    @property
    def surely_held_out(self) -> bool:
        return all(manifest.knows_its_patients for manifest in self.manifests)

    def not_trained_on(self, patient: str, fold: int | None = None) -> Engine | None:
        """The first such model. One from release 0.1.0 may know only the fold that it held out."""
        for engine, manifest, seen in zip(self.engines, self.manifests, self._seen, strict=True):
            if patient_of(patient) not in seen and manifest.accuracy.get("held_out_fold", fold) == fold:
                self.outlines_were_seen |= patient_of(patient) in manifest.outline_only_patients
                return engine
        log.info("%s is left out: every model was trained on this patient", patient)
        return None


def _barred_patients(manifest: Manifest) -> set[str]:
    return set(map(patient_of, {*manifest.training_patients} - {*manifest.outline_only_patients}))


@dataclass(frozen=True)
class Answer:
    """The class of one slice, patch or nodule: by the reference, and as a model gave it."""

    case: str
    patient: str
    true: str
    given: str


@dataclass(frozen=True, eq=False)
class Agreement:
    """How well a model found one class in one case. `sums` is their `overlap`; `shown`, that the reference has it."""

    case: str
    patient: str
    key: str
    shown: bool
    sums: np.ndarray


def checked_classes(answers: Sequence[Answer], outlines: Sequence[Agreement] = ()) -> set[str]:
    """The classes that independent labels or outlines show in enough patients, and that the model found well."""
    labels = []
    for answer in answers:
        for key in {answer.true, answer.given}:
            sums = overlap(np.array(answer.given == key), np.array(answer.true == key))
            labels.append(Agreement(answer.case, answer.patient, key, answer.true == key, sums))
    return _well_found(labels) | _well_found(outlines)


def _well_found(agreements: Sequence[Agreement]) -> set[str]:
    independent = [each for each in agreements if not is_saved_reading(each.case)]
    found = set()
    for key in {each.key for each in independent}:
        own = [each for each in independent if each.key == key]
        patients = {each.patient for each in own if each.shown}
        score = dice(np.sum([each.sums for each in own], 0)) or 0
        if len(patients) >= FEWEST_PATIENTS and score >= LOWEST_F_SCORE:
            found.add(key)
    return found


def record(
    model: Path,
    figures: dict[str, Any],
    answers: Sequence[Answer],
    scored: ScoredModels,
    outlines: Sequence[Agreement] = (),
) -> None:
    """Write figures into a model's manifest, and mark the classes that they check on real scans."""
    manifest = read_manifest(model, scored.manifests[0].task)
    checked = checked_classes(answers, outlines) if scored.surely_held_out else set()
    classes = {key: REAL if key in checked else evidence for key, evidence in manifest.classes.items()}
    save_manifest(replace(manifest, classes=classes, accuracy=manifest.accuracy | figures), model)
    if unchecked := [key for key, evidence in classes.items() if evidence != REAL]:
        print(
            f"Not marked as checked on real scans: {', '.join(unchecked)}. That takes labels that did not begin as a "
            f"model's answers, in {FEWEST_PATIENTS} patients, and an F-score of {LOWEST_F_SCORE}."
        )
