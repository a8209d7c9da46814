"""Correcting the maps: in one step, or in Segment Editor."""

from collections.abc import Callable
from typing import Any

from slicer.i18n import tr as _

from lungtexture.anatomy.regions import RIGHT, RUL
from lungtexture.export.wording import phrase
from lungtexture.patterns.classes import ABNORMAL, LISTED, NORMAL, TINTED
from LungTextureCADLib.panel.section import Section

SOURCES = (None, *(pattern.key for pattern in TINTED))
"""What can be called something else: the region under a click, or all of a pattern."""


class RelabelSection(Section):
    def setUp(self) -> None:
        ui = self.ui
        logic = self.logic
        wholes = [_("all {pattern}").format(pattern=phrase(pattern)) for pattern in TINTED]
        self.onChoice(ui.relabelWhatBox, [_("one region"), *wholes], logic.cancelPlacing)
        self.onChoice(ui.relabelAsBox, [phrase(pattern) for pattern in LISTED], logic.cancelPlacing)
        self.onClick(ui.relabelButton, self._onRelabel)
        self.onClick(ui.undoRelabelButton, lambda: logic.undoRelabel(self.volume, self.panel.whenDone()))
        self.onClick(ui.editPatternsButton, self._onEditPatterns)
        self.onClick(ui.editLungsButton, lambda: self._edit(logic.lungSegmentation, RIGHT.key))
        self.onClick(ui.editLobesButton, self._onEditLobes)

    def refresh(self) -> None:
        ui = self.ui
        volume = self.volume
        ui.relabelButton.checked = ui.relabelButton.checked and self.logic.isPickingPoint(volume)
        ui.relabelButton.text = _("Apply") if ui.relabelWhatBox.currentIndex else _("Click it…")
        undoable = volume and self.logic.canUndoRelabel(volume)
        self.disable(None if undoable else _("There is nothing to take back."), ui.undoRelabelButton)
        hasLobes = volume and self.logic.lobeSegmentation(volume)
        self.disable(None if hasLobes else _("There are no lobes."), ui.editLobesButton)

    def _onRelabel(self) -> None:
        volume = self.volume
        old = SOURCES[self.ui.relabelWhatBox.currentIndex]
        new = LISTED[self.ui.relabelAsBox.currentIndex].key
        if old:
            self.logic.relabelPattern(volume, old, new, self.panel.whenDone())
        else:
            self.pick(self.ui.relabelButton, volume, lambda ras, done: self.logic.relabelRegion(volume, ras, new, done))

    def _onEditPatterns(self) -> None:
        row = self.logic.shownSlice(self.volume)
        key = row.label if row and row.label != NORMAL.key else ABNORMAL[0].key
        self._edit(self.logic.patternSegmentation, key)

    def _onEditLobes(self) -> None:
        self.logic.setLobesVisible(self.volume, True)
        self._edit(self.logic.lobeSegmentation, RUL.key)

    def _edit(self, segmentationOf: Callable[[Any], Any], segmentId: str) -> None:
        volume = self.volume

        def openEditor(_result: None) -> None:
            if volume is self.volume:
                self.panel.editSegments(segmentationOf(volume), segmentId)

        self.logic.restoreSegments(volume, self.panel.whenDone(openEditor))
