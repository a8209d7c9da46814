"""Deciding along the body whether solid tissue is lung, since one slice shows a mass much like the top of the liver."""

import numpy as np
from scipy import ndimage

from lungtexture.models.runtime import to_array, to_tensor
from lungtexture.patterns.segmenter import LUNG, Logits, Stack
from lungtexture.scan.grids import grid_of, nearest_pixels

SOLID_ABOVE_HU = -200
"""Fat and all that is denser. The pleura's partial volume stays below it."""

# Lung logits, swept on training series (Testing/pattern_limits.py). More benefit takes in the aorta.
VOTES = (-8.5, 3.5)
IN_DOUBT = (-5.0, 1.5)
"""What the network is surer of stays, or a mass on the diaphragm would draw the liver in."""
BENEFIT_OF_THE_DOUBT = 2.0
"""The network tends to leave airless lung out. A voxel with no column around it gets none."""

_ALONG_ROWS = ((0, 0, 0), (1, 1, 1), (0, 0, 0))


def settle_dense_lung(stack: Stack, logits: Logits) -> None:
    """A solid voxel in doubt goes with the unbroken solid column that it lies in."""
    rows, columns = (nearest_pixels(own, wanted) for own, wanted in zip(grid_of(stack.scan), logits.grid, strict=True))
    solid = stack.scan.voxels[logits.box[0]].take(rows, 1).take(columns, 2) > SOLID_ABOVE_HU
    lung = logits.values[:, LUNG]
    device = lung.device.type
    in_question = (solid & to_array(lung > -BENEFIT_OF_THE_DOUBT)).any(0)
    chosen = to_tensor(in_question, device)
    values = to_array(lung[:, chosen].T.float())
    runs, _ = ndimage.label(solid[:, in_question].T, _ALONG_ROWS)
    heights = np.bincount(runs.ravel(), minlength=1).clip(1)
    totals = np.bincount(runs.ravel(), values.clip(*VOTES).ravel(), minlength=1)
    verdicts = ((totals + BENEFIT_OF_THE_DOUBT * (heights - 1)) / heights)[runs]
    in_doubt = (runs > 0) & (values > IN_DOUBT[0]) & (values < IN_DOUBT[1])
    outvoted = in_doubt & ((verdicts > 0) != (values > 0))
    values[outvoted] = verdicts[outvoted]
    lung[:, chosen] = to_tensor(values, device).T.to(lung.dtype)
