"""What a worker needs to start."""

import importlib.metadata
import shutil

import numpy as np
import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate

from lungtexture.i18n import Catalogue
from LungTextureCADLib.worker.protocol import WorkerFailed


def numpyWasReplaced() -> bool:
    """As installing PyTorch does on macOS. A new worker could not read the arrays of the NumPy that runs here."""
    installed = importlib.metadata.version("numpy")
    return installed.split(".")[0] != np.__version__.split(".")[0]


def interpreter() -> str:
    """Not `sys.executable`, which Slicer sets only after it has entered its start-up module."""
    if numpyWasReplaced():
        raise WorkerFailed(_("NumPy has been replaced since Slicer started. Save the scene, and restart Slicer."))
    path = shutil.which("PythonSlicer")
    if path is None:
        raise notStarted(_("PythonSlicer was not found"))
    return path


def notStarted(reason: str) -> WorkerFailed:
    message = _("The analysis process could not be started ({reason}). Save the scene, and restart Slicer.")
    return WorkerFailed(message.format(reason=reason))


def torchMissing(reason: str) -> WorkerFailed:
    message = _(
        "PyTorch is not installed, or does not load ({reason}). Press Install PyTorch in the panel, or install it "
        "again in the PyTorch Utils module."
    )
    return WorkerFailed(message.format(reason=reason))


def catalogue() -> Catalogue | None:
    """The engine's text in Slicer's language, unless that is English. The worker has no Qt to translate it."""
    if slicer.app.applicationLocaleName.startswith("en"):
        return None
    return Catalogue.of(translate)
