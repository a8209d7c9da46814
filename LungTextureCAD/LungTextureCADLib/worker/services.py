"""What Slicer can ask of the worker. Slicer imports this too, so the file formats are imported on use."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import ndimage

from lungtexture.anatomy.plausibility import plainly_shows_lungs
from lungtexture.anatomy.quality import ScanQuality, scan_quality
from lungtexture.errors import NoLungsError
from lungtexture.measurement.corrections import with_edits
from lungtexture.nodules import measure
from lungtexture.nodules.planes import middle_planes
from lungtexture.nodules.result import NoduleResult
from lungtexture.patterns.classes import HONEYCOMBING
from lungtexture.patterns.overlay import split
from lungtexture.patterns.result import PatternFigures, PatternResult
from lungtexture.reading import Reading
from lungtexture.records import to_plain
from lungtexture.scan.hounsfield import AIR_HU, as_hounsfield, checked_scan
from lungtexture.scan.scan import Identifiers, Scan, ScanInfo
from LungTextureCADLib.blocks import FileFault, LoadedCt, Maps, Runs, SceneState, SeriesWanted, flatten, wholeBox
from LungTextureCADLib.worker.orders import Call, HeldScan, Thread, service


@service(Thread.MODELS)
def warmUp(call: Call) -> None:
    call.engine().warm_up()


@service(Thread.OTHER)
def prepare(call: Call, ct: HeldScan) -> ScanQuality:
    """Check and clean a scan ahead of its first use, and judge what can be judged without its lungs."""
    return scan_quality(_checked(ct))


@service(Thread.OTHER)
def load(call: Call, path: str, series: int | None) -> LoadedCt | list[str]:
    """A CT, or the labels of the series to choose from."""
    from lungtexture.scan.reading import SeveralSeriesError, choose_source, read_source

    try:
        source = choose_source(path, series)
    except SeveralSeriesError as error:
        return [source.label for source in error.sources]
    return LoadedCt.of(read_source(source))


@service(Thread.OTHER)
def phantom(call: Call) -> LoadedCt:
    from lungtexture.simulation.phantom import make_phantom

    return LoadedCt.of(make_phantom().scan)


@service(Thread.OTHER)
def describeDicom(
    call: Call, paths: Sequence[str], instances: Sequence[str]
) -> tuple[ScanInfo, Identifiers | None] | None:
    from LungTextureCADLib.worker import sources

    return sources.describe(paths, instances)


@service(Thread.OTHER)
def findSeries(call: Call, ct: HeldScan, dicomToScan: np.ndarray, wanted: SeriesWanted) -> tuple[str, ...]:
    from LungTextureCADLib.worker import sources

    return sources.findSeries(Reading(_checked(ct), dicom_to_scan=dicomToScan), wanted)


@service(Thread.OTHER)
def checkFile(call: Call, path: str) -> FileFault | None:
    from LungTextureCADLib.worker import sources

    return sources.fileFault(Path(path))


@service(Thread.OTHER)
def unwarp(call: Call, voxels: np.ndarray, sources: np.ndarray, shape: tuple[int, ...], gapped: bool) -> np.ndarray:
    """Resample, given for each output slice the source's (k, j, i) at evenly spread points: [k, 3, rows, columns].

    The slices of a `gapped` scan are not blended with each other.
    """
    voxels = as_hounsfield(voxels)
    limits = np.reshape(voxels.shape, (3, 1, 1)) - 0.5
    down, across = (
        ndimage.zoom(np.eye(coarse), (fine / coarse, 1), order=1, mode="nearest")
        for fine, coarse in zip(shape[1:], sources.shape[2:], strict=True)
    )
    resampled = np.empty(shape, np.int16)
    for target, coarse in zip(resampled, sources, strict=True):
        index = down @ coarse @ across.T
        if gapped:
            index[0] = np.rint(index[0])
        ndimage.map_coordinates(voxels, index, target, order=1, mode="nearest")
        target[((index < -0.5) | (index > limits)).any(axis=0)] = AIR_HU
    return resampled


@service(Thread.CLICKS)
def previewSlice(call: Call, raw: Scan) -> np.ndarray | None:
    """The overlay of one slice, if it has lung."""
    try:
        return call.engine().analyze(_cleaned(raw)).overlay()
    except NoLungsError:
        return None


@service(Thread.MODELS)
def analyze(call: Call, ct: HeldScan) -> tuple[Runs, Runs, PatternFigures]:
    """The overlay, the lungs and their figures."""
    result = call.engine().analyze(_checked(ct), call.progress)
    return Runs.of(result.overlay()), Runs.of(result.lungs), result.figures


@service(Thread.OTHER)
def remeasurePatterns(call: Call, ct: HeldScan, state: SceneState) -> PatternFigures:
    patterns = _reading(ct, state).patterns
    assert patterns, "The state must have maps"
    return patterns.figures


@service(Thread.CLICKS)
def readNodule(call: Call, raw: Scan, point: Sequence[float], force: bool) -> NoduleResult:
    return call.engine().read_nodule(_cleaned(raw), point, force)


@service(Thread.CLICKS)
def remeasureNodule(call: Call, raw: Scan, result: NoduleResult, mask: Scan) -> NoduleResult:
    return measure.remeasure(_cleaned(raw), result, mask)


@service(Thread.OTHER)
def planes(call: Call, raw: Scan, centre: Sequence[float], mask: Scan | None) -> dict[str, np.ndarray]:
    return middle_planes(_cleaned(raw), centre, mask)


@service(Thread.OTHER)
def findingsText(call: Call, ct: HeldScan, state: SceneState) -> str:
    from lungtexture.export.findings import findings_text

    return findings_text(_exported(call, ct, state))


@service(Thread.OTHER)
def exportResults(call: Call, ct: HeldScan, state: SceneState, folder: Path) -> list[Path]:
    from lungtexture.export.results import write_results

    return write_results(_exported(call, ct, state), folder)


@service(Thread.OTHER)
def exportReport(call: Call, ct: HeldScan, state: SceneState, path: Path) -> None:
    from lungtexture.export.report import write_report

    write_report(_exported(call, ct, state), path)


@service(Thread.OTHER)
def reportHtml(call: Call, ct: HeldScan, state: SceneState) -> str:
    from lungtexture.export.report import report_html

    return report_html(_exported(call, ct, state))


@service(Thread.OTHER)
def exportDicom(call: Call, ct: HeldScan, state: SceneState, folder: Path) -> list[Path]:
    from lungtexture.export.dicom import write_dicom

    return write_dicom(_exported(call, ct, state), folder)


@service(Thread.OTHER)
def saveTrainingCase(call: Call, ct: HeldScan, state: SceneState, folder: Path, patient: str | None) -> str:
    from lungtexture.export.training_case import save_training_case

    return save_training_case(_exported(call, ct, state), folder, patient)


@service(Thread.MODELS)
def batch(call: Call, inputs: Sequence[Any], folder: Path, extras: tuple[str, ...], scheduler: str | None) -> Any:
    from lungtexture.batch.jobs import BatchOptions
    from lungtexture.batch.run import run_batch

    # Plain objects, since the batch's own classes would have Slicer import its readers.
    def progress(state: Any) -> None:
        call.progress(SimpleNamespace(**to_plain(state)))

    outcome = run_batch(inputs, folder, BatchOptions(extras=extras), progress, call.engine(), scheduler)
    return SimpleNamespace(**to_plain(outcome), failed=outcome.failed)


def _cleaned(raw: Scan) -> Scan:
    return replace(raw, voxels=as_hounsfield(raw.voxels))


def _checked(ct: HeldScan) -> Scan:
    """The worker's copy is cleaned in place, once."""
    if not ct.checked:
        ct.scan = checked_scan(ct.scan.voxels, ct.scan.affine, ct.scan.info, reuse=True)
        ct.checked = True
    return ct.scan


