from dataclasses import replace

import numpy as np
import pytest
from made_up_nodules import nodule
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lungtexture.nodules.calcium import is_calcified
from lungtexture.nodules.cavity import find_hollow
from lungtexture.nodules.cube import neighbourhood
from lungtexture.nodules.identity import same_nodule
from lungtexture.nodules.measure import lies_in_gaps, measure
from lungtexture.nodules.noise import ordinary_sigma_mm, quieting_sigma_mm, smoothed
from lungtexture.nodules.parts import possible_textures, with_core
from lungtexture.nodules.planes import middle_planes
from lungtexture.nodules.result import CORE, OUTLINE
from lungtexture.nodules.sections import axial_axes
from lungtexture.scan.crops import voxel_points
from lungtexture.scan.scan import Scan, ScanInfo


def grid(matrix, shape=(48, 64, 64)):
    """An empty scan centred on the origin."""
    affine = np.eye(4)
    affine[:3] = np.c_[matrix, -matrix @ (np.array(shape[::-1]) - 1) / 2]
    return Scan(np.zeros(shape, np.int16), affine)


def ball(scan, radius, centre=(0, 0, 0)):
    return np.linalg.norm(voxel_points(scan) - centre, axis=-1) < radius


@pytest.mark.parametrize("seed", range(12))
def test_an_ellipsoid_measures_true_in_any_axis_order(seed):
    rng = np.random.default_rng(seed)
    matrix = (np.diag([0.7, 0.7, 1.0]) * rng.choice([-1, 1], 3))[:, rng.permutation(3)]
    scan = grid(matrix, (56, 56, 56))
    height, short = np.sort(rng.uniform(3, 8, 2))
    radii = np.array([short * rng.uniform(1.2, 2), short, height])
    turned = (voxel_points(scan) - rng.uniform(-1, 1, 3)) @ Rotation.from_euler("z", rng.uniform(0, 3)).as_matrix()
    sizes = measure(scan.voxels, replace(scan, voxels=(np.linalg.norm(turned / radii, axis=-1) < 1).astype(np.uint8)))
    assert (sizes.long_axis_mm, sizes.short_axis_mm) == pytest.approx(2 * radii[:2], abs=0.7)
    assert sizes.volume_mm3 == pytest.approx(4 / 3 * np.pi * radii.prod(), rel=0.06)


@pytest.mark.parametrize("seed", range(4))
def test_a_ball_measures_true_on_an_oblique_grid(seed):
    scan = grid(Rotation.random(rng=seed).as_matrix() @ np.diag([0.7, 0.7, 1.0]))
    axes = axial_axes(replace(scan, voxels=ball(scan, 7)))
    assert (axes.long_mm, axes.short_mm) == pytest.approx((14, 14), abs=1)
    speck = np.zeros((1, 1, 1), bool) if seed else np.ones((1, 1, 1), bool)
    assert axial_axes(Scan(speck, scan.affine)).long_mm < 1.1


def test_the_solid_part_is_the_largest_core():
    scan = grid(np.diag([0.7, 0.7, 1.0]))
    voxels = np.where(ball(scan, 3, (-5, 0, 0)) | ball(scan, 1.5, (6, 0, 0)), CORE, ball(scan, 10) * OUTLINE)
    sizes = measure(scan.voxels, replace(scan, voxels=voxels))
    assert (sizes.diameter_mm, sizes.solid_diameter_mm) == pytest.approx((20, 6), abs=0.6)


@pytest.mark.parametrize(("centre_hu", "noise_hu", "calcified"), [(900, 20, True), (60, 20, False), (60, 90, False)])
def test_calcium_is_flagged_and_noise_is_not(centre_hu, noise_hu, calcified):
    scan = grid(np.diag([0.7, 0.7, 1.0]))
    hu = np.where(ball(scan, 2), centre_hu, np.where(ball(scan, 6), 40, -850))
    hu = hu + np.random.default_rng(0).normal(0, noise_hu, hu.shape)
    assert is_calcified(replace(scan, voxels=hu), replace(scan, voxels=ball(scan, 6))) == calcified


def test_specks_of_calcium_do_not_make_a_mass_calcified():
    scan = grid(np.diag([1.2, 1.2, 1.5]))
    specks = ball(scan, 3, (8, 0, 0)) | ball(scan, 3, (-9, 5, 3))
    hu = np.where(specks, 1500, np.where(ball(scan, 30), 40, -850))
    assert not is_calcified(replace(scan, voxels=hu), replace(scan, voxels=ball(scan, 30)))


