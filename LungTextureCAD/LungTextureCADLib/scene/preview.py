"""The overlay of the slice on screen, shown while the whole CT is analysed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from lungtexture.scan.crops import Box, crop
from lungtexture.scan.scan import Scan
from LungTextureCADLib.blocks import Runs, wholeBox
from LungTextureCADLib.jobs import Job
from LungTextureCADLib.worker import services
from LungTextureCADLib.worker.runner import Runner

PREVIEW_COSINE = 0.99  # a plane that is tilted further is not the one that the axial view shows


@contextmanager
def previewing(runner: Runner, scan: Scan, heightMm: float | None, show: Callable[[Runs], None]) -> Iterator[None]:
    """`show` gets the slice at this height if it is read before the block ends."""
    box = None if heightMm is None else _sliceAt(scan, heightMm)

    def onRead(job: Job) -> None:
        if box and not job.error and job.result() is not None:
            show(Runs.of(job.result(), [side.start for side in box]))

    preview = runner.submit(services.previewSlice(crop(scan, box))) if box else Job()
    preview.then(onRead)
    try:
        yield
    finally:
        preview.cancel()


def _sliceAt(scan: Scan, heightMm: float) -> Box | None:
    """The plane of voxels at this height, if the scan has axial planes."""
    cosines = np.abs(scan.affine[2, :3] / scan.spacing)
    column = int(cosines.argmax())
    middle = scan.to_world((np.array(scan.voxels.shape[::-1]) - 1) / 2)
    index = round(scan.to_index([*middle[:2], heightMm])[column])
    box = list(wholeBox(scan.voxels.shape))
    if cosines[column] < PREVIEW_COSINE or not 0 <= index < box[2 - column].stop:
        return None
    box[2 - column] = slice(index, index + 1)
    return tuple(box)
