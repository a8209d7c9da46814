"""Training the network of Gao et al., on whole slices or on patches."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from lungtexture.errors import LungTextureError
from lungtexture.models.runtime import save_model, to_array, to_tensor
from lungtexture.patterns.classes import BY_KEY, PATTERNS
from lungtexture.patterns.sampling import attenuation_channels, load_slices
from lungtexture.patterns.slice_classifier import (
    CROP_PIXELS,
    PATCH_PIXELS,
    SLICE_CLASSIFIER,
    ClassifierSettings,
    jittered_crops,
    resized,
)
from lungtexture.training.fitting import fit, in_16_bits
from lungtexture.training.patterns.cases import Labelled
from lungtexture.training.patterns.networks import PaperNetwork
from lungtexture.training.patterns.recipe import Run, describe
from lungtexture.training.patterns.scanner import through_a_scanner

BATCH = {"cpu": 8, "cuda": 128}
ALEXNET_RATE = 0.01
MOMENTUM = 0.9
WEIGHT_DECAY = 5e-4
"""The rate, the momentum and the decay are those of AlexNet (Krizhevsky et al., 2012)."""
FINE_TUNING_SLOWDOWN = 10
PATCH_PURITY = 0.75
QUARTER_TURNS = 4
FILTERS_ACROSS = 8
FILTER_ZOOM = 4
WHITE = 255
Patch = tuple[np.ndarray, int]
Draw = Callable[[], tuple[torch.Tensor, torch.Tensor]]


def train_paper(run: Run, imagenet: Path | None, aggregation: str, patches: list[Patch] | None = None) -> None:
    """Writes the model and a picture of its first-layer filters. With `patches`, this is the paper's patch setting."""
    setting = "slices" if patches is None else "patches"
    settings = ClassifierSettings(aggregation=aggregation, setting=setting, imagenet=bool(imagenet))
    draw = _slice_batches(run, settings) if patches is None else _patch_batches(run, patches, settings)
    network = PaperNetwork()
    if imagenet:
        _load_imagenet(network, imagenet)
    network.to(run.device)
    optimizer = _optimizer(network, pretrained=bool(imagenet))
    seen = torch.zeros(len(PATTERNS), device=run.device)

    def step_loss() -> torch.Tensor:
        channels, labels = draw()
        seen.add_(torch.bincount(labels, minlength=1 + len(PATTERNS))[1:])
        with in_16_bits(run.device):
            logits = network(channels).float()
        return torch.nn.functional.cross_entropy(logits, labels - 1, ignore_index=-1, reduction="sum") / len(labels)

    fit(network, optimizer, step_loss, run.budget)
    taught = [pattern for pattern, count in zip(PATTERNS, seen, strict=True) if count]
    manifest = describe(run, SLICE_CLASSIFIER, BY_KEY, taught, settings)
    example = torch.zeros(1, len(settings.windows_hu), CROP_PIXELS, CROP_PIXELS)
    save_model(network.cpu(), (example,), manifest, run.out)
    _filter_picture(next(network.parameters())).save(run.out.with_suffix(".filters.png"))


def _optimizer(network: PaperNetwork, pretrained: bool) -> torch.optim.SGD:
    """The last layer is always new, so it always learns at the full rate."""
    *body, weight, bias = network.parameters()
    body_rate = ALEXNET_RATE / FINE_TUNING_SLOWDOWN if pretrained else ALEXNET_RATE
    groups: list[dict[str, Any]] = [{"params": body, "lr": body_rate}, {"params": [weight, bias]}]
    return torch.optim.SGD(groups, ALEXNET_RATE, momentum=MOMENTUM, weight_decay=WEIGHT_DECAY)


def region_patches(case: Labelled) -> Iterator[Patch]:
    """Half-overlapping 31 x 31 patches that lie mostly in one labelled pattern, with its value."""
    half = PATCH_PIXELS // 2
    for hu, labels in zip(case.scan.voxels, case.labels, strict=True):
        rows, columns = hu.shape
        for top in range(0, rows - PATCH_PIXELS + 1, half):
            for left in range(0, columns - PATCH_PIXELS + 1, half):
                part = np.s_[top : top + PATCH_PIXELS, left : left + PATCH_PIXELS]
                value = int(labels[top + half, left + half])
                if 0 < value <= len(PATTERNS) and (labels[part] == value).mean() >= PATCH_PURITY:
                    yield hu[part], value


def patch_channels(patches: Iterable[np.ndarray], device: str, settings: ClassifierSettings) -> torch.Tensor:
    stack = np.stack([patch[:PATCH_PIXELS, :PATCH_PIXELS] for patch in patches])
    hu = resized(load_slices(stack, device, settings.clip_hu), settings.input_pixels)
    return attenuation_channels(hu, settings.windows_hu)


def _slice_batches(run: Run, settings: ClassifierSettings) -> Draw:
    pool = run.pool
    rng = np.random.default_rng(run.seed)

    def draw() -> tuple[torch.Tensor, torch.Tensor]:
        pool.refresh(BATCH[run.device])
        batch = pool.draw(BATCH[run.device])
        hu = through_a_scanner(batch["hu"], batch["estimated_hu"])
        boxes = batch["box"].tolist()
        lungs = [image[top:bottom, left:right] for image, (top, bottom, left, right) in zip(hu, boxes, strict=True)]
        return jittered_crops(lungs, rng, settings), batch["label"]

    return draw


def _patch_batches(run: Run, patches: list[Patch], settings: ClassifierSettings) -> Draw:
    if not patches:
        raise LungTextureError("No labelled region is large enough for a patch. Train on whole slices instead.")
    values = np.array([value for _, value in patches])
    rng = np.random.default_rng(run.seed)
    weights = 1 / np.bincount(values)[values]

    def draw() -> tuple[torch.Tensor, torch.Tensor]:
        chosen = rng.choice(len(patches), BATCH[run.device], p=weights / weights.sum())
        turned = (np.rot90(patches[index][0], int(rng.integers(QUARTER_TURNS))) for index in chosen)
        return patch_channels(turned, run.device, settings), to_tensor(values[chosen], run.device)

    return draw


def _load_imagenet(network: PaperNetwork, path: Path) -> None:
    """All of torchvision's AlexNet but its 1000-way output."""
    own = network.state_dict()
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
        network.load_state_dict({key: own[key] if key.startswith("classifier.6") else stored[key] for key in own})
    except (OSError, KeyError, RuntimeError) as error:
        raise LungTextureError(f"{path} does not hold AlexNet's weights. Use torchvision's AlexNet file.") from error


def _filter_picture(weights: torch.Tensor) -> Image.Image:
    filters = to_array(weights)
    peaks = np.abs(filters).max((1, 2, 3), keepdims=True)
    colours = np.moveaxis(0.5 + 0.5 * filters / peaks, 1, -1)
    tiles = [np.pad(tile, ((0, 1), (0, 1), (0, 0))) for tile in colours]
    rows = [np.hstack(tiles[first : first + FILTERS_ACROSS]) for first in range(0, len(tiles), FILTERS_ACROSS)]
    picture = (WHITE * np.vstack(rows)).astype(np.uint8)
    return Image.fromarray(picture.repeat(FILTER_ZOOM, 0).repeat(FILTER_ZOOM, 1))
