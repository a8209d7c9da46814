"""From two readings to their comparison."""

from collections.abc import Callable

from lungtexture.follow_up.checks import check_comparable, days_between
from lungtexture.follow_up.comparison import Comparison
from lungtexture.follow_up.looking import Read
from lungtexture.follow_up.matching import Compared, match_nodules
from lungtexture.follow_up.registering import register
from lungtexture.follow_up.rereading import Analyze, emphysema_alike
from lungtexture.follow_up.study import Study

__all__ = ["Compared", "compare", "rematch"]

_REGISTERED = 0.5
"""About the share of a comparison's time that goes into the registration."""


def compare(
    current: Study,
    prior: Study,
    read: Read,
    days: int | None = None,
    confirmed: bool = False,
    progress: Callable[[float], None] | None = None,
    analyze: Analyze | None = None,
) -> Compared:
    """Check that the scans may be compared, register them, and look for each one's nodules in the other.

    Args:
        read: `Engine.read_nodule`.
        days: between the scans, where their dates do not tell.
        confirmed: the reader's word that they are to be compared, whatever the checks say.
        progress: gets the fraction that is done, from 0 to 1. It may raise `Cancelled`.
        analyze: `Engine.analyze`, by which emphysema is also compared at today's breath.

    Raises:
        DaysNeededError, WordNeededError: ask the reader, and call again.
    """
    tell = progress or _ignore
    days = days_between(current.scan, prior.scan, days)
    if not confirmed:
        check_comparable(current.scan, prior.scan)
    tell(0)
    registration = register(current, prior)
    if not confirmed:
        check_comparable(current.scan, prior.scan, registration)
    alike_points = emphysema_alike(current, prior, registration, analyze) if analyze else None
    comparison = Comparison(prior, registration, days, alike_points=alike_points)
    return match_nodules(current, comparison, read, lambda done: tell(_REGISTERED + (1 - _REGISTERED) * done))


def rematch(current: Study, comparison: Comparison, read: Read) -> Compared:
    """After a nodule of either scan or a mend has come, gone or changed. What still stands is not done again."""
    return match_nodules(current, comparison, read, _ignore)


def _ignore(fraction: float) -> None:
    pass
