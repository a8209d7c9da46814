"""One smooth surface through a grid of cells, each of which scores every layer."""

from functools import lru_cache

import numpy as np
from scipy import linalg, ndimage, sparse

# Swept with the limits of `fissures`.
MOST_STEP_LAYERS = 7
"""Between neighbouring cells."""
SWEEPS = 2
_FISSURES_AT_ONCE = 3


def best_layers(scores: np.ndarray, step_costs: np.ndarray) -> np.ndarray:
    """The layers of [row, column, layer] with about the highest total score, by loopy belief propagation.

    A step of n layers to the next row, or to the next column, costs n squared times its one of `step_costs`.
    """
    costs = -scores.astype(np.float32)
    messages = np.zeros((2, 2, *costs.shape), np.float32)
    squares = np.square(np.arange(-MOST_STEP_LAYERS, MOST_STEP_LAYERS + 1), dtype=np.float32)
    for _ in range(SWEEPS):
        for axis, step_cost in enumerate(step_costs):
            known = (costs + messages[1 - axis].sum(axis=0)).swapaxes(0, axis)
            forwards, backwards = (each.swapaxes(0, axis) for each in messages[axis])
            _pass_along(known, forwards, squares * np.float32(step_cost))
            _pass_along(known[::-1], backwards[::-1], squares * np.float32(step_cost))
    return np.asarray((costs + messages.sum(axis=(0, 1))).argmin(axis=2))


def _pass_along(known: np.ndarray, messages: np.ndarray, step_costs: np.ndarray) -> None:
    """Fill in what each line of cells learns from all the lines before it."""
    _lines, cells, layers = known.shape
    padded = np.full((layers + 2 * MOST_STEP_LAYERS, cells), np.inf, np.float32)
    shifted = np.lib.stride_tricks.sliding_window_view(padded, layers, axis=0).swapaxes(1, 2)
    for line in range(1, len(known)):
        padded[MOST_STEP_LAYERS:-MOST_STEP_LAYERS] = (known[line - 1] + messages[line - 1]).T
        cheapest = (shifted + step_costs[:, None, None]).min(axis=0)
        messages[line] = (cheapest - cheapest.min(axis=0)).T


def thin_plate(
    base: np.ndarray, values: np.ndarray, weights: np.ndarray, stiffness: float, tension: float, pull: float
) -> np.ndarray:
    """The grid nearest to the weighted values that leans little, and returns to 0 far from them.

    Its sum with `base` bends little.
    """
    leaning, bending = _penalties(*values.shape)
    bands = stiffness * bending + tension * leaning
    bands[0] += weights.ravel() + pull
    curved = ndimage.laplace(base)
    curved[[0, -1]] = curved[:, [0, -1]] = 0
    forces = weights * values - stiffness * ndimage.laplace(curved)
    return np.asarray(linalg.solveh_banded(bands, forces.ravel(), lower=True).reshape(values.shape))


@lru_cache(maxsize=_FISSURES_AT_ONCE)
def _penalties(rows: int, columns: int) -> np.ndarray:
    """The grid's Laplacian and its square, each as its lower diagonals."""
    down, across = (np.diff(np.eye(count), axis=0) for count in (rows, columns))
    laplacian = sparse.kronsum(across.T @ across, down.T @ down, format="csr")
    bands = np.zeros((2, 2 * columns + 1, rows * columns))
    for target, matrix in zip(bands, (laplacian, laplacian @ laplacian), strict=True):
        lower = sparse.tril(matrix)
        target[lower.row - lower.col, lower.col] = lower.data
    return bands
