"""A nodule's sizes, from a mask on the scan's own voxels."""

from dataclasses import replace

import numpy as np

from lungtexture.nodules.calcium import is_calcified
from lungtexture.nodules.cavity import find_hollow
from lungtexture.nodules.classes import PART_SOLID
from lungtexture.nodules.cube import HU_WINDOW
from lungtexture.nodules.noise import ordinary_sigma_mm, smoothed
from lungtexture.nodules.result import CORE, NoduleResult, NoduleSizes
from lungtexture.nodules.sections import axial_axes, extent_of, largest_axes, largest_part, longest_mm
from lungtexture.scan.crops import bounding_box, crop, crop_around, values_at, voxel_points
from lungtexture.scan.gaps import find_gaps
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.scan import Scan

MARGIN_VOXELS = 6
"""Around a mask: room for the reader's brush."""
_WIDEST_HARMLESS_STEP_MM = 4.0
"""Slices this far apart leave no room between them for a nodule that a guideline would follow."""
_GAP_REACH_MM = 12


def measure(hu: np.ndarray, mask: Scan, gapped: bool = False) -> NoduleSizes:
    """Sizes of a mask that is not empty, given the HU of the same voxels. Of several cores, the largest is measured.

    Across gaps only the axial plane was seen.
    """
    core = mask.voxels == CORE
    largest_core = Scan(largest_part(core), mask.affine)
    axes = axial_axes(mask) if gapped else largest_axes(mask)
    return NoduleSizes(
        long_axis_mm=axes.long_mm,
        short_axis_mm=axes.short_mm,
        diameter_mm=axes.mean_mm,
        volume_mm3=int(np.count_nonzero(mask.voxels)) * mask.voxel_mm3,
        mean_hu=float(hu[mask.voxels > 0].mean()),
        solid_diameter_mm=min(axial_axes(largest_core).long_mm if gapped else longest_mm(largest_core), axes.long_mm),
        solid_volume_mm3=int(core.sum()) * mask.voxel_mm3,
        plane=axes.plane,
    )


def lies_in_gaps(scan: Scan, mask: Scan) -> bool:
    """Whether part of the nodule may lie unseen between the slices."""
    centre, reach_mm = extent_of(mask)
    gaps = find_gaps(crop_around(scan, centre, reach_mm + _GAP_REACH_MM))
    return gaps is not None and (gaps.largest_step_mm or np.inf) > _WIDEST_HARMLESS_STEP_MM


def remeasure(scan: Scan, result: NoduleResult, mask: Scan) -> NoduleResult:
    """The result with the reader's mask (0, OUTLINE and CORE, on any grid) in place of its own."""
    findings = replace(result.findings, edited=True)
    if not mask.voxels.any():
        return NoduleResult(replace(findings, sizes=None, calcified=False, cavity=None))
    mask = with_margin(mask)
    points = voxel_points(mask)
    low = points.min(axis=(0, 1, 2))
    high = points.max(axis=(0, 1, 2))
    hu = values_at(crop_around(scan, (low + high) / 2, (high - low) / 2), points, HU_WINDOW[0])
    gapped = findings.gapped or lies_in_gaps(scan, mask)
    sizes = measure(hu, mask, gapped)
    if findings.sizes and findings.model_texture != PART_SOLID and not sizes.solid_volume_mm3:
        # Such a nodule shows no core to edit, but keeps that size in case the reader calls it part-solid.
        sizes = replace(
            sizes,
            solid_diameter_mm=min(findings.sizes.solid_diameter_mm, sizes.long_axis_mm),
            solid_volume_mm3=min(findings.sizes.solid_volume_mm3, sizes.volume_mm3),
        )
    view = axial_view(mask)
    sigma_mm = ordinary_sigma_mm(scan, (low + high) / 2)
    hollow = find_hollow(smoothed(Scan(view.project(hu), view.scan.affine), sigma_mm).voxels, view.scan)
    cavity = hollow.cavity if hollow else None
    findings = replace(findings, sizes=sizes, calcified=is_calcified(scan, mask), gapped=gapped, cavity=cavity)
    return NoduleResult(findings, mask)


def with_margin(mask: Scan) -> Scan:
    """A mask cut down to its content and some surroundings."""
    return crop(mask, bounding_box(mask.voxels, MARGIN_VOXELS))
