from dataclasses import astuple, replace

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lungtexture.engine import Engine
from lungtexture.errors import LungTextureError
from lungtexture.models.manifest import bundled_model
from lungtexture.models.runtime import Model, choose_device, load_model
from lungtexture.nodules.analysis import read_nodule
from lungtexture.nodules.cube import neighbourhood
from lungtexture.nodules.looks import _resample
from lungtexture.nodules.measure import remeasure
from lungtexture.nodules.result import CORE, Overrides
from lungtexture.scan.crops import crop_around, voxel_points
from lungtexture.scan.geometry import on_grid
from lungtexture.scan.reading import read_scan
from lungtexture.scan.scan import Scan
from lungtexture.training.patterns.other_scanners import OTHER_SCANNERS

LIDC_NODULE = (56.4, 86.4, -115.8)
LIDC_LUNG = np.array([-75.0, 25.0, -175.0])


@pytest.fixture(scope="module")
def lidc(lidc_series):
    return read_scan(lidc_series)


def with_balls(scan, *balls):
    """The scan around the first ball, with each (centre, diameter, HU) painted in."""
    near = neighbourhood(scan, balls[0][0])
    voxels, points = near.voxels.astype(float), voxel_points(near)
    for centre, diameter, hu in balls:
        share = ndimage.gaussian_filter(
            1.0 * (np.linalg.norm(points - centre, axis=-1) < diameter / 2), (0.3, 0.7, 0.7)
        )
        voxels += share * (hu + np.random.default_rng(0).normal(0, 12, voxels.shape) - voxels)
    return replace(near, voxels=voxels.astype(np.int16))


def test_the_phantoms_nodules_get_their_textures_and_sizes_from_any_click_inside(engine, phantom):
    rng = np.random.default_rng(0)
    for nodule in phantom.nodules:
        for offset in [np.zeros(3), *rng.uniform(-0.25, 0.25, (2, 3)) * nodule.diameter_mm]:
            result = engine.read_nodule(phantom.scan, nodule.point + offset)
            findings = result.findings
            assert findings.texture == nodule.texture
            assert findings.diameter_mm == pytest.approx(nodule.diameter_mm, abs=2)
            assert findings.centre == pytest.approx(nodule.point, abs=2.5)
            assert sum(findings.probabilities) == pytest.approx(1)
            assert (result.mask.voxels == CORE).any() == (nodule.texture == "part-solid")
            assert not (findings.calcified or findings.cut_off or findings.forced)


def test_16_bits_keep_the_answers(engine, phantom):
    exact = load_model(bundled_model("nodules"), "nodules", choose_device("cpu").in_32_bits())
    for nodule in phantom.nodules:
        expected = read_nodule(phantom.scan, nodule.point, exact).findings
        found = engine.read_nodule(phantom.scan, nodule.point).findings
        assert found.probabilities == pytest.approx(expected.probabilities, abs=0.02)
        assert found.diameter_mm == pytest.approx(expected.diameter_mm, abs=0.4)


@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.parametrize("seed", range(4))
def test_parallel_grids_are_resampled_as_oblique_ones_are(seed, padding):
    rng = np.random.default_rng(seed)
    values = torch.rand(2, 5, 9, 12, generator=torch.Generator().manual_seed(seed))
    parallel = np.diag([*rng.uniform(0.4, 2, 3) * rng.choice([-1, 1], 3), 1])
    parallel[:3, 3] = rng.uniform(1, 4, 3)
    oblique = parallel + 1e-6 * np.eye(4, k=1)
    one, other = (_resample(values, np.eye(4), grid, (7, 8, 10), padding) for grid in (parallel, oblique))
    assert one.any()
    assert torch.allclose(one, other, atol=1e-4)


def test_the_papers_network_is_bundled_as_a_choice(phantom):
    paper = Engine("cpu", nodule_model="paper")
    for nodule in (phantom.nodules[0], phantom.nodules[2]):
        findings = paper.read_nodule(phantom.scan, nodule.point).findings
        assert (findings.texture, findings.model.name) == (nodule.texture, "nodule-paper")


def test_the_phantoms_solid_part_is_measured(engine, phantom):
    nodule = next(nodule for nodule in phantom.nodules if nodule.texture == "part-solid")
    assert engine.read_nodule(phantom.scan, nodule.point).findings.solid_diameter_mm == pytest.approx(7.6, abs=1.2)


def biased(*logits):
    """The shipped outliner under a texture head that always answers the same."""
    model = load_model(bundled_model("nodules"), "nodules", choose_device("cpu"))
    manifest = replace(model.manifest, outputs=model.manifest.outputs[:3])
    return Model(lambda cube: (*model(cube)[:2], torch.tensor([logits])), manifest, model.device, model.dtype)


