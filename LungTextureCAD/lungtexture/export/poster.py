"""One picture of a result, to see at a glance that it lies on the anatomy."""

import textwrap

from PIL import Image, ImageDraw

from lungtexture.export import nodule_text, nodule_wording, wording
from lungtexture.export.cautions import quality_and_cautions
from lungtexture.export.extents import shows_disease
from lungtexture.export.nodule_list import NoduleList
from lungtexture.export.pictures import AXIAL, CORONAL, SAGITTAL, Chest, font
from lungtexture.export.prose import joined
from lungtexture.export.urgency import Urgency
from lungtexture.i18n import english
from lungtexture.nodules.planes import middle_planes
from lungtexture.patterns.classes import HONEYCOMBING, LISTED
from lungtexture.patterns.result import PatternFigures, PatternResult
from lungtexture.reading import MarkedPoint, Reading

_WIDTH, _GAP, _TILE = 1400, 12, 140
_NODULES_ACROSS, _MOST_NODULES = 3, 9
_LETTERS_A_LINE = 170
_LEGEND_ENTRY, _WIDE_LEGEND_ENTRY = 134, 220


@english()
def poster(reading: Reading) -> Image.Image:
    """Three planes with the overlay, the legend with each pattern's share, and the most pressing nodules.

    It is English, since its font has few letters beyond.
    """
    nodules = NoduleList.of(reading)
    bands = []
    if result := reading.patterns:
        bands += [_planes(reading, result, nodules), _legend(result.figures)]
    tiles = [_nodule(reading, nodule.point) for nodule in nodules.found[:_MOST_NODULES]]
    bands += [_row(tiles[start : start + _NODULES_ACROSS], 2 * _GAP) for start in range(0, len(tiles), _NODULES_ACROSS)]
    left_out = [nodule.point.name for nodule in nodules.found[_MOST_NODULES:]]
    notes = [
        f"Not shown: {', '.join(left_out)}." if left_out else "",
        *nodule_text.turned_down_lines(reading),
        joined(reading.search_sentences),
        wording.simulation_footnote(reading.patterns.figures.model) if reading.patterns else "",
        *quality_and_cautions(reading),
        wording.DISCLAIMER,
    ]
    bands += [_line(line, _WIDTH, 16) for note in notes for line in textwrap.wrap(note, _LETTERS_A_LINE)]
    return _column(bands, _GAP)


def _planes(reading: Reading, result: PatternResult, nodules: NoduleList) -> Image.Image:
    """Through the leading nodule, unless it is of less account than the patterns."""
    points = [nodule.point for nodule in nodules.found]
    chest = Chest.of(reading.scan, result, [point.findings.centre for point in points])
    through_nodule = points and (nodules.found[0].urgency < Urgency.ROUTINE or not shows_disease(result.figures))
    planes = (AXIAL, CORONAL, SAGITTAL)
    scale = (_WIDTH - 2 * _GAP) / sum(chest.extent_mm(plane)[0] for plane in planes)
    pictures = []
    for plane in planes:
        index = chest.index_of(plane, points[0].findings.centre) if through_nodule else chest.telling_index(plane)
        pictures.append(chest.picture(plane, index, scale))
        chest.ring_nodules(pictures[-1], plane, index, points)
    return _row(pictures, _GAP)


def _legend(figures: PatternFigures) -> Image.Image:
    entries = []
    for pattern in LISTED:
        share = wording.amount(figures.regions["whole"].share(pattern), "%")
        name = wording.row_name(pattern, figures.model)
        width = _WIDE_LEGEND_ENTRY if pattern == HONEYCOMBING else _LEGEND_ENTRY
        text = _column([_line(name, width, 18), _line(share, width, 18)], 0)
        entries.append(_row([Image.new("RGB", (24, text.height - 8), pattern.colour), text], 8))
    return _row(entries, 2 * _GAP)


def _nodule(reading: Reading, point: MarkedPoint) -> Image.Image:
    planes = middle_planes(reading.scan, point.findings.centre, point.result.mask)
    tiles = _row([Image.fromarray(plane).resize((_TILE, _TILE)) for plane in planes.values()], 4)
    facts = f"{nodule_wording.short_kind_text(point.findings)}, {nodule_wording.diameter_text(point.findings)}"
    place = nodule_wording.place_text(point.location, point.image)
    return _column([tiles, _line(f"{point.name[:16]}: {facts}", tiles.width, 18), _line(place, tiles.width, 16)], 0)


def _line(text: str, width: int, size: int) -> Image.Image:
    image = Image.new("RGB", (width, size + 8))
    ImageDraw.Draw(image).text((0, 2), text, "white", font(size))
    return image


def _row(images: list[Image.Image], gap: int) -> Image.Image:
    row = Image.new("RGB", (sum(image.width + gap for image in images) - gap, max(image.height for image in images)))
    x = 0
    for image in images:
        row.paste(image, (x, (row.height - image.height) // 2))
        x += image.width + gap
    return row


def _column(images: list[Image.Image], margin: int) -> Image.Image:
    size = max(image.width for image in images) + 2 * margin, sum(image.height + margin for image in images) + margin
    column = Image.new("RGB", size)
    y = margin
    for image in images:
        column.paste(image, (margin, y))
        y += image.height + margin
    return column
