"""Turning the data on disk into training slices, kept in the work folder so that it is done once."""

import hashlib
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lungtexture.case_table import case_tables, rows_of
from lungtexture.engine import Engine
from lungtexture.errors import LungTextureError
from lungtexture.files import write_atomically
from lungtexture.scan.geometry import axial_view, on_grid
from lungtexture.scan.scan import Scan
from lungtexture.training.patterns import findings, rule_labels, slices
from lungtexture.training.patterns.cases import (
    LoneSlices,
    PatternCase,
    find_lone_slices,
    listed_cases,
    read_image,
    read_rows,
)
from lungtexture.training.patterns.medgift import medgift_cases
from lungtexture.training.patterns.model_labels import from_lone_slices
from lungtexture.training.patterns.slices import Slices
from lungtexture.training.provenance import LIDC_PATIENT, credit_for, patient_of

log = logging.getLogger(__name__)
SERIES, CROPS, OUTLINED_CROPS = "series", "crops", "outlined crops"
NEVER_HELD_OUT = -1
RECIPE = 5
"""Part of a prepared file's name. Raise it when slices come to be prepared differently."""
OPACITY_WORDS = ("opacit", "ground-glass", "reticulation")
"""In a series table's description."""
HIGHEST_PICTURED_HU = 700
"""A scan that shows bone reaches higher, unless it went through a lung window."""
FIGURE_WEIGHT = 0.3
"""Figures show extensive disease, roughly outlined. At full weight, unseen pneumonia was read as fibrosis."""
MOST_SLICES_OF_A_CROP = 4


@dataclass(frozen=True, eq=False)
class Prepared:
    """`fold` is None for unlabelled scans, which are only painted into. `estimated_hu` marks those from pictures.

    `weight` makes a scan come up less often, as it is and as a donor.
    """

    source: str
    patient: str
    fold: int | None
    slices: Slices
    credit: str
    estimated_hu: bool = False
    weight: float = 1.0


def find_cases(folders: list[Path]) -> list[PatternCase]:
    """Every scan with outlined patterns: in tables of cases, and in the MedGIFT layout."""
    return listed_cases(folders) + [case for folder in folders for case in medgift_cases(folder)]


def prepare(folders: list[Path], series: tuple[Path, Path] | None, work: Path) -> list[Prepared]:
    """Labelled cases, lone slices, crops and whole series. Prepared files in the folders are taken as they are."""
    cache = work / "slices"
    found = (path.resolve() for folder in folders for path in sorted(folder.rglob("*.slices.npz")))
    paths = [path for path in found if path.parent != cache.resolve()]
    for case in find_cases(folders):
        paths.append(_cached(cache, f"{case.source}-{case.id}-{case.fold}", case.files, partial(_labelled, case)))
    lone_slices, engine = find_lone_slices(folders), Engine("cpu")
    for lone in lone_slices:
        said = findings.rows_about(lone.id, lone.patient)
        name = f"{lone.source}-{lone.id}-{lone.fold}"
        paths.append(_cached(cache, name, [lone.path], partial(_lone, lone, engine), said))
    if series:
        table, folder = series
        rows = read_rows(table, "id", "pattern_use")
        for row in rows:
            if row["pattern_use"] == "train":
                make = partial(_series, folder / row["id"], row, engine)
                about = [*findings.rows_about(row["id"]), *findings.masses_in(row["id"])]
                paths.append(_cached(cache, row["id"], [table], make, about))
        # Crops are not split into folds, so they leave out every patient that a model may be scored on.
        scored = {row["id"] for row in rows if row["pattern_use"] != "train"}
        paths += _crop_files(cache, folders, scored | {lone.patient for lone in lone_slices})
    if not paths:
        raise LungTextureError("No training data was found. Give a folder with a cases.csv, or the MedGIFT database.")
    return [_read(path) for path in dict.fromkeys(paths)]


def _labelled(case: PatternCase) -> Prepared:
    labelled = case.load()
    return Prepared(
        case.source, case.patient, case.fold, slices.from_labels(labelled), case.credit, _is_pictured(labelled.scan)
    )


def _lone(lone: LoneSlices, engine: Engine) -> Prepared:
    scan = lone.load()
    made = from_lone_slices(scan, (lone.id, lone.patient), lone.label, engine)
    weight = FIGURE_WEIGHT if lone.label else 1.0
    return Prepared(lone.source, lone.patient, lone.fold, made, lone.credit, _is_pictured(scan), weight)


