"""Sweeps of the limits in `lungtexture.measurement`, one at a time.

    python Testing/measurement_limits.py CT... --kernels SHARP SMOOTH

The CTs should have no diffuse disease but emphysema. `--kernels` names one scan in two reconstructions.
"""

import argparse
from functools import partial

import numpy as np
from scipy import ndimage

from lungtexture import Engine
from lungtexture.measurement import corrections, counting, map_checks
from lungtexture.patterns.classes import EMPHYSEMA, NORMAL
from lungtexture.scan.crops import crop_around
from lungtexture.scan.geometry import on_grid
from lungtexture.scan.scan import Scan
from sweeps import report, sweep

SLICES = {
    (counting, "SMALLEST_SLICE_MM2"): (5, 20, 80),
    (counting, "SLIVER_MM2"): (0, 500, 1000, 2000),
    (counting, "SLIVER_SHARE"): (0.025, 0.05, 0.1),
}
DENSITY = {(counting, "DENSITY_SIGMA_MM"): (0.4, 0.8, 1.2, 1.6, 2.4), (counting, "HIGHEST_HU"): (200, 600, 1500)}
RIM = {(corrections, "NODULE_RIM_MM"): (0.1, 1, 2, 3, 4, 6)}
MAPS = {(map_checks, "NEAR_MM"): (1, 2, 4), (map_checks, "_SAMPLED_SLICES"): (6, 12, 48)}
AROUND_MM = 40


def recounted(reading):
    return corrections.remeasure(reading.scan, reading.mapped).figures


def slice_labels(reading):
    figures = recounted(reading)
    false = [row for row in figures.slices if row.label not in (NORMAL.key, EMPHYSEMA.key)]
    slivers_ml = sum(row.lung_ml for row in figures.slices if row.sliver)
    return {"slices with a false label": len(false), "% of lung in slivers": 100 * slivers_ml / lung_ml(figures)}


def lung_ml(figures):
    return figures.regions["whole"].lung_ml


def kernels(readings):
    sharp, smooth = (recounted(reading).densitometry for reading in readings)
    return {
        "LAA-950 apart": abs(sharp.laa950_percent - smooth.laa950_percent),
        "LAA-950 of the smooth one": smooth.laa950_percent,
        "Perc15 apart": abs(sharp.perc15_hu - smooth.perc15_hu),
    }


def tint_left(reading, nodule):
    """Of the opacity in the map that touches a nodule."""
    near = crop_around(Scan(reading.mapped.patterns, reading.scan.affine), nodule.findings.centre, AROUND_MM)
    pieces = ndimage.label(near.voxels > EMPHYSEMA.value)[0]
    touching = pieces[on_grid(nodule.mask, near.affine, pieces.shape) > 0]
    own = np.isin(pieces, touching[touching > 0])
    cleared = near.voxels.copy()
    corrections.clear_nodules(near, cleared, [nodule.mask])
    return {"% of a nodule's tint left": 100 * np.mean(cleared[own] > NORMAL.value)} if own.any() else {}


def agreements(reading):
    lung = reading.mapped.lungs > 0
    across = np.roll(lung, round(10 / reading.scan.spacing[0]), axis=2)
    half = lung & (np.arange(lung.shape[1]) < np.median(np.nonzero(lung[::8])[1]))[:, None]
    maps = {"moved by 10 mm": across, "half erased": half}
    return {f"outline shared, {name}": map_checks._agreement(reading.scan, lung, maps[name])[1] for name in maps}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scans", nargs="+", metavar="CT")
    parser.add_argument("--kernels", nargs=2, required=True, metavar=("SHARP", "SMOOTH"))
    options = parser.parse_args()
    engine = Engine("cpu")
    sweep(DENSITY, partial(kernels, [engine.read(path, search=False) for path in options.kernels]))
    for path in options.scans:
        reading = engine.read(path)
        sweep(SLICES, partial(slice_labels, reading))
        sweep(MAPS, partial(agreements, reading))
        for proposal in reading.search.proposals:
            sweep(RIM, partial(tint_left, reading, proposal))
    report()


if __name__ == "__main__":
    main()
