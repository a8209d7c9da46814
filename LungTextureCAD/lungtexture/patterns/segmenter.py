"""Running the segmenter over a part of a scan, as its manifest says.

It takes (slices, channels, rows, columns): for each of `slice_offsets_mm` in turn, each of `windows_hu`. It gives the
logits that `outputs` name: "lung", "left" rather than right, the patterns given lung, and honeycombing given fibrosis.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from lungtexture.anatomy.air import calibration_gain
from lungtexture.models.checks import check_pixel_count, check_spacings, check_windows
from lungtexture.models.manifest import Manifest
from lungtexture.models.runtime import Model
from lungtexture.patterns.classes import ABNORMAL, HONEYCOMBING, NORMAL, PATTERNS
from lungtexture.patterns.resolution import assessed_keys, pixel_mm
from lungtexture.patterns.sampling import Resampler, Window, attenuation_channels, load_slices
from lungtexture.scan.crops import Box
from lungtexture.scan.grids import Grid, grid_of, regrid
from lungtexture.scan.scan import Scan

SEGMENTER = "segmenter"
OUTPUTS = ("lung", "left", *(pattern.key for pattern in PATTERNS), HONEYCOMBING.key)
"""The channels of `Logits`, whatever a model's own order. Training gives its networks this one."""
LUNG, LEFT, FIRST_PATTERN = 0, 1, 2
HONEYCOMB = OUTPUTS.index(HONEYCOMBING.key)
PATTERN_CHANNELS = slice(FIRST_PATTERN, HONEYCOMB)
CHANNELS = {pattern: OUTPUTS.index(pattern.key) for pattern in PATTERNS}
NEVER = -1000
"""The logit of a class that is not assessed."""
FIXED_SIDES = {"cpu": (), "cuda": (384, 512)}
"""cuDNN plans for most of a second at each new input shape, so on a GPU slices are padded to shapes seen in warm-up."""
_LARGEST_SIZE_MULTIPLE = 512

Progress = Callable[[float], None]


@dataclass(frozen=True)
class SegmenterSettings:
    """A segmenter's preprocessing.

    Slices are clipped to `clip_hu`, resampled to `pixel_mm`, and grown to a `size_multiple` of pixels. Each is shown
    as the acquired slices nearest to `slice_offsets_mm` from it, towards the head. `smoothing_mm` says how far along
    the body each pattern's logits are then smoothed; one that it leaves out is not.
    """

    windows_hu: tuple[Window, ...]
    clip_hu: Window
    pixel_mm: float
    output_pixel_mm: float
    size_multiple: int
    slice_offsets_mm: tuple[float, ...]
    smoothing_mm: dict[str, float]

    def __post_init__(self) -> None:
        check_windows(self.clip_hu, *self.windows_hu)
        check_spacings(self.pixel_mm, self.output_pixel_mm)
        check_pixel_count(self.size_multiple, 1, _LARGEST_SIZE_MULTIPLE)
        if not math.isclose(self.stride * self.pixel_mm, self.output_pixel_mm):
            raise ValueError("output_pixel_mm must be a whole multiple of pixel_mm")
        if not (self.windows_hu and self.slice_offsets_mm and all(map(math.isfinite, self.slice_offsets_mm))):
            raise ValueError("it needs a window and a slice offset")
        abnormal = {pattern.key for pattern in ABNORMAL}
        if not all(key in abnormal and 0 < reach_mm < math.inf for key, reach_mm in self.smoothing_mm.items()):
            raise ValueError("smoothing_mm takes abnormal patterns, and distances above 0")

    @property
    def stride(self) -> int:
        return round(self.output_pixel_mm / self.pixel_mm)

    @property
    def side_multiple(self) -> int:
        """The lungs' pieces are found on a grid half as fine as the output, whose sides must therefore be even."""
        return math.lcm(self.size_multiple, 2 * self.stride)


def segmenter_settings(manifest: Manifest) -> SegmenterSettings:
    """Refuses a manifest that cannot be followed."""
    if manifest.architecture != SEGMENTER:
        raise manifest.unknown(f"the architecture {manifest.architecture}")
    manifest.check_outputs(OUTPUTS[FIRST_PATTERN:], needed=OUTPUTS[:FIRST_PATTERN])
    if NORMAL.key not in manifest.classes:
        raise manifest.faulty("normal lung is not among its classes")
    return manifest.settings(SegmenterSettings)


