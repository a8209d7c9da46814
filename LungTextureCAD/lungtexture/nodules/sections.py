"""Lengths on a mask's sections, as a radiologist's calipers would take them."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lungtexture.scan.crops import bounding_box, crop
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.scan import Scan

AXIAL = "axial"
PLANES = (AXIAL, "coronal", "sagittal")
"""In the order of the array axes of an axial scan, each of which runs across its plane."""
IN_PLANE = ndimage.generate_binary_structure(2, 1)[None]
"""A voxel's neighbours within its axial slice."""


@dataclass(frozen=True)
class Axes:
    """The longest diameter of a plane's largest section, and the section's width across it."""

    plane: str
    long_mm: float
    short_mm: float

    @property
    def mean_mm(self) -> float:
        return (self.long_mm + self.short_mm) / 2


def largest_axes(mask: Scan) -> Axes:
    """In the plane in which the mask is largest."""
    return max(_in_each_plane(mask), key=lambda axes: axes.mean_mm - _doubt_mm(mask, axes))


def longest_mm(mask: Scan) -> float:
    return max(_in_each_plane(mask), key=lambda axes: axes.long_mm - _doubt_mm(mask, axes)).long_mm


def axial_axes(mask: Scan) -> Axes:
    return _axes(axial_view(mask).scan, AXIAL)


def extent_of(mask: Scan) -> tuple[np.ndarray, np.ndarray]:
    """The LPS middle of the box around a mask, and how far its voxels' centres reach from there along L, P and S."""
    box = crop(mask, bounding_box(mask.voxels))
    half = (np.array(box.voxels.shape[::-1]) - 1) / 2
    return box.to_world(half), np.abs(box.affine[:3, :3]) @ half


def largest_part(mask: np.ndarray) -> np.ndarray:
    parts, count = ndimage.label(mask)
    return mask if count < 2 else np.asarray(parts == np.bincount(parts[mask]).argmax())


def _in_each_plane(mask: Scan) -> list[Axes]:
    axial = axial_view(mask).scan
    return [_axes(axial, plane) for plane in PLANES]


def _doubt_mm(mask: Scan, axes: Axes) -> float:
    """A slice shows a nodule that only partly fills it, so another plane must beat the axial by half a slice."""
    return 0.0 if axes.plane == AXIAL else float(mask.spacing.max()) / 2


def _axes(axial: Scan, plane: str) -> Axes:
    across = PLANES.index(plane)
    sections = np.moveaxis(axial.voxels, across, 0) > 0
    areas = np.count_nonzero(sections, axis=(1, 2))
    if not areas.any():
        return Axes(plane, 0.0, 0.0)
    section = sections[areas.argmax()]
    rim = np.argwhere(section & ~ndimage.binary_erosion(section))[:, ::-1]
    steps = np.delete(axial.affine[:3, :3], 2 - across, axis=1)
    points = rim @ np.linalg.qr(steps)[1].T
    offsets = (points[:, None] - points[None]).reshape(-1, 2)
    longest = offsets[np.square(offsets).sum(axis=1).round(6).argmax()]
    length = float(np.linalg.norm(longest))
    width = float(np.ptp(points @ [longest[1], -longest[0]])) / length if length else 0.0
    # The centres of a disc's pixels span half a pixel less than the disc.
    pixel = float(axial.spacing[:2].mean())
    return Axes(plane, max(length + pixel / 2, pixel), max(width + pixel / 2, pixel))
