"""From maps to slice labels, volumes and densitometry."""

from dataclasses import dataclass, replace

import numpy as np

from lungtexture.anatomy.lobes.result import LobeFindings
from lungtexture.anatomy.quality import ScanQuality
from lungtexture.anatomy.regions import LOBE_BY_KEY, WHOLE
from lungtexture.measurement.counting import LOW_ATTENUATION_HU, LOWEST_HU, Counts, count_lobes, count_voxels
from lungtexture.models.manifest import ModelStamp
from lungtexture.patterns.classes import FIBROSIS, HONEYCOMBING, LISTED, PATTERNS
from lungtexture.patterns.figures import as_sliver, main_labels, slice_tags
from lungtexture.patterns.resolution import assessed_keys
from lungtexture.patterns.result import Densitometry, PatternFigures, RegionVolumes, SliceReading
from lungtexture.scan.acquired import Acquired, acquired_slices
from lungtexture.scan.geometry import slice_heights
from lungtexture.scan.scan import Scan

MM3_PER_ML = 1000
PERC15_SHARE = 0.15
"""By definition: the density under which this share of the lungs lies."""


@dataclass(frozen=True)
class Conditions:
    """What the figures state besides their counts, as in `PatternFigures`. `air_hu` calibrates the density."""

    model: ModelStamp
    device: str
    partial: bool
    pixel_mm: float | None
    air_hu: float | None
    quality: ScanQuality | None = None

    @classmethod
    def of(cls, figures: PatternFigures) -> "Conditions":
        air_hu = figures.densitometry.air_hu
        return cls(figures.model, figures.device, figures.partial, figures.pixel_mm, air_hu, figures.quality)


def measure_maps(
    scan: Scan, overlay: np.ndarray, lungs: np.ndarray, conditions: Conditions, stability: np.ndarray | None = None
) -> PatternFigures:
    """The figures of maps on an axial scan's grid. `stability` is that of each label, for each acquired slice."""
    acquired = acquired_slices(scan)
    counts = count_voxels(scan, acquired, overlay, lungs, conditions.air_hu)
    voxel_ml = scan.voxel_mm3 / MM3_PER_ML
    spacing_mm = abs(float(scan.affine[2, 2]))
    # A pattern that the reader painted is counted even if the model does not assess it.
    painted = {key for key, count in _by_key(counts.by_region[WHOLE.key]).items() if count}
    shown = assessed_keys(conditions.model, conditions.pixel_mm) | painted
    heights = slice_heights(scan, acquired.levels)
    slices = []
    for number in counts.with_lung[::-1]:
        voxels = counts.by_slice[number]
        volumes = _volumes(voxels * voxel_ml, shown)
        row = _slice_reading(float(heights[number]), voxels, volumes, None if stability is None else stability[number])
        if counts.slivers[number]:
            row = as_sliver(row)
        slices.append(replace(row, reach_mm=_reach_mm(acquired, number, spacing_mm)))
    return PatternFigures(
        slices=tuple(slices),
        regions={key: _volumes(voxels * voxel_ml, shown) for key, voxels in counts.by_region.items()},
        densitometry=_densitometry(scan, counts, conditions.air_hu),
        slice_spacing_mm=spacing_mm,
        partial=conditions.partial,
        model=conditions.model,
        device=conditions.device,
        pixel_mm=conditions.pixel_mm,
        quality=conditions.quality,
    )


def with_lobe_figures(
    figures: PatternFigures, scan: Scan, overlay: np.ndarray, lobes: np.ndarray | None, findings: LobeFindings | None
) -> PatternFigures:
    """The figures with those of each lobe that was told, or without any, from maps on an axial scan's grid."""
    regions = {key: volumes for key, volumes in figures.regions.items() if key not in LOBE_BY_KEY}
    if lobes is None or findings is None:
        return replace(figures, regions=regions, lobes=None)
    counts = count_lobes(overlay, lobes)
    shown = {pattern.key for pattern in LISTED if regions[WHOLE.key].share(pattern) is not None}
    for lobe in findings.told:
        regions[lobe.key] = _volumes(counts[lobe.key] * (scan.voxel_mm3 / MM3_PER_ML), shown)
    return replace(figures, regions=regions, lobes=findings)


def _slice_reading(
    s_mm: float, voxels: np.ndarray, volumes: RegionVolumes, stability: np.ndarray | None
) -> SliceReading:
    counts = _by_key(voxels)
    label = int(main_labels(np.array([counts[pattern.key] for pattern in PATTERNS])))
    key = PATTERNS[label].key
    return SliceReading(
        s_mm=s_mm,
        label=key,
        confidence=0.0 if stability is None else float(stability[label]),
        tags=slice_tags(key, volumes.percent),
        percent=volumes.percent,
        lung_ml=volumes.lung_ml,
        model_label=key,
        honeycombing_percent=volumes.honeycombing_percent,
    )


def _reach_mm(acquired: Acquired, number: int, spacing_mm: float) -> tuple[float, float] | None:
    low, high = acquired.bounds[number : number + 2] - 0.5
    below = float(acquired.levels[number] - low)
    above = float(high - acquired.levels[number])
    return None if below == above == 0.5 else (below * spacing_mm, above * spacing_mm)


def _by_key(amounts: np.ndarray) -> dict[str, float]:
    """From amounts by overlay value to amounts by pattern, with honeycombing also counted as fibrosis."""
    by_key = {pattern.key: float(amounts[pattern.value]) for pattern in LISTED}
    by_key[FIBROSIS.key] += by_key[HONEYCOMBING.key]
    return by_key


def _volumes(ml: np.ndarray, shown: set[str]) -> RegionVolumes:
    total = float(ml[1:].sum())
    known = {key: value if key in shown else None for key, value in _by_key(ml).items()}
    percent = {key: 100 * value / total if value else value for key, value in known.items()}
    honeycombing_ml = known.pop(HONEYCOMBING.key)
    honeycombing_percent = percent.pop(HONEYCOMBING.key)
    return RegionVolumes(total, known, percent, honeycombing_ml, honeycombing_percent)


def _densitometry(scan: Scan, counts: Counts, air_hu: float | None) -> Densitometry:
    density = counts.density
    share_up_to = np.cumsum(density.histogram) / max(density.histogram.sum(), 1)
    lung_voxels = int(counts.by_slice.sum())
    return Densitometry(
        mean_hu=density.hu_sum / lung_voxels,
        laa950_percent=100 * float(share_up_to[LOW_ATTENUATION_HU - 1 - LOWEST_HU]),
        perc15_hu=LOWEST_HU + float(np.searchsorted(share_up_to, PERC15_SHARE)),
        kernel=scan.info.kernel,
        thickness_mm=scan.info.thickness_mm,
        laa950_unsmoothed_percent=100 * density.low_voxels / lung_voxels,
        air_hu=air_hu,
    )
