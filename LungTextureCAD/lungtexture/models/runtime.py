"""Choosing the device, and loading, running and saving TorchScript models."""

import hashlib
import io
import json
import math
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lungtexture.errors import LungTextureError
from lungtexture.files import write_atomically
from lungtexture.i18n import _, english, later, translated
from lungtexture.models.integers import in_8_bits
from lungtexture.models.manifest import Manifest, manifest_path, read_manifest
from lungtexture.records import to_plain

Examples = Callable[[Manifest], torch.Tensor | None]
"""Gives inputs on which a model's ranges for 8 bits are set, or None for a model that is to keep its floats."""

_DEVICE_FAULT_SIGNS = ("out of memory", "alloc", "cuda", "cudnn", "cublas")
"""In the text of an error that is the machine's and not the model's. TorchScript gives all of them one type."""
_FIRST_FAST_FLOAT16_GPU = (7, 0)
"""The compute capability that brought tensor cores."""
_LAYOUTS = {4: torch.channels_last, 5: torch.channels_last_3d}
_REDUCED_PART = "outliner"
"""Of a network with a part of this name, only that runs in 16 bits. The sums of a texture head would underflow."""
_SLAB_VOXELS = {"cpu": 1_500_000, "cuda": 20_000_000}
"""Not swept. The first are meant to stay in a processor's cache, and the second to be worth a kernel's launch."""
_TRIAL_CHANNELS, _TRIAL_SIDE = 16, 8
_TRIAL_TOLERANCE = 0.02
"""Of the largest value. The rounding of 16 bits stays under half of it."""


class NotANumberError(LungTextureError):
    """A network gave NaN, or overflowed in 16 bits."""


@dataclass(frozen=True)
class Device:
    """`kind` is torch's "cpu" or "cuda", `name` is for the user, and `note` says why a better one is not in use.

    `exact` keeps every model in 32 bits.
    """

    kind: str
    name: str
    note: str = ""
    exact: bool = False

    def in_32_bits(self) -> "Device":
        return replace(self, note=later._("16-bit arithmetic failed, so working in 32 bits"), exact=True)

    @property
    def text(self) -> str:
        """In the user's language."""
        return f"{self.name} ({translated(self.note)})" if self.note else self.name

    @english()
    def __str__(self) -> str:
        return self.text


def choose_device(preference: str = "auto") -> Device:
    """CUDA where a trial run succeeds, and otherwise the CPU with the reason. A GPU is tried in 16 bits too."""
    if preference not in ("auto", "cpu", "cuda"):
        message = _("'{preference}' is not a device. Choose auto, cpu or cuda.")
        raise LungTextureError(message.format(preference=preference))
    if preference == "cpu":
        return Device("cpu", "CPU")
    problem = _cuda_problem()
    if problem is None:
        gpu = Device("cuda", torch.cuda.get_device_name())
        return gpu.in_32_bits() if _trial_problem(gpu.kind, fast_dtype(gpu)) else gpu
    if preference == "cuda":
        message = _("CUDA cannot be used: {problem}. Choose the device auto or cpu.")
        raise LungTextureError(message.format(problem=translated(problem)))
    return Device("cpu", "CPU", problem)


def _cuda_problem() -> str | None:
    if not torch.cuda.is_available():
        return later._("no CUDA GPU was found") if torch.version.cuda else later._("this PyTorch build has no CUDA")
    problem = _trial_problem("cuda", torch.float32)
    return problem and f"the GPU failed a trial run: {problem}"


def _trial_problem(kind: str, dtype: torch.dtype) -> str | None:
    try:
        pairs = zip(_trial(kind, dtype), _trial("cpu", torch.float32), strict=True)
        right = all((found - true).abs().max() <= _TRIAL_TOLERANCE * true.abs().max() for found, true in pairs)
    except RuntimeError as error:
        return str(error).partition("\n")[0] or type(error).__name__
    return None if right else later._("it gave wrong values")


