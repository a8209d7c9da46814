"""Labels that allow several classes: where they come from, how they are moved, and what the loss makes of them."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from lungtexture.anatomy.regions import RIGHT_LUNG
from lungtexture.patterns.classes import FIBROSIS, GROUND_GLASS, MICRONODULES
from lungtexture.patterns.segmenter import CHANNELS, HONEYCOMB, LUNG, OUTPUTS
from lungtexture.scan.scan import Scan
from lungtexture.simulation.canvas import Canvas
from lungtexture.training.muon import Muon
from lungtexture.training.patterns import allowed as bits
from lungtexture.training.patterns import findings, rule_labels, slices
from lungtexture.training.patterns.augment import Crops
from lungtexture.training.patterns.cases import Labelled, read_rows
from lungtexture.training.patterns.grafts import Donors, graft
from lungtexture.training.patterns.loss import OVERLAP_WEIGHT, OVERLAPS, Answered, RunningOverlap, segmenter_loss
from lungtexture.training.patterns.model_labels import from_lone_slices
from lungtexture.training.patterns.other_scanners import OTHER_SCANNERS
from lungtexture.training.patterns.prepare import Prepared
from lungtexture.training.patterns.scanner import through_a_scanner
from lungtexture.training.patterns.steadiness import steadiness_loss

FIBROTIC, CLEAR = slice(30, 31), slice(66, 67)


def labelled(phantom, level):
    scan = Scan(phantom.scan.voxels[level], phantom.scan.affine)
    return Labelled(scan, phantom.patterns[level], phantom.lungs[level])


def test_rules_outline_the_lungs_and_never_call_disease_normal(phantom):
    upper_half = labelled(phantom, slice(54, 108))
    no_masses = np.zeros_like(upper_half.sides)
    made = rule_labels.from_series(upper_half.scan, no_masses, {findings.HAS_EMPHYSEMA}, np.random.default_rng(0))
    right = np.argwhere(made.sides == 1)[:, 2].mean()
    assert right < made.sides.shape[2] / 2 < np.argwhere(made.sides == 2)[:, 2].mean()
    assert (made.sides > 0).sum() * 6 == pytest.approx((upper_half.sides > 0).sum() * 2, rel=0.08)
    only_normal, destroyed = made.allowed == bits.NORMAL, made.allowed == bits.EMPHYSEMA
    assert (made.hu[only_normal] < -960).mean() < 0.005
    assert only_normal.sum() > 0.6 * (made.sides > 0).sum()
    assert destroyed.sum() > 2000 and np.median(made.hu[destroyed]) < -940


def test_a_given_mass_is_consolidation_within_a_lung(phantom):
    levels = slice(60, 66)
    voxels = phantom.scan.voxels[levels].copy()
    lung = phantom.lungs[levels] == RIGHT_LUNG
    rows, columns = np.indices(lung.shape[1:])
    row, column = min(np.argwhere(lung[0]), key=lambda point: point[1])
    mass = lung & (np.hypot(rows - row, columns - column) < 25)  # Against the pleura, where rules see chest wall.
    voxels[mass] = 150
    scan = Scan(voxels, phantom.scan.affine)

    def in_the_mass(given):
        made = rule_labels.from_series(scan, given.astype(np.uint8), set(), np.random.default_rng(0))
        core = ndimage.binary_erosion(np.abs(made.hu - 150) < 8, np.ones((1, 7, 7)))
        assert core.sum() > 300
        return made.allowed[core], made.sides[core]

    allowed, sides = in_the_mass(mass)
    assert (allowed == bits.CONSOLIDATION).all() and (sides == RIGHT_LUNG).all()
    allowed, sides = in_the_mass(np.zeros_like(mass))
    assert not (allowed == bits.CONSOLIDATION).any() and (sides == 0).mean() > 0.9


def test_fibrosis_may_be_either_kind_unless_a_map_says_which(phantom):
    case = labelled(phantom, FIBROTIC)
    assert set(np.unique(slices.from_labels(case).allowed & bits.FIBROSIS)) == {0, bits.FIBROSIS}
    upper_half = np.indices(case.labels.shape)[1] < np.argwhere(case.labels == FIBROSIS.value)[:, 1].mean()
    allowed = slices.from_labels(Labelled(case.scan, case.labels, case.sides, honeycombing=upper_half)).allowed
    rows = [np.argwhere(allowed == kind)[:, 1].mean() for kind in (bits.HONEYCOMBING, bits.RETICULATION)]
    assert rows[0] < rows[1] and not (allowed == bits.FIBROSIS).any()


def test_a_figures_label_corrects_the_models_map(phantom, engine):
    made = from_lone_slices(labelled(phantom, FIBROTIC).scan, ("figure", "patient"), GROUND_GLASS, engine)
    assert (made.allowed == bits.AIRSPACE_OPACITY).sum() > 0.5 * (phantom.patterns[FIBROTIC] == FIBROSIS.value).sum()
    assert not bits.surely(made.allowed, bits.FIBROSIS | bits.MICRONODULES).any()


def test_every_finding_is_one_that_training_knows():
    statements = {findings.HAS_EMPHYSEMA, findings.NO_EMPHYSEMA, findings.HAS_OPACITIES, findings.UNUSABLE}
    for row in read_rows(findings.TABLE):
        if row["outline_mm"]:
            allowed = np.full((1, 400, 400), bits.ANY_PATTERN & ~bits.NORMAL, np.uint8)
            findings.draw_outlines(row["id"], allowed, allowed > 0, 1.0)
            assert (allowed != bits.ANY_PATTERN & ~bits.NORMAL).sum() > 50, row["id"]
        else:
            assert row["finding"] in statements
            assert not {findings.HAS_EMPHYSEMA, findings.NO_EMPHYSEMA} <= findings.stated(row["id"])
        if row["id"].startswith("LIDC-IDRI-"):
            assert int(row["id"][10:14]) % 5 != 3, "These patients are kept for an independent test."


@pytest.mark.parametrize("seed", range(4))
def test_a_graft_brings_its_texture_and_label_to_the_pleura(phantom, seed):
    donor, rng = slices.from_labels(labelled(phantom, FIBROTIC)), np.random.default_rng(seed)
    host = slices.from_labels(labelled(phantom, CLEAR))
    canvas = Canvas(host.hu.astype(np.float32), host.sides > 0, np.ones(3), 2.0, rng)
    allowed = host.allowed.copy()
    graft(canvas, allowed, canvas.lungs, Donors([Prepared("", "", 0, donor, "")]).draw(rng))
    grafted = bits.surely(allowed, bits.OPACITIES)
    assert grafted.sum() > 200 and canvas.lungs[grafted].all()
    assert (canvas.hu - host.hu)[grafted].mean() > 60
    assert np.quantile(canvas.depth_mm[grafted], 0.05) < 5


def loss_of(allowed, channels):
    logits = torch.zeros(1, HONEYCOMB + 1, 16, 16)
    logits[:, [LUNG, *channels]] = 12
    shape = 1, 32, 32
    hu = torch.zeros(shape)
    crops = Crops(hu, hu, torch.full(shape, allowed, dtype=torch.uint8), torch.zeros(shape).byte())
    part = Answered(crops, logits, torch.tensor([True]), torch.tensor([0]))
    with_nothing_to_find = 2 * OVERLAP_WEIGHT
    return float(segmenter_loss([part], RunningOverlap(), RunningOverlap())) - with_nothing_to_find


def test_the_loss_accepts_any_allowed_class_and_no_other():
    honeycombing, ground_glass = (CHANNELS[FIBROSIS], HONEYCOMB), (CHANNELS[GROUND_GLASS],)
    assert loss_of(bits.HONEYCOMBING, honeycombing) < 0.01
    assert loss_of(bits.FIBROSIS, honeycombing) < 0.01
    assert loss_of(bits.FIBROSIS | bits.GROUND_GLASS, ground_glass) < 0.01
    assert loss_of(bits.RETICULATION, honeycombing) > 5
    assert loss_of(bits.FIBROSIS, ground_glass) > 5


def test_micronodules_are_the_costliest_mistake_only_beside_fibrosis():
    def excess(allowed):
        return loss_of(allowed, [CHANNELS[MICRONODULES]]) / loss_of(allowed, [CHANNELS[GROUND_GLASS]])

    assert excess(bits.FIBROSIS) > 10
    assert excess(bits.NORMAL) == pytest.approx(1, abs=0.1)


def test_a_false_pixel_costs_the_same_in_steps_with_and_without_a_rare_pattern():
    running = RunningOverlap()
    present, absent = [2000.0, 2000.0, 1600.0], [10.0, 0.0, 0.0]
    costs = []
    for areas in [present, absent, absent, absent] * 30:
        overlaps = torch.tensor(areas).repeat(1, len(OVERLAPS), 1).requires_grad_()
        running.loss(overlaps).backward()
        costs.append(float(overlaps.grad[0, 0, 0]))
    assert costs[-1] > 0
    assert costs[-4:] == pytest.approx([costs[-1]] * 4)


def test_no_scanner_in_training_moves_normal_lung_into_another_class(phantom):
    torch.manual_seed(0)
    hu, lung = torch.tensor(phantom.scan.voxels[CLEAR]).repeat(64, 1, 1), torch.tensor(phantom.lungs[CLEAR][0] > 0)
    seen = through_a_scanner(hu, torch.zeros(64, dtype=torch.bool))[:, lung]
    assert (seen.median(1).values - hu[0][lung].median()).abs().max() < 30
    assert seen.std(1).max() > 1.3 * seen.std(1).min()


@pytest.mark.parametrize("scanner", OTHER_SCANNERS)
def test_another_scanner_shows_the_same_anatomy(phantom, scanner):
    scan = Scan(phantom.scan.voxels[60:68], phantom.scan.affine)
    other = OTHER_SCANNERS[scanner](scan)
    middles = [one.to_world(np.argwhere(one.voxels > -400).mean(0)[::-1]) for one in (scan, other)]
    assert np.linalg.norm(middles[0] - middles[1]) < 2
    assert not np.array_equal(other.voxels, scan.voxels)


def test_muon_fits_a_convolution_across_a_checkpoint():
    torch.manual_seed(0)
    teacher, student = (torch.nn.Conv2d(16, 16, 3) for _ in range(2))
    images, losses = torch.randn(8, 16, 12, 12), []
    optimizer = Muon(student.parameters(), 0.01, 0)
    for step in range(80):
        if step == 40:
            state, optimizer = optimizer.state_dict(), Muon(student.parameters(), 0.01, 0)
            optimizer.load_state_dict(state)
        loss = (student(images) - teacher(images).detach()).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < 0.02 * losses[0]


def test_steadiness_counts_a_changed_share_and_not_a_moved_hole():
    def answer_with_a_hole(rows):
        logits = torch.zeros(1, len(OUTPUTS), 16, 16)
        logits[0, OUTPUTS.index("normal")] = 10
        logits[0, OUTPUTS.index("emphysema"), rows] = 20
        return logits

    def loss(rows):
        hu = torch.zeros(1, 32, 32)
        allowed = torch.full(hu.shape, bits.NORMAL | bits.EMPHYSEMA, dtype=torch.uint8)
        crops = Crops(hu, hu, allowed, hu.byte())
        part = Answered(crops, answer_with_a_hole(rows), torch.tensor([True]), torch.tensor([0]))
        return float(steadiness_loss(part, lambda _: answer_with_a_hole(slice(0, 4))))

    assert loss(slice(1, 5)) == pytest.approx(0, abs=0.01)
    assert loss(slice(0, 8)) == pytest.approx(0.25, abs=0.01)
