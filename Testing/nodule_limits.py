"""Sweeps of the limits in `lungtexture.nodules`, one at a time, on cases that no headline figure rests on.

    python Testing/nodule_limits.py DATA... --marks series_nodules.csv [--model MODEL.pt] [--folds FOLD.pt...]

The nodules are those that one or two readers outlined, and simulated ones. The clicks are not the evaluation's. The
limits on the texture head's answers are swept only with `--folds`, each nodule by a model that held its patient out.
"""

import argparse
import tempfile
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy import special

from lungtexture.engine import Engine
from lungtexture.models.manifest import bundled_model
from lungtexture.models.runtime import choose_device, load_model, save_model, to_array
from lungtexture.nodules import analysis, calcium, cavity, looks, parts, result
from lungtexture.nodules.classes import NON_SOLID, PART_SOLID, SOLID, TEXTURE_NAMES
from lungtexture.nodules.cube import HU_WINDOW, Cube, cube_affine, neighbourhood
from lungtexture.nodules.noise import ordinary_sigma_mm, smoothed
from lungtexture.nodules.result import CORE
from lungtexture.nodules.sections import axial_axes, largest_part, longest_mm
from lungtexture.scan.crops import bounding_box, crop, crop_around, voxel_points
from lungtexture.scan.geometry import on_grid
from lungtexture.scan.scan import Scan
from lungtexture.training.evidence import ScoredModels
from lungtexture.training.metrics import dice, overlap
from lungtexture.training.nodules import network
from lungtexture.training.nodules.bank import Bank
from lungtexture.training.nodules.cases import BACKGROUND, NODULE, SPICULATED_FROM, SURE_READERS, texture_class
from lungtexture.training.nodules.fit import starting_point
from lungtexture.training.nodules.prepare import blocks
from lungtexture.training.nodules.samples import Sampler
from lungtexture.training.nodules.sites import CLEAR, chest_sites, pick
from lungtexture.training.nodules.sources import Inputs, read_cases
from sweeps import report, sweep


@dataclass(eq=False)
class Levels:
    """The model's own, kept beside it so that one can be swept like a module's limit."""

    outline: float = 0.0
    presence: float = 0.0


LEVELS = Levels()
FINDING = {
    (LEVELS, "presence"): (0, 0.5, 1, 1.5, 2, 3),
    (network, "_FAINT_AND_DENSE_HU"): ((-1001, -1000), (-800, -300), (-650, -300), (-650, -100), (-500, -300)),
    (looks, "NODULE_PROBABILITY"): (0.3, 0.4, 0.5, 0.6, 0.7),
    (looks, "HOPELESS_LOGIT"): (-6, -5, -4, -3),
    (looks, "_CLICK_SLACK_MM"): (1.5, 2.5, 4, 6),
    (looks, "_LEAST_MOVES_MM"): ((0.01,), (1, 2), (0.01, 2), (0.01, 2, 2)),
    (looks, "_SMALLEST_MASS_MM"): (15, 20, 25, 30),
    (looks, "_SOFT_TISSUE_HU"): (-400, -200, -50),
    (looks, "_TISSUE_REACH_MM"): (3, 6, 9),
    (looks, "_INWARD_MM"): (4, 7, 10),
    (looks, "_BULK_SIGMA_MM"): (1.5, 2.5, 4),
    (looks, "_SOFT_TISSUE_TOP_HU"): (-50, 50, 200),
    (looks, "_BULK_ABOVE_HU"): (-600, -450, -300),
    (looks, "_LEAST_RISE_HU"): (10, 30, 100),
}
CORES = {
    (parts, "_NEVER_SOLID_HU"): (-600, -500, -400, -300),
    (parts, "_SMALL_CORE_HU"): (-600, -500, -400, -300),
    (parts, "_FRINGE_MM"): (0, 1.4, 2, 3),
}
CLASSES = CORES | {
    (parts, "_VESSEL_RADIUS_MM"): (0.7, 1.4, 2),
    (parts, "_CLEAR_CORE_MM"): (2, 3, 4, 5, 6),
    (parts, "_HAZE_HU"): ((-900, -400), (-800, -400), (-700, -400), (-800, -300), (-800, -500)),
    (parts, "_BLUR_MM"): (0.7, 1, 1.4, 2),
    (parts, "_LEAST_HAZE_MM2"): (0.3, 1, 2, 3, 5, 8),
}
HOLLOWS = {
    (cavity, "_BULK_QUANTILE"): (0.6, 0.8, 0.95),
    (cavity, "_FAINTEST_WALL_HU"): (-750, -700, -650, -550),
    (cavity, "_AIR_UNDER_WALL_HU"): (100, 150, 200, 300),
    (cavity, "_DARKEST_SHARE"): (0.1, 0.25, 0.5),
    (cavity, "_NARROWEST_AIR_MM"): (2, 3, 4),
    (cavity, "_LEAST_AIR_SHARE"): (0.1, 0.2, 0.3),
}
WALLS = {(cavity, "_THICKEST_QUANTILE"): (0.5, 0.75, 0.9, 1), (analysis, "_SOLID_WALL_HU"): (-500, -450, -400, -350)}
FILLING = {(analysis, "_INNER_RIM_PIXELS"): (1, 2, 3)}
CALCIUM = {(calcium, "_CALCIUM_HU"): (100, 150, 200, 300), (calcium, "_LEAST_CALCIUM_SHARE"): (0, 0.02, 0.05, 0.1)}
ANSWERS = {
    (analysis, "CLOSE_CALL_SHARE"): (0.1, 0.15, 0.2, 0.25, 0.3, 0.35),
    (result, "SPICULATED_FROM"): (0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5),
}

