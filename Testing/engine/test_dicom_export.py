import json
from dataclasses import replace

import highdicom as hd
import numpy as np
import pydicom
import pytest
from ct_files import PATIENT_NAME, ct_slices, enhanced, reoriented, strided, write_series
from dicom_objects import assert_valid, by_meaning, export, groups_in, part_of, run, value_of
from true_reading import true_reading, with_honeycombing, with_origin

from lungtexture.errors import LungTextureError
from lungtexture.export.dicom import write_dicom
from lungtexture.measurement.table import ILD_EXTENT, UNSMOOTHED_LAA_950
from lungtexture.nodules.marks import Overrides, ScanMarks
from lungtexture.nodules.result import Cavity
from lungtexture.patterns.classes import PATTERNS
from lungtexture.scan.geometry import on_grid
from lungtexture.scan.reading import read_scan
from lungtexture.scan.scan import Scan
from lungtexture.scan.volume_files import read_volume

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
SLOPPY = {
    "StudyInstanceUID": "",
    "SeriesInstanceUID": "1.2.03.x",
    "FrameOfReferenceUID": "",
    "SOPInstanceUID": "1.2",
    "StudyDate": "00000000",
    "StudyTime": "12:30",
    "PatientBirthDate": "12.08.1957",
    "PatientSex": "0000",
    "AccessionNumber": "an accession number that is too long",
    "PatientName": "",
    "SliceThickness": "",
}


@pytest.fixture(scope="module")
def reading(phantom):
    return replace(true_reading(phantom, (4, 2, 2)), nodule_names=["Höhle\\1 " + "é" * 70, "", ""])


@pytest.fixture(scope="module")
def exported(reading, tmp_path_factory):
    slices = ct_slices(reading.scan)
    return slices, *export(reading, slices, tmp_path_factory.mktemp("dicom"))


def segment_points(path, label):
    """The LPS centres of a segment's voxels."""
    seg = hd.seg.segread(path)
    (number,) = seg.get_segment_numbers(segment_label=label)
    points = []
    for index, (groups, plane) in enumerate(zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True)):
        if groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber == number:
            to_world = hd.spatial.PixelToReferenceTransformer.for_image(seg, frame_number=index + 1)
            points.append(to_world(np.argwhere(plane)[:, ::-1]))
    return np.concatenate(points)


def fibrosis_points(reading):
    return reading.scan.to_world(np.argwhere(reading.patterns.patterns == 4)[:, ::-1])


def as_set(points):
    return set(map(tuple, points.round(1)))


@pytest.mark.parametrize("first", [1, 3], ids=["lungs", "nodules"])
def test_both_objects_are_valid_and_join_the_study(exported, first):
    slices, seg_path, sr_path = exported[0], *exported[first : first + 2]
    assert_valid(seg_path, sr_path)
    seg, report = pydicom.dcmread(seg_path), pydicom.dcmread(sr_path)
    assert seg.StudyInstanceUID == report.StudyInstanceUID == slices[0].StudyInstanceUID
    assert seg.FrameOfReferenceUID == slices[0].FrameOfReferenceUID
    assert seg.PatientName == report.PatientName == PATIENT_NAME
    referenced = {item.ReferencedSOPInstanceUID for item in seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence}
    (library,) = part_of(sr_path, "Image Library")
    images = [item.ReferencedSOPSequence[0] for item in library.ContentSequence if item.ValueType == "IMAGE"]
    assert referenced == {image.ReferencedSOPInstanceUID for image in images} == {one.SOPInstanceUID for one in slices}


def test_the_readers_marks_and_the_limits_of_a_size_are_in_the_report(reading, tmp_path):
    changes = (
        {"model_texture": "none", "sizes": None},
        {"gapped": True, "cavity": Cavity(6, 3), "overrides": Overrides(spiculated=True, upper_lobe=True)},
        {"overrides": Overrides(diameter_mm=40)},
    )
    nodules = [replace(n, findings=replace(n.findings, **c)) for n, c in zip(reading.nodules, changes, strict=True)]
    marks = ScanMarks(other_finding="goitre", age=62, sex="male", family_history=False, emphysema=False)
    paths = export(replace(reading, mapped=None, nodules=nodules, marks=marks), ct_slices(reading.scan), tmp_path)
    assert_valid(*paths)
    assert [path.name for path in paths] == ["seg.dcm", "sr.dcm"]
    cavitary, mass, _core = groups_in(paths[1], "Imaging Measurements").values()
    assert (
        value_of(by_meaning(part_of(paths[1], "Qualitative Evaluations"))["Lung-RADS v2022 category"])
        == "Lung-RADS 4BS"
    )
    assert b"the model saw no nodule here" in paths[1].read_bytes()
    assert {"Greatest thickness of the wall", "Brock probability of cancer", "Limit of the scan"} <= cavitary.keys()
    assert "Volume" not in cavitary and value_of(cavitary["Nodule margin"]) == "Spiculated"
    assert value_of(mass["Finding"]) == "Mass" and value_of(mass["Diameter"]) == 40
    assert not {"Long axis", "Short axis", "Volume"} & mass.keys()


