"""The module's keys, which are bound only while it is open."""

from collections.abc import Callable
from typing import Any

import qt
import slicer


class Keys:
    """Slicer's menus and views use none of the letters. Esc is taken only while there is something to cancel."""

    def __init__(self, actions: dict[str, Callable[[], Any]], repeating: tuple[str, ...]) -> None:
        """Only the keys in `repeating` act again when they are held down."""
        self._actions = actions
        self._repeating = repeating
        self._shortcuts: dict[str, Any] = {}

    def bind(self) -> None:
        window = slicer.util.mainWindow()
        for keys, action in self._actions.items() if window else ():
            shortcut = self._shortcuts[keys] = qt.QShortcut(qt.QKeySequence(keys), window)
            shortcut.autoRepeat = keys in self._repeating
            shortcut.connect("activated()", lambda action=action: action())

    def enable(self, keys: str, enabled: bool) -> None:
        if keys in self._shortcuts:
            self._shortcuts[keys].enabled = enabled

    def release(self) -> None:
        while self._shortcuts:
            shortcut = self._shortcuts.popitem()[1]
            shortcut.enabled = False
            shortcut.deleteLater()
