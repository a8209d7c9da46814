"""A small reading with lobes, nodules and proposals, and an engine that answers with it."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
from made_up_lobes import box_lungs, box_result, box_scan
from made_up_nodules import RADS, nodule
from made_up_proposals import searched

from lungtexture.nodules.result import NoduleResult
from lungtexture.reading import Reading
from lungtexture.scan.crops import crop_around, voxel_points
from lungtexture.scan.scan import Scan

SCAN = box_scan()
SCAN.voxels[box_lungs() == 0] += 890  # A body, so that it passes for a CT.


def ball(texture, size_mm, at):
    near = crop_around(SCAN, at, size_mm)
    inside = np.linalg.norm(voxel_points(near) - at, axis=-1) <= size_mm / 2
    return NoduleResult(nodule(texture, float(size_mm), at=at), Scan(inside.astype(np.uint8), near.affine))


SMALL = ball("solid", 4, (33.0, 90.0, 30.0))
LARGE = ball("solid", 18, (108.0, 30.0, 60.0))
FAINT = ball("non-solid", 9, (33.0, 30.0, 45.0))
"""In the right lower lobe, in the left upper one, and at the unseen horizontal fissure."""


def small_reading():
    """SMALL is marked, and all three are proposed. The base of the right lower lobe has fibrosis."""
    overlay = np.zeros(SCAN.voxels.shape, np.uint8)
    overlay[2:7, 20:36, 3:21] = 4
    return Reading(SCAN, box_result(SCAN, overlay), [SMALL], RADS, search=searched(LARGE, FAINT, SMALL))


def answer_with(reading, monkeypatch):
    """Lists the scans that are analysed."""
    from lungtexture.engine import Engine

    scans = []

    def complete(_, given, lobes=True, search=True, progress=None):
        if given.mapped is None:
            scans.append(given.scan)
        found = given.search or (reading.search if search else None)
        return replace(given, mapped=given.mapped or reading.mapped, search=found)

    def read_nodule(_, scan, point, force=False):
        nearest = min((SMALL, LARGE, FAINT), key=lambda each: np.linalg.norm(np.subtract(each.findings.point, point)))
        return replace(nearest, findings=replace(nearest.findings, point=tuple(point), id=""))

    monkeypatch.setattr(Engine, "complete", complete)
    monkeypatch.setattr(Engine, "read_nodule", read_nodule)
    monkeypatch.setattr(Engine, "warm_up", lambda *_, **__: None)
    return scans


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def edit_row(path, row, **cells):
    rows = rows_of(path)
    rows[row : row + 1] = [(rows[row] if row < len(rows) else dict.fromkeys(rows[0], "")) | cells]
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
