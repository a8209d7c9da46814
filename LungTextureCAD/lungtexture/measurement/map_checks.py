"""Whether a map that is given as a correction is one of this scan's, judged by the lungs that the model found."""

import numpy as np
from scipy import ndimage

from lungtexture.anatomy.regions import LEFT_LUNG, RIGHT_LUNG
from lungtexture.errors import LungTextureError
from lungtexture.i18n import _
from lungtexture.patterns.classes import NORMAL
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.scan import Scan

NEAR_MM = 2.0
"""From 1 to 4, a map that is moved by 10 mm shares under 0.4 of its outline, and a half-erased one over 0.8."""
LEAST_SHARED_OUTLINE = 0.5
"""An edit leaves most of the lungs' outline where it was. Two patients' centred lungs share up to 0.41."""
LEAST_SHARED_BY_NORMAL_LUNG = 0.2
"""However much was erased, normal lung reaches the pleura somewhere. That of smaller lungs lies inside it."""
WHOLLY = 0.99
LEAST_COVERED = 0.25
"""Of the lungs, by a map that marks normal lung. A mask of honeycombing or of nodules has the same value."""
LEAST_HONEYCOMBING_WITHIN = 0.75

_SAMPLED_SLICES = 12
"""From 6 to 48 changes a share by 0.005 at most."""


def check_pattern_map(scan: Scan, lungs: np.ndarray, patterns: np.ndarray, name: str) -> None:
    """Both maps lie on the scan's grid. One that only erases, or marks only disease, lies within the lungs."""
    drawn = patterns > 0
    lung = lungs > 0
    sides = lungs[drawn & lung]
    if RIGHT_LUNG in sides and LEFT_LUNG in sides and np.mean(patterns[drawn & lung] == sides) >= WHOLLY:
        message = _("{name} is not a pattern map, but one of the right and left lung. Give patterns.nrrd.")
        raise LungTextureError(message.format(name=name))
    check_lung_map(scan, lungs, patterns, name)
    if not (patterns == NORMAL.value).any():
        return
    if len(sides) < LEAST_COVERED * np.count_nonzero(lung):
        message = _("{name} is not a pattern map: it leaves out most of the lungs. Give patterns.nrrd.")
        raise LungTextureError(message.format(name=name))
    _within, shared_outline = _agreement(scan, lung, drawn)
    if shared_outline < LEAST_SHARED_BY_NORMAL_LUNG:
        raise _of_another_scan(name)


def check_lung_map(scan: Scan, lungs: np.ndarray, edited: np.ndarray, name: str) -> None:
    if not edited.any():
        raise _of_another_scan(name)
    within, shared_outline = _agreement(scan, lungs > 0, edited > 0)
    if within < WHOLLY and shared_outline < LEAST_SHARED_OUTLINE:
        raise _of_another_scan(name)


def check_honeycombing_map(scan: Scan, lungs: np.ndarray, honeycombing: np.ndarray, name: str) -> None:
    """For a map that marks something, though perhaps not on the scan's grid."""
    if not honeycombing.any() or _agreement(scan, lungs > 0, honeycombing > 0)[0] < LEAST_HONEYCOMBING_WITHIN:
        raise _of_another_scan(name)


def _agreement(scan: Scan, lung: np.ndarray, drawn: np.ndarray) -> tuple[float, float]:
    """The share of what is drawn that lies in or near the lungs, and that of its outline which follows theirs."""
    view = axial_view(scan)
    lung, drawn = (view.project(mask.view(np.uint8)) for mask in (lung, drawn))
    levels = np.flatnonzero(drawn.any(axis=(1, 2)))
    levels = levels[:: max(len(levels) // _SAMPLED_SLICES, 1)]
    lung, drawn = lung[levels] > 0, drawn[levels] > 0
    reach = np.maximum(np.rint(NEAR_MM / view.scan.spacing[1::-1]), 1).astype(int)
    window = (1, *(2 * reach + 1))
    within = ndimage.maximum_filter(lung, window)[drawn]
    shared = ndimage.maximum_filter(_outline(lung), window)[_outline(drawn)]
    return _share(within), _share(shared)


def _outline(slices: np.ndarray) -> np.ndarray:
    return np.asarray(slices & ~ndimage.minimum_filter(slices, (1, 3, 3)))


def _share(answers: np.ndarray) -> float:
    return np.count_nonzero(answers) / max(answers.size, 1)


def _of_another_scan(name: str) -> LungTextureError:
    message = _(
        "{name} does not lie on this scan's lungs: it is another scan's map, or has been moved. "
        "Give the map that was made from this scan."
    )
    return LungTextureError(message.format(name=name))
