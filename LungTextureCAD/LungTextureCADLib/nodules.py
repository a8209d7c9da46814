"""The logic's calls for nodules, guidelines and risk."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lungtexture.nodules.brock import BrockRisk, brock_risks
from lungtexture.nodules.cube import NEIGHBOURHOOD_MM
from lungtexture.nodules.guidelines import GuidelineChoice, overall, suggest
from lungtexture.nodules.identity import with_repeats_marked
from lungtexture.nodules.marks import ScanMarks
from lungtexture.nodules.result import ACCEPTED, REJECTED, NoduleFindings, NoduleResult
from lungtexture.nodules.suggestion import Suggestion
from lungtexture.scan.crops import crop_around
from LungTextureCADLib.calls import Calls, OnDone
from LungTextureCADLib.jobs import Steps
from LungTextureCADLib.scene import nodes, views
from LungTextureCADLib.scene.noduleRecords import Nodule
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

    def selectedNodule(self, volume: Any) -> Nodule | None:
        """The nodule whose cube is shown, or None."""
        return self._reading(volume).nodules.selected

    def selectNodule(self, volume: Any, name: str) -> None:
        """Show a nodule's cube, and bring the views to it."""
        nodules = self._reading(volume).nodules
        nodules.select(nodules.named(name))
        views.jumpTo(volume, flipped(nodules.named(name).findings.point).tolist())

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
            result = reading.nodules.result(reading.nodules.named(name), frame)
            centre = result.findings.centre
            near = crop_around(frame.scan, centre, NEIGHBOURHOOD_MM)
            return (yield from ask(self.runner, services.planes(near, centre, result.mask)))

        return self._run(volume, steps, onDone)

    def nodulePoints(self, volume: Any) -> Any:
        """The markups node, or None. Points that are added to it, moved or removed are read like clicks."""
        return self._reading(volume).nodes.get(nodes.POINTS)

    def noduleSegmentation(self, volume: Any) -> Any:
        """The outlines' node, or None. Nodule N1 has the segment "N1", and "N1_solid" if it is part-solid."""
        return self._reading(volume).nodes.get(nodes.OUTLINES)

    def guideline(self, volume: Any) -> GuidelineChoice:
        """The guideline and the patient's risk that are chosen for this CT."""
        return self._reading(volume).guideline

    def setGuideline(self, volume: Any, guideline: str | None, risk: str | None = None) -> None:
        """Choose "lung-rads", "fleischner" with the patient's risk ("low" or "high"), or None."""
        self._reading(volume).setGuideline(GuidelineChoice(guideline, risk))

    def scanMarks(self, volume: Any) -> ScanMarks:
        """What the reader has said of the whole scan and its patient."""
        return self._reading(volume).marks

    def markScan(self, volume: Any, **changes: Any) -> None:
        """`changes` are the fields of `lungtexture.ScanMarks`, such as `clear`, `incomplete` or `age`."""
        self._reading(volume).setMarks(replace(self.scanMarks(volume), **changes))

    def suggestions(self, volume: Any) -> dict[str, Suggestion]:
        """The chosen guideline's suggestion for each nodule, by name."""
        nodules = self._counted(volume)
        given = suggest(list(nodules.values()), self.guideline(volume))
        return {name: suggestion for name, suggestion in zip(nodules, given, strict=True) if suggestion}

    def overallSuggestion(self, volume: Any) -> Suggestion | None:
        """The scan's suggestion, or None without a guideline or anything to apply it to."""
        return overall(list(self._counted(volume).values()), self.guideline(volume), self.scanMarks(volume))

    def brockRisks(self, volume: Any) -> dict[str, BrockRisk]:
        """Each nodule's, by name, once `markScan` has said something of the patient."""
        nodules = self._counted(volume)
        risks = brock_risks(list(nodules.values()), self.scanMarks(volume))
        return {name: risk for name, risk in zip(nodules, risks, strict=True) if risk}

    def _counted(self, volume: Any) -> dict[str, NoduleFindings]:
        """The findings that are up to date, by name, with each nodule counted once."""
        return {nodule.name: nodule.findings for nodule in self.nodules(volume) if not nodule.outdated}
