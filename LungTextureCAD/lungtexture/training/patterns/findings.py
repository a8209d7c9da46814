"""Model-labelled findings in public scans that come without outlines, kept in findings.csv.

A row names a scan or a patient. With an outline (x y pairs in millimetres from the slice's corner) it says what the
lung inside may be, and later rows cover earlier ones. Without one it says what the scan shows or does not.
masses.csv has a point in each solid mass of the whole series.
"""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from lungtexture.training.patterns import allowed as bits
from lungtexture.training.patterns import outlines
from lungtexture.training.patterns.cases import read_rows

TABLE = Path(__file__).with_name("findings.csv")
MASSES = Path(__file__).with_name("masses.csv")
HAS_EMPHYSEMA, NO_EMPHYSEMA, HAS_OPACITIES, UNUSABLE = "emphysema", "no emphysema", "opacities", "unusable"
EVERYWHERE = "all"
ROUGHNESS_PIXELS = 2
"""An outline drawn by eye says nothing about the pixels this near to it."""


@cache
def _rows() -> list[dict[str, str]]:
    return read_rows(TABLE, "id", "finding", "outline")


def rows_about(*names: str) -> list[dict[str, str]]:
    return [row for row in _rows() if row["id"] in names]


def masses_in(name: str) -> list[list[float]]:
    """LPS points."""
    return [[float(row[axis]) for axis in "lps"] for row in read_rows(MASSES, "id") if row["id"] == name]


def stated(*names: str) -> set[str]:
    """What is said of a whole scan, under its own name or its patient's."""
    return {row["finding"] for row in rows_about(*names) if not row["outline_mm"]}


def is_outlined(name: str) -> bool:
    return any(row["outline_mm"] for row in rows_about(name))


def draw_outlines(name: str, allowed: np.ndarray, lung: np.ndarray, pixel_mm: float) -> None:
    """Write a scan's outlines into `allowed`, on each of its slices."""
    for row in rows_about(name):
        if row["outline_mm"]:
            finding = sum(bits.BY_NAME[word] for word in row["finding"].split())
            inside = _filled(row["outline_mm"], lung.shape[1:], pixel_mm)
            allowed[lung & outlines.grow(inside, ROUGHNESS_PIXELS)] |= finding
            core = ~outlines.grow(~inside, ROUGHNESS_PIXELS // 2)
            allowed[lung & core] = allowed[lung & core] & bits.OUTSIDE | finding
            if finding & bits.OUTSIDE:
                allowed[:, core] = finding


def _filled(outline_mm: str, shape: tuple[int, ...], pixel_mm: float) -> np.ndarray:
    if outline_mm == EVERYWHERE:
        return np.ones(shape, bool)
    picture = Image.new("1", (shape[1], shape[0]))
    ImageDraw.Draw(picture).polygon([float(number) / pixel_mm for number in outline_mm.split()], fill=1)
    return np.asarray(picture)
