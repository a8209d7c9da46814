"""All that a training run draws from, and how often it draws each. The weights and chances are set by eye."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from lungtexture.nodules.search.settings import LEVELS, SearchSettings
from lungtexture.nodules.search.volumes import Volume, windowed_volume
from lungtexture.training.nodules.bank import Bank
from lungtexture.training.nodules.cases import CLASS_LIMITS, NODULE, SURE_READERS, NoduleCase, compact
from lungtexture.training.search import lesions, reshaping
from lungtexture.training.search.hosts import THIN_MM, Host
from lungtexture.training.search.lesions import SAME_SLICES_RATIO, Lesion
from lungtexture.training.search.pleura import pleura_beside

LEVEL_DIAMETERS_MM = ((3.0, 17.0), (12.0, 36.0), (28.0, 90.0))
"""What the finder learns to mark at each level."""
_READER_WEIGHTS = {1: 0.15, 2: 0.5}
_SUBSOLID_WEIGHT, _LARGE_WEIGHT = 3.0, 2.0
_PLEURAL_WEIGHT = 2.0
_ZOOMS = ((0.85, 1.2), (0.9, 2.0), (1.3, 3.2))
_NODULES_PER_SIMULATED, _NODULES_PER_SHAM = 6, 8
_SIMULATED_WEIGHT = 0.7
_CLEAR_SHAM_CHANCE, _LAST_RESORT_WEIGHT = 0.5, 1e-9
_THIN_HOST_WEIGHT, _THICK_HOST_WEIGHT, _DISEASED_WEIGHT = 2.5, 0.4, 0.5
_THICK_FROM_MM = 3.5
_WHOLE_LUNGS_MM3 = 2e6
"""A scan that shows less lung is drawn less often."""
_WHOLE_CASE_WEIGHT = 6
_SLICES_IN_A_SHARP_LESION = 7
"""One that fills so many can be pasted among thinner slices without looking blurred."""
_MASS_SHARE = 0.55
"""Only what is so dense is enlarged to a mass."""
_HAZY_CHANCE, _HAZY_MM = 0.25, (4, 40)
_RESHAPED_FROM_MM = 10
_HOLLOW_CHANCE, _SPICULATED_CHANCE, _STRETCHED_CHANCE = 0.12, 0.3, 0.5
_ATTACHED_CHANCE = 0.2
"""That a nodule which lay free is pasted against the pleura."""
_ATTACHED_DEPTH_RADII = (0.0, 0.85)
"""Of its middle: from a broad base to a narrow neck."""
_SUNKEN_SHOWING = 0.8
"""With its middle on the pleura, a nodule shows about this share of its diameter."""
_RIM_MM = 4.5
"""The depth of the sites from which the pleura is looked for."""
_FAINTEST_SHARE_MM = 0.7
"""A lesion's share of tissue times its diameter. A fainter one is lost among vessels, and teaches false proposals."""
_WALL_SHARE = 0.08
_LEAST_DEPTH_RADII = 0.35
_PLEURAL_SLACK_MM = 1.0


@dataclass(frozen=True, eq=False)
class Real:
    """A nodule in its own surroundings, which may be no more than the slices that it fills."""

    volume: Volume
    place: np.ndarray
    diameter_mm: float
    patient: str


@dataclass(frozen=True, eq=False)
class Pasted:
    """A lesion in a host, with the middle and the diameter of what shows."""

    filling: Volume
    place: np.ndarray
    diameter_mm: float


