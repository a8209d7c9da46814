"""What the scene holds of a CT, on its way to the worker and from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lungtexture.anatomy.lobes.result import LobeFindings
from lungtexture.follow_up.comparison import Comparison
from lungtexture.follow_up.match import Match, Mend
from lungtexture.follow_up.registration import Registration
from lungtexture.follow_up.study import Study
from lungtexture.nodules.guidelines import GuidelineChoice
from lungtexture.nodules.marks import ScanMarks
from lungtexture.nodules.result import NoduleResult
from lungtexture.nodules.search.result import SearchResult
from lungtexture.patterns.result import PatternFigures
from lungtexture.reading import ReaderNotes
from lungtexture.scan.scan import ScanOrigin
from LungTextureCADLib.blocks import Drawn, Runs


@dataclass(frozen=True)
class ModelLobes:
    """What the model said of the lobes, and the fingerprint of its map."""

    findings: LobeFindings
    fingerprint: int


@dataclass(eq=False)
class Maps:
    """A pattern result as the scene holds it. The fingerprints are those of the maps as the model made them.

    `patterns` is an overlay, in which honeycombing has a value of its own.
    """

    patterns: Drawn
    lungs: Drawn
    modelLungs: Runs
    figures: PatternFigures
    modelFingerprints: tuple[int, int]
    measured: bool  # the figures are up to date
    lobes: Drawn = field(default_factory=list)
    modelLobes: ModelLobes | None = None


@dataclass(frozen=True, eq=False)
class SceneState:
    """All that the scene holds of a CT but its voxels. The worker makes a `Reading` of it, whose fields these are."""

    maps: Maps | None
    nodules: Sequence[NoduleResult]
    noduleNames: Sequence[str] = ()
    guideline: GuidelineChoice = field(default_factory=GuidelineChoice)
    origin: ScanOrigin = field(default_factory=ScanOrigin)
    dicomToScan: np.ndarray = field(default_factory=lambda: np.eye(4))
    marks: ScanMarks = field(default_factory=ScanMarks)
    search: SearchResult | None = None
    notes: ReaderNotes = field(default_factory=ReaderNotes)
    comparison: "ComparisonState | None" = None


@dataclass(frozen=True, eq=False)
class ComparisonState:
    """The fields of a `Comparison`, with the prior as the scene holds it."""

    prior: SceneState
    registration: Registration
    days: int
    matches: tuple[Match, ...]
    mends: tuple[Mend, ...]
    alikePoints: float | None

    def withPrior(self, prior: Study) -> Comparison:
        return Comparison(prior, self.registration, self.days, self.matches, self.mends, self.alikePoints)


@dataclass(frozen=True, eq=False)
class Matched:
    """`carried` are the prior's findings that are still there, and that no point marks."""

    registration: Registration
    matches: tuple[Match, ...]
    carried: Sequence[NoduleResult]
    alikePoints: float | None = None
