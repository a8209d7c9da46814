from dataclasses import replace

import pytest
from made_up_nodules import ANY_RISK, HIGH, LOW, RADS, nodule, only

from lungtexture.errors import LungTextureError
from lungtexture.nodules.guidelines import GuidelineChoice, overall, suggest
from lungtexture.nodules.marks import Overrides, ScanMarks
from lungtexture.nodules.result import Cavity, NoduleFindings
from lungtexture.records import from_plain, to_plain

THICK, THIN = Cavity(5, 2.0), Cavity(5, 1.9)


@pytest.mark.parametrize(
    ("texture", "size", "core", "category"),
    [
        ("solid", 5.94, 0, "2"),
        ("solid", 5.95, 0, "3"),
        ("solid", 7.9, 0, "3"),
        ("solid", 8, 0, "4A"),
        ("solid", 14.9, 0, "4A"),
        ("solid", 15, 0, "4B"),
        ("part-solid", 5.9, 4, "2"),
        ("part-solid", 6, 5.9, "3"),
        ("part-solid", 20, 6, "4A"),
        ("part-solid", 20, 7.9, "4A"),
        ("part-solid", 20, 8, "4B"),
        ("non-solid", 29.9, 9, "2"),
        ("non-solid", 30, 0, "3"),
    ],
)
def test_lung_rads_table(texture, size, core, category):
    suggestion = only(nodule(texture, size, core), RADS)
    assert suggestion.category == category
    assert texture in suggestion.rule


@pytest.mark.parametrize(
    ("findings", "category"),
    [
        (nodule("solid", 9.9, juxtapleural=True), "2"),
        (nodule("solid", 10, juxtapleural=True), "4A"),
        (nodule("part-solid", 9, 3, juxtapleural=True), "3"),
        (nodule("solid", 7, suspicious=True), "4X"),
        (nodule("solid", 7, suspicious=True, juxtapleural=True), "4X"),
        (nodule("solid", 4, suspicious=True), "2"),
        (nodule("solid", 20, benign=True), "1"),
        (nodule("solid", 20, calcified=True, benign=False), "4B"),
        (nodule("solid", 20, diameter_mm=7), "3"),
        (nodule("part-solid", 20, 9, solid_diameter_mm=3), "3"),
        (nodule("solid", 80, calcified=True, suspicious=True), "4X"),
        (nodule("solid", 20, benign=True, suspicious=True), "4X"),
        (nodule("solid", 7, juxtapleural=True, spiculated=True), "3"),
        (nodule("solid", 7, spiculation_probability=0.9), "3"),
        (nodule("part-solid", 7, 9, elongation=1.2), "4B"),
        (nodule("part-solid", 7, 9), "4A"),
        (nodule("solid", 7, cavity=THICK), "4A"),
        (nodule("solid", 20, cavity=THICK), "4B"),
        (nodule("non-solid", 20, cavity=THICK), "4A"),
        (nodule("solid", 7, cavity=THIN), "3"),
        (nodule("solid", 20, cavity=THIN), "4B"),
        (nodule("solid", 20, cavity=THIN, cyst="thin-walled"), "1"),
        (nodule("non-solid", 12, cyst="thick-walled"), "4A"),
        (nodule("non-solid", 12, cyst="multilocular", suspicious=True), "4X"),
        (nodule("solid", 7, airway="subsegmental"), "2"),
        (nodule("solid", 4, airway="segmental"), "4A"),
        (nodule("solid", 16, airway="segmental"), "4A"),
        (nodule("solid", 40, airway="segmental"), "4B"),
    ],
)
def test_the_category_follows_the_reader(findings, category):
    assert only(findings, RADS).category == category


def test_an_override_keeps_the_models_answer_and_survives_storage():
    findings = replace(nodule("solid", 20, 18), overrides=Overrides(texture="non-solid"))
    assert (findings.texture, findings.model_texture, findings.solid_diameter_mm) == ("non-solid", "solid", 0)
    assert only(findings, RADS).category == "2"
    assert from_plain(NoduleFindings, to_plain(findings)) == findings


@pytest.mark.parametrize(
    ("findings", "choice", "advice"),
    [
        (nodule("solid", 5.4), LOW, "No routine"),
        (nodule("solid", 5.4), HIGH, "Optional CT at 12"),
        (nodule("solid", 5.5), LOW, "6–12 months, then consider CT at 18–24"),
        (nodule("solid", 8.4), HIGH, "6–12 months, then CT at 18–24"),
        (nodule("solid", 8.5), LOW, "PET/CT"),
        (nodule("solid", 30.4), LOW, "PET/CT"),
        (nodule("solid", 30.5), LOW, "Work up now"),
        (nodule("non-solid", 40), ANY_RISK, "Work up now"),
        (nodule("solid", 9, juxtapleural=True), HIGH, "No routine"),
        (nodule("solid", 12, juxtapleural=True), HIGH, "PET/CT"),
        (nodule("solid", 4, suspicious=True), LOW, "Optional CT at 12"),
        (nodule("solid", 4, airway="segmental"), LOW, "CT at 3 months"),
        (nodule("solid", 7, cavity=THICK), LOW, "CT at 3 months"),
        (nodule("solid", 20, cyst="thin-walled"), HIGH, "No routine"),
        (nodule("part-solid", 20, 8.4), LOW, "highly suspicious"),
        (nodule("part-solid", 20, 8.5), LOW, "PET/CT, tissue sampling or resection"),
        (nodule("part-solid", 12, 3, suspicious=True), LOW, "resection"),
        (nodule("part-solid", 12, 3, cavity=THIN), LOW, "resection"),
        (nodule("non-solid", 5), HIGH, "No routine"),
        (nodule("non-solid", 6), LOW, "every 2 years"),
        (nodule("part-solid", 12, 5.4), LOW, "yearly"),
        (nodule("part-solid", 12, 5.5), LOW, "highly suspicious"),
        (nodule("solid", 7), ANY_RISK, "CT at 6–12 months, then CT at 18–24 months, which at low risk"),
        (nodule("solid", 4), ANY_RISK, "No routine follow-up at low risk; optional CT at 12 months at high risk"),
    ],
)
def test_fleischner_for_a_single_nodule(findings, choice, advice):
    assert advice in only(findings, choice).advice


