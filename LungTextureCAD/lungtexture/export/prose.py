"""Joining phrases into sentences."""

from collections.abc import Iterable, Sequence

from lungtexture.i18n import _


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def sentence(text: str) -> str:
    """With a capital and one full stop. Nothing stays nothing."""
    return _("{sentence}.").format(sentence=capitalised(text).rstrip(".")) if text else ""


def joined(parts: Iterable[str], separator: str = " ") -> str:
    """Those that are not empty."""
    return separator.join(filter(None, parts))


def listed(names: Sequence[str]) -> str:
    """As in "a, b and c"."""
    if len(names) < 2:
        return "".join(names)
    return _("{first} and {last}").format(first=", ".join(names[:-1]), last=names[-1])


def signed(value: float, digits: int) -> str:
    """What rounds to nothing has no sign."""
    return f"{value:+.{digits}f}" if round(value, digits) else f"{0:.{digits}f}"
