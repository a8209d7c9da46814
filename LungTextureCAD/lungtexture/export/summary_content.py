"""What summary.json says of a reading."""

from typing import Any

from lungtexture import __version__
from lungtexture.export import wording
from lungtexture.export.cautions import cautions
from lungtexture.export.change_rows import change_rows, pattern_change_rows
from lungtexture.export.rows import SIMULATED_COLUMN, candidate_rows, nodule_rows
from lungtexture.export.summary_file import FORMAT_VERSION, Summary, scan_checksum
from lungtexture.export.totals import totals
from lungtexture.i18n import english
from lungtexture.measurement.table import ILD_EXTENT
from lungtexture.nodules.suggestion import Suggestion
from lungtexture.patterns.classes import HONEYCOMBING, PATTERNS
from lungtexture.patterns.result import PatternFigures, RegionVolumes
from lungtexture.reading import Reading
from lungtexture.records import to_plain


@english()
def summary_of(reading: Reading) -> Summary:
    return {
        "format_version": FORMAT_VERSION,
        "software": f"lungtexture {__version__}",
        "disclaimer": wording.DISCLAIMER,
        "models": [to_plain(stamp) for stamp in wording.models_used(reading)],
        "scan": _scan(reading),
        "quality": to_plain(reading.quality) | {"text": reading.quality.text},
        "cautions": cautions(reading),
        **(_patterns(reading, reading.patterns.figures) if reading.patterns else {}),
        "nodules": nodule_rows(reading),
        "search": _search(reading),
        "comparison": _comparison(reading),
        "guideline": _guideline(reading),
        "scan_marks": to_plain(reading.marks),
        "reader_notes": to_plain(reading.notes),
        "reader_changes": wording.reader_changes(reading),
    }


def _scan(reading: Reading) -> dict[str, Any]:
    scan = reading.scan
    info = to_plain(scan.info)
    del info["slice_positions"]
    gaps = to_plain(reading.gaps) if reading.gaps else None
    grid = {"size": scan.voxels.shape[::-1], "spacing_mm": scan.spacing.round(4).tolist()}
    return {**grid, **info, "gaps": gaps, "checksum": scan_checksum(scan)}


def _patterns(reading: Reading, figures: PatternFigures) -> dict[str, Any]:
    whole = figures.regions["whole"]
    return {
        "device": figures.device,
        "totals": totals(reading, figures),
        "regions": {region: _region(volumes) for region, volumes in figures.regions.items()},
        "lobes": figures.lobes.summary() if figures.lobes else None,
        "not_assessed": [pattern.key for pattern in (*PATTERNS, HONEYCOMBING) if whole.share(pattern) is None],
        SIMULATED_COLUMN: figures.model.simulated_only,
    }


def _region(volumes: RegionVolumes) -> dict[str, Any]:
    return to_plain(volumes) | {ILD_EXTENT.key: volumes.ild_percent}


def _search(reading: Reading) -> dict[str, Any] | None:
    if reading.search is None:
        return None
    return {
        "text": " ".join(reading.search_sentences),
        "unread": len(reading.unread_proposals),
        "smallest_mm": reading.search.record.smallest_mm,
        "limits": reading.search.record.limits,
        "candidates": candidate_rows(reading),
    }


def _comparison(reading: Reading) -> dict[str, Any] | None:
    comparison = reading.comparison
    if comparison is None:
        return None
    return {
        "days": comparison.days,
        "prior_checksum": scan_checksum(comparison.prior.scan),
        "agreement": comparison.registration.agreement,
        "cautions": comparison.cautions(reading.study),
        "nodules": change_rows(reading),
        "patterns": pattern_change_rows(reading),
    }


def _guideline(reading: Reading) -> dict[str, Any]:
    overall = reading.overall_suggestion
    return to_plain(reading.guideline) | {
        "suggestion": overall.text if overall else None,
        "category": _category(overall),
        "unread_warning": reading.unread_warning or None,
        "category_if_accepted": _category(reading.suggestion_if_accepted),
    }


def _category(suggestion: Suggestion | None) -> str | None:
    return suggestion.category + suggestion.modifier if suggestion and suggestion.category else None
