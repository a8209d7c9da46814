"""Work that ends later, without threads: Python threads starve while Slicer's event loop idles."""

from collections.abc import Callable, Generator
from typing import Any, TypeVar

import qt

from lungtexture.errors import Cancelled

T = TypeVar("T")
Steps = Generator["Job", Any, T]
"""A generator that yields each job that it waits for, and is sent that job's result."""


class Signal:
    """A list of callbacks."""

    def __init__(self) -> None:
        self.listeners: list[Callable[..., None]] = []

    def emit(self, *arguments: Any) -> None:
        for listener in list(self.listeners):
            listener(*arguments)


class Job:
    """A result to come."""

    def __init__(self, onCancel: Callable[[], None] | None = None) -> None:
        self.done = False
        self.error: Exception | None = None
        self._value: Any = None
        self._onCancel = onCancel
        self._callbacks: list[Callable[[Job], None]] = []

    def result(self) -> Any:
        """The value of a finished job. Raises what the job raised, which is `Cancelled` after `cancel`."""
        if self.error:
            raise self.error
        return self._value

    def then(self, callback: Callable[["Job"], None]) -> None:
        """Call back with this job once it has finished."""
        if self.done:
            callback(self)
        else:
            self._callbacks.append(callback)

    def finish(self, value: Any = None, error: Exception | None = None) -> None:
        if self.done:
            return
        self.done = True
        self._value = value
        self.error = error
        self._onCancel = None
        while self._callbacks:
            self._callbacks.pop(0)(self)

    def cancel(self) -> None:
        if self._onCancel:
            self._onCancel()
        self.finish(error=Cancelled())


class Task(Job):
    """A job made of steps. Cancelling it raises `Cancelled` in them, where they wait."""

    def __init__(self, steps: Steps[Any]) -> None:
        super().__init__()
        self._steps = steps
        self._awaited = Job()
        self._cancelled = False
        self._resume(self._awaited)

    def cancel(self) -> None:
        self._cancelled = True
        self._awaited.cancel()

    def _resume(self, job: Job) -> None:
        self._awaited = Job()
        try:
            self._awaited = self._steps.throw(job.error) if job.error else self._steps.send(job.result())
        except StopIteration as end:
            self.finish(end.value)
        except Exception as error:
            self.finish(error=error)
        else:
            if self._cancelled:
                self._awaited.cancel()
            self._awaited.then(self._resume)


class Deferred:
    """Calls a function once after a burst of requests, from the event loop."""

    def __init__(self, function: Callable[[], Any], delayMs: int = 0) -> None:
        self._function = function
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.setInterval(delayMs)
        self._timer.connect("timeout()", self._call)
        self._closed = False

    @property
    def pending(self) -> bool:
        return bool(self._timer.active)

    def request(self, *_ignored: Any) -> None:
        if not self._closed:
            self._timer.start()

    def close(self) -> None:
        self._closed = True
        self._timer.stop()
        self._timer.disconnect("timeout()", self._call)

    def _call(self) -> None:
        self._function()


class Updater:
    """Runs steps that bring something up to date, never twice at once. They loop until nothing is left to do."""

    def __init__(self, steps: Callable[[], Steps[None]], delayMs: int, onError: Callable[[Exception], None]) -> None:
        self._steps = steps
        self._onError = onError
        self._task: Task | None = None
        self._deferred = Deferred(lambda: self.run().then(self._report), delayMs)
        self.request = self._deferred.request

    def run(self) -> Job:
        """Start now, or join the run under way. Cancelling the job that is returned lets the run go on."""
        if self._task is None or self._task.done:
            self._task = Task(self._steps())
        joined = Job()
        self._task.then(lambda task: joined.finish(error=task.error))
        return joined

    def close(self) -> None:
        self._deferred.close()
        if self._task:
            self._task.cancel()

    def _report(self, job: Job) -> None:
        if job.error and not isinstance(job.error, Cancelled):
            self._onError(job.error)
