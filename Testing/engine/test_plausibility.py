"""The check of a result against anatomy, on the phantom's true lungs, and the scan's quality."""

import json
from dataclasses import replace

import numpy as np
import pytest
from ct_files import strided

from lungtexture.anatomy.chest import coarse_box, coarse_chest, turned
from lungtexture.anatomy.couch import couch_is_in_front
from lungtexture.anatomy.plausibility import check_lungs, has_heart_on_right, lies_turned, plainly_shows_lungs
from lungtexture.anatomy.quality import ScanQuality, scan_quality, with_lungs_judged
from lungtexture.anatomy.regions import LEFT, RIGHT, locate
from lungtexture.errors import ImpossibleLungsError, NoLungsError
from lungtexture.measurement.corrections import remeasure
from lungtexture.measurement.volumes import Conditions, measure_maps
from lungtexture.models.manifest import bundled_model, read_manifest
from lungtexture.models.tasks import PATTERN_TASK
from lungtexture.patterns.analysis import map_patterns
from lungtexture.patterns.result import PatternFigures, PatternResult
from lungtexture.records import from_plain, to_plain
from lungtexture.scan.scan import Scan, ScanInfo

PARTS = {
    "whole": np.s_[:],
    "one slice": np.s_[60:61],
    "bases": np.s_[:45],
    "apices": np.s_[95:],
    "one lung": np.s_[:, :, :168],
    "the front": np.s_[:, :110],
    "a cube without a wall": np.s_[45:70, 100:150, 60:110],
    "gaps": np.s_[::10],
}


def chest_of(phantom, box=np.s_[:], scale=(1, 1, 1)):
    return coarse_chest(phantom.scan.voxels[box], phantom.lungs[box], phantom.scan.spacing * scale)


@pytest.mark.parametrize("part", PARTS)
def test_any_part_of_a_chest_is_read_as_it_lies(phantom, part):
    chest = chest_of(phantom, PARTS[part], (1, 1, 10 if part == "gaps" else 1))
    check_lungs(chest)
    assert not lies_turned(chest)
    assert not has_heart_on_right(chest)


def test_an_infant_is_read(phantom):
    chest = chest_of(phantom, scale=(0.4, 0.4, 0.4))
    check_lungs(chest)
    assert not lies_turned(chest)


@pytest.mark.parametrize("part", ["whole", "one slice", "bases"])
def test_a_spine_in_front_is_noticed(phantom, part):
    assert lies_turned(chest_of(phantom, PARTS[part]).turned())


def test_upside_down_is_refused(phantom):
    with pytest.raises(ImpossibleLungsError, match="upside down"):
        check_lungs(chest_of(phantom, np.s_[::-1]))


def test_a_mirror_image_is_refused_unless_it_may_be_situs_inversus(phantom):
    with pytest.raises(ImpossibleLungsError, match="mirrored"):
        lies_turned(chest_of(phantom, np.s_[:, ::-1]))
    inverted = chest_of(phantom, np.s_[:, :, ::-1])
    assert not lies_turned(inverted)
    assert "heart on the right" in with_lungs_judged(ScanQuality(), inverted, inverted.lung, None).text


def test_a_volume_file_is_not_turned_unless_the_heart_shows_its_side(phantom):
    chest = chest_of(phantom)
    right_half = np.arange(chest.hu.shape[2]) < chest.hu.shape[2] / 2
    hu, lung = (np.where(right_half, voxels, voxels[..., ::-1]) for voxels in (chest.hu, chest.lung))
    symmetric = replace(chest, hu=hu, lung=lung).turned()
    assert lies_turned(symmetric, from_dicom=True)
    with pytest.raises(ImpossibleLungsError, match="mirrored"):
        lies_turned(symmetric)


@pytest.mark.parametrize("scale", [(1.7, 1.7, 1.7), (1, 1, 0.4), (1, 1, 2.5)])
def test_lungs_of_an_impossible_size_are_refused(phantom, scale):
    with pytest.raises(ImpossibleLungsError, match="voxel size"):
        check_lungs(chest_of(phantom, scale=scale))


@pytest.mark.parametrize(
    ("radius_mm", "tissue_hu", "air_mm", "levels"),
    [(80, 40, 20, np.s_[:4]), (80, 900, 60, np.s_[:]), (150, 40, 25, np.s_[3:7])],
    ids=["sinus", "skull", "bowel gas"],
)
def test_air_outside_a_chest_is_not_lung(radius_mm, tissue_hu, air_mm, levels):
    distance = np.broadcast_to(np.hypot(*np.ogrid[-160:160:4, -160:160:4]), (10, 80, 80))
    air = np.zeros(distance.shape, bool)
    air[levels] = distance[levels] < air_mm
    hu = np.where(air | (distance > radius_mm), -1000, tissue_hu)
    with pytest.raises(NoLungsError, match="only air outside a chest"):
        check_lungs(coarse_chest(hu, air, np.array([4.0, 4.0, 8.0])))


