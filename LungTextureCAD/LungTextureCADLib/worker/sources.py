"""The files behind a CT that is in the scene already. They may have changed since it was loaded."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk

from lungtexture.errors import LungTextureError
from lungtexture.export.dicom_source import source_series
from lungtexture.reading import Reading
from lungtexture.scan.dicom_headers import describe_dicom, sloppy_values_allowed, text_of
from lungtexture.scan.dicom_stack import image_numbers
from lungtexture.scan.names import name_for_itk
from lungtexture.scan.scan import Scan, ScanInfo, ScanOrigin
from lungtexture.scan.sources import Source, find_sources
from lungtexture.scan.volume_headers import check_volume_file
from LungTextureCADLib.blocks import FileFault, SeriesWanted, rightHanded


def describe(paths: Sequence[str], instances: Collection[str]) -> tuple[ScanInfo, ScanOrigin] | None:
    """None unless the files hold images with these UIDs."""
    samples = paths[0], paths[len(paths) // 2], paths[-1]
    if not all(_instanceIn(Path(path)) in instances for path in samples):
        return None
    info, identifiers = describe_dicom(*samples)
    with suppress(LungTextureError, OSError):  # A file that was lost since Slicer read it costs only the numbers.
        return info, ScanOrigin(identifiers=identifiers, images=image_numbers(*paths))
    return info, ScanOrigin(identifiers=identifiers)


def findSeries(reading: Reading, wanted: SeriesWanted) -> tuple[str, ...]:
    """The files of the reading's scan, or none. Among stacks that their identifiers do not tell apart, anatomy does."""
    for place in wanted.places:
        if not all(Path(path).exists() for path in place):
            continue
        stacks = [tuple(map(str, source.files)) for source in find_sources(place).sources if _fits(source, wanted)]
        for files in stacks:
            if len(stacks) == 1 or _showsSameAnatomy(reading, files):
                return files
    return ()


def fileFault(path: Path) -> FileFault | None:
    """Why a volume file would be refused, with the grid that Slicer made of it. None too if the file is gone."""
    try:
        check_volume_file(path)
    except LungTextureError as error:
        with suppress(RuntimeError, OSError):
            guess = _gridAsSlicerReads(path)
            damaged = error.__cause__ is not None  # What is refused by its header has no error behind it.
            return FileFault(str(error), damaged, guess.voxels.shape, guess.affine[:3, :3])
    return None


def _gridAsSlicerReads(path: Path) -> Scan:
    reader = sitk.ImageFileReader()
    with name_for_itk(path) as name:
        reader.SetFileName(name)
        reader.ReadImageInformation()
    dimension = reader.GetDimension()
    kept = min(dimension, 3)
    steps = np.reshape(reader.GetDirection(), (dimension, dimension)) * reader.GetSpacing()
    affine = np.eye(4)
    affine[:kept, :kept] = steps[:kept, :kept]
    shape = (*reader.GetSize(), 1, 1)[2::-1]
    return rightHanded(Scan(np.broadcast_to(np.int16(0), shape), affine))


def _instanceIn(path: Path) -> str | None:
    with sloppy_values_allowed(), suppress(Exception):  # A missing or damaged file can make pydicom raise anything.
        return text_of(pydicom.dcmread(path, stop_before_pixels=True, force=True), "SOPInstanceUID")
    return None


def _fits(source: Source, wanted: SeriesWanted) -> bool:
    if not source.frames or len(source.files) < wanted.fileCount:
        return False
    if wanted.identifiers:
        return any(frame.identifiers == wanted.identifiers for frame in source.frames)
    return not wanted.instances or any(_instanceIn(path) in wanted.instances for path in source.files)


def _showsSameAnatomy(reading: Reading, files: tuple[str, ...]) -> bool:
    scan = replace(reading.scan, origin=ScanOrigin(dicom_files=files))
    with sloppy_values_allowed(), suppress(LungTextureError):
        source_series(replace(reading, scan=scan))
        return True
    return False
