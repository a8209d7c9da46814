"""What a scene keeps of a comparison, on the later CT's reading."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lungtexture.follow_up.match import Match, Mend
from lungtexture.follow_up.registration import Registration
from LungTextureCADLib.scene.pose import Pose
from LungTextureCADLib.scene.records import isMatrix, packed, require, unpacked

SHIFT = np.dtype("<f4")


@dataclass(frozen=True)
class ComparisonRecord:
    """The matches obey the mends unless `mendsWaiting`.

    `carried` has, by the ID of a prior's nodule, that of the point which marked it in this CT. That is done once.
    `newDiseaseOf` is a checksum of the figures for which the map of what is new was drawn.
    """

    days: int | None = None
    matches: tuple[Match, ...] = ()
    mends: tuple[Mend, ...] = ()
    mendsWaiting: bool = False
    carried: dict[str, str] = field(default_factory=dict)
    newDiseaseOf: int = 0
    alikePoints: float | None = None


@dataclass(frozen=True)
class RegistrationRecord:
    """A `Registration` as JSON holds it, with where the CT and its prior lay, and the checksums of their voxels."""

    shifts: str
    shape: tuple[int, int, int]
    grid: list[list[float]]
    matrix: list[list[float]]
    agreement: float
    poses: tuple[Pose, Pose]
    checksums: tuple[int, int]

    def __post_init__(self) -> None:
        require(min(self.shape) > 1 and len(unpacked(self.shifts)) == 3 * SHIFT.itemsize * math.prod(self.shape))
        require(all(isMatrix(matrix) and np.linalg.det(matrix) for matrix in (self.grid, self.matrix)))

    @classmethod
    def of(cls, found: Registration, poses: tuple[Pose, Pose], checksums: tuple[int, int]) -> "RegistrationRecord":
        count, rows, columns = found.shifts.shape[:3]
        shifts = packed(found.shifts.astype(SHIFT).tobytes())
        grid, matrix = found.grid.tolist(), found.matrix.tolist()
        return cls(shifts, (count, rows, columns), grid, matrix, float(found.agreement), poses, checksums)

    @cached_property
    def registration(self) -> Registration:
        shifts = np.frombuffer(unpacked(self.shifts), SHIFT).reshape(*self.shape, 3)
        return Registration(shifts, np.array(self.grid), np.array(self.matrix), self.agreement)

    def at(self, poses: tuple[Pose, Pose], checksums: tuple[int, int]) -> Registration | None:
        """For the CTs as they are now. None if one has been edited, scaled or warped."""
        move, priorMove = (before.rigidMoveTo(now) for before, now in zip(self.poses, poses, strict=True))
        if move is None or priorMove is None or checksums != self.checksums:
            return None
        if all(np.array_equal(each, np.eye(4)) for each in (move, priorMove)):
            return self.registration
        return self.registration.moved(move, priorMove)
