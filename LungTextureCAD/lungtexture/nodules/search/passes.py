"""The two passes of a search model: a finder over the whole lungs, and a judge of each place that it marks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage, spatial, special

from lungtexture.models.runtime import to_array, to_tensor
from lungtexture.nodules.search.settings import BLOCK_MULTIPLE, CELL_VOXELS, LEVELS, SearchSettings
from lungtexture.nodules.search.volumes import BEYOND_HU, Axes, Pyramid, Volume, cube_axes

Network = Callable[..., tuple[torch.Tensor, torch.Tensor]]
Apart = Callable[[np.ndarray, float], np.ndarray]

LEAST_LOGIT = -4.0
MOST_CANDIDATES = (144, 32, 8)
LUNG_MARGIN_MM = 6.0
"""A nodule on the pleura may lie so far outside the lungs' map, and a mass by its radius more."""
DIAMETERS_MM = (3.0, 100.0)
_LEAST_APART_MM = 4.0
_PADDING_VOXELS = np.array([CELL_VOXELS, 0, 0])
"""The finder knows a scan's end by what lies beyond it."""
_VOXELS_IN_NODULE = 12
"""A larger candidate is shown with larger voxels."""
_JUDGED_AT_ONCE = 32
_CLOSER_LOOKS = ((2, 3), (2, 4), (3, 4))
"""Mirrorings, in which a place that may be proposed is judged again."""
_CLOSER_FROM_LOGIT = -2.5


@dataclass(frozen=True, eq=False)
class Candidate:
    place: np.ndarray
    diameter_mm: float
    logit: float

    @property
    def score(self) -> float:
        return float(special.expit(self.logit))


