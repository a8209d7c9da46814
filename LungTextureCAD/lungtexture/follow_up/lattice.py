"""Shifts on a lattice, and the smoothest ones that meet what the images ask for."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, sparse

from lungtexture.follow_up.images import LungImage, along_axes
from lungtexture.scan.grids import Axis, blending_weights

# Swept with the limits of `registering`.
_MARGIN_MM = 8.0
_SOLVER_STEPS = 12
_TENSION_REACH_MM = 60.0
"""Beyond this distance from any evidence, shifts level off instead of running on."""


@dataclass(frozen=True, eq=False)
class Lattice:
    """`shifts` is [3, S, P, L] in mm, and all is in the order of `LungImage`."""

    shifts: np.ndarray
    start: np.ndarray
    step_mm: float

    @classmethod
    def over(cls, image: LungImage, step_mm: float) -> "Lattice":
        extent = np.array(image.lung.shape) * image.step_mm + 2 * _MARGIN_MM
        counts = np.ceil(extent / step_mm).astype(int) + 1
        return cls(np.zeros((3, *counts), np.float32), image.start - _MARGIN_MM, step_mm)

    def refined(self, image: LungImage, step_mm: float) -> "Lattice":
        finer = Lattice.over(image, step_mm)
        return replace(finer, shifts=self.on_grid(finer.start, step_mm, finer.shifts.shape[1:]))

    def on_grid(self, start: np.ndarray, step_mm: float, shape: tuple[int, ...]) -> np.ndarray:
        """The shifts on a finer grid."""
        own = _axes(self.start, self.step_mm, self.shifts.shape[1:])
        pairs = zip(own, _axes(start, step_mm, shape), strict=True)
        return along_axes(self.shifts, [blending_weights(*pair) for pair in pairs])

    def weights(self, points: np.ndarray) -> sparse.csr_array:
        """(points, nodes): linear interpolation at (n, 3) points."""
        shape = self.shifts.shape[1:]
        index = ((points - self.start) / self.step_mm).astype(np.float32)
        low = index.astype(np.int32).clip(0, np.array(shape) - 2)
        beyond = (index - low).astype(np.float32).T
        sides = np.stack([1 - beyond, beyond])
        corners = np.array(list(itertools.product((0, 1), repeat=3)))
        shares = np.stack([sides[k, 0] * sides[j, 1] * sides[i, 2] for k, j, i in corners], -1)
        nodes = np.ravel_multi_index(low.T, shape)[:, None] + np.ravel_multi_index(corners.T, shape)
        rows = np.arange(0, shares.size + 1, len(corners))
        return sparse.csr_array((shares.ravel(), nodes.ravel(), rows), (len(points), int(np.prod(shape))))

    def at(self, weights: sparse.csr_array) -> np.ndarray:
        """(n, 3) shifts."""
        return np.asarray(weights @ self.shifts.reshape(3, -1).T)

    def relaxed(self, springs: np.ndarray, forces: np.ndarray, stiffness: float) -> "Lattice":
        """The shifts at which the forces and the lattice's resistance to bending are in balance.

        `forces` (nodes, 3) pull at the present shifts, and slacken by `springs` (nodes, 9) as those give way. This is
        solved by conjugate gradients in cosine waves, in which bending is a plain factor.
        """
        shape = self.shifts.shape
        to_waves = [fft.dct(np.eye(count, dtype=np.float32), norm="ortho", axis=0) for count in shape[1:]]
        to_nodes = [matrix.T for matrix in to_waves]
        bending = stiffness * self._bending()
        matrices = np.ascontiguousarray(springs.T).reshape(3, *shape)
        scale = 1 / (bending + matrices.trace().mean() / 3 + np.finfo(np.float32).eps)

        def resistance(waves: np.ndarray) -> np.ndarray:
            pull = np.einsum("ab...,b...->a...", matrices, along_axes(waves, to_nodes))
            return np.asarray(along_axes(pull, to_waves) + bending * waves)

        waves = along_axes(self.shifts, to_waves)
        rest = along_axes(forces.T.reshape(shape), to_waves) - bending * waves
        direction = scale * rest
        size = np.vdot(rest, direction)
        for _ in range(_SOLVER_STEPS):
            resisted = resistance(direction)
            curvature = np.vdot(direction, resisted)
            if not curvature > 0:
                break
            waves += size / curvature * direction
            rest -= size / curvature * resisted
            earlier, size = size, np.vdot(rest, scale * rest)
            direction = scale * rest + size / earlier * direction
        return replace(self, shifts=along_axes(waves, to_nodes))

    def _bending(self) -> np.ndarray:
        frequencies = [np.pi * np.arange(count) / (count * self.step_mm) for count in self.shifts.shape[1:]]
        squared = sum(frequency**2 for frequency in np.ix_(*frequencies))
        return np.asarray(squared * (squared + _TENSION_REACH_MM**-2), np.float32)


def _axes(start: np.ndarray, step_mm: float, shape: tuple[int, ...]) -> list[Axis]:
    return [Axis(first - step_mm / 2, step_mm, count) for first, count in zip(start, shape, strict=True)]
