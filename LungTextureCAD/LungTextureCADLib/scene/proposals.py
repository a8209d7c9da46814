"""What the search proposed in one CT, and what the reader has rejected of it.

An accepted proposal is a marked nodule. It stays in the record, so that it is unread again if its point is deleted.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from lungtexture.nodules.result import REJECTED, UNREAD, NoduleFindings, NoduleResult
from lungtexture.nodules.search.result import SearchRecord, SearchResult
from lungtexture.reading.proposals import proposal_name, verdicts
from LungTextureCADLib.scene.nodes import ReadingNodes
from LungTextureCADLib.scene.pose import Pose
from LungTextureCADLib.scene.shelf import PackedMask, Shelved
from LungTextureCADLib.scene.volumes import Ct, Frame

RECORD = "search"


@dataclass(frozen=True)
class ProposalRecord:
    """`found` is the last search's, the likeliest first. `rejected` outlasts it. Both hold for the CT at `pose`."""

    search: SearchRecord | None = None
    found: tuple[Shelved, ...] = ()
    rejected: tuple[Shelved, ...] = ()
    ctChecksum: int = 0
    pose: Pose | None = None


@dataclass(frozen=True)
class Proposal:
    """Unread or rejected, as its findings say. It is read like a `Nodule`."""

    name: str
    findings: NoduleFindings
    mask: PackedMask | None
    outdated: bool = False

    def result(self, frame: Frame) -> NoduleResult:
        return NoduleResult(self.findings, self.mask.on(frame.scan) if self.mask else None)


class Proposals:
    """Once the CT has changed, they are kept but not given. `marked` gives the findings of the reader's points."""

    def __init__(self, ct: Ct, nodes: ReadingNodes, marked: Callable[[], Sequence[NoduleFindings]]) -> None:
        self._ct = ct
        self._nodes = nodes
        self._marked = marked
        self._stored = nodes.read(RECORD, ProposalRecord, ProposalRecord()) or ProposalRecord()
        nodes.keep(RECORD, nodes.has(RECORD))
        self.followCt()

    @property
    def search(self) -> SearchRecord | None:
        return self._current.search

    @property
    def count(self) -> int:
        """Of all that the search proposed, whatever has become of them."""
        return len(self._current.found)

    @property
    def unread(self) -> list[Proposal]:
        return [proposal for proposal in self._open() if proposal.findings.status == UNREAD]

    @property
    def rejected(self) -> list[Proposal]:
        return [proposal for proposal in self._open() if proposal.findings.status == REJECTED]

    def find(self, key: str | None) -> Proposal | None:
        """By its name or its ID."""
        return next((proposal for proposal in self._open() if key in (proposal.name, proposal.findings.id)), None)

    def named(self, name: str) -> Proposal:
        if proposal := self.find(name):
            return proposal
        raise LungTextureError(_("This CT has no open proposal named {name}.").format(name=name))

    def result(self, frame: Frame) -> SearchResult | None:
        if self.search is None:
            return None
        return SearchResult(self.search, tuple(_proposal("", each).result(frame) for each in self._current.found))

    def take(self, result: SearchResult, rejected: Sequence[NoduleResult] = ()) -> None:
        """A new search's. Earlier rejections stay in their place on the CT, whatever has been done to it."""
        stored = self._stored
        pose = self._ct.pose()
        move = stored.pose.moveTo(pose) if stored.pose else None
        earlier = stored.rejected if move is None else tuple(each.movedBy(move) for each in stored.rejected)
        found = tuple(map(_kept, result.proposals))
        self._store(ProposalRecord(result.record, found, (*earlier, *map(_kept, rejected)), self._ct.checksum(), pose))

    def setRejected(self, proposal: Proposal, rejected: bool) -> None:
        findings = replace(proposal.findings, status=REJECTED)
        kept = [each for each in self._current.rejected if verdicts([findings], [each.findings]) == [None]]
        if rejected:
            kept.append(Shelved(findings, proposal.mask, 0))
        self._store(replace(self._current, rejected=tuple(kept)))

    def followCt(self) -> None:
        stored = self._stored
        pose = self._ct.pose()
        move = stored.pose.rigidMoveTo(pose) if stored.pose else None
        self._current = stored
        if move is None or stored.ctChecksum != self._ct.checksum():
            self._current = ProposalRecord()
        elif not np.array_equal(move, np.eye(4)):
            found, rejected = (tuple(each.movedBy(move) for each in part) for part in (stored.found, stored.rejected))
            self._current = replace(stored, found=found, rejected=rejected, pose=pose)

    def _open(self) -> list[Proposal]:
        """Those on which no point of the reader's stands. What only an earlier search proposed comes last."""
        current = self._current
        rejections = [each.findings for each in current.rejected]
        judges = verdicts([each.findings for each in current.found], rejections)
        listed = [
            each if judge is None else replace(each, findings=replace(each.findings, status=REJECTED))
            for each, judge in zip(current.found, judges, strict=True)
        ]
        listed += [each for index, each in enumerate(current.rejected) if index not in judges]
        points = verdicts([each.findings for each in listed], self._marked())
        return [_proposal(proposal_name(index), each) for index, each in enumerate(listed) if points[index] is None]

    def _store(self, record: ProposalRecord) -> None:
        self._stored = self._current = record
        self._nodes.keep(RECORD, True)
        self._nodes.write(RECORD, record)


def _kept(result: NoduleResult) -> Shelved:
    return Shelved.of(result, 0)


def _proposal(name: str, kept: Shelved) -> Proposal:
    return Proposal(name, kept.findings, kept.mask)
