"""Which files may be replaced or deleted: those that an earlier run wrote, and nobody has changed since.

A result folder's summary.json is the record of its files. A DICOM object elsewhere carries a seal, since a viewer that
imports its folder complains of any other file there. For all else, a hidden ledger in the folder is the record.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from lungtexture.case_table import is_saved_reading
from lungtexture.errors import LungTextureError, WorkInTheWayError
from lungtexture.export.summary_file import is_as_written, listed_files, read_summary
from lungtexture.files import checksum_of
from lungtexture.i18n import _

LEDGER = ".lungtexture-written"

_NAME_DIGITS = 16
_HEAD_BYTES = 2**14
_SEAL = b"LungTextureCAD SHA-256 "
_PREAMBLE_BYTES = 128
"""DICOM leaves them to the application."""
_EMPTY_PREAMBLE = bytes(_PREAMBLE_BYTES) + b"DICM"
_SIGNATURES = {
    ".csv": (b"input,series,output,status,error,", b"input,what,reason\r\n", b",advice,rule,error\r\n"),
    ".html": (b"<title>Chest CT report</title>",),
    ".dcm": (b"LungTextureCAD",),
}
"""Near the start of the files that release 0.1.0 wrote, which kept no ledger."""


class Ledger:
    """The checksums of all that was written under each name. It only grows, so runs can share a folder.

    Names are stored as digests, since a report is often named after its patient.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / LEDGER
        self._entries: dict[str, set[str]] = defaultdict(set)
        with suppress(OSError):
            for line in self._path.read_text(encoding="ascii", errors="replace").splitlines():
                key, _space, checksum = line.partition(" ")
                self._entries[key].add(checksum)

    def checksums(self, name: str) -> set[str]:
        return self._entries[_key(name)]

    def add(self, checksums: Mapping[str, str]) -> None:
        new = [f"{_key(name)} {one}\n" for name, one in checksums.items() if one not in self.checksums(name)]
        # Another user's ledger must not stop the export. Without its entry, the file is only the better protected.
        with suppress(PermissionError), self._path.open("a", encoding="ascii") as file:
            file.write("".join(new))


def record(paths: Collection[Path], folder: Path) -> None:
    """Mark new files, which are about to move into a folder, as an export's own."""
    objects = [path for path in paths if _head(path).startswith(_EMPTY_PREAMBLE)]
    for path in objects:
        seal = _seal_for(path)
        with path.open("r+b") as file:
            file.write(seal)
    if others := {path.name: checksum_of(path) for path in paths if path not in objects}:
        Ledger(folder).add(others)


def has_export(folder: Path) -> bool:
    """Whether anything was exported into a result folder besides its result."""
    return (folder / LEDGER).is_file() or any(map(_is_sealed, folder.glob("*.dcm")))


def files_to_keep(folder: Path, names: Iterable[str], set_aside: Collection[str] = ()) -> dict[Path, Path]:
    """Refuse to give these names to new files, or to delete them, if somebody's work would be lost.

    Returns the files that must first get another name, with that name: the changed ones among `set_aside`, and those
    of release 0.1.0 of which nothing tells whether they were changed.
    """
    present = [path for name in dict.fromkeys(names) if (path := folder / name).is_file() and path.stat().st_size]
    if not present:
        return {}
    ledger = Ledger(folder)
    summary = None
    with suppress(LungTextureError):  # The files of a later release are not this one's to replace.
        summary = read_summary(folder)
    listed = listed_files(folder, summary)
    kept = {}
    in_the_way = []
    for path in present:
        recorded = ledger.checksums(path.name)
        if summary and path in listed and is_as_written(path, summary):
            continue
        if recorded and checksum_of(path) in recorded:
            continue
        sealed = _is_sealed(path)
        if sealed and _head(path).startswith(_seal_for(path)):
            continue
        unknown = not (recorded or sealed or path in listed)
        if path.name in set_aside or (unknown and _looks_like_ours(path)):
            kept[path] = _free_name(path)
        else:
            in_the_way.append(path.name)
    if in_the_way:
        raise work_in_the_way(folder, in_the_way)
    return kept


def work_in_the_way(folder: Path, names: Iterable[str]) -> WorkInTheWayError:
    message = _(
        "Nothing was written, since work would be lost. In {folder}, these were changed after an earlier run or do "
        "not come from one: {names}. Choose another place for the results, or rename or remove these."
    )
    return WorkInTheWayError(message.format(folder=folder, names=", ".join(names)))


def _seal_for(path: Path) -> bytes:
    checksum = checksum_of(path, start=_PREAMBLE_BYTES)
    return (_SEAL + checksum.encode()).ljust(_PREAMBLE_BYTES, b"\0")


def _is_sealed(path: Path) -> bool:
    return path.is_file() and _head(path).startswith(_SEAL)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _looks_like_ours(path: Path) -> bool:
    head = _head(path)
    return is_saved_reading(path.name) or any(signature in head for signature in _SIGNATURES.get(path.suffix, ()))


def _free_name(path: Path) -> Path:
    names = (path.with_name(f"kept-{number}-{path.name}") for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


def _key(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:_NAME_DIGITS]
