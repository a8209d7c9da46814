import numpy as np
import torch

from lungtexture.patterns.dense_lung import settle_dense_lung
from lungtexture.patterns.segmenter import LUNG, Logits, Stack
from lungtexture.scan.grids import grid_of
from lungtexture.scan.scan import Scan

SURE, STEP_MM = 9.0, 2.5
AIR, WALL = (-850, SURE), (40, -SURE)
TAKEN, LEFT_OUT = (40, 1.0), (40, -1.0)


def settled(column):
    """Which voxels are lung, in a column of (HU, logit) from the feet upwards."""
    hu, values = np.array(column).T
    scan = Scan(hu.astype(np.int16)[:, None, None], np.diag([2, 2, STEP_MM, 1]))
    box = (slice(0, len(hu)), slice(0, 1), slice(0, 1))
    logits = Logits(torch.tensor(values, dtype=torch.float16)[:, None, None, None], grid_of(scan), box)
    settle_dense_lung(Stack(scan, np.arange(len(hu)), STEP_MM), logits)
    return (logits.values[:, LUNG].ravel() > 0).tolist()


def test_a_mass_loses_its_stripes():
    assert all(settled([AIR, *[TAKEN, TAKEN, LEFT_OUT] * 4, TAKEN, AIR]))


def test_the_top_of_the_liver_is_outvoted():
    assert settled([*[WALL] * 12, TAKEN, TAKEN, AIR]) == [False] * 14 + [True]


def test_a_mass_on_the_diaphragm_keeps_its_foot():
    assert settled([*[WALL] * 12, *[(40, SURE)] * 12, AIR]) == [False] * 12 + [True] * 13


def test_a_tall_mass_does_not_draw_the_liver_in():
    assert settled([*[WALL] * 4, *[(40, SURE)] * 30]) == [False] * 4 + [True] * 30


def test_votes_do_not_cross_air():
    assert settled([*[WALL] * 12, AIR, TAKEN, AIR])[-2]


def test_a_tall_column_gets_the_benefit_of_the_doubt_and_one_slice_does_not():
    assert all(settled([AIR, *[LEFT_OUT] * 12, AIR]))
    assert settled([LEFT_OUT]) == [False]


def test_a_scan_with_no_solid_tissue_in_question_stays_as_it_is():
    assert settled([WALL, AIR, AIR]) == [False, True, True]
