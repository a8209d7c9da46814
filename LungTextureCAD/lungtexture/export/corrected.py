"""Maps that the reader has corrected in files, back into a reading."""

from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from lungtexture.anatomy.regions import LEFT_LUNG, LOBE_SIDES, LOBE_VALUES, LOBES, SIDE_VALUES
from lungtexture.errors import LungTextureError
from lungtexture.i18n import _
from lungtexture.measurement.map_checks import check_honeycombing_map, check_lung_map, check_pattern_map
from lungtexture.patterns.classes import HONEYCOMBING
from lungtexture.patterns.overlay import split
from lungtexture.reading import Reading
from lungtexture.scan.geometry import on_grid
from lungtexture.scan.scan import Scan
from lungtexture.scan.volume_files import read_volume

LEAST_ON_ITS_SIDE = 0.9
"""Of each lobe within the lungs. A map of the lungs or the patterns, or one with other values, has less."""
_SAMPLED = (slice(None), slice(None, None, 2), slice(None, None, 2))


@dataclass(frozen=True)
class CorrectedMaps:
    """The files that take the place of the model's maps."""

    patterns: Path | None = None
    honeycombing: Path | None = None
    lungs: Path | None = None
    lobes: Path | None = None

    @property
    def paths(self) -> list[Path]:
        return list(filter(None, astuple(self)))

    def applied_to(self, reading: Reading) -> Reading:
        """Refuses a map of another scan, or of something else."""
        if not (reading.mapped and self.paths):
            return reading
        scan = reading.scan
        found = reading.mapped.lungs
        patterns = honeycombing = lungs = lobes = None
        if path := self.patterns:
            overlay = on_grid_of(scan, _edited_map(path, _("pattern"), HONEYCOMBING.value))
            check_pattern_map(scan, found, overlay, path.name)
            patterns, honeycombing = split(overlay, assessed=False)
        if path := self.honeycombing:
            edited = _edited_map(path, _("honeycombing"), 1)
            honeycombing = on_grid_of(scan, edited)
            if edited.voxels.any():
                check_honeycombing_map(scan, found if patterns is None else found | patterns, honeycombing, path.name)
        if path := self.lungs:
            lungs = on_grid_of(scan, _edited_map(path, _("lung"), LEFT_LUNG))
            check_lung_map(scan, found, lungs, path.name)
        if path := self.lobes:
            lobes = on_grid_of(scan, _edited_map(path, _("lobe"), len(LOBES)))
            check_lung_map(scan, found, lobes, path.name)
            _check_sides(found if lungs is None else lungs, lobes, path.name)
        return reading.with_edited_maps(patterns, honeycombing, lungs, lobes)


def _check_sides(lungs: np.ndarray, lobes: np.ndarray, name: str) -> None:
    lungs, lobes = lungs[_SAMPLED], lobes[_SAMPLED]
    for lobe, value in LOBE_VALUES.items():
        sides = lungs[(lobes == value) & (lungs > 0)]
        if len(sides) and np.mean(sides == SIDE_VALUES[LOBE_SIDES[lobe]]) < LEAST_ON_ITS_SIDE:
            message = _("{name} is not a lobe map: its value {value} lies in the wrong lung. The values are {values}.")
            values = ", ".join(f"{number} {each.key}" for each, number in LOBE_VALUES.items())
            raise LungTextureError(message.format(name=name, value=value, values=values))


def _edited_map(path: Path, kind: str, highest: int) -> Scan:
    labels = read_volume(path)
    if labels.voxels.dtype.kind == "f" or labels.voxels.min() < 0 or labels.voxels.max() > highest:
        message = _("{name} is not a {kind} map: it must hold whole numbers from 0 to {highest}.")
        raise LungTextureError(message.format(name=path.name, kind=kind, highest=highest))
    return labels


def on_grid_of(scan: Scan, labels: Scan) -> np.ndarray:
    """Slicer may save a map cropped or on another grid."""
    return np.array(on_grid(labels, scan.affine, scan.voxels.shape), np.uint8, order="C")
