"""What the module's self-tests assert on the phantom."""

import math
import time
from collections.abc import Callable
from typing import Any
from unittest import TestCase

import numpy as np
import slicer

from lungtexture.anatomy.regions import LOBES, RIGHT
from lungtexture.errors import LungTextureError
from lungtexture.nodules.course import NEW
from lungtexture.patterns.classes import ABNORMAL, NORMAL
from lungtexture.simulation.phantom import NODULES, make_phantom
from LungTextureCADLib.logic import Logic
from LungTextureCADLib.scene.volumes import addVolume, flipped
from LungTextureCADLib.worker import services

PATIENCE_S = 300


def checkLogic(test: TestCase, logic: Logic) -> None:
    truth = make_phantom()
    volume = logic.loadPhantom()
    with test.assertRaisesRegex(LungTextureError, "outside the volume"):
        logic.addNodule(volume, (0, 0, 5000))
    *clicked, proposed = NODULES
    for known in clicked:
        findings = logic.addNodule(volume, flipped(known.point).tolist()).findings
        test.assertEqual(findings.texture, known.texture)
        test.assertAlmostEqual(findings.diameter_mm, known.diameter_mm, delta=3)

    figures = logic.analyze(volume)
    lungMl = np.count_nonzero(truth.lungs) * truth.scan.voxel_mm3 / 1000
    test.assertAlmostEqual(figures.regions["whole"].lung_ml, lungMl, delta=0.1 * lungMl)
    for pattern in (pattern for pattern in ABNORMAL if pattern.key in figures.model.assessed):
        found = slicer.util.arrayFromSegmentBinaryLabelmap(logic.patternSegmentation(volume), pattern.key, volume)
        test.assertGreater(found[truth.patterns == pattern.value].mean(), 0.4, pattern.name)
        test.assertLess(found[truth.patterns == NORMAL.value].mean(), 0.05, pattern.name)
    test.assertAlmostEqual(sum(figures.regions[lobe.key].lung_ml for lobe in LOBES), lungMl, delta=0.1 * lungMl)

    proposal = min(logic.proposals(volume), key=lambda each: math.dist(each.findings.centre, proposed.point))
    nodule = logic.acceptProposal(volume, proposal.name)
    test.assertEqual(nodule.findings.texture, proposed.texture)
    test.assertAlmostEqual(nodule.findings.diameter_mm, proposed.diameter_mm, delta=3)
    test.assertEqual(logic.noduleLocations(volume)[nodule.name].side, RIGHT)
    _checkComparison(test, logic, volume)


def _checkComparison(test: TestCase, logic: Logic, prior: Any) -> None:
    later, places = logic.runner.wait(logic.runner.submit(services.laterPhantom()))
    volume = addVolume(later, "LungPhantom, later")
    logic.analyze(volume, lobes=False, search=False)
    logic.addNodule(volume, flipped(places[NEW]).tolist())
    rows = logic.compare(volume, prior, days=180).nodules
    for change, point in places.items():
        row = min(rows, key=lambda each: math.dist(each.point, point))
        test.assertEqual(row.change, change)


def checkPanel(test: TestCase, widget: Any) -> None:
    ui = widget.ui
    logic = widget.logic
    solid = NODULES[-1]
    _waitUntil(test, lambda: ui.phantomButton.enabled)
    ui.phantomButton.click()
    _waitUntil(test, lambda: ui.analyzeButton.enabled)
    volume = ui.ctSelector.currentNode()

    ui.analyzeButton.click()
    _waitUntil(test, lambda: ui.nextAbnormalButton.enabled and ui.analyzeButton.enabled)
    lungMl = logic.figures(volume).regions["whole"].lung_ml
    test.assertEqual(ui.patternTable.item(ui.patternTable.rowCount - 1, 1).text(), f"{lungMl:.0f}")

    ui.markButton.click()
    logic.nodulePoints(volume).AddControlPointWorld(flipped(solid.point).tolist())
    logic.setPlacingNodule(volume, False)
    _waitUntil(test, lambda: "N1" in _listedNames(ui.noduleTable))
    test.assertIn(solid.texture, ui.noduleTable.item(0, 1).text().split())
    ui.deleteNoduleButton.click()
    _waitUntil(test, lambda: "N1" not in _listedNames(ui.noduleTable))


def _listedNames(table: Any) -> list[str]:
    return [table.item(row, 0).text() for row in range(table.rowCount)]


def _waitUntil(test: TestCase, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    slicer.app.processEvents()
    while not condition():
        test.assertLess(time.monotonic(), deadline, "The panel did not get there in time.")
        time.sleep(0.001)
        slicer.app.processEvents()
