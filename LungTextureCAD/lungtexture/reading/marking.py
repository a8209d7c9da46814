"""The reader's points, verdicts and matches, from a script or a table, added to a reading."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from lungtexture.errors import LungTextureError
from lungtexture.follow_up.comparison import Comparison
from lungtexture.follow_up.match import Mend
from lungtexture.follow_up.matching import Compared
from lungtexture.follow_up.study import Study
from lungtexture.i18n import _
from lungtexture.nodules.clicks import Click
from lungtexture.nodules.marks import joined
from lungtexture.nodules.result import ACCEPTED, PROPOSED, REJECTED, UNREAD, NoduleResult, Point
from lungtexture.reading.proposals import is_point_on, verdicts
from lungtexture.reading.reading import Reading

Read = Callable[[Point, bool], NoduleResult]
"""Reads the nodule at a point, if told so even where the model sees none."""
Matches = Sequence[tuple[str | None, str | None]]
"""Each is the name of a nodule and that of the prior's. Without the second it is new, and without the first gone."""


def with_clicks(reading: Reading, clicks: Iterable[Click], read: Read, force: bool = False) -> Reading:
    """With these points too. A proposal that is still unread is no point of the reader's."""
    said = [click for click in clicks if click.status != UNREAD]
    nodules = [result_of(click, reading, read, force) for click in said]
    names = [*(point.name for point in reading.marked_points), *(click.name for click in said)]
    return replace(reading, nodules=[*reading.nodules, *nodules], nodule_names=names) if said else reading


def with_judged(reading: Reading, clicks: Iterable[Click], read: Read, overrule: bool = False) -> Reading:
    """With verdicts on proposals. One that contradicts a point of the reading is refused, unless it may `overrule`."""
    for click in clicks:
        if click.status == UNREAD:
            continue
        status = REJECTED if click.status == REJECTED else ACCEPTED
        result = result_of(replace(click, origin=PROPOSED, status=status), reading, read)
        (judge,) = verdicts([result.findings], [nodule.findings for nodule in reading.nodules])
        if judge is None:
            reading = reading.with_nodule(result, click.name)
            continue
        nodule = reading.nodules[judge]
        if not is_point_on(nodule.findings, result.findings):
            continue
        if nodule.findings.status != status and not overrule:
            message = _("{name} is accepted in one table and rejected in the other. Give it the same status in both.")
            raise LungTextureError(message.format(name=reading.marked_points[judge].name))
        overrides = joined([nodule.findings.overrides, click.overrides])
        reading = reading.with_nodule(nodule.with_overrides(overrides).with_status(status), index=judge)
    return reading


def result_of(click: Click, reading: Reading, read: Read, force: bool = False) -> NoduleResult:
    """A proposal that this search has not made again is read at its point, so that no verdict is lost."""
    if click.origin != PROPOSED:
        return click.applied_to(read(click.point, force or click.overrides.forces))
    return click.applied_to(click.among(reading.search.proposals if reading.search else ()) or read(click.point, True))


def with_compared(reading: Reading, compared: Compared) -> Reading:
    for nodule in compared.carried:
        reading = reading.with_nodule(nodule)
    return replace(reading, comparison=compared.comparison)


def mended(reading: Reading, matches: Matches) -> Comparison:
    """Its comparison, with the reader's matches among its mends."""
    comparison = reading.comparison
    if comparison is None:
        raise LungTextureError(_("This reading has not been compared with a prior."))
    mends = comparison.mends
    for name, prior_name in matches:
        new = Mend(
            _id_of(name, reading.study, _("This scan has no nodule {name}. It has: {names}.")),
            _id_of(prior_name, comparison.prior, _("The prior has no nodule {name}. It has: {names}.")),
        )
        mends = (*(mend for mend in mends if not new.replaces(mend)), new)
    return replace(comparison, mends=mends)


def _id_of(name: str | None, study: Study, unknown: str) -> str | None:
    if not name:
        return None
    ids = [nodule.findings.id for own, nodule in study.followed() if own == name]
    if not ids:
        names = ", ".join(own for own, _nodule in study.followed())
        raise LungTextureError(unknown.format(name=name, names=names or _("none")))
    if len(ids) > 1:
        raise LungTextureError(_("Several nodules are named {name}. Give each its own name.").format(name=name))
    return ids[0]
