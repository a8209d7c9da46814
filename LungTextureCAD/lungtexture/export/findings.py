"""The findings text: the impression first, then what it rests on. The report has the same words."""

from dataclasses import dataclass, replace

from lungtexture.export import change_wording, nodule_text, nodule_wording, wording
from lungtexture.export.cautions import quality_and_cautions
from lungtexture.export.extents import TRACE_PERCENT, Extent
from lungtexture.export.ild_text import ild_lines, ild_sentence, shows_ild
from lungtexture.export.nodule_list import NoduleList
from lungtexture.export.pattern_changes import pattern_change_lines
from lungtexture.export.pattern_text import absent_text, pattern_items, pattern_lines, volume_text
from lungtexture.export.prose import joined
from lungtexture.export.urgency import Item, Urgency
from lungtexture.follow_up.checks import doubt_sentences, doubts_about
from lungtexture.i18n import _, translated
from lungtexture.patterns.classes import ILD
from lungtexture.reading import Reading


@dataclass(frozen=True)
class Section:
    title: str
    lines: list[str]

    @classmethod
    def of(cls, title: str, *lines: str) -> "Section":
        return cls(title, [line for line in lines if line])


@dataclass(frozen=True)
class Findings:
    """All the words of a reading, in their order. A section may have no line.

    `found_lines` has one for each of `nodules.found`, and `prior_lines` for each of `nodules.of_prior`.
    """

    impression: Section
    comment: Section
    technique: Section
    nodules: NoduleList
    found_lines: list[str]
    prior_lines: list[str]
    nodule_notes: Section
    patterns: Section
    pattern_changes: Section
    measurements: Section
    reader_changes: Section
    signature: str

    @classmethod
    def of(cls, reading: Reading) -> "Findings":
        nodules = NoduleList.of(reading)
        notes = reading.notes
        return cls(
            impression=Section.of(_("Impression"), *_impression(reading, nodules)),
            comment=Section.of(_("Comment"), *notes.comment.splitlines()),
            technique=Section.of(_("Technique"), *_technique(reading)),
            nodules=nodules,
            found_lines=nodule_text.found_lines(reading, nodules),
            prior_lines=[nodule_text.prior_line(reading, row) for row in nodules.of_prior],
            nodule_notes=Section.of(_("Nodules"), *nodule_text.other_lines(reading, nodules), _guideline(reading)),
            patterns=Section.of(_("Lung patterns"), *_patterns(reading)),
            pattern_changes=Section.of(_("Change in the patterns"), *_pattern_changes(reading)),
            measurements=Section.of(_("Other measurements"), *_measurements(reading)),
            reader_changes=Section.of(_("Changed by the reader"), joined(wording.reader_changes(reading))),
            signature=_("Read by {name}").format(name=notes.reader) if notes.reader else "",
        )


def findings_text(reading: Reading) -> str:
    findings = Findings.of(reading)
    numbered = [f"{number}. {line}" for number, line in enumerate(findings.impression.lines, 1)]
    nodules = [*findings.found_lines, *findings.prior_lines, *findings.nodule_notes.lines]
    sections = [
        replace(findings.impression, lines=numbered),
        findings.comment,
        findings.technique,
        replace(findings.nodule_notes, lines=nodules),
        findings.patterns,
        findings.pattern_changes,
        findings.measurements,
        findings.reader_changes,
    ]
    paragraphs = ["\n".join([section.title.upper(), *section.lines]) for section in sections if section.lines]
    closing = joined([findings.signature, f"LungTextureCAD. {translated(wording.DISCLAIMER)}"], "\n")
    return "\n\n".join([*paragraphs, closing]) + "\n"


def _impression(reading: Reading, nodules: NoduleList) -> list[str]:
    """The most pressing first."""
    items = [
        Item(Urgency.DOUBTFUL_COMPARISON, joined(_doubts(reading))),
        *nodule_text.nodule_items(reading, nodules),
        *pattern_items(reading),
    ]
    return [item.text for item in sorted(items, key=lambda item: item.urgency)]


def _doubts(reading: Reading) -> list[str]:
    """Those of a comparison that was made on the reader's word."""
    comparison = reading.comparison
    if comparison is None:
        return []
    return doubt_sentences(doubts_about(reading.scan, comparison.prior.scan, comparison.registration))


def _technique(reading: Reading) -> list[str]:
    lines = [joined(quality_and_cautions(reading))]
    if comparison := reading.comparison:
        doubts = _doubts(reading)
        differences = [caution for caution in comparison.cautions(reading.study) if caution not in doubts]
        lines.append(joined([change_wording.comparison_heading(comparison.prior.scan, comparison.days), *differences]))
    return lines


def _guideline(reading: Reading) -> str:
    if reading.overall_suggestion is None:
        return ""
    return _("Guideline: {guideline}.").format(guideline=nodule_wording.readings_guideline_text(reading))


def _patterns(reading: Reading) -> list[str]:
    if reading.patterns is None:
        return []
    figures = reading.patterns.figures
    return [*pattern_lines(figures), *(ild_lines(figures) if shows_ild(figures) else [])]


def _pattern_changes(reading: Reading) -> list[str]:
    if reading.patterns is None or reading.comparison is None:
        return []
    return pattern_change_lines(
        reading.patterns.figures, reading.comparison.prior.mapped.figures, reading.region_changes[0]
    )


def _measurements(reading: Reading) -> list[str]:
    if reading.patterns is None:
        return []
    figures = reading.patterns.figures
    has_traces = Extent(ILD, figures).percent >= TRACE_PERCENT and not shows_ild(figures)
    slight_ild = ild_sentence(figures) if has_traces else ""
    return [
        joined([absent_text(figures), slight_ild]),
        joined([volume_text(figures), wording.densitometry_text(figures)]),
    ]
