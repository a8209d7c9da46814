"""The pattern table, which is also the legend, with the chart and the overlay's controls."""

from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _

from lungtexture.anatomy.regions import DIVISIONS, RIGHT, WHOLE
from lungtexture.export import wording
from lungtexture.export.cautions import pattern_cautions
from lungtexture.i18n import translated
from lungtexture.patterns.classes import ABNORMAL, BY_KEY, LISTED, NORMAL, PATTERNS
from lungtexture.patterns.result import PatternFigures
from LungTextureCADLib.panel.chart import ShareChart
from LungTextureCADLib.panel.section import Section, fillTable, showText
from LungTextureCADLib.scene.segments import segmentOf

SLICE_LABELS = (None, *BY_KEY)


class PatternSection(Section):
    def setUp(self) -> None:
        ui = self.ui
        logic = self.logic
        self.chart = ShareChart(lambda height: logic.jumpToSlice(self.volume, height))
        self.chart.toolTip = ui.chartFrame.toolTip
        ui.chartFrame.layout().addWidget(self.chart)
        self.onChoice(ui.regionBox, [translated(division.title) for division in DIVISIONS], self.panel.requestRefresh)
        self.onChoice(ui.unitBox, [_("% of lung"), _("mL")], self.panel.requestRefresh)
        self.onChoice(ui.sliceLabelBox, ["", *(translated(pattern.name) for pattern in PATTERNS)], self._onSliceLabel)
        self.on(ui.patternTable, "cellChanged(int,int)", self._onPatternChecked)
        self.on(ui.opacitySlider, "valueChanged(int)", self._onOpacity)
        self.onClick(ui.overlayCheckBox, lambda: logic.setOverlayVisible(self.volume, ui.overlayCheckBox.checked))
        self.onClick(ui.nextAbnormalButton, lambda: logic.jumpToAbnormalSlice(self.volume))
        self.onClick(ui.previousAbnormalButton, lambda: logic.jumpToAbnormalSlice(self.volume, towardsBase=False))
        self.onClick(ui.editPatternsButton, self._onEdit)
        self.onClick(ui.editLungsButton, lambda: self._edit(logic.lungSegmentation, RIGHT.key))

    def refresh(self) -> None:
        ui = self.ui
        volume = self.volume
        figures = self.logic.figures(volume) if volume else None
        hint = ""
        if volume and self.logic.patternsOutdated(volume):
            hint = self.logic.workspace.reading(volume).patterns.outdatedText
        elif figures is None:
            hint = _("Press Analyze lungs to map the patterns.")
        showText(ui.patternHint, "" if self.panel.busy else hint)
        ui.patternResults.visible = figures is not None
        allNormal = figures is not None and all(row.label == NORMAL.key for row in figures.slices)
        marked = bool(figures or (volume and self.logic.nodules(volume)))
        ui.overlayCheckBox.checked = marked and self.logic.isOverlayVisible(volume)
        self.disable(None if marked else hint, ui.overlayCheckBox)
        self.disable(hint, ui.opacitySlider)
        self.disable(
            hint or (_("No slice is abnormal.") if allNormal else None),
            ui.nextAbnormalButton,
            ui.previousAbnormalButton,
        )
        self.chart.setFigures(figures)
        if figures:
            self._showTable(figures)
            self._showOverlayState()
            remarks = pattern_cautions(figures)
            if figures.edited:
                remarks.append(_("The map has been edited."))
            footnote = wording.simulation_footnote(figures.model)
            showText(ui.densityLabel, footnote, wording.densitometry_text(figures), *remarks)
            self.showSlice()

    def showSlice(self) -> None:
        """Follow the scroll."""
        row = self.logic.shownSlice(self.volume) if self.volume else None
        self.chart.setCurrent(row)
        box = self.ui.sliceLabelBox
        self.disable(None if row else _("The axial view shows no lung."), box)
        automatic = _("{label} (automatic)").format(label=translated(BY_KEY[row.label].name)) if row else _("No lung")
        box.setItemText(0, _("Automatic") if row and row.overridden else automatic)
        box.currentIndex = SLICE_LABELS.index(row.label) if row and row.overridden else 0

    def _showTable(self, figures: PatternFigures) -> None:
        columns = WHOLE, *DIVISIONS[self.ui.regionBox.currentIndex].regions
        regions = [figures.regions[column.key] for column in columns]
        rows = []
        for pattern in LISTED:
            cells = (self._cell(region.volume(pattern), region.share(pattern)) for region in regions)
            rows.append([wording.row_name(pattern, figures.model), *cells])
        rows.append([wording.ild_name(figures.model), *(self._cell(r.ild_ml, r.ild_percent) for r in regions)])
        rows.append([_("Lung volume, mL"), *(f"{region.lung_ml:.0f}" for region in regions)])
        for row in rows:
            if row[1] == wording.NOT_ASSESSED:
                row[2:] = [""] * len(row[2:])
        headers = [_("Pattern"), *(translated(column.heading) for column in columns)]
        fillTable(self.ui.patternTable, headers, rows, stretched=0, most=len(rows))

    def _cell(self, ml: float | None, percent: float | None) -> str:
        if self.ui.unitBox.currentIndex:
            return wording.amount(ml, digits=0)
        return wording.amount(percent)

    def _showOverlayState(self) -> None:
        node = self.logic.patternSegmentation(self.volume)
        display = node.GetDisplayNode() if node else None
        if not display:
            return
        self.ui.opacitySlider.value = round(100 * display.GetOpacity2DFill())
        for row, pattern in enumerate(LISTED):
            item = self.ui.patternTable.item(row, 0)
            item.setData(qt.Qt.DecorationRole, qt.QColor(*pattern.colour))
            shown = segmentOf(node, pattern.key) and display.GetSegmentVisibility(pattern.key)
            item.setCheckState(qt.Qt.Checked if shown else qt.Qt.Unchecked)

    def _onPatternChecked(self) -> None:
        for row, pattern in enumerate(LISTED):
            checked = self.ui.patternTable.item(row, 0).checkState() == qt.Qt.Checked
            self.logic.setPatternVisible(self.volume, pattern.key, checked)

    def _onOpacity(self) -> None:
        self.logic.setOverlayOpacity(self.volume, self.ui.opacitySlider.value / 100)

    def _onSliceLabel(self) -> None:
        if row := self.logic.shownSlice(self.volume):
            self.logic.overrideSlice(self.volume, row.s_mm, SLICE_LABELS[self.ui.sliceLabelBox.currentIndex])

    def _onEdit(self) -> None:
        row = self.logic.shownSlice(self.volume)
        key = row.label if row and row.label != NORMAL.key else ABNORMAL[0].key
        self._edit(self.logic.patternSegmentation, key)

    def _edit(self, segmentationOf: Callable[[Any], Any], segmentId: str) -> None:
        volume = self.volume

        def openEditor(_result: None) -> None:
            if volume is self.volume:
                self.panel.editSegments(segmentationOf(volume), segmentId)

        self.logic.restoreSegments(volume, self.panel.whenDone(openEditor))
