"""The files that a result folder gets on request."""

from collections.abc import Collection

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _

EXTRAS = {
    "report": "report.html, with the findings, tables and key images",
    "findings": "findings.txt, to copy into a dictation",
    "picture": "result.png, the overlay in three planes",
    "dicom": "seg.dcm and sr.dcm, and the same for nodules, for a CT that came from DICOM",
}
EXTRA_FILES = {
    "report": ("report.html",),
    "findings": ("findings.txt",),
    "picture": ("result.png",),
    "dicom": ("seg.dcm", "sr.dcm"),
}
"""Those that every such export has."""


def check_extras(extras: Collection[str]) -> None:
    if unknown := sorted(set(extras) - set(EXTRAS)):
        message = _("'{name}' is not an export. Choose from {choices}.")
        raise LungTextureError(message.format(name=unknown[0], choices=", ".join(EXTRAS)))
