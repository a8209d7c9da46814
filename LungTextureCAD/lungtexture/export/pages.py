"""Dividing the report into pages, for a printer that keeps nothing together by itself, as Qt's does not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lungtexture.i18n import _

JOINT = "<!-- piece -->"
"""In the report it stands before each piece that belongs on one page, and after the last."""
RUNNING_HEAD = "<!-- running head -->"
"""On both sides of the words that open every further page."""

_ZOOMS = (1.0, 0.96, 0.92, 0.88)
"""The print shrinks so far if that saves a page."""
_SLACK = 0.985
"""Pieces that were measured alone may take a little more room together."""


@dataclass(frozen=True)
class Pages:
    """`html` has a break before each page but the first. It is to be laid out on pages 1 / `zoom` times as large."""

    html: str
    zoom: float


def paginated(report: str, height_of: Callable[[str], float], page_height: float) -> Pages:
    """`height_of` measures a whole HTML document that is as wide as the page."""
    start, *pieces, end = report.split(JOINT)
    subject = report.split(RUNNING_HEAD)[1]
    heights = [height_of(start + piece + end) for piece in pieces]
    head_height = height_of(start + _head(subject, 2, 2) + end)
    layouts = {zoom: _first_pieces(heights, _SLACK * page_height / zoom, head_height) for zoom in _ZOOMS}
    zoom = min(layouts, key=lambda each: len(layouts[each]))
    for page, index in enumerate(layouts[zoom][1:], start=2):
        pieces[index] = _head(subject, page, len(layouts[zoom])) + pieces[index]
    return Pages("".join([start, *pieces, end]), zoom)


def _first_pieces(heights: Sequence[float], page_height: float, head_height: float) -> list[int]:
    """The index of the piece that opens each page."""
    firsts = [0]
    filled = 0.0
    for index, height in enumerate(heights):
        if index and filled + height > page_height:
            firsts.append(index)
            filled = head_height
        filled += height
    return firsts


def _head(subject: str, page: int, pages: int) -> str:
    number = _("page {page} of {pages}").format(page=page, pages=pages)
    words = " · ".join(filter(None, [subject, number]))
    return f'<p class="small" style="page-break-before: always">{words}</p><p class="space">&nbsp;</p>'
