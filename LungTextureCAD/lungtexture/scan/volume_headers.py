"""What ITK passes over in NRRD, NIfTI and MetaImage files: a guessed orientation, and damage to the voxels."""

import gzip
import math
import os
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _
from lungtexture.scan.hounsfield import check_shape

VOLUME_SUFFIXES = (".nrrd", ".nhdr", ".nii", ".nii.gz", ".mha", ".mhd")

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_BEST_DEFLATE_RATIO = 1032
_CHUNK_BYTES = 2**16
_LONGEST_LINE_BYTES = 2**20
_MOST_AXES = 7
_NIFTI_1_BYTES, _NIFTI_2_BYTES = 348, 540
_SAME_DIRECTION_COSINE = 0.7
_SAME_VOXEL_RATIO = 1.2
"""A qform cannot hold the shear of a tilted gantry, which at 30° changes a direction or a volume by less than these."""
_META_MATRIX_KEYS = {"transformmatrix", "rotation", "orientation"}
_META_SPACING_KEYS = {"elementspacing", "elementsize"}
_META_AS_ITK_ASSUMES = "RAI"
_SEVERAL_FILES = re.compile(r"LIST( +\dD?)?|[ -~]{0,200}%\d*d[ -~]{0,200}")


@dataclass(frozen=True)
class Payload:
    """The voxels lie in `path` from `offset` on, and once unpacked take at least `size` bytes."""

    path: Path
    offset: int
    size: int
    deflated: bool

    def check_room(self) -> None:
        """Before memory is taken for them."""
        stored = self.path.stat().st_size - self.offset
        if self.size > (stored * _BEST_DEFLATE_RATIO if self.deflated else stored):
            raise EOFError

    def check_stream(self) -> None:
        """ITK stops short of a stream's checksum, and fills a missing end with zeros."""
        if not self.deflated:
            return
        with self.path.open("rb") as file:
            file.seek(self.offset)
            if _inflated_size(file) < self.size:
                raise EOFError


def is_volume_file(path: Path) -> bool:
    return path.name.lower().endswith(VOLUME_SUFFIXES)


def check_volume_file(path: str | Path) -> None:
    """Refuse a file that is damaged or leaves its orientation to a guess, for a volume that another reader loaded.

    A file of another format passes.
    """
    path = Path(path)
    with refused_if_damaged(path):
        if payload := checked_header(path):
            payload.check_stream()


@contextmanager
def refused_if_damaged(path: Path) -> Iterator[None]:
    """Turn what a damaged file leads to into a message."""
    try:
        yield
    except (RuntimeError, OSError, EOFError, ValueError, OverflowError, KeyError, zlib.error, struct.error) as error:
        message = _(
            "{name} cannot be read: it is truncated, damaged or locked, or its data file is missing. Copy it again."
        )
        raise LungTextureError(message.format(name=path.name)) from error


def checked_header(path: Path) -> Payload | None:
    """Refuses by the header alone. None where the voxels are not one block, as in text or a list of files."""
    name = path.name.lower()
    payload = None
    if name.endswith((".nii", ".nii.gz")):
        payload = _nifti(path)
    elif name.endswith((".nrrd", ".nhdr")):
        payload = _nrrd(path)
    elif name.endswith((".mha", ".mhd")):
        payload = _meta_image(path)
    if payload:
        payload.check_room()
    return payload


