"""`lungtexture analyze`."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from lungtexture.anatomy.regions import LEFT_LUNG
from lungtexture.commands.common import points_table, scan_marks, start_engine, tell_of_kept
from lungtexture.errors import LungTextureError
from lungtexture.export.findings import findings_text
from lungtexture.export.results import check_result_folder, write_results
from lungtexture.export.training_case import check_training_case, save_training_case
from lungtexture.measurement.map_checks import check_honeycombing_map, check_lung_map, check_pattern_map
from lungtexture.nodules.clicks import clicks_in
from lungtexture.nodules.guidelines import GuidelineChoice
from lungtexture.patterns.classes import BY_KEY, HONEYCOMBING
from lungtexture.patterns.overlay import split
from lungtexture.reading import Reading
from lungtexture.scan.geometry import on_grid
from lungtexture.scan.points import points_of_scan
from lungtexture.scan.reading import choose_source, read_source
from lungtexture.scan.scan import Scan
from lungtexture.scan.table import Table, heading_key, parse_table, read_text
from lungtexture.scan.volume_files import read_volume


def run(options: argparse.Namespace) -> int:
    table = points_table(options.nodules) if options.nodules else None
    marks = scan_marks(options)
    slice_labels = _slice_labels(options.slice_labels) if options.slice_labels else []
    source = choose_source(options.ct, options.series)
    if "dicom" in options.extras and not source.is_dicom:
        raise LungTextureError(f"{source.path.name} is not DICOM, so there is no study to add to. Leave out --dicom.")
    inputs = (
        options.nodules,
        options.slice_labels,
        options.corrected,
        options.corrected_honeycombing,
        options.corrected_lungs,
    )
    kept = check_result_folder(options.out, options.extras, table is not None, list(filter(None, inputs)))
    with ThreadPoolExecutor(1) as reader:
        voxels = reader.submit(read_source, source)
        engine = start_engine(options)
        scan = voxels.result()
    if options.training_case:
        check_training_case(scan, options.training_case)
    reading = engine.read(
        scan,
        clicks_in(points_of_scan(table, scan.origin, options.ct)) if table else [],
        guideline=GuidelineChoice(options.guideline, options.risk),
        marks=marks,
        force=options.force,
        lobes=options.lobes,
        search=options.search,
    )
    reading = _corrected(reading, options)
    if slice_labels:
        reading = reading.with_slice_labels(slice_labels)
    written = write_results(reading, options.out, options.extras, set_aside=[path.name for path in kept])
    print(findings_text(reading))
    print(f"Ran on {engine.device}. Wrote {', '.join(path.name for path in written)} in {options.out}")
    tell_of_kept(kept)
    if options.training_case:
        print(f"Saved {save_training_case(reading, options.training_case, options.patient)} in {options.training_case}")
    return 0


def _corrected(reading: Reading, options: argparse.Namespace) -> Reading:
    if not (reading.mapped and (options.corrected or options.corrected_honeycombing or options.corrected_lungs)):
        return reading
    scan = reading.scan
    patterns = honeycombing = edited_lungs = None
    if path := options.corrected:
        overlay = _on_grid_of(scan, _edited_map(path, "pattern", HONEYCOMBING.value))
        check_pattern_map(scan, reading.mapped.lungs, overlay, path.name)
        patterns, honeycombing = split(overlay, assessed=False)
    if path := options.corrected_honeycombing:
        edited = _edited_map(path, "honeycombing", 1)
        honeycombing = _on_grid_of(scan, edited)
        if edited.voxels.any():
            lungs = reading.mapped.lungs if patterns is None else reading.mapped.lungs | patterns
            check_honeycombing_map(scan, lungs, honeycombing, path.name)
    if path := options.corrected_lungs:
        edited_lungs = _on_grid_of(scan, _edited_map(path, "lung", LEFT_LUNG))
        check_lung_map(scan, reading.mapped.lungs, edited_lungs, path.name)
    return reading.with_edited_maps(patterns, honeycombing, edited_lungs)


def _slice_labels(path: Path) -> list[tuple[float, str]]:
    """A whole slices.csv repeats the labels of the model and of an edited map. Only the others are the reader's."""
    table = parse_table(read_text(path), path.name, [("s", "label")])
    labels = [heading_key(cell) for cell in table.column("label")]
    model_labels = [heading_key(cell) for cell in table.column("model_label")] or [""] * len(labels)
    rows = zip(table.millimetres("s"), labels, model_labels, _labels_by_map(table), table.places, strict=True)
    changed = []
    for s_mm, label, model_label, map_label, place in rows:
        if model_label and model_label not in BY_KEY:
            raise LungTextureError(f"{place}: the model_label '{model_label}' is not a pattern. Change only label.")
        if label == model_label or (label and label == map_label):
            continue
        if label not in BY_KEY:
            raise LungTextureError(f"{place}: '{label}' is not a pattern. Choose one of: {', '.join(BY_KEY)}.")
        changed.append((s_mm, label))
    return changed


def _labels_by_map(table: Table) -> list[str]:
    """In a row that was written as not overridden, the first tag is the label that the map gave."""
    if not table.has(["tags", "overridden"]):
        return [""] * len(table.rows)
    rows = zip(table.column("tags"), table.column("overridden"), strict=True)
    return [tags.partition("|")[0] if overridden == "no" else "" for tags, overridden in rows]


def _edited_map(path: Path, kind: str, highest: int) -> Scan:
    labels = read_volume(path)
    if labels.voxels.dtype.kind == "f" or labels.voxels.min() < 0 or labels.voxels.max() > highest:
        raise LungTextureError(f"{path.name} is not a {kind} map: it must hold whole numbers from 0 to {highest}.")
    return labels


def _on_grid_of(scan: Scan, labels: Scan) -> np.ndarray:
    """Slicer may save a map cropped or on another grid."""
    return np.array(on_grid(labels, scan.affine, scan.voxels.shape), np.uint8, order="C")
