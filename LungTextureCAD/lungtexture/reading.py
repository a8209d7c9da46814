"""All that is known about one scan: the one input of every export."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lungtexture.anatomy.quality import ScanQuality, scan_quality
from lungtexture.anatomy.regions import Location, locate
from lungtexture.errors import LungTextureError
from lungtexture.measurement.corrections import remeasure, with_edits
from lungtexture.nodules.brock import BrockRisk, brock_risks
from lungtexture.nodules.guidelines import GuidelineChoice, overall, suggest
from lungtexture.nodules.identity import with_repeats_marked
from lungtexture.nodules.marks import ScanMarks, one_line
from lungtexture.nodules.result import NoduleFindings, NoduleResult
from lungtexture.nodules.suggestion import Suggestion
from lungtexture.patterns.figures import override_slice
from lungtexture.patterns.result import PatternResult
from lungtexture.scan.gaps import Gaps, find_gaps
from lungtexture.scan.scan import Scan


@dataclass(frozen=True)
class MarkedPoint:
    """A point that was marked, under the name that every export gives it."""

    name: str
    result: NoduleResult
    suggestion: Suggestion | None
    location: Location
    brock: BrockRisk | None = None

    @property
    def findings(self) -> NoduleFindings:
        return self.result.findings


@dataclass(frozen=True, eq=False)
class Reading:
    """A scan with its patterns and nodules. However it is made or changed, its figures describe its maps.

    Attributes:
        scan: the CT, with its origin.
        mapped: the patterns as the model drew and the reader edited them, under the nodules too. Read `patterns`.
        nodules: a result for each point, with or without a nodule at it. Of several on one nodule, one counts.
        guideline: by which the nodules get their suggestions.
        nodule_names: one for each of `nodules`; by default N1, N2 and so on.
        dicom_to_scan: the 4 x 4 matrix from the LPS of the scan's DICOM files to its own, if it has been moved.
        marks: what the reader has said of the whole scan and its patient.
    """

    scan: Scan
    mapped: PatternResult | None = None
    nodules: Sequence[NoduleResult] = ()
    guideline: GuidelineChoice = field(default_factory=GuidelineChoice)
    nodule_names: Sequence[str] = ()
    dicom_to_scan: np.ndarray = field(default_factory=lambda: np.eye(4))
    marks: ScanMarks = field(default_factory=ScanMarks)

    def __post_init__(self) -> None:
        object.__setattr__(self, "nodules", with_repeats_marked(self.nodules))

    @cached_property
    def patterns(self) -> PatternResult | None:
        """The maps and their figures, in both of which a nodule counts as normal lung. None if not analysed."""
        if self.mapped is None:
            return None
        masks = [nodule.mask for nodule in self.nodules if nodule.mask and nodule.findings.is_finding]
        if masks or self.mapped.stale:
            return remeasure(self.scan, self.mapped, masks)
        return self.mapped

    @cached_property
    def gaps(self) -> Gaps | None:
        return find_gaps(self.scan)

    @cached_property
    def quality(self) -> ScanQuality:
        """As the analysis judged it, or else what can be told without the lungs."""
        judged = self.mapped.figures.quality if self.mapped else None
        return judged or scan_quality(self.scan)

    @property
    def marked_points(self) -> list[MarkedPoint]:
        """Every point, with or without a nodule at it."""
        names = self.nodule_names or [""] * len(self.nodules)
        findings = [nodule.findings for nodule in self.nodules]
        rows = zip(
            names, self.nodules, suggest(findings, self.guideline), brock_risks(findings, self.marks), strict=True
        )
        return [
            MarkedPoint(one_line(name) or f"N{number}", nodule, suggestion, self._locate(nodule.findings), brock)
            for number, (name, nodule, suggestion, brock) in enumerate(rows, 1)
        ]

    @property
    def found_nodules(self) -> list[MarkedPoint]:
        """The points that are findings: each nodule once, and none that was rejected."""
        return [point for point in self.marked_points if point.findings.is_finding]

    @property
    def overall_suggestion(self) -> Suggestion | None:
        return overall([nodule.findings for nodule in self.nodules], self.guideline, self.marks)

    def with_edited_maps(
        self,
        patterns: np.ndarray | None = None,
        honeycombing: np.ndarray | None = None,
        lungs: np.ndarray | None = None,
    ) -> "Reading":
        """With the reader's maps in place of the model's.

        Args:
            patterns: on the scan's grid, with the values of patterns.nrrd. Lung that it leaves at 0 is normal.
            honeycombing: on the scan's grid. What it marks becomes fibrosis.
            lungs: on the scan's grid, with the values of lungs.nrrd. Only this takes lung away.
        """
        return replace(self, mapped=with_edits(self.scan, _analysed(self.mapped), patterns, honeycombing, lungs))

    def with_slice_labels(self, labels: Iterable[tuple[float, str | None]]) -> "Reading":
        """With the reader's labels: pairs of a slice's S in mm, and a pattern's key or None to take it back."""
        mapped = _analysed(self.mapped)
        counted = _analysed(self.patterns)
        figures = counted.figures
        for s_mm, label in labels:
            figures = override_slice(figures, s_mm, label)
        return replace(self, mapped=replace(mapped, figures=figures, stale=counted is not mapped))

    def _locate(self, nodule: NoduleFindings) -> Location:
        if self.mapped is None:
            return Location()
        return locate(Scan(self.mapped.lungs, self.scan.affine), nodule.centre)


def _analysed(result: PatternResult | None) -> PatternResult:
    if result is None:
        raise LungTextureError("This reading has no patterns to correct. Read the scan with its patterns.")
    return result
