"""The TID 1500 measurement report of a segmentation.

Slicer shows its imaging measurements as a table: it takes the nth group for the nth segment, and the nth number of
any group for the nth of the first. So those groups follow the segments, and hold the figures that all of them have.
Whatever else there is to say stands in containers of its own, by which the template may be extended.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import highdicom as hd
from pydicom.sr.coding import Code

from lungtexture import __version__
from lungtexture.export.dicom_entries import GAPS, LIMIT, UTF_8, Entry, Figure, Judgement, category_judgements, private
from lungtexture.export.findings import findings_text
from lungtexture.measurement.table import PERCENT, PRIVATE_SCHEME
from lungtexture.reading import Reading
from lungtexture.reading.notes import UIP_CATEGORIES

FURTHER = private("FURTHER", "Further measurements")

_DEVICE_UID = "2.25.230577861034902416738915062271840553417"
_CONTAINS, _CONTEXT = "CONTAINS", "HAS ACQ CONTEXT"
_CT = Code("25045-6", "LN", "CT unspecified body region")
_COMMENT = Code("121106", "DCM", "Comment")
_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
_LIBRARY = Code("111028", "DCM", "Image Library")
_LIBRARY_GROUP = Code("126200", "DCM", "Image Library Group")
_MODALITY = Code("121139", "DCM", "Modality")
_CT_MODALITY = Code("CT", "DCM", "Computed Tomography")
_FRAME_OF_REFERENCE = Code("112227", "DCM", "Frame of Reference UID")
_SOURCE = Code("260753009", "SCT", "Source")
_IMAGED = private("IMAGED", "Share of the scan's length that was imaged")
_LOSSY = private("LOSSY", "Lossy compression")
_UIP = private("UIP", "The reader's UIP category")
_CATEGORY_STATE = private("CATEGORYSTATE", "State of the scan's category")
_PROVISIONAL = private("PROVISIONAL", "Provisional: an unread proposal would raise it")
_DIGITS = 3


def measurement_report(
    reading: Reading, headers: list[Any], seg: Any, shown: Sequence[Entry], others: Sequence[Entry], **series: Any
) -> Any:
    """`shown` are the entries of the segments of `seg`, in their order, and `others` have no segment."""
    columns = set.intersection(*({(name, unit) for name, _value, unit in _given(entry.figures)} for entry in shown))
    groups = [_segment_group(entry, columns, seg, number) for number, entry in enumerate(shown, start=1)]
    device = hd.sr.DeviceObserverIdentifyingAttributes(_DEVICE_UID, f"LungTextureCAD {__version__}")
    observer = hd.sr.ObserverContext(Code("121007", "DCM", "Device"), device)
    content = hd.sr.MeasurementReport(hd.sr.ObservationContext(observer_device_context=observer), _CT, groups)
    *context, measurements = content[0].ContentSequence
    imaged = [(_IMAGED, reading.gaps.imaged_percent if reading.gaps else None, Code(*PERCENT.code))]
    further = _container(FURTHER, [*(_plain_group(entry)[0] for entry in others), *_numbers(imaged)])
    parts = [*context, _image_library(headers), measurements, _evaluations(reading), *([further] if further else [])]
    scheme = hd.coding_schemes.CodingSchemeIdentificationItem(PRIVATE_SCHEME, name="LungTextureCAD")
    report = hd.sr.Comprehensive3DSR([*headers, seg], content, is_complete=True, coding_schemes=[scheme], **series)
    report.ContentSequence = parts  # Only now, since highdicom copies and searches all that it is given.
    report.SpecificCharacterSet = UTF_8
    return report


def _segment_group(entry: Entry, columns: set[tuple[Code, Code]], seg: Any, number: int) -> Any:
    series = hd.sr.SourceSeriesForSegmentation(seg.ReferencedSeriesSequence[0].SeriesInstanceUID)
    segment = hd.sr.ReferencedSegment(seg.SOPClassUID, seg.SOPInstanceUID, number, source_series=series)
    shared = [figure for figure in entry.figures if (figure[0], figure[2]) in columns]
    own = [figure for figure in entry.figures if (figure[0], figure[2]) not in columns]
    group = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        referenced_segment=segment, **_group_content(entry, shared)
    )
    further = _container(FURTHER, _numbers([*own, *entry.details]))
    group[0].ContentSequence.extend([*_comments(entry.comments), *([further] if further else [])])
    return group


def _plain_group(entry: Entry) -> Any:
    group = hd.sr.MeasurementsAndQualitativeEvaluations(**_group_content(entry, [*entry.figures, *entry.details]))
    group[0].ContentSequence.extend(_comments(entry.comments))
    return group


def _group_content(entry: Entry, figures: Iterable[Figure]) -> dict[str, Any]:
    return {
        "tracking_identifier": hd.sr.TrackingIdentifier(entry.tracking_uid, entry.label),
        "finding_type": entry.kind,
        "finding_sites": [hd.sr.FindingSite(entry.site, entry.side)],
        "measurements": [hd.sr.Measurement(*figure) for figure in _given(figures)],
        "qualitative_evaluations": [hd.sr.QualitativeEvaluation(*judgement) for judgement in entry.judgements],
    }


def _evaluations(reading: Reading) -> Any:
    """Of the whole scan."""
    judgements: list[Judgement] = category_judgements(reading.overall_suggestion)
    if judgements and reading.unread_warning:
        judgements.append((_CATEGORY_STATE, _PROVISIONAL))
    if uip := reading.notes.uip:
        judgements.append((_UIP, private(uip.upper(), UIP_CATEGORIES[uip])))
    if reading.gaps:
        judgements.append((LIMIT, GAPS))
    if reading.scan.info.lossy:
        judgements.append((LIMIT, _LOSSY))
    coded = [hd.sr.CodeContentItem(question, answer, _CONTAINS) for question, answer in judgements]
    return _container(_EVALUATIONS, [*coded, *_comments([findings_text(reading)])])


def _image_library(headers: Sequence[Any]) -> Any:
    """With what the images share. highdicom's own repeats 15 items for each, and takes no multi-frame image."""
    shared = [
        hd.sr.CodeContentItem(_MODALITY, _CT_MODALITY, _CONTEXT),
        hd.sr.UIDRefContentItem(_FRAME_OF_REFERENCE, headers[0].FrameOfReferenceUID, _CONTEXT),
    ]
    images = [
        hd.sr.ImageContentItem(_SOURCE, header.SOPClassUID, header.SOPInstanceUID, relationship_type=_CONTAINS)
        for header in headers
    ]
    return _container(_LIBRARY, [_container(_LIBRARY_GROUP, [*shared, *images])])


def _container(name: Code, items: Sequence[Any]) -> Any:
    """None if it would be empty."""
    if not items:
        return None
    container = hd.sr.ContainerContentItem(name, is_content_continuous=False, relationship_type=_CONTAINS)
    container.ContentSequence = hd.sr.ContentSequence(items)
    return container


def _numbers(figures: Iterable[Figure]) -> list[Any]:
    return [hd.sr.Measurement(*figure)[0] for figure in _given(figures)]


def _given(figures: Iterable[Figure]) -> list[tuple[Code, float, Code]]:
    return [(name, round(float(value), _DIGITS), unit) for name, value, unit in figures if value is not None]


def _comments(comments: Iterable[str]) -> list[Any]:
    texts = (
        "\r\n".join("".join(filter(str.isprintable, line)) for line in comment.strip().splitlines())
        for comment in comments
    )
    return [hd.sr.TextContentItem(_COMMENT, text, _CONTAINS) for text in texts if text]
