"""What all of the module's markups share: their look, and Slicer's mode for placing a point."""

from typing import Any

import slicer

from LungTextureCADLib.scene.nodes import ReadingNodes

Colour = tuple[float, float, float]
TEXT_SCALE = 2.5
NODULE_COLOUR = (0.4, 1.0, 0.85)
SIGHT_MM = 25.0


def styled(node: Any, colour: Colour) -> Any:
    """Returns the display node."""
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetSelectedColor(*colour)
    display.SetColor(*colour)
    display.SetTextScale(TEXT_SCALE)
    return display


def createLocked(nodes: ReadingNodes, role: str) -> Any:
    """Slicer makes a new markups node the active one, so it would take the reader's next click."""
    active = activeNode()
    node = nodes.create(role)
    makeActive(active)
    node.SetLocked(True)
    return node


def createSights(nodes: ReadingNodes, role: str, colour: Colour) -> Any:
    """A locked list of points, each drawn as rays around a middle that they leave uncovered."""
    node = createLocked(nodes, role)
    display = styled(node, colour)
    display.SetPointLabelsVisibility(False)
    display.SetGlyphType(display.StarBurst2D)
    display.SetUseGlyphScale(False)
    display.SetGlyphSize(SIGHT_MM)
    return node


def activeNode() -> Any:
    nodeId = _logic().GetSelectionNode().GetActivePlaceNodeID()
    return slicer.mrmlScene.GetNodeByID(nodeId) if nodeId else None


def makeActive(node: Any) -> None:
    selection = _logic().GetSelectionNode()
    selection.SetReferenceActivePlaceNodeClassName(node.GetClassName() if node else "")
    selection.SetActivePlaceNodeID(node.GetID() if node else None)


def startPlacing(node: Any) -> None:
    """The next click in a view adds a point to this node."""
    makeActive(node)
    _logic().GetInteractionNode().SwitchToSinglePlaceMode()


def stopPlacing() -> None:
    _logic().GetInteractionNode().SwitchToViewTransformMode()


def isPlacingIn(node: Any) -> bool:
    interaction = _logic().GetInteractionNode()
    return bool(node) and activeNode() is node and interaction.GetCurrentInteractionMode() == interaction.Place


def _logic() -> Any:
    return slicer.app.applicationLogic()
