import math
from dataclasses import replace

import pytest
from made_up_nodules import nodule

from lungtexture.nodules.brock import brock_risks
from lungtexture.nodules.marks import ScanMarks

MAN = ScanMarks(age=62, sex="male", family_history=False, emphysema=False)


def judged(texture="solid", size=10, **said):
    return nodule(texture, size, **{"upper_lobe": False, "spiculation_probability": 0.1} | said)


def logit(findings, marks=MAN):
    percent = brock_risks([findings], marks)[0].percent
    return math.log(percent / (100 - percent))


def test_the_published_examples():
    assert brock_risks([judged()] * 4, replace(MAN, sex="female"))[0].percent == pytest.approx(4.49, abs=0.005)
    (risk,) = brock_risks([judged(size=4)], MAN)
    assert risk.percent == pytest.approx(0.14, abs=0.005)
    assert risk.text.startswith("Brock risk 0.1 % (for present or former smokers of 50 to 75")


@pytest.mark.parametrize(
    ("findings", "patient", "weight"),
    [
        (judged("part-solid"), {}, 0.3770),
        (judged("non-solid"), {}, -0.1276),
        (judged(upper_lobe=True), {}, 0.6581),
        (judged(spiculation_probability=0.5), {}, 0.7729),
        (judged(spiculation_probability=0.9, spiculated=False), {}, 0),
        (judged(size=8, elongation=1.25), {}, 0),
        (judged(size=20, diameter_mm=10), {}, 0),
        (judged(), {"age": 72}, 0.287),
        (judged(), {"family_history": True}, 0.2961),
        (judged(), {"emphysema": True}, 0.2953),
    ],
)
def test_each_term(findings, patient, weight):
    assert logit(findings, replace(MAN, **patient)) - logit(judged()) == pytest.approx(weight, abs=1e-6)


def test_no_answer_is_taken_for_a_no():
    assert brock_risks([judged()], ScanMarks()) == [None]
    (risk,) = brock_risks([nodule("solid", 10)], ScanMarks(age=60, sex="male", emphysema=True))
    assert (risk.percent, risk.note) == (None, "it needs your answer on family history, upper lobe, spiculation")


def test_it_says_where_it_does_not_hold():
    mass, benign, empty = brock_risks([judged(size=40), judged(benign=True), nodule("none", 0)], MAN)
    assert (mass.percent, benign.percent, empty) == (None, None, None)
    assert "age is outside" in brock_risks([judged()], replace(MAN, age=40))[0].note
    assert "lower bound" in brock_risks([judged(gapped=True)], MAN)[0].note


def test_the_lobe_comes_from_the_map_unless_the_reader_has_named_one():
    def risk(by_the_map, **said):
        return brock_risks([nodule("solid", 10, spiculated=False, **said)], MAN, [by_the_map])[0].percent

    upper, other = risk(None, upper_lobe=True), risk(None, upper_lobe=False)
    assert (risk(True), risk(False), risk(None)) == (upper, other, None)
    assert (risk(True, upper_lobe=False), risk(False, lobe="LUL"), risk(True, lobe="RML")) == (other, upper, other)
    assert "no first CT" in brock_risks([judged(change="new")], MAN)[0].note
