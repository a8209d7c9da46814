"""The worker's exports. Slicer imports this too, so the file formats are imported on use."""

from pathlib import Path

from lungtexture.anatomy.plausibility import plainly_shows_lungs
from lungtexture.reading import Reading
from LungTextureCADLib.state import SceneState
from LungTextureCADLib.worker.heap import releaseFreePages
from LungTextureCADLib.worker.orders import Call, HeldScan, Thread, service
from LungTextureCADLib.worker.readings import checked, readingOf


@service(Thread.OTHER)
def findingsText(call: Call, ct: HeldScan, prior: HeldScan | None, state: SceneState) -> str:
    from lungtexture.export.findings import findings_text

    return findings_text(_exported(call, ct, prior, state))


@service(Thread.OTHER)
def exportResults(call: Call, ct: HeldScan, prior: HeldScan | None, state: SceneState, folder: Path) -> list[Path]:
    from lungtexture.export.results import write_results

    return write_results(_exported(call, ct, prior, state), folder)


@service(Thread.OTHER)
def exportReport(call: Call, ct: HeldScan, prior: HeldScan | None, state: SceneState, path: Path) -> None:
    from lungtexture.export.report import write_report

    write_report(_exported(call, ct, prior, state), path)


@service(Thread.OTHER)
def reportHtml(call: Call, ct: HeldScan, prior: HeldScan | None, state: SceneState) -> str:
    from lungtexture.export.report import report_html

    return report_html(_exported(call, ct, prior, state))


@service(Thread.OTHER)
def exportDicom(call: Call, ct: HeldScan, prior: HeldScan | None, state: SceneState, folder: Path) -> list[Path]:
    from lungtexture.export.dicom import write_dicom

    return write_dicom(_exported(call, ct, prior, state), folder)


@service(Thread.OTHER)
def saveTrainingCase(
    call: Call, ct: HeldScan, prior: HeldScan | None, state: SceneState, folder: Path, patient: str | None
) -> str:
    from lungtexture.export.training_case import save_training_case

    return save_training_case(_exported(call, ct, prior, state), folder, patient)


def _exported(call: Call, ct: HeldScan, prior: HeldScan | None, state: SceneState) -> Reading:
    """A click sees only its neighbourhood, so a scan that was never analysed may yet be no chest."""
    if not state.maps and not plainly_shows_lungs(checked(ct)):
        call.engine().read(checked(ct), patterns=False)
    releaseFreePages()
    return readingOf(ct, state, prior)