@dataclass(frozen=True, eq=False)
class Stack:
    """The acquired slices of an axial scan, each once. They lie at `levels` of a grid with this step.

    `air_hu` is the scan's own air, on which the slices are calibrated.
    """

    scan: Scan
    levels: np.ndarray
    step_mm: float
    air_hu: float | None = None

    def nearest(self, numbers: np.ndarray, offset_mm: float) -> np.ndarray:
        """The slices that lie nearest to this far above some others."""
        wanted = self.levels[numbers] + offset_mm / self.step_mm
        return np.asarray(np.abs(wanted[:, None] - self.levels).argmin(axis=1))


@dataclass(frozen=True)
class Logits:
    """The segmenter's output for the voxels in `box`, on `grid`. The six patterns are relative to normal lung.

    The channel HONEYCOMB is there only if honeycombing is assessed.
    """

    values: torch.Tensor
    grid: Grid
    box: Box


def segment(stack: Stack, box: Box, model: Model, batch: int, progress: Progress, may_pad: bool = False) -> Logits:
    """Run the network over a box of the stack, `batch` slices at a time. What is not assessed can never win."""
    device = model.device.kind
    settings = segmenter_settings(model.manifest)
    rows, columns = grid_of(stack.scan)
    source = rows[box[1]], columns[box[2]]
    grid = regrid(source, settings.pixel_mm, settings.side_multiple)
    coarse = regrid(grid, settings.output_pixel_mm)
    resampler = Resampler(source, grid, device)
    assessed = assessed_keys(model.manifest.stamp, pixel_mm(stack.scan))
    order = _channel_order(model.manifest, assessed)
    numbers = np.arange(len(stack.levels))[box[0]]
    shape = len(numbers), len(order), coarse[0].count, coarse[1].count
    values = torch.empty(shape, dtype=torch.float16, device=device)
    for part in batches(len(numbers), batch, progress):
        shown = np.stack([stack.nearest(numbers[part], offset) for offset in settings.slice_offsets_mm], axis=1)
        hu = load_slices(stack.scan.voxels[shown, box[1], box[2]], device, settings.clip_hu)
        hu = resampler.smooth(hu).mul_(calibration_gain(stack.air_hu))
        output = padded_logits(model, settings, hu, batch) if may_pad else _logits(model, settings, hu)
        values[part] = output.contiguous()[:, order]
        values[part, PATTERN_CHANNELS] -= values[part, FIRST_PATTERN, None].clone()
    for pattern, channel in CHANNELS.items():
        if pattern.key not in assessed:
            values[:, channel] = NEVER
    return Logits(values, coarse, box)


def padded_logits(model: Model, settings: SegmenterSettings, hu: torch.Tensor, batch: int) -> torch.Tensor:
    """For (slices, offsets, rows, columns) in HU, which the network gets in one of the device's fixed shapes."""
    count, _, rows, columns = hu.shape
    sides = FIXED_SIDES[model.device.kind]
    side = next((side for side in sides if side >= max(rows, columns) and side % settings.side_multiple == 0), None)
    if side:
        padding = 0, side - columns, 0, side - rows, 0, batch - count
        hu = torch.nn.functional.pad(hu.transpose(0, 1), padding, "replicate").transpose(0, 1)
    return _logits(model, settings, hu)[:count, :, : rows // settings.stride, : columns // settings.stride]


def batches(count: int, batch: int, progress: Progress) -> Iterator[slice]:
    for start in range(0, count, batch):
        progress(start / count)
        yield slice(start, min(start + batch, count))
    progress(1.0)


def _channel_order(manifest: Manifest, assessed: set[str]) -> list[int]:
    """The model's own channel for each of `Logits`. Normal lung holds the place of a pattern that it lacks."""
    names = OUTPUTS if HONEYCOMBING.key in assessed else OUTPUTS[:HONEYCOMB]
    return [manifest.outputs.index(name if name in manifest.outputs else NORMAL.key) for name in names]


def _logits(model: Model, settings: SegmenterSettings, hu: torch.Tensor) -> torch.Tensor:
    count, _, rows, columns = hu.shape
    channels = attenuation_channels(hu.flatten(0, 1), settings.windows_hu)
    logits = model(channels.view(count, -1, rows, columns))
    manifest = model.manifest
    if not isinstance(logits, torch.Tensor) or logits.shape[2:] != (
        rows // settings.stride,
        columns // settings.stride,
    ):
        raise manifest.faulty("the network's output is not one map with pixels of output_pixel_mm")
    # Format 1 does not tell whether a network that was not taught honeycombing has a channel for it.
    manifest.check_output_count(logits.shape[1], unnamed=0 if HONEYCOMBING.key in manifest.outputs else 1)
    return logits
