"""cohort.html: a cohort on one page, which needs no other file and no network."""

import base64
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from html import escape
from pathlib import Path
from string import Template

from lungtexture import __version__
from lungtexture.anatomy.regions import WHOLE, Region
from lungtexture.batch.distributions import distribution_figure
from lungtexture.batch.jobs import Row
from lungtexture.export import wording
from lungtexture.export.results import THUMBNAIL
from lungtexture.export.rows import SIMULATED_COLUMN
from lungtexture.export.tables import cell_text
from lungtexture.export.totals import SHARED_REGIONS, region_column
from lungtexture.i18n import _, later, translated
from lungtexture.measurement.table import ILD_EXTENT, LAA_950, LUNG_VOLUME
from lungtexture.patterns.classes import ILD, TINTED, Pattern

_TOTAL_COLOUR = (110, 110, 110)
_REGIONS = (WHOLE, *SHARED_REGIONS)


@dataclass(frozen=True)
class Share:
    """A share of the lungs that has a column and a chart. It is as well checked as the `patterns` that it adds up."""

    key: str
    name: str
    colour: tuple[int, int, int]
    patterns: tuple[Pattern, ...]


_SHARES = (
    Share("abnormal_percent", later._("Abnormal"), _TOTAL_COLOUR, ()),
    Share(ILD_EXTENT.key, ILD_EXTENT.name, _TOTAL_COLOUR, ILD),
    *(Share(f"{pattern.key}_percent", pattern.name, pattern.colour, (pattern,)) for pattern in TINTED),
)


