"""The report's tables of patterns: a row for each region, and a column for each pattern that is there."""

from collections.abc import Iterable, Sequence
from html import escape

from lungtexture.anatomy.regions import WHOLE
from lungtexture.export import markup, wording
from lungtexture.export.extents import TRACE_PERCENT, Extent
from lungtexture.export.ild_text import shows_ild
from lungtexture.export.pattern_changes import lung_change_cell, share_change_cell
from lungtexture.export.prose import joined
from lungtexture.follow_up.patterns import RegionChange
from lungtexture.i18n import _, translated
from lungtexture.patterns.classes import ILD, TINTED, Pattern
from lungtexture.patterns.result import PatternFigures


def pattern_table(figures: PatternFigures) -> str:
    extents = _present(figures)
    if not extents:
        return ""
    lobes_second = sorted(figures.divisions, key=lambda division: division.labels is not None)
    sides = figures.divisions[0]
    groups = [(WHOLE, *sides.regions), *(division.regions for division in lobes_second if division is not sides)]
    rows = [_head([_("Lung, mL")], extents)]
    for number, regions in enumerate(groups):
        for region in regions:
            if lung_ml := figures.regions[region.key].lung_ml:
                cells = [f"{lung_ml:.0f}", *(f"{extent.share(region.key):.1f} %" for extent in extents)]
                rows.append(_row(translated(region.name), cells, striped=bool(number % 2)))
    note = _("Each figure is a share of its row's region. Zones are thirds of the lungs' height.")
    return markup.table(rows, padding=1) + _note(note, extents)


def change_table(changes: Sequence[RegionChange], figures: PatternFigures, prior: PatternFigures) -> str:
    extents = _present(figures, prior)
    if not extents:
        return ""
    rows = [_head([_("Lung volume")], extents)]
    for number, change in enumerate(changes):
        key = change.region.key
        cells = [lung_change_cell(change)]
        for now in extents:
            before = Extent(now.patterns, prior)
            points, ml = now.share(key) - before.share(key), now.volume(key) - before.volume(key)
            cells.append(share_change_cell(points, ml))
        rows.append(_row(translated(change.region.name), cells, striped=bool(number % 2)))
    note = _("Changes since the prior scan in percentage points of the row's region, with millilitres in brackets.")
    return markup.table(rows, padding=1) + _note(note, extents)


def legend(figures: PatternFigures) -> str:
    """Of the colours that the overlay may show."""
    model = figures.model
    shown = [each for each in TINTED if not figures.has_volumes or Extent((each,), figures).percent >= TRACE_PERCENT]
    entries = [f"{markup.swatch(each.colour)}{escape(wording.marked_name(each, model))}" for each in shown]
    if any(pattern.key in model.simulated_only for pattern in shown):
        entries.append(escape(wording.simulation_footnote(model)))
    return f'<p class="small">{" &nbsp; ".join(entries)}</p>' if entries else ""


def _present(*scans: PatternFigures) -> list[Extent]:
    """Those of the first scan that were assessed in all, and are in any."""
    kinds: list[tuple[Pattern, ...]] = [(pattern,) for pattern in TINTED]
    if any(map(shows_ild, scans)):
        kinds.append(ILD)
    everywhere = [[Extent(patterns, figures) for figures in scans] for patterns in kinds]
    return [
        extents[0]
        for extents in everywhere
        if all(each.assessed for each in extents) and any(each.percent >= TRACE_PERCENT for each in extents)
    ]


def _head(first: list[str], extents: Iterable[Extent]) -> str:
    headings = [*map(escape, first), *map(_heading, extents)]
    cells = "".join(f'<td align="right" valign="bottom"><b>{heading}</b></td>' for heading in headings)
    return f'<tr bgcolor="{markup.TINT}"><td></td>{cells}</tr>'


def _heading(extent: Extent) -> str:
    if extent.patterns == ILD:
        return escape(wording.ild_name(extent.figures.model))
    return escape(wording.row_name(extent.patterns[0], extent.figures.model))


def _row(name: str, cells: Iterable[str], striped: bool) -> str:
    figures = "".join(f'<td align="right"><nobr>{escape(cell)}</nobr></td>' for cell in cells)
    return f'<tr bgcolor="{markup.STRIPE if striped else "white"}"><td><nobr>{escape(name)}</nobr></td>{figures}</tr>'


def _note(text: str, extents: Sequence[Extent]) -> str:
    model = extents[0].figures.model
    marked = any(pattern.key in model.simulated_only for extent in extents for pattern in extent.patterns)
    return markup.paragraph(joined([text, wording.simulation_footnote(model) if marked else ""]), "small")
