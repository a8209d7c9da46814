"""Sweeps of the limits in `lungtexture.follow_up`, on simulated repeats of series that no headline figure rests on.

    python Testing/follow_up_limits.py CT... [--nodules series_findings.csv] [--landmarks CT PRIOR POINTS PRIOR_POINTS]

Most nodules lie against the pleura, where the limits matter most. The real landmarks are a headline figure: they show
whether the registration's limits matter, and must not be used to choose them.
"""

import argparse
import math
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from lungtexture import Engine
from lungtexture.follow_up import (
    changes,
    images,
    lattice,
    looking,
    matching,
    new_disease,
    registering,
    rereading,
    sites,
    volumetry,
)
from lungtexture.follow_up.comparison import Comparison
from lungtexture.nodules.course import STABLE, UNCERTAIN
from lungtexture.scan.reading import read_scan
from lungtexture.training.follow_up import evaluate, scores, trials
from sweeps import note, report, sweep, sweep_together

RULES = {
    (looking, "SAME_PLACE_MM"): (2, 5),
    (looking, "_ABSENT_BELOW"): (0.3, 0.4, 0.6),
    (looking, "_PRESENT_FROM"): (0.5, 0.9),
    (looking, "_SURE_PROBABILITY"): (0.7, 0.8, 0.95, 0.99),
    (looking, "_WIDEST_VESSEL_MM"): (4, 6, 9, 12, math.inf),
    (looking, "_LEAST_LIKENESS"): (0.2, 0.6, 0.8),
    (looking, "_SAME_THING_LIKENESS"): (0.5, 0.9),
    (matching, "_SPREAD_RATIO"): (1.5, 2, 4, 6),
    (changes, "PLAIN_FACTOR"): (2, 5),
    (changes, "LEAST_SOLID_GAIN_MM3"): (0, 5, 20, 40),
}
VOLUMES = {
    (volumetry, "_REGION_GAIN"): (1.5, 4),
    (volumetry, "_MOST_BYSTANDERS"): (0.2, 0.8),
    (volumetry, "_EDGE_NOISE_MM"): (0, 0.6),
    (volumetry, "_LEAST_NOISE"): (0.06, 0.2),
}
LESSER_VOLUMES = {
    (volumetry, "_AERATED_BELOW_HU"): (-600, -400),
    (volumetry, "_FEWEST_LUNG_VOXELS"): (100, 400),
    (volumetry, "_CLOSE_MM"): (1.4, 3),
    (volumetry, "_MIDDLE_SHARE"): (0.7, 0.9),
    (volumetry, "_FAINTEST_HAZE"): (0.08, 0.18),
    (volumetry, "_HAZE_PERCENTILE"): (20, 40),
    (volumetry, "_CORE_FROM"): (0.45, 0.6),
    (volumetry, "_CORE_ABOVE_HAZE"): (0.05, 0.15),
    (volumetry, "_CORE_RAMP"): (0.25, 0.45),
}
SITES = {
    (sites, "_SURROUNDINGS_MM"): (7, 12),
    (sites, "_FINEST_MM"): (0.6, 0.9),
    (sites, "_MOST_STEPS_OUT"): (20, 30),
    (sites, "_LEAST_BLUR_MM"): (0.3, 0.8),
    (sites, "_CLEARANCE"): (0.015, 0.06),
    (sites, "_ALIGNING_STEPS"): (4, 9),
    (sites, "_FARTHEST_MM"): (3, 6),
    (sites, "_ALIGNING_POINTS"): (6000, 20_000),
    (sites, "_ALIGNING_WINDOW_HU"): ((-1000, -300), (-1100, 0)),
    (sites, "_OUTLIER_HU"): (60, 160),
    (sites, "_DAMPING"): (0.01, 0.04),
    (sites, "_NOISE_BLUR_MM"): (0.7, 1.4),
    (sites, "_MOST_BLUR_MM2"): (1, 2.2),
    (matching, "_TURNING_REACH_MM"): (5, 12),
}
REGISTRATION = {
    (images, "FINEST_MM"): (1.7, 2.5),
    (images, "_MARGIN_MM"): (12, 24),
    (images, "_WINDOW_HU"): ((-1000, -250), (-1024, 0)),
    (images, "_LOG_OFFSET_HU"): (1100, 1250),
    (images, "RIM_VOXELS"): (1, 2),
    (images, "_RIM_SHARE"): (0.05, 0.2),
    (images, "_BACKGROUND_VOXELS"): (1.1, 2),
    (images, "_CONTRAST_VOXELS"): (1.8, 3.5),
    (images, "_LEAST_CONTRAST"): (0.025, 0.06),
    (lattice, "_MARGIN_MM"): (6, 12),
    (lattice, "_SOLVER_STEPS"): (8, 18),
    (lattice, "_TENSION_REACH_MM"): (40, 90),
    (registering, "_LEAST_OVERLAP"): (0.35, 0.7),
    (registering, "_COARSE_LATTICE_MM"): (13, 22),
    (registering, "_FINE_LATTICE_MM"): (8, 13),
    (registering, "_OUTLINE_STIFFNESS"): (150, 600),
    (registering, "_MIDDLE_STIFFNESS"): (50, 200),
    (registering, "_FINE_STIFFNESS"): (8, 30),
    (registering, "_OUTLINE_STEPS"): (7, 15),
    (registering, "_MIDDLE_STEPS"): (3, 8),
    (registering, "_FINE_STEPS"): (5, 12),
    (registering, "_MOST_POINTS"): (60_000, 150_000),
    (registering, "_NEAR_LUNG"): (0.01, 0.05),
    (registering, "_OUTLIER"): (0.5, 1),
    (registering, "_BLOCK_VOXELS"): (4, 8),
    (registering, "_BLOCK_STRIDE"): (3, 5),
    (registering, "_BLOCK_REACH"): (4, 6),
    (registering, "_BLOCK_STIFFNESS"): (15_000, 60_000),
    (registering, "_BLOCK_TETHERS"): ((0.00015, 0.0005, 0.0015, 0.005), (0.0006, 0.002, 0.006, 0.02)),
    (registering, "_DEEP_IN_LUNG"): (0.8, 0.95),
}
REREADING = {
    (rereading, "_SLICE_STEP_MM"): (10, 22),
    (rereading, "_BREATH_REACH_MM"): (8, 30),
    (rereading, "_AERATED_HU"): ((-750, -450), (-600, -200)),
}
NEW_DISEASE = {(new_disease, "CELL_MM"): (2, 3, 4), (new_disease, "SMALLEST_PATCH_ML"): (0.1, 0.25, 1, 2)}
AT_THE_PLEURA = {
    "_AT_PLEURA_SHARE": 0.6,
    "_AT_PLEURA_RADII": (0.3, 1.1),
    "PAINTED": {"stable": 12, "growing": 14, "gone": 5, "new": 5},
}
SAME_CLICK_MM = 1.5
LANDMARKS = 300


