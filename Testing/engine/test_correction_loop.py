"""From a reader's correction, through a saved case and training, to a changed prediction."""

from dataclasses import replace

import numpy as np
import pytest
from ct_files import strided
from quick_training import quick_training  # noqa: F401

from lungtexture.cli import main
from lungtexture.engine import Engine
from lungtexture.export.training_case import save_training_case
from lungtexture.measurement.corrections import remeasure, with_edits
from lungtexture.nodules.result import Overrides
from lungtexture.patterns.classes import EMPHYSEMA, GROUND_GLASS
from lungtexture.patterns.figures import override_slice
from lungtexture.reading import Reading
from lungtexture.scan.scan import Scan


def train(recipe, reading, folder, *options):
    save_training_case(reading, folder / "cases")
    arguments = ("train", recipe, folder / "cases", "--out", folder / "own.pt", "--start-from", "bundled", *options)
    assert main([*map(str, arguments), "--device", "cpu"]) == 0
    return folder / "own.pt"


@pytest.fixture(scope="module")
def through_emphysema(phantom, engine):
    level = round(phantom.scan.to_index((0, 0, 66))[2])
    affine = phantom.scan.affine.copy()
    affine[:3, 3] = phantom.scan.to_world((0, 0, level - 6))
    scan = strided(Scan(phantom.scan.voxels[level - 6 : level + 7], affine), (4, 1, 1))
    return scan, engine.analyze(scan)


@pytest.mark.parametrize("correction", ["edited map", "slice labels"])
def test_a_corrected_pattern_is_learnt(through_emphysema, tmp_path, correction):
    scan, before = through_emphysema
    region = before.patterns == EMPHYSEMA.value
    if correction == "edited map":
        corrected = remeasure(scan, with_edits(scan, before, np.where(region, GROUND_GLASS.value, before.patterns)))
    else:
        figures = before.figures
        for row in figures.slices:
            figures = override_slice(figures, row.s_mm, "normal")
        corrected = replace(before, figures=figures)
    model = train("patterns", Reading(scan, corrected), tmp_path, "--steps", 30, "--rate", 0.003, "--painters", 0)
    after = Engine("cpu", pattern_model=model).analyze(scan)
    wanted = GROUND_GLASS.value if correction == "edited map" else 1
    assert (after.patterns[region] == wanted).mean() > 0.5
    assert after.figures.regions["whole"].lung_ml == pytest.approx(before.figures.regions["whole"].lung_ml, rel=0.1)


def test_an_overridden_texture_is_learnt(phantom, engine, tmp_path):
    point = phantom.nodules[0].point
    before = engine.read_nodule(phantom.scan, point)
    reading = Reading(phantom.scan, nodules=[before.with_overrides(Overrides("solid"))])
    after = Engine("cpu", nodule_model=train("nodules", reading, tmp_path, "--steps", 2)).read_nodule(
        phantom.scan, point
    )
    assert after.findings.probabilities[2] > before.findings.probabilities[2] + 0.1
