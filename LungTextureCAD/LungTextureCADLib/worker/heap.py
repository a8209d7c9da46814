"""The worker's heap, in which the models leave about 150 MB free but resident."""

import ctypes
import sys


def releaseFreePages() -> None:
    """Before work on whole maps, which lie outside the heap. Clicks are quicker while it stays as it is."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)
