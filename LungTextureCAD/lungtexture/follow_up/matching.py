"""Pairing the nodules of two scans, looking for the rest, and measuring each pair."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from lungtexture.follow_up.changes import PLAIN_FACTOR
from lungtexture.follow_up.comparison import Comparison, as_point
from lungtexture.follow_up.looking import Found, Read, closeness, look_for
from lungtexture.follow_up.match import (
    IN_GAPS,
    NO_OUTLINE,
    NOT_WHOLE,
    REJECTED_HERE,
    UNCLEAR_REMAINS,
    Match,
    Sighting,
)
from lungtexture.follow_up.sites import View, site_of
from lungtexture.follow_up.study import Study
from lungtexture.follow_up.volumetry import volumes_at
from lungtexture.nodules.classes import SOLID
from lungtexture.nodules.identity import same_nodule
from lungtexture.nodules.marks import SEGMENTAL, THIN_WALLED, Overrides
from lungtexture.nodules.result import ACCEPTED, REJECTED, UNREAD, NoduleResult

_Pair = tuple[NoduleResult | None, NoduleResult | None]
"""A nodule of the scan and one of the prior."""
_SPREAD_RATIO = 3.0
"""Swept: 2 to 6 change no call, and 1.5 makes a right one uncertain."""
_TURNING_REACH_MM = 8.0
"""Swept with the limits of `sites`."""


@dataclass(frozen=True)
class Compared:
    """`carried` are the prior's findings that are still there, and that no point marks. Add them to the reading.

    Where an unread proposal stands on one, it is that proposal, accepted.
    """

    comparison: Comparison
    carried: list[NoduleResult]


def match_nodules(current: Study, comparison: Comparison, read: Read, progress: Callable[[float], None]) -> Compared:
    """Only what has no standing match is looked for and measured."""
    matcher = _Matcher(current, comparison, read)
    pairs = list(matcher.pairs())
    matches: list[Match] = []
    for number, (pair, mended) in enumerate(pairs):
        progress(number / len(pairs))
        if match := matcher.match(pair, mended):
            matches.append(match)
    progress(1)
    return Compared(replace(comparison, matches=tuple(matches)), matcher.carried)


class _Matcher:
    def __init__(self, current: Study, comparison: Comparison, read: Read) -> None:
        self.carried: list[NoduleResult] = []
        self._current = current
        self._comparison = comparison
        self._registration = comparison.registration
        self._read = read
        self._nodules = {nodule.findings.id: nodule for _, nodule in current.followed()}
        self._priors = {nodule.findings.id: nodule for _, nodule in comparison.prior.followed()}
        self._free = dict(self._nodules)
        self._free_priors = dict(self._priors)
        self._standing = {
            (match.current.nodule_id, match.prior.nodule_id, match.mended): match
            for match in comparison.standing_matches(current)
        }

    def pairs(self) -> Iterator[tuple[_Pair, bool]]:
        """The reader's pairs, then those of nodules in one place, then each of the others alone."""
        for mend in reversed(self._comparison.mends):
            named = ((mend.nodule_id, self._free), (mend.prior_id, self._free_priors))
            if all(key in free for key, free in named if key):
                yield (
                    (self._free.pop(mend.nodule_id or "", None), self._free_priors.pop(mend.prior_id or "", None)),
                    True,
                )
        for key, prior_key in self._in_one_place():
            if key in self._free and prior_key in self._free_priors:
                yield (self._free.pop(key), self._free_priors.pop(prior_key)), False
        yield from (((nodule, None), False) for nodule in self._free.values())
        yield from (((None, prior), False) for prior in self._free_priors.values())

    def match(self, pair: _Pair, mended: bool) -> Match | None:
        """None for a nodule of the prior that has turned out to be the partner of an earlier one."""
        nodule, prior = pair
        standing = self._standing.get((_id(nodule), _id(prior), mended))
        if nodule and prior:
            self._carry(nodule, prior)
            return standing or self._measured(nodule, prior, mended)
        if nodule:
            return self._declared(pair) if mended else standing or self._looked_back(nodule)
        if prior is None or not (mended or _id(prior) in self._free_priors):
            return None
        if mended:
            return self._declared(pair)
        to_be_carried = standing and prior.findings.is_finding and standing.current.texture
        if standing and not to_be_carried and standing.doubt != REJECTED_HERE:
            return standing
        return self._looked_ahead(prior)

    def _in_one_place(self) -> list[tuple[str, str]]:
        """Findings before proposals, and then the closest first."""
        ranked = []
        for key, nodule in self._free.items():
            place = as_point(self._registration.to_prior(nodule.findings.centre))
            for prior_key, prior in self._free_priors.items():
                if (distance := closeness(nodule.findings, place, prior.findings)) <= 1:
                    unread = sum(each.findings.status == UNREAD for each in (nodule, prior))
                    ranked.append((unread, distance, key, prior_key))
        return [(key, prior_key) for *_, key, prior_key in sorted(ranked)]

    def _looked_back(self, nodule: NoduleResult) -> Match:
        here, there = self._views(np.array(nodule.findings.centre), nodule, None)
        found = look_for(nodule, here, there, self._read)
        if found.nodule is None:
            return Match(_sighting(nodule), Sighting(found.place), doubt=found.doubt)
        marked = _standing_on(found.nodule, list(self._priors.values()))
        if marked is None:
            match = self._measured(nodule, found.nodule)
            return replace(match, prior=replace(match.prior, nodule_id=""))
        if self._free_priors.pop(_id(marked), None) is None:
            return Match(_sighting(nodule), Sighting(found.place), doubt=UNCLEAR_REMAINS)
        self._carry(nodule, marked)
        return self._measured(nodule, marked)

    def _looked_ahead(self, prior: NoduleResult) -> Match:
        here, there = self._views(self._registration.to_current(prior.findings.centre), None, prior)
        found = self._unless_taken(look_for(prior, there, here, self._read))
        if found.nodule is None:
            return Match(Sighting(found.place), _sighting(prior), doubt=found.doubt)
        match = self._measured(found.nodule, prior)
        if not prior.findings.is_finding:
            return replace(match, current=replace(match.current, nodule_id=""))
        self.carried.append(found.nodule.with_overrides(_lasting(prior.findings.overrides)))
        return match

    def _unless_taken(self, found: Found) -> Found:
        if found.nodule is None:
            return found
        if _standing_on(found.nodule, [*self._nodules.values(), *self.carried]):
            return Found(found.place, doubt=UNCLEAR_REMAINS)
        if _standing_on(found.nodule, [each for each in self._current.nodules if each.findings.status == REJECTED]):
            return Found(found.place, doubt=REJECTED_HERE)
        return found

    def _carry(self, nodule: NoduleResult, prior: NoduleResult) -> None:
        if nodule.findings.status == UNREAD and prior.findings.is_finding:
            self.carried.append(nodule.with_status(ACCEPTED).with_overrides(_lasting(prior.findings.overrides)))

    def _declared(self, pair: _Pair) -> Match:
        """New or gone, on the reader's word."""
        nodule, prior = pair
        if nodule:
            place = Sighting(as_point(self._registration.to_prior(nodule.findings.centre)))
            return Match(_sighting(nodule), place, mended=True)
        assert prior is not None
        place = Sighting(as_point(self._registration.to_current(prior.findings.centre)))
        return Match(place, _sighting(prior), mended=True)

    def _measured(self, nodule: NoduleResult, prior: NoduleResult, mended: bool = False) -> Match:
        match = Match(_sighting(nodule), _sighting(prior), mended=mended)
        both = (nodule.findings, prior.findings)
        if nodule.mask is None or prior.mask is None:
            return replace(match, doubt=NO_OUTLINE)
        if any(each.gapped for each in both):
            return replace(match, doubt=IN_GAPS)
        if any(each.cut_off for each in both):
            return replace(match, doubt=NOT_WHOLE)
        here, there = self._views(np.array(nodule.findings.centre), nodule, prior)
        in_place = closeness(nodule.findings, as_point(there.centre), prior.findings) <= 1
        site = site_of(here, there if in_place else replace(there, centre=np.array(prior.findings.centre)), in_place)
        volumes = volumes_at(site, solid=any(each.texture == SOLID for each in both))
        now, before = (
            replace(sighting, volume_mm3=whole, solid_volume_mm3=solid)
            for sighting, whole, solid in zip(
                (match.current, match.prior), volumes.whole_mm3, volumes.solid_mm3, strict=True
            )
        )
        doubt = UNCLEAR_REMAINS if _outline_has_spread(now, before) else ""
        return Match(now, before, volumes.noise_mm3, doubt, mended, volumes.free_share)

    def _views(self, centre: np.ndarray, nodule: NoduleResult | None, prior: NoduleResult | None) -> tuple[View, View]:
        """A nodule turns with the lung around it, but is not taken to stretch with it."""
        left, _, right = np.linalg.svd(self._registration.gradient(centre, _TURNING_REACH_MM))
        place = self._registration.to_prior(centre)
        return (
            View(self._current.scan, centre, np.eye(3), nodule.mask if nodule else None),
            View(self._comparison.prior.scan, place, left @ right, prior.mask if prior else None),
        )


def _outline_has_spread(*pair: Sighting) -> bool:
    """Into the diaphragm or the wall, which is then measured in the nodule's stead, and is alike in both scans."""
    narrow, wide = sorted(each.diameter_mm or 0 for each in pair)
    less, more = sorted(each.volume_mm3 or 0 for each in pair)
    return wide > _SPREAD_RATIO * narrow and more < PLAIN_FACTOR * less


def _id(nodule: NoduleResult | None) -> str:
    return nodule.findings.id if nodule else ""


def _sighting(nodule: NoduleResult) -> Sighting:
    return Sighting.of(nodule.findings)


def _standing_on(nodule: NoduleResult, points: list[NoduleResult]) -> NoduleResult | None:
    return next((point for point in points if same_nodule(nodule.findings, point.findings)), None)


def _lasting(marks: Overrides) -> Overrides:
    """What the reader said of it in the prior, as far as that cannot make today's advice milder."""
    return Overrides(
        suspicious=marks.suspicious,
        spiculated=marks.spiculated or None,
        upper_lobe=marks.upper_lobe,
        lobe=marks.lobe,
        cyst=None if marks.cyst == THIN_WALLED else marks.cyst,
        airway=marks.airway if marks.airway == SEGMENTAL else None,
    )
