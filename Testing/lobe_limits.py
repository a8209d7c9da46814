"""Sweeps of the limits in `lungtexture.anatomy.lobes`, and simulated lobectomies. No reference mask is used.

    python Testing/lobe_limits.py CT...

A scan of thin slices is read again at 3 mm and more, or in part, and its own first lobes stand for the truth.
"""

import argparse
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy import ndimage

from lungtexture import Engine
from lungtexture.anatomy.lobes import analysis, band, fissures, fitting, limits, lung, sheets
from lungtexture.anatomy.regions import LOBE_SIDES, LOBE_VALUES
from lungtexture.models.tasks import LOBE_TASK
from lungtexture.scan.crops import bounding_box, crop
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.reading import read_scan
from lungtexture.scan.scan import Scan
from sweeps import note, report, sweep, sweep_together

WIDE, *NEAR = fissures.SEARCHES
SEARCHES = {
    "two": (WIDE, NEAR[-1]),
    "further": (replace(WIDE, reach_mm=48), *NEAR),
    "softer": [replace(each, stiffness=each.stiffness / 3) for each in fissures.SEARCHES],
    "stiffer": [replace(each, stiffness=3 * each.stiffness) for each in fissures.SEARCHES],
    "dearer": [replace(each, moving_cost=2 * each.moving_cost) for each in fissures.SEARCHES],
    "steeper": [replace(each, slopes=1.5 * each.slopes) for each in fissures.SEARCHES],
}
PLACING = {
    (fissures, "SLOPE_COST"): (0.3, 1.2),
    (fissures, "CLEARING_WEIGHT"): (0.25, 0.8),
    (sheets, "PATCH_SAMPLES"): (4, 7),
}
LESSER = {
    (fissures, "PLAIN_SHEET"): (0.14, 0.28),
    (fissures, "PLAIN_SHEET_GAIN"): (1.4, 2.8),
    (fissures, "THIN_MM"): (2.2, 4),
    (fissures, "TRUSTED_SCORES"): ((0.1, 0.45), (0.2, 0.8)),
    (fissures, "TENSION"): (0.01, 0.04),
    (fissures, "PULL"): (0.0005, 0.002),
    (fissures, "OUTSIDE_SHARE"): (0.8, 1),
    (fissures, "MEETING_MM"): (8, 16),
    (fissures, "_WELL_INSIDE"): (0.8, 0.95),
    (fissures, "_LEAST_WEIGHT"): (0.03, 0.1),
    (fissures, "JUDGING_REACH_MM"): (12, 20),
    (fissures, "JUDGING_LAYER_MM"): (0.5, 1),
    (fissures, "_GLANCE_MM"): (2, 4),
    (sheets, "_WEIGHT_SAMPLES"): (2, 4),
    (fissures, "SEEN_WITHIN_MM"): (0.75, 2.25),
    (fissures, "SEEN_SLOPES"): (np.linspace(-0.1, 0.1, 3), np.linspace(-0.2, 0.2, 3)),
    (fitting, "MOST_STEP_LAYERS"): (5, 10),
    (fitting, "SWEEPS"): (2, 4),
    (band, "AIR_HU"): (-1100, -1020),
    (band, "RIM_SIGMA_MM"): (3, 5.5),
    (band, "RIM_OCCUPANCY"): ((0.6, 0.9), (0.8, 0.98)),
    (band, "CLEAR_OF_FISSURE_MM"): ((2, 6), (4, 12)),
    (sheets, "FLANK_MM"): (1.3, 2.5),
    (sheets, "FLANK_PER_THICKNESS"): (0.3, 0.6),
    (sheets, "VESSEL_DEVIATIONS"): ((1.4, 3.5), (2.8, 7)),
    (sheets, "VESSEL_FREE_MM"): (2, 4.5),
    (sheets, "_LEAST_DEVIATION_HU"): (2, 4.5),
    (sheets, "_LEAST_VESSEL_SHARE"): (0.01, 0.04),
    (sheets, "_MOST_CROWDED"): (-3, -1.4),
    (sheets, "_LUNG_LAYERS"): (6, 13),
    (lung, "OBLIQUE_TILT_DEGREES"): (43, 57),
    (lung, "HORIZONTAL_TILT_DEGREES"): (0, 12),
}
SEEING = {(fissures, "SEEN_SCORE"): (0.2, 0.3, 0.4)}
SHARED = {
    ("SAMPLE_MM", 2.0): (band, sheets, fissures),
    ("SAMPLES_PER_CELL", 3): (sheets, fissures),
    ("DENSE_HU", -250.0): (band, sheets),
}
"""Those that several modules import."""
THIN_MM, USUAL_MM = 1.5, 3.0
DOUBTS_MM = (0, 4, 8, 16, 24)
BESIDE_MM = 12.0
MARGIN_PIXELS = 16
COARSE = np.s_[:, ::4, ::4]


