"""The reader's work on nodules whose points were dragged away, kept until a point comes back."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lungtexture.nodules.classes import NO_NODULE, TEXTURE_NAMES
from lungtexture.nodules.identity import same_nodule
from lungtexture.nodules.marks import Overrides
from lungtexture.nodules.measure import with_margin
from lungtexture.nodules.result import ACCEPTED, NoduleFindings, NoduleResult, Point
from lungtexture.scan.crops import crop_around, values_at
from lungtexture.scan.geometry import on_grid
from lungtexture.scan.scan import Scan
from LungTextureCADLib.scene.records import isMatrix, packed, require, unpacked

NEAR_MM = 2.5  # how close a point must come to one that had no outline


@dataclass(frozen=True)
class PackedMask:
    """A mask as JSON holds it. It is no segment meanwhile, since it belongs to no finding."""

    voxels: str
    shape: tuple[int, ...]
    affine: list[list[float]]

    def __post_init__(self) -> None:
        require(len(self.shape) == 3 and min(self.shape) > 0 and math.prod(self.shape) == len(unpacked(self.voxels)))
        require(isMatrix(self.affine) and np.linalg.det(np.array(self.affine)[:3, :3]))

    @classmethod
    def of(cls, mask: Scan) -> "PackedMask":
        return cls(packed(mask.voxels.astype(np.uint8).tobytes()), mask.voxels.shape, mask.affine.tolist())

    def unpacked(self) -> Scan:
        voxels = np.frombuffer(unpacked(self.voxels), np.uint8)
        return Scan(voxels.reshape(self.shape).copy(), np.array(self.affine))

    def on(self, scan: Scan) -> Scan:
        """On a crop of the scan's grid as that is now."""
        mask = self.unpacked()
        size = np.array(self.shape[::-1])
        near = crop_around(scan, mask.to_world((size - 1) / 2), float(np.linalg.norm(size * mask.spacing)) / 2)
        mask = Scan(np.array(on_grid(mask, near.affine, near.voxels.shape)), near.affine)
        return with_margin(mask) if mask.voxels.any() else mask


@dataclass(frozen=True)
class Shelved:
    """`modelMask` is the fingerprint of the model's own mask."""

    findings: NoduleFindings
    mask: PackedMask | None
    modelMask: int

    def __post_init__(self) -> None:
        requireSound(self.findings)

    @classmethod
    def of(cls, result: NoduleResult, modelMask: int) -> "Shelved":
        return cls(result.findings, PackedMask.of(result.mask) if result.mask else None, modelMask)

    def holds(self, read: NoduleFindings) -> bool:
        """Whether a point that has just been read lies on this nodule."""
        if self.mask and contains(self.mask.unpacked(), read.point):
            return True
        return same_nodule(self.findings, read) or math.dist(self.findings.point, read.point) < NEAR_MM

    def movedBy(self, move: np.ndarray) -> "Shelved":
        mask = replace(self.mask, affine=(move @ self.mask.affine).tolist()) if self.mask else None
        return replace(self, findings=movedBy(self.findings, move), mask=mask)


def requireSound(findings: NoduleFindings) -> None:
    """Of findings that a scene held."""
    require(findings.model_texture in (*TEXTURE_NAMES, NO_NODULE))
    require(findings.sizes is None or min(findings.sizes.diameter_mm, findings.sizes.long_axis_mm) > 0)


def hasReadersWork(findings: NoduleFindings) -> bool:
    return findings.edited or findings.overrides != Overrides() or findings.status != ACCEPTED


def movedBy(findings: NoduleFindings, move: np.ndarray) -> NoduleFindings:
    """`move` is an LPS matrix."""
    return replace(findings, point=asPoint(move @ (*findings.point, 1)), centre=asPoint(move @ (*findings.centre, 1)))


def asPoint(position: Any) -> Point:
    return float(position[0]), float(position[1]), float(position[2])


def contains(mask: Scan, *points: Any) -> bool:
    return bool(mask.voxels.size and values_at(mask, np.array(points), 0).any())
