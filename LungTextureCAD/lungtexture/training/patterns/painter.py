"""An endless stream of training slices with simulated and grafted disease. Numbers are set by eye."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from lungtexture.patterns.classes import (
    CONSOLIDATION,
    EMPHYSEMA,
    FIBROSIS,
    GROUND_GLASS,
    MICRONODULES,
    PATTERNS,
    Pattern,
)
from lungtexture.patterns.figures import main_labels
from lungtexture.simulation import diseases, emphysema, fibrosis, harmless, lesions
from lungtexture.simulation.canvas import Canvas
from lungtexture.training.patterns import allowed as bits
from lungtexture.training.patterns.grafts import Donor, Donors, graft
from lungtexture.training.patterns.networks import PIXEL_MM
from lungtexture.training.patterns.prepare import CROPS, SERIES, Prepared
from lungtexture.training.patterns.slices import SIDE_PIXELS, maybe_destroyed

SHARES = {SERIES: 0.58, CROPS: 0.2}
"""Of the painted slices. Labelled cases are painted too, so that no pattern is tied to one source."""
LABELLED_SHARE = 0.22
PATTERN_CHANCES = {EMPHYSEMA: 0.2, GROUND_GLASS: 0.22, FIBROSIS: 0.27, MICRONODULES: 0.17, CONSOLIDATION: 0.14}
PATTERN_COUNT_CHANCES = (0.27, 0.48, 0.21, 0.04)
ONE_LUNG_CHANCE = 0.25
EFFUSION_CHANCE = 0.08
HARMLESS_CHANCE = 0.18
HEALTHY_FROM_SHARE = 0.9
GRAFT_CHANCE = 0.22
MOST_GRAFTS = 4
LESION_CHANCES = {lesions.bulla: 0.07, lesions.mass: 0.1, lesions.collapse: 0.08}
"""With more collapse, the network takes the top of the liver for one."""
MILD_EMPHYSEMA_CHANCE = 0.4
HONEYCOMBED_CHANCE = 0.4
"""Of painted fibrosis, which then has honeycombing for certain. The rest has it by the simulator's own chance."""
MICRONODULES_BESIDE_FIBROSIS_CHANCE = 0.15
"""Of slices that drew both. They meet in sarcoidosis and dust diseases, but as a rule dots there are fibrosis."""
FOCAL_MICRONODULES_CHANCE = 0.35
"""As in bronchiolitis. A network that sees only broad regions learns to pass over a cluster."""
FOCUS_RADIUS_MM = (18, 45)
ROUGHENED_CHANCE = 0.65
ROUGHENED_SCALE_MM = 60
ROUGHENED_THRESHOLD = (-2, 0.5)

MOSAIC_SHARE = 0.03
MOSAICS_ACROSS = 4
PATCH_PIXELS = (18, 30)
PATCH_REACH_PIXELS = 11

FEWEST_LUNG_PIXELS = 300
FEWEST_FREE_PIXELS = 100
LARGE_LUNG_PIXELS = 5000
SLICES_FOR_BOX = 8
MARGIN_PIXELS = 8
THICKNESS_FACTOR = (0.7, 1.1)
THINNEST_MM = 0.6
PAINTED_HU = (-1024, 600)
MOST_DOUBT_IN_NORMAL_SHARE = 0.1

SEEDS_PER_RUN = 64
FIRST_VARIANT = 1000
"""The texture tiles before it are left to evaluation."""
VARIANTS_PER_PAINTER = 1000
VARIANTS_AT_A_TIME = 10
SLICES_PER_VARIANT = 300
"""A tile takes as long to make as several slices, so the ones in use are replaced slowly."""

Example = dict[str, np.ndarray]


