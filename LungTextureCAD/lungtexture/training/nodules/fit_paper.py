"""Training and cross-validating the paper's recipes."""

import copy
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from lungtexture.errors import LungTextureError
from lungtexture.models.manifest import bundled_model
from lungtexture.models.runtime import to_array, to_tensor
from lungtexture.training.nodules.bank import Bank
from lungtexture.training.nodules.cases import NODULE, NoduleCase, texture_class
from lungtexture.training.nodules.fit import Settings, Trained, save, starting_point, training_cases
from lungtexture.training.nodules.network import NoduleNetwork
from lungtexture.training.nodules.paper import TEST_ANGLES, PaperHead, Planes, Recipe

ROTATIONS = (10, 14, 0)  # in the order of TEXTURES
PER_CLASS = 20
REPEATS, FOLDS = 5, 8
_RATE = 0.001
_BATCH = 128
_MOST_EPOCHS = 150
_PATIENCE = 15


@dataclass(frozen=True)
class Split:
    """Numbers of nodules. Training takes those of all other patients, and stops when validation stops improving."""

    validation: np.ndarray
    test: np.ndarray


class PlaneSet:
    """The planes of every nodule, centred on its reference outline: at its training angles and at the test angles."""

    def __init__(self, cases: list[NoduleCase], recipe: Recipe, device: str) -> None:
        self.recipe = recipe
        self.device = device
        self.cases = [case for case in cases if case.kind == NODULE]
        self.classes = texture_class(np.array([case.score for case in self.cases]))
        self.patients = np.array([case.patient for case in self.cases])
        bank = Bank(self.cases, device)
        angles = [tuple(360 * turn / (count + 1) for turn in range(count + 1)) for count in ROTATIONS]
        *for_training, for_test = (Planes(recipe, degrees).to(device) for degrees in (*angles, TEST_ANGLES))
        training = []
        test = []
        for clicks, kind in zip(bank.middles(list(range(len(self.cases)))), self.classes, strict=True):
            cut = bank.cut(clicks[None], torch.eye(3, device=device)[None])
            training.append(_to_bytes(for_training[kind](*cut)[0]))
            test.append(_to_bytes(for_test(*cut)))
        self.owners = np.repeat(np.arange(len(training)), [len(planes) for planes in training])
        self.training = torch.cat(training)
        self.test = torch.cat(test)

    def fit(self, split: Split, steps: int | None) -> PaperHead:
        """Adam on the class-weighted loss, to the epoch with the least loss on the validation nodules."""
        kept_out = np.isin(self.patients, self.patients[np.r_[split.validation, split.test]])
        rows = to_tensor(np.flatnonzero(~kept_out[self.owners]), self.device)
        labels, truth = (to_tensor(self.classes[which], self.device) for which in (self.owners, split.validation))
        if not len(rows):
            raise LungTextureError("The paper's recipe needs more patients: none is left beside those for validation.")
        weights = len(rows) / (3 * labels[rows].bincount(minlength=3).clamp(min=1))
        best = head = PaperHead(self.recipe).to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimizer = torch.optim.Adam(head.parameters(), _RATE)
        losses: list[float] = []
        for _ in range(_MOST_EPOCHS if steps is None else -(-steps * _BATCH // len(rows))):
            for batch in rows[torch.randperm(len(rows), device=self.device)].split(_BATCH)[:steps]:
                with torch.autocast(self.device, torch.bfloat16, enabled=self.device == "cuda"):
                    logits = head.train().logits(self.training[batch] / 255).mT
                    loss = cross_entropy(logits, labels[batch, None].expand(-1, logits.shape[2]), weights)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            losses.append(cross_entropy(self.logits(head, split.validation), truth).item())
            if losses[-1] == min(losses):
                best = copy.deepcopy(head)
            elif len(losses) - np.argmin(losses) > _PATIENCE:
                break
        print(f"{self.recipe}: best after {np.argmin(losses) + 1} of {len(losses)} epochs", flush=True)
        return best

    def logits(self, head: PaperHead, numbers: np.ndarray) -> Tensor:
        with torch.no_grad():
            batches = to_tensor(numbers, self.device).split(64)
            return torch.cat([head.eval().averaged(self.test[batch] / 255) for batch in batches])

    def answers(self, split: Split, steps: int | None) -> np.ndarray:
        """The classes of the test nodules, by a head trained for this split."""
        return to_array(self.logits(self.fit(split, steps), split.test).argmax(dim=1))

    def split(self, test: np.ndarray, rng: np.random.Generator) -> Split:
        """Validation on up to 20 nodules a class, and at most a fifth, from patients who are not tested."""
        free = ~np.isin(self.patients, self.patients[test])
        members = (rng.permutation(np.flatnonzero(free & (self.classes == kind))) for kind in range(3))
        return Split(np.concatenate([each[: min(PER_CLASS, -(-len(each) // 5))] for each in members]), test)

    def patient_folds(self, rng: np.random.Generator) -> Iterator[Split]:
        folds = np.array([case.fold for case in self.cases])
        return (self.split(np.flatnonzero(folds == fold), rng) for fold in np.unique(folds))

    def paper_folds(self, rng: np.random.Generator) -> Iterator[Split]:
        """5 x 8 tests of 20 nodules a class. Where a class has fewer than 160, its last tests start over."""
        if np.bincount(self.classes, minlength=3).min() < 3 * PER_CLASS:
            raise LungTextureError(f"The paper's protocol needs {3 * PER_CLASS} nodules of each class. Add cases.")
        for _, fold in itertools.product(range(REPEATS), range(FOLDS)):
            if not fold:
                orders = [rng.permutation(np.flatnonzero(self.classes == kind)) for kind in range(3)]
            places = np.arange(PER_CLASS) + fold * PER_CLASS
            yield self.split(np.concatenate([order.take(places, mode="wrap") for order in orders]), rng)


def train_paper(cases: list[NoduleCase], recipe: Recipe, settings: Settings) -> None:
    """The paper gives only a class, so its head is joined to the outliner of the shipped model, or of another."""
    torch.manual_seed(settings.seed)
    start = starting_point(settings.start_from or bundled_model("nodules"))
    planes = PlaneSet(training_cases(cases, settings.hold_out), recipe, settings.device)
    head = planes.fit(planes.split(np.empty(0, int), np.random.default_rng(settings.seed)), settings.steps)
    trained = Trained(
        NoduleNetwork(start.outliner, head, start.outline_level, start.presence_level), f"nodule-paper: {recipe}"
    )
    save(trained, planes.cases, start, replace(settings, keep_outliner=True))


def _to_bytes(planes: Tensor) -> Tensor:
    return (255 * planes).round().to(torch.uint8)
