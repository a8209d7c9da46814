"""Reading the nodule at a point. The mouse rests before a click, so the reading starts then."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from lungtexture.errors import LungTextureError
from lungtexture.nodules.cube import neighbourhood
from lungtexture.nodules.result import NoduleResult
from LungTextureCADLib.jobs import Deferred, Job, Steps
from LungTextureCADLib.scene.volumes import Ct, Frame
from LungTextureCADLib.worker import services
from LungTextureCADLib.worker.protocol import EngineSettings
from LungTextureCADLib.worker.runner import Runner

REST_MS = 50  # shorter than a mouse button is held down


@dataclass(frozen=True)
class _Question:
    frame: Frame
    point: tuple[float, ...]
    force: bool
    settings: EngineSettings


class PointReader:
    """`hovered` gives the LPS of the point that follows the mouse, if any. Call `onMoved` when that may have moved."""

    def __init__(self, ct: Ct, runner: Runner, hovered: Callable[[], np.ndarray | None]) -> None:
        self._ct = ct
        self._runner = runner
        self._hovered = hovered
        self._ahead: tuple[_Question, Job] | None = None
        self._resting = Deferred(self._readAhead, REST_MS)
        self.onMoved = self._resting.request

    def read(self, point: np.ndarray, force: bool) -> Steps[tuple[Frame, NoduleResult]]:
        """With the frame that the result holds for."""
        while True:
            frame = yield from self._ct.frame()
            result = yield self._jobFor(self._question(frame, point, force))
            if frame.key == self._ct.key():
                return frame, result

    def close(self) -> None:
        self._resting.close()
        self._ahead = None

    def _readAhead(self) -> None:
        point = self._hovered()
        if point is not None and (frame := self._ct.readyFrame):
            question = self._question(frame, point, force=False)
            with suppress(LungTextureError):  # A click there will say why.
                self._ahead = question, self._jobFor(question)

    def _question(self, frame: Frame, point: np.ndarray, force: bool) -> _Question:
        return _Question(frame, tuple(point.tolist()), force, self._runner.settings)

    def _jobFor(self, question: _Question) -> Job:
        """What was read ahead serves once, and only the very same question."""
        if self._ahead:
            asked, job = self._ahead
            self._ahead = None
            if asked == question and not job.error:
                return job
            job.cancel()
        near = neighbourhood(question.frame.scan, question.point)
        return self._runner.submit(services.readNodule(near, question.point, question.force))
