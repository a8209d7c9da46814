"""What Slicer and its worker send each other.

A message is a pickle whose arrays travel beside it, uncopied. Both ends are this program, joined by private pipes.
"""

import pickle
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lungtexture.errors import LungTextureError
from lungtexture.scan.scan import Scan
from LungTextureCADLib.worker.orders import Order

CHUNK_BYTES = 1 << 20
PROGRESS, RESULT, REFUSAL, FAULT = "progress", "result", "refusal", "fault"


class WorkerFailed(LungTextureError):
    """The worker cannot work, whatever it is asked."""


class TorchMissing(WorkerFailed):
    """Its text is the reason, which Slicer's side puts in the user's language."""


@dataclass(frozen=True)
class EngineSettings:
    """The arguments of `Engine`. `models` has the path of each model of one's own, by the key of its task."""

    device: str = "auto"
    models: Mapping[str, str] = field(default_factory=dict)

    def withModel(self, task: str, path: str | None) -> "EngineSettings":
        """None stands for the bundled model."""
        models = {key: other for key, other in self.models.items() if key != task}
        if path:
            models[task] = path
        return replace(self, models=models)


@dataclass(frozen=True)
class Request:
    number: int
    order: Order[Any]
    settings: EngineSettings


@dataclass(frozen=True)
class Hold:
    """Keep this scan for the requests that follow, in place of its owner's last. None frees that."""

    owner: int
    scan: Scan | None


@dataclass(frozen=True)
class ScanOf:
    """Stands in a request for the scan that is held for an owner."""

    owner: int


@dataclass(frozen=True)
class Cancel:
    number: int


@dataclass(frozen=True)
class Reply:
    """A REFUSAL's value is an error that the worker expects. After a FAULT it is not to be trusted any more."""

    number: int
    kind: str
    value: Any
    device: str


def encode(message: Any) -> Iterator[bytes]:
    """The message in chunks: the number of parts, their sizes, and the parts."""
    arrays: list[pickle.PickleBuffer] = []
    parts = [memoryview(pickle.dumps(message, 5, buffer_callback=arrays.append)), *(array.raw() for array in arrays)]
    yield np.array([len(parts), *map(len, parts)], np.uint64).tobytes()
    for part in parts:
        for start in range(0, len(part), CHUNK_BYTES):
            yield bytes(part[start : start + CHUNK_BYTES])


class Decoder:
    """Turns chunks, cut anywhere, back into messages."""

    def __init__(self) -> None:
        self._messages: list[Any] = []
        self._spaces = self._spacesToFill()
        self._space = next(self._spaces)

    def feed(self, chunk: bytes) -> list[Any]:
        """The messages that this chunk completes."""
        data = memoryview(chunk)
        while data:
            count = min(len(data), len(self._space))
            self._space[:count] = data[:count]
            data = data[count:]
            self._space = self._space[count:]
            while not self._space:
                self._space = next(self._spaces)
        messages = self._messages
        self._messages = []
        return messages

    def _spacesToFill(self) -> Generator[memoryview, None, None]:
        while True:
            yield from self._spacesOfMessage()

    def _spacesOfMessage(self) -> Generator[memoryview, None, None]:
        count = np.empty(1, np.uint64)
        yield count.data.cast("B")
        sizes = np.empty(int(count[0]), np.uint64)
        yield sizes.data.cast("B")
        parts = [np.empty(int(size), np.uint8).data for size in sizes]
        yield from parts
        self._messages.append(pickle.loads(parts[0], buffers=parts[1:]))
