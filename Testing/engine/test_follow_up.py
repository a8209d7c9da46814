"""The phantom against its simulated next scan, with the true lungs and the real nodule model."""

from dataclasses import replace

import numpy as np
import pytest

from lungtexture.anatomy.quality import ScanQuality
from lungtexture.anatomy.regions import LEFT_LUNG
from lungtexture.errors import LungTextureError
from lungtexture.follow_up.analysis import compare, rematch
from lungtexture.follow_up.checks import OTHER_LUNGS, WordNeededError
from lungtexture.follow_up.match import NOT_COVERED, NOT_LOOKED_FOR, REJECTED_HERE, Match, Mend
from lungtexture.follow_up.rereading import emphysema_alike
from lungtexture.follow_up.study import Study
from lungtexture.nodules.marks import Overrides
from lungtexture.patterns.classes import EMPHYSEMA, FIBROSIS, NORMAL
from lungtexture.records import from_plain, to_plain
from lungtexture.scan.crops import crop, voxel_points
from lungtexture.scan.geometry import on_grid
from lungtexture.scan.scan import Scan
from lungtexture.simulation.follow_up_phantom import make_follow_up

DAYS = 200
COARSE = np.diag([4.0, 4.0, 2.0, 1.0])


@pytest.fixture(scope="module")
def follow_up(phantom):
    return make_follow_up(phantom)


@pytest.fixture(scope="module")
def prior(phantom, phantom_result, engine):
    maps = replace(phantom_result, patterns=phantom.patterns, lungs=phantom.lungs, honeycombing=None)
    nodules = [engine.read_nodule(phantom.scan, nodule.point) for nodule in phantom.nodules]
    nodules[2] = nodules[2].with_overrides(Overrides(suspicious=True, benign=True))
    return Study(phantom.scan, maps, nodules, ["stable", "gone", "growing"])


@pytest.fixture(scope="module")
def current(phantom, prior, follow_up, engine):
    """Only the new nodule is marked."""
    scan = follow_up.scan
    grid = Scan(scan.voxels[::2, ::4, ::4], scan.affine @ COARSE)
    index = np.rint(phantom.scan.to_index(follow_up.breath.to_first(voxel_points(grid))))
    places = tuple(np.moveaxis(index.clip(0, np.array(phantom.lungs.shape[::-1]) - 1).astype(int), -1, 0)[::-1])
    patterns, lungs = (
        on_grid(Scan(labels[places], grid.affine), scan.affine, scan.voxels.shape)
        for labels in (phantom.patterns, phantom.lungs)
    )
    new = engine.read_nodule(scan, follow_up.places["new"][0])
    return Study(scan, replace(prior.patterns, patterns=patterns, lungs=lungs), [new], ["new"])


@pytest.fixture(scope="module")
def compared(current, prior, engine):
    return compare(current, prior, engine.read_nodule, DAYS)


@pytest.fixture(scope="module")
def whole(current, compared):
    """With the prior's nodules that are still there."""
    return replace(current, nodules=[*current.nodules, *compared.carried], names=["new", "stable", "growing"])


def never_read(scan, point, force):
    raise AssertionError("A standing match was looked for again.")


def changes(comparison, study):
    return {(row.name, row.prior_name): row for row in comparison.nodule_changes(study)}


def lung_points(study):
    voxels = np.random.default_rng(0).choice(np.flatnonzero(study.mapped.lungs), 200)
    return study.scan.to_world(np.transpose(np.unravel_index(voxels, study.scan.voxels.shape)[::-1]))


def part_of(study, box):
    maps = replace(study.mapped, patterns=study.mapped.patterns[box], lungs=study.mapped.lungs[box])
    return Study(crop(study.scan, box), maps)


def test_points_are_mapped_both_ways(current, compared, follow_up):
    registration = compared.comparison.registration
    points = lung_points(current)
    errors = np.linalg.norm(registration.to_prior(points) - follow_up.breath.to_first(points), axis=1)
    assert errors.mean() < 1
    assert np.abs(registration.to_current(registration.to_prior(points)) - points).max() < 0.05


