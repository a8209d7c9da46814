"""The patterns and the honeycombing within fibrosis as one map, in which they are drawn, counted and edited."""

import numpy as np

from lungtexture.patterns.classes import FIBROSIS, HONEYCOMBING
from lungtexture.scan.sparse import blank_map, copied_map


def joined(patterns: np.ndarray, honeycombing: np.ndarray | None) -> np.ndarray:
    """The pattern map with HONEYCOMBING.value where there is honeycombing. Without any it is no copy."""
    if honeycombing is None or not honeycombing.any():
        return patterns
    overlay = copied_map(patterns)
    for plane, marks in zip(overlay, honeycombing, strict=True):
        plane[marks > 0] = HONEYCOMBING.value
    return overlay


def split(overlay: np.ndarray, assessed: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """The map of six patterns, made in place, and that of honeycombing: None if it is neither assessed nor painted."""
    honeycombing = blank_map(overlay.shape)
    for plane, marks in zip(overlay, honeycombing, strict=True):
        found = plane == HONEYCOMBING.value
        marks[found] = 1
        plane[found] = FIBROSIS.value
    return overlay, honeycombing if assessed or honeycombing.any() else None


def within_fibrosis(honeycombing: np.ndarray | None, patterns: np.ndarray) -> np.ndarray | None:
    """What is left of the honeycombing once the pattern map has changed."""
    if honeycombing is None:
        return None
    return np.asarray(honeycombing & (patterns == FIBROSIS.value))
