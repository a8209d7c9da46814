"""The disease simulator and the phantom."""

import numpy as np
import pytest
from scipy import ndimage

from lungtexture.patterns.classes import ABNORMAL, EMPHYSEMA, FIBROSIS, PATTERNS
from lungtexture.simulation import diseases, emphysema, harmless, lesions, textures
from lungtexture.simulation.canvas import Canvas
from lungtexture.simulation.destruction import destroyed_lung
from lungtexture.simulation.fields import draw_tube, smooth_noise


def healthy_canvas(phantom, seed):
    hu, lungs = phantom.scan.voxels[66:68].astype(np.float32), phantom.lungs[66:68] > 0
    return Canvas(hu, lungs, phantom.scan.spacing[::-1], 2.0, np.random.default_rng(seed))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("pattern", ABNORMAL, ids=lambda pattern: pattern.key)
def test_paint_moves_density_the_right_way_and_stays_in_the_lungs(phantom, pattern, seed):
    canvas = healthy_canvas(phantom, seed)
    before = canvas.hu.copy()
    diseases.paint(canvas, pattern, diseases.usual_region(canvas, pattern, canvas.lungs))
    change = canvas.hu - before
    assert change[canvas.painted == pattern.value].mean() * (-1 if pattern is EMPHYSEMA else 1) > 3
    assert not canvas.painted[~canvas.lungs].any()
    assert np.abs(change[~ndimage.maximum_filter(canvas.lungs, (1, 13, 13))]).max() < 1


def test_fibrosis_prefers_the_pleura(phantom):
    depths = []
    for seed in range(8):
        canvas = healthy_canvas(phantom, seed)
        depths.append(canvas.depth_mm[diseases.usual_region(canvas, FIBROSIS, canvas.lungs)].mean())
    assert np.mean(depths) < 0.7 * canvas.depth_mm[canvas.lungs].mean()


@pytest.mark.parametrize("edit", harmless.IN_LUNG_EDITS)
def test_harmless_edits_change_the_image_and_no_label(phantom, edit):
    canvas = healthy_canvas(phantom, 0)
    edit(canvas)
    assert np.abs(canvas.hu - phantom.scan.voxels[66:68]).max() > 10
    assert not canvas.painted.any()


def test_an_effusion_leaves_the_lungs(phantom):
    canvas = healthy_canvas(phantom, 0)
    fluid = harmless.effusion(canvas, phantom.lungs[66:68] == 1)
    assert abs(np.median(canvas.hu[fluid])) < 60
    assert not canvas.lungs[fluid].any() and not canvas.depth_mm[fluid].any()


def test_some_fibrosis_has_honeycombing_and_nothing_else_does(phantom):
    with_cysts = 0
    for seed in range(10):
        canvas = healthy_canvas(phantom, seed)
        diseases.paint(canvas, FIBROSIS, diseases.usual_region(canvas, FIBROSIS, canvas.lungs))
        assert (canvas.painted[canvas.honeycombing] == FIBROSIS.value).all()
        with_cysts += canvas.honeycombing.any()
    assert 0 < with_cysts < 10


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("lesion", [lesions.bulla, lesions.mass, lesions.collapse])
def test_a_lesion_is_air_or_tissue_and_stays_lung(phantom, lesion, seed):
    canvas, side = healthy_canvas(phantom, seed), phantom.lungs[66:68] == 1
    lesion(canvas, side)
    assert side[canvas.painted > 0].all() and canvas.lungs[side].all()
    assert np.median(canvas.hu[canvas.painted > 0]) == pytest.approx(-1000 if lesion is lesions.bulla else 40, abs=60)


@pytest.mark.parametrize("seed", range(4))
def test_holes_are_destroyed_lung_and_a_deep_breath_is_not(phantom, seed):
    canvas = healthy_canvas(phantom, seed)
    harmless.deep_breath(canvas)
    assert destroyed_lung(canvas.hu, canvas.lungs, canvas.spacing)[canvas.lungs].mean() < 0.02
    lesions.bulla(canvas, canvas.lungs)
    assert destroyed_lung(canvas.hu, canvas.lungs, canvas.spacing)[canvas.painted > 0].mean() > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_mild_emphysema_is_a_few_holes_in_unchanged_lung(phantom, seed):
    canvas = healthy_canvas(phantom, seed)
    before = canvas.hu.copy()
    emphysema.paint_mild_emphysema(canvas, canvas.lungs)
    change, holes = canvas.hu - before, canvas.painted == EMPHYSEMA.value
    assert 0 < holes[canvas.lungs].mean() < 0.1
    assert change[holes].mean() < -40
    assert np.median(np.abs(change[canvas.lungs])) < 1


def test_a_lesion_is_as_crisp_as_its_scan(phantom):
    dot, peaks = np.zeros((2, *phantom.lungs.shape[1:]), np.float32), []
    dot[:, 100, 100] = 1
    for blur_pixels in (0, 1.5):
        canvas = healthy_canvas(phantom, 0)
        hu = ndimage.gaussian_filter(canvas.hu, (0, blur_pixels, blur_pixels))
        peaks.append(Canvas(hu, canvas.lungs, canvas.spacing, 2.0, np.random.default_rng(0)).scanned(dot).max())
    assert peaks[0] > 1.2 * peaks[1]


def test_micronodules_have_their_true_size():
    pieces, _ = ndimage.label(textures.tile(textures.random_nodules, 0) > 0.5)
    diameters = (np.bincount(pieces.ravel())[1:] * 6 / np.pi) ** (1 / 3) * textures.VOXEL_MM
    assert 1 < np.median(diameters) < 3


@pytest.mark.parametrize("seed", range(6))
def test_shapes_and_fields_are_true_at_any_spacing(seed):
    rng = np.random.default_rng(seed)
    spacing = rng.uniform(0.5, 1.5, 3)
    tube, ends = np.zeros((60 / spacing).astype(int), np.float32), rng.uniform(15, 45, (2, 3))
    draw_tube(tube, spacing, ends, 4, spacing[0])
    capsule = np.pi * 16 * (np.linalg.norm(ends[1] - ends[0]) + 16 / 3)
    assert tube.sum() * spacing.prod() == pytest.approx(capsule, rel=0.04)
    assert smooth_noise(tube.shape, spacing, 4, rng).std() == pytest.approx(1, abs=0.1)


def test_the_phantom_holds_every_pattern_and_texture(phantom):
    assert set(np.unique(phantom.patterns)) == {0, *(pattern.value for pattern in PATTERNS)}
    assert [nodule.texture for nodule in phantom.nodules] == ["non-solid", "part-solid", "solid"]
    centres = [
        phantom.scan.voxels[tuple(np.rint(phantom.scan.to_index(n.point)[::-1]).astype(int))] for n in phantom.nodules
    ]
    assert -750 < centres[0] < -450 and min(centres[1:]) > -150
