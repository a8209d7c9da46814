"""The one check that a volume is a CT in Hounsfield units, and the clean-up of its padding."""

import math
from collections.abc import Sequence

import numpy as np

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _, later, translated
from lungtexture.scan.scan import Scan, ScanInfo

AIR_HU, DENSEST_HU = -1024, 3071
MAX_VOXELS = 2_000_000_000
MAX_EXTENT_MM = 3000.0
WIDEST_FIELD_MM = 1200.0
"""Across the body: well over any gantry's opening."""
FINEST_SPACING_MM, COARSEST_PIXEL_MM = 0.02, 10.0

_FLATTEST_VOXEL = 0.1
"""Of the volume that square edges would give. A gantry tilts by 30° at most, which gives 0.87."""
_AXIAL_COSINE = 0.7
"""Within about 45° of axial."""
_SCANNER_MATRICES = (256, 512, 768, 1024, 2048)
_SAMPLE_SIZE = 100_000
_SAMPLED_SLICES = 24
_PADDING_BELOW_HU = -1100
_PADDING_SHARE = 0.01
"""Noise never gives one value below air to so many voxels."""
_MOST_LABELS = 24
_LARGEST_BYTE = 255
_LABEL_CHANGES = 0.5
"""In a picture nearly every voxel differs from its neighbour, and in a label map few do."""
_LARGEST_NORMALISED = 30
"""Standard scores stay within this, even for metal."""

# Ranges in which a chest CT has its peaks and valleys, as they are and when shifted by 1024. The shares below ask only
# that a peak is there. Swept by Testing/scan_limits.py on 12 scans and 48 spoilt copies, none refuses a true scan, and
# only a lower _LEAST_IN_RANGE or a wider _BODY_FIELD_MM lets a spoilt one through.
_AIR_AND_LUNG = (-1200, -300)
_ALL_BUT_METAL = (-1400, 2000)
_WATER = (-150, 150)
_RAISED_AIR, _RAISED_VALLEY, _RAISED_TISSUE = (-100, 400), (450, 800), (850, 1200)
_LOWERED_AIR, _LOWERED_TISSUE, _LOWERED_BONE = (-2200, -1400), (-1200, -850), (-800, -450)
_LEAST_AIR = 0.002
_RAISED_PEAK, _LOWERED_PEAK = 0.05, 0.02
_PEAK_OVER_VALLEY = 2
_LEAST_IN_RANGE = 0.75
_BODY_FIELD_MM = 180.0
"""A field of view so wide holds more than lung."""
_CLIPPED_ABOVE_HU = -960
_CLIPPED_SHARE, _CLIPPED_SHARE_OF_CROP = 0.1, 0.3
"""So many voxels at the lowest value, where that is above air, have been cut off there."""
_ABOVE_LUNG_HU = -700
_LEAST_TISSUE = 0.1
_MUSCLE_PERCENTILE, _LEAST_MUSCLE_HU = 90, -20
"""However fat the patient, the densest tenth of the tissue is muscle, blood and bone."""

_USE_ORIGINAL = later._("Use the original DICOM series, or export the CT again in Hounsfield units.")


def checked_scan(voxels: np.ndarray, affine: np.ndarray, info: ScanInfo | None = None, reuse: bool = False) -> Scan:
    """A scan that the engine can trust. The voxels are copied, unless `reuse` allows cleaning them in place."""
    check_volume(voxels, affine)
    in_place = reuse and voxels.dtype == np.int16 and voxels.flags.writeable
    hounsfield = as_hounsfield(voxels, out=voxels if in_place else None)
    clear_zero_frame(hounsfield)
    return Scan(hounsfield, np.array(affine, float), info or ScanInfo())


def check_volume(voxels: np.ndarray, affine: np.ndarray) -> None:
    """Refuse what is not a CT in Hounsfield units. Looks at a sample, so it takes milliseconds at any size."""
    check_shape(voxels.shape[:3], math.prod(voxels.shape[3:]))
    _check_geometry(voxels.shape, np.asarray(affine, float))
    values = _sample(voxels)
    field_mm = float(np.median(np.linalg.norm(np.asarray(affine)[:3, :3], axis=0) * voxels.shape[::-1]))
    problem = _value_problem(values) or _scale_problem(values, field_mm >= _BODY_FIELD_MM)
    if problem:
        raise LungTextureError(problem)


