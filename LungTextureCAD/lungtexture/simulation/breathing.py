"""Another breath and another position on the couch, as a formula.

It is built from the body's mechanics, and has nothing in common with the lattice of shifts that registration fits.
Its numbers are assumptions about a breath, and are part of the measure: none is fitted.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from lungtexture.scan.scan import Scan

_THINNING = 6
_SHARES_OF_BREATH = (0.15, 0.25, 0.6)
"""Taken up in width, depth and height."""
_DOWNWARD_GAIN, _DOWNWARD_POWER = 1.2, 1.5
_FRONT_TRAVEL, _MORE_TRAVEL_BEHIND = 0.7, 0.6
_MOST_LAG, _DOME_STEEPNESS = 0.4, 6
_BULGES = 40
_BULGE_WIDTH_MM = (12.0, 45.0)
_BULGE_STRAIN = 0.05
_SLIP_WIDTH_MM = 4.0
_SLIP_SHARE = 0.15
"""Of the diaphragm's travel, by which the lower lobes slide along the fissure."""
_FISSURE_NORMAL = np.array([0.0, 0.8, -0.6])
_ALONG_FISSURE = np.array([0.0, 0.6, 0.8])
_TURN_DEGREES = 3.0
_COUCH_MM = 60.0
_RIGID_FADE_MM = 12.0
_STEP_MM = 0.5
_NEWTON_STEPS = 12


@dataclass(frozen=True, eq=False)
class Breath:
    """Takes points of a repeat scan to those of the first, in LPS mm.

    Attributes:
        low: a corner of the lungs' box in the first scan, as is `high`.
        depth: about the share by which the lungs are larger in the repeat; negative for a shallower breath.
        lag: by which one half of the diaphragm travels more than the other.
        bulges: local swellings, as rows of a centre, a width and a shift.
        rigid: balls that keep their shape, as rows of a centre in the first scan and a radius.
    """

    low: np.ndarray
    high: np.ndarray
    depth: float
    lag: float
    bulges: np.ndarray
    turn: np.ndarray
    couch: np.ndarray
    rigid: np.ndarray

    @classmethod
    def random(cls, rng: np.random.Generator, lungs: Scan, depth: float, rigid: ArrayLike = ()) -> "Breath":
        """`lungs` is the first scan's map of them."""
        indices = np.argwhere(lungs.voxels[:, ::_THINNING, ::_THINNING])[:, ::-1] * (_THINNING, _THINNING, 1)
        lung_points = lungs.to_world(indices)
        widths = rng.uniform(*_BULGE_WIDTH_MM, (_BULGES, 1))
        shifts = rng.normal(0, _BULGE_STRAIN, (_BULGES, 3)) * widths
        return cls(
            low=lung_points.min(0),
            high=lung_points.max(0),
            depth=depth,
            lag=rng.uniform(-_MOST_LAG, _MOST_LAG),
            bulges=np.hstack([rng.choice(lung_points, _BULGES), widths, shifts]),
            turn=Rotation.from_rotvec(rng.normal(0, _TURN_DEGREES, 3), degrees=True).as_matrix(),
            couch=rng.uniform(-_COUCH_MM, _COUCH_MM, 3),
            rigid=np.reshape(rigid, (-1, 4)),
        )

    def to_first(self, points: np.ndarray) -> np.ndarray:
        """For (..., 3) points."""
        posed = self._posed(points)
        shift = self._shift(posed)
        for *centre, radius_mm in self.rigid:
            middle = self._unshifted(np.array(centre))
            beyond = (np.linalg.norm(posed - middle, axis=-1, keepdims=True) - radius_mm) / _RIGID_FADE_MM
            shift += (centre - middle - shift) * (1 + np.cos(np.pi * beyond.clip(0, 1))) / 2
        return np.asarray(posed + shift)

    def to_repeat(self, points: np.ndarray) -> np.ndarray:
        """For (n, 3) points of the first scan."""
        guess = np.asarray(points + self.couch, float)
        for _ in range(_NEWTON_STEPS):
            here = self.to_first(guess)
            slopes = np.stack([self.to_first(guess + step) - here for step in _STEP_MM * np.eye(3)], -1) / _STEP_MM
            guess += np.linalg.solve(slopes, (points - here)[..., None])[..., 0]
        return guess

    def _posed(self, points: np.ndarray) -> np.ndarray:
        middle = (self.low + self.high) / 2
        return np.asarray((points - self.couch - middle) @ self.turn.T + middle)

    def _unshifted(self, point: np.ndarray) -> np.ndarray:
        guess = point
        for _ in range(2 * _NEWTON_STEPS):
            guess = point - self._shift(guess)
        return guess

    def _shift(self, points: np.ndarray) -> np.ndarray:
        """The apex and the back stay. The diaphragm does most of the work, behind more than in front."""
        size = self.high - self.low
        across, behind, up = np.moveaxis((points - self.low) / size, -1, 0)
        down = _DOWNWARD_GAIN * np.tanh(np.maximum(1 - up, 0) ** _DOWNWARD_POWER)
        travel_mm = _SHARES_OF_BREATH[2] * self.depth * size[2]
        by_dome = 1 + self.lag * np.tanh(_DOME_STEEPNESS * (across - 0.5))
        shift = np.stack(
            [
                -_SHARES_OF_BREATH[0] * self.depth * size[0] * (across - 0.5),
                _SHARES_OF_BREATH[1] * self.depth * size[1] * (1 - behind),
                travel_mm * down * (_FRONT_TRAVEL + _MORE_TRAVEL_BEHIND * behind) * by_dome,
            ],
            -1,
        )
        below_fissure = np.tanh((points - (self.low + self.high) / 2) @ _FISSURE_NORMAL / _SLIP_WIDTH_MM)
        shift += _SLIP_SHARE * travel_mm / 2 * below_fissure[..., None] * _ALONG_FISSURE
        centres, widths, amounts = np.split(self.bulges, [3, 4], axis=1)
        squared = (points**2).sum(-1, keepdims=True) - 2 * points @ centres.T + (centres**2).sum(-1)
        return np.asarray(shift + np.exp(-squared / (2 * widths.T**2)) @ amounts)
