"""A DICOM segmentation, on the source's own slices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import combinations, starmap
from typing import Any, Final

import highdicom as hd
import numpy as np
from pydicom import Dataset, dcmread
from pydicom.sr.coding import Code

from lungtexture.export import codes
from lungtexture.export.dicom_entries import UTF_8, Entry, Outline, short_text
from lungtexture.export.dicom_source import SourceSeries
from lungtexture.scan.geometry import on_grid, paste
from lungtexture.scan.scan import Scan

_ANATOMY = Code(*codes.ANATOMY)
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
_BITS = 8
_BIT_ORDER: Final = "little"
_LEVEL = np.dtype("<u4")


@dataclass(frozen=True, eq=False)
class Segment:
    """`bits` has a frame, with eight pixels to a byte, by the number of each of the source's slices that shows it."""

    entry: Entry
    outline: Outline
    bits: dict[int, np.ndarray]


def drawn_segments(entries: Sequence[Entry], source: SourceSeries) -> list[Segment]:
    """Those with a voxel on the source's slices, in the order in which Slicer will load them.

    Slicer puts each segment into the first layer that it does not overlap, loads layer by layer, and then pairs the
    segments with the report's groups by position. In this order, that changes nothing.
    """
    layers: list[list[Segment]] = []
    for entry in entries:
        if entry.outline and (bits := _drawn(entry.outline, source)):
            segment = Segment(entry, entry.outline, bits)
            layer = next((each for each in layers if not any(_overlap(segment, other) for other in each)), None)
            if layer is None:
                layers.append(layer := [])
            layer.append(segment)
    return [segment for layer in layers for segment in layer]


def segmentation(segments: Sequence[Segment], source: SourceSeries, comment: str, **series: Any) -> Any:
    """highdicom would search a byte for each voxel of each segment, and describe each frame anew, which takes seconds.

    So it writes a draft, with a frame of a few pixels for each slice. Each segment's frames are copies of those.
    """
    dataset = _draft(segments, source, series)
    drafted = dataset.PerFrameFunctionalGroupsSequence
    levels = (np.frombuffer(dataset.PixelData, _LEVEL) - 1).tolist()
    frames = []
    groups = []
    for number, segment in enumerate(segments, start=1):
        for place, (level, group) in enumerate(zip(levels, drafted, strict=True), start=1):
            if level in segment.bits:
                frames.append(segment.bits[level])
                groups.append(_frame_groups(group, number, place))
    dataset.Rows, dataset.Columns = source.shape
    dataset.NumberOfFrames = len(frames)
    dataset.PerFrameFunctionalGroupsSequence = groups
    dataset.PixelData = _pixel_data(frames, math.prod(source.shape))
    dataset.SegmentsOverlap = "YES" if any(starmap(_overlap, combinations(segments, 2))) else "NO"
    dataset.ImageComments = comment
    return dataset


def _draft(segments: Sequence[Segment], source: SourceSeries, series: dict[str, Any]) -> Any:
    """Its pixels spell each slice's number, from 1. It is read back, so that its copies need no encoding."""
    numbers = np.zeros((len(source.grids), 1, 1), _LEVEL)
    for level in {level for segment in segments for level in segment.bits}:
        numbers[level] = level + 1
    draft = hd.seg.Segmentation(
        list(map(_draft_sized, source.headers)),
        np.unpackbits(numbers.view(np.uint8), axis=-1, bitorder=_BIT_ORDER),
        hd.seg.SegmentationTypeValues.BINARY,
        [_description(number, segment) for number, segment in enumerate(segments, start=1)],
        content_label="LUNGTEXTURE",
        content_description="Research software, not a medical device",
        **series,
    )
    draft.SpecificCharacterSet = UTF_8
    encoded = BytesIO()
    draft.save_as(encoded)
    encoded.seek(0)
    return dcmread(encoded)


def _draft_sized(header: Dataset) -> Dataset:
    small = Dataset(dict(header.items()))
    small.add_new("Rows", "US", 1)
    small.add_new("Columns", "US", _LEVEL.itemsize * _BITS)
    return small


def _frame_groups(drafted: Dataset, segment_number: int, place: int) -> Any:
    """`place` counts the slices that have a frame, from 1."""
    characters = drafted.original_character_set
    groups: Any = Dataset(dict(drafted.items()), parent_encoding=characters)
    groups.set_original_encoding(*drafted.original_encoding, characters)  # Or pydicom would decode it all.
    content = Dataset()
    content.DimensionIndexValues = [segment_number, place]
    identification = Dataset()
    identification.ReferencedSegmentNumber = segment_number
    groups.add_new("FrameContentSequence", "SQ", [content])
    groups.add_new("SegmentIdentificationSequence", "SQ", [identification])
    return groups


def _overlap(one: Segment, other: Segment) -> bool:
    return any((one.bits[level] & other.bits[level]).any() for level in one.bits.keys() & other.bits.keys())


def _pixel_data(frames: list[np.ndarray], pixels: int) -> BytesIO:
    """A frame starts at the bit where the last one ended, and the whole has an even length.

    pydicom would copy bytes twice on their way to the file, and a stream it does not.
    """
    if pixels % _BITS:
        unpacked = np.unpackbits(np.array(frames), axis=1, count=pixels, bitorder=_BIT_ORDER)
        frames = [np.packbits(unpacked, bitorder=_BIT_ORDER)]
    data = b"".join(frame.data for frame in frames)
    return BytesIO(data + bytes(len(data) % 2))


def _drawn(outline: Outline, source: SourceSeries) -> dict[int, np.ndarray]:
    shape = (1, *source.shape)
    frames = {}
    for level, grid in enumerate(source.grids):
        if outline.value is None:
            plane = np.zeros(shape, np.uint8)
            paste(outline.labels, Scan(plane, grid), 1)
        else:
            plane = on_grid(outline.labels, grid, shape) == outline.value
        if plane.any():
            frames[level] = np.packbits(plane, bitorder=_BIT_ORDER)
    return frames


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
