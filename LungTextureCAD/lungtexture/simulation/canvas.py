"""Lungs being painted, and the scanner through which new tissue is seen. Numbers are set by eye against real scans.

In the painters, a *share* is the part of a voxel's content that is replaced, from 0 to 1. A `_SCALE_MM` is the width
of a random field's features, and an `_UNEVENNESS` the weight of such a field, whose variance is 1.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import ndimage, special

from lungtexture.simulation import fields, textures

AIR_HU = -1000.0
TISSUE_HU = 35.0
VISIBLE_SHARE = 0.01
"""Texture is not worked out where less of it would show."""

# The scan's sharpness and noise
POINT_SPREAD_MM = (0.3, 0.75)
POINT_SPREAD_FACTOR = (0.85, 1.15)
PLEURA_PIXELS = 3
PLEURAL_STEP_HU = 720.0
STEEP_STEP_QUANTILE = 0.9
STEEPNESS_LIMITS = (0.01, 0.99)
NOISE_STEP_QUANTILE = 0.35
NOISE_PER_STEP = 1.4
GRAIN_MM = (0.3, 0.7)
GRAIN_FACTOR = (0.6, 1.1)

# Vessels and the lungs' edge
VESSELS_FROM_HU = -780
VESSEL_RAMP_HU = 400
VESSELS_BELOW_PLEURA_MM = 3
ENVELOPE_BLUR_MM = 1.5
ENVELOPE_GAIN = 6
ENVELOPE_CUT = 0.3
LEAST_LUNG_NEARBY = 0.05

# Mottling
BROAD_UNEVENNESS = (0.05, 0.25)
BROAD_SCALE_MM = (8, 30)
FINE_UNEVENNESS = (0.02, 0.2)
FINE_SCALE_MM = (1.5, 5)
FINE_FADING_POWER = 0.3
"""Of the slice thickness."""

# Laying a tile
SLICE_EDGE_WEIGHT = 0.75
TILE_WARP_MM = 1.8
TILE_WARP_SCALE_MM = 25
TILE_SHIFT_MM = (0, 99)
TILE_STRETCH = (0.8, 1.25)

# Airways. A wander is the standard deviation of a change in direction, which is about 1 long.
MM2_PER_CM2 = 100
SLICES_PER_AIRWAY = 5
MOST_AIRWAYS_PER_SLICE = 14
IN_PLANE = (0, 1, 1)
HEADING_WANDER = (0.35, 0.4, 0.4)
MOST_BRANCHES = 4
BRANCH_MM = (3, 11)
BRANCH_WANDER = 0.15
BEADED_WANDER = 0.3
BRANCH_TAPER = 0.85
RADIUS_SPREAD = 0.15
BEADED_RADIUS_SPREAD = 0.2
ONWARD_CHANCE = 0.65
FORK_WANDER = 0.5


@dataclass
class Canvas:
    """Axial slices in HU, ordered (z, y, x) towards superior, posterior and left. One slice is enough.

    Painting changes `hu`, and writes Pattern.value into `painted`; `honeycombing` marks a part of the fibrosis.
    `variants` are the texture tiles to draw from.
    """

    hu: np.ndarray
    lungs: np.ndarray
    spacing: np.ndarray
    thickness_mm: float
    rng: Generator
    variants: range = range(1)
    painted: np.ndarray = field(init=False)
    honeycombing: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.painted = np.zeros(self.hu.shape, np.uint8)
        self.honeycombing = np.zeros(self.hu.shape, bool)
        self._point_spread_mm = self._measured_point_spread() * self.rng.uniform(*POINT_SPREAD_FACTOR)

    def _measured_point_spread(self) -> float:
        """From the steepest steps across the pleura, so that a lesion is as crisp as the lung around it."""
        pleura = ndimage.maximum_filter1d(np.diff(self.lungs), PLEURA_PIXELS)
        if not pleura.any():
            return float(np.mean(POINT_SPREAD_MM))
        steps_hu = np.abs(np.diff(self.hu))[pleura]
        steep_hu = float(np.quantile(steps_hu, STEEP_STEP_QUANTILE))
        steepness = np.clip(steep_hu / PLEURAL_STEP_HU, *STEEPNESS_LIMITS)
        sigmas_per_pixel = 2 * special.ndtri(0.5 + steepness / 2)
        return float(np.clip(self.spacing[2] / sigmas_per_pixel, *POINT_SPREAD_MM))

    @property
    def vessels(self) -> np.ndarray:
        """From 0 to 1: what is much denser than lung, away from the pleura."""
        dense = fields.ramp(self.hu, VESSELS_FROM_HU, VESSEL_RAMP_HU)
        return np.where(self.depth_mm > VESSELS_BELOW_PLEURA_MM, dense, 0)

    @cached_property
    def depth_mm(self) -> np.ndarray:
        """Distance from the pleura within the slice."""
        planes = [ndimage.distance_transform_edt(plane, self.spacing[1:]) for plane in self.lungs]
        return np.array(planes, np.float32)

    @cached_property
    def envelope(self) -> np.ndarray:
        """The lungs with their partial-volume rim, so that no dark line is left under the pleura."""
        soft = self.blur(self.lungs, ENVELOPE_BLUR_MM)
        return fields.ramp(soft * ENVELOPE_GAIN, ENVELOPE_CUT)

    @cached_property
    def position_mm(self) -> list[np.ndarray]:
        """Broadcastable z, y and x."""
        axes: tuple[np.ndarray, ...] = np.indices(self.hu.shape, np.float32, sparse=True)
        return [axis * float(step) for axis, step in zip(axes, self.spacing, strict=True)]

    @cached_property
    def noise_hu(self) -> float:
        """The scan's own noise, from the differences between neighbours in the lungs."""
        steps = np.abs(np.diff(self.hu))[self.lungs[..., 1:]]
        if not steps.size:
            return 0.0
        return float(np.quantile(steps, NOISE_STEP_QUANTILE)) * NOISE_PER_STEP

    def distance_mm(self, point_mm: np.ndarray) -> np.ndarray:
        z, y, x = (axis - at for axis, at in zip(self.position_mm, point_mm, strict=True))
        return np.asarray(np.sqrt(z * z + y * y + x * x))

    def take_from_lungs(self, region: np.ndarray) -> None:
        self.lungs = self.lungs & ~region
        for derived in ("depth_mm", "envelope"):
            vars(self).pop(derived, None)

    def smooth(self, scale_mm: float) -> np.ndarray:
        return fields.smooth_noise(self.hu.shape, self.spacing, scale_mm, self.rng)

    def rough(self, scale_mm: float) -> np.ndarray:
        return fields.rough_noise(self.hu.shape, self.spacing, scale_mm, self.rng)

    def blur(self, image: np.ndarray, sigma_mm: float) -> np.ndarray:
        return fields.blur(image, self.spacing, sigma_mm)

    def scanned(self, image: np.ndarray) -> np.ndarray:
        """As blurred as this scan's own edges."""
        return self.blur(image, self._point_spread_mm)

    def feathered(self, region: np.ndarray, sigma_mm: float) -> np.ndarray:
        """A region with a soft edge towards other lung, that reaches the pleura at full strength."""
        lung_nearby = np.maximum(self.blur(self.lungs, sigma_mm), LEAST_LUNG_NEARBY)
        return np.asarray(self.blur(region, sigma_mm) / lung_nearby * self.envelope)

    def mottled(self, level: float, unevenness: float = 1.0) -> np.ndarray:
        """A field around `level` that varies over centimetres and, on thin slices, over millimetres."""
        rng = self.rng
        broad = rng.uniform(*BROAD_UNEVENNESS) * self.rough(rng.uniform(*BROAD_SCALE_MM))
        fine = rng.uniform(*FINE_UNEVENNESS) * self.smooth(rng.uniform(*FINE_SCALE_MM))
        fine /= max(self.thickness_mm, 1) ** FINE_FADING_POWER
        return np.asarray(level * np.exp(unevenness * (broad + fine)))

    def speckle(self, unevenness: tuple[float, float], scale_mm: tuple[float, float]) -> np.ndarray:
        """A factor around 1 that varies as finely as the scanner shows. Both arguments are ranges to draw from."""
        weight = self.rng.uniform(*unevenness)
        grain = self.smooth(self.rng.uniform(*scale_mm))
        return np.asarray(np.exp(weight * self.scanned(grain)))

    def texture(self, texture: textures.Texture, where: np.ndarray) -> np.ndarray:
        """A tile averaged over the slice thickness and blurred, then turned and warped so that it does not repeat."""
        variant = int(self.rng.choice(self.variants))
        planes = self._sliced(textures.tile(texture, variant))
        result = np.zeros(self.hu.shape, np.float32)
        result[where] = ndimage.map_coordinates(planes, self._places_in_tile(where), order=1, mode="grid-wrap")
        return result

    def _sliced(self, tile: np.ndarray) -> np.ndarray:
        period_mm = textures.SIZE_MM[0]
        slices_mm = self.position_mm[0][:, 0] + self.rng.uniform(0, period_mm)
        layers_mm = np.arange(len(tile)) * textures.VOXEL_MM
        apart_mm = np.abs((layers_mm - slices_mm + period_mm / 2) % period_mm - period_mm / 2)
        inside = (self.thickness_mm / 2 - apart_mm) / textures.VOXEL_MM
        profile = np.clip(inside + SLICE_EDGE_WEIGHT, 0, 1).astype(np.float32)
        planes = np.tensordot(profile / profile.sum(1, keepdims=True), tile, 1)
        sigma = self._point_spread_mm / textures.VOXEL_MM
        return np.asarray(ndimage.gaussian_filter(planes, (0, sigma, sigma), mode="wrap"))

    def _places_in_tile(self, where: np.ndarray) -> list[np.ndarray]:
        """Points in the plane are complex, y + x * 1j, so that a product turns them."""
        rng = self.rng
        k, j, i = np.nonzero(where)
        points = j * self.spacing[1] + 1j * i * self.spacing[2]
        warp = self.smooth(TILE_WARP_SCALE_MM) + 1j * self.smooth(TILE_WARP_SCALE_MM)
        points = points + TILE_WARP_MM * warp[where]
        points = points * np.exp(2j * np.pi * rng.random())
        points = (points + rng.uniform(*TILE_SHIFT_MM)) / textures.VOXEL_MM
        stretch = rng.uniform(*TILE_STRETCH, 2)
        return [k, points.real * stretch[0], points.imag * stretch[1]]

    def airways(self, where: np.ndarray, per_cm2: float, radius_mm: float, beading: float = 0.0) -> np.ndarray:
        """Branching tubes through a region, heading away from the middle of the chest."""
        points = np.argwhere(where) * self.spacing
        area_cm2 = len(points) * self.spacing[1:].prod() / MM2_PER_CM2
        expected = area_cm2 * per_cm2 / min(len(self.hu), SLICES_PER_AIRWAY)
        count = min(self.rng.poisson(expected), MOST_AIRWAYS_PER_SLICE * len(self.hu))
        tubes = np.zeros(self.hu.shape, np.float32)
        for start in self.rng.choice(points, count):
            self._draw_airway(tubes, start, radius_mm, beading)
        return self.scanned(tubes)

    def _draw_airway(self, tubes: np.ndarray, start: np.ndarray, radius_mm: float, beading: float) -> None:
        rng = self.rng
        middle = np.array(self.hu.shape) * self.spacing / 2
        outward = (start - middle) * IN_PLANE
        heading = outward / (np.linalg.norm(outward) + 1) + rng.normal(0, HEADING_WANDER)
        wander = BRANCH_WANDER + BEADED_WANDER * beading
        spread = RADIUS_SPREAD + BEADED_RADIUS_SPREAD * beading
        for branch in range(rng.integers(1, MOST_BRANCHES + 1)):
            direction = heading + rng.normal(0, wander, heading.shape)
            end = start + direction * rng.uniform(*BRANCH_MM)
            radius = radius_mm * BRANCH_TAPER**branch * rng.lognormal(0, spread)
            fields.draw_tube(tubes, self.spacing, np.array([start, end]), radius, self.thickness_mm)
            if rng.random() < ONWARD_CHANCE:
                start = end
            else:
                heading = heading + rng.normal(0, FORK_WANDER, heading.shape)

    def replace(self, share: np.ndarray, hu: np.ndarray | float) -> None:
        """Mix in new material, and put back the noise that mixing takes out."""
        share = np.clip(share, 0, 1)
        white = self.rng.standard_normal(self.hu.shape, dtype=np.float32)
        grain = self.blur(white, self.rng.uniform(*GRAIN_MM))
        level = self.noise_hu * self.rng.uniform(*GRAIN_FACTOR) / float(grain.std())
        lost_noise = grain * level * np.sqrt(share * (2 - share))
        self.hu += share * (hu - self.hu) + lost_noise

    def add_tissue(self, share: np.ndarray) -> None:
        """Mix in soft tissue. What is denser already stays so."""
        self.replace(share, np.maximum(self.hu, TISSUE_HU))
