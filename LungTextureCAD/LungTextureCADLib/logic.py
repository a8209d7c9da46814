"""Everything that the panel can do, as calls for the Python console."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from lungtexture.models.manifest import PAPER, model_file, read_manifest
from LungTextureCADLib.calls.base import OnDone, PathLike
from LungTextureCADLib.calls.exports import ExportCalls
from LungTextureCADLib.calls.followUp import DaysNeeded, FollowUpCalls, WordNeeded
from LungTextureCADLib.calls.guidelines import GuidelineCalls
from LungTextureCADLib.calls.patterns import PatternCalls
from LungTextureCADLib.calls.proposals import ProposalCalls
from LungTextureCADLib.calls.scans import SeveralSeries
from LungTextureCADLib.calls.views import ViewCalls
from LungTextureCADLib.jobs import Steps, Task
from LungTextureCADLib.scene.workspace import Workspace
from LungTextureCADLib.worker import services
from LungTextureCADLib.worker.protocol import WorkerFailed
from LungTextureCADLib.worker.runner import Runner, ask

__all__ = ["DaysNeeded", "Logic", "SeveralSeries", "WordNeeded"]


class Logic(PatternCalls, ProposalCalls, GuidelineCalls, FollowUpCalls, ViewCalls, ExportCalls):
    """`volume` is a CT's node, points are world RAS millimetres, and errors are `LungTextureError`.

    A call that takes `onDone` blocks without it. With it, the call returns a `Job` at once, and `onDone` gets that job
    when it has finished. All logics of one Slicer share one runner, which is a `WorkerProcess` unless one is given.
    """

    def __init__(self, runner: Runner | None = None) -> None:
        if runner:
            Workspace.shared().use(runner)

    @property
    def device(self) -> str:
        """The device that the models run on, and why not a better one. Empty until they have been loaded."""
        return self.runner.device

    def warmUp(self, onDone: OnDone = None) -> Any:
        """Start the worker and load the models, so that the first request is as quick as the next."""
        return self._finish(self.runner.submit(services.warmUp()), onDone)

    def setDevice(self, device: str) -> None:
        """Choose "auto", "cpu" or "cuda" for the requests that follow."""
        self.runner.settings = replace(self.runner.settings, device=device)

    def useModel(self, path: PathLike, onDone: OnDone = None) -> Any:
        """Switch to a model that `lungtexture train` made, for the task that its manifest names.

        "paper" in place of a path is the bundled network of the nodule paper.
        """
        return self._finish(Task(self._useModel(PAPER if path == PAPER else str(Path(path).absolute()))), onDone)

    def useBundledModels(self) -> None:
        """Go back to the shipped model for every task."""
        self.runner.settings = replace(self.runner.settings, models={})

    def close(self) -> None:
        """Stop the worker and free its memory. The next call starts it again."""
        self.workspace.close()

    def _useModel(self, choice: str) -> Steps[None]:
        task = read_manifest(model_file(choice)).task
        before = self.runner.settings.models.get(task)
        self.runner.settings = self.runner.settings.withModel(task, choice)
        try:
            yield from ask(self.runner, services.warmUp())
        except WorkerFailed:
            raise  # That says nothing of the model, which stays the choice for the next request.
        except Exception:
            self.runner.settings = self.runner.settings.withModel(task, before)
            raise
