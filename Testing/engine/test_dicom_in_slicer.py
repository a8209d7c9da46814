"""The DICOM objects as Slicer's plugins take them: through dcmqi, and then by position."""

import json
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from ct_files import ct_slices
from dicom_objects import assert_valid, by_meaning, export, groups_in, part_of, run, value_of
from made_up_changes import follow_up
from made_up_proposals import searched
from made_up_results import FAINT, LARGE, SCAN, SMALL, ball

from lungtexture import i18n
from lungtexture.nodules.marks import Overrides
from lungtexture.nodules.result import NoduleResult

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")


def with_core(result):
    voxels = result.mask.voxels.copy()
    middle = tuple(slice(side // 2 - 1, side // 2 + 1) for side in voxels.shape)
    voxels[middle] = 2
    return replace(result, mask=replace(result.mask, voxels=voxels))


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A follow-up with a solid part, a reader's size, a nodule without an outline, and no lobes on the right."""
    reading = follow_up()
    lobes = np.where(reading.mapped.lungs == 2, reading.mapped.lobes, 0).astype(np.uint8)
    part_solid = with_core(ball("part-solid", 15, (33.0, 60.0, 75.0)))
    unoutlined = NoduleResult(ball("solid", 0, (120.0, 90.0, 20.0)).findings)
    nodules = [part_solid, LARGE, FAINT.with_overrides(Overrides(diameter_mm=24)), unoutlined]
    reading = replace(reading.with_edited_maps(lobes=lobes), nodules=nodules)
    return export(reading, ct_slices(SCAN), tmp_path_factory.mktemp("dicom"))


@pytest.mark.parametrize("first", [0, 2], ids=["lungs", "nodules"])
def test_each_segment_has_its_group_in_order_with_the_same_measurements(exported, tmp_path, first):
    seg, report = exported[first : first + 2]
    assert_valid(seg, report)
    run("segimage2itkimage", "--inputDICOM", seg, "--outputDirectory", tmp_path, "--mergeSegments").check_returncode()
    run("tid1500reader", "--inputDICOM", report, "--outputMetadata", tmp_path / "sr.json").check_returncode()
    layers = json.loads((tmp_path / "meta.json").read_bytes())["segmentAttributes"]
    groups = json.loads((tmp_path / "sr.json").read_bytes())["Measurements"]
    assert len(layers) > 1
    assert [one["SegmentLabel"] for layer in layers for one in layer] == [one["TrackingIdentifier"] for one in groups]
    assert [group["ReferencedSegment"] for group in groups] == list(range(1, len(groups) + 1))
    columns = [[(item["quantity"], item["units"]) for item in group["measurementItems"]] for group in groups]
    assert columns[0] and all(row == columns[0] for row in columns)


def test_what_the_table_cannot_hold_is_not_lost(exported):
    groups = groups_in(exported[3], "Imaging Measurements")
    assert value_of(groups["N2 solid nodule"]["Long axis"]) == 18 and "Long axis" not in groups["N3 non-solid nodule"]
    assert value_of(groups["N2 solid nodule"]["Volume doubling time"]) == 60
    assert value_of(groups["N2 solid nodule"]["Change since the prior scan"]) == "Growing"
    assert list(groups_in(exported[3], "Further measurements")) == ["N4 solid nodule"]


def test_sides_and_lobes_are_coded(exported):
    sites = {
        name: (value_of(site), value_of(site.ContentSequence[0]))
        for path in exported[1::2]
        for name, group in groups_in(path, "Imaging Measurements").items()
        if "ContentSequence" in (site := group["Finding Site"])
    }
    assert sites["N2 solid nodule"] == sites["Left upper lobe"] == ("Upper lobe of lung", "Left")
    assert sites["N3 non-solid nodule"] == sites["Right lung"] == ("Lung", "Right")
    region = pydicom.dcmread(exported[2]).SegmentSequence[1].AnatomicRegionSequence[0]
    assert (region.CodeValue, region.AnatomicRegionModifierSequence[0].CodeValue) == ("45653009", "7771000")


def test_a_category_is_marked_provisional_in_english_and_old_objects_do_not_linger(tmp_path):
    reading = replace(follow_up(), comparison=None, nodules=[SMALL], search=searched(LARGE))
    i18n.use(lambda _context, text: f"Ω{text}")
    try:
        paths = export(reading, ct_slices(SCAN), tmp_path)
    finally:
        i18n.use(i18n.Catalogue())
    assert not any("Ω" in str(pydicom.dcmread(path, stop_before_pixels=True)) for path in paths[::2])
    assert not any("Ω".encode() in path.read_bytes() for path in paths[1::2])
    whole = by_meaning(part_of(paths[3], "Qualitative Evaluations"))
    assert value_of(whole["State of the scan's category"]).startswith("Provisional")
    assert list(groups_in(paths[3], "Imaging Measurements")) == ["N1 solid nodule"]
    again = export(replace(reading, mapped=None), ct_slices(SCAN), tmp_path)
    assert sorted((tmp_path / "out").glob("*.dcm")) == again == paths[:2]