def test_a_nodule_with_a_clear_solid_part_is_never_non_solid_and_keeps_its_probabilities(phantom):
    doubter = biased(5.0, 1.0, 0.0)
    pure, cored = (read_nodule(phantom.scan, nodule.point, doubter).findings for nodule in phantom.nodules[:2])
    assert (pure.texture, pure.close_call) == ("non-solid", False)
    assert (cored.texture, cored.runner_up) == ("part-solid", "non-solid")
    assert cored.probabilities == pure.probabilities
    assert cored.spiculation_probability is None


def test_a_click_on_the_rim_that_the_model_turns_down_is_tried_further_in(phantom):
    model = load_model(bundled_model("nodules"), "nodules", choose_device("cpu"))

    def sure_only_within_tissue(cube):
        maps, presence, outputs = model(cube)
        within = cube[0, 0, 29:36, 29:36, 29:36].mean() > 0.6
        return maps, presence if within else torch.tensor([-9.0]), outputs

    timid = Model(sure_only_within_tissue, model.manifest, model.device, model.dtype)
    nodule = phantom.nodules[2]
    rim, beside = (read_nodule(phantom.scan, np.add(nodule.point, (mm, 0, 0)), timid).findings for mm in (6, 11))
    assert rim.centre == pytest.approx(nodule.point, abs=2)
    assert (rim.texture, beside.texture) == ("solid", "none")


def test_a_nodule_without_ground_glass_is_never_part_solid(phantom):
    findings = read_nodule(phantom.scan, phantom.nodules[2].point, biased(0.0, 5.0, 1.0)).findings
    assert (findings.texture, findings.runner_up) == ("solid", "part-solid")


@pytest.mark.parametrize("point", [(0, 0, 900), (np.nan, 0, 0)])
def test_a_click_outside_the_volume_is_refused(engine, phantom, point):
    with pytest.raises(LungTextureError, match="outside the volume"):
        engine.read_nodule(phantom.scan, point)


def test_a_class_can_be_forced_where_there_is_no_nodule(engine, phantom):
    corner = phantom.scan.to_world((2, 2, 2))
    result = engine.read_nodule(phantom.scan, corner)
    assert (result.findings.texture, result.findings.sizes, result.mask) == ("none", None, None)
    assert result.with_overrides(Overrides(texture="solid")).findings.is_nodule
    forced = engine.read_nodule(phantom.scan, corner, force=True).findings
    assert forced.is_nodule
    assert forced.forced


def test_the_neighbourhood_and_any_axis_order_give_the_whole_scans_answer(engine, phantom):
    point = np.add(phantom.nodules[1].point, 0.3)
    expected = engine.read_nodule(phantom.scan, point).findings
    near = neighbourhood(phantom.scan, point)
    affine = near.affine[:, [2, 0, 1, 3]] * (-1, 1, 1, 1)
    affine[:3, 3] = near.to_world((0, 0, len(near.voxels) - 1))
    for scan in (near, Scan(near.voxels[::-1].transpose(1, 2, 0), affine)):
        found = engine.read_nodule(scan, point).findings
        assert found.probabilities == pytest.approx(expected.probabilities, abs=0.01)
        *figures, plane = astuple(found.sizes)
        assert (figures, plane) == (pytest.approx(astuple(expected.sizes)[:-1], rel=0.01), expected.sizes.plane)


def test_an_oblique_scan_gives_the_same_class_and_size(engine, phantom):
    nodule = phantom.nodules[2]
    turn = Rotation.from_euler("xz", (35, 20), degrees=True).as_matrix() * 0.9
    affine = np.eye(4)
    affine[:3] = np.c_[turn, nodule.point - turn @ np.full(3, 40)]
    oblique = Scan(on_grid(phantom.scan, affine, (80, 80, 80), order=1, fill=-1000), affine)
    findings = engine.read_nodule(oblique, nodule.point).findings
    assert findings.texture == nodule.texture
    upright = engine.read_nodule(phantom.scan, nodule.point).findings
    assert findings.diameter_mm == pytest.approx(upright.diameter_mm, abs=1.5)


def test_a_nodule_at_the_end_of_the_scan_is_flagged(engine, phantom):
    nodule = phantom.nodules[2]
    findings = engine.read_nodule(crop_around(phantom.scan, nodule.point, (50, 50, 0)), nodule.point).findings
    assert findings.texture == nodule.texture
    assert findings.cut_off


