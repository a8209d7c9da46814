"""The sample scan: a chest with a region of each abnormal pattern and a nodule of each texture."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from lungtexture.patterns.classes import CONSOLIDATION, EMPHYSEMA, FIBROSIS, GROUND_GLASS, MICRONODULES, NORMAL, Pattern
from lungtexture.scan.scan import Scan, ScanInfo
from lungtexture.simulation.anatomy import MIDDLE, SCANNER_BLUR_MM, SHAPE, SPACING, healthy_chest
from lungtexture.simulation.canvas import TISSUE_HU, Canvas
from lungtexture.simulation.diseases import paint
from lungtexture.simulation.fields import blur, draw_tube, rough_noise


@dataclass(frozen=True)
class PhantomNodule:
    point: tuple[float, float, float]
    texture: str
    diameter_mm: float


@dataclass(frozen=True)
class PhantomLesion:
    """The seed picks a typical subtype and severity."""

    pattern: Pattern
    centre_lps: tuple[float, float, float]
    radius_mm: float
    seed: int


@dataclass(frozen=True, eq=False)
class Phantom:
    """The scan with its true maps, in which the nodules count as normal lung."""

    scan: Scan
    patterns: np.ndarray
    lungs: np.ndarray
    nodules: tuple[PhantomNodule, ...]


NODULES = (
    PhantomNodule((-88.0, -30.0, 1.0), "non-solid", 14.0),
    PhantomNodule((92.0, -18.0, 19.0), "part-solid", 18.0),
    PhantomNodule((-70.0, 52.0, 13.0), "solid", 12.0),
)
LESIONS = (
    PhantomLesion(EMPHYSEMA, (-62, 8, 66), radius_mm=40, seed=3),
    PhantomLesion(MICRONODULES, (68, 22, 64), radius_mm=40, seed=0),
    PhantomLesion(GROUND_GLASS, (100, 42, -14), radius_mm=31, seed=3),
    PhantomLesion(FIBROSIS, (-88, 70, -52), radius_mm=46, seed=1),
    PhantomLesion(CONSOLIDATION, (68, 78, -62), radius_mm=32, seed=4),
)
NOISE_HU = 16
NOISE_GRAIN_MM = 0.5
STORED_HU = (-1024, 3071)
LESION_MARGIN_MM = 14
LESION_RIPPLE_MM = 2.5
LESION_RIPPLE_SCALE_MM = 18
HAZE_SHARE = 0.27
HAZE_UNEVENNESS = 0.03
HAZE_SCALE_MM = 5
PART_SOLID_HAZE_GAIN = 1.4
CORE_SHARE = 0.95
CORE_PER_DIAMETER = 0.42


def make_phantom() -> Phantom:
    """The same 112 slices of 2 mm on every call."""
    rng = np.random.default_rng(0)
    hu, lungs = healthy_chest(rng)
    for nodule in NODULES:
        _add_nodule(hu, nodule, rng)
    grain = blur(rng.standard_normal(SHAPE, dtype=np.float32), SPACING, NOISE_GRAIN_MM)
    hu += grain * (NOISE_HU / grain.std())
    patterns = np.zeros_like(lungs)
    patterns[lungs > 0] = NORMAL.value
    for lesion in LESIONS:
        _add_lesion(hu, patterns, lesion)
    affine = np.diag([*SPACING[::-1], 1.0])
    affine[:-1, -1] = -MIDDLE[::-1]
    voxels = np.rint(hu).clip(*STORED_HU).astype(np.int16)
    scan = Scan(voxels, affine, ScanInfo(thickness_mm=float(SPACING[0])))
    return Phantom(scan, patterns, lungs, NODULES)


def _box(centre_lps: np.ndarray, reach_mm: float) -> tuple[tuple[slice, ...], np.ndarray]:
    """The voxels around a point, and the point in millimetres from their corner."""
    centre = centre_lps[::-1] + MIDDLE
    low = np.maximum((centre - reach_mm) // SPACING, 0).astype(int)
    high = ((centre + reach_mm) // SPACING + 1).astype(int)
    return tuple(map(slice, low, high)), centre - low * SPACING


def _add_lesion(hu: np.ndarray, patterns: np.ndarray, lesion: PhantomLesion) -> None:
    box, centre = _box(np.array(lesion.centre_lps), lesion.radius_mm + LESION_MARGIN_MM)
    rng = np.random.default_rng(lesion.seed)
    canvas = Canvas(hu[box], patterns[box] > 0, SPACING, float(SPACING[0]), rng)
    radius_mm = lesion.radius_mm + LESION_RIPPLE_MM * canvas.rough(LESION_RIPPLE_SCALE_MM)
    inside = canvas.distance_mm(centre) < radius_mm
    paint(canvas, lesion.pattern, inside & (patterns[box] == NORMAL.value))
    np.copyto(patterns[box], canvas.painted, where=canvas.painted > 0)


def _add_nodule(hu: np.ndarray, nodule: PhantomNodule, rng: Generator) -> None:
    box, centre = _box(np.array(nodule.point), nodule.diameter_mm)
    tissue = hu[box]

    def ball(diameter_mm: float) -> np.ndarray:
        share = np.zeros_like(tissue)
        draw_tube(share, SPACING, np.array([centre, centre]), diameter_mm / 2, SPACING[0])
        return blur(share, SPACING, SCANNER_BLUR_MM)

    share = ball(nodule.diameter_mm)
    if nodule.texture != "solid":
        share *= HAZE_SHARE + HAZE_UNEVENNESS * rough_noise(tissue.shape, SPACING, HAZE_SCALE_MM, rng)
    if nodule.texture == "part-solid":
        core = CORE_SHARE * ball(CORE_PER_DIAMETER * nodule.diameter_mm)
        share = np.maximum(PART_SOLID_HAZE_GAIN * share, core)
    tissue += share * (TISSUE_HU - tissue)
