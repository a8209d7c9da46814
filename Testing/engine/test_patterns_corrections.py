"""Edits, slice overrides, nodules, and the resampling under the analysis."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from lungtexture.errors import LungTextureError
from lungtexture.measurement.corrections import remeasure, with_edits
from lungtexture.patterns.figures import main_labels, override_slice
from lungtexture.patterns.sampling import Resampler
from lungtexture.reading import Reading
from lungtexture.scan.grids import Axis, regrid
from lungtexture.scan.scan import Scan


def test_an_edit_moves_the_figures_and_keeps_the_models_answer(phantom, phantom_result):
    edited = phantom_result.patterns.copy()
    edited[edited == 4] = 1
    edited[60, 120:130, 10:20] = 6  # In the right chest wall.
    result = Reading(phantom.scan, phantom_result).with_edited_maps(edited).patterns
    row = result.figures.slice_at(-61)
    assert (row.label, row.model_label) == ("consolidation", "fibrosis")
    assert result.figures.edited and result.figures.regions["whole"].ml["fibrosis"] == 0
    assert (result.lungs[60, 120:130, 10:20] == 1).all()


def test_erased_lung_is_normal_and_only_the_lung_map_takes_it_away(phantom, phantom_result):
    before = phantom_result.figures.regions
    erased = np.where(phantom_result.patterns == 4, 0, phantom_result.patterns)
    whole = Reading(phantom.scan, phantom_result).with_edited_maps(erased).patterns.figures.regions["whole"]
    assert whole.lung_ml == pytest.approx(before["whole"].lung_ml)
    assert whole.ml["normal"] == pytest.approx(before["whole"].ml["normal"] + before["whole"].ml["fibrosis"])

    kept = phantom_result.patterns.copy()
    left = with_edits(phantom.scan, phantom_result, lungs=np.where(phantom_result.lungs == 2, 2, 0))
    assert remeasure(phantom.scan, left).figures.regions["whole"].ml == pytest.approx(before["left"].ml)
    assert np.array_equal(phantom_result.patterns, kept)
    with pytest.raises(LungTextureError, match="lung map"):
        with_edits(phantom.scan, phantom_result, lungs=kept)


def test_an_override_survives_remeasuring_and_can_be_undone(phantom, phantom_result):
    figures = override_slice(phantom_result.figures, 21, "fibrosis")
    again = remeasure(phantom.scan, replace(phantom_result, figures=figures))
    row = again.figures.slice_at(21)
    assert (row.label, row.model_label, row.overridden) == ("fibrosis", "normal", True)
    assert not again.figures.edited
    assert override_slice(figures, 21, None) == phantom_result.figures
    for name, region in phantom_result.figures.regions.items():
        assert again.figures.regions[name] == region


def test_a_nodule_does_not_count_as_a_pattern(phantom, phantom_result):
    affine = np.eye(4)
    affine[:3, 3] = np.array(phantom.nodules[0].point) - 8
    hazy = with_edits(phantom.scan, phantom_result, np.where(phantom_result.lungs > 0, 3, 0))
    result = remeasure(phantom.scan, hazy, nodules=[Scan(np.ones((17, 17, 17), np.uint8), affine)])
    assert 0.5 < result.figures.slice_at(1).percent["normal"] < 5
    assert set(result.patterns[result.patterns != hazy.patterns]) == {1}


@pytest.mark.parametrize("s_mm, label, cause", [(500, "normal", "no lung"), (21, "pneumonia", "not a pattern")])
def test_a_bad_override_is_refused(phantom_result, s_mm, label, cause):
    with pytest.raises(LungTextureError, match=cause):
        override_slice(phantom_result.figures, s_mm, label)


def test_the_largest_pattern_labels_a_slice_from_five_per_cent():
    counts = np.array([[96, 0, 4, 0, 0, 0], [95, 0, 5, 0, 0, 0], [92, 0, 4, 0, 0, 4], [80, 0, 6, 0, 0, 14], [0] * 6])
    assert main_labels(counts).tolist() == [0, 2, 0, 5, 0]


@pytest.mark.parametrize("seed", range(12))
def test_resampling_keeps_positions(seed):
    rng = np.random.default_rng(seed)
    source = tuple(Axis(rng.uniform(-50, 50), rng.uniform(0.3, 2.5), int(rng.integers(90, 200))) for _ in range(2))
    target = regrid(source, rng.uniform(0.5, 2), 4)
    resampler = Resampler(source, target, "cpu")
    ramp = torch.tensor(source[0].centres[:, None] + source[1].centres)
    expected, inner = target[0].centres[:, None] + target[1].centres, np.s_[6:-6, 6:-6]
    assert np.abs(resampler.smooth(ramp).numpy() - expected)[inner].max() < 0.15
    assert (
        np.abs(resampler.nearest(ramp).numpy() - expected)[inner].max() <= (source[0].step_mm + source[1].step_mm) / 2
    )
