"""Slicer's side of the pipes: starts the worker when it is needed, and turns its replies into jobs."""

import itertools
import logging
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from lungtexture.errors import Cancelled, LungTextureError
from LungTextureCADLib.jobs import Job, Signal
from LungTextureCADLib.worker import launch, protocol
from LungTextureCADLib.worker.orders import HeldScan, Order
from LungTextureCADLib.worker.runner import OnProgress

SCRIPT = Path(__file__).with_name("main.py")
UNSENT_BYTES = 4 * protocol.CHUNK_BYTES
START_WAIT_MS = 30_000
EXIT_WAIT_MS = 3000
POLL_MS = 50
MOST_HELD = 2
"""Scans in the worker: a CT, and the one that it is compared with."""


class WorkerProcess:
    """The `Runner` that works in a process of its own."""

    def __init__(self, script: Path = SCRIPT) -> None:
        self.settings = protocol.EngineSettings()
        self.device = ""
        self.deviceChanged = Signal()
        self._script = script
        self._process: Any = None
        self._lastWords = ""  # on its standard error, since its last answer
        self._numbers = itertools.count()
        self._jobs: dict[int, tuple[Job, OnProgress]] = {}
        self._outbox: deque[Iterator[bytes]] = deque()
        self._inbox: deque[protocol.Reply] = deque()
        self._held: dict[int, Hashable] = {}  # versions by owner, the last used at the end

    @property
    def processId(self) -> int | None:
        return self._process.processId() if self._process else None

    def submit(self, order: Order[Any], onProgress: OnProgress = None) -> Job:
        number = next(self._numbers)
        arguments = tuple(self._hold(given) if isinstance(given, HeldScan) else given for given in order.arguments)
        self._send(protocol.Request(number, replace(order, arguments=arguments), self.settings))
        job = Job(lambda: self._cancel(number))
        self._jobs[number] = job, onProgress
        return job

    def release(self, owner: int) -> None:
        if owner in self._held:
            del self._held[owner]
            self._send(protocol.Hold(owner, None))

    def wait(self, job: Job) -> Any:
        """Block until a job that depends on the worker has finished, and return its result."""
        while not job.done:
            self._receive()
            self._transmit()
            if self._process and not job.done:
                self._process.waitForReadyRead(POLL_MS)
        return job.result()

    def stop(self) -> None:
        """End the worker and cancel its jobs. The next request starts a new one."""
        self._end(Cancelled())

    def _hold(self, ct: HeldScan) -> protocol.ScanOf:
        """Send a scan unless the worker has it, in place of the one that has gone unused for longest."""
        if ct.owner not in self._held and len(self._held) == MOST_HELD:
            self.release(next(iter(self._held)))
        if self._held.pop(ct.owner, None) != ct.version:
            self._send(protocol.Hold(ct.owner, ct.scan))
        self._held[ct.owner] = ct.version
        return protocol.ScanOf(ct.owner)

    def _start(self) -> None:
        process = qt.QProcess()
        process.start(launch.interpreter(), [str(self._script)])
        if not process.waitForStarted(START_WAIT_MS):
            raise launch.notStarted(process.errorString())
        self._lastWords = ""
        self._process = process
        self._decoder = protocol.Decoder()
        for signal, slot in self._connections(process):
            signal.connect(slot)
        if catalogue := launch.catalogue():
            self._send(catalogue)

    def _connections(self, process: Any) -> list[tuple[Any, Callable[..., None]]]:
        return [
            (process.bytesWritten, self._transmit),
            (process.readyReadStandardOutput, self._receive),
            (process.readyReadStandardError, self._log),
            (process.finished, self._onDeath),
        ]

    def _end(self, error: Exception) -> None:
        process = self._process
        jobs = self._jobs
        self._process = None
        self._jobs = {}
        self._held = {}
        self._outbox.clear()
        self._inbox.clear()
        if process:
            for signal, slot in self._connections(process):
                signal.disconnect(slot)
            # Closing its input is what ends the worker: a kill would reach only Slicer's launcher.
            process.closeWriteChannel()
            if not process.waitForFinished(EXIT_WAIT_MS):
                process.kill()
            # This may run inside one of the process's signals, which it has to outlive.
            qt.QTimer.singleShot(0, lambda: process.close())
        for job, _onProgress in jobs.values():
            job.finish(error=error)

    def _onDeath(self, *_status: Any) -> None:
        self._log()
        message = _("The analysis process stopped unexpectedly. The scene is unchanged: try again.")
        if self._lastWords:
            message += "\n\n" + _("Its last output: {line}").format(line=self._lastWords)
        self._end(protocol.WorkerFailed(message))

    def _cancel(self, number: int) -> None:
        if self._jobs.pop(number, None):
            self._send(protocol.Cancel(number))

    def _send(self, message: Any) -> None:
        if not self._process:
            self._start()
        self._outbox.append(protocol.encode(message))
        self._transmit()

    def _transmit(self, *_count: Any) -> None:
        while self._outbox and self._process.bytesToWrite() < UNSENT_BYTES:
            chunk = next(self._outbox[0], None)
            if chunk is None:
                self._outbox.popleft()
            else:
                self._process.write(chunk)

    def _receive(self) -> None:
        if self._process:
            self._inbox.extend(self._decoder.feed(self._process.readAllStandardOutput().data()))
        while self._inbox:
            self._dispatch(self._inbox.popleft())

    def _dispatch(self, reply: protocol.Reply) -> None:
        if reply.device not in ("", self.device):
            self.device = reply.device
            self.deviceChanged.emit()
        if reply.number not in self._jobs:
            return
        job, onProgress = self._jobs[reply.number]
        if reply.kind == protocol.PROGRESS:
            if onProgress:
                onProgress(reply.value)
            return
        del self._jobs[reply.number]
        self._lastWords = ""
        if reply.kind == protocol.FAULT:
            # A CUDA error spoils the whole process.
            message = _("The analysis process failed and was stopped ({reason}). The scene is unchanged: try again.")
            error = LungTextureError(message.format(reason=reply.value))
            self._end(error)
            job.finish(error=error)
        elif isinstance(reply.value, protocol.TorchMissing):
            job.finish(error=launch.torchMissing(str(reply.value)))
        elif reply.kind == protocol.REFUSAL:
            job.finish(error=reply.value)
        else:
            job.finish(reply.value)

    def _log(self) -> None:
        if text := self._process.readAllStandardError().data().decode(errors="replace").strip():
            logging.info("LungTextureCAD worker: %s", text)
            self._lastWords = text.splitlines()[-1]
