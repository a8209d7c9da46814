"""A training case, and the compact cache of them from which a model is fitted."""

import json
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from lungtexture.files import write_atomically
from lungtexture.nodules.cube import HU_WINDOW
from lungtexture.nodules.noise import ordinary_sigma_mm, smoothed
from lungtexture.nodules.sections import extent_of
from lungtexture.records import check_format_version
from lungtexture.scan.crops import bounding_box
from lungtexture.scan.scan import Scan

# A NODULE counts once in every figure. A CUBE or SERIES case shows one of those again, with the slices above and below
# it. A BACKGROUND has no nodule to learn, and its outline covers what must not be taken for clear lung.
NODULE, CUBE, SERIES, BACKGROUND = "nodule", "cube", "series", "background"
CACHE_PIXELS = 88
CACHE_VERSION = 1
CLASS_LIMITS = (2.5, 3.5)
"""Of the readers' mean texture score, on LIDC-IDRI's scale from 1 (non-solid) to 5 (solid)."""
SPICULATED_FROM = 3
"""Of the readers' mean spiculation score, from 1 (none) to 5 (marked)."""
SURE_READERS = 3
"""A nodule that so many of four readers outlined is sure, as in LUNA16."""
_HU_STEP = 10
_WIDEST_NODULE_PIXELS = 0.8 * CACHE_PIXELS
_CONTEXT_MM, _LEAST_CONTEXT_MM = 26, 10
"""Along the body: from the middle of a nodule, and from the ends of a large one."""
_WHOLE_MM = 8


@dataclass(frozen=True, eq=False)
class NoduleCase:
    """`scan` is axial, and `outline` on its grid is what at least half of the readers drew. Scores are 1 to 5."""

    id: str
    patient: str
    fold: int
    kind: str
    scan: Scan
    outline: np.ndarray
    scores: tuple[int, ...] = ()
    calcified: bool = False
    credit: str = ""
    spiculation: float = 0.0  # the readers' mean score from 1 (none) to 5 (marked), or 0 where they gave none

    @property
    def score(self) -> float:
        return float(np.mean(self.scores))

    @property
    def whole(self) -> bool:
        """Whether there are slices above and below the nodule."""
        if self.kind == BACKGROUND:
            return True
        slices = bounding_box(self.outline)[0]
        return bool(min(slices.start, len(self.outline) - slices.stop) * self.scan.spacing[2] >= _WHOLE_MM)


def texture_class(score: np.ndarray | float) -> np.ndarray:
    """The index in TEXTURES of mean scores."""
    return np.asarray(np.greater_equal(score, CLASS_LIMITS[0]).astype(int) + np.greater(score, CLASS_LIMITS[1]))


def consensus(readers: list[np.ndarray]) -> np.ndarray:
    """What at least half of the readers drew or, if they agree on nothing, what any of them drew."""
    votes = np.sum(readers, axis=0)
    return np.asarray(2 * votes >= len(readers) if 2 * votes.max() >= len(readers) else votes > 0)


def compact(case: NoduleCase) -> NoduleCase:
    """The case as it is cached: smoothed as for a click, at most CACHE_PIXELS wide, windowed, and without its place."""
    about = case.outline if case.kind != BACKGROUND else np.ones_like(case.outline)
    voxels = smoothed(case.scan, ordinary_sigma_mm(case.scan, extent_of(Scan(about, case.scan.affine))[0])).voxels
    outline = case.outline
    spacing = case.scan.spacing
    if case.kind != BACKGROUND:
        extent = max(side.stop - side.start for side in bounding_box(outline)[1:])
        if extent > _WIDEST_NODULE_PIXELS:
            zoom = (1, *[_WIDEST_NODULE_PIXELS / extent] * 2)
            voxels = ndimage.zoom(voxels, zoom, order=1)
            outline = ndimage.zoom(outline.astype(np.float32), zoom, order=1) >= 0.5
            spacing = spacing / zoom[::-1]
        slices, *sides = bounding_box(outline)
        depth = max(
            2 * round(_CONTEXT_MM / spacing[2]), slices.stop - slices.start + 2 * round(_LEAST_CONTEXT_MM / spacing[2])
        )
        middle = [(side.start + side.stop) // 2 for side in (slices, *sides)]
        box = window(middle, (depth, CACHE_PIXELS, CACHE_PIXELS), voxels.shape)
        voxels = voxels[box]
        outline = outline[box]
    voxels = (np.rint(voxels.clip(*HU_WINDOW) / _HU_STEP) * _HU_STEP).astype(np.int16)
    return replace(case, scan=Scan(voxels, np.diag([*spacing, 1])), outline=outline.copy())


def window(middle: list[int], size: tuple[int, ...], shape: tuple[int, ...]) -> tuple[slice, ...]:
    """A box of this size around an index, moved or cut to fit an array."""
    starts = (max(min(at - count // 2, limit - count), 0) for at, count, limit in zip(middle, size, shape, strict=True))
    return tuple(slice(start, start + count) for start, count in zip(starts, size, strict=True))


def save_cache(cases: list[NoduleCase], path: Path) -> None:
    """Write compact cases."""
    names = ("id", "patient", "fold", "kind", "scores", "calcified", "credit", "spiculation")
    records = [
        {name: getattr(case, name) for name in names}
        | {"shape": case.outline.shape, "spacing": case.scan.spacing.tolist()}
        for case in cases
    ]
    steps = np.concatenate([(case.scan.voxels // _HU_STEP).astype(np.int8).ravel() for case in cases])
    with write_atomically(path) as temporary, zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as cache:
        cache.writestr("cases.json", json.dumps({"format_version": CACHE_VERSION, "cases": records}))
        # Differences between neighbours compress far better than the values.
        cache.writestr("differences", np.diff(steps, prepend=np.int8(0)).tobytes(), compresslevel=4)
        cache.writestr("outlines", np.packbits(np.concatenate([case.outline.ravel() for case in cases])).tobytes())


def load_cache(path: Path) -> list[NoduleCase]:
    with zipfile.ZipFile(path) as cache:
        header = json.loads(cache.read("cases.json"))
        check_format_version(header["format_version"], CACHE_VERSION, path.name)
        steps = np.frombuffer(cache.read("differences"), np.int8).cumsum(dtype=np.int8)
        outlines = np.unpackbits(np.frombuffer(cache.read("outlines"), np.uint8)).view(bool)
    cases = []
    stop = 0
    for record in header["cases"]:
        shape = record.pop("shape")
        affine = np.diag([*record.pop("spacing"), 1])
        start = stop
        stop = stop + int(np.prod(shape))
        scan = Scan(steps[start:stop].reshape(shape).astype(np.int16) * _HU_STEP, affine)
        record["scores"] = tuple(record["scores"])
        cases.append(NoduleCase(**record, scan=scan, outline=outlines[start:stop].reshape(shape)))
    return cases
