"""A search without a model."""

from dataclasses import replace

from made_up_nodules import STAMP

from lungtexture.nodules.result import PROPOSED, UNREAD
from lungtexture.nodules.search.result import SearchRecord, SearchResult

SEARCH_MODEL = replace(STAMP, name="True search", sha256="c" * 64, assessed=("nodule",))


def searched(*results, thickness_mm=1.0):
    """These results as proposals, the likeliest first."""
    proposals = (
        replace(result, findings=replace(result.findings, origin=PROPOSED, status=UNREAD, score=0.9 / rank))
        for rank, result in enumerate(results, start=1)
    )
    return SearchResult(SearchRecord(SEARCH_MODEL, thickness_mm), tuple(proposals))


def all_proposed(reading):
    """With its nodules as unread proposals."""
    return replace(reading, nodules=(), nodule_names=(), search=searched(*reading.nodules))
