"""What all of the logic's calls stand on."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from LungTextureCADLib.jobs import Job, Steps
from LungTextureCADLib.scene import views
from LungTextureCADLib.scene.case import Case
from LungTextureCADLib.scene.reading import SceneReading
from LungTextureCADLib.scene.workspace import Workspace
from LungTextureCADLib.worker.runner import Runner

OnDone = Callable[[Job], None] | None
PathLike = str | Path


class Calls:
    @property
    def workspace(self) -> Workspace:
        return Workspace.shared()

    @property
    def runner(self) -> Runner:
        return self.workspace.runner

    def showCT(self, volume: Any) -> None:
        """Put a CT in the slice views, in a lung window the first time. Refuses a volume that is not a CT."""
        self._reading(volume).ct.check()
        views.show(volume)

    def _reading(self, volume: Any) -> SceneReading:
        return self.workspace.reading(volume)

    def _case(self, volume: Any) -> Case:
        return self.workspace.case(volume)

    def _run(self, volume: Any, steps: Callable[[SceneReading], Steps[Any]], onDone: OnDone) -> Any:
        reading = self._reading(volume)
        return self._finish(reading.start(steps(reading)), onDone)

    def _finish(self, job: Job, onDone: OnDone) -> Any:
        if onDone is None:
            return self.runner.wait(job)
        job.then(onDone)
        return job
