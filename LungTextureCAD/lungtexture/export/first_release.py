"""A result folder without a reading.json, as release 0.1.0 wrote it: its reading, from its summary and its tables."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from lungtexture.export.reading_file import FORMAT_VERSION, StoredMask, StoredNodule, StoredReading
from lungtexture.export.summary_file import Summary
from lungtexture.models.manifest import ModelStamp
from lungtexture.nodules.classes import NO_NODULE, TEXTURES
from lungtexture.nodules.guidelines import GuidelineChoice
from lungtexture.nodules.marks import Overrides, ScanMarks
from lungtexture.nodules.measure import with_margin
from lungtexture.nodules.result import NoduleFindings, NoduleSizes
from lungtexture.patterns.classes import BY_KEY, NORMAL
from lungtexture.patterns.result import Densitometry, PatternFigures, RegionVolumes, SliceReading
from lungtexture.reading import ReaderNotes
from lungtexture.records import from_plain
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.scan import Scan
from lungtexture.scan.table import number_in, parse_table, read_text
from lungtexture.scan.volume_files import read_volume

Row = dict[str, Any]


def stored_reading(folder: Path, summary: Summary, scan: Scan) -> StoredReading:
    """Its figures are to be counted again, since that release had fewer."""
    stamps = [from_plain(ModelStamp, stamp) for stamp in summary["models"]]
    rows = summary["nodules"]
    outlines = read_volume(folder / "nodules.nrrd") if "nodules.nrrd" in summary["files"] else None
    nodules = (
        StoredNodule(_findings(row, stamps[-1], scan), _mask(outlines, number)) for number, row in enumerate(rows, 1)
    )
    return StoredReading(
        format_version=FORMAT_VERSION,
        figures=_figures(folder, summary, stamps[0], scan) if "totals" in summary else None,
        nodules=tuple(nodules),
        names=tuple(row["name"] for row in rows),
        search=None,
        proposals=(),
        guideline=from_plain(GuidelineChoice, summary["guideline"]),
        marks=ScanMarks(),
        notes=ReaderNotes(),
    )


def _figures(folder: Path, summary: Summary, model: ModelStamp, scan: Scan) -> PatternFigures:
    totals = summary["totals"]
    table = parse_table(read_text(folder / "slices.csv"), "slices.csv", [("s", "label", "tags", "model_label")])
    return PatternFigures(
        slices=tuple(map(_slice, table.rows, table.millimetres("s"))),
        regions={key: from_plain(RegionVolumes, volumes) for key, volumes in summary["regions"].items()},
        densitometry=from_plain(Densitometry, totals),
        slice_spacing_mm=abs(float(axial_view(scan).scan.affine[2, 2])),
        partial=totals["partial"],
        model=model,
        device=summary["device"],
        edited="The pattern map was edited." in summary["reader_changes"],
    )


def _slice(row: Row, s_mm: float) -> SliceReading:
    """With the label that it was written with, which the tags still tell after an edit."""
    tags = tuple(row["tags"].split("|"))
    return SliceReading(
        s_mm=s_mm,
        label=tags[0] if tags[0] in BY_KEY else NORMAL.key,
        confidence=number_in(row["confidence"]) or 0.0,
        tags=tags,
        percent={key: number_in(row[f"{key}_percent"]) for key in BY_KEY},
        lung_ml=number_in(row["lung_ml"]) or 0.0,
        model_label=row["model_label"],
        overridden=row["overridden"] == "yes",
    )


def _findings(row: Row, model: ModelStamp, scan: Scan) -> NoduleFindings:
    point = row["l"], row["p"], row["s"]
    centre = point if row["texture"] == NO_NODULE else (row["centre_l"], row["centre_p"], row["centre_s"])
    non_solid, part_solid, solid = (row.get(texture.column) or 0.0 for texture in TEXTURES)
    remarks = row.get("remarks") or ""
    runner_up = re.search(r"close call with ([\w-]+)", remarks)
    return NoduleFindings(
        point=point,
        centre=centre,
        model_texture=row["model_texture"],
        probabilities=(non_solid, part_solid, solid),
        nodule_probability=row["p_nodule"],
        sizes=_sizes(row),
        thickness_mm=max(scan.info.thickness_mm or 0.0, float(axial_view(scan).scan.spacing[2])),
        model=model,
        runner_up=runner_up[1] if runner_up else None,
        calcified=bool(row.get("calcified")),
        cut_off="not seen whole" in remarks,
        forced="class forced" in remarks,
        edited="outline edited" in remarks,
        overrides=_overrides(row),
    )


def _sizes(row: Row) -> NoduleSizes | None:
    if row.get("long_axis_mm") is None:
        return None
    measured = {"diameter_mm": (row["long_axis_mm"] + row["short_axis_mm"]) / 2}
    if core := re.search(r"solid part set to [\d.]+ mm \(measured: ([\d.]+)", row["overrides"]):
        measured["solid_diameter_mm"] = float(core[1])
    return from_plain(NoduleSizes, row | measured)


def _overrides(row: Row) -> Overrides:
    """That release kept them only in words."""
    said = row.get("overrides") or ""
    core = re.search(r"solid part set to ([\d.]+)", said)
    benign = re.search(r"marked as (not )?benign", said)
    return Overrides(
        texture=row["texture"] if "type set to" in said else None,
        diameter_mm=row["diameter_mm"] if "size set to" in said else None,
        solid_diameter_mm=float(core[1]) if core else None,
        benign=not benign[1] if benign else None,
        juxtapleural="marked as juxtapleural" in said,
        suspicious="marked as suspicious" in said,
    )


def _mask(outlines: Scan | None, number: int) -> StoredMask | None:
    if outlines is None:
        return None
    inside = outlines.voxels == number
    return StoredMask.of(with_margin(Scan(inside.view(np.uint8), outlines.affine))) if inside.any() else None
