"""How a pattern's share is distributed over a cohort, as a small chart."""

from collections.abc import Sequence
from html import escape
from itertools import pairwise

import numpy as np

from lungtexture.export.wording import NOT_ASSESSED
from lungtexture.i18n import _, translated

EDGES_PERCENT = (0, 1, 5, 10, 20, 50, 100)
"""Most scans have little of a pattern, so the bars are finer there."""
_TALLEST_PIXELS = 56


def distribution_figure(name: str, colour: tuple[int, int, int], shares: Sequence[float]) -> str:
    """HTML, with a bar for the number of scans in each range of shares."""
    fill = "background:rgb({},{},{})".format(*colour)
    caption = f'<figcaption><i style="{fill}"></i>{escape(name)}</figcaption>'
    if not shares:
        return f"<figure>{caption}<small>{escape(translated(NOT_ASSESSED))}</small></figure>"
    counts = np.histogram(np.clip(shares, 0, EDGES_PERCENT[-1]), EDGES_PERCENT)[0]
    bars = "".join(
        f'<div>{count or ""}<b style="{fill};height:{np.ceil(_TALLEST_PIXELS * count / counts.max()):.0f}px"></b>'
        f"<span>{_range(low, high)}</span></div>"
        for count, (low, high) in zip(counts, pairwise(EDGES_PERCENT), strict=True)
    )
    low, median, high = np.percentile(shares, (25, 50, 75))
    spread = _("median {median:.1f} %, quartiles {low:.1f}–{high:.1f}").format(median=median, low=low, high=high)
    return f'<figure>{caption}<div class="bars">{bars}</div><small>{escape(spread)}</small></figure>'


def _range(low: int, high: int) -> str:
    if low == EDGES_PERCENT[0]:
        return f"&lt;{high}"
    return f"≥{low} %" if high == EDGES_PERCENT[-1] else f"{low}–{high}"
