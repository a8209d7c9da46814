"""Calling a region, a slice or a whole class something else. The maps change, so that the figures follow.

Each function takes the maps as the model drew and the reader edited them, and returns them with stale figures.
"""

import base64
import zlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _, translated
from lungtexture.patterns.classes import BY_KEY, FIBROSIS, HONEYCOMBING, LISTED, NORMAL, PATTERNS, Pattern
from lungtexture.patterns.figures import main_labels, override_slice, row_at
from lungtexture.patterns.overlay import split
from lungtexture.patterns.result import PatternFigures, PatternResult
from lungtexture.scan.acquired import acquired_slices
from lungtexture.scan.crops import bounding_box
from lungtexture.scan.geometry import axial_view, slice_heights
from lungtexture.scan.scan import Scan

_LISTED_BY_KEY = {pattern.key: pattern for pattern in LISTED}


def relabel_region(scan: Scan, result: PatternResult, point: ArrayLike, label: str) -> PatternResult:
    """The connected piece of one colour at an LPS point in mm, within its lung, becomes `label`."""
    new = _listed(label)
    overlay = _editable(result)
    index = np.rint(scan.to_index(point))[::-1]
    inside = bool(((index >= 0) & (index < overlay.shape)).all())
    if not inside or overlay[tuple(index.astype(int))] <= NORMAL.value:
        raise LungTextureError(_("There is no abnormal pattern at this point. Choose a point in a coloured region."))
    seed = tuple(index.astype(int))
    alike = (overlay == overlay[seed]) & (result.lungs == result.lungs[seed])
    box = bounding_box(alike)
    pieces = ndimage.label(alike[box])[0]
    piece = pieces[tuple(place - side.start for place, side in zip(seed, box, strict=True))]
    overlay[box][pieces == piece] = new.value
    return _with_overlay(result, overlay, replace(result.figures, edited=True))


def relabel_class(scan: Scan, result: PatternResult, old: str, label: str) -> PatternResult:
    """All of the abnormal pattern `old` becomes `label`. Fibrosis includes its honeycombing."""
    pattern = _listed(old)
    new = _listed(label)
    overlay = _editable(result)
    if pattern == NORMAL:
        raise LungTextureError(_("Normal lung cannot be relabelled as a whole. Choose an abnormal pattern."))
    if pattern == new:
        return result
    chosen = _voxels_of(pattern, overlay)
    if not chosen.any():
        sentence = _("The map has no “{pattern}”. Choose a pattern that it shows.")
        raise LungTextureError(sentence.format(pattern=translated(pattern.name)))
    overlay[chosen] = new.value
    figures = result.figures
    for row in figures.slices:
        if row.overridden and row.label == old:
            figures = override_slice(figures, row.s_mm, None)
    return _with_overlay(result, overlay, replace(figures, edited=True))


def relabel_slices(scan: Scan, result: PatternResult, labels: Iterable[tuple[float, str | None]]) -> PatternResult:
    """For pairs of a slice's S in mm and a pattern's key, or None to take the reader's label back.

    What gave the slice its label takes the new one: its main pattern, or in a normal slice its normal lung. A slice
    that is called normal loses all its patterns. The row keeps what was covered, which the next label first restores.
    """
    figures = result.figures
    view = axial_view(scan)
    acquired = acquired_slices(view.scan)
    heights = slice_heights(view.scan, acquired.levels)
    before = view.project(result.overlay())
    after = before.copy()
    for s_mm, label in labels:
        row = row_at(figures, s_mm)
        number = int(np.abs(heights - row.s_mm).argmin())
        planes = after[acquired.bounds[number] : acquired.bounds[number + 1]]
        figures = override_slice(figures, s_mm, label)
        if figures.has_volumes:
            _restore(planes, row.covered, BY_KEY[row.label])
            if label:
                figures = override_slice(figures, s_mm, label, _cover(planes, BY_KEY[label]))
    overlay = np.array(result.overlay())
    changes = view.restore(after * (after != before))
    np.copyto(overlay, changes, where=(changes > 0) & (overlay > 0))
    return _with_overlay(result, overlay, figures)


def _cover(planes: np.ndarray, new: Pattern) -> str:
    """Relabel a slice in place, and return what was covered as a text."""
    counts = np.array([np.count_nonzero(_voxels_of(pattern, planes)) for pattern in PATTERNS])
    main = PATTERNS[int(main_labels(counts))]
    if new == NORMAL:
        chosen = planes > NORMAL.value
    elif new == main:
        return ""
    else:
        chosen = _voxels_of(main, planes)
    covered = planes * chosen
    planes[chosen] = new.value
    return base64.b64encode(zlib.compress(covered.tobytes())).decode()


def _restore(planes: np.ndarray, covered: str, label: Pattern) -> None:
    """Undo `_cover` in place, except where the reader has painted since. A text of another grid restores nothing."""
    try:
        content = zlib.decompressobj().decompress(base64.b64decode(covered), planes.size + 1)
        earlier = np.frombuffer(content, np.uint8).reshape(planes.shape)
    except (ValueError, zlib.error):
        return
    np.copyto(planes, earlier, where=(earlier > 0) & (earlier <= HONEYCOMBING.value) & (planes == label.value))


def _voxels_of(pattern: Pattern, overlay: np.ndarray) -> np.ndarray:
    chosen = overlay == pattern.value
    if pattern == FIBROSIS:
        chosen |= overlay == HONEYCOMBING.value
    return np.asarray(chosen)


def _listed(key: str) -> Pattern:
    if key not in _LISTED_BY_KEY:
        sentence = _("'{label}' is not a pattern. Choose one of: {patterns}.")
        raise LungTextureError(sentence.format(label=key, patterns=", ".join(_LISTED_BY_KEY)))
    return _LISTED_BY_KEY[key]


def _editable(result: PatternResult) -> np.ndarray:
    if not result.figures.has_volumes:
        raise LungTextureError(_("This model labels whole slices, and draws no regions. Relabel a slice instead."))
    return np.array(result.overlay())


def _with_overlay(result: PatternResult, overlay: np.ndarray, figures: PatternFigures) -> PatternResult:
    patterns, honeycombing = split(overlay, HONEYCOMBING.key in figures.assessed)
    return replace(result, patterns=patterns, honeycombing=honeycombing, figures=figures, stale=True)
