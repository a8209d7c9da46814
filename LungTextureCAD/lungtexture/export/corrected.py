"""Maps and slice labels that the reader has corrected in files, back into a reading."""

from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from lungtexture.anatomy.regions import LEFT_LUNG, LOBE_SIDES, LOBE_VALUES, LOBES, SIDE_VALUES
from lungtexture.errors import LungTextureError
from lungtexture.i18n import _
from lungtexture.measurement.map_checks import check_honeycombing_map, check_lung_map, check_pattern_map
from lungtexture.patterns.classes import BY_KEY, HONEYCOMBING
from lungtexture.patterns.overlay import split
from lungtexture.reading import Reading
from lungtexture.scan.geometry import on_grid
from lungtexture.scan.scan import Scan
from lungtexture.scan.table import Table, heading_key, parse_table, read_text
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


def slice_labels_in(path: Path) -> list[tuple[float, str]]:
    """A whole slices.csv repeats the labels of the model and of an edited map. Only the others are the reader's."""
    table = parse_table(read_text(path), path.name, [("s", "label")])
    labels = [heading_key(cell) for cell in table.column("label")]
    model_labels = [heading_key(cell) for cell in table.column("model_label")] or [""] * len(labels)
    rows = zip(table.millimetres("s"), labels, model_labels, _labels_by_map(table), table.places, strict=True)
    changed = []
    for s_mm, label, model_label, map_label, place in rows:
        if model_label and model_label not in BY_KEY:
            message = _("{place}: the model_label '{label}' is not a pattern. Change only label.")
            raise LungTextureError(message.format(place=place, label=model_label))
        if label == model_label or (label and label == map_label):
            continue
        if label not in BY_KEY:
            message = _("{place}: '{label}' is not a pattern. Choose one of: {patterns}.")
            raise LungTextureError(message.format(place=place, label=label, patterns=", ".join(BY_KEY)))
        changed.append((s_mm, label))
    return changed


def _labels_by_map(table: Table) -> list[str]:
    """In a row that was written as not overridden, the first tag is the label that the map gave."""
    if not table.has(["tags", "overridden"]):
        return [""] * len(table.rows)
    rows = zip(table.column("tags"), table.column("overridden"), strict=True)
    return [tags.partition("|")[0] if overridden == "no" else "" for tags, overridden in rows]


def _edited_map(path: Path, kind: str, highest: int) -> Scan:
    labels = read_volume(path)
    if labels.voxels.dtype.kind == "f" or labels.voxels.min() < 0 or labels.voxels.max() > highest:
        message = _("{name} is not a {kind} map: it must hold whole numbers from 0 to {highest}.")
        raise LungTextureError(message.format(name=path.name, kind=kind, highest=highest))
    return labels


def on_grid_of(scan: Scan, labels: Scan) -> np.ndarray:
    """Slicer may save a map cropped or on another grid."""
    return np.array(on_grid(labels, scan.affine, scan.voxels.shape), np.uint8, order="C")
