"""A scan's figures as one row: the `totals` of summary.json, and of cohort.csv."""

from collections.abc import Sequence
from statistics import median

from lungtexture.anatomy.regions import LOBES, SIDE_VALUES, WHOLE, Region
from lungtexture.export.cautions import coarse_text, lobe_cautions, scan_cautions
from lungtexture.export.rows import SIMULATED_COLUMN, assessed_cell, completed
from lungtexture.i18n import english
from lungtexture.measurement.table import AIR, ILD_EXTENT, MEASUREMENTS
from lungtexture.nodules.result import REJECTED, UNREAD
from lungtexture.patterns.classes import LISTED, NORMAL, PATTERNS, TINTED
from lungtexture.patterns.result import PatternFigures, RegionVolumes
from lungtexture.reading import Reading

SHARE_KEYS = ("abnormal_percent", ILD_EXTENT.key, *(f"{pattern.key}_percent" for pattern in TINTED))
SHARED_REGIONS = (*SIDE_VALUES, *LOBES)
"""Each has a column for each of SHARE_KEYS."""
_SEARCH_COLUMNS = ("proposals", "unread_proposals", "largest_proposal_mm", "largest_proposal_texture", "search_limits")


def region_column(region: Region, key: str) -> str:
    return f"{region.key.lower()}_{key}"


_PLACED_COLUMNS = (
    "abnormal_percent",
    *(f"{pattern.key}_percent" for pattern in PATTERNS),
    *("lung_ml", "right_lung_ml", "left_lung_ml"),
    *(f"{pattern.key}_ml" for pattern in PATTERNS),
    *("lung_slices", "abnormal_slices", "mean_hu", "laa950_percent", "perc15_hu", "kernel", "thickness_mm", "partial"),
    *("notes", "model", SIMULATED_COLUMN),
    *("ild_percent", "honeycombing_percent", "honeycombing_ml", "laa950_unsmoothed_percent", "air_hu"),
    *("gaps", "imaged_percent", "lossy", "quality", "slice_interval_mm"),
    *_SEARCH_COLUMNS,
    *(region_column(lobe, "lung_ml") for lobe in LOBES),
    *(region_column(region, key) for region in SHARED_REGIONS for key in SHARE_KEYS),
)
TOTAL_COLUMNS = completed(_PLACED_COLUMNS, (measurement.key for measurement in MEASUREMENTS))


@english()
def totals(reading: Reading, figures: PatternFigures) -> dict[str, object]:
    """The cells under TOTAL_COLUMNS. Those of a search that did not run, or of a lobe that was not told, are empty."""
    whole = figures.regions[WHOLE.key]
    gaps = reading.gaps
    notes = [coarse_text(figures), *scan_cautions(reading.scan.info, gaps), *lobe_cautions(figures)]
    intervals = [high - low for low, high in map(figures.interval, figures.slices)]
    return dict.fromkeys(TOTAL_COLUMNS) | {
        "abnormal_percent": assessed_cell(whole.abnormal_percent),
        **{f"{pattern.key}_percent": assessed_cell(whole.share(pattern)) for pattern in LISTED},
        **{f"{pattern.key}_ml": assessed_cell(whole.volume(pattern)) for pattern in LISTED},
        **{measurement.key: assessed_cell(measurement.of(figures)) for measurement in MEASUREMENTS},
        AIR.key: AIR.of(figures),  # Empty where nothing was calibrated.
        "lung_slices": len(figures.slices),
        "abnormal_slices": sum(row.label != NORMAL.key for row in figures.slices),
        "kernel": figures.densitometry.kernel,
        "thickness_mm": figures.densitometry.thickness_mm,
        "slice_interval_mm": median(intervals) if len(intervals) > 1 else None,
        "partial": figures.partial,
        "gaps": gaps is not None,
        "imaged_percent": gaps.imaged_percent if gaps else 100.0,
        "lossy": reading.scan.info.lossy,
        "quality": reading.quality.verdict,
        "notes": " ".join(filter(None, notes)),
        "model": f"{figures.model.name} {figures.model.version}",
        SIMULATED_COLUMN: "|".join(figures.model.simulated_only),
        **_search_cells(reading),
        **_region_cells(figures),
    }


def proposal_cells(proposals: Sequence[tuple[str, float | None, str]]) -> dict[str, object]:
    """From each proposal's status, diameter and texture. One that the reader has rejected no longer counts."""
    standing = [(size_mm, texture) for status, size_mm, texture in proposals if status != REJECTED]
    size_mm, texture = max(standing, key=lambda pair: pair[0] or 0, default=(None, None))
    return {
        "proposals": len(standing),
        "unread_proposals": sum(status == UNREAD for status, _size_mm, _texture in proposals),
        "largest_proposal_mm": size_mm,
        "largest_proposal_texture": texture,
    }


def _search_cells(reading: Reading) -> dict[str, object]:
    if reading.search is None:
        return {}
    proposals = [point.findings for point in reading.proposals]
    cells = proposal_cells([(nodule.status, nodule.diameter_mm, nodule.texture) for nodule in proposals])
    return cells | {"search_limits": " ".join(reading.search.record.limits)}


def _region_cells(figures: PatternFigures) -> dict[str, object]:
    cells: dict[str, object] = {}
    for region in SHARED_REGIONS:
        if volumes := figures.regions.get(region.key):
            cells[region_column(region, "lung_ml")] = volumes.lung_ml
            if volumes.lung_ml:  # A lung that is absent has no shares.
                cells |= {region_column(region, key): assessed_cell(share) for key, share in _shares(volumes).items()}
    return cells


def _shares(volumes: RegionVolumes) -> dict[str, float | None]:
    shares = volumes.abnormal_percent, volumes.ild_percent, *map(volumes.share, TINTED)
    return dict(zip(SHARE_KEYS, shares, strict=True))
