"""The report: one HTML file, in the subset that Qt's rich text can also print."""

import base64
import io
from collections.abc import Callable, Iterable
from datetime import datetime
from html import escape
from operator import attrgetter, methodcaller
from pathlib import Path

from PIL import Image

from lungtexture import __version__
from lungtexture.anatomy.regions import REGIONS
from lungtexture.export import nodule_wording, wording
from lungtexture.export.cautions import quality_and_cautions
from lungtexture.export.findings import location_text, pattern_sentences
from lungtexture.export.folders import staged
from lungtexture.export.pictures import AXIAL, CORONAL, Chest, key_slices, share_chart
from lungtexture.measurement.table import ILD_EXTENT
from lungtexture.nodules.classes import TEXTURES
from lungtexture.nodules.planes import middle_planes
from lungtexture.patterns.classes import LISTED
from lungtexture.patterns.result import PatternFigures, RegionVolumes
from lungtexture.reading import MarkedPoint, Reading
from lungtexture.scan.scan import Scan

# In CSS pixels. The page fits both A4 and Letter, and pictures have twice as many pixels for print.
_PAGE, _OVERVIEW, _NODULE_TILE = 660, (360, 280), 84
_SMALL_SLICES, _LARGE_SLICES = (3, 3, (214, 160)), (4, 2, (324, 260))  # How many, how many in a row, and how large.
_SHARPNESS = 2
_STYLE = """
@page { margin: 12mm; }
@media screen { body { margin: 24px auto; } }
body { font-family: Helvetica, Arial, sans-serif; font-size: 12px; color: #1c1c1c; background: white; max-width: 660px;
       print-color-adjust: exact; -webkit-print-color-adjust: exact; }
h1 { font-size: 20px; margin: 0; }
h2 { font-size: 14px; color: #1f4e79; margin-top: 10px; margin-bottom: 3px; break-after: avoid; }
p { margin-top: 0; margin-bottom: 2px; }
td, th { font-size: 12px; }
tr { break-inside: avoid; }
.small { font-size: 11px; color: #555555; }
.caution { color: #9a3b00; }
"""
_LIMITS = (
    "Patterns describe appearance, not diagnosis. Only marked nodules are read: the software does not search for them, "
    "and compares no prior scan."
)


def write_report(reading: Reading, path: str | Path) -> None:
    """Write the report as one HTML file at `path`, unless a file of somebody else's lies there."""
    with staged(Path(path).parent) as stage:
        (stage / Path(path).name).write_text(report_html(reading), encoding="utf-8")


def report_html(reading: Reading) -> str:
    """Self-contained: the pictures are inside, and nothing is fetched."""
    quality, *cautions = quality_and_cautions(reading)
    parts = [
        "<h1>Chest CT: lung patterns and nodules</h1>",
        _paragraph(_subject(reading.scan)),
        _paragraph(f"{wording.DISCLAIMER} Made on {datetime.now():%Y-%m-%d at %H:%M}.", "small"),
        _paragraph(quality, "caution" if reading.quality.remarks else ""),
        *(_paragraph(caution, "caution") for caution in cautions),
        "<h2>Findings</h2>",
        *map(_paragraph, pattern_sentences(reading)),
        _nodule_headline(reading),
    ]
    if result := reading.patterns:
        chest = Chest.of(reading.scan, result)
        figures = result.figures
        parts += [_pattern_table(figures), _overview(chest, figures, reading)]
        parts.append(_key_slices(chest, figures, small=bool(reading.found_nodules)))
    parts += [_nodules(reading), _section("Changed by the reader", wording.reader_changes(reading)), _models(reading)]
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"><title>Chest CT report</title>'
        f"<style>{_STYLE}</style></head>\n<body>\n" + "\n".join(parts) + "\n</body></html>\n"
    )


def _subject(scan: Scan) -> str:
    """Enough to tell whose scan this is, without a name or a birth date."""
    facts = [scan.origin.title]
    if identifiers := scan.origin.identifiers:
        known = {
            "Patient ID": identifiers.patient_id,
            "accession": identifiers.accession_number,
            "study date": scan.date or identifiers.study_date,
            "series": identifiers.series_number,
        }
        facts += [f"{name} {value}" for name, value in known.items() if value]
    return " · ".join(filter(None, facts))


