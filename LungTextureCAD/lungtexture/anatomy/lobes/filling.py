"""Making a lobe map agree with the lungs."""

import numpy as np
from scipy import ndimage

from lungtexture.anatomy.regions import LOBE_VALUES, LUL, SIDE_VALUES
from lungtexture.scan.crops import bounding_box

NEAREST_MM = 3
"""The size of the voxels on which the nearest label is found."""


def fitted_to_lungs(lobes: np.ndarray, lungs: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """A copy in which each lung is filled by its own lobes, and nothing else is. A lung with none stays without."""
    fitted = np.array(lobes, np.uint8, order="C")
    for plane, sides in zip(fitted, lungs, strict=True):
        plane *= sides == (plane > 0).view(np.uint8) + (plane >= LOBE_VALUES[LUL])
    for value in SIDE_VALUES.values():
        lung = lungs == value
        if not lung.any():
            continue
        box = bounding_box(lung)
        own = fitted[box] * lung[box]
        if own.any():
            join_nearest(own, lung[box], spacing_mm)
            np.copyto(fitted[box], own, where=lung[box])
    return fitted


def join_nearest(labels: np.ndarray, wanted: np.ndarray, spacing_mm: np.ndarray) -> None:
    """Give each wanted voxel that has no label the nearest one, in place."""
    added = np.flatnonzero(wanted & (labels == 0))
    if not len(added):
        return
    steps = np.maximum(NEAREST_MM // spacing_mm, 1).astype(int)
    coarse = labels[:: steps[0], :: steps[1], :: steps[2]]
    if not coarse.any():
        steps, coarse = np.ones(3, int), labels
    nearest = ndimage.distance_transform_edt(coarse == 0, spacing_mm * steps, False, True)
    where = np.unravel_index(added, labels.shape)
    labels[where] = coarse[tuple(nearest)][tuple(index // step for index, step in zip(where, steps, strict=True))]
