"""The checks, the call of a change and the figures by region, on made-up measurements."""

from dataclasses import replace

import numpy as np
import pytest
from made_up_changes import compared, with_patterns
from made_up_nodules import nodule

from lungtexture.anatomy.quality import ScanQuality
from lungtexture.errors import LungTextureError
from lungtexture.export.change_rows import pattern_change_rows
from lungtexture.export.change_wording import change_text
from lungtexture.export.extents import Extent
from lungtexture.export.pattern_changes import pattern_change_lines, trend
from lungtexture.follow_up.changes import change_of
from lungtexture.follow_up.checks import DaysNeededError, WordNeededError, check_comparable, days_between
from lungtexture.follow_up.match import HIDDEN_GROWTH, SLIGHT_GAIN, TOO_NOISY, Match, Sighting
from lungtexture.follow_up.patterns import region_changes, whole_change
from lungtexture.follow_up.registration import Registration, transformed
from lungtexture.follow_up.sites import View, site_of
from lungtexture.follow_up.study import Study
from lungtexture.follow_up.technique import technique_cautions
from lungtexture.follow_up.volumetry import volumes_at
from lungtexture.nodules.result import UNREAD
from lungtexture.patterns.classes import EMPHYSEMA, FIBROSIS
from lungtexture.scan.crops import voxel_points
from lungtexture.scan.scan import Identifiers, Scan, ScanInfo, ScanOrigin
from lungtexture.simulation.painted_nodules import PaintedNodule
from lungtexture.training.follow_up.scores import Outcome, Score, summary

ORIGIN = (0.0, 0.0, 0.0)


def scan_of(patient="A", date=""):
    origin = ScanOrigin(identifiers=Identifiers(patient_id=patient, study_date=date))
    return Scan(np.zeros((1, 1, 1)), np.eye(4), origin=origin)


def test_the_days_come_from_the_dates_and_else_from_the_reader():
    july, january = scan_of(date="20240701"), scan_of(date="20240101")
    assert (days_between(july, january), days_between(july, january, 9), days_between(january, july)) == (
        182,
        182,
        -182,
    )
    assert (days_between(july, scan_of(), 90), days_between(july, july, 90), days_between(july, july)) == (90, 90, 0)
    with pytest.raises(DaysNeededError):
        days_between(july, scan_of())
    with pytest.raises(LungTextureError, match="from 0"):
        days_between(july, scan_of(), -1)


def test_another_patient_or_a_later_prior_needs_the_readers_word():
    check_comparable(scan_of("A"), scan_of(""))
    with pytest.raises(WordNeededError, match=r"different patient IDs.*later scan") as raised:
        check_comparable(scan_of("A", "20240101"), scan_of("B", "20240701"))
    assert raised.value.doubts == ("other-patient", "prior-is-later")


def test_a_registration_follows_scans_that_are_moved():
    rng = np.random.default_rng(0)
    registration = Registration(
        rng.normal(size=(4, 4, 4, 3)).astype(np.float32), np.diag([10, 10, 10, 1.0]), np.eye(4), 1
    )
    ours, theirs = np.eye(4)[[1, 2, 0, 3]], np.eye(4)[[2, 0, 1, 3]]
    ours[:3, 3], theirs[:3, 3] = rng.normal(0, 50, (2, 3))
    points = rng.uniform(-10, 40, (20, 3))
    moved = registration.moved(ours, theirs).to_prior(transformed(ours, points))
    assert moved == pytest.approx(transformed(theirs, registration.to_prior(points)), abs=1e-4)


def called(now, ratio, noise=0.15, prior_texture="solid", cores_mm3=(None, None), prior=None, free=1.0):
    here = Sighting(ORIGIN, now.id, now.texture, now.diameter_mm, None, 100 * ratio, cores_mm3[0])
    there = Sighting(ORIGIN, "", prior_texture, 1.0, 0.0, 100.0, cores_mm3[1])
    return change_of(Match(here, there, noise * 100 * min(ratio, 1), free_share=free), now, prior, 100)


@pytest.mark.parametrize(
    ("size", "ratio", "noise", "change"),
    [
        (10, 1.14, 0.15, "stable"),
        (10, 1 / 1.24, 0.15, "stable"),
        (10, 1.26, 0.15, "growing"),
        (10, 1 / 1.26, 0.15, "smaller"),
        (5, 1.4, 0.5, "stable"),
        (32, 1.2, 0.15, "growing"),
        (32, 1.2, 0.21, "uncertain"),
        (20, 1.0, 0.5, "uncertain"),
    ],
)
def test_no_change_is_called_within_the_noise(size, ratio, noise, change):
    row = called(nodule("solid", size), ratio, noise)
    assert (row.change, row.doubt) == (change, TOO_NOISY if change == "uncertain" else "")


