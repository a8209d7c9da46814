"""Dataclasses kept as JSON in node attributes, where a saved scene keeps them."""

import base64
import dataclasses
import functools
import json
import types
import typing
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from lungtexture.records import check_format_version, from_plain

T = TypeVar("T")
OnDamaged = Callable[[str], None]
FORMAT_VERSION = 1
LARGEST_NUMBER = 1e12  # beyond any checksum, volume or position
FASTEST_COMPRESSION = 1
LARGEST_UNPACKED_BYTES = 1 << 28
DAMAGE = (ValueError, TypeError, KeyError, RecursionError, zlib.error, LungTextureError)
LENIENT_FIELDS = {"version": str | float}  # as a model's manifest gives it

_fieldTypes: Callable[[Any], dict[str, Any]] = functools.cache(typing.get_type_hints)


def recordText(node: Any, name: str) -> str:
    return (node.GetAttribute(f"LungTextureCAD.{name}") if node else None) or ""


def readRecord(node: Any, name: str, kind: type[T], onDamaged: OnDamaged, blank: T | None = None) -> T | None:
    """A damaged record is replaced by `blank` with every field that is still sound, and `onDamaged` gets its text.

    A later release's record is refused, and left as it is.
    """
    text = recordText(node, name)
    if not text:
        return blank
    plain = _parsed(text)
    version = plain.get("format_version")
    if isinstance(version, int):
        check_format_version(version, FORMAT_VERSION, _("The reading in this scene"))
    with suppress(*DAMAGE):
        require(version == FORMAT_VERSION)
        return _rebuilt(kind, plain)
    record = None if blank is None else _salvaged(blank, plain)
    writeRecord(node, name, record)
    onDamaged(text)
    return record


def writeRecord(node: Any, name: str, record: Any) -> None:
    """Store a record, or remove it with None."""
    if record is None:
        node.RemoveAttribute(f"LungTextureCAD.{name}")
    else:
        text = json.dumps({"format_version": FORMAT_VERSION, **_fieldsOf(record)}, default=_fieldsOf)
        node.SetAttribute(f"LungTextureCAD.{name}", text)


def require(condition: Any) -> None:
    """For a record's `__post_init__`: what its types do not say."""
    if not condition:
        raise ValueError("The record contradicts itself.")


def isMatrix(rows: list[list[float]], count: int = 4, columns: int = 4) -> bool:
    return len(rows) == count and all(len(row) == columns for row in rows)


def packed(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, FASTEST_COMPRESSION)).decode()


def unpacked(text: str) -> bytes:
    stream = zlib.decompressobj()
    data = stream.decompress(base64.b64decode(text), LARGEST_UNPACKED_BYTES)
    require(stream.eof)
    return data


def _fieldsOf(record: Any) -> dict[str, Any]:
    """JSON's encoder goes through the rest ten times as fast as `dataclasses.asdict` would."""
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def _parsed(text: str) -> dict[str, Any]:
    with suppress(*DAMAGE):
        if isinstance(plain := json.loads(text), dict):
            return plain
    return {}


def _rebuilt(kind: type[T], plain: Any) -> T:
    require(_conforms(kind, plain))
    return from_plain(kind, plain)


def _salvaged(blank: Any, plain: dict[str, Any]) -> Any:
    """Of a list of records, each sound one is kept."""
    for name, kind in _fieldTypes(type(blank)).items():
        if name not in plain:
            continue
        given = plain[name]
        if typing.get_origin(kind) is tuple and isinstance(given, list):
            given = [item for item in given if _isSound(typing.get_args(kind)[0], item)]
        with suppress(*DAMAGE):
            blank = dataclasses.replace(blank, **{name: _rebuilt(kind, given)})
    return blank


def _isSound(kind: Any, plain: Any) -> bool:
    with suppress(*DAMAGE):
        _rebuilt(kind, plain)
        return True
    return False


def _conforms(kind: Any, plain: Any) -> bool:
    """Whether JSON's values have the annotated types. `from_plain` finds missing fields and wrong lengths."""
    origin = typing.get_origin(kind)
    arguments = typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return any(_conforms(argument, plain) for argument in arguments)
    if origin is tuple and arguments[-1] is not Ellipsis:
        return isinstance(plain, list) and all(map(_conforms, arguments, plain))
    if origin in (tuple, list):
        return isinstance(plain, list) and all(_conforms(arguments[0], item) for item in plain)
    if origin is dict:
        return isinstance(plain, dict) and all(_conforms(arguments[1], item) for item in plain.values())
    if dataclasses.is_dataclass(kind):
        fields = (_fieldTypes(kind) | LENIENT_FIELDS).items()
        return isinstance(plain, dict) and all(_conforms(of, plain[name]) for name, of in fields if name in plain)
    if kind is bool:
        return plain in (None, True, False)  # None takes a reader's answer back.
    if kind in (int, float):
        return isinstance(plain, int | kind) and abs(plain) < LARGEST_NUMBER
    return isinstance(plain, kind)
