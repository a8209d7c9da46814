"""The rows of changes.csv and pattern_changes.csv."""

from lungtexture.export.rows import SIMULATED_COLUMN, assessed_cell, place_cells
from lungtexture.follow_up.changes import NoduleChange, Size
from lungtexture.follow_up.patterns import SHARE_NOISE_POINTS, RegionChange, is_beyond
from lungtexture.i18n import english
from lungtexture.measurement.table import ILD_EXTENT
from lungtexture.nodules.result import ACCEPTED, UNREAD
from lungtexture.patterns.classes import EMPHYSEMA, ILD, LISTED
from lungtexture.reading import Reading

_PRIOR = "prior_"
_SIZE_KEYS = ("texture", "diameter_mm", "solid_diameter_mm", "volume_mm3")
_COPIED = (
    *("prior_read_mm", "growth_mm", "volume_change_percent", "noise_percent", "doubling_days"),
    *("measured_change", "doubt", "mended"),
)
_FIGURE_COLUMNS = ("ml", "prior_ml", "change_ml", "percent", "prior_percent", "change_points")
_ILD_KEY = ILD_EXTENT.key.removesuffix("_percent")

CHANGE_COLUMNS = (
    *("name", *"lps", "prior_name", "prior_l", "prior_p", "prior_s", "change", "status"),
    *(prefix + key for key in _SIZE_KEYS for prefix in ("", _PRIOR)),
    *_COPIED,
    *("days", "side", "lobe", "series_number", "image_number", "prior_series_number", "prior_image_number"),
    *("nodule_id", "prior_id"),
)
PATTERN_CHANGE_COLUMNS = (
    *("region", "pattern", *_FIGURE_COLUMNS, "alike_points", "noise_points", "beyond_noise"),
    *("lung_ml", "prior_lung_ml", "lung_change_ml", "lung_change_percent", "days", SIMULATED_COLUMN),
)


@english()
def change_rows(reading: Reading) -> list[dict[str, object]]:
    """One for each nodule of either scan."""
    comparison = reading.comparison
    if comparison is None:
        return []
    prior = Reading(comparison.prior.scan)
    lobes = {point.findings.id: point.findings.overrides.lobe for point in reading.found_nodules}
    rows = []
    for change in reading.nodule_changes:
        location = reading.locate(change.point, lobes.get(change.nodule_id))
        before = prior.image_at(change.prior_point)
        row = _change_cells(change) | place_cells(location, reading.image_at(change.point))
        row |= {"prior_series_number": before.series or None, "prior_image_number": before.number}
        rows.append(row | {"days": comparison.days})
    return rows


def pattern_change_rows(reading: Reading) -> list[dict[str, object]]:
    """One for each pattern, and for the two of ILD together, in each region."""
    comparison = reading.comparison
    if comparison is None:
        return []
    models = (study.mapped.figures.model for study in (reading.study, comparison.prior))
    simulated = {key for model in models for key in model.simulated_only}
    if any(pattern.key in simulated for pattern in ILD):
        simulated.add(_ILD_KEY)
    return [
        row | {"days": comparison.days, SIMULATED_COLUMN: row["pattern"] in simulated}
        for change in reading.region_changes
        for row in _region_rows(change)
    ]


def _change_cells(change: NoduleChange) -> dict[str, object]:
    row = {name: getattr(change, name) for name in ("name", "prior_name", "change", "nodule_id", "prior_id", *_COPIED)}
    row["status"] = UNREAD if change.unread else ACCEPTED
    for prefix, point, size in (("", change.point, change.size), (_PRIOR, change.prior_point, change.prior_size)):
        row |= {prefix + axis: float(mm) for axis, mm in zip("lps", point, strict=True)}
        row |= _size_cells(size, prefix)
    return row


def _size_cells(size: Size | None, prefix: str) -> dict[str, object]:
    return {prefix + key: getattr(size, key) if size else None for key in _SIZE_KEYS}


def _region_rows(change: RegionChange) -> list[dict[str, object]]:
    now, before = change.current, change.prior
    figures = {
        pattern.key: (
            *(now.volume(pattern), before.volume(pattern), change.change_ml(pattern)),
            *(now.share(pattern), before.share(pattern), change.change_points(pattern)),
        )
        for pattern in LISTED
    }
    figures[_ILD_KEY] = (
        *(now.ild_ml, before.ild_ml, change.ild_change_ml),
        *(now.ild_percent, before.ild_percent, change.ild_change_points),
    )
    lung = {
        "lung_ml": now.lung_ml,
        "prior_lung_ml": before.lung_ml,
        "lung_change_ml": change.lung_change_ml,
        "lung_change_percent": change.lung_change_percent,
    }
    noises = {pattern.key: change.noise_points(pattern) for pattern in LISTED} | {_ILD_KEY: SHARE_NOISE_POINTS}
    beyond = {pattern.key: change.has_changed(pattern) for pattern in LISTED}
    beyond[_ILD_KEY] = is_beyond(change.ild_change_points or 0)
    rows = []
    for key, values in figures.items():
        row: dict[str, object] = {"region": change.region.key, "pattern": key}
        row |= zip(_FIGURE_COLUMNS, map(assessed_cell, values), strict=True)
        row["alike_points"] = change.alike_points if key == EMPHYSEMA.key else None
        row |= {"noise_points": noises[key], "beyond_noise": None if values[-1] is None else beyond[key]}
        rows.append(row | lung)
    return rows
