"""A sweep of the lobe recipe's numbers, by short runs that are scored on a fold that no headline figure rests on.

python Testing/lobe_training_limits.py MASKS --work DIR
"""

import argparse
import math
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from lungtexture.anatomy.lobes.settings import LobeSettings
from lungtexture.anatomy.regions import LLL, LOBE_VALUES, RLL, RML, RUL
from lungtexture.training.fitting import Budget
from lungtexture.training.lobes import network, recipe, samples
from lungtexture.training.lobes.cases import lobe_cases
from sweeps import note, report, sweep_together

RECIPE = {
    (recipe, "BATCH"): (8, 16),
    (recipe, "RATE"): (4e-3, 9e-3),
    (recipe, "WEIGHT_DECAY"): (0.05, 0.2),
    (recipe, "BENDING_COST"): (0.015, 0.06),
    (recipe, "FIXED_SPREAD_CELLS"): (0.3, 0.6),
    (network, "WIDTHS"): ((24, 36, 54, 72), (40, 64, 96, 128)),
    (network, "HEIGHT_CELLS"): (3.0, 6.0),
    (network, "LEAST_SPREAD_CELLS"): (0.05, 0.2),
    (samples, "TURN_DEGREES"): (2.5, 6),
    (samples, "STRETCH"): (0.04, 0.09),
    (samples, "SHIFT_MM"): (2, 4.5),
    (samples, "BEND_MM"): (2, 4.5),
    (samples, "CUT_CHANCE"): (0.06, 0.2),
    (samples, "MOST_CUT_SHARE"): (0.3, 0.55),
    (samples, "BITE_CHANCE"): (0.2, 0.6),
    (samples, "BITE_RADII_MM"): ((7, 22), (14, 42)),
    (samples, "SWELLING"): (0.4, 0.9),
    (samples, "_BEND_KNOTS"): (3, 5),
}
UNVARIED = dict.fromkeys(("TURN_DEGREES", "STRETCH", "SHIFT_MM", "BEND_MM", "CUT_CHANCE", "BITE_CHANCE", "SWELLING"), 0)
REPORTED_FOLD, SCORED_FOLD = "0", "1"
STEPS, SCORED_LUNGS = 200, 150


def right_percent(maps, is_left, lobes):
    layers = torch.arange(lobes.shape[1])[:, None, None] - (lobes.shape[1] - 1) / 2
    lower, middle = (layers < maps[:, fissure, None] for fissure in range(2))
    truly_lower = (lobes == LOBE_VALUES[RLL]) | (lobes == LOBE_VALUES[LLL])
    middle_is_right = (is_left[..., None, None] > 0) | (
        lobes == torch.where(middle, LOBE_VALUES[RML], LOBE_VALUES[RUL])
    )
    return 100 * float(((lower == truly_lower) & (lower | middle_is_right))[lobes > 0].float().mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--work", type=Path, required=True)
    arguments = parser.parse_args()
    settings, trained, scored = LobeSettings(), [], []
    for case in lobe_cases(arguments.data):
        if case.fold != REPORTED_FOLD:
            (scored if case.fold == SCORED_FOLD else trained).extend(samples.labelled_lungs(case, arguments.work))
    with patch.multiple(samples, **UNVARIED):
        occupancy, is_left, lobes = samples.random_batch(scored, SCORED_LUNGS, settings, np.random.default_rng(0))

    def measures():
        torch.manual_seed(0)
        net = network.FissureNetwork(settings)
        budget = Budget(STEPS, math.inf, arguments.work / "sweep.checkpoint")
        budget.checkpoint.unlink(missing_ok=True)
        recipe.fit_fissures(net, trained, settings, budget, recipe.RATE, 0, "cpu")
        with torch.inference_mode():
            return {"% of voxels in their lobe": right_percent(net.eval()(occupancy, is_left), is_left, lobes)}

    note("recipe", "as shipped", measures())
    sweep_together("recipe", RECIPE, measures)
    report()


if __name__ == "__main__":
    main()
