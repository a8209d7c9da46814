"""DICOM frames, in any order and at any spacing, as one volume on a regular grid."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _, later
from lungtexture.scan.dicom_headers import Frame, Identity, describe_frames, read_header, sloppy_values_allowed
from lungtexture.scan.dicom_pixels import read_frames
from lungtexture.scan.hounsfield import as_hounsfield, check_shape, check_volume, clear_zero_frame
from lungtexture.scan.images import ImageNumbers
from lungtexture.scan.scan import Scan
from lungtexture.scan.stacking import EvenGrid, even_grid

REPEATS_LEFT_OUT = later._("Repeated slices were left out.")
SAME_PLACE_MM = 0.02
"""Twice the rounding of a position with two decimals, and far less than any scanner's step."""
_OVERLAP_SHARE = 0.25
"""Of a series' places. Where two passes meet, fewer are scanned twice."""
_DECODING_THREADS = 2


def slice_normal(frame: Frame) -> np.ndarray:
    normal = np.cross(frame.axes[:3], frame.axes[3:])
    return np.asarray(normal / (np.linalg.norm(normal) or 1))


def frames_by_place(frames: Sequence[Frame]) -> list[list[Frame]]:
    """The frames in order along their normal, those at one place together."""
    heights = np.array([frame.position for frame in frames]) @ slice_normal(frames[0])
    order = np.argsort(heights, kind="stable")
    breaks = np.flatnonzero(np.diff(heights[order]) > SAME_PLACE_MM) + 1
    return [[frames[index] for index in place] for place in np.split(order, breaks)]


def numbers_of_frames(frames: Sequence[Frame]) -> ImageNumbers | None:
    """Of several frames at one place, that which `read_stack` keeps."""
    if not frames:
        return None
    kept = [place[0] for place in frames_by_place(frames)]
    return ImageNumbers.of(slice_normal(kept[0]), [frame.position for frame in kept], [frame.number for frame in kept])


def image_numbers(*paths: str | Path) -> ImageNumbers | None:
    """From all the files of a series that another program loaded."""
    headers = filter(None, (read_header(Path(path)) for path in paths))
    return numbers_of_frames([frame for header in headers for frame in header.frames])


def covers_twice(places: Sequence[Sequence[Frame]]) -> bool:
    """More than a short overlap."""
    return sum(len(place) > 1 for place in places) > _OVERLAP_SHARE * len(places)


def read_stack(frames: Sequence[Frame], identity: Identity) -> Scan:
    """A checked CT. A tilted gantry gives a sheared matrix, and uneven slices are repeated to an even spacing."""
    places = frames_by_place(frames)
    check_shape((*identity.shape, len(places)))
    if covers_twice(places) and not _are_copies(places, identity.shape):
        raise LungTextureError(
            _("This series is 4D: it holds several different images at each position. Export one phase of it.")
        )
    kept = [place[0] for place in places]
    grid = _grid(kept)
    check_shape((*identity.shape, grid.count))
    voxels = _read_voxels(kept, identity.shape)
    check_volume(voxels, grid.affine)
    clear_zero_frame(as_hounsfield(voxels, out=voxels))
    info = describe_frames(kept, identity)
    if len(kept) < len(frames):
        info = replace(info, notes=(REPEATS_LEFT_OUT,))
    return grid.filled(voxels, info)


def _are_copies(places: Sequence[Sequence[Frame]], shape: tuple[int, int]) -> bool:
    repeated = [place for place in places if len(place) > 1]
    with sloppy_values_allowed():
        first, *others = (read_frames([frame], shape)[0] for frame in repeated[len(repeated) // 2])
    return all(np.array_equal(first, other) for other in others)


def _grid(frames: Sequence[Frame]) -> EvenGrid:
    first = frames[0]
    affine = np.eye(4)
    affine[:3, :3] = np.column_stack([first.axes[:3], first.axes[3:], slice_normal(first) * (first.thickness or 1)])
    return even_grid(affine, np.array([frame.position for frame in frames]))


def _read_voxels(frames: Sequence[Frame], shape: tuple[int, int]) -> np.ndarray:
    voxels = np.empty((len(frames), *shape), np.int16)
    by_file: dict[Path, list[int]] = defaultdict(list)
    for level, frame in enumerate(frames):
        by_file[frame.path].append(level)

    def read_file(levels: list[int]) -> None:
        for level, image in zip(levels, read_frames([frames[level] for level in levels], shape), strict=True):
            voxels[level] = image

    with sloppy_values_allowed(), ThreadPoolExecutor(_DECODING_THREADS) as pool:
        list(pool.map(read_file, by_file.values()))
    return voxels
