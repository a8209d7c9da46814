"""From users' files to the compact cases that fitting takes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lungtexture.scan.crops import crop
from lungtexture.scan.scan import Scan
from lungtexture.training.nodules.cases import BACKGROUND, CACHE_PIXELS, NoduleCase, compact, window
from lungtexture.training.nodules.sites import CLEAR, HILUM, VESSEL, WALL, chest_sites, pick
from lungtexture.training.nodules.sources import Inputs, read_cases

_ANYWHERE = "anywhere"
_ANYWHERE_ABOVE_HU = -900
_BLOCKS_BY_ZOOM = {
    1: {HILUM: 4, VESSEL: 4, CLEAR: 2, WALL: 2, _ANYWHERE: 3},
    2: {HILUM: 4, CLEAR: 1, WALL: 3, _ANYWHERE: 1},
}
_BLOCK_DEPTH_MM = 56
_SKIP_SLICES_BELOW_MM = 2
_MOST_BACKGROUNDS = 60


def prepare(inputs: Inputs) -> list[NoduleCase]:
    """Nodules cropped, and whole scans, up to sixty of them, cut down to blocks of each kind of place."""
    rng = np.random.default_rng(0)
    cases = []
    backgrounds = 0
    for case in read_cases(inputs):
        if case.kind != BACKGROUND:
            cases.append(compact(case))
        elif backgrounds < _MOST_BACKGROUNDS:
            backgrounds += 1
            cases.extend(blocks(case, rng))
    return cases


def blocks(case: NoduleCase, rng: np.random.Generator, zooms: tuple[int, ...] = (1, 2)) -> Iterator[NoduleCase]:
    """Compact pieces of a whole scan. At zoom 2 they show the body at half size, as the cube for a mass does."""
    sites = chest_sites(case.scan, case.outline) | {_ANYWHERE: case.scan.voxels > _ANYWHERE_ABOVE_HU}
    for zoom in zooms:
        slice_mm = case.scan.spacing[2]
        size = (round(zoom * _BLOCK_DEPTH_MM / slice_mm), zoom * CACHE_PIXELS, zoom * CACHE_PIXELS)
        slice_step = zoom if slice_mm < _SKIP_SLICES_BELOW_MM else 1
        every = np.s_[::slice_step, ::zoom, ::zoom]
        spacing = case.scan.spacing * (zoom, zoom, slice_step) / zoom
        for kind, count in _BLOCKS_BY_ZOOM[zoom].items():
            for middle in pick(sites[kind], count, rng):
                box = window(list(middle), size, case.outline.shape)
                block = Scan(crop(case.scan, box).voxels[every], np.diag([*spacing, 1]))
                yield compact(replace(case, scan=block, outline=case.outline[box][every]))
