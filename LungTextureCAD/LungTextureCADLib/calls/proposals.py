"""The logic's calls for the search and its proposals."""

from typing import Any

from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from lungtexture.nodules.result import ACCEPTED
from lungtexture.reading.proposals import search_sentences
from LungTextureCADLib.calls.base import OnDone
from LungTextureCADLib.calls.nodules import NoduleCalls
from LungTextureCADLib.jobs import Steps
from LungTextureCADLib.scene import analysis, views
from LungTextureCADLib.scene.noduleRecords import Nodule
from LungTextureCADLib.scene.proposals import Proposal
from LungTextureCADLib.scene.reading import SceneReading
from LungTextureCADLib.worker.runner import OnProgress


class ProposalCalls(NoduleCalls):
    """A proposal is named "P1", "P2" and so on. Where a call takes None for the name, that is the selected one."""

    def searchNodules(self, volume: Any, onProgress: OnProgress = None, onDone: OnDone = None) -> Any:
        """Search the lungs of an analysed CT, and return `proposals`. What was accepted or rejected stays so."""

        def steps(reading: SceneReading) -> Steps[list[Proposal]]:
            yield from analysis.searchNodules(reading, onProgress)
            return reading.proposals.unread

        return self._run(volume, steps, onDone)

    def wasSearched(self, volume: Any) -> bool:
        """False too once the CT has changed since."""
        return self._reading(volume).proposals.search is not None

    def searchNotes(self, volume: Any) -> list[str]:
        """Sentences on whether the CT was searched, what is unread, and what the search cannot find in it."""
        proposals = self._reading(volume).proposals
        unread = {proposal.name: proposal.findings for proposal in proposals.unread}
        return search_sentences(proposals.search, proposals.count, unread)

    def proposals(self, volume: Any) -> list[Proposal]:
        """Those that are unread, the likeliest first. None of them is a finding."""
        return self._reading(volume).proposals.unread

    def rejectedProposals(self, volume: Any) -> list[Proposal]:
        """They stay rejected through a new search, and go into training cases."""
        return self._reading(volume).proposals.rejected

    def acceptProposal(self, volume: Any, name: str | None = None, onDone: OnDone = None) -> Any:
        """Mark a proposal as a nodule, go on to the next that is unread, and return the `Nodule`."""

        def steps(reading: SceneReading) -> Steps[Nodule]:
            key = _chosen(reading, name).findings.id
            frame = yield from reading.ct.frame()
            proposal = reading.proposals.named(key)
            following = _after(reading, proposal)
            reading.proposals.setRejected(proposal, False)
            with views.renderingOnce():
                nodule = reading.nodules.take(frame, proposal.result(frame).with_status(ACCEPTED))
                reading.select(nodule)
                self._showFirstUnread(volume, following)
            return nodule

        return self._run(volume, steps, onDone)

    def rejectProposal(self, volume: Any, name: str | None = None, rejected: bool = True) -> None:
        """Reject a proposal, and go on to the next that is unread. False makes it unread again."""
        reading = self._reading(volume)
        proposal = _chosen(reading, name)
        following = _after(reading, proposal)
        reading.proposals.setRejected(proposal, rejected)
        with views.renderingOnce():
            reading.showMarks()
            if rejected:
                self._showFirstUnread(volume, following)

    def selectNextProposal(self, volume: Any) -> Proposal | None:
        """Show the unread proposal after the selected one, going round at the end. None if there is none."""
        reading = self._reading(volume)
        return self._showFirstUnread(volume, _after(reading, reading.selected))

    def _showFirstUnread(self, volume: Any, proposals: list[Proposal]) -> Proposal | None:
        unread = self.proposals(volume)
        first = next((proposal for proposal in proposals if proposal in unread), None)
        if first:
            self.selectNodule(volume, first.name)
        return first


def _chosen(reading: SceneReading, name: str | None) -> Proposal:
    if name is not None:
        return reading.proposals.named(name)
    if not isinstance(reading.selected, Proposal):
        raise LungTextureError(_("No proposal is selected. Choose one first."))
    return reading.selected


def _after(reading: SceneReading, chosen: Nodule | Proposal | None) -> list[Proposal]:
    """The unread proposals, starting behind this one."""
    unread = reading.proposals.unread
    start = unread.index(chosen) + 1 if isinstance(chosen, Proposal) and chosen in unread else 0
    return [*unread[start:], *unread[:start]]
