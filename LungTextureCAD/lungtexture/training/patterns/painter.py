"""An endless stream of training slices with simulated and grafted disease."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from lungtexture.patterns.classes import CONSOLIDATION, EMPHYSEMA, FIBROSIS, GROUND_GLASS, MICRONODULES, PATTERNS
from lungtexture.patterns.figures import main_labels
from lungtexture.simulation import diseases, fibrosis, harmless, lesions
from lungtexture.simulation.canvas import Canvas
from lungtexture.training.patterns import allowed as bits
from lungtexture.training.patterns.grafts import Donors, graft
from lungtexture.training.patterns.networks import PIXEL_MM
from lungtexture.training.patterns.prepare import CROPS, SERIES, Prepared
from lungtexture.training.patterns.slices import SIDE_PIXELS, maybe_destroyed

SHARES = {SERIES: 0.58, CROPS: 0.2}
"""Of the painted slices. Labelled cases are painted too, so that no pattern is tied to one source."""
LABELLED_SHARE = 0.22
PATTERN_CHANCES = {EMPHYSEMA: 0.18, GROUND_GLASS: 0.26, FIBROSIS: 0.27, MICRONODULES: 0.13, CONSOLIDATION: 0.16}
PATTERN_COUNT_CHANCES = (0.27, 0.48, 0.21, 0.04)
EFFUSION_CHANCE, HARMLESS_CHANCE, GRAFT_CHANCE, ONE_LUNG_CHANCE = 0.08, 0.18, 0.22, 0.25
LESION_CHANCES = {lesions.bulla: 0.05, lesions.mass: 0.1, lesions.collapse: 0.11}
"""Collapse is painted more often than effusion, since in doubt the network leaves out what it has seen less."""
HONEYCOMBED_CHANCE = 0.4
"""Of painted fibrosis, which then has honeycombing for certain. The rest has it by the simulator's own chance."""
ROUGHENED_CHANCE = 0.4
MOSAIC_SHARE = 0.03
FEWEST_LUNG_PIXELS, FEWEST_FREE_PIXELS, LARGE_LUNG_PIXELS = 300, 100, 5000
VARIANTS_PER_PAINTER = 10

Example = dict[str, np.ndarray]


