"""One DICOM series as the scans that it holds."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from lungtexture.scan.dicom_headers import Frame
from lungtexture.scan.dicom_stack import SAME_PLACE_MM, covers_twice, frames_by_place, slice_normal

_SAME_AXES_MM = 1e-3
"""Orientation and spacing are stored with few decimals."""
_WIDE_STEP_QUANTILE, _UNEVEN_RATIO = 0.9, 1.5
"""Parts of one pass that interleave give even steps. Others give wide ones of so many times the narrowest."""
_OVERLAPPING_RANGES = 1.25
"""Parts of one pass add up to its length. Those that add up to this much more cover the same range."""
_SEAM_MM = 5.0
"""Acquisitions that continue each other may share this much. More shows the same anatomy in two breaths."""


def split_series(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Split one series by plane and pixel size, and then, if it covers the same place twice, by folder or pass."""
    planes: dict[tuple[float, ...], list[Frame]] = {}
    for frame in frames:
        alike = (
            axes for axes in planes if max(abs(a - b) for a, b in zip(axes, frame.axes, strict=True)) < _SAME_AXES_MM
        )
        planes.setdefault(next(alike, frame.axes), []).append(frame)
    stacks = [part for stack in planes.values() for part in _separated(stack, lambda frame: frame.path.parent)]
    stacks = [part for stack in stacks for part in _passes(stack)]
    return [part for stack in stacks for part in _separated(stack, lambda frame: frame.acquisition)]


def _grouped(frames: list[Frame], key: Callable[[Frame], object]) -> list[list[Frame]]:
    parts: dict[object, list[Frame]] = defaultdict(list)
    for frame in frames:
        parts[key(frame)].append(frame)
    return list(parts.values())


def _passes(frames: list[Frame]) -> list[list[Frame]]:
    """Each acquisition, in their order, continues the first pass whose stretch of the body it does not scan again."""
    normal = slice_normal(frames[0])
    acquisitions = _grouped(frames, lambda frame: frame.acquisition)
    passes: list[list[Frame]] = []
    stretches: list[list[tuple[float, float]]] = []
    for part in sorted(acquisitions, key=lambda part: (len(part[0].acquisition), part[0].acquisition)):
        heights = np.array([frame.position for frame in part]) @ normal
        low, high = float(heights.min()), float(heights.max())
        for members, covered in zip(passes, stretches, strict=True):
            if all(min(high, top) - max(low, bottom) <= _SEAM_MM for bottom, top in covered):
                members.extend(part)
                covered.append((low, high))
                break
        else:
            passes.append(part)
            stretches.append([(low, high)])
    return passes if len(passes) > 1 else [frames]


def _separated(frames: list[Frame], key: Callable[[Frame], object]) -> list[list[Frame]]:
    parts = _grouped(frames, key)
    if len(parts) == 1:
        return [frames]
    apart = covers_twice(frames_by_place(frames)) or _interleave_unevenly(parts)
    return parts if apart else [frames]


def _interleave_unevenly(parts: list[list[Frame]]) -> bool:
    """Spaced slices in inspiration and in expiration cover the same range, and have no place in common."""
    normal = slice_normal(parts[0][0])
    heights = [np.array([frame.position for frame in part]) @ normal for part in parts]
    steps = np.diff(np.sort(np.concatenate(heights)))
    uneven = steps.min() > SAME_PLACE_MM and np.quantile(steps, _WIDE_STEP_QUANTILE) > _UNEVEN_RATIO * steps.min()
    return bool(uneven and sum(map(np.ptp, heights)) > _OVERLAPPING_RANGES * steps.sum())
