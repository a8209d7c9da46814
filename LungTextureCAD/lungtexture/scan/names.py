"""File names that are not UTF-8, as old archives and network shares leave them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
"""How Python holds a byte of a name that it cannot decode."""
_DETACHED_HEADERS = (".nhdr", ".mhd")


def readable(text: str) -> str:
    """Text that can be shown and stored: bytes that are not UTF-8 are taken for Latin-1."""
    return _ESCAPED_BYTE.sub(lambda found: found[0].encode(errors="surrogateescape").decode("latin-1"), text)


@contextmanager
def name_for_itk(path: Path) -> Iterator[str]:
    """The path, or a link to it where SimpleITK would end the whole process over its name."""
    if not _ESCAPED_BYTE.search(str(path)):
        yield str(path)
        return
    path = path.absolute()
    with TemporaryDirectory() as folder:
        link = Path(folder, _ESCAPED_BYTE.sub("_", path.name))
        link.symlink_to(path)
        if path.suffix.lower() in _DETACHED_HEADERS:
            for neighbour in path.parent.iterdir():
                if neighbour.name != link.name:
                    Path(folder, neighbour.name).symlink_to(neighbour)
        yield str(link)