class Series:
    def __init__(self, scan, lungs, quality, model):
        self.scan, self.lungs, self.quality, self.model = scan, lungs, quality, model

    def found(self, use_image=True):
        return analysis.find_lobes(self.scan, self.lungs, self.model, self.quality, use_image)

    def thickened(self, thickness_mm):
        """With the levels that it keeps."""
        step = round(thickness_mm / self.scan.spacing[2])
        whole = len(self.lungs) // step * step
        voxels = (sum(self.scan.voxels[start:whole:step].astype(np.int32) for start in range(step)) // step).astype(
            "i2"
        )
        levels = np.s_[step // 2 : whole : step]
        quality = replace(self.quality, thickness_mm=step * self.scan.spacing[2])
        return Series(Scan(voxels, self.scan.affine * [1, 1, step, 1]), self.lungs[levels], quality, self.model), levels


def same(labels, truth):
    both = (labels[COARSE] > 0) & (truth[COARSE] > 0)
    return 100 * np.mean(labels[COARSE][both] == truth[COARSE][both])


def on_image(series, truth, title):
    def measures():
        found = series.found()
        seen = np.mean(list(found.findings.seen_percent.values()))
        return {f"{title}: % in the same lobe": same(found.labels, truth), f"{title}: % seen": seen}

    note("as shipped", "", measures())
    for name, searches in SEARCHES.items():
        with patch.object(fissures, "SEARCHES", searches):
            note("SEARCHES", name, measures())
    for (name, value), modules in SHARED.items():
        with ExitStack() as stack:
            for module in modules:
                stack.enter_context(patch.object(module, name, value))
            note(name, value, measures())
    sweep(PLACING, measures)
    sweep_together("lesser limits", LESSER, measures)


def on_seeing(series):
    """A surface that is moved off the fissure should not count as seen."""
    judged = fissures._judged

    def seen():
        with patch.object(analysis, "untold_by_fissures", lambda *lungs: {}):
            return np.mean(list(series.found().findings.seen_percent.values()))

    def measures():
        with patch.object(fissures, "_judged", lambda image, cells, rows: judged(image, cells.raised(BESIDE_MM), rows)):
            beside = seen()
        return {"% seen beside the fissure": beside, "% seen on it": seen()}

    sweep(SEEING, measures)


def on_doubt(name, labels, truth, spacing_mm):
    labels, truth = labels[COARSE], truth[COARSE]
    steps = spacing_mm * [1, COARSE[1].step, COARSE[2].step]
    both = (labels > 0) & (truth > 0)
    off_mm = sum(
        ndimage.distance_transform_edt(labels != value, steps) * (truth == value) for value in LOBE_VALUES.values()
    )
    for doubt_mm in DOUBTS_MM:
        note(name, doubt_mm, {"% whose lobe is within reach": 100 * np.mean(off_mm[both] <= doubt_mm)})


def on_thin(series, truth):
    usual, levels = series.thickened(USUAL_MM)
    on_image(usual, truth[levels], "thickened")
    on_seeing(usual)
    on_doubt("DOUBT_MM", usual.found().labels, truth[levels], usual.scan.spacing[::-1])
    shaped = usual.found(use_image=False).labels
    on_doubt("SHAPE_DOUBT_MM", shaped, truth[levels], usual.scan.spacing[::-1])
    note("THICKEST_MM", "shape alone", {"% in the same lobe": same(shaped, truth[levels])})
    with patch.object(limits, "THICKEST_MM", np.inf), patch.object(analysis, "untold_by_fissures", lambda *lungs: {}):
        for thickness_mm in (5, 7.5, 10):
            thick, kept = series.thickened(thickness_mm)
            note("THICKEST_MM", thickness_mm, {"% in the same lobe": same(thick.found().labels, truth[kept])})
        on_parts(usual, truth[levels])


def on_parts(series, truth):
    levels, rows, _columns = bounding_box(series.lungs)
    depth = round((rows.stop - rows.start) * series.scan.spacing[1] / series.scan.spacing[2])

    def kept(box):
        part = Series(crop(series.scan, box), series.lungs[box], series.quality, series.model)
        with patch.object(limits, "_is_fragment", lambda outline: False):
            return {"% in the same lobe": same(part.found().labels, truth[box])}

    for share in (0.4, 0.6, 0.75, 1):
        height = round(share * depth)
        for part in (slice(levels.start, levels.start + height), slice(max(levels.stop - height, 0), levels.stop)):
            note("SHORTEST_SHARE", share, kept((part, slice(0, None), slice(0, None))))
    for share in (0.1, 0.2, 0.35):
        box = slice(0, None), slice(rows.start + round(share * (rows.stop - rows.start)), None), slice(0, None)
        outlines = analysis.outlines(*analysis.coarsened(series.lungs[box], series.scan.spacing[::-1]))
        cut = np.mean([each.side_cut_mm2 / (limits.MM3_PER_ML * each.ml) ** (2 / 3) for each in outlines])
        note("LARGEST_SIDE_CUT, by the share of the depth lost", share, kept(box) | {"side cut": cut})


def on_lobectomies(series, truth):
    """The lobe becomes soft tissue, and the others do not expand."""
    for lobe, value in LOBE_VALUES.items():
        removed = truth == value
        scan = replace(series.scan, voxels=np.where(removed, np.int16(0), series.scan.voxels))
        findings = Series(scan, series.lungs * ~removed, series.quality, series.model).found().findings
        note("lobectomy", lobe.key, {"left untold": LOBE_SIDES[lobe].key in findings.untold})


def series_of(scan, mapped, model):
    view = axial_view(scan)
    lungs = view.project(mapped.lungs)
    box = bounding_box(lungs, MARGIN_PIXELS)
    return Series(crop(view.scan, box), lungs[box], mapped.figures.quality, model)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    engine = Engine("cpu")
    for scan in map(read_scan, parser.parse_args().data):
        series = series_of(scan, engine.analyze(scan), engine.model(LOBE_TASK))
        truth = series.found().labels
        if series.scan.spacing[2] < THIN_MM:
            on_thin(series, truth)
        else:
            on_image(series, truth, "thick")
        on_lobectomies(series, truth)
    report()


if __name__ == "__main__":
    main()
