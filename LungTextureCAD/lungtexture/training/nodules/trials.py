"""Clicks on cases through the engine, each with what was true there."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch

from lungtexture.engine import Engine
from lungtexture.models.runtime import to_array
from lungtexture.nodules.cube import HU_WINDOW, cube_affine
from lungtexture.nodules.result import NoduleFindings
from lungtexture.nodules.sections import largest_axes, longest_mm
from lungtexture.scan.geometry import on_grid
from lungtexture.scan.scan import Scan
from lungtexture.training.nodules.bank import Bank
from lungtexture.training.nodules.cases import BACKGROUND, NODULE, SURE_READERS, NoduleCase
from lungtexture.training.nodules.prepare import blocks
from lungtexture.training.nodules.samples import Sampler
from lungtexture.training.nodules.sites import chest_sites, pick
from lungtexture.training.patterns.other_scanners import OTHER_SCANNERS

SIMULATED = "simulated"
_CLICKS_PER_PLACE = 20
_SIMULATED_PER_SCAN = 24
_SIMULATED_RADIUS_MM = (4, 14)
_PART_SOLID_SCORE = 3
_REPEATED_SHARE = 1 / 3
"""Of the sure nodules. These are read again, from a second click and through other scanners."""
SECOND_CLICK = "a second click"
SCANNERS = ("sharp kernel", "noise of 90 HU")
_WITHIN_VOXEL = 0.49


@dataclass(frozen=True)
class Trial:
    """`kind` is the case's, a place without a nodule, or SIMULATED, where `true_mm` is the solid part's diameter.

    `again` has further readings of the nodule, under SECOND_CLICK and SCANNERS.
    """

    kind: str
    id: str
    patient: str
    findings: NoduleFindings
    scores: tuple[int, ...] = ()
    calcified: bool = False
    dice: float = 0.0
    true_mm: float = 0.0
    spiculation: float = 0.0
    again: dict[str, NoduleFindings] = field(default_factory=dict)


def run_trials(case: NoduleCase, engine: Engine) -> Iterator[Trial]:
    """The clicks depend on the case alone, so that models are compared on the same ones."""
    rng = np.random.default_rng(zlib.crc32(case.id.encode()))
    if case.kind != BACKGROUND:
        yield _on_nodule(case, engine, rng)
        return
    for place, mask in chest_sites(case.scan, case.outline).items():
        for index in pick(mask, _CLICKS_PER_PLACE, rng):
            findings = engine.read_nodule(case.scan, case.scan.to_world(index[::-1])).findings
            yield Trial(place, case.id, case.patient, findings)
    yield from _on_simulated(case, engine, rng)


def _on_nodule(case: NoduleCase, engine: Engine, rng: np.random.Generator) -> Trial:
    """The class is forced, so that every nodule has one. `forced` still tells which the model turned away."""
    first, second = (_click(Scan(case.outline, case.scan.affine), rng) for _ in range(2))
    result = engine.read_nodule(case.scan, first, force=True)
    assert result.mask
    drawn = on_grid(result.mask, case.scan.affine, case.outline.shape) > 0
    again = {}
    if case.kind == NODULE and len(case.scores) >= SURE_READERS and rng.random() < _REPEATED_SHARE:
        again[SECOND_CLICK] = engine.read_nodule(case.scan, second, force=True).findings
        for name in SCANNERS:
            again[name] = engine.read_nodule(OTHER_SCANNERS[name](case.scan), first, force=True).findings
    return Trial(
        kind=case.kind,
        id=case.id,
        patient=case.patient,
        findings=result.findings,
        scores=case.scores,
        calcified=case.calcified,
        dice=float(2 * (drawn & case.outline).sum() / (drawn.sum() + case.outline.sum())),
        true_mm=largest_axes(Scan(case.outline, case.scan.affine)).mean_mm,
        spiculation=case.spiculation,
        again=again,
    )


def _on_simulated(case: NoduleCase, engine: Engine, rng: np.random.Generator) -> Iterator[Trial]:
    torch.manual_seed(int(rng.integers(2**31)))
    sampler = Sampler(Bank(list(blocks(case, rng, zooms=(1,))), "cpu"), rng)
    if not sampler.pools.lung:
        return
    samples = sampler.simulated(_SIMULATED_PER_SCAN, radius_mm=_SIMULATED_RADIUS_MM, off_centre=0)
    affine = cube_affine((0, 0, 0))
    for cube, outline, core, score in zip(samples.cubes, samples.outline, samples.core, samples.score, strict=True):
        solid = Scan(to_array(core > 0.5), affine)
        if score == _PART_SOLID_SCORE and solid.voxels.any():
            scan = Scan(np.interp(to_array(cube), (0, 1), HU_WINDOW).astype(np.int16), affine)
            result = engine.read_nodule(scan, _click(Scan(to_array(outline > 0.5), affine), rng), force=True)
            yield Trial(SIMULATED, case.id, case.patient, result.findings, true_mm=longest_mm(solid))


def _click(outline: Scan, rng: np.random.Generator) -> np.ndarray:
    return outline.to_world(pick(outline.voxels, 1, rng)[0, ::-1] + rng.uniform(-_WITHIN_VOXEL, _WITHIN_VOXEL, 3))
