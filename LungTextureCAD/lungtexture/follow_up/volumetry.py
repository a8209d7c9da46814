"""A nodule's volume in two scans, measured alike and below the voxel, and the noise of their difference.

Each voxel counts by how far its density lies between the lung's and the nodule's. Blur moves that density about but
keeps its sum. Both scans are summed over the same region, so a vessel or a wall within it adds to both alike.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lungtexture.follow_up.changes import PLAIN_FACTOR, equivalent_mm
from lungtexture.follow_up.sites import Site

_TISSUE_HU = 0.0
_USUAL_LUNG_HU = -850.0
"""Water, and lung in a full breath."""
_REGION_GAIN = 2.5
"""The region lets a voxel count so many times as much as the blurred outlines do. Swept: 1.5 to 4 change no call."""
_MOST_BYSTANDERS = 0.5
"""What the region holds beyond the smaller nodule's own outline is vessel or wall, and comes off both volumes.

Unless the change is plain, at most this share does, so that an outline that falls short cannot make one.
Swept: 0.2 to 0.8 change no call.
"""
_EDGE_NOISE_MM, _EDGE_NOISE_PER_THICKNESS, _LEAST_NOISE = 0.3, 0.1, 0.12
"""What repeat scans may differ by: the diameter by a constant and a share of the thicker slices, the volume by a share.

Swept: more makes growth uncertain. Simulated repeats would allow less, but the real pair's nodules need 60 % of it.
"""
_MAD_TO_LIMIT = 1.96 * 1.4826
"""From a median deviation to 95 % limits, for Gaussian noise."""

# Swept together, each by about a third either way: no call changes.
_AERATED_BELOW_HU = -500
_FEWEST_LUNG_VOXELS = 200
_CLOSE_MM = 2.0
_MIDDLE_SHARE = 0.8
_FAINTEST_HAZE = 0.12
_HAZE_PERCENTILE = 30
"""Low enough to pass over a solid part and vessels."""
_CORE_FROM, _CORE_ABOVE_HAZE, _CORE_RAMP = 0.5, 0.1, 0.35


@dataclass(frozen=True)
class Volumes:
    """Pairs are in the order of the site's views. Repeat scans would differ by less than `noise_mm3`."""

    whole_mm3: tuple[float, float]
    solid_mm3: tuple[float, float]
    noise_mm3: float
    free_share: float


def volumes_at(site: Site, solid: bool) -> Volumes:
    """Unless it is `solid`, the nodule's own ground glass counts as full."""
    tissue = _tissue_shares(site)
    region = _region(site.either_outline)
    hazes = [_haze(share, outline) for share, outline in zip(tissue, site.outlines, strict=True) if outline.any()]
    full = 1.0 if solid else float(np.clip(max(hazes), _FAINTEST_HAZE, 1))
    filled = [share / full for share in tissue]
    voxel_mm3 = site.step_mm**3
    sums = [_sum(each, region) for each in filled]
    smaller = int(np.argmin(sums))
    alone = _sum(filled[smaller], _region(site.outlines[smaller]))
    most = 1 if max(sums) >= PLAIN_FACTOR * min(sums) else _MOST_BYSTANDERS
    bystanders = np.clip(sums[smaller] - alone, 0, most * sums[smaller])
    one, other = (voxel_mm3 * float(each - bystanders) for each in sums)
    core_from = max(_CORE_FROM, min(min(hazes) + _CORE_ABOVE_HAZE, 1 - _CORE_RAMP))
    inside = site.either_outline > 0.5
    cores = [voxel_mm3 * float(((share[inside] - core_from) / _CORE_RAMP).clip(0, 1).sum()) for share in tissue]
    noise_mm3 = np.hypot(_edge_noise_mm3(site, min(one, other)), _local_noise_mm3(site, filled, region))
    return Volumes((one, other), (cores[0], cores[1]), float(noise_mm3), _free_share(site))


def remaining_share(site: Site) -> float:
    """Of the tissue in the middle of the first view's nodule, how much the second view shows there."""
    ours, theirs = _tissue_shares(site)
    middle = _middle(site.outlines[0])
    return float(theirs[middle].clip(max=1).mean() / max(ours[middle].clip(max=1).mean(), _FAINTEST_HAZE / 2))


def likeness(site: Site, where: np.ndarray) -> float:
    """The correlation of the two views."""
    ours, theirs = (hu[where].clip(max=_TISSUE_HU) for hu in site.hu)
    ours, theirs = ours - ours.mean(), theirs - theirs.mean()
    return float(ours @ theirs / max(np.linalg.norm(ours) * np.linalg.norm(theirs), 1))


def _region(outline: np.ndarray) -> np.ndarray:
    return np.asarray(np.minimum(_REGION_GAIN * outline, 1))


def _sum(filled: np.ndarray, region: np.ndarray) -> float:
    """Noise below the lung's level counts too, or it would add up."""
    return max(float(filled.clip(-region, region).sum()), 1)


def _tissue_shares(site: Site) -> list[np.ndarray]:
    """0 in the lung around the nodule, whose density each breath sets anew, and 1 in soft tissue."""
    lung = _lung(site)
    close = lung & ndimage.maximum_filter(~site.surroundings, 2 * round(_CLOSE_MM / site.step_mm) + 1)
    if close.sum() >= _FEWEST_LUNG_VOXELS:
        lung = close
    levels = [np.median(hu[lung]) if lung.sum() >= _FEWEST_LUNG_VOXELS else _USUAL_LUNG_HU for hu in site.hu]
    return [(hu - level) / (_TISSUE_HU - level) for hu, level in zip(site.hu, levels, strict=True)]


def _lung(site: Site) -> np.ndarray:
    return np.asarray(site.surroundings & (np.maximum(*site.hu) < _AERATED_BELOW_HU))


def _free_share(site: Site) -> float:
    """Of the voxels next to the nodule, those that are lung in either scan. Never 0."""
    shell = site.surroundings & ndimage.maximum_filter(~site.surroundings, 3)
    return (np.count_nonzero(np.minimum(*site.hu)[shell] < _AERATED_BELOW_HU) + 1) / (np.count_nonzero(shell) + 1)


def _middle(outline: np.ndarray) -> np.ndarray:
    return np.asarray(outline >= _MIDDLE_SHARE * outline.max())


def _haze(tissue: np.ndarray, outline: np.ndarray) -> float:
    return float(np.percentile(tissue[_middle(outline)], _HAZE_PERCENTILE))


def _edge_noise_mm3(site: Site, volume_mm3: float) -> float:
    noise_mm = _EDGE_NOISE_MM + _EDGE_NOISE_PER_THICKNESS * max(view.thickness_mm for view in site.views)
    return volume_mm3 * max((1 + noise_mm / equivalent_mm(volume_mm3)) ** 3 - 1, _LEAST_NOISE)


def _local_noise_mm3(site: Site, filled: list[np.ndarray], region: np.ndarray) -> float:
    """What the same sum would differ by in the lung nearby, where nothing should have changed."""
    lung = _lung(site)
    if lung.sum() < _FEWEST_LUNG_VOXELS:
        return 0.0
    open_voxels = float(region[np.minimum(*filled) < region].sum())
    side = max(round(np.cbrt(open_voxels)), 1)
    difference = np.where(lung, filled[0].clip(max=1) - filled[1].clip(max=1), 0)
    means = ndimage.uniform_filter(difference, side)[lung] / ndimage.uniform_filter(lung.astype(np.float32), side)[lung]
    return float(_MAD_TO_LIMIT * np.median(np.abs(means)) * open_voxels * site.step_mm**3)
