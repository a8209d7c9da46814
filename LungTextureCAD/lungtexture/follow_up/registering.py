"""Deformable registration of two scans' lungs: by their outline, then by blocks of vessels, then by every vessel."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from lungtexture.anatomy.regions import SIDE_VALUES
from lungtexture.follow_up.images import RIM_VOXELS, LungImage, along_axes, blurred, pyramid
from lungtexture.follow_up.lattice import Lattice
from lungtexture.follow_up.registration import Registration
from lungtexture.follow_up.study import Study
from lungtexture.scan.scan import Scan

_HALF_TURN = np.diag([-1.0, -1.0, 1.0, 1.0])
_LOST_SHARE, _KEPT_SHARE = 0.1, 0.3
"""A side is lost where it makes up less of one scan's lungs than the first, and more of the other's than the second.

Either lung holds over a third of both in people who have all their lobes.
"""
_THINNED = np.s_[:, ::4, ::4]
_FEWEST_VOXELS = 100
"""Among so many, chance gives a correlation of 0.1."""

# Swept together with those of `images` and `lattice`, each by a third or more either way: the error is 0.20 to 0.26 mm
# on simulated repeats, and 1.43 to 1.58 mm on the real landmarks.
_LEAST_OVERLAP = 0.5
"""Of the smaller lungs, that a first alignment must bring onto the other's."""
_COARSE_LATTICE_MM, _FINE_LATTICE_MM = 16.0, 10.0
_OUTLINE_STIFFNESS, _MIDDLE_STIFFNESS, _FINE_STIFFNESS = 300.0, 100.0, 15.0
_OUTLINE_STEPS, _MIDDLE_STEPS, _FINE_STEPS = 10, 5, 8
_MOST_POINTS = 100_000
_NEAR_LUNG = 0.02
_OUTLIER = 0.7
"""A difference between the images from which a point pulls less: it may be disease that only one of them shows."""
_BLOCK_VOXELS, _BLOCK_STRIDE, _BLOCK_REACH = 6, 4, 5
_BLOCK_STIFFNESS = 30_000.0
_BLOCK_TETHERS = (0.0003, 0.001, 0.003, 0.01)
"""What a block loses in correlation for each mm² that it strays from its neighbours, round by round."""
_DEEP_IN_LUNG = 0.9


def register(current: Study, prior: Study) -> Registration:
    """The scans may differ in breath, position, extent, grid and kernel."""
    turn = _HALF_TURN if current.quality.turned != prior.quality.turned else np.eye(4)
    turned = Scan(prior.scan.voxels, turn @ prior.scan.affine, prior.scan.info)
    lungs, prior_lungs = _lungs_of_both(current.mapped.lungs, prior.mapped.lungs)
    coarse, middle, fine = pyramid(current.scan, lungs)
    priors = pyramid(turned, prior_lungs)
    offset = _best_overlap(coarse, priors[0])
    old_coarse, old_middle, old_fine = (
        replace(image, start=image.start - offset, seen=image.seen - offset) for image in priors
    )
    lattice = Lattice.over(fine, _COARSE_LATTICE_MM)
    outlines = _Pair(coarse, blurred(coarse.lung, 1), old_coarse, blurred(old_coarse.lung, 1))
    lattice = outlines.aligned(lattice, _OUTLINE_STIFFNESS, _OUTLINE_STEPS)
    vessels = _Pair(middle, middle.vessels(), old_middle, old_middle.vessels())
    lattice = vessels.aligned(vessels.matched_by_blocks(lattice), _MIDDLE_STIFFNESS, _MIDDLE_STEPS)
    details = _Pair(fine, fine.vessels(), old_fine, old_fine.vessels())
    lattice = details.aligned(lattice.refined(fine, _FINE_LATTICE_MM), _FINE_STIFFNESS, _FINE_STEPS)
    grid = np.diag([lattice.step_mm] * 3 + [1.0])
    grid[:3, 3] = lattice.start[::-1]
    matrix = np.eye(4)
    matrix[:3, 3] = offset[::-1]
    shifts = np.ascontiguousarray(np.moveaxis(lattice.shifts[::-1], 0, -1))
    return Registration(shifts, grid, turn @ matrix, vessels.agreement(lattice))


