"""Each pattern's change since the prior, by lung and lobe."""

import qt
from slicer.i18n import tr as _

from lungtexture.anatomy.regions import BY_LOBE, DIVISIONS, WHOLE
from lungtexture.export import wording
from lungtexture.export.change_wording import NOTHING
from lungtexture.export.pattern_changes import pattern_change_lines
from lungtexture.export.prose import joined, signed
from lungtexture.follow_up.patterns import RegionChange
from lungtexture.i18n import translated
from lungtexture.patterns.classes import TINTED
from lungtexture.patterns.result import PatternFigures
from LungTextureCADLib.panel.section import Section
from LungTextureCADLib.panel.widgets import fillTable, showText

OFFERED_DIVISIONS = (DIVISIONS[0], BY_LOBE)


class PatternChangeSection(Section):
    def setUp(self) -> None:
        ui = self.ui
        self.onChoice(ui.changeRegionBox, [translated(division.title) for division in OFFERED_DIVISIONS])
        self.onChoice(ui.changeUnitBox, [_("% points"), _("mL")])
        self.onClick(ui.patternChangesButton)
        self.onClick(ui.newDiseaseCheckBox, self._onNewDisease)

    def refresh(self) -> None:
        ui = self.ui
        changes = self.panel.changes
        ui.patternChanges.visible = changes is not None and ui.patternChangesButton.checked
        showText(ui.comparisonCautionLabel, joined(changes.cautions) if changes else "")
        if changes is None:
            return
        figures, earlier = map(self.logic.figures, (self.volume, self.logic.prior(self.volume)))
        assert figures and earlier
        self._showTable(changes.regions, figures)
        self.disable(self.panel.busy, ui.newDiseaseCheckBox)
        ui.newDiseaseCheckBox.checked = self.logic.isNewDiseaseVisible(self.volume)
        summary = joined(pattern_change_lines(figures, earlier, changes.regions[0]))
        showText(ui.patternChangeLabel, wording.simulation_footnote(figures.model), summary)

    def _showTable(self, changes: list[RegionChange], figures: PatternFigures) -> None:
        wanted = WHOLE, *OFFERED_DIVISIONS[self.ui.changeRegionBox.currentIndex].regions
        columns = [change for change in changes if change.region in wanted]
        rows = []
        for pattern in TINTED:
            cells = (self._cell(each.change_ml(pattern), each.change_points(pattern)) for each in columns)
            rows.append([wording.row_name(pattern, figures.model), *cells])
        extents = (self._cell(each.ild_change_ml, each.ild_change_points) for each in columns)
        rows.append([wording.ild_name(figures.model), *extents])
        volumes = (self._cell(each.lung_change_ml, each.lung_change_percent) for each in columns)
        rows.append([_("Lung volume") if self.ui.changeUnitBox.currentIndex else _("Lung volume, %"), *volumes])
        table = self.ui.patternChangeTable
        headers = [_("Change in"), *(translated(each.region.heading) for each in columns)]
        fillTable(table, headers, rows, stretched=0, most=len(rows))
        for row, pattern in enumerate(TINTED):
            table.item(row, 0).setData(qt.Qt.DecorationRole, qt.QColor(*pattern.colour))

    def _cell(self, ml: float | None, points: float | None) -> str:
        if ml is None or points is None:
            return NOTHING
        return signed(ml, 0) if self.ui.changeUnitBox.currentIndex else signed(points, 1)

    def _onNewDisease(self) -> None:
        volume = self.volume
        shown = self.ui.newDiseaseCheckBox.checked
        self.panel.start(
            _("Finding what is new"), lambda onDone: self.logic.setNewDiseaseVisible(volume, shown, onDone)
        )