def cohort_page(rows: Sequence[Row], out: Path, unfinished: int = 0) -> str:
    """For the rows of cohort.csv, whose result folders lie in `out`. So many scans are `unfinished`, and have none."""
    done = [row for row in rows if row["status"] == "ok"]
    failed = [row for row in rows if row["status"] != "ok"]
    simulated = {key for row in done for key in str(row.get(SIMULATED_COLUMN) or "").split("|")} - {""}
    names = {share: _marked_name(share, simulated) for share in _SHARES}
    script = _resource("page.js")
    return Template(_resource("page.html")).substitute(
        title=escape(_("Lung CT cohort")),
        counts=escape(_counts(done, len(failed), unfinished)),
        distribution_heading=escape(_("Scans by each pattern's share of the lungs")),
        distributions="\n".join(
            distribution_figure(name, share.colour, _numbers(done, share.key)) for share, name in names.items()
        ),
        table_heading=escape(_("Scans")),
        region_label=escape(_("Shares and volume of")),
        regions="".join(f"<option>{escape(translated(region.name))}</option>" for region in _REGIONS),
        hint=escape(_("Click a heading to sort, and a picture to enlarge it.")),
        headings=_headings(names),
        rows="\n".join(_table_row(row, out) for row in done),
        failures=_failures(failed),
        footnotes="".join(f"<p>{escape(note)}</p>" for note in _footnotes(bool(simulated))),
        style=_resource("page.css"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _resource(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _marked_name(share: Share, simulated: set[str]) -> str:
    is_simulated = any(pattern.key in simulated for pattern in share.patterns)
    return translated(share.name) + (wording.SIMULATED_MARK if is_simulated else "")


def _counts(done: Sequence[Row], failed: int, unfinished: int) -> str:
    patients = {row.get("patient_key") for row in done} - {None}
    counts = {
        _("Scans read: {count}."): len(done),
        _("Patients with an ID: {count}."): len(patients),
        _("Scans with an unread proposal: {count}."): sum(bool(row.get("unread_proposals")) for row in done),
        _("Failed: {count}."): failed,
        _("Not finished, so run the batch again: {count}."): unfinished,
    }
    return " ".join(sentence.format(count=count) for sentence, count in counts.items() if count)


def _numbers(rows: Sequence[Row], key: str) -> list[float]:
    return [value for row in rows if isinstance(value := row.get(key), int | float)]


def _headings(names: dict[Share, str]) -> str:
    texts = [_("Scan"), _("Patient"), _("Date")]
    numbers = [
        *(f"{name}, %" for name in names.values()),
        f"{translated(LUNG_VOLUME.name)}, {LUNG_VOLUME.unit.symbol}",
        _("LAA-950 of both lungs, %"),
        *(_("Proposals"), _("Largest proposal, mm"), _("Slice interval, mm")),
    ]
    kinds = [*((text, "text") for text in texts), *((text, "number") for text in numbers), (_("Quality"), "text")]
    cells = (f'<th class="{kind}"><button><span>{escape(text)}</span></button></th>' for text, kind in kinds)
    picture = escape(_("Coronal"))
    return f'<th class="text">{picture}</th>{"".join(cells)}'


def _table_row(row: Row, out: Path) -> str:
    remarks = (row.get(key) for key in ("notes", "search_limits", "kept"))
    cells = [
        f"<td>{_thumbnail(out / str(row['output']) / THUMBNAIL)}</td>",
        _text_cell(row["input"], row.get("series"), row["output"]),
        _text_cell(row.get("patient_key")),
        _text_cell(row.get("date")),
        *(_regional_cell(row, share.key, 1) for share in _SHARES),
        _regional_cell(row, LUNG_VOLUME.key, LUNG_VOLUME.unit.digits),
        _number_cell(row.get(LAA_950.key), LAA_950.unit.digits),
        _proposals_cell(row),
        _number_cell(row.get("largest_proposal_mm"), 1, translated(cell_text(row.get("largest_proposal_texture")))),
        _number_cell(row.get("slice_interval_mm"), 2),
        _text_cell(row.get("quality"), *remarks),
    ]
    return f"<tr>{''.join(cells)}</tr>"


def _thumbnail(path: Path) -> str:
    with suppress(OSError):  # A folder that an earlier release wrote, and a reader has worked on, has none.
        content = base64.b64encode(path.read_bytes()).decode()
        description = escape(_("The lungs from the front"))
        return f'<img tabindex="0" alt="{description}" src="data:image/jpeg;base64,{content}">'
    return ""


def _text_cell(text: object, *details: object) -> str:
    small = "".join(f"<small>{escape(str(detail))}</small>" for detail in details if detail)
    return f'<td class="text">{escape(str(text or ""))}{small}</td>'


def _number_cell(value: object, digits: int, detail: str = "") -> str:
    small = f"<small>{escape(detail)}</small>" if detail else ""
    return f'<td class="number">{_shown(value, digits)}{small}</td>'


def _proposals_cell(row: Row) -> str:
    if row.get("proposals") is None:
        return _number_cell(None, 0, _("not searched"))
    unread = row.get("unread_proposals")
    return _number_cell(row["proposals"], 0, _("{count} unread").format(count=unread) if unread else "")


def _regional_cell(row: Row, key: str, digits: int) -> str:
    """It holds the figure of each region, of which the page shows one."""
    figures = [_shown(row.get(_column(region, key)), digits) for region in _REGIONS]
    return f'<td class="number" data-regions="{"|".join(figures)}">{figures[0]}</td>'


def _column(region: Region, key: str) -> str:
    return key if region == WHOLE else region_column(region, key)


def _shown(value: object, digits: int) -> str:
    return f"{value:.{digits}f}" if isinstance(value, int | float) else escape(translated(str(value or "")))


def _failures(rows: Sequence[Row]) -> str:
    if not rows:
        return ""
    cells = (_text_cell(row["input"], row.get("series")) + _text_cell(row.get("error")) for row in rows)
    body = "".join(f"<tr>{pair}</tr>" for pair in cells)
    heading = escape(_("Failed"))
    return f'<h2>{heading}</h2><table id="failures">{body}</table>'


def _footnotes(has_simulated: bool) -> list[str]:
    notes = [f"{wording.SIMULATED_MARK} {translated(wording.SIMULATED_ONLY)}"] if has_simulated else []
    return [
        *notes,
        _("ILD extent is ground glass and fibrosis together. Honeycombing is a part of fibrosis."),
        _("A proposal is no finding until it is accepted, and a scan without one may still have a nodule."),
        f"LungTextureCAD {__version__}. {translated(wording.DISCLAIMER)}",
    ]
