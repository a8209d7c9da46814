"""Lungs with their lobes, as the network sees them: bent, turned, bitten and cut off at random."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lungtexture.anatomy.lobes.outline import Outline, coarsened, outlines
from lungtexture.anatomy.lobes.settings import LobeSettings
from lungtexture.anatomy.lobes.shape import cell_axes, cell_points, occupancy_at, sampled, smoothed
from lungtexture.anatomy.regions import LOBE_SIDES, LOBE_VALUES
from lungtexture.files import write_atomically
from lungtexture.models.runtime import to_tensor
from lungtexture.scan.geometry import axial_view
from lungtexture.training.lobes.cases import LobeCase, lungs_of

SMALLEST_LOBE_SHARE = 0.03
"""Of its lung. A map with a smaller lobe is of a lobectomy, a collapse, a fragment or a mistake."""
SHORTEST_LUNG_MM = 130.0
"""About half an adult's."""

# Swept with the numbers of `recipe`.
TURN_DEGREES = 4.0
STRETCH = 0.06
SHIFT_MM = 3.0
BEND_MM = 3.0
"""These four are standard deviations."""
CUT_CHANCE, MOST_CUT_SHARE = 0.12, 0.45
BITE_CHANCE, BITE_RADII_MM = 0.4, (10.0, 32.0)
"""A lung map may leave out a mass, or take in the vessels of the hilum."""
SWELLING = 0.6
"""Occupancy is raised to a power within this many e-folds of 1, as if the lung were drawn tighter or looser."""
_BEND_KNOTS = 4


@dataclass(frozen=True, eq=False)
class LabelledLung:
    """`smooth` and `lobes` lie on the grid of the outline's mask."""

    outline: Outline
    smooth: np.ndarray
    lobes: np.ndarray


def labelled_lungs(case: LobeCase, work: Path | None) -> list[LabelledLung]:
    """Those of a case's lungs that have all their lobes."""
    lobes, step_mm = _coarse_lobes(case, work)
    found = []
    for outline in outlines(lungs_of(lobes), step_mm):
        values = [LOBE_VALUES[lobe] for lobe, side in LOBE_SIDES.items() if side == outline.side]
        own = lobes[outline.box] * np.isin(lobes[outline.box], values)
        counts = np.array([np.count_nonzero(own == value) for value in values])
        if counts.min() >= SMALLEST_LOBE_SHARE * counts.sum() and outline.height_mm >= SHORTEST_LUNG_MM:
            found.append(LabelledLung(outline, smoothed(outline).astype(np.float16), own))
    return found


def _coarse_lobes(case: LobeCase, work: Path | None) -> tuple[np.ndarray, np.ndarray]:
    kept = work and work / f"lobes-{hashlib.sha256(case.path.read_bytes()).hexdigest()}.npz"
    if kept and kept.is_file():
        with np.load(kept) as stored:
            return stored["lobes"], stored["step_mm"]
    upright = axial_view(case.read()).scan
    lobes, step_mm = coarsened(upright.voxels, upright.spacing[::-1])
    if kept:
        with write_atomically(kept) as temporary, temporary.open("wb") as file:
            np.savez(file, lobes=lobes, step_mm=step_mm)
    return lobes, step_mm


def random_batch(
    lungs: Sequence[LabelledLung], count: int, settings: LobeSettings, rng: np.random.Generator
) -> list[torch.Tensor]:
    """Occupancy, side and lobes."""
    samples = [_varied(lungs[number], settings, rng) for number in rng.integers(len(lungs), size=count)]
    return [torch.stack(part) for part in zip(*samples, strict=True)]


def _varied(lung: LabelledLung, settings: LobeSettings, rng: np.random.Generator) -> tuple[torch.Tensor, ...]:
    outline = _cut_off(lung.outline, rng) if rng.random() < CUT_CHANCE else lung.outline
    turn = Rotation.from_rotvec(rng.normal(0, TURN_DEGREES, 3), degrees=True).as_matrix()
    axes = np.exp(rng.normal(0, STRETCH, (3, 1))) * turn @ cell_axes(outline, settings)
    points = cell_points(settings, axes, outline.centre_mm + rng.normal(0, SHIFT_MM, 3)) + _bend(settings, rng)
    smooth = lung.smooth.astype(np.float32)
    if rng.random() < BITE_CHANCE:
        _bite(smooth, outline.step_mm, rng)
    occupancy = occupancy_at(smooth, outline, points)
    power = math.exp(rng.uniform(-SWELLING, SWELLING))
    occupancy = torch.where(occupancy > 0, occupancy.abs() ** power, occupancy)
    lobes = sampled(lung.lobes, outline.start_mm, outline.step_mm, points, "nearest") * (occupancy >= 0)
    return occupancy, torch.tensor([float(outline.is_left)]), lobes


def _cut_off(outline: Outline, rng: np.random.Generator) -> Outline:
    levels = np.flatnonzero(outline.mask.any(axis=(1, 2)))
    lost = int(rng.uniform(0, MOST_CUT_SHARE) * len(levels))
    mask = outline.mask.copy()
    below, above = outline.ends_mm
    if rng.random() < 0.5:
        mask[: levels[lost]] = False
        below = outline.start_mm[0] + (levels[lost] - 0.5) * outline.step_mm[0]
    else:
        mask[levels[-1 - lost] + 1 :] = False
        above = outline.start_mm[0] + (levels[-1 - lost] + 0.5) * outline.step_mm[0]
    return replace(outline, mask=mask, ends_mm=(below, above))


def _bend(settings: LobeSettings, rng: np.random.Generator) -> torch.Tensor:
    field = rng.normal(0, BEND_MM, (_BEND_KNOTS,) * 3 + (3,)).astype(np.float32)
    for count in settings.shape[::-1]:
        weights = ndimage.zoom(np.eye(_BEND_KNOTS, dtype=np.float32), (count / _BEND_KNOTS, 1), order=1)
        field = np.tensordot(weights, field, (1, 2))
    return to_tensor(field)


def _bite(smooth: np.ndarray, step_mm: np.ndarray, rng: np.random.Generator) -> None:
    """Take a ball out of the lung's edge, or add one, in place."""
    edge = np.flatnonzero(np.abs(smooth - 0.5) < 0.2)
    centre = np.unravel_index(rng.choice(edge), smooth.shape)
    offsets = np.ix_(*((np.arange(n) - at) * mm for n, at, mm in zip(smooth.shape, centre, step_mm, strict=True)))
    distance = np.sqrt(sum(offset.astype(np.float32) ** 2 for offset in offsets))
    ball = ((rng.uniform(*BITE_RADII_MM) - distance) / (2 * step_mm.min())).clip(0, 1)
    smooth += ball * (rng.integers(2) - smooth)
