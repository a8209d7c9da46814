"""The TID 1500 measurement report."""

from collections.abc import Sequence
from typing import Any

import highdicom as hd
from pydicom.sr.coding import Code

from lungtexture import __version__
from lungtexture.anatomy.regions import SIDE_VALUES
from lungtexture.export import nodule_wording, wording
from lungtexture.export.cautions import quality_and_cautions
from lungtexture.export.codes import lesion_code
from lungtexture.export.dicom_seg import LUNG, SIDES, Segment, short_text
from lungtexture.export.findings import findings_text
from lungtexture.measurement.table import (
    ILD_EXTENT,
    LUNG_VOLUME,
    MEASUREMENTS,
    MILLILITRES,
    NODULE_MEASUREMENTS,
    PERCENT,
    PRIVATE_SCHEME,
    SOLID_DIAMETER,
)
from lungtexture.nodules.classes import PART_SOLID, TEXTURE_BY_NAME
from lungtexture.nodules.suggestion import Suggestion
from lungtexture.patterns.classes import HONEYCOMBING, PATTERNS
from lungtexture.patterns.result import PatternFigures
from lungtexture.reading import MarkedPoint, Reading

_DEVICE_UID = "2.25.230577861034902416738915062271840553417"
_CT = Code("25045-6", "LN", "CT unspecified body region")
_COMMENT = Code("121106", "DCM", "Comment")
_VOLUME = Code(*LUNG_VOLUME.code)
_SHARE = Code("SHARE", PRIVATE_SCHEME, "Share of the lungs")
_TEXTURE = Code("TEXTURE", PRIVATE_SCHEME, "Nodule texture")
_EVIDENCE = Code("EVIDENCE", PRIVATE_SCHEME, "Evidence for the model")
_ILD_EVIDENCE = Code("ILDEVIDENCE", PRIVATE_SCHEME, "Evidence for the share with ground glass or fibrosis")
_IMAGED = Code("IMAGED", PRIVATE_SCHEME, "Share of the scan's length that was imaged")
_LIMIT = Code("LIMIT", PRIVATE_SCHEME, "Limit of the scan")
_GAPS = Code("GAPS", PRIVATE_SCHEME, "Gaps between slices")
_LOSSY = Code("LOSSY", PRIVATE_SCHEME, "Lossy compression")
_NOT_ASSESSED = Code("NOTASSESSED", PRIVATE_SCHEME, wording.NOT_ASSESSED.capitalize())
_SIMULATED = Code("SIMULATED", PRIVATE_SCHEME, wording.SIMULATED_ONLY.capitalize())
_CATEGORY = Code("LUNGRADS", PRIVATE_SCHEME, "Lung-RADS v2022 category")
_BROCK = Code("BROCK", PRIVATE_SCHEME, "Brock probability of cancer")
_MARGIN = Code("MARGIN", PRIVATE_SCHEME, "Nodule margin")
_MARGINS = {
    True: Code("SPICULATED", PRIVATE_SCHEME, "Spiculated"),
    False: Code("NOTSPICULATED", PRIVATE_SCHEME, "Not spiculated"),
}
_ML = Code(*MILLILITRES.code)
_PERCENT = Code(*PERCENT.code)

Figure = tuple[Code, float | None, Code]


def measurement_report(reading: Reading, headers: list[Any], seg: Any, segments: list[Segment], **series: Any) -> Any:
    groups = _Groups(seg, segments)
    _add_summary(groups, reading)
    if reading.patterns:
        _add_patterns(groups, reading.patterns.figures, quality_and_cautions(reading))
    for number, point in enumerate(reading.found_nodules):
        _add_nodule(groups, number, point, nodule_wording.guideline_text(reading.guideline))
    device = hd.sr.DeviceObserverIdentifyingAttributes(_DEVICE_UID, f"LungTextureCAD {__version__}")
    observer = hd.sr.ObserverContext(Code("121007", "DCM", "Device"), device)
    content = hd.sr.MeasurementReport(hd.sr.ObservationContext(observer_device_context=observer), _CT, groups.items)
    scheme = hd.coding_schemes.CodingSchemeIdentificationItem(PRIVATE_SCHEME, name="LungTextureCAD")
    return hd.sr.Comprehensive3DSR([*headers, seg], content, is_complete=True, coding_schemes=[scheme], **series)


