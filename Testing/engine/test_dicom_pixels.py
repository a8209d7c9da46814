"""Decoding DICOM pixels into HU."""

import struct

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from ct_files import assert_same, ct_slices, enhanced, store, strided, write_series
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames

from lungtexture.errors import LungTextureError
from lungtexture.scan import dicom_pixels
from lungtexture.scan.reading import read_scan, read_source
from lungtexture.scan.scan import Scan
from lungtexture.scan.sources import find_sources

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")


@pytest.fixture(scope="module")
def small(phantom):
    return strided(Scan(phantom.scan.voxels[30:70], phantom.scan.affine), (2, 4, 4))


def jpeg(dataset, compressor, scratch):
    """Encode by way of GDCM, which has the encoders that pydicom lacks."""
    syntax, fragments = None, []
    for plane in dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns):
        sitk.WriteImage(sitk.GetImageFromArray(plane), scratch, True, imageIO="GDCMImageIO", compressor=compressor)
        encoded = pydicom.dcmread(scratch)
        syntax = encoded.file_meta.TransferSyntaxUID
        fragments += generate_frames(encoded.PixelData, number_of_frames=1)
    assert syntax.is_compressed
    dataset.file_meta.TransferSyntaxUID, dataset.PixelData = syntax, encapsulate(fragments)
    dataset["PixelData"].VR = "OB"
    scratch.unlink()
    return dataset


def test_slopes_that_differ_by_slice(small, tmp_path):
    slices = ct_slices(small)
    for level, dataset in enumerate(slices):
        slope, intercept = (1, 0.5, 0.25)[level % 3], 10 * level
        store(dataset, ((small.voxels[level] - intercept) / slope).astype(np.int16), slope, intercept)
    assert_same(read_scan(write_series(slices, tmp_path / "single")), small)
    assert_same(read_scan(write_series([enhanced(slices[::-1])], tmp_path / "enhanced")), small)
    compressed = jpeg(enhanced(slices), "JPEG", tmp_path / "scratch")
    assert_same(read_scan(write_series([compressed], tmp_path / "compressed")), small)


@pytest.mark.parametrize("encoding", ["JPEG", "JPEG2000", uid.JPEGLSLossless, uid.RLELossless])
def test_compressed_series(small, tmp_path, encoding):
    slices = ct_slices(small)
    for dataset in slices:
        dataset.compress(encoding) if isinstance(encoding, uid.UID) else jpeg(dataset, encoding, tmp_path / "scratch")
    assert_same(read_scan(write_series(slices, tmp_path)), small)
    path = tmp_path / "004.dcm"
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(LungTextureError, match=r"004\.dcm is truncated"):
        read_scan(tmp_path)


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian])
def test_other_transfer_syntaxes(small, tmp_path, syntax):
    slices = ct_slices(small)
    for dataset in slices:
        dataset.file_meta.TransferSyntaxUID = syntax
    assert_same(read_scan(write_series(slices, tmp_path)), small)


def test_bits_above_those_stored_are_ignored(small, tmp_path):
    slices = ct_slices(small, BitsStored=12, HighBit=11)
    for dataset in slices:
        store(dataset, dataset.pixel_array | 0x4000, intercept=-1024)
    assert_same(read_scan(write_series(slices, tmp_path)), small)


@pytest.mark.parametrize("tagged", [True, False])
@pytest.mark.parametrize(("padding", "dtype"), [(-2000, np.int16), (-32768, np.int16), (63536, np.uint16)])
def test_padding_with_or_without_its_tag(small, tmp_path, padding, dtype, tagged):
    slices, expected = ct_slices(small), small.voxels.copy()
    expected[:, :9] = -1024
    for dataset in slices:
        stored = dataset.pixel_array.astype(dtype)
        stored[:9] = padding
        store(dataset, stored, intercept=-1024)
        if tagged:
            dataset.add_new("PixelPaddingValue", "US", padding % 2**16)
    assert_same(read_scan(write_series(slices, tmp_path)), Scan(expected, small.affine))


def test_a_lost_intercept_is_refused(small, tmp_path):
    slices = ct_slices(small)
    for dataset in slices:
        del dataset.RescaleIntercept
    with pytest.raises(LungTextureError, match="plus 1024"):
        read_scan(write_series(slices, tmp_path))


def test_a_file_cut_anywhere_is_refused(small, tmp_path):
    path = write_series(ct_slices(small)[:5], tmp_path) / "004.dcm"
    content = path.read_bytes()
    header = len(content) - small.voxels[0].nbytes
    for kept in [*range(0, header + 20, 7), len(content) - 2]:
        path.write_bytes(content[:kept])
        with pytest.raises(LungTextureError, match=r"004\.dcm is truncated"):
            read_scan(tmp_path)


def test_monochrome1_in_lossless_jpeg(small, tmp_path):
    slices = [jpeg(dataset, "JPEG", tmp_path / "scratch") for dataset in ct_slices(small)[:2]]
    for dataset in slices:
        dataset.PhotometricInterpretation = "MONOCHROME1"
    assert np.array_equal(read_scan(write_series(slices, tmp_path)).voxels, small.voxels[:2])


def twelve_bit_jpeg(blocks):
    """An image of even 8 x 8 blocks. The code of each step between them is its length in four bits."""

    def segment(marker, content):
        return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content

    bits = ""
    for step in np.diff(blocks.ravel(), prepend=2048).tolist():
        length = step.bit_length()
        bits += f"{length:04b}" + (f"{(step - (step < 0)) % 2**length:0{length}b}" if step else "") + "0"
    bits += "1" * (-len(bits) % 8)
    header = (
        segment(0xDB, bytes([0] + [8] * 64))
        + segment(0xC1, struct.pack(">BHH4B", 12, *(8 * side for side in blocks.shape), 1, 1, 0x11, 0))
        + segment(0xC4, bytes([0x00, 0, 0, 0, 13, *[0] * 12, *range(13)]))
        + segment(0xC4, bytes([0x10, 1, *[0] * 15, 0]))
        + segment(0xDA, bytes([1, 1, 0, 0, 63, 0]))
    )
    return b"\xff\xd8" + header + int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\x00") + b"\xff\xd9"


def test_lossy_jpeg_of_twelve_bits(small, tmp_path):
    blocks = small.voxels[0, ::8, :80:8]
    expected = Scan(blocks.repeat(8, 0).repeat(8, 1)[None], small.affine)
    (dataset,) = ct_slices(expected, BitsStored=12, HighBit=11)
    dataset.file_meta.TransferSyntaxUID = uid.JPEGExtended12Bit
    dataset.PixelData = encapsulate([twelve_bit_jpeg(blocks + 1024)])
    dataset["PixelData"].VR = "OB"
    read = read_scan(write_series([dataset], tmp_path))
    assert_same(read, expected)
    assert read.info.lossy


@pytest.mark.parametrize("memory_is_short", [False, True])
def test_a_damaged_length_is_not_taken_for_a_lack_of_memory(small, tmp_path, monkeypatch, memory_is_short):
    def no_memory(*_):
        raise MemoryError

    (source,) = find_sources(write_series(ct_slices(small), tmp_path)).sources
    monkeypatch.setattr(dicom_pixels, "_decoded", no_memory)
    if memory_is_short:
        monkeypatch.setattr(dicom_pixels, "_ROOM_PER_BYTE", 2**45)
    with pytest.raises(MemoryError if memory_is_short else LungTextureError):
        read_source(source)
