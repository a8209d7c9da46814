"""A point to read with what the reader says of it, as a script or a points table gives it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

from lungtexture.errors import LungTextureError
from lungtexture.nodules.classes import NO_NODULE, TEXTURE_NAMES
from lungtexture.nodules.marks import AIRWAYS, CYSTS, Overrides
from lungtexture.nodules.result import ACCEPTED, REJECTED, REPEATED, Point
from lungtexture.scan.points import PointsTable
from lungtexture.scan.table import heading_key, number_in

READER_PREFIX, MODEL_PREFIX = "reader_", "model_"
SAME_SIZE_MM = 0.051
"""A spreadsheet that shows one decimal saves one, and that is no correction."""

_YES_OR_NO = dict.fromkeys(("yes", "y", "true", "1", "1.0", "x"), True)
_YES_OR_NO |= dict.fromkeys(("no", "n", "false", "0", "0.0"), False)
_BLANKS = ("", "-", "–", "na", "n/a", "nan", "null", "not assessed")

Cells = dict[str, str]


@dataclass(frozen=True)
class Click:
    """A point for `Engine.read`, with what the reader says of it.

    Attributes:
        point: (L, P, S) in mm.
        name: by default N1, N2 and so on.
        overrides: any that describes a lesion also forces a reading where the model sees none.
        status: "rejected" keeps the point listed, and out of the findings.
    """

    point: Point
    name: str = ""
    overrides: Overrides = field(default_factory=Overrides)
    status: str = ACCEPTED


def clicks_in(table: PointsTable) -> list[Click]:
    """A `reader_` column is the reader's word. So, in a table of results, is a cell that differs from the model's."""
    keys = [heading_key(column) for column in table.columns]
    clicks = []
    for row, place, point, label in zip(table.rows, table.places, table.points, table.names, strict=True):
        cells = dict(zip(keys, row.values(), strict=True))
        try:
            said = {name: answer for name in _PARSERS if (answer := _answer(cells, name)) is not None}
            status = said.pop("status", ACCEPTED)
            if said.get("texture") == NO_NODULE:
                del said["texture"]
                status = REJECTED
            clicks.append(Click(point, label, Overrides(**said), status))
        except LungTextureError as error:
            raise LungTextureError(f"{place}: {error}") from error
    return clicks


def unread_columns(table: PointsTable) -> list[str]:
    """Those that look like the reader's word and are not taken for it: a cohort's truth has such names too."""
    known = {heading_key(name) for name in _PARSERS}
    read = {READER_PREFIX + key for key in known} | (known if table.has([_RESULT_KEY]) else set())
    return [
        column
        for column in table.columns
        if (key := heading_key(column)) not in read and (key in known or key.startswith(READER_PREFIX))
    ]


def _answer(cells: Cells, name: str) -> Any:
    given = _parsed(cells, READER_PREFIX, name)
    corrected = _correction(cells, name) if _RESULT_KEY in cells else None
    if given is not None and corrected not in (None, REPEATED) and not _same(given, corrected):
        raise LungTextureError(f"{name} and {READER_PREFIX}{name} disagree. Empty one of them.")
    return corrected if given is None else given


def _correction(cells: Cells, name: str) -> Any:
    value = _parsed(cells, "", name)
    if name == "status":
        return None if value == ACCEPTED else value
    if name in _ANSWERED_BY_THE_MODEL and heading_key(MODEL_PREFIX + name) not in cells:
        return _changed_diameter(cells) if name == "diameter_mm" else None
    return None if _same(value, _parsed(cells, MODEL_PREFIX, name)) else value


def _changed_diameter(cells: Cells) -> float | None:
    """The first release's tables tell the measured diameter only by its axes."""
    diameter, long_axis, short_axis = (number_in(cells.get(key, "")) for key in ("diameter", "long_axis", "short_axis"))
    if long_axis is None or short_axis is None or _same(diameter, (long_axis + short_axis) / 2):
        return None
    return diameter


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return abs(one - other) < SAME_SIZE_MM
    return bool(one == other)


def _parsed(cells: Cells, prefix: str, name: str) -> Any:
    cell = cells.get(heading_key(prefix + name), "")
    if cell.lower().removeprefix("'") in _BLANKS:
        return None
    return _PARSERS[name](cell, prefix + name)


def _size(cell: str, column: str) -> float:
    size = number_in(cell)
    if size is None:
        raise LungTextureError(f"'{cell}' under {column} is not a size. Give millimetres, such as 7.5.")
    return size


def _yes_or_no(cell: str, column: str) -> bool:
    if cell.lower() not in _YES_OR_NO:
        raise LungTextureError(f"'{cell}' under {column} is not an answer. Write yes or no, or leave it empty.")
    return _YES_OR_NO[cell.lower()]


def _one_of(choices: tuple[str, ...], cell: str, column: str) -> str | None:
    """However it is hyphenated. Where a mark has several kinds, "no" is none of them."""
    letters = re.sub(r"[\W_]", "", cell.lower())
    for choice in choices:
        if letters == choice.replace("-", ""):
            return choice
    if choices in (CYSTS, AIRWAYS) and letters in ("no", "none"):
        return None
    raise LungTextureError(f"'{cell}' under {column} is not one of {', '.join(choices)}. Correct it, or empty it.")


_RESULT_KEY = f"{MODEL_PREFIX}texture"
_ANSWERED_BY_THE_MODEL = ("texture", "diameter_mm", "solid_diameter_mm", "spiculated")
_PARSERS: dict[str, Callable[[str, str], Any]] = {each.name: _yes_or_no for each in fields(Overrides)} | {
    "texture": partial(_one_of, (*TEXTURE_NAMES, NO_NODULE)),
    "diameter_mm": _size,
    "solid_diameter_mm": _size,
    "cyst": partial(_one_of, CYSTS),
    "airway": partial(_one_of, AIRWAYS),
    "status": partial(_one_of, (ACCEPTED, REJECTED, REPEATED)),
}
