"""The DICOM entries of the lungs, their lobes and their patterns."""

from pydicom.sr.coding import Code

from lungtexture.anatomy.regions import LOBE_CODES, LOBE_COLOURS, LOBE_SIDES, LOBE_VALUES, SIDE_VALUES, WHOLE, Location
from lungtexture.export import codes, wording
from lungtexture.export.cautions import quality_and_cautions
from lungtexture.export.dicom_entries import LUNG, Entry, Figure, Judgement, Outline, private
from lungtexture.follow_up.patterns import RegionChange
from lungtexture.measurement.table import ILD_EXTENT, LUNG_VOLUME, MEASUREMENTS, MILLILITRES, PERCENT
from lungtexture.patterns.classes import HONEYCOMBING, PATTERNS, TINTED, Pattern
from lungtexture.patterns.result import PatternFigures, PatternResult
from lungtexture.reading import Reading
from lungtexture.scan.scan import Scan

_ANATOMY = Code(*codes.ANATOMY)
_VOLUME = Code(*LUNG_VOLUME.code)
_SHARE = private("SHARE", "Share of the lungs")
_VOLUME_CHANGE = private("VOLUMEGAIN", "Volume gained since the prior scan")
_SHARE_CHANGE = private("SHAREGAIN", "Share gained since the prior scan, in points")
_EVIDENCE = private("EVIDENCE", "Evidence for the model")
_ILD_EVIDENCE = private("ILDEVIDENCE", "Evidence for the share with ground glass or fibrosis")
_NOT_ASSESSED = private("NOTASSESSED", wording.NOT_ASSESSED.capitalize())
_SIMULATED = private("SIMULATED", wording.SIMULATED_ONLY.capitalize())
_ML = Code(*MILLILITRES.code)
_PERCENT = Code(*PERCENT.code)


def lung_entries(reading: Reading) -> list[Entry]:
    """The summary, each lung, each lobe and each pattern. None without an analysis."""
    result = reading.patterns
    if result is None:
        return []
    limits = quality_and_cautions(reading)
    changes = {change.region.key: change for change in reading.region_changes}
    regions = [
        _region_entry(result.figures, location, outline, changes, limits)
        for location, outline in _region_outlines(reading.scan, result)
    ]
    patterns = [
        _pattern_entry(reading.scan, result, pattern, changes.get(WHOLE.key), limits)
        for pattern in (*PATTERNS, HONEYCOMBING)
    ]
    return [_summary(result.figures), *regions, *patterns]


def _summary(figures: PatternFigures) -> Entry:
    return Entry(
        "Summary",
        LUNG,
        figures=[(Code(*each.code), each.of(figures), Code(*each.unit.code)) for each in MEASUREMENTS],
        judgements=_evidence(_ILD_EVIDENCE, ILD_EXTENT.of(figures), ILD_EXTENT.simulated_only(figures.model)),
    )


def _region_outlines(scan: Scan, result: PatternResult) -> list[tuple[Location, Outline]]:
    figures = result.figures
    lungs = Scan(result.lungs, scan.affine)
    outlines = [
        (Location(side), Outline(lungs, value, _ANATOMY, codes.LUNG_COLOUR, figures.model, not figures.edited))
        for side, value in SIDE_VALUES.items()
    ]
    if result.lobes is None or figures.lobes is None:
        return outlines
    lobes = Scan(result.lobes, scan.affine)
    for lobe, value in LOBE_VALUES.items():
        if lobe.key in figures.regions:
            automatic = not figures.lobes.edited
            outline = Outline(lobes, value, _ANATOMY, LOBE_COLOURS[lobe.key], figures.lobes.model, automatic)
            outlines.append((Location(LOBE_SIDES[lobe], lobe), outline))
    return outlines


def _region_entry(
    figures: PatternFigures, location: Location, outline: Outline, changes: dict[str, RegionChange], limits: list[str]
) -> Entry:
    region = location.lobe or location.side or WHOLE
    volumes = figures.regions[region.key]
    whole_ml = figures.regions[WHOLE.key].lung_ml
    change = changes.get(region.key)
    simulated = ", ".join(wording.phrase(each) for each in TINTED if each.key in figures.model.simulated_only)
    return Entry(
        region.name,
        Code(*LOBE_CODES[region.key]) if location.lobe else LUNG,
        location,
        outline,
        figures=[
            (_VOLUME, volumes.lung_ml, _ML),
            (_SHARE, 100 * volumes.lung_ml / whole_ml if whole_ml else None, _PERCENT),
            (_VOLUME_CHANGE, change.lung_change_ml if change else None, _ML),
        ],
        details=[(_share_with(pattern), volumes.share(pattern), _PERCENT) for pattern in TINTED],
        comments=[*limits, f"{_SIMULATED.meaning}: {simulated}." if simulated else ""],
    )


def _pattern_entry(
    scan: Scan, result: PatternResult, pattern: Pattern, change: RegionChange | None, limits: list[str]
) -> Entry:
    figures = result.figures
    whole = figures.regions[WHOLE.key]
    labels, value = (result.honeycombing, 1) if pattern == HONEYCOMBING else (result.patterns, pattern.value)
    outline = None
    if labels is not None and whole.volume(pattern):
        category = Code(*codes.category_of(pattern))
        outline = Outline(Scan(labels, scan.affine), value, category, pattern.colour, figures.model, not figures.edited)
    amounts: list[Figure] = [(_VOLUME, whole.volume(pattern), _ML), (_SHARE, whole.share(pattern), _PERCENT)]
    if change:
        amounts.append((_VOLUME_CHANGE, change.change_ml(pattern), _ML))
        amounts.append((_SHARE_CHANGE, change.change_points(pattern), _PERCENT))
    return Entry(
        wording.qualified_name(pattern, figures.model),
        Code(*pattern.code),
        outline=outline,
        figures=amounts,
        judgements=_evidence(_EVIDENCE, whole.share(pattern), pattern.key in figures.model.simulated_only),
        comments=limits,
    )


def _share_with(pattern: Pattern) -> Code:
    return private(f"SHARE{pattern.value}", f"Share of the region with {wording.phrase(pattern)}")


def _evidence(question: Code, value: float | None, simulated_only: bool) -> list[Judgement]:
    if value is None:
        return [(question, _NOT_ASSESSED)]
    return [(question, _SIMULATED)] if simulated_only else []
