"""What limits a scan, in one line."""

from dataclasses import dataclass, replace

import numpy as np

from lungtexture.anatomy.air import calibration_gain, pixel_blocks
from lungtexture.anatomy.chest import Chest
from lungtexture.anatomy.plausibility import has_heart_on_right, shows_whole_pair
from lungtexture.i18n import _, later, translated
from lungtexture.scan.gaps import find_gaps
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.scan import Scan

HEADING = later._("Scan quality:")
THICKEST_SLICE_MM = 2.5
"""Thicker slices give a nodule of 5 mm fewer than two sections."""
NOISY_ABOVE_HU = 40.0
"""Of the 31 series, the four with a sharp kernel have 50 to 60, and the rest 26 or less."""
DEFLATED_ABOVE_HU = -780.0
"""The median of normal lung. Of the 31 series, it marks the two densest, of which one was scanned in free breathing."""
LEAST_NORMAL_SHARE = 0.25
"""Where less of the lungs is normal, their density tells of disease and not of breathing."""

# Swept: each moves the figure by about a tenth, and none moves a series across NOISY_ABOVE_HU.
_SOFT_TISSUE_HU = (-130, 90)
_NOISE_SLICES = 6
_NOISE_BLOCK_PIXELS = 6
_FEWEST_NOISE_BLOCKS = 20
_EVEN_TISSUE_PERCENTILE = 25
"""The other blocks also hold edges."""


@dataclass(frozen=True)
class ScanQuality:
    """`turned` says that the spine lay in front by the header, so that the scan was read as its anatomy lies.

    `noise_hu` is the standard deviation in even soft tissue. A figure that the scan does not tell is None.
    """

    prone: bool = False
    turned: bool = False
    heart_on_right: bool = False
    poor_inspiration: bool = False
    gaps: bool = False
    thickness_mm: float | None = None
    noise_hu: float | None = None
    lossy: bool = False

    @property
    def remarks(self) -> tuple[str, ...]:
        remarks = []
        if self.turned:
            remarks.append(_("read turned by 180° (the header has the spine in front, so sides follow the anatomy)"))
        if self.prone:
            remarks.append(_("prone"))
        if self.heart_on_right:
            remarks.append(_("heart on the right (check that the scan is not mirrored)"))
        if self.poor_inspiration:
            remarks.append(_("poor inspiration"))
        if self.gaps:
            remarks.append(_("gaps between slices"))
        if self.thickness_mm and self.thickness_mm > THICKEST_SLICE_MM:
            remarks.append(_("thick slices ({thickness:g} mm)").format(thickness=self.thickness_mm))
        if self.noise_hu and self.noise_hu > NOISY_ABOVE_HU:
            remarks.append(_("noisy ({noise:.0f} HU)").format(noise=self.noise_hu))
        if self.lossy:
            remarks.append(_("lossy compression"))
        return tuple(remarks)

    @property
    def verdict(self) -> str:
        return "; ".join(self.remarks) or _("no limitation found")

    @property
    def text(self) -> str:
        return f"{translated(HEADING)} {self.verdict}."


def scan_quality(scan: Scan) -> ScanQuality:
    """What can be told without the lungs: the position as entered, gaps, thickness, noise and compression."""
    gaps = find_gaps(scan)
    thickness_mm = scan.info.thickness_mm
    if thickness_mm is None and gaps is None and min(scan.voxels.shape) > 1:
        thickness_mm = float(scan.spacing.max())
    return ScanQuality(
        prone=scan.info.prone,
        gaps=gaps is not None,
        thickness_mm=thickness_mm and round(thickness_mm, 2),
        noise_hu=_noise_hu(axial_view(scan).scan.voxels),
        lossy=scan.info.lossy,
    )


def with_lungs_judged(quality: ScanQuality, chest: Chest, normal: np.ndarray, air_hu: float | None) -> ScanQuality:
    """For a chest with its spine behind. `normal` marks the lung without disease, on its grid."""
    if not shows_whole_pair(chest):
        return quality
    deflated = False
    if np.count_nonzero(normal) >= LEAST_NORMAL_SHARE * np.count_nonzero(chest.lung):
        deflated = float(np.median(chest.hu[normal])) * calibration_gain(air_hu) > DEFLATED_ABOVE_HU
    return replace(quality, heart_on_right=has_heart_on_right(chest), poor_inspiration=deflated)


def _noise_hu(voxels: np.ndarray) -> float | None:
    blocks = pixel_blocks(voxels[:: max(len(voxels) // _NOISE_SLICES, 1)], _NOISE_BLOCK_PIXELS)
    means = blocks.mean(-1)
    tissue = blocks[(_SOFT_TISSUE_HU[0] < means) & (means < _SOFT_TISSUE_HU[1])]
    if len(tissue) < _FEWEST_NOISE_BLOCKS:
        return None
    return round(float(np.percentile(tissue.std(-1), _EVEN_TISSUE_PERCENTILE)), 1)
