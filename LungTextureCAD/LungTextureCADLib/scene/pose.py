"""Where a CT lies, as a scene keeps it."""

from dataclasses import dataclass

import numpy as np

from LungTextureCADLib.scene.records import isMatrix, require

POSE_SAMPLES = 5  # along each axis
SAME_MATRIX = 1e-3  # a saved scene keeps a matrix to six digits
SAME_PLACE_MM = 0.02
SAME_WARP_MM = 0.5  # a grid transform comes back from a saved scene with another interpolation


@dataclass(frozen=True)
class Pose:
    """Where a CT lies. `local` takes voxels to its own LPS and `world` to the world's, unless it is warped.

    `landmarks` are the world positions of a few voxels.
    """

    shape: list[int]
    local: list[list[float]]
    world: list[list[float]] | None
    landmarks: list[list[float]]

    def __post_init__(self) -> None:
        require(len(self.shape) == 3 and isMatrix(self.landmarks, POSE_SAMPLES**3, 3))
        require(isMatrix(self.local) and (self.world is None or isMatrix(self.world)))

    def same(self, other: "Pose") -> bool:
        return (
            (self.shape, self.world is None) == (other.shape, other.world is None)
            and np.allclose(self.local, other.local, atol=SAME_MATRIX)
            and np.allclose(self.landmarks, other.landmarks, rtol=0, atol=SAME_PLACE_MM if self.world else SAME_WARP_MM)
        )

    def moveTo(self, other: "Pose") -> np.ndarray | None:
        """The LPS matrix that takes each voxel from here to there, if there is one."""
        if self.same(other):
            return np.eye(4)
        if self.world is None or other.world is None or self.shape != other.shape or not np.linalg.det(self.world):
            return None
        return np.asarray(np.array(other.world) @ np.linalg.inv(self.world))

    def rigidMoveTo(self, other: "Pose") -> np.ndarray | None:
        """`moveTo`, if that changes no size and mirrors nothing."""
        move = self.moveTo(other)
        if move is None or np.linalg.det(move) < 0:
            return None
        return move if np.allclose(move[:3, :3].T @ move[:3, :3], np.eye(3), atol=SAME_MATRIX) else None

    def movedHeight(self, heightMm: float, move: np.ndarray) -> float:
        """The S that the middle of an axial slice has after a move."""
        left, posterior, _height = np.mean(self.landmarks, axis=0)
        return float(move[2] @ (left, posterior, heightMm, 1))
