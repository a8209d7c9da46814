"""`lungtexture train lobes`."""

import logging
import math
from argparse import Namespace
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from lungtexture.anatomy.lobes.settings import (
    FISSURE_SURFACES,
    HORIZONTAL,
    OBLIQUE,
    OUTPUTS,
    LobeSettings,
    lobe_settings,
)
from lungtexture.anatomy.regions import LLL, LOBE_VALUES, RLL, RML, RUL
from lungtexture.errors import LungTextureError
from lungtexture.models.runtime import choose_device, load_network, save_model
from lungtexture.models.tasks import LOBE_TASK
from lungtexture.training.fitting import Budget, fit, unlike_the_recipe
from lungtexture.training.lobes.cases import lobe_cases
from lungtexture.training.lobes.network import FissureNetwork
from lungtexture.training.lobes.samples import LabelledLung, labelled_lungs, random_batch
from lungtexture.training.muon import Muon
from lungtexture.training.provenance import Origin, this_run

log = logging.getLogger(__name__)
NAME = "Lobes from the lungs' shape"
STEPS = 1500

# Swept together with those of `network` and `samples` by Testing/lobe_training_limits.py, each by about a third either
# way: short runs put 93.3 to 94.2 % of the voxels in their lobe, and 93.9 as they are.
BATCH = 12
RATE, LATER_RATE = 6e-3, 1e-3
"""From the start, and for a model that is trained further."""
WEIGHT_DECAY = 0.1
BENDING_COST = 0.03
"""Keeps a surface smooth where it leaves the lung, and no voxel holds it."""
FIXED_SPREAD_CELLS = 0.4


def train_lobes(arguments: Namespace) -> None:
    run = this_run(arguments)
    settings = LobeSettings()
    torch.manual_seed(arguments.seed)
    network = FissureNetwork(settings)
    parent = None
    if arguments.start_from:
        earlier, parent = load_network(arguments.start_from, LOBE_TASK.key)
        shapes = [{name: each.shape for name, each in net.state_dict().items()} for net in (earlier, network)]
        if lobe_settings(parent) != settings or parent.outputs != OUTPUTS or shapes[0] != shapes[1]:
            raise unlike_the_recipe(arguments.start_from)
        network.load_state_dict(earlier.state_dict())
    cases = lobe_cases(arguments.data)
    held_out = {case.patient for case in cases if case.fold == str(arguments.hold_out)}
    by_case = {case: labelled_lungs(case, arguments.work) for case in cases if case.patient not in held_out}
    used = [case for case, lungs in by_case.items() if lungs]
    lungs = [lung for case in used for lung in by_case[case]]
    if not lungs:
        raise LungTextureError("No lung is left to train on. A lung needs all its lobes, and most of its height.")
    log.info("Training on %d lungs of %d cases", len(lungs), len(used))
    budget = Budget(arguments.steps or STEPS, math.inf, arguments.out.with_suffix(".checkpoint"))
    device = choose_device(arguments.device).kind
    fit_fissures(network, lungs, settings, budget, LATER_RATE if parent else RATE, arguments.seed, device)
    origin = Origin(run, [case.credit for case in used], [case.patient for case in used], parent)
    manifest = origin.manifest(LOBE_TASK.key, NAME, FISSURE_SURFACES, OUTPUTS, (OBLIQUE, HORIZONTAL), settings)
    save_model(network.cpu(), (torch.zeros(1, *settings.shape), torch.zeros(1, 1)), manifest, arguments.out)
    log.info("Wrote %s", arguments.out)


def fit_fissures(
    network: FissureNetwork,
    lungs: Sequence[LabelledLung],
    settings: LobeSettings,
    budget: Budget,
    rate: float,
    seed: int,
    device: str,
) -> None:
    rng = np.random.default_rng(seed)
    network.to(device).train()

    def step_loss() -> torch.Tensor:
        occupancy, is_left, lobes = (part.to(device) for part in random_batch(lungs, BATCH, settings, rng))
        return fissure_loss(network(occupancy.contiguous(memory_format=torch.channels_last), is_left), lobes)

    fit(network, Muon(network.parameters(), rate, WEIGHT_DECAY), step_loss, budget)


def fissure_loss(maps: torch.Tensor, lobes: torch.Tensor) -> torch.Tensor:
    """Each voxel of a lobe says on which side of a fissure it lies.

    The heights are fitted with one spread for all, so that hard cases count fully, and the spreads to the heights.
    """
    sample, layer, row, column = lobes.nonzero(as_tuple=True)
    labels = lobes[sample, layer, row, column]
    heights, spreads = maps[sample, :, row, column].chunk(2, 1)
    lower = (labels == LOBE_VALUES[RLL]) | (labels == LOBE_VALUES[LLL])
    oblique_side = 1 - 2 * lower.float()
    horizontal_side = (labels == LOBE_VALUES[RUL]).float() - (labels == LOBE_VALUES[RML]).float()
    sides = torch.stack([oblique_side, horizontal_side], 1)
    wrong_by = sides * (heights - (layer[:, None] - (lobes.shape[1] - 1) / 2))
    misfit = functional.softplus(wrong_by / FIXED_SPREAD_CELLS) + functional.softplus(wrong_by.detach() / spreads)
    surfaces = maps[:, : sides.shape[1]]
    bending = sum(surfaces.diff(n=2, dim=axis).square().mean() for axis in (2, 3))
    return (misfit * sides.abs()).sum() / max(len(labels), 1) + BENDING_COST * bending
