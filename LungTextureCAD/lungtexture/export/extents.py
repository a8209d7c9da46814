"""How much of the lungs a pattern takes, and where."""

from dataclasses import dataclass

from lungtexture.anatomy.regions import BY_LOBE, LEFT, RIGHT, WHOLE, Region
from lungtexture.export import wording
from lungtexture.export.prose import joined, listed
from lungtexture.i18n import _, later, translated
from lungtexture.patterns.classes import ABNORMAL, ILD, NORMAL, Pattern
from lungtexture.patterns.result import PatternFigures, RegionVolumes

NOTABLE_PERCENT = 1.0
"""Of the lungs. Less is named as a trace."""
TRACE_PERCENT = 0.1
"""Less counts as none."""
PREDOMINANCE = 1.5
"""A pattern predominates in the regions that have so many times the share of the others."""
ONE_SIDED_SHARE = 0.95
"""Of its volume."""

_ZONES = ("upper", "middle", "lower")
_LEADING_ZONES = {
    ("upper",): later._("upper-zone"),
    ("middle",): later._("mid-zone"),
    ("lower",): later._("lower-zone"),
    ("upper", "middle"): later._("mid- to upper-zone"),
    ("middle", "lower"): later._("mid- to lower-zone"),
}
_DEPTHS = ("peripheral", "central")
_LEADING_DEPTHS: dict[tuple[str, ...], str] = {("peripheral",): later._("subpleural"), ("central",): later._("central")}


@dataclass(frozen=True)
class Extent:
    """One pattern, or several together, in a scan."""

    patterns: tuple[Pattern, ...]
    figures: PatternFigures

    @property
    def phrase(self) -> str:
        return listed([wording.phrase(pattern) for pattern in self.patterns])

    @property
    def qualified_phrase(self) -> str:
        """For where there is no footnote."""
        simulated = [pattern.key in self.figures.model.simulated_only for pattern in self.patterns]
        if not any(simulated):
            return self.phrase
        mark = translated(wording.SIMULATED_ONLY) if all(simulated) else _("partly checked only on simulation")
        return f"{self.phrase} ({mark})"

    @property
    def assessed(self) -> bool:
        return all(self._whole.share(pattern) is not None for pattern in self.patterns)

    @property
    def percent(self) -> float:
        return self.share(WHOLE.key)

    @property
    def ml(self) -> float:
        return self.volume(WHOLE.key)

    @property
    def notable(self) -> bool:
        return self.percent >= NOTABLE_PERCENT

    def share(self, region: str) -> float:
        return sum(self.figures.regions[region].share(pattern) or 0 for pattern in self.patterns)

    def volume(self, region: str) -> float:
        return sum(self.figures.regions[region].volume(pattern) or 0 for pattern in self.patterns)

    @property
    def lobes(self) -> list[Region]:
        """Those that have figures, and any lung."""
        regions = self.figures.regions
        return [lobe for lobe in BY_LOBE.regions if lobe.key in regions and regions[lobe.key].lung_ml]

    @property
    def distribution(self) -> str:
        """As in "bilateral, with lower-zone and subpleural predominance"."""
        kinds = [_LEADING_DEPTHS.get(self._leading(_DEPTHS))]
        if not self.figures.partial:  # The zones of a part of the lungs are not the patient's.
            kinds.insert(0, _LEADING_ZONES.get(self._leading(_ZONES)))
        named = [translated(kind) for kind in kinds if kind]
        return joined([self.sides, _("with {kinds} predominance").format(kinds=listed(named)) if named else ""], ", ")

    @property
    def sides(self) -> str:
        if not (self.figures.regions[RIGHT.key].lung_ml and self.figures.regions[LEFT.key].lung_ml):
            return _("on the right") if self.volume(RIGHT.key) else _("on the left")
        if self.volume(RIGHT.key) >= ONE_SIDED_SHARE * self.ml:
            return _("on the right")
        if self.volume(LEFT.key) >= ONE_SIDED_SHARE * self.ml:
            return _("on the left")
        leading = self._leading((RIGHT.key, LEFT.key))
        if len(leading) > 1:
            return _("bilateral")
        return _("bilateral, more on the right") if leading == (RIGHT.key,) else _("bilateral, more on the left")

    @property
    def main_lobe(self) -> Region | None:
        """The one that holds most of it, if there is one."""
        return next((lobe for lobe in self.lobes if self.volume(lobe.key) > self.ml / 2), None)

    @property
    def worst_lobe(self) -> Region | None:
        """The one with the highest share, unless much of it lies in a lung whose lobes cannot be told."""
        if sum(self.volume(lobe.key) for lobe in self.lobes) < ONE_SIDED_SHARE * self.ml:
            return None
        return max(self.lobes, key=lambda lobe: self.share(lobe.key), default=None)

    @property
    def _whole(self) -> RegionVolumes:
        return self.figures.regions[WHOLE.key]

    def _leading(self, regions: tuple[str, ...]) -> tuple[str, ...]:
        most = max(map(self.share, regions))
        return tuple(region for region in regions if PREDOMINANCE * self.share(region) >= most)


def shows_disease(figures: PatternFigures) -> bool:
    """Whether there is more than traces."""
    if not figures.has_volumes:
        return any(row.label != NORMAL.key for row in figures.slices)
    return any(Extent(patterns, figures).notable for patterns in (ILD, *((pattern,) for pattern in ABNORMAL)))
