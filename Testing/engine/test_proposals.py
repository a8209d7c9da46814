"""A proposal is no finding until it is accepted, and no category hides one that would raise it."""

from dataclasses import replace

import numpy as np
import pytest
from made_up_nodules import LOW, RADS, nodule
from made_up_proposals import searched

from lungtexture import LungTextureError, ReaderNotes, Reading, ScanMarks
from lungtexture.nodules.result import NoduleResult
from lungtexture.scan.scan import Scan

SCAN = Scan(np.zeros((2, 2, 2), np.int16), np.eye(4))
SMALL = NoduleResult(nodule("solid", 4))
MASS = NoduleResult(nodule("solid", 38, at=(80.0, 0.0, 0.0)))
FAINT = NoduleResult(nodule("non-solid", 9, at=(0.0, 80.0, 0.0)))


def reading_of(nodules, proposals, guideline=RADS, **marks):
    return Reading(SCAN, None, nodules, guideline, marks=ScanMarks(**marks), search=searched(*proposals))


def test_the_category_names_the_unread_proposal_that_would_raise_it():
    reading = reading_of([SMALL], [FAINT, MASS])
    assert [point.name for point in reading.found_nodules] == ["N1"]
    assert (reading.overall_suggestion.category, reading.suggestion_if_accepted.category) == ("2", "4B")
    assert "provisional: the unread proposal P2 would raise it to category 4B" in reading.overall_suggestion.text
    assert reading.unread_warning == "Provisional: the unread proposal P2 would raise it to category 4B."
    assert "2 proposals" in reading.search_sentences[0] and "P2, solid, 38.0 mm" in reading.search_sentences[0]
    assert [point.suggestion.category for point in reading.unread_proposals] == ["2", "4B"]


@pytest.mark.parametrize(("verdict", "category"), [("accept", "4B"), ("reject", "2")])
def test_a_verdict_ends_the_warning(verdict, category):
    reading = reading_of([SMALL], [FAINT, MASS]).with_verdicts(**{verdict: ["P2"]})
    assert (reading.overall_suggestion.category, reading.unread_warning) == (category, "")
    assert "unread" not in reading.overall_suggestion.text
    assert [point.findings.status for point in reading.proposals] == ["unread", f"{verdict}ed"]
    assert [(point.name, point.findings.origin) for point in reading.marked_points][1] == ("N2", "proposed")


def test_a_verdict_can_be_changed_but_not_contradicted():
    reading = reading_of([], [MASS]).with_verdicts(reject=["P1"]).with_verdicts(accept=[MASS.findings.id])
    assert len(reading.nodules) == len(reading.found_nodules) == 1
    with pytest.raises(LungTextureError, match="both accepted and rejected"):
        reading.with_verdicts(["P1"], ["P1"])
    with pytest.raises(LungTextureError, match="no proposal P2"):
        reading.with_verdicts(["P2"])


@pytest.mark.parametrize(("marks", "category"), [({"clear": True}, "1"), ({"incomplete": "prior"}, "0")])
def test_the_readers_own_category_does_not_hide_a_proposal(marks, category):
    suggestion = reading_of([], [MASS], **marks).overall_suggestion
    assert suggestion.category == category and "P1 would raise it to category 4B" in suggestion.text


@pytest.mark.parametrize(("at", "unread"), [((0.0, 0.0, 3.0), 0), ((0.0, 0.0, 6.0), 1), ((3.0, 0.0, 0.0), 1)])
def test_a_click_judges_the_proposal_one_slice_away_on_its_nodule(at, unread):
    proposal = NoduleResult(replace(nodule("solid", 5, at=at), thickness_mm=3.0))
    assert len(reading_of([NoduleResult(nodule("solid", 5))], [proposal]).unread_proposals) == unread


def test_a_long_row_of_names_is_counted_after_the_most_pressing():
    proposals = [NoduleResult(nodule("solid", 7, at=(0.0, 50.0 * number, 0.0))) for number in range(1, 6)]
    assert "P6, P1, P2 and 3 more would raise it" in reading_of([SMALL], [*proposals, MASS]).unread_warning


def test_fleischner_counts_the_unread_proposals_too():
    one, other = (NoduleResult(nodule("solid", 7, at=(mm, 0.0, 0.0))) for mm in (0.0, 50.0))
    assert "P1 would raise it to “CT at 3" in reading_of([one], [other], LOW).overall_suggestion.text


def test_a_search_that_found_nothing_clears_no_scan():
    for reading in (reading_of([], []), reading_of([], [MASS]).with_verdicts(reject=["P1"])):
        assert reading.overall_suggestion is None
        assert any(words in reading.search_sentences[0] for words in ("does not exclude", "can miss"))
    unread = reading_of([], [MASS])
    assert unread.overall_suggestion is None and "would call for category 4B" in unread.unread_warning
    assert "did not search" in replace(unread, search=None).search_sentences[0]
    assert "5 mm thick" in replace(unread, search=searched(thickness_mm=5)).search_sentences[1]


@pytest.mark.parametrize(
    ("point", "status"),
    [
        (nodule("solid", 36, at=(82.0, 1.0, 0.0)), "accepted"),
        (nodule("solid", 36, at=(82.0, 1.0, 0.0), status="rejected"), "rejected"),
        (nodule("none", 0, at=(85.0, 0.0, 0.0), status="rejected"), "rejected"),
        (nodule("none", 0, at=(85.0, 0.0, 0.0)), "unread"),
        (nodule("solid", 4, at=(95.0, 0.0, 0.0)), "unread"),
        (replace(SMALL.findings, id=MASS.findings.id), "unread"),
    ],
    ids=["clicked", "rejected", "rejected without outline", "turned down", "a bud on its edge", "dragged away"],
)
def test_a_point_on_a_proposal_judges_it(point, status):
    assert reading_of([NoduleResult(point)], [MASS]).proposals[0].findings.status == status


def test_rejecting_a_proposal_within_a_mass_leaves_the_mass():
    reading = reading_of([MASS], [NoduleResult(nodule("solid", 5, at=(90.0, 0.0, 0.0)))])
    assert reading.unread_proposals == []
    assert reading.with_verdicts(reject=["P1"]).overall_suggestion.category == "4B"


def test_the_readers_notes_keep_their_lines_and_check_themselves():
    notes = ReaderNotes("probable-uip", " One\0.\r\n\r\nTwo. ", "A.\nReader", [1, 2.0, 1.0])
    assert (notes.comment, notes.reader, notes.key_images) == ("One.\n\nTwo.", "A. Reader", (1.0, 2.0))
    with pytest.raises(LungTextureError, match="not a UIP category"):
        ReaderNotes("nsip")
