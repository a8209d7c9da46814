"""However a scan is stored, the models give the same answer in world coordinates."""

import numpy as np
import pytest
import SimpleITK as sitk
from ct_files import reoriented, strided
from scipy.spatial.transform import Rotation

from lungtexture.scan.hounsfield import checked_scan
from lungtexture.scan.reading import read_scan
from lungtexture.scan.scan import Scan

NODULE = (56.4, 86.4, -115.8)


def resampled(scan, axes, size):
    """On a grid with the given steps along i, j and k, around the same middle."""
    affine = np.eye(4)
    affine[:3, :3] = axes
    affine[:3, 3] = scan.to_world((np.array(scan.voxels.shape[::-1]) - 1) / 2) - axes @ (np.array(size) - 1) / 2
    to_index = np.linalg.inv(scan.affine) @ affine
    transform = sitk.AffineTransform(to_index[:3, :3].ravel().tolist(), to_index[:3, 3].tolist())
    grid = sitk.Image(size, sitk.sitkInt16)
    image = sitk.Resample(sitk.GetImageFromArray(scan.voxels), grid, transform, sitk.sitkLinear, -2000)
    return Scan(sitk.GetArrayFromImage(image), affine)


def middle_of(mask, grid):
    profiles = (np.count_nonzero(mask, axis=others) for others in ((0, 1), (0, 2), (1, 2)))
    return grid.to_world([np.average(np.arange(len(profile)), weights=profile) for profile in profiles])


def turned(axes, degrees):
    return Rotation.from_euler(axes, degrees, degrees=True).as_matrix()


def tilted(degrees):
    return np.column_stack([turned("x", degrees)[:, :2] * 1.45, (0, 0, 5)])


def framed(scan):
    affine = scan.affine.copy()
    affine[:3, 3] = scan.to_world((-100, 0, 0))
    return Scan(np.pad(scan.voxels, ((0, 0), (0, 0), (100, 60))), affine)


def with_metal(scan):
    voxels = scan.voxels.copy()
    voxels[:, 380:392, 250:262] = 20000
    return Scan(voxels, scan.affine)


def head_to_pelvis(scan):
    affine = scan.affine.copy()
    affine[:3, 3] = scan.to_world((0, 0, -40))
    return Scan(np.pad(scan.voxels, ((40, 25), (0, 0), (0, 0)), "edge"), affine)


FORMS = {
    "head to pelvis": lambda scan: head_to_pelvis(strided(scan, (2, 1, 1))),
    "sagittal, flipped": lambda scan: reoriented(scan, (2, 0, 1), (-1, -1, 1)),
    "oblique": lambda scan: resampled(scan, turned("zx", (25, 14)) * (1.45, 1.45, 4.5), (250, 220, 80)),
    "gantry tilt of 8 degrees": lambda scan: resampled(scan, tilted(8), (250, 250, 70)),
    "gantry tilt of 22 degrees": lambda scan: resampled(scan, tilted(22), (232, 264, 100)),
    "768 matrix, 10 mm": lambda scan: resampled(scan, np.diag([0.469, 0.469, 10]), (768, 768, 33)),
    "1024 matrix, 15 mm": lambda scan: resampled(scan, np.diag([0.352, 0.352, 15]), (1024, 1024, 23)),
    "a frame of zeros": lambda scan: framed(strided(scan, (3, 1, 1))),
    "metal": lambda scan: with_metal(strided(scan, (3, 1, 1))),
}


WITH_NODULE = ("sagittal, flipped", "oblique", "gantry tilt of 22 degrees")
SIDES = {"right": 1, "left": 2}


@pytest.fixture(scope="module")
def original(lidc_series, engine):
    scan = strided(read_scan(lidc_series), (2, 1, 1))
    return scan, engine.analyze(scan)


@pytest.fixture(scope="module")
def places(original, engine):
    """The middle of each lung, and the nodule."""
    scan, result = original
    middles = {side: middle_of(result.lungs == value, scan) for side, value in SIDES.items()}
    return middles, engine.read_nodule(scan, NODULE).findings


@pytest.mark.parametrize("form", FORMS)
def test_lungs_shares_and_nodule_stay_the_same(original, places, engine, form):
    (scan, expected), (middles, nodule) = original, places
    stored = FORMS[form](scan)
    checked = checked_scan(stored.voxels, stored.affine)
    result = engine.analyze(checked)
    assert result.lungs.shape == stored.voxels.shape
    for side, value in SIDES.items():
        assert np.linalg.norm(middle_of(result.lungs == value, stored) - middles[side]) < 3
        assert result.figures.regions[side].lung_ml == pytest.approx(expected.figures.regions[side].lung_ml, rel=0.03)
    assert result.figures.regions["whole"].percent == pytest.approx(expected.figures.regions["whole"].percent, abs=2)
    if form in WITH_NODULE:
        found = engine.read_nodule(checked, NODULE).findings
        assert found.texture == nodule.texture == "solid"
        assert np.linalg.norm(np.subtract(found.centre, nodule.centre)) < 3
        assert found.diameter_mm == pytest.approx(nodule.diameter_mm, rel=0.15)


def test_slices_of_half_a_millimetre(phantom, engine):
    slab = Scan(phantom.scan.voxels[70:80], phantom.scan.affine)
    thin = Scan(np.repeat(slab.voxels, 4, axis=0), slab.affine * [1, 1, 0.25, 1])
    expected, found = (engine.analyze(scan).figures.regions["whole"] for scan in (slab, thin))
    assert found.lung_ml == pytest.approx(expected.lung_ml, rel=0.02)
    assert found.percent == pytest.approx(expected.percent, abs=2)


def test_lungs_that_are_cut_off_are_marked_partial(original, engine):
    scan, whole = original
    assert not whole.figures.partial
    assert engine.analyze(Scan(scan.voxels[30:40], scan.affine)).figures.partial
