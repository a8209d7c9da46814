"""What the views show over the CT, whatever the task."""

from slicer.i18n import tr as _

from LungTextureCADLib.panel.section import Section


class OverlaySection(Section):
    def setUp(self) -> None:
        ui = self.ui
        logic = self.logic
        self.onClick(ui.overlayCheckBox, lambda: logic.setOverlayVisible(self.volume, ui.overlayCheckBox.checked))
        self.onClick(ui.lobesCheckBox, lambda: logic.setLobesVisible(self.volume, ui.lobesCheckBox.checked))
        self.onClick(ui.show3DButton, self._on3D)
        self.on(ui.opacitySlider, "valueChanged(int)", self._onOpacity)

    def refresh(self) -> None:
        ui = self.ui
        logic = self.logic
        volume = self.volume
        patterns = logic.patternSegmentation(volume) if volume and logic.figures(volume) else None
        display = patterns.GetDisplayNode() if patterns else None
        drawn = bool(patterns or (volume and logic.nodules(volume)))
        self.disable(
            None if drawn else _("Analyze the CT or mark a nodule first."), ui.overlayCheckBox, ui.show3DButton
        )
        self.disable(None if display else _("Analyze the CT first."), ui.opacitySlider)
        self.disable(
            None if patterns and logic.lobeSegmentation(volume) else _("There are no lobes."), ui.lobesCheckBox
        )
        ui.overlayCheckBox.checked = drawn and logic.isOverlayVisible(volume)
        ui.lobesCheckBox.checked = bool(patterns) and logic.areLobesVisible(volume)
        ui.show3DButton.checked = drawn and logic.is3DShown(volume)
        if display:
            ui.opacitySlider.value = round(100 * display.GetOpacity2DFill())

    def _onOpacity(self) -> None:
        self.logic.setOverlayOpacity(self.volume, self.ui.opacitySlider.value / 100)

    def _on3D(self) -> None:
        volume = self.volume
        shown = self.ui.show3DButton.checked
        self.panel.start(_("Drawing in 3D"), lambda onDone: self.logic.show3D(volume, shown, onDone))
