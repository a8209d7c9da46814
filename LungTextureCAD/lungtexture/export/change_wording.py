"""The words for a comparison that the report, the findings text, DICOM and the panel share."""

from lungtexture.export.prose import joined, sentence, signed
from lungtexture.follow_up.changes import NoduleChange, Size
from lungtexture.i18n import _, translated
from lungtexture.nodules.classes import PART_SOLID
from lungtexture.nodules.course import GONE, STABLE, UNCERTAIN
from lungtexture.scan.scan import Scan

NOTHING = "–"
_NOTICED_MM = 0.5
"""A size that differs by so much may round to another whole millimetre."""


def comparison_heading(prior: Scan, days: int) -> str:
    """As in "Compared with the CT of 2024-01-31, series 3, 182 days earlier."."""
    series = prior.origin.identifiers.series_number if prior.origin.identifiers else ""
    facts = [
        _("the CT of {date}").format(date=prior.date) if prior.date else _("a CT without a date"),
        _("series {series}").format(series=series) if series else "",
        _interval(days),
    ]
    return _("Compared with {prior}.").format(prior=joined(facts, ", "))


def change_headings() -> list[str]:
    """Over `change_cells`."""
    return [_("Nodule"), _("Change"), _("Prior, mm"), _("Now, mm"), _("Volume"), _("Doubling")]


def change_cells(row: NoduleChange) -> list[str]:
    """A size has its solid part in brackets."""
    return [
        change_name(row),
        translated(row.change),
        _size_cell(row.prior_size),
        _size_cell(row.size),
        NOTHING if row.volume_change_percent is None else f"{signed(row.volume_change_percent, 0)} %",
        NOTHING if row.doubling_days is None else _("{days:.0f} days").format(days=row.doubling_days),
    ]


def change_name(row: NoduleChange) -> str:
    return row.name or _("Prior {name}").format(name=row.prior_name).strip()


def change_text(row: NoduleChange) -> str:
    """As in "Growing: from 6.1 to 8.4 mm; volume +160 %, doubling time 210 days."."""
    verdict = _verdict(row)
    facts = joined([*_size_facts(row), _volume_facts(row)], "; ")
    return sentence(f"{verdict}: {facts}" if facts else verdict)


def short_change_text(row: NoduleChange) -> str:
    """For the impression, as in "growing (6.1 mm before, doubling time 210 days)"."""
    if row.change == UNCERTAIN:
        return _("change uncertain")
    facts = []
    before = row.prior_size
    if before and before.diameter_mm is not None and row.change != STABLE:
        facts.append(_("previously {size:.1f} mm").format(size=before.diameter_mm))
        if _has_solid_part(row) and before.solid_diameter_mm is not None:
            facts.append(_solid_part_before(before.solid_diameter_mm))
        facts.append(_doubling(row))
    details = joined(facts, ", ")
    return f"{translated(row.change)} ({details})" if details else translated(row.change)


def _interval(days: int) -> str:
    if days == 0:
        return _("of the same day")
    if abs(days) == 1:
        return _("one day earlier") if days > 0 else _("one day later")
    return (_("{days} days earlier") if days > 0 else _("{days} days later")).format(days=abs(days))


def _verdict(row: NoduleChange) -> str:
    if row.change != row.measured_change:
        return _("{change} in the reader's judgement").format(change=translated(row.change))
    if row.change == UNCERTAIN:
        return _("change uncertain, since {doubt}").format(doubt=translated(row.doubt))
    verdict = _("no longer seen") if row.change == GONE else translated(row.change)
    return _("{change}, as matched by the reader").format(change=verdict) if row.mended else verdict


def _size_facts(row: NoduleChange) -> list[str]:
    now, before = row.size, row.prior_size
    if before is None or before.diameter_mm is None:
        return []
    if now is None or now.diameter_mm is None:
        earlier = _("previously {texture}, {size:.1f} mm")
        return [earlier.format(texture=translated(before.texture), size=before.diameter_mm)]
    facts = [_("from {before:.1f} to {now:.1f} mm").format(before=before.diameter_mm, now=now.diameter_mm)]
    if row.prior_read_mm is not None and abs(row.prior_read_mm - before.diameter_mm) >= _NOTICED_MM:
        facts[0] += " " + _("measured alike (the prior alone read {size:.1f} mm)").format(size=row.prior_read_mm)
    if row.only_retyped:
        retyped = _("typed {texture} in the prior, with no measurable change in its solid part")
        return [*facts, retyped.format(texture=translated(before.texture))]
    if before.texture != now.texture:
        facts.append(_("previously {texture}").format(texture=translated(before.texture)))
    if _has_solid_part(row) and row.solid_growth_mm is not None:
        core = _("solid part from {before:.1f} to {now:.1f} mm")
        facts.append(core.format(before=before.solid_diameter_mm, now=now.solid_diameter_mm))
    return facts


def _volume_facts(row: NoduleChange) -> str:
    if row.volume_change_percent is None:
        return ""
    volume = _("volume {change} %").format(change=signed(row.volume_change_percent, 0))
    if row.measured_change in (STABLE, UNCERTAIN) and row.noise_percent is not None:
        volume += " " + _("(repeat scans differ by up to {noise:.0f} %)").format(noise=row.noise_percent)
    return joined([volume, _doubling(row)], ", ")


def _doubling(row: NoduleChange) -> str:
    return "" if row.doubling_days is None else _("doubling time {days:.0f} days").format(days=row.doubling_days)


def _solid_part_before(size_mm: float) -> str:
    return _("solid part {size:.1f} mm").format(size=size_mm) if size_mm else _("without a solid part")


def _has_solid_part(row: NoduleChange) -> bool:
    return row.solid_grew or any(size and size.texture == PART_SOLID for size in (row.size, row.prior_size))


def _size_cell(size: Size | None) -> str:
    if size is None or size.diameter_mm is None:
        return NOTHING
    if size.texture == PART_SOLID and size.solid_diameter_mm is not None:
        return f"{size.diameter_mm:.1f} ({size.solid_diameter_mm:.1f})"
    return f"{size.diameter_mm:.1f}"
