"""The report's pictures and pages."""

import re
from dataclasses import replace

import numpy as np
import pytest
from made_up_changes import follow_up, with_patterns
from made_up_results import LARGE, SCAN, SMALL

from lungtexture.export import markup
from lungtexture.export.change_pictures import change_pictures
from lungtexture.export.pages import JOINT, RUNNING_HEAD, paginated
from lungtexture.export.pictures import AXIAL, CORONAL, SAGITTAL, Chest, share_chart
from lungtexture.export.poster import poster
from lungtexture.export.report import report_html
from lungtexture.patterns.classes import GROUND_GLASS
from lungtexture.reading import ReaderNotes, Reading
from lungtexture.scan.scan import Scan


def captions(page):
    return re.findall(r'<img alt="([^"]*)"', page)


@pytest.mark.parametrize("plane", [AXIAL, CORONAL, SAGITTAL])
@pytest.mark.parametrize("outlined", [True, False])
def test_a_nodule_is_ringed_only_on_planes_that_cut_it(plane, outlined):
    reading = replace(with_patterns(), nodules=[LARGE if outlined else replace(LARGE, mask=None)])
    chest = Chest.of(SCAN, reading.patterns)
    middle = chest.index_of(plane, LARGE.findings.centre)
    ringed = []
    for index in range(chest.lungs.shape[plane]):
        picture = chest.picture(plane, index, 1)
        before = picture.tobytes()
        chest.ring_nodules(picture, plane, index, reading.found_nodules)
        ringed += [index - middle] if picture.tobytes() != before else []
    assert ringed == ([-3, -2, -1, 0, 1, 2, 3] if outlined else [0])


def test_the_posters_planes_pass_through_the_leading_nodule(monkeypatch):
    ringed = []
    ring = Chest.ring_nodules
    monkeypatch.setattr(Chest, "ring_nodules", lambda *given: ringed.append([one.name for one in ring(*given)]))
    poster(replace(with_patterns(), nodules=[SMALL, LARGE]))
    assert ringed == [["N2"]] * 3


def test_the_readers_key_images_are_shown_even_beyond_the_lungs_or_without_an_analysis():
    notes = ReaderNotes(key_images=(60, 0, 500), comment="<b>", reader="<i>")
    for reading in (replace(with_patterns(), nodules=[LARGE], notes=notes), Reading(SCAN, None, [LARGE], notes=notes)):
        page = report_html(reading)
        assert captions(page)[3:] == ["Slice at S 60.0 mm. N1: solid nodule, 18.0 mm", "Slice at S 0.0 mm"]
        assert "key image at S 500.0 mm lies outside" in page and "&lt;b&gt;" in page and "Read by &lt;i&gt;" in page


def test_a_follow_up_shows_both_scans_and_the_change_by_lobe():
    page = report_html(follow_up())
    assert captions(page)[:6] == ["Prior", "Now"] * 3 and "New since the prior scan" in captions(page)
    assert re.search(r"Right lower lobe</nobr>(?:(?!</tr>).)*\+25\.0 \(\+54\)", page)


def test_both_pictures_of_a_change_have_one_scale():
    row = follow_up().nodule_changes[1]
    coarse = Scan(np.full((20, 20, 20), -900, np.int16), np.diag([8.0, 8, 8, 1]))
    fine = Scan(np.full((80, 80, 80), -900, np.int16), np.diag([2.0, 2, 2, 1]))
    coarse.voxels[:, :, 15:] = fine.voxels[:, :, 59:] = 0  # An edge 8 or 9 mm beside the nodule.
    edges = [np.argmax(picture[0, :, 0] > 100) for picture in change_pictures(coarse, fine, row)]
    assert edges == pytest.approx([128 + 256 * 8 / 40, 128 + 256 * 9 / 40], abs=4)


def test_a_sliver_of_lung_is_not_in_the_chart():
    result = with_patterns((np.s_[29], GROUND_GLASS.value)).patterns
    apex, *rest = result.figures.slices
    slivered = replace(result.figures, slices=(replace(apex, sliver=True), *rest))
    charts = (share_chart(Chest.of(SCAN, result), figures, (400, 200), 30) for figures in (result.figures, slivered))
    assert [(np.asarray(chart) == GROUND_GLASS.colour).all(-1).any() for chart in charts] == [True, False]


def pages_of(*heights):
    pieces = [f"<p>{RUNNING_HEAD}P-17{RUNNING_HEAD}</p>", *(f"<p>[{height}]</p>" for height in heights)]
    pages = paginated(markup.document("", pieces), lambda html: sum(map(int, re.findall(r"\[(\d+)]", html))), 1000)
    split = pages.html.split("page-break-before")
    return [[int(height) for height in re.findall(r"\[(\d+)]", page)] for page in split], pages


def test_pages_break_between_pieces_and_name_the_patient():
    heights, pages = pages_of(600, 600, 300, 900)
    assert heights == [[600], [600, 300], [900]] and pages.zoom == 1
    assert "P-17 · page 3 of 3" in pages.html


def test_the_print_shrinks_rather_than_leave_a_line_on_a_page():
    heights, pages = pages_of(900, 960, 40)
    assert heights == [[900], [960, 40]] and 0.9 < pages.zoom < 1


def test_no_heading_ends_a_piece_and_no_piece_is_longer_than_a_page():
    page = report_html(replace(with_patterns(), notes=ReaderNotes(comment="word " * 5000)))
    assert not re.search(rf'class="heading"[^>]*>[^<]*</p>\s*{JOINT}', page)
    assert max(piece.count("word") for piece in page.split(JOINT)) < 700 and page.count("word") == 5000