def _nodule_headline(reading: Reading) -> str:
    listed = [
        f"{nodule_wording.kind_text(point.findings)}, {nodule_wording.diameter_text(point.findings)}"
        for point in reading.found_nodules
    ]
    turned_down = any(point.findings.turned_down for point in reading.marked_points)
    parts = [
        _paragraph(f"Marked: {'; '.join(listed)}." if listed else ""),
        _paragraph(" ".join(nodule_wording.other_points(reading)), "caution" if turned_down else ""),
        _paragraph(" ".join(nodule_wording.scan_sentences(reading))),
    ]
    if overall := reading.overall_suggestion:
        guideline = nodule_wording.guideline_text(reading.guideline)
        parts.append(f"<p>{escape(guideline)}: <b>{escape(overall.text)}</b>.</p>")
    return "".join(parts)


def _pattern_table(figures: PatternFigures) -> str:
    whole = figures.regions["whole"]
    regions = [figures.regions[region.key] for region in REGIONS]
    headings = ["Volume", *(region.name for region in REGIONS)]
    head = "".join(f'<th align="right" valign="bottom">{name.replace(" ", "<br>")}</th>' for name in headings)
    lines = [f'<tr bgcolor="#dfe8f1"><th></th><th align="left" valign="bottom" width="100">Pattern</th>{head}</tr>']
    for number, pattern in enumerate(LISTED):
        swatch = f'<td width="8" bgcolor="#{bytes(pattern.colour).hex()}"></td>'
        name = f"<td>{wording.row_name(pattern, figures.model)}</td>"
        cells = _amounts(whole.volume(pattern), regions, methodcaller("share", pattern))
        lines.append(f'<tr bgcolor="{"#f4f6f8" if number % 2 else "white"}">{swatch}{name}{cells}</tr>')
    cells = _amounts(whole.ild_ml, regions, attrgetter("ild_percent"))
    lines.append(f'<tr bgcolor="#dfe8f1"><td></td><td><nobr>{wording.ild_name(figures.model)}</nobr></td>{cells}</tr>')
    volumes = _figures(["", *(wording.amount(region.lung_ml, digits=0) for region in regions)])
    lines.append(f'<tr bgcolor="#dfe8f1"><td></td><td>Lung, mL</td>{volumes}</tr>')
    note = f"Each column gives shares of that region. {ILD_EXTENT.name} is {wording.ILD_MEANING}."
    note += f" {wording.simulation_footnote(figures.model)}"
    return f"<h2>Patterns by region</h2>{_table(lines, padding=2)}{_paragraph(note, 'small')}"


def _amounts(ml: float | None, regions: list[RegionVolumes], share_of: Callable[[RegionVolumes], float | None]) -> str:
    """A table row's cells: the volume, and the share of each region."""
    if ml is None:
        return f'<td colspan="{len(regions) + 1}" align="center"><i>{wording.NOT_ASSESSED}</i></td>'
    shares = [wording.amount(share_of(region), "%") if region.lung_ml else "–" for region in regions]
    return _figures([wording.amount(ml, "mL", 0), *shares])


def _overview(chest: Chest, figures: PatternFigures, reading: Reading) -> str:
    if len(figures.slices) < 2:
        return ""
    coronal = chest.picture(CORONAL, chest.telling_index(CORONAL), _fitting(chest, CORONAL, _OVERVIEW))
    chest.mark_nodules(coronal, reading.found_nodules)
    chart = share_chart(chest, figures, ((_PAGE - 4) * _SHARPNESS - coronal.width, coronal.height), foot=30)
    note = "The strip gives each slice's label (grey is normal), and the bars each pattern's share of its lung."
    if reading.found_nodules:
        note += " Rings show the nodules from the front, at any depth."
    row = f'<tr><td valign="top">{_image(coronal, "Coronal overview")}</td><td>{_image(chart, "Chart")}</td></tr>'
    return f"<h2>From apex to base</h2>{_table([row])}{_paragraph(note, 'small')}"