def test_an_edited_mask_gives_new_sizes_and_keeps_the_class(engine, phantom):
    result = engine.read_nodule(phantom.scan, phantom.nodules[2].point)
    same = remeasure(phantom.scan, result, result.mask).findings
    assert (same.sizes.volume_mm3, same.sizes.mean_hu) == pytest.approx(
        (result.findings.sizes.volume_mm3, result.findings.sizes.mean_hu)
    )
    grown = ndimage.binary_dilation(result.mask.voxels, np.ones((1, 3, 3)), 2).astype(np.uint8)
    findings = remeasure(phantom.scan, result, replace(result.mask, voxels=grown)).findings
    assert findings.diameter_mm > same.diameter_mm + 3
    assert findings.sizes.mean_hu < same.sizes.mean_hu
    assert (findings.edited, findings.texture) == (True, "solid")
    assert remeasure(phantom.scan, result, replace(result.mask, voxels=0 * grown)).findings.diameter_mm is None


def test_the_real_nodule_is_solid(engine, lidc):
    findings = engine.read_nodule(lidc, LIDC_NODULE).findings
    assert findings.texture == "solid"
    assert 24 < findings.diameter_mm < 33
    assert not (findings.calcified or findings.cut_off or findings.gapped or findings.cavity)
    assert findings.spiculated


def test_real_lung_chest_wall_heart_and_air_are_no_nodule(engine, lidc):
    for point in (LIDC_LUNG, (-135, 20, -175), (20, -20, -200), (0, -160, -175)):
        assert engine.read_nodule(lidc, point).findings.texture == "none"


@pytest.mark.parametrize("air_mm", [12, 17])
def test_a_click_in_a_cavity_gives_the_whole_nodule_and_its_wall(engine, lidc, air_mm):
    scan = with_balls(lidc, (LIDC_LUNG, 22, 30), (LIDC_LUNG, air_mm, -950))
    findings = engine.read_nodule(scan, LIDC_LUNG).findings
    assert findings.texture == "solid"
    assert findings.probabilities[2] > 0.8
    assert findings.diameter_mm == pytest.approx(22, abs=2.5)
    assert findings.cavity.air_mm == pytest.approx(air_mm, abs=2)
    assert findings.cavity.wall_mm == pytest.approx((22 - air_mm) / 2, abs=1)


@pytest.mark.parametrize("scanner", ["sharp kernel", "noise of 90 HU"])
def test_another_scanner_gives_the_same_nodules(engine, phantom, scanner):
    for nodule in phantom.nodules:
        near = crop_around(phantom.scan, nodule.point, 32)
        clean, other = (engine.read_nodule(one, nodule.point).findings for one in (near, OTHER_SCANNERS[scanner](near)))
        assert (other.texture, other.calcified) == (nodule.texture, False)
        assert other.diameter_mm == pytest.approx(clean.diameter_mm, abs=1.5)


def test_a_nodule_on_spaced_slices_is_measured_in_its_slice_alone(engine, phantom):
    nodule = phantom.nodules[2]
    near = crop_around(phantom.scan, nodule.point, 40)
    spaced = Scan(near.voxels[::10], near.affine @ np.diag([1, 1, 10, 1]), near.info)
    findings = engine.read_nodule(spaced, nodule.point, force=True).findings
    assert (findings.gapped, findings.sizes.plane) == (True, "axial")
    assert findings.diameter_mm == pytest.approx(nodule.diameter_mm, abs=2)


def test_a_click_stays_on_its_nodule_beside_a_larger_one(engine, lidc):
    other = LIDC_LUNG + np.array([0, 15, 0])
    findings = engine.read_nodule(with_balls(lidc, (LIDC_LUNG, 7, 30), (other, 17, 30)), LIDC_LUNG).findings
    assert findings.centre == pytest.approx(LIDC_LUNG, abs=2)
    assert findings.diameter_mm == pytest.approx(7, abs=1.5)


def test_a_mass_larger_than_the_cube_is_measured_whole(engine, lidc):
    findings = engine.read_nodule(with_balls(lidc, (LIDC_LUNG, 56, 35)), LIDC_LUNG).findings
    assert findings.texture == "solid"
    assert findings.diameter_mm == pytest.approx(56, abs=5)
    assert not findings.cut_off


def test_calcium_above_the_cubes_window_is_flagged(engine, lidc):
    scan = with_balls(lidc, (LIDC_LUNG, 16, 30), (LIDC_LUNG, 6, 1000))
    assert engine.read_nodule(scan, LIDC_LUNG).findings.calcified


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
def test_the_gpu_gives_the_cpus_answers(engine, phantom):
    gpu = Engine("cuda")
    for nodule in phantom.nodules:
        expected, found = (each.read_nodule(phantom.scan, nodule.point).findings for each in (engine, gpu))
        assert found.probabilities == pytest.approx(expected.probabilities, abs=0.02)
        assert found.diameter_mm == pytest.approx(expected.diameter_mm, abs=0.3)
