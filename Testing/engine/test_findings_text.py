"""The findings text, as a radiologist reads it."""

import re
from dataclasses import replace

import numpy as np
import pytest
from made_up_changes import IN_PLACE, compared, follow_up, with_patterns
from made_up_nodules import HIGH, RADS
from made_up_proposals import searched
from made_up_results import FAINT, LARGE, SCAN, SMALL, ball, small_reading

from lungtexture import i18n
from lungtexture.anatomy.lobes.result import LobeResult
from lungtexture.export.findings import findings_text
from lungtexture.measurement.corrections import with_lobes
from lungtexture.nodules.guidelines import GuidelineChoice
from lungtexture.nodules.marks import Overrides, ScanMarks
from lungtexture.reading import ReaderNotes, Reading
from lungtexture.scan.images import ImageNumbers
from lungtexture.scan.scan import Identifiers, ScanOrigin

EMPHYSEMA, GROUND_GLASS, FIBROSIS, CONSOLIDATION, HONEYCOMBING = 2, 3, 4, 6, 7
BASES, APICES, RIGHT_BASE = np.s_[2:6], np.s_[26:30], np.s_[2:9, 20:36, 3:21]
SEVEN_MM = ball("solid", 7, (120.0, 90.0, 75.0))


def impression(reading):
    title, *lines = findings_text(reading).split("\n\n")[0].splitlines()
    assert title == "IMPRESSION"
    return [line.removeprefix(f"{number}. ") for number, line in enumerate(lines, 1)]


def test_a_nodule_is_placed_by_lobe_series_and_image():
    images = ImageNumbers((0, 0, 1), tuple(3.0 * np.arange(32)), tuple(range(94, 62, -1)))
    scan = replace(SCAN, origin=ScanOrigin(identifiers=Identifiers(series_number="3"), images=images))
    text = findings_text(replace(with_patterns(), scan=scan, nodules=[LARGE, FAINT]))
    assert "1. Solid nodule, 18.0 mm, left upper lobe (N1; series 3, image 74). Lung-RADS v2022 Category 4B" in text
    assert "; left upper lobe, series 3, image 74." in text and "; right upper or middle lobe, series 3" in text
    assert "LPS" not in text


@pytest.mark.parametrize("guideline", [RADS, HIGH, GuidelineChoice()])
def test_the_most_pressing_finding_leads(guideline):
    def order(nodule, box):
        reading = replace(with_patterns((box, GROUND_GLASS), (APICES, EMPHYSEMA)), nodules=[SMALL, nodule])
        return [line.split(",")[0].split(" in ")[0] for line in impression(replace(reading, guideline=guideline))]

    assert order(LARGE, np.s_[2:14]) == ["Solid nodule", "Ground glass", "Emphysema", "Solid nodule"]
    assert order(SEVEN_MM, BASES) == ["Ground glass", "Solid nodule", "Emphysema", "Solid nodule"]


@pytest.mark.parametrize("guideline", [RADS, HIGH])
def test_each_advice_is_given_once(guideline):
    twin = ball("solid", 17, (33.0, 90.0, 75.0))
    reading = replace(with_patterns(), nodules=[SMALL, SEVEN_MM, twin, LARGE, FAINT], guideline=guideline)
    text = findings_text(reading)
    assert reading.overall_suggestion.advice in impression(reading)[0] and "(N4;" in impression(reading)[0]
    assert max(text.count(point.suggestion.advice) for point in reading.found_nodules) == 1
    assert "Further nodules: 2, the largest 9.0 mm." in impression(reading)
    assert impression(reading)[1].endswith("By itself category 4B.") == (guideline is RADS)


def test_absent_patterns_and_densitometry_come_last():
    *_, last, _closing = findings_text(with_patterns((BASES, FIBROSIS))).split("\n\n")
    assert "None, or under 0.1 %: emphysema, ground glass, honeycombing, micronodules" in last and "LAA-950" in last


@pytest.mark.parametrize("guideline", [RADS, GuidelineChoice()])
def test_an_unread_proposal_leads_if_it_matters_and_is_no_finding(guideline):
    reading = replace(small_reading(), guideline=guideline)
    first, *rest = impression(reading)
    assert first.startswith("Unread proposals") and "solid nodule, 18.0 mm, left upper lobe (P1;" in first
    assert all("unread proposal P1 would raise it" in line for line in rest if "Category" in line)
    assert "Unread proposal P1: solid nodule, 18.0 mm" in findings_text(reading)
    read = findings_text(reading.with_verdicts(reject=["P1", "P2"]))
    assert "Proposals that the reader has rejected: 2." in read and "18.0" not in read and "N2" not in read


def test_only_the_reader_calls_a_scan_clear():
    nothing = replace(with_patterns(), search=searched())
    assert "does not exclude a nodule" in impression(nothing)[0] and "Category" not in findings_text(nothing)
    clear = replace(nothing, marks=ScanMarks(clear=True))
    assert impression(clear)[0].startswith("No pulmonary nodule. Lung-RADS v2022 Category 1")
    assert "No pulmonary nodule." not in findings_text(replace(clear, search=searched(LARGE)))


