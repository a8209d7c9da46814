"""Training the segmenter."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch

from lungtexture.errors import LungTextureError
from lungtexture.models.manifest import Manifest, TrainingRun
from lungtexture.models.runtime import load_network, save_model
from lungtexture.patterns.classes import CONSOLIDATION, EMPHYSEMA, FIBROSIS, GROUND_GLASS, LISTED, MICRONODULES, Pattern
from lungtexture.patterns.sampling import HU_RANGE, attenuation_channels
from lungtexture.patterns.segmenter import CHANNELS, OUTPUTS, SEGMENTER, SegmenterSettings, segmenter_settings
from lungtexture.patterns.slice_classifier import ClassifierSettings
from lungtexture.training.fitting import Budget, fit, in_16_bits, unlike_the_recipe
from lungtexture.training.muon import Muon
from lungtexture.training.patterns.augment import CHEST_PIXELS, warped_crops
from lungtexture.training.patterns.loss import Answered, RunningOverlap, segmenter_loss
from lungtexture.training.patterns.networks import OUTPUT_STRIDE, PIXEL_MM, SEGMENTER_WINDOWS, Segmenter
from lungtexture.training.patterns.pool import Pool
from lungtexture.training.patterns.prepare import CROPS, Prepared
from lungtexture.training.patterns.steadiness import steadiness_loss
from lungtexture.training.provenance import Origin

BATCHES = {"cpu": {CHEST_PIXELS: 2, 160: 8}, "cuda": {CHEST_PIXELS: 96}}
"""The squares of one step, by their side. On a CPU most are small, since more of a small one is lung."""
WEIGHT_DECAY = 0.03
STEADINESS_WEIGHT = 3.0
MICRONODULE_HANDICAP = 1.0
"""Training takes it off their logit, which the network makes up for. Else a map passes over the rim of a cluster."""
HEAD_RATE_FACTOR = 5
"""The last layer's weights are the largest, and a new output starts from nothing."""
SMOOTHING_MM = {
    EMPHYSEMA.key: 4.5,
    GROUND_GLASS.key: 3.0,
    FIBROSIS.key: 6.0,
    MICRONODULES.key: 10.0,
    CONSOLIDATION.key: 3.0,
}
"""Along the body, against stripes. Each costs painted disease under 0.04 of Dice (Testing/pattern_limits.py)."""
SETTINGS = SegmenterSettings(
    windows_hu=SEGMENTER_WINDOWS,
    clip_hu=HU_RANGE,
    pixel_mm=PIXEL_MM,
    output_pixel_mm=PIXEL_MM * OUTPUT_STRIDE,
    size_multiple=16,
    slice_offsets_mm=(0.0,),
    smoothing_mm=SMOOTHING_MM,
)
RATE_FROM_SCRATCH, RATE_FROM_A_MODEL = 3e-3, 2e-4


@dataclass(frozen=True)
class Run:
    """What to train on, where, for how long, and where the model goes."""

    scans: Sequence[Prepared]
    out: Path
    device: str
    budget: Budget
    painters: int | None = None
    seed: int = 0
    record: TrainingRun | None = None

    @cached_property
    def pool(self) -> Pool:
        torch.manual_seed(self.seed)
        return Pool(self.scans, self.device, self.seed, self.painters)

    def close(self) -> None:
        if "pool" in vars(self):
            self.pool.close()


def train_segmenter(run: Run, start_from: Path | None = None, rate: float | None = None) -> None:
    """From scratch, or on from a model, whose classes, credits and terms the new one inherits."""
    pool, network, parent, batches = run.pool, Segmenter(), None, BATCHES[run.device]
    if start_from:
        stored, parent = load_network(start_from, "patterns")
        _check_parent(parent, start_from)
        network.take_weights(stored.state_dict())
    # A trained network keeps its normalisation statistics, which small batches would spoil.
    network.train(parent is None)
    network.to(run.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    rate = rate or (RATE_FROM_SCRATCH if parent is None else RATE_FROM_A_MODEL)
    body = [weight for name, weight in network.named_parameters() if not name.startswith("head.")]
    optimizer = Muon(body, rate, WEIGHT_DECAY)
    optimizer.add_param_group({"params": list(network.head.parameters()), "lr": HEAD_RATE_FACTOR * rate})
    on_real, on_painted = RunningOverlap(), RunningOverlap()
    handicaps = torch.zeros(len(OUTPUTS), 1, 1, device=run.device)
    handicaps[CHANNELS[MICRONODULES]] = MICRONODULE_HANDICAP

    def answer(hu: torch.Tensor) -> torch.Tensor:
        with in_16_bits(run.device):
            logits: torch.Tensor = network(attenuation_channels(hu, SEGMENTER_WINDOWS))
        return logits.float() - handicaps

    def answer_as_in_use(hu: torch.Tensor) -> torch.Tensor:
        network.eval()
        logits = answer(hu)
        network.train(parent is None)
        return logits

    def answered(pixels: int, count: int) -> Answered:
        drawn = pool.draw(count)
        crops = warped_crops(drawn, pixels)
        return Answered(crops, answer(crops.hu), drawn["real"], drawn["label"] * drawn["tagged"])

    def step_loss() -> torch.Tensor:
        pool.refresh(sum(batches.values()))
        parts = [answered(pixels, count) for pixels, count in batches.items()]
        loss = segmenter_loss(parts, on_real, on_painted)
        return loss + STEADINESS_WEIGHT * steadiness_loss(parts[-1], answer_as_in_use)

    fit(network, optimizer, step_loss, run.budget)
    manifest = describe(run, SEGMENTER, OUTPUTS, LISTED, SETTINGS, parent)
    save_model(network.cpu(), (torch.zeros(1, len(SEGMENTER_WINDOWS), 64, 64),), manifest, run.out)


def describe(
    run: Run,
    architecture: str,
    outputs: Iterable[str],
    patterns: Iterable[Pattern],
    settings: SegmenterSettings | ClassifierSettings,
    parent: Manifest | None = None,
) -> Manifest:
    patients = [scan.patient for scan in run.scans if scan.source != CROPS]
    origin = Origin(run.record, [scan.credit for scan in run.scans], patients, parent)
    classes = [pattern.key for pattern in patterns]
    manifest = origin.manifest("patterns", run.out.stem, architecture, outputs, classes, settings)
    return replace(manifest, reduced_precision=True)


def _check_parent(parent: Manifest, path: Path) -> None:
    if parent.architecture != SEGMENTER:
        raise LungTextureError(f"{path.name} only labels slices. Start from a model of `train patterns`.")
    settings = segmenter_settings(parent)
    shared_windows = SEGMENTER_WINDOWS[: len(settings.windows_hu)]
    same_input = settings == replace(SETTINGS, windows_hu=shared_windows, smoothing_mm=settings.smoothing_mm)
    if not same_input or parent.outputs != OUTPUTS[: len(parent.outputs)]:
        raise unlike_the_recipe(path)
