"""Cases from users' files: tables of nodules, LIDC-IDRI downloads, and whole series."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage, signal

from lungtexture.case_table import FILE_NAME, case_tables, rows_of
from lungtexture.errors import LungTextureError
from lungtexture.nodules.cube import HU_WINDOW, neighbourhood, windowed
from lungtexture.scan.crops import bounding_box, crop, crop_around, values_at, voxel_points
from lungtexture.scan.geometry import axial_view, on_grid
from lungtexture.scan.points import read_points
from lungtexture.scan.reading import choose_source, read_scan, read_source
from lungtexture.scan.scan import Scan
from lungtexture.scan.sources import Source, find_sources
from lungtexture.scan.table import Table
from lungtexture.scan.volume_files import read_volume
from lungtexture.training.nodules import lidc
from lungtexture.training.nodules.cases import BACKGROUND, CUBE, NODULE, SERIES, NoduleCase, consensus
from lungtexture.training.provenance import credit_for

FOLDS = (0, 1, 2, 4)
_SCORES = {1, 2, 3, 4, 5}
_LEAST_LIKENESS = 0.9
"""Pearson's r at which a stack and a scan show the same nodule."""
_TEMPLATE_REACH_MM = (14, 14, 6)
_SEARCH_REACH_MM = 3


@dataclass(frozen=True)
class Inputs:
    """`marks` is a table of the nodules in whole series below `data`, and `clear` are whole scans without any."""

    data: Sequence[Path]
    marks: Path | None = None
    clear: Sequence[Path] = ()


def read_cases(inputs: Inputs) -> Iterator[NoduleCase]:
    """Every nodule, and every whole scan as one BACKGROUND. Cases come one by one, since scans are large."""
    thin: dict[str, NoduleCase] = {}
    tables = [(folder, table) for folder, table in case_tables(inputs.data) if table.has(["texture"])]
    # The largest table first, so that a small set of second views finds the nodules that it shows again.
    for folder, table in sorted(tables, key=lambda pair: -len(pair[1].rows)):
        for case, point in _table_cases(folder / FILE_NAME, table):
            if case.id not in thin or thin[case.id].scores != case.scores:
                if not case.whole:
                    thin[case.id] = case
                yield case
            elif again := _found_in([thin[case.id]], case.scan, point, CUBE):
                yield again
    marked: set[str] = set()
    if inputs.marks:
        for case in _marked_cases(inputs.marks, inputs.data, list(thin.values())):
            marked.add(case.patient)
            yield case
    yield from _lidc_cases(inputs.data, marked | {case.patient for case in thin.values()})
    for path in inputs.clear:
        scan = axial_view(read_scan(path)).scan
        yield NoduleCase(path.name, path.name, fold_of(path.name), BACKGROUND, scan, np.zeros(scan.voxels.shape, bool))


def fold_of(patient: str) -> int:
    """LIDC-IDRI patients by their number modulo 5, and others by a hash of their name."""
    number = re.fullmatch(r"LIDC-IDRI-(\d+)", patient)
    return int(number[1]) % 5 if number else FOLDS[zlib.crc32(patient.encode()) % len(FOLDS)]


def _table_cases(path: Path, table: Table) -> Iterator[tuple[NoduleCase, np.ndarray]]:
    for cells, point in zip(rows_of(table), read_points(path).points, strict=True):
        row = {column: cell for column, cell in cells.items() if cell}
        try:
            name = row["id"]
            patient = row.get("patient", row["id"])
            fold = int(row.get("fold", fold_of(patient)))
            scores = tuple(map(int, row["texture"].split("|")))
            calcifications = [int(value) for value in row.get("calcification", str(lidc.NO_CALCIFICATION)).split("|")]
            spiculations = [int(value) for value in row["spiculation"].split("|")] if "spiculation" in row else []
            if not {*scores, *spiculations} <= _SCORES:
                raise ValueError(*scores, *spiculations)
        except (KeyError, ValueError) as error:
            raise LungTextureError(
                f"{path} has a row that cannot be read ({error}). "
                "Each needs an id, a whole number as its fold, and texture scores from 1 to 5, such as 4|5|5."
            ) from error
        scan = axial_view(read_scan(path.parent / f"{name}.ct.nrrd")).scan
        bits = on_grid(read_volume(path.parent / f"{name}.readers.nrrd"), scan.affine, scan.voxels.shape).astype(int)
        readers = [bits >> bit & 1 > 0 for bit in range(int(bits.max()).bit_length()) if (bits >> bit & 1).any()]
        if not readers:
            raise LungTextureError(
                f"{name}.readers.nrrd in {path.parent} holds no outline. Draw one, or remove its row."
            )
        credit = credit_for(patient, row)
        case = NoduleCase(name, patient, fold, NODULE, scan, consensus(readers), scores, _most(calcifications), credit)
        yield replace(case, spiculation=_mean_score(spiculations)), np.array(point)


def _mean_score(scores: list[int]) -> float:
    given = [score for score in scores if score in _SCORES]
    return float(np.mean(given)) if given else 0.0


def _most(calcifications: list[int]) -> bool:
    return 2 * sum(value != lidc.NO_CALCIFICATION for value in calcifications) >= len(calcifications)