def test_ild_has_its_extent_distribution_and_thresholds():
    reading = with_patterns((np.s_[2:5], FIBROSIS), (np.s_[2:4], HONEYCOMBING), (np.s_[5:9], GROUND_GLASS))
    reading = replace(reading, notes=ReaderNotes("uip", "Two\nlines", "Dr. Ö"))
    assert impression(reading)[0] == (
        "Ground glass and fibrosis in 25.0 % of the lungs, bilateral, with lower-zone predominance. "
        "Honeycombing in 7.1 %. The reader's category: UIP pattern."
    )
    text = findings_text(reading)
    assert "By lobe: RUL 0.0 %, RML 50.0 %, RLL 25.0 %, LUL 25.0 %, LLL 25.0 %." in text
    assert "Within 15 mm of the pleura 25.0 %, central 25.0 %." in text
    for fact in ("extent reaches 5 % in the lower zone (", "honeycombing reaches 5 %", "extent reaches 20 %"):
        assert fact in text
    assert "COMMENT\nTwo\nlines" in text and "\nRead by Dr. Ö\n" in text
    slight = findings_text(with_patterns((np.s_[2:3], FIBROSIS)))
    assert "fibrosis is under 5 %" in slight and "extent is under 20 %" in slight and "No honeycombing." in slight


def test_a_small_consolidation_is_called_neither_normal_nor_unchanged():
    reading = with_patterns((np.s_[10:16, 24:30, 30:36], CONSOLIDATION))
    lines = impression(reading)
    assert lines[0] == "Consolidation of 6 mL, mostly in the left lower lobe."
    assert "Previously 0 mL." in impression(compared(reading, with_patterns()))[0]
    assert "No diffuse lung abnormality." not in lines and "No diffuse lung abnormality." in impression(with_patterns())


def test_a_pattern_that_the_reader_saw_on_a_slice_is_a_finding():
    reading = with_patterns((np.s_[10, 10:18, 5:13], GROUND_GLASS)).with_slice_labels([(30, "fibrosis")])
    assert impression(reading)[0] == "Fibrosis on 1 of 28 slices, in the reader's judgement."


def test_a_part_of_the_lungs_has_no_zones_or_thresholds():
    reading = with_patterns((BASES, FIBROSIS))
    cut = replace(reading.mapped, figures=replace(reading.mapped.figures, partial=True))
    text = findings_text(replace(reading, mapped=cut))
    assert "zone" not in text and "ATS" not in text and "By lobe" in text


def test_a_follow_up_tells_of_every_change():
    text = findings_text(follow_up())
    for words in (
        "left upper lobe (N2; slice at S 60.0 mm), growing (previously 9.0 mm, doubling time 60 days).",
        "Growing: from 9.0 to 18.0 mm; volume +700 %, doubling time 60 days.",
        "right lower lobe (N1; slice at S 30.0 mm), new.",
        "N2 of the prior scan: right upper or middle lobe, slice at S 45.0 mm. No longer seen: previously non-solid",
        "on the right, with lower-zone predominance. Increased from 0.0 %.",
        "Fibrosis: from 0.0 to 6.2 % (+6.2 points, +54 mL), most in the right lower lobe (+25.0 points).",
        "180 days earlier.",
    ):
        assert words in text


def test_ground_glass_that_became_fibrosis_is_a_change():
    now = with_patterns((BASES, GROUND_GLASS), (np.s_[2:5], FIBROSIS))
    before = with_patterns((BASES, GROUND_GLASS), (np.s_[2:3], FIBROSIS))
    assert "(ground glass from 10.7 to 3.6 %, fibrosis from 3.6 to 10.7 %)" in impression(compared(now, before))[0]
    assert "No measurable change from 14.3 %." in impression(compared(now, now))[0]


def test_a_doubtful_comparison_is_the_first_thing_said():
    reading = compared(replace(with_patterns(), nodules=[LARGE]), with_patterns(), (), replace(IN_PLACE, agreement=0))
    assert "may be another patient's" in impression(reading)[0] and "change uncertain" in impression(reading)[1]


def test_the_readers_word_on_change_needs_no_prior():
    growing = SEVEN_MM.with_overrides(Overrides(change="slowly-growing", change_months=24, lobe="RML"))
    line = impression(Reading(SCAN, nodules=[growing]))[0]
    assert line == "Solid nodule, 7.0 mm, right middle lobe (N1; slice at S 75.0 mm), slowly growing over 24 months."


def test_every_word_can_be_translated():
    def shouted(_context, text):
        return re.sub(r"\{[^}]*\}|[a-z]", lambda part: part[0] if "{" in part[0] else part[0].upper(), text)

    readings = [replace(follow_up(), notes=ReaderNotes("uip")), replace(small_reading(), guideline=HIGH)]
    i18n.use(shouted)
    try:
        text = " ".join(map(findings_text, readings))
    finally:
        i18n.use(i18n.Catalogue())
    assert set(re.findall(r"\w*[a-z]\w*", text)) <= {"LungTextureCAD", "Lung", "v2022", "Fleischner", "mm³", "Perc15"}


def test_no_lobe_is_called_the_worst_beside_a_diseased_lung_without_lobes():
    def text(box):
        whole = with_patterns((box, GROUND_GLASS)).mapped
        findings = replace(whole.figures.lobes, untold={"right": "small"})
        result = with_lobes(SCAN, whole, LobeResult(whole.lobes * (whole.lungs == 2), findings))
        return findings_text(Reading(SCAN, result))

    assert "most marked in the left" in text(np.s_[2:6, :, SCAN.voxels.shape[2] // 2 :])
    assert "bilateral" in text(BASES) and "most marked" not in text(BASES)
