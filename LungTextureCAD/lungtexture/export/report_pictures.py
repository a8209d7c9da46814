"""The report's pictures with their captions, as pieces of HTML."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from lungtexture.export import markup, nodule_wording, wording
from lungtexture.export.change_pictures import change_pictures
from lungtexture.export.extents import Extent
from lungtexture.export.nodule_list import ListedNodule
from lungtexture.export.pictures import AXIAL, CORONAL, Chest, share_chart
from lungtexture.export.prose import capitalised, joined
from lungtexture.export.urgency import Urgency
from lungtexture.follow_up.changes import NoduleChange
from lungtexture.follow_up.comparison import Comparison
from lungtexture.i18n import _
from lungtexture.nodules.planes import middle_planes
from lungtexture.patterns.classes import NORMAL, TINTED
from lungtexture.patterns.result import PatternFigures
from lungtexture.reading import MarkedPoint, Reading
from lungtexture.scan.geometry import axial_view

KEY_IMAGES = 3
"""So many are chosen where the reader has chosen none, and so many stand in a row."""

# In CSS pixels.
_OVERVIEW, _SLICE, _NODULE_TILE, _PAIRED_TILE = (330, 250), (220, 190), 76, 115
_GAP = 6
_CHART_FOOT = 30
_KEY_IMAGES_APART_MM = 15
_SPREAD_PLACES = (0.5, 0.75, 0.25)
"""Of the lungs' slices, from the apex."""


def nodule_piece(reading: Reading, point: MarkedPoint, text: str) -> str:
    """Its three planes beside `text`, which is markup."""
    planes = middle_planes(reading.scan, point.findings.centre, point.result.mask)
    return _beside([_tile(plane, _NODULE_TILE, point.name) for plane in planes.values()], _NODULE_TILE, text)


def change_piece(reading: Reading, comparison: Comparison, row: NoduleChange, text: str) -> str:
    """Its place in the prior and now, beside `text`, which is markup."""
    scans = comparison.prior.scan, reading.scan
    captions = _dated(reading, comparison)
    tiles = [
        _tile(picture, _PAIRED_TILE, caption) + markup.paragraph(caption, "small")
        for picture, caption in zip(change_pictures(*scans, row), captions, strict=True)
    ]
    return _beside(tiles, _PAIRED_TILE, text)


