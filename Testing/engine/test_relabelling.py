"""Calling a region, a slice or a class something else, and slivers of lung."""

from dataclasses import replace

import numpy as np
import pytest
from made_up_lobes import SHAPE, box_lungs, box_result, box_scan

from lungtexture.errors import LungTextureError
from lungtexture.measurement.corrections import remeasure, with_edits
from lungtexture.measurement.relabelling import relabel_class, relabel_region, relabel_slices
from lungtexture.patterns.classes import BY_KEY
from lungtexture.patterns.figures import override_slice
from lungtexture.scan.scan import Scan

SCAN = box_scan()
FIRST, SECOND, SCAR = np.s_[20:24, 6:16, 5:15], np.s_[20:24, 22:32, 30:40], np.s_[5:8, 22:32, 5:15]
HAZY_S, NORMAL_S = 63, 42


@pytest.fixture
def result():
    overlay = np.ones(SHAPE, np.uint8)
    overlay[FIRST] = overlay[SECOND] = 3
    overlay[SCAR] = 4
    overlay[SCAR][0] = 7
    overlay[21, 30:33, 5:8] = 2
    return box_result(SCAN, overlay)


def test_a_region_changes_alone_and_its_lobe_follows(result):
    before = result.patterns.copy()
    after = remeasure(SCAN, relabel_region(SCAN, result, (30, 30, HAZY_S), "consolidation"))
    old, new = result.figures.regions, after.figures.regions
    assert new["RUL"].ml["consolidation"] == old["RUL"].ml["ground_glass"] > 0
    assert new["left"] == old["left"] and after.figures.edited
    assert np.array_equal(result.patterns, before)


def test_a_class_changes_everywhere_and_fibrosis_takes_its_honeycombing_along(result):
    old = result.figures.regions["whole"]
    new = remeasure(SCAN, relabel_class(SCAN, result, "fibrosis", "ground_glass")).figures.regions["whole"]
    assert (new.ml["fibrosis"], new.honeycombing_ml) == (0, 0)
    assert new.ml["ground_glass"] == pytest.approx(old.ild_ml)
    plain = remeasure(SCAN, relabel_class(SCAN, result, "honeycombing", "fibrosis")).figures.regions["whole"]
    assert (plain.ml["fibrosis"], plain.honeycombing_ml) == (pytest.approx(old.ml["fibrosis"]), 0)


@pytest.mark.parametrize(
    "s_mm, label, shares",
    [
        (HAZY_S, "fibrosis", {"fibrosis": 200, "emphysema": 9, "ground_glass": 0}),
        (HAZY_S, "normal", {"normal": 1152}),
        (NORMAL_S, "emphysema", {"emphysema": 1152}),
    ],
)
def test_a_slices_label_changes_its_shares_and_no_others(result, s_mm, label, shares):
    figures = remeasure(SCAN, relabel_slices(SCAN, result, [(s_mm, label)])).figures
    row = figures.slice_at(s_mm)
    assert (row.label, row.overridden, figures.edited) == (label, True, False)
    assert {key: row.percent[key] * 1152 / 100 for key in shares} == pytest.approx(shares)
    assert [other for other in figures.slices if other not in result.figures.slices] == [row]
    assert figures.regions["whole"].ml[label] > result.figures.regions["whole"].ml[label]


@pytest.mark.parametrize("seed", range(4))
def test_only_a_slices_last_label_counts_and_none_takes_it_back(result, seed):
    rng = np.random.default_rng(seed)
    s_mm = rng.choice([HAZY_S, NORMAL_S, 15])
    changed = result
    for label in rng.choice(list(BY_KEY), 4).tolist():
        changed = remeasure(SCAN, relabel_slices(SCAN, changed, [(s_mm, label)]))
        assert np.array_equal(changed.overlay(), relabel_slices(SCAN, result, [(s_mm, label)]).overlay())
    back = remeasure(SCAN, relabel_slices(SCAN, changed, [(s_mm, None)]))
    assert np.array_equal(back.overlay(), result.overlay()) and back.figures == result.figures


def test_taking_a_label_back_keeps_what_was_painted_since(result):
    called = relabel_slices(SCAN, result, [(HAZY_S, "fibrosis")])
    painted = called.patterns.copy()
    painted[21, 6:8, 5:15] = 6
    back = relabel_slices(SCAN, with_edits(SCAN, called, painted), [(HAZY_S, None)])
    assert np.bincount(back.patterns[FIRST][1].ravel()).tolist() == [0, 0, 0, 80, 0, 0, 20]


def test_a_slice_is_found_in_a_scan_that_is_stored_sagittally(result):
    scan = Scan(SCAN.voxels.T, SCAN.affine[:, [2, 1, 0, 3]])
    maps = {name: getattr(result, name).T for name in ("patterns", "lungs", "honeycombing", "lobes")}
    called = relabel_slices(scan, replace(result, **maps), [(HAZY_S, "fibrosis")])
    assert np.array_equal(called.patterns.T, relabel_slices(SCAN, result, [(HAZY_S, "fibrosis")]).patterns)


def test_a_label_that_an_earlier_release_stored_leaves_its_figures(result):
    stored = replace(result, figures=override_slice(result.figures, HAZY_S, "fibrosis"))
    assert remeasure(SCAN, stored).figures == stored.figures
    assert remeasure(SCAN, relabel_slices(SCAN, stored, [(HAZY_S, None)])).figures == result.figures


@pytest.mark.parametrize(
    "call, arguments, cause",
    [
        (relabel_region, ((30, 30, NORMAL_S), "fibrosis"), "no abnormal pattern"),
        (relabel_region, ((30, -90, HAZY_S), "fibrosis"), "no abnormal pattern"),
        (relabel_region, ((30, 30, HAZY_S), "pneumonia"), "not a pattern"),
        (relabel_class, ("normal", "fibrosis"), "Normal lung"),
        (relabel_class, ("micronodules", "fibrosis"), "has no"),
        (relabel_slices, ([(500, "fibrosis")],), "no lung"),
    ],
)
def test_what_cannot_be_relabelled_is_refused(result, call, arguments, cause):
    with pytest.raises(LungTextureError, match=cause):
        call(SCAN, result, *arguments)


def test_a_sliver_gets_no_label_but_counts_in_the_volumes():
    lungs = box_lungs()
    lungs[1, 10:14, 5:10] = 1
    overlay = np.ones(SHAPE, np.uint8)
    overlay[1:3] = 6
    figures = box_result(SCAN, overlay, lungs).figures
    sliver, whole_slice = figures.slice_at(3), figures.slice_at(6)
    assert (sliver.sliver, sliver.tags, sliver.percent["consolidation"]) == (True, ("normal",), 100)
    assert (whole_slice.sliver, whole_slice.label) == (False, "consolidation")
    assert figures.regions["whole"].ml["consolidation"] == pytest.approx(sliver.lung_ml + whole_slice.lung_ml)
    assert override_slice(override_slice(figures, 3, "fibrosis"), 3, None) == figures
