"""From the scene to the engine's exports, and the one export that needs Qt: the report as PDF."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import qt
from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from lungtexture.export.folders import staged
from lungtexture.scan.scan import ScanOrigin
from LungTextureCADLib.blocks import SceneState
from LungTextureCADLib.jobs import Steps
from LungTextureCADLib.scene.reading import SceneReading
from LungTextureCADLib.worker import services
from LungTextureCADLib.worker.orders import HeldScan, Order
from LungTextureCADLib.worker.runner import Runner, ask

REPORT_DPI = 96
MARGIN_MM = 12.0


Export = Callable[[HeldScan, SceneState], Order[Any]]


class DicomFilesNeeded(LungTextureError):
    """Export again with the folder that holds them as `source`."""


def export(reading: SceneReading, runner: Runner, order: Export, dicomFiles: tuple[str, ...] = ()) -> Steps[Any]:
    """Export the reading as it stands, edits included."""
    origin = yield from reading.ct.origin.read()
    yield reading.settleNodules()
    frame = yield from reading.ct.frame()
    maps = reading.patterns.maps(frame)
    nodules = reading.nodules.all
    if reading.patterns.outdated:
        raise LungTextureError(reading.patterns.outdatedText)
    if outdated := ", ".join(nodule.name for nodule in nodules if nodule.outdated):
        raise LungTextureError(_("Move or delete what is out of date first: {names}.").format(names=outdated))
    if maps is None and not nodules and not reading.isMarked:
        raise LungTextureError(_("There is nothing to export yet. Analyze the CT or mark a nodule first."))
    # A CT from DICOM is named after its folder, which is often the patient's name. Its identifiers say enough.
    title = "" if origin.identifiers and origin.identifiers.patient_id else reading.ct.volume.GetName()
    state = SceneState(
        maps=maps,
        nodules=reading.nodules.results(frame),
        noduleNames=[nodule.name for nodule in nodules],
        guideline=reading.guideline,
        marks=reading.marks,
        origin=ScanOrigin(title, dicomFiles, origin.identifiers),
        dicomToScan=_dicomToScan(reading),
    )
    return (yield from ask(runner, order(reading.ct.held(frame), state)))


def exportDicom(reading: SceneReading, runner: Runner, folder: Path, source: Path | None) -> Steps[Any]:
    origin = reading.ct.origin
    yield from origin.read()
    files: tuple[str, ...] = ()
    if wanted := origin.wantedSeries(source):
        held = reading.ct.held((yield from reading.ct.frame()))
        files = yield from ask(runner, services.findSeries(held, _dicomToScan(reading), wanted))
        if not files:
            raise DicomFilesNeeded(_filesNeededText(source))
        origin.foundFiles = files
    return (yield from export(reading, runner, partial(services.exportDicom, folder=folder), files))


def _filesNeededText(source: Path | None) -> str:
    if source:
        cause = _("{folder} does not hold the whole series that this CT was loaded from.").format(folder=source)
    else:
        cause = _("This CT's DICOM files are needed. They were moved or replaced, or the scene was reopened.")
    return f"{cause} " + _("Give the folder that holds them, or import them into Slicer's DICOM database.")


def _dicomToScan(reading: SceneReading) -> np.ndarray:
    matrix = reading.ct.parentMatrix()
    return np.eye(4) if matrix is None else matrix


def exportPdf(reading: SceneReading, runner: Runner, path: Path) -> Steps[None]:
    document = qt.QTextDocument()
    document.setHtml((yield from export(reading, runner, services.reportHtml)))
    with staged(path.parent) as stage:
        temporary = stage / path.name
        temporary.touch()
        printer = qt.QPrinter()
        printer.setOutputFormat(qt.QPrinter.PdfFormat)
        printer.setOutputFileName(str(temporary))
        printer.setResolution(REPORT_DPI)
        printer.setPageMargins(qt.QMarginsF(*[MARGIN_MM] * 4), qt.QPageLayout.Millimeter)
        page = printer.pageLayout().paintRectPixels(REPORT_DPI)
        document.setPageSize(qt.QSizeF(page.width(), page.height()))
        document.print_(printer)
        # Qt says nothing when the disk fills up.
        if not temporary.read_bytes().rstrip().endswith(b"%%EOF"):
            raise LungTextureError(_("{path} could not be written in full. Is the disk full?").format(path=path))
