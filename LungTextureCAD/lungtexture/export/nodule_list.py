"""A reading's nodules as the report lists them: the most pressing first, each with its change."""

from dataclasses import dataclass, replace

from lungtexture.export.urgency import BY_CATEGORY, Urgency
from lungtexture.follow_up.changes import NoduleChange
from lungtexture.nodules.guidelines import LUNG_RADS, GuidelineChoice, suggest
from lungtexture.nodules.result import ACCEPTED
from lungtexture.reading import MarkedPoint, Reading


@dataclass(frozen=True)
class ListedNodule:
    """`change` is None without a comparison."""

    point: MarkedPoint
    change: NoduleChange | None
    urgency: Urgency


@dataclass(frozen=True)
class NoduleList:
    """`of_prior` are the findings of the prior scan on which no finding of this one stands."""

    found: list[ListedNodule]
    unread: list[ListedNodule]
    of_prior: list[NoduleChange]

    @classmethod
    def of(cls, reading: Reading) -> "NoduleList":
        changes = reading.nodule_changes
        found = _ranked(reading, reading.found_nodules, changes)
        ids = {nodule.point.findings.id for nodule in found}
        of_prior = [row for row in changes if not row.unread and row.nodule_id not in ids]
        return cls(found, _ranked(reading, reading.unread_proposals, changes), of_prior)


def _ranked(reading: Reading, points: list[MarkedPoint], changes: list[NoduleChange]) -> list[ListedNodule]:
    """The first is the one whose advice is the scan's."""
    as_findings = [replace(point.findings, status=ACCEPTED) for point in points]
    suggestions = suggest(as_findings, GuidelineChoice(LUNG_RADS), reading.courses)
    categories = [each.category if each else "" for each in suggestions]
    by_id = {row.nodule_id: row for row in changes}
    nodules = [
        ListedNodule(point, by_id.get(point.findings.id), BY_CATEGORY.get(category, Urgency.ROUTINE))
        for point, category in zip(points, categories, strict=True)
    ]
    return sorted(nodules, key=_rank, reverse=True)


def _rank(nodule: ListedNodule) -> tuple[int, int, float, float]:
    findings = nodule.point.findings
    advised = nodule.point.suggestion.urgency if nodule.point.suggestion else 0
    return advised, -nodule.urgency, findings.solid_diameter_mm or 0, findings.diameter_mm or 0
