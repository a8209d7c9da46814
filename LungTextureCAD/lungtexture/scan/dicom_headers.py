"""What one DICOM file says of itself: the kind of image, and where each of its frames lies."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydicom
from pydicom import uid
from pydicom.multival import MultiValue

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _, later, translated
from lungtexture.scan.scan import Identifiers, ScanInfo

_CT_CLASSES = (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage)
_OTHER_MODALITIES = {
    "MR": later._("an MR series"),
    "PT": later._("a PET series"),
    "SR": later._("a dose report or another structured report"),
    "SEG": later._("a segmentation"),
    "RTSTRUCT": later._("a set of contours"),
}
_PROJECTIONS = {"MIP", "MINIP", "IP", "MAX_IP", "MIN_IP", "MAXIMUM", "MINIMUM", "PROJECTION"}
_RENDERINGS = {"VRT", "VOLUME_RENDER", "SURFACE_RENDER"}
_MATERIAL_MAPS = re.compile(r"MAT_\w+|EFF_ATOMIC_NUM|ELECTRON_DENSITY|IODINE\w*")
"""Image types of multi-energy CT. A monoenergetic image is not among them."""
_NOT_HOUNSFIELD = re.compile(r"HU_MOD|MGML|[MU]G/|Z_?EFF|\bEDW?\b|PCT|%")
"""Rescale types. HU and "unspecified" have too many spellings to be listed instead."""
_PRONE_POSITIONS = ("HFP", "FFP")
_ALWAYS_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")
PREAMBLE_BYTES = 132
"""With the letters DICM that end it."""
SLICES = "CT slices"


@dataclass(frozen=True, slots=True)
class Identity:
    """What the slices of one stack have in common. `kind` is SLICES, or says what else the file is."""

    kind: str
    patient: str = ""
    study: str = ""
    series_uid: str = ""
    series_number: str = ""
    description: str = ""
    kernel: str = ""
    shape: tuple[int, int] = (0, 0)


@dataclass(frozen=True, slots=True)
class Frame:
    """One slice. `axes` are the LPS steps along a row and down a column, in mm. A viewer shows its `number`."""

    path: Path
    index: int
    position: tuple[float, ...]
    axes: tuple[float, ...]
    thickness: float | None
    slope: float
    intercept: float
    padding: int | None
    acquisition: str
    signed: bool
    identifiers: Identifiers
    lossy: bool
    lossy_ratio: float | None
    prone: bool
    number: int | None


@dataclass(frozen=True, slots=True)
class Header:
    """A CT file that has no frames is truncated or damaged. `dataset` is all but the pixels, where that was kept."""

    path: Path
    identity: Identity
    frames: tuple[Frame, ...] = ()
    dataset: Any = None


@contextmanager
def sloppy_values_allowed() -> Iterator[None]:
    """pydicom warns of each malformed date or UID, quoting it, which would put patient data in a log."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pydicom|highdicom")
        pydicom.config.logger.disabled, was = True, pydicom.config.logger.disabled
        try:
            yield
        finally:
            pydicom.config.logger.disabled = was


def read_header(path: Path, keep_dataset: bool = False) -> Header | None:
    """None for a file that is not DICOM, whatever its name."""
    with path.open("rb") as file, sloppy_values_allowed():
        start = file.read(PREAMBLE_BYTES)
        has_preamble = len(start) == PREAMBLE_BYTES and start.endswith(b"DICM")
        if not has_preamble and not start.startswith(_FIRST_GROUPS):
            return None
        file.seek(0)
        try:
            dataset = pydicom.dcmread(file, stop_before_pixels=True, force=True)
            identity = _identity(dataset)
        except Exception:  # pydicom raises whatever the damaged bytes lead to.
            return Header(path, Identity(SLICES)) if has_preamble else None
        if not has_preamble and "Modality" not in dataset:
            return None  # Raw data that happens to start as DICOM does.
        if identity.kind != SLICES:
            return Header(path, identity)
        try:
            return Header(path, identity, _frames(path, dataset), dataset if keep_dataset else None)
        except Exception:  # It decodes a value only when that is asked for.
            return Header(path, identity)