def example(scan: Prepared, index: int) -> Example:
    """One slice in the middle of a square of SIDE_PIXELS. `box` bounds the lungs of its whole scan."""
    slices = scan.slices
    spare = SIDE_PIXELS - np.array(slices.hu.shape[1:])
    pad = [(extra // 2, extra - extra // 2) for extra in spare]
    shadow = np.pad(slices.sides[:: max(len(slices.sides) // 8, 1)].any(0) | (slices.sides[index] > 0), pad)
    rows, columns = (np.flatnonzero(shadow.any(axis) if shadow.any() else ~shadow.any(axis)) for axis in (1, 0))
    return {
        "hu": np.pad(slices.hu[index], pad, "edge"),
        "allowed": np.pad(slices.allowed[index], pad, constant_values=bits.UNKNOWN),
        "sides": np.pad(slices.sides[index], pad),
        "box": np.array([rows[0], rows[-1] + 1, columns[0], columns[-1] + 1]),
        "label": np.array(slices.labels[index]),
        "tagged": np.array(slices.tagged[index]),
        "estimated_hu": np.array(scan.estimated_hu),
    }


class Painter(torch.utils.data.IterableDataset[Example]):
    def __init__(self, scans: Sequence[Prepared], seed: int) -> None:
        self._scans, self._seed = scans, seed
        kinds = [scan.source if scan.fold is None else "" for scan in scans]
        weights = np.array([SHARES.get(kind, LABELLED_SHARE) / kinds.count(kind) for kind in kinds])
        self._weights = weights / weights.sum()
        self._donors = Donors([scan for scan in scans if scan.fold is not None])

    def __iter__(self) -> Iterator[Example]:
        worker = torch.utils.data.get_worker_info()
        seed = self._seed * 64 + (worker.id if worker else 0)
        rng = np.random.default_rng(seed)
        variants = range(1000 + seed * VARIANTS_PER_PAINTER, 1000 + (seed + 1) * VARIANTS_PER_PAINTER)
        while True:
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
        box = None, slice(max(top - 8, 0), bottom + 8), slice(max(left - 8, 0), right + 8)
        hu, allowed, sides = (made[key][box] for key in ("hu", "allowed", "sides"))
        thickness_mm = max(thickness_mm * rng.uniform(0.7, 1.1), 0.6)
        spacing = np.array([thickness_mm, PIXEL_MM, PIXEL_MM])
        canvas = Canvas(hu.astype(np.float32), sides > 0, spacing, thickness_mm, rng, variants)

        side = sides == rng.choice(np.unique(sides[sides > 0]))
        whole_lung = side.sum() > LARGE_LUNG_PIXELS and not (allowed[side] & bits.OUTSIDE).all()
        if whole_lung and rng.random() < EFFUSION_CHANCE:
            fluid = harmless.effusion(canvas, side)
            allowed[fluid], sides[fluid] = bits.OUTSIDE, 0
        if not canvas.lungs.any():
            return
        healthy = bits.surely(allowed, bits.NORMAL)[canvas.lungs].mean() > 0.9
        for edit in harmless.IN_LUNG_EDITS:
            if rng.random() < HARMLESS_CHANCE and (healthy or edit not in harmless.BREATHS):
                edit(canvas)
        if self._donors and rng.random() < GRAFT_CHANCE:
            donor = self._donors.draw(rng)
            for _ in range(rng.integers(1, 5)):
                if (free := canvas.lungs & (allowed & bits.NORMAL > 0)).sum() > FEWEST_FREE_PIXELS:
                    graft(canvas, allowed, free, donor)
        else:
            _paint_patterns(canvas, allowed, side)
        _roughen_beside_fibrosis(canvas, allowed)
        for lesion, chance in LESION_CHANCES.items():
            if whole_lung and rng.random() < chance and (side & canvas.lungs).any():
                lesion(canvas, side & canvas.lungs)

        painted = canvas.painted > 0
        allowed[painted] = (allowed & bits.OUTSIDE | bits.of_map(canvas.painted, canvas.honeycombing))[painted]
        hu[:] = canvas.hu.clip(-1024, 600)
        made["label"] = np.array(_slice_label(allowed[canvas.lungs]))


def _paint_patterns(canvas: Canvas, allowed: np.ndarray, side: np.ndarray) -> None:
    rng, patterns = canvas.rng, list(PATTERN_CHANCES)
    count = rng.choice(len(PATTERN_COUNT_CHANCES), p=PATTERN_COUNT_CHANCES)
    for choice in sorted(rng.choice(len(patterns), count, replace=False, p=list(PATTERN_CHANCES.values()))):
        pattern = patterns[choice]
        free = canvas.lungs & (allowed & bits.NORMAL > 0) & (canvas.painted == 0)
        if pattern in (EMPHYSEMA, MICRONODULES):
            free &= allowed & bits.OPACITIES == 0
        if rng.random() < ONE_LUNG_CHANCE:
            free &= side
        if free.sum() > FEWEST_FREE_PIXELS:
            region = diseases.usual_region(canvas, pattern, free)
            if pattern is FIBROSIS and rng.random() < HONEYCOMBED_CHANCE:
                fibrosis.paint_fibrosis(canvas, region, honeycomb_chance=1)
            else:
                diseases.paint(canvas, pattern, region)
            if pattern is EMPHYSEMA:
                allowed[region & maybe_destroyed(canvas.hu, canvas.lungs)] |= bits.EMPHYSEMA


def _roughen_beside_fibrosis(canvas: Canvas, allowed: np.ndarray) -> None:
    fibrotic = (canvas.painted == FIBROSIS.value) | bits.surely(allowed, bits.FIBROSIS)
    if fibrotic.any() and canvas.rng.random() < ROUGHENED_CHANCE:
        region = canvas.lungs & (canvas.painted == 0) & (allowed & bits.NORMAL > 0)
        region &= canvas.smooth(60) > canvas.rng.uniform(-2, 0.5)
        fibrosis.roughen(canvas, region)
        allowed[region] |= bits.RETICULATION


def _mirror_patches(made: Example, rng: np.random.Generator) -> None:
    """Replace the slice by mosaics of small patches, so that the network reads texture without its surroundings too."""
    block, source = SIDE_PIXELS // 4, {key: made[key].copy() for key in ("hu", "allowed")}
    corners = np.clip(rng.choice(np.argwhere(made["sides"]), (4, 4)) - 11, 0, SIDE_PIXELS - 30)
    for row, column in np.ndindex(4, 4):
        (top, left), size = corners[row, column], int(rng.integers(18, 30))
        for key, image in source.items():
            mosaic = np.pad(image[top : top + size, left : left + size], (0, block - size), "symmetric")
            made[key][row * block :, column * block :][:block, :block] = mosaic
    made["allowed"] = np.where(made["allowed"] == bits.OUTSIDE, bits.UNKNOWN, made["allowed"] | bits.OUTSIDE)
    made["sides"][:], made["label"] = 0, np.array(0)


def _slice_label(allowed: np.ndarray) -> int:
    """The Pattern.value of a painted slice, or 0 where too much of its lung is in doubt."""
    counts = np.array([bits.surely(allowed, int(bits.BY_VALUE[pattern.value])).sum() for pattern in PATTERNS])
    doubtful = len(allowed) - counts.sum()
    counts[0] += doubtful
    label = int(main_labels(counts))
    return label + 1 if doubtful < (counts[label] if label else 0.1 * len(allowed)) else 0
