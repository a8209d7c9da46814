"""Installing torch through the PyTorch extension. Torch is only ever looked up here, never imported."""

import importlib
import importlib.metadata
import re

import slicer
from slicer.i18n import tr as _

from lungtexture.environment import environment_defaults
from lungtexture.errors import LungTextureError
from LungTextureCADLib.worker.launch import numpyWasReplaced

OLDEST_TORCH = (2, 2, 2)
# Behind a firewall that drops packets, pip's defaults wait for minutes.
PIP_PATIENCE = {"PIP_TIMEOUT": "10", "PIP_RETRIES": "1"}


def torchIsReady() -> bool:
    try:
        version = importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        return False
    return tuple(map(int, re.findall(r"\d+", version)[:3])) >= OLDEST_TORCH


def installTorch() -> bool:
    """Ask, then install. False if the user declines, or if Slicer has to restart first."""
    try:
        import PyTorchUtils
    except ImportError:
        _installExtension()
        return False
    question = _(
        "LungTextureCAD needs PyTorch. Download and install it now?\n\n"
        "This is done once, needs the internet, and takes some minutes and up to 5 GB of disk space."
    )
    if not slicer.util.confirmOkCancelDisplay(question):
        return False
    requirement = ">=" + ".".join(map(str, OLDEST_TORCH))
    try:
        with slicer.util.WaitCursor(), environment_defaults(PIP_PATIENCE):
            PyTorchUtils.PyTorchUtilsLogic().installTorch(askConfirmation=False, torchVersionRequirement=requirement)
    except Exception as error:
        raise _notInstalled("PyTorch") from error
    importlib.invalidate_caches()
    if numpyWasReplaced():
        _offerRestart(_("PyTorch is installed, with another version of NumPy. Slicer has to restart to use them."))
        return False
    return True


def _installExtension() -> None:
    manager = slicer.app.extensionsManagerModel()
    if not manager.isExtensionInstalled("PyTorch"):
        question = _(
            "LungTextureCAD gets PyTorch through Slicer's PyTorch extension. Download and install that extension now?"
        )
        if not slicer.util.confirmOkCancelDisplay(question):
            return
        interactive, manager.interactive = manager.interactive, False  # or it would ask again
        installed = manager.installExtensionFromServer("PyTorch", False)
        manager.interactive = interactive
        if not installed:
            raise _notInstalled(_("The PyTorch extension"))
    reason = _(
        "Slicer has to restart to load the PyTorch extension. Afterwards, open LungTextureCAD and press Install "
        "PyTorch again."
    )
    _offerRestart(reason)


def _offerRestart(reason: str) -> None:
    question = _("Restart now? Data that has not been saved will be lost.")
    if slicer.util.confirmOkCancelDisplay(f"{reason}\n\n{question}"):
        slicer.util.restart()


def _notInstalled(what: str) -> LungTextureError:
    message = _(
        "{what} was not installed. If this computer has no internet, install PyTorch from a file, as the manual's "
        "installation page describes. Otherwise the Python console has the details."
    )
    return LungTextureError(message.format(what=what))
