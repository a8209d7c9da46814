"""What `lungtexture evaluate search` does: figures by LUNA16's rules, with pasted nodules kept apart from real ones."""

import logging
from argparse import Namespace
from collections.abc import Sequence

import numpy as np

from lungtexture.engine import Engine
from lungtexture.errors import LungTextureError
from lungtexture.models.manifest import read_manifest
from lungtexture.models.tasks import SEARCH_TASK
from lungtexture.nodules.classes import NO_NODULE
from lungtexture.nodules.search.settings import NODULE
from lungtexture.training import evidence
from lungtexture.training.evidence import Answer, ScoredModels
from lungtexture.training.metrics import DECIMALS, Figure, Figures, estimate
from lungtexture.training.nodules.cases import BACKGROUND
from lungtexture.training.nodules.sources import Inputs, read_cases
from lungtexture.training.provenance import patient_of
from lungtexture.training.search import froc
from lungtexture.training.search.sources import read_marks, read_series
from lungtexture.training.search.trials import NoduleTrial, SeriesTrial, try_cubes, try_pasted, try_series, try_slices

LARGE_MM, ACTIONABLE_MM = 15, 6
Rows = dict[str, Figure]


def evaluate_search(arguments: Namespace) -> None:
    if arguments.record:
        read_manifest(arguments.record, SEARCH_TASK.key)
    evidence.log.setLevel(logging.WARNING)  # Most patients of the cases are left out, and need no line each.
    models = ScoredModels(arguments.model, SEARCH_TASK.key, lambda path: Engine(arguments.device, search_model=path))
    marks = read_marks(arguments.findings)
    tried = {}
    for name in dict.fromkeys([*marks, *arguments.diffuse]):
        if engine := models.not_trained_on(name):
            tried[name] = try_series(name, read_series(name, arguments.data), marks.get(name, ()), engine)
        else:
            print(f"{name} is left out: every model was trained on this patient.")
    series = [trial for name, trial in tried.items() if name not in arguments.diffuse]
    diffuse = [tried[name] for name in arguments.diffuse if name in tried]
    cases = [case for case in read_cases(Inputs(arguments.data)) if case.kind != BACKGROUND]
    hosts = [trial for trial in series if trial.complete]
    groups = {
        "real, in whole scans": series_figures(series),
        "real, sensitivity by false proposals a scan": froc_figures(series),
        "real, in cubes": nodule_figures(list(try_cubes(cases, models))),
        "real, in a few whole slices": nodule_figures(list(try_slices(arguments.data, cases, models))),
        "pasted into whole scans": nodule_figures(list(try_pasted(hosts, cases, models))),
    }
    groups = {title: rows for title, rows in groups.items() if rows}
    if not (groups or diffuse):
        raise LungTextureError("Nothing could be scored. Give data of patients that a model was not trained on.")
    for title, rows in groups.items():
        print(f"\n| {title} | value (95 % interval) |\n| --- | --- |")
        print("\n".join(f"| {name} | {figure} |" for name, figure in rows.items()))
    _print_scans([*series, *diffuse])
    if hosts:
        _print_curve(series)
    if arguments.record:
        values: Figures = {
            title: {name: round(figure.value, DECIMALS) for name, figure in rows.items()}
            for title, rows in groups.items()
        }
        values["real, false proposals in diffuse disease"] = {trial.name: trial.false_count for trial in diffuse}
        evidence.record(arguments.record, values, _answers(series), models)


def series_figures(trials: Sequence[SeriesTrial]) -> Rows:
    """At each model's own threshold. Only a scan in which every nodule is marked tells what is false."""
    nodules = [
        (mark.diameter_mm, score >= trial.threshold)
        for trial in trials
        for mark, score in zip(trial.outcome.nodules, trial.outcome.found, strict=True)
    ]
    rows = {}
    for name, least_mm in (("nodules and lesions found", 0), (f"found, of {LARGE_MM} mm or more", LARGE_MM)):
        if found := [hit for diameter_mm, hit in nodules if diameter_mm >= least_mm]:
            rows[name] = froc.share(found)
    if complete := [trial for trial in trials if trial.complete]:
        patients = [patient_of(trial.name) for trial in complete]
        rows["false proposals a scan"] = estimate(np.mean, patients, [trial.false_count for trial in complete])
    return rows


def froc_figures(trials: Sequence[SeriesTrial]) -> Rows:
    found, false, scans = _scores(trials)
    if not (found and scans):
        return {}
    thresholds = {rate: froc.threshold_at(rate, false, scans) for rate in froc.FALSE_RATES}
    return {f"{rate:g}": froc.share([score > least for score in found]) for rate, least in thresholds.items()}


def nodule_figures(trials: Sequence[NoduleTrial]) -> Rows:
    kinds = {
        "found": trials,
        "solid": [trial for trial in trials if trial.solid],
        "subsolid": [trial for trial in trials if trial.solid is False],
        f"of {ACTIONABLE_MM} mm or more": [trial for trial in trials if trial.diameter_mm >= ACTIONABLE_MM],
        f"of {LARGE_MM} mm or more": [trial for trial in trials if trial.diameter_mm >= LARGE_MM],
    }
    rows = {name: froc.share([trial.found for trial in some]) for name, some in kinds.items() if some}
    if alone := [trial for trial in trials if trial.others is not None]:
        patients = [trial.patient for trial in alone]
        rows["other proposals an image"] = estimate(np.mean, patients, [trial.others for trial in alone])
    return rows


def _scores(trials: Sequence[SeriesTrial]) -> tuple[list[float], list[float], int]:
    complete = [trial for trial in trials if trial.complete]
    found = [score for trial in trials for score in trial.outcome.found]
    return found, [score for trial in complete for score in trial.outcome.false], len(complete)


def _print_scans(trials: Sequence[SeriesTrial]) -> None:
    if trials:
        print("\n| scan | each nodule's mm and score | other proposals |\n| --- | --- | --- |")
    for trial in trials:
        pairs = zip(trial.outcome.nodules, trial.outcome.found, strict=True)
        nodules = "; ".join(f"{mark.diameter_mm:.0f}: {score:.2f}" for mark, score in pairs)
        print(f"| {trial.name} | {nodules} | {trial.false_count} |")


def _print_curve(trials: Sequence[SeriesTrial]) -> None:
    print("\n| FROC: threshold | false proposals a scan | sensitivity |\n| --- | --- | --- |")
    for threshold, false_rate, sensitivity in froc.curve(*_scores(trials)):
        print(f"| {threshold:.3f} | {false_rate:.2f} | {sensitivity:.3f} |")


def _answers(trials: Sequence[SeriesTrial]) -> list[Answer]:
    answers = []
    for trial in trials:
        patient = patient_of(trial.name)
        for score in trial.outcome.found:
            answers.append(Answer(trial.name, patient, NODULE, NODULE if score >= trial.threshold else NO_NODULE))
        if trial.complete:
            answers += [Answer(trial.name, patient, NO_NODULE, NODULE)] * trial.false_count
    return answers
