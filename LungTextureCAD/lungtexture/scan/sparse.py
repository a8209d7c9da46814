"""Label maps on a CT's grid that take memory only where they have been written to."""

import math
import mmap
from collections.abc import Sequence

import numpy as np


def blank_map(shape: Sequence[int]) -> np.ndarray:
    """NumPy's own zeros come in pages of eight slices, each of which a single voxel makes resident."""
    size = math.prod(shape)
    pages = mmap.mmap(-1, max(size, 1), access=mmap.ACCESS_COPY)
    return np.frombuffer(pages, np.uint8, size).reshape(shape)


def copied_map(labels: np.ndarray) -> np.ndarray:
    copy = blank_map(labels.shape)
    for plane, source in zip(copy, labels, strict=True):
        rows = source.any(axis=1)
        plane[rows] = source[rows]
    return copy