class Lungs:
    """Where the lungs are, from a mask with coarse voxels that is not empty."""

    def __init__(self, mask: Volume) -> None:
        self.mask = mask
        rim = mask.places(np.argwhere(mask.values & ~ndimage.binary_erosion(mask.values)))
        self.low = rim.min(axis=0)
        self.high = rim.max(axis=0)
        self._rim = spatial.KDTree(rim, balanced_tree=False)

    def distances_mm(self, places: np.ndarray) -> np.ndarray:
        """0 within the lungs."""
        indices = ((places - self.mask.corner) // self.mask.steps_mm).astype(int)
        within = indices.clip(0, np.array(self.mask.values.shape) - 1)
        inside = self.mask.values[tuple(within.T)] & (within == indices).all(axis=1)
        return np.where(inside, 0, self._rim.query(places)[0])


def find_candidates(
    pyramid: Pyramid,
    lungs: Lungs,
    network: Network,
    settings: SearchSettings,
    most: Sequence[int] = MOST_CANDIDATES,
    least_logit: float = LEAST_LOGIT,
    floor_mm: float = 0,
) -> list[Candidate]:
    """What the finder marks in or on the lungs at each level, and none under `floor_mm`.

    No level displaces another's: a part of a large lesion often outscores the whole, and the judge rejects the part.
    """
    finest = pyramid.levels[0].around(lungs.low - LUNG_MARGIN_MM, lungs.high + LUNG_MARGIN_MM)
    found: list[Candidate] = []
    for level, volume in enumerate([finest, *pyramid.levels[1:]]):
        places, diameters_mm, logits = peaks(volume, level, network, settings, least_logit)
        near = lungs.distances_mm(places) <= LUNG_MARGIN_MM + diameters_mm / 2
        near &= diameters_mm >= floor_mm
        marked = list(map(Candidate, places[near], diameters_mm[near].tolist(), logits[near].tolist()))
        found += distinct(marked, _smaller_radius, most[level])
    return found


def peaks(
    volume: Volume, level: int, network: Network, settings: SearchSettings, least_logit: float = LEAST_LOGIT
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The places, diameters and logits of the cells that outscore their six neighbours."""
    sides = zip(_PADDING_VOXELS, volume.values.shape, strict=True)
    padding = [(before, before + -(count + 2 * before) % BLOCK_MULTIPLE) for before, count in sides]
    block = to_tensor(np.pad(volume.values, padding, constant_values=BEYOND_HU)).float()[None, None]
    maps = to_array(network(block, torch.eye(LEVELS)[level : level + 1], *_no_patches(settings))[0][0].float())
    highest = ndimage.maximum_filter(maps[0], footprint=ndimage.generate_binary_structure(3, 1))
    cells = np.argwhere((maps[0] == highest) & (maps[0] > least_logit))
    answers = maps[:, *cells.T].T.astype(float)
    cell_mm = CELL_VOXELS * volume.steps_mm
    places = volume.corner - _PADDING_VOXELS * volume.steps_mm + (cells + 0.5 + answers[:, 1:4]) * cell_mm
    return places, (np.exp(answers[:, 4]) * cell_mm[0]).clip(*DIAMETERS_MM), answers[:, 0]


def distinct(candidates: Sequence[Candidate], apart_mm: Apart, most: int) -> list[Candidate]:
    """The likeliest, without any that lies nearer to a likelier one than `apart_mm` of their two diameters."""
    ranked = sorted(candidates, key=lambda candidate: -candidate.logit)
    places = np.reshape([one.place for one in ranked], (-1, 3))
    diameters_mm = np.array([one.diameter_mm for one in ranked])
    free = np.ones(len(ranked), bool)
    kept: list[Candidate] = []
    for number, one in enumerate(ranked):
        if free[number] and len(kept) < most:
            kept.append(one)
            free &= np.linalg.norm(places - one.place, axis=1) >= apart_mm(diameters_mm, one.diameter_mm)
    return kept


def _smaller_radius(diameters_mm: np.ndarray, diameter_mm: float) -> np.ndarray:
    return np.maximum(np.minimum(diameters_mm, diameter_mm) / 2, _LEAST_APART_MM)


def _larger_radius(diameters_mm: np.ndarray, diameter_mm: float) -> np.ndarray:
    return np.maximum(diameters_mm, diameter_mm) / 2


def best_of_each(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Of judged candidates, one for each thing that they lie on, the likeliest first."""
    return distinct(candidates, _larger_radius, len(candidates))


def patch_axes(place: np.ndarray, diameter_mm: float, settings: SearchSettings, zoom: np.ndarray | float = 1.0) -> Axes:
    """The grid on which the judge sees a candidate."""
    step_mm = max(settings.detail_mm, diameter_mm / _VOXELS_IN_NODULE) * zoom
    return cube_axes(place, step_mm, settings.detail_voxels)


def judged(
    candidates: Sequence[Candidate], pyramid: Pyramid, network: Network, settings: SearchSettings
) -> list[Candidate]:
    """With the logits of both passes mixed."""
    results = []
    for first in range(0, len(candidates), _JUDGED_AT_ONCE):
        batch = candidates[first : first + _JUDGED_AT_ONCE]
        details = np.stack([pyramid.on(patch_axes(one.place, one.diameter_mm, settings)) for one in batch])
        logits = _judge(network, to_tensor(details)[:, None], torch.tensor([one.diameter_mm for one in batch]))
        for one, logit in zip(batch, logits.tolist(), strict=True):
            results.append(replace(one, logit=logit + settings.finder_share * (one.logit - logit)))
    return results


def _judge(network: Network, details: torch.Tensor, sizes: torch.Tensor) -> torch.Tensor:
    blocks = torch.empty(0, 1, *[BLOCK_MULTIPLE] * 3), torch.empty(0, LEVELS)
    logits = network(*blocks, details, sizes)[1].float().cpu().clone()
    close = logits > _CLOSER_FROM_LOGIT
    if close.any():
        mirrored = torch.cat([details[close].flip(axes) for axes in _CLOSER_LOOKS])
        again = network(*blocks, mirrored, sizes[close].repeat(len(_CLOSER_LOOKS)))[1].float().cpu()
        logits[close] = torch.cat([logits[close], again]).view(len(_CLOSER_LOOKS) + 1, -1).mean(dim=0)
    return logits


def _no_patches(settings: SearchSettings) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.empty(0, 1, *[settings.detail_voxels] * 3), torch.empty(0)