def describe_dicom(*paths: str | Path) -> tuple[ScanInfo, Identifiers | None]:
    """From some files of a series that another program loaded. Refuses what is not CT slices."""
    headers = [header for path in paths if (header := read_header(Path(path)))]
    if not headers:
        return ScanInfo(), None
    identity = headers[0].identity
    if identity.kind != SLICES:
        message = _("This is {kind}, not CT slices. Choose the axial series of a chest CT.")
        raise LungTextureError(message.format(kind=translated(identity.kind)))
    frames = [frame for header in headers for frame in header.frames]
    return describe_frames(frames, identity), frames[0].identifiers if frames else None


def describe_frames(frames: Sequence[Frame], identity: Identity) -> ScanInfo:
    """Where the frames differ, the thickest and the most compressed speak for them."""
    return ScanInfo(
        kernel=identity.kernel or None,
        thickness_mm=max((frame.thickness for frame in frames if frame.thickness), default=None),
        lossy=any(frame.lossy for frame in frames),
        lossy_ratio=max((frame.lossy_ratio for frame in frames if frame.lossy and frame.lossy_ratio), default=None),
        prone=any(frame.prone for frame in frames),
        from_dicom=True,
    )


def text_of(dataset: Any, keyword: str) -> str:
    value = dataset.get(keyword)
    values = value if isinstance(value, MultiValue) else [value]
    return "\\".join(str(item).strip() for item in values if item is not None)


def _identity(dataset: Any) -> Identity:
    return Identity(
        _kind(dataset),
        text_of(dataset, "PatientID"),
        text_of(dataset, "StudyInstanceUID"),
        text_of(dataset, "SeriesInstanceUID"),
        text_of(dataset, "SeriesNumber"),
        text_of(dataset, "SeriesDescription"),
        text_of(_group(dataset, 0, "CTReconstructionSequence"), "ConvolutionKernel"),
        (int(dataset.get("Rows") or 0), int(dataset.get("Columns") or 0)),
    )


def _kind(dataset: Any) -> str:
    sop_class = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
    modality = text_of(dataset, "Modality") or ("CT" if sop_class in _CT_CLASSES or not sop_class else "")
    image_type = _image_type(dataset)
    if "Rows" not in dataset and any(known.startswith(sop_class or "") for known in _CT_CLASSES):
        return SLICES  # A CT file that breaks off within its header.
    if sop_class == uid.MediaStorageDirectoryStorage:
        return later._("the index of a disc")
    if modality != "CT" and (sop_class not in _CT_CLASSES or modality in _OTHER_MODALITIES):
        return _OTHER_MODALITIES.get(modality, f"a series of modality {modality or 'unknown'}")
    if image_type & {"LOCALIZER", "SCOUT", "TOPOGRAM"}:
        return later._("a scout")
    if dataset.get("SamplesPerPixel", 1) != 1 or dataset.get("PhotometricInterpretation") == "PALETTE COLOR":
        return later._("a colour picture")
    placed = "ImagePositionPatient" in dataset or "PerFrameFunctionalGroupsSequence" in dataset
    if image_type & {"DOSE_INFO", "SCREEN"} or (sop_class and sop_class not in _CT_CLASSES and not placed):
        return later._("a dose report or another screen capture")
    if image_type & (_PROJECTIONS | _RENDERINGS):
        return later._("a projection (MIP or rendering)")
    rescale_type = text_of(_group(dataset, 0, "PixelValueTransformationSequence"), "RescaleType").upper()
    if _NOT_HOUNSFIELD.search(rescale_type):
        return f"a dual-energy map that is not in Hounsfield units (Rescale Type {rescale_type})"
    if any(map(_MATERIAL_MAPS.fullmatch, image_type)):
        return later._("a dual-energy map of a material")
    return SLICES


def _image_type(dataset: Any) -> set[str]:
    """The words that say how the image was derived. An enhanced file may have them only with its frames."""
    holders = dataset, _group(dataset, 0, "CTImageFrameTypeSequence")
    keywords = "ImageType", "FrameType", "VolumeBasedCalculationTechnique"
    words = " ".join(text_of(holder, keyword) for holder in holders for keyword in keywords)
    return set(re.split(r"[\\ ]", words.upper()))