LARGE_MM = 12
SMALL_SOLID_SHARE = 0.3
"""Of the small solid nodules, which are many and alike, the model reads only so many."""
CLICKS_PER_PLACE, SIMULATED_PER_SCAN, CAVITIES_PER_SCAN = 6, 24, 16
PART_SOLID_SCORE = 3
AIR_MM, WALL_MM = (4, 20), (1, 6)
TISSUE_HU, HAZE_HU, AIR_HU = 30, -550, -980
HAZY_WALL_CHANCE = 0.25
FILLED_SHARE = 0.3
"""Of the painted cavities, the model reads only so many."""
EDGE_MM = 0.25
RNG = np.random.default_rng(1)


@dataclass(frozen=True)
class Remembering(looks.Viewer):
    """Most limits lead to the same looks. The model lacks its presence level, which is added here."""

    seen: dict = field(default_factory=dict)
    means: list = field(default_factory=list)

    def look(self, centre, zoom=1):
        key = (*centre, zoom)
        if key not in self.seen:
            self.seen[key] = (super().look(centre, zoom), self.means.pop())
        look, mean = self.seen[key]
        return replace(look, presence=look.presence + LEVELS.presence * float(network._denseness(mean)))

    def _run(self, voxels):
        maps, presence, outputs = super()._run(voxels)
        outline = network.soft_masks(maps[:1] - LEVELS.outline)
        self.means.append(network._mean_within(voxels, outline))
        return maps, presence, outputs


def without_presence_level(path):
    start = starting_point(path)
    LEVELS.outline = start.outline_level
    LEVELS.presence = start.presence_level
    bare = network.NoduleNetwork(start.outliner, start.head, start.outline_level)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / path.name
        save_model(bare.requires_grad_(False), (torch.zeros(1, 1, *Cube().shape),), start.manifest, copy)
        return load_model(copy, "nodules", choose_device("cpu"))


def viewer_at(scan, click, model):
    return Remembering(neighbourhood(scan, click), model, ordinary_sigma_mm(scan, click))


def click_in(mask):
    return mask.to_world(pick(mask.voxels, 1, RNG)[0, ::-1])


def on_nodule(case, model):
    outline = Scan(case.outline, case.scan.affine)
    texture = TEXTURE_NAMES[int(texture_class(case.score))]
    large = axial_axes(outline).mean_mm >= LARGE_MM
    if not (large or case.calcified or texture in (NON_SOLID, PART_SOLID) or RNG.random() < SMALL_SOLID_SHARE):
        return
    click = click_in(outline)
    viewer = viewer_at(case.scan, click, model)
    truth = crop(outline, bounding_box(outline.voxels, 12))

    def found():
        look = viewer.find(click, force=False)
        drawn = on_grid(look.outline, truth.affine, truth.voxels.shape) > 0
        score = dice(overlap(drawn, truth.voxels)) if look.found else 0
        return {f"Dice, {'large' if large else 'small'}": score, "nodules found": look.found}

    sweep(FINDING, found)
    drawn = analysis._on_own_voxels(viewer, viewer.find(click, force=True))
    sweep(CLASSES, partial(allowed, drawn, texture))
    sweep(HOLLOWS, lambda: {"real nodules with a cavity": bool(cavity.find_hollow(drawn.hu, drawn.outline))})
    flagged = f"flagged, {'calcified' if case.calcified else 'not calcified'}"
    sweep(CALCIUM, lambda: {flagged: calcium.is_calcified(case.scan, drawn.outline)})


def allowed(drawn, texture):
    possible = parts.possible_textures(drawn.hu, parts.with_core(drawn.hu, drawn.outline, drawn.core), drawn.core)
    return {f"{texture} may be {name}": name in possible for name in (NON_SOLID, PART_SOLID)}


def answer_on(case, engine):
    """The findings, the model that gave them, whether their class is wrong, and whether the nodule is spiculated."""
    findings = engine.read_nodule(case.scan, click_in(Scan(case.outline, case.scan.affine)), force=True).findings
    wrong = findings.texture != TEXTURE_NAMES[int(texture_class(case.score))]
    return findings, engine.model("nodules"), wrong, case.spiculation >= SPICULATED_FROM


def f_scores(answers):
    found, models, wrong, spiculated = zip(*answers, strict=True)
    close_calls = [
        analysis._chosen(np.array(one.probabilities), {one.texture}, model)[1] is not None
        for one, model in zip(found, models, strict=True)
    ]
    called_spiculated = [one.spiculated for one in found]
    return {
        "close calls against wrong classes, F1": dice(overlap(np.array(close_calls), np.array(wrong))),
        "spiculation, F1": dice(overlap(np.array(called_spiculated), np.array(spiculated))),
    }


