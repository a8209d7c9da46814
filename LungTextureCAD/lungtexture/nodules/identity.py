"""When two readings in one scan are of the same nodule."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from lungtexture.nodules.classes import TEXTURE_NAMES
from lungtexture.nodules.marks import joined
from lungtexture.nodules.result import ACCEPTED, REJECTED, REPEATED, NoduleFindings, NoduleResult


def same_nodule(one: NoduleFindings, other: NoduleFindings) -> bool:
    """Each one's centre lies within the other, by its short axis. Where there is no outline, there is no telling.

    A centre lies on a slice, so one nodule's two may be a slice apart.
    """
    if not (one.sizes and other.sizes and one.is_nodule and other.is_nodule):
        return False
    smaller_radius_mm = min(one.sizes.short_axis_mm, other.sizes.short_axis_mm) / 2
    slice_mm = 0 if one.gapped or other.gapped else min(one.thickness_mm, other.thickness_mm)
    along_mm = max(abs(one.centre[2] - other.centre[2]) - slice_mm, 0)
    return math.hypot(math.dist(one.centre[:2], other.centre[:2]), along_mm) < smaller_radius_mm


def with_repeats_marked(results: Iterable[NoduleResult]) -> list[NoduleResult]:
    """Of several points on a nodule, the first stands for it, and the others take its ID and are no findings.

    Whichever is first, it gets the same figures, and all that the reader has said at any of the points.
    """
    marked = list(results)
    for group in _groups([result.findings for result in marked]):
        if len(group) > 1 or marked[group[0]].findings.status == REPEATED:
            for index, result in zip(group, _counted_once([marked[index] for index in group]), strict=True):
                marked[index] = result
    return marked


def _groups(nodules: Sequence[NoduleFindings]) -> list[list[int]]:
    groups: list[list[int]] = []
    for index, nodule in enumerate(nodules):
        linked = [group for group in groups if any(_repeats(nodule, nodules[other]) for other in group)]
        groups = [group for group in groups if group not in linked]
        groups.append([*sorted(other for group in linked for other in group), index])
    return groups


def _repeats(one: NoduleFindings, other: NoduleFindings) -> bool:
    known = one.id == other.id and REPEATED in (one.status, other.status)
    return known or same_nodule(one, other)


def _counted_once(results: list[NoduleResult]) -> list[NoduleResult]:
    statuses = {result.findings.status for result in results}
    if REJECTED in statuses and ACCEPTED not in statuses:
        return results  # A point that was known as a repeat does not bring a rejected nodule back.
    standing = [result for result in results if result.findings.status != REJECTED]
    first = standing[0].findings
    fullest = max(standing, key=lambda result: _fullness(result.findings))
    overrides = joined([result.findings.overrides for result in standing])

    def marked(result: NoduleResult) -> NoduleResult:
        if result is standing[0]:
            findings = replace(fullest.findings, point=first.point, id=first.id, origin=first.origin)
            return NoduleResult(replace(findings, status=ACCEPTED, overrides=overrides), fullest.mask)
        if result.findings.status == REJECTED:
            return result
        return replace(result, findings=replace(result.findings, id=first.id, status=REPEATED))

    return [marked(result) for result in results]


def _fullness(nodule: NoduleFindings) -> tuple[object, ...]:
    """The reader's outline comes before the model's, and then the denser and larger reading."""
    density = TEXTURE_NAMES.index(nodule.model_texture) if nodule.model_texture in TEXTURE_NAMES else -1
    sizes = (nodule.sizes.diameter_mm, nodule.sizes.solid_diameter_mm) if nodule.sizes else ()
    return nodule.edited, not nodule.forced, density, sizes, nodule.centre, nodule.nodule_probability
