# -*- i18n: disabled -*-
"""Translation of the engine's text, without Qt.

Text is marked as in any Slicer module, so Slicer's `update_translations.py` finds it, under the context that
`slicer.i18n` would give it: the folder's name and the file's.

    _("{count} slices").format(count=count)   # in a function
    NAME = later._("Ground glass")            # a constant stays English, as files need it
    translated(NAME)                          # and is translated where it is shown
"""

import ast
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from string import Formatter

Translator = Callable[[str, str], str]
"""Gives a text's translation from its context and itself, as `slicer.i18n.translate` does."""


@dataclass(frozen=True)
class Catalogue:
    """A translator that can be sent to another process. `texts` has the translations by context and English text."""

    texts: dict[tuple[str, str], str] = field(default_factory=dict)

    @classmethod
    def of(cls, translator: Translator) -> "Catalogue":
        """All that `translator` has for the engine."""
        answers = {marked: translator(*marked) for marked in marked_texts()}
        return cls({(context, text): answer for (context, text), answer in answers.items() if answer != text})

    def __call__(self, context: str, text: str) -> str:
        return self.texts.get((context, text), text)


_translator: Translator = Catalogue()
_in_english = ContextVar("in_english", default=False)
_contexts_of_constants: dict[str, str] = {}


def use(translator: Translator) -> None:
    """Set the language of this process. Until then it is English."""
    global _translator
    _translator = translator


@contextmanager
def english() -> Iterator[None]:
    """Nothing is translated within this block, or a function under this decorator. For all that programs read."""
    token = _in_english.set(True)
    try:
        yield
    finally:
        _in_english.reset(token)


def _(text: str) -> str:
    """A literal in the user's language."""
    return _translate(_callers_context(), text)


class later:
    """Slicer's script finds only calls of a function named `_`, so the mark for constants has that name too."""

    @staticmethod
    def _(text: str) -> str:
        """The literal itself, which `translated` knows from now on."""
        _contexts_of_constants.setdefault(text, _callers_context())
        return text


def translated(constant: str) -> str:
    """In the user's language, if `later._` has marked this text."""
    context = _contexts_of_constants.get(constant)
    return _translate(context, constant) if context else constant


def marked_texts() -> Iterator[tuple[str, str]]:
    """The context and the text of every mark in the engine's source."""
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        source = path.read_text(encoding="utf-8")
        if f"from {__name__} import" not in source:
            continue
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Call(ast.Name("_") | ast.Attribute(attr="_"), [ast.Constant(str(text))]):
                    yield _context(str(path)), text


def _translate(context: str, text: str) -> str:
    """A translation whose placeholders differ from the text's would fail or lose a figure, so it is not used."""
    if _in_english.get():
        return text
    translation = _translator(context, text)
    if translation == text or _placeholders(translation) != _placeholders(text):
        return text
    return translation


def _placeholders(text: str) -> set[tuple[str | None, ...]] | None:
    try:
        return {tuple(parts) for _literal, *parts in Formatter().parse(text) if parts[0] is not None}
    except ValueError:
        return None


def _callers_context() -> str:
    return _context(sys._getframe(2).f_code.co_filename)


@cache
def _context(file: str) -> str:
    return f"{Path(file).parent.name}.{Path(file).stem}"