def test_dcmqi_reads_every_segment_back_voxel_for_voxel(reading, exported, tmp_path):
    scan, result = reading.scan, reading.patterns
    masks = [on_grid(nodule.mask, scan.affine, scan.voxels.shape) for nodule in reading.nodules]
    of_lungs = [result.lungs == 1, result.lungs == 2, *(result.patterns == value for value in (1, 2, 3, 4, 6))]
    codes = []
    for path, expected in ((exported[1], of_lungs), (exported[3], [*(mask > 0 for mask in masks), masks[1] == 2])):
        assert run("segimage2itkimage", "--inputDICOM", path, "--outputDirectory", tmp_path).returncode == 0
        for number, voxels in enumerate(expected, start=1):
            read = read_volume(tmp_path / f"{number}.nrrd")
            assert np.array_equal(on_grid(read, scan.affine, voxels.shape) > 0, voxels)
        groups = json.loads((tmp_path / "meta.json").read_bytes())["segmentAttributes"]
        codes += [segment["SegmentedPropertyTypeCodeSequence"]["CodeValue"] for group in groups for segment in group]
    assert codes == ["39607008"] * 2 + [p.code[0] for p in PATTERNS if p.value != 5] + ["27925004"] * 4


def test_the_report_holds_the_figures_and_their_marks(reading, exported):
    reports = [hd.sr.srread(path).content for path in exported[2::2]]
    groups = {g.tracking_identifier: g for report in reports for g in report.get_volumetric_roi_measurement_groups()}
    fibrosis, nodule = groups["Fibrosis (checked only on simulation)"], groups["N2 part-solid nodule"]
    volume = reading.patterns.figures.regions["whole"].ml["fibrosis"]
    assert fibrosis.get_measurements()[0].value == pytest.approx(volume)
    assert fibrosis.get_qualitative_evaluations()[0].value.meaning == "Checked only on simulation"
    assert fibrosis.referenced_segment.referenced_segment_numbers == [6]
    assert nodule.get_measurements()[0].value == pytest.approx(reading.nodules[1].findings.diameter_mm, abs=1e-3)
    assert nodule.get_qualitative_evaluations()[0].value.value == "RID50152"
    assert nodule.tracking_uid == reading.nodules[1].findings.id
    tracked = {segment.SegmentLabel: segment.TrackingUID for segment in pydicom.dcmread(exported[3]).SegmentSequence}
    assert [label for label, uid in tracked.items() if uid == nodule.tracking_uid] == ["N2 part-solid nodule"]
    core = groups_in(exported[4], "Imaging Measurements")["N2 solid part"]
    assert value_of(core["Long axis"]) == pytest.approx(reading.nodules[1].findings.solid_diameter_mm, abs=1e-3)
    unassessed = groups_in(exported[2], "Further measurements")["Micronodules"]
    assert "Volume" not in unassessed and value_of(unassessed["Evidence for the model"]) == "Not assessed"


def test_honeycombing_and_the_limits_of_the_scan_reach_both_objects(reading, tmp_path):
    scan = replace(reading.scan, info=replace(reading.scan.info, lossy=True))
    marked = with_honeycombing(replace(reading, scan=scan, nodules=(), nodule_names=()))
    seg_path, sr_path = export(marked, ct_slices(scan, LossyImageCompression="01"), tmp_path)
    label, whole = "Honeycombing (checked only on simulation)", marked.patterns.figures.regions["whole"]
    expected = scan.to_world(np.argwhere(marked.patterns.honeycombing)[:, ::-1])
    assert as_set(segment_points(seg_path, label)) == as_set(expected) < as_set(segment_points(seg_path, "Fibrosis"))
    seg, report = pydicom.dcmread(seg_path), hd.sr.srread(sr_path).content
    assert seg.LossyImageCompression == "01" and "gaps between its slices" in seg.ImageComments
    assert seg.ImageComments.startswith("Scan quality:") and b"Scan quality:" in sr_path.read_bytes()
    (group,) = (group for group in report.get_volumetric_roi_measurement_groups() if group.tracking_identifier == label)
    assert (group.finding_type.value, group.finding_type.scheme_designator) == ("112106", "DCM")
    assert group.get_measurements()[1].value == pytest.approx(whole.honeycombing_percent, abs=1e-3)
    summary = groups_in(sr_path, "Further measurements")["Summary"]
    values = [value_of(summary[each.code[2]]) for each in (ILD_EXTENT, UNSMOOTHED_LAA_950)]
    unsmoothed = marked.patterns.figures.densitometry.laa950_unsmoothed_percent
    assert values == pytest.approx([whole.ild_percent, unsmoothed], abs=1e-3)
    limits = [value_of(item) for item in part_of(sr_path, "Qualitative Evaluations") if item.ValueType == "CODE"]
    assert limits == ["Gaps between slices", "Lossy compression"]
    assert_valid(seg_path, sr_path)


