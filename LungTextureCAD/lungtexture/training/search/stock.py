"""All that a training run draws from, and how often it draws each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from lungtexture.nodules.search.settings import LEVELS, SearchSettings
from lungtexture.nodules.search.volumes import Volume, windowed_volume
from lungtexture.training.nodules.bank import Bank
from lungtexture.training.nodules.cases import CLASS_LIMITS, NODULE, SURE_READERS, NoduleCase, compact
from lungtexture.training.search import lesions
from lungtexture.training.search.hosts import THIN_MM, Host
from lungtexture.training.search.lesions import SAME_SLICES_RATIO, Lesion

LEVEL_DIAMETERS_MM = ((3.0, 17.0), (12.0, 36.0), (28.0, 90.0))
"""What the finder learns to mark at each level."""
_READER_WEIGHTS = {1: 0.15, 2: 0.5}
_SUBSOLID_WEIGHT = 2.0
_ZOOMS = ((0.85, 1.2), (0.9, 1.6), (1.3, 3.2))
_NODULES_PER_SIMULATED, _NODULES_PER_SHAM = 6, 8
_SIMULATED_WEIGHT = 0.7
_THIN_HOST_WEIGHT, _THICK_HOST_WEIGHT, _DISEASED_WEIGHT = 2.5, 0.4, 0.35
_THICK_FROM_MM = 3.5
_WHOLE_CASE_WEIGHT = 6
_SLICES_IN_A_SHARP_LESION = 7
"""One that fills so many can be pasted among thinner slices without looking blurred."""
_MASS_SHARE = 0.55
"""Only what is so dense is enlarged to a mass."""
_FADED_CHANCE, _FADED_SHARE, _FADED_MM = 0.15, (0.25, 0.65), (6, 25)
"""Solid nodules lend their shapes to subsolid ones, of which there are few."""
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


class Stock:
    def __init__(
        self, hosts: Sequence[Host], cases: Sequence[NoduleCase], settings: SearchSettings, rng: Generator
    ) -> None:
        self.hosts = hosts
        self.rng = rng
        self._host_weights = np.array([_host_weight(host) for host in hosts])
        self.reals = [_real(case, settings) for case in cases]
        self._real_weights = np.array([_weight(case) * (_WHOLE_CASE_WEIGHT if case.whole else 1) for case in cases])
        self._real_sizes = np.array([real.diameter_mm for real in self.reals])
        outlined = [case for case in cases if case.kind == NODULE]
        made = list(lesions.simulated(len(outlined) // _NODULES_PER_SIMULATED + 1, Bank([compact(cases[0])], "cpu")))
        self.lesions = [lesions.lifted(case, rng) for case in outlined] + made
        self._weights = np.array([*map(_weight, outlined), *[_SIMULATED_WEIGHT] * len(made)])
        self._sizes = np.array([lesion.diameter_mm for lesion in self.lesions])
        self._slices_mm = np.array([lesion.slice_mm for lesion in self.lesions])
        self._dense = np.array([_typical_share(lesion) >= _MASS_SHARE for lesion in self.lesions])
        self._nothings = [one for case in outlined[::_NODULES_PER_SHAM] if (one := lesions.nothing(case, rng))]

    def host(self) -> Host:
        return self.hosts[draw(self._host_weights, self.rng)]

    def real(self, level: int | None = None) -> Real | None:
        """One of a size for this level, if there is any."""
        low, high = (0, np.inf) if level is None else LEVEL_DIAMETERS_MM[level]
        weights = self._real_weights * ((low <= self._real_sizes) & (self._real_sizes <= high))
        return self.reals[draw(weights, self.rng)] if weights.any() else None

    def nodule(self, host: Host, level: int, among: np.ndarray | None = None) -> tuple[Lesion, np.ndarray] | None:
        """A lesion for this level, and where it fits among the host's sites, or among those with these numbers."""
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
        can_fade = self._dense[number] and _FADED_MM[0] <= zoom * lesion.diameter_mm <= _FADED_MM[1]
        if can_fade and self.rng.random() < _FADED_CHANCE:
            lesion = lesion.faded(self.rng.uniform(*_FADED_SHARE))
        among = np.arange(len(host.sites.places)) if among is None else among
        fitting = among[fits(lesion, zoom, host.sites.depths_mm[among])]
        if not len(fitting):
            return None
        site = fitting[self.rng.integers(len(fitting))]
        return lesion.facing(host.sites.outward[site], self.rng, zoom), host.sites.places[site]

    def sham(self, host: Host) -> Lesion:
        """Vessels of this host, or clear lung of a stack, so that pasting is no sign of a nodule."""
        if self._nothings and (self.rng.random() < 0.5 or not host.sites.vessel.any()):
            return self._nothings[self.rng.integers(len(self._nothings))]
        depths_mm = host.sites.depths_mm
        site = draw(np.where(host.sites.vessel & (depths_mm > np.median(depths_mm)), 1, 1e-9), self.rng)
        return lesions.vessels(host.pyramid.own, host.sites.places[site]).facing(np.zeros(2), self.rng)


def fits(lesion: Lesion, zoom: float, depths_mm: np.ndarray) -> np.ndarray:
    """A nodule that touched the chest wall does so again."""
    radius_mm = zoom * lesion.diameter_mm / 2
    deep_enough = depths_mm >= _LEAST_DEPTH_RADII * radius_mm
    if np.hypot(*lesion.wall) < _WALL_SHARE:
        return deep_enough
    return np.asarray(deep_enough & (depths_mm <= radius_mm + _PLEURAL_SLACK_MM))


def draw(weights: np.ndarray, rng: Generator) -> int:
    sums = weights.cumsum()
    return int(np.searchsorted(sums, rng.random() * sums[-1], side="right"))


def is_sure(case: NoduleCase) -> bool:
    return len(case.scores) >= SURE_READERS


def is_solid(case: NoduleCase) -> bool:
    return case.score > CLASS_LIMITS[1]


def _typical_share(lesion: Lesion) -> float:
    shares = lesion.filling.values
    return float(np.square(shares).sum() / max(shares.sum(), 1))


def _weight(case: NoduleCase) -> float:
    return _READER_WEIGHTS.get(len(case.scores), 1) * (1 if is_solid(case) else _SUBSOLID_WEIGHT)


def _host_weight(host: Host) -> float:
    weight = _DISEASED_WEIGHT if host.diseased else 1.0
    if host.slice_mm <= THIN_MM:
        return weight * _THIN_HOST_WEIGHT
    return weight * _THICK_HOST_WEIGHT if host.slice_mm > _THICK_FROM_MM else weight


def _real(case: NoduleCase, settings: SearchSettings) -> Real:
    volume = windowed_volume(case.scan, settings)
    return Real(volume, volume.places(np.argwhere(case.outline).mean(axis=0)), lesions.diameter_of(case), case.patient)
