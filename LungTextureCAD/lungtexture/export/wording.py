"""The words for patterns and slices that the report, the findings text, DICOM and the panel share."""

from collections.abc import Iterable

from lungtexture.export.nodule_wording import nodule_overrides, slice_nodule_text
from lungtexture.export.prose import capitalised, listed
from lungtexture.i18n import _, later, translated
from lungtexture.measurement.table import ILD_EXTENT, LAA_950, MEAN_DENSITY, PERC_15, UNSMOOTHED_LAA_950, Measurement
from lungtexture.models.manifest import ModelStamp
from lungtexture.nodules.result import CLICKED, REJECTED, NoduleFindings
from lungtexture.patterns.classes import (
    BY_KEY,
    CONSOLIDATION,
    EMPHYSEMA,
    FIBROSIS,
    GROUND_GLASS,
    HONEYCOMBING,
    MICRONODULES,
    NORMAL,
    Pattern,
)
from lungtexture.patterns.figures import LABEL_SHARE
from lungtexture.patterns.result import PatternFigures, SliceReading
from lungtexture.reading import Reading

NOT_ASSESSED = later._("not assessed")
SIMULATED_ONLY = later._("checked only on simulation")
SIMULATED_MARK = "*"
PARTIAL = later._("The scan cuts the lungs off, so all volumes are partial.")
ILD_MEANING = later._("ground glass and fibrosis together")
DISCLAIMER = later._(
    "Research software, not a medical device. A radiologist must check every result against the images."
)

_PHRASES = {
    NORMAL: later._("normal"),
    EMPHYSEMA: later._("emphysema"),
    GROUND_GLASS: later._("ground glass"),
    FIBROSIS: later._("fibrosis"),
    HONEYCOMBING: later._("honeycombing"),
    MICRONODULES: later._("micronodules"),
    CONSOLIDATION: later._("consolidation"),
}


def amount(value: float | None, unit: str = "", digits: int = 1) -> str:
    """A figure with its unit, or NOT_ASSESSED."""
    return translated(NOT_ASSESSED) if value is None else f"{value:.{digits}f} {unit}".rstrip()


def stated(measurement: Measurement, figures: PatternFigures) -> str:
    """As in "Perc15 -882 HU"."""
    unit = measurement.unit
    return f"{translated(measurement.name)} {amount(measurement.of(figures), unit.symbol, unit.digits)}"


def phrase(pattern: Pattern) -> str:
    """Its name within a sentence."""
    return translated(_PHRASES[pattern])


def marked_phrase(pattern: Pattern, model: ModelStamp) -> str:
    return phrase(pattern) + SIMULATED_MARK if pattern.key in model.simulated_only else phrase(pattern)


def marked_name(pattern: Pattern, model: ModelStamp) -> str:
    """For tables and legends, under which `simulation_footnote` goes."""
    return capitalised(marked_phrase(pattern, model))


def qualified_name(pattern: Pattern, model: ModelStamp) -> str:
    """For where there is no footnote."""
    name = capitalised(phrase(pattern))
    return f"{name} ({translated(SIMULATED_ONLY)})" if pattern.key in model.simulated_only else name


def row_name(pattern: Pattern, model: ModelStamp) -> str:
    """In a table, honeycombing stands under the fibrosis that includes it."""
    if pattern == HONEYCOMBING:
        return _("of which {pattern}").format(pattern=marked_phrase(pattern, model))
    return marked_name(pattern, model)


def ild_name(model: ModelStamp) -> str:
    """For tables, under which `simulation_footnote` goes."""
    name = translated(ILD_EXTENT.name)
    return name + SIMULATED_MARK if ILD_EXTENT.simulated_only(model) else name


def simulation_footnote(model: ModelStamp) -> str:
    return f"{SIMULATED_MARK} {translated(SIMULATED_ONLY)}" if model.simulated_only else ""


