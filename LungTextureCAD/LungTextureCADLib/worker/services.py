"""What Slicer can ask of the worker. Slicer imports this too, so the file formats are imported on use."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import ndimage

from lungtexture.anatomy.quality import ScanQuality, scan_quality
from lungtexture.errors import NoLungsError
from lungtexture.nodules import measure
from lungtexture.nodules.planes import middle_planes
from lungtexture.nodules.result import NoduleResult
from lungtexture.nodules.search.result import SearchResult
from lungtexture.patterns.result import PatternFigures, PatternResult
from lungtexture.reading import Reading
from lungtexture.records import to_plain
from lungtexture.scan.crops import bounding_box, crop
from lungtexture.scan.hounsfield import AIR_HU, as_hounsfield
from lungtexture.scan.scan import Scan, ScanInfo, ScanOrigin
from LungTextureCADLib.blocks import Drawn, FileFault, LoadedCt, Runs, SeriesWanted, onGrid
from LungTextureCADLib.state import SceneState
from LungTextureCADLib.worker.heap import releaseFreePages
from LungTextureCADLib.worker.orders import Call, HeldScan, Thread, service
from LungTextureCADLib.worker.readings import checked, cleaned, readingOf, stateOf

Relabel = Callable[[Scan, PatternResult], PatternResult]
SOFT_VOXELS = 0.8
SOFT_MARGIN_VOXELS = 3
SOFT_INSIDE = 255
SURFACE_LEVEL = 100
"""A little under half of SOFT_INSIDE, so that what is thin or small keeps its size."""


@service(Thread.MODELS)
def warmUp(call: Call) -> None:
    call.engine().warm_up()


@service(Thread.OTHER)
def prepare(call: Call, ct: HeldScan) -> ScanQuality:
    """Check and clean a scan ahead of its first use, and judge what can be judged without its lungs."""
    return scan_quality(checked(ct))


@service(Thread.OTHER)
def load(call: Call, path: str | Sequence[str], series: int | None) -> LoadedCt | list[str]:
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
def laterPhantom(call: Call) -> tuple[LoadedCt, dict[str, np.ndarray]]:
    """The phantom's next scan, and by change the LPS point in it of the nodule that shows that change."""
    from lungtexture.simulation.follow_up_phantom import make_follow_up
    from lungtexture.simulation.phantom import make_phantom

    later = make_follow_up(make_phantom())
    return LoadedCt.of(later.scan), {change: point for change, (point, _priorPoint) in later.places.items()}


@service(Thread.OTHER)
def describeDicom(call: Call, paths: Sequence[str], instances: Sequence[str]) -> tuple[ScanInfo, ScanOrigin] | None:
    from LungTextureCADLib.worker import sources

    return sources.describe(paths, instances)


@service(Thread.OTHER)
def findSeries(call: Call, ct: HeldScan, dicomToScan: np.ndarray, wanted: SeriesWanted) -> tuple[str, ...]:
    from LungTextureCADLib.worker import sources

    return sources.findSeries(Reading(checked(ct), dicom_to_scan=dicomToScan), wanted)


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
        return call.engine().analyze(cleaned(raw)).overlay()
    except NoLungsError:
        return None


@service(Thread.MODELS)
def analyze(call: Call, ct: HeldScan) -> tuple[Runs, Runs, PatternFigures]:
    """The overlay, the lungs and their figures."""
    releaseFreePages()
    result = call.engine().analyze(checked(ct), call.progress)
    return Runs.of(result.overlay()), Runs.of(result.lungs), result.figures


@service(Thread.OTHER)
def remeasurePatterns(call: Call, ct: HeldScan, state: SceneState) -> PatternFigures:
    patterns = readingOf(ct, state).patterns
    assert patterns, "The state must have maps"
    return patterns.figures


@service(Thread.MODELS)
def findLobes(call: Call, ct: HeldScan, state: SceneState) -> tuple[Runs, PatternFigures]:
    """The lobes, and all figures with theirs."""
    reading = readingOf(ct, state)
    assert reading.patterns, "The state must have maps"
    result = call.engine().find_lobes(reading.scan, reading.patterns)
    assert result.lobes is not None
    return Runs.of(result.lobes), result.figures