def example(scan: Prepared, index: int) -> Example:
    """One slice in the middle of a square of SIDE_PIXELS. `box` bounds the lungs of its whole scan."""
    slices = scan.slices
    spare = SIDE_PIXELS - np.array(slices.hu.shape[1:])
    pad = [(extra // 2, extra - extra // 2) for extra in spare]
    stride = max(len(slices.sides) // SLICES_FOR_BOX, 1)
    shadow = slices.sides[::stride].any(0) | (slices.sides[index] > 0)
    return {
        "hu": np.pad(slices.hu[index], pad, "edge"),
        "allowed": np.pad(slices.allowed[index], pad, constant_values=bits.UNKNOWN),
        "sides": np.pad(slices.sides[index], pad),
        "box": _bounds(np.pad(shadow, pad)),
        "label": np.array(slices.labels[index]),
        "tagged": np.array(slices.tagged[index]),
        "estimated_hu": np.array(scan.estimated_hu),
    }


def _bounds(mask: np.ndarray) -> np.ndarray:
    """Top, bottom, left and right. An empty mask gives the whole image."""
    if not mask.any():
        mask = ~mask
    rows = np.flatnonzero(mask.any(1))
    columns = np.flatnonzero(mask.any(0))
    return np.array([rows[0], rows[-1] + 1, columns[0], columns[-1] + 1])


class Painter(torch.utils.data.IterableDataset[Example]):
    def __init__(self, scans: Sequence[Prepared], seed: int) -> None:
        self._scans = scans
        self._seed = seed
        kinds = [scan.source if scan.fold is None else "" for scan in scans]
        weights = np.array([SHARES.get(kind, LABELLED_SHARE) / kinds.count(kind) for kind in kinds])
        self._weights = weights / weights.sum()
        self._donors = Donors([scan for scan in scans if scan.fold is not None])

    def __iter__(self) -> Iterator[Example]:
        worker = torch.utils.data.get_worker_info()
        seed = self._seed * SEEDS_PER_RUN + (worker.id if worker else 0)
        rng = np.random.default_rng(seed)
        for number in itertools.count():
            oldest = FIRST_VARIANT + seed * VARIANTS_PER_PAINTER + number // SLICES_PER_VARIANT
            variants = range(oldest, oldest + VARIANTS_AT_A_TIME)
            scan = self._scans[rng.choice(len(self._scans), p=self._weights)]
            index = int(rng.integers(len(scan.slices.hu)))
            made = example(scan, index)
            if (made["sides"] > 0).sum() > FEWEST_LUNG_PIXELS and not made["tagged"]:
                self._paint(made, float(scan.slices.thickness_mm[index]), rng, variants)
                if rng.random() < MOSAIC_SHARE and made["sides"].any():
                    _mirror_patches(made, rng)
            yield made

    def _paint(self, made: Example, thickness_mm: float, rng: np.random.Generator, variants: range) -> None:
        top, bottom, left, right = made["box"]
        rows = slice(max(top - MARGIN_PIXELS, 0), bottom + MARGIN_PIXELS)
        columns = slice(max(left - MARGIN_PIXELS, 0), right + MARGIN_PIXELS)
        hu, allowed, sides = (made[key][None, rows, columns] for key in ("hu", "allowed", "sides"))
        thickness_mm = max(thickness_mm * rng.uniform(*THICKNESS_FACTOR), THINNEST_MM)
        spacing = np.array([thickness_mm, PIXEL_MM, PIXEL_MM])
        canvas = Canvas(hu.astype(np.float32), sides > 0, spacing, thickness_mm, rng, variants)

        side = sides == rng.choice(np.unique(sides[sides > 0]))
        outline_known = not (allowed[side] & bits.OUTSIDE).all()
        whole_lung = outline_known and side.sum() > LARGE_LUNG_PIXELS
        if whole_lung and rng.random() < EFFUSION_CHANCE:
            fluid = harmless.effusion(canvas, side)
            allowed[fluid] = bits.OUTSIDE
            sides[fluid] = 0
        if not canvas.lungs.any():
            return
        _edit_harmlessly(canvas, allowed)
        if self._donors and rng.random() < GRAFT_CHANCE:
            _add_grafts(canvas, allowed, self._donors.draw(rng))
        else:
            _paint_patterns(canvas, allowed, side)
        _roughen_beside_fibrosis(canvas, allowed)
        if whole_lung:
            _add_lesions(canvas, side & canvas.lungs)

        painted = canvas.painted > 0
        patterns = bits.of_map(canvas.painted, canvas.honeycombing)
        allowed[painted] = (allowed[painted] & bits.OUTSIDE) | patterns[painted]
        hu[:] = canvas.hu.clip(*PAINTED_HU)
        made["label"] = np.array(_slice_label(allowed[canvas.lungs]))


def _free_lung(canvas: Canvas, allowed: np.ndarray) -> np.ndarray:
    """What may be normal, and is not painted yet."""
    return np.asarray(canvas.lungs & (allowed & bits.NORMAL > 0) & (canvas.painted == 0))


def _edit_harmlessly(canvas: Canvas, allowed: np.ndarray) -> None:
    healthy = bits.surely(allowed, bits.NORMAL)[canvas.lungs].mean() > HEALTHY_FROM_SHARE
    for edit in harmless.IN_LUNG_EDITS:
        suitable = healthy or edit not in harmless.BREATHS
        if canvas.rng.random() < HARMLESS_CHANCE and suitable:
            edit(canvas)


def _add_grafts(canvas: Canvas, allowed: np.ndarray, donor: Donor) -> None:
    for _ in range(canvas.rng.integers(1, MOST_GRAFTS + 1)):
        free = _free_lung(canvas, allowed)
        if free.sum() > FEWEST_FREE_PIXELS:
            graft(canvas, allowed, free, donor)


def _add_lesions(canvas: Canvas, lung: np.ndarray) -> None:
    for lesion, chance in LESION_CHANCES.items():
        if canvas.rng.random() < chance and lung.any():
            lesion(canvas, lung)


def _paint_patterns(canvas: Canvas, allowed: np.ndarray, side: np.ndarray) -> None:
    rng = canvas.rng
    patterns = list(PATTERN_CHANCES)
    count = rng.choice(len(PATTERN_COUNT_CHANCES), p=PATTERN_COUNT_CHANCES)
    choices = rng.choice(len(patterns), count, replace=False, p=list(PATTERN_CHANCES.values()))
    for choice in sorted(choices):
        pattern = patterns[choice]
        beside_fibrosis = pattern is MICRONODULES and _is_fibrotic(canvas, allowed)
        if beside_fibrosis and rng.random() > MICRONODULES_BESIDE_FIBROSIS_CHANCE:
            continue
        free = _free_lung(canvas, allowed)
        if pattern in (EMPHYSEMA, MICRONODULES):
            free &= allowed & bits.OPACITIES == 0
        if rng.random() < ONE_LUNG_CHANCE:
            free &= side
        if free.sum() > FEWEST_FREE_PIXELS:
            _paint_pattern(canvas, allowed, pattern, free)


def _paint_pattern(canvas: Canvas, allowed: np.ndarray, pattern: Pattern, free: np.ndarray) -> None:
    if pattern is MICRONODULES and canvas.rng.random() < FOCAL_MICRONODULES_CHANCE:
        region = _focus(free, canvas.rng)
    else:
        region = diseases.usual_region(canvas, pattern, free)
    if pattern is FIBROSIS and canvas.rng.random() < HONEYCOMBED_CHANCE:
        fibrosis.paint_fibrosis(canvas, region, honeycomb_chance=1)
    elif pattern is EMPHYSEMA and canvas.rng.random() < MILD_EMPHYSEMA_CHANCE:
        emphysema.paint_mild_emphysema(canvas, region)
    else:
        diseases.paint(canvas, pattern, region)
    if pattern is EMPHYSEMA:
        allowed[region & maybe_destroyed(canvas.hu, canvas.lungs)] |= bits.EMPHYSEMA


def _focus(free: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The free lung around one of its pixels."""
    _, row, column = rng.choice(np.argwhere(free))
    rows, columns = np.indices(free.shape[1:])
    distance_mm = PIXEL_MM * np.hypot(rows - row, columns - column)
    return np.asarray(free & (distance_mm < rng.uniform(*FOCUS_RADIUS_MM)))


def _is_fibrotic(canvas: Canvas, allowed: np.ndarray) -> bool:
    return bool((canvas.painted == FIBROSIS.value).any() or bits.surely(allowed, bits.FIBROSIS).any())


def _roughen_beside_fibrosis(canvas: Canvas, allowed: np.ndarray) -> None:
    if _is_fibrotic(canvas, allowed) and canvas.rng.random() < ROUGHENED_CHANCE:
        region = _free_lung(canvas, allowed)
        region &= canvas.smooth(ROUGHENED_SCALE_MM) > canvas.rng.uniform(*ROUGHENED_THRESHOLD)
        fibrosis.roughen(canvas, region)
        allowed[region] |= bits.RETICULATION


def _mirror_patches(made: Example, rng: np.random.Generator) -> None:
    """Replace the slice by mosaics of small patches, so that the network reads texture without its surroundings too."""
    block = SIDE_PIXELS // MOSAICS_ACROSS
    source = {key: made[key].copy() for key in ("hu", "allowed")}
    middles = rng.choice(np.argwhere(made["sides"]), (MOSAICS_ACROSS, MOSAICS_ACROSS))
    corners = np.clip(middles - PATCH_REACH_PIXELS, 0, SIDE_PIXELS - max(PATCH_PIXELS))
    for row, column in np.ndindex(MOSAICS_ACROSS, MOSAICS_ACROSS):
        top, left = corners[row, column]
        size = int(rng.integers(*PATCH_PIXELS))
        for key, image in source.items():
            patch = image[top : top + size, left : left + size]
            mosaic = np.pad(patch, (0, block - size), "symmetric")
            made[key][row * block :, column * block :][:block, :block] = mosaic
    made["allowed"] = np.where(made["allowed"] == bits.OUTSIDE, bits.UNKNOWN, made["allowed"] | bits.OUTSIDE)
    made["sides"][:] = 0
    made["label"] = np.array(0)


def _slice_label(allowed: np.ndarray) -> int:
    """The Pattern.value of a painted slice, or 0 where too much of its lung is in doubt."""
    counts = np.array([bits.surely(allowed, int(bits.BY_VALUE[pattern.value])).sum() for pattern in PATTERNS])
    doubtful = len(allowed) - counts.sum()
    counts[0] += doubtful
    main = int(main_labels(counts))
    is_normal = main == 0
    most_doubt = MOST_DOUBT_IN_NORMAL_SHARE * len(allowed) if is_normal else counts[main]
    return PATTERNS[main].value if doubtful < most_doubt else 0
