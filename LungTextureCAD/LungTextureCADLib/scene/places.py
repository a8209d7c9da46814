"""Where the nodules of one CT lie: side, lobe and image."""

from dataclasses import replace

from lungtexture.anatomy.lobes.locating import LOBE_REACH_MM, locate_point
from lungtexture.anatomy.regions import Location, chosen_location
from lungtexture.nodules.result import NoduleFindings, Point
from LungTextureCADLib.scene.nodes import ReadingNodes
from LungTextureCADLib.scene.patterns import Patterns
from LungTextureCADLib.scene.roles import LOBES, LUNGS
from LungTextureCADLib.scene.volumes import Ct, Frame


class Places:
    """Read from the segments around each nodule as they are, so that no answer waits for the worker."""

    def __init__(self, ct: Ct, nodes: ReadingNodes, patterns: Patterns) -> None:
        self._ct = ct
        self._nodes = nodes
        self._patterns = patterns
        self._version: object = None
        self._known: dict[Point, Location] = {}

    def locate(self, findings: NoduleFindings) -> Location:
        """Unknown for the moment after the CT has changed or its scene was opened."""
        if findings.overrides.lobe:
            return chosen_location(findings.overrides.lobe)
        frame = self._ct.readyFrame
        if frame is None:
            return Location()
        overlay = self._patterns.overlay
        figures = self._patterns.figures
        lobes = (figures.lobes,) if figures else ()
        version = frame.key, lobes, overlay.version(LUNGS), overlay.version(LOBES)
        if version != self._version:
            self._version = version
            self._known = {}
        if findings.centre not in self._known:
            self._known[findings.centre] = self._locate(frame, findings.centre)
        return self._known[findings.centre]

    def _locate(self, frame: Frame, point: Point) -> Location:
        figures = self._patterns.figures
        if figures is None or not self._nodes.get(LUNGS):
            return Location(frame.midline.side(point) if frame.midline else None)
        lungs, lobes = (self._patterns.overlay.near(role, frame, point, LOBE_REACH_MM) for role in (LUNGS, LOBES))
        lobes = replace(lobes, voxels=lobes.voxels * (lungs.voxels > 0))
        return locate_point(frame.scan, lungs, lobes, figures.lobes, point)
