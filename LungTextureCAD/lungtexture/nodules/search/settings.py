"""A search model's preprocessing, and the form of its network.

One network holds both passes. It takes, in HU along S, P and L, `blocks` [n, 1, ...] with their one-hot `levels`
[n, LEVELS], and `details` [m, 1, ...] with their `sizes` [m] in mm. Either n or m may be 0. It gives maps [n, 5, ...]
with a cell for each CELL_VOXELS cubed, and the logits [m] that the details show a nodule. A cell has a logit, the
offset of the nodule's middle in cells, and the logarithm of its diameter in cells.
"""

import math
from dataclasses import dataclass

from lungtexture.models.checks import check_pixel_count, check_spacings, check_windows
from lungtexture.models.manifest import Manifest
from lungtexture.nodules.cube import HU_WINDOW

ARCHITECTURE = "finder-and-judge"
NODULE = "nodule"
LEVELS = 3
"""The finder reads the lungs so many times, each time with voxels twice as large."""
CELL_VOXELS = 4
MAP_CHANNELS = 5
BLOCK_MULTIPLE = 8
_FEWEST_VOXELS, _MOST_VOXELS = 8, 64


@dataclass(frozen=True)
class SearchSettings:
    """`spacing_mm` is the finder's finest. The judge's voxels are `detail_mm` or more, by the size of the candidate.

    A place's logit is the judge's and the finder's, mixed by `finder_share`. It is proposed from a score of
    `threshold`.
    """

    window_hu: tuple[float, float] = HU_WINDOW
    spacing_mm: float = 1.5
    detail_mm: float = 0.9
    detail_voxels: int = 24
    finder_share: float = 0.3
    threshold: float = 0.5

    def __post_init__(self) -> None:
        check_windows(self.window_hu)
        check_spacings(self.spacing_mm, self.detail_mm)
        check_pixel_count(self.detail_voxels, _FEWEST_VOXELS, _MOST_VOXELS)
        if not (0 <= self.finder_share <= 1 and 0 < self.threshold < 1):
            raise ValueError("finder_share and threshold must lie between 0 and 1")

    def level_mm(self, level: int) -> float:
        return math.ldexp(self.spacing_mm, level)


def search_settings(manifest: Manifest) -> SearchSettings:
    """Refuses a manifest that cannot be followed."""
    if manifest.architecture != ARCHITECTURE:
        raise manifest.unknown(f"the architecture {manifest.architecture}")
    manifest.check_outputs([NODULE])
    return manifest.settings(SearchSettings)