def remembering(function, key):
    """Most limits lead to the same clicks, sites and volumes."""
    known = {}

    def remembered(*arguments, **named):
        found = key(*arguments, **named)
        if found not in known:
            known[found] = function(*arguments, **named), arguments  # Kept, so that no ID in a key is used again.
        return known[found][0]

    return remembered


def clicking(engine):
    known = []

    def read(scan, point, force):
        for earlier, place, forced, result in known:
            if earlier is scan and forced == force and math.dist(place, point) < SAME_CLICK_MM:
                return result
        known.append((scan, point, force, engine.read_nodule(scan, point, force)))
        return known[-1][-1]

    return read


def site_key(one, other, align=True):
    return align, *((id(view.scan), id(view.outline), *view.centre) for view in (one, other))


def on_nodules(engine, trial, comparison):
    current, read = trial.current.study, clicking(engine)

    def calls():
        compared = matching.match_nodules(current, comparison, read, lambda done: None)
        marked = replace(current, nodules=[*current.nodules, *compared.carried], names=())
        rows = SimpleNamespace(nodule_changes=compared.comparison.nodule_changes(marked))
        outcomes = [scores._outcome(truth, rows) for truth in trial.truths]
        errors = [each.volume_change_percent or 0 for each in outcomes if each.truth == STABLE]
        return {
            "uncertain": sum(each.called == UNCERTAIN for each in outcomes),
            "wrong": sum(each.called not in (each.truth, UNCERTAIN) for each in outcomes),
            "unchanged volumes, mean error in %": np.abs(errors).mean(),
        }

    sweep_together("sites", SITES, calls, draws=4)
    site_of = remembering(sites.site_of, site_key)
    with patch.object(looking, "site_of", site_of), patch.object(matching, "site_of", site_of):
        sweep_together("lesser volumes", LESSER_VOLUMES, calls)
        with patch.multiple(
            looking,
            remaining_share=remembering(volumetry.remaining_share, id),
            likeness=remembering(volumetry.likeness, lambda site, where: (id(site), int(where.sum()))),
        ):
            sweep(VOLUMES, calls)
            volumes_at = remembering(volumetry.volumes_at, lambda site, solid: (id(site), solid))
            with patch.object(matching, "volumes_at", volumes_at):
                note("as shipped", "", calls() | {"nodules": len(trial.truths)})
                sweep(RULES, calls)


