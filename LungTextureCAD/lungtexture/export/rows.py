"""The rows of slices.csv, nodules.csv and candidates.csv."""

from collections.abc import Iterable
from dataclasses import replace

from lungtexture.anatomy.regions import Location
from lungtexture.export import nodule_wording, wording
from lungtexture.i18n import english
from lungtexture.measurement.table import ILD_EXTENT, NODULE_MEASUREMENTS
from lungtexture.nodules.classes import PART_SOLID, TEXTURES
from lungtexture.nodules.result import NoduleFindings
from lungtexture.patterns.classes import LISTED, PATTERNS
from lungtexture.patterns.result import PatternFigures, SliceReading
from lungtexture.reading import MarkedPoint, Reading
from lungtexture.scan.images import ImagePlace

SIMULATED_COLUMN = "checked_only_on_simulation"

SLICE_COLUMNS = (
    *("s_mm", "label", "confidence", "tags"),
    *(f"{pattern.key}_percent" for pattern in PATTERNS),
    *("lung_ml", "model_label", "overridden", SIMULATED_COLUMN),
    *("honeycombing_percent", "ild_percent", "interval_mm", "sliver"),
)


def completed(columns: tuple[str, ...], keys: Iterable[str]) -> tuple[str, ...]:
    """Users' scripts know the columns in their places, so a measurement that is not among them comes after."""
    return tuple(dict.fromkeys((*columns, *keys)))


_MARK_COLUMNS = ("benign", "juxtapleural", "suspicious", "upper_lobe", "cyst", "airway")
_PLACED_NODULE_COLUMNS = (
    "texture",
    *(texture.column for texture in TEXTURES),
    *("diameter_mm", "volume_mm3", "long_axis_mm", "short_axis_mm", "solid_diameter_mm", "solid_volume_mm3", "mean_hu"),
    *("centre_l", "centre_p", "centre_s", "p_nodule", "calcified", "remarks", "model_texture", "overrides"),
    *("guideline", "category", "advice", "rule"),
    *("nodule_id", "origin", "status", "side"),
    *("lesion", "plane", "gapped", "cavity_mm", "wall_mm", "spiculated", "p_spiculated"),
    *_MARK_COLUMNS,
    *("forced", "brock_percent", "brock_note", "scan_suggestion"),
    *("model_diameter_mm", "model_solid_diameter_mm", "model_spiculated"),
    "scan_quality",
    *("lobe", "model_lobe", "series_number", "image_number", "change", "change_months", "model_change"),
)
NODULE_COLUMNS = completed(_PLACED_NODULE_COLUMNS, (measurement.key for measurement in NODULE_MEASUREMENTS))
POINT_COLUMNS = ("name", *"lps", *NODULE_COLUMNS)
CANDIDATE_COLUMNS = completed(("name", *"lps", "score", "status"), (*NODULE_COLUMNS, "search_limits"))


@english()
def slice_rows(figures: PatternFigures) -> list[dict[str, object]]:
    return [_slice_row(row, figures) for row in figures.slices]


@english()
def nodule_rows(reading: Reading) -> list[dict[str, object]]:
    """The cells under POINT_COLUMNS, for each of the reader's points."""
    return _point_rows(reading, reading.marked_points)


@english()
def candidate_rows(reading: Reading) -> list[dict[str, object]]:
    """The cells under CANDIDATE_COLUMNS, for each proposal."""
    limits = " ".join(reading.search.record.limits) if reading.search else None
    proposals = reading.proposals
    rows = zip(_point_rows(reading, proposals), proposals, strict=True)
    return [row | {"score": point.findings.score, "search_limits": limits} for row, point in rows]


def place_cells(location: Location, image: ImagePlace | None) -> dict[str, object]:
    return {
        "side": location.side.key if location.side else None,
        "lobe": location.lobe_key,
        "series_number": image.series or None if image else None,
        "image_number": image.number if image else None,
    }


