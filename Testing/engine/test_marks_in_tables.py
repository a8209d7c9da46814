"""The reader's word in a points table, and in a table of results that comes back."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from made_up_nodules import nodule

from lungtexture import Click, LungTextureError, Overrides, Reading
from lungtexture.export.rows import NODULE_COLUMNS, nodule_rows
from lungtexture.export.tables import write_csv
from lungtexture.nodules.clicks import clicks_in, unread_columns
from lungtexture.nodules.result import NoduleResult
from lungtexture.scan.points import read_points
from lungtexture.scan.scan import Scan

EVERY_MARK = Overrides("part-solid", 14.0, 6.5, False, True, True, False, True, "multilocular", "segmental")
PART_SOLID = nodule("part-solid", 12.3456, 4.321, spiculation_probability=0.8)


@pytest.fixture
def typed(tmp_path):
    def read(text):
        (tmp_path / "points.csv").write_text(text)
        return read_points(tmp_path / "points.csv")

    return read


@pytest.fixture
def fed_back(tmp_path):
    """The clicks of a written table, after some cells of its first row were changed."""

    def read(*nodules, **cells):
        path = tmp_path / "nodules.csv"
        reading = Reading(Scan(np.zeros((2, 2, 2)), np.eye(4)), nodules=list(map(NoduleResult, nodules)))
        write_csv(path, nodule_rows(reading), ("name", *"lps", *NODULE_COLUMNS))
        first, *others = csv.DictReader(path.read_text(encoding="utf-8").splitlines())
        write_csv(path, [first | cells, *others], list(first))
        return clicks_in(read_points(path))

    return read


def test_every_mark_has_a_column(typed):
    table = typed(
        "label;l;p;s;Reader texture;reader_diameter_mm;Reader solid diameter (mm);reader_benign;reader_juxtapleural;"
        "reader_suspicious;reader_spiculated;reader_upper_lobe;reader_cyst;reader_airway;reader_forced;reader_status\n"
        "A;1;2;3;Part solid;14 mm;6,5;no;x;TRUE;0;Yes;multilocular;segmental;;\n"
        "B;1;2;3;;;;;;;;;no;-;yes;\n"
        "C;1;2;3;;;;;;;;;;;;Rejected\n"
    )
    assert clicks_in(table) == [
        Click((1, 2, 3), "A", EVERY_MARK),
        Click((1, 2, 3), "B", Overrides(forced=True)),
        Click((1, 2, 3), "C", status="rejected"),
    ]
    assert unread_columns(table) == []


def test_a_cohorts_truth_overrides_nothing_and_is_named(typed):
    table = typed("l,p,s,texture,diameter_mm,benign,reader_suspicous,note\n1,2,3,solid,20,yes,yes,x\n")
    assert clicks_in(table) == [Click((1, 2, 3))]
    assert unread_columns(table) == ["texture", "diameter_mm", "benign", "reader_suspicous"]


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("reader_texture", "fatty", "'fatty' under reader_texture is not one of"),
        ("reader_diameter_mm", "1.2 cm", "is not a size"),
        ("reader_diameter_mm", "0", "must be above 0"),
        ("reader_suspicious", "maybe", "Write yes or no"),
        ("reader_cyst", "yes", "thin-walled, thick-walled, multilocular"),
    ],
)
def test_an_unclear_mark_is_refused_by_line(typed, column, cell, cause):
    with pytest.raises(LungTextureError, match=f"line 2: .*{cause}"):
        clicks_in(typed(f"l,p,s,{column}\n1,2,3,{cell}\n"))


@pytest.mark.parametrize("findings", [PART_SOLID, nodule("solid", 9), nodule("non-solid", 9, 3), nodule("none", 0)])
def test_the_models_answers_do_not_come_back_as_overrides(fed_back, findings):
    assert fed_back(findings) == [Click((0, 0, 0), "N1")]


@pytest.mark.parametrize("overrides", [EVERY_MARK, Overrides("solid"), Overrides(diameter_mm=3.0)])
def test_the_readers_answers_come_back(fed_back, overrides):
    (click,) = fed_back(replace(PART_SOLID, model_texture="non-solid", overrides=overrides, status="rejected"))
    assert (click.overrides, click.status) == (overrides, "rejected")


@pytest.mark.parametrize(
    ("cells", "overrides", "status"),
    [
        ({"texture": "solid"}, Overrides("solid"), "accepted"),
        ({"diameter_mm": "9", "suspicious": "yes"}, Overrides(diameter_mm=9, suspicious=True), "accepted"),
        ({"solid_diameter_mm": "9", "spiculated": "no"}, Overrides(solid_diameter_mm=9, spiculated=False), "accepted"),
        ({"diameter_mm": "12.3", "solid_diameter_mm": "4.3"}, Overrides(), "accepted"),
        ({"status": "rejected"}, Overrides(), "rejected"),
        ({"texture": "none"}, Overrides(), "rejected"),
    ],
)
def test_a_corrected_cell_is_the_readers(fed_back, cells, overrides, status):
    (click,) = fed_back(PART_SOLID, **cells)
    assert (click.overrides, click.status) == (overrides, status)


def test_an_emptied_cell_takes_an_override_back_and_an_edited_outline_keeps_its_size(fed_back):
    assert fed_back(replace(PART_SOLID, overrides=Overrides("solid")), texture="")[0].overrides == Overrides()
    assert fed_back(replace(nodule("solid", 17), edited=True))[0].overrides == Overrides(diameter_mm=17)


def test_a_rejected_nodule_does_not_return_through_its_repeat(fed_back):
    def counted(clicks):
        nodules = [NoduleResult(replace(PART_SOLID, status=click.status)) for click in clicks]
        return len(Reading(Scan(np.zeros((2, 2, 2)), np.eye(4)), nodules=nodules).found_nodules)

    clicks = fed_back(PART_SOLID, PART_SOLID)
    assert (counted(clicks), counted(clicks[1:])) == (1, 1)
    assert counted(fed_back(PART_SOLID, PART_SOLID, status="rejected")) == 0


def test_two_columns_that_disagree_are_refused(typed):
    with pytest.raises(LungTextureError, match="texture and reader_texture disagree"):
        clicks_in(typed("l,p,s,reader_texture,texture,model_texture\n1,2,3,solid,part-solid,non-solid\n"))


def test_a_table_of_the_first_release_tells_a_changed_size_by_its_axes(typed):
    header = "l,p,s,texture,diameter_mm,long_axis_mm,short_axis_mm,solid_diameter_mm,model_texture\n"
    same, changed = clicks_in(typed(header + "1,2,3,solid,12,13,11,12,solid\n1,2,3,solid,7,13,11,12,solid\n"))
    assert (same.overrides, changed.overrides) == (Overrides(), Overrides(diameter_mm=7))
