"""Which of the search's proposals the reader has judged, and what those still unread would change."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from lungtexture.i18n import _, translated
from lungtexture.nodules.guidelines import Courses, GuidelineChoice, overall, suggest
from lungtexture.nodules.identity import same_nodule
from lungtexture.nodules.marks import ScanMarks
from lungtexture.nodules.result import ACCEPTED, REJECTED, NoduleFindings
from lungtexture.nodules.search.result import SearchRecord
from lungtexture.nodules.suggestion import Suggestion

MOST_NAMED = 4


def proposal_name(index: int) -> str:
    return f"P{index + 1}"


def verdicts(proposals: Sequence[NoduleFindings], nodules: Sequence[NoduleFindings]) -> list[int | None]:
    """For each proposal, the index of the reader's point that has judged it, or None while it is unread.

    That point is a finding or was rejected. It may have been marked before the search, or after.
    """
    judging = [index for index, nodule in enumerate(nodules) if nodule.is_finding]
    judging += [index for index, nodule in enumerate(nodules) if nodule.status == REJECTED]
    return [next((index for index in judging if _judges(nodules[index], proposal)), None) for proposal in proposals]


def is_point_on(nodule: NoduleFindings, proposal: NoduleFindings) -> bool:
    """The ID alone does not tell, since an accepted proposal can be dragged elsewhere."""
    if same_nodule(nodule, proposal):
        return True
    distance_mm = min(math.dist(nodule.point, place) for place in (proposal.point, proposal.centre))
    return (nodule.id == proposal.id or nodule.sizes is None) and distance_mm <= _radius_mm(proposal)


def _judges(nodule: NoduleFindings, proposal: NoduleFindings) -> bool:
    """A finding also stands for whatever lies wholly within it."""
    reach_mm = math.dist(nodule.centre, proposal.centre) + _radius_mm(proposal)
    return is_point_on(nodule, proposal) or (nodule.is_finding and reach_mm <= _radius_mm(nodule))


def _radius_mm(nodule: NoduleFindings) -> float:
    return nodule.sizes.short_axis_mm / 2 if nodule.sizes else 0.0


@dataclass(frozen=True)
class Outlook:
    """The scan's suggestion by its findings, which tells of the unread proposals that would raise it.

    `if_accepted` is the most that they would make of it, and `raising` are their names, the most pressing first.
    """

    suggestion: Suggestion | None
    if_accepted: Suggestion | None = None
    raising: tuple[str, ...] = ()

    @property
    def clause(self) -> str:
        if self.if_accepted is None:
            return ""
        outcome = _("“{advice}”").format(advice=self.if_accepted.advice)
        if self.if_accepted.category:
            outcome = _("category {category}").format(category=self.if_accepted.category)
        if self.suggestion is None and len(self.raising) == 1:
            clause = _("the unread proposal {names} would call for {outcome}")
        elif self.suggestion is None:
            clause = _("the unread proposals {names} would call for up to {outcome}")
        elif len(self.raising) == 1:
            clause = _("provisional: the unread proposal {names} would raise it to {outcome}")
        else:
            clause = _("provisional: the unread proposals {names} would raise it as far as {outcome}")
        names = ", ".join(self.raising)
        if len(self.raising) > MOST_NAMED:
            first = ", ".join(self.raising[: MOST_NAMED - 1])
            names = _("{names} and {count} more").format(names=first, count=len(self.raising) - MOST_NAMED + 1)
        return clause.format(names=names, outcome=outcome)

    @property
    def warning(self) -> str:
        """The clause as a sentence, for wherever a category stands alone. Empty if nothing unread would raise it."""
        clause = self.clause
        return f"{clause[0].upper()}{clause[1:]}." if clause else ""


def outlook(
    nodules: Sequence[NoduleFindings],
    unread: Mapping[str, NoduleFindings],
    choice: GuidelineChoice,
    marks: ScanMarks,
    courses: Courses = None,
) -> Outlook:
    """The one place where a scan gets its suggestion. That the search found nothing never makes a scan clear."""
    suggestion = overall(nodules, choice, marks, courses)
    by_nodules = replace(marks, incomplete=None)  # Category 0 would hide what a proposal calls for.
    now = overall(nodules, choice, by_nodules, courses)
    higher = {}
    # A guideline may count the nodules, so together they can call for more than each alone, and for less.
    for names in [*((name,) for name in unread), tuple(unread)]:
        then = overall([*nodules, *(_accepted(unread[name]) for name in names)], choice, by_nodules, courses)
        if then and (now is None or then.urgency > now.urgency):
            higher[names] = then
    if not higher:
        return Outlook(suggestion)
    alone = [name for name in unread if (name,) in higher]
    raising = tuple(sorted(alone, key=lambda name: higher[name,].urgency, reverse=True) or unread)
    result = Outlook(suggestion, max(higher.values(), key=lambda each: each.urgency), raising)
    return replace(result, suggestion=suggestion.noting(result.clause)) if suggestion else result


def suggestion_if_accepted(
    proposal: NoduleFindings, nodules: Sequence[NoduleFindings], choice: GuidelineChoice, courses: Courses = None
) -> Suggestion | None:
    return suggest([*nodules, _accepted(proposal)], choice, courses)[-1]


def search_sentences(record: SearchRecord | None, proposals: int, unread: Mapping[str, NoduleFindings]) -> list[str]:
    """What every text says of the search, which made so many `proposals`."""
    if record is None:
        return [_("The software did not search this scan for nodules.")]
    if unread:
        state = _unread_sentence(unread)
    elif proposals:
        state = _("Every proposal of the search has been read. The search can miss a nodule.")
    else:
        state = _("The search proposed nothing, which does not exclude a nodule.")
    return [state, *record.limits]


def _unread_sentence(unread: Mapping[str, NoduleFindings]) -> str:
    name, largest = max(unread.items(), key=lambda item: item[1].diameter_mm or 0)
    facts = [name, translated(largest.texture)]
    if largest.diameter_mm is not None:
        facts.append(_("{size:.1f} mm").format(size=largest.diameter_mm))
    if len(unread) == 1:
        sentence = _("One proposal of the search is unread, and is no finding until it is accepted ({facts}).")
    else:
        sentence = _("{count} proposals of the search are unread, and no findings until accepted (largest: {facts}).")
    return sentence.format(count=len(unread), facts=", ".join(facts))


def _accepted(proposal: NoduleFindings) -> NoduleFindings:
    return replace(proposal, status=ACCEPTED)