@pytest.mark.parametrize(
    ("size", "ratio", "free", "change", "doubt"),
    [
        (10, 1.2, 1.0, "uncertain", SLIGHT_GAIN),
        (10, 1.2, 0.6, "growing", ""),
        (10, 1.12, 0.6, "uncertain", HIDDEN_GROWTH),
        (10, 1.05, 0.6, "stable", ""),
        (30, 1.0, 0.5, "uncertain", HIDDEN_GROWTH),
    ],
)
def test_a_gain_that_is_slight_or_may_be_hidden_is_not_called_stable(size, ratio, free, change, doubt):
    row = called(nodule("solid", size), ratio, free=free)
    assert (row.change, row.doubt) == (change, doubt)


def test_the_priors_size_and_the_doubling_time_follow_from_the_volumes():
    row = called(nodule("solid", 10), 8)
    assert (row.prior_size.diameter_mm, row.volume_change_percent) == pytest.approx((5, 700))
    assert row.doubling_days == pytest.approx(100 / 3)


def test_a_remnant_is_not_scaled_up_to_the_priors_size():
    row = called(nodule("solid", 4), 0.1, prior=nodule("solid", 12))
    assert (row.change, row.prior_size.diameter_mm) == ("smaller", 12)


def test_a_new_solid_part_is_growth_in_a_nodule_of_the_same_size():
    row = called(nodule("part-solid", 15, 4), 1, prior_texture="non-solid", cores_mm3=(30, 1))
    assert (row.change, row.solid_grew, row.prior_size.solid_diameter_mm) == ("growing", True, 0)
    retyped = called(nodule("part-solid", 15, 4), 1, prior_texture="non-solid", cores_mm3=(30, 27))
    assert (retyped.change, retyped.solid_grew) == ("stable", False)


def test_the_size_of_a_proposal_in_the_prior_is_explained_too():
    proposal = replace(nodule("solid", 9), status=UNREAD)
    assert "(the prior alone read 9.0 mm)" in change_text(called(nodule("solid", 7), 1, prior=proposal))


def test_another_type_without_a_measurable_change_is_not_told_as_one():
    prior = nodule("part-solid", 8, 5.6)
    text = change_text(called(nodule("non-solid", 7), 1, cores_mm3=(8, 9), prior=prior))
    assert "from 7.0 to 7.0 mm measured alike (the prior alone read 8.0 mm); typed part-solid in the prior" in text
    assert "solid part from 5.8 to 0.0 mm" in change_text(
        called(nodule("non-solid", 7), 1, cores_mm3=(0, 100), prior=prior)
    )


def test_the_readers_sizes_and_word_come_first():
    typed = called(nodule("solid", 10, diameter_mm=12), 1, prior=nodule("solid", 10))
    assert (typed.change, typed.growth_mm, typed.volume_change_percent) == ("growing", 2, None)
    said = called(nodule("solid", 10, change="stable"), 2)
    assert (said.change, said.measured_change) == ("stable", "growing")


def view_of(painted, spacing, outline_mm, rng):
    """Beside a wall, on a grid that lies anyhow to the nodule."""
    affine = np.diag([*spacing, 1.0])
    affine[:3, 3] = rng.uniform(-25, -22, 3)
    shape = tuple((48 / np.array(spacing[::-1])).astype(int))
    scan = Scan(rng.normal(-850, 20, shape), affine, ScanInfo(thickness_mm=spacing[2]))
    points = voxel_points(scan)
    scan.voxels[...] += 880 * (0.5 + (points[..., 0] - 5) / 1.5).clip(0, 1)
    painted.paint(scan, np.zeros(3), spacing[2])
    return View(scan, np.zeros(3), np.eye(3), Scan(np.linalg.norm(points, axis=-1) < outline_mm / 2, affine))


@pytest.mark.parametrize("growth_mm", [0, 2])
def test_volumes_agree_across_slices_and_outlines_that_differ(growth_mm):
    rng = np.random.default_rng(growth_mm)
    painted = PaintedNodule.random(rng, "solid", 6)
    thin = view_of(painted, (0.6, 0.6, 1.0), 6, rng)
    thick = view_of(painted.grown(growth_mm), (0.8, 0.8, 3.0), 7.5 + growth_mm, rng)
    now, before = volumes_at(site_of(thick, thin), solid=True).whole_mm3
    assert before == pytest.approx(np.pi / 6 * 6**3, rel=0.15)
    assert now / before == pytest.approx((1 + growth_mm / 6) ** 3, rel=0.1)


def test_a_nodule_against_a_wall_shows_about_the_free_share_of_its_gain():
    rng = np.random.default_rng(0)
    painted = PaintedNodule.random(rng, "solid", 18)
    views = (view_of(painted.grown(more), (0.8, 0.8, 1.0), 18 + more, rng) for more in (2, 0))
    volumes = volumes_at(site_of(*views), solid=True)
    gain, true_gain = volumes.whole_mm3[0] / volumes.whole_mm3[1] - 1, (20 / 18) ** 3 - 1
    assert gain < 0.8 * true_gain
    assert gain / volumes.free_share == pytest.approx(true_gain, rel=0.2)


