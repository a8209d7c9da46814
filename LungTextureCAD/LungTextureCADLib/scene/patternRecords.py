"""What a scene keeps of a CT's patterns, beside their segments."""

from dataclasses import dataclass, replace

import numpy as np

from lungtexture.anatomy.regions import WHOLE
from lungtexture.patterns.classes import BY_KEY
from lungtexture.patterns.result import PatternFigures
from LungTextureCADLib.scene.pose import Pose
from LungTextureCADLib.scene.records import require
from LungTextureCADLib.state import ModelLobes

SAME_SIDE_COSINE = 0.85  # a CT turned further has other slices, and perhaps other sides
REGIONS_OF_EVERY_RELEASE = {"whole", "right", "left", "upper", "middle", "lower", "peripheral", "central"}


@dataclass(frozen=True)
class PatternRecord:
    """The figures, with what they hold for: the CT's voxels, and where it lay when analysed and last measured.

    The fingerprints are those of the patterns and the lungs, as the model and the reader's slice labels made them.
    In the first release, erasing a pattern took that lung away, which left no trace in the lungs' segments.
    """

    figures: PatternFigures
    modelFingerprints: tuple[int, int]
    ctChecksum: int
    analysedAt: Pose
    measuredAt: Pose
    erasingLeftTheLungs: bool = True
    modelLobes: ModelLobes | None = None

    def __post_init__(self) -> None:
        rows = self.figures.slices
        regions = self.figures.regions
        require(rows and regions.keys() >= REGIONS_OF_EVERY_RELEASE and regions[WHOLE.key].lung_ml > 0)
        require(all(each.percent.keys() == BY_KEY.keys() for each in (*rows, *regions.values())))
        require(all(region.ml.keys() == BY_KEY.keys() for region in regions.values()))
        require(all(BY_KEY.keys() >= {row.label, row.model_label or row.label, *row.tags} for row in rows))
        require(self.measuredAt.moveTo(self.analysedAt) is not None)

    @property
    def hasEdits(self) -> bool:
        figures = self.figures
        return figures.edited or self.lobesEdited or any(row.overridden for row in figures.slices)

    @property
    def lobesEdited(self) -> bool:
        return self.figures.lobes is not None and self.figures.lobes.edited

    def fits(self, pose: Pose) -> bool:
        move = self.analysedAt.moveTo(pose)
        if move is None:
            return False
        return bool((move.diagonal()[:3] / np.linalg.norm(move[:3, :3], axis=0) > SAME_SIDE_COSINE).all())

    def figuresAt(self, pose: Pose) -> PatternFigures:
        """With each slice at the height that its middle has there."""
        move = self.measuredAt.moveTo(pose)
        assert move is not None
        rows = (replace(row, s_mm=self.measuredAt.movedHeight(row.s_mm, move)) for row in self.figures.slices)
        return replace(self.figures, slices=tuple(rows))


@dataclass(frozen=True)
class Unmeasured:
    """Stored while the figures lag behind the segments, so that a scene saved meanwhile catches up."""

    segmentsTouched: bool = True
