"""What makes a scan worse never makes its advice milder. The advice is judged by its words, as a reader would."""

import itertools
import math
import random
import re
from dataclasses import replace

import pytest
from made_up_nodules import ANY_RISK, HIGH, LOW, RADS, nodule

from lungtexture.nodules.classes import TEXTURE_NAMES
from lungtexture.nodules.course import Course
from lungtexture.nodules.guidelines import overall, suggest
from lungtexture.nodules.identity import with_repeats_marked
from lungtexture.nodules.marks import AIRWAYS, CYSTS, INCOMPLETE_REASONS, ScanMarks
from lungtexture.nodules.result import Cavity, NoduleResult

SCANS = 250
LIMITS_MM = (5.5, 6, 8, 8.5, 10, 15, 30, 30.5)
CATEGORIES = ("1", "2", "3", "4A", "4B", "4X")
every_guideline = pytest.mark.parametrize("choice", [RADS, LOW, HIGH, ANY_RISK], ids=["rads", "low", "high", "any"])


def severity(suggestion):
    """Each is higher for more pressing advice: a work-up, PET, the soonest and latest first CT, and the category."""
    if suggestion is None:
        return 0, 0, -math.inf, -math.inf, 0
    advice = suggestion.advice.rpartition("By the nodules alone: ")[2]
    first = re.search(r"CT (?:at|in) (\d+)(?:–(\d+))?(?: and \d+)? (months|years)", advice)
    work_up = "sampling" in advice
    if advice.startswith(("Compare", "Additional", "Low-dose CT in 1–3")):  # Category 0, and no nodule to speak of.
        return severity(None)
    if first:
        months = [int(number) * (12 if first[3] == "years" else 1) for number in (first[1], first[2] or first[1])]
    elif advice.startswith("Consider tissue sampling"):  # As pressing as a work-up that is offered beside a CT.
        months = [3, 3]
    else:
        months = [0, 0] if work_up else [math.inf, math.inf]
    category = re.search(r"ategory ([1-4][ABX]?)", suggestion.text)
    return work_up, "PET" in advice, -months[0], -months[1], CATEGORIES.index(category[1]) if category else 0


def assert_not_milder(before, after):
    assert all(new >= old for old, new in zip(severity(before), severity(after), strict=True)), (before, after)


def any_size(rng):
    return rng.choice([rng.uniform(2, 12), rng.uniform(2, 60), rng.choice(LIMITS_MM) - rng.choice([0, 0.06])])


def any_nodule(rng, **fixed):
    def seldom(*answers):
        return rng.choice(answers) if rng.random() < 0.15 else None

    size = any_size(rng)
    said = {
        "texture": seldom(*TEXTURE_NAMES),
        "diameter_mm": seldom(any_size(rng)),
        "solid_diameter_mm": seldom(any_size(rng)),
        "cavity": seldom(Cavity(4, 1), Cavity(4, 2), Cavity(9, 6)),
        "cyst": seldom(*CYSTS),
        "airway": seldom(*AIRWAYS),
        "benign": seldom(True, False),
        "spiculated": seldom(True, False),
        "spiculation_probability": seldom(0.1, 0.9),
    }
    said["change"] = seldom("new", "growing")
    said |= {name: bool(seldom(True)) for name in ("juxtapleural", "suspicious", "calcified", "gapped", "cut_off")}
    return nodule(rng.choice(TEXTURE_NAMES), size, rng.uniform(0, 1.2 * size), rng.uniform(1, 1.4), **said | fixed)


def scans():
    rng = random.Random(0)
    for _ in range(SCANS):
        marks = ScanMarks(rng.random() < 0.2, rng.choice([None] * 9 + list(INCOMPLETE_REASONS)))
        yield rng, [any_nodule(rng) for _ in range(rng.choice([1, 1, 2, 4]))], marks


def enlarged(findings, rng):
    factor, old = rng.uniform(1, 1.6), findings.sizes
    lengths = {name: getattr(old, name) * factor for name in ("long_axis_mm", "short_axis_mm", "diameter_mm")}
    given = findings.overrides.diameter_mm
    overrides = replace(findings.overrides, diameter_mm=given and given * factor)
    return replace(findings, sizes=replace(old, **lengths), overrides=overrides)


def with_larger_core(findings, rng):
    more, given = rng.uniform(0, 5), findings.overrides.solid_diameter_mm
    sizes = replace(findings.sizes, solid_diameter_mm=findings.sizes.solid_diameter_mm + more)
    return replace(
        findings, sizes=sizes, overrides=replace(findings.overrides, solid_diameter_mm=given and given + more)
    )


def suspected(findings, rng):
    return replace(findings, overrides=replace(findings.overrides, suspicious=True))


def hollowed(findings, rng):
    return replace(findings, cavity=findings.cavity or Cavity(5, rng.uniform(0.5, 5)))