def test_a_point_in_a_head_is_not_read_as_a_nodule(engine, phantom):
    distance = np.broadcast_to(np.hypot(*np.ogrid[-120:120:2, -120:120:2]), (4, 120, 120))
    hu = np.select([distance < 12, distance < 80, distance < 88, distance < 94], [-1000, 35, 1200, 40], -1000)
    with pytest.raises(NoLungsError):
        engine.read(Scan(hu.astype(np.int16), np.diag([2.0, 2, 5, 1])), [(100, 100, 10)], force=True, patterns=False)
    assert plainly_shows_lungs(phantom.scan)


def on_a_couch(scan):
    voxels = np.pad(scan.voxels, ((0, 0), (0, 20), (0, 0)), constant_values=-1000)
    voxels[:, -8] = -200
    return replace(scan, voxels=voxels)


def test_the_couch_tells_which_way_the_patient_lies(phantom):
    bare = strided(phantom.scan, (8, 2, 2))
    supine = on_a_couch(bare)
    assert couch_is_in_front(replace(supine, voxels=turned(supine.voxels)))
    assert not couch_is_in_front(supine)
    assert not couch_is_in_front(bare)


def test_prone_entered_as_supine_is_read_as_the_anatomy_lies(engine, phantom):
    true = strided(phantom.scan, (14, 1, 1))
    entered = on_a_couch(replace(true, voxels=turned(true.voxels)))
    seen = []
    mapped = map_patterns(entered, engine.model(PATTERN_TASK), 4, seen.append)
    assert (mapped.quality.turned, mapped.quality.prone, mapped.quality.heart_on_right) == (True, True, False)
    assert "read turned" in mapped.quality.text
    assert seen == sorted(seen)
    expected = turned(phantom.lungs[::14])
    found = mapped.lungs[:, : expected.shape[1]]
    assert (found == expected)[expected > 0].mean() > 0.95
    sides = Scan(mapped.lungs, entered.affine)
    assert (locate(sides, (80, 0, 0)).side, locate(sides, (-80, 0, 0)).side) == (RIGHT, LEFT)


def test_quality_without_the_lungs(phantom):
    slab = Scan(phantom.scan.voxels[50:54], phantom.scan.affine)
    assert scan_quality(slab).text == "Scan quality: no limitation found."
    grain = np.random.default_rng(0).normal(0, 80, slab.voxels.shape).astype(np.int16)
    poor = Scan(slab.voxels + grain, slab.affine * [1, 1, 5, 1], ScanInfo(thickness_mm=5, lossy=True, prone=True))
    quality = scan_quality(poor)
    assert quality.noise_hu == pytest.approx(80, rel=0.15)
    noisy = f"noisy ({quality.noise_hu:.0f} HU)"
    assert quality.remarks == ("prone", "gaps between slices", "thick slices (5 mm)", noisy, "lossy compression")


def test_dense_normal_lung_is_poor_inspiration_and_disease_is_not(phantom):
    chest = chest_of(phantom)
    normal = phantom.patterns[coarse_box(phantom.patterns.shape, phantom.scan.spacing)] == 1
    dense = replace(chest, hu=chest.hu + 150 * chest.lung)
    judged = (
        with_lungs_judged(ScanQuality(), *case, None)
        for case in ((chest, normal), (dense, normal), (dense, ~normal & chest.lung))
    )
    assert [quality.poor_inspiration for quality in judged] == [False, True, False]


def test_quality_survives_measuring_again_and_saving(phantom):
    scan = Scan(phantom.scan.voxels[50:52], phantom.scan.affine)
    patterns, lungs = phantom.patterns[50:52], phantom.lungs[50:52]
    quality = ScanQuality(turned=True, noise_hu=12.5)
    conditions = Conditions(read_manifest(bundled_model("patterns")).stamp, "CPU", True, 1.0, None, quality)
    result = PatternResult(patterns, lungs, measure_maps(scan, patterns, lungs, conditions))
    stored = json.loads(json.dumps(to_plain(remeasure(scan, result).figures)))
    assert from_plain(PatternFigures, stored).quality == quality
    del stored["quality"]
    assert from_plain(PatternFigures, stored).quality is None
