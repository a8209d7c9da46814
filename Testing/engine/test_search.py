"""The search for nodules: what it proposes, in which order, and what it says that it cannot find."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from made_up_nodules import STAMP, nodule
from scipy import special

from lungtexture.errors import Cancelled, LungTextureError
from lungtexture.models.tasks import SEARCH_TASK
from lungtexture.nodules.result import PROPOSED, UNREAD, NoduleResult
from lungtexture.nodules.search import analysis
from lungtexture.nodules.search.passes import Candidate, Lungs, find_candidates
from lungtexture.nodules.search.result import SearchRecord
from lungtexture.nodules.search.settings import SearchSettings, search_settings
from lungtexture.nodules.search.volumes import BEYOND_HU, Pyramid, Volume, cube_axes, windowed_volume
from lungtexture.records import from_plain, to_plain
from lungtexture.scan.crops import crop_around, voxel_points
from lungtexture.scan.scan import Scan, ScanInfo


@pytest.fixture(scope="module")
def model(engine):
    return engine.model(SEARCH_TASK)


def part(phantom, point, reach_mm):
    scan = crop_around(phantom.scan, point, reach_mm)
    lungs = crop_around(Scan(phantom.lungs, phantom.scan.affine), point, reach_mm)
    return replace(scan, voxels=scan.voxels.copy()), lungs.voxels.copy()


def search(scan, lungs, model, size=8, texture="solid", progress=lambda done: None, **options):
    """With a made-up click, which is far quicker than the model's."""

    def read(point, force):
        return NoduleResult(nodule(texture, size, at=point))

    return analysis.search_nodules(scan, lungs, model, read, progress, **options)


def points(result):
    return [proposal.findings.point for proposal in result.proposals]


@pytest.mark.parametrize("number", range(3))
def test_each_type_of_nodule_is_proposed_first_typed_and_measured(engine, phantom, number):
    true = phantom.nodules[number]
    first = engine.search(*part(phantom, true.point, 26)).proposals[0].findings
    assert math.dist(first.point, true.point) < 3
    assert (first.origin, first.status, first.texture) == (PROPOSED, UNREAD, true.texture)
    assert first.diameter_mm == pytest.approx(true.diameter_mm, abs=2)
    assert first.score > 0.9
    assert not first.is_finding


def test_the_order_of_the_voxels_changes_nothing(model, phantom):
    scan, lungs = part(phantom, phantom.nodules[2].point, 26)
    affine = scan.affine[:, [2, 0, 1, 3]] * (1, 1, -1, 1)
    affine[:3, 3] = scan.to_world((0, scan.voxels.shape[1] - 1, 0))
    voxels, mask = (array[:, ::-1].transpose(1, 2, 0) for array in (scan.voxels, lungs))
    expected = points(search(scan, lungs, model))
    assert expected
    assert np.allclose(points(search(Scan(voxels, affine), mask, model)), expected, atol=0.01)


def test_a_mass_on_the_wall_is_found_though_the_map_of_the_lungs_leaves_it_out(model, phantom):
    middle = (-92, -5, 10)
    scan, lungs = part(phantom, middle, 70)
    mass = (np.linalg.norm(voxel_points(scan) - middle, axis=-1) < 30) & (lungs > 0)
    scan.voxels[mass] = 35
    lungs[mass] = 0
    assert any(math.dist(point, middle) < 15 for point in points(search(scan, lungs, model)))


def test_nothing_is_proposed_far_from_the_lungs(model, phantom):
    point = phantom.nodules[2].point
    scan, lungs = part(phantom, point, 40)
    lungs[np.linalg.norm(voxel_points(scan) - point, axis=-1) < 25] = 0
    assert all(math.dist(other, point) > 6 for other in points(search(scan, lungs, model)))


