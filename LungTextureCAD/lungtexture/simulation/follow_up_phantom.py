"""The phantom's next scan: one nodule is stable, one has grown, one is gone and one is new."""

from dataclasses import dataclass

import numpy as np

from lungtexture.nodules.classes import SOLID
from lungtexture.nodules.course import GONE, GROWING, NEW, STABLE
from lungtexture.scan.crops import crop_around, voxel_points
from lungtexture.scan.scan import Scan
from lungtexture.simulation.breathing import Breath
from lungtexture.simulation.painted_nodules import PaintedNodule
from lungtexture.simulation.phantom import Phantom
from lungtexture.simulation.rescan import Protocol, rescan

_NEW_POINT = (-85.0, 5.0, -25.0)
_NEW_MM, _GROWN_MM = 9.0, 16.0
_LUNG_HU = -860
_HEALED_MARGIN_MM = 3
_BREATH_DEPTH = -0.06
_PROTOCOL = Protocol(pixel_mm=1.0, thickness_mm=2.5, kernel="standard", noise_hu=10)


@dataclass(frozen=True, eq=False)
class FollowUp:
    """`places` has, by change, the nodule's LPS point in this scan and in the phantom."""

    scan: Scan
    breath: Breath
    places: dict[str, tuple[np.ndarray, np.ndarray]]


def make_follow_up(phantom: Phantom) -> FollowUp:
    """The same on every call."""
    rng = np.random.default_rng(0)
    stable, gone, growing = phantom.nodules
    first = Scan(phantom.scan.voxels.copy(), phantom.scan.affine, phantom.scan.info)
    reach_mm = gone.diameter_mm / 2 + _HEALED_MARGIN_MM
    healed = crop_around(first, gone.point, reach_mm)
    healed.voxels[np.linalg.norm(voxel_points(healed) - gone.point, axis=-1) < reach_mm] = _LUNG_HU
    rigid = [(*nodule.point, nodule.diameter_mm / 2) for nodule in (stable, growing)]
    breath = Breath.random(rng, Scan(phantom.lungs, first.affine), _BREATH_DEPTH, rigid)
    before = np.array([stable.point, gone.point, growing.point, _NEW_POINT])
    places = dict(zip((STABLE, GONE, GROWING, NEW), zip(breath.to_repeat(before), before, strict=True), strict=True))
    painted = [
        (PaintedNodule.random(rng, SOLID, diameter_mm), places[change][0])
        for change, diameter_mm in ((GROWING, _GROWN_MM), (NEW, _NEW_MM))
    ]
    return FollowUp(rescan(first, phantom.lungs, breath, _PROTOCOL, rng, painted), breath, places)
