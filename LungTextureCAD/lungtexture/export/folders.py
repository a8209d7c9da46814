"""Writing several files so that they all arrive, or none does, and nobody's work is lost."""

import filecmp
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from lungtexture.errors import LungTextureError
from lungtexture.export.ownership import files_to_keep, record
from lungtexture.export.summary_file import SUMMARY
from lungtexture.i18n import _


@contextmanager
def writing_to(place: Path) -> Iterator[None]:
    """Turn a failure to write into a message."""
    try:
        yield
    except OSError as error:
        message = _(
            "Cannot write to {place}: {reason}. Earlier results are unchanged. Free some space, close files that "
            "are open in another program, or choose another folder."
        )
        raise LungTextureError(message.format(place=place, reason=error.strerror or error)) from error


def check_replaceable(folder: Path, names: Iterable[str], set_aside: Collection[str] = ()) -> dict[Path, Path]:
    """Refuse before the work is done what `staged` would refuse after it. Returns what it will rename, and to what."""
    with writing_to(folder):
        return files_to_keep(folder, names, set_aside)


@contextmanager
def staged(
    folder: Path, last: str = "", *, stale: Iterable[str] = (), set_aside: Collection[str] = (), merged: str = ""
) -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder` once all are written.

    Raises `WorkInTheWayError`, with nothing touched, unless all that they replace is as an earlier run wrote it.

    Args:
        folder: is made if need be.
        last: leaves first and arrives last, so that it never stands beside a mixture of old and new.
        stale: are deleted, on the same terms, unless they are written anew.
        set_aside: are kept under another name, and not refused, if they are somebody's work.
        merged: is replaced in any case, since the new file holds all that the old one did.
    """
    with writing_to(folder):
        # Not from tempfile, whose folders on Windows would pass their private access rights on to the results.
        stage = folder / f".partial-{uuid4().hex[:8]}"
        try:
            (stage / "new").mkdir(parents=True)
            yield stage / "new"
            arriving = sorted((stage / "new").iterdir(), key=lambda path: path.name == last)
            names = list(dict.fromkeys([*(path.name for path in reversed(arriving)), *stale]))
            unchanged = {path.name for path in arriving if _same(folder / path.name, path)} - set(set_aside)
            at_risk = [name for name in names if name != merged and name not in unchanged]
            kept = files_to_keep(folder, at_risk, set_aside)
            if last != SUMMARY:  # Which is a record itself.
                record(arriving, folder)
            leaving = [
                (path, kept.get(path, stage / f"old-{name}")) for name in names if (path := folder / name).is_file()
            ]
            _move_all(leaving + [(path, folder / path.name) for path in arriving])
        finally:
            shutil.rmtree(stage, ignore_errors=True)


def _same(old: Path, new: Path) -> bool:
    return old.is_file() and filecmp.cmp(old, new, shallow=False)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Windows cannot replace a table that a spreadsheet has open. The moves made until then are undone."""
    done = []
    try:
        for source, target in moves:
            source.replace(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.replace(source)
        raise
