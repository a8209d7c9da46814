"""The cells of a points table in which the reader says something, however they are spelled."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any

from lungtexture.anatomy.regions import LOBES
from lungtexture.errors import LungTextureError
from lungtexture.i18n import _
from lungtexture.nodules.classes import NO_NODULE, TEXTURE_NAMES
from lungtexture.nodules.course import READER_CHANGES
from lungtexture.nodules.marks import AIRWAYS, CYSTS, LOBE_KEYS, Overrides
from lungtexture.nodules.result import ACCEPTED, REJECTED, STATUSES
from lungtexture.scan.table import heading_key, number_in

_YES_OR_NO = dict.fromkeys(("yes", "y", "true", "1", "1.0", "x"), True)
_YES_OR_NO |= dict.fromkeys(("no", "n", "false", "0", "0.0"), False)
_VERDICTS = {word: ACCEPTED if yes else REJECTED for word, yes in _YES_OR_NO.items() if word != "x"}
_VERDICTS |= {"accept": ACCEPTED, "reject": REJECTED}
_BLANKS = ("", "-", "–", "na", "n/a", "nan", "null", "not assessed")

Cells = dict[str, str]


def verdict(cells: Cells, column: str) -> str | None:
    cell = cells.get(column, "")
    if _is_blank(cell):
        return None
    return _VERDICTS.get(cell.lower()) or _one_of(STATUSES, cell, column)


def parsed(cells: Cells, prefix: str, name: str) -> Any:
    cell = cells.get(heading_key(prefix + name), "")
    return None if _is_blank(cell) else PARSERS[name](cell, prefix + name)


def _is_blank(cell: str) -> bool:
    return cell.lower().removeprefix("'") in _BLANKS


def _size(cell: str, column: str) -> float:
    size = number_in(cell)
    if size is None:
        message = _("'{cell}' under {column} is not a size. Give millimetres, such as 7.5.")
        raise LungTextureError(message.format(cell=cell, column=column))
    return size


def _months(cell: str, column: str) -> float:
    months = number_in(re.sub(r"(?i)months?$", "", cell))
    if months is None:
        message = _("'{cell}' under {column} is not a number of months, such as 12.")
        raise LungTextureError(message.format(cell=cell, column=column))
    return months


def _yes_or_no(cell: str, column: str) -> bool:
    if cell.lower() not in _YES_OR_NO:
        message = _("'{cell}' under {column} is not an answer. Write yes or no, or leave it empty.")
        raise LungTextureError(message.format(cell=cell, column=column))
    return _YES_OR_NO[cell.lower()]


def _lobe(cell: str, column: str) -> str | None:
    """By its key, or by its name."""
    for lobe in LOBES:
        if letters(lobe.name) in (letters(cell), letters(f"{cell} lobe")):
            return lobe.key
    return _one_of(LOBE_KEYS, cell, column)


def _one_of(choices: tuple[str, ...], cell: str, column: str) -> str | None:
    """However it is hyphenated. Where a mark has several kinds, "no" is none of them."""
    for choice in choices:
        if letters(cell) == letters(choice):
            return choice
    if choices in (CYSTS, AIRWAYS) and letters(cell) in ("no", "none"):
        return None
    message = _("'{cell}' under {column} is not one of {choices}. Correct it, or empty it.")
    raise LungTextureError(message.format(cell=cell, column=column, choices=", ".join(choices)))


def letters(cell: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", cell).lower())


PARSERS: dict[str, Callable[[str, str], Any]] = {each.name: _yes_or_no for each in fields(Overrides)} | {
    "texture": partial(_one_of, (*TEXTURE_NAMES, NO_NODULE)),
    "diameter_mm": _size,
    "solid_diameter_mm": _size,
    "cyst": partial(_one_of, CYSTS),
    "airway": partial(_one_of, AIRWAYS),
    "lobe": _lobe,
    "change": partial(_one_of, READER_CHANGES),
    "change_months": _months,
}