def test_a_full_list_keeps_the_likeliest_and_counts_the_rest(model, phantom, monkeypatch):
    scan, lungs = part(phantom, (-79, 10, 7), (30, 60, 20))
    everything = search(scan, lungs, model, size=3, threshold=1e-9)
    scores = [proposal.findings.score for proposal in everything.proposals]
    assert scores == sorted(scores, reverse=True)
    monkeypatch.setattr(analysis, "MOST_PROPOSALS", 1)
    short = search(scan, lungs, model, size=3, threshold=1e-9)
    assert points(short) == points(everything)[:1]
    assert short.record.unlisted == len(scores) - 1 + everything.record.unlisted > 0
    assert str(short.record.unlisted) in short.record.limits[-1]


@pytest.mark.parametrize(
    ("texture", "size", "score", "listed"),
    [
        ("non-solid", 20, 0.95, False),
        ("part-solid", 20, 0.95, True),
        ("part-solid", 20, 0.8, False),
        ("solid", 6, 0.95, True),
        ("solid", 6, 0.8, False),
        ("solid", 20, 0.8, True),
    ],
)
def test_the_patches_of_a_pneumonia_do_not_fill_the_list_or_hide_a_mass(
    model, phantom, monkeypatch, texture, size, score, listed
):
    scan, lungs = part(phantom, (-79, 10, 7), (30, 60, 20))
    scores = [0.99] * 4 + [score]
    places = [Candidate(np.array([20, 10 + 25 * n, 30]), 8, special.logit(each)) for n, each in enumerate(scores)]
    monkeypatch.setattr(analysis, "_scored_places", lambda *_: (scan, places))
    kinds = iter([("non-solid", 8)] * 4 + [(texture, size)])

    def read(point, force):
        return NoduleResult(nodule(*next(kinds), at=point))

    result = analysis.search_nodules(scan, lungs, model, read, lambda done: None)
    assert [len(result.proposals), result.record.unlisted_patches] == ([4, 1] if listed else [3, 2])
    assert "many faint places" in result.record.limits[-1]


