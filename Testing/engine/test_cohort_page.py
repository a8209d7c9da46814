"""A cohort's page, its patient keys, and the way from a row back to its scan."""

import os
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest
from ct_files import ct_slices, write_series, write_volume
from made_up_results import SCAN, answer_with, edit_row, rows_of, small_reading

from lungtexture import LungTextureError
from lungtexture.batch.distributions import distribution_figure
from lungtexture.batch.jobs import BatchOptions
from lungtexture.batch.rows import cohort_rows
from lungtexture.batch.run import run_batch
from lungtexture.errors import WorkInTheWayError
from lungtexture.export.dicom import write_dicom
from lungtexture.export.saved import read_results
from lungtexture.scan.reading import read_source

ODD_NAME = "=R&D $rows 'a'.nrrd"
MARKUP = "<b>thin</b> & 1 mm"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Two scans of one patient in one folder, one of another patient, and a volume file."""
    folder = tmp_path_factory.mktemp("inputs")
    write_series(ct_slices(SCAN, SeriesDescription=MARKUP), folder / "a")
    write_series(ct_slices(SCAN, SeriesNumber=3, StudyDate="20250228"), folder / "a", "later{}.dcm")
    write_series(ct_slices(SCAN, PatientID="P-18", StudyDate=""), folder / "b")
    write_volume(SCAN, folder / ODD_NAME)
    return folder


@pytest.fixture(autouse=True)
def analyses(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "study"))
    return answer_with(small_reading(), monkeypatch)


def batch(*inputs, out="out", **options):
    return run_batch(inputs, out, BatchOptions(device="cpu", **options))


def test_the_page_stands_alone_and_keeps_text_as_text():
    page = Page(batch("a", ODD_NAME, "<i>gone").page)
    assert not [tag for tag, attributes in page.tags if "href" in attributes]
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert len(sources) == 3 and all(source.startswith("data:image/jpeg;base64,/9j/") for source in sources)
    assert {ODD_NAME, "<i>gone", "3 unread", "2025-02-28"} <= set(page.texts)
    assert any(MARKUP in text for text in page.texts) and "thin" not in page.texts
    assert sum(tag == "figure" for tag, _ in page.tags) == 8
    assert "4.5|8.9|0.0|0.0|0.0|17.9|0.0|0.0" in [attributes.get("data-regions") for _, attributes in page.tags]


def test_a_distribution_counts_every_scan_once():
    figure = distribution_figure("Fibrosis", (1, 2, 3), [0, 0.5, 1, 7, 100.0000001])
    counts = [bar.partition("<b")[0] for bar in figure.split("<div>")[1:]]
    assert counts == ["2", "1", "1", "", "", "1"] and "median 1.0 %" in figure
    assert "not assessed" in distribution_figure("Fibrosis", (1, 2, 3), [])


def test_the_patient_key_joins_a_patients_scans_and_does_not_follow_from_the_id():
    (alone,) = batch("b").rows
    rows = rows_of(batch("a", "b", ODD_NAME).table)
    first, second, other, none = (row["patient_key"] for row in rows)
    assert first == second != other == alone["patient_key"] and none == ""
    assert [row["date"] for row in rows] == ["2024-01-31", "2025-02-28", "", ""]
    assert batch("b", out="elsewhere").rows[0]["patient_key"] != other
    everything = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    assert b"P-17" not in everything and b"Erika" not in everything


def test_a_rerun_keeps_verdicts_and_counts_by_them(analyses):
    (first,) = batch(ODD_NAME).rows
    assert (first["proposals"], first["largest_proposal_mm"], first["largest_proposal_texture"]) == (3, 18, "solid")
    table = Path("out", first["output"], "candidates.csv")
    edit_row(table, 0, status="rejected")
    edit_row(table, 1, status="accepted")
    os.utime(ODD_NAME, (0, 0))
    (second,) = batch(ODD_NAME, search=False).rows
    cells = "proposals", "unread_proposals", "largest_proposal_mm", "largest_proposal_texture", "kept"
    assert [second[key] for key in cells] == [2, 1, 9, "non-solid", "candidates.csv was edited"]
    assert rows_of(table)[0]["status"] == "rejected" and len(analyses) == 1


def test_a_page_of_the_users_stops_the_batch(analyses):
    Path("cohort.html").write_text("mine")
    with pytest.raises(WorkInTheWayError, match=r"cohort\.html"):
        batch(ODD_NAME, out=".")
    assert Path("cohort.html").read_text() == "mine" and analyses == []


def test_a_row_leads_back_to_its_scan_after_the_study_was_moved(tmp_path, monkeypatch):
    batch("a", ODD_NAME, "gone")
    monkeypatch.chdir(tmp_path)
    *read, failed = cohort_rows(Path("study").rename("moved") / "out")
    scans = [read_source(row.source()) for row in read]
    assert [scan.date and scan.date.year for scan in scans] == [2024, 2025, None]
    assert len(read_results(read[1].folder, scans[1]).unread_proposals) == 3
    with pytest.raises(LungTextureError, match="gone was not found"):
        failed.source()


def test_a_rerun_adds_the_search_to_a_result_without_one_and_never_takes_it_away(analyses):
    assert batch(ODD_NAME, search=False).rows[0]["proposals"] is None
    assert "not searched" in Page("out/cohort.html").texts
    assert batch(ODD_NAME).rows[0]["proposals"] == batch(ODD_NAME, search=False).rows[0]["proposals"] == 3
    assert len(analyses) == 2


def test_a_rerun_leaves_dicom_that_was_exported_into_a_scans_folder():
    batch("b")
    (row,) = cohort_rows("out")
    reading = read_results(row.folder, read_source(row.source())).with_verdicts(accept=["P1"])
    exported = {path: path.read_bytes() for path in write_dicom(replace(reading, mapped=None), row.folder)}
    assert batch("b", extras=("dicom",)).rows[0]["kept"] == "an export was added"
    assert exported == {path: path.read_bytes() for path in row.folder.glob("*.dcm")}
