"""The image in a band around a surface, flattened so that a fissure near it lies about level."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from lungtexture.anatomy.lobes.outline import Outline
from lungtexture.anatomy.lobes.surface import Surface
from lungtexture.models.runtime import slabs, to_tensor
from lungtexture.scan.crops import bounding_box

# Swept with the limits of `fissures`.
SAMPLE_MM = 1.5
"""Between samples along the surface."""
AIR_HU, DENSE_HU = -1050.0, -400.0
"""The image is clipped to these."""
RIM_SIGMA_MM, RIM_OCCUPANCY = 4.0, (0.7, 0.95)
"""The lung's rim has no vessels either, so its weight rises from 0 to 1 between these values of the blurred mask."""
CLEAR_OF_FISSURE_MM = (3.0, 9.0)
"""Likewise above a fissure that was found before."""


@dataclass(frozen=True, eq=False)
class Planes:
    """Sagittal planes [x, z, y], and the middle and half the size of each in mm."""

    values: torch.Tensor
    middle_mm: np.ndarray
    half_mm: np.ndarray

    @classmethod
    def of(cls, values: torch.Tensor, start_mm: np.ndarray, step_mm: np.ndarray) -> "Planes":
        half_mm = step_mm[:2] * values.shape[1:] / 2
        return cls(values, (start_mm - step_mm / 2)[:2] + half_mm, half_mm)

    @property
    def device(self) -> str:
        return self.values.device.type

    def band(self, surface: Surface, offsets_mm: np.ndarray) -> torch.Tensor:
        """[column, row, offset], for a surface with a column for each plane."""
        places = (surface.points()[..., :2].transpose(1, 0, 2) - self.middle_mm) / self.half_mm
        across = np.outer(offsets_mm, surface.axes[:2, 0] / self.half_mm)
        start, step = (to_tensor(each[..., ::-1].astype(np.float32), self.device) for each in (places, across))
        grid = torch.view_as_real(torch.view_as_complex(start)[..., None] + torch.view_as_complex(step))  # Quickest.
        return functional.grid_sample(self.values[:, None], grid, "bilinear", "border", False)[:, 0]


@dataclass(frozen=True, eq=False)
class LungImage:
    """One lung's box. A plane of `hu` is the mean of the voxels within about SAMPLE_MM, and lies at `columns`.

    `inside` lies on the outline's grid, and says from 0 to 1 how much the image counts there.
    """

    outline: Outline
    hu: Planes
    inside: np.ndarray
    columns: np.ndarray
    thickness_mm: float

    @classmethod
    def of(
        cls, voxels: np.ndarray, spacing_mm: np.ndarray, outline: Outline, thickness_mm: float, device: str
    ) -> "LungImage":
        steps = np.rint(outline.step_mm / spacing_mm).astype(int)
        corner = np.array([side.start for side in outline.box])
        first, end = (corner + np.array([(side.start, side.stop) for side in bounding_box(outline.mask, 1)]).T) * steps
        part = voxels[tuple(map(slice, first, end))]
        start_mm = first * spacing_mm
        group = max(round(SAMPLE_MM / spacing_mm[2]), 1)
        count = part.shape[2] // group
        total = torch.empty((count, *part.shape[:2]), device=device)
        for levels in slabs(part.shape, device):
            columns = to_tensor(part[levels], device).flatten(0, 1).T.contiguous().float()
            total[:, levels] = columns[: count * group].view(count, group, -1, part.shape[1]).sum(1)
        hu = Planes.of(total.div_(group).clamp_(AIR_HU, DENSE_HU), start_mm, spacing_mm)
        columns_mm = start_mm[2] + (np.arange(count) * group + (group - 1) / 2) * spacing_mm[2]
        blurred = ndimage.gaussian_filter(
            outline.mask, RIM_SIGMA_MM / outline.step_mm, output=np.float32, mode="constant"
        )
        return cls(outline, hu, _ramp(blurred, *RIM_OCCUPANCY), columns_mm, thickness_mm)

    @property
    def column_mm(self) -> float:
        return float(self.columns[1] - self.columns[0])

    def thinned(self, step: int) -> "LungImage":
        """With every so many of its planes."""
        return replace(self, hu=replace(self.hu, values=self.hu.values[::step]), columns=self.columns[::step])

    def above(self, clearance_mm: np.ndarray) -> "LungImage":
        """Only what lies above another fissure, by a clearance on the outline's grid."""
        return replace(self, inside=self.inside * _ramp(clearance_mm, *CLEAR_OF_FISSURE_MM))

    def weights(self, surface: Surface, offsets_mm: np.ndarray) -> torch.Tensor:
        """`inside` as a band."""
        outline = self.outline
        nearest = np.rint((surface.columns - outline.start_mm[2]) / outline.step_mm[2]).astype(int)
        inside = to_tensor(self.inside.transpose(2, 0, 1).take(nearest, axis=0, mode="clip"), self.hu.device)
        return Planes.of(inside, outline.start_mm, outline.step_mm).band(surface, offsets_mm)


def _ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.asarray(((values - low) / (high - low)).clip(0, 1))