def test_a_likelier_part_of_a_lesion_does_not_keep_the_whole_from_the_judge():
    def network(blocks, levels, details, sizes):
        maps = torch.zeros(1, 5, *(side // 4 for side in blocks.shape[2:]))
        maps[0, 0] = -9
        maps[0, 0, *(side // 2 for side in maps.shape[2:])] = 3 - levels.argmax()
        maps[0, 1:4] = -0.5
        return maps, sizes

    settings = SearchSettings()
    volume = Volume.spaced(np.zeros((32, 32, 32), np.float32), settings.spacing_mm)
    lungs = Lungs(replace(volume, values=volume.values == 0))
    found = find_candidates(Pyramid.of(volume, settings), lungs, network, settings)
    assert np.allclose(found[0].place, found[1].place)
    assert [one.diameter_mm for one in found] == [6, 12, 24]


def test_a_scan_is_clipped_to_the_window_on_any_grid(phantom):
    bone = replace(phantom.scan, voxels=np.full((60, 100, 100), 3000, np.int16))
    volume = windowed_volume(bone, SearchSettings())
    assert np.allclose(volume.with_step(4).values, 400)
    assert np.allclose(volume[:4, :4, :4].with_step(1).values, 400)


def test_the_sections_of_vessels_are_not_proposed_on_spaced_slices(model, phantom):
    scan, lungs = part(phantom, (-80, 0, 61), (60, 60, 25))
    spaced = Scan(scan.voxels[::5], scan.affine * (1, 1, 5, 1), ScanInfo(thickness_mm=1))
    result = search(spaced, lungs[::5], model)
    assert result.proposals == ()
    assert "nothing under about 10 mm" in result.record.limits[1]


def test_the_sections_of_vessels_are_not_proposed_on_one_slice(model, phantom):
    scan, lungs = part(phantom, (-80, 0, 61), (60, 60, 25))
    result = search(Scan(scan.voxels[:1], scan.affine), lungs[:1], model)
    assert result.proposals == ()
    assert "nothing under about 10 mm" in " ".join(result.record.limits)


@pytest.mark.parametrize(("size", "count"), [(2, 0), (400, 1)])
def test_specks_and_second_places_on_one_nodule_are_not_listed(model, phantom, size, count):
    scan, lungs = part(phantom, (-79, 10, 7), (30, 60, 20))
    assert len(search(scan, lungs, model, size=size, threshold=1e-9).proposals) == count


@pytest.mark.parametrize(
    ("step", "thickness_mm", "sentence"),
    [
        (1, 2, "The scan cuts the lungs off"),
        (1, 5, "5 mm thick: the search cannot be relied on for nodules under 10 mm"),
        (3, None, "6 mm thick: the search cannot be relied on for nodules under 12 mm"),
        (5, 1, "10 mm apart: the search cannot find a nodule between them, and may miss or mistake any under 20 mm"),
        (5, None, "10 mm apart"),
        (100, 1, "thick"),
    ],
)
def test_it_says_what_the_slices_hide(model, phantom, step, thickness_mm, sentence):
    scan, lungs = part(phantom, phantom.nodules[2].point, 20)
    spaced = Scan(scan.voxels[::step], scan.affine * (1, 1, step, 1), ScanInfo(thickness_mm=thickness_mm))
    if len(spaced.voxels) == 1:
        spaced = Scan(spaced.voxels, scan.affine, ScanInfo(thickness_mm=5))
    assert sentence in search(spaced, lungs[::step], model).record.limits[0]


def test_a_record_of_thin_slices_has_no_limit_and_survives_json():
    record = SearchRecord(STAMP, 2.5)
    assert record.limits == ()
    assert from_plain(SearchRecord, to_plain(record)) == record


def test_progress_rises_to_one_and_can_cancel(model, phantom):
    scan, lungs = part(phantom, phantom.nodules[2].point, 20)
    told = []
    search(scan, lungs, model, progress=told.append)
    assert told == sorted(told)
    assert told[-1] == 1

    def cancel(done):
        raise Cancelled

    with pytest.raises(Cancelled):
        search(scan, lungs, model, progress=cancel)


def test_lungs_that_are_missing_or_on_another_grid_are_refused(model, phantom):
    scan, lungs = part(phantom, phantom.nodules[2].point, 20)
    with pytest.raises(LungTextureError, match="no lungs"):
        search(scan, lungs * 0, model)
    with pytest.raises(LungTextureError, match="not on the CT's grid"):
        search(scan, lungs[1:], model)


def test_a_model_that_does_not_fit_is_refused(model):
    with pytest.raises(LungTextureError, match="between 0 and 1"):
        search_settings(replace(model.manifest, preprocessing=model.manifest.preprocessing | {"threshold": 2}))
    with pytest.raises(LungTextureError, match="architecture"):
        search_settings(replace(model.manifest, architecture="other"))
    other = type(model)(lambda *inputs: (torch.zeros(1), torch.zeros(1)), model.manifest, model.device, model.dtype)
    with pytest.raises(LungTextureError, match="does not give maps"):
        analysis.warm_up_search(other)


@pytest.mark.parametrize("side", [40, 90])
def test_small_and_large_volumes_are_cut_true_to_their_places(side):
    volume = Volume.spaced(np.empty((side, side, side), np.float32), (2, 0.7, 0.7))
    slopes = (1, 3, -2)
    volume.values[...] = volume.places(np.indices(volume.values.shape).T).transpose(2, 1, 0, 3) @ slopes
    coarse = volume.with_step(1.5)[3:-3, 3:-3, 3:-3]
    expected = coarse.places(np.indices(coarse.values.shape).T).transpose(2, 1, 0, 3) @ slopes
    assert np.abs(coarse.values - expected).max() < 0.2
    at_the_end = volume.on(cube_axes(np.array([0, 14, 14]), 1, 8))
    assert (at_the_end[:4] == BEYOND_HU).all()
    assert (at_the_end[4:] > BEYOND_HU).all()
