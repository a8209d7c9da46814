"""A cohort.csv read again: for each row, its scan and its result folder."""

import os
from dataclasses import dataclass
from pathlib import Path

from lungtexture.batch.cohort import COHORT_FILE
from lungtexture.batch.jobs import folder_name
from lungtexture.errors import LungTextureError
from lungtexture.i18n import _, english
from lungtexture.scan.sources import Source, find_sources
from lungtexture.scan.table import heading_key, parse_table, read_text, unguarded

_NEEDED = ("input", "output", "status")


@dataclass(frozen=True)
class CohortRow:
    """`cells` are the table's text, under its headings in lower case, and `table` is its file."""

    cells: dict[str, str]
    table: Path

    @property
    def ok(self) -> bool:
        """Whether it has a result."""
        return bool(self.cells["output"])

    @property
    def folder(self) -> Path:
        """Of its results."""
        if not self.ok:
            raise LungTextureError(_("This scan has no result: {error}").format(error=self.cells.get("error", "")))
        return self.table.parent / self.cells["output"]

    def source(self) -> Source:
        """Its scan, for `read_source`. Whether that still is the one that was analysed, `read_results` tells."""
        sources = find_sources(self._input()).sources
        chosen = [source for source in sources if folder_name(source) == self.folder.name]
        chosen = (
            chosen or [source for source in sources if _english_label(source) == self.cells.get("series")] or sources
        )
        if len(chosen) != 1:
            message = _("{input} no longer holds the series of this row. Put it back, or run the batch again.")
            raise LungTextureError(message.format(input=self.cells["input"]))
        return chosen[0]

    def _input(self) -> Path:
        """A relative path started where the batch was run, which mostly lies above its results."""
        given = Path(self.cells["input"])
        for start in (*self.table.absolute().parents, Path.cwd()):
            if os.path.exists(start / given):
                return start / given
        message = _("{input} was not found. Put the scan back there, or run the batch again where it now lies.")
        raise LungTextureError(message.format(input=given))


def cohort_rows(place: str | Path) -> list[CohortRow]:
    """Of a batch's folder, or of its table."""
    path = Path(place, COHORT_FILE) if os.path.isdir(place) else Path(place)
    table = parse_table(read_text(path), path.name, [_NEEDED])
    rows = ({_key(column): unguarded(cell) for column, cell in row.items()} for row in table.rows)
    return [CohortRow(cells, path) for cells in rows if cells["input"]]


@english()
def _english_label(source: Source) -> str:
    return source.label


def _key(column: str) -> str:
    return heading_key(column) if heading_key(column) in _NEEDED else column.lower()