@pytest.mark.parametrize(("radii", "plane"), [((5, 3, 11), "coronal"), ((3, 5, 11), "sagittal"), ((9, 5, 4), "axial")])
def test_a_nodule_is_measured_in_the_plane_where_it_is_largest(radii, plane):
    scan = grid(np.diag([0.7, 0.7, 1.0]))
    sizes = measure(scan.voxels, replace(scan, voxels=np.linalg.norm(voxel_points(scan) / radii, axis=-1) < 1))
    assert sizes.plane == plane
    assert sizes.diameter_mm == pytest.approx(sum(sorted(radii)[1:]), abs=1)


@pytest.mark.parametrize("seed", range(8))
def test_thick_slices_do_not_make_a_ball_taller(seed):
    rng = np.random.default_rng(seed)
    step, radius = rng.choice([2.5, 3.0, 5.0]), rng.uniform(2.5, 8)
    scan = grid(np.diag([0.7, 0.7, step]), (12, 40, 40))
    points = voxel_points(scan) - (0, 0, rng.uniform(0, step))
    points[..., 2] = np.maximum(np.abs(points[..., 2]) - step / 4, 0)  # A slice shows what fills a quarter of it.
    sizes = measure(scan.voxels, replace(scan, voxels=np.linalg.norm(points, axis=-1) < radius))
    assert sizes.plane == "axial"


@pytest.mark.parametrize("radii", [(6, 2, 2), (2, 2, 6)])
def test_the_solid_part_is_measured_by_its_longest_diameter(radii):
    scan = grid(np.diag([0.7, 0.7, 0.7]))
    voxels = np.where(np.linalg.norm(voxel_points(scan) / radii, axis=-1) < 1, CORE, ball(scan, 10) * OUTLINE)
    assert measure(scan.voxels, replace(scan, voxels=voxels)).solid_diameter_mm == pytest.approx(12, abs=1.2)


@pytest.mark.parametrize(("step", "thickness", "gapped"), [(10, 1.0, True), (5, 5.0, False), (2, 1.0, False)])
def test_gaps_that_could_hide_part_of_a_nodule_are_noticed(step, thickness, gapped):
    scan = grid(np.diag([0.7, 0.7, step]), (9, 32, 32))
    noise = np.random.default_rng(0).integers(-900, -800, scan.voxels.shape)
    assert lies_in_gaps(Scan(noise, scan.affine, ScanInfo(thickness)), replace(scan, voxels=ball(scan, 4))) == gapped


def drawn(*layers):
    """Balls of (radius, HU) around one middle, the largest first, as a scanner blurs them; and their outline."""
    scan = grid(np.diag([0.7, 0.7, 1.25]), (28, 48, 48))
    hu = np.full(scan.voxels.shape, -860.0)
    for radius, value in layers:
        hu[ball(scan, radius)] = value
    return ndimage.gaussian_filter(hu, (0.4, 0.7, 0.7)), replace(scan, voxels=ball(scan, layers[0][0] + 0.5))


@pytest.mark.parametrize(
    ("layers", "possible"),
    [
        ([(6, 30)], {"solid"}),
        ([(9, -600), (4, 30)], {"solid", "part-solid"}),
        ([(9, -600)], {"solid", "non-solid"}),
        ([(9, -600), (1.5, 30)], {"solid", "part-solid", "non-solid"}),
    ],
)
def test_part_solid_takes_a_core_and_haze_beyond_partial_volume(layers, possible):
    hu, outline = drawn(*layers)
    assert possible_textures(hu, with_core(hu, outline, hu > -300), hu > -300) == possible


@pytest.mark.parametrize("wall", [1.5, 3, 6])
def test_a_cavity_and_its_wall_are_measured(wall):
    hollow = find_hollow(*drawn((6 + wall, 30), (6, -980)))
    assert hollow.cavity.air_mm == pytest.approx(12, abs=1.2)
    assert hollow.cavity.wall_mm == pytest.approx(wall, abs=0.7)


@pytest.mark.parametrize("layers", [[(10, 30)], [(10, -600)], [(10, 30), (1.2, -980)], [(10, -500), (5, -700)]])
def test_a_bronchus_or_fainter_haze_is_no_cavity(layers):
    assert find_hollow(*drawn(*layers)) is None