def flagged(findings, rng):
    return replace(findings, calcified=True, gapped=True)


@every_guideline
@pytest.mark.parametrize("worse", [enlarged, with_larger_core, suspected, hollowed, flagged])
def test_a_worse_nodule_never_gets_milder_advice(choice, worse):
    for rng, nodules, marks in scans():
        changed = [worse(nodules[0], rng), *nodules[1:]]
        assert_not_milder(overall(nodules, choice, marks), overall(changed, choice, marks))
        for before, after in zip(suggest(nodules, choice), suggest(changed, choice), strict=True):
            assert_not_milder(before, after)


@every_guideline
def test_another_nodule_never_makes_the_advice_milder(choice):
    for rng, nodules, marks in scans():
        more = [*nodules, any_nodule(rng)]
        assert_not_milder(overall([], choice, marks), overall(nodules, choice, marks))
        assert_not_milder(overall(nodules, choice, marks), overall(more, choice, marks))
        for before, after in zip(suggest(nodules, choice), suggest(more, choice), strict=False):
            assert_not_milder(before, after)


@every_guideline
def test_the_scan_is_never_milder_than_one_of_its_nodules(choice):
    for _, nodules, marks in scans():
        for suggestion in suggest(nodules, choice):
            assert_not_milder(suggestion, overall(nodules, choice, marks))


@every_guideline
def test_the_order_of_the_clicks_changes_nothing(choice):
    """Also where several clicks, with marks of their own, fall on one nodule."""

    def counted(nodules):
        return [result.findings for result in with_repeats_marked(map(NoduleResult, nodules))]

    for rng, _, marks in scans():
        nodules = [any_nodule(rng, at=(rng.choice([0, 100, 200]) + rng.uniform(0, 3), 0, 0)) for _ in range(4)]
        shuffled = rng.sample(nodules, len(nodules))
        assert overall(counted(shuffled), choice, marks) == overall(counted(nodules), choice, marks)
        assert counted(counted(nodules)) == counted(nodules)
        texts = [
            sorted(given.text for given in suggest(counted(each), choice) if given) for each in (nodules, shuffled)
        ]
        assert texts[0] == texts[1]


def any_course(rng, *changes):
    change = rng.choice(changes)
    growth_mm = {"growing": rng.uniform(0.3, 4), "smaller": rng.uniform(-4, -0.3), "stable": 0.0}.get(change)
    return Course(change, rng.choice([0, 3, 6, 12, 70]), growth_mm, None, change == "growing" and rng.random() < 0.3)


def advice_after(findings, course, choice):
    return suggest([findings], choice, {findings.id: course})[0]


def unspoken_nodules():
    rng = random.Random(1)
    return ((rng, any_nodule(rng, change=None)) for _ in range(SCANS))


@every_guideline
def test_a_new_or_growing_nodule_never_gets_milder_advice_and_an_uncertain_one_the_same(choice):
    for rng, findings in unspoken_nodules():
        (baseline,) = suggest([findings], choice)
        course = any_course(rng, "new", "growing")
        measured = advice_after(findings, course, choice)
        assert_not_milder(baseline, measured)
        if course.growth_mm:
            assert_not_milder(measured, advice_after(findings, replace(course, growth_mm=course.growth_mm + 1), choice))
        said = replace(findings, overrides=replace(findings.overrides, change=course.change))
        assert_not_milder(measured, advice_after(said, course, choice))
        assert advice_after(findings, any_course(rng, "uncertain"), choice).advice == baseline.advice


@every_guideline
def test_a_longer_time_without_growth_never_presses_more_and_growth_never_less(choice):
    """From 3 months on, when a solid part or an airway nodule has proved persistent."""
    for _, findings in unspoken_nodules():
        steps = [advice_after(findings, Course("stable", months, 0.0), choice) for months in (70, 18, 6, 3)]
        for later, sooner in itertools.pairwise([*steps, advice_after(findings, Course("growing", 3, 2.0), choice)]):
            assert_not_milder(later, sooner)


@every_guideline
def test_a_suspicious_nodule_or_one_not_seen_whole_never_steps_down(choice):
    for rng, findings in unspoken_nodules():
        for kept in (suspected(findings, rng), flagged(findings, rng)):
            course = any_course(rng, "stable", "smaller")
            assert_not_milder(suggest([kept], choice)[0], advice_after(kept, course, choice))


@pytest.mark.parametrize("worse", [enlarged, with_larger_core, suspected, hollowed, flagged])
def test_with_any_change_a_worse_nodule_never_gets_a_lower_category(worse):
    for rng, findings in unspoken_nodules():
        course = any_course(rng, "new", "growing", "stable", "smaller")
        assert_not_milder(advice_after(findings, course, RADS), advice_after(worse(findings, rng), course, RADS))
