"""Moving real disease into other lungs, so that a handful of patients is seen against every background.

Numbers are set by eye against real scans. Pixels are 1 mm wide.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lungtexture.simulation.canvas import Canvas
from lungtexture.simulation.fields import ramp
from lungtexture.training.patterns import allowed as bits
from lungtexture.training.patterns.prepare import Prepared
from lungtexture.training.patterns.slices import Slices

CHANCES = {bits.FIBROSIS: 0.38, bits.MICRONODULES: 0.12, bits.AIRSPACE_OPACITY: 0.5}
SMALLEST_PIXELS = 150
PLEURA_SMOOTHING_PIXELS = 3
DEPTH_TOLERANCE_MM = 1
SHRINKAGE = (0.88, 1.2)
MIRROR_CHANCE = 0.5
LONGEST_PULL_MM = 6.0
BEND_PIXELS = 17
FOLLOWED_DEPTH_MM = 30.0
"""Down to about this depth, a graft bends to keep its distance from the pleura."""
CUBIC = 3
EDGE_MM = (1, 2.5)
EDGE_GAIN = 1.3
DONOR_SHARE = (0.8, 1)
RIM_FROM_SHARE = 0.15
VESSEL_BLUR_MM = 1.2
LARGE_VESSELS_FROM_HU = -450
VESSEL_RAMP_HU = 200


@dataclass(frozen=True)
class Donor:
    slices: Slices
    index: int
    kind: int


class Donors:
    """The slices that surely show a pattern. A patient is drawn by its weight, however many of them it has."""

    def __init__(self, scans: Sequence[Prepared]) -> None:
        self._donors: list[Donor] = []
        weights: list[float] = []
        for kind, chance in CHANCES.items():
            showing = [(scan, index) for scan in scans for index in _slices_showing(kind, scan.slices)]
            self._donors += [Donor(scan.slices, index, kind) for scan, index in showing]
            counts = Counter(scan.patient for scan, _ in showing)
            found = [scan.weight / counts[scan.patient] for scan, _ in showing]
            weights += [chance * weight / sum(found) for weight in found]
        self._chances = np.array(weights) / sum(weights)

    def __bool__(self) -> bool:
        return bool(self._donors)

    def draw(self, rng: np.random.Generator) -> Donor:
        return self._donors[rng.choice(len(self._donors), p=self._chances)]


def _slices_showing(kind: int, slices: Slices) -> list[int]:
    areas = bits.surely(slices.allowed, kind).sum((1, 2))
    return [index for index, area in enumerate(areas) if area >= SMALLEST_PIXELS]


def graft(canvas: Canvas, allowed: np.ndarray, free: np.ndarray, donor: Donor) -> None:
    """Lay the donor's disease, pleura to pleura, on the `free` lung of a one-slice canvas, and in `allowed`."""
    rng = canvas.rng
    donor_allowed = donor.slices.allowed[donor.index]
    diseased = bits.surely(donor_allowed, donor.kind)
    donor_lung = donor.slices.sides[donor.index] > 0
    donor_hu = donor.slices.hu[donor.index].astype(np.float32)
    places = _matching_places(canvas.lungs[0], free[0], donor_lung, diseased, rng)
    hu = ndimage.map_coordinates(donor_hu, places, order=CUBIC, mode="nearest")
    moved = ndimage.map_coordinates(donor_allowed, places, order=0, cval=bits.UNKNOWN)[None]
    region = free & bits.surely(moved, donor.kind)

    edge = canvas.feathered(region, rng.uniform(*EDGE_MM))
    share = np.clip(EDGE_GAIN * edge, 0, 1) * rng.uniform(*DONOR_SHARE)
    large_vessels = ramp(canvas.blur(canvas.hu, VESSEL_BLUR_MM), LARGE_VESSELS_FROM_HU, VESSEL_RAMP_HU)
    canvas.hu += share * (1 - large_vessels) * (hu - canvas.hu)

    rim = canvas.lungs & ~region & (share > RIM_FROM_SHARE)
    allowed[rim] |= donor.kind
    allowed[region] = (allowed[region] & bits.OUTSIDE) | (moved[region] & bits.ANY_PATTERN)


def _matching_places(
    lung: np.ndarray, free: np.ndarray, donor_lung: np.ndarray, diseased: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The donor's row and column for each pixel. Points in the plane are complex: row + column * 1j."""
    depth, inward = _pleura(lung)
    donor_depth, donor_inward = _pleura(donor_lung)
    source = tuple(rng.choice(np.argwhere(diseased)))
    mismatch = np.where(free, np.abs(depth - donor_depth[source]), np.inf)
    as_deep = mismatch <= mismatch.min() + DEPTH_TOLERANCE_MM
    target = tuple(rng.choice(np.argwhere(as_deep)))

    rows, columns = np.indices(lung.shape)
    offsets = rows - target[0] + 1j * (columns - target[1])
    offsets = offsets / inward[target] * rng.uniform(*SHRINKAGE)
    if rng.random() < MIRROR_CHANCE:
        offsets = offsets.conj()
    places = complex(*source) + offsets * donor_inward[source]
    places += _bend(places, depth, donor_depth, donor_inward)
    return np.stack([places.real, places.imag])


def _bend(places: np.ndarray, depth: np.ndarray, donor_depth: np.ndarray, donor_inward: np.ndarray) -> np.ndarray:
    """The smooth shift that takes each place as far below the donor's pleura as its pixel is below the host's."""
    at = [places.real, places.imag]
    shortfall = depth - ndimage.map_coordinates(donor_depth, at, order=1, mode="nearest")
    nearness = np.exp(-((depth / FOLLOWED_DEPTH_MM) ** 2))
    pull = np.clip(shortfall, -LONGEST_PULL_MM, LONGEST_PULL_MM) * nearness
    heading = ndimage.map_coordinates(donor_inward, at, order=0, mode="nearest")
    smoothed_once = ndimage.uniform_filter(pull * heading, BEND_PIXELS)
    return np.asarray(ndimage.uniform_filter(smoothed_once, BEND_PIXELS))


def _pleura(lung: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The signed depth below the pleura, and the direction in which it grows."""
    signed = ndimage.distance_transform_edt(lung) - ndimage.distance_transform_edt(~lung)
    depth = ndimage.gaussian_filter(signed, PLEURA_SMOOTHING_PIXELS)
    down, across = np.gradient(depth)
    return depth, np.exp(1j * np.arctan2(across, down))
