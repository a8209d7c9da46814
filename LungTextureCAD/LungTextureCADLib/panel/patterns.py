"""The pattern table, which is also the legend, with the chart and the slice on screen."""

import qt
from slicer.i18n import tr as _

from lungtexture.anatomy.regions import BY_LOBE, DIVISIONS, WHOLE
from lungtexture.export import wording
from lungtexture.export.cautions import lobe_cautions, pattern_cautions
from lungtexture.export.prose import joined, sentence
from lungtexture.i18n import translated
from lungtexture.patterns.classes import BY_KEY, LISTED, NORMAL, PATTERNS
from lungtexture.patterns.result import PatternFigures, SliceReading
from LungTextureCADLib.panel.chart import ShareChart
from LungTextureCADLib.panel.section import Section
from LungTextureCADLib.panel.widgets import fillTable, showText
from LungTextureCADLib.scene.segments import segmentOf

SLICE_LABELS = (None, *BY_KEY)
OFFERED_DIVISIONS = (DIVISIONS[0], BY_LOBE, *DIVISIONS[1:])


class PatternSection(Section):
    def setUp(self) -> None:
        ui = self.ui
        logic = self.logic
        self.chart = ShareChart(lambda height: logic.jumpToSlice(self.volume, height))
        self.chart.toolTip = ui.chartFrame.toolTip
        ui.chartFrame.layout().addWidget(self.chart)
        self.onChoice(ui.regionBox, [translated(division.title) for division in OFFERED_DIVISIONS])
        self.onChoice(ui.unitBox, [_("% of lung"), _("mL")])
        self.onChoice(ui.sliceLabelBox, ["", *(translated(pattern.name) for pattern in PATTERNS)], self._onSliceLabel)
        self.on(ui.patternTable, "cellChanged(int,int)", self._onPatternChecked)
        self.onClick(ui.nextAbnormalButton, lambda: logic.jumpToAbnormalSlice(self.volume))
        self.onClick(ui.previousAbnormalButton, lambda: logic.jumpToAbnormalSlice(self.volume, towardsBase=False))
        self._shown: tuple[PatternFigures, int, int] | None = None

    def refresh(self) -> None:
        ui = self.ui
        volume = self.volume
        figures = self.logic.figures(volume) if volume else None
        hint = ""
        if volume and self.logic.patternsOutdated(volume):
            hint = self.logic.workspace.reading(volume).patterns.outdatedText
        elif figures is None:
            hint = _("Press Analyze lungs to map the patterns and the lobes, and to search for nodules.")
        showText(ui.patternHint, "" if self.panel.busy else hint)
        ui.patternResults.visible = figures is not None
        unremarkable = _("No slice is abnormal.") if figures and not self._hasStops(figures) else None
        self.disable(hint or unremarkable, ui.nextAbnormalButton, ui.previousAbnormalButton)
        self.chart.setFigures(figures)
        if figures:
            self._showFigures(figures)
            self._showLegend()
            self.showSlice()

    def showSlice(self) -> None:
        """Follow the scroll."""
        row = self.logic.shownSlice(self.volume) if self.volume else None
        self.chart.setCurrent(row)
        box = self.ui.sliceLabelBox
        self.disable(None if row else _("The axial view shows no lung."), box)
        box.setItemText(0, _automaticLabel(row))
        box.currentIndex = SLICE_LABELS.index(row.label) if row and row.overridden else 0

    def _hasStops(self, figures: PatternFigures) -> bool:
        if self.logic.proposals(self.volume) or any(row.label != NORMAL.key for row in figures.slices):
            return True
        return any(nodule.findings.is_finding for nodule in self.logic.nodules(self.volume))

    def _showFigures(self, figures: PatternFigures) -> None:
        subject = figures, self.ui.regionBox.currentIndex, self.ui.unitBox.currentIndex
        if subject != self._shown:
            self._shown = subject
            self._showTable(figures)
            self._showRemarks(figures)

    def _showTable(self, figures: PatternFigures) -> None:
        division = OFFERED_DIVISIONS[self.ui.regionBox.currentIndex]
        columns = [column for column in (WHOLE, *division.regions) if column.key in figures.regions]
        regions = [figures.regions[column.key] for column in columns]
        rows = []
        for pattern in LISTED:
            cells = (self._cell(region.volume(pattern), region.share(pattern)) for region in regions)
            rows.append([wording.row_name(pattern, figures.model), *cells])
        rows.append([wording.ild_name(figures.model), *(self._cell(r.ild_ml, r.ild_percent) for r in regions)])
        rows.append([_("Lung volume, mL"), *(f"{region.lung_ml:.0f}" for region in regions)])
        for row in rows:
            if row[1] == translated(wording.NOT_ASSESSED):
                row[2:] = [""] * len(row[2:])
        headers = [_("Pattern"), *(translated(column.heading) for column in columns)]
        fillTable(self.ui.patternTable, headers, rows, stretched=0, most=len(rows))

    def _cell(self, ml: float | None, percent: float | None) -> str:
        if self.ui.unitBox.currentIndex:
            return wording.amount(ml, digits=0)
        return wording.amount(percent)

    def _showLegend(self) -> None:
        node = self.logic.patternSegmentation(self.volume)
        display = node.GetDisplayNode() if node else None
        for row, pattern in enumerate(LISTED if display else ()):
            item = self.ui.patternTable.item(row, 0)
            item.setData(qt.Qt.DecorationRole, qt.QColor(*pattern.colour))
            shown = segmentOf(node, pattern.key) and node.GetDisplayNode().GetSegmentVisibility(pattern.key)
            item.setCheckState(qt.Qt.Checked if shown else qt.Qt.Unchecked)

    def _showRemarks(self, figures: PatternFigures) -> None:
        """What there is to say of the lobes takes the place of the densitometry."""
        remarks = [wording.densitometry_text(figures)]
        if OFFERED_DIVISIONS[self.ui.regionBox.currentIndex] == BY_LOBE:
            remarks = lobe_cautions(figures) if figures.lobes else [_("Analyze the CT again to find its lobes.")]
        edited = _("The map has been edited.") if figures.edited else ""
        footnote = wording.simulation_footnote(figures.model)
        showText(self.ui.densityLabel, joined([sentence(footnote), edited, *pattern_cautions(figures), *remarks]))

    def _onPatternChecked(self) -> None:
        for row, pattern in enumerate(LISTED):
            checked = self.ui.patternTable.item(row, 0).checkState() == qt.Qt.Checked
            self.logic.setPatternVisible(self.volume, pattern.key, checked)

    def _onSliceLabel(self) -> None:
        if row := self.logic.shownSlice(self.volume):
            label = SLICE_LABELS[self.ui.sliceLabelBox.currentIndex]
            self.logic.overrideSlice(self.volume, row.s_mm, label, self.panel.whenDone())


def _automaticLabel(row: SliceReading | None) -> str:
    if row is None:
        return _("No lung")
    if row.overridden:
        return _("Automatic")
    if row.label == NORMAL.key:
        return _("No diffuse pattern")
    return _("{label} (automatic)").format(label=translated(BY_KEY[row.label].name))
