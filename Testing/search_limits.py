"""Sweeps of the limits in `lungtexture.nodules.search`, one at a time, on patients that no reported figure rests on.

    python Testing/search_limits.py DATA... --scans SERIES... --findings CSV... --leave-out CSV... [--model MODEL.pt]

The scans and both lists of tables are those of the model's last training command, the scans being its tuning scans.
Into them go the nodules of patients that the model was not trained on, and that are not scored, since none of their
nodules has three readers. No place is read as a click.
"""

import argparse
from collections import deque
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from lungtexture.models.manifest import bundled_model
from lungtexture.models.runtime import choose_device, load_model
from lungtexture.nodules.search import passes
from lungtexture.nodules.search.settings import search_settings
from lungtexture.nodules.search.volumes import Pyramid, Volume
from lungtexture.training.nodules.cases import NODULE
from lungtexture.training.nodules.sources import Inputs, read_cases
from lungtexture.training.search.hosts import THIN_MM, host_of, variants
from lungtexture.training.search.planting import plant
from lungtexture.training.search.sources import patients_in, read_marks, read_series
from lungtexture.training.search.stock import is_sure
from sweeps import note, report, sweep

LIMITS = {
    (passes, "MOST_CANDIDATES"): ((72, 16, 4), passes.MOST_CANDIDATES, (400, 80, 20)),
    (passes, "LEAST_LOGIT"): (-1,),
    (passes, "LUNG_MARGIN_MM"): (3, 9),
    (passes, "_LEAST_APART_MM"): (2, 6),
    (passes, "_VOXELS_IN_NODULE"): (10, 14),
    (passes, "_CLOSER_FROM_LOGIT"): (-2.5, -1, 0, 99),
}
FINDER_SHARES = (0, 0.15, 0.45)
SLICE_STEPS_MM, FLOORS_MM, SURE_SCORES = (2.5, 5, 6.25, 7.5, 10), (6, 8, 10, 12), (0.8, 0.85, 0.9, 0.93, 0.95, 0.97)
SINGLE_SLICES, PASTED_AT_ONCE = 12, 30
RNG = np.random.default_rng(0)


def proposed(host, model, settings):
    found = passes.find_candidates(
        host.pyramid, host.lungs, model, settings, passes.MOST_CANDIDATES, passes.LEAST_LOGIT
    )
    judged = passes.best_of_each(passes.judged(found, host.pyramid, model, settings))
    return [one for one in judged if one.score >= settings.threshold]


def unmarked(host, candidates):
    return [one for one in candidates if host.marked.clear(one.place[None], 0)[0]]


def best_score(candidates, place, diameter_mm):
    return max((one.score for one in candidates if np.linalg.norm(one.place - place) <= diameter_mm / 2), default=0)


def own_lesions(host):
    marked = host.marked
    return list(zip(marked.places[marked.counts], marked.diameters_mm[marked.counts], strict=True))


def measures(host, planted, model, settings):
    """Counts a scan, since a mean of shares would weigh the nodules unequally."""
    likely = proposed(host, model, settings)
    if planted:
        return {"missed, pasted": sum(not best_score(likely, one.place, one.diameter_mm) for one in planted)}
    missed = sum(not best_score(likely, *lesion) for lesion in own_lesions(host))
    return {"false": len(unmarked(host, likely)), "missed, own": missed}


def on_host(host, planted, model, settings):
    measure = partial(measures, host, planted, model)
    sweep(LIMITS, partial(measure, settings))
    for share in FINDER_SHARES:
        note("finder_share", share, measure(replace(settings, finder_share=share)))


def note_sure_scores(title, measure, scores):
    for least in SURE_SCORES:
        note(f"{title}, from score", least, {measure: sum(score >= least for score in scores)})


def on_few_slices(title, host, volume, model, settings):
    false = unmarked(host, proposed(replace(host, pyramid=Pyramid.of(volume, settings)), model, settings))
    for floor_mm in FLOORS_MM:
        note(f"{title}, from mm", floor_mm, {"false": sum(one.diameter_mm >= floor_mm for one in false)})
    note_sure_scores(title, "false", [one.score for one in false])
    note_sure_scores(title, "false, wide", [one.score for one in false if one.diameter_mm >= FLOORS_MM[2]])


def on_spaced_slices(host, model, settings):
    own = host.pyramid.own
    slices = own.axes[0]
    for step_mm in SLICE_STEPS_MM:
        stride = round(step_mm / slices.step_mm)
        values = own.values[stride // 2 :: stride]
        spaced = Volume(values, (replace(slices, step_mm=stride * slices.step_mm, count=len(values)), *own.axes[1:]))
        on_few_slices(f"slices {step_mm} mm apart", host, spaced, model, settings)


def on_single_slices(host, model, settings):
    own = host.pyramid.own

    def through(place):
        return own.around((place[0], *own.corner[1:]), (place[0], *own.places(own.values.shape)[1:]))

    for site in RNG.choice(host.sites.places, SINGLE_SLICES):
        on_few_slices("one slice", host, through(site), model, settings)
    for place, diameter_mm in own_lesions(host):
        likely = proposed(replace(host, pyramid=Pyramid.of(through(place), settings)), model, settings)
        note_sure_scores("one slice", "found, own", [best_score(likely, place, diameter_mm)])


def unscored_cases(arguments, model):
    cases = [case for case in read_cases(Inputs(arguments.data)) if case.kind == NODULE]
    barred = {case.patient for case in cases if is_sure(case)}
    barred |= {*model.manifest.training_patients, *patients_in(arguments.leave_out)}
    return [case for case in cases if case.patient not in barred]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--scans", nargs="+", required=True)
    parser.add_argument("--findings", type=Path, nargs="+", required=True)
    parser.add_argument("--leave-out", type=Path, nargs="+", required=True)
    parser.add_argument("--model", type=Path, default=bundled_model("search"))
    arguments = parser.parse_args()
    model = load_model(arguments.model, "search", choose_device("cpu"))
    settings = search_settings(model.manifest)
    marks = read_marks(arguments.findings)
    cases = unscored_cases(arguments, model)
    waiting = deque(cases * len(arguments.scans))
    for name in arguments.scans:
        host = host_of(read_series(name, arguments.data), marks.get(name, ()), settings, RNG)
        for variant in variants(host, settings, RNG):
            if variant.diseased:
                false = unmarked(variant, proposed(variant, model, settings))
                note_sure_scores("simulated pneumonia", "false", [one.score for one in false])
            else:
                on_host(variant, [], model, settings)
        if host.slice_mm <= THIN_MM:
            on_spaced_slices(host, model, settings)
        on_single_slices(host, model, settings)
        own = replace(host.pyramid.own, values=host.pyramid.own.values.copy())
        planted = plant(own, host, waiting, PASTED_AT_ONCE, RNG)
        on_host(replace(host, pyramid=Pyramid.of(own, settings)), planted, model, settings)
    report()


if __name__ == "__main__":
    main()
