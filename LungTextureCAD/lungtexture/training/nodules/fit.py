"""Training the shipped kind of nodule model, and what that shares with the paper's."""

import copy
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from lungtexture.errors import LungTextureError
from lungtexture.models.manifest import Manifest, TrainingRun
from lungtexture.models.runtime import load_network, save_model
from lungtexture.nodules.classes import TEXTURE_NAMES
from lungtexture.nodules.cube import EQUAL_WEIGHTS, SPICULATED, Cube, cube_of
from lungtexture.training.fitting import Budget, unlike_the_recipe
from lungtexture.training.nodules.bank import Bank
from lungtexture.training.nodules.cases import NODULE, NoduleCase, texture_class
from lungtexture.training.nodules.fit_outliner import ANEW, GENTLE, ONWARD, fit_outliner
from lungtexture.training.nodules.fit_texture import (
    SECTION_STEPS,
    adapt_head,
    can_tune_rule,
    fit_head,
    fit_sections,
    tune_rule,
    unseen_section_odds,
)
from lungtexture.training.nodules.network import NoduleNetwork, Outliner
from lungtexture.training.nodules.samples import Sampler
from lungtexture.training.nodules.section_network import IMAGENET_CREDIT, SectionNetwork
from lungtexture.training.nodules.texture import TextureHead, stored_head
from lungtexture.training.nodules.views import Views, collect_views
from lungtexture.training.provenance import Origin, credit_for, patient_of

ARCHITECTURE = "nodule-outliner"
_PLENTY = 500
"""With fewer nodules than this, a model to start from is adapted gently, and spiculation is not learnt."""


@dataclass(frozen=True)
class Settings:
    """A network trains for `steps` or for `minutes`, whichever ends first."""

    out: Path
    device: str = "cpu"
    steps: int | None = None
    minutes: float | None = None
    rate: float | None = None
    start_from: Path | None = None
    hold_out: int | None = None
    seed: int = 0
    record: TrainingRun | None = None
    keep_outliner: bool = False
    keep_head: bool = False
    imagenet: Path | None = None
    work: Path | None = None
    presence_level: float | None = None

    def budget(self, steps: int, part: str) -> Budget:
        return Budget(steps, 60 * (self.minutes or math.inf), self.out.with_suffix(f".{part}.checkpoint"))


@dataclass(frozen=True)
class Start:
    """A new outliner, or the parts of a stored model. A model of the paper's has no head that could be used."""

    outliner: Outliner
    outline_level: float = 0.0
    head: TextureHead | None = None
    manifest: Manifest | None = None
    presence_level: float = 0.0


@dataclass(frozen=True)
class Trained:
    """`taught` are the classes that it learnt from other than its cases, and `credits` what else went into it."""

    network: NoduleNetwork
    architecture: str = ARCHITECTURE
    class_weights: tuple[float, float, float] = EQUAL_WEIGHTS
    taught: tuple[str, ...] = ()
    credits: tuple[str, ...] = ()


def train(cases: list[NoduleCase], settings: Settings) -> None:
    torch.manual_seed(settings.seed)
    cases = training_cases(cases, settings.hold_out)
    start = starting_point(settings.start_from)
    if settings.presence_level is not None:
        start = replace(start, presence_level=settings.presence_level)
    sections = _first_sections(start, settings)
    few = sum(case.kind == NODULE for case in cases) < _PLENTY
    gentle = few and start.manifest is not None
    if settings.keep_head and start.head is None:
        raise LungTextureError("There is no texture head to keep. Give --start-from a standard model with --keep-head.")
    if not settings.keep_outliner:
        sampler = Sampler(Bank(cases, settings.device), np.random.default_rng(settings.seed))
        pace = ANEW if start.manifest is None else GENTLE if few else ONWARD
        pace = replace(pace, rate=settings.rate or pace.rate)
        fit_outliner(start.outliner, sampler, settings.budget(settings.steps or pace.steps, "outliner"), pace)
    if settings.keep_head:
        save(_with_old_head(start), cases, start, settings)
        return
    adapting = gentle and start.head is not None and not settings.keep_outliner
    work = settings.work if settings.keep_outliner else None
    views = collect_views(cases, start.outliner, settings.device, not adapting, work)
    trained = _adapted(start, views) if adapting else _with_new_head(start, sections, views, few, settings)
    save(trained, cases, start, settings)


