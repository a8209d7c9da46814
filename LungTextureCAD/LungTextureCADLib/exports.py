"""From the scene to the engine's exports, and the one export that needs Qt: the report as PDF."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from lungtexture.export.folders import staged
from LungTextureCADLib.jobs import Steps
from LungTextureCADLib.printing import printReport
from LungTextureCADLib.scene.case import Case
from LungTextureCADLib.scene.snapshots import dicomToScan, stateOf
from LungTextureCADLib.state import SceneState
from LungTextureCADLib.worker import exporting, services
from LungTextureCADLib.worker.orders import HeldScan, Order
from LungTextureCADLib.worker.runner import ask

Export = Callable[[HeldScan, HeldScan | None, SceneState], Order[Any]]


class DicomFilesNeeded(LungTextureError):
    """Export again with the folder that holds them as `source`."""


def export(case: Case, order: Export, dicomFiles: tuple[str, ...] = ()) -> Steps[Any]:
    """Export the reading as it stands, edits included."""
    reading = case.reading
    yield from reading.ct.origin.read()
    yield reading.settleNodules()
    yield case.followUp.settle()
    frame = yield from reading.ct.frame()
    if reading.patterns.outdated:
        raise LungTextureError(reading.patterns.outdatedText)
    if outdated := ", ".join(nodule.name for nodule in reading.nodules.all if nodule.outdated):
        raise LungTextureError(_("Move or delete what is out of date first: {names}.").format(names=outdated))
    if not case.hasResults:
        raise LungTextureError(_("There is nothing to export yet. Analyze the CT or mark a nodule first."))
    prior, state = yield from case.followUp.withComparison(stateOf(reading, frame, dicomFiles))
    return (yield from ask(reading.runner, order(reading.ct.held(frame), prior, state)))


def exportDicom(case: Case, folder: Path, source: Path | None) -> Steps[Any]:
    reading = case.reading
    origin = reading.ct.origin
    yield from origin.read()
    files: tuple[str, ...] = ()
    if wanted := origin.wantedSeries(source):
        held = reading.ct.held((yield from reading.ct.frame()))
        files = yield from ask(reading.runner, services.findSeries(held, dicomToScan(reading), wanted))
        if not files:
            raise DicomFilesNeeded(_filesNeededText(source))
        origin.foundFiles = files
    return (yield from export(case, partial(exporting.exportDicom, folder=folder), files))


def _filesNeededText(source: Path | None) -> str:
    if source:
        cause = _("{folder} does not hold the whole series that this CT was loaded from.").format(folder=source)
    else:
        cause = _("This CT's DICOM files are needed. They were moved or replaced, or the scene was reopened.")
    return f"{cause} " + _("Give the folder that holds them, or import them into Slicer's DICOM database.")


def exportPdf(case: Case, path: Path) -> Steps[None]:
    html = yield from export(case, exporting.reportHtml)
    with staged(path.parent) as stage:
        temporary = stage / path.name
        temporary.touch()
        printReport(html, temporary)
        # Qt says nothing when the disk fills up.
        if not temporary.read_bytes().rstrip().endswith(b"%%EOF"):
            raise LungTextureError(_("{path} could not be written in full. Is the disk full?").format(path=path))
