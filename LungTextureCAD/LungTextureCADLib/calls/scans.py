"""The logic's calls for loading CTs, with or without saved results."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from LungTextureCADLib.blocks import LoadedCt
from LungTextureCADLib.calls.base import Calls, OnDone, PathLike
from LungTextureCADLib.jobs import Steps, Task
from LungTextureCADLib.scene import snapshots, views
from LungTextureCADLib.scene.nodes import removeNode
from LungTextureCADLib.scene.reading import SceneReading
from LungTextureCADLib.scene.volumes import addVolume
from LungTextureCADLib.worker import services
from LungTextureCADLib.worker.runner import ask


class SeveralSeries(LungTextureError):
    """A folder holds several CT series. Load it again with `series`, which counts `labels` from 1."""

    def __init__(self, labels: list[str]) -> None:
        listing = "".join(f"\n  {number}  {label}" for number, label in enumerate(labels, start=1))
        super().__init__(_("There are several CT series here. Choose one by its number.") + listing)
        self.labels = labels


class ScanCalls(Calls):
    def loadCT(self, path: PathLike, series: int | None = None, onDone: OnDone = None) -> Any:
        """Load and show a CT, and return its volume node.

        `path` is a DICOM folder, or an NRRD, NIfTI or MetaImage file. `series` picks one of several, counted from 1.
        """
        return self._finish(Task(_shown(self._loadPath(path, series))), onDone)

    def loadPhantom(self, onDone: OnDone = None) -> Any:
        """Load and show the simulated chest. Returns the volume."""

        def steps() -> Steps[Any]:
            return addVolume((yield from ask(self.runner, services.phantom())), "LungPhantom")

        return self._finish(Task(_shown(steps())), onDone)

    def loadResults(self, volume: Any, folder: PathLike, onDone: OnDone = None) -> Any:
        """Give a CT that has no results yet those in a folder, with their corrections."""
        return self._run(volume, lambda reading: self._loadResults(reading, Path(folder).absolute()), onDone)

    def cohortRows(self, path: PathLike, onDone: OnDone = None) -> Any:
        """The rows of a batch's cohort.csv, given that or its folder. Each is a dictionary of its cells."""
        return self._finish(self.runner.submit(services.cohortRows(Path(path).absolute())), onDone)

    def openCohortRow(self, path: PathLike, row: dict[str, str], onDone: OnDone = None) -> Any:
        """Load and show the CT of one of `cohortRows` with its results, and return its volume node."""

        def steps() -> Steps[Any]:
            found = yield from ask(self.runner, services.loadCohortRow(Path(path).absolute(), row))
            if found is None:
                raise LungTextureError(_("The cohort's table no longer has this row. Open the table again."))
            loaded, folder = found
            return (yield from self._withResults(addVolume(loaded, folder.name), folder))

        return self._finish(Task(_shown(steps())), onDone)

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
        figures = self._reading(volume).patterns.figures
        return self._reading(volume).ct.qualityLine(figures.quality if figures else None)

    def _loadPath(self, path: PathLike, series: int | None) -> Steps[Any]:
        name = Path(path).name.removesuffix(".gz")
        name = name if Path(path).is_dir() else Path(name).stem
        return addVolume((yield from self._read(str(Path(path).absolute()), series)), name)

    def _read(self, source: str | Sequence[str], series: int | None) -> Steps[LoadedCt]:
        loaded = yield from ask(self.runner, services.load(source, series))
        if isinstance(loaded, list):
            raise SeveralSeries(loaded)
        return loaded

    def _withResults(self, volume: Any, folder: Path) -> Steps[Any]:
        """For a CT that has just been loaded. If its results cannot be, it goes again."""
        reading = self._reading(volume)
        try:
            yield reading.start(self._loadResults(reading, folder))
        except Exception:
            removeNode(volume)
            raise
        return volume

    def _loadResults(self, reading: SceneReading, folder: Path) -> Steps[None]:
        snapshots.requireBlank(reading)
        frame = yield from reading.ct.frame()
        order = services.readResults(reading.ct.held(frame), snapshots.originOf(reading), folder)
        yield from snapshots.restore(reading, frame, (yield from ask(self.runner, order)))


def _shown(loading: Steps[Any]) -> Steps[Any]:
    volume = yield from loading
    views.show(volume)
    return volume