def test_each_nodule_is_found_in_the_other_scan_and_gets_its_change(compared, whole, follow_up):
    rows = compared.comparison.nodule_changes(whole)
    assert [(row.name or row.prior_name, row.change) for row in rows] == [
        (change, change) for change in ("new", "stable", "growing", "gone")
    ]
    for row in rows:
        assert np.abs(np.array([row.point, row.prior_point]) - follow_up.places[row.change]).max() < 2
    _, stable, growing, _ = rows
    assert abs(stable.volume_change_percent) < 10 and stable.doubling_days is None
    assert growing.growth_mm == pytest.approx(4, abs=0.7)
    assert growing.doubling_days == pytest.approx(DAYS / np.log2((16 / 12) ** 3), rel=0.2)


def test_a_carried_nodule_keeps_only_the_marks_that_cannot_soften_its_advice(compared):
    assert compared.carried[1].findings.overrides == Overrides(suspicious=True)


@pytest.mark.parametrize(("probability", "change"), [(0.8, "gone"), (0.97, "smaller")])
def test_a_speck_where_a_nodule_was_is_its_remnant_only_if_the_model_is_sure(
    compared, whole, engine, probability, change
):
    def read(scan, point, force):
        speck = engine.read_nodule(scan, point, True)
        sizes = replace(speck.findings.sizes, diameter_mm=4.0)
        seen = replace(speck.findings, centre=point, sizes=sizes, forced=False, nodule_probability=probability)
        return replace(speck, findings=replace(seen, cut_off=False))

    kept = tuple(match for match in compared.comparison.matches if match.current.texture)
    again = rematch(whole, replace(compared.comparison, matches=kept), read)
    marked = replace(whole, nodules=[*whole.nodules, *again.carried], names=())
    assert again.comparison.nodule_changes(marked)[-1].change == change


def test_an_outline_that_has_spread_does_not_make_a_nodule_stable(compared, whole, engine):
    def read(scan, point, force):
        blob = engine.read_nodule(scan, point, True)
        sizes = replace(blob.findings.sizes, diameter_mm=60.0)
        return replace(blob, findings=replace(blob.findings, sizes=sizes))

    unmarked = replace(compared.comparison.prior, nodules=(), names=())
    stable = replace(whole, nodules=whole.nodules[1:2], names=())
    again = rematch(stable, replace(compared.comparison, prior=unmarked, matches=()), read)
    assert [row.change for row in again.comparison.nodule_changes(stable)] == ["uncertain"]


def test_stored_matches_stand_and_are_not_looked_for_again(compared, whole):
    matches = tuple(from_plain(Match, to_plain(match)) for match in compared.comparison.matches)
    again = rematch(whole, replace(compared.comparison, matches=matches), never_read)
    assert not again.carried and not again.comparison.is_outdated(whole)
    assert changes(again.comparison, whole) == changes(compared.comparison, whole)


def test_a_changed_nodule_is_uncertain_until_it_is_matched_again(compared, whole):
    new, stable, growing = whole.nodules
    retyped = replace(whole, nodules=[new, stable.with_overrides(Overrides(texture="solid")), growing])
    assert compared.comparison.is_outdated(retyped)
    assert changes(compared.comparison, retyped)["stable", ""].doubt == NOT_LOOKED_FOR
    assert changes(rematch(retyped, compared.comparison, never_read).comparison, retyped)["stable", "stable"].size


def test_a_proposal_on_a_nodule_of_the_prior_is_accepted_and_a_rejection_is_obeyed(compared, whole, engine):
    new, stable, growing = whole.nodules
    judged = replace(
        whole, nodules=[new.with_status("unread"), stable.with_status("rejected"), growing.with_status("unread")]
    )
    again = rematch(judged, compared.comparison, engine.read_nodule)
    assert [(each.findings.id, each.findings.status) for each in again.carried] == [(growing.findings.id, "accepted")]
    rows = changes(again.comparison, judged)
    assert rows["new", ""].unread and rows["", "stable"].doubt == REJECTED_HERE


def test_the_reader_mends_matches(compared, whole, prior):
    new, stable, growing = (nodule.findings.id for nodule in whole.nodules)
    was_stable, _, was_growing = (nodule.findings.id for nodule in prior.nodules)
    mends = (Mend(new, was_growing), Mend(growing, None), Mend(stable, None), Mend(None, was_stable))
    rows = changes(rematch(whole, replace(compared.comparison, mends=mends), never_read).comparison, whole)
    assert {names: (row.change, row.mended) for names, row in rows.items()} == {
        ("new", "growing"): ("smaller", True),
        ("growing", ""): ("new", True),
        ("stable", ""): ("new", True),
        ("", "stable"): ("gone", True),
        ("", "gone"): ("gone", False),
    }


