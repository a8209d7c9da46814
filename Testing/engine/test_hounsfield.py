import numpy as np
import pytest
from scipy import ndimage

from lungtexture.errors import LungTextureError
from lungtexture.scan.hounsfield import check_volume, checked_scan
from lungtexture.scan.reading import read_scan


@pytest.fixture(scope="module")
def real(lidc_series):
    return read_scan(lidc_series)


@pytest.fixture(params=["phantom", "real"])
def scan(request):
    found = request.getfixturevalue(request.param)
    whole = getattr(found, "scan", found)
    return type(whole)(whole.voxels[10:-10:10], whole.affine)


def corners(voxels):
    rows, columns = np.indices(voxels.shape[1:]) / np.reshape(voxels.shape[1:], (2, 1, 1))
    return np.hypot(rows - 0.5, columns - 0.5) > 0.5


NOT_CT = {
    "offset": (lambda hu: (hu + 1024).astype(np.uint16), "plus 1024"),
    "offset with padding": (lambda hu: np.where(corners(hu), -2000, hu + 1024), "plus 1024"),
    "intercept applied twice": (lambda hu: hu - 1024, "minus 1024"),
    "8 bits": (lambda hu: np.interp(hu, (-1350, 150), (0, 255)).astype(np.uint8), "8-bit"),
    "0 to 1": (lambda hu: np.interp(hu, (-1000, 400), (0, 1)), "normalised"),
    "z-scores": (lambda hu: (hu - hu.mean()) / hu.std(), "normalised"),
    "stretched to 16 bits": (lambda hu: np.interp(hu, (-1024, 1500), (-32768, 32767)).astype(np.int16), "rescaled"),
    "soft-tissue window": (lambda hu: hu.clip(-160, 240), "windowed"),
    "clipped": (lambda hu: hu.clip(-500, 800), "clipped at -500"),
    "clipped below lung": (lambda hu: hu.clip(-900), "clipped at -900"),
    "stretched": (lambda hu: np.interp(hu, (-1024, 3071), (-1024, 1024)), "rescaled"),
    "MR": (lambda hu: ((hu + 1024) * 0.4).astype(np.uint16), "MR"),
    "PET": (lambda hu: ndimage.gaussian_filter((hu + 1024.0) ** 2 / 200, (0, 3, 3)), "PET"),
    "label map": (lambda hu: np.digitize(hu, (-900, -500, 200)).astype(np.uint8), "label map"),
    "mask of 255": (lambda hu: (hu < -500) * np.uint8(255), "label map"),
    "colour": (lambda hu: np.stack([hu] * 3, -1), "colour"),
    "blank": (lambda hu: np.full_like(hu, -1000), "blank"),
    "all NaN": (lambda hu: np.full(hu.shape, np.nan), "blank"),
}


@pytest.mark.parametrize("kind", NOT_CT)
def test_values_that_are_not_hounsfield_units_are_refused_by_name(scan, kind):
    change, cause = NOT_CT[kind]
    with pytest.raises(LungTextureError, match=cause):
        check_volume(change(scan.voxels), scan.affine)


@pytest.mark.parametrize("padding", [-1500, -2000, -3024, -32768, np.nan])
def test_padding_becomes_air(scan, padding):
    padded = np.where(corners(scan.voxels), padding, scan.voxels)
    cleaned = checked_scan(padded, scan.affine).voxels
    assert cleaned.dtype == np.int16
    assert np.array_equal(cleaned, np.where(corners(padded), -1024, scan.voxels))


@pytest.mark.parametrize("padding", [0, -2000])
def test_a_frame_around_the_image_becomes_air(scan, padding):
    frame = ((0, 0), (90, 70), (0, 30))
    framed = np.pad(scan.voxels, frame, constant_values=padding)
    assert np.array_equal(checked_scan(framed, scan.affine).voxels, np.pad(scan.voxels, frame, constant_values=-1024))
    assert framed[0, 0, 0] == padding


def test_metal_and_noise_below_air_are_accepted(scan):
    voxels = scan.voxels + np.random.default_rng(0).normal(0, 120, scan.voxels.shape)
    voxels[:, 100:130, 100:130] = 31000
    cleaned = checked_scan(voxels, scan.affine).voxels
    assert (cleaned.min(), cleaned.max()) == (-1024, 3071)


def test_every_single_axial_slice_is_accepted(scan):
    for plane in scan.voxels:
        assert checked_scan(plane[None], scan.affine).voxels.shape == (1, *plane.shape)


def test_a_single_frontal_image_is_a_scout(phantom):
    with pytest.raises(LungTextureError, match="scout"):
        check_volume(phantom.scan.voxels[:, 120:121], phantom.scan.affine)


@pytest.mark.parametrize("scale", [0.001, 1000, np.nan])
def test_spacing_in_another_unit_is_refused(phantom, scale):
    with pytest.raises(LungTextureError, match="millimetres"):
        check_volume(phantom.scan.voxels, phantom.scan.affine * [scale, scale, scale, 1])


def test_pixels_too_large_for_a_person_are_refused(phantom):
    with pytest.raises(LungTextureError, match="millimetres"):
        check_volume(phantom.scan.voxels[:, ::8, ::8], np.diag([23, 23, 2.5, 1]))


@pytest.mark.parametrize("signs", [(1, 1, 1, 1), (-1, -1, 1, 1)])
def test_an_array_saved_without_its_geometry_is_refused(phantom, signs):
    square = phantom.scan.voxels[::20, :, 40:296]
    check_volume(square, phantom.scan.affine * [1, 1, 0.5, 1])
    with pytest.raises(LungTextureError, match="without its geometry"):
        check_volume(square, np.diag(signs))