def test_patterns_change_beside_the_lungs_volume_and_the_technique_is_named(phantom, phantom_result):
    figures = replace(phantom_result.figures, partial=False, quality=ScanQuality(thickness_mm=1.0))
    right = figures.regions["right"]
    less = replace(
        right,
        lung_ml=right.lung_ml * 1.25,
        ml=right.ml | {FIBROSIS.key: right.ml[FIBROSIS.key] - 20},
        percent=right.percent | {FIBROSIS.key: right.percent[FIBROSIS.key] - 2},
    )
    before = replace(
        figures, regions={"whole": replace(less, lung_ml=9000), "right": less}, quality=ScanQuality(thickness_mm=5.0)
    )
    _, change = region_changes(figures, before)
    assert (change.change_ml(FIBROSIS), change.change_points(FIBROSIS)) == pytest.approx((20, 2))
    assert (change.ild_change_ml, change.lung_change_percent) == pytest.approx((20, -20))
    now, then = (Study(phantom.scan, replace(phantom_result, figures=each)) for each in (figures, before))
    breath, slices = technique_cautions(now, then)
    assert "shallower breath" in breath and "1 mm thick, and 5 mm" in slices
    assert technique_cautions(now, now) == []


@pytest.mark.parametrize(
    ("lungs", "kernel", "alike", "grown"),
    [
        (1.0, None, None, True),
        (0.85, None, None, True),
        (1.15, None, None, False),
        (1.0, "sharp", None, False),
        (1.15, "sharp", 5.0, True),
        (1.0, None, 0.5, False),
    ],
)
def test_more_emphysema_is_not_called_where_a_deeper_breath_or_the_kernel_explains_it(lungs, kernel, alike, grown):
    prior, reading = (with_patterns((np.s_[2:top, 5:36, 3:21], EMPHYSEMA.value)) for top in (12, 16))
    before, now = prior.mapped.figures, reading.mapped.figures
    whole = replace(now.regions["whole"], lung_ml=lungs * now.regions["whole"].lung_ml)
    before = replace(before, densitometry=replace(before.densitometry, kernel="smooth"))
    now = replace(now, regions=now.regions | {"whole": whole}, densitometry=replace(now.densitometry, kernel=kernel))
    reading = compared(with_figures(reading, now), with_figures(prior, before))
    reading = replace(reading, comparison=replace(reading.comparison, alike_points=alike))
    row = next(row for row in pattern_change_rows(reading) if row["pattern"] == EMPHYSEMA.key)
    assert row["change_points"] > 2 and row["beyond_noise"] == grown == reading.new_disease.any()
    change = reading.region_changes[0]
    line = pattern_change_lines(now, before, change)[0]
    assert ("may explain" not in line) == grown and ("today's breath" in line) == (alike is not None)
    assert trend(Extent((EMPHYSEMA,), now), before, change).increased == grown and row["alike_points"] == alike


def test_emphysema_that_a_shallower_breath_hides_is_told_unless_a_correction_or_the_scanner_may_explain_it():
    figures = with_patterns((np.s_[2:12, 5:36, 3:21], EMPHYSEMA.value)).mapped.figures
    hidden = whole_change(figures, figures, 5.0)
    told = "+5.0 points with the prior read at today's breath"
    assert told in pattern_change_lines(figures, figures, hidden)[0]
    assert told in trend(Extent((EMPHYSEMA,), figures), figures, hidden).text
    assert not whole_change(replace(figures, edited=True), figures, 5.0).differs_alike
    assert [replace(hidden, air_drift_hu=hu).differs_alike for hu in (-10, 10)] == [False, True]


def test_a_fissure_that_was_not_seen_is_named_as_a_weakness():
    reading = with_patterns()
    figures = reading.mapped.figures
    edited = with_figures(reading, replace(figures, lobes=replace(figures.lobes, edited=True)))
    assert "Not all fissures were seen" in technique_cautions(edited.study, reading.study)[0]
    assert technique_cautions(edited.study, edited.study) == []


def with_figures(reading, figures):
    return replace(reading, mapped=replace(reading.mapped, figures=figures))


def test_the_evaluation_counts_an_uncertain_call_as_wrong():
    outcomes = [
        Outcome("stable", "stable", True, 2.0),
        Outcome("stable", "uncertain", False),
        Outcome("new", "new", False),
    ]
    text = "\n".join(summary([Score("a", outcomes, 0.5, 0.9, 3.0, ("fibrosis", -2.0), 0.0, False, ("fibrosis", -2.0))]))
    assert "unchanged: 1 of 2, 50.0 %" in text and "1 uncertain" in text and "within 1.5 in 0 of 1" in text