def _lungs_of_both(lungs: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without a lung that one scan lacks, after surgery or collapse. The other would be stretched over its place."""
    samples = lungs[_THINNED], prior[_THINNED]
    for side in SIDE_VALUES.values():
        shares = [np.count_nonzero(sample == side) / (np.count_nonzero(sample) or 1) for sample in samples]
        if min(shares) < _LOST_SHARE and max(shares) > _KEPT_SHARE:
            return (lungs > 0) & (lungs != side), (prior > 0) & (prior != side)
    return lungs, prior


def _best_overlap(image: LungImage, prior: LungImage) -> np.ndarray:
    """The shift with the best Dice of the lungs, counted only where both were scanned."""
    reach = np.array(prior.lung.shape) - 1
    shape = tuple(reach + image.lung.shape)
    both = fft.irfftn(fft.rfftn(prior.lung, shape) * fft.rfftn(np.flip(image.lung), shape), shape)
    first = prior.start - image.points(np.array(image.lung.shape) - 1)
    offsets = [start + image.step_mm * np.arange(count) for start, count in zip(first, shape, strict=True)]
    seen = _lung_within(image, prior.seen, offsets) + _lung_within(prior, image.seen, [-each for each in offsets])
    enough = both >= _LEAST_OVERLAP * both.max()
    best = np.unravel_index(np.where(enough, both / np.maximum(seen, 1), 0).argmax(), shape)
    return np.array([each[index] for each, index in zip(offsets, best, strict=True)])


def _lung_within(image: LungImage, box: np.ndarray, offsets: list[np.ndarray]) -> np.ndarray:
    """For each shift, how many voxels of lung it brings into a box."""
    inside = []
    for axis, shifts in enumerate(offsets):
        places = image.start[axis] + image.step_mm * np.arange(image.lung.shape[axis]) + shifts[:, None]
        depth = np.minimum(places - box[0, axis], box[1, axis] - places)
        inside.append((depth / image.step_mm + 1).clip(0, 1))
    return along_axes(image.lung, inside)


@dataclass(frozen=True, eq=False)
class _Pair:
    """Two images of one scale, each with the values that are to be brought together."""

    image: LungImage
    values: np.ndarray
    prior: LungImage
    prior_values: np.ndarray

    def aligned(self, lattice: Lattice, stiffness: float, steps: int) -> Lattice:
        """Gauss-Newton steps, on the voxels with the steepest slopes."""
        indices, slopes = self._steepest()
        points = self.image.points(indices)
        values = self.values[tuple(indices.T)]
        weights = lattice.weights(points)
        products = (slopes[:, :, None] * slopes[:, None]).reshape(len(slopes), 9)
        node_share = np.float32((self.image.step_mm / lattice.step_mm) ** 3)
        for _ in range(steps):
            places = points + lattice.at(weights)
            difference = values - self.prior.sample(self.prior_values, places)
            trust = node_share * self.prior.sees(places) / (1 + (difference / _OUTLIER) ** 2)
            springs = weights.T @ (trust[:, None] * products)
            forces = weights.T @ ((trust * difference)[:, None] * slopes)
            lattice = lattice.relaxed(springs, forces, stiffness)
        return lattice

    def matched_by_blocks(self, lattice: Lattice) -> Lattice:
        """Each block tries every shift within reach, and is then drawn ever closer to what its neighbours chose."""
        points, scores = self._block_scores(lattice)
        tried = (np.array(list(np.ndindex((2 * _BLOCK_REACH + 1,) * 3))) - _BLOCK_REACH) * self.image.step_mm
        tried = tried.astype(np.float32)
        weights = lattice.weights(points)
        springs = weights.sum(0)[:, None] * np.eye(3, dtype=np.float32).ravel()
        more = replace(lattice, shifts=np.zeros_like(lattice.shifts))
        for tether in _BLOCK_TETHERS:
            agreed = more.at(weights)
            chosen = tried[(scores - tether * ((tried**2).sum(1) - 2 * agreed @ tried.T)).argmax(1)]
            more = more.relaxed(springs, weights.T @ (chosen - agreed), _BLOCK_STIFFNESS)
        return replace(lattice, shifts=lattice.shifts + more.shifts)

    def agreement(self, lattice: Lattice) -> float:
        """Away from the pleura, since any two lungs can be given one outline."""
        places = self._places(lattice)
        deep = (blurred(self.image.lung, RIM_VOXELS) > _DEEP_IN_LUNG) & self.prior.sees(places)
        if np.count_nonzero(deep) < _FEWEST_VOXELS:
            return 0.0
        ours, theirs = self.values[deep], self.prior.sample(self.prior_values, places[deep])
        return float(ours @ theirs / max(np.linalg.norm(ours) * np.linalg.norm(theirs), np.finfo(np.float32).tiny))

    def _places(self, lattice: Lattice) -> np.ndarray:
        shifts = lattice.on_grid(self.image.start, self.image.step_mm, self.values.shape)
        return np.asarray(self.image.all_points() + np.moveaxis(shifts, 0, -1))

    def _steepest(self) -> tuple[np.ndarray, np.ndarray]:
        near = np.flatnonzero(blurred(self.image.lung, 1) > _NEAR_LUNG)
        slopes = np.stack([slope.ravel()[near] for slope in np.gradient(self.values, self.image.step_mm)], -1)
        kept = np.sort(np.argpartition(-(slopes**2).sum(1), min(_MOST_POINTS, len(near) - 1))[:_MOST_POINTS])
        return np.stack(np.unravel_index(near[kept], self.values.shape), -1), slopes[kept]

    def _block_scores(self, lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
        """The middle of each block with lung, and its correlation with the prior at each shift."""
        places = self._places(lattice)
        warped = self.prior.sample(self.prior_values, places) * self.prior.sees(places)
        side = _BLOCK_VOXELS + 2 * _BLOCK_REACH
        half = _BLOCK_VOXELS // 2
        every = (slice(None, None, _BLOCK_STRIDE),) * 3
        corners = _BLOCK_STRIDE * np.argwhere(self.image.lung[every] > _NEAR_LUNG)
        blocks = sliding_window_view(np.pad(self.values, half), (_BLOCK_VOXELS,) * 3)[tuple(corners.T)]
        windows = sliding_window_view(np.pad(warped, half + _BLOCK_REACH), (side,) * 3)[tuple(corners.T)]
        spectra = fft.rfftn(windows, axes=(1, 2, 3)) * fft.rfftn(blocks, (side,) * 3).conj()
        within = (slice(None), *(slice(2 * _BLOCK_REACH + 1),) * 3)
        scores = fft.irfftn(spectra, (side,) * 3)[within] / _BLOCK_VOXELS**3
        return self.image.points(corners - 0.5), scores.reshape(len(corners), -1)
