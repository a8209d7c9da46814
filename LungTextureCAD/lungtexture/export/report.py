"""The report: the findings text with tables and pictures, as one HTML file."""

import textwrap
from datetime import datetime
from html import escape
from pathlib import Path

from lungtexture import __version__
from lungtexture.export import markup, nodule_wording, report_pictures, report_tables, wording
from lungtexture.export.change_pictures import SCALE_BAR_MM
from lungtexture.export.extents import shows_disease
from lungtexture.export.findings import Findings, Section
from lungtexture.export.folders import staged
from lungtexture.export.ild_text import shows_ild
from lungtexture.export.nodule_list import ListedNodule
from lungtexture.export.pages import RUNNING_HEAD
from lungtexture.export.pattern_changes import has_changed
from lungtexture.export.pictures import Chest
from lungtexture.export.prose import joined
from lungtexture.i18n import _, translated
from lungtexture.reading import Reading
from lungtexture.scan.scan import Scan

_LONGEST_PARAGRAPH = 3000
"""In letters. A longer one, such as a pasted comment, is divided so that it fits a page."""


def write_report(reading: Reading, path: str | Path) -> None:
    """Write the report as one HTML file at `path`, unless a file of somebody else's lies there."""
    with staged(Path(path).parent) as stage:
        (stage / Path(path).name).write_text(report_html(reading), encoding="utf-8")


def report_html(reading: Reading) -> str:
    """Self-contained: the pictures are inside, and nothing is fetched."""
    findings = Findings.of(reading)
    centres = [nodule.point.findings.centre for nodule in findings.nodules.found]
    chest = Chest.of(reading.scan, reading.patterns, [*centres, *report_pictures.readers_points(reading)])
    pieces = [
        _masthead(reading.scan),
        *markup.headed(findings.impression.title, _impression(findings)),
        *_text(findings.comment),
        *_text(findings.technique),
        *markup.headed(findings.nodule_notes.title, _nodules(reading, findings)),
        *_patterns(reading, findings, chest),
        *_pattern_changes(reading, findings, chest),
        *_key_images(reading, findings, chest),
        *_text(findings.measurements),
        *_text(findings.reader_changes),
        _closing(reading, findings),
    ]
    return markup.document(_("Chest CT report"), pieces)


def _masthead(scan: Scan) -> str:
    title = _("Chest CT: lung patterns and nodules")
    return f"<h1>{escape(title)}</h1><p>{RUNNING_HEAD}{escape(_subject(scan))}{RUNNING_HEAD}</p>"


def _subject(scan: Scan) -> str:
    """Enough to tell whose scan this is, without a name or a birth date."""
    facts = [scan.origin.title]
    if identifiers := scan.origin.identifiers:
        known = {
            _("Patient ID {value}"): identifiers.patient_id,
            _("accession {value}"): identifiers.accession_number,
            _("study date {value}"): scan.date or identifiers.study_date,
            _("series {value}"): identifiers.series_number,
        }
        facts += [fact.format(value=value) for fact, value in known.items() if value]
    return joined(facts, " · ")


def _impression(findings: Findings) -> list[str]:
    pieces = []
    for number, line in enumerate(findings.impression.lines, 1):
        cells = f'<td class="impression" width="30" valign="top"><nobr><b>{number}.</b></nobr></td>'
        cells += f'<td class="impression">{escape(line)}</td>'
        pieces.append(markup.table([f'<tr bgcolor="{markup.TINT}">{cells}</tr>'], padding=3))
    return pieces


def _nodules(reading: Reading, findings: Findings) -> list[str]:
    comparison = reading.comparison
    pieces = []
    for nodule, line in zip(findings.nodules.found, findings.found_lines, strict=True):
        text = markup.paragraph(line) + markup.paragraph(_models_view(nodule), "small")
        if comparison and nodule.change:
            pieces.append(report_pictures.change_piece(reading, comparison, nodule.change, text))
        else:
            pieces.append(report_pictures.nodule_piece(reading, nodule.point, text))
    if comparison:
        for row, line in zip(findings.nodules.of_prior, findings.prior_lines, strict=True):
            pieces.append(report_pictures.change_piece(reading, comparison, row, markup.paragraph(line)))
        note = _("Axial planes through the matching places, at one scale. The bar is {length} mm.")
    else:
        note = _("Axial, coronal and sagittal planes, with the outline in yellow and a solid part in blue.")
    if pieces:
        pieces[-1] += markup.paragraph(note.format(length=SCALE_BAR_MM), "small")
    return [*pieces, *map(markup.paragraph, findings.nodule_notes.lines)]


def _models_view(nodule: ListedNodule) -> str:
    findings = nodule.point.findings
    density = _("Mean density {density:.0f} HU.").format(density=findings.sizes.mean_hu) if findings.sizes else ""
    chances = _("The model's probabilities: {chances}.").format(chances=nodule_wording.probabilities_text(findings))
    return joined([density, chances])


def _patterns(reading: Reading, findings: Findings, chest: Chest) -> list[str]:
    pieces = _paragraphs(findings.patterns)
    if reading.patterns and (shows_disease(figures := reading.patterns.figures) or shows_ild(figures)):
        pieces.append(markup.space() + report_tables.pattern_table(figures))
        if overview := report_pictures.overview(reading, chest, figures):
            pieces.append(markup.space() + overview + report_tables.legend(figures))
    return markup.headed(findings.patterns.title, pieces)


def _pattern_changes(reading: Reading, findings: Findings, chest: Chest) -> list[str]:
    if reading.comparison is None or reading.patterns is None:
        return []
    scans = reading.patterns.figures, reading.comparison.prior.mapped.figures
    pieces = ["".join(_paragraphs(findings.pattern_changes))]
    if any(map(shows_disease, scans)):
        pieces[0] += markup.space() + report_tables.change_table(reading.region_changes, *scans)
    if has_changed(reading.region_changes[0]):
        pictures = report_pictures.pattern_change_piece(reading, reading.comparison, chest)
        pieces.append(markup.space() + pictures + report_tables.legend(reading.patterns.figures))
    return markup.headed(findings.pattern_changes.title, pieces)


def _key_images(reading: Reading, findings: Findings, chest: Chest) -> list[str]:
    pieces = report_pictures.key_images(reading, chest, findings.nodules.found)
    if pieces and reading.patterns:
        pieces[-1] += report_tables.legend(reading.patterns.figures)
    return markup.headed(_("Key images"), pieces)


def _closing(reading: Reading, findings: Findings) -> str:
    models = [f"{each.name} {each.version} ({each.sha256[:12]}): {each.terms}" for each in wording.models_used(reading)]
    made = _("Made by LungTextureCAD {version} on {time:%Y-%m-%d %H:%M}.").format(
        version=__version__, time=datetime.now()
    )
    limits = [translated(wording.DISCLAIMER), _("Patterns describe appearance, not diagnosis."), made]
    signature = f"<p><b>{escape(findings.signature)}</b></p>" if findings.signature else ""
    small_print = [joined(limits), _("Models: {models}").format(models=joined(models)) if models else ""]
    return markup.space() + signature + "".join(markup.paragraph(line, "small") for line in small_print)


def _text(section: Section) -> list[str]:
    return markup.headed(section.title, _paragraphs(section))


def _paragraphs(section: Section) -> list[str]:
    return [markup.paragraph(part) for line in section.lines for part in textwrap.wrap(line, _LONGEST_PARAGRAPH)]