class Stock:
    def __init__(
        self, hosts: Sequence[Host], cases: Sequence[NoduleCase], settings: SearchSettings, rng: Generator
    ) -> None:
        self.hosts = hosts
        self.rng = rng
        self._host_weights = np.array([_host_weight(host) for host in hosts])
        self.reals = [_real(case, settings) for case in cases]
        outlined = [case for case in cases if case.kind == NODULE]
        lifted = {case: lesions.lifted(case, rng) for case in outlined}
        weights = {case: _weight(case, lifted.get(case)) for case in cases}
        self._real_weights = np.array([weights[case] * (_WHOLE_CASE_WEIGHT if case.whole else 1) for case in cases])
        self._real_sizes = np.array([real.diameter_mm for real in self.reals])
        self._real_weights = self._real_weights * np.where(self._real_sizes >= _RESHAPED_FROM_MM, _LARGE_WEIGHT, 1)
        made = list(lesions.simulated(len(outlined) // _NODULES_PER_SIMULATED + 1, Bank([compact(cases[0])], "cpu")))
        self.lesions = [*lifted.values(), *made]
        self._weights = np.array([weights[case] for case in outlined] + [_SIMULATED_WEIGHT] * len(made))
        self._sizes = np.array([lesion.diameter_mm for lesion in self.lesions])
        self._slices_mm = np.array([lesion.slice_mm for lesion in self.lesions])
        self._dense = np.array([_typical_share(lesion.filling) >= _MASS_SHARE for lesion in self.lesions])
        self._nothings = [one for case in outlined[::_NODULES_PER_SHAM] if (one := lesions.nothing(case, rng))]

    def host(self) -> Host:
        return self.hosts[draw(self._host_weights, self.rng)]

    def real(self, level: int | None = None) -> Real | None:
        """One of a size for this level, if there is any."""
        low, high = (0, np.inf) if level is None else LEVEL_DIAMETERS_MM[level]
        weights = self._real_weights * ((low <= self._real_sizes) & (self._real_sizes <= high))
        return self.reals[draw(weights, self.rng)] if weights.any() else None

    def nodule(self, host: Host, level: int, among: np.ndarray | None = None) -> Pasted | None:
        """A lesion for this level, at one of the host's sites, or at one of those with these numbers."""
        zoom = self.rng.uniform(*_ZOOMS[level])
        low, high = LEVEL_DIAMETERS_MM[level]
        sharp = zoom * self._slices_mm <= SAME_SLICES_RATIO * host.slice_mm
        sharp |= self._sizes >= _SLICES_IN_A_SHARP_LESION * self._slices_mm
        weights = self._weights * (sharp & (low <= zoom * self._sizes) & (zoom * self._sizes <= high))
        if level == LEVELS - 1:
            weights = weights * self._dense
        if not weights.any():
            return None
        number = draw(weights, self.rng)
        lesion = self.lesions[number]
        diameter_mm = zoom * lesion.diameter_mm
        among = np.arange(len(host.sites.places)) if among is None else among
        depths_mm = host.sites.depths_mm[among]
        attached = _is_pleural(lesion) or self.rng.random() < _ATTACHED_CHANCE
        fitting = among[depths_mm <= _RIM_MM if attached else fits(lesion, zoom, depths_mm)]
        if not len(fitting):
            return None
        site = fitting[self.rng.integers(len(fitting))]
        middle = host.sites.places[site]
        if attached and (pleura := pleura_beside(host.pyramid.own, middle, host.sites.outward[site])):
            depth_radii = self.rng.uniform(*_ATTACHED_DEPTH_RADII)
            middle = pleura.inside_by(depth_radii * diameter_mm / 2)
            diameter_mm = max(diameter_mm * np.interp(depth_radii, (0, 1), (_SUNKEN_SHOWING, 1)), low)
        lesion = lesion.facing(host.sites.outward[site], self.rng, zoom)
        if self._dense[number]:
            lesion = self._reshaped(lesion)
        filling = lesion.placed(middle, host.pyramid.own.axes[0])
        if _typical_share(filling) * diameter_mm < _FAINTEST_SHARE_MM:
            return None
        place = lesions.showing_middle(host.pyramid.levels[level], filling)
        return None if place is None else Pasted(filling, place, diameter_mm)

    def _reshaped(self, lesion: Lesion) -> Lesion:
        rng = self.rng
        large = lesion.diameter_mm >= _RESHAPED_FROM_MM
        if large and rng.random() < _STRETCHED_CHANCE:
            lesion = reshaping.stretched(lesion, rng)
        if _HAZY_MM[0] <= lesion.diameter_mm <= _HAZY_MM[1] and rng.random() < _HAZY_CHANCE:
            return reshaping.hazy(lesion, rng)
        if large and rng.random() < _SPICULATED_CHANCE:
            lesion = reshaping.spiculated(lesion, rng)
        if large and rng.random() < _HOLLOW_CHANCE:
            lesion = reshaping.hollow(lesion, rng)
        return lesion

    def sham(self, host: Host) -> Lesion:
        """Vessels of this host, or clear lung of a stack, so that pasting is no sign of a nodule."""
        if self._nothings and (self.rng.random() < _CLEAR_SHAM_CHANCE or not host.sites.vessel.any()):
            return self._nothings[self.rng.integers(len(self._nothings))]
        depths_mm = host.sites.depths_mm
        site = draw(np.where(host.sites.vessel & (depths_mm > np.median(depths_mm)), 1, _LAST_RESORT_WEIGHT), self.rng)
        return lesions.vessels(host.pyramid.own, host.sites.places[site]).facing(np.zeros(2), self.rng)


def fits(lesion: Lesion, zoom: float, depths_mm: np.ndarray) -> np.ndarray:
    """A nodule that touched the chest wall lies near it again."""
    radius_mm = zoom * lesion.diameter_mm / 2
    deep_enough = depths_mm >= _LEAST_DEPTH_RADII * radius_mm
    if not _is_pleural(lesion):
        return deep_enough
    return np.asarray(deep_enough & (depths_mm <= radius_mm + _PLEURAL_SLACK_MM))


def draw(weights: np.ndarray, rng: Generator) -> int:
    sums = weights.cumsum()
    return int(np.searchsorted(sums, rng.random() * sums[-1], side="right"))


def is_sure(case: NoduleCase) -> bool:
    return len(case.scores) >= SURE_READERS


def is_solid(case: NoduleCase) -> bool:
    return case.score > CLASS_LIMITS[1]


def _typical_share(filling: Volume) -> float:
    shares = filling.values
    return float(np.square(shares).sum() / max(shares.sum(), 1))


def _is_pleural(lesion: Lesion) -> bool:
    return bool(np.hypot(*lesion.wall) >= _WALL_SHARE)


def _weight(case: NoduleCase, lesion: Lesion | None) -> float:
    weight = _READER_WEIGHTS.get(len(case.scores), 1.0)
    if not is_solid(case):
        return weight * _SUBSOLID_WEIGHT
    return weight * _PLEURAL_WEIGHT if lesion and _is_pleural(lesion) else weight


def _host_weight(host: Host) -> float:
    lungs = host.lungs.mask
    weight = min(float(lungs.values.sum() * lungs.steps_mm.prod()) / _WHOLE_LUNGS_MM3, 1)
    if host.diseased:
        weight *= _DISEASED_WEIGHT
    if host.slice_mm <= THIN_MM:
        return weight * _THIN_HOST_WEIGHT
    return weight * _THICK_HOST_WEIGHT if host.slice_mm > _THICK_FROM_MM else weight


def _real(case: NoduleCase, settings: SearchSettings) -> Real:
    volume = windowed_volume(case.scan, settings)
    return Real(volume, volume.places(np.argwhere(case.outline).mean(axis=0)), lesions.diameter_of(case), case.patient)