def _group(dataset: Any, index: int, keyword: str) -> Any:
    """Where a frame's attributes are: in its own functional groups, in the shared ones, or in the file itself."""
    for sequence, item in (("PerFrameFunctionalGroupsSequence", index), ("SharedFunctionalGroupsSequence", 0)):
        groups = dataset.get(sequence)
        if groups and groups[item].get(keyword):
            return groups[item].get(keyword)[0]
    return dataset


def identifiers_of(dataset: Any) -> Identifiers:
    return Identifiers(
        patient_id=text_of(dataset, "PatientID"),
        accession_number=text_of(dataset, "AccessionNumber"),
        study_date=text_of(dataset, "StudyDate"),
        study_uid=text_of(dataset, "StudyInstanceUID"),
        series_uid=text_of(dataset, "SeriesInstanceUID"),
        series_number=text_of(dataset, "SeriesNumber"),
    )


def _frames(path: Path, dataset: Any) -> tuple[Frame, ...]:
    count = int(dataset.get("NumberOfFrames") or 1)
    if not (dataset.Rows and dataset.Columns):
        raise ValueError("an image without pixels")
    if count != 1 and len(dataset.PerFrameFunctionalGroupsSequence) != count:
        raise ValueError("frames without a position")
    identifiers = identifiers_of(dataset)
    return tuple(_frame(path, dataset, index, identifiers) for index in range(count))


def _frame(path: Path, dataset: Any, index: int, identifiers: Identifiers) -> Frame:
    measures = _group(dataset, index, "PixelMeasuresSequence")
    rescale = _group(dataset, index, "PixelValueTransformationSequence")
    content = _group(dataset, index, "FrameContentSequence")
    between_rows, between_columns = _numbers(measures.PixelSpacing, 2)
    cosines = _numbers(_group(dataset, index, "PlaneOrientationSequence").ImageOrientationPatient, 6)
    along_row = (cosine * between_columns for cosine in cosines[:3])
    down_column = (cosine * between_rows for cosine in cosines[3:])
    padding = dataset.get("PixelPaddingValue")
    thickness = float(measures.get("SliceThickness") or 0)
    slope, intercept = _numbers((rescale.get("RescaleSlope") or 1, rescale.get("RescaleIntercept") or 0), 2)
    return Frame(
        path=path,
        index=index,
        position=_numbers(_group(dataset, index, "PlanePositionSequence").ImagePositionPatient, 3),
        axes=(*along_row, *down_column),
        thickness=thickness if 0 < thickness < math.inf else None,
        slope=slope,
        intercept=intercept,
        padding=padding if isinstance(padding, int) else None,
        acquisition="/".join(
            text_of(content, key) for key in ("AcquisitionNumber", "FrameAcquisitionNumber", "StackID")
        ),
        signed=dataset.get("PixelRepresentation") == 1,
        identifiers=identifiers,
        lossy=_is_lossy(dataset),
        lossy_ratio=_lossy_ratio(dataset),
        prone=text_of(dataset, "PatientPosition").upper() in _PRONE_POSITIONS,
        number=index + 1 if int(dataset.get("NumberOfFrames") or 1) > 1 else _instance_number(dataset),
    )


def _instance_number(dataset: Any) -> int | None:
    """A malformed one does not spoil the image."""
    try:
        return int(dataset.InstanceNumber)
    except (AttributeError, TypeError, ValueError, OverflowError):
        return None


def _is_lossy(dataset: Any) -> bool:
    declared = text_of(dataset, "LossyImageCompression") in ("01", "1")
    return declared or dataset.file_meta.get("TransferSyntaxUID") in _ALWAYS_LOSSY


def _lossy_ratio(dataset: Any) -> float | None:
    """The highest, of an image that was compressed more than once. A malformed one does not spoil the image."""
    try:
        ratio = max(map(float, text_of(dataset, "LossyImageCompressionRatio").split("\\")))
    except ValueError:
        return None
    return ratio if 1 < ratio < math.inf else None


def _numbers(values: Any, count: int) -> tuple[float, ...]:
    numbers = tuple(map(float, values))
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise ValueError(f"not {count} numbers")
    return numbers
