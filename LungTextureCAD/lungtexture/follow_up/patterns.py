"""Each pattern's change by region, beside the change in the region's volume."""

from dataclasses import dataclass

from lungtexture.anatomy.regions import LOBES, SIDE_VALUES, WHOLE, Region
from lungtexture.patterns.classes import Pattern
from lungtexture.patterns.result import PatternFigures, RegionVolumes

SHARE_NOISE_POINTS = 1.5
"""A share that changes by no more has not changed: simulated repeat scans differ as much."""


@dataclass(frozen=True)
class RegionChange:
    """A region in both scans. A change is None where the pattern was not assessed in both."""

    region: Region
    current: RegionVolumes
    prior: RegionVolumes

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


def region_changes(current: PatternFigures, prior: PatternFigures) -> list[RegionChange]:
    """Both lungs, each lung and each lobe, as far as both scans show them."""
    changes = []
    for region in (WHOLE, *SIDE_VALUES, *LOBES):
        now, before = current.regions.get(region.key), prior.regions.get(region.key)
        if now and before and now.lung_ml and before.lung_ml:
            changes.append(RegionChange(region, now, before))
    return changes


def _difference(now: float | None, before: float | None) -> float | None:
    return None if now is None or before is None else now - before
