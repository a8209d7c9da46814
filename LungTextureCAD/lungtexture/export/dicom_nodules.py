"""The DICOM entries of the nodules that are findings, and of their solid parts."""

from dataclasses import replace

import numpy as np
from pydicom.sr.coding import Code

from lungtexture.export import change_wording, codes, nodule_wording
from lungtexture.export.dicom_entries import (
    GAPS,
    LIMIT,
    Entry,
    Figure,
    Judgement,
    Outline,
    category_judgements,
    private,
    short_text,
)
from lungtexture.export.prose import joined
from lungtexture.follow_up.changes import NoduleChange
from lungtexture.measurement.table import MILLIMETRES, NODULE_MEASUREMENTS, PERCENT, SOLID_DIAMETER
from lungtexture.nodules.classes import CORE_COLOR, PART_SOLID, TEXTURE_BY_NAME
from lungtexture.nodules.marks import Overrides
from lungtexture.nodules.measure import remeasure
from lungtexture.nodules.result import CORE, NoduleFindings
from lungtexture.reading import MarkedPoint, Reading
from lungtexture.scan.scan import Scan

_NAME_BYTES = 32
"""Leaves room in a label for the type."""
_ABNORMAL = Code(*codes.ABNORMAL)
_TEXTURE = private("TEXTURE", "Nodule texture")
_BROCK = private("BROCK", "Brock probability of cancer")
_MARGIN = private("MARGIN", "Nodule margin")
_MARGINS = {True: private("SPICULATED", "Spiculated"), False: private("NOTSPICULATED", "Not spiculated")}
_CHANGE = private("CHANGE", "Change since the prior scan")
_PRIOR_DIAMETER = private("PRIORDIAMETER", "Diameter in the prior scan")
_PRIOR_SOLID = private("PRIORSOLIDPART", "Diameter of the solid part in the prior scan")
_VOLUME_CHANGE = private("VOLUMECHANGE", "Change in volume since the prior scan")
_DOUBLING = private("DOUBLING", "Volume doubling time")
_DAYS = Code("d", "UCUM", "day")
_MM = Code(*MILLIMETRES.code)
_PERCENT = Code(*PERCENT.code)


def nodule_entries(reading: Reading) -> list[Entry]:
    points = reading.found_nodules
    changes = {row.nodule_id: row for row in reading.nodule_changes}
    guideline = nodule_wording.readings_guideline_text(reading)
    with_solid_part = any(point.findings.texture == PART_SOLID for point in points)
    entries = []
    for point in points:
        entry = _nodule_entry(point, changes.get(point.findings.id), guideline, with_solid_part)
        entries += [entry, *_solid_part_entries(reading.scan, point, entry)]
    return entries


def _nodule_entry(point: MarkedPoint, change: NoduleChange | None, guideline: str, with_solid_part: bool) -> Entry:
    nodule = point.findings
    texture = TEXTURE_BY_NAME[nodule.texture]
    mask = point.result.mask
    judgements = [(_TEXTURE, Code(*texture.code)), *category_judgements(point.suggestion), *_change(nodule, change)]
    if nodule.spiculated is not None:
        judgements.append((_MARGIN, _MARGINS[nodule.spiculated]))
    if nodule.gapped:
        judgements.append((LIMIT, GAPS))
    place = nodule_wording.place_text(point.location, point.image)
    return Entry(
        f"{_short_name(point)} {nodule_wording.kind_text(nodule)}",
        Code(*codes.lesion_code(nodule)),
        point.location,
        Outline(mask, None, _ABNORMAL, texture.color, nodule.model, automatic=False) if mask else None,
        figures=[
            *_sizes(nodule, with_solid_part),
            (_BROCK, point.brock.percent if point.brock else None, _PERCENT),
            *(_change_figures(change) if change else []),
        ],
        judgements=judgements,
        comments=[
            joined([nodule_wording.kind_text(nodule), place, nodule_wording.size_text(nodule)], ", "),
            change_wording.change_text(change) if change else "",
            f"{guideline}: {point.suggestion.text}" if point.suggestion else "",
            point.brock.text if point.brock else "",
            "; ".join(nodule.remarks + nodule_wording.nodule_overrides(nodule)),
        ],
        tracking_uid=nodule.id,
    )


def _solid_part_entries(scan: Scan, point: MarkedPoint, whole: Entry) -> list[Entry]:
    """None where a size of the reader's says that its outline is wrong."""
    nodule = point.findings
    mask = point.result.mask
    typed = nodule.overrides.diameter_mm is not None or nodule.overrides.solid_diameter_mm is not None
    if mask is None or whole.outline is None or nodule.texture != PART_SOLID or typed or CORE not in mask.voxels:
        return []
    core = Scan(np.where(mask.voxels == CORE, np.uint8(CORE), np.uint8(0)), mask.affine)
    measured = remeasure(scan, point.result, core).findings
    as_part = replace(measured, overrides=Overrides(PART_SOLID), cavity=None, gapped=nodule.gapped)
    outline = replace(whole.outline, labels=core, colour=CORE_COLOR)
    return [Entry(f"{_short_name(point)} solid part", whole.kind, point.location, outline, _sizes(as_part, True))]


def _sizes(nodule: NoduleFindings, with_solid_part: bool) -> list[Figure]:
    return [
        (Code(*each.code), each.of(nodule), Code(*each.unit.code))
        for each in NODULE_MEASUREMENTS
        if each.code and (with_solid_part or each is not SOLID_DIAMETER)
    ]


def _change(nodule: NoduleFindings, row: NoduleChange | None) -> list[Judgement]:
    change = row.change if row else nodule.overrides.change
    return [(_CHANGE, private(change.upper(), change.capitalize()))] if change else []


def _change_figures(row: NoduleChange) -> list[Figure]:
    before = row.prior_size
    part_solid = any(size and size.texture == PART_SOLID for size in (row.size, before))
    return [
        (_PRIOR_DIAMETER, before.diameter_mm if before else None, _MM),
        (_PRIOR_SOLID, before.solid_diameter_mm if before and part_solid else None, _MM),
        (_VOLUME_CHANGE, row.volume_change_percent, _PERCENT),
        (_DOUBLING, row.doubling_days, _DAYS),
    ]


def _short_name(point: MarkedPoint) -> str:
    return short_text(point.name).encode()[:_NAME_BYTES].decode(errors="ignore").strip()
