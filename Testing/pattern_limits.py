"""Sweeps of the limits in `lungtexture.patterns`, one at a time, on the training series alone.

    python Testing/pattern_limits.py series.csv SERIES_FOLDER [--model MODEL.pt]

Smoothing and pixel sizes are scored on disease painted into slabs. The rest is scored on the scans as they are.
"""

import argparse
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy import ndimage

from lungtexture import Engine, read_scan
from lungtexture.patterns import analysis, dense_lung, lung_pieces, maps, resolution, segmenter, smoothing
from lungtexture.patterns.classes import ABNORMAL, EMPHYSEMA, FIBROSIS, HONEYCOMBING, MICRONODULES
from lungtexture.scan.geometry import axial_view, on_grid
from lungtexture.scan.hounsfield import as_hounsfield
from lungtexture.scan.scan import Scan
from lungtexture.simulation import diseases, emphysema
from lungtexture.simulation.canvas import Canvas
from lungtexture.training.metrics import dice, overlap
from lungtexture.training.patterns import findings
from lungtexture.training.patterns.cases import read_rows
from lungtexture.training.patterns.other_scanners import on_pixels_of
from sweeps import note, report, sweep

REACHES_MM = (0.1, 3, 4.5, 6, 10, 15)
VOTES = {
    (smoothing, "FIRMEST_VOTE_AGAINST"): (-1, -2, -4, -10),
    (smoothing, "VOTERS_A_SIDE"): (2, 8),
}
PIXELS_MM = (1, 1.5, 2, 3)
OUTLINES = {
    (lung_pieces, "SMALLEST_PIECE"): (0.01, 0.15),
    (lung_pieces, "LEAST_AERATED_SHARE"): (0.01, 0.2),
    (lung_pieces, "LARGEST_AIRLESS_PIECE"): (0.1, 0.6),
    (lung_pieces, "ROOM_BELOW_HU"): (-970, -900),
    (dense_lung, "SOLID_ABOVE_HU"): (-400, -50),
    (dense_lung, "BENEFIT_OF_THE_DOUBT"): (0, 1, 2, 3, 4),
    (dense_lung, "IN_DOUBT"): ((-3, 1.5), (-8, 1.5), (-5, 3)),
    (dense_lung, "VOTES"): ((-5, 3.5), (-8.5, 6)),
    (lung_pieces, "SCOUT_STEP_MM"): (8, 30),
    (lung_pieces, "MARGIN_MM"): (7, 28),
}
PAINTERS = {pattern.key: (pattern, partial(diseases.paint, pattern=pattern)) for pattern in ABNORMAL}
PAINTERS["mild emphysema"] = EMPHYSEMA, emphysema.paint_mild_emphysema
SLAB_MM = 24
TILES = range(20, 23)
"""Neither training's nor the evaluation's."""
SOLID_HU, BROAD_PIXELS, NEAR_A_MASS_VOXELS = -200, (1, 13, 13), 15
RNG = np.random.default_rng(1)


@contextmanager
def network_run_once():
    """For one scan: only what follows the network is done again."""
    known = {}

    def remembered(stack, box, *others, **named):
        if str(box) not in known:
            known[str(box)] = segmenter.segment(stack, box, *others, **named)
        return replace(known[str(box)], values=known[str(box)].values.clone())

    with patch.object(analysis, "segment", remembered), patch.object(lung_pieces, "segment", remembered):
        yield


def painted_slab(scan, lungs, pattern, paint):
    heights = np.flatnonzero(lungs.sum((1, 2)) > lungs.sum((1, 2)).max() / 2)
    middle, half = RNG.choice(heights), round(SLAB_MM / scan.spacing[2] / 2)
    (box,) = ndimage.find_objects(lungs.any(0, keepdims=True).astype(int))
    part = (
        slice(max(middle - half, 0), middle + half),
        *(slice(max(side.start - 20, 0), side.stop + 20) for side in box[1:]),
    )
    thickness_mm = scan.info.thickness_mm or scan.spacing[2]
    canvas = Canvas(scan.voxels[part].astype(np.float32), lungs[part], scan.spacing[::-1], thickness_mm, RNG, TILES)
    paint(canvas, region=diseases.usual_region(canvas, pattern, canvas.lungs))
    overlay = np.where(canvas.honeycombing, HONEYCOMBING.value, canvas.painted).astype(np.uint8)
    return Scan(as_hounsfield(canvas.hu), scan.affine), Scan(overlay, scan.affine)


