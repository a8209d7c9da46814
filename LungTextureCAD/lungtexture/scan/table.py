"""Tables with lengths in them, as Slicer, a spreadsheet or a person writes them."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _

_DELIMITERS = ",;\t| "
_FARTHEST_MM = 10_000
_TOTALS = ("total", "totals", "sum")
_TOTAL_SLACK = 0.51
"""A spreadsheet may show a total without its decimals."""
_SPREADSHEET_ERROR = re.compile(r"#[¡¿]?[A-ZÀ-Þ/0]+[!?]?|#{3,}")
_NOT_UTF8 = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Table:
    """`rows` are the table's own cells under `columns`, and `places` name the line of each, for messages."""

    columns: list[str]
    rows: list[dict[str, str]]
    places: list[str]

    def column(self, *names: str) -> list[str]:
        """The cells under the first of these headings that the table has, however it spells them. Else none."""
        found = (column for name in names for column in self.columns if heading_key(column) == name)
        column = next(found, None)
        return [] if column is None else [row[column] for row in self.rows]

    def text(self, *names: str) -> list[str]:
        """A column that will be shown or written again, so that no letter of it may be lost."""
        cells = self.column(*names)
        for cell, place in zip(cells, self.places, strict=False):
            if _NOT_UTF8.search(cell):
                message = _(
                    "{place}: '{cell}' is not UTF-8, but Windows-1252 or another encoding. Save the table as CSV UTF-8."
                )
                raise LungTextureError(message.format(place=place, cell=_NOT_UTF8.sub("?", cell)))
        return cells

    def has(self, names: Sequence[str]) -> bool:
        return set(names) <= set(map(heading_key, self.columns))

    def millimetres(self, name: str) -> list[float]:
        return [_millimetres(cell, place) for cell, place in zip(self.column(name), self.places, strict=True)]


def read_text(path: Path) -> str:
    """Bytes that are not UTF-8 survive until they are written again."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        message = _("{path} cannot be read: {reason}. Check the path.")
        raise LungTextureError(message.format(path=path, reason=error.strerror)) from error


def parse_table(text: str, name: str, headers: Sequence[Sequence[str]]) -> Table:
    """The table from the first line that has all the headings of one of `headers`."""
    (_number, headings), *body = _from_header_on(text, name, headers)
    keys = [heading_key(heading) for heading in headings]
    if repeated := [key for key in keys if key and keys.count(key) > 1]:
        message = _("{name} has two columns named {column}. Rename or remove one.")
        raise LungTextureError(message.format(name=name, column=repeated[0]))
    rows: list[list[str]] = []
    places = []
    for number, cells in body:
        if _is_aside(cells) or _is_total(cells, rows):
            continue
        if any(cells[len(keys) :]):
            message = _(
                "{name}, line {number} has more cells than the header. Write decimals with a point, and put text "
                "that has a comma in quotes."
            )
            raise LungTextureError(message.format(name=name, number=number))
        cells = (cells + [""] * len(keys))[: len(keys)]
        if list(map(heading_key, cells)) != keys:
            rows.append(cells)
            places.append(_("{name}, line {number}").format(name=name, number=number))
    used = [index for index, key in enumerate(keys) if key or any(cells[index] for cells in rows)]
    columns = {headings[index] or f"column_{index + 1}": index for index in used}
    return Table(list(columns), [{column: cells[index] for column, index in columns.items()} for cells in rows], places)


def _from_header_on(text: str, name: str, headers: Sequence[Sequence[str]]) -> list[tuple[int, list[str]]]:
    """The numbered lines that have content. The header shows which delimiter is in use."""
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error:
            continue
        lines = [(number, cells) for number, cells in lines if any(cells)]
        for start, (_number, cells) in enumerate(lines):
            if any(set(header) <= set(map(heading_key, cells)) for header in headers):
                return lines[start:]
    wanted = " or ".join(",".join(header) for header in headers)
    message = _("{name} has no header with the columns {wanted}. Name them so, and save it as CSV UTF-8.")
    raise LungTextureError(message.format(name=name, wanted=wanted))


def _is_aside(cells: list[str]) -> bool:
    """A comment, or a row of units. A formula that failed also starts with #, and is a row like any other."""
    if any(number_in(cell) is not None for cell in cells):
        return False
    if _SPREADSHEET_ERROR.fullmatch(cells[0]):
        return not any(cells[1:]) and not cells[0].endswith(("!", "?"))
    return cells[0].startswith("#") or "mm" in map(_word, cells)


def _is_total(cells: list[str], above: list[list[str]]) -> bool:
    """A spreadsheet's row of totals. A row that is only named so does not add up."""
    if _word(cells[0]) not in _TOTALS or not above:
        return False
    for cell, *column in zip(cells, *above, strict=False):
        total = number_in(cell)
        if total is not None and abs(total - sum(number_in(each) or 0 for each in column)) > _TOTAL_SLACK:
            return False
    return True


def _word(cell: str) -> str:
    return cell.lower().strip("()[]:")


def heading_key(cell: str) -> str:
    """'L (mm)', 'l_mm' and '# L' are all 'l', and 'Upper lobe' is 'upper_lobe'."""
    words = re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", cell).lower().strip().removeprefix("#").strip())
    return re.sub(r"_?[(\[]?(?<![a-z])mm[)\]]?$", "", words)


def unguarded(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return re.sub(r"^'(?=[-+=@])", "", cell)


def number_in(cell: str) -> float | None:
    """A length, or None. A lone comma is a decimal comma: lengths are too small to have their thousands marked."""
    text = re.sub(r"\s|mm$|^'", "", unicodedata.normalize("NFKC", cell).lower()).replace("−", "-").replace("–", "-")
    if "," in text and "." in text:
        text = text.replace("," if text.index(",") < text.index(".") else ".", "")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in text else None


def _millimetres(cell: str, place: str) -> float:
    value = number_in(cell)
    if value is None or abs(value) >= _FARTHEST_MM:
        message = _("{place}: '{cell}' is not a coordinate. Give a number in millimetres, such as -115.8.")
        raise LungTextureError(message.format(place=place, cell=cell))
    return value
