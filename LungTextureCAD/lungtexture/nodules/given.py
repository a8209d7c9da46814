"""Points in any of the forms in which a script gives them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _
from lungtexture.nodules.clicks import Click, clicks_in
from lungtexture.nodules.cube import check_inside
from lungtexture.nodules.result import Point
from lungtexture.scan.points import points_of_scan, read_points
from lungtexture.scan.scan import Scan

Points = Iterable[ArrayLike | Click] | str | Path


def clicks_for(points: Points, ct: object, scan: Scan, proposals: bool = False) -> list[Click]:
    """Those of the scan that was read from `ct`. A point outside it is refused here, before the analysis."""
    if isinstance(points, str | Path):
        path = Path(ct) if isinstance(ct, str | Path) else None
        points = clicks_in(points_of_scan(read_points(points), scan.origin, path), proposals)
    clicks = list(map(_as_click, points))
    for click in clicks:
        check_inside(scan, click.point)
    return clicks


def named(clicks: list[Click], names: Sequence[str]) -> list[Click]:
    if names and len(names) != len(clicks):
        message = _("There are {names} names for {points} points. Give one for each.")
        raise LungTextureError(message.format(names=len(names), points=len(clicks)))
    return [replace(click, name=name) for click, name in zip(clicks, names, strict=True)] if names else clicks


def _as_click(point: ArrayLike | Click) -> Click:
    return replace(point, point=_as_point(point.point)) if isinstance(point, Click) else Click(_as_point(point))


def _as_point(point: Any) -> Point:
    try:
        left, posterior, superior = map(float, point)
    except (TypeError, ValueError) as error:
        message = _("{point} is not a point. Give a list of points, each as (L, P, S) in mm.")
        raise LungTextureError(message.format(point=point)) from error
    return left, posterior, superior
