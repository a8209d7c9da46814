"""Dataclasses to and from the plain values that JSON holds."""

import dataclasses
import types
import typing
from typing import Any, TypeVar

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _

T = TypeVar("T")


def to_plain(record: Any) -> dict[str, Any]:
    """The record as dictionaries, sequences and scalars."""
    return dataclasses.asdict(record)


def from_plain(kind: type[T], plain: Any) -> T:
    """Rebuild a value of the annotated type. Unknown keys are dropped, and missing ones take their defaults."""
    return typing.cast(T, _rebuild(kind, plain))


def check_format_version(found: object, supported: int, what: str) -> None:
    """Refuse something stored by a later release."""
    if isinstance(found, float) and found.is_integer():
        found = int(found)
    if not isinstance(found, int) or found > supported:
        message = _(
            "{what} has format version {found}, and this release reads up to {supported}. Update LungTextureCAD."
        )
        raise LungTextureError(message.format(what=what, found=found, supported=supported))


def _rebuild(kind: Any, plain: Any) -> Any:
    origin = typing.get_origin(kind)
    arguments = typing.get_args(kind)
    if plain is None:
        return None
    if origin in (types.UnionType, typing.Union):
        return _rebuild(arguments[0], plain)
    if origin is tuple and arguments[-1] is not Ellipsis:
        return tuple(_rebuild(argument, item) for argument, item in zip(arguments, plain, strict=True))
    if origin in (tuple, list):
        return origin(_rebuild(arguments[0], item) for item in plain)
    if origin is dict:
        return {key: _rebuild(arguments[1], item) for key, item in plain.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        names = [field.name for field in dataclasses.fields(kind) if field.name in plain]
        return kind(**{name: _rebuild(hints[name], plain[name]) for name in names})
    return plain