def test_fleischner_counts_the_marked_nodules_but_not_benign_ones_or_empty_points():
    solid, faint = nodule("solid", 7), nodule("non-solid", 4)
    first, second = suggest([solid, faint], HIGH)
    assert first.advice.startswith("CT at 3–6")
    assert "2 and 4 years" in second.advice
    alone, empty, _ = suggest([solid, nodule("none", 0), nodule("solid", 5, benign=True)], HIGH)
    assert alone.advice.startswith("CT at 6–12")
    assert empty is None


def test_a_large_solid_nodule_among_several_keeps_its_work_up():
    for small in (nodule("solid", 4), nodule("solid", 9), nodule("part-solid", 12, 7)):
        scan = overall([nodule("solid", 26), small], LOW)
        assert "PET/CT or tissue sampling" in scan.advice and "26 mm" in scan.rule


@pytest.mark.parametrize("choice", [RADS, HIGH])
def test_a_question_about_calcium_comes_with_the_advice_for_a_no(choice):
    scan = overall([nodule("solid", 20, calcified=True), nodule("solid", 4)], choice)
    assert scan.advice == only(nodule("solid", 20), choice).advice
    assert "unless its calcification is benign" in scan.rule


@pytest.mark.parametrize("choice", [RADS, HIGH])
def test_the_scans_line_says_what_is_still_open(choice):
    assert "contiguous thin slices" in overall([nodule("solid", 5, gapped=True)], choice).advice
    assert "lower bound" in overall([nodule("solid", 5, gapped=True), nodule("solid", 9)], choice).rule
    assert "saw no nodule at 1" in overall([nodule("none", 0), nodule("solid", 9)], choice).rule
    assert "provisional" not in overall([nodule("none", 0, status="rejected"), nodule("solid", 9)], choice).rule
    assert "1 more to be measured" in overall([nodule("solid", 0), nodule("solid", 9)], choice).rule


def test_spiculation_prompts_for_4x():
    assert "consider 4X" in only(nodule("solid", 9, spiculation_probability=0.5), RADS).rule
    assert "4X" not in only(nodule("solid", 9, spiculation_probability=0.9, spiculated=False), RADS).text


def test_categories_of_the_whole_scan():
    def text(nodules, **marks):
        return overall(nodules, RADS, ScanMarks(**marks)).text

    assert overall([], RADS) is None
    assert text([], clear=True).startswith("Category 1: Low-dose CT in 12 months")
    assert text([nodule("solid", 7)], clear=True).startswith("Category 3")
    assert text([], incomplete="infection").startswith("Category 0: Low-dose CT in 1–3 months (infection")
    awaiting = text([nodule("solid", 20)], incomplete="prior", other_finding="aortic\naneurysm")
    assert awaiting.startswith("Category 0S: Compare") and "category 4B, Diagnostic chest CT" in awaiting
    assert "S: aortic aneurysm" in awaiting
    assert overall([], LOW, ScanMarks(clear=True, other_finding="x")).text.startswith("No routine follow-up")


def test_the_figures_in_force_agree_with_the_class():
    def figures(findings):
        return findings.long_axis_mm, findings.volume_mm3, findings.solid_volume_mm3

    assert figures(nodule("part-solid", 9, 4)) == (9, 100, 20)
    assert figures(nodule("part-solid", 9, 4, texture="solid")) == (9, 100, 100)
    assert figures(nodule("part-solid", 9, 4, texture="non-solid")) == (9, 100, 0)
    assert figures(nodule("part-solid", 9, 4, solid_diameter_mm=7)) == (9, 100, None)
    assert figures(nodule("solid", 9, diameter_mm=20)) == (None, None, None)
    assert figures(nodule("non-solid", 9, gapped=True)) == (9, None, None)


def test_the_scan_takes_its_most_pressing_nodule_and_nothing_is_preselected():
    nodules = [nodule("solid", 4), nodule("part-solid", 12, 7), nodule("non-solid", 31)]
    assert overall(nodules, RADS).category == "4A"
    assert overall(nodules, GuidelineChoice()) is None


def test_thick_slices_mark_only_subsolid_nodules():
    assert replace(nodule("part-solid", 9), thickness_mm=2.0).less_reliable
    assert not replace(nodule("part-solid", 9), thickness_mm=1.5).less_reliable
    assert not replace(nodule("solid", 9), thickness_mm=5.0).less_reliable


@pytest.mark.parametrize(
    "values",
    [{"texture": "fatty"}, {"cyst": "big"}, {"benign": "no"}, {"diameter_mm": -1}, {"solid_diameter_mm": float("nan")}],
)
def test_impossible_overrides_are_refused(values):
    with pytest.raises(LungTextureError):
        Overrides(**values)
