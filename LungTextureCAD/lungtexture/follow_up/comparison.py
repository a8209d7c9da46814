"""A scan's comparison with a prior. It holds what took time to find; all else follows the two readings as they are."""

from dataclasses import dataclass, replace

import numpy as np

from lungtexture.follow_up.changes import NoduleChange, change_of
from lungtexture.follow_up.checks import doubt_sentences, doubts_about
from lungtexture.follow_up.match import NOT_LOOKED_FOR, Match, Mend, Sighting
from lungtexture.follow_up.new_disease import new_disease
from lungtexture.follow_up.patterns import RegionChange, region_changes
from lungtexture.follow_up.registration import Registration
from lungtexture.follow_up.study import Study
from lungtexture.follow_up.technique import technique_cautions
from lungtexture.i18n import _
from lungtexture.nodules.course import Course
from lungtexture.nodules.result import NoduleFindings, Point


@dataclass(frozen=True, eq=False)
class Comparison:
    """Every method takes the current scan's `Study`.

    Attributes:
        days: from the prior to the scan; negative if the prior is the later one.
        matches: a nodule without one, or whose outline or type has changed since, reads uncertain.
        mends: the reader's word on which nodules are one. `matches` obey it.
        alike_points: emphysema's change with the prior read at today's breath, if that was done.
    """

    prior: Study
    registration: Registration
    days: int
    matches: tuple[Match, ...] = ()
    mends: tuple[Mend, ...] = ()
    alike_points: float | None = None

    def nodule_changes(self, current: Study) -> list[NoduleChange]:
        """The scan's nodules in their order, then those that only the prior has a point or a proposal on."""
        names, nodules = _by_id(current)
        prior_names, priors = _by_id(self.prior)
        standing = self.standing_matches(current)
        by_id = {match.current.nodule_id: match for match in standing}
        matches = [by_id.get(key) or self._unmatched(nodule) for key, nodule in nodules.items()]
        matches += [match for match in standing if not match.current.nodule_id]
        matched = {match.prior.nodule_id for match in matches}
        matches += [self._unmatched_prior(nodule) for key, nodule in priors.items() if key not in matched]
        rows = [
            change_of(match, nodules.get(match.current.nodule_id), priors.get(match.prior.nodule_id), self.days)
            for match in matches
        ]
        return [
            replace(row, name=names.get(row.nodule_id, ""), prior_name=prior_names.get(row.prior_id, ""))
            for row in rows
        ]

    def courses(self, current: Study) -> dict[str, Course]:
        """For the guidelines, by nodule ID. A prior that is the later scan tells them nothing."""
        if self.days < 0:
            return {}
        return {row.nodule_id: row.course(self.days) for row in self.nodule_changes(current) if row.nodule_id}

    def region_changes(self, current: Study) -> list[RegionChange]:
        return region_changes(current.mapped.figures, self.prior.mapped.figures, self.alike_points)

    def new_disease(self, current: Study) -> np.ndarray:
        """uint8 on the scan's grid: the overlay's value where that pattern is new, and 0 elsewhere."""
        return new_disease(current, self.prior, self.registration, self.region_changes(current)[0])

    def cautions(self, current: Study) -> list[str]:
        """The doubts that the reader overruled, then the differences in technique."""
        doubts = doubts_about(current.scan, self.prior.scan, self.registration)
        cautions = doubt_sentences(doubts)
        if not self.days:
            cautions.append(_("The scans are of the same day, so there is no doubling time, and no advice steps down."))
        return [*cautions, *technique_cautions(current, self.prior)]

    def is_outdated(self, current: Study) -> bool:
        """Whether a nodule has come or changed since the matching."""
        return any(row.doubt == NOT_LOOKED_FOR for row in self.nodule_changes(current))

    def standing_matches(self, current: Study) -> list[Match]:
        """Those whose nodules are still as they were matched."""
        nodules, priors = _by_id(current)[1], _by_id(self.prior)[1]
        return [match for match in self.matches if _stands(match.current, nodules) and _stands(match.prior, priors)]

    def _unmatched(self, nodule: NoduleFindings) -> Match:
        place = Sighting(as_point(self.registration.to_prior(nodule.centre)))
        return Match(Sighting(nodule.centre, nodule.id), place, doubt=NOT_LOOKED_FOR)

    def _unmatched_prior(self, nodule: NoduleFindings) -> Match:
        place = Sighting(as_point(self.registration.to_current(nodule.centre)))
        return Match(place, Sighting(nodule.centre, nodule.id), doubt=NOT_LOOKED_FOR)


def as_point(place: np.ndarray) -> Point:
    left, posterior, superior = place.tolist()
    return left, posterior, superior


def _by_id(study: Study) -> tuple[dict[str, str], dict[str, NoduleFindings]]:
    followed = [(name, nodule.findings) for name, nodule in study.followed()]
    return {nodule.id: name for name, nodule in followed}, {nodule.id: nodule for _name, nodule in followed}


def _stands(sighting: Sighting, nodules: dict[str, NoduleFindings]) -> bool:
    if not sighting.nodule_id:
        return True
    return sighting.nodule_id in nodules and sighting.is_of(nodules[sighting.nodule_id])
