"""Where a nodule lies, as a radiologist says it: its side, its series and its image."""

from dataclasses import replace

import numpy as np
import pytest
from ct_files import ct_slices, enhanced, reoriented, strided, write_series

from lungtexture import Reading, read_scan
from lungtexture.anatomy.chest import turned
from lungtexture.anatomy.midline import find_midline
from lungtexture.scan.crops import crop_around
from lungtexture.scan.dicom_stack import image_numbers
from lungtexture.scan.scan import Scan


@pytest.fixture(scope="module")
def coarse(phantom):
    return strided(phantom.scan, (12, 2, 2))


def lung_points(phantom):
    """One in the right lung, and one in the left."""
    return [phantom.scan.to_world(np.argwhere(phantom.lungs == side).mean(axis=0)[::-1]) for side in (1, 2)]


def test_the_side_is_told_without_an_analysis(phantom, coarse):
    right, left = lung_points(phantom)
    off_centre = replace(coarse, affine=coarse.affine + np.outer([200, 0, 0, 0], [0, 0, 0, 1]))
    for scan, shift in ((coarse, 0), (reoriented(coarse, (1, 2, 0), (-1, 1, -1)), 0), (off_centre, (200, 0, 0))):
        midline = find_midline(scan)
        assert [midline.side(point + shift).key for point in (right, left)] == ["right", "left"]
        assert midline.side((right + left) / 2 + shift) is None
    assert find_midline(crop_around(coarse, right, 40)) is None


def test_the_side_follows_the_anatomy_of_a_prone_patient_entered_as_supine(phantom, coarse):
    right, _ = lung_points(phantom)
    index = coarse.to_index(right)
    index[:2] = np.array(coarse.voxels.shape[:0:-1]) - 1 - index[:2]
    assert find_midline(replace(coarse, voxels=turned(coarse.voxels))).side(coarse.to_world(index)).key == "right"


def test_air_in_the_hollow_of_the_back_is_not_taken_for_lung():
    rows, columns = np.ogrid[-200:200:4, -200:200:4]
    body = np.hypot(rows / 150, columns / 190) < 1
    lungs = np.hypot((rows + 30) / 70, (np.abs(columns) - 75) / 50) < 1
    hollow = (np.abs(columns) < 60) & (rows > 70)
    scan = Scan(np.tile(np.where(body & ~lungs & ~hollow, 0, -900), (12, 1, 1)), np.diag([4.0, 4, 8, 1]))
    assert find_midline(scan).side((125, 170, 40)).key == "right"


def test_a_point_has_the_number_that_a_viewer_shows(coarse, tmp_path):
    slices = ct_slices(coarse)
    for level, dataset in enumerate(slices):
        dataset.InstanceNumber = 100 - level
    scan = read_scan(write_series(slices[:4] + slices[5:], tmp_path))
    assert image_numbers(*tmp_path.iterdir()) == scan.origin.images
    point = coarse.to_world([20, 20, 6.3])
    place = Reading(scan).image_at(point)
    assert (place.series, place.number, place.s_mm) == ("2", 94, point[2])
    raised = np.eye(4) + np.outer([0, 0, 50, 0], [0, 0, 0, 1])
    moved = Reading(replace(scan, affine=raised @ scan.affine), dicom_to_scan=raised)
    assert moved.image_at(np.add(point, (0, 0, 50))).number == 94


def test_frames_are_counted_and_no_number_is_made_up(coarse, tmp_path):
    point = coarse.to_world([20, 20, 6])
    frames = read_scan(write_series([enhanced(ct_slices(coarse, InstanceNumber=1))], tmp_path / "frames"))
    assert Reading(frames).image_at(point).number == 7
    alike = read_scan(write_series(ct_slices(coarse, InstanceNumber=1), tmp_path / "alike"))
    assert Reading(alike).image_at(point).number is Reading(coarse).image_at(point).number is None
