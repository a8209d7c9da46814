"""Each pattern's change by region, beside the change in the region's volume."""

import math
from dataclasses import dataclass

from lungtexture.anatomy.regions import LOBES, SIDE_VALUES, WHOLE, Region
from lungtexture.follow_up.technique import images_differ
from lungtexture.patterns.classes import EMPHYSEMA, Pattern
from lungtexture.patterns.result import PatternFigures, RegionVolumes

SHARE_NOISE_POINTS = 1.5
"""A share that changes by no more has not changed: simulated repeat scans differ as much."""
_EMPHYSEMA_PER_BREATH, _EMPHYSEMA_PER_TECHNIQUE = 1.3, 0.15
"""Emphysema is lung below a density, so it also follows the breath and the kernel, by these times √(p (100 - p)).

Fitted on four series, read again with another density and kernel.
"""
_ALIKE_SWAY, _ALIKE_SWAY_PER_HU = 0.035, 0.02
"""Likewise once the breath is taken out: what is left in the real pair, and what a drift of the scanner's air adds."""


@dataclass(frozen=True)
class RegionChange:
    """A region in both scans. A change is None where the pattern was not assessed in both.

    Attributes:
        alike_points: emphysema's change with the prior read at today's breath. Only of both lungs, and not always.
        air_drift_hu: by how much today's air reads above the prior's.
    """

    region: Region
    current: RegionVolumes
    prior: RegionVolumes
    images_differ: bool = False
    alike_points: float | None = None
    air_drift_hu: float = 0.0

    @property
    def lung_change_ml(self) -> float:
        return self.current.lung_ml - self.prior.lung_ml

    @property
    def lung_change_percent(self) -> float:
        return 100 * self.lung_change_ml / self.prior.lung_ml

    @property
    def ild_change_ml(self) -> float | None:
        return _difference(self.current.ild_ml, self.prior.ild_ml)

    @property
    def ild_change_points(self) -> float | None:
        return _difference(self.current.ild_percent, self.prior.ild_percent)

    def change_ml(self, pattern: Pattern) -> float | None:
        return _difference(self.current.volume(pattern), self.prior.volume(pattern))

    def change_points(self, pattern: Pattern) -> float | None:
        """Of its share of the region, in percentage points."""
        return _difference(self.current.share(pattern), self.prior.share(pattern))

    def noise_points(self, pattern: Pattern) -> float:
        """What repeat scans that differ as these do would stay within, in the direction of the change.

        Where emphysema has `alike_points`, it is the limit of those.
        """
        now, before = self.current.share(pattern), self.prior.share(pattern)
        if pattern != EMPHYSEMA or now is None or before is None:
            return SHARE_NOISE_POINTS
        if self.alike_points is None:
            breath = self.lung_change_percent / 100 if now > before else -self.lung_change_percent / 100
            sway = _EMPHYSEMA_PER_BREATH * max(breath, 0) + (_EMPHYSEMA_PER_TECHNIQUE if self.images_differ else 0)
        else:
            drift_hu = -self.air_drift_hu if self.alike_points > 0 else self.air_drift_hu
            sway = _ALIKE_SWAY + _ALIKE_SWAY_PER_HU * max(drift_hu, 0)
        share = min((now + before) / 2, 100)
        return SHARE_NOISE_POINTS + sway * math.sqrt(share * (100 - share))

    @property
    def differs_alike(self) -> bool:
        """At today's breath, emphysema's share differs from the prior's by more than repeat scans would."""
        return is_beyond(self.alike_points or 0, self.noise_points(EMPHYSEMA))

    def has_changed(self, pattern: Pattern) -> bool:
        """Emphysema must have changed both as it was scanned and at today's breath, where that is known."""
        points = self.change_points(pattern) or 0
        if pattern == EMPHYSEMA and self.alike_points is not None:
            return is_beyond(points) and self.differs_alike and points * self.alike_points > 0
        return is_beyond(points, self.noise_points(pattern))

    def may_be_technique(self, pattern: Pattern) -> bool:
        """Its share has changed by more than scans made alike differ, but these two were not made alike."""
        return is_beyond(self.change_points(pattern) or 0) and not self.has_changed(pattern)


def is_beyond(points: float, noise_points: float = SHARE_NOISE_POINTS) -> bool:
    """As the change is printed."""
    return abs(round(points, 1)) > noise_points


def whole_change(current: PatternFigures, prior: PatternFigures, alike_points: float | None = None) -> RegionChange:
    """Of both lungs. `alike_points` knows nothing of the reader's corrections, so it is dropped after any."""
    air_hu, prior_air_hu = current.densitometry.air_hu, prior.densitometry.air_hu
    return RegionChange(
        WHOLE,
        current.regions[WHOLE.key],
        prior.regions[WHOLE.key],
        images_differ(current, prior),
        alike_points=None if current.edited or prior.edited else alike_points,
        air_drift_hu=air_hu - prior_air_hu if air_hu and prior_air_hu else 0.0,
    )


def region_changes(
    current: PatternFigures, prior: PatternFigures, alike_points: float | None = None
) -> list[RegionChange]:
    """Both lungs, each lung and each lobe, as far as both scans show them."""
    changes = [whole_change(current, prior, alike_points)]
    differ = images_differ(current, prior)
    for region in (*SIDE_VALUES, *LOBES):
        now, before = current.regions.get(region.key), prior.regions.get(region.key)
        if now and before and now.lung_ml and before.lung_ml:
            changes.append(RegionChange(region, now, before, differ))
    return changes


def _difference(now: float | None, before: float | None) -> float | None:
    return None if now is None or before is None else now - before
