"""The patterns in the impression and in the findings."""

from lungtexture.anatomy.regions import LEFT, RIGHT, WHOLE
from lungtexture.export import wording
from lungtexture.export.extents import NOTABLE_PERCENT, TRACE_PERCENT, Extent
from lungtexture.export.ild_text import shows_ild
from lungtexture.export.pattern_changes import trend
from lungtexture.export.prose import capitalised, joined, listed, sentence
from lungtexture.export.urgency import Item, Urgency
from lungtexture.i18n import _, translated
from lungtexture.patterns.classes import (
    ABNORMAL,
    BY_KEY,
    CONSOLIDATION,
    EMPHYSEMA,
    FIBROSIS,
    HONEYCOMBING,
    ILD,
    NORMAL,
    TINTED,
    Pattern,
)
from lungtexture.patterns.result import PatternFigures
from lungtexture.reading import Reading
from lungtexture.reading.notes import UIP_CATEGORIES

FOCAL_ML = 5.0
"""So much consolidation, a ball of 2 cm, is in the impression however small a share of the lungs it is."""
PRESSING_PERCENT = 5.0
EXTENSIVE_PERCENT = 20.0
"""They only order the impression, and follow the published limits in `ild_text.py`."""


def pattern_items(reading: Reading) -> list[Item]:
    """For the impression, the larger first."""
    uip = reading.notes.uip
    readers_word = _("The reader's category: {uip}.").format(uip=translated(UIP_CATEGORIES[uip])) if uip else ""
    if reading.patterns is None or not reading.patterns.figures.has_volumes:
        return [Item(Urgency.OPACITY, readers_word), _unmeasured_item(reading)]
    figures = reading.patterns.figures
    items = []
    named: set[Pattern] = set()
    for extent in sorted(_groups(figures), key=lambda each: each.percent, reverse=True):
        if item := _item(extent, reading):
            if readers_word and extent.patterns[0] in ILD:
                item = Item(min(item.urgency, Urgency.OPACITY), f"{item.text} {readers_word}")
                readers_word = ""
            items.append(item)
            named.update(extent.patterns)
    items += _labelled_by_the_reader(figures, [pattern for pattern in ABNORMAL if pattern not in named])
    if readers_word:
        return [Item(Urgency.OPACITY, readers_word), *items]
    return items or [Item(Urgency.NO_PATTERN, _no_pattern(figures))]


def pattern_lines(figures: PatternFigures) -> list[str]:
    """What is there, the larger first."""
    if not figures.has_volumes:
        return [_slice_labels(figures)]
    extents = sorted((Extent((each,), figures) for each in ABNORMAL), key=lambda each: each.percent, reverse=True)
    lines = [_in_full(extent) for extent in extents if extent.notable]
    traces = [extent for extent in extents if TRACE_PERCENT <= extent.percent < NOTABLE_PERCENT]
    if traces:
        line = _("Under {percent:g} % of the lungs: {patterns}.")
        lines.append(line.format(percent=NOTABLE_PERCENT, patterns="; ".join(map(_trace, traces))))
    return lines


def absent_text(figures: PatternFigures) -> str:
    """The patterns that are not there, or were not looked for."""
    extents = [Extent((pattern,), figures) for pattern in TINTED]
    if figures.has_volumes:
        absent = [each.patterns[0] for each in extents if each.assessed and each.percent < TRACE_PERCENT]
        unassessed = [each.phrase for each in extents if not each.assessed]
    else:
        absent = []
        unassessed = [wording.phrase(pattern) for pattern in TINTED if pattern.key not in figures.assessed]
    checked = [wording.phrase(each) for each in absent if each.key not in figures.model.simulated_only]
    simulated = tuple(each for each in absent if each.key in figures.model.simulated_only)
    names = joined([", ".join(checked), Extent(simulated, figures).qualified_phrase], "; ")
    none = _("None, or under {percent:g} %: {patterns}.").format(percent=TRACE_PERCENT, patterns=names)
    unknown = _("Not assessed: {patterns}.").format(patterns=", ".join(unassessed))
    return joined([none if absent else "", unknown if unassessed else ""])


def volume_text(figures: PatternFigures) -> str:
    whole, right, left = (figures.regions[region.key].lung_ml for region in (WHOLE, RIGHT, LEFT))
    text = _("Lung volume {whole:.0f} mL (right {right:.0f} mL, left {left:.0f} mL).")
    return text.format(whole=whole, right=right, left=left)


def _groups(figures: PatternFigures) -> list[Extent]:
    """Ground glass and fibrosis are one finding where both are there, or where only their sum is notable."""
    alone = [Extent((pattern,), figures) for pattern in ABNORMAL]
    if shows_ild(figures) and sum(each.notable for each in alone if each.patterns[0] in ILD) != 1:
        return [Extent(ILD, figures), *(each for each in alone if each.patterns[0] not in ILD)]
    return [each for each in alone if each.assessed]


