"""A reading as table rows and as JSON."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from lungtexture import __version__
from lungtexture.anatomy.regions import SIDE_VALUES
from lungtexture.export import nodule_wording, wording
from lungtexture.export.cautions import cautions, coarse_text, scan_cautions
from lungtexture.export.summary_file import FORMAT_VERSION, scan_checksum
from lungtexture.measurement.table import AIR, ILD_EXTENT, MEASUREMENTS, NODULE_MEASUREMENTS
from lungtexture.nodules.classes import PART_SOLID, TEXTURES
from lungtexture.nodules.result import NoduleFindings
from lungtexture.patterns.classes import HONEYCOMBING, LISTED, NORMAL, PATTERNS
from lungtexture.patterns.result import PatternFigures, RegionVolumes, SliceReading
from lungtexture.reading import MarkedPoint, Reading
from lungtexture.records import to_plain

SIMULATED_COLUMN = "checked_only_on_simulation"

SLICE_COLUMNS = (
    *("s_mm", "label", "confidence", "tags"),
    *(f"{pattern.key}_percent" for pattern in PATTERNS),
    *("lung_ml", "model_label", "overridden", SIMULATED_COLUMN),
    *("honeycombing_percent", "ild_percent", "interval_mm"),
)


def _completed(columns: tuple[str, ...], keys: Iterable[str]) -> tuple[str, ...]:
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
)
_PLACED_TOTAL_COLUMNS = (
    "abnormal_percent",
    *(f"{pattern.key}_percent" for pattern in PATTERNS),
    *("lung_ml", "right_lung_ml", "left_lung_ml"),
    *(f"{pattern.key}_ml" for pattern in PATTERNS),
    *("lung_slices", "abnormal_slices", "mean_hu", "laa950_percent", "perc15_hu", "kernel", "thickness_mm", "partial"),
    *("notes", "model", SIMULATED_COLUMN),
    *("ild_percent", "honeycombing_percent", "honeycombing_ml", "laa950_unsmoothed_percent", "air_hu"),
    *("gaps", "imaged_percent", "lossy", "quality"),
)
NODULE_COLUMNS = _completed(_PLACED_NODULE_COLUMNS, (measurement.key for measurement in NODULE_MEASUREMENTS))
TOTAL_COLUMNS = _completed(_PLACED_TOTAL_COLUMNS, (measurement.key for measurement in MEASUREMENTS))


def slice_rows(figures: PatternFigures) -> list[dict[str, object]]:
    return [_slice_row(row, figures) for row in figures.slices]


def nodule_row(point: MarkedPoint, guideline: str) -> dict[str, object]:
    """The cells under NODULE_COLUMNS."""
    nodule = point.findings
    row: dict[str, object] = dict.fromkeys(measurement.key for measurement in NODULE_MEASUREMENTS)
    row |= {"texture": nodule.texture, "model_texture": nodule.model_texture, "p_nodule": nodule.nodule_probability}
    row |= {"nodule_id": nodule.id, "origin": nodule.origin, "status": nodule.status}
    row |= {"remarks": "; ".join(nodule.remarks), "overrides": "; ".join(nodule_wording.nodule_overrides(nodule))}
    row |= _marks(nodule)
    if not nodule.is_nodule:
        return row
    row |= {measurement.key: measurement.of(nodule) for measurement in NODULE_MEASUREMENTS}
    row |= zip((texture.column for texture in TEXTURES), map(_cell, nodule.assessed_probabilities), strict=True)
    row |= zip(("centre_l", "centre_p", "centre_s"), nodule.centre, strict=True)
    row |= {
        "side": point.location.side.key if point.location.side else None,
        "calcified": nodule.calcified,
        "lesion": nodule_wording.lesion(nodule),
        "plane": nodule.plane,
        "gapped": nodule.gapped,
        "spiculated": wording.NOT_ASSESSED if nodule.spiculated is None else nodule.spiculated,
        "p_spiculated": _cell(nodule.spiculation_probability),
        **_model_answers(nodule),
    }
    if point.brock:
        row |= {"brock_percent": point.brock.percent, "brock_note": point.brock.note}
    if suggestion := point.suggestion:
        row |= {"guideline": guideline, "category": suggestion.category}
        row |= {"advice": suggestion.advice, "rule": suggestion.rule}
    return row


def nodule_rows(reading: Reading) -> list[dict[str, object]]:
    guideline = nodule_wording.guideline_text(reading.guideline)
    overall = reading.overall_suggestion
    return [
        {"name": point.name}
        | dict(zip("lps", point.findings.point, strict=True))
        | nodule_row(point, guideline)
        | {"scan_suggestion": overall.text if overall else None, "scan_quality": reading.quality.verdict}
        for point in reading.marked_points
    ]


def summary(reading: Reading) -> dict[str, Any]:
    """The content of summary.json."""
    overall = reading.overall_suggestion
    return {
        "format_version": FORMAT_VERSION,
        "software": f"lungtexture {__version__}",
        "disclaimer": wording.DISCLAIMER,
        "models": [to_plain(stamp) for stamp in wording.models_used(reading)],
        "scan": _scan_summary(reading),
        "quality": to_plain(reading.quality) | {"text": reading.quality.text},
        "cautions": cautions(reading),
        **(_pattern_summary(reading, reading.patterns.figures) if reading.patterns else {}),
        "nodules": nodule_rows(reading),
        "guideline": to_plain(reading.guideline)
        | {
            "suggestion": overall.text if overall else None,
            "category": overall.category + overall.modifier if overall and overall.category else None,
        },
        "scan_marks": to_plain(reading.marks),
        "reader_changes": wording.reader_changes(reading),
    }


def _marks(nodule: NoduleFindings) -> dict[str, object]:
    """Empty where the reader has said nothing."""
    marks = {name: getattr(nodule.overrides, name) for name in _MARK_COLUMNS}
    marks |= {name: marks[name] or None for name in ("juxtapleural", "suspicious")}
    return marks | {"forced": nodule.forced or None}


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
        **to_plain(row),
        **{f"{pattern.key}_percent": _cell(row.share(pattern)) for pattern in LISTED},
        ILD_EXTENT.key: _cell(row.ild_percent),
        "confidence": row.confidence if row.label == row.model_label else None,
        "tags": "|".join(row.tags),
        "interval_mm": high - low,
        SIMULATED_COLUMN: "|".join(figures.model.simulated_only),
    }


def _scan_summary(reading: Reading) -> dict[str, Any]:
    scan = reading.scan
    info = to_plain(scan.info)
    del info["slice_positions"]
    gaps = to_plain(reading.gaps) if reading.gaps else None
    grid = {"size": scan.voxels.shape[::-1], "spacing_mm": scan.spacing.round(4).tolist()}
    return {**grid, **info, "gaps": gaps, "checksum": scan_checksum(scan)}


def _pattern_summary(reading: Reading, figures: PatternFigures) -> dict[str, Any]:
    whole = figures.regions["whole"]
    return {
        "device": figures.device,
        "totals": _totals(reading, figures),
        "regions": {region: _region_summary(volumes) for region, volumes in figures.regions.items()},
        "not_assessed": [pattern.key for pattern in (*PATTERNS, HONEYCOMBING) if whole.share(pattern) is None],
        SIMULATED_COLUMN: figures.model.simulated_only,
    }


def _region_summary(volumes: RegionVolumes) -> dict[str, Any]:
    return to_plain(volumes) | {ILD_EXTENT.key: volumes.ild_percent}


def _totals(reading: Reading, figures: PatternFigures) -> dict[str, object]:
    """The cells under TOTAL_COLUMNS."""
    whole = figures.regions["whole"]
    gaps = reading.gaps
    notes = [coarse_text(figures), *scan_cautions(reading.scan.info, gaps)]
    return {
        "abnormal_percent": _cell(whole.abnormal_percent),
        **{f"{pattern.key}_percent": _cell(whole.share(pattern)) for pattern in LISTED},
        **{f"{pattern.key}_ml": _cell(whole.volume(pattern)) for pattern in LISTED},
        **{measurement.key: _cell(measurement.of(figures)) for measurement in MEASUREMENTS},
        AIR.key: AIR.of(figures),  # Empty where nothing was calibrated.
        **{f"{side.key}_lung_ml": figures.regions[side.key].lung_ml for side in SIDE_VALUES},
        "lung_slices": len(figures.slices),
        "abnormal_slices": sum(row.label != NORMAL.key for row in figures.slices),
        "kernel": figures.densitometry.kernel,
        "thickness_mm": figures.densitometry.thickness_mm,
        "partial": figures.partial,
        "gaps": gaps is not None,
        "imaged_percent": gaps.imaged_percent if gaps else 100.0,
        "lossy": reading.scan.info.lossy,
        "quality": reading.quality.verdict,
        "notes": " ".join(filter(None, notes)),
        "model": f"{figures.model.name} {figures.model.version}",
        SIMULATED_COLUMN: "|".join(figures.model.simulated_only),
    }


def _cell(value: float | None) -> float | str:
    return wording.NOT_ASSESSED if value is None else value
