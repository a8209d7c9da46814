"""Finding DICOM series, and their geometry."""

import pickle
import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from ct_files import assert_same, ct_slices, enhanced, reoriented, store, strided, write_series
from pydicom import uid

from lungtexture.errors import LungTextureError
from lungtexture.scan.acquired import acquired_slices, interpolated
from lungtexture.scan.dicom_headers import describe_dicom
from lungtexture.scan.reading import SeveralSeriesError, read_scan, read_source
from lungtexture.scan.scan import Scan, ScanInfo
from lungtexture.scan.sources import find_sources

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")


@pytest.fixture(scope="module")
def small(phantom):
    return strided(Scan(phantom.scan.voxels[30:70], phantom.scan.affine), (2, 4, 4))


def test_the_real_series_matches_itk(lidc_series):
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(lidc_series)))
    scan = read_scan(lidc_series)
    assert np.array_equal(scan.voxels, sitk.GetArrayFromImage(image).clip(-1024, 3071))
    assert np.allclose(scan.to_world((7, 300, 100)), image.TransformIndexToPhysicalPoint((7, 300, 100)), atol=1e-3)
    assert scan.info == ScanInfo("STANDARD", 2.5, from_dicom=True)


@pytest.mark.parametrize(
    ("order", "signs"),
    [((0, 1, 2), (-1, 1, -1)), ((0, 1, 2), (1, -1, -1)), ((1, 0, 2), (-1, 1, 1)), ((2, 0, 1), (-1, 1, 1))],
    ids=["feet first", "prone", "coronal", "sagittal"],
)
def test_any_position_and_plane(small, tmp_path, order, signs):
    assert_same(read_scan(write_series(ct_slices(reoriented(small, order, signs)), tmp_path)), small)


def test_files_in_any_order_without_extension_among_others(small, tmp_path):
    slices = ct_slices(small)
    folder = write_series(
        [slices[i] for i in np.random.default_rng(0).permutation(20)], tmp_path / "Zoë 肺" / "a b", "I{}"
    )
    (folder / "notes.txt").write_text("not an image")
    (folder / "._I0").write_bytes(bytes(200))
    assert_same(read_scan(tmp_path), small)
    assert_same(read_scan(list(folder.glob("I*"))), small)


def test_files_without_a_preamble(small, tmp_path):
    for number, dataset in enumerate(ct_slices(small)):
        del dataset.file_meta
        dataset.save_as(tmp_path / str(number), implicit_vr=True, little_endian=True)
    assert_same(read_scan(tmp_path), small)