def on_patterns(engine, trial, comparison):
    current = trial.current.study

    def mapped():
        return {"% mapped as new": 100 * np.mean(comparison.new_disease(current)[current.mapped.lungs > 0] > 0)}

    def alike():
        points = rereading.emphysema_alike(current, comparison.prior, comparison.registration, engine.analyze)
        return {} if points is None else {"emphysema's change, points": abs(points)}

    sweep(NEW_DISEASE, mapped)
    sweep({(rereading, "_COMMON_BLUR_MM"): (0, 0.8, 1.2)}, alike)
    sweep_together("rereading", REREADING, alike, draws=2)


def on_registration(title, current, prior, points, prior_points, draws):
    def error():
        found = registering.register(current, prior)
        errors = np.linalg.norm(found.to_prior(points) - prior_points, axis=1)
        return {"mean error in mm": errors.mean(), "agreement": found.agreement}

    sweep_together(title, REGISTRATION, error, draws)


def on_repeat(trial):
    current = trial.current.study
    points = current.scan.to_world(
        np.random.default_rng(0).choice(np.argwhere(current.mapped.lungs), LANDMARKS)[:, ::-1]
    )
    on_registration("registration", current, trial.prior.study, points, trial.breath.to_first(points), draws=2)


def on_landmarks(engine, ct, prior, *tables):
    studies = [engine.read(path, lobes=False, search=False).study for path in (ct, prior)]
    pairs = np.stack([evaluate._read_landmarks(path) for path in tables], axis=1)
    inside = [all(map(looking.covers, (study.scan for study in studies), pair)) for pair in pairs]
    on_registration("registration of the real pair", *studies, *pairs[inside].swapaxes(0, 1), draws=12)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--nodules", type=Path, nargs="+", default=[])
    parser.add_argument("--landmarks", type=Path, nargs=4)
    arguments = parser.parse_args()
    engine = Engine("cpu")
    for number, path in enumerate(arguments.data):
        own = evaluate._points_of(path, arguments.nodules)
        with patch.multiple(trials, **AT_THE_PLEURA):
            trial = next(trials.trials(engine, read_scan(path), own, 1, np.random.default_rng([7, number])))
        comparison = Comparison(trial.prior.study, registering.register(trial.current.study, trial.prior.study), 365)
        on_nodules(engine, trial, comparison)
        on_patterns(engine, trial, comparison)
        on_repeat(trial)
    if arguments.landmarks:
        on_landmarks(engine, *arguments.landmarks)
    report()


if __name__ == "__main__":
    main()
