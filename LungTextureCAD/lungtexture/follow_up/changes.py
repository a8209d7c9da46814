"""From what was measured of a nodule in both scans to its change."""

import math
from dataclasses import dataclass, replace

from lungtexture.follow_up.match import HIDDEN_GROWTH, NO_OUTLINE, SLIGHT_GAIN, TOO_NOISY, Match, Sighting
from lungtexture.nodules.classes import NON_SOLID, PART_SOLID, SOLID
from lungtexture.nodules.course import (
    DAYS_PER_MONTH,
    GONE,
    GROWING,
    GROWTH_MM,
    NEW,
    SLOWLY_GROWING,
    SMALLER,
    STABLE,
    UNCERTAIN,
    Course,
)
from lungtexture.nodules.result import NoduleFindings, Point, rounded

VOLUME_GROWTH = 1.25
"""The ratio from which the British Thoracic Society calls it growth."""
PLAIN_FACTOR = 3.0
"""A change in volume by this factor is beyond any doubt about the outlines. Swept: 2 to 5 change no call."""
WIDEST_NOISE_MM = 2.0
"""Where repeat scans differ by more, growth by Fleischner's measure could hide, and no nodule is called stable."""
LEAST_SOLID_GAIN_MM3 = 10.0
"""A vessel that crosses ground glass varies by less. Swept: 0 to 40 change no call."""


@dataclass(frozen=True)
class Size:
    """A nodule in one scan. The solid part is the whole of a solid nodule, and 0 in a non-solid one."""

    texture: str
    diameter_mm: float | None
    solid_diameter_mm: float | None
    volume_mm3: float | None


@dataclass(frozen=True)
class NoduleChange:
    """A nodule of either scan.

    The scan's diameters are those in force. The prior's follow from them and from the two volumes, which are measured
    alike, so they may differ from what a reading of the prior alone gives. Diameters that the reader typed stand.

    Attributes:
        change: one of CHANGES: the reader's word, or else `measured_change`.
        point: LPS mm, as is `prior_point`: the matching place, even where there is no nodule.
        size: None where there is no nodule, as is `prior_size`.
        name: empty where no point or proposal stands on it, as are `prior_name` and the IDs.
        unread: only an unread proposal stands for it, so it is no finding.
        noise_percent: the change in volume that repeat scans would stay within.
        doubling_days: only for a nodule that has grown beyond the noise.
        solid_grew: its solid part is new, or has grown.
        prior_read_mm: the diameter in the prior's own reading, where that has it as a point or a proposal.
        doubt: why the measured change is uncertain. Show it through `translated`.
    """

    change: str
    measured_change: str
    point: Point
    prior_point: Point
    size: Size | None
    prior_size: Size | None
    name: str = ""
    prior_name: str = ""
    nodule_id: str = ""
    prior_id: str = ""
    unread: bool = False
    volume_change_percent: float | None = None
    noise_percent: float | None = None
    doubling_days: float | None = None
    solid_grew: bool = False
    prior_read_mm: float | None = None
    doubt: str = ""
    mended: bool = False

    @property
    def growth_mm(self) -> float | None:
        if not (self.size and self.prior_size):
            return None
        return _gain(self.size.diameter_mm, self.prior_size.diameter_mm)

    @property
    def solid_growth_mm(self) -> float | None:
        if not (self.size and self.prior_size):
            return None
        return _gain(self.size.solid_diameter_mm, self.prior_size.solid_diameter_mm)

    @property
    def only_retyped(self) -> bool:
        """Its type differs between the scans, although it measures the same in both."""
        retyped = bool(self.size and self.prior_size and self.size.texture != self.prior_size.texture)
        same_core = self.solid_growth_mm is not None and abs(self.solid_growth_mm) <= GROWTH_MM
        return retyped and same_core and self.measured_change == STABLE

    def course(self, days: int) -> Course:
        """What was measured. The guidelines put the reader's word before it."""
        months = days / DAYS_PER_MONTH
        return Course(self.measured_change, months, self.growth_mm, self.solid_growth_mm, self.solid_grew)


def change_of(match: Match, nodule: NoduleFindings | None, prior: NoduleFindings | None, days: int) -> NoduleChange:
    """`nodule` and `prior` are the points or proposals that stand on it."""
    row = NoduleChange(
        change=UNCERTAIN,
        measured_change=UNCERTAIN,
        point=match.current.point,
        prior_point=match.prior.point,
        size=_size(match.current, nodule),
        prior_size=_size(match.prior, prior),
        nodule_id=nodule.id if nodule else "",
        prior_id=prior.id if prior else "",
        unread=not any(each and each.is_finding for each in (nodule, prior)),
        prior_read_mm=prior.diameter_mm if prior else None,
        doubt=match.doubt,
        mended=match.mended,
    )
    if not match.doubt:
        row = _judged(row, match, nodule, prior, days)
    said = nodule.overrides.change if nodule else None
    return replace(row, change=GROWING if said == SLOWLY_GROWING else said or row.measured_change)


def equivalent_mm(volume_mm3: float) -> float:
    """The diameter of a ball."""
    return math.cbrt(6 * max(volume_mm3, 0) / math.pi)


def _size(sighting: Sighting, nodule: NoduleFindings | None) -> Size | None:
    if nodule:
        volume_mm3 = None if _typed(nodule) else sighting.volume_mm3 or nodule.volume_mm3
        return Size(nodule.texture, nodule.diameter_mm, nodule.solid_diameter_mm, volume_mm3)
    if sighting.texture is None:
        return None
    return Size(sighting.texture, sighting.diameter_mm, sighting.solid_diameter_mm, sighting.volume_mm3)


