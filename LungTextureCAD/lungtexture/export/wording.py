"""The words that the report, the findings text, DICOM and the panel share."""

from lungtexture.export.nodule_wording import nodule_overrides
from lungtexture.i18n import later
from lungtexture.measurement.table import ILD_EXTENT, LAA_950, MEAN_DENSITY, PERC_15, UNSMOOTHED_LAA_950, Measurement
from lungtexture.models.manifest import ModelStamp
from lungtexture.nodules.result import REJECTED
from lungtexture.patterns.classes import BY_KEY, FIBROSIS, HONEYCOMBING, Pattern
from lungtexture.patterns.figures import LABEL_SHARE
from lungtexture.patterns.result import PatternFigures, SliceReading
from lungtexture.reading import Reading

NOT_ASSESSED = later._("not assessed")
SIMULATED_ONLY = "checked only on simulation"
SIMULATED_MARK = "*"
PARTIAL = "The scan cuts the lungs off, so all volumes are partial."
ILD_MEANING = "ground glass and fibrosis together"
DISCLAIMER = "Research software, not a medical device. A radiologist must check every result against the images."


def amount(value: float | None, unit: str = "", digits: int = 1) -> str:
    """A figure with its unit, or NOT_ASSESSED."""
    return NOT_ASSESSED if value is None else f"{value:.{digits}f} {unit}".rstrip()


def stated(measurement: Measurement, figures: PatternFigures) -> str:
    """As in "Perc15 -882 HU"."""
    return f"{measurement.name} {amount(measurement.of(figures), measurement.unit.symbol, measurement.unit.digits)}"


def marked_name(pattern: Pattern, model: ModelStamp) -> str:
    """For tables and legends, under which `simulation_footnote` goes."""
    return pattern.name + SIMULATED_MARK if pattern.key in model.simulated_only else pattern.name


def qualified_name(pattern: Pattern, model: ModelStamp) -> str:
    """For where there is no footnote."""
    return f"{pattern.name} ({SIMULATED_ONLY})" if pattern.key in model.simulated_only else pattern.name


def row_name(pattern: Pattern, model: ModelStamp) -> str:
    """In a table, honeycombing stands under the fibrosis that includes it."""
    name = marked_name(pattern, model)
    return f"of which {name.lower()}" if pattern == HONEYCOMBING else name


def ild_name(model: ModelStamp) -> str:
    """For tables, under which `simulation_footnote` goes."""
    return ILD_EXTENT.name + SIMULATED_MARK if ILD_EXTENT.simulated_only(model) else ILD_EXTENT.name


def simulation_footnote(model: ModelStamp) -> str:
    return f"{SIMULATED_MARK} {SIMULATED_ONLY}" if model.simulated_only else ""


def slice_label_text(row: SliceReading, model: ModelStamp) -> str:
    """A slice's label with its share of the slice's lung, or marked as the reader's."""
    pattern = BY_KEY[row.label]
    name = marked_name(pattern, model)
    share = row.share(pattern)
    if row.overridden:
        return f"{name} (reader's label)"
    return name if share is None else f"{name}, {share:.0f} % of this slice's lung"


def other_patterns(row: SliceReading) -> list[Pattern]:
    """What else covers enough of a slice to be named beside its label."""
    others = [BY_KEY[key] for key in row.tags[1:]]
    if FIBROSIS.key in row.tags and (row.honeycombing_percent or 0) >= 100 * LABEL_SHARE:
        others.append(HONEYCOMBING)
    return others


def densitometry_text(figures: PatternFigures) -> str:
    density = figures.densitometry
    method = ["kernel-normalised"]
    if density.air_hu is not None:
        method.append(f"calibrated on air at {density.air_hu:.0f} HU")
    if density.kernel:
        method.append(f"kernel {density.kernel}")
    if density.thickness_mm:
        method.append(f"{density.thickness_mm:.3g} mm slices")
    values = ", ".join(stated(measurement, figures) for measurement in (MEAN_DENSITY, LAA_950, PERC_15))
    text = f"{values} ({', '.join(method)})."
    if UNSMOOTHED_LAA_950.of(figures) is None:
        return text
    return f"{text} {stated(UNSMOOTHED_LAA_950, figures)}."


def reader_changes(reading: Reading) -> list[str]:
    """Everything in the reading that is the reader's and not the model's."""
    changes = []
    if reading.patterns:
        figures = reading.patterns.figures
        if figures.edited:
            changes.append("The pattern map was edited.")
        relabelled: dict[tuple[str, str], list[str]] = {}
        for row in figures.slices:
            if row.overridden:
                relabelled.setdefault((row.label, row.model_label), []).append(f"{row.s_mm:.1f}")
        for (label, model_label), heights in relabelled.items():
            names = BY_KEY[label].name.lower(), BY_KEY[model_label].name.lower() if model_label else "no lung"
            changes.append(f"Slice label at S {', '.join(heights)} mm set to {names[0]} (model: {names[1]}).")
    for point in reading.marked_points:
        said = nodule_overrides(point.findings)
        if point.findings.edited:
            said.append("outline edited")
        if point.findings.status == REJECTED:
            said.append(REJECTED)
        if said:
            changes.append(f"{point.name}: {'; '.join(said)}.")
    return changes


def models_used(reading: Reading) -> list[ModelStamp]:
    stamps = [reading.patterns.figures.model] if reading.patterns else []
    return list(dict.fromkeys(stamps + [nodule.findings.model for nodule in reading.nodules]))
