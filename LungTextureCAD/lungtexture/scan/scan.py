"""A scan: an array with its full voxel-to-world matrix."""

import datetime
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from lungtexture.scan.images import ImageNumbers


@dataclass(frozen=True)
class ScanInfo:
    """What is known of the acquisition, and in `notes` what reading mended. Nothing here identifies the patient.

    `lossy` says that the images were compressed with loss, by `lossy_ratio` to 1 where the files tell. If the grid's
    levels are not the acquired slices, `slice_positions` has an LPS point on each of those. `prone` is the position
    that was entered at the scanner. `from_dicom` says that the directions are a scanner's, which cannot mirror them.
    """

    kernel: str | None = None
    thickness_mm: float | None = None
    notes: tuple[str, ...] = ()
    lossy: bool = False
    lossy_ratio: float | None = None
    slice_positions: tuple[tuple[float, ...], ...] = ()
    prone: bool = False
    from_dicom: bool = False

    def moved(self, matrix: np.ndarray) -> "ScanInfo":
        """For the scan after a 4 x 4 LPS matrix has been applied to it."""
        positions = (tuple((matrix[:3] @ (*position, 1)).tolist()) for position in self.slice_positions)
        return replace(self, slice_positions=tuple(positions))


@dataclass(frozen=True)
class Identifiers:
    """Whose scan it is, as its DICOM files said when it was read. Never a name or a birth date."""

    patient_id: str = ""
    accession_number: str = ""
    study_date: str = ""
    study_uid: str = ""
    series_uid: str = ""
    series_number: str = ""

    @property
    def date(self) -> datetime.date | None:
        """Of the study, where the files gave a valid one."""
        try:
            return datetime.date.fromisoformat(self.study_date)
        except ValueError:
            return None


@dataclass(frozen=True)
class ScanOrigin:
    """Where a scan came from. `title` heads its report. A volume file has no DICOM files, identifiers or images."""

    title: str = ""
    dicom_files: tuple[str, ...] = ()
    identifiers: Identifiers | None = None
    images: ImageNumbers | None = None


@dataclass(frozen=True, eq=False)
class Scan:
    """Voxels indexed [k, j, i], and the 4 x 4 matrix that takes (i, j, k) to LPS millimetres.

    Only a scan as it was read has an `origin`: crops and resampled copies leave it behind.
    """

    voxels: np.ndarray
    affine: np.ndarray
    info: ScanInfo = field(default_factory=ScanInfo)
    origin: ScanOrigin = field(default_factory=ScanOrigin)

    @property
    def date(self) -> datetime.date | None:
        return self.origin.identifiers.date if self.origin.identifiers else None

    @property
    def spacing(self) -> np.ndarray:
        """Millimetres between neighbours along i, j and k."""
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def voxel_mm3(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3])))

    def to_world(self, ijk: ArrayLike) -> np.ndarray:
        """LPS points for (..., 3) indices."""
        return np.asarray(np.asarray(ijk) @ self.affine[:3, :3].T + self.affine[:3, 3])

    def to_index(self, lps: ArrayLike) -> np.ndarray:
        """Continuous (i, j, k) for (..., 3) LPS points."""
        return np.asarray((np.asarray(lps) - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T)