def _found_in(stacks: list[NoduleCase], scan: Scan, point: np.ndarray, kind: str) -> NoduleCase | None:
    """The nodule at a point of a scan, with the readers' outline from the stack that shows it; None if none does."""
    near = neighbourhood(scan, point)
    # A stack's file need not say which way up its slices are.
    mirrored = [
        replace(stack, scan=Scan(stack.scan.voxels[::-1], stack.scan.affine), outline=stack.outline[::-1])
        for stack in stacks
    ]
    placed = [(*_placed(stack, near, point), stack) for stack in stacks + mirrored]
    if not placed or (best := max(placed, key=lambda each: each[0]))[0] < _LEAST_LIKENESS:
        return None
    outline = values_at(best[1], voxel_points(near), 0) >= 0.5
    return (
        replace(best[2], kind=kind, scan=replace(near, voxels=near.voxels.copy()), outline=outline)
        if outline.any()
        else None
    )


def _placed(stack: NoduleCase, scan: Scan, point: np.ndarray) -> tuple[float, Scan]:
    """How well a stack fits the scan near a point, and its outline at the best place."""
    middle = stack.scan.to_world(np.argwhere(stack.outline).mean(axis=0)[::-1])
    template = crop_around(stack.scan, middle, _TEMPLATE_REACH_MM)
    reach = np.ceil(_SEARCH_REACH_MM / template.spacing).astype(int)
    corner = template.to_world(-reach) + point - middle
    search = Scan(np.empty(template.voxels.shape + 2 * reach[::-1]), np.c_[template.affine[:, :3], [*corner, 1]])
    likeness = _correlation(windowed(values_at(scan, voxel_points(search), HU_WINDOW[0])), windowed(template.voxels))
    best = np.unravel_index(likeness.argmax(), likeness.shape)
    affine = stack.scan.affine.copy()
    affine[:3, 3] += search.to_world(best[::-1]) - template.affine[:3, 3]
    return float(likeness.max()), Scan(stack.outline.astype(np.uint8), affine)


def _correlation(image: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Pearson's r at each place where the template fits within the image."""
    image, template, ones = image.astype(float), template - template.mean(), np.ones(template.shape)
    sums, squares = (signal.correlate(values, ones, "valid") for values in (image, image**2))
    spread = np.sqrt((squares - sums**2 / template.size).clip(1e-9) * np.square(template).sum())
    return np.asarray(signal.correlate(image, template, "valid") / spread)


def _marked_cases(marks: Path, data: Sequence[Path], stacks: list[NoduleCase]) -> Iterator[NoduleCase]:
    table = read_points(marks)
    if not table.has(["series", "long_axis"]):
        raise LungTextureError(f"{marks} needs the columns series and long_axis_mm beside each point.")
    names = table.column("series")
    sizes = table.millimetres("long_axis")
    for name in dict.fromkeys(names):
        folder = next((path for root in data for path in (root / name, *root.glob(f"*/{name}")) if path.is_dir()), None)
        if folder is None:
            print(f"Series {name} of {marks.name} was not found, and is left out.")
            continue
        source = choose_source(folder)
        scan = axial_view(read_source(source)).scan
        patient = _patient(source)
        avoid = np.zeros(scan.voxels.shape, bool)
        for _, point, size in filter(lambda row: row[0] == name, zip(names, table.points, sizes, strict=True)):
            box = crop_around(Scan(avoid, scan.affine), point, size / 2)
            box.voxels[...] = True
            if again := _found_in(
                [stack for stack in stacks if stack.patient == patient], scan, np.array(point), SERIES
            ):
                yield again
        yield NoduleCase(name, patient, fold_of(patient), BACKGROUND, scan, avoid)


def _lidc_cases(data: Sequence[Path], known: set[str]) -> Iterator[NoduleCase]:
    """The nodules of each series that has an XML reading, but for patients whom a table has given already."""
    found = ((lidc.read_message(path), path) for folder in data for path in sorted(folder.rglob("*.xml")))
    readings = {message[0]: path for message, path in found if message}
    if not readings:
        return
    folders = {path.parent for folder in data for path in folder.rglob("*.dcm")}
    for folder in sorted(folders):
        for source in find_sources(sorted(folder.glob("*.dcm"))).sources:
            path = readings.pop(source.identity.series_uid, None) if source.identity else None
            if path and _patient(source) not in known:
                yield from _lidc_series(source, path)


def _lidc_series(source: Source, reading: Path) -> Iterator[NoduleCase]:
    scan = read_source(source)
    patient = _patient(source)
    message = lidc.read_message(reading)
    assert message
    name = f"{patient}_{message[0][-5:]}"
    avoid = np.zeros(scan.voxels.shape, bool)
    for number, nodule in enumerate(lidc.read_nodules(message[1], scan)):
        readers = np.zeros(scan.voxels.shape, np.uint8)
        for bit, annotation in enumerate(nodule):
            readers.flat[annotation.voxels] |= 1 << bit
        avoid |= readers > 0
        drawn = crop(Scan(readers, scan.affine), bounding_box(readers))
        near = axial_view(neighbourhood(scan, drawn.to_world(ndimage.center_of_mass(drawn.voxels > 0)[::-1]))).scan
        bits = on_grid(drawn, near.affine, near.voxels.shape)
        outline = consensus([bits >> bit & 1 > 0 for bit in range(len(nodule))])
        scores = tuple(annotation.texture for annotation in nodule)
        calcified = _most([annotation.calcification for annotation in nodule])
        near = replace(near, voxels=near.voxels.copy())
        case = NoduleCase(f"{name}_n{number}", patient, fold_of(patient), NODULE, near, outline, scores, calcified)
        yield replace(case, spiculation=_mean_score([annotation.spiculation for annotation in nodule]))
    view = axial_view(scan)
    yield NoduleCase(name, patient, fold_of(patient), BACKGROUND, view.scan, view.project(avoid))


def _patient(source: Source) -> str:
    return source.identity.patient if source.identity else source.path.name
