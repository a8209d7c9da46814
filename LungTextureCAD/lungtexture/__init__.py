"""Interstitial lung disease patterns and nodule texture on chest CT. Research software, not a medical device."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lungtexture.engine import Engine
    from lungtexture.errors import LungTextureError
    from lungtexture.nodules.clicks import Click
    from lungtexture.nodules.guidelines import GuidelineChoice
    from lungtexture.nodules.marks import Overrides, ScanMarks
    from lungtexture.reading import ReaderNotes, Reading
    from lungtexture.scan.reading import read_scan

__version__ = "0.1.0"
__all__ = [
    "Click",
    "Engine",
    "GuidelineChoice",
    "LungTextureError",
    "Overrides",
    "ReaderNotes",
    "Reading",
    "ScanMarks",
    "read_scan",
]

_MODULES = {
    "Click": "nodules.clicks",
    "Engine": "engine",
    "GuidelineChoice": "nodules.guidelines",
    "LungTextureError": "errors",
    "Overrides": "nodules.marks",
    "ReaderNotes": "reading",
    "Reading": "reading",
    "ScanMarks": "nodules.marks",
    "read_scan": "scan.reading",
}

# Torch's threads otherwise spin long while they wait, which makes it many times slower beside any other busy thread,
# such as Slicer's renderer. On Linux they spin for a fraction of a millisecond, since waking them for each small step
# takes a third of the time. OpenMP reads both once, when torch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ["OMP_WAIT_POLICY"] = "passive"
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")


def __getattr__(name: str) -> Any:
    """The public names are imported on use: Slicer's process imports this package, and must not get torch with it."""
    if name not in _MODULES:
        raise AttributeError(f"module 'lungtexture' has no attribute '{name}'")
    return getattr(import_module(f"lungtexture.{_MODULES[name]}"), name)
