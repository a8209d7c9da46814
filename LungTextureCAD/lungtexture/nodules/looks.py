"""Running a nodule model around a click, until its cube is centred on what it outlines.

A nodule model takes windowed cubes [n, 1, S, P, L] and returns three logits: maps [n, 2, S, P, L] of the object at the
middle voxel and of its solid part, whether that object is a nodule [n], and the outputs of its manifest [n, outputs].

Testing/nodule_limits.py sweeps the limits below, on LIDC-IDRI's nodules with one or two readers and on other places.
Where nothing more is said, no other value in it gains over 0.01 in Dice, or in the share of clicks judged rightly.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage, special

from lungtexture.models.runtime import Model, class_logits, to_array, to_tensor
from lungtexture.nodules.classes import TEXTURE_NAMES
from lungtexture.nodules.cube import SPICULATED, cube_affine, cube_of, windowed
from lungtexture.nodules.noise import smoothed
from lungtexture.nodules.sections import axial_axes
from lungtexture.scan.crops import bounding_box, crop, crop_around, voxel_points
from lungtexture.scan.scan import Scan

WIDE_ZOOM = 2
"""A mass is outlined in a cube so many times as wide."""
NODULE_PROBABILITY = 0.6
"""Below it there is no nodule. A model is fitted to this limit by its presence level, which the sweep of it gives."""
HOPELESS_LOGIT = -4.0
"""A probability of 2 %, from which centring anew is not worth another run."""
_CLICK_SLACK_MM = 2.5
"""How far a click may lie beside its nodule."""
_LEAST_MOVES_MM = (0.01, 2.0)
"""The cube is centred anew once for any move, and a second time only for a large one."""
_SMALLEST_MASS_MM = 25.0
"""Anything smaller fits the usual cube, whose outline is the finer one."""
_SOFT_TISSUE_HU = -200
_TISSUE_REACH_MM = 6
"""A click lies deep in tissue if the median within this reach is above that density."""
_INWARD_MM, _BULK_SIGMA_MM = 7.0, 2.5
_SOFT_TISSUE_TOP_HU, _BULK_ABOVE_HU, _LEAST_RISE_HU = 50, -450, 30


@dataclass(frozen=True)
class Look:
    """One run of the network. `maps` stay on its device; `outline` is their part at the middle, cropped.

    `probabilities` are in the order of TEXTURE_NAMES.
    """

    affine: np.ndarray
    centre: np.ndarray
    maps: torch.Tensor
    outline: Scan
    at_edge: bool
    presence: float
    probabilities: np.ndarray
    spiculation_probability: float | None

    @property
    def found(self) -> bool:
        return bool(special.expit(self.presence) >= NODULE_PROBABILITY)

    def maps_on(self, grid: Scan) -> np.ndarray:
        """The logits of the outline and of the solid part, on another grid."""
        return to_array(_resample(self.maps, self.affine, grid.affine, grid.voxels.shape, "border"))


@dataclass(frozen=True)
class Viewer:
    """A model with the part of a scan around a click, which it sees smoothed by `sigma_mm`."""

    near: Scan
    model: Model
    sigma_mm: float

    def find(self, click: np.ndarray, force: bool) -> Look:
        """The last look at the object under a click.

        On the rim of a large nodule the model may see only a spur. So where it finds none, it tries further in.
        """
        look = self._find_at(click, force)
        if look.found:
            return look
        inward = _densest_beside(self.near, click)
        if inward is None:
            return look
        again = self._find_at(inward, force=False)
        if again.found and _nearest(again.outline, click)[1] <= _CLICK_SLACK_MM:
            return again
        return look

    def _find_at(self, click: np.ndarray, force: bool) -> Look:
        """Unless forced, a hopeless click gets only one look."""
        fine = self._settle(click, 1, force)
        may_be_mass = fine.at_edge if fine.found else _deep_in_tissue(self.near, click)
        if not may_be_mass:
            return fine
        wide = self._settle(click, WIDE_ZOOM, force)
        if not wide.found or axial_axes(wide.outline).mean_mm < _SMALLEST_MASS_MM:
            return fine
        # A mass takes its texture from the usual cube, if that saw it too.
        return replace(wide, probabilities=fine.probabilities) if fine.found else wide

    def look(self, centre: np.ndarray, zoom: int = 1) -> Look:
        cube = cube_of(self.model.manifest)
        spacing_mm = zoom * cube.spacing_mm
        affine = cube_affine(centre, spacing_mm, cube.middle)
        source = smoothed(crop_around(self.near, centre, spacing_mm * cube.middle), self.sigma_mm)
        voxels = to_tensor(windowed(source.voxels, cube.window_hu), self.model.device.kind)
        maps, presence, outputs = self._run(_resample(voxels[None], source.affine, affine, cube.shape, "zeros"))
        # A faint object still gets an outline: its map is raised until it has one at the middle.
        middle = slice(cube.middle - 1, cube.middle + 2)
        shortfall = (1 - maps[0, middle, middle, middle].max()).relu()
        maps = torch.stack([maps[0] + shortfall, maps[1]])
        outline = part_at(Scan(to_array(maps[0] > 0), affine), centre)
        textures = to_array(class_logits(self.model.manifest, outputs, TEXTURE_NAMES)[0])
        return Look(
            affine=affine,
            centre=affine[:3] @ [cube.middle, cube.middle, cube.middle, 1],
            maps=maps,
            outline=crop(outline, bounding_box(outline.voxels)),
            at_edge=touches_edge(outline.voxels),
            presence=presence,
            probabilities=special.softmax(textures.astype(float)),
            spiculation_probability=self._spiculation(outputs[0]),
        )

    def _settle(self, click: np.ndarray, zoom: int, force: bool) -> Look:
        """Look at the click, then at the middle of what was outlined there, for as long as that holds the click."""
        first = look = self.look(_nearest_voxel(self.near, click), zoom)
        if first.presence < HOPELESS_LOGIT and not force:
            return first
        for least_move_mm in _LEAST_MOVES_MM:
            middle = _nearest_voxel(self.near, _middle(look.outline))
            if np.linalg.norm(middle - look.centre) < least_move_mm:
                break
            moved = self.look(middle, zoom)
            if _nearest(moved.outline, first.centre)[1] > _CLICK_SLACK_MM * zoom:
                break
            look = moved
        return replace(look, presence=(first.presence + look.presence) / 2)

    def _run(self, voxels: torch.Tensor) -> tuple[torch.Tensor, float, torch.Tensor]:
        answers = self.model(voxels[None])
        if len(answers) != 3 or answers[0].shape != (1, 2, *voxels.shape[1:]) or answers[1].numel() != 1:
            raise self.model.manifest.faulty("the network does not give two maps of the cube, a presence and a texture")
        maps, presence, outputs = answers
        return maps[0].float(), float(presence), outputs

    def _spiculation(self, outputs: torch.Tensor) -> float | None:
        names = self.model.manifest.outputs
        return float(outputs[names.index(SPICULATED)].sigmoid()) if SPICULATED in names else None


def _deep_in_tissue(near: Scan, click: np.ndarray) -> bool:
    """From within a large mass, the usual cube shows too little of its edge to tell it from the chest wall."""
    return bool(np.median(crop_around(near, click, _TISSUE_REACH_MM).voxels) > _SOFT_TISSUE_HU)


def _densest_beside(near: Scan, click: np.ndarray) -> np.ndarray | None:
    """The middle of the bulk that a click lies at the edge of, if there is one."""
    region = crop_around(near, click, _INWARD_MM + 2 * _BULK_SIGMA_MM)
    hu = region.voxels.clip(max=_SOFT_TISSUE_TOP_HU)
    bulk = ndimage.gaussian_filter(hu, _BULK_SIGMA_MM / region.spacing[::-1], output=np.float32)
    points = voxel_points(region)
    distances = np.linalg.norm(points - click, axis=-1)
    densest = np.unravel_index(np.where(distances <= _INWARD_MM, bulk, -np.inf).argmax(), bulk.shape)
    if bulk[densest] < _BULK_ABOVE_HU or bulk[densest] - bulk.flat[distances.argmin()] < _LEAST_RISE_HU:
        return None
    return np.asarray(points[densest])


def _resample(
    channels: torch.Tensor, source: np.ndarray, target: np.ndarray, shape: tuple[int, ...], padding: str
) -> torch.Tensor:
    """[c, k, j, i] values on the grid of one matrix, linearly interpolated on the grid of another."""
    size = np.array(channels.shape[:0:-1])
    matrix = (np.linalg.inv(source) @ target)[:3]
    if np.allclose(matrix[:, :3], np.diag(matrix.diagonal())):
        return _resample_by_axis(channels, matrix, shape, padding)
    matrix[:, 3] += 0.5 - size / 2
    steps = to_tensor((matrix.T * 2 / size).astype(np.float32), channels.device.type)
    k, j, i = (torch.arange(count, device=channels.device)[:, None] for count in shape)
    grid = (k * steps[2] + steps[3])[:, None, None] + ((j * steps[1])[:, None] + i * steps[0])
    return torch.nn.functional.grid_sample(channels[None], grid[None], padding_mode=padding, align_corners=False)[0]


def _resample_by_axis(channels: torch.Tensor, matrix: np.ndarray, shape: tuple[int, ...], padding: str) -> torch.Tensor:
    """The same for parallel grids, in a fifth of the time. `matrix` takes the new indices to the old."""
    weights = []
    for axis, (old, new) in enumerate(zip(channels.shape[:0:-1], shape[::-1], strict=True)):
        places = np.arange(new) * matrix[axis, axis] + matrix[axis, 3]
        if padding == "border":
            places = places.clip(0, old - 1)
        nearness = 1 - np.abs(places[:, None] - np.arange(old))
        weights.append(to_tensor(nearness.clip(min=0).astype(np.float32), channels.device.type))
    across, down, up = weights
    slices = down @ (channels @ across.T)
    return (up @ slices.flatten(2)).reshape(len(channels), *shape)


def part_at(mask: Scan, point: np.ndarray) -> Scan:
    """The connected part of a mask that is nearest to a point."""
    box = bounding_box(mask.voxels)
    parts, count = ndimage.label(mask.voxels[box], np.ones((3, 3, 3)))
    if count == 1:
        return mask
    kept = np.zeros_like(mask.voxels)
    kept[box] = parts == parts[tuple(_nearest(crop(mask, box), point)[0][::-1])]
    return Scan(kept, mask.affine)


def _nearest(mask: Scan, point: np.ndarray) -> tuple[np.ndarray, float]:
    """The (i, j, k) of the mask's voxel nearest to a point, and its distance in mm."""
    index = np.rint(mask.to_index(point)).astype(int)
    if (index >= 0).all() and (index[::-1] < mask.voxels.shape).all() and mask.voxels[tuple(index[::-1])]:
        return index, 0.0
    indices = np.argwhere(mask.voxels)[:, ::-1]
    distances = np.linalg.norm(mask.to_world(indices) - point, axis=1)
    return indices[distances.argmin()], float(distances.min())


def _middle(outline: Scan) -> np.ndarray:
    """The outline's centre of mass or, for a crescent, its point nearest to that."""
    profiles = (outline.voxels.sum(axis=others) for others in ((0, 1), (0, 2), (1, 2)))
    centre = outline.to_world([np.average(np.arange(len(profile)), weights=profile) for profile in profiles])
    index, distance = _nearest(outline, centre)
    return outline.to_world(index) if distance else centre


def _nearest_voxel(scan: Scan, point: np.ndarray) -> np.ndarray:
    """Cubes are centred on voxels, so that their middle slice is not a blend and nearby clicks give the same cube."""
    return scan.to_world(np.rint(scan.to_index(point)).clip(0, np.array(scan.voxels.shape[::-1]) - 1))


def touches_edge(mask: np.ndarray) -> bool:
    return any(mask.take((0, -1), axis).any() for axis in range(3))
