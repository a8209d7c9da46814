"""The logic's calls for the analysis, its maps, and correcting them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from lungtexture.measurement.relabelling import relabel_class, relabel_region, relabel_slices
from lungtexture.patterns.result import PatternFigures
from LungTextureCADLib.calls.base import Calls, OnDone
from LungTextureCADLib.jobs import Steps
from LungTextureCADLib.scene import analysis, roles
from LungTextureCADLib.scene.reading import SceneReading
from LungTextureCADLib.scene.volumes import flipped
from LungTextureCADLib.worker.runner import OnProgress
from LungTextureCADLib.worker.services import Relabel


class PatternCalls(Calls):
    def analyze(
        self,
        volume: Any,
        discardEdits: bool = False,
        onProgress: OnProgress = None,
        onDone: OnDone = None,
        lobes: bool = True,
        search: bool = True,
    ) -> Any:
        """Map lungs and patterns, then find the lobes, then search for nodules. Returns the `PatternFigures`.

        Each result is shown as it comes, and stays if the rest is cancelled. An edited result is replaced only with
        `discardEdits`. `onProgress` gets the fraction done, from 0 to 1.
        """

        def steps(reading: SceneReading) -> Steps[PatternFigures | None]:
            yield from analysis.analyze(reading, discardEdits, onProgress, lobes, search)
            return reading.patterns.figures

        return self._run(volume, steps, onDone)

    def analysisStage(self, volume: Any) -> str:
        """What is running: "patterns", "lobes", "search", or nothing."""
        return self._reading(volume).stage

    def findLobes(self, volume: Any, discardEdits: bool = False, onDone: OnDone = None) -> Any:
        """Divide the lungs of an analysed CT as they are now. Edited lobes are replaced only with `discardEdits`."""
        return self._run(volume, lambda reading: analysis.findLobes(reading, discardEdits), onDone)

    def update(self, volume: Any, onDone: OnDone = None) -> Any:
        """Wait until the results and the comparison have caught up with moved points and edited segments."""
        followUp = self._case(volume).followUp

        def steps(reading: SceneReading) -> Steps[None]:
            yield reading.settle()
            if prior := followUp.prior:
                yield prior.settle()
                yield followUp.settle()
                yield reading.settle()

        return self._run(volume, steps, onDone)

    def figures(self, volume: Any) -> PatternFigures | None:
        """None before the analysis, and once the CT has changed since."""
        return self._reading(volume).patterns.figures

    def patternsOutdated(self, volume: Any) -> bool:
        """Whether the CT has changed since it was analysed, so that its patterns are hidden."""
        return self._reading(volume).patterns.outdated

    def patternSegmentation(self, volume: Any) -> Any:
        """The overlay's node, or None. Its segment IDs are the patterns' keys, and "honeycombing"."""
        return self._reading(volume).nodes.get(roles.PATTERNS)

    def lungSegmentation(self, volume: Any) -> Any:
        """The node with the segments "right" and "left", or None."""
        return self._reading(volume).nodes.get(roles.LUNGS)

    def lobeSegmentation(self, volume: Any) -> Any:
        """The node with the segments "RUL", "RML", "RLL", "LUL" and "LLL", or None."""
        return self._reading(volume).nodes.get(roles.LOBES)

    def restoreSegments(self, volume: Any, onDone: OnDone = None) -> Any:
        """Bring back what was deleted: a segment comes back empty, and the lungs' node as the model drew it."""
        return self._run(volume, lambda reading: reading.patterns.restoreSegments(), onDone)

    def overrideSlice(self, volume: Any, heightMm: float, label: str | None, onDone: OnDone = None) -> Any:
        """Give the slice at this world S, in mm, the reader's label: a pattern's key, or None to take it back.

        What gave the slice its label takes the new one in the map, so the figures follow.
        """
        return self._relabel(volume, partial(relabel_slices, labels=[(float(heightMm), label)]), onDone)

    def relabelRegion(self, volume: Any, ras: Sequence[float], pattern: str, onDone: OnDone = None) -> Any:
        """Call the connected patch of one colour at a world (R, A, S) something else, such as "normal"."""
        return self._relabel(volume, partial(relabel_region, point=flipped(ras).tolist(), label=pattern), onDone)

    def relabelPattern(self, volume: Any, old: str, new: str, onDone: OnDone = None) -> Any:
        """Call all of one abnormal pattern something else."""
        return self._relabel(volume, partial(relabel_class, old=old, label=new), onDone)

    def undoRelabel(self, volume: Any, onDone: OnDone = None) -> Any:
        """Take back the last correction of a slice, a region or a pattern."""
        return self._run(volume, lambda reading: reading.relabelling.undo(), onDone)

    def canUndoRelabel(self, volume: Any) -> bool:
        """False once a map has been edited by other means."""
        return self._reading(volume).relabelling.canUndo

    def _relabel(self, volume: Any, change: Relabel, onDone: OnDone) -> Any:
        return self._run(volume, lambda reading: reading.relabelling.apply(change), onDone)
