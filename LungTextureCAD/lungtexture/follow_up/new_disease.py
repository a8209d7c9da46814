"""The map of the patterns that the prior scan did not show."""

import numpy as np
from scipy import ndimage

from lungtexture.follow_up.patterns import RegionChange
from lungtexture.follow_up.registration import Registration
from lungtexture.follow_up.study import Study
from lungtexture.measurement.volumes import MM3_PER_ML
from lungtexture.patterns.classes import FIBROSIS, HONEYCOMBING, NORMAL, TINTED
from lungtexture.scan.crops import bounding_box, crop
from lungtexture.scan.scan import Scan

CELL_MM = 3.0
"""The map is decided in cells of about this size. A pattern within a cell of its old place is not new."""
SMALLEST_PATCH_ML = 0.5
"""A ball of 10 mm. Swept: with cells of 2 to 4 mm, or patches from 0.1 to 2 mL, repeats map 0.2 to 0.4 % as new."""
_NEIGHBOURS = np.ones((3, 3, 3), bool)


def new_disease(current: Study, prior: Study, registration: Registration, whole: RegionChange) -> np.ndarray:
    """The scan's overlay where its pattern is new, and 0 elsewhere, also where the prior shows no lung.

    A pattern whose change may be that of the breath or the technique is left out.
    """
    overlay = current.mapped.overlay()
    result = np.zeros(overlay.shape, np.uint8)
    abnormal = overlay > NORMAL.value
    if not abnormal.any():
        return result
    box = bounding_box(abnormal)
    fine = crop(Scan(overlay, current.scan.affine), box)
    steps = np.maximum(np.rint(CELL_MM / fine.spacing), 1).astype(int)
    cells = Scan(fine.voxels[:: steps[2], :: steps[1], :: steps[0]], fine.affine @ np.diag([*steps, 1]))
    before = _prior_labels(cells, prior, registration)
    nearest = np.ix_(*map(_nearest_cells, fine.voxels.shape, steps[::-1], cells.voxels.shape))
    comparable = [each for each in TINTED if each.key in prior.mapped.figures.assessed]
    for pattern in comparable:
        if not whole.may_be_technique(pattern) and (cells.voxels == pattern.value).any():
            same = (FIBROSIS.value, HONEYCOMBING.value) if pattern == FIBROSIS else (pattern.value,)
            fresh = (before > 0) & ~ndimage.binary_dilation(np.isin(before, same), _NEIGHBOURS)
            patches = _large_patches(fresh & (cells.voxels == pattern.value), cells.voxel_mm3)
            with_rims = fresh & ndimage.binary_dilation(patches, _NEIGHBOURS)
            result[box][with_rims[nearest] & (fine.voxels == pattern.value)] = pattern.value
    return result


def _prior_labels(cells: Scan, prior: Study, registration: Registration) -> np.ndarray:
    """The prior's overlay at the cells in and around the scan's patterns."""
    overlay = prior.mapped.overlay()
    wanted = np.argwhere(ndimage.binary_dilation(cells.voxels > NORMAL.value, _NEIGHBOURS, 2))
    index = prior.scan.to_index(registration.to_prior(cells.to_world(wanted[:, ::-1])))
    labels = np.zeros(cells.voxels.shape, np.uint8)
    labels[tuple(wanted.T)] = ndimage.map_coordinates(overlay, index.T[::-1], order=0, mode="grid-constant")
    return labels


def _large_patches(mask: np.ndarray, cell_mm3: float) -> np.ndarray:
    patches, _count = ndimage.label(mask, _NEIGHBOURS)
    large = np.bincount(patches.ravel()) * cell_mm3 >= SMALLEST_PATCH_ML * MM3_PER_ML
    return np.asarray(mask & large[patches])


def _nearest_cells(voxels: int, step: int, cells: int) -> np.ndarray:
    return np.asarray(np.minimum((np.arange(voxels) + step // 2) // step, cells - 1))
