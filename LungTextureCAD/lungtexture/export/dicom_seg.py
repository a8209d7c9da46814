"""A DICOM segmentation, on the source's own slices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import highdicom as hd
import numpy as np
from pydicom.sr.coding import Code

from lungtexture.export import codes
from lungtexture.export.dicom_entries import Entry, Outline, short_text
from lungtexture.export.dicom_source import SourceSeries
from lungtexture.scan.geometry import on_grid, paste
from lungtexture.scan.scan import Scan

_ANATOMY = Code(*codes.ANATOMY)
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")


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
            layer = next((each for each in layers if not any((bits & other.bits).any() for other in each)), None)
            if layer is None:
                layers.append(layer := [])
            layer.append(Segment(entry, entry.outline, bits))
    return [segment for layer in layers for segment in layer]


def segmentation(segments: Sequence[Segment], source: SourceSeries, comment: str, **series: Any) -> Any:
    masks = np.zeros((len(segments), len(source.grids), *source.shape), np.uint8)
    for mask, segment in zip(masks, segments, strict=True):
        # Only where the segment is, so that memory is taken for nothing else.
        for level in np.flatnonzero(segment.bits.any(axis=1)):
            mask[level] = np.unpackbits(segment.bits[level], count=mask[level].size).reshape(source.shape)
    dataset = hd.seg.Segmentation(
        source.headers,
        np.moveaxis(masks, 0, -1),
        hd.seg.SegmentationTypeValues.BINARY,
        [_description(number, segment) for number, segment in enumerate(segments, start=1)],
        content_label="LUNGTEXTURE",
        content_description="Research software, not a medical device",
        **series,
    )
    dataset.ImageComments = comment
    return dataset


def _drawn(outline: Outline, source: SourceSeries) -> np.ndarray:
    shape = (1, *source.shape)
    rows = []
    for grid in source.grids:
        if outline.value is None:
            plane = np.zeros(shape, np.uint8)
            paste(outline.labels, Scan(plane, grid), 1)
        else:
            plane = on_grid(outline.labels, grid, shape) == outline.value
        rows.append(np.packbits(plane))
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
