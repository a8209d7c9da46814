"""The one place where the scene's state becomes a `Reading`, for the panel's figures and for every export."""

from dataclasses import replace

import numpy as np

from lungtexture.measurement.corrections import with_edits
from lungtexture.patterns.classes import HONEYCOMBING
from lungtexture.patterns.overlay import split
from lungtexture.patterns.result import PatternResult
from lungtexture.reading import Reading
from lungtexture.scan.hounsfield import as_hounsfield, checked_scan
from lungtexture.scan.scan import Scan
from LungTextureCADLib.blocks import Drawn, Runs, onGrid
from LungTextureCADLib.state import Maps, SceneState
from LungTextureCADLib.worker.orders import HeldScan


def cleaned(raw: Scan) -> Scan:
    return replace(raw, voxels=as_hounsfield(raw.voxels))


def checked(ct: HeldScan) -> Scan:
    """The worker's copy is cleaned in place, once."""
    if not ct.checked:
        ct.scan = checked_scan(ct.scan.voxels, ct.scan.affine, ct.scan.info, reuse=True)
        ct.checked = True
    return ct.scan


def readingOf(ct: HeldScan, state: SceneState, prior: HeldScan | None = None) -> Reading:
    scan = replace(checked(ct), origin=state.origin)
    comparison = None
    if prior and state.comparison:
        comparison = state.comparison.withPrior(readingOf(prior, state.comparison.prior).study)
    return Reading(
        scan,
        mapped=_mapped(scan, state.maps) if state.maps else None,
        nodules=state.nodules,
        guideline=state.guideline,
        nodule_names=state.noduleNames,
        dicom_to_scan=state.dicomToScan,
        marks=state.marks,
        search=state.search,
        notes=state.notes,
        comparison=comparison,
    )


def stateOf(reading: Reading) -> SceneState:
    """The way back, for a reading that was saved as files."""
    maps = None
    if (mapped := reading.mapped) and (counted := reading.patterns):
        lungs = Runs.of(mapped.lungs)
        overlay = Runs.of(mapped.overlay())
        maps = Maps(overlay, lungs, lungs, counted.figures, (overlay.fingerprint, lungs.fingerprint), True)
        if mapped.lobes is not None and counted.figures.lobes:
            maps.lobes = Runs.of(mapped.lobes)
    names = [point.name for point in reading.marked_points]
    return SceneState(
        maps, reading.nodules, names, reading.guideline, marks=reading.marks, search=reading.search, notes=reading.notes
    )


def _mapped(scan: Scan, maps: Maps) -> PatternResult:
    shape = scan.voxels.shape
    overlay = onGrid(maps.patterns, shape)
    lungs = onGrid(maps.lungs, shape)
    lobes = onGrid(maps.lobes, shape) if maps.modelLobes else None
    figures = maps.figures
    # After an edit, the lungs and the lobes have to follow it.
    stale = not maps.measured or figures.edited or bool(figures.lobes and figures.lobes.edited)
    edited = stale and (_printOf(maps.patterns, overlay), _printOf(maps.lungs, lungs)) != maps.modelFingerprints
    editedLobes = None
    if stale and maps.modelLobes and lobes is not None and _printOf(maps.lobes, lobes) != maps.modelLobes.fingerprint:
        editedLobes = lobes
    maps.patterns = maps.lungs = maps.lobes = []  # The request outlives its use, and measuring needs the memory.
    figures = replace(figures, edited=edited, lobes=maps.modelLobes.findings if maps.modelLobes else None)
    patterns, honeycombing = split(overlay, HONEYCOMBING.key in figures.assessed)
    result = PatternResult(patterns, lungs, figures, honeycombing, stale, lobes)
    if edited:
        return with_edits(scan, replace(result, lungs=onGrid(maps.modelLungs, shape)), lungs=lungs, lobes=editedLobes)
    return result if editedLobes is None else with_edits(scan, result, lobes=editedLobes)


def _printOf(drawn: Drawn, voxels: np.ndarray) -> int:
    """The fingerprint of a map that is given in both forms."""
    return (drawn if isinstance(drawn, Runs) else Runs.of(voxels)).fingerprint
