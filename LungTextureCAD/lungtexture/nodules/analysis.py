"""From a click to a nodule: outline it, class it and measure it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, special

from lungtexture.models.runtime import Model
from lungtexture.nodules.calcium import is_calcified
from lungtexture.nodules.cavity import Hollow, find_hollow
from lungtexture.nodules.classes import NO_NODULE, PART_SOLID, TEXTURE_NAMES
from lungtexture.nodules.cube import Cube, cube_affine, cube_of, neighbourhood
from lungtexture.nodules.looks import Look, Viewer, part_at, touches_edge
from lungtexture.nodules.measure import MARGIN_VOXELS, lies_in_gaps, measure
from lungtexture.nodules.noise import ordinary_sigma_mm, smoothed
from lungtexture.nodules.parts import possible_textures, with_core
from lungtexture.nodules.result import OUTLINE, NoduleFindings, NoduleResult
from lungtexture.nodules.sections import IN_PLANE, extent_of
from lungtexture.scan.acquired import interpolated
from lungtexture.scan.crops import crop_around
from lungtexture.scan.geometry import AxialView, axial_view, paste
from lungtexture.scan.scan import Scan

CLOSE_CALL_SHARE = 0.2
"""A second class with so much of the weighted probability is named. In the sweep of Testing/nodule_limits.py, close
calls match the wrong classes best from 0.15 to 0.2."""
_SOLID_WALL_HU = -450
"""Partial volume dims a solid wall of 2 mm to about this. It parts all solid from all hazy walls in the sweep of
Testing/nodule_limits.py."""
_TISSUE_HU = 30
_INNER_RIM_PIXELS = 2


@dataclass(frozen=True, eq=False)
class _Drawn:
    """A look on the scan's own voxels around the nodule. `hu`, as the model saw it, and the masks are on `view`."""

    region: Scan
    view: AxialView
    hu: np.ndarray
    outline: Scan
    core: np.ndarray


def read_nodule(scan: Scan, point: ArrayLike, model: Model, force: bool = False) -> NoduleResult:
    """The nodule at an LPS point. `force` gives a class and an outline even where the model sees no nodule."""
    click = np.asarray(point, float)
    acquired = neighbourhood(scan, click)
    near = interpolated(acquired)  # Repeated slices would make steps of a round edge.
    viewer = Viewer(near, model, ordinary_sigma_mm(acquired, click))
    look = viewer.find(click, force)
    findings = NoduleFindings(
        point=tuple(click.tolist()),
        centre=tuple(click.tolist()),
        model_texture=NO_NODULE,
        probabilities=tuple(look.probabilities.tolist()),
        nodule_probability=float(special.expit(look.presence)),
        sizes=None,
        thickness_mm=max(scan.info.thickness_mm or 0, float(scan.spacing.max())),
        model=model.manifest.stamp,
        cube_mm=cube_of(model.manifest).side_mm,
    )
    return _described(findings, acquired, viewer, look) if look.found or force else NoduleResult(findings)


def warm_up_nodules(model: Model) -> None:
    origin = (0, 0, 0)
    read_nodule(Scan(np.zeros(Cube().shape, np.int16), cube_affine(origin)), origin, model, force=True)


def _described(findings: NoduleFindings, acquired: Scan, viewer: Viewer, look: Look) -> NoduleResult:
    drawn = _on_own_voxels(viewer, look)
    judged, judged_hu, judged_core = look, drawn.hu, drawn.core
    if hollow := find_hollow(drawn.hu, drawn.outline):
        # A cavitary nodule has the texture of its wall, so the model is shown it filled with that wall.
        filled = replace(viewer, near=_filled(viewer.near, drawn, hollow))
        judged = filled.look(look.centre)
        judged_hu = _on_own_voxels(filled, look).hu
        judged_core = drawn.view.project(judged.maps_on(drawn.region)[1] > 0)
        drawn = replace(drawn, outline=replace(drawn.outline, voxels=drawn.outline.voxels | hollow.air))
    parts = with_core(judged_hu, drawn.outline, judged_core)
    possible = possible_textures(judged_hu, parts, judged_core)
    texture, runner_up = _chosen(judged.probabilities, possible, viewer.model)
    if hollow:
        parts = with_core(drawn.hu, drawn.outline, judged_core)
    mask = Scan(drawn.view.restore(parts.voxels), drawn.region.affine)
    gapped = lies_in_gaps(acquired, mask)
    findings = replace(
        findings,
        centre=tuple(look.centre.tolist()),
        model_texture=texture,
        probabilities=tuple(judged.probabilities.tolist()),
        sizes=measure(drawn.region.voxels, mask, gapped),
        runner_up=runner_up,
        calcified=is_calcified(viewer.near, mask),
        cut_off=look.at_edge or touches_edge(mask.voxels),
        forced=not look.found,
        gapped=gapped,
        cavity=hollow.cavity if hollow else None,
        spiculation_probability=look.spiculation_probability,
    )
    if texture != PART_SOLID:
        mask = replace(mask, voxels=mask.voxels.clip(0, OUTLINE))
    return NoduleResult(findings, mask)


def _chosen(probabilities: np.ndarray, possible: set[str], model: Model) -> tuple[str, str | None]:
    """The weightiest class that the nodule's parts allow, and the other class of a close call."""
    weighted = probabilities * cube_of(model.manifest).class_weights
    shares = dict(zip(TEXTURE_NAMES, weighted / weighted.sum(), strict=True))
    ranked = sorted((name for name in TEXTURE_NAMES if name in model.manifest.classes), key=lambda name: -shares[name])
    texture = next((name for name in ranked if name in possible), ranked[0])
    runner_up = next((name for name in ranked if name != texture and shares[name] >= CLOSE_CALL_SHARE), None)
    return texture, runner_up


def _on_own_voxels(viewer: Viewer, look: Look) -> _Drawn:
    near = viewer.near
    centre, reach_mm = extent_of(look.outline)
    region = crop_around(near, centre, reach_mm + look.outline.spacing / 2 + MARGIN_VOXELS * near.spacing.min())
    outline, core = look.maps_on(region) > 0
    if not outline.any():
        outline[tuple(np.rint(region.to_index(look.centre)[::-1]).astype(int))] = True
    outline = part_at(Scan(outline, region.affine), look.centre).voxels
    view = axial_view(region)
    hu = smoothed(view.scan, viewer.sigma_mm).voxels
    return _Drawn(region, view, hu, Scan(view.project(outline), view.scan.affine), view.project(core))


def _filled(near: Scan, drawn: _Drawn, hollow: Hollow) -> Scan:
    """The scan with a cavity, and the blurred inside of its wall, as dense as that wall would be if it were thick."""
    inside = ndimage.binary_dilation(hollow.air, IN_PLANE, _INNER_RIM_PIXELS)
    inside = ndimage.maximum_filter1d(inside, 3, axis=0) & drawn.outline.voxels | hollow.air
    filled = replace(near, voxels=near.voxels.copy())
    wall_hu = _TISSUE_HU if hollow.wall_hu > _SOLID_WALL_HU else round(hollow.wall_hu)
    paste(Scan(inside, drawn.outline.affine), filled, wall_hu)
    return filled