def overview(reading: Reading, chest: Chest, figures: PatternFigures) -> str:
    """A coronal plane beside the chart."""
    if len(figures.slices) < 2:
        return ""

    def tick_text(s_mm: float) -> str:
        image = reading.image_at(chest.middle_of(round(chest.level(s_mm))))
        return f"{s_mm:.0f}" if image.number is None else str(image.number)

    index = chest.telling_index(CORONAL)
    coronal = chest.picture(CORONAL, index, _fitting(chest, CORONAL, _OVERVIEW))
    chest.ring_nodules(coronal, CORONAL, index, reading.found_nodules)
    size = (markup.PAGE_WIDTH - 2 * _GAP) * markup.SHARPNESS - coronal.width, coronal.height
    chart = share_chart(chest, figures, size, _CHART_FOOT, tick_text)
    note = _("The strip gives each slice's label (grey is none), and the bars each pattern's share of its lung.")
    axis = _("Slices are named by image number.") if reading.scan.origin.images else _("Slices are named by S in mm.")
    cells = [(markup.image(coronal, _("Coronal overview")), coronal.width // markup.SHARPNESS)]
    row = markup.side_by_side([*cells, (markup.image(chart, _("Chart")), None)])
    return row + markup.paragraph(f"{note} {axis}", "small")


def readers_points(reading: Reading) -> list[np.ndarray]:
    """A point on each of the key images that the reader has chosen."""
    scan = axial_view(reading.scan).scan
    middle = scan.to_world((np.array(scan.voxels.shape[::-1]) - 1) / 2)
    upwards = scan.affine[:3, 2] / scan.affine[2, 2]
    return [middle + (s_mm - middle[2]) * upwards for s_mm in reading.notes.key_images]


def key_images(reading: Reading, chest: Chest, nodules: Sequence[ListedNodule]) -> list[str]:
    """A piece for each row: the reader's, in their order, or else those that show most, from apex to base."""
    chosen = reading.notes.key_images
    levels = [round(chest.level(s_mm)) for s_mm in chosen] or _telling_levels(reading, chest, nodules)
    cells = [_key_image(reading, chest, level) for level in dict.fromkeys(levels) if 0 <= level < len(chest.lungs)]
    pieces = [_row_of_slices(cells[start : start + KEY_IMAGES]) for start in range(0, len(cells), KEY_IMAGES)]
    outside = _("The key image at S {height:.1f} mm lies outside this scan.")
    missing = [s_mm for s_mm in chosen if not 0 <= round(chest.level(s_mm)) < len(chest.lungs)]
    return [*pieces, *(markup.paragraph(outside.format(height=s_mm)) for s_mm in missing)]


def pattern_change_piece(reading: Reading, comparison: Comparison, chest: Chest) -> str:
    """The slice with most that is new, or else the prior's with most disease: before, now, and what is new."""
    prior = Chest.of(comparison.prior.scan, comparison.prior.mapped)
    new_disease = reading.new_disease
    if reading.patterns is None or new_disease is None:
        return ""
    fresh = Chest.of(reading.scan, replace(reading.patterns, patterns=new_disease, honeycombing=None))
    if fresh.overlay.any():
        point = _heart_of_disease(fresh)
        prior_point = comparison.registration.to_prior(point)
    else:
        prior_point = _heart_of_disease(prior)
        point = comparison.registration.to_current(prior_point)
    before, now = _dated(reading, comparison)
    now = joined([now, nodule_wording.image_text(reading.image_at(point))], ", ")
    scale = min(_fitting(each, AXIAL, _SLICE) for each in (prior, chest))
    views = [(prior, prior_point, before), (chest, point, now), (fresh, point, _("New since the prior scan"))]
    return _row_of_slices(
        _captioned(view.picture(AXIAL, view.index_of(AXIAL, place), scale), caption) for view, place, caption in views
    )


def _heart_of_disease(chest: Chest) -> np.ndarray:
    """The middle of what is abnormal, in the axial slice that has most of it."""
    abnormal = chest.overlay > NORMAL.value
    level = int(abnormal.sum(axis=(1, 2)).argmax())
    if not abnormal[level].any():
        return chest.middle_of(len(abnormal) // 2)
    row, column = np.argwhere(abnormal[level]).mean(axis=0)
    return chest.ct.to_world((column, row, level))


def _telling_levels(reading: Reading, chest: Chest, nodules: Sequence[ListedNodule]) -> list[int]:
    """Those of pressing nodules, with most of each pattern, of other nodules, and then evenly spread ones."""
    pressing = [nodule for nodule in nodules if nodule.urgency < Urgency.ROUTINE]
    of_nodules = [chest.index_of(AXIAL, nodule.point.findings.centre) for nodule in (*pressing, *nodules)]
    peaks, spread = _pattern_heights(reading.patterns.figures) if reading.patterns else ([], [])
    first = min(len(pressing), KEY_IMAGES - 1) if peaks else len(pressing)
    levels = [*of_nodules[:first], *(round(chest.level(s_mm)) for s_mm in peaks), *of_nodules[first:]]
    chosen = list(dict.fromkeys(levels))
    for level in (round(chest.level(s_mm)) for s_mm in spread):
        if all(abs(level - other) * chest.ct.spacing[2] >= _KEY_IMAGES_APART_MM for other in chosen):
            chosen.append(level)
    return sorted(chosen[:KEY_IMAGES], reverse=True)


def _pattern_heights(figures: PatternFigures) -> tuple[list[float], list[float]]:
    """Of the slice with most of each notable pattern, the largest first, and of evenly spread slices."""
    rows = figures.slices
    if not rows:
        return [], []
    shares = {pattern: Extent((pattern,), figures) for pattern in TINTED}
    peaks: list[float] = []
    for pattern in sorted(shares, key=lambda each: shares[each].percent, reverse=True):
        s_mm = rows[int(np.argmax([(row.share(pattern) or 0) * row.lung_ml for row in rows]))].s_mm
        if shares[pattern].notable and all(abs(s_mm - other) >= _KEY_IMAGES_APART_MM for other in peaks):
            peaks.append(s_mm)
    return peaks, [rows[int(len(rows) * place)].s_mm for place in _SPREAD_PLACES]


def _key_image(reading: Reading, chest: Chest, level: int) -> str:
    picture = chest.picture(AXIAL, level, _fitting(chest, AXIAL, _SLICE))
    ringed = chest.ring_nodules(picture, AXIAL, level, reading.found_nodules)
    image = reading.image_at(chest.middle_of(level))
    facts = [capitalised(nodule_wording.image_text(image))]
    facts += wording.slice_nodule_lines((point.name, point.findings) for point in ringed)
    row = reading.patterns.figures.slice_at(image.s_mm) if reading.patterns else None
    if reading.patterns and row and not (ringed and row.label == NORMAL.key):
        facts.append(", ".join(wording.slice_lines(row, reading.patterns.figures.model)))
    return _captioned(picture, ". ".join(facts))


def _dated(reading: Reading, comparison: Comparison) -> tuple[str, str]:
    """Captions for the prior and for the scan."""
    before, now = comparison.prior.scan.date, reading.scan.date
    return joined([_("Prior"), str(before or "")], ", "), joined([_("Now"), str(now or "")], ", ")


def _row_of_slices(cells: Iterable[str]) -> str:
    filled = [*cells, *[""] * KEY_IMAGES][:KEY_IMAGES]
    return markup.side_by_side([*((cell, _SLICE[0] + _GAP) for cell in filled), ("", None)])


def _captioned(picture: Image.Image, caption: str) -> str:
    return markup.image(picture, caption) + markup.paragraph(caption, "small")


def _beside(tiles: Sequence[str], side: int, text: str) -> str:
    return markup.side_by_side([*((tile, side) for tile in tiles), ("", _GAP), (text, None)])


def _tile(pixels: np.ndarray, side: int, description: str) -> str:
    return markup.image(Image.fromarray(pixels).resize((side * markup.SHARPNESS,) * 2), description)


def _fitting(chest: Chest, plane: int, box: tuple[int, int]) -> float:
    return markup.SHARPNESS * min(pixels / mm for pixels, mm in zip(box, chest.extent_mm(plane), strict=True))
