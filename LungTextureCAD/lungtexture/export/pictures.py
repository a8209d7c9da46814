"""Slices with the overlay, and the apex-to-base chart."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lungtexture.patterns.classes import ABNORMAL, BY_KEY, NORMAL, TINTED
from lungtexture.patterns.result import PatternFigures, PatternResult, SliceReading
from lungtexture.reading import MarkedPoint
from lungtexture.scan.crops import bounding_box, crop
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.scan import Scan

LUNG_WINDOW = (-1350, 150)
AXIAL, CORONAL, SAGITTAL = 0, 1, 2

_MARGIN_MM = 15
_OPACITY = 0.45
_KEY_PATTERN_PERCENT = 0.5
"""A pattern with less of the lungs gets no key slice."""
_SPREAD_PLACES = (0.5, 0.25, 0.75, 0.375, 0.625, 0.125, 0.875)
_KEY_SLICES_APART = 1 / 12
"""Both as shares of the lungs' height."""
_CHART_SCALES_PERCENT = (10, 20, 40, 60, 80)
_CHART_TICK_MM = 50
_LUNG_EDGE = (110, 150, 255)
_INK, _GRID = (40, 40, 40), (215, 215, 215)
_SIDES = {AXIAL: "RL", CORONAL: "RL", SAGITTAL: "AP"}


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


@dataclass(frozen=True)
class Chest:
    """The CT and its maps around the lungs, with axes that ascend towards superior, posterior and left.

    Those are the header's directions. If `turned`, the patient's run the other way within a slice.
    """

    ct: Scan
    overlay: np.ndarray
    lungs: np.ndarray
    turned: bool = False

    @classmethod
    def of(cls, scan: Scan, result: PatternResult) -> "Chest":
        view = axial_view(scan)
        lungs = view.project(result.lungs)
        margins = np.rint(_MARGIN_MM / view.scan.spacing[::-1]).astype(int)
        tight = bounding_box(lungs) if lungs.any() else [slice(0, count) for count in lungs.shape]
        box = tuple(slice(max(s.start - margin, 0), s.stop + margin) for s, margin in zip(tight, margins, strict=True))
        turned = result.figures.quality is not None and result.figures.quality.turned
        return cls(crop(view.scan, box), view.project(result.overlay())[box], lungs[box], turned)

    def sides(self, plane: int) -> str:
        """The letters for the left and the right edge of a plane."""
        return _SIDES[plane][::-1] if self.turned else _SIDES[plane]

    def extent_mm(self, plane: int) -> tuple[float, float]:
        """The width and the height of a plane."""
        height, width = np.delete(self.ct.spacing[::-1] * self.ct.voxels.shape, plane)
        return width, height

    def level(self, s_mm: float) -> float:
        """The continuous slice index of a height."""
        middle = self.ct.to_world((np.array(self.ct.voxels.shape[::-1]) - 1) / 2)
        return (len(self.lungs) - 1) / 2 + float((s_mm - middle[2]) / self.ct.affine[2, 2])

    def telling_index(self, plane: int) -> int:
        """The plane that shows most lung, with abnormal lung counting more."""
        labels = self.overlay[::2, ::2, ::2]
        across = tuple({0, 1, 2} - {plane})
        return 2 * int(((labels > 0).sum(across) + 2 * (labels > NORMAL.value).sum(across)).argmax())

    def picture(self, plane: int, index: int, pixels_per_mm: float) -> Image.Image:
        """As radiologists view it: the header's right, or front, on the left."""
        size = tuple(max(round(mm * pixels_per_mm), 1) for mm in self.extent_mm(plane))
        index = min(max(index, 0), self.lungs.shape[plane] - 1)

        def resized(values: np.ndarray) -> np.ndarray:
            upright = values if plane == AXIAL else values[::-1]
            return np.asarray(Image.fromarray(upright.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))  # type: ignore[arg-type]

        ct, overlay, lungs = (np.moveaxis(a, plane, 0)[index] for a in (self.ct.voxels, self.overlay, self.lungs))
        colours = np.repeat(np.interp(resized(ct), LUNG_WINDOW, (0, 255))[..., None], 3, axis=-1)
        for pattern in TINTED:
            colours += _OPACITY * resized(overlay == pattern.value)[..., None] * (pattern.colour - colours)
        inside = resized(lungs > 0) >= 0.5
        colours[inside & ~np.all([np.roll(inside, step, axis) for step in (-1, 1) for axis in (0, 1)], 0)] = _LUNG_EDGE
        image = Image.fromarray(colours.astype(np.uint8))
        for x, anchor, side in zip((8, image.width - 8), ("lt", "rt"), self.sides(plane), strict=True):
            _label(image, (x, 8), side, anchor)
        return image

    def mark_nodules(self, coronal: Image.Image, points: list[MarkedPoint]) -> None:
        """Ring each nodule where it lies from the front, whatever its depth."""
        depth, _, width = self.lungs.shape
        for point in points:
            column, _, level = self.ct.to_index(point.findings.centre) + 0.5
            x = column / width * coronal.width
            y = (1 - level / depth) * coronal.height
            radius = ((point.findings.diameter_mm or 0) / 2 + 4) * coronal.width / self.extent_mm(CORONAL)[0]
            for colour, thickness in (("black", 6), ("white", 3)):
                ImageDraw.Draw(coronal).circle((x, y), radius + thickness / 2, outline=colour, width=thickness)
            _label(coronal, (x, y - radius - 4), point.name[:12], "mb")


