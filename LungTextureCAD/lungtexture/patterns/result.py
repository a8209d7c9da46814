"""What the pattern analysis returns. A volume or share of None means that it was not assessed."""

from bisect import bisect_left
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from lungtexture.anatomy.lobes.locating import locate_point
from lungtexture.anatomy.lobes.result import LobeFindings
from lungtexture.anatomy.quality import ScanQuality
from lungtexture.anatomy.regions import BY_LOBE, DIVISIONS, WHOLE, Division, Location, chosen_location
from lungtexture.models.manifest import ModelStamp
from lungtexture.patterns.classes import FIBROSIS, HONEYCOMBING, ILD, NORMAL, Pattern
from lungtexture.patterns.overlay import joined
from lungtexture.patterns.resolution import assessed_keys
from lungtexture.scan.scan import Scan

_HEIGHT_SLACK_MM = 1e-3


class Shares:
    """`percent` has the six patterns, which add up to 100. Honeycombing is a part of fibrosis's share."""

    percent: dict[str, float | None]
    honeycombing_percent: float | None

    def share(self, pattern: Pattern) -> float | None:
        return self.honeycombing_percent if pattern == HONEYCOMBING else self.percent[pattern.key]

    def tinted_share(self, pattern: Pattern) -> float:
        """The share that the overlay shows in a pattern's colour, for bars that are stacked."""
        share = self.share(pattern) or 0.0
        return share - (self.honeycombing_percent or 0.0) if pattern == FIBROSIS else share

    @property
    def ild_percent(self) -> float | None:
        return _ild_total(self.percent)


@dataclass(frozen=True)
class SliceReading(Shares):
    """One acquired axial slice with lung. `s_mm` is its centre, and `percent` each pattern's share of its lung.

    `label` is the reader's if `overridden`, and otherwise follows the map. `model_label` and `confidence` stay the
    model's own: the confidence is that label's stability, not a probability. `tags` starts with `label`.
    Among unevenly spaced slices, `reach_mm` says how far below and above `s_mm` the slice stands for the lung.
    A `sliver` has too little lung to show a diffuse pattern, so it is normal whatever its shares. `covered` holds what
    the reader's label replaced in the map, so that it can be taken back.
    """

    s_mm: float
    label: str
    confidence: float
    tags: tuple[str, ...]
    percent: dict[str, float | None]
    lung_ml: float
    model_label: str
    overridden: bool = False
    honeycombing_percent: float | None = None
    reach_mm: tuple[float, float] | None = None
    sliver: bool = False
    covered: str = field(default="", repr=False)


@dataclass(frozen=True)
class RegionVolumes(Shares):
    lung_ml: float
    ml: dict[str, float | None]
    percent: dict[str, float | None]
    honeycombing_ml: float | None = None
    honeycombing_percent: float | None = None

    def volume(self, pattern: Pattern) -> float | None:
        return self.honeycombing_ml if pattern == HONEYCOMBING else self.ml[pattern.key]

    @property
    def ild_ml(self) -> float | None:
        return _ild_total(self.ml)

    @property
    def abnormal_percent(self) -> float | None:
        """The disease extent: all lung that is not normal."""
        if self.percent[NORMAL.key] is None:
            return None
        return sum(share or 0.0 for key, share in self.percent.items() if key != NORMAL.key)


@dataclass(frozen=True)
class Densitometry:
    """LAA-950 and Perc15 are measured after smoothing that takes out the effect of the kernel.

    With `air_hu`, the scan's own air as measured, those two are also scaled so that this air is -1000 HU. The mean and
    the unsmoothed LAA-950 are always as scanned. Figures that an earlier release stored lack the latter.
    """

    mean_hu: float
    laa950_percent: float
    perc15_hu: float
    kernel: str | None
    thickness_mm: float | None
    laa950_unsmoothed_percent: float | None = None
    air_hu: float | None = None


@dataclass(frozen=True)
class PatternFigures:
    """All but the maps; fits in JSON. `slices` runs from apex to base, and `regions` is by Region.key.

    `partial` says that the field of view cuts the lungs off, and `edited` that the reader changed the map.
    `pixel_mm` is the size of the pixels that the model read. Figures that an earlier release stored lack `quality`.
    `lobes` is None if they were not looked for. Only those that could be told are among the `regions`.
    """

    slices: tuple[SliceReading, ...]
    regions: dict[str, RegionVolumes]
    densitometry: Densitometry
    slice_spacing_mm: float
    partial: bool
    model: ModelStamp
    device: str
    edited: bool = False
    pixel_mm: float | None = None
    quality: ScanQuality | None = None
    lobes: LobeFindings | None = None

    @property
    def divisions(self) -> tuple[Division, ...]:
        """Those that have figures, with only the lobes that could be told."""
        told = tuple(lobe for lobe in BY_LOBE.regions if lobe.key in self.regions)
        return (*DIVISIONS, replace(BY_LOBE, regions=told)) if told else DIVISIONS

    @property
    def has_volumes(self) -> bool:
        """False for a model that only labels whole slices."""
        return self.regions[WHOLE.key].percent[NORMAL.key] is not None

    @property
    def assessed(self) -> set[str]:
        """The keys of what the model looked for in this scan. The reader may have painted more."""
        return assessed_keys(self.model, self.pixel_mm)

    def interval(self, row: SliceReading) -> tuple[float, float]:
        """The lowest and the highest S that a slice stands for."""
        below, above = row.reach_mm or (self.slice_spacing_mm / 2, self.slice_spacing_mm / 2)
        return row.s_mm - below, row.s_mm + above

    def slice_at(self, s_mm: float) -> SliceReading | None:
        """The slice that stands for this height, if it has lung."""

        def beyond(row: SliceReading) -> float:
            low, high = self.interval(row)
            return max(low - s_mm, s_mm - high)

        below = bisect_left(self.slices, -s_mm, key=lambda row: -row.s_mm)
        nearest = min(self.slices[max(below - 1, 0) : below + 1], key=beyond, default=None)
        return nearest if nearest and beyond(nearest) <= _HEIGHT_SLACK_MM else None


@dataclass(frozen=True, eq=False)
class PatternResult:
    """uint8 maps on the CT's grid: `patterns` holds Pattern.value, `lungs` RIGHT_LUNG or LEFT_LUNG, both 0 outside.

    `honeycombing` is 1 where the fibrosis is honeycombing, and None if that was neither assessed nor painted.
    `stale` says that the figures were not counted from these maps, which a `Reading` then does.
    `lobes` holds LOBE_VALUES, and 0 in a lung whose lobes cannot be told. It is None if they were not looked for.
    """

    patterns: np.ndarray
    lungs: np.ndarray
    figures: PatternFigures
    honeycombing: np.ndarray | None = None
    stale: bool = False
    lobes: np.ndarray | None = None

    def overlay(self) -> np.ndarray:
        """`patterns` with HONEYCOMBING.value where there is honeycombing."""
        return joined(self.patterns, self.honeycombing)

    def locate(self, scan: Scan, point: ArrayLike, chosen: str | None = None) -> Location:
        """The side and lobe of an LPS point in mm. `chosen` is the key of a lobe that the reader has named."""
        if chosen:
            return chosen_location(chosen)
        lobes = None if self.lobes is None else Scan(self.lobes, scan.affine)
        return locate_point(scan, Scan(self.lungs, scan.affine), lobes, self.figures.lobes, point)


def _ild_total(amounts: dict[str, float | None]) -> float | None:
    known = [amount for pattern in ILD if (amount := amounts[pattern.key]) is not None]
    return sum(known) if len(known) == len(ILD) else None
