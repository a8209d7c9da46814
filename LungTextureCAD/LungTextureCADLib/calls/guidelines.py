"""The logic's calls for guidelines and risk."""

from dataclasses import replace
from typing import Any

from lungtexture.export.nodule_wording import guideline_text
from lungtexture.nodules.brock import BrockRisk, brock_risks
from lungtexture.nodules.guidelines import GuidelineChoice, suggest
from lungtexture.nodules.marks import ScanMarks
from lungtexture.nodules.result import NoduleFindings
from lungtexture.nodules.suggestion import Suggestion
from lungtexture.reading.proposals import Outlook, outlook, suggestion_if_accepted
from LungTextureCADLib.calls.nodules import NoduleCalls


class GuidelineCalls(NoduleCalls):
    """With a comparison, the guidelines apply their rules for change."""

    def guideline(self, volume: Any) -> GuidelineChoice:
        """The guideline and the patient's risk that are chosen for this CT."""
        return self._reading(volume).guideline

    def setGuideline(self, volume: Any, guideline: str | None, risk: str | None = None, remember: bool = False) -> None:
        """Choose "lung-rads", "fleischner" with the patient's risk ("low" or "high"), or None.

        CTs that have no results yet start with this guideline: until Slicer exits, or with `remember`, beyond that.
        """
        reading = self._reading(volume)
        choice = GuidelineChoice(guideline, risk)
        self.workspace.preferences.setGuideline(guideline, remember)
        reading.amend(guideline=choice)

    def guidelineText(self, volume: Any) -> str:
        """The chosen guideline with the scope in which it is applied here. Empty without one."""
        findings = list(self._counted(volume).values())
        return guideline_text(self.guideline(volume), findings, self._case(volume).followUp.courses)

    def scanMarks(self, volume: Any) -> ScanMarks:
        """What the reader has said of the whole scan and its patient."""
        return self._reading(volume).record.marks

    def markScan(self, volume: Any, **changes: Any) -> None:
        """`changes` are the fields of `lungtexture.ScanMarks`, such as `clear`, `incomplete` or `age`."""
        self._reading(volume).amend(marks=replace(self.scanMarks(volume), **changes))

    def suggestions(self, volume: Any) -> dict[str, Suggestion]:
        """The chosen guideline's suggestion for each nodule, by name."""
        nodules = self._counted(volume)
        given = suggest(list(nodules.values()), self.guideline(volume), self._case(volume).followUp.courses)
        return {name: suggestion for name, suggestion in zip(nodules, given, strict=True) if suggestion}

    def proposalSuggestions(self, volume: Any) -> dict[str, Suggestion]:
        """What each unread proposal would get if it were accepted, by name."""
        context = list(self._counted(volume).values()), self.guideline(volume), self._case(volume).followUp.courses
        given = {name: suggestion_if_accepted(findings, *context) for name, findings in self._unread(volume).items()}
        return {name: suggestion for name, suggestion in given.items() if suggestion}

    def overallSuggestion(self, volume: Any) -> Suggestion | None:
        """The scan's, or None without a guideline or anything to apply it to. Its text tells of unread proposals."""
        return self._outlook(volume).suggestion

    def unreadWarning(self, volume: Any) -> str:
        """A sentence on the unread proposals that would raise the scan's suggestion. Empty if none would."""
        return self._outlook(volume).warning

    def brockRisks(self, volume: Any) -> dict[str, BrockRisk]:
        """Each nodule's, by name, once `markScan` has said something of the patient."""
        nodules = self._counted(volume)
        upper = [self._reading(volume).places.locate(findings).upper_lobe for findings in nodules.values()]
        courses = self._case(volume).followUp.courses
        risks = brock_risks(list(nodules.values()), self.scanMarks(volume), upper, courses)
        return {name: risk for name, risk in zip(nodules, risks, strict=True) if risk}

    def _outlook(self, volume: Any) -> Outlook:
        findings = list(self._counted(volume).values())
        courses = self._case(volume).followUp.courses
        return outlook(findings, self._unread(volume), self.guideline(volume), self.scanMarks(volume), courses)

    def _counted(self, volume: Any) -> dict[str, NoduleFindings]:
        """The findings that are up to date, by name, with each nodule counted once."""
        return {nodule.name: nodule.findings for nodule in self.nodules(volume) if not nodule.outdated}

    def _unread(self, volume: Any) -> dict[str, NoduleFindings]:
        return {proposal.name: proposal.findings for proposal in self._reading(volume).proposals.unread}
