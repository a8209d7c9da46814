"""The logic's calls for what the views show."""

from typing import Any

from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from lungtexture.nodules.result import NoduleFindings
from lungtexture.patterns.classes import NORMAL
from lungtexture.patterns.result import SliceReading
from LungTextureCADLib.calls.base import Calls, OnDone
from LungTextureCADLib.jobs import Steps
from LungTextureCADLib.scene import roles, views
from LungTextureCADLib.scene.nodes import ourSegments
from LungTextureCADLib.scene.noduleRecords import Nodule
from LungTextureCADLib.scene.picking import OnPicked
from LungTextureCADLib.scene.proposals import Proposal
from LungTextureCADLib.scene.reading import SceneReading

OVERLAY = (roles.PATTERNS, roles.LUNGS, roles.LOBES, roles.NEW_DISEASE, roles.OUTLINES, roles.BOX, roles.PROPOSALS)


class ViewCalls(Calls):
    def setOverlayVisible(self, volume: Any, visible: bool) -> None:
        """Show or hide all that covers the CT: patterns, lungs, lobes, the nodules' outlines, and proposals.

        That of its prior goes and comes with it.
        """
        for each in filter(None, (volume, self._reading(volume).nodes.get(roles.PRIOR))):
            for node in self._overlayNodes(each):
                node.SetDisplayVisibility(visible)

    def isOverlayVisible(self, volume: Any) -> bool:
        """Whether all that `setOverlayVisible` hides is shown."""
        return all(node.GetDisplayVisibility() for node in self._overlayNodes(volume))

    def setOverlayOpacity(self, volume: Any, opacity: float) -> None:
        """`opacity` is that of the patterns' fill in the slice views, from 0 to 1."""
        self._overlayDisplay(volume).SetOpacity2DFill(opacity)

    def setPatternVisible(self, volume: Any, pattern: str, visible: bool) -> None:
        """`pattern` is a segment ID of `patternSegmentation`, such as "ground_glass"."""
        self._overlayDisplay(volume).SetSegmentVisibility(pattern, visible)
        self._case(volume).surfaces.follow()

    def setLobesVisible(self, volume: Any, visible: bool) -> None:
        """Show or hide the lobes' outlines within the overlay."""
        node = self._reading(volume).nodes.get(roles.LOBES)
        if not node:
            raise LungTextureError(_("This CT has no lobes yet. Analyze it first."))
        for lobe in self._lobeIds(volume):
            node.GetDisplayNode().SetSegmentVisibility(lobe, visible)

    def areLobesVisible(self, volume: Any) -> bool:
        """False too if there are none."""
        node = self._reading(volume).nodes.get(roles.LOBES)
        return any(node.GetDisplayNode().GetSegmentVisibility(lobe) for lobe in self._lobeIds(volume))

    def show3D(self, volume: Any, shown: bool = True, onDone: OnDone = None) -> Any:
        """Put lungs, patterns and nodules in the 3D view, where they follow the reading, or take them away."""
        surfaces = self._case(volume).surfaces

        def steps(_reading: SceneReading) -> Steps[None]:
            if not shown:
                surfaces.hide()
                return
            yield from surfaces.show()
            if not surfaces.shown:
                raise LungTextureError(_("There is nothing to show yet. Analyze the CT or mark a nodule first."))
            views.centre3D(volume)

        return self._run(volume, steps, onDone)

    def is3DShown(self, volume: Any) -> bool:
        """Whether `show3D` has put anything of this CT in the 3D view."""
        return self._case(volume).surfaces.shown

    def pickPoint(self, volume: Any, onPicked: OnPicked) -> None:
        """Have the next click in one of a CT's views call `onPicked` with its world (R, A, S)."""
        self.showCT(volume)
        self.workspace.picker.start(volume, onPicked)

    def isPickingPoint(self, volume: Any) -> bool:
        """Whether `pickPoint` waits for a click in this CT."""
        return volume is not None and self.workspace.picker.volume is volume

    def cancelPlacing(self) -> None:
        """Stop waiting for a click, whether it would mark a nodule or pick a point."""
        self.workspace.stopPlacing()

    def shownSlice(self, volume: Any) -> SliceReading | None:
        """The slice in the CT's axial view, if it has lung."""
        figures = self._reading(volume).patterns.figures
        height = views.shownHeight(volume)
        return figures.slice_at(height) if figures and height is not None else None

    def jumpToSlice(self, volume: Any, heightMm: float) -> None:
        """Bring the CT's axial views to this world S, in mm."""
        views.jumpToHeight(volume, heightMm)

    def nodulesOnSlice(self, volume: Any, heightMm: float) -> list[Nodule | Proposal]:
        """The findings and the unread proposals that the axial slice at this world S, in mm, cuts."""
        reading = self._reading(volume)
        return [each for each in _lesions(reading) if _isCut(each.findings, heightMm)]

    def jumpToAbnormalSlice(self, volume: Any, towardsBase: bool = True) -> SliceReading | None:
        """Show the next slice with a diffuse pattern or the middle of a nodule, going round at the end.

        Returns that slice. None if there is none, or if it has no lung.
        """
        reading = self._reading(volume)
        figures = reading.patterns.figures
        here = views.shownHeight(volume)
        if figures is None or here is None:
            return None
        heights = [row.s_mm for row in figures.slices if row.label != NORMAL.key]
        for lesion in _lesions(reading):
            row = figures.slice_at(lesion.findings.centre[2])
            heights.append(row.s_mm if row else lesion.findings.centre[2])
        sign = -1 if towardsBase else 1
        heights.sort(key=lambda height: sign * height)
        ahead = [height for height in heights if sign * (height - here) > figures.slice_spacing_mm / 2] or heights
        if not ahead:
            return None
        self.jumpToSlice(volume, ahead[0])
        return figures.slice_at(ahead[0])

    def _lobeIds(self, volume: Any) -> list[str]:
        return ourSegments(self._reading(volume).nodes.get(roles.LOBES), roles.LOBES)

    def _overlayNodes(self, volume: Any) -> list[Any]:
        return list(filter(None, map(self._reading(volume).nodes.get, OVERLAY)))

    def _overlayDisplay(self, volume: Any) -> Any:
        node = self._reading(volume).nodes.get(roles.PATTERNS)
        if not node:
            raise LungTextureError(_("This CT has no patterns yet. Analyze it first."))
        return node.GetDisplayNode()


def _lesions(reading: SceneReading) -> list[Nodule | Proposal]:
    marked = [nodule for nodule in reading.nodules.all if nodule.findings.is_finding and not nodule.outdated]
    return [*marked, *reading.proposals.unread]


def _isCut(nodule: NoduleFindings, heightMm: float) -> bool:
    """It is taken for a ball."""
    return abs(heightMm - nodule.centre[2]) <= max(nodule.diameter_mm or 0, nodule.thickness_mm) / 2
