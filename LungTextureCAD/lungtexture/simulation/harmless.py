"""Edits that look like findings and are none of the patterns, so that a model learns to leave them alone.

Numbers are set by eye against real scans.
"""

import numpy as np
from scipy import ndimage

from lungtexture.simulation.canvas import AIR_HU, TISSUE_HU, Canvas
from lungtexture.simulation.fields import draw_tube, log_uniform, ramp

SEAM_SCALE_MM = 40
SEAM_THRESHOLD = 0.3
SEAM_EDGE_MM = (0.8, 4)
SEAM_SHARE = (0.4, 1)
SEAM_BLUR_MM = 0.5
SEAM_SHIFT_HU = (-8, 25)

DEPENDENT_HEIGHT_MM = (8, 70)
DEPENDENT_SHARE = (0.03, 0.14)
HEIGHT_BLUR_MM = 3
SHALLOW_BREATH_SHARE = (0, 0.1)
HAZE_UNEVENNESS = 0.1
HAZE_SCALE_MM = 25

DARKEST_HEALTHY_HU = -925.0
DARK_LUNG_QUANTILE = 0.1
BREATH_BLUR_MM = 1.5
BREATH_DEPTH = (0.3, 1)
"""As a share of the way to DARKEST_HEALTHY_HU."""
DENSEST_PARENCHYMA_HU = -700
MOST_RELATIVE_DARKENING = 1.6

SMALL_VESSEL_MM = 5.0
VESSELS_ABOVE_NOISE_SIGMAS = 1.5
VESSEL_GAIN = (0.4, 1.5)
PLEURA_MM = 1

GHOST_SHIFT_MM = (-3, 3)
GHOST_SCALE_MM = 70
MOST_GHOST_SHARE = 0.5

STREAK_LENGTH_MM = (1, 5)
STREAK_TILT_SPREAD_DEGREES = 15
STREAK_HU = (12, 90)
STREAK_STRENGTH = 0.8
STREAK_UNEVENNESS = 0.3
STREAK_SCALE_MM = 70

FISSURE_PLACE = (0.35, 0.8)
"""As a share of the way from the canvas's front to its back."""
FISSURE_BEND_MM = 9
FISSURE_SCALE_MM = 70
THINNEST_FISSURE_MM = 0.5
THICKEST_FISSURE_MM = 0.6
FISSURE_WIDENING_PER_MM = 0.6
FISSURE_TISSUE_MM = (0.05, 0.2)
FARTHEST_SQUARED_WIDTHS = 30

MOST_LONE_NODULES = 3
LONE_NODULE_RADIUS_MM = (0.8, 3)
LONE_NODULE_BLUR_MM = 0.5

EFFUSION_DEPTH_MM = (8, 55)
MENISCUS_PER_MM = (0.004, 0.022)
EFFUSION_RIPPLE_MM = 2
EFFUSION_SCALE_MM = 40
EFFUSION_EDGE_MM = (0.6, 1.3)
EFFUSION_HU = (-5, 22)


def seam(canvas: Canvas) -> None:
    """Repaint a region as itself, with the new noise and the soft edge that painted disease has."""
    rng = canvas.rng
    region = canvas.lungs & (canvas.rough(SEAM_SCALE_MM) > SEAM_THRESHOLD)
    share = canvas.feathered(region, rng.uniform(*SEAM_EDGE_MM)) * rng.uniform(*SEAM_SHARE)
    canvas.replace(share, canvas.blur(canvas.hu, SEAM_BLUR_MM) + rng.uniform(*SEAM_SHIFT_HU))


def dependent_haze(canvas: Canvas) -> None:
    """Shallow breathing and gravity: all lung is denser, and most at its lowest edge."""
    rng = canvas.rng
    lowness = np.exp(-_height_above_back(canvas) / rng.uniform(*DEPENDENT_HEIGHT_MM))
    share = lowness * rng.uniform(*DEPENDENT_SHARE) + rng.uniform(*SHALLOW_BREATH_SHARE)
    share *= 1 + HAZE_UNEVENNESS * canvas.smooth(HAZE_SCALE_MM)
    canvas.add_tissue(share * canvas.envelope)


def deep_breath(canvas: Canvas) -> None:
    """Healthy lung at full inspiration is nearly as dark as emphysema, but evenly so. HU here count from air."""
    lung = canvas.blur(canvas.hu, BREATH_BLUR_MM)[canvas.lungs]
    tissue_hu = float(np.quantile(lung, DARK_LUNG_QUANTILE)) - AIR_HU
    spare_hu = max(tissue_hu - (DARKEST_HEALTHY_HU - AIR_HU), 0)
    removed_hu = canvas.rng.uniform(*BREATH_DEPTH) * spare_hu
    parenchyma = canvas.blur(np.minimum(canvas.hu, DENSEST_PARENCHYMA_HU), BREATH_BLUR_MM)
    local_hu = np.clip(parenchyma - AIR_HU, 0, MOST_RELATIVE_DARKENING * tissue_hu)
    canvas.hu -= canvas.scanned(canvas.lungs) * removed_hu * local_hu / max(tissue_hu, 1)


