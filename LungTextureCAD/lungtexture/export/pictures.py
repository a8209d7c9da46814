"""Slices with the overlay, and the apex-to-base chart."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from lungtexture.patterns.classes import ABNORMAL, BY_KEY, NORMAL, TINTED
from lungtexture.patterns.result import PatternFigures, PatternResult
from lungtexture.reading import MarkedPoint
from lungtexture.scan.crops import bounding_box, crop
from lungtexture.scan.geometry import axial_view, paste
from lungtexture.scan.scan import Scan

LUNG_WINDOW = (-1350, 150)
AXIAL, CORONAL, SAGITTAL = 0, 1, 2

_MARGIN_MM = 15
_OPACITY = 0.45
_RING_MARGIN_MM = 5
_NAME_LETTERS = 12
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
    def of(cls, scan: Scan, result: PatternResult | None, including: Sequence[ArrayLike] = ()) -> "Chest":
        """It also holds those of the LPS points `including` that lie in the scan. Without a result it is the scan."""
        view = axial_view(scan)
        shape = view.scan.voxels.shape
        if result is None:
            nothing = np.broadcast_to(np.uint8(0), shape)
            return cls(view.scan, nothing, nothing)
        lungs = view.project(result.lungs)
        tight = bounding_box(lungs) if lungs.any() else [slice(0, count) for count in shape]
        corners = [[side.start for side in tight], [side.stop - 1 for side in tight]]
        places = np.vstack([corners, *(view.scan.to_index(point)[::-1] for point in including)]).round().astype(int)
        margins = np.rint(_MARGIN_MM / view.scan.spacing[::-1]).astype(int)
        box = tuple(map(slice, np.maximum(places.min(0) - margins, 0), places.max(0) + 1 + margins))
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

    def index_of(self, plane: int, point: ArrayLike) -> int:
        """Of the plane through an LPS point."""
        return round(float(self.ct.to_index(point)[2 - plane]))

    def middle_of(self, level: int) -> np.ndarray:
        """The LPS point in the middle of an axial slice."""
        _depth, rows, columns = self.lungs.shape
        return self.ct.to_world(((columns - 1) / 2, (rows - 1) / 2, level))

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

    def ring_nodules(
        self, image: Image.Image, plane: int, index: int, points: Iterable[MarkedPoint]
    ) -> list[MarkedPoint]:
        """On a `picture` of the same plane, ring the nodules that this plane cuts, and no other. Returns those."""
        if not 0 <= index < self.lungs.shape[plane]:
            return []
        ringed = []
        pixels_per_mm = image.width / self.extent_mm(plane)[0]
        for point in points:
            section = self._section(plane, index, point)
            upright = section if plane == AXIAL else section[::-1]
            places = (np.argwhere(upright)[:, ::-1] + 0.5) / upright.shape[::-1] * image.size
            if not places.size:
                continue
            x, y = middle = (places.min(0) + places.max(0)) / 2
            radius = np.linalg.norm(places - middle, axis=1).max() + _RING_MARGIN_MM * pixels_per_mm
            for colour, thickness in (("black", 6), ("white", 3)):
                ImageDraw.Draw(image).circle((x, y), radius + thickness / 2, outline=colour, width=thickness)
            _label(image, (x, y - radius - 4), point.name[:_NAME_LETTERS], "mb")
            ringed.append(point)
        return ringed

    def _section(self, plane: int, index: int, point: MarkedPoint) -> np.ndarray:
        """A nodule's pixels in a plane. Without an outline it has only that of its point."""
        layer = crop(self.ct, tuple(slice(index, index + 1) if axis == plane else slice(0, None) for axis in range(3)))
        section = Scan(np.zeros(layer.voxels.shape, np.uint8), layer.affine)
        if point.result.mask:
            paste(point.result.mask, section, 1)
        else:
            place = np.rint(section.to_index(point.findings.centre)).astype(int)[::-1]
            if (place >= 0).all() and (place < section.voxels.shape).all():
                section.voxels[tuple(place)] = 1
        return section.voxels.squeeze(plane)


def share_chart(
    chest: Chest,
    figures: PatternFigures,
    size: tuple[int, int],
    foot: int,
    tick_text: Callable[[float], str] = "{:.0f}".format,
) -> Image.Image:
    """Each slice's abnormal shares as a stacked bar beside its label, level with a coronal picture of this height.

    `tick_text` names the slice at a height in mm.
    """
    width, height = size
    image = Image.new("RGB", (width, height + foot), "white")
    draw = ImageDraw.Draw(image)
    left = 104
    right = width - 30
    rows = [row for row in figures.slices if row.overridden or not row.sliver]
    most = max((sum(row.percent[p.key] or 0 for p in ABNORMAL) for row in rows), default=0)
    full = next((limit for limit in _CHART_SCALES_PERCENT if most <= limit), 100)

    def y_of(level: float) -> float:
        return (1 - (level + 0.5) / len(chest.lungs)) * height

    for share in np.linspace(0, full, 6 if full in (10, 100) else 5):
        x = left + share / full * (right - left)
        draw.line((x, 0, x, height), _GRID)
        draw.text((x, height + 6), f"{share:g}%", _INK, font(18), "mt")
    for row in rows:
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
        draw.text((left - 32, y_of(chest.level(s_mm))), tick_text(s_mm), _INK, font(18), "rm")
    return image


def _label(image: Image.Image, place: tuple[float, float], text: str, anchor: str) -> None:
    ImageDraw.Draw(image).text(place, text, "white", font(20), anchor, stroke_width=2, stroke_fill="black")