def _item(extent: Extent, reading: Reading) -> Item | None:
    comparison = reading.comparison
    change = trend(extent, comparison.prior.mapped.figures, reading.region_changes[0]) if comparison else None
    focal = extent.patterns == (CONSOLIDATION,) and extent.ml >= FOCAL_ML
    diffuse = extent.notable or extent.patterns == ILD
    if not (diffuse or focal or (change and (change.increased or change.decreased))):
        return None
    if diffuse:
        text = _("{pattern} in {percent:.1f} % of the lungs, {distribution}")
        text = text.format(pattern=extent.qualified_phrase, percent=extent.percent, distribution=extent.distribution)
    elif focal:
        text = _trace(extent)
    else:
        text = _("{pattern} in under {percent:g} % of the lungs")
        text = text.format(pattern=extent.qualified_phrase, percent=NOTABLE_PERCENT)
    sentences = [sentence(text), sentence(change.text) if change else ""]
    if FIBROSIS in extent.patterns and diffuse:
        sentences.append(_honeycombing(extent.figures))
    return Item(_urgency(extent, increased=bool(change and change.increased)), joined(sentences))


def _labelled_by_the_reader(figures: PatternFigures, patterns: list[Pattern]) -> list[Item]:
    """What the reader has seen on a slice is a finding, however small a share of the lungs it is."""
    labels = [row.label for row in figures.slices if row.overridden]
    text = _("{pattern} on {count} of {total} slices, in the reader's judgement")
    texts = [
        text.format(pattern=wording.phrase(pattern), count=labels.count(pattern.key), total=len(figures.slices))
        for pattern in patterns
        if pattern.key in labels
    ]
    return [Item(Urgency.SLIGHT_PATTERN, sentence(each)) for each in texts]


def _urgency(extent: Extent, increased: bool) -> Urgency:
    if extent.patterns == (EMPHYSEMA,):
        return Urgency.SLIGHT_PATTERN
    if extent.percent >= EXTENSIVE_PERCENT:
        return Urgency.EXTENSIVE_OPACITY
    return Urgency.OPACITY if increased or extent.percent >= PRESSING_PERCENT else Urgency.SLIGHT_PATTERN


def _honeycombing(figures: PatternFigures) -> str:
    extent = Extent((HONEYCOMBING,), figures)
    if not extent.assessed:
        return _("Honeycombing was not assessed.")
    if extent.percent < TRACE_PERCENT:
        return _("No {pattern}.").format(pattern=extent.qualified_phrase)
    return sentence(_("{pattern} in {percent:.1f} %").format(pattern=extent.qualified_phrase, percent=extent.percent))


def _no_pattern(figures: PatternFigures) -> str:
    unassessed = [wording.phrase(pattern) for pattern in ABNORMAL if not Extent((pattern,), figures).assessed]
    text = _("no diffuse lung abnormality in the part scanned") if figures.partial else _("no diffuse lung abnormality")
    if unassessed:
        text += " " + _("(not assessed: {patterns})").format(patterns=", ".join(unassessed))
    return sentence(text)


def _unmeasured_item(reading: Reading) -> Item:
    if reading.patterns is None:
        return Item(Urgency.NO_PATTERN, _("Lung patterns: not assessed."))
    figures = reading.patterns.figures
    labels = [row.label for row in figures.slices if row.label != NORMAL.key]
    if not labels:
        return Item(Urgency.NO_PATTERN, _("No slice is labelled with a diffuse pattern."))
    names = [Extent((pattern,), figures).qualified_phrase for pattern in ABNORMAL if pattern.key in labels]
    text = _("{patterns} on {count} of {total} slices")
    return Item(
        Urgency.SLIGHT_PATTERN,
        sentence(text.format(patterns=listed(names), count=len(labels), total=len(figures.slices))),
    )


def _slice_labels(figures: PatternFigures) -> str:
    """For a model that labels whole slices, and measures no volumes."""
    labels = [row.label for row in figures.slices]
    counts = [
        f"{Extent((pattern,), figures).qualified_phrase} {labels.count(key)}"
        for key, pattern in BY_KEY.items()
        if key in labels
    ]
    line = _("Labels of {total} slices: {counts}. Pattern volumes: not assessed.")
    return line.format(total=len(labels), counts=", ".join(counts))


def _in_full(extent: Extent) -> str:
    line = _("{pattern}: {percent:.1f} % of the lungs ({ml:.0f} mL), {distribution}").format(
        pattern=capitalised(extent.qualified_phrase),
        percent=extent.percent,
        ml=extent.ml,
        distribution=extent.distribution,
    )
    if lobe := extent.worst_lobe:
        most = _("most marked in the {lobe} ({percent:.1f} % of it)")
        line += "; " + most.format(lobe=translated(lobe.phrase), percent=extent.share(lobe.key))
    return joined([sentence(line), sentence(_included_honeycombing(extent))])


def _trace(extent: Extent) -> str:
    lobe = extent.main_lobe
    place = _("mostly in the {lobe}").format(lobe=translated(lobe.phrase)) if lobe else extent.sides
    text = _("{pattern} of {ml:.0f} mL, {place}").format(pattern=extent.qualified_phrase, ml=extent.ml, place=place)
    included = _included_honeycombing(extent)
    return f"{text}; {included}" if included else text


def _included_honeycombing(extent: Extent) -> str:
    """Even a little honeycombing bears on the diagnosis, so within fibrosis it gets its figures."""
    part = Extent((HONEYCOMBING,), extent.figures)
    if extent.patterns != (FIBROSIS,) or part.percent < TRACE_PERCENT:
        return ""
    text = _("this includes {pattern}: {percent:.1f} % ({ml:.0f} mL), {distribution}")
    return text.format(pattern=part.qualified_phrase, percent=part.percent, ml=part.ml, distribution=part.distribution)
