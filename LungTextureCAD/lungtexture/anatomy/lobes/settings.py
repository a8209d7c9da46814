"""What a lobe model's manifest says of its input and output."""

from dataclasses import dataclass

from lungtexture.models.checks import check_pixel_count
from lungtexture.models.manifest import Manifest

FISSURE_SURFACES = "fissure-surfaces"
OBLIQUE, HORIZONTAL = "oblique", "horizontal"
OUTPUTS = (OBLIQUE, HORIZONTAL, f"{OBLIQUE}_spread", f"{HORIZONTAL}_spread")
"""In cells: each fissure's layer, from the grid's middle, and the scale of a logistic error around it."""
_FEWEST_CELLS, _MOST_CELLS = 8, 128


@dataclass(frozen=True)
class LobeSettings:
    """The network takes one lung's occupancy as (layers, rows, columns), and 1 for a left lung or 0 for a right one.

    The layers lie across a line that is tilted forwards from the body's axis by `tilt_degrees`, and that crosses each
    fissure once. Columns run from the chest wall to the mediastinum. The lungs' depth spans `cells_per_depth`.
    """

    tilt_degrees: float = 40.0
    cells_per_depth: float = 23.0
    layers: int = 40
    rows: int = 40
    columns: int = 24

    def __post_init__(self) -> None:
        for count in (self.layers, self.rows, self.columns):
            check_pixel_count(count, _FEWEST_CELLS, _MOST_CELLS)
        if not 0 < self.tilt_degrees < 90:
            raise ValueError("the tilt must be between 0 and 90 degrees")
        if not _FEWEST_CELLS <= self.cells_per_depth <= _MOST_CELLS:
            raise ValueError(f"the lungs' depth must span from {_FEWEST_CELLS} to {_MOST_CELLS} cells")

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.layers, self.rows, self.columns


def lobe_settings(manifest: Manifest) -> LobeSettings:
    """Refuses a manifest that cannot be followed."""
    if manifest.architecture != FISSURE_SURFACES:
        raise manifest.unknown(f"the architecture {manifest.architecture}")
    manifest.check_outputs((OBLIQUE, HORIZONTAL), OUTPUTS)
    return manifest.settings(LobeSettings)
