"""What the logic needs of whatever does its heavy work."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from LungTextureCADLib.jobs import Job, Signal, Steps
from LungTextureCADLib.worker.orders import Order
from LungTextureCADLib.worker.protocol import EngineSettings

R = TypeVar("R")
OnProgress = Callable[[Any], None] | None


class Runner(Protocol):
    """`device` names the device that the models last ran on, and `deviceChanged` says when that changes."""

    settings: EngineSettings
    device: str
    deviceChanged: Signal

    def submit(self, order: Order[Any], onProgress: OnProgress = None) -> Job:
        """Have an order carried out, under the present `settings`."""

    def release(self, owner: int) -> None:
        """Free the scan that is held for an owner, if there is one."""

    def wait(self, job: Job) -> Any:
        """Block until a job that depends on the runner has finished, and return its result."""

    def stop(self) -> None:
        """Cancel all jobs and free all memory. The next order starts afresh."""


def ask(runner: Runner, order: Order[R], onProgress: OnProgress = None) -> Steps[R]:
    """The steps of one order, whose result has the type that its service gives."""
    result: R = yield runner.submit(order, onProgress)
    return result


def between(onProgress: OnProgress, start: float, end: float) -> OnProgress:
    """For a part of the work, whose own fractions go from 0 to 1."""
    if onProgress is None:
        return None
    return lambda fraction: onProgress(start + fraction * (end - start))