def key_slices(figures: PatternFigures, count: int) -> list[SliceReading]:
    """The slice with most of each pattern, largest first, then evenly spread ones. From apex to base."""
    rows = figures.slices
    whole = figures.regions["whole"]
    present = sorted(
        (p for p in TINTED if (whole.share(p) or 0) >= _KEY_PATTERN_PERCENT), key=lambda p: -(whole.share(p) or 0)
    )
    chosen: list[int] = []
    peaks = [int(np.argmax([(row.share(pattern) or 0) * row.lung_ml for row in rows])) for pattern in present]
    for index in peaks + [int(len(rows) * place) for place in _SPREAD_PLACES]:
        if index < len(rows) and all(abs(index - other) > _KEY_SLICES_APART * len(rows) for other in chosen):
            chosen.append(index)
    return [rows[index] for index in sorted(chosen[:count])]


def share_chart(chest: Chest, figures: PatternFigures, size: tuple[int, int], foot: int) -> Image.Image:
    """Each slice's abnormal shares as a stacked bar beside its label, level with a coronal picture of this height."""
    width, height = size
    image = Image.new("RGB", (width, height + foot), "white")
    draw = ImageDraw.Draw(image)
    left = 104
    right = width - 30
    most = max((sum(row.percent[p.key] or 0 for p in ABNORMAL) for row in figures.slices), default=0)
    full = next((limit for limit in _CHART_SCALES_PERCENT if most <= limit), 100)

    def y_of(level: float) -> float:
        return (1 - (level + 0.5) / len(chest.lungs)) * height

    for share in np.linspace(0, full, 6 if full in (10, 100) else 5):
        x = left + share / full * (right - left)
        draw.line((x, 0, x, height), _GRID)
        draw.text((x, height + 6), f"{share:g}%", _INK, font(18), "mt")
    for row in figures.slices:
        top, bottom = (y_of(chest.level(s_mm)) for s_mm in reversed(figures.interval(row)))
        draw.rectangle(
            (left - 26, top, left - 10, bottom), _GRID if row.label == NORMAL.key else BY_KEY[row.label].colour
        )
        x = left
        for pattern in TINTED:
            length = row.tinted_share(pattern) / full * (right - left)
            if length >= 0.5:
                draw.rectangle((x, top, x + length, bottom), pattern.colour)
            x += length
    heights = [row.s_mm for row in figures.slices] or [0]
    lowest_tick_mm = math.ceil(min(heights) / _CHART_TICK_MM) * _CHART_TICK_MM
    for s_mm in range(lowest_tick_mm, math.floor(max(heights)) + 1, _CHART_TICK_MM):
        draw.text((left - 32, y_of(chest.level(s_mm))), str(s_mm), _INK, font(18), "rm")
    draw.text((left - 32, height + 6), "S, mm", _INK, font(18), "rt")
    return image


def _label(image: Image.Image, place: tuple[float, float], text: str, anchor: str) -> None:
    ImageDraw.Draw(image).text(place, text, "white", font(20), anchor, stroke_width=2, stroke_fill="black")
