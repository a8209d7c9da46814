"""The DICOM segmentation of lungs, patterns and nodules, on the source's own slices."""

from dataclasses import dataclass, field, replace
from typing import Any

import highdicom as hd
import numpy as np
from pydicom.sr.coding import Code

from lungtexture.anatomy.regions import LUNG_CODE, SIDE_CODES, SIDE_VALUES
from lungtexture.errors import LungTextureError
from lungtexture.export import codes, wording
from lungtexture.export.cautions import quality_and_cautions
from lungtexture.export.dicom_source import SourceSeries
from lungtexture.export.nodule_wording import kind_text
from lungtexture.models.manifest import ModelStamp
from lungtexture.nodules.classes import CORE_COLOR, PART_SOLID, TEXTURE_BY_NAME
from lungtexture.nodules.result import CORE
from lungtexture.patterns.classes import HONEYCOMBING, PATTERNS
from lungtexture.reading import Reading
from lungtexture.scan.geometry import on_grid, paste
from lungtexture.scan.scan import Scan

LUNG = Code(*LUNG_CODE)
SIDES = {side: Code(*code) for side, code in SIDE_CODES.items()}

_LABEL_BYTES = 64
_NAME_LETTERS = 40
"""Leaves room in a label for the type."""
_ANATOMY = Code(*codes.ANATOMY)
_ABNORMAL = Code(*codes.ABNORMAL)
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")


@dataclass(frozen=True)
class Segment:
    """The voxels of `labels` that have `value`. `key` is a side, a pattern's key, or a point's number."""

    key: str | int
    label: str
    category: Code
    kind: Code
    colour: tuple[int, int, int]
    model: ModelStamp
    edited: bool
    labels: Scan
    value: int = 1
    tracking_uid: str = field(default_factory=hd.UID)


def segmentation(reading: Reading, source: SourceSeries, **series: Any) -> tuple[Any, list[Segment]]:
    """The dataset, and its segments in order. One that has no voxel on the source's slices is left out."""
    candidates = [*_lung_segments(reading), *_nodule_segments(reading)]
    masks = np.zeros((len(candidates), len(source.grids), *source.shape), np.uint8)
    segments: list[Segment] = []
    for segment in candidates:
        if _draw(segment, source, masks[len(segments)]):
            segments.append(segment)
    if not segments:
        raise LungTextureError("There is nothing to put in a DICOM segmentation. Analyse the scan, or mark a nodule.")
    dataset = hd.seg.Segmentation(
        source.headers,
        np.moveaxis(masks[: len(segments)], 0, -1),
        hd.seg.SegmentationTypeValues.BINARY,
        [_description(number, segment) for number, segment in enumerate(segments, start=1)],
        content_label="LUNGTEXTURE",
        content_description="Research software, not a medical device",
        **series,
    )
    dataset.ImageComments = " ".join(quality_and_cautions(reading))
    return dataset, segments


def short_text(text: str) -> str:
    """Within what a DICOM label may hold."""
    printable = "".join(letter if letter.isprintable() and letter != "\\" else " " for letter in text)
    return printable.encode()[:_LABEL_BYTES].decode(errors="ignore").strip()


def _draw(segment: Segment, source: SourceSeries, mask: np.ndarray) -> bool:
    """Write only where the segment is, so that memory is taken for nothing else."""
    for plane, grid in zip(mask[:, None], source.grids, strict=True):
        if isinstance(segment.key, int):
            paste(segment.labels, Scan(plane, grid), 1)
        else:
            plane[on_grid(segment.labels, grid, plane.shape) == segment.value] = 1
    return bool(mask.max())


def _lung_segments(reading: Reading) -> list[Segment]:
    result = reading.patterns
    if result is None:
        return []
    figures = result.figures
    model = figures.model
    edited = figures.edited
    lungs, patterns = (Scan(labels, reading.scan.affine) for labels in (result.lungs, result.patterns))
    segments = [
        Segment(side.key, side.name, _ANATOMY, LUNG, codes.LUNG_COLOUR, model, edited, lungs, value)
        for side, value in SIDE_VALUES.items()
    ]
    maps = [(pattern, patterns, pattern.value) for pattern in PATTERNS]
    if result.honeycombing is not None:
        maps.append((HONEYCOMBING, Scan(result.honeycombing, reading.scan.affine), 1))
    for pattern, labels, value in maps:
        if figures.regions["whole"].volume(pattern):
            label = wording.qualified_name(pattern, model)
            category = Code(*codes.category_of(pattern))
            kind = Code(*pattern.code)
            segments.append(Segment(pattern.key, label, category, kind, pattern.colour, model, edited, labels, value))
    return segments


def _nodule_segments(reading: Reading) -> list[Segment]:
    segments = []
    for number, point in enumerate(reading.found_nodules):
        nodule = point.findings
        mask = point.result.mask
        if mask is None:
            continue
        texture = TEXTURE_BY_NAME[nodule.texture]
        name = short_text(point.name)[:_NAME_LETTERS]
        label = short_text(f"{name} {kind_text(nodule)}")
        kind = Code(*codes.lesion_code(nodule))
        outline = Segment(number, label, _ABNORMAL, kind, texture.color, nodule.model, nodule.edited, mask)
        segments.append(replace(outline, tracking_uid=nodule.id))
        if texture.name == PART_SOLID:
            core = Scan(mask.voxels == CORE, mask.affine)
            segments.append(replace(outline, label=short_text(f"{name} solid part"), colour=CORE_COLOR, labels=core))
    return segments


def _description(number: int, segment: Segment) -> Any:
    model = segment.model
    description = hd.seg.SegmentDescription(
        number,
        segment.label,
        segment.category,
        segment.kind,
        "SEMIAUTOMATIC" if segment.edited or isinstance(segment.key, int) else "AUTOMATIC",
        hd.AlgorithmIdentificationSequence(short_text(model.name), _ARTIFICIAL_INTELLIGENCE, short_text(model.version)),
        tracking_uid=segment.tracking_uid,
        tracking_id=segment.label,
        anatomic_regions=None if segment.key in SIDES else [LUNG],
        display_color=hd.color.CIELabColor.from_rgb(*segment.colour),
    )
    if segment.key in SIDES:
        modifier = hd.sr.CodedConcept.from_code(SIDES[str(segment.key)])
        description.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = [modifier]
    return description