def overlaps(engine, slab, truth, name, pattern):
    found = engine.analyze(slab).overlay()
    true = on_grid(truth, slab.affine, found.shape)
    values = [pattern.value, HONEYCOMBING.value] if pattern is FIBROSIS else [pattern.value]
    scores = {f"Dice, {name}": dice(overlap(np.isin(found, values), np.isin(true, values))) or 0}
    if (true == HONEYCOMBING.value).any():
        scores["Dice, honeycombing"] = dice(overlap(found == HONEYCOMBING.value, true == HONEYCOMBING.value))
    return scores


def sweep_smoothing(measures):
    for reach_mm in REACHES_MM:
        reaches = smoothing.smoothing_reaches({pattern.key: reach_mm for pattern in ABNORMAL})
        with patch.object(maps, "smoothing_reaches", return_value=reaches):
            note("SMOOTHING_MM", reach_mm, measures())
    sweep(VOTES, measures)


def on_painted_slabs(engine, scan, lungs):
    for name, (pattern, paint) in PAINTERS.items():
        slab, truth = painted_slab(scan, lungs, pattern, paint)
        with network_run_once():
            sweep_smoothing(partial(overlaps, engine, slab, truth, name, pattern))
        if pattern.key in resolution.COARSEST_PIXEL_MM:
            with patch.object(resolution, "COARSEST_PIXEL_MM", {}):
                for size_mm in PIXELS_MM:
                    note(
                        "COARSEST_PIXEL_MM",
                        size_mm,
                        overlaps(engine, on_pixels_of(slab, size_mm), truth, name, pattern),
                    )


def shares(engine, scan):
    """In these scans, nearly all fibrosis and micronodules are false."""
    whole = engine.analyze(scan).figures.regions["whole"]
    return {f"{pattern.key} as scanned, %": whole.share(pattern) for pattern in (FIBROSIS, MICRONODULES)}


def on_the_scan(engine, scan, lungs, name):
    solid = scan.voxels > SOLID_HU
    masses = np.zeros(solid.shape, bool)
    for point in findings.masses_in(name):
        if outline := engine.read_nodule(scan, point).mask:
            masses |= on_grid(outline, scan.affine, solid.shape) > 0
    organs = ndimage.minimum_filter(solid, BROAD_PIXELS) & ~ndimage.maximum_filter(masses, NEAR_A_MASS_VOXELS)
    masses &= solid
    voxel_ml = scan.spacing.prod() / 1000

    def outlines():
        found = engine.analyze(scan).lungs > 0
        return {
            "lung changed, mL": np.count_nonzero(found != lungs) * voxel_ml,
            "masses left out, mL": np.count_nonzero(masses & ~found) * voxel_ml,
            "other broad tissue taken in, mL": np.count_nonzero(organs & found) * voxel_ml,
        }

    with network_run_once():
        sweep(OUTLINES, outlines)
        sweep_smoothing(partial(shares, engine, scan))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    engine = Engine("cpu", pattern_model=arguments.model)
    for row in read_rows(arguments.table):
        name = row["id"]
        if row["pattern_use"] != "train" or findings.HAS_EMPHYSEMA in findings.stated(name):
            continue
        scan = axial_view(read_scan(arguments.folder / name)).scan
        lungs = engine.analyze(scan).lungs > 0
        on_painted_slabs(engine, scan, lungs)
        if findings.masses_in(name):
            on_the_scan(engine, scan, lungs, name)
    report()


if __name__ == "__main__":
    main()
