"""What the panel's sections share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from LungTextureCADLib.panel.core import PanelCore


def _nothing() -> None:
    pass


class Section:
    """Some of the panel's widgets. `refresh` shows the scene's state in them, and handlers call the logic."""

    def __init__(self, panel: PanelCore) -> None:
        self.panel = panel
        self.ui = panel.ui
        self.logic = panel.logic
        self._toolTips: dict[str, str] = {}
        self.setUp()

    @property
    def volume(self) -> Any:
        return self.panel.volume

    def setUp(self) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Stop whatever would outlive the panel."""

    def on(self, widget: Any, signal: str, handler: Callable[[], Any] = _nothing) -> None:
        """Call a handler for what the user does, not for what `refresh` does. A refresh follows."""

        def slot(*_arguments: Any) -> None:
            if not self.panel.refreshing:
                self.panel.attempt(handler)

        widget.connect(signal, slot)

    def onClick(self, button: Any, handler: Callable[[], Any] = _nothing) -> None:
        """A number that is being typed is taken first: on macOS a button does not draw the focus out of its box."""

        def clicked() -> None:
            for box in (self.ui.sizeBox, self.ui.solidBox, self.ui.monthsBox, self.ui.ageBox, self.ui.daysBox):
                box.interpretText()
            handler()

        self.on(button, "clicked()", clicked)

    def onChoice(self, comboBox: Any, choices: Sequence[str], handler: Callable[[], Any] = _nothing) -> None:
        comboBox.addItems(list(choices))
        self.on(comboBox, "currentIndexChanged(int)", handler)

    def onAnswer(self, comboBox: Any, answers: Mapping[Any, str], handler: Callable[[Any], Any]) -> None:
        """Offer each answer by its words, and give the handler the one that is chosen."""
        self.onChoice(comboBox, list(answers.values()), lambda: handler(list(answers)[comboBox.currentIndex]))

    def pick(self, button: Any, volume: Any, call: Callable[..., Any]) -> None:
        """While a button is down, the next click in a CT goes to `call`, which takes the point and an `onDone`."""
        if button.checked:
            self.logic.pickPoint(volume, lambda ras: self.panel.attempt(lambda: call(ras, self.panel.whenDone())))
        else:
            self.logic.cancelPlacing()

    def disable(self, reason: str | None, *widgets: Any) -> None:
        """Disable widgets, with the reason as their tooltip, or with None enable them."""
        for widget in widgets:
            toolTip = self._toolTips.setdefault(widget.objectName, widget.toolTip)
            widget.enabled = not reason
            widget.toolTip = reason or toolTip
