"""Scoring a pattern model on the whole series of a table, above all on those that it sets aside for testing."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.stats import spearmanr

from lungtexture.engine import Engine
from lungtexture.patterns.classes import EMPHYSEMA, FIBROSIS, HONEYCOMBING, LISTED, MICRONODULES, NORMAL, Pattern
from lungtexture.patterns.result import PatternFigures
from lungtexture.scan.geometry import axial_view
from lungtexture.scan.hounsfield import as_hounsfield
from lungtexture.scan.scan import Scan
from lungtexture.simulation import diseases
from lungtexture.simulation.canvas import Canvas
from lungtexture.training.metrics import DECIMALS, Figures, dice, overlap
from lungtexture.training.patterns.cases import read_rows
from lungtexture.training.patterns.other_scanners import OTHER_SCANNERS, one_slice_in_10_mm

SLABS_PER_SCAN = 16
SLAB_SLICES = 3
WIDE_LEVEL_SHARE = 0.3
"""Slabs lie where the lungs have this share of their largest section."""
CONTOUR_ZOOM = 6
SAME_CONTOUR_DICE = 0.9
PERCENT = 100
UNSEEN_VARIANTS = range(1, 9)
"""Training draws its texture tiles from variant 1000 on."""
THIN_MM = 1.5
DISEASED_PERCENT = 5.0
"""Few test series have a share that could move, so training series with this much disease are changed too."""
FEWEST_TO_RANK = 3


def score_series(table: Path, folder: Path, engine: Engine) -> Figures:
    from lungtexture.scan.reading import read_scan

    figures: Figures = defaultdict(dict)
    by_use: dict[str, list[PatternFigures]] = defaultdict(list)
    simulated: dict[Pattern, np.ndarray] = defaultdict(lambda: np.zeros(2, int))
    rng = np.random.default_rng(0)
    for row in read_rows(table):
        use = row["pattern_use"]
        scan = axial_view(read_scan(folder / row["id"])).scan
        result = engine.analyze(scan)
        by_use[use].append(result.figures)
        name = f"{row['id']} (trained on)" if use == "train" else row["id"]
        diseased = (result.figures.regions["whole"].abnormal_percent or 0) > DISEASED_PERCENT
        if use != "train" or diseased:
            moves = {key: _move(result.figures, change(scan), engine) for key, change in OTHER_SCANNERS.items()}
            figures["other scanners: largest move of a share, points"][name] = moves
        if scan.spacing[2] <= THIN_MM:
            move = _move(result.figures, one_slice_in_10_mm(scan), engine)
            figures["one slice in 10 mm: largest move of a share, points"][name] = move
        if use == "test: clear":
            figures["clear series"][name] = _false_findings(result.figures)
            for pattern in (FIBROSIS, MICRONODULES):
                _add_simulated_overlaps(simulated, scan, result.lungs > 0, pattern, engine, rng)
        elif use == "test: lungs":
            score = _lung_dice(result.lungs > 0, folder / f"{name}.rtstruct.dcm", scan)
            figures["series with lung contours"][name] = {"Dice, lungs": score}
    figures.update(_across_series(by_use))
    figures["SIMULATED into the clear series"] = {f"Dice, {p.key}": dice(sums) for p, sums in simulated.items()}
    return dict(figures)


def _across_series(by_use: dict[str, list[PatternFigures]]) -> Figures:
    figures: Figures = {}
    kernels = by_use["test: kernels"]
    if len(kernels) == 2:
        figures["one scan in two kernels"] = {
            "largest move of a share, points": _largest_move(*kernels),
            "LAA-950, %": [round(kernel.densitometry.laa950_percent, 2) for kernel in kernels],
        }
    tested = [one for use, own in by_use.items() if use != "train" for one in own]
    figures["emphysema against LAA-950, Spearman"] = {
        "test series": _emphysema_agreement(tested),
        "all series": _emphysema_agreement(tested + by_use["train"]),
    }
    return figures


def _lung_dice(predicted: np.ndarray, structures: Path, scan: Scan) -> float | None:
    """The tumour counts neither way."""
    lungs = _contoured(structures, "lung", scan)
    tumour = _contoured(structures, "gtv", scan)
    return dice(overlap(predicted & ~tumour, lungs & ~tumour))


def _move(original: PatternFigures, changed: Scan, engine: Engine) -> float:
    return _largest_move(original, engine.analyze(changed).figures)


def _false_findings(figures: PatternFigures) -> Figures:
    abnormal = figures.regions["whole"].abnormal_percent
    normal = np.mean([row.label == NORMAL.key for row in figures.slices])
    return {
        "lung called abnormal, %": abnormal and round(abnormal, 2),
        "slices called normal, %": round(PERCENT * normal, 1),
    }


def _largest_move(first: PatternFigures, second: PatternFigures) -> float:
    """Among the shares that both assess."""
    moves = []
    for pattern in LISTED:
        one = first.regions["whole"].share(pattern)
        other = second.regions["whole"].share(pattern)
        if one is not None and other is not None:
            moves.append(abs(one - other))
    return round(max(moves, default=0), 2)


def _emphysema_agreement(series: list[PatternFigures]) -> float | None:
    shares = [figures.regions["whole"].share(EMPHYSEMA) or 0.0 for figures in series]
    if len(set(shares)) < FEWEST_TO_RANK:
        return None
    laa950 = [figures.densitometry.laa950_percent for figures in series]
    return round(float(spearmanr(shares, laa950).statistic), DECIMALS)


def _add_simulated_overlaps(
    sums: dict[Pattern, np.ndarray],
    scan: Scan,
    lungs: np.ndarray,
    pattern: Pattern,
    engine: Engine,
    rng: np.random.Generator,
) -> None:
    """Slabs through the lungs, each painted with its own subtype, severity and extent.

    Honeycombing is scored within the painted fibrosis, and so against reticulation.
    """
    areas = lungs.sum((1, 2))
    levels = np.flatnonzero(areas > WIDE_LEVEL_SHARE * areas.max())
    for start in np.linspace(levels[0], levels[-1] - SLAB_SLICES, SLABS_PER_SCAN).astype(int):
        slab = slice(start, start + SLAB_SLICES)
        hu = scan.voxels[slab].astype(np.float32)
        thickness = scan.info.thickness_mm or float(scan.spacing[2])
        canvas = Canvas(hu, lungs[slab], scan.spacing[::-1], thickness, rng, UNSEEN_VARIANTS)
        diseases.paint(canvas, pattern, diseases.usual_region(canvas, pattern, canvas.lungs))
        result = engine.analyze(Scan(as_hounsfield(hu), scan.affine))
        painted = canvas.painted == pattern.value
        sums[pattern] += overlap(result.patterns == pattern.value, painted)
        if pattern is FIBROSIS and result.honeycombing is not None:
            sums[HONEYCOMBING] += overlap(painted & (result.honeycombing > 0), canvas.honeycombing)


def _contoured(path: Path, name: str, scan: Scan) -> np.ndarray:
    """The union of an RTSTRUCT's structures whose names contain `name`."""
    import pydicom

    structures = pydicom.dcmread(path, force=True)
    numbers = {roi.ROINumber for roi in structures.StructureSetROISequence if name in roi.ROIName.lower()}
    union = np.zeros(scan.voxels.shape, bool)
    for roi in structures.ROIContourSequence:
        if roi.ReferencedROINumber not in numbers:
            continue
        polygons = defaultdict(list)
        for contour in roi.ContourSequence:
            points = scan.to_index(np.reshape(contour.ContourData, (-1, 3)).astype(float))
            polygons[round(points[0, 2])].append(_polygon(points[:, :2], union.shape[1:]))
        for level, on_slice in polygons.items():
            union[level] |= enclosed(on_slice)
    return union


def enclosed(polygons: list[np.ndarray]) -> np.ndarray:
    """A contour inside another is a hole. One that is stored again, as planning systems do, counts once."""
    distinct: list[np.ndarray] = []
    for polygon in polygons:
        if all((dice(overlap(polygon, other)) or 0) < SAME_CONTOUR_DICE for other in distinct):
            distinct.append(polygon)
    return np.asarray(np.logical_xor.reduce(distinct))


def _polygon(corners: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Drawn finely and sampled at the voxels' centres, since drawing includes every pixel that the edge touches."""
    rows, columns = shape
    plane = Image.new("1", (CONTOUR_ZOOM * columns, CONTOUR_ZOOM * rows))
    ImageDraw.Draw(plane).polygon(np.rint(CONTOUR_ZOOM * corners).ravel().tolist(), fill=1)
    return np.asarray(plane)[::CONTOUR_ZOOM, ::CONTOUR_ZOOM]
