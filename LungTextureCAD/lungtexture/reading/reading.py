"""The `Reading`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

from lungtexture.anatomy.midline import Midline, find_midline
from lungtexture.anatomy.quality import ScanQuality, scan_quality
from lungtexture.anatomy.regions import Location, chosen_location
from lungtexture.errors import LungTextureError
from lungtexture.follow_up.changes import NoduleChange
from lungtexture.follow_up.comparison import Comparison
from lungtexture.follow_up.patterns import RegionChange
from lungtexture.follow_up.study import Study
from lungtexture.i18n import _
from lungtexture.measurement.corrections import remeasure, with_edits
from lungtexture.measurement.relabelling import relabel_slices
from lungtexture.nodules.brock import BrockRisk, brock_risks
from lungtexture.nodules.guidelines import Courses, GuidelineChoice, suggest
from lungtexture.nodules.identity import with_repeats_marked
from lungtexture.nodules.marks import ScanMarks, one_line
from lungtexture.nodules.result import ACCEPTED, REJECTED, NoduleFindings, NoduleResult, Point
from lungtexture.nodules.search.result import SearchResult
from lungtexture.nodules.suggestion import Suggestion
from lungtexture.patterns.figures import override_slice
from lungtexture.patterns.result import PatternResult
from lungtexture.reading.notes import ReaderNotes
from lungtexture.reading.points import MarkedPoint
from lungtexture.reading.proposals import (
    Outlook,
    is_point_on,
    outlook,
    proposal_name,
    search_sentences,
    suggestion_if_accepted,
    verdicts,
)
from lungtexture.scan.gaps import Gaps, find_gaps
from lungtexture.scan.images import ImagePlace
from lungtexture.scan.scan import Scan


@dataclass(frozen=True, eq=False)
class Reading:
    """A scan with its patterns and nodules. However it is made or changed, its figures describe its maps.

    Attributes:
        scan: the CT, with its origin.
        mapped: the patterns as the model drew and the reader edited them, under the nodules too. Read `patterns`.
        nodules: a result for each of the reader's points, with or without a nodule at it. Of several on one nodule,
            one counts. A proposal is among them once it is accepted or rejected.
        guideline: by which the nodules get their suggestions.
        nodule_names: one for each of `nodules`; by default N1, N2 and so on.
        dicom_to_scan: the 4 x 4 matrix from the LPS of the scan's DICOM files to its own, if it has been moved.
        marks: what the reader has said of the whole scan and its patient.
        search: what the search proposed, whatever has been judged since. None if it did not run. Read `proposals`.
        notes: what the reader adds to the report.
        comparison: with a prior scan, from `Engine.compare`. Read `nodule_changes` and `region_changes`.
    """

    scan: Scan
    mapped: PatternResult | None = None
    nodules: Sequence[NoduleResult] = ()
    guideline: GuidelineChoice = field(default_factory=GuidelineChoice)
    nodule_names: Sequence[str] = ()
    dicom_to_scan: np.ndarray = field(default_factory=lambda: np.eye(4))
    marks: ScanMarks = field(default_factory=ScanMarks)
    search: SearchResult | None = None
    notes: ReaderNotes = field(default_factory=ReaderNotes)
    comparison: Comparison | None = None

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
        findings = self._findings
        suggestions = suggest(findings, self.guideline, self.courses)
        upper_lobes = [self._locate(nodule).upper_lobe for nodule in findings]
        risks = brock_risks(findings, self.marks, upper_lobes, self.courses)
        rows = zip(self._names, self.nodules, suggestions, risks, strict=True)
        return [self._placed(*row) for row in rows]

    @property
    def found_nodules(self) -> list[MarkedPoint]:
        """The points that are findings: each nodule once, and none that was rejected."""
        return [point for point in self.marked_points if point.findings.is_finding]

    @property
    def overall_suggestion(self) -> Suggestion | None:
        """The scan's. Its text names each unread proposal that would raise it."""
        return self._outlook().suggestion

    @property
    def suggestion_if_accepted(self) -> Suggestion | None:
        """The most that the unread proposals would call for, if that is more than `overall_suggestion`."""
        return self._outlook().if_accepted

    @property
    def unread_warning(self) -> str:
        """A sentence for wherever the scan's category stands without its text. Empty if no proposal would raise it."""
        return self._outlook().warning

    @property
    def proposals(self) -> list[MarkedPoint]:
        """The likeliest first, each with the reader's verdict as its status, and the suggestion that it would get."""
        suggestions = suggest(self._findings, self.guideline, self.courses)
        points = []
        for name, (proposal, judge) in self._judged.items():
            if judge is None:
                suggestion = suggestion_if_accepted(proposal.findings, self._findings, self.guideline, self.courses)
            else:
                proposal = proposal.with_status(self._findings[judge].status)
                suggestion = suggestions[judge]
            points.append(self._placed(name, proposal, suggestion))
        return points

    @property
    def unread_proposals(self) -> list[MarkedPoint]:
        return [point for point in self.proposals if point.name in self._unread]

    @property
    def search_sentences(self) -> list[str]:
        """Whether the scan was searched, what is unread, and what the search cannot find in it."""
        return search_sentences(self.search.record if self.search else None, len(self._judged), self._unread)

    @cached_property
    def study(self) -> Study:
        """This scan as a comparison takes it: with the reader's points, and the unread proposals."""
        unread = [self._judged[name][0] for name in self._unread]
        return Study(self.scan, self.patterns, [*self.nodules, *unread], [*self._names, *self._unread])

    @cached_property
    def nodule_changes(self) -> list[NoduleChange]:
        """Of each nodule of either scan. Those that are `unread` are no findings."""
        return self.comparison.nodule_changes(self.study) if self.comparison else []

    @cached_property
    def courses(self) -> Courses:
        """Each nodule's change as the guidelines take it, by its ID. None without a comparison."""
        return self.comparison.courses(self.study) if self.comparison else None

    @property
    def region_changes(self) -> list[RegionChange]:
        return self.comparison.region_changes(self.study) if self.comparison else []

    @cached_property
    def new_disease(self) -> np.ndarray | None:
        """On the scan's grid, the overlay's value where that pattern is new since the prior."""
        return self.comparison.new_disease(self.study) if self.comparison else None

    def locate(self, point: ArrayLike, lobe: str | None = None) -> Location:
        """The side and the lobe of an LPS point, unless the reader names the `lobe`."""
        if lobe:
            return chosen_location(lobe)
        if self.mapped is None:
            return Location(self._midline.side(point) if self._midline else None)
        return self.mapped.locate(self.scan, point)

    def image_at(self, point: ArrayLike) -> ImagePlace:
        """The series and the image that show an LPS point."""
        origin = self.scan.origin
        left, posterior, superior = np.asarray(point, float)
        in_dicom = np.linalg.solve(self.dicom_to_scan, (left, posterior, superior, 1))[:3]
        series = origin.identifiers.series_number if origin.identifiers else ""
        return ImagePlace(series, origin.images.nearest(in_dicom) if origin.images else None, float(superior))

    def with_verdicts(self, accept: Iterable[str] = (), reject: Iterable[str] = ()) -> "Reading":
        """With proposals accepted and rejected, each given by its name or its ID. An earlier verdict gives way."""
        statuses = dict.fromkeys(map(self._proposal_named, accept), ACCEPTED)
        for name in map(self._proposal_named, reject):
            if statuses.setdefault(name, REJECTED) != REJECTED:
                raise LungTextureError(_("{name} is both accepted and rejected. Choose one.").format(name=name))
        reading = self
        for name, status in statuses.items():
            proposal, judge = reading._judged[name]
            if judge is None:
                reading = reading.with_nodule(proposal.with_status(status))
            elif is_point_on(reading._findings[judge], proposal.findings):
                reading = reading.with_nodule(reading.nodules[judge].with_status(status), index=judge)
        return reading

    def with_nodule(self, nodule: NoduleResult, name: str = "", index: int | None = None) -> "Reading":
        """With one more point, by default under the next free name. With `index`, in place of that point."""
        nodules = list(self.nodules)
        names = self._names
        if index is None:
            nodules.append(nodule)
            names.append(name or _free_name(names))
        else:
            nodules[index] = nodule
        return replace(self, nodules=nodules, nodule_names=names)

    def with_edited_maps(
        self,
        patterns: np.ndarray | None = None,
        honeycombing: np.ndarray | None = None,
        lungs: np.ndarray | None = None,
        lobes: np.ndarray | None = None,
    ) -> "Reading":
        """With the reader's maps in place of the model's.

        Args:
            patterns: on the scan's grid, with the values of patterns.nrrd. Lung that it leaves at 0 is normal.
            honeycombing: on the scan's grid. What it marks becomes fibrosis.
            lungs: on the scan's grid, with the values of lungs.nrrd. Only this takes lung away.
            lobes: on the scan's grid, with the values of lobes.nrrd. They are fitted to the lungs.
        """
        edited = with_edits(self.scan, _analysed(self.mapped), patterns, honeycombing, lungs, lobes)
        return replace(self, mapped=edited)

    def with_slice_labels(self, labels: Iterable[tuple[float, str | None]], repaint: bool = True) -> "Reading":
        """With the reader's labels: pairs of a slice's S in mm, and a pattern's key or None to take it back.

        The map of each slice changes with its label, and so do the figures, unless `repaint` is False.
        """
        mapped = replace(_analysed(self.mapped), figures=_analysed(self.patterns).figures)
        if repaint:
            return replace(self, mapped=relabel_slices(self.scan, mapped, labels))
        for s_mm, label in labels:
            mapped = replace(mapped, figures=override_slice(mapped.figures, s_mm, label), stale=True)
        return replace(self, mapped=mapped)

    @property
    def _names(self) -> list[str]:
        names = self.nodule_names or [""] * len(self.nodules)
        return [one_line(name) or f"N{number}" for number, name in enumerate(names, 1)]

    @property
    def _findings(self) -> list[NoduleFindings]:
        return [nodule.findings for nodule in self.nodules]

    @cached_property
    def _judged(self) -> dict[str, tuple[NoduleResult, int | None]]:
        """Each proposal by its name, with the index of the point that has judged it."""
        proposals = self.search.proposals if self.search else ()
        pairs = zip(proposals, verdicts([each.findings for each in proposals], self._findings), strict=True)
        return {proposal_name(index): pair for index, pair in enumerate(pairs)}

    @property
    def _unread(self) -> dict[str, NoduleFindings]:
        return {name: proposal.findings for name, (proposal, judge) in self._judged.items() if judge is None}

    @cached_property
    def _midline(self) -> Midline | None:
        return find_midline(self.scan)

    @cached_property
    def _locations(self) -> dict[tuple[Point, str | None], Location]:
        """Those found so far. Every export asks for them many times."""
        return {}

    def _outlook(self) -> Outlook:
        return outlook(self._findings, self._unread, self.guideline, self.marks, self.courses)

    def _proposal_named(self, given: str) -> str:
        for name, (proposal, _judge) in self._judged.items():
            if given in (name, proposal.findings.id):
                return name
        raise LungTextureError(_("This reading has no proposal {name}.").format(name=given))

    def _placed(
        self, name: str, nodule: NoduleResult, suggestion: Suggestion | None, brock: BrockRisk | None = None
    ) -> MarkedPoint:
        findings = nodule.findings
        return MarkedPoint(name, nodule, suggestion, self._locate(findings), brock, self.image_at(findings.centre))

    def _locate(self, nodule: NoduleFindings) -> Location:
        key = nodule.centre, nodule.overrides.lobe
        if key not in self._locations:
            self._locations[key] = self.locate(*key)
        return self._locations[key]


def _free_name(names: Sequence[str]) -> str:
    return next(name for number in count(len(names) + 1) if (name := f"N{number}") not in names)


def _analysed(result: PatternResult | None) -> PatternResult:
    if result is None:
        raise LungTextureError(_("This reading has no patterns to correct. Read the scan with its patterns."))
    return result
