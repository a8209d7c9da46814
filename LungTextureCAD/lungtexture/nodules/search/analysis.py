"""From a scan and its lungs to proposals, typed and measured by the click model."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from lungtexture.anatomy.coverage import lungs_are_cut_off
from lungtexture.errors import LungTextureError, NoLungsError
from lungtexture.i18n import _
from lungtexture.models.runtime import Model
from lungtexture.nodules.classes import NON_SOLID, PART_SOLID, SOLID
from lungtexture.nodules.identity import same_nodule
from lungtexture.nodules.result import PROPOSED, UNREAD, NoduleFindings, NoduleResult, Point
from lungtexture.nodules.search.passes import (
    LUNG_MARGIN_MM,
    Candidate,
    Lungs,
    Network,
    best_of_each,
    find_candidates,
    judged,
)
from lungtexture.nodules.search.result import SECTIONS_NEEDED, SearchRecord, SearchResult
from lungtexture.nodules.search.settings import CELL_VOXELS, MAP_CHANNELS, search_settings
from lungtexture.nodules.search.volumes import Pyramid, Volume, to_world, windowed_volume
from lungtexture.scan.acquired import interpolated
from lungtexture.scan.crops import bounding_box, crop
from lungtexture.scan.gaps import find_gaps
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.scan import Scan

Progress = Callable[[float], None]
Read = Callable[[Point, bool], NoduleResult]
"""A click at an LPS point, and whether it is forced."""

MOST_PROPOSALS, _MOST_CLICKS = 20, 30
"""They bound the reader's time and the search's. What they leave out is counted and told."""
MOST_SUBSOLID = 3
"""Each round patch of a pneumonia looks like a subsolid nodule, and only their number tells them apart.

Of seven COVID-19 volumes, six have at most so many and one has 17.
"""
_LARGE_MM = 15
"""From which Lung-RADS calls a solid nodule very suspicious."""
SMALLEST_PROPOSAL_MM = 2.5
"""Which is reported as 3 mm. LIDC-IDRI outlines nothing smaller."""
SAMPLED, FOUND, JUDGED = 0.2, 0.5, 0.7
"""About the share of the time that has passed when each stage ends."""
_VESSELS_BREAK_UP_MM = 5.5
"""On slices further apart, as on those with gaps, a vessel's sections do not join, and each looks like a nodule."""
_WIDEST_VESSEL_MM = 10
"""Beyond the hilum: a segmental artery is narrower."""
_SURE_SCORE, _SURE_ON_ONE_SLICE = 0.9, 0.95
"""The sections of wide vessels stay under these, on spaced slices and on a single one (Testing/search_limits.py)."""
_LUNGS_MM = LUNG_MARGIN_MM / 2
"""The lungs' voxels, fine enough for that margin."""
_MARGIN_MM = 21.0
"""Of the scan around the lungs, as in training. It holds the judge's cube about a small nodule on the pleura."""
_WARM_UP_VOXELS, _WARM_UP_HU = 16, -850


def search_nodules(
    scan: Scan, lungs: np.ndarray, model: Model, read: Read, progress: Progress, threshold: float | None = None
) -> SearchResult:
    """`lungs` is not 0 in the lungs, on the scan's grid. `threshold` takes the place of the manifest's."""
    if lungs.shape != scan.voxels.shape:
        raise LungTextureError(_("The map of the lungs is not on the CT's grid. Analyse this CT first."))
    least_score = search_settings(model.manifest).threshold if threshold is None else threshold
    if _is_one_slice(scan):
        least_score = max(least_score, _SURE_ON_ONE_SLICE)
    record = _record(scan, lungs, model)
    around, candidates = _scored_places(scan, lungs, model, record.floor_mm, progress)
    likely = [one for one in candidates if _is_likely(one, least_score, record)]
    result = _listed(around, likely, read, record, progress)
    progress(1)
    return result


def _is_one_slice(scan: Scan) -> bool:
    return min(scan.voxels.shape) < SECTIONS_NEEDED


def _is_likely(candidate: Candidate, least_score: float, record: SearchRecord) -> bool:
    if record.floor_mm and candidate.diameter_mm < record.smallest_mm:
        least_score = max(least_score, _SURE_SCORE)
    return candidate.score >= least_score


def _scored_places(
    scan: Scan, lungs: np.ndarray, model: Model, floor_mm: float, progress: Progress
) -> tuple[Scan, list[Candidate]]:
    """The axial crop that was searched, and both passes' places in it, the likeliest first."""
    settings = search_settings(model.manifest)
    view = axial_view(scan)
    around, region = _around_lungs(view.scan, view.project(lungs))
    pyramid = Pyramid.of(windowed_volume(interpolated(around), settings), settings)
    progress(SAMPLED)
    candidates = find_candidates(pyramid, region, _checked(model), settings, floor_mm=floor_mm)
    progress(FOUND)
    candidates = judged(candidates, pyramid, _checked(model), settings)
    progress(JUDGED)
    return around, best_of_each(candidates)


