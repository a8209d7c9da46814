"""The change in the patterns since the prior scan, in words."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from lungtexture.anatomy.regions import LEFT, RIGHT
from lungtexture.export.extents import Extent
from lungtexture.export.prose import capitalised, joined, sentence, signed
from lungtexture.follow_up.patterns import SHARE_NOISE_POINTS, RegionChange, is_beyond
from lungtexture.follow_up.technique import BREATH_PERCENT
from lungtexture.i18n import _, later, translated
from lungtexture.patterns.classes import EMPHYSEMA, FIBROSIS, HONEYCOMBING, TINTED, Pattern
from lungtexture.patterns.result import PatternFigures

_DOUBLED = 2
_BY_TECHNIQUE = later._("a difference that the breath or the technique may explain")


@dataclass(frozen=True)
class Trend:
    """Neither is true where no share has changed by more than repeat scans differ."""

    text: str
    increased: bool = False
    decreased: bool = False


def trend(extent: Extent, prior: PatternFigures, whole: RegionChange) -> Trend | None:
    """For the impression. None unless both scans were assessed for it.

    It also tells of the parts, since ground glass that turns into fibrosis leaves their sum as it was.
    """
    before = replace(extent, figures=prior)
    if not (extent.assessed and before.assessed):
        return None
    parts = [*extent.patterns] if len(extent.patterns) > 1 else []
    parts += [HONEYCOMBING] if FIBROSIS in extent.patterns else []
    pairs = [pair for pair in _pairs(parts, extent.figures, prior) if _sign(*pair, whole)]
    signs = {_sign(extent, before, whole), *(_sign(*pair, whole) for pair in pairs)}
    if signs == {0}:
        return Trend(_within_noise(extent, before, whole))
    own = {
        1: _("increased from {before:.1f} %"),
        0: _("no measurable change in extent"),
        -1: _("decreased from {before:.1f} %"),
    }
    text = own[_sign(extent, before, whole)].format(before=before.percent)
    if pairs:
        part = _("{pattern} from {before:.1f} to {now:.1f} %")
        details = [part.format(pattern=now.phrase, before=then.percent, now=now.percent) for now, then in pairs]
        text += f" ({', '.join(details)})"
    breath = whole.lung_change_percent
    if abs(breath) >= BREATH_PERCENT:
        text += ", " + _("while the lung volume has changed by {change} %").format(change=signed(breath, 0))
    return Trend(text, 1 in signs, -1 in signs)


def has_changed(whole: RegionChange) -> bool:
    return any(map(whole.has_changed, TINTED))


def pattern_change_lines(figures: PatternFigures, prior: PatternFigures, whole: RegionChange) -> list[str]:
    """Those that changed, the largest change first, then those that did not, and the lungs' volume."""
    pairs = _pairs(TINTED, figures, prior)
    pairs.sort(key=lambda pair: abs(pair[0].percent - pair[1].percent), reverse=True)
    lines = [
        _changed(now, before, whole)
        for now, before in pairs
        if is_beyond(now.percent - before.percent) or _differs_alike(now, whole)
    ]
    if pairs:
        if lines:
            rest = _("No other pattern has changed by more than {points:g} points, which repeat scans also show.")
        else:
            rest = _("No pattern has changed by more than {points:g} points, which repeat scans also show.")
        lines.append(rest.format(points=SHARE_NOISE_POINTS))
    volume = _("Lung volume from {before:.0f} to {now:.0f} mL ({change} %).").format(
        before=whole.prior.lung_ml, now=whole.current.lung_ml, change=signed(whole.lung_change_percent, 0)
    )
    return [*lines, volume]


def share_change_cell(points: float, ml: float) -> str:
    """For a table: percentage points, and millilitres in brackets."""
    return f"{signed(points, 1)} ({signed(ml, 0)})"


def lung_change_cell(change: RegionChange) -> str:
    """For a table: per cent, and millilitres in brackets."""
    return f"{signed(change.lung_change_percent, 0)} % ({signed(change.lung_change_ml, 0)})"


def _within_noise(now: Extent, before: Extent, whole: RegionChange) -> str:
    """The noise is that of a share of both lungs, within which a small patch can come or double."""
    previously = _("previously {before:.1f} %").format(before=before.percent)
    if _differs_alike(now, whole):
        return joined([previously, _alike(now, whole)], "; ")
    if _may_be_technique(now, whole):
        return joined([previously, translated(_BY_TECHNIQUE)], ", ")
    if not now.notable:
        return _("previously {ml:.0f} mL").format(ml=before.ml)
    if max(now.percent, before.percent) >= _DOUBLED * min(now.percent, before.percent):
        return _("previously {before:.1f} %, a difference that repeat scans can also show").format(
            before=before.percent
        )
    return _("no measurable change from {before:.1f} %").format(before=before.percent)


def _pairs(patterns: Iterable[Pattern], figures: PatternFigures, prior: PatternFigures) -> list[tuple[Extent, Extent]]:
    """Now and before, for those that were assessed in both scans."""
    pairs = [(Extent((pattern,), figures), Extent((pattern,), prior)) for pattern in patterns]
    return [(now, before) for now, before in pairs if now.assessed and before.assessed]


def _changed(now: Extent, before: Extent, whole: RegionChange) -> str:
    text = _("{pattern}: from {before:.1f} to {now:.1f} % ({points} points, {ml} mL)").format(
        pattern=capitalised(now.qualified_phrase),
        before=before.percent,
        now=now.percent,
        points=signed(now.percent - before.percent, 1),
        ml=signed(now.ml - before.ml, 0),
    )
    if _sign(now, before, whole):
        text = joined([text, _most_changed(now, before, whole)], ", ")
    elif _may_be_technique(now, whole):
        text = joined([text, translated(_BY_TECHNIQUE)], ", ")
    return sentence(joined([text, _alike(now, whole)], "; "))


def _most_changed(now: Extent, before: Extent, whole: RegionChange) -> str:
    regions = [lobe for lobe in now.lobes if lobe in before.lobes] or [RIGHT, LEFT]
    points = {region: now.share(region.key) - before.share(region.key) for region in regions}
    most = max(regions, key=lambda region: _sign(now, before, whole) * points[region])
    place = _("most in the {region} ({points} points)")
    return place.format(region=translated(most.phrase), points=signed(points[most], 1))


def _alike(now: Extent, whole: RegionChange) -> str:
    if now.patterns != (EMPHYSEMA,) or whole.alike_points is None:
        return ""
    return _("{points} points with the prior read at today's breath").format(points=signed(whole.alike_points, 1))


def _differs_alike(now: Extent, whole: RegionChange) -> bool:
    """A shallower breath can hide more emphysema."""
    return now.patterns == (EMPHYSEMA,) and whole.differs_alike


def _sign(now: Extent, before: Extent, whole: RegionChange) -> int:
    points = now.percent - before.percent
    if not is_beyond(points) or _may_be_technique(now, whole):
        return 0
    return 1 if points > 0 else -1


def _may_be_technique(now: Extent, whole: RegionChange) -> bool:
    return all(map(whole.may_be_technique, now.patterns))