@pytest.mark.parametrize("degrees", [20, -30])
def test_gantry_tilt_and_oblique_slices_keep_their_geometry(small, tmp_path, degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    oblique = np.array([[1, 0, 0, 0], [0, cos, -sin, 0], [0, sin, cos, 0], [0, 0, 0, 1]]) @ small.affine
    tilted = oblique.copy()
    tilted[:, 2] = small.affine[:, 2]
    for name, affine in (("oblique", oblique), ("tilted", tilted)):
        read = read_scan(write_series(ct_slices(Scan(small.voxels, affine)), tmp_path / name))
        assert np.array_equal(read.voxels, small.voxels)
        assert np.allclose(read.affine, affine, atol=1e-3)


def test_a_missing_slice_is_stood_in_for_and_noted(small, tmp_path):
    slices = ct_slices(small)
    read = read_scan(write_series(slices[:7] + slices[8:], tmp_path))
    expected = small.voxels.copy()
    expected[7] = small.voxels[6]
    assert_same(read, Scan(expected, small.affine))
    assert "missing" in read.info.notes[0]


def test_uneven_slices_land_at_their_heights(small, tmp_path):
    heights = [0, 1, 2, 3, 4, 5, 6, 8.5, 11, 13.5, 16, 18.5, 21]
    slices = ct_slices(small)[: len(heights)]
    for dataset, height in zip(slices, heights, strict=True):
        dataset.ImagePositionPatient[2] = height
        store(dataset, np.where(small.voxels[0] > -500, 10 * height, -1000).astype(np.int16))
    read = read_scan(write_series(slices, tmp_path))
    assert read.spacing[2] == 1
    assert acquired_slices(read).levels.tolist() == heights
    assert read.voxels.max((1, 2)).tolist() == [10 * min(heights, key=lambda h: abs(h - level)) for level in range(22)]
    assert interpolated(read).voxels.max((1, 2)).tolist() == list(range(0, 220, 10))


def test_rounded_positions_are_not_resampled(small, tmp_path):
    slices = ct_slices(small)
    for level, dataset in enumerate(slices):
        dataset.ImagePositionPatient[2] = f"{level * 0.625:.1f}"
    read = read_scan(write_series(slices, tmp_path))
    assert np.array_equal(read.voxels, small.voxels)
    assert read.info.notes == ()


def test_a_long_gap_is_refused(small, tmp_path):
    slices = ct_slices(small)
    with pytest.raises(LungTextureError, match="gap of 28 mm"):
        read_scan(write_series(slices[:7] + slices[13:], tmp_path))


def test_repeated_slices_and_copies_count_once(small, tmp_path):
    slices = ct_slices(small)
    read = read_scan(write_series([*slices, slices[3]], tmp_path / "a"))
    assert_same(read, small)
    assert read.info.notes == ("Repeated slices were left out.",)
    write_series(slices, tmp_path / "a", "copy of {}")
    assert_same(read_scan(tmp_path), small)


def test_a_series_copied_to_another_folder_is_another_scan(small, tmp_path):
    shutil.copytree(write_series(ct_slices(small), tmp_path / "a"), tmp_path / "b")
    assert [source.path.name for source in find_sources(tmp_path).sources] == ["a", "b"]


@pytest.mark.parametrize("series_uid", ["", "not a UID", "1.02.3", None], ids=["empty", "text", "zero", "one per file"])
def test_sloppy_anonymisation_is_read_without_quoting_it(small, tmp_path, series_uid, recwarn, caplog):
    slices = ct_slices(small, StudyDate="31.01.2024", PatientBirthDate="12/8/57", StudyInstanceUID="", SeriesNumber="")
    for dataset in slices:
        dataset.SOPInstanceUID = ""
        dataset.SeriesInstanceUID = uid.generate_uid() if series_uid is None else series_uid
    write_series(slices, tmp_path)
    recwarn.clear()
    caplog.clear()
    assert_same(read_scan(tmp_path), small)
    assert not recwarn.list
    assert not caplog.records


@pytest.mark.parametrize("apart_by", ["SeriesInstanceUID", "AcquisitionNumber", "folder"])
def test_several_series_are_never_guessed_at(small, tmp_path, apart_by):
    second = Scan(small.voxels + 5, small.affine)
    for number, scan in enumerate((small, second), start=1):
        tags = {"SeriesInstanceUID": "1.2", "StudyInstanceUID": "1.3", "SeriesDescription": "Thorax"}
        tags |= {"SeriesInstanceUID": {apart_by: f"1.2.{number}"}, "AcquisitionNumber": {apart_by: number}}.get(
            apart_by, {}
        )
        write_series(ct_slices(scan, **tags), tmp_path / str(number * (apart_by == "folder")), f"{number}-{{}}")
    with pytest.raises(
        SeveralSeriesError, match='2  series 2 "Thorax": 20 axial slices of 4 mm, kernel B31f'
    ) as raised:
        read_scan(tmp_path)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    assert_same(read_scan(tmp_path, 2), second)
    with pytest.raises(LungTextureError, match="no series 3"):
        read_scan(tmp_path, "3")


def test_one_series_in_several_folders_and_passes_is_one_scan(small, tmp_path):
    slices = ct_slices(small, SeriesInstanceUID="1.2.3")
    for level, dataset in enumerate(slices):
        dataset.AcquisitionNumber = level // 4
    write_series(slices[::2], tmp_path / "a")
    write_series(slices[1::2], tmp_path / "b")
    assert_same(read_scan(tmp_path, "1.2.3"), small)


def test_passes_that_interleave_unevenly_are_two_scans(small, tmp_path):
    slices = ct_slices(small)
    for dataset in slices[1::5]:
        dataset.AcquisitionNumber = 2
    with pytest.raises(SeveralSeriesError):
        read_scan(write_series(slices[::5] + slices[1::5], tmp_path))


def test_phases_in_one_series_are_refused_as_4d(small, tmp_path):
    same = {"SeriesInstanceUID": "1.2", "StudyInstanceUID": "1.3"}
    write_series(ct_slices(small, **same) + ct_slices(Scan(small.voxels + 5, small.affine), **same), tmp_path)
    with pytest.raises(LungTextureError, match="4D"):
        read_scan(tmp_path)


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"Modality": "MR", "SOPClassUID": uid.MRImageStorage}, "an MR series"),
        ({"Modality": "PT", "SOPClassUID": uid.PositronEmissionTomographyImageStorage}, "a PET series"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "a scout"),
        ({"SamplesPerPixel": 3}, "a colour picture"),
        ({"ImageType": ["DERIVED", "SECONDARY", "MIP"]}, "a projection"),
        ({"ImageType": ["DERIVED", "SECONDARY", "DOSE_INFO"]}, "a dose report"),
        ({"RescaleType": "MGML"}, "a dual-energy map"),
        ({"RescaleType": "HU_MOD"}, "Rescale Type HU_MOD"),
        ({"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "MAT_SPECIFIC"]}, "map of a material"),
    ],
)
def test_other_images_are_refused_alone_and_skipped_beside_a_ct(small, tmp_path, tags, cause):
    other = write_series(ct_slices(small, **tags)[:3], tmp_path / "other")
    for read in (lambda: read_scan(other), lambda: describe_dicom(other / "000.dcm")):
        with pytest.raises(LungTextureError, match=cause):
            read()
    write_series(ct_slices(small), tmp_path / "ct")
    assert_same(read_scan(tmp_path), small)
    assert [cause in skipped.reason for skipped in find_sources(tmp_path).skipped] == [True]
    assert describe_dicom(tmp_path / "ct" / "000.dcm")[0] == ScanInfo("B31f", 4.0, from_dicom=True)


