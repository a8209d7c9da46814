"""Sweep the limits of the check for Hounsfield units, and those by which the lungs' pieces are found.

    PYTHONPATH=LungTextureCAD:Testing .venv/bin/python Testing/scan_limits.py CT...

The first is judged by the scans that it accepts and by spoilt copies that it refuses, and the second by how many
voxels of the map stay as they are. Thin slices are thinned out, to save time.
"""

import sys
from functools import partial

import numpy as np

from lungtexture import Engine, LungTextureError, read_scan
from lungtexture.patterns import lung_pieces
from lungtexture.scan import hounsfield
from lungtexture.scan.scan import Scan
from sweeps import report, sweep

THINNED_MM = 5
FACTORS = (2 / 3, 1.5)
SHARES = ("_LEAST_AIR", "_RAISED_PEAK", "_LOWERED_PEAK", "_PEAK_OVER_VALLEY", "_CLIPPED_SHARE")
SHARES += ("_CLIPPED_SHARE_OF_CROP", "_LEAST_TISSUE", "_PADDING_SHARE", "_BODY_FIELD_MM", "_LEAST_MUSCLE_HU")
PIECES = ("SCOUT_STEP_MM", "MARGIN_MM", "SMALLEST_LUNG_MM2", "SHORTEST_LUNG_MM", "SMALLEST_PIECE")
PIECES += ("LEAST_AERATED_SHARE", "LARGEST_AIRLESS_PIECE", "ROOM_PIXEL_MM")
SPOILT = {
    "plus 1024": lambda hu: hu + 1024,
    "minus 1024": lambda hu: hu - 1024,
    "times 4": lambda hu: hu * 4,
    "clipped at -600": lambda hu: hu.clip(-600),
}


def scaled(module, names):
    return {(module, name): [getattr(module, name) * factor for factor in FACTORS] for name in names}


def is_refused(voxels, affine):
    try:
        hounsfield.check_volume(voxels, affine)
    except LungTextureError:
        return True
    return False


def judged(scan):
    refused = [is_refused(spoil(scan.voxels), scan.affine) for spoil in SPOILT.values()]
    return {"accepted": not is_refused(scan.voxels, scan.affine), "spoilt and refused": np.mean(refused)}


def unchanged(engine, scan, usual):
    patterns = engine.analyze(scan).patterns
    either = (patterns > 0) | (usual > 0)
    return {"same lung": ((patterns > 0) == (usual > 0))[either].mean(), "same map": (patterns == usual)[either].mean()}


def main(paths):
    engine = Engine("cpu")
    of_values = scaled(hounsfield, SHARES) | {(hounsfield, "_LEAST_IN_RANGE"): [0.6, 0.9]}
    of_pieces = scaled(lung_pieces, PIECES) | {(lung_pieces, "ROOM_BELOW_HU"): [-970, -900]}
    for path in paths:
        whole = read_scan(path)
        step = max(round(THINNED_MM / whole.spacing[2]), 1)
        scan = Scan(whole.voxels[::step], whole.affine @ np.diag([1, 1, step, 1]))
        sweep(of_values, partial(judged, scan))
        sweep(of_pieces, partial(unchanged, engine, scan, engine.analyze(scan).patterns))
    report()


if __name__ == "__main__":
    main(sys.argv[1:])
