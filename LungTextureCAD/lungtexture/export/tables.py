"""CSV tables that a spreadsheet opens safely."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from lungtexture.files import write_atomically

Row = Mapping[str, object]

_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")


def write_csv(path: Path, rows: Iterable[Row], columns: Sequence[str]) -> None:
    """Cells that a row lacks, and None, are empty."""
    with (
        write_atomically(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(cell_text, columns))
        writer.writerows([cell_text(row.get(column)) for column in columns] for row in rows)


def cell_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{round(value, 4):.12g}"
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(value):
        return "'" + value  # Otherwise a spreadsheet runs it as a formula.
    return str(value)
