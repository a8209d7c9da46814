"""Training slices at the network's pixel size, and making them from outlined cases."""

from dataclasses import dataclass, replace

import numpy as np

from lungtexture.anatomy.air import calibration_gain, room_air_hu
from lungtexture.models.runtime import to_array, to_tensor
from lungtexture.patterns.classes import NORMAL, PATTERNS
from lungtexture.patterns.sampling import Resampler, load_slices
from lungtexture.scan.grids import grid_of, regrid
from lungtexture.scan.scan import Scan
from lungtexture.simulation.destruction import destroyed_lung
from lungtexture.training.patterns import allowed as bits
from lungtexture.training.patterns import outlines
from lungtexture.training.patterns.cases import EITHER_OPACITY, UNLABELLED, Labelled
from lungtexture.training.patterns.networks import PIXEL_MM

SIDE_PIXELS = 384
SPACING = np.full(3, PIXEL_MM)
HU_STEP = 4
"""Far below the noise, and it shrinks the prepared files."""
KEPT_EVERY_MM = 5
DOUBTFUL_HU = 5.0
"""Lung that is only this much denser than destroyed lung may be either."""
DOUBTFUL_RIM_PIXELS = 1
ROUGH_OUTLINE_PIXELS = 2


@dataclass(frozen=True, eq=False)
class Slices:
    """Slices of one scan. `allowed` is what each pixel may be, as allowed.py defines.

    Per slice: `labels` is the reference Pattern.value or 0, and `tagged` says that a reader gave it.
    """

    hu: np.ndarray
    allowed: np.ndarray
    sides: np.ndarray
    thickness_mm: np.ndarray
    labels: np.ndarray
    tagged: np.ndarray


def on_network_grid(scan: Scan, *maps: np.ndarray) -> list[np.ndarray]:
    """The HU of an axial scan and its maps, calibrated and resampled as the analysis does it."""
    resampler = Resampler(grid_of(scan), regrid(grid_of(scan), PIXEL_MM), "cpu")
    hu = np.stack([to_array(resampler.smooth(load_slices(plane, "cpu"))) for plane in scan.voxels])
    hu *= calibration_gain(room_air_hu(scan))
    return [hu, *(to_array(resampler.nearest(to_tensor(labels))) for labels in maps)]


def from_labels(case: Labelled) -> Slices:
    """Slices about 5 mm apart, and every slice that a reader tagged."""
    count = len(case.labels)
    step = max(int(KEPT_EVERY_MM / case.scan.spacing[2]), 1)
    kept = sorted({*range(0, count, step), *case.tags})
    labels = case.labels[kept]
    allowed = _allowed(labels, None if case.honeycombing is None else case.honeycombing[kept])
    sides = labels if case.sides is None else case.sides[kept]
    hu, allowed, sides = on_network_grid(Scan(case.scan.voxels[kept], case.scan.affine), allowed, sides)
    lung = allowed != bits.OUTSIDE
    normal = allowed == bits.BY_VALUE[NORMAL.value]
    if case.sides is None:  # Not a reader's whole map: emphysema was not looked for.
        sides = outlines.split_sides(hu, lung)
        allowed[normal & maybe_destroyed(hu, lung)] |= bits.EMPHYSEMA
    if count == 1:  # Lone slices come with rough lung outlines.
        border = outlines.grow(lung, ROUGH_OUTLINE_PIXELS) & outlines.grow(~lung, ROUGH_OUTLINE_PIXELS)
        allowed[border & (normal | ~lung)] = bits.UNKNOWN
    for index, value in case.tags.items():
        level = kept.index(index)
        allowed[level][lung[level]] = bits.NORMAL | bits.BY_VALUE[value]
    made = cropped(hu, allowed, sides, case.scan.info.thickness_mm or case.scan.spacing[2])
    references = np.array([case.slice_label(index) for index in kept])
    return replace(made, labels=references, tagged=np.isin(kept, list(case.tags)))


def _allowed(labels: np.ndarray, honeycombing: np.ndarray | None) -> np.ndarray:
    drawn = np.where(labels > len(PATTERNS), 0, labels)
    allowed = bits.of_map(drawn, honeycombing)
    allowed[labels == EITHER_OPACITY] = bits.AIRSPACE_OPACITY
    allowed[labels == UNLABELLED] = bits.ANY_PATTERN
    return allowed


def maybe_destroyed(hu: np.ndarray, lung: np.ndarray) -> np.ndarray:
    return outlines.grow(destroyed_lung(hu, lung, SPACING, DOUBTFUL_HU), DOUBTFUL_RIM_PIXELS) & lung


def cropped(hu: np.ndarray, allowed: np.ndarray, sides: np.ndarray, thickness_mm: np.ndarray | float) -> Slices:
    """At most SIDE_PIXELS around the lungs, with no slice labels."""
    box = (slice(None), _around(sides, axis=1), _around(sides, axis=2))
    rounded = np.rint(hu[box] / HU_STEP) * HU_STEP
    return Slices(
        hu=rounded.astype(np.int16),
        allowed=allowed[box],
        sides=sides[box],
        thickness_mm=np.broadcast_to(thickness_mm, len(hu)),
        labels=np.zeros(len(hu), int),
        tagged=np.zeros(len(hu), bool),
    )


def _around(sides: np.ndarray, axis: int) -> slice:
    if not sides.any():
        return slice(0, SIDE_PIXELS)
    start = max(int(outlines.middle_of(sides, axis)) - SIDE_PIXELS // 2, 0)
    return slice(start, start + SIDE_PIXELS)
