"""A small coronal picture of a scan's lungs with their patterns."""

from pathlib import Path

from lungtexture.export.pictures import CORONAL, Chest
from lungtexture.patterns.result import PatternResult
from lungtexture.scan.scan import Scan

SIDE_PIXELS = 320
_JPEG_QUALITY = 70


def save_thumbnail(scan: Scan, result: PatternResult, path: Path) -> None:
    chest = Chest.of(scan, result)
    pixels_per_mm = SIDE_PIXELS / max(chest.extent_mm(CORONAL))
    chest.picture(CORONAL, chest.telling_index(CORONAL), pixels_per_mm).save(path, quality=_JPEG_QUALITY)