def _is_pictured(scan: Scan) -> bool:
    return bool(scan.voxels.max() < HIGHEST_PICTURED_HU)


def _series(folder: Path, row: dict[str, str], engine: Engine) -> Prepared:
    from lungtexture.scan.reading import read_scan

    stated = findings.stated(row["id"])
    if any(word in row.get("appearance_model_labelled", "") for word in OPACITY_WORDS):
        stated.add(findings.HAS_OPACITIES)
    scan = axial_view(read_scan(folder)).scan
    masses = np.zeros(scan.voxels.shape, np.uint8)
    for point in findings.masses_in(row["id"]):
        if outline := engine.read_nodule(scan, point).mask:
            masses |= on_grid(outline, scan.affine, masses.shape)
    made = rule_labels.from_series(scan, masses, stated, np.random.default_rng(0))
    return Prepared(SERIES, patient_of(row["id"]), None, made, credit_for(row["id"], row))


def _crop_files(cache: Path, folders: list[Path], left_out: set[str]) -> Iterator[Path]:
    """Crops around LIDC-IDRI's nodules, which findings.csv covers: outlined ones singly, the others as mosaics."""
    tables = [(folder, rows_of(table)) for folder, table in case_tables(folders) if table.has(["texture"])]
    # The largest table alone, since others show the same nodules again.
    for folder, rows in sorted(tables, key=lambda pair: len(pair[1]))[-1:]:
        plain = []
        for row in rows:
            if not re.match(LIDC_PATIENT, row.get("patient", "")):
                continue
            if row["patient"] in left_out or findings.UNUSABLE in findings.stated(row["patient"]):
                continue
            if findings.is_outlined(row["id"]):
                said = findings.rows_about(row["id"], row["patient"])
                yield _cached(cache, row["id"], [], partial(_outlined_crop, folder, row), said)
            else:
                plain.append(row)
        about = [(row["id"], sorted(findings.stated(row["patient"]))) for row in plain]
        if plain:
            yield _cached(cache, CROPS, [], partial(_mosaics, folder, plain), about)


def _crop(folder: Path, row: dict[str, str], most_slices: int) -> Slices:
    scan = read_image(folder / f"{row['id']}.ct.nrrd")
    first = max((len(scan.voxels) - most_slices + 1) // 2, 0)
    middle = Scan(scan.voxels[first : first + most_slices], scan.affine)
    return rule_labels.from_crop(middle, row["id"], findings.stated(row["patient"]))


def _outlined_crop(folder: Path, row: dict[str, str]) -> Prepared:
    return Prepared(
        OUTLINED_CROPS,
        row["patient"],
        NEVER_HELD_OUT,
        _crop(folder, row, MOST_SLICES_OF_A_CROP),
        credit_for(row["patient"]),
    )


def _mosaics(folder: Path, rows: list[dict[str, str]]) -> Prepared:
    return Prepared(
        CROPS,
        CROPS,
        None,
        rule_labels.as_mosaics([_crop(folder, row, 1) for row in rows]),
        credit_for(rows[0]["patient"]),
    )


def _cached(cache: Path, name: str, files: Iterable[Path], make: Callable[[], Prepared], said: object = None) -> Path:
    """`files` and `said` are what the slices are made from: a change in either makes them again."""
    state = RECIPE, said, [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(files)]
    path = cache / f"{name}-{hashlib.sha256(repr(state).encode()).hexdigest()[:8]}.slices.npz"
    if not path.is_file():
        log.info("Preparing %s", name)
        made = make()
        about = np.array([made.source, made.patient, "" if made.fold is None else str(made.fold)])
        notes: dict[str, Any] = {"credit": made.credit, "estimated_hu": made.estimated_hu, "weight": made.weight}
        with write_atomically(path) as temporary:
            np.savez_compressed(temporary, about=about, **notes, **vars(made.slices))
    return path


def _read(path: Path) -> Prepared:
    with np.load(path) as stored:
        arrays = dict(stored)
    source, patient, fold = arrays.pop("about").tolist()
    estimated_hu = bool(arrays.pop("estimated_hu", False))
    weight = float(arrays.pop("weight", 1.0))
    credit = str(arrays.pop("credit", credit_for(patient)))
    return Prepared(source, patient, int(fold) if fold else None, Slices(**arrays), credit, estimated_hu, weight)
