"""The files that a result folder gets on request."""

from collections.abc import Collection

from lungtexture.errors import LungTextureError

EXTRAS = {
    "report": "report.html, which prints on one or two pages",
    "findings": "findings.txt, to copy into a dictation",
    "picture": "result.png, the overlay in three planes",
    "dicom": "seg.dcm and sr.dcm, for a CT that came from DICOM",
}
EXTRA_FILES = {
    "report": ("report.html",),
    "findings": ("findings.txt",),
    "picture": ("result.png",),
    "dicom": ("seg.dcm", "sr.dcm"),
}


def check_extras(extras: Collection[str]) -> None:
    if unknown := sorted(set(extras) - set(EXTRAS)):
        raise LungTextureError(f"'{unknown[0]}' is not an export. Choose from {', '.join(EXTRAS)}.")