def slice_label_text(row: SliceReading, model: ModelStamp) -> str:
    """A slice's label with its share of the slice's lung, or marked as the reader's.

    It never says "normal", since the label tells nothing of nodules.
    """
    pattern = BY_KEY[row.label]
    name = _("No diffuse pattern") if pattern == NORMAL else marked_name(pattern, model)
    share = row.share(pattern)
    if row.overridden:
        return _("{label} (reader's label)").format(label=name)
    if row.sliver:
        return _("Too little lung to label")
    if share is None or pattern == NORMAL:
        return name
    return _("{label}, {share:.0f} % of this slice's lung").format(label=name, share=share)


def other_patterns(row: SliceReading) -> list[Pattern]:
    """What else covers enough of a slice to be named beside its label."""
    others = [BY_KEY[key] for key in row.tags[1:]]
    if FIBROSIS.key in row.tags and (row.honeycombing_percent or 0) >= 100 * LABEL_SHARE:
        others.append(HONEYCOMBING)
    return others


def slice_lines(row: SliceReading, model: ModelStamp) -> list[str]:
    """The label, and what else is on the slice. `simulation_footnote` goes under a SIMULATED_MARK."""
    lines = [slice_label_text(row, model)]
    if others := [marked_phrase(pattern, model) for pattern in other_patterns(row)]:
        lines.append(_("with {patterns}").format(patterns=listed(others)))
    return lines


def slice_nodule_lines(nodules: Iterable[tuple[str, NoduleFindings]]) -> list[str]:
    """For the findings and the unread proposals that a slice cuts, each given with its name."""
    return [slice_nodule_text(name, nodule) for name, nodule in nodules]


def densitometry_text(figures: PatternFigures) -> str:
    density = figures.densitometry
    method = [_("kernel-normalised")]
    if density.air_hu is not None:
        method.append(_("calibrated on air at {air:.0f} HU").format(air=density.air_hu))
    if density.kernel:
        method.append(_("kernel {kernel}").format(kernel=density.kernel))
    if density.thickness_mm:
        method.append(_("{thickness:.3g} mm slices").format(thickness=density.thickness_mm))
    values = ", ".join(stated(measurement, figures) for measurement in (MEAN_DENSITY, LAA_950, PERC_15))
    text = f"{values} ({', '.join(method)})."
    if UNSMOOTHED_LAA_950.of(figures) is None:
        return text
    return f"{text} {stated(UNSMOOTHED_LAA_950, figures)}."


def reader_changes(reading: Reading) -> list[str]:
    """Everything in the reading that is the reader's and not the model's. A verdict on a proposal changes none."""
    changes = _pattern_changes(reading.patterns.figures) if reading.patterns else []
    for point in reading.marked_points:
        said = nodule_overrides(point.findings)
        if point.findings.edited:
            said.append(_("outline edited"))
        if point.findings.status == REJECTED and point.findings.origin == CLICKED:
            said.append(_("rejected"))
        if said:
            changes.append(f"{point.name}: {'; '.join(said)}.")
    return changes


def models_used(reading: Reading) -> list[ModelStamp]:
    stamps = []
    if reading.patterns:
        figures = reading.patterns.figures
        stamps += [figures.model, *([figures.lobes.model] if figures.lobes else [])]
    stamps += [nodule.findings.model for nodule in reading.nodules]
    stamps += [reading.search.record.model] if reading.search else []
    return list(dict.fromkeys(stamps))


def _pattern_changes(figures: PatternFigures) -> list[str]:
    changes = []
    if figures.edited:
        changes.append(_("The pattern map was edited."))
    if figures.lobes and figures.lobes.edited:
        changes.append(_("The lobes were edited."))
    relabelled: dict[tuple[str, str], list[str]] = {}
    for row in figures.slices:
        if row.overridden:
            relabelled.setdefault((row.label, row.model_label), []).append(f"{row.s_mm:.1f}")
    for (label, model_label), heights in relabelled.items():
        before = phrase(BY_KEY[model_label]) if model_label else _("no lung")
        change = _("Slice label at S {heights} mm set to {label} (model: {before}).")
        changes.append(change.format(heights=", ".join(heights), label=phrase(BY_KEY[label]), before=before))
    return changes
