"""The source series of a DICOM export: its slices, and headers that are valid however it was anonymised."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, config, uid
from pydicom.datadict import dictionary_VR
from pydicom.valuerep import format_number_as_ds, validate_value

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _
from lungtexture.reading import Reading
from lungtexture.scan.dicom_headers import Frame, read_header, text_of
from lungtexture.scan.dicom_pixels import read_frames, replaced
from lungtexture.scan.dicom_stack import frames_by_place, slice_normal
from lungtexture.scan.geometry import on_grid
from lungtexture.scan.hounsfield import as_hounsfield
from lungtexture.scan.sources import stacks_among

_PATIENT_AND_STUDY = (
    *("PatientName", "PatientID", "IssuerOfPatientID", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "StudyDescription", "ReferringPhysicianName"),
)
_SHARED_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
_MULTI_FRAME = ("NumberOfFrames", "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_UNSEEN = -2000
_BODY_ABOVE_HU = -950
"""Only the body is compared, since air is alike in every scan."""
_BLOCK_PIXELS = 8
_MOST_DIFFERENCE_HU = 45  # On real scans, resampling gives up to 30, and a shift of 3 mm over 50.


@dataclass(frozen=True)
class SourceSeries:
    """`grids` has, for each slice, the matrix from its pixels to the coordinates of the reading's scan."""

    headers: list[Dataset]
    grids: list[np.ndarray]
    shape: tuple[int, int]


