"""The logic's calls for the report, the other exports, and batches."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from lungtexture.reading import ReaderNotes
from LungTextureCADLib import exports
from LungTextureCADLib.calls.base import Calls, OnDone, PathLike
from LungTextureCADLib.scene import views
from LungTextureCADLib.worker import exporting, services
from LungTextureCADLib.worker.runner import OnProgress

SAME_IMAGE_MM = 0.2


class ExportCalls(Calls):
    def reportNotes(self, volume: Any) -> ReaderNotes:
        """What the reader has added to the report."""
        return self._reading(volume).record.notes

    def setReportNotes(self, volume: Any, **changes: Any) -> None:
        """`changes` are the fields of `lungtexture.ReaderNotes`: `uip`, `comment`, `reader` and `key_images`."""
        self._reading(volume).amend(notes=replace(self.reportNotes(volume), **changes))

    def keyImages(self, volume: Any) -> tuple[float, ...]:
        """The world S in mm of each axial slice that the reader chose for the report."""
        return self.reportNotes(volume).key_images

    def addKeyImage(self, volume: Any, heightMm: float | None = None) -> None:
        """Choose the axial slice at this world S for the report, or else the one that is shown."""
        heightMm = views.shownHeight(volume) if heightMm is None else heightMm
        if heightMm is None:
            raise LungTextureError(_("No axial view shows this CT. Show the slice that you want in the report."))
        lowest, highest = views.boundsOf(self._reading(volume).ct.volume)[2]
        if not lowest <= heightMm <= highest:
            raise LungTextureError(_("This slice lies outside the CT. Choose one that shows it."))
        self.setReportNotes(volume, key_images=(*self._otherKeyImages(volume, heightMm), heightMm))

    def removeKeyImage(self, volume: Any, heightMm: float) -> None:
        """With none left, the report chooses."""
        self.setReportNotes(volume, key_images=self._otherKeyImages(volume, heightMm))

    def hasResults(self, volume: Any) -> bool:
        """Whether there is anything to export: patterns, points, or the reader's word on the whole scan."""
        return self._case(volume).hasResults

    def findingsText(self, volume: Any, onDone: OnDone = None) -> Any:
        """A few sentences for a dictation."""
        return self._export(volume, onDone, exporting.findingsText)

    def exportResults(self, volume: Any, folder: PathLike, onDone: OnDone = None) -> Any:
        """Write the files of `lungtexture analyze`, and return their paths."""
        return self._export(volume, onDone, partial(exporting.exportResults, folder=Path(folder).absolute()))

    def exportReport(self, volume: Any, path: PathLike, onDone: OnDone = None) -> Any:
        """Write the report as PDF if the path ends in .pdf, and otherwise as HTML."""
        path = Path(path).absolute()
        if path.suffix.lower() == ".pdf":
            return self._run(volume, lambda _reading: exports.exportPdf(self._case(volume), path), onDone)
        return self._export(volume, onDone, partial(exporting.exportReport, path=path))

    def exportDicom(self, volume: Any, folder: PathLike, onDone: OnDone = None, source: PathLike | None = None) -> Any:
        """Write SEGs and measurement reports for a CT that came from DICOM, and return their paths.

        `source` is a folder that holds the CT's files, if they are neither where they were loaded from since Slicer
        started nor in its DICOM database.
        """
        target = Path(folder).absolute()
        given = Path(source).absolute() if source else None
        return self._run(volume, lambda _reading: exports.exportDicom(self._case(volume), target, given), onDone)

    def saveTrainingCase(self, volume: Any, folder: PathLike, patient: str | None = None, onDone: OnDone = None) -> Any:
        """Add the scan and its corrected labels to a folder that `lungtexture train` reads. Returns the case's ID.

        Scans with the same `patient` code stay in one fold.
        """
        order = partial(exporting.saveTrainingCase, folder=Path(folder).absolute(), patient=patient)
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

    def _otherKeyImages(self, volume: Any, heightMm: float) -> tuple[float, ...]:
        return tuple(height for height in self.keyImages(volume) if abs(height - heightMm) > SAME_IMAGE_MM)

    def _export(self, volume: Any, onDone: OnDone, order: exports.Export) -> Any:
        return self._run(volume, lambda _reading: exports.export(self._case(volume), order), onDone)