def warm_up_search(model: Model) -> None:
    settings = search_settings(model.manifest)
    volume = Volume.spaced(np.full([_WARM_UP_VOXELS] * 3, _WARM_UP_HU, np.int16), settings.spacing_mm)
    pyramid = Pyramid.of(volume, settings)
    find_candidates(pyramid, Lungs(replace(volume, values=volume.values < 0)), _checked(model), settings)
    judged([Candidate(volume.corner, settings.spacing_mm, 0)], pyramid, _checked(model), settings)


def _checked(model: Model) -> Network:
    def network(blocks: Tensor, levels: Tensor, details: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
        answers = model(blocks, levels, details, sizes)
        cells = tuple(count // CELL_VOXELS for count in blocks.shape[2:])
        if [tuple(answer.shape) for answer in answers] != [(len(blocks), MAP_CHANNELS, *cells), (len(details),)]:
            raise model.manifest.faulty("the network does not give maps of the blocks and a logit for each patch")
        return answers[0], answers[1]

    return network


def _around_lungs(axial: Scan, lungs: np.ndarray) -> tuple[Scan, Lungs]:
    spacing = axial.spacing[::-1]
    strides = np.maximum(_LUNGS_MM // spacing, 1).astype(int)
    coarse = lungs[tuple(slice(None, None, stride) for stride in strides)] != 0
    if not coarse.any():
        raise NoLungsError(_("There are no lungs to search. Analyse the scan first."))
    margins = np.ceil(_MARGIN_MM / (spacing * strides)).astype(int)
    sides = zip(bounding_box(coarse), margins, strict=True)
    box = tuple(slice(max(side.start - margin, 0), side.stop + margin) for side, margin in sides)
    fine = tuple(slice(side.start * stride, side.stop * stride) for side, stride in zip(box, strides, strict=True))
    return crop(axial, fine), Lungs(Volume.spaced(coarse[box], spacing * strides))


def _listed(
    around: Scan, candidates: Sequence[Candidate], read: Read, record: SearchRecord, progress: Progress
) -> SearchResult:
    """Each nodule once, for as long as the list has room."""
    nodules: list[NoduleResult] = []
    listed: list[NoduleResult] = []
    unlisted = 0
    for number, candidate in enumerate(candidates):
        point = _point_in(around, candidate.place)
        if any(_holds(other, point) for other in nodules):
            continue
        if len(listed) == MOST_PROPOSALS or number >= _MOST_CLICKS:
            unlisted += 1
            continue
        progress(JUDGED + (1 - JUDGED) * number / min(len(candidates), _MOST_CLICKS))
        result = read(point, True)
        findings = replace(result.findings, origin=PROPOSED, status=UNREAD, score=candidate.score)
        is_speck = not findings.forced and (findings.diameter_mm or 0) < SMALLEST_PROPOSAL_MM
        if is_speck or any(same_nodule(findings, other.findings) for other in nodules):
            continue
        nodules.append(replace(result, findings=findings))
        if not _is_patch(findings, [other.findings.texture for other in nodules]):
            listed.append(nodules[-1])
    record = replace(record, unlisted=unlisted, unlisted_patches=len(nodules) - len(listed))
    return SearchResult(record, tuple(listed))


def _is_patch(findings: NoduleFindings, textures: Sequence[str]) -> bool:
    """Whether to take it for part of a pneumonia. `textures` are its own and those of the likelier nodules."""
    if findings.texture == NON_SOLID and textures.count(NON_SOLID) > MOST_SUBSOLID:
        return True
    if findings.texture == SOLID and (findings.diameter_mm or 0) >= _LARGE_MM:
        return False
    subsolid = textures.count(NON_SOLID) + textures.count(PART_SOLID)
    return subsolid > MOST_SUBSOLID and (findings.score or 0) < _SURE_SCORE


def _point_in(scan: Scan, place: np.ndarray) -> Point:
    """The finder may put a nodule's middle beyond the scan's end."""
    spacing = scan.spacing[::-1]
    within = place.clip(spacing / 2, spacing * scan.voxels.shape - spacing / 2)
    left, posterior, superior = to_world(scan, within).tolist()
    return left, posterior, superior


def _holds(nodule: NoduleResult, point: Point) -> bool:
    if nodule.mask is None:
        return False
    index = np.rint(nodule.mask.to_index(point)[::-1]).astype(int)
    return bool((index >= 0).all() and (index < nodule.mask.voxels.shape).all() and nodule.mask.voxels[tuple(index)])


def _record(scan: Scan, lungs: np.ndarray, model: Model) -> SearchRecord:
    gaps = find_gaps(scan)
    step_mm = float(scan.spacing.max())
    thickness_mm = scan.info.thickness_mm or step_mm
    record = SearchRecord(
        model.manifest.stamp,
        thickness_mm=thickness_mm if gaps else max(thickness_mm, step_mm),
        gap_mm=(gaps.largest_step_mm or step_mm) if gaps else None,
        partial=lungs_are_cut_off(scan, lungs),
    )
    if _is_one_slice(scan):
        return replace(record, floor_mm=_WIDEST_VESSEL_MM)
    if (gaps and gaps.throughout) or step_mm > _VESSELS_BREAK_UP_MM:
        return replace(record, floor_mm=min(record.smallest_mm, _WIDEST_VESSEL_MM))
    return record