@pytest.mark.parametrize(("core_radius", "longest_mm"), [(0, 0), (4, 12.5)])
def test_the_pleura_within_an_outline_is_no_core_but_a_core_may_lie_against_it(core_radius, longest_mm):
    """The outline takes in 22 mm of pleura. A core keeps 2 mm of that on either side."""
    scan = grid(np.diag([0.7, 0.7, 1.0]))
    across = voxel_points(scan)[..., 0]
    outline = ball(scan, 12) & (across < 5.5)
    solid = (across > 4) | ball(scan, core_radius)
    hu = np.where(solid, 30, np.where(outline, -600, -850))
    mask = with_core(hu, replace(scan, voxels=outline), solid)
    assert 2 * core_radius <= measure(hu, mask).solid_diameter_mm <= longest_mm
    assert possible_textures(hu, mask, solid) == {"solid", "part-solid" if core_radius else "non-solid"}


def test_a_vessel_through_ground_glass_is_no_clear_core():
    scan = grid(np.diag([0.7, 0.7, 1.0]))
    vessel = np.linalg.norm(voxel_points(scan)[..., 1:], axis=-1) < 1.3
    hu = np.where(vessel, 30, np.where(ball(scan, 10), -600, -850))
    assert "non-solid" in possible_textures(hu, with_core(hu, replace(scan, voxels=ball(scan, 10)), vessel), vessel)


def test_only_a_noisy_scan_is_smoothed_and_only_within_its_slices():
    scan = grid(np.diag([0.7, 0.7, 1.0]), (3, 64, 64))
    white = np.random.default_rng(0).standard_normal(scan.voxels.shape)
    sigmas = [quieting_sigma_mm(replace(scan, voxels=level * white), (0, 0, 0)) for level in (15, 60, 150)]
    assert 0 == sigmas[0] < sigmas[1] < sigmas[2]
    white[0] = 0
    sideways = Scan(white.transpose(1, 2, 0), scan.affine[:, [2, 0, 1, 3]])
    assert not smoothed(sideways, 1.0).voxels[..., 0].any()


@pytest.mark.parametrize(
    ("at", "gapped", "same"),
    [((0.4, 0.3, 3), False, True), ((0, 0, 6), False, False), ((3, 0, 0), False, False), ((0, 0, 3), True, False)],
)
def test_one_nodules_centres_may_lie_a_slice_apart(at, gapped, same):
    one, other = (replace(nodule("solid", 5, at=each, gapped=gapped), thickness_mm=3) for each in ((0, 0, 0), at))
    assert same_nodule(one, other) == same_nodule(other, one) == same


def test_a_neighbourhood_is_small_and_stays_in_place():
    scan = grid(np.diag([-2.0, 2.0, 3.0]), (100, 200, 200))
    scan.voxels[20, 150, 30] = 7
    point = scan.to_world((30, 150, 20))
    near = neighbourhood(scan, point)
    assert near.voxels.size < scan.voxels.size / 20
    assert near.to_world(np.argwhere(near.voxels)[0, ::-1]) == pytest.approx(point)


def test_the_planes_lie_as_radiologists_view_them():
    scan = grid(np.diag([-0.7, 0.7, -1.0]))
    left, back, up = (ball(scan, 3, centre) for centre in np.eye(3) * 14)
    planes = middle_planes(replace(scan, voxels=np.where(left | back | up, 400, -1000)), (0, 0, 0))
    middle, far, near = 128, 208, 48
    assert planes["axial"][middle, far, 0] == planes["axial"][far, middle, 0] == 255
    assert planes["coronal"][middle, far, 0] == planes["coronal"][near, middle, 0] == 255
    assert planes["sagittal"][middle, far, 0] == planes["sagittal"][near, middle, 0] == 255
    assert planes["axial"][middle, near, 0] == planes["coronal"][far, middle, 0] == 0


def test_a_sharp_kernel_is_smoothed_even_without_noise():
    hu, outline = drawn((6, 30))
    soft = ndimage.gaussian_filter(hu, (0, 0.8, 0.8))
    sharp = hu + 2.5 * (hu - ndimage.gaussian_filter(hu, (0, 1, 1)))
    sigmas = [ordinary_sigma_mm(replace(outline, voxels=voxels), (0, 0, 0)) for voxels in (soft, sharp)]
    assert sigmas[0] == 0
    assert sigmas[1] > 0.3
