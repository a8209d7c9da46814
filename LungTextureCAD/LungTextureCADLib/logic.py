"""Everything that the panel can do, as calls for the Python console."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from lungtexture.models.manifest import PAPER, model_file, read_manifest
from lungtexture.patterns.classes import NORMAL
from lungtexture.patterns.result import PatternFigures, SliceReading
from LungTextureCADLib import exports
from LungTextureCADLib.calls import OnDone
from LungTextureCADLib.jobs import Steps, Task
from LungTextureCADLib.nodules import NoduleCalls
from LungTextureCADLib.scene import nodes, views
from LungTextureCADLib.scene.reading import SceneReading
from LungTextureCADLib.scene.volumes import addVolume
from LungTextureCADLib.scene.workspace import Workspace
from LungTextureCADLib.worker import services
from LungTextureCADLib.worker.orders import Order
from LungTextureCADLib.worker.protocol import WorkerFailed
from LungTextureCADLib.worker.runner import OnProgress, Runner, ask

PathLike = str | Path


class SeveralSeries(LungTextureError):
    """A folder holds several CT series. Load it again with `series`, which counts `labels` from 1."""

    def __init__(self, labels: list[str]) -> None:
        listing = "".join(f"\n  {number}  {label}" for number, label in enumerate(labels, start=1))
        super().__init__(_("There are several CT series here. Choose one by its number.") + listing)
        self.labels = labels


class Logic(NoduleCalls):
    """`volume` is a CT's node, points are world RAS millimetres, and errors are `LungTextureError`.

    A call that takes `onDone` blocks without it. With it, the call returns a `Job` at once, and `onDone` gets that job
    when it has finished. All logics of one Slicer share one runner, which is a `WorkerProcess` unless one is given.
    """

    def __init__(self, runner: Runner | None = None) -> None:
        if runner:
            Workspace.shared().use(runner)

    @property
    def device(self) -> str:
        """The device that the models run on, and why not a better one. Empty until they have been loaded."""
        return self.runner.device

    def warmUp(self, onDone: OnDone = None) -> Any:
        """Start the worker and load the models, so that the first request is as quick as the next."""
        return self._finish(self.runner.submit(services.warmUp()), onDone)

    def setDevice(self, device: str) -> None:
        """Choose "auto", "cpu" or "cuda" for the requests that follow."""
        self.runner.settings = replace(self.runner.settings, device=device)

    def useModel(self, path: PathLike, onDone: OnDone = None) -> Any:
        """Switch to a model that `lungtexture train` made, for the task that its manifest names.

        "paper" in place of a path is the bundled network of the nodule paper.
        """
        return self._finish(Task(self._useModel(PAPER if path == PAPER else str(Path(path).absolute()))), onDone)

    def useBundledModels(self) -> None:
        """Go back to the shipped model for every task."""
        self.runner.settings = replace(self.runner.settings, models={})

    def close(self) -> None:
        """Stop the worker and free its memory. The next call starts it again."""
        self.workspace.close()

    def loadCT(self, path: PathLike, series: int | None = None, onDone: OnDone = None) -> Any:
        """Load and show a CT, and return its volume node.

        `path` is a DICOM folder, or an NRRD, NIfTI or MetaImage file. `series` picks one of several, counted from 1.
        """
        name = Path(path).name.removesuffix(".gz")
        name = name if Path(path).is_dir() else Path(name).stem
        return self._finish(Task(self._load(name, services.load(str(Path(path).absolute()), series))), onDone)

    def loadPhantom(self, onDone: OnDone = None) -> Any:
        """Load and show the simulated chest. Returns the volume."""
        return self._finish(Task(self._load("LungPhantom", services.phantom())), onDone)

    def prepare(self, volume: Any, onDone: OnDone = None) -> Any:
        """Send a CT to the worker ahead of its analysis."""
        return self._run(volume, lambda reading: reading.ct.prepare(), onDone)

    def readingNotes(self, volume: Any) -> tuple[str, ...]:
        """What limits the scan: gaps, lossy compression, and what reading had to mend.

        Of a CT that another module loaded, they are known once it has been prepared, analysed or clicked in.
        """
        return self._reading(volume).ct.cautions()

    def qualityLine(self, volume: Any) -> str:
        """The scan's quality in the report's words. Empty until the CT has been prepared or analysed."""
        figures = self.figures(volume)
        return self._reading(volume).ct.qualityLine(figures.quality if figures else None)

    def analyze(
        self, volume: Any, discardEdits: bool = False, onProgress: OnProgress = None, onDone: OnDone = None
    ) -> Any:
        """Map lungs and patterns, and return their `PatternFigures`.

        An edited result is replaced only with `discardEdits`. `onProgress` gets the fraction done, from 0 to 1.
        """

        def steps(reading: SceneReading) -> Steps[PatternFigures | None]:
            yield from reading.analyze(onProgress, views.shownHeight(volume), discardEdits)
            return reading.patterns.figures

        return self._run(volume, steps, onDone)

    def update(self, volume: Any, onDone: OnDone = None) -> Any:
        """Wait until the results have caught up with moved points and edited segments."""

        def steps(reading: SceneReading) -> Steps[None]:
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
        return self._reading(volume).nodes.get(nodes.PATTERNS)

    def lungSegmentation(self, volume: Any) -> Any:
        """The node with the segments "right" and "left", or None."""
        return self._reading(volume).nodes.get(nodes.LUNGS)

    def restoreSegments(self, volume: Any, onDone: OnDone = None) -> Any:
        """Bring back what was deleted: a segment comes back empty, and the lungs' node as the model drew it."""
        return self._run(volume, lambda reading: reading.patterns.restoreSegments(), onDone)

    def setOverlayVisible(self, volume: Any, visible: bool) -> None:
        """Show or hide all that covers the CT: patterns, lungs, and the nodules' outlines and cube."""
        for node in self._overlayNodes(volume):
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

    def shownSlice(self, volume: Any) -> SliceReading | None:
        """The slice in the CT's axial view, if it has lung."""
        figures = self.figures(volume)
        height = views.shownHeight(volume)
        return figures.slice_at(height) if figures and height is not None else None

    def jumpToSlice(self, volume: Any, heightMm: float) -> None:
        """Bring the CT's axial views to this world S, in mm."""
        views.jumpToHeight(volume, heightMm)

    def jumpToAbnormalSlice(self, volume: Any, towardsBase: bool = True) -> SliceReading | None:
        """Show the next slice that is not normal, going round at the end. None if there is none."""
        figures = self.figures(volume)
        here = views.shownHeight(volume)
        if figures is None or here is None:
            return None
        sign = -1 if towardsBase else 1
        rows = sorted((row for row in figures.slices if row.label != NORMAL.key), key=lambda row: sign * row.s_mm)
        ahead = [row for row in rows if sign * (row.s_mm - here) > figures.slice_spacing_mm / 2] or rows
        if ahead:
            self.jumpToSlice(volume, ahead[0].s_mm)
        return next(iter(ahead), None)

    def overrideSlice(self, volume: Any, heightMm: float, label: str | None) -> None:
        """Give the slice at this world S, in mm, the reader's label: a pattern's key, or None to take it back."""
        self._reading(volume).overrideSlice(heightMm, label)

    def hasResults(self, volume: Any) -> bool:
        """Whether there is anything to export: patterns, points, or a mark of the whole scan."""
        return bool(self.figures(volume) or self.nodules(volume) or self._reading(volume).isMarked)

    def findingsText(self, volume: Any, onDone: OnDone = None) -> Any:
        """A few sentences for a dictation."""
        return self._export(volume, onDone, services.findingsText)

    def exportResults(self, volume: Any, folder: PathLike, onDone: OnDone = None) -> Any:
        """Write the files of `lungtexture analyze`, and return their paths."""
        return self._export(volume, onDone, partial(services.exportResults, folder=Path(folder).absolute()))

    def exportReport(self, volume: Any, path: PathLike, onDone: OnDone = None) -> Any:
        """Write the report as PDF if the path ends in .pdf, and otherwise as HTML."""
        path = Path(path).absolute()
        if path.suffix.lower() == ".pdf":
            return self._run(volume, lambda reading: exports.exportPdf(reading, self.runner, path), onDone)
        return self._export(volume, onDone, partial(services.exportReport, path=path))

    def exportDicom(self, volume: Any, folder: PathLike, onDone: OnDone = None, source: PathLike | None = None) -> Any:
        """Write a SEG and a measurement report for a CT that came from DICOM, and return their paths.

        `source` is a folder that holds the CT's files, if they are neither where they were loaded from since Slicer
        started nor in its DICOM database.
        """
        target = Path(folder).absolute()
        given = Path(source).absolute() if source else None
        return self._run(volume, lambda reading: exports.exportDicom(reading, self.runner, target, given), onDone)

    def saveTrainingCase(self, volume: Any, folder: PathLike, patient: str | None = None, onDone: OnDone = None) -> Any:
        """Add the scan and its corrected labels to a folder that `lungtexture train` reads. Returns the case's ID.

        Scans with the same `patient` code stay in one fold.
        """
        order = partial(services.saveTrainingCase, folder=Path(folder).absolute(), patient=patient)
        return self._export(volume, onDone, order)

    def batch(
        self,
        inputs: Iterable[PathLike | Sequence[PathLike]],
        folder: PathLike,
        extras: Iterable[str] = (),
        scheduler: str | None = None,
        onProgress: OnProgress = None,
        onDone: OnDone = None,
    ) -> Any:
        """Run `lungtexture batch` on files, folder trees, and lists of one series' DICOM files. The scene is not used.

        The result has `table`, `rows`, `failed`, `reused` and `skipped`. `onProgress` gets `fraction`, `done`, `total`,
        `seconds_left` and `message`.
        """
        given = [
            Path(item).absolute() if isinstance(item, str | Path) else list(item)
            for item in ([inputs] if isinstance(inputs, str | Path) else inputs)
        ]
        order = services.batch(given, Path(folder).absolute(), tuple(extras), scheduler)
        return self._finish(self.runner.submit(order, onProgress), onDone)

    def _overlayNodes(self, volume: Any) -> list[Any]:
        roles = nodes.PATTERNS, nodes.LUNGS, nodes.OUTLINES, nodes.BOX
        return list(filter(None, map(self._reading(volume).nodes.get, roles)))

    def _overlayDisplay(self, volume: Any) -> Any:
        node = self.patternSegmentation(volume)
        if not node:
            raise LungTextureError(_("This CT has no patterns yet. Analyze it first."))
        return node.GetDisplayNode()

    def _export(self, volume: Any, onDone: OnDone, order: exports.Export) -> Any:
        return self._run(volume, lambda reading: exports.export(reading, self.runner, order), onDone)

    def _load(self, name: str, order: Order[Any]) -> Steps[Any]:
        loaded = yield from ask(self.runner, order)
        if isinstance(loaded, list):
            raise SeveralSeries(loaded)
        volume = addVolume(loaded, name)
        views.show(volume)
        return volume

    def _useModel(self, choice: str) -> Steps[None]:
        task = read_manifest(model_file(choice)).task
        before = self.runner.settings.models.get(task)
        self.runner.settings = self.runner.settings.withModel(task, choice)
        try:
            yield from ask(self.runner, services.warmUp())
        except WorkerFailed:
            raise  # That says nothing of the model, which stays the choice for the next request.
        except Exception:
            self.runner.settings = self.runner.settings.withModel(task, before)
            raise