def test_a_reference_image_within_a_series_is_left_out(small, tmp_path):
    slices = ct_slices(small)
    reference = ct_slices(reoriented(small, (1, 0, 2), (1, 1, 1)), SeriesInstanceUID=slices[0].SeriesInstanceUID)[30]
    assert_same(read_scan(write_series([reference, *slices], tmp_path)), small)


def test_a_series_that_claims_too_much_is_refused_unread(small, tmp_path):
    slices = ct_slices(small)
    for dataset in slices:
        dataset.Rows = dataset.Columns = 30000
    with pytest.raises(LungTextureError, match="limit"):
        read_scan(write_series(slices, tmp_path))


@pytest.mark.parametrize(
    ("second", "offset_mm"), [(np.s_[:], 2), (np.s_[:13], 1.1), (np.s_[:13], 0)], ids=["between", "overlap", "in place"]
)
def test_acquisitions_that_scan_a_stretch_twice_are_two_scans(small, tmp_path, second, offset_mm):
    same = {"SeriesInstanceUID": "1.2", "StudyInstanceUID": "1.3"}
    first = ct_slices(small, AcquisitionNumber=1, **same)[0 if offset_mm == 2 else 10 :]
    again = ct_slices(Scan(small.voxels + 5, small.affine), AcquisitionNumber=2, **same)[second]
    for dataset in again:
        dataset.ImagePositionPatient[2] += offset_mm
    with pytest.raises(SeveralSeriesError, match="acquisition 2"):
        read_scan(write_series(first + again, tmp_path))
    assert np.array_equal(read_scan(tmp_path, 2).voxels, small.voxels[second] + 5)


@pytest.mark.parametrize(
    "tags", [{"VolumeBasedCalculationTechnique": "MAX_IP"}, {"FrameType": ["DERIVED", "PRIMARY", "VOLUME", "MAXIMUM"]}]
)
def test_an_enhanced_projection_is_refused(small, tmp_path, tags):
    dataset, kind = enhanced(ct_slices(small)[:3]), pydicom.Dataset()
    kind.update(tags)
    dataset.SharedFunctionalGroupsSequence[0].CTImageFrameTypeSequence = [kind]
    with pytest.raises(LungTextureError, match="a projection"):
        read_scan(write_series([dataset], tmp_path))


def test_a_prone_monoenergetic_series_is_read(small, tmp_path):
    tags = {"PatientPosition": "FFP", "ImageType": ["DERIVED", "PRIMARY", "AXIAL", "VMI"], "RescaleType": "HU"}
    assert read_scan(write_series(ct_slices(small, **tags)[:2], tmp_path)).info.prone


def test_files_that_are_replaced_between_their_headers_and_their_pixels(small, tmp_path):
    (source,) = find_sources(write_series(ct_slices(small), tmp_path)).sources
    write_series(ct_slices(small, PatientID="another"), tmp_path)
    with pytest.raises(LungTextureError, match="were replaced"):
        read_source(source)
