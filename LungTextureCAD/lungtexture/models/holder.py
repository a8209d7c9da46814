"""Loaded models on a device, which gives way to another when it fails."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import torch

from lungtexture.i18n import later
from lungtexture.models.runtime import Device, Examples, Model, NotANumberError, choose_device, fast_dtype, load_model
from lungtexture.models.tasks import Task

T = TypeVar("T")

BATCH_SLICES = {"cpu": 8, "cuda": 32}
BATCH_DIVISOR = 4
"""By which the batch shrinks each time that the GPU is full."""
_OUT_OF_MEMORY_SIGNS = ("out of memory", "ALLOC")
"""TorchScript reports a full GPU as a plain RuntimeError, and cuDNN as a failed allocation."""


class ModelHolder:
    """Loads each file once. `batch` is how many slices the device takes at a time."""

    device: Device
    batch: int

    def __init__(self, preference: str) -> None:
        self._use(choose_device(preference))

    def load(self, path: Path, task: Task, examples: Examples | None = None) -> Model:
        if path not in self._loaded:
            self._loaded[path] = load_model(path, task.key, self.device, examples)
        return self._loaded[path]

    def retrying(self, work: Callable[[], T]) -> T:
        """`work` must ask for its models and its batch anew each time."""
        first = self.device
        while True:
            device = self.device
            try:
                return work()
            except NotANumberError:
                if fast_dtype(device) != torch.float32:
                    self._use(device.in_32_bits())
                elif device.kind == "cuda":
                    self._use(Device("cpu", "CPU", later._("the GPU gave NaN instead of numbers")))
                else:
                    self._use(first)  # The fault is the model's.
                    raise
                continue
            except RuntimeError as error:
                if device.kind != "cuda" or not any(sign in str(error) for sign in _OUT_OF_MEMORY_SIGNS):
                    raise
            self._take_less_memory()

    def _take_less_memory(self) -> None:
        if self.batch > 1:
            self.batch = max(self.batch // BATCH_DIVISOR, 1)
            self.device = replace(self.device, note=later._("short of memory, so working in smaller batches"))
        else:
            self._use(Device("cpu", "CPU", later._("the GPU ran out of memory")))
        torch.cuda.empty_cache()

    def _use(self, device: Device) -> None:
        self.device = device
        self.batch = BATCH_SLICES[device.kind]
        self._loaded: dict[Path, Model] = {}