def prominent_vessels(canvas: Canvas) -> None:
    """Contrast medium, congestion or crowding makes small vessels stand out as dots. They are no micronodules."""
    reach = np.ceil(SMALL_VESSEL_MM / canvas.spacing[1:]).astype(int)
    details_hu = canvas.scanned(ndimage.white_tophat(canvas.hu, (1, *reach)))
    vessels_hu = np.maximum(details_hu - VESSELS_ABOVE_NOISE_SIGMAS * canvas.noise_hu, 0)
    added_hu = vessels_hu * canvas.rng.uniform(*VESSEL_GAIN) * ramp(canvas.depth_mm, PLEURA_MM)
    room_hu = np.maximum(TISSUE_HU - canvas.hu, 0)
    canvas.hu += np.minimum(added_hu, room_hu)


def motion(canvas: Canvas) -> None:
    """A ghost of the image over part of the chest, as from a heartbeat or a breath."""
    shift = canvas.rng.uniform(*GHOST_SHIFT_MM, 2) / canvas.spacing[1:]
    ghost = ndimage.shift(canvas.hu, (0, *shift), order=1, mode="nearest")
    share = np.clip(canvas.smooth(GHOST_SCALE_MM), 0, MOST_GHOST_SHARE)
    canvas.hu += share * (ghost - canvas.hu)


def streaks(canvas: Canvas) -> None:
    """The directional noise of a low dose between the shoulders."""
    rng = canvas.rng
    noise = rng.standard_normal(canvas.hu.shape, dtype=np.float32)
    lines = ndimage.gaussian_filter1d(noise, rng.uniform(*STREAK_LENGTH_MM) / canvas.spacing[2])
    degrees = rng.normal(0, STREAK_TILT_SPREAD_DEGREES)
    lines = ndimage.rotate(lines, degrees, (1, 2), reshape=False, order=1, mode="reflect")
    lines *= log_uniform(rng, *STREAK_HU) / lines.std()
    strength = STREAK_STRENGTH + STREAK_UNEVENNESS * canvas.smooth(STREAK_SCALE_MM)
    canvas.hu += lines * np.maximum(strength, 0)


def fissure(canvas: Canvas) -> None:
    """A thin curved sheet, which thick slices widen into a faint band."""
    rng = canvas.rng
    y = canvas.position_mm[1]
    place_mm = rng.uniform(*FISSURE_PLACE) * y.max()
    distance_mm = y - place_mm + FISSURE_BEND_MM * canvas.smooth(FISSURE_SCALE_MM)
    widest_mm = THICKEST_FISSURE_MM + FISSURE_WIDENING_PER_MM * canvas.thickness_mm
    width_mm = rng.uniform(THINNEST_FISSURE_MM, widest_mm)
    squared_widths = np.minimum((distance_mm / width_mm) ** 2, FARTHEST_SQUARED_WIDTHS)
    sheet = np.exp(-0.5 * squared_widths) * rng.uniform(*FISSURE_TISSUE_MM) / width_mm
    canvas.replace(np.where(canvas.lungs, sheet, 0), TISSUE_HU)


def lone_nodules(canvas: Canvas) -> None:
    """A few nodules are not a micronodular pattern."""
    rng = canvas.rng
    points = np.argwhere(canvas.lungs) * canvas.spacing
    balls = np.zeros_like(canvas.hu)
    for point in rng.choice(points, rng.integers(1, MOST_LONE_NODULES + 1)):
        radius_mm = rng.uniform(*LONE_NODULE_RADIUS_MM)
        draw_tube(balls, canvas.spacing, np.array([point, point]), radius_mm, canvas.thickness_mm)
    canvas.replace(canvas.blur(balls, LONE_NODULE_BLUR_MM), TISSUE_HU)


def effusion(canvas: Canvas, side: np.ndarray) -> np.ndarray:
    """Pour a crescent of fluid behind one lung, and take it out of the lungs. Returns the fluid."""
    rng = canvas.rng
    _, y, x = canvas.position_mm
    middle = float(np.broadcast_to(x, side.shape)[side].mean())
    back = float(np.broadcast_to(y, side.shape)[side].max())
    level = back - rng.uniform(*EFFUSION_DEPTH_MM)
    meniscus = rng.uniform(*MENISCUS_PER_MM) * (x - middle) ** 2
    surface = level - meniscus + EFFUSION_RIPPLE_MM * canvas.smooth(EFFUSION_SCALE_MM)
    fluid = side & (y > surface)
    share = canvas.feathered(fluid, rng.uniform(*EFFUSION_EDGE_MM))
    canvas.replace(share, rng.uniform(*EFFUSION_HU))
    canvas.take_from_lungs(fluid)
    return np.asarray(fluid)


def _height_above_back(canvas: Canvas) -> np.ndarray:
    pixels_behind = np.cumsum(canvas.lungs[:, ::-1], axis=1, dtype=np.float32)[:, ::-1]
    return canvas.blur(pixels_behind * float(canvas.spacing[1]), HEIGHT_BLUR_MM)


BREATHS = (dependent_haze, deep_breath)
"""These change density, and with it what counts as disease, so they are for healthy lungs."""
IN_LUNG_EDITS = (seam, *BREATHS, prominent_vessels, motion, streaks, fissure, lone_nodules)