def on_background(case, model):
    sites = chest_sites(case.scan, case.outline)
    for mask in sites.values():
        for index in pick(mask, CLICKS_PER_PLACE, RNG):
            click = case.scan.to_world(index[::-1])
            sweep(FINDING, partial(refusal, viewer_at(case.scan, click, model), click))
    for index in pick(sites[CLEAR], CAVITIES_PER_SCAN, RNG):
        on_cavity(case.scan, case.scan.to_world(index[::-1]), model)
    sampler = Sampler(Bank(list(blocks(case, RNG, zooms=(1,))), "cpu"), RNG)
    made = sampler.simulated(SIMULATED_PER_SCAN, radius_mm=(4, 14), off_centre=0)
    affine = cube_affine(np.zeros(3))
    for cube, core, score in zip(made.cubes, made.core, made.score, strict=True):
        if score <= PART_SOLID_SCORE:
            scan = Scan(np.interp(to_array(cube), (0, 1), HU_WINDOW).astype(np.int16), affine)
            on_core(scan, longest_mm(Scan(to_array(core > 0.5), affine)), model)


def refusal(viewer, click):
    return {"other places refused": not viewer.find(click, force=False).found}


def on_core(scan, true_mm, model):
    viewer = viewer_at(scan, np.zeros(3), model)
    drawn = analysis._on_own_voxels(viewer, viewer.find(np.zeros(3), force=True))

    def error():
        mask = parts.with_core(drawn.hu, drawn.outline, drawn.core)
        excess = longest_mm(replace(mask, voxels=largest_part(mask.voxels == CORE))) - true_mm
        return {"simulated core, error in mm": abs(excess), "simulated core, excess in mm": excess}

    if true_mm:
        sweep(CORES, error)
    sweep(CLASSES, partial(allowed, drawn, f"simulated {PART_SOLID if true_mm else NON_SOLID}"))


def on_cavity(scan, point, model):
    """A ball with air off its middle, painted into real lung and averaged over each slice's thickness."""
    air_mm, thinnest_mm, thickest_mm = RNG.uniform(*AIR_MM), *np.sort(RNG.uniform(*WALL_MM, 2))
    radius_mm = (air_mm + thinnest_mm + thickest_mm) / 2
    near = crop_around(scan, point, radius_mm + 5)
    offsets = voxel_points(near) - point
    heights = np.linspace(-1, 1, 3) * near.spacing[2] / 3

    def share(radius, aside):
        distances = np.stack([np.linalg.norm(offsets - (aside, 0, height), axis=-1) for height in heights])
        return special.expit((radius - distances) / EDGE_MM).mean(axis=0)

    body, air = share(radius_mm, 0), share(air_mm / 2, (thickest_mm - thinnest_mm) / 2)
    solid = RNG.random() > HAZY_WALL_CHANCE
    hu = near.voxels * (1 - body) + (body - air) * (TISSUE_HU if solid else HAZE_HU) + air * AIR_HU
    hu = smoothed(replace(near, voxels=hu + RNG.normal(0, 20, hu.shape)), ordinary_sigma_mm(scan, point)).voxels
    find = partial(cavity.find_hollow, hu, replace(near, voxels=body > 0.5))
    sweep(HOLLOWS, lambda: {f"simulated cavities found, {'solid' if solid else 'hazy'} wall": bool(find())})

    def wall():
        hollow = find()
        right = (hollow.wall_hu > analysis._SOLID_WALL_HU) == solid
        return {"wall, error in mm": abs(hollow.cavity.wall_mm - thickest_mm), "wall's texture right": right}

    if find():
        sweep(WALLS, wall)
    if RNG.random() < FILLED_SHARE:
        painted = replace(near, voxels=hu.astype(np.int16))
        sweep(FILLING, partial(cavity_class, painted, point, model, SOLID if solid else NON_SOLID))


def cavity_class(scan, point, model, texture):
    findings = analysis.read_nodule(scan, point, model, force=True).findings
    return {"simulated cavities with the class of their wall": findings.texture == texture}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--marks", type=Path)
    parser.add_argument("--model", type=Path, default=bundled_model("nodules"))
    parser.add_argument("--folds", type=Path, nargs="+", default=[])
    arguments = parser.parse_args()
    torch.manual_seed(1)
    model = without_presence_level(arguments.model)
    folds = ScoredModels(arguments.folds, "nodules", lambda path: Engine("cpu", nodule_model=path))
    answers = []
    for case in read_cases(Inputs(arguments.data, arguments.marks)):
        if case.kind == BACKGROUND:
            on_background(case, model)
        elif case.kind == NODULE and len(case.scores) < SURE_READERS:
            on_nodule(case, model)
            if engine := folds.not_trained_on(case.patient):
                answers.append(answer_on(case, engine))
    if answers:
        sweep(ANSWERS, partial(f_scores, answers))
    report()


if __name__ == "__main__":
    main()
