"""The pixels of DICOM frames, in Hounsfield units."""

import math
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels import get_decoder

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _
from lungtexture.scan.dicom_headers import Frame, identifiers_of
from lungtexture.scan.hounsfield import AIR_HU, DENSEST_HU

_INT16 = np.iinfo(np.int16)
_WORD_VALUES = 2**16
_ROOM_PER_BYTE = 64
"""Many times what decoding takes for each byte of a file and each of its pixels."""
_USUAL_OF_CT = {
    "SamplesPerPixel": 1,
    "PhotometricInterpretation": "MONOCHROME2",
    "BitsStored": 16,
    "PixelRepresentation": 0,
}
"""Some anonymisers drop these, and pydicom decodes nothing without them."""
_PIXEL_KEYWORDS = (*_USUAL_OF_CT, "Rows", "Columns", "NumberOfFrames", "BitsAllocated", "HighBit", "PixelData")


def damaged(name: str) -> LungTextureError:
    message = _(
        "The DICOM file {name} is truncated, damaged or locked, or lacks its position. Copy or export the series again."
    )
    return LungTextureError(message.format(name=name))


def replaced() -> LungTextureError:
    return LungTextureError(_("The CT's DICOM files are damaged or were replaced. Load the series again."))


def read_frames(frames: Sequence[Frame], shape: tuple[int, int]) -> list[np.ndarray]:
    """int16 images of frames that lie in one file. Values are rescaled but not yet checked or clipped."""
    try:
        stored = _decoded(frames[0]).reshape(-1, *shape)
        return [_rescaled(stored[frame.index], frame) for frame in frames]
    except LungTextureError:
        raise
    except MemoryError as error:
        # A damaged length asks for gigabytes. If there is room for a whole file, memory was not the cause.
        np.empty(_ROOM_PER_BYTE * (frames[0].path.stat().st_size + len(frames) * math.prod(shape)), np.uint8)
        raise damaged(frames[0].path.name) from error
    except Exception as error:  # Each decoder raises whatever the damaged bytes lead to.
        raise damaged(frames[0].path.name) from error


def _decoded(frame: Frame) -> np.ndarray:
    dataset: Any = pydicom.dcmread(frame.path, force=True)
    syntax = dataset.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian).value
    if not dataset.PixelData:
        raise EOFError
    if identifiers_of(dataset) != frame.identifiers:  # A batch reads the headers hours before the pixels.
        raise replaced()
    for keyword, usual in _USUAL_OF_CT.items():
        if dataset.get(keyword) in (None, ""):
            setattr(dataset, keyword, usual)
    if syntax == pydicom.uid.JPEGExtended12Bit or not get_decoder(syntax).is_available:
        return _decoded_by_itk(dataset, syntax)
    return np.asarray(dataset.pixel_array)


def _decoded_by_itk(dataset: Any, syntax: str) -> np.ndarray:
    """For lossless and 12-bit JPEG, which pydicom cannot decode with what Slicer bundles.

    ITK gets a file of the pixels alone, since it would rescale all frames like the first, and invert MONOCHROME1.
    """
    import SimpleITK as sitk

    bare: Any = pydicom.Dataset()
    for keyword in _PIXEL_KEYWORDS:
        if keyword in dataset:
            bare.add(dataset[keyword])
    bare.PhotometricInterpretation = "MONOCHROME2"
    bare.SOPClassUID = pydicom.uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    bare.SOPInstanceUID = pydicom.uid.generate_uid()
    bare.file_meta = pydicom.FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = syntax
    with TemporaryDirectory() as folder:
        path = Path(folder, "pixels.dcm")
        bare.save_as(path, enforce_file_format=True)
        return np.asarray(sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO")))


def _rescaled(stored: np.ndarray, frame: Frame) -> np.ndarray:
    values = stored.astype(np.float32)
    if frame.slope != 1:
        values *= frame.slope
    values += frame.intercept
    if frame.slope != 1 or not frame.intercept.is_integer():
        np.rint(values, out=values)
    if frame.padding is not None:
        # The tag is often stored with the wrong sign, and a value that tissue can have is not padding.
        padding = frame.padding % _WORD_VALUES
        if frame.signed and padding > _INT16.max:
            padding -= _WORD_VALUES
        if padding * frame.slope + frame.intercept > DENSEST_HU:
            values[stored == padding] = AIR_HU
    if not frame.signed and frame.slope == 1 and values.max() > _INT16.max:
        values[values > _INT16.max] -= _WORD_VALUES  # Negative values, in a file that calls them unsigned.
    return values.clip(_INT16.min, _INT16.max, out=values).astype(np.int16)
