"""The JSON manifest that lies beside every model file."""

import inspect
import json
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _
from lungtexture.models.migration import from_format_1
from lungtexture.models.tasks import TASKS
from lungtexture.records import check_format_version, from_plain

T = TypeVar("T")

FORMAT_VERSION = 2
REAL = "real"
SIMULATION = "simulation"
PAPER = "paper"
"""In place of a path: the bundled network of the nodule paper."""


@dataclass(frozen=True)
class ModelStamp:
    """What a result keeps of the model that made it."""

    name: str
    version: str
    sha256: str
    assessed: tuple[str, ...]
    simulated_only: tuple[str, ...]
    terms: str


@dataclass(frozen=True)
class TrainingRun:
    """One `lungtexture train`. `started_from` is the checksum of the model that it went on from, if any."""

    command: str
    commit: str
    seed: int
    started_from: str = ""


@dataclass(frozen=True)
class Manifest:
    """`classes` maps each class that the model was trained on to what it was checked on: REAL or SIMULATION.

    `architecture` names the form of the network's input and output, `outputs` its channels in order, and
    `preprocessing` has the fields of that architecture's settings. `reduced_precision` says that its answers hold in
    16-bit arithmetic, and a segmenter's in 8 bits. A model is never scored on its `training_patients`, which include
    its parents' unless `patients_complete` is false. The exception is `outline_only_patients`, whom only a nodule
    model's outliner saw: its texture can be scored on them. `training_runs` made it, the earliest first.
    """

    task: str
    name: str
    version: str
    architecture: str
    outputs: tuple[str, ...]
    classes: dict[str, str]
    preprocessing: dict[str, Any]
    training_data: tuple[str, ...]
    terms: str
    accuracy: dict[str, Any] = field(default_factory=dict)
    reduced_precision: bool = False
    training_patients: tuple[str, ...] = ()
    patients_complete: bool = True
    outline_only_patients: tuple[str, ...] = ()
    training_runs: tuple[TrainingRun, ...] = ()
    sha256: str = ""
    format_version: int = FORMAT_VERSION

    @property
    def knows_its_patients(self) -> bool:
        """Release 0.1.0 listed none for nodule models."""
        return self.patients_complete and bool(self.training_patients)

    @property
    def stamp(self) -> ModelStamp:
        simulated = tuple(key for key, evidence in self.classes.items() if evidence == SIMULATION)
        return ModelStamp(self.name, self.version, self.sha256, tuple(self.classes), simulated, self.terms)

    def settings(self, kind: type[T]) -> T:
        """`preprocessing` as a dataclass, whose own checks raise ValueError. No setting is passed over."""
        known = inspect.signature(kind).parameters
        if unknown := [name for name in self.preprocessing if name not in known]:
            raise self.unknown(_("the preprocessing {name}").format(name=unknown[0]))
        if missing := [name for name in known if self.preprocessing.get(name) is None]:
            raise self.faulty(_("its preprocessing lacks {name}").format(name=missing[0]))
        counts = {name: _whole(value) for name, value in self.preprocessing.items() if known[name].annotation is int}
        try:
            return from_plain(kind, self.preprocessing | counts)
        except (ValueError, TypeError, AttributeError, ArithmeticError) as error:
            raise self.faulty(_("its preprocessing cannot be followed ({error})").format(error=error)) from error

    def check_outputs(self, known_classes: Collection[str], needed: Collection[str] = ()) -> None:
        """A class that this release does not know is refused, since what it marks would be called something else."""
        if unknown := [key for key in self.classes if key not in known_classes]:
            raise self.unknown(_("the class {name}").format(name=unknown[0]))
        if not self.classes:
            raise self.faulty(_("it has no class"))
        for name in (*needed, *self.classes):
            if self.outputs.count(name) != 1:
                raise self.faulty(_("its outputs must name {name} once").format(name=name))

    def check_output_count(self, count: int, unnamed: int = 0) -> None:
        """Of the network's channels, the last `unnamed` ones need not be among the outputs."""
        if count < len(self.outputs):
            raise self.faulty(_("the network has fewer outputs than it says"))
        if count > len(self.outputs) + unnamed:
            raise self.faulty(_("the network has more outputs than it says"))

    def unknown(self, what: str) -> LungTextureError:
        message = _(
            "The model {name} has {what}, which this release does not know. Update LungTextureCAD, or choose "
            "another model."
        )
        return LungTextureError(message.format(name=self.name, what=what))

    def faulty(self, reason: str) -> LungTextureError:
        message = _("The model {name} does not fit its manifest: {reason}. Use the manifest that training wrote.")
        return LungTextureError(message.format(name=self.name, reason=reason))


def bundled_model(task: str) -> Path:
    """The shipped model for a key of TASKS."""
    return Path(__file__).parent / "bundled" / f"{task}.pt"


def model_file(choice: str | Path) -> Path:
    """For a path, or PAPER."""
    return bundled_model("nodules").with_stem("nodule-paper") if str(choice) == PAPER else Path(choice)


def manifest_path(model: Path) -> Path:
    return model.with_suffix(".json")


def read_manifest(model: Path, task: str | None = None) -> Manifest:
    """The manifest of a model file, which must be for `task` if that is given."""
    path = manifest_path(model)
    for needed in (model, path):
        if not needed.is_file():
            message = _("{needed} was not found. A model is a .pt file with its .json manifest beside it.")
            raise LungTextureError(message.format(needed=needed))
    try:
        plain = json.loads(path.read_bytes())
        version = _whole(plain["format_version"])
        check_format_version(version, FORMAT_VERSION, path.name)
        plain["format_version"] = version
        manifest = from_plain(Manifest, from_format_1(plain) if version == 1 else plain)
        _check_types(manifest)
    except OSError as error:
        raise LungTextureError(_("{path} may not be read. Check its access rights.").format(path=path)) from error
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        message = _("{path} is not a model manifest. Use the one that training wrote.")
        raise LungTextureError(message.format(path=path)) from error
    if manifest.task not in TASKS:
        raise manifest.unknown(_("the task {own_task}").format(own_task=manifest.task))
    if task and manifest.task != task:
        message = _("{name} is a model for {own_task}. Choose a model for {task}.")
        raise LungTextureError(message.format(name=model.name, own_task=manifest.task, task=task))
    return manifest


def _whole(number: Any) -> Any:
    """Some programs write every number with decimals."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


def _check_types(manifest: Manifest) -> None:
    texts = manifest.task, manifest.name, manifest.architecture, manifest.terms, manifest.sha256
    listed = *manifest.outputs, *manifest.classes.values(), *manifest.training_data, *manifest.training_patients
    if not all(isinstance(text, str) for text in (*texts, *listed)):
        raise TypeError("a field is not text")
    if not isinstance(manifest.version, str | int | float):
        raise TypeError("it has no version")
    if not all(isinstance(table, dict) for table in (manifest.preprocessing, manifest.accuracy)):
        raise TypeError("a field is null")
    if not isinstance(manifest.reduced_precision, bool) or None in manifest.training_runs:
        raise TypeError("a field has another type")
