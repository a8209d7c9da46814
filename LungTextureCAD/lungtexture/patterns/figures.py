"""A slice's label and tags from its patterns' shares, and the reader's override of them."""

from dataclasses import replace

import numpy as np

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _
from lungtexture.patterns.classes import BY_KEY, NORMAL, PATTERNS
from lungtexture.patterns.result import PatternFigures, SliceReading

LABEL_SHARE = 0.05
"""An abnormal pattern labels or tags a slice from this share of its lung, as ATS 2025's abnormality does a zone."""


def main_labels(counts: np.ndarray) -> np.ndarray:
    """Indices into PATTERNS for (..., patterns) counts: the largest abnormal one if it is large enough, or normal."""
    abnormal = counts[..., 1:]
    enough = abnormal.max(-1) >= np.maximum(LABEL_SHARE * counts.sum(-1), 1)
    return np.asarray(np.where(enough, abnormal.argmax(-1) + 1, 0))


def as_sliver(row: SliceReading) -> SliceReading:
    """A few pixels at the apex or the diaphragm are mostly edge, and label nothing."""
    return replace(row, sliver=True, label=NORMAL.key, model_label=NORMAL.key, tags=(NORMAL.key,), confidence=0.0)


def row_at(figures: PatternFigures, s_mm: float) -> SliceReading:
    row = figures.slice_at(s_mm)
    if row is None:
        sentence = _("The slice at S {s_mm:.1f} mm has no lung. Choose a slice through the lungs.")
        raise LungTextureError(sentence.format(s_mm=s_mm))
    return row


def override_slice(figures: PatternFigures, s_mm: float, label: str | None, covered: str = "") -> PatternFigures:
    """The figures with the reader's label on one slice, or with None, the label that the map gives.

    No share changes: `relabel_slices` does that, in the map.
    """
    row = row_at(figures, s_mm)
    if label is not None and label not in BY_KEY:
        sentence = _("'{label}' is not a pattern. Choose one of: {patterns}.")
        raise LungTextureError(sentence.format(label=label, patterns=", ".join(BY_KEY)))
    changed = relabelled(row, label, covered)
    return replace(figures, slices=tuple(changed if other is row else other for other in figures.slices))


def relabelled(row: SliceReading, label: str | None, covered: str = "") -> SliceReading:
    """The row with the reader's label, or with None, the one that its shares give."""
    in_force = label or _label_by_shares(row)
    tags = slice_tags(in_force, row.percent)
    return replace(row, label=in_force, tags=tags, overridden=label is not None, covered=covered)


def _label_by_shares(row: SliceReading) -> str:
    if row.sliver:
        return NORMAL.key
    if row.percent[NORMAL.key] is None:  # A slice classifier gives no shares.
        return row.model_label
    shares = np.array([row.percent[pattern.key] or 0 for pattern in PATTERNS], float)
    return PATTERNS[int(main_labels(shares))].key


def slice_tags(label: str, percent: dict[str, float | None]) -> tuple[str, ...]:
    """The label, then the other abnormal patterns that cover enough of the slice, the largest first."""
    if label == NORMAL.key:
        return (label,)
    others = {key: share or 0 for key, share in percent.items() if key not in (label, NORMAL.key)}
    ranked = sorted(others, key=others.__getitem__, reverse=True)
    return label, *(key for key in ranked if others[key] >= 100 * LABEL_SHARE)
