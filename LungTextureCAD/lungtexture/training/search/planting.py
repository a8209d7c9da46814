"""Real nodules pasted into a whole scan at their true size, for scoring."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from lungtexture.nodules.search.volumes import Volume
from lungtexture.training.nodules.cases import NODULE, NoduleCase
from lungtexture.training.search.hosts import Host
from lungtexture.training.search.lesions import SAME_SLICES_RATIO, Lesion, covered, lifted, paste
from lungtexture.training.search.stock import fits, is_sure

_APART_MM = 20
"""Between two nodules' edges, so that the judge does not see a small one's neighbour."""
_TRIES = 200


@dataclass(frozen=True, eq=False)
class Planted:
    case: NoduleCase
    place: np.ndarray
    diameter_mm: float


def queues_for(slices_mm: Sequence[float], cases: Iterable[NoduleCase], rng: Generator) -> list[deque[NoduleCase]]:
    """The sure nodules, shared out among scans with such slices: each to one whose slices are about like its own."""
    queues: list[deque[NoduleCase]] = [deque() for _ in slices_mm]
    for case in cases:
        if case.kind == NODULE and is_sure(case):
            unlike = np.abs(np.log(np.array(slices_mm) / case.scan.spacing[2]))
            queues[rng.choice(np.flatnonzero(unlike <= max(unlike.min(), np.log(SAME_SLICES_RATIO))))].append(case)
    return queues


def plant(volume: Volume, host: Host, waiting: deque[NoduleCase], count: int, rng: Generator) -> list[Planted]:
    """Paste up to so many of the waiting nodules into the host's voxels. One that fits nowhere is passed over."""
    planted: list[Planted] = []
    sites = host.sites
    while waiting and len(planted) < count:
        case = waiting.popleft()
        lesion = lifted(case, rng)
        radius_mm = lesion.diameter_mm / 2
        free = fits(lesion, 1, sites.depths_mm) & host.marked.clear(sites.places, radius_mm)
        for other in planted:
            free &= np.linalg.norm(sites.places - other.place, axis=1) > radius_mm + other.diameter_mm / 2 + _APART_MM
        for site in rng.permutation(np.flatnonzero(free))[:_TRIES]:
            if (place := _pasted(volume, lesion.facing(sites.outward[site], rng), sites.places[site])) is not None:
                planted.append(Planted(case, place, lesion.diameter_mm))
                break
    return planted


def _pasted(volume: Volume, lesion: Lesion, site: np.ndarray) -> np.ndarray | None:
    filling = lesion.placed(site, volume.axes[0])
    part = covered(volume, filling)
    exact = replace(part, values=part.values.astype(np.float32))
    place = paste(exact, filling)
    part.values[...] = exact.values.round()
    return place
