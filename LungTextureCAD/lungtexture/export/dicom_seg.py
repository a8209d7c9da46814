"""A DICOM segmentation, on the source's own slices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, starmap
from typing import Any, Final

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code

from lungtexture.export import codes
from lungtexture.export.dicom_entries import Entry, Outline, short_text
from lungtexture.export.dicom_source import SourceSeries
from lungtexture.scan.geometry import on_grid, paste
from lungtexture.scan.scan import Scan

_ANATOMY = Code(*codes.ANATOMY)
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
_BITS = 8
_BIT_ORDER: Final = "little"
_TICKET = np.dtype("<u4")


@dataclass(frozen=True, eq=False)
class Segment:
    """`bits` has a row for each of the source's slices, with eight pixels to a byte."""

    entry: Entry
    outline: Outline
    bits: np.ndarray


def drawn_segments(entries: Sequence[Entry], source: SourceSeries) -> list[Segment]:
    """Those with a voxel on the source's slices, in the order in which Slicer will load them.

    Slicer puts each segment into the first layer that it does not overlap, loads layer by layer, and then pairs the
    segments with the report's groups by position. In this order, that changes nothing.
    """
    layers: list[list[Segment]] = []
    for entry in entries:
        if entry.outline and (bits := _drawn(entry.outline, source)).any():
            segment = Segment(entry, entry.outline, bits)
            layer = next((each for each in layers if not any(_overlap(segment, other) for other in each)), None)
            if layer is None:
                layers.append(layer := [])
            layer.append(segment)
    return [segment for layer in layers for segment in layer]


def segmentation(segments: Sequence[Segment], source: SourceSeries, comment: str, **series: Any) -> Any:
    """highdicom would search a byte for each voxel of each segment, which takes seconds.

    So it arranges tickets: frames of a few pixels that spell a plane's number. The planes then take their places.
    """
    present = np.array([segment.bits.any(axis=1) for segment in segments])
    planes = [segments[number].bits[level] for number, level in np.argwhere(present)]
    tickets = np.zeros((*present.shape, 1, 1), _TICKET)
    tickets[present, 0, 0] = np.arange(1, len(planes) + 1)
    dataset = hd.seg.Segmentation(
        list(map(_ticket_sized, source.headers)),
        np.moveaxis(np.unpackbits(tickets.view(np.uint8), axis=-1, bitorder=_BIT_ORDER), 0, -1),
        hd.seg.SegmentationTypeValues.BINARY,
        [_description(number, segment) for number, segment in enumerate(segments, start=1)],
        content_label="LUNGTEXTURE",
        content_description="Research software, not a medical device",
        **series,
    )
    frames = [planes[ticket - 1] for ticket in np.frombuffer(dataset.PixelData, _TICKET)]
    dataset.Rows, dataset.Columns = source.shape
    dataset.PixelData = _pixel_data(frames, math.prod(source.shape))
    dataset.SegmentsOverlap = "YES" if any(starmap(_overlap, combinations(segments, 2))) else "NO"
    dataset.ImageComments = comment
    return dataset


def _overlap(one: Segment, other: Segment) -> bool:
    return any((ours & theirs).any() for ours, theirs in zip(one.bits, other.bits, strict=True))


def _ticket_sized(header: Dataset) -> Dataset:
    small = Dataset(header)
    small.add_new("Rows", "US", 1)
    small.add_new("Columns", "US", _TICKET.itemsize * _BITS)
    return small


def _pixel_data(frames: list[np.ndarray], pixels: int) -> bytes:
    """A frame starts at the bit where the last one ended, and the whole has an even length."""
    if pixels % _BITS:
        unpacked = np.unpackbits(np.array(frames), axis=1, count=pixels, bitorder=_BIT_ORDER)
        frames = [np.packbits(unpacked, bitorder=_BIT_ORDER)]
    data = b"".join(frame.data for frame in frames)
    return data + bytes(len(data) % 2)


def _drawn(outline: Outline, source: SourceSeries) -> np.ndarray:
    shape = (1, *source.shape)
    rows = []
    for grid in source.grids:
        if outline.value is None:
            plane = np.zeros(shape, np.uint8)
            paste(outline.labels, Scan(plane, grid), 1)
        else:
            plane = on_grid(outline.labels, grid, shape) == outline.value
        rows.append(np.packbits(plane, bitorder=_BIT_ORDER))
    return np.stack(rows)


def _description(number: int, segment: Segment) -> Any:
    """A lung or a lobe has its side on its type, and anything else on the region that it lies in."""
    entry = segment.entry
    outline = segment.outline
    model = outline.model
    is_anatomy = outline.category == _ANATOMY and entry.kind == entry.site
    description = hd.seg.SegmentDescription(
        number,
        entry.label,
        outline.category,
        entry.kind,
        "AUTOMATIC" if outline.automatic else "SEMIAUTOMATIC",
        hd.AlgorithmIdentificationSequence(short_text(model.name), _ARTIFICIAL_INTELLIGENCE, short_text(model.version)),
        tracking_uid=entry.tracking_uid,
        tracking_id=entry.label,
        anatomic_regions=None if is_anatomy else [entry.site],
        display_color=hd.color.CIELabColor.from_rgb(*outline.colour),
    )
    if entry.side:
        side = [hd.sr.CodedConcept.from_code(entry.side)]
        if is_anatomy:
            description.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = side
        else:
            description.AnatomicRegionSequence[0].AnatomicRegionModifierSequence = side
    return description