def _judged(
    row: NoduleChange, match: Match, nodule: NoduleFindings | None, prior: NoduleFindings | None, days: int
) -> NoduleChange:
    if row.prior_size is None:
        return replace(row, measured_change=NEW)
    if row.size is None:
        return replace(row, measured_change=GONE)
    size, prior_size = row.size, row.prior_size
    if _typed(nodule) or _typed(prior):
        row = _by_diameters(row)
    elif size.diameter_mm and match.current.volume_mm3 and match.prior.volume_mm3 and match.noise_mm3:
        ratio = match.current.volume_mm3 / match.prior.volume_mm3
        prior_size = replace(
            prior_size, diameter_mm=_prior_diameter_mm(size.diameter_mm, prior_size.diameter_mm, ratio)
        )
        noise = match.noise_mm3 / min(match.current.volume_mm3, match.prior.volume_mm3)
        row = _by_volumes(replace(row, prior_size=prior_size), ratio, noise, match.free_share, days)
    else:
        return replace(row, doubt=NO_OUTLINE)
    typed_core = any(each and each.overrides.solid_diameter_mm is not None for each in (nodule, prior))
    return _with_solid_part(row, match, size, prior_size, typed_core)


def _prior_diameter_mm(now_mm: float, own_mm: float | None, ratio: float) -> float:
    """From the ratio of the volumes, unless only a remnant is left, whose diameter is too coarse to scale up."""
    if ratio * PLAIN_FACTOR <= 1 and own_mm and own_mm > now_mm + GROWTH_MM:
        return own_mm
    return now_mm / math.cbrt(ratio)


def _by_diameters(row: NoduleChange) -> NoduleChange:
    if row.growth_mm is None:
        return replace(row, doubt=NO_OUTLINE)
    if abs(row.growth_mm) <= GROWTH_MM:
        return replace(row, measured_change=STABLE)
    return replace(row, measured_change=GROWING if row.growth_mm > 0 else SMALLER)


def _by_volumes(row: NoduleChange, ratio: float, noise: float, free_share: float, days: int) -> NoduleChange:
    """`noise` is a share of the smaller volume, so that the scans could be swapped.

    A nodule that grows alike on all sides shows only its `free_share` of the gain.
    """
    assert row.size and row.size.diameter_mm
    diameter_mm = row.size.diameter_mm
    row = replace(row, volume_change_percent=100 * (ratio - 1), noise_percent=100 * noise)
    all_round = 1 + (ratio - 1) / free_share
    by_diameter = abs(row.growth_mm or 0) > GROWTH_MM
    if ratio > 1 + noise:
        if by_diameter or all_round >= VOLUME_GROWTH:
            return replace(row, measured_change=GROWING, doubling_days=days / math.log2(ratio) if days > 0 else None)
        return replace(row, doubt=SLIGHT_GAIN)
    if 1 / ratio > 1 + noise and (by_diameter or 1 / ratio >= VOLUME_GROWTH):
        return replace(row, measured_change=SMALLER)
    if by_diameter or _could_hide_growth(noise, diameter_mm):
        return replace(row, doubt=TOO_NOISY)
    if all_round > 1 + noise or _could_hide_growth(noise / free_share, diameter_mm):
        return replace(row, doubt=HIDDEN_GROWTH)
    return replace(row, measured_change=STABLE)


def _could_hide_growth(noise: float, diameter_mm: float) -> bool:
    return diameter_mm * (math.cbrt(1 + noise) - 1) > WIDEST_NOISE_MM


def _with_solid_part(row: NoduleChange, match: Match, size: Size, prior_size: Size, typed: bool) -> NoduleChange:
    """A solid part that grows makes the nodule a growing one, whatever its outline does."""
    core_mm = size.solid_diameter_mm
    now_mm3, before_mm3 = match.current.solid_volume_mm3, match.prior.solid_volume_mm3
    if size.texture == prior_size.texture == SOLID:
        return replace(row, prior_size=replace(prior_size, solid_diameter_mm=prior_size.diameter_mm))
    if size.texture == prior_size.texture == NON_SOLID or core_mm is None:
        return row
    if typed or now_mm3 is None or before_mm3 is None:
        gain_mm = _gain(core_mm, prior_size.solid_diameter_mm) or 0
        grew = size.texture == PART_SOLID and gain_mm > GROWTH_MM
    else:
        gain_mm = equivalent_mm(now_mm3) - equivalent_mm(before_mm3)
        gained = rounded(gain_mm, 1) > GROWTH_MM and now_mm3 - before_mm3 > LEAST_SOLID_GAIN_MM3
        grew = gained and size.texture != NON_SOLID
        before_mm = 0.0 if grew and prior_size.texture == NON_SOLID else max(core_mm - gain_mm, 0)
        row = replace(row, prior_size=replace(prior_size, solid_diameter_mm=before_mm))
    return replace(row, measured_change=GROWING, solid_grew=True, doubt="") if grew else row


def _typed(nodule: NoduleFindings | None) -> bool:
    return nodule is not None and nodule.overrides.diameter_mm is not None


def _gain(now: float | None, before: float | None) -> float | None:
    """Between the sizes as they are printed."""
    return None if now is None or before is None else round(rounded(now, 1) - rounded(before, 1), 1)