def source_series(reading: Reading) -> SourceSeries:
    origin = reading.scan.origin
    if not origin.dicom_files:
        raise LungTextureError(
            _("This CT did not come from DICOM, so there is no study to add to. Load the DICOM series.")
        )
    try:
        paths = dict.fromkeys(map(Path, origin.dicom_files))
        read = [header for path in paths if (header := read_header(path, keep_dataset=True))]
        (source,) = stacks_among(read)
    except (OSError, ValueError) as error:  # They are gone, or some are another series' now.
        raise replaced() from error
    if source.identity is None or not source.frames:
        raise replaced()
    if origin.identifiers and origin.identifiers not in {frame.identifiers for frame in source.frames}:
        raise replaced()
    shape = source.identity.shape
    multi_frame = any(frame.index for frame in source.frames)
    frames = list(source.frames) if multi_frame else [place[0] for place in frames_by_place(source.frames)]
    grids = [_grid(frame, reading) for frame in frames]
    _check_same_anatomy(reading, frames, grids, shape)
    # Stand-ins for unusable UIDs depend on the images, so every export of this series gets the same ones.
    seed = hashlib.sha256(read_frames([frames[len(frames) // 2]], shape)[0].tobytes()).hexdigest()
    originals = {header.path: header.dataset for header in read}
    firsts = [frame for frame in frames if not frame.index]
    return SourceSeries(_headers(firsts, [originals[frame.path] for frame in firsts], seed), grids, shape)


def _grid(frame: Frame, reading: Reading) -> np.ndarray:
    """One slice has no step of its own, so it takes the scan's: then a matching grid is recognised as such."""
    grid = np.eye(4)
    grid[:3] = np.column_stack([frame.axes[:3], frame.axes[3:], slice_normal(frame), frame.position])
    grid = reading.dicom_to_scan @ grid
    steps = reading.scan.affine[:3, :3]
    grid[:3, 2] = steps[:, np.abs(grid[:3, 2] @ (steps / reading.scan.spacing)).argmax()]
    return grid


def _check_same_anatomy(
    reading: Reading, frames: Sequence[Frame], grids: Sequence[np.ndarray], shape: tuple[int, int]
) -> None:
    """Labels from another scan, or from one that was moved, must not land in this patient's study."""
    middles = reading.scan.to_index([grid[:3] @ (shape[1] / 2, shape[0] / 2, 0, 1) for grid in grids])
    across = int(np.abs(np.linalg.solve(reading.scan.affine[:3, :3], grids[0][:3, 2])).argmax())
    count = reading.scan.voxels.shape[2 - across]
    within = np.flatnonzero(np.abs(middles[:, across] - (count - 1) / 2) < count / 2)
    differences = []
    for index in within[[len(within) * part // 4 for part in (1, 2, 3)]] if within.size else ():
        ours = on_grid(reading.scan, grids[index], (1, *shape), fill=_UNSEEN)[0]
        theirs = as_hounsfield(read_frames([frames[index]], shape)[0])
        body = ours > _BODY_ABOVE_HU
        # In blocks, since resampling changes the noise.
        difference = np.where(body, ours - theirs.astype(np.float32), 0)
        starts = [np.arange(0, side, _BLOCK_PIXELS) for side in shape]
        blocks = np.add.reduceat(np.add.reduceat(difference, starts[0], 0), starts[1], 1)
        differences.append(np.abs(blocks).sum() / np.count_nonzero(body) if body.any() else np.inf)
    if not differences or np.median(differences) > _MOST_DIFFERENCE_HU:
        raise LungTextureError(
            _(
                "The CT no longer matches its DICOM files: it was moved or changed after loading. "
                "Load the series again, and analyse that."
            )
        )


def _headers(frames: Sequence[Frame], originals: Sequence[Dataset], seed: str) -> list[Dataset]:
    _check_one_patient(originals)
    if "PerFrameFunctionalGroupsSequence" in originals[0] and len(originals) > 1:
        raise LungTextureError(
            _("DICOM export needs one file for each slice, or one for all. Export the series again so.")
        )
    shared: Any = Dataset()
    shared.update({keyword: _valid_text(originals[0], keyword) for keyword in _PATIENT_AND_STUDY})
    for keyword in _SHARED_UIDS:
        agreed = len({text_of(original, keyword) for original in originals}) == 1
        setattr(shared, keyword, (agreed and _valid_text(originals[0], keyword)) or _stand_in(seed, keyword))
    instances = [_valid_text(original, "SOPInstanceUID") for original in originals]
    headers: list[Dataset] = []
    for number, (frame, original, instance) in enumerate(zip(frames, originals, instances, strict=True)):
        header = _image_header(frame, original)
        header.update(shared)
        header.SOPInstanceUID = (
            instance if instance and instances.count(instance) == 1 else _stand_in(seed, str(number))
        )
        headers.append(header)
    return headers


def _check_one_patient(originals: Sequence[Dataset]) -> None:
    """Where an anonymiser emptied the IDs, only the names tell that some files were replaced."""
    people = {(text_of(original, "PatientName"), text_of(original, "PatientBirthDate")) for original in originals}
    if len(people) > 1:
        raise replaced()


def _image_header(frame: Frame, original: Dataset) -> Any:
    header: Any = Dataset()
    header.update({"Modality": "CT", "Rows": original.Rows, "Columns": original.Columns})
    if frame.lossy:
        header.LossyImageCompression = "01"  # What is derived from such an image must say so too.
    if "PerFrameFunctionalGroupsSequence" in original:
        header.update({keyword: original.get(keyword) for keyword in _MULTI_FRAME})
        header.SOPClassUID = _valid_text(original, "SOPClassUID") or uid.EnhancedCTImageStorage
        return header
    header.SOPClassUID = uid.CTImageStorage
    for keyword in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"):
        setattr(header, keyword, [format_number_as_ds(float(value)) for value in original[keyword].value])
    header.SliceThickness = format_number_as_ds(frame.thickness or 1.0)
    return header


def _valid_text(dataset: Any, keyword: str) -> str:
    """The value, or nothing if the standard forbids it."""
    text = text_of(dataset, keyword)
    kind = dictionary_VR(keyword)
    try:
        validate_value(kind, text, config.RAISE)
        if kind == "DA" and text:
            datetime.strptime(text, "%Y%m%d")
    except ValueError:
        return ""
    forbidden = {
        "CS": text not in ("M", "F", "O"),
        "TM": "-" in text,
        "UI": not text.startswith(("1.", "2.")),
    }
    return "" if "\\" in text or forbidden.get(kind) else text


def _stand_in(seed: str, what: str) -> str:
    return f"2.25.{int.from_bytes(hashlib.sha256(f'{seed} {what}'.encode()).digest()[:16])}"
