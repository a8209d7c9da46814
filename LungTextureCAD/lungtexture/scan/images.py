"""The numbers by which a viewer knows a series' images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

_DECIMALS = 2


@dataclass(frozen=True)
class ImagePlace:
    """The image that shows a point. A volume file has neither a `series` number nor an image `number`."""

    series: str
    number: int | None
    s_mm: float


@dataclass(frozen=True)
class ImageNumbers:
    """Each image's Instance Number, or its frame's number, and its distance along `normal` in the files' own LPS."""

    normal: tuple[float, float, float]
    heights_mm: tuple[float, ...]
    numbers: tuple[int, ...]

    def __post_init__(self) -> None:
        if not self.numbers or len(self.numbers) != len(self.heights_mm):
            raise ValueError("each image needs one height and one number")

    @classmethod
    def of(cls, normal: ArrayLike, positions: ArrayLike, numbers: Sequence[int | None]) -> "ImageNumbers | None":
        """None unless the numbers tell the images apart."""
        given = tuple(number for number in numbers if number is not None)
        if not given or len(set(given)) < len(numbers):
            return None
        left, posterior, superior = np.asarray(normal).tolist()
        heights = np.asarray(positions) @ np.asarray(normal)
        return cls((left, posterior, superior), tuple(heights.round(_DECIMALS).tolist()), given)

    def nearest(self, point: ArrayLike) -> int:
        return self.numbers[np.abs(np.array(self.heights_mm) - np.dot(point, self.normal)).argmin()]

    def point_on(self, number: int, near: ArrayLike) -> np.ndarray:
        """The point of an image's plane that is nearest to another."""
        height_mm = self.heights_mm[self.numbers.index(number)]
        return np.asarray(near + (height_mm - np.dot(near, self.normal)) * np.array(self.normal))
