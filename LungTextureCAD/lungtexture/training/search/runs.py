"""What `lungtexture train search` does, once its arguments are parsed."""

import logging
import math
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from lungtexture.errors import LungTextureError
from lungtexture.models.manifest import Manifest
from lungtexture.models.runtime import choose_device, load_network, save_model
from lungtexture.models.tasks import SEARCH_TASK
from lungtexture.nodules.search.settings import ARCHITECTURE, NODULE, SearchSettings, search_settings
from lungtexture.nodules.search.volumes import Pyramid, to_places, windowed_volume
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.reading import read_scan
from lungtexture.training.fitting import Budget, unlike_the_recipe
from lungtexture.training.nodules.cases import BACKGROUND, NoduleCase
from lungtexture.training.nodules.sources import Inputs, read_cases
from lungtexture.training.provenance import Origin, credit_for, patient_of, this_run
from lungtexture.training.search.fit_finder import fit_finder
from lungtexture.training.search.fit_judge import Spot, fit_judge
from lungtexture.training.search.hosts import Host, host_of, variants
from lungtexture.training.search.network import SearchNetwork, example_inputs
from lungtexture.training.search.sources import (
    credits_of_series,
    find_series,
    marked_images,
    patients_in,
    read_marks,
    read_series,
)
from lungtexture.training.search.stock import Stock
from lungtexture.training.search.threshold import fitted_threshold

log = logging.getLogger(__name__)
NAME = "LungTextureCAD nodule search"
FINDER_STEPS, JUDGE_STEPS = 6000, 9000
_PACE_FROM_A_MODEL = 0.5


def train_search(arguments: Namespace) -> None:
    finder_steps = FINDER_STEPS if arguments.finder_steps is None else arguments.finder_steps
    if finder_steps < 0 or not (finder_steps or arguments.start_from):
        raise LungTextureError("The finder's steps must be above 0, unless --start-from gives a finder to keep.")
    device = choose_device(arguments.device).kind
    torch.manual_seed(arguments.seed)
    rng = np.random.default_rng(arguments.seed)
    run = this_run(arguments)
    network, settings, parent = _start(arguments)
    marks = read_marks(arguments.findings)
    scans = [*arguments.scans, *arguments.tuning_scans]
    tuning_patients = set(map(patient_of, arguments.tuning_scans))
    if both := tuning_patients.intersection(map(patient_of, arguments.scans)):
        raise LungTextureError(f"{min(both)} is among both --scans and --tuning-scans. Give a patient to one of them.")
    for name in scans:
        find_series(name, arguments.data)  # A misspelt name is told at once.
    left_out = patients_in(arguments.leave_out) - set(map(patient_of, arguments.scans)) | tuning_patients
    cases = _cases(arguments, left_out)
    rejected = list(_rejected(arguments, left_out, settings))

    def hosts_of(names: Sequence[str]) -> Iterator[Host]:
        for name in names:
            log.info("Reading %s", name)
            host = host_of(read_series(name, arguments.data), marks.get(name, ()), settings, rng)
            yield from variants(host, settings, rng)

    stock = Stock(list(hosts_of(arguments.scans)), cases, settings, rng)
    tuning = [host for host in hosts_of(arguments.tuning_scans) if not host.diseased]

    pace = _PACE_FROM_A_MODEL if parent else 1.0
    if finder_steps:
        log.info("Training the finder")
        fit_finder(network.finder, stock, settings, _budget(arguments, "finder", finder_steps), device, pace)
    log.info("Training the judge")
    budget = _budget(arguments, "judge", arguments.steps or JUDGE_STEPS)
    fit_judge(network, stock, [spot for _, spot in rejected], settings, budget, device, pace)
    network.to("cpu")
    if tuning:
        settings = replace(settings, threshold=fitted_threshold(network, tuning, settings))

    credits = [*(case.credit or credit_for(case.patient) for case in cases)]
    credits += credits_of_series(scans, arguments.findings)
    patients = [*(case.patient for case in cases), *map(patient_of, scans), *(name for name, _ in rejected)]
    origin = Origin(run, credits, patients, parent)
    manifest = origin.manifest(SEARCH_TASK.key, NAME, ARCHITECTURE, [NODULE], [NODULE], settings)
    save_model(network, example_inputs(settings), replace(manifest, reduced_precision=True), arguments.out)
    print(f"Wrote {arguments.out}, which proposes from a score of {settings.threshold}.")


def _start(arguments: Namespace) -> tuple[SearchNetwork, SearchSettings, Manifest | None]:
    network = SearchNetwork()
    if not arguments.start_from:
        return network, SearchSettings(), None
    stored, parent = load_network(arguments.start_from, SEARCH_TASK.key)
    try:
        network.load_state_dict(stored.state_dict())
    except RuntimeError as error:
        raise unlike_the_recipe(arguments.start_from) from error
    return network, search_settings(parent), parent


def _cases(arguments: Namespace, left_out: set[str]) -> list[NoduleCase]:
    cases = [
        case
        for case in read_cases(Inputs(arguments.data))
        if case.kind != BACKGROUND and case.fold != arguments.hold_out and case.patient not in left_out
    ]
    if not cases:
        raise LungTextureError("There are no nodules to train on. Give a folder of cases with outlines as DATA.")
    return cases


def _rejected(arguments: Namespace, left_out: set[str], settings: SearchSettings) -> Iterator[tuple[str, Spot]]:
    for patient, image, mark in marked_images(arguments.data, rejected=True):
        if patient not in left_out:
            scan = axial_view(read_scan(image)).scan
            pyramid = Pyramid.of(windowed_volume(scan, settings), settings)
            yield patient, Spot(pyramid, to_places(scan, mark.point), mark.diameter_mm)


def _budget(arguments: Namespace, part: str, steps: int) -> Budget:
    return Budget(steps, math.inf, arguments.out.with_suffix(f".{part}.checkpoint"))
