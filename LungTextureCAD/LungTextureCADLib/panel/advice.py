"""The guideline, and what it suggests for the selected nodule and for the scan."""

from typing import Any

from slicer.i18n import tr as _

from lungtexture.i18n import translated
from lungtexture.nodules import fleischner, guidelines
from lungtexture.nodules.suggestion import Suggestion
from LungTextureCADLib.logic import Logic
from LungTextureCADLib.panel.section import Section
from LungTextureCADLib.panel.widgets import showAnswer, showText

GUIDELINES = (None, *guidelines.GUIDELINE_TITLES)
RISKS = (None, *fleischner.RISKS)


class AdviceSection(Section):
    def setUp(self) -> None:
        ui = self.ui
        titles = map(translated, guidelines.GUIDELINE_TITLES.values())
        self.onChoice(ui.guidelineBox, [_("No guideline"), *titles], self._onGuideline)
        self.onChoice(ui.riskBox, [_("Risk?"), _("Low risk"), _("High risk")], self._onGuideline)

    def refresh(self) -> None:
        ui = self.ui
        volume = self.volume
        if not volume:
            return
        choice = self.logic.guideline(volume)
        showAnswer(ui.guidelineBox, GUIDELINES, choice.guideline)
        showAnswer(ui.riskBox, RISKS, choice.risk)
        ui.riskBox.visible = choice.guideline == guidelines.FLEISCHNER
        selected = self.logic.selectedNodule(volume)
        name = selected.name if selected else ""
        showText(ui.noduleAdviceLabel, self._noduleAdvice(name))
        showText(ui.suggestionLabel, scanAdvice(self.logic, volume))
        showText(ui.scopeLabel, self.logic.guidelineText(volume))
        risk = self.logic.brockRisks(volume).get(name)
        showText(ui.brockLabel, risk.text if risk else "")

    def _noduleAdvice(self, name: str) -> str:
        """Nothing is said twice."""
        if proposed := self.logic.proposalSuggestions(self.volume).get(name):
            return _("{name}, if accepted: {suggestion}").format(name=name, suggestion=proposed.text)
        own = self.logic.suggestions(self.volume).get(name)
        if own is None or _isPartOf(own, self.logic.overallSuggestion(self.volume)):
            return ""
        return f"{name}: {own.text}"

    def _onGuideline(self) -> None:
        guideline = GUIDELINES[self.ui.guidelineBox.currentIndex]
        risk = RISKS[self.ui.riskBox.currentIndex]
        self.logic.setGuideline(self.volume, guideline, risk, remember=True)


def scanAdvice(logic: Logic, volume: Any) -> str:
    """Either sentence tells of unread proposals that would call for more."""
    if overall := logic.overallSuggestion(volume):
        return _("Whole scan: {suggestion}").format(suggestion=overall.text)
    return logic.unreadWarning(volume)


def _isPartOf(own: Suggestion, overall: Suggestion | None) -> bool:
    if overall is None:
        return False
    return (own.category, own.advice) == (overall.category, overall.advice) and own.rule in overall.rule