@service(Thread.MODELS)
def searchNodules(call: Call, ct: HeldScan, lungs: Drawn) -> SearchResult:
    scan = checked(ct)
    return call.engine().search(scan, onGrid(lungs, scan.voxels.shape), call.progress)


@service(Thread.OTHER)
def relabel(call: Call, ct: HeldScan, state: SceneState, change: Relabel) -> tuple[Runs, Runs, PatternFigures]:
    """The overlay before and after a change, and its figures. What is drawn outside the lungs stays."""
    assert state.maps, "The state must have maps"
    drawn = onGrid(state.maps.patterns, ct.scan.voxels.shape)
    before = Runs.of(drawn)
    reading = readingOf(ct, state)
    assert reading.mapped
    changed = change(reading.scan, reading.mapped)
    for plane, old, new in zip(drawn, reading.mapped.overlay(), changed.overlay(), strict=True):
        np.copyto(plane, new, where=new != old)
    counted = replace(reading, mapped=changed).patterns
    assert counted
    return before, Runs.of(drawn), counted.figures


@service(Thread.OTHER)
def soften(call: Call, masks: Sequence[Scan]) -> list[Scan]:
    """Each mask cut to its content and blurred, so that its contour at SURFACE_LEVEL is smooth and closed."""
    fields = []
    for mask in masks:
        part = crop(mask, bounding_box(mask.voxels))
        voxels = np.pad((part.voxels > 0) * np.uint8(SOFT_INSIDE), SOFT_MARGIN_VOXELS)
        affine = part.affine.copy()
        affine[:3, 3] = part.to_world([-SOFT_MARGIN_VOXELS] * 3)
        fields.append(Scan(ndimage.gaussian_filter(voxels, SOFT_VOXELS), affine))
    return fields


@service(Thread.MODELS)
def readResults(call: Call, ct: HeldScan, origin: ScanOrigin, folder: Path) -> SceneState:
    from lungtexture.export.saved import read_results

    scan = replace(checked(ct), origin=origin)
    return stateOf(read_results(folder, scan, lambda point, force: call.engine().read_nodule(scan, point, force)))


@service(Thread.OTHER)
def cohortRows(call: Call, path: Path) -> list[dict[str, str]]:
    from lungtexture.batch.rows import cohort_rows

    return [dict(row.cells) for row in cohort_rows(path)]


@service(Thread.OTHER)
def loadCohortRow(call: Call, path: Path, cells: dict[str, str]) -> tuple[LoadedCt, Path] | None:
    """The row's CT, and the folder of its results. None if the table has no such row."""
    from lungtexture.batch.rows import cohort_rows
    from lungtexture.scan.reading import read_source

    for row in cohort_rows(path):
        if row.cells == cells:
            return LoadedCt.of(read_source(row.source())), row.folder
    return None


@service(Thread.CLICKS)
def readNodule(call: Call, raw: Scan, point: Sequence[float], force: bool) -> NoduleResult:
    return call.engine().read_nodule(cleaned(raw), point, force)


@service(Thread.CLICKS)
def remeasureNodule(call: Call, raw: Scan, result: NoduleResult, mask: Scan) -> NoduleResult:
    return measure.remeasure(cleaned(raw), result, mask)


@service(Thread.OTHER)
def planes(call: Call, raw: Scan, centre: Sequence[float], mask: Scan | None) -> dict[str, np.ndarray]:
    return middle_planes(cleaned(raw), centre, mask)


@service(Thread.MODELS)
def batch(call: Call, inputs: Sequence[Any], folder: Path, extras: tuple[str, ...], scheduler: str | None) -> Any:
    from lungtexture.batch.jobs import BatchOptions
    from lungtexture.batch.run import run_batch

    # Plain objects, since the batch's own classes would have Slicer import its readers.
    def progress(state: Any) -> None:
        call.progress(SimpleNamespace(**to_plain(state)))

    outcome = run_batch(inputs, folder, BatchOptions(extras=extras), progress, call.engine(), scheduler)
    return SimpleNamespace(**to_plain(outcome), failed=outcome.failed)