def _trial(kind: str, dtype: torch.dtype) -> list[torch.Tensor]:
    """The work's kind of arithmetic: convolutions in two and three dimensions, over many channels that lie last."""
    bias = torch.ones(_TRIAL_CHANNELS, dtype=dtype, device=kind)
    random = torch.Generator().manual_seed(0)
    results = []
    for convolve, ndim in ((torch.conv2d, 4), (torch.conv3d, 5)):
        values, weights = (
            torch.randn(count, _TRIAL_CHANNELS, *[side] * (ndim - 2), generator=random)
            .to(kind, dtype)
            .contiguous(memory_format=_LAYOUTS[ndim])
            for count, side in ((2, _TRIAL_SIDE), (_TRIAL_CHANNELS, 3))
        )
        results.append(convolve(values, weights, bias, padding=1).to("cpu", torch.float32))
    return results


def to_tensor(array: np.ndarray, device: str = "cpu") -> torch.Tensor:
    """Like `torch.from_numpy`, which fails on the torch that macOS has."""
    array = np.require(array, requirements=["C", "W"])
    dtype = getattr(torch, array.dtype.name)
    if not array.size:
        return torch.empty(array.shape, dtype=dtype, device=device)
    return torch.frombuffer(array, dtype=dtype).reshape(array.shape).to(device)


def to_array(tensor: torch.Tensor) -> np.ndarray:
    """Like `Tensor.numpy`, which fails on the torch that macOS has."""
    array = np.empty(tuple(tensor.shape), str(tensor.dtype).removeprefix("torch."))
    to_tensor(array).copy_(tensor.detach())
    return array