def _nifti(path: Path) -> Payload:
    with path.open("rb") as file:
        deflated = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    if deflated and path.suffix.lower() != ".gz":
        message = _("{name} is compressed, which its name does not say. Rename it to end in .nii.gz.")
        raise LungTextureError(message.format(name=path.name))
    with gzip.open(path) if deflated else path.open("rb") as content:
        header = content.read(_NIFTI_1_BYTES)
    orders = {struct.unpack_from(f"{order}i", header)[0]: order for order in "<>"}
    if _NIFTI_2_BYTES in orders:
        message = _("{name} is NIfTI-2, which Slicer and ITK do not read. Save it as NIfTI-1 or NRRD.")
        raise LungTextureError(message.format(name=path.name))
    order = orders[_NIFTI_1_BYTES]
    dimension, *sides = struct.unpack_from(f"{order}8h", header, 40)
    (bits,) = struct.unpack_from(f"{order}h", header, 72)
    *steps, start = struct.unpack_from(f"{order}9f", header, 76)
    qform_code, sform_code, *numbers = struct.unpack_from(f"{order}2h18f", header, 252)
    size = _checked_size(sides[:dimension])
    if dimension > 2 and qform_code <= 0 and sform_code <= 0:
        raise _unoriented(path)
    if dimension > 2 and sform_code > 0:
        sform = np.reshape(numbers[6:], (3, 4))[:, :3]
        if not _agree(sform, steps[:4], numbers[:3] if qform_code > 0 else None):
            message = _(
                "{name} holds two geometries that disagree (its sform, and its qform or voxel size), so right and "
                "left or the volumes would be a guess. Convert it again from the DICOM series."
            )
            raise LungTextureError(message.format(name=path.name))
    return Payload(path, 0, int(start) + size * bits // 8, deflated)


def _agree(sform: np.ndarray, steps: list[float], quaternion: list[float] | None) -> bool:
    """`steps` start with the sign of the qform's third axis."""
    if not np.isfinite([*sform.ravel(), *steps, *(quaternion or ())]).all():
        raise ValueError("not a number")
    volumes = abs(np.linalg.det(sform)), abs(math.prod(step or 1 for step in steps[1:]))
    if max(volumes) > _SAME_VOXEL_RATIO * min(volumes):
        return False
    if quaternion is None:
        return True
    b, c, d = quaternion
    a = math.sqrt(max(1 - b * b - c * c - d * d, 0))
    cross = np.array([[0, -d, c], [d, 0, -b], [-c, b, 0]])
    qform = np.eye(3) + 2 * a * cross + 2 * cross @ cross
    if steps[0] < 0:
        qform[:, 2] *= -1
    return bool(((qform * sform).sum(0) > _SAME_DIRECTION_COSINE * np.linalg.norm(sform, axis=0)).all())


def _nrrd(path: Path) -> Payload | None:
    fields, end = _text_header(path, ":")
    sides = fields["sizes"].split()
    size = _checked_size(list(map(int, sides)))
    if len(sides) == 3 and not {"space", "spacedirections"} <= fields.keys():
        raise _unoriented(path)
    if len(sides) > 3 and "space" not in fields:
        check_shape(sorted(map(int, sides), reverse=True))
        raise _unoriented(path)
    encoding = fields["encoding"].lower()
    if encoding not in ("raw", "gz", "gzip") or int(fields.get("lineskip", 0)):
        return None
    return _payload(path, fields.get("datafile"), end, size, deflated=encoding != "raw")


def _meta_image(path: Path) -> Payload | None:
    fields, end = _text_header(path, "=", last="elementdatafile")
    sides = fields["dimsize"].split()
    size = _checked_size(list(map(int, sides)))
    if fields["ndims"] != str(len(sides)):  # ITK would crash.
        raise ValueError("the number of axes is wrong")
    oriented = _META_MATRIX_KEYS & fields.keys() or fields.get("anatomicalorientation") == _META_AS_ITK_ASSUMES
    if len(sides) > 2 and not (oriented and _META_SPACING_KEYS & fields.keys()):
        raise _unoriented(path)
    data_file = fields["elementdatafile"]
    deflated = fields.get("compresseddata", "").lower().startswith(("t", "1"))
    payload = _payload(path, None if data_file.upper() == "LOCAL" else data_file, end, size, deflated)
    return None if int(fields.get("headersize", 0)) else payload


def _text_header(path: Path, separator: str, last: str | None = None) -> tuple[dict[str, str], int]:
    """The fields by their names in lower case without spaces, and where they end: at `last`, or an empty line."""
    fields: dict[str, str] = {}
    with path.open("rb") as file:
        while last not in fields and (line := file.readline(_LONGEST_LINE_BYTES)):
            if last is None and not line.rstrip(b"\r\n"):
                break
            name, _separator, value = line.decode(errors="surrogateescape").partition(separator)
            if not value.startswith("="):  # In NRRD, := marks a user's own key.
                fields["".join(name.lower().split())] = value.strip()
        return fields, file.tell()


def _payload(header: Path, data_file: str | None, end: int, size: int, deflated: bool) -> Payload | None:
    if data_file is None:
        return Payload(header, end, size, deflated)
    if _SEVERAL_FILES.fullmatch(data_file):
        return None
    path = header.parent / data_file
    if not path.is_file():
        raise FileNotFoundError
    return Payload(path, 0, size, deflated)


def _checked_size(sides: list[int]) -> int:
    """The number of values. Only the reader tells a fourth axis from a voxel's components."""
    if not 0 < len(sides) <= _MOST_AXES or min(sides) < 1:
        raise ValueError("impossible axes")
    check_shape(sorted(sides)[-3:])
    return math.prod(sides)


def _unoriented(path: Path) -> LungTextureError:
    message = _(
        "{name} does not say how the patient lies, so right and left are unknown. Export it again with its "
        "orientation and spacing, or use the DICOM series."
    )
    return LungTextureError(message.format(name=path.name))


def _inflated_size(file: BinaryIO) -> int:
    """Of a zlib stream, or of gzip streams that follow each other. A wrong checksum raises zlib.error."""
    size = 0
    while True:
        stream = zlib.decompressobj(_GZIP_OR_ZLIB)
        while not stream.eof:
            chunk = file.read(_CHUNK_BYTES)
            if not chunk:
                raise EOFError
            size += len(stream.decompress(chunk))
        end = file.seek(-len(stream.unused_data), os.SEEK_CUR)
        if file.read(len(_GZIP_MAGIC)) != _GZIP_MAGIC:
            return size
        file.seek(end)
