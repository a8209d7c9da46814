"""Two small box-shaped lungs with flat fissures, and their figures, for tests that need no model."""

import numpy as np

from lungtexture.anatomy.lobes.result import LobeFindings, LobeResult, grid_position
from lungtexture.measurement.corrections import with_lobes
from lungtexture.measurement.volumes import Conditions, measure_maps
from lungtexture.models.manifest import ModelStamp
from lungtexture.patterns.classes import LISTED
from lungtexture.patterns.overlay import split
from lungtexture.patterns.result import PatternResult
from lungtexture.scan.scan import Scan

MODEL = ModelStamp("Made up", "1", "c" * 64, tuple(pattern.key for pattern in LISTED), (), "For tests.")
VOXEL_MM = 3.0
SHAPE = (32, 40, 48)
RIGHT_BOX, LEFT_BOX = np.s_[2:30, 4:36, 3:21], np.s_[2:30, 4:36, 27:45]


def box_scan():
    voxels = np.random.default_rng(0).integers(-900, -800, SHAPE).astype(np.int16)
    return Scan(voxels, np.diag([VOXEL_MM, VOXEL_MM, VOXEL_MM, 1]))


def box_lungs():
    lungs = np.zeros(SHAPE, np.uint8)
    lungs[RIGHT_BOX] = 1
    lungs[LEFT_BOX] = 2
    return lungs


def box_lobes(scan, lungs):
    """The lower lobes lie behind P 58.5, and the middle lobe under S 46.5. Only the horizontal fissure is unseen."""
    level, row, _column = np.indices(SHAPE)
    right = np.where(row >= 20, 3, np.where(level >= 16, 1, 2))
    labels = np.select([lungs == 1, lungs == 2], [right, np.where(row >= 20, 5, 4)]).astype(np.uint8)
    places = [(left, posterior, 46.5) for left in range(9, 63, 9) for posterior in range(12, 48, 9)]
    unseen = tuple(map(tuple, np.rint(grid_position(scan, places)).astype(int).tolist()))
    seen = {"right_oblique": 90.0, "horizontal": 0.0, "left_oblique": 80.0}
    return LobeResult(labels, LobeFindings(MODEL, seen, unseen, doubt_mm=10.0))


def box_result(scan, overlay=None, lungs=None):
    """With lobes. The overlay is normal lung unless one is given."""
    lungs = box_lungs() if lungs is None else lungs
    overlay = (np.maximum(1 if overlay is None else overlay, 1) * (lungs > 0)).astype(np.uint8)
    figures = measure_maps(scan, overlay, lungs, Conditions(MODEL, "CPU", False, 0.7, None))
    patterns, honeycombing = split(overlay, assessed=True)
    return with_lobes(scan, PatternResult(patterns, lungs, figures, honeycombing), box_lobes(scan, lungs))