def slabs(shape: Sequence[int], device: str) -> list[slice]:
    """A volume's slices in runs of a size that suits the device."""
    depth = max(_SLAB_VOXELS[device] // math.prod(shape[1:]), 1)
    return [slice(first, first + depth) for first in range(0, shape[0], depth)]


class Model:
    """A loaded network. Float inputs are moved to its device and precision, and outputs stay there."""

    def __init__(self, network: Any, manifest: Manifest, device: Device, dtype: torch.dtype) -> None:
        self._network = network
        self.manifest = manifest
        self.device = device
        self.dtype = dtype

    def __call__(self, *inputs: torch.Tensor) -> Any:
        # The optimising executor recompiles for each new shape, which costs more than it saves.
        with torch.inference_mode(), torch.jit.optimized_execution(False):
            try:
                outputs = self._network(*(tensor.to(self.device.kind, self.dtype) for tensor in inputs))
            except RuntimeError as error:
                if any(sign in str(error).lower() for sign in _DEVICE_FAULT_SIGNS):
                    raise
                reason = str(error).strip().rpartition("\n")[2]
                message = _("the network refuses the input that it describes ({reason})")
                raise self.manifest.faulty(message.format(reason=reason)) from error
            for output in outputs if isinstance(outputs, tuple | list) else [outputs]:
                if isinstance(output, torch.Tensor) and not self._holds_numbers(output):
                    message = _("The model {name} gives NaN instead of numbers. Choose another model.")
                    raise NotANumberError(message.format(name=self.manifest.name))
        return outputs

    def _holds_numbers(self, output: torch.Tensor) -> bool:
        """NaN compares as false, and so would read as no lung and no nodule. A sum finds it in one pass."""
        if output.sum(dtype=torch.float32).isfinite():
            return True
        return bool(output.isfinite().all() if self.dtype != torch.float32 else not output.isnan().any())


def class_logits(manifest: Manifest, logits: Any, keys: Sequence[str]) -> torch.Tensor:
    """A classifier's (n, outputs) logits in the order of `keys`. A class that it was not trained on cannot win."""
    if not isinstance(logits, torch.Tensor) or logits.ndim != 2:
        raise manifest.faulty(_("the network does not give a row of classes for each input"))
    manifest.check_output_count(logits.shape[1])
    ordered = torch.full((len(logits), len(keys)), -torch.inf, device=logits.device)
    for column, key in enumerate(keys):
        if key in manifest.classes:
            ordered[:, column] = logits[:, manifest.outputs.index(key)]
    return ordered


def load_network(path: Path, task: str) -> tuple[Any, Manifest]:
    """The checked TorchScript module as stored, on the CPU. This is the one place that reads a model file."""
    manifest = read_manifest(path, task)
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != manifest.sha256:
        message = _("{name} does not match the checksum in its manifest: it is damaged or was replaced. Copy it again.")
        raise LungTextureError(message.format(name=path.name))
    try:
        with _torchscript_allowed():
            return torch.jit.load(io.BytesIO(content), map_location="cpu").eval(), manifest
    except RuntimeError as error:
        message = _("PyTorch {version} cannot load {name}. Update PyTorch, or choose another model.")
        raise LungTextureError(message.format(version=torch.__version__, name=path.name)) from error


def load_model(path: Path, task: str, device: Device, examples: Examples | None = None) -> Model:
    """A model ready to run: frozen, channels last, and in 8 or 16 bits where the manifest and the hardware allow."""
    network, manifest = load_network(path, task)
    if examples and manifest.reduced_precision and device.kind == "cpu" and not device.exact:
        inputs = examples(manifest)
        if inputs is not None and (integers := in_8_bits(network, inputs)) is not None:
            return Model(integers, manifest, device, torch.float32)
    dtype = fast_dtype(device) if manifest.reduced_precision else torch.float32
    network = network.to(device.kind)
    getattr(network, _REDUCED_PART, network).to(dtype)
    for parameter in network.parameters():
        if parameter.ndim in _LAYOUTS:
            parameter.data = parameter.data.contiguous(memory_format=_LAYOUTS[parameter.ndim])
    with _torchscript_allowed():
        return Model(torch.jit.freeze(network), manifest, device, dtype)


def save_model(network: torch.nn.Module, example: tuple[torch.Tensor, ...], manifest: Manifest, path: Path) -> None:
    """Trace a CPU network on example inputs, and write it with its manifest, whose checksum is filled in here."""
    content = io.BytesIO()
    with _torchscript_allowed():
        traced = torch.jit.trace(network.eval(), example, check_trace=False)
        torch.jit.save(traced, content)
    stored = _without_debug_records(content)
    with write_atomically(path) as temporary:
        temporary.write_bytes(stored)
        save_manifest(replace(manifest, sha256=hashlib.sha256(stored).hexdigest()), path)


def save_manifest(manifest: Manifest, model: Path) -> None:
    with write_atomically(manifest_path(model)) as temporary:
        temporary.write_text(json.dumps(to_plain(manifest), indent=2) + "\n", encoding="utf-8")


def _without_debug_records(archive: io.BytesIO) -> bytes:
    """Tracing records the paths and source lines of the training machine, which do not belong in a shared model."""
    cleaned = io.BytesIO()
    with zipfile.ZipFile(archive) as source, zipfile.ZipFile(cleaned, "w") as target:
        for name in source.namelist():
            if not name.endswith(".debug_pkl"):
                target.writestr(zipfile.ZipInfo(name), source.read(name))
    return cleaned.getvalue()


def fast_dtype(device: Device) -> torch.dtype:
    """The 16-bit type that the hardware computes natively, or float32."""
    if device.exact:
        return torch.float32
    if device.kind == "cuda":
        return torch.float16 if torch.cuda.get_device_capability() >= _FIRST_FAST_FLOAT16_GPU else torch.float32
    # Without these instructions bfloat16 is emulated, and slower than float32. Older torch cannot tell.
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return torch.bfloat16 if native else torch.float32


@contextmanager
def _torchscript_allowed() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*torch.jit.*")
        yield