def check_shape(size: Sequence[int], components: int = 1) -> None:
    """Refuse by the header alone, before memory is taken."""
    if components > 1:
        message = _(
            "This image has {components} values a voxel: it is a colour picture or a 4D sequence, not one CT "
            "volume. Use the original CT series, or a single phase of it."
        )
        raise LungTextureError(message.format(components=components))
    if math.prod(size[3:]) > 1:
        message = _("This is a 4D file with {count} volumes. Save one phase as a 3D volume.")
        raise LungTextureError(message.format(count=math.prod(size[3:])))
    if math.prod(size) > MAX_VOXELS:
        message = _(
            "This scan claims {size} voxels, and the limit is {limit:,}. If the file is not damaged, crop it to the "
            "chest."
        )
        raise LungTextureError(message.format(size=" x ".join(map(str, size)), limit=MAX_VOXELS))


def as_hounsfield(voxels: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """int16 from AIR_HU to DENSEST_HU: padding of any value becomes air, and metal saturates."""
    out = np.empty(voxels.shape, np.int16) if out is None else out
    if voxels.dtype == np.int16:
        return np.clip(voxels, AIR_HU, DENSEST_HU, out=out)
    for source, target in zip(voxels, out, strict=True):
        target[...] = np.rint(np.nan_to_num(source.astype(np.float32), nan=AIR_HU).clip(AIR_HU, DENSEST_HU))
    return out


def clear_zero_frame(voxels: np.ndarray) -> None:
    """Programs that square or enlarge an image fill it with 0, which would read as water. Make that air, in place."""
    for axis in range(3):
        planes = np.moveaxis(voxels, axis, 0)
        for inwards in (planes, planes[::-1]):
            depth = next((index for index, plane in enumerate(inwards) if plane.any()), 0)
            # Cleared planes span the other axes, so clearing them waits until those have been measured.
            if depth:
                clear_zero_frame(inwards[depth:])
                inwards[:depth] = AIR_HU
                return


def _check_geometry(shape: tuple[int, ...], affine: np.ndarray) -> None:
    if len(shape) != 3 or 0 in shape:
        raise LungTextureError(_("This volume is empty. Load a chest CT."))
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    extent = spacing * shape[::-1]
    across = np.delete(extent, np.abs(affine[2, :3] / np.maximum(spacing, FINEST_SPACING_MM)).argmax())
    too_large = extent.max() > MAX_EXTENT_MM or across.max() > WIDEST_FIELD_MM
    too_coarse = np.median(spacing) > COARSEST_PIXEL_MM
    if not np.isfinite(affine).all() or spacing.min() < FINEST_SPACING_MM or too_large or too_coarse:
        message = _(
            "Voxels of {spacing} mm do not fit a CT of a person. Correct the spacing, which must be in millimetres."
        )
        raise LungTextureError(message.format(spacing=" x ".join(f"{mm:.4g}" for mm in spacing)))
    if abs(np.linalg.det(affine[:3, :3] / spacing)) < _FLATTEST_VOXEL:
        message = _("The axes of this volume are nearly parallel: its header is damaged. {remedy}")
        raise LungTextureError(message.format(remedy=translated(_USE_ORIGINAL)))
    if np.array_equal(np.abs(affine), np.eye(4)) and any(shape.count(side) > 1 for side in _SCANNER_MATRICES):
        raise LungTextureError(
            _(
                "This volume has a scanner's matrix, but voxels of 1 mm at the origin: it was saved without its "
                "geometry, so sizes and sides would be a guess. Use the DICOM series, or enter the true spacing and "
                "origin."
            )
        )
    if 1 in shape:
        normal = np.cross(*np.delete(affine[:3, :3] / spacing, 2 - shape.index(1), axis=1).T)
        if abs(normal[2]) < _AXIAL_COSINE:
            raise LungTextureError(
                _("This is a scout or another single image that is not axial. Use the axial series.")
            )


def _sample(voxels: np.ndarray) -> np.ndarray:
    """Evenly spread finite values, without the padding."""
    planes = voxels[:: max(len(voxels) // _SAMPLED_SLICES, 1)]
    step = max(int(math.sqrt(planes.size / _SAMPLE_SIZE)), 1)
    values = planes[:, ::step, ::step].astype(np.float32).ravel()
    values = values[np.isfinite(values)]
    levels, counts = np.unique(values[values < _PADDING_BELOW_HU], return_counts=True)
    return values[~np.isin(values, levels[counts > _PADDING_SHARE * values.size])]


def _value_problem(values: np.ndarray) -> str | None:
    if not values.size or values.min() == values.max():
        return _("This volume is blank: every voxel has the same value. Load a chest CT.")

    low = float(values.min())
    high = float(values.max())
    span = _("values run from {low:.4g} to {high:.4g}").format(low=low, high=high)
    has_air = _share(values, _AIR_AND_LUNG) > _LEAST_AIR
    if not has_air and low >= 0 and (values == np.rint(values)).all() and _few_levels(values):
        return _("This is a label map, not a CT. Choose the CT that it was drawn on.")
    if max(-low, high) <= _LARGEST_NORMALISED:
        message = _("This image has been normalised ({span}), so it is not in Hounsfield units. {remedy}")
        return message.format(span=span, remedy=translated(_USE_ORIGINAL))
    if low >= 0 and high <= _LARGEST_BYTE:
        message = _("This is an 8-bit picture ({span}), not a CT in Hounsfield units. {remedy}")
        return message.format(span=span, remedy=translated(_USE_ORIGINAL))
    if not has_air and _looks_raised(values):
        message = _("These values look like Hounsfield units plus 1024: air is near 0, not -1000. {remedy}")
        return message.format(remedy=translated(_USE_ORIGINAL))
    if _looks_lowered(values):
        message = _("These values look like Hounsfield units minus 1024: tissue is near -1000, not 0. {remedy}")
        return message.format(remedy=translated(_USE_ORIGINAL))
    if not has_air:
        message = _(
            "This image shows no air or lung near -1000 HU ({span}): it is MR, PET, or a CT whose values were "
            "windowed or rescaled. Use a chest CT in Hounsfield units."
        )
        return message.format(span=span)
    if _share(values, _ALL_BUT_METAL) < _LEAST_IN_RANGE:
        message = _("This image has been rescaled ({span}), so it is not in Hounsfield units. {remedy}")
        return message.format(span=span, remedy=translated(_USE_ORIGINAL))
    return None


def _scale_problem(values: np.ndarray, shows_body: bool) -> str | None:
    """Hounsfield units have two fixed points, air and water."""
    low = float(values.min())
    at_lowest = np.count_nonzero(values == low) / values.size
    if low > _CLIPPED_ABOVE_HU and at_lowest > (_CLIPPED_SHARE if shows_body else _CLIPPED_SHARE_OF_CROP):
        message = _(
            "This image has been clipped at {low:.0f}, above air and emphysema, so it is not in Hounsfield units. "
            "{remedy}"
        )
        return message.format(low=low, remedy=translated(_USE_ORIGINAL))
    tissue = values[values > _ABOVE_LUNG_HU]
    if shows_body and tissue.size > _LEAST_TISSUE * values.size:
        muscle = float(np.percentile(tissue, _MUSCLE_PERCENTILE))
        if muscle < _LEAST_MUSCLE_HU:
            message = _(
                "This image has been rescaled (its soft tissue reads {muscle:.0f} or less, and not about 40), so it "
                "is not in Hounsfield units. {remedy}"
            )
            return message.format(muscle=muscle, remedy=translated(_USE_ORIGINAL))
    return None


def _few_levels(values: np.ndarray) -> bool:
    """Label maps hold a few values, or, for whole-body atlases, small ones in long runs."""
    changes = np.count_nonzero(np.diff(values[values > 0])) / np.count_nonzero(values)
    in_long_runs = values.max() < _LARGEST_BYTE and changes < _LABEL_CHANGES
    return bool(len(np.unique(values)) <= _MOST_LABELS or in_long_runs)


def _looks_raised(values: np.ndarray) -> bool:
    least_tissue = max(_RAISED_PEAK, _PEAK_OVER_VALLEY * _share(values, _RAISED_VALLEY))
    return _share(values, _RAISED_AIR) > _RAISED_PEAK and _share(values, _RAISED_TISSUE) > least_tissue


def _looks_lowered(values: np.ndarray) -> bool:
    least_air = max(_LOWERED_PEAK, _share(values, _WATER))
    least_tissue = _PEAK_OVER_VALLEY * _share(values, _LOWERED_BONE)
    return _share(values, _LOWERED_AIR) > least_air and _share(values, _LOWERED_TISSUE) > least_tissue


def _share(values: np.ndarray, span: tuple[int, int]) -> float:
    low, high = span
    return float(np.count_nonzero((values >= low) & (values <= high)) / values.size)
