"""The logic's calls for nodules."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lungtexture.anatomy.regions import Location
from lungtexture.nodules.cube import NEIGHBOURHOOD_MM
from lungtexture.nodules.identity import with_repeats_marked
from lungtexture.nodules.result import ACCEPTED, REJECTED, NoduleResult
from lungtexture.reading import Reading
from lungtexture.scan.crops import crop_around
from lungtexture.scan.images import ImagePlace
from LungTextureCADLib.calls.base import Calls, OnDone
from LungTextureCADLib.jobs import Steps
from LungTextureCADLib.scene import roles, snapshots
from LungTextureCADLib.scene.noduleRecords import Nodule
from LungTextureCADLib.scene.proposals import Proposal
from LungTextureCADLib.scene.reading import SceneReading
from LungTextureCADLib.scene.volumes import flipped
from LungTextureCADLib.worker import services
from LungTextureCADLib.worker.runner import ask


class NoduleCalls(Calls):
    def addNodule(self, volume: Any, ras: Sequence[float], onDone: OnDone = None) -> Any:
        """Mark, classify and outline the nodule at a world (R, A, S) in mm. Returns its `Nodule`."""
        return self._run(volume, lambda reading: reading.nodules.add(flipped(ras)), onDone)

    def setPlacingNodule(self, volume: Any, placing: bool) -> None:
        """Have the next click in a slice view mark a nodule, or stop waiting for it."""
        if placing:
            self.showCT(volume)
        self._reading(volume).nodules.markers.setPlacing(placing)

    def isPlacingNodule(self, volume: Any) -> bool:
        """Whether the next click in a slice view marks a nodule of this CT."""
        return self._reading(volume).nodules.markers.placing

    def nodules(self, volume: Any) -> list[Nodule]:
        """Every marked point, in the order of their names. Findings are in LPS mm, and count each nodule once."""
        nodules = self._reading(volume).nodules.all
        current = [nodule for nodule in nodules if not nodule.outdated]
        counted = with_repeats_marked(NoduleResult(nodule.findings) for nodule in current)
        findings = {nodule.name: result.findings for nodule, result in zip(current, counted, strict=True)}
        return [replace(nodule, findings=findings.get(nodule.name, nodule.findings)) for nodule in nodules]

    def noduleLocations(self, volume: Any) -> dict[str, Location]:
        """The side and the lobe of each point and open proposal, by name."""
        reading = self._reading(volume)
        return {each.name: reading.places.locate(each.findings) for each in _listed(reading)}

    def noduleImages(self, volume: Any) -> dict[str, ImagePlace]:
        """The series and the image of each point and open proposal, by name."""
        reading = self._reading(volume)
        header = Reading(snapshots.headerOf(reading), dicom_to_scan=snapshots.dicomToScan(reading))
        return {each.name: header.image_at(each.findings.centre) for each in _listed(reading)}

    def selectedNodule(self, volume: Any) -> Nodule | Proposal | None:
        """The nodule or the proposal whose cube is shown, or None."""
        return self._reading(volume).selected

    def selectNodule(self, volume: Any, name: str) -> None:
        """Show the cube of a nodule or of a proposal, and bring the views to it."""
        reading = self._reading(volume)
        chosen = reading.named(name)
        reading.select(chosen)
        self.workspace.linkedViews.showPlace(volume, flipped(chosen.findings.point))

    def removeNodule(self, volume: Any, name: str) -> None:
        """Remove the point and the outline of a nodule, by a name such as "N1"."""
        nodules = self._reading(volume).nodules
        nodules.remove(nodules.named(name))

    def overrideNodule(self, volume: Any, name: str, onDone: OnDone = None, **changes: Any) -> Any:
        """Correct a nodule, and return the `Nodule`. The model's own answer is kept.

        `changes` are the fields of `lungtexture.Overrides`, such as `texture`, `diameter_mm` or `suspicious`. None
        takes one back. `forced=True`, or any that describes a lesion, has it read where the model sees no nodule.
        """
        return self._run(volume, lambda reading: reading.nodules.override(name, changes), onDone)

    def rejectNodule(self, volume: Any, name: str, rejected: bool = True) -> Nodule:
        """Keep a point listed, with all that was said of it, but out of the findings. False takes that back."""
        return self._reading(volume).nodules.setStatus(name, REJECTED if rejected else ACCEPTED)

    def nodulePlanes(self, volume: Any, name: str, onDone: OnDone = None) -> Any:
        """RGB arrays of the cube's axial, coronal and sagittal middle planes, with the outline."""

        def steps(reading: SceneReading) -> Steps[dict[str, np.ndarray]]:
            frame = yield from reading.ct.frame()
            result = reading.result(reading.named(name), frame)
            centre = result.findings.centre
            near = crop_around(frame.scan, centre, NEIGHBOURHOOD_MM)
            return (yield from ask(self.runner, services.planes(near, centre, result.mask)))

        return self._run(volume, steps, onDone)

    def nodulePoints(self, volume: Any) -> Any:
        """The markups node, or None. Points that are added to it, moved or removed are read like clicks."""
        return self._reading(volume).nodes.get(roles.POINTS)

    def noduleSegmentation(self, volume: Any) -> Any:
        """The outlines' node, or None. Nodule N1 has the segment "N1", and "N1_solid" if it is part-solid."""
        return self._reading(volume).nodes.get(roles.OUTLINES)


def _listed(reading: SceneReading) -> list[Nodule | Proposal]:
    return [*reading.nodules.all, *reading.proposals.unread, *reading.proposals.rejected]