def _key_slices(chest: Chest, figures: PatternFigures, small: bool) -> str:
    """They open the second page: in one row above nodules, or else larger."""
    count, across, box = _SMALL_SLICES if small else _LARGE_SLICES
    cells = []
    for row in key_slices(figures, count):
        picture = chest.picture(AXIAL, round(chest.level(row.s_mm)), _fitting(chest, AXIAL, box))
        caption = f"S {row.s_mm:.0f} mm: {wording.slice_label_text(row, figures.model).lower()}"
        if others := [wording.marked_name(pattern, figures.model) for pattern in wording.other_patterns(row)]:
            caption += f", with {', '.join(others).lower()}"
        content = _image(picture, caption) + _paragraph(caption, "small")
        cells.append(f'<td width="{100 // across}%" valign="top">{content}</td>')
    rows = [f"<tr>{''.join(cells[start : start + across])}</tr>" for start in range(0, len(cells), across)]
    heading = '<h2 style="page-break-before: always">' if len(figures.slices) > 1 else "<h2>"
    return f"{heading}Key slices</h2>{_table(rows)}{_paragraph(wording.simulation_footnote(figures.model), 'small')}"


def _nodules(reading: Reading) -> str:
    empty = [point.name for point in reading.marked_points if point.findings.turned_down]
    if not (empty or reading.found_nodules):
        return ""
    notes = []
    if reading.found_nodules:
        notes.append("Axial, coronal and sagittal planes, with the outline in yellow and a solid part in blue.")
    if empty:
        notes.append(f"No nodule was found at {', '.join(empty)} by the model.")
    rows = [_nodule(reading, point) for point in reading.found_nodules]
    return f"<h2>Nodules</h2>{_paragraph(' '.join(notes), 'small')}{_table(rows, padding=2)}"


def _nodule(reading: Reading, point: MarkedPoint) -> str:
    nodule = point.findings
    planes = middle_planes(reading.scan, nodule.centre, point.result.mask)
    side = _NODULE_TILE * _SHARPNESS
    tiles = [_image(Image.fromarray(plane).resize((side, side)), name) for name, plane in planes.items()]
    chances = [wording.NOT_ASSESSED if p is None else f"{p:.0%}" for p in nodule.assessed_probabilities]
    odds = ", ".join(f"{texture.name} {chance}" for texture, chance in zip(TEXTURES, chances, strict=True))
    density = f"; mean {nodule.sizes.mean_hu:.0f} HU" if nodule.sizes else ""
    kind = nodule_wording.kind_text(nodule)
    text = [
        f"<p><b>{escape(point.name)}: {kind}</b>, {escape(nodule_wording.size_text(nodule))}</p>",
        _paragraph(f"{location_text(point)}{density}. Probabilities: {odds}.", "small"),
        _paragraph(point.suggestion.text if point.suggestion else ""),
        _paragraph(point.brock.text if point.brock else ""),
        _paragraph("; ".join(nodule.remarks), "caution"),
    ]
    cells = "".join(f'<td width="{_NODULE_TILE}" valign="top">{tile}</td>' for tile in tiles)
    return f'<tr>{cells}<td valign="top" style="padding-left: 8px">{"".join(text)}</td></tr>'


def _models(reading: Reading) -> str:
    models = [f"{m.name} {m.version} ({m.sha256[:12]}). {m.terms}" for m in wording.models_used(reading)]
    return _section("Models and limits", [*models, f"LungTextureCAD {__version__}. {_LIMITS}"], "small")


def _fitting(chest: Chest, plane: int, box: tuple[int, int]) -> float:
    return _SHARPNESS * min(pixels / mm for pixels, mm in zip(box, chest.extent_mm(plane), strict=True))


def _section(title: str, lines: list[str], style: str = "") -> str:
    return f"<h2>{title}</h2>" + "".join(_paragraph(line, style) for line in lines) if lines else ""


def _paragraph(text: str, style: str = "") -> str:
    return f'<p class="{style}">{escape(text)}</p>' if text else ""


def _figures(texts: Iterable[str]) -> str:
    return "".join(f'<td align="right"><nobr>{text}</nobr></td>' for text in texts)


def _table(rows: Iterable[str], padding: int = 0) -> str:
    return f'<table width="100%" cellspacing="0" cellpadding="{padding}">{"".join(rows)}</table>'


def _image(image: Image.Image, description: str) -> str:
    content = io.BytesIO()
    image.save(content, "png")
    return (
        f'<img alt="{escape(description)}" width="{image.width // _SHARPNESS}" height="{image.height // _SHARPNESS}" '
        f'src="data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}">'
    )
