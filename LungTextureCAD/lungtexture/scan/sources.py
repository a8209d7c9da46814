"""Finding the scans in a file, a folder tree or a list of DICOM files, without reading their voxels."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _, later, translated
from lungtexture.scan.dicom_headers import PREAMBLE_BYTES, SLICES, Frame, Header, Identity, read_header
from lungtexture.scan.dicom_series import split_series
from lungtexture.scan.dicom_stack import slice_normal
from lungtexture.scan.names import readable
from lungtexture.scan.volume_headers import is_volume_file

Input = str | Path | Sequence[str | Path]
UNREADABLE = later._("a folder that may not be read")

_LABEL_MAPS = ("patterns", "honeycombing", "lungs", "lobes", "new_disease", "nodules", "readers", "seg")
_LABEL_MAP_ENDINGS = tuple(f".{name}.nrrd" for name in _LABEL_MAPS)
_ARCHIVE_ENDINGS = (".zip", ".7z", ".tar", ".tgz", ".tar.gz", ".tar.xz")
_PLANES = (later._("sagittal"), later._("coronal"), later._("axial"))


@dataclass(frozen=True)
class Source:
    """One scan: a volume file, or a stack of DICOM frames. `number` tells it from the others of its input.

    `damaged` are files that may belong to the stack, and cannot be read. `acquisition` is named where the stack's
    series holds others.
    """

    path: Path
    identity: Identity | None = None
    frames: tuple[Frame, ...] = ()
    damaged: tuple[Path, ...] = ()
    number: int = 1
    acquisition: str = ""

    @property
    def is_dicom(self) -> bool:
        return self.identity is not None

    @property
    def files(self) -> list[Path]:
        return sorted({*(frame.path for frame in self.frames), *self.damaged} or {self.path})

    @property
    def plane(self) -> str | None:
        return _PLANES[int(np.abs(slice_normal(self.frames[0])).argmax())] if self.frames else None

    @property
    def label(self) -> str:
        if self.identity is None or not self.frames:
            return readable(self.path.name)
        slices = _("{count} {plane} slices")
        if self.frames[0].thickness:
            slices = _("{count} {plane} slices of {thickness:g} mm")
        plane = translated(self.plane or "")
        facts = [slices.format(count=len(self.frames), plane=plane, thickness=self.frames[0].thickness)]
        if self.identity.kernel:
            facts.append(_("kernel {kernel}").format(kernel=self.identity.kernel))
        if self.acquisition:
            facts.append(_("acquisition {number}").format(number=self.acquisition))
        return f"{_series_name(self.identity)}: {', '.join(facts)}"


@dataclass(frozen=True)
class Skipped:
    input: str
    what: str
    reason: str


@dataclass
class Survey:
    sources: list[Source] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def find_sources(given: Input, on_file: Callable[[], None] = lambda: None) -> Survey:
    """The scans in the input, and what else it holds. `on_file` is called before each file is opened."""
    named = list(dict.fromkeys(map(Path, [given] if isinstance(given, str | Path) else given)))
    survey = Survey()
    headers = []
    for path in _files(named, survey.skipped):
        on_file()
        name = path.name.lower()
        if f".{name}".endswith(_LABEL_MAP_ENDINGS) and path not in named:
            survey.skipped.append(Skipped(str(path), path.name, later._("a label map")))
        elif is_volume_file(path):
            survey.sources.append(Source(path))
        elif name.endswith(_ARCHIVE_ENDINGS):
            survey.skipped.append(Skipped(str(path), path.name, later._("an archive that has to be unpacked")))
        else:
            headers.append(header_of(path))
    _add_series(survey, [header for header in headers if header])
    survey.sources = [replace(source, number=number) for number, source in enumerate(survey.sources, start=1)]
    return survey


def stacks_among(headers: Sequence[Header]) -> list[Source]:
    """The scans in DICOM files whose headers have been read."""
    survey = Survey()
    _add_series(survey, headers)
    return survey.sources


def _files(named: Iterable[Path], skipped: list[Skipped]) -> Iterator[Path]:
    def note(error: OSError) -> None:
        skipped.append(Skipped(str(error.filename), str(error.strerror), UNREADABLE))

    for path in named:
        if not os.path.exists(path):
            raise LungTextureError(_("{path} was not found. Check the path.").format(path=path))
        if not path.is_dir():
            yield path
            continue
        seen = set()
        for folder, below, names in os.walk(path, onerror=note, followlinks=True):
            seen.add(os.path.realpath(folder))
            below[:] = sorted(n for n in below if n[0] != "." and os.path.realpath(Path(folder, n)) not in seen)
            yield from (
                Path(folder, name) for name in sorted(names) if name[0] != "." and os.path.isfile(Path(folder, name))
            )


def header_of(path: Path) -> Header | None:
    """A file that cannot be opened may be a slice, and so may one that broke off within its preamble."""
    try:
        stub = path.suffix.lower() == ".dcm" and path.stat().st_size < PREAMBLE_BYTES
        return Header(path, Identity(SLICES)) if stub else read_header(path)
    except OSError:
        return Header(path, Identity(SLICES))


def _add_series(survey: Survey, headers: Sequence[Header]) -> None:
    broken = [header for header in headers if header.identity.kind == SLICES and not header.frames]
    stacks: list[Source] = []
    for identity, members in _series([header for header in headers if header.frames or header.identity.kind != SLICES]):
        folder = _common_path([header.path for header in members])
        if identity.kind != SLICES:
            survey.skipped.append(Skipped(str(folder), _series_name(identity), identity.kind))
            continue
        parts = split_series([frame for header in members for frame in header.frames])
        several = len({frames[0].acquisition for frames in parts if len(frames) > 1}) > 1
        for frames in parts:
            path = _common_path([frame.path for frame in frames])
            acquisition = frames[0].acquisition.strip("/") if several else ""
            stacks.append(Source(path, identity, tuple(frames), acquisition=acquisition))
    for stack in stacks:
        if len(stack.frames) == 1 and any(len(other.frames) > 2 and _same_series(other, stack) for other in stacks):
            survey.skipped.append(Skipped(str(stack.path), stack.label, later._("a reference image within a series")))
        else:
            survey.sources.append(replace(stack, damaged=_damage_in(stack, broken)))
    claimed = {path for source in survey.sources for path in source.damaged}
    strays = {header.path.parent: header for header in broken if header.path not in claimed}
    survey.sources += [Source(folder, header.identity, damaged=(header.path,)) for folder, header in strays.items()]


def _series(headers: Sequence[Header]) -> list[tuple[Identity, list[Header]]]:
    """Group files by what they say. Where anonymisers blank UIDs, or make a new one for each file, folders help."""
    uses: dict[tuple[str, str], int] = defaultdict(int)
    for header in headers:
        for key in ("study", "series_uid"):
            uses[key, getattr(header.identity, key)] += len(header.frames) or 2
    groups: dict[tuple[Identity, Path | None], list[Header]] = defaultdict(list)
    for header in headers:
        identity = header.identity
        if len(headers) > 1:
            identity = replace(
                identity,
                study=identity.study if uses["study", identity.study] > 1 else "",
                series_uid=identity.series_uid if uses["series_uid", identity.series_uid] > 1 else "",
            )
        groups[identity, None if identity.series_uid else header.path.parent].append(header)
    return [(identity, members) for (identity, _folder), members in groups.items()]


def _same_series(one: Source, other: Source) -> bool:
    if one.identity is None or other.identity is None:
        return False
    same = (one.identity.series_number, one.identity.patient) == (other.identity.series_number, other.identity.patient)
    return same and one.frames[0].path.parent == other.frames[0].path.parent


def _damage_in(stack: Source, broken: Sequence[Header]) -> tuple[Path, ...]:
    """A damaged file belongs to the series that it names, or, if it was cut before that, to any in its folder."""
    folders = {frame.path.parent for frame in stack.frames}
    uid = stack.identity.series_uid if stack.identity else ""
    return tuple(
        header.path
        for header in broken
        if header.path.parent in folders and (not uid or uid.startswith(header.identity.series_uid))
    )


def _common_path(files: Sequence[Path]) -> Path:
    folders = {file.parent for file in files}
    if len(folders) > 1:
        return Path(os.path.commonpath([folder.absolute() for folder in folders]))
    return files[0] if len(set(files)) == 1 else files[0].parent


def _series_name(identity: Identity) -> str:
    description = f' "{identity.description}"' if identity.description else ""
    name = _("series {number}") if identity.series_number else _("series without a number")
    return name.format(number=identity.series_number) + description