def test_a_turned_prior_of_the_upper_lungs_is_registered_and_calls_nothing_below_it_new(current, prior, follow_up):
    upper = part_of(prior, np.s_[50:, 0:, 0:])
    turn = np.diag([-1.0, -1.0, 1.0, 1.0])
    figures = replace(upper.mapped.figures, quality=ScanQuality(turned=True))
    turned = Study(Scan(upper.scan.voxels, turn @ upper.scan.affine), replace(upper.mapped, figures=figures))
    comparison = compare(current, turned, never_read, DAYS).comparison
    point, prior_point = follow_up.places["stable"]
    assert np.abs(comparison.registration.to_prior(point) - turn[:3, :3] @ prior_point).max() < 1.5
    assert [(row.change, row.doubt) for row in comparison.nodule_changes(current)] == [("uncertain", NOT_COVERED)]


def test_other_lungs_need_the_readers_word(prior):
    one, other = (part_of(prior, np.s_[30:90, 0:, 0:]) for _ in range(2))
    shuffled = np.where(other.mapped.lungs > 0, np.roll(other.scan.voxels, 25, axis=0), other.scan.voxels)
    other = replace(other, scan=Scan(shuffled[:, :, ::-1], other.scan.affine))
    with pytest.raises(WordNeededError) as raised:
        compare(one, other, never_read, DAYS)
    assert raised.value.doubts == (OTHER_LUNGS,)


def test_the_lung_that_is_left_after_surgery_is_registered(prior):
    before = part_of(prior, np.s_[40:80, 0:, 0:])
    removed = before.mapped.lungs == LEFT_LUNG
    scan = replace(before.scan, voxels=np.where(removed, 20, before.scan.voxels))
    after = Study(scan, replace(before.mapped, lungs=np.where(removed, 0, before.mapped.lungs)))
    points = lung_points(after)
    registration = compare(after, before, never_read, DAYS).comparison.registration
    assert np.linalg.norm(registration.to_prior(points) - points, axis=1).mean() < 0.5


def test_a_few_slices_are_refused(prior):
    with pytest.raises(LungTextureError, match="at least 30 mm of lung"):
        compare(part_of(prior, np.s_[60:64, 0:, 0:]), prior, never_read, DAYS)


def test_the_prior_is_read_at_todays_breath_and_keeps_what_it_lacked(compared, current, prior):
    """A threshold stands for the model, amid normal lung, where the breath moves the share most."""

    def analyze(scan):
        return replace(prior.mapped, patterns=np.where(scan.voxels < usual_hu, EMPHYSEMA.value, NORMAL.value))

    def share(study):
        return 100 * np.mean(study.scan.voxels[study.mapped.lungs > 0] < usual_hu)

    usual_hu = np.median(prior.scan.voxels[prior.mapped.lungs > 0])
    registration = compared.comparison.registration
    assert share(current) - share(prior) < -8
    assert abs(emphysema_alike(current, prior, registration, analyze)) < 3
    denser = replace(prior, scan=replace(prior.scan, voxels=prior.scan.voxels + 20))
    assert emphysema_alike(current, denser, registration, analyze) > 10
    assert emphysema_alike(current, part_of(prior, np.s_[60:, 0:, 0:]), registration, never_read) is None


def test_only_a_pattern_that_the_prior_lacked_is_mapped_as_new(compared, current, prior):
    abnormal = np.count_nonzero(current.mapped.patterns > NORMAL.value)
    assert np.count_nonzero(compared.comparison.new_disease(current)) < 0.01 * abnormal
    healthy = np.where(prior.mapped.patterns == FIBROSIS.value, np.uint8(NORMAL.value), prior.mapped.patterns)
    earlier = replace(prior, patterns=replace(prior.mapped, patterns=healthy))
    new = replace(compared.comparison, prior=earlier).new_disease(current)
    fibrosis = current.mapped.patterns == FIBROSIS.value
    assert (new[fibrosis] == FIBROSIS.value).mean() > 0.85
    assert np.count_nonzero(new[~fibrosis]) < 0.01 * abnormal
