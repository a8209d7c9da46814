"""The pytest fixture `host`. Importing this starts the host, so that test files can import the module's packages."""

import sys

import pytest

from host import start

__all__ = ["host"]

start()


@pytest.fixture
def host(monkeypatch):
    """A user at the open module, with an empty scene. An exception in any slot or observer fails the test."""
    import slicer

    from host.user import User

    errors = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, traceback: errors.append(error))
    user = User()
    ui = user.widget.ui
    user.turn_to(ui.patternTable)
    ui.correctButton.checked = ui.scanMarkButton.checked = False
    yield user
    slicer.mrmlScene.Clear()
    user.settle()
    for record in (user.messages, user.answers, user.installs):
        record.clear()
    if errors:
        raise ExceptionGroup("Slots or observers failed", errors)