def _point_rows(reading: Reading, points: list[MarkedPoint]) -> list[dict[str, object]]:
    guideline = nodule_wording.readings_guideline_text(reading)
    overall = reading.overall_suggestion
    measured = {row.nodule_id: row.measured_change for row in reading.nodule_changes}
    rows = []
    for point in points:
        nodule = point.findings
        row: dict[str, object] = {"name": point.name, **dict(zip("lps", nodule.point, strict=True))}
        row |= _nodule_cells(point, guideline) | place_cells(point.location, point.image)
        row["model_lobe"] = (reading.locate(nodule.centre) if nodule.overrides.lobe else point.location).lobe_key
        row |= {"change": nodule.overrides.change or measured.get(nodule.id), "model_change": measured.get(nodule.id)}
        row |= {"scan_suggestion": overall.text if overall else None, "scan_quality": reading.quality.verdict}
        rows.append(row)
    return rows


def _nodule_cells(point: MarkedPoint, guideline: str) -> dict[str, object]:
    nodule = point.findings
    row: dict[str, object] = dict.fromkeys(measurement.key for measurement in NODULE_MEASUREMENTS)
    row |= {"texture": nodule.texture, "model_texture": nodule.model_texture, "p_nodule": nodule.nodule_probability}
    row |= {"nodule_id": nodule.id, "origin": nodule.origin, "status": nodule.status}
    row |= {"remarks": "; ".join(nodule.remarks), "overrides": "; ".join(nodule_wording.nodule_overrides(nodule))}
    row |= _marks(nodule)
    if not nodule.is_nodule:
        return row
    row |= {measurement.key: measurement.of(nodule) for measurement in NODULE_MEASUREMENTS}
    row |= zip((texture.column for texture in TEXTURES), map(assessed_cell, nodule.assessed_probabilities), strict=True)
    row |= zip(("centre_l", "centre_p", "centre_s"), nodule.centre, strict=True)
    row |= {
        "calcified": nodule.calcified,
        "lesion": nodule_wording.lesion(nodule),
        "plane": nodule.plane,
        "gapped": nodule.gapped,
        "spiculated": wording.NOT_ASSESSED if nodule.spiculated is None else nodule.spiculated,
        "p_spiculated": assessed_cell(nodule.spiculation_probability),
        **_model_answers(nodule),
    }
    if point.brock:
        row |= {"brock_percent": point.brock.percent, "brock_note": point.brock.note}
    if suggestion := point.suggestion:
        row |= {"guideline": guideline, "category": suggestion.category}
        row |= {"advice": suggestion.advice, "rule": suggestion.rule}
    return row


def _marks(nodule: NoduleFindings) -> dict[str, object]:
    """Empty where the reader has said nothing."""
    marks = {name: getattr(nodule.overrides, name) for name in _MARK_COLUMNS}
    marks |= {name: marks[name] or None for name in ("juxtapleural", "suspicious")}
    return marks | {"forced": nodule.forced or None, "change_months": nodule.overrides.change_months}


def _model_answers(nodule: NoduleFindings) -> dict[str, object]:
    """What the cells would hold but for the reader. By these, a table that is read again tells its corrections."""
    answers: dict[str, object] = {"model_spiculated": nodule.model_spiculated}
    if nodule.sizes and not nodule.edited:
        unchanged = replace(nodule, overrides=replace(nodule.overrides, solid_diameter_mm=None))
        answers |= {"model_diameter_mm": nodule.sizes.diameter_mm}
        answers |= {"model_solid_diameter_mm": unchanged.solid_diameter_mm}
    elif nodule.texture != PART_SOLID:
        answers |= {"model_solid_diameter_mm": nodule.solid_diameter_mm}
    return answers


def _slice_row(row: SliceReading, figures: PatternFigures) -> dict[str, object]:
    low, high = figures.interval(row)
    return {
        **{name: getattr(row, name) for name in ("s_mm", "label", "lung_ml", "model_label", "overridden", "sliver")},
        **{f"{pattern.key}_percent": assessed_cell(row.share(pattern)) for pattern in LISTED},
        ILD_EXTENT.key: assessed_cell(row.ild_percent),
        "confidence": row.confidence if row.label == row.model_label and not row.sliver else None,
        "tags": "|".join(row.tags),
        "interval_mm": high - low,
        SIMULATED_COLUMN: "|".join(figures.model.simulated_only),
    }


def assessed_cell(value: float | None) -> float | str:
    return wording.NOT_ASSESSED if value is None else value
