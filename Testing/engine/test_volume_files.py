import gzip
import os
import re
import struct
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from ct_files import reoriented, strided, write_volume

from lungtexture.errors import LungTextureError
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.reading import read_scan
from lungtexture.scan.scan import Scan
from lungtexture.scan.volume_files import read_volume, write_nrrd
from lungtexture.scan.volume_headers import check_volume_file

FORMATS = [("nrrd", False), ("nrrd", True), ("nii", False), ("nii.gz", True), ("mha", False), ("mha", True)]


@pytest.fixture(scope="module")
def small(phantom):
    return strided(phantom.scan, (8, 4, 4))


def patch(path, offset, layout, *values):
    content = bytearray(path.read_bytes())
    struct.pack_into(layout, content, offset, *values)
    path.write_bytes(content)


@pytest.mark.parametrize("suffix", ["nrrd", "nhdr", "nii", "nii.gz", "mha", "mhd"])
@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_each_format_gives_the_same_anatomy(small, tmp_path, suffix, dtype):
    stored = reoriented(Scan(small.voxels.astype(dtype), small.affine), (1, 2, 0), (-1, 1, -1))
    read = axial_view(read_scan(write_volume(stored, tmp_path / "Größe 肺" / f"é ct.{suffix}"))).scan
    assert np.array_equal(read.voxels, small.voxels)
    assert np.allclose(read.affine, small.affine, atol=1e-3)