def training_cases(cases: list[NoduleCase], hold_out: int | None) -> list[NoduleCase]:
    kept = [case for case in cases if case.fold != hold_out]
    if not any(case.kind == NODULE for case in kept):
        raise LungTextureError(
            "There is no nodule to train on. Give folders that hold a cases.csv of nodules, or a LIDC-IDRI download "
            "with its XML files, and do not hold out their only fold."
        )
    return kept


def starting_point(path: Path | None) -> Start:
    outliner = Outliner()
    if path is None:
        return Start(outliner)
    stored, manifest = load_network(path, "nodules")
    same_input = replace(cube_of(manifest), class_weights=EQUAL_WEIGHTS) == Cube()
    if not same_input or manifest.outputs[: len(TEXTURE_NAMES)] != TEXTURE_NAMES:
        raise unlike_the_recipe(path)
    outliner.load_state_dict(stored.outliner.state_dict())
    level = float(stored.state_dict().get("outline_level", 0))
    head = None
    if manifest.architecture == ARCHITECTURE:
        head = stored_head(stored.head.state_dict(), SPICULATED in manifest.outputs)
    return Start(outliner, level, head, manifest, float(stored.state_dict().get("presence_level", 0)))


def save(trained: Trained, cases: list[NoduleCase], start: Start, settings: Settings) -> None:
    """The model's classes are those of its cases, and those that it was taught in another way."""
    present = {TEXTURE_NAMES[int(texture_class(case.score))] for case in cases if case.kind == NODULE}
    classes = [name for name in TEXTURE_NAMES if name in present or name in trained.taught]
    outputs = list(TEXTURE_NAMES)
    if isinstance(trained.network.head, TextureHead) and trained.network.head.judges_spiculation:
        outputs.append(SPICULATED)
    credits = [*(case.credit or credit_for(case.patient) for case in cases), *trained.credits]
    patients = {patient_of(case.patient) for case in cases}
    origin = Origin(settings.record, credits, patients, start.manifest)
    cube = Cube(class_weights=trained.class_weights)
    manifest = origin.manifest("nodules", settings.out.stem, trained.architecture, outputs, classes, cube)
    manifest = replace(manifest, reduced_precision=True)
    if settings.keep_outliner:
        manifest = replace(manifest, outline_only_patients=tuple(sorted({*manifest.training_patients} - patients)))
    save_model(trained.network.cpu().requires_grad_(False), (torch.zeros(1, 1, *cube.shape),), manifest, settings.out)
    print(f"Wrote {settings.out}")


def _first_sections(start: Start, settings: Settings) -> SectionNetwork:
    """Beside a kept outliner nothing of the old head is used, so that it can be scored on the outliner's patients."""
    if settings.keep_outliner and start.manifest is None:
        raise LungTextureError("There is no outliner to keep. Give --start-from with --keep-outliner.")
    network = SectionNetwork()
    if settings.imagenet:
        network.take_imagenet_weights(settings.imagenet)
    elif start.head and start.head.sections and not settings.keep_outliner:
        return start.head.sections
    return network


def _adapted(start: Start, views: Views) -> Trained:
    assert start.head
    adapt_head(start.head.to(views.features.device), views)
    return _with_old_head(start)


def _with_old_head(start: Start) -> Trained:
    assert start.head and start.manifest
    network = NoduleNetwork(start.outliner, start.head, start.outline_level, start.presence_level)
    return Trained(network, class_weights=cube_of(start.manifest).class_weights, taught=tuple(start.manifest.classes))


def _with_new_head(start: Start, sections: SectionNetwork, views: Views, few: bool, settings: Settings) -> Trained:
    steps = settings.steps or SECTION_STEPS
    steps = steps if settings.keep_outliner else min(steps, SECTION_STEPS)
    first_sections = copy.deepcopy(sections)
    fit_sections(sections, views, settings.budget(steps, "cnn"))
    scored = views.spiculation[views.readers > 0] > 0
    head = fit_head(views, sections, judges_spiculation=bool(scored.float().mean() > 0.5) and not few)
    class_weights = EQUAL_WEIGHTS
    if can_tune_rule(views):
        odds = unseen_section_odds(first_sections, views, lambda fold: settings.budget(steps, f"cnn{fold}"))
        class_weights = tune_rule(head, views, odds)
    return Trained(
        NoduleNetwork(start.outliner, head, views.best_outline_level, start.presence_level),
        class_weights=class_weights,
        taught=TEXTURE_NAMES if (views.readers == 0).any() else (),
        credits=(IMAGENET_CREDIT,) if settings.imagenet else (),
    )
