"""One scan as other scanners would have given it, for evaluation. Training has its own, on other pixels."""

import io
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from PIL import Image
from scipy import ndimage

from lungtexture.scan.hounsfield import AIR_HU, as_hounsfield
from lungtexture.scan.scan import Scan

EDGE_GAIN = 2.5
EDGE_PIXELS = 1
NOISE_HU = 90.0
NOISE_GRAIN_PIXELS = 0.6
OFFSET_HU = 30
COARSE_PIXEL_MM = 1.45
COARSE_CUBE_MM = 3.0
COMPRESSION_RATIO = 40
HRCT_STEP_MM = 10.0


def one_slice_in_10_mm(scan: Scan) -> Scan:
    step = round(HRCT_STEP_MM / scan.spacing[2])
    return Scan(scan.voxels[::step], scan.affine @ np.diag([1, 1, step, 1]), scan.info)


def _slice_by_slice(change: Callable[[np.ndarray, np.random.Generator], np.ndarray]) -> Callable[[Scan], Scan]:
    def changed(scan: Scan) -> Scan:
        rng = np.random.default_rng(0)
        planes = [change(plane.astype(np.float32), rng) for plane in scan.voxels]
        return replace(scan, voxels=as_hounsfield(np.stack(planes)))

    return changed


def _sharpened(hu: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.asarray(hu + EDGE_GAIN * (hu - ndimage.gaussian_filter(hu, EDGE_PIXELS)))


def _noisy(hu: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    grain = ndimage.gaussian_filter(rng.standard_normal(hu.shape, np.float32), NOISE_GRAIN_PIXELS)
    return np.asarray(hu + NOISE_HU / grain.std() * grain)


def _compressed(hu: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    stream = io.BytesIO()
    picture = Image.fromarray((hu - AIR_HU).astype(np.uint16))
    picture.save(stream, "JPEG2000", irreversible=True, quality_layers=[COMPRESSION_RATIO])
    return np.asarray(Image.open(stream), np.float32) + AIR_HU


def on_pixels_of(scan: Scan, size_mm: float) -> Scan:
    return _resampled(scan, np.array([size_mm, size_mm, scan.spacing[2]]))


def _resampled(scan: Scan, spacing_mm: np.ndarray) -> Scan:
    steps = spacing_mm / scan.spacing
    shape = ((np.array(scan.voxels.shape) - 1) / steps[::-1]).astype(int) + 1
    voxels = ndimage.affine_transform(scan.voxels, steps[::-1], output_shape=tuple(shape), order=1)
    return Scan(voxels, scan.affine @ np.diag([*steps, 1]))


OTHER_SCANNERS: dict[str, Callable[[Scan], Scan]] = {
    "sharp kernel": _slice_by_slice(_sharpened),
    "noise of 90 HU": _slice_by_slice(_noisy),
    "30 HU low": _slice_by_slice(lambda hu, rng: hu - OFFSET_HU),
    "30 HU high": _slice_by_slice(lambda hu, rng: hu + OFFSET_HU),
    "JPEG 2000 at 40:1": _slice_by_slice(_compressed),
    "1.45 mm pixels": lambda scan: on_pixels_of(scan, COARSE_PIXEL_MM),
    "3 mm cubes": lambda scan: _resampled(scan, np.full(3, COARSE_CUBE_MM)),
}
