"""NRRD, NIfTI and MetaImage files."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from lungtexture.environment import environment_defaults
from lungtexture.errors import LungTextureError
from lungtexture.files import write_atomically
from lungtexture.i18n import _
from lungtexture.scan.hounsfield import check_shape
from lungtexture.scan.names import name_for_itk
from lungtexture.scan.scan import Scan
from lungtexture.scan.volume_headers import checked_header, refused_if_damaged

_NIFTI_KEYS = ("sform_code", "xyzt_units", "srow_x", "srow_y", "srow_z")
_NIFTI_UNIT_MM = {1: 1000.0, 3: 0.001}
_NIFTI_UNIT_BITS = 0b111
_SHEARED_NIFTI_ALLOWED = {"ITK_NIFTI_SFORM_PERMISSIVE": "1"}
"""ITK refuses a sheared NIfTI file without this. It is not set for good: Slicer's own loader must stay strict."""
_LEAST_SHEAR = 1e-4
"""Less is the rounding of a header's 32-bit numbers."""
_FASTEST_COMPRESSION = 1
_GZIP_LENGTH_BYTES = 4


def read_volume(path: str | Path) -> Scan:
    """The file's voxels as they are, CT or labels."""
    import SimpleITK as sitk  # Slow to import, and a command's help does without it.

    path = Path(path)
    if not path.is_file():
        raise LungTextureError(_("{path} was not found. Check the path.").format(path=path))
    reader = sitk.ImageFileReader()
    with refused_if_damaged(path), name_for_itk(path) as name, environment_defaults(_SHEARED_NIFTI_ALLOWED):
        payload = checked_header(path)
        reader.SetFileName(name)
        reader.ReadImageInformation()
        header = {key: reader.GetMetaData(key) for key in _NIFTI_KEYS if reader.HasMetaDataKey(key)}
        check_shape(reader.GetSize(), reader.GetNumberOfComponents())
        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(reader.Execute)
            if payload:
                payload.check_stream()
            image = reading.result()
        size = (*image.GetSize(), 1, 1)[:3]
        return Scan(sitk.GetArrayFromImage(image).reshape(size[::-1]), _affine(image, header))


def write_nrrd(scan: Scan, path: Path) -> None:
    """A compressed NRRD that holds the voxels and their geometry, and nothing else. Raises OSError if that fails."""
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(np.ascontiguousarray(scan.voxels))
    image.SetOrigin(scan.affine[:3, 3].astype(float).tolist())
    image.SetSpacing(scan.spacing.tolist())
    image.SetDirection((scan.affine[:3, :3] / scan.spacing).ravel().tolist())
    failure = OSError(_("{name} could not be written in full").format(name=path.name))
    with write_atomically(path) as temporary, name_for_itk(temporary) as name:
        try:
            sitk.WriteImage(image, name, useCompression=True, compressionLevel=_FASTEST_COMPRESSION)
        except RuntimeError as error:
            raise failure from error
        if not _ends_a_gzip_stream(temporary, scan.voxels.nbytes):  # ITK may say nothing when the disk fills up.
            raise failure


def _affine(image: Any, header: dict[str, str]) -> np.ndarray:
    dimension = image.GetDimension()
    kept = min(dimension, 3)
    affine = np.eye(4)
    affine[:kept, :kept] = (np.reshape(image.GetDirection(), (dimension, dimension)) * image.GetSpacing())[:kept, :kept]
    affine[:kept, 3] = image.GetOrigin()[:kept]
    if int(header.get("sform_code", 0)) and dimension > 2:
        # ITK straightens the sheared grid of a tilted gantry, which moves the anatomy.
        unit = _NIFTI_UNIT_MM.get(int(header["xyzt_units"]) & _NIFTI_UNIT_BITS, 1.0)
        stored = np.array([header[f"srow_{axis}"].split() for axis in "xyz"], float) * [[-unit], [-unit], [unit]]
        products = stored[:, :3].T @ stored[:, :3]
        if np.abs(np.triu(products, 1)).max() > _LEAST_SHEAR * products.diagonal().max():
            affine[:3] = stored
    return affine


def _ends_a_gzip_stream(path: Path, size: int) -> bool:
    """A whole stream ends with the size of its content."""
    with path.open("rb") as file:
        file.seek(-_GZIP_LENGTH_BYTES, os.SEEK_END)
        return int.from_bytes(file.read(), "little") == size % 2 ** (8 * _GZIP_LENGTH_BYTES)