def _exported(call: Call, ct: HeldScan, state: SceneState) -> Reading:
    """A click sees only its neighbourhood, so a scan that was never analysed may yet be no chest."""
    if not state.maps and not plainly_shows_lungs(_checked(ct)):
        call.engine().read(_checked(ct), patterns=False)
    return _reading(ct, state)


def _reading(ct: HeldScan, state: SceneState) -> Reading:
    """The one place where the scene's state becomes a reading, for the panel's figures and for every export."""
    scan = replace(_checked(ct), origin=state.origin)
    mapped = _mapped(scan, state.maps) if state.maps else None
    return Reading(scan, mapped, state.nodules, state.guideline, state.noduleNames, state.dicomToScan, state.marks)


def _mapped(scan: Scan, maps: Maps) -> PatternResult:
    box = wholeBox(scan.voxels.shape)
    overlay = flatten(maps.patterns, box).voxels
    lungs = flatten(maps.lungs, box).voxels
    maps.patterns.clear()  # The request outlives its use, and measuring needs the memory.
    maps.lungs.clear()
    stale = maps.figures.edited or not maps.measured  # After an edit, the lungs have to follow it.
    edited = stale and (Runs.of(overlay).fingerprint, Runs.of(lungs).fingerprint) != maps.modelFingerprints
    patterns, honeycombing = split(overlay, HONEYCOMBING.key in maps.figures.assessed)
    result = PatternResult(patterns, lungs, replace(maps.figures, edited=edited), honeycombing, stale)
    if not edited:
        return result
    return with_edits(scan, replace(result, lungs=flatten([maps.modelLungs.layer()], box).voxels), lungs=lungs)
