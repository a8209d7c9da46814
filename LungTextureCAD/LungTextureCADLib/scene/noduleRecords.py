"""What a scene keeps of a CT's nodules, and how it tells that one has changed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lungtexture.nodules.result import PROPOSED, NoduleFindings
from lungtexture.scan.scan import Scan
from LungTextureCADLib.blocks import Runs
from LungTextureCADLib.scene.pose import SAME_PLACE_MM
from LungTextureCADLib.scene.records import require
from LungTextureCADLib.scene.shelf import Shelved, requireSound


@dataclass(frozen=True)
class Nodule:
    """A marked point. While `outdated`, the findings are from before the CT changed, and are not to be shown.

    The last two fields are fingerprints of the model's mask and of the one that the sizes come from.
    """

    number: int
    pointId: str
    findings: NoduleFindings
    outdated: bool = False
    modelMask: int = 0
    measuredMask: int = 0

    def __post_init__(self) -> None:
        require(self.number > 0)
        requireSound(self.findings)

    @property
    def name(self) -> str:
        return f"N{self.number}"


@dataclass(frozen=True)
class NoduleRecord:
    nodules: tuple[Nodule, ...] = ()
    selected: str | None = None
    shelf: tuple[Shelved, ...] = ()


def isForced(findings: NoduleFindings) -> bool:
    """Whether it is read even where the model sees no nodule: the reader has described it, or has accepted it."""
    return findings.overrides.forces or findings.origin == PROPOSED


def fingerprint(mask: Scan | None) -> int:
    return Runs.of(mask.voxels).fingerprint if mask else 0


def samePlace(one: Any, other: Any) -> bool:
    return bool(np.allclose(one, other, rtol=0, atol=SAME_PLACE_MM))


def sameMask(shown: Scan | None, mask: Scan | None) -> bool:
    def middle(scan: Scan) -> np.ndarray:
        return scan.to_world(np.argwhere(scan.voxels).mean(axis=0)[::-1])

    if shown is None or mask is None or fingerprint(shown) != fingerprint(mask) or not mask.voxels.any():
        return False
    return samePlace(middle(shown), middle(mask))