def test_sloppy_anonymisation_still_gives_valid_objects_of_one_study(reading, tmp_path):
    slices = ct_slices(reading.scan, **SLOPPY)
    paths = export(reading, slices, tmp_path / "first") + export(
        replace(reading, mapped=None), slices, tmp_path / "again"
    )
    assert_valid(*paths)
    assert len({pydicom.dcmread(path).StudyInstanceUID for path in paths}) == 1


@pytest.mark.parametrize("form", ["flipped", "enhanced", "moved", "tilted", "missing slice", "odd size"])
def test_labels_land_on_the_sources_slices_however_the_ct_was_loaded(reading, tmp_path, form):
    if form == "tilted":
        affine = reading.scan.affine.copy()
        affine[1:3, 1] = 1.6, 1.2
        reading = replace(reading, scan=Scan(reading.scan.voxels, affine), nodules=(), nodule_names=())
    elif form != "moved":
        reading = replace(reading, nodules=(), nodule_names=())
    source, expected = reading.scan, fibrosis_points(reading)
    if form == "flipped":
        source = reoriented(source, (0, 2, 1), (-1, -1, 1))
    if form == "odd size":  # Its frames end within a byte.
        padding = [(0, 1 - side % 2) for side in source.voxels.shape[1:]]
        source = Scan(np.pad(source.voxels, [(0, 0), *padding]), source.affine)
    if form == "moved":
        move = np.array([[0, -1, 0, 30], [1, 0, 0, -8], [0, 0, 1, 100], [0, 0, 0, 1.0]])
        source, reading = Scan(source.voxels, np.linalg.inv(move) @ source.affine), replace(reading, dicom_to_scan=move)
        expected = (expected - move[:3, 3]) @ move[:3, :3]
    slices = ct_slices(source)
    if form == "missing slice":
        expected = expected[expected[:, 2] != slices.pop(7).ImagePositionPatient[2]]
    paths = export(reading, [enhanced(slices)] if form == "enhanced" else slices, tmp_path)
    assert as_set(segment_points(paths[0], "Fibrosis (checked only on simulation)")) == as_set(expected)
    assert_valid(*paths)


def test_a_resampled_copy_is_exported_on_the_original_grid(phantom, reading, tmp_path):
    finer = replace(true_reading(phantom, (2, 1, 1)), nodules=())
    seg, _ = export(finer, ct_slices(strided(phantom.scan, (4, 2, 2))), tmp_path)
    assert as_set(segment_points(seg, "Fibrosis (checked only on simulation)")) == as_set(fibrosis_points(reading))


@pytest.mark.parametrize("shift_mm", [(12, 0, 0), (0, 0, 40), (0, 0, 900)])
def test_files_that_do_not_show_the_scan_are_refused(reading, tmp_path, shift_mm):
    affine = reading.scan.affine.copy()
    affine[:3, 3] += shift_mm
    with pytest.raises(LungTextureError, match="no longer matches"):
        export(reading, ct_slices(Scan(reading.scan.voxels, affine)), tmp_path)
    assert list((tmp_path / "out").iterdir()) == []


NO_IDS = dict.fromkeys(("PatientID", "StudyInstanceUID", "SeriesInstanceUID"), "")


@pytest.mark.parametrize("count", [2, None], ids=["the first files", "all files"])
@pytest.mark.parametrize(
    ("first", "second", "shift"),
    [({}, {"PatientID": "another"}, 0), ({}, {}, 0), (NO_IDS, NO_IDS | {"PatientName": "Other^Otto"}, 9)],
    ids=["another patient", "another series", "another patient without IDs"],
)
def test_files_that_now_hold_another_scan_are_refused(reading, tmp_path, first, second, shift, count):
    scan = reading.scan
    folder = write_series(ct_slices(scan, **first), tmp_path / "disc")
    loaded = with_origin(reading, read_scan(folder).origin)
    write_series(ct_slices(Scan(np.roll(scan.voxels, shift, 2), scan.affine), **second)[:count], folder)
    with pytest.raises(LungTextureError, match="Load the series again"):
        write_dicom(loaded, tmp_path / "out")
    assert list((tmp_path / "out").iterdir()) == []


def test_a_ct_from_a_volume_file_has_no_study(reading, tmp_path):
    with pytest.raises(LungTextureError, match="did not come from DICOM"):
        write_dicom(reading, tmp_path)
