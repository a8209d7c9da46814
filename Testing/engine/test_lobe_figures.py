"""Figures by lobe through the reader's edits, and the lobe of a point."""

import json
from dataclasses import replace

import numpy as np
import pytest
from made_up_lobes import SHAPE, box_lungs, box_result, box_scan
from scipy.spatial.transform import Rotation

from lungtexture.anatomy.lobes.locating import LOBE_REACH_MM, locate_point
from lungtexture.anatomy.lobes.result import SMALL, LobeResult
from lungtexture.anatomy.regions import DIVISIONS, LOBE_SIDES, LOBE_VALUES, LUL, RIGHT, SIDE_VALUES, Location
from lungtexture.errors import LungTextureError
from lungtexture.measurement.corrections import remeasure, with_edits, with_lobes
from lungtexture.patterns.classes import LISTED
from lungtexture.patterns.result import PatternFigures
from lungtexture.records import from_plain, to_plain
from lungtexture.scan.crops import crop_around
from lungtexture.scan.scan import Scan

SCAN = box_scan()
VOXEL_ML = SCAN.voxel_mm3 / 1000
NEAR_THE_UNSEEN_FISSURE = (30, 24, 52)


def painted(rng, labels, highest):
    labels = labels.copy()
    for _ in range(4):
        corner = rng.integers(SHAPE)
        labels[tuple(map(slice, corner, corner + rng.integers(2, 14, 3)))] = rng.integers(highest + 1)
    return labels


@pytest.mark.parametrize("seed", range(8))
def test_after_any_edits_the_lobes_fill_their_lungs_and_their_figures_add_up(seed):
    rng = np.random.default_rng(seed)
    result = box_result(SCAN, painted(rng, np.ones(SHAPE, np.uint8), 7))
    for name, highest in rng.permutation([("patterns", 6), ("lungs", 2), ("lobes", 5)]):
        result = with_edits(SCAN, result, **{name: painted(rng, getattr(result, name), int(highest))})
        result = remeasure(SCAN, result)
        regions = result.figures.regions
        for side, value in SIDE_VALUES.items():
            own = [lobe for lobe in LOBE_SIDES if LOBE_SIDES[lobe] == side]
            assert np.array_equal(np.isin(result.lobes, [LOBE_VALUES[lobe] for lobe in own]), result.lungs == value)
            for pattern in LISTED:
                total = sum(regions[lobe.key].volume(pattern) for lobe in own)
                assert total == pytest.approx(regions[side.key].volume(pattern))
        for lobe, value in LOBE_VALUES.items():
            counted = np.count_nonzero((result.lobes == value) & (result.patterns == 3))
            assert regions[lobe.key].ml["ground_glass"] == pytest.approx(counted * VOXEL_ML)


def test_a_lobe_that_the_reader_paints_over_is_empty_and_the_patterns_count_as_unedited():
    before = box_result(SCAN)
    after = remeasure(SCAN, with_edits(SCAN, before, lobes=np.where(before.lobes == 2, 1, before.lobes)))
    old, new = before.figures.regions, after.figures.regions
    assert (new["RML"].lung_ml, new["RUL"].lung_ml) == (0, pytest.approx(old["RUL"].lung_ml + old["RML"].lung_ml))
    assert after.figures.lobes.edited and not after.figures.edited


def test_an_untold_lung_has_no_figures_until_the_reader_draws_its_lobes():
    whole = box_result(SCAN)
    findings = replace(whole.figures.lobes, untold={"right": SMALL})
    result = with_lobes(SCAN, whole, LobeResult(whole.lobes * (whole.lungs == 2), findings))
    result = remeasure(SCAN, with_edits(SCAN, result, lungs=result.lungs))
    assert [lobe.key for lobe in result.figures.divisions[-1].regions] == ["LUL", "LLL"]
    assert "right lung cannot be told" in result.figures.lobes.cautions[0]
    assert result.locate(SCAN, NEAR_THE_UNSEEN_FISSURE) == Location(RIGHT)

    drawn = remeasure(SCAN, with_edits(SCAN, result, lobes=whole.lobes))
    assert drawn.figures.regions == whole.figures.regions
    assert drawn.figures.lobes.cautions == []


def test_without_their_map_the_lobes_figures_go():
    figures = remeasure(SCAN, replace(box_result(SCAN), lobes=None)).figures
    assert figures.lobes is None and figures.divisions == DIVISIONS and "RUL" not in figures.regions


def test_a_map_that_is_none_of_lobes_is_refused():
    with pytest.raises(LungTextureError, match="lobe map"):
        with_edits(SCAN, box_result(SCAN), lobes=box_lungs() * 3)


def test_the_figures_survive_json():
    figures = box_result(SCAN).figures
    assert from_plain(PatternFigures, json.loads(json.dumps(to_plain(figures)))) == figures


@pytest.mark.parametrize(
    "point, key, phrase, upper",
    [
        ((30, 24, 75), "RUL", "right upper lobe", True),
        (NEAR_THE_UNSEEN_FISSURE, "RUL|RML", "right upper or middle lobe", None),
        ((30, 62, 75), "RLL", "right lower lobe", False),  # As near to a fissure that was seen.
        ((137, 24, 52), "LUL", "left upper lobe", True),  # At the pleura, outside the map.
        ((71, 24, 75), None, "", None),  # Between the lungs.
        ((400, 24, 75), None, "", None),
    ],
)
def test_a_point_has_its_lobe_or_both_near_an_unseen_fissure(point, key, phrase, upper):
    result = box_result(SCAN)
    location = result.locate(SCAN, point)
    assert (location.lobe_key, location.phrase, location.upper_lobe) == (key, phrase, upper)
    crops = (crop_around(Scan(labels, SCAN.affine), point, LOBE_REACH_MM) for labels in (result.lungs, result.lobes))
    assert locate_point(SCAN, *crops, result.figures.lobes, point) == location


def test_the_readers_word_settles_a_doubt():
    result = box_result(SCAN)
    assert result.locate(SCAN, NEAR_THE_UNSEEN_FISSURE, chosen="LUL").lobe == LUL
    with pytest.raises(LungTextureError, match="not a lobe"):
        result.locate(SCAN, NEAR_THE_UNSEEN_FISSURE, chosen="lingula")
    moved = result.lobes.copy()
    moved[:22][moved[:22] == 1] = 2
    assert with_edits(SCAN, result, lobes=moved).locate(SCAN, (30, 24, 67)).lobe_key == "RUL"


def test_a_doubt_stays_in_its_place_when_the_scan_is_moved_and_its_slices_reversed():
    result = box_result(SCAN)
    move = np.eye(4)
    move[:3] = np.c_[Rotation.from_euler("x", 20, degrees=True).as_matrix(), (40, -70, 300)]
    reverse = np.diag([1.0, 1, -1, 1])
    reverse[2, 3] = SHAPE[0] - 1
    scan = Scan(SCAN.voxels[::-1], move @ SCAN.affine @ reverse)
    result = replace(result, lungs=result.lungs[::-1], lobes=result.lobes[::-1])
    assert result.locate(scan, move[:3] @ (*NEAR_THE_UNSEEN_FISSURE, 1)).lobe_key == "RUL|RML"