class _Groups:
    """Measurement groups, each tied to its segment where it has one."""

    def __init__(self, seg: Any, segments: list[Segment]) -> None:
        self.items: list[Any] = []
        self._seg = seg
        self._segments = segments

    def add(
        self,
        key: str | int,
        name: str,
        finding: Code,
        figures: Sequence[Figure],
        judgements: Sequence[tuple[Code, Code]] = (),
        comments: Sequence[str] = (),
        tracking_uid: str = "",
    ) -> None:
        number, segment = next(((n, s) for n, s in enumerate(self._segments, start=1) if s.key == key), (0, None))
        tracking = (segment.tracking_uid, segment.label) if segment else (tracking_uid or hd.UID(), short_text(name))
        content = {
            "tracking_identifier": hd.sr.TrackingIdentifier(*tracking),
            "finding_type": finding,
            "finding_sites": [hd.sr.FindingSite(LUNG, SIDES.get(str(key)))],
            "measurements": [hd.sr.Measurement(c, round(float(v), 3), unit) for c, v, unit in figures if v is not None],
            "qualitative_evaluations": [hd.sr.QualitativeEvaluation(*judgement) for judgement in judgements],
        }
        if segment:
            series = hd.sr.SourceSeriesForSegmentation(self._seg.ReferencedSeriesSequence[0].SeriesInstanceUID)
            shown = hd.sr.ReferencedSegment(
                self._seg.SOPClassUID, self._seg.SOPInstanceUID, number, source_series=series
            )
            group = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(referenced_segment=shown, **content)
        else:
            group = hd.sr.MeasurementsAndQualitativeEvaluations(**content)
        for comment in filter(None, comments):
            text = "\r\n".join("".join(filter(str.isprintable, line)) for line in comment.strip().splitlines())
            group[0].ContentSequence.append(hd.sr.TextContentItem(_COMMENT, text, "CONTAINS"))
        self.items.append(group)


def _add_summary(groups: _Groups, reading: Reading) -> None:
    figures: list[Figure] = []
    judgements = _category(reading.overall_suggestion)
    if reading.patterns:
        measured = reading.patterns.figures
        figures += [(Code(*each.code), each.of(measured), Code(*each.unit.code)) for each in MEASUREMENTS]
        marks = _evidence(ILD_EXTENT.of(measured), ILD_EXTENT.simulated_only(measured.model))
        judgements += [(_ILD_EVIDENCE, mark) for mark in marks]
    if reading.gaps:
        figures.append((_IMAGED, reading.gaps.imaged_percent, _PERCENT))
        judgements.append((_LIMIT, _GAPS))
    if reading.scan.info.lossy:
        judgements.append((_LIMIT, _LOSSY))
    groups.add("summary", "Summary", LUNG, figures, judgements, [findings_text(reading)])


def _add_patterns(groups: _Groups, figures: PatternFigures, limits: list[str]) -> None:
    for side in SIDE_VALUES:
        volume = (_VOLUME, figures.regions[side.key].lung_ml, _ML)
        groups.add(side.key, side.name, LUNG, [volume], comments=limits)
    whole = figures.regions["whole"]
    for pattern in (*PATTERNS, HONEYCOMBING):
        amounts = [(_VOLUME, whole.volume(pattern), _ML), (_SHARE, whole.share(pattern), _PERCENT)]
        marks = _evidence(whole.share(pattern), pattern.key in figures.model.simulated_only)
        groups.add(pattern.key, pattern.name, Code(*pattern.code), amounts, [(_EVIDENCE, m) for m in marks], limits)


def _evidence(value: float | None, simulated_only: bool) -> list[Code]:
    if value is None:
        return [_NOT_ASSESSED]
    return [_SIMULATED] if simulated_only else []


def _add_nodule(groups: _Groups, number: int, point: MarkedPoint, guideline: str) -> None:
    nodule = point.findings
    figures: list[Figure] = []
    for each in NODULE_MEASUREMENTS:
        if each.code and (each is not SOLID_DIAMETER or nodule.texture == PART_SOLID):
            figures.append((Code(*each.code), each.of(nodule), Code(*each.unit.code)))
    if point.brock:
        figures.append((_BROCK, point.brock.percent, _PERCENT))
    judgements = [(_TEXTURE, Code(*TEXTURE_BY_NAME[nodule.texture].code)), *_category(point.suggestion)]
    if nodule.spiculated is not None:
        judgements.append((_MARGIN, _MARGINS[nodule.spiculated]))
    if nodule.gapped:
        judgements.append((_LIMIT, _GAPS))
    comments = [
        f"{nodule_wording.kind_text(nodule)}, {nodule_wording.size_text(nodule)}",
        f"{guideline}: {point.suggestion.text}" if point.suggestion else "",
        point.brock.text if point.brock else "",
        "; ".join(nodule.remarks + nodule_wording.nodule_overrides(nodule)),
    ]
    groups.add(number, point.name, Code(*lesion_code(nodule)), figures, judgements, comments, nodule.id)


def _category(suggestion: Suggestion | None) -> list[tuple[Code, Code]]:
    if not (suggestion and suggestion.category):
        return []
    category = suggestion.category + suggestion.modifier
    return [(_CATEGORY, Code(f"LUNGRADS{category}", PRIVATE_SCHEME, f"Lung-RADS {category}"))]
