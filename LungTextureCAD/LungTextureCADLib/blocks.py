"""The forms in which voxels pass between the scene and the worker."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lungtexture.scan.crops import Box, bounding_box
from lungtexture.scan.scan import Identifiers, Scan, ScanInfo, ScanOrigin
from lungtexture.scan.sparse import blank_map

SLAB_BYTES = 33 << 20  # large enough for the allocator to give it back at once
NO_VOXELS = np.zeros((0, 0, 0), np.uint8)


@dataclass(frozen=True, eq=False)
class Block:
    """Voxels whose first is voxel `start` (k, j, i) of the grid. They may reach beyond it."""

    voxels: np.ndarray
    start: Sequence[int]

    @property
    def box(self) -> Box:
        return tuple(slice(first, first + size) for first, size in zip(self.start, self.voxels.shape, strict=True))

    def within(self, box: Box) -> np.ndarray:
        """A view of the voxels in a box that lies inside this block."""
        sides = zip(box, self.start, strict=True)
        return self.voxels[tuple(slice(side.start - first, side.stop - first) for side, first in sides)]


@dataclass(frozen=True, eq=False)
class Runs:
    """A label map cut to its content: for each slice the values and lengths of its runs, a hundredth of the bytes."""

    box: Box
    slices: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, labels: np.ndarray, start: Sequence[int] = (0, 0, 0)) -> "Runs":
        """`start` is where the labels lie on the grid."""
        box = bounding_box(labels) if labels.any() else wholeBox((0, 0, 0))
        slices = []
        for plane in labels[box]:
            values = plane.ravel()
            ends = np.append(np.flatnonzero(values[1:] != values[:-1]) + 1, len(values))
            slices.append((values[ends - 1].astype(np.uint8), np.diff(ends, prepend=0)))
        sides = zip(box, start, strict=True)
        return cls(tuple(slice(int(side.start + first), int(side.stop + first)) for side, first in sides), slices)

    @property
    def fingerprint(self) -> int:
        """Tells maps apart by their content, wherever it lies. 0 for an empty one."""
        return zlib.crc32(b"".join(part.tobytes() for runs in self.slices for part in runs))

    def holds(self, value: int) -> bool:
        return any((values == value).any() for values, _lengths in self.slices)

    def relabelled(self, changes: dict[int, int]) -> "Runs":
        """The map with some values replaced by others."""
        table = np.arange(256, dtype=np.uint8)
        table[list(changes)] = list(changes.values())
        return Runs(self.box, [(table[values], lengths) for values, lengths in self.slices])

    def only(self, value: int) -> "Runs":
        """The map of one value, cut to that."""
        voxels = blank_map([side.stop - side.start for side in self.box])
        for plane, (values, lengths) in zip(voxels, self.slices, strict=True):
            if value in values:
                plane[(values == value).repeat(lengths).reshape(plane.shape)] = value
        return Runs.of(voxels, [side.start for side in self.box])

    def fill(self, voxels: np.ndarray) -> None:
        """Write the map into an array of the shape of its box."""
        for plane, (values, lengths) in zip(voxels, self.slices, strict=True):
            plane[:] = values.repeat(lengths).reshape(plane.shape)


@dataclass(frozen=True, eq=False)
class Layer:
    """One of a segmentation's label images, and what each of its values stands for."""

    block: Block
    meanings: dict[int, int]


Drawn = Runs | list[Layer]
"""A segmentation's content: the runs that it was made from, for as long as it is unchanged, and then its layers."""


@dataclass(frozen=True, eq=False)
class LoadedCt:
    """A CT on its way into the scene. It travels in slabs that are freed one by one, so that it is never held twice."""

    slabs: list[np.ndarray]
    affine: np.ndarray
    info: ScanInfo
    origin: ScanOrigin

    @classmethod
    def of(cls, scan: Scan) -> "LoadedCt":
        scan = rightHanded(scan)
        slabs = np.array_split(scan.voxels, max(scan.voxels.nbytes // SLAB_BYTES, 1))
        return cls([np.ascontiguousarray(slab) for slab in slabs], scan.affine, scan.info, scan.origin)


@dataclass(frozen=True)
class SeriesWanted:
    """A CT's DICOM files are looked for in each of `places`. They are known by `identifiers`, or else by a UID."""

    places: list[tuple[str, ...]]
    identifiers: Identifiers | None
    instances: frozenset[str]
    fileCount: int


@dataclass(frozen=True, eq=False)
class FileFault:
    """Why a volume file is refused. Unless it is `damaged`, the fault is that its `axes` are a guess."""

    message: str
    damaged: bool
    shape: tuple[int, ...]
    axes: np.ndarray


def rightHanded(scan: Scan) -> Scan:
    """The grid that the scan would have after a scene is reopened: Slicer reverses the slices of a left-handed one."""
    if np.linalg.det(scan.affine) >= 0:
        return scan
    reverse = np.diag([1.0, 1.0, -1.0, 1.0])
    reverse[2, 3] = len(scan.voxels) - 1
    return replace(scan, voxels=scan.voxels[::-1], affine=scan.affine @ reverse)


def wholeBox(shape: Sequence[int]) -> Box:
    return tuple(slice(0, size) for size in shape)


def overlap(first: Box, second: Box) -> Box:
    starts = [max(one.start, other.start) for one, other in zip(first, second, strict=True)]
    stops = [min(one.stop, other.stop) for one, other in zip(first, second, strict=True)]
    return tuple(slice(start, max(start, stop)) for start, stop in zip(starts, stops, strict=True))


def enclosing(boxes: Iterable[Box]) -> Box:
    axes = zip(*boxes, strict=True)
    return tuple(slice(min(side.start for side in sides), max(side.stop for side in sides)) for sides in axes)


def flatten(layers: Iterable[Layer], box: Box) -> Block:
    """The layers as one map of their meanings. Where they overlap, the highest wins."""
    flat = Block(np.zeros([side.stop - side.start for side in box], np.uint8), [side.start for side in box])
    for layer in layers:
        common = overlap(box, layer.block.box)
        if all(side.stop > side.start for side in common):
            _overlay(flat.within(common), layer.block.within(common), layer.meanings)
    return flat


def onGrid(drawn: Drawn, shape: Sequence[int]) -> np.ndarray:
    """As one map on a whole grid."""
    if not isinstance(drawn, Runs):
        return flatten(drawn, wholeBox(shape)).voxels
    voxels = blank_map(shape)
    drawn.fill(voxels[drawn.box])
    return voxels


def startOf(part: Scan, scan: Scan) -> list[int]:
    """The (k, j, i) at which a crop begins."""
    return [int(index) for index in np.rint(scan.to_index(part.affine[:3, 3]))[::-1]]


def _overlay(target: np.ndarray, labels: np.ndarray, meanings: dict[int, int]) -> None:
    table = np.zeros(max(meanings) + 2, np.uint8)
    table[list(meanings)] = list(meanings.values())
    plain = all(meanings.get(value) == value for value in range(1, int(labels.max()) + 1))
    for plane, source in zip(target, labels, strict=True):
        np.maximum(plane, source if plain else table.take(source, mode="clip"), out=plane, casting="unsafe")
