"""What the views show about nodules that the reader cannot edit: names, unread proposals, and the selected cube."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lungtexture.nodules.result import REJECTED
from LungTextureCADLib.scene import markups
from LungTextureCADLib.scene.nodes import ReadingNodes
from LungTextureCADLib.scene.noduleRecords import Nodule
from LungTextureCADLib.scene.proposals import Proposal
from LungTextureCADLib.scene.roles import BOX, LABELS, POINTS, PROPOSALS
from LungTextureCADLib.scene.volumes import flipped

PROPOSAL_COLOUR = (1.0, 0.75, 0.2)
LABEL_GAP_MM = 3.0


class Signs:
    """Each is drawn again only when it changes, so one that the reader deletes stays away until then."""

    def __init__(self, nodes: ReadingNodes) -> None:
        self._nodes = nodes
        self._shown: dict[str, Any] = {}

    def show(self, nodules: Sequence[Nodule], unread: Sequence[Proposal], selected: Nodule | Proposal | None) -> None:
        """The selected proposal has its cube alone, so that nothing covers what is being judged."""
        wanted: dict[str, list[Any]] = {
            LABELS: [*nodules, *unread],
            PROPOSALS: [proposal for proposal in unread if proposal != selected],
            BOX: [selected] if selected and not selected.outdated else [],
        }
        for role, draw in ((LABELS, self._drawLabels), (PROPOSALS, self._drawProposals), (BOX, self._drawBox)):
            if wanted[role] == self._shown.get(role):
                continue
            self._shown[role] = wanted[role]
            if wanted[role]:
                draw(wanted[role])
            else:
                self._nodes.remove(role)

    def _drawLabels(self, listed: Sequence[Nodule | Proposal]) -> None:
        """Slicer draws a point's label right at it, where it would cover the nodule. These have points of their own."""
        node = self._nodes.get(LABELS)
        if not node:
            node = markups.createLocked(self._nodes, LABELS)
            display = markups.styled(node, markups.NODULE_COLOUR)
            display.SetColor(*PROPOSAL_COLOUR)  # that of points which are not selected
            display.SetGlyphScale(0.0)
        if (points := self._nodes.get(POINTS)) and points.GetDisplayNode():
            points.GetDisplayNode().SetPointLabelsVisibility(False)
        node.RemoveAllControlPoints()
        for each in listed:
            index = node.AddControlPointWorld(flipped(_beside(each)).tolist(), _label(each))
            node.SetNthControlPointSelected(index, isinstance(each, Nodule))

    def _drawProposals(self, unread: Sequence[Proposal]) -> None:
        node = self._nodes.get(PROPOSALS) or markups.createSights(self._nodes, PROPOSALS, PROPOSAL_COLOUR)
        node.RemoveAllControlPoints()
        for proposal in unread:
            node.AddControlPointWorld(flipped(proposal.findings.point).tolist(), proposal.name)

    def _drawBox(self, selected: Sequence[Nodule | Proposal]) -> None:
        """The cube that the model saw."""
        box = self._nodes.get(BOX)
        if not box:
            box = markups.createLocked(self._nodes, BOX)
            display = markups.styled(box, markups.NODULE_COLOUR)
            display.SetHandlesInteractive(False)
            display.SetFillVisibility(False)
            display.SetPropertiesLabelVisibility(False)
            display.SetGlyphScale(0.0)
            display.SetOutlineOpacity(0.5)
        findings = selected[0].findings
        box.SetCenter(flipped(findings.centre).tolist())
        box.SetSize([findings.cube_mm] * 3)


def _beside(listed: Nodule | Proposal) -> np.ndarray:
    """Clear of the nodule towards the patient's left, where text runs, in the axial and coronal plane of its point."""
    findings = listed.findings
    radiusMm = findings.sizes.long_axis_mm / 2 if findings.sizes else 0
    if isinstance(listed, Proposal):
        radiusMm = max(radiusMm, markups.SIGHT_MM / 2)
    return np.array([findings.centre[0] + radiusMm + LABEL_GAP_MM, *findings.point[1:]])


def _label(listed: Nodule | Proposal) -> str:
    """No more than the name, which covers little."""
    if listed.findings.status == REJECTED:
        return f"({listed.name})"
    return f"{listed.name} ?" if listed.outdated or not listed.findings.is_nodule else listed.name
