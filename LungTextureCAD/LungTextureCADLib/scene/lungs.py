"""The lungs as the model drew them, which tell an edit of the lungs from a pattern that is painted beyond them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lungtexture.anatomy.regions import LEFT_LUNG, RIGHT_LUNG
from LungTextureCADLib.blocks import Runs
from LungTextureCADLib.scene.records import packed, require, unpacked

RUN_LENGTH = np.dtype("<u4")


@dataclass(frozen=True)
class ModelLungs:
    """Runs as JSON holds them. `box` has the first and the end index along k, j and i."""

    box: tuple[tuple[int, int], tuple[int, int], tuple[int, int]]
    values: str
    lengths: str

    def __post_init__(self) -> None:
        require(self.runs)

    @classmethod
    def of(cls, runs: Runs) -> "ModelLungs":
        values = b"".join(values.tobytes() for values, _lengths in runs.slices)
        lengths = b"".join(lengths.astype(RUN_LENGTH).tobytes() for _values, lengths in runs.slices)
        k, j, i = ((side.start, side.stop) for side in runs.box)
        return cls((k, j, i), packed(values), packed(lengths))

    @cached_property
    def runs(self) -> Runs:
        values = np.frombuffer(unpacked(self.values), np.uint8)
        lengths = np.frombuffer(unpacked(self.lengths), RUN_LENGTH).astype(np.int64)
        count, rows, columns = (stop - start for start, stop in self.box)
        require(min(count, rows, columns) >= 0 and len(values) == len(lengths))
        require(int(lengths.sum()) == count * rows * columns and lengths.all())
        ends = np.flatnonzero(lengths.cumsum() % max(rows * columns, 1) == 0) + 1
        require(len(ends) == count)
        slices = zip(np.split(values, ends)[:-1], np.split(lengths, ends)[:-1], strict=True)
        return Runs(tuple(slice(*side) for side in self.box), list(slices))


def dividedByShare(overlay: np.ndarray, affine: np.ndarray, rightShare: float) -> np.ndarray:
    """Lungs for a map that has lost them: all that it covers, cut sagittally where each side keeps its volume."""
    column = int(np.abs(affine[0, :3] / np.linalg.norm(affine[:3, :3], axis=0)).argmax())
    lungs = (overlay > 0).view(np.uint8)
    fromTheRight = np.moveaxis(lungs, 2 - column, 0)[:: 1 if affine[0, column] > 0 else -1]
    counts = np.count_nonzero(fromTheRight, axis=(1, 2))
    cut = np.searchsorted(counts.cumsum() - counts / 2, rightShare * counts.sum())
    fromTheRight[:cut] *= RIGHT_LUNG
    fromTheRight[cut:] *= LEFT_LUNG
    return lungs
