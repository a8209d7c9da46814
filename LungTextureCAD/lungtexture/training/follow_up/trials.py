"""A real scan and its simulated repeats, with nodules whose change is known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from lungtexture.engine import Engine
from lungtexture.nodules.classes import NON_SOLID, PART_SOLID, SOLID
from lungtexture.nodules.course import GONE, GROWING, NEW, STABLE
from lungtexture.nodules.result import NoduleFindings, Point
from lungtexture.reading import Reading
from lungtexture.scan.crops import crop_around
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.scan import Scan
from lungtexture.simulation.breathing import Breath
from lungtexture.simulation.painted_nodules import PaintedNodule
from lungtexture.simulation.rescan import Protocol, rescan, thickness_of

PAINTED = {STABLE: 11, GROWING: 8, GONE: 4, NEW: 4}
"""How many nodules of each change a pair gets, if the lungs have room."""
_TEXTURES = {SOLID: 0.7, PART_SOLID: 0.15, NON_SOLID: 0.15}
_DIAMETERS_MM = {SOLID: (4, 20), PART_SOLID: (8, 20), NON_SOLID: (6, 20)}
_GROWTHS_MM = (2.0, 2.0, 3.0, 4.0)
_AT_PLEURA_SHARE = 0.25
_AT_PLEURA_RADII = (0.6, 1.1)
_APART_MM = 14.0
_DEPTH_GRID_MM = 2.5
_AERATED_HU, _AERATED_REACH_MM = -600, 3
_TRIES = 50
_BREATH_DEPTHS = (0.03, 0.15)


@dataclass(frozen=True, eq=False)
class Truth:
    """`point` lies in the first scan. `painted` is as that scan has it, or the repeat if it is new; None if real."""

    change: str
    point: np.ndarray
    diameter_mm: float
    painted: PaintedNodule | None
    marked_in_prior: bool


@dataclass(frozen=True, eq=False)
class Trial:
    """Each nodule is marked in one of the two readings only, so that the comparison must find it in the other."""

    current: Reading
    prior: Reading
    truths: Sequence[Truth]
    breath: Breath


def trials(engine: Engine, ct: Scan, own: Sequence[Point], repeats: int, rng: np.random.Generator) -> Iterator[Trial]:
    """`own` are the CT's real nodules, which stay as they are."""
    scan = axial_view(ct).scan
    bare = _read(engine, scan, own)
    lungs = Scan(bare.study.mapped.lungs, scan.affine)
    truths = [_real(point.findings, rng) for point in bare.found_nodules]
    rigid = [(*truth.point, truth.diameter_mm / 2) for truth in truths]
    truths += _painted(scan, lungs, truths, rng)
    prior = _read(engine, _with_painted(scan, truths), [truth.point for truth in truths if truth.marked_in_prior])
    for _ in range(repeats):
        breath = Breath.random(rng, lungs, rng.choice([-1, 1]) * rng.uniform(*_BREATH_DEPTHS), rigid)
        places = list(zip(truths, breath.to_repeat(np.array([truth.point for truth in truths])), strict=True))
        nodules = [
            (truth.painted.grown(rng.choice(_GROWTHS_MM) if truth.change == GROWING else 0), place)
            for truth, place in places
            if truth.painted and truth.change != GONE
        ]
        repeat = rescan(scan, lungs.voxels, breath, Protocol.random(rng, scan), rng, nodules)
        current = _read(engine, repeat, [place for truth, place in places if not truth.marked_in_prior])
        yield Trial(current, prior, truths, breath)


def _read(engine: Engine, scan: Scan, points: Sequence[Point | np.ndarray]) -> Reading:
    return engine.read(scan, points, force=True, lobes=False, search=False)


def _real(nodule: NoduleFindings, rng: np.random.Generator) -> Truth:
    return Truth(STABLE, np.array(nodule.centre), nodule.long_axis_mm or 0, None, rng.random() < 0.5)


def _with_painted(scan: Scan, truths: Sequence[Truth]) -> Scan:
    painted = replace(scan, voxels=scan.voxels.copy())
    for truth in truths:
        if truth.painted and truth.change != NEW:
            truth.painted.paint(painted, truth.point, thickness_of(scan))
    return painted


def _painted(scan: Scan, lungs: Scan, real: Sequence[Truth], rng: np.random.Generator) -> list[Truth]:
    """Anywhere in aerated lung, also on vessels. Some touch the pleura."""
    steps = np.maximum(np.rint(_DEPTH_GRID_MM / scan.spacing), 1).astype(int)
    inside = lungs.voxels[:: steps[2], :: steps[1], :: steps[0]] > 0
    inside[[0, -1]] = False
    depths = ndimage.distance_transform_edt(inside, (steps * scan.spacing)[::-1])[inside] - _DEPTH_GRID_MM / 2
    points = scan.to_world(np.argwhere(inside)[:, ::-1] * steps)
    truths: list[Truth] = []
    for change in rng.permutation([change for change, count in PAINTED.items() for _ in range(count)]).tolist():
        texture = str(rng.choice(list(_TEXTURES), p=list(_TEXTURES.values())))
        diameter_mm = float(np.exp(rng.uniform(*np.log(_DIAMETERS_MM[texture]))))
        low, high = _AT_PLEURA_RADII if rng.random() < _AT_PLEURA_SHARE else (_AT_PLEURA_RADII[1], np.inf)
        fitting = points[(depths >= low * diameter_mm / 2) & (depths <= high * diameter_mm / 2 + 1)]
        tried = rng.choice(fitting, _TRIES) + rng.uniform(-1, 1, (_TRIES, 3)) if len(fitting) else []
        point = next((point for point in tried if _is_free(scan, point, diameter_mm, [*real, *truths])), None)
        if point is not None:
            in_prior = change == GONE or (change != NEW and rng.random() < 0.5)
            truths.append(Truth(change, point, diameter_mm, PaintedNodule.random(rng, texture, diameter_mm), in_prior))
    return truths


def _is_free(scan: Scan, point: np.ndarray, diameter_mm: float, others: Sequence[Truth]) -> bool:
    gaps = (np.linalg.norm(point - other.point) - (diameter_mm + other.diameter_mm) / 2 for other in others)
    aerated = np.median(crop_around(scan, point, _AERATED_REACH_MM).voxels) < _AERATED_HU
    return bool(aerated and min(gaps, default=np.inf) > _APART_MM)
