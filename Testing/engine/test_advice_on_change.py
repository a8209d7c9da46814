"""The guidelines' rules for new, growing and stable nodules."""

import pytest
from made_up_nodules import HIGH, LOW, RADS, nodule, only

from lungtexture.errors import LungTextureError
from lungtexture.nodules.course import Course
from lungtexture.nodules.guidelines import guideline_scope, overall, suggest
from lungtexture.nodules.marks import Overrides, joined
from lungtexture.nodules.result import Cavity

NEW = Course("new", 12)
GROWN = Course("growing", 12, 1.6)
CORE_GROWN = Course("growing", 12, 0.2, 2.0, solid_grew=True)
BY_VOLUME = Course("growing", 12, 1.2)


def stable(months, growth_mm=0.0):
    return Course("stable", months, growth_mm)


def after(findings, course, choice=RADS):
    return suggest([findings], choice, {findings.id: course})[0]


@pytest.mark.parametrize(
    ("findings", "course", "category"),
    [
        (nodule("solid", 3.9), NEW, "2"),
        (nodule("solid", 4), NEW, "3"),
        (nodule("solid", 6), NEW, "4A"),
        (nodule("solid", 8), NEW, "4B"),
        (nodule("solid", 7.9), GROWN, "4A"),
        (nodule("solid", 8), GROWN, "4B"),
        (nodule("solid", 7), Course("growing", 12, 1.5), "3"),
        (nodule("solid", 9), BY_VOLUME, "4A"),
        (nodule("part-solid", 5.9, 4), NEW, "3"),
        (nodule("part-solid", 6, 3.9), NEW, "4A"),
        (nodule("part-solid", 6, 4), NEW, "4B"),
        (nodule("part-solid", 5, 3.9), CORE_GROWN, "4A"),
        (nodule("part-solid", 12, 4), CORE_GROWN, "4B"),
        (nodule("part-solid", 12, 4), GROWN, "3"),
        (nodule("non-solid", 29), GROWN, "2"),
        (nodule("non-solid", 30), NEW, "3"),
        (nodule("non-solid", 35), stable(6), "2"),
        (nodule("solid", 9, juxtapleural=True), NEW, "2"),
        (nodule("solid", 9, juxtapleural=True), GROWN, "4B"),
        (nodule("solid", 5, airway="segmental"), stable(3), "4B"),
        (nodule("solid", 5, airway="segmental"), stable(0), "4A"),
        (nodule("solid", 5, airway="segmental"), Course("smaller", 12, -2), "4A"),
        (nodule("solid", 7, airway="subsegmental"), NEW, "2"),
        (nodule("solid", 7, airway="subsegmental"), GROWN, "4A"),
        (nodule("solid", 7, cavity=Cavity(4, 2)), GROWN, "4B"),
        (nodule("solid", 7), stable(5), "3"),
        (nodule("solid", 7), stable(5.6), "2"),
        (nodule("solid", 7), Course("smaller", 6, -2), "2"),
        (nodule("solid", 9), stable(2), "4A"),
        (nodule("solid", 9), stable(3), "3"),
        (nodule("solid", 9), stable(8), "3"),
        (nodule("solid", 9), stable(9), "2"),
        (nodule("solid", 8.2), stable(12, growth_mm=0.5), "4A"),
        (nodule("solid", 16), stable(24), "4B"),
        (nodule("solid", 9, suspicious=True), stable(24), "4X"),
        (nodule("solid", 9, cut_off=True), stable(24), "4A"),
        (nodule("solid", 9), Course("uncertain", 24), "4A"),
    ],
)
def test_lung_rads(findings, course, category):
    assert after(findings, course).category == category


@pytest.mark.parametrize(
    ("findings", "course", "advice"),
    [
        (nodule("solid", 7), NEW, "CT at 6–12 months"),
        (nodule("solid", 7), BY_VOLUME, "CT at 6–12 months"),
        (nodule("solid", 7), GROWN, "Consider CT at 3 months, PET/CT"),
        (nodule("solid", 12), GROWN, "PET/CT, tissue sampling or resection"),
        (nodule("part-solid", 12, 4), CORE_GROWN, "PET/CT, tissue sampling or resection"),
        (nodule("non-solid", 12), GROWN, "Consider tissue sampling or resection"),
        (nodule("solid", 4), stable(12), "No further"),
        (nodule("solid", 7), stable(4), "CT at 6–12 months"),
        (nodule("solid", 7), stable(6), "Counted from the first scan, CT at 18–24 months"),
        (nodule("solid", 7), stable(18), "No further"),
        (nodule("solid", 12), stable(18), "Consider CT at 3 months"),
        (nodule("non-solid", 12), stable(24), "CT in 2 years"),
        (nodule("non-solid", 12), stable(60), "No further"),
        (nodule("part-solid", 12, 4), stable(3), "CT in 12 months, and yearly"),
        (nodule("part-solid", 12, 7), stable(3), "A persistent solid part"),
        (nodule("solid", 7, cavity=Cavity(4, 2)), stable(24), "CT at 3 months"),
    ],
)
def test_fleischner(findings, course, advice):
    assert after(findings, course, HIGH).advice.startswith(advice)


def test_the_readers_word_needs_no_prior():
    assert only(nodule("solid", 5, change="new"), RADS).category == "3"
    assert only(nodule("part-solid", 12, 4, change="growing"), RADS).category == "4B"
    assert only(nodule("solid", 5, change="slowly-growing"), RADS).category == "4B"
    assert only(nodule("non-solid", 35, change="slowly-growing"), RADS).category == "2"
    assert only(nodule("solid", 9, change="stable", change_months=3), RADS).category == "3"
    undated = only(nodule("solid", 9, change="stable"), RADS)
    assert undated.category == "4A" and "needs the months" in undated.rule
    assert "reader's word" in guideline_scope(RADS, [nodule("solid", 5, change="new")])


def test_the_readers_word_comes_before_the_comparison_and_takes_its_interval():
    assert after(nodule("solid", 7, change="growing"), stable(12)).category == "4A"
    overruled = after(nodule("solid", 7, change="stable"), GROWN)
    assert overruled.category == "2" and "stable over 12 months, by the reader's word" in overruled.rule


def test_the_scans_line_names_what_the_change_leaves_open():
    large, small = nodule("solid", 12), nodule("solid", 5, at=(50, 0, 0))
    courses = {large.id: stable(3), small.id: Course("uncertain", 3)}
    assert "another nodule's change is uncertain" in overall([large, small], RADS, courses=courses).rule
    assert "check that mark" in after(nodule("solid", 9, benign=True), GROWN, LOW).rule


def test_of_two_words_on_one_nodule_the_cautious_one_holds():
    said = [Overrides(change="stable", change_months=24), Overrides(change="growing", change_months=6)]
    assert joined(said) == said[1]


@pytest.mark.parametrize("values", [{"change": "gone"}, {"change_months": 0}, {"lobe": "LML"}])
def test_impossible_words_are_refused(values):
    with pytest.raises(LungTextureError):
        Overrides(**values)
