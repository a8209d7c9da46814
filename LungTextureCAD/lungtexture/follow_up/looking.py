"""Looking for one scan's nodule in the other scan."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lungtexture.follow_up.comparison import as_point
from lungtexture.follow_up.match import (
    IN_GAPS,
    NO_OUTLINE,
    NOT_COVERED,
    TOO_SMALL,
    UNCLEAR_REMAINS,
    UNLIKE_PLACE,
)
from lungtexture.follow_up.sites import Site, View, site_of
from lungtexture.follow_up.volumetry import likeness, remaining_share
from lungtexture.nodules.measure import lies_in_gaps
from lungtexture.nodules.result import NoduleFindings, NoduleResult, Point
from lungtexture.scan.scan import Scan

Read = Callable[[Scan, Point, bool], NoduleResult]
"""A click: the scan, the point, and whether to outline what the model takes for no nodule."""

SAME_PLACE_MM = 3.0
"""Two small nodules whose places lie so close are one; larger ones, within a radius. Swept: 2 to 5 change no call."""
_ABSENT_BELOW, _PRESENT_FROM = 0.5, 0.7
"""Of the nodule's tissue that the other scan shows at its place. A vessel that it has grown around leaves some.

Swept: under 0.5, more removed nodules read uncertain. The second changes no call from 0.5 to 0.9.
"""
_SURE_PROBABILITY, _WIDEST_VESSEL_MM = 0.9, 9.0
"""Swept: at 6 mm, three nodules got a vessel for a partner. The first changes no call from 0.7 to 0.95."""
_LEAST_LIKENESS, _SAME_THING_LIKENESS = 0.4, 0.7
"""Correlations. Swept: 0.2 more or less changes no call."""


@dataclass(frozen=True)
class Found:
    """With neither a `nodule` nor a `doubt`, the place is clear."""

    place: Point
    nodule: NoduleResult | None = None
    doubt: str = ""


def look_for(nodule: NoduleResult, here: View, there: View, read: Read) -> Found:
    """`here` has the nodule and its outline. `there` is centred where the registration puts it."""
    findings = nodule.findings
    if not covers(there.scan, there.centre):
        return Found(as_point(there.centre), doubt=NOT_COVERED)
    if nodule.mask is None or findings.sizes is None:
        return Found(as_point(there.centre), doubt=NO_OUTLINE)
    site = site_of(here, there)
    centre = site.views[1].centre if covers(there.scan, site.views[1].centre) else there.centre
    place = as_point(centre)
    share = remaining_share(site)
    seen = read(there.scan, place, share >= _PRESENT_FROM)
    in_place = seen.findings.is_nodule and closeness(findings, place, seen.findings) <= 1
    in_place = in_place and (share >= _ABSENT_BELOW or not _may_be_vessel(seen.findings))
    # The model may take a faint nodule for none in one scan. It is there all the same if the place looks alike.
    if in_place and (not seen.findings.forced or likeness(site, ~site.surroundings) >= _SAME_THING_LIKENESS):
        return Found(place, seen)
    return Found(place, doubt=_doubt_of_absence(findings.sizes.diameter_mm, nodule.mask, site, share))


def closeness(nodule: NoduleFindings, place: Point, other: NoduleFindings) -> float:
    """Up to 1 where `other` is the nodule whose matching place is given."""
    radii = [each.sizes.diameter_mm / 2 for each in (nodule, other) if each.sizes]
    return math.dist(place, other.centre) / max([SAME_PLACE_MM, *radii])


def covers(scan: Scan, point: np.ndarray) -> bool:
    index = scan.to_index(point)
    return bool(((index >= 0) & (index <= np.array(scan.voxels.shape[::-1]) - 1)).all())


def _may_be_vessel(seen: NoduleFindings) -> bool:
    """The model expects a click to be on a nodule. Where one has come or gone, a vessel can pass for it."""
    return seen.nodule_probability < _SURE_PROBABILITY and (seen.diameter_mm or 0) < _WIDEST_VESSEL_MM


def _doubt_of_absence(diameter_mm: float, mask: Scan, site: Site, share: float) -> str:
    here, there = site.views
    affine = mask.affine.copy()
    affine[:3, 3] += there.centre - here.centre
    if lies_in_gaps(there.scan, Scan(mask.voxels, affine)):
        return IN_GAPS
    if diameter_mm < there.thickness_mm:
        return TOO_SMALL
    if likeness(site, site.surroundings) < _LEAST_LIKENESS:
        return UNLIKE_PLACE
    return UNCLEAR_REMAINS if share >= _ABSENT_BELOW else ""
