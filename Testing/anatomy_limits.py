"""Sweeps of the limits in `lungtexture.anatomy`, and the range of each measure that a limit divides.

    python Testing/anatomy_limits.py CT...

Each scan is judged as it is, in slabs, and with a wrong header.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from lungtexture import Engine
from lungtexture.anatomy import air, body, chest, couch, coverage, plausibility, quality
from lungtexture.anatomy.midline import find_midline
from lungtexture.anatomy.regions import LEFT_LUNG, RIGHT_LUNG
from lungtexture.errors import LungTextureError
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.reading import read_scan
from sweeps import note, report, sweep_together

CHEST = {
    (chest, "PIXEL_MM"): (2.8, 4.5),
    (chest, "SLICE_STEP_MM"): (6, 11),
    (chest, "FEWEST_SLICES"): (6, 11),
    (chest, "BONE_ABOVE_HU"): (120, 200),
    (chest, "DENSE_BONE_ABOVE_HU"): (300, 500),
    (chest, "TIP_SHARE"): (0.15, 0.27),
    (chest, "NARROWEST_PAIR_MM"): (100, 150),
    (chest, "SHALLOWEST_PAIR_MM"): (55, 90),
    (chest, "PADDING_BELOW_HU"): (-1010, -980),
    (chest, "MOST_CUT_SHARE"): (0.07, 0.14),
    (chest, "MEDIASTINUM_SHARE"): (0.5, 0.7),
    (chest, "SPINE_DEPTH_MM"): (30, 55),
    (chest, "_EXTENT_PERCENTILES"): ((0.2, 99.8), (1, 99)),
    (chest, "_MIDLINE"): ((-0.04, 0.04), (-0.065, 0.065)),
    (chest, "_SPINE"): ((-0.06, 0.06), (-0.1, 0.1)),
    (chest, "_BESIDE_SPINE"): ((0.06, 0.2), (0.1, 0.3)),
    (chest, "_FLANK"): ((0.12, 0.3), (0.2, 0.4)),
    (chest, "_BESIDE_HEART"): ((0, 0.28), (0, 0.42)),
    (chest, "_BESIDE_AORTA"): ((0.01, 0.11), (0.03, 0.17)),
    (chest, "_GUTTERS"): ((0.7, 0.9), (0.8, 1)),
    (chest, "_ARCH"): ((0.75, 1.05), (0.85, 1.15)),
    (chest, "_HEART"): ((0.05, 0.45), (0.15, 0.55)),
    (chest, "_AORTA"): ((0.5, 0.75), (0.6, 0.85)),
    (chest, "_END_SHARE"): (0.25, 0.36),
    (plausibility, "LONG_MM"): (60, 90),
    (plausibility, "BASE_OFF_CENTRE"): (0.1, 0.16),
    (plausibility, "LEAST_SECTION_SHARE"): (0.09, 0.16),
    (plausibility, "LEAST_SECTION_MM2"): (4500, 8000),
}
SURROUNDINGS = {
    (body, "TISSUE_ABOVE_HU"): (-500, -300),
    (body, "THINNEST_WALL_MM"): (5, 10),
    (air, "SAMPLED_SLICES"): (8, 16),
    (air, "BLOCK_MM"): (4, 7),
    (air, "AIR_BELOW_HU"): (-950, -910),
    (air, "SMALLEST_SAMPLE_MM2"): (2000, 4500),
    (air, "FRONT_SHARE"): (0.5, 0.7),
    (air, "FEWEST_BLOCK_PIXELS"): (3, 6),
    (couch, "SHORTEST_SCAN_MM"): (40, 90),
    (couch, "SHELL_ABOVE_HU"): (-890, -800),
    (couch, "STEADY_SHARE"): (0.8, 0.95),
    (couch, "THINNEST_TRUNK_MM"): (18, 35),
    (couch, "SKIN_MM"): (5, 10),
    (couch, "NARROWEST_COUCH_MM"): (110, 200),
    (coverage, "CUT_MM2"): (150, 600),
    (coverage, "RIM_PIXELS"): (2, 5),
    (quality, "_SOFT_TISSUE_HU"): ((-160, 70), (-100, 120)),
    (quality, "_NOISE_SLICES"): (4, 9),
    (quality, "_NOISE_BLOCK_PIXELS"): (5, 8),
    (quality, "_FEWEST_NOISE_BLOCKS"): (10, 40),
    (quality, "_EVEN_TISSUE_PERCENTILE"): (18, 35),
}
MEASURES = ("spine_behind", "widening_downwards", "heart_left", "balance", "dense_bone_share", "largest_section_share")
RANGES = defaultdict(list)
REFUSED = "refused"


def verdict(hu, lungs, spacing):
    coarse = chest.coarse_chest(hu, lungs, spacing)
    try:
        plausibility.check_lungs(coarse)
        return plausibility.lies_turned(coarse)
    except LungTextureError:
        return REFUSED


def on_chest(scan, lungs):
    levels = np.flatnonzero(lungs.any(axis=(1, 2)))
    slabs = [np.s_[part[0] : part[-1] + 1] for part in np.array_split(levels, 3)]

    def judged(box):
        return verdict(scan.voxels[box], lungs[box], scan.spacing)

    def measures():
        return {
            "read as it is": judged(np.s_[:]) is False,
            "thirds read as they are": np.mean([judged(slab) is False for slab in slabs]),
            "turned back": judged(np.s_[:, ::-1, ::-1]) is True,
            "refused upside down": judged(np.s_[::-1]) == REFUSED,
            "refused mirrored": judged(np.s_[:, ::-1]) == REFUSED,
        }

    note("chest", "as shipped", measures())
    sweep_together("chest", CHEST, measures)
    whole = chest.coarse_chest(scan.voxels, lungs, scan.spacing)
    for name in MEASURES:
        RANGES[name].append(getattr(whole, name))
    RANGES["body_width_mm"].append(whole.body_width_mm or np.nan)
    if midline := find_midline(scan):
        right, left = (np.nonzero(lungs[::3, ::3] == side)[2] - midline.column for side in (RIGHT_LUNG, LEFT_LUNG))
        RANGES["99.9 % of a lung cross by mm"].append(scan.spacing[0] * np.percentile(np.r_[right, -left], 99.9))


def on_surroundings(scan, lungs):
    shipped_hu, shipped_noise_hu = air.room_air_hu(scan), quality._noise_hu(scan.voxels)

    def measures():
        air_hu = air.room_air_hu(scan)
        return {
            "air found": air_hu is not None,
            "air moves by HU": abs(air_hu - shipped_hu) if air_hu and shipped_hu else 0,
            "noise moves by %": 100 * abs(quality._noise_hu(scan.voxels) / shipped_noise_hu - 1),
            "couch seen in front, wrongly": couch.couch_is_in_front(scan),
            "couch seen in front, rightly": couch.couch_is_in_front(replace(scan, voxels=chest.turned(scan.voxels))),
            "cut off": coverage.lungs_are_cut_off(scan, lungs),
        }

    note("surroundings", "as shipped", measures())
    sweep_together("surroundings", SURROUNDINGS, measures)
    RANGES["air_hu"].append(shipped_hu or np.nan)


def on_scan(scan, mapped):
    view = axial_view(scan)
    lungs = view.project(mapped.lungs)
    on_chest(view.scan, lungs)
    on_surroundings(view.scan, lungs)


def report_ranges():
    for name, values in RANGES.items():
        print(name, "|", *np.sort(values).round(2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    engine = Engine("cpu")
    for scan in map(read_scan, parser.parse_args().data):
        on_scan(scan, engine.analyze(scan))
    report()
    report_ranges()


if __name__ == "__main__":
    main()
