"""Sweeps of the limits in `lungtexture.nodules.search`, one at a time, on what no reported figure rests on.

    python Testing/search_limits.py DATA... --scans LIDC-IDRI-0002 QIN-LSC-0009 --findings CSV... [--model MODEL.pt]

The scans are those that set the threshold. Into them go the nodules that one or two readers outlined, of patients that
the model was not trained on. No place is read as a click.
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
from lungtexture.training.search.lesions import diameter_of
from lungtexture.training.search.planting import plant
from lungtexture.training.search.sources import read_marks, read_series
from lungtexture.training.search.stock import is_solid, is_sure
from sweeps import note, report, sweep

LIMITS = {
    (passes, "MOST_CANDIDATES"): ((88, 24, 8), passes.MOST_CANDIDATES, (400, 80, 20)),
    (passes, "LEAST_LOGIT"): (-2, -6),
    (passes, "LUNG_MARGIN_MM"): (3, 9),
    (passes, "_LEAST_APART_MM"): (2, 6),
    (passes, "_VOXELS_IN_NODULE"): (10, 14),
    (passes, "_CLOSER_FROM_LOGIT"): (-3, 0, 99),
}
FINDER_SHARES = (0, 0.15, 0.3, 0.45)
SLICE_STEPS_MM, FLOORS_MM, SURE_SCORES = (2.5, 5, 6.25, 7.5, 10), (6, 8, 10, 12), (0.7, 0.8, 0.9, 0.95)
PASTED_AT_ONCE, LARGE_MM = 30, 10
RNG = np.random.default_rng(0)


def proposed(host, model, settings):
    found = passes.find_candidates(
        host.pyramid, host.lungs, model, settings, passes.MOST_CANDIDATES, passes.LEAST_LOGIT
    )
    judged = passes.best_of_each(passes.judged(found, host.pyramid, model, settings))
    likely = [one for one in judged if one.score >= settings.threshold]
    return [one for one in likely if host.marked.clear(one.place[None], 0)[0]]


def measures(host, planted, model, settings):
    """Counts a scan, since a mean of shares would weigh the nodules unequally."""
    places = np.reshape([one.place for one in proposed(host, model, settings)], (-1, 3))
    if not planted:
        return {"false": len(places)}
    missed = [one for one in planted if (np.linalg.norm(places - one.place, axis=1) > one.diameter_mm / 2).all()]
    return {
        "missed, solid": sum(is_solid(one.case) for one in missed),
        "missed, subsolid": sum(not is_solid(one.case) for one in missed),
        "missed, large": sum(one.diameter_mm > LARGE_MM for one in missed),
    }


def on_host(host, planted, model, settings):
    measure = partial(measures, host, planted, model)
    sweep(LIMITS, partial(measure, settings))
    for share in FINDER_SHARES:
        note("finder_share", share, measure(replace(settings, finder_share=share)))


def on_spaced_slices(host, model, settings):
    own = host.pyramid.own
    slices = own.axes[0]
    for step_mm in SLICE_STEPS_MM:
        stride = round(step_mm / slices.step_mm)
        values = own.values[stride // 2 :: stride]
        spaced = Volume(values, (replace(slices, step_mm=stride * slices.step_mm, count=len(values)), *own.axes[1:]))
        false = proposed(replace(host, pyramid=Pyramid.of(spaced, settings)), model, settings)
        note("thin slices, mm apart", step_mm, {"false": len(false)})
        if step_mm > SLICE_STEPS_MM[1]:
            for floor_mm in FLOORS_MM:
                note("spaced, from mm", floor_mm, {"false": sum(one.diameter_mm >= floor_mm for one in false)})
            for score in SURE_SCORES:
                note("spaced, from score", score, {"false": sum(one.score >= score for one in false)})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--scans", nargs="+", required=True)
    parser.add_argument("--findings", type=Path, nargs="+", required=True)
    parser.add_argument("--model", type=Path, default=bundled_model("search"))
    arguments = parser.parse_args()
    model = load_model(arguments.model, "search", choose_device("cpu"))
    settings = search_settings(model.manifest)
    marks = read_marks(arguments.findings)
    cases = [case for case in read_cases(Inputs(arguments.data)) if case.kind == NODULE and not is_sure(case)]
    cases = [case for case in cases if case.patient not in model.manifest.training_patients]
    cases = [case for case in cases if len(case.scores) > 1 or not is_solid(case) or diameter_of(case) > LARGE_MM]
    for number, name in enumerate(arguments.scans):
        host = host_of(read_series(name, arguments.data), marks.get(name, ()), settings, RNG)
        for variant in variants(host, settings, RNG):
            if not variant.diseased:
                on_host(variant, [], model, settings)
        if host.slice_mm <= THIN_MM:
            on_spaced_slices(host, model, settings)
        waiting = deque(cases[number :: len(arguments.scans)])
        while waiting:
            own = replace(host.pyramid.own, values=host.pyramid.own.values.copy())
            planted = plant(own, host, waiting, PASTED_AT_ONCE, RNG)
            on_host(replace(host, pyramid=Pyramid.of(own, settings)), planted, model, settings)
    report()


if __name__ == "__main__":
    main()
