"""Damaged records in a saved scene."""

import json
import random

import pytest
import slicer

from lungtexture.errors import LungTextureError
from lungtexture.patterns.classes import FIBROSIS
from LungTextureCADLib.scene.lungs import ModelLungs
from LungTextureCADLib.scene.noduleRecords import NoduleRecord
from LungTextureCADLib.scene.origin import OriginRecord
from LungTextureCADLib.scene.patternRecords import PatternRecord
from LungTextureCADLib.scene.readingRecord import ReadingRecord
from LungTextureCADLib.scene.records import readRecord, recordText
from module.radiologist import NON_SOLID, PART_SOLID, SOLID, reopen

STRANGE = (None, True, "", "x", -1, 0, 2.5, 10**400, float("nan"), [], [[]], [None], {}, {"x": 1})


def damage(name, change):
    node = slicer.util.getNode("CT reading")
    text = change(recordText(node, name))
    node.SetAttribute(f"LungTextureCAD.{name}", text)
    return text


def mutated(text, rng):
    """The text cut or with a letter changed, or its JSON with one value replaced or left out."""
    place = rng.randrange(len(text))
    if rng.random() < 0.2:
        return text[:place] + rng.choice(("x", '"', "9", "[" * 5000)) + rng.choice(("", text[place + 1 :]))
    plain = parent = json.loads(text)
    while True:
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (parent[key] and isinstance(parent[key], dict | list)) or rng.random() < 0.15:
            break
        parent = parent[key]
    if rng.random() < 0.2:
        del parent[key]
    else:
        parent[key] = rng.choice(STRANGE)
    return json.dumps(plain)


@pytest.fixture
def corrected(analysed):
    logic, ct = analysed.logic, analysed.ct
    for point in (NON_SOLID, SOLID, PART_SOLID):
        logic.addNodule(ct, point)
    logic.removeNodule(ct, "N1")
    logic.overrideNodule(ct, "N3", suspicious=True)
    logic.setGuideline(ct, "lung-rads")
    logic.markScan(ct, age=62)
    analysed.paint(logic.noduleSegmentation(ct), "N2", SOLID, 10)
    analysed.paint(logic.patternSegmentation(ct), FIBROSIS.key, (70, 0, -20), 10)
    analysed.catch_up()
    return analysed


def test_unreadable_records_give_one_message_and_cost_no_drawing(corrected, host, tmp_path):
    texts = {name: damage(name, lambda text: text[:200]) for name in ("nodules", "patterns", "case")}
    corrected.ct.SetAttribute("LungTextureCAD.origin", "[]")
    reopen(host, tmp_path)
    assert corrected.message().count("•") == 4
    corrected.catch_up()
    assert [row[0] for row in corrected.table("noduleTable")] == ["N2", "N3"]
    assert [findings.edited for findings in corrected.findings] == [True, False]
    assert corrected.findings[0].diameter_mm == pytest.approx(20, abs=1)
    node = slicer.util.getNode("CT reading")
    assert {name: recordText(node, f"{name}.damaged") for name in texts} == texts
    corrected.press("analyzeButton", False)
    assert "discard" in corrected.message()


def test_what_is_sound_in_a_damaged_record_is_kept(corrected, host, tmp_path):
    figures = corrected.figures
    damage("nodules", lambda text: text.replace('"model_texture": "solid"', '"model_texture": 7'))
    damage("case", lambda text: text.replace('"lung-rads"', '"lung-rats"'))
    damage("lungs", lambda text: text.replace('"lengths": "', '"lengths": "AAAA'))
    reopen(host, tmp_path)
    assert "damaged record" in corrected.message()
    corrected.catch_up()
    assert corrected.figures == figures and corrected.logic.scanMarks(corrected.ct).age == 62
    assert [(each.edited, each.overrides.suspicious) for each in corrected.findings] == [(True, False), (False, True)]


def test_any_damage_gives_a_record_that_reads_cleanly_from_then_on(corrected):
    reading, rng = slicer.util.getNode("CT reading"), random.Random(0)
    pose = corrected.logic.workspace.reading(corrected.ct).ct.pose()
    corrected.ct.SetAttribute("LungTextureCAD.origin", json.dumps({"format_version": 1, "affine": pose.local}))
    kinds = {
        "case": (reading, ReadingRecord, ReadingRecord(pose)),
        "nodules": (reading, NoduleRecord, NoduleRecord()),
        "patterns": (reading, PatternRecord, None),
        "lungs": (reading, ModelLungs, None),
        "origin": (corrected.ct, OriginRecord, OriginRecord()),
    }
    scratch, told = slicer.vtkMRMLScriptedModuleNode(), []
    for name, (node, kind, blank) in kinds.items():
        for _ in range(15):
            scratch.SetAttribute(f"LungTextureCAD.{name}", mutated(recordText(node, name), rng))
            try:
                record = readRecord(scratch, name, kind, told.append, blank)
            except LungTextureError as error:
                assert "format version" in str(error)
            else:
                assert readRecord(scratch, name, kind, pytest.fail, blank) == record
    assert len(told) > 30