@pytest.mark.parametrize(("suffix", "compressed"), FORMATS)
def test_a_truncated_file_is_refused(small, tmp_path, suffix, compressed):
    path = write_volume(small, tmp_path / f"ct.{suffix}", compressed)
    content = path.read_bytes()
    for kept in (0, 40, len(content) // 2, len(content) - 100):
        path.write_bytes(content[:kept])
        with pytest.raises(LungTextureError, match="truncated"):
            read_scan(path)


def test_a_header_that_claims_too_much_is_refused_unread(tmp_path):
    path = tmp_path / "huge.nrrd"
    path.write_text("NRRD0004\ntype: short\ndimension: 3\nsizes: 9000 9000 9000\nendian: little\nencoding: raw\n\n")
    with pytest.raises(LungTextureError, match="limit is 2,000,000,000"):
        read_scan(path)


@pytest.mark.parametrize("suffix", ["nrrd", "nii.gz"])
def test_4d_and_colour_files_are_refused(small, tmp_path, suffix):
    path = tmp_path / f"ct.{suffix}"
    volume = sitk.GetImageFromArray(small.voxels)
    sitk.WriteImage(sitk.JoinSeries([volume] * 2), path)
    with pytest.raises(LungTextureError, match="4D"):
        read_scan(path)
    sitk.WriteImage(sitk.Compose([sitk.Cast(volume, sitk.sitkUInt8)] * 3), path)
    with pytest.raises(LungTextureError, match="colour"):
        read_scan(path)


def test_a_fourth_axis_of_one_volume_is_dropped(small, tmp_path):
    path = write_volume(small, tmp_path / "ct.nii")
    patch(path, 40, "<h", 4)
    assert np.array_equal(read_scan(path).voxels, small.voxels)


@pytest.mark.parametrize("qform_code", [0, 1])
def test_the_shear_of_a_tilted_gantry_survives_nifti(small, tmp_path, qform_code):
    path = write_volume(small, tmp_path / "tilted.nii")
    patch(path, 252, "<h", qform_code)
    patch(path, 304, "<f", 4.0)
    expected = small.affine.copy()
    expected[1, 2] = -4
    assert np.allclose(read_scan(path).affine, expected, atol=1e-3)


def test_a_file_without_orientation_is_refused(small, tmp_path):
    nifti, nrrd = write_volume(small, tmp_path / "ct.nii"), tmp_path / "ct.nrrd"
    patch(nifti, 252, "<hh", 0, 0)
    header = "NRRD0004\ntype: short\ndimension: 3\nsizes: {} {} {}\nendian: little\nencoding: raw\n\n"
    nrrd.write_bytes(header.format(*small.voxels.shape[::-1]).encode() + small.voxels.tobytes())
    for path in (nifti, nrrd):
        with pytest.raises(LungTextureError, match="right and left are unknown"):
            read_scan(path)


def test_a_folder_with_one_ct_among_raw_data_and_label_maps(small, tmp_path):
    write_volume(small, tmp_path / "both_lungs.nrrd")
    write_nrrd(Scan((small.voxels < -500).astype(np.uint8), small.affine), tmp_path / "lungs.nrrd")
    np.full(5000, 8, "<i2").tofile(tmp_path / "other.raw")
    assert np.array_equal(read_scan(tmp_path).voxels, small.voxels)


def test_a_missing_or_foreign_file_is_named(tmp_path):
    with pytest.raises(LungTextureError, match=r"nothing\.nrrd was not found"):
        read_scan(tmp_path / "nothing.nrrd")
    (tmp_path / "scan.zip").write_bytes(b"PK\x03\x04")
    with pytest.raises(LungTextureError, match="archive that has to be unpacked"):
        read_scan(tmp_path / "scan.zip")


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_written_nrrd_is_read_back_exactly(tmp_path, dtype):
    rng = np.random.default_rng(1)
    affine = np.vstack([np.eye(3, 4) + rng.uniform(-0.3, 0.3, (3, 4)), [0, 0, 0, 1]])
    scan = Scan(rng.integers(0, 7, (70, 5, 9)).astype(dtype)[::-1, :, ::2], affine)
    write_nrrd(scan, tmp_path / "map.nrrd")
    read = read_volume(tmp_path / "map.nrrd")
    assert read.voxels.dtype == dtype
    assert np.array_equal(read.voxels, scan.voxels)
    assert np.allclose(read.affine, affine)


@pytest.mark.parametrize("silently", [False, True])
def test_an_nrrd_that_the_disk_cuts_short_is_an_error_and_no_file(small, tmp_path, monkeypatch, silently):
    write = sitk.WriteImage

    def cut_short(image, name, **options):
        write(image, name, **options)
        os.truncate(name, os.path.getsize(name) // 2)
        if not silently:
            raise RuntimeError("no space")

    monkeypatch.setattr(sitk, "WriteImage", cut_short)
    with pytest.raises(OSError, match=r"ct\.nrrd could not be written in full"):
        write_nrrd(small, tmp_path / "ct.nrrd")
    assert list(tmp_path.iterdir()) == []


def refused_by_both(path, cause):
    for read in (read_scan, check_volume_file):
        with pytest.raises(LungTextureError, match=cause):
            read(path)


@pytest.mark.parametrize("dropped", [b"TransformMatrix|AnatomicalOrientation", b"ElementSpacing"])
def test_metaimage_without_its_geometry_is_refused(small, tmp_path, dropped):
    path = write_volume(small, tmp_path / "ct.mhd")
    check_volume_file(path)
    path.write_bytes(re.sub(b"(%s) = .*\n" % dropped, b"", path.read_bytes()))
    refused_by_both(path, "right and left are unknown")


@pytest.mark.parametrize("sform_code", [1, 2])
@pytest.mark.parametrize(("offset", "value"), [(76, -1), (80, 8), (280, 4)], ids=["upside down", "size", "mirrored"])
def test_a_qform_and_an_sform_that_disagree_are_refused(small, tmp_path, sform_code, offset, value):
    path = write_volume(small, tmp_path / "ct.nii")
    patch(path, 254, "<h", sform_code)
    check_volume_file(path)
    patch(path, offset, "<f", value)
    refused_by_both(path, "two geometries that disagree")


@pytest.mark.parametrize("suffix", ["nrrd", "nhdr", "nii.gz", "mha", "mhd"])
@pytest.mark.parametrize("damage", ["one bit", "a zeroed block"])
def test_damage_within_a_compressed_file_is_refused(small, tmp_path, suffix, damage):
    path = write_volume(small, tmp_path / f"ct.{suffix}", compressed=True)
    check_volume_file(path)
    data = max(tmp_path.iterdir(), key=os.path.getsize)
    middle = data.stat().st_size // 2
    if damage == "one bit":
        patch(data, middle, "B", data.read_bytes()[middle] ^ 0x10)
    else:
        patch(data, middle, "512x")
    refused_by_both(path, "damaged")


@pytest.mark.parametrize(("right", "wrong"), [(b"NDims = 3", b"NDims = -1"), (b"LOCAL\n", b"LOCAL")])
def test_a_metaimage_header_on_which_itk_would_crash_is_refused(small, tmp_path, right, wrong):
    path = write_volume(small, tmp_path / "ct.mha", compressed=True)
    path.write_bytes(path.read_bytes().replace(right, wrong))
    refused_by_both(path, "damaged")


def test_nifti_is_read_by_its_content_or_refused_by_the_true_cause(small, tmp_path):
    plain, packed = write_volume(small, tmp_path / "ct.nii"), tmp_path / "other.nii.gz"
    content = plain.read_bytes()
    for stored in (content, gzip.compress(content[:5000], 1) + gzip.compress(content[5000:], 1)):
        packed.write_bytes(stored)
        assert np.array_equal(read_scan(packed).voxels, small.voxels)
    patch(plain, 0, "<i4s", 540, b"n+2")
    refused_by_both(plain, "NIfTI-2")
    refused_by_both(packed.rename(tmp_path / "other.nii"), r"Rename it to end in \.nii\.gz")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
@pytest.mark.parametrize("suffix", ["nii.gz", "nhdr", "mhd"])
def test_names_in_latin_1(small, tmp_path, suffix):
    folder = write_volume(small, tmp_path / "plain" / f"ct.{suffix}").parent.rename(tmp_path / "M\udcfcller")
    scan = read_scan((folder / f"ct.{suffix}").rename(folder / f"J\udcf6rg.{suffix}"))
    assert np.array_equal(scan.voxels, small.voxels)
    assert scan.origin.title == f"Jörg.{suffix}"
    write_nrrd(small, folder / "copy.nrrd")
    assert np.array_equal(read_volume(folder / "copy.nrrd").voxels, small.voxels)
