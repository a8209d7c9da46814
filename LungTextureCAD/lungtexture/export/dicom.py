"""A reading as new series in the source's study: segmentations, each with its measurement report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import highdicom as hd

from lungtexture import __version__
from lungtexture.collector import collector_paused
from lungtexture.errors import LungTextureError
from lungtexture.export.cautions import quality_and_cautions
from lungtexture.export.dicom_entries import Entry
from lungtexture.export.dicom_lungs import lung_entries
from lungtexture.export.dicom_nodules import nodule_entries
from lungtexture.export.dicom_seg import Segment, drawn_segments, segmentation
from lungtexture.export.dicom_source import SourceSeries, source_series
from lungtexture.export.dicom_sr import measurement_report
from lungtexture.export.folders import check_replaceable, staged
from lungtexture.i18n import _, english
from lungtexture.reading import Reading
from lungtexture.scan.dicom_headers import sloppy_values_allowed

DICOM_FILES = ("seg.dcm", "sr.dcm", "nodules-seg.dcm", "nodules-sr.dcm")
"""The first two hold the lungs, or the nodules of a reading without lungs. The others hold nodules beside lungs."""
FIRST_SERIES = 9001
"""Far above the numbers that scanners give."""


def write_dicom(reading: Reading, folder: str | Path) -> list[Path]:
    """Write all of the reading's objects, or none. Those of an earlier export that it has no use for are removed."""
    check_replaceable(Path(folder), DICOM_FILES)
    with staged(Path(folder), stale=DICOM_FILES) as stage:
        names = save_dicom(reading, stage)
    return [Path(folder, name) for name in names]


def save_dicom(reading: Reading, stage: Path) -> list[str]:
    """Lungs and nodules have different measurements, which one report's table cannot hold. Returns the names."""
    with sloppy_values_allowed(), collector_paused():
        source = source_series(reading)
        with english():
            entries = {"lungs": lung_entries(reading), "nodules": nodule_entries(reading)}
        parts = {what: segments for what in entries if (segments := drawn_segments(entries[what], source))}
        if not parts:
            raise LungTextureError(
                _("There is nothing to put in a DICOM segmentation. Analyse the scan, or mark a nodule.")
            )
        drawn = {segment.entry for segments in parts.values() for segment in segments}
        others: dict[str, list[Entry]] = {what: [] for what in parts}
        for what, listed in entries.items():
            others[what if what in parts else next(iter(parts))] += [entry for entry in listed if entry not in drawn]
        datasets: list[Any] = []
        for what, segments in parts.items():
            datasets += _pair(reading, source, segments, others[what], what, FIRST_SERIES + len(datasets))
        for name, dataset in zip(DICOM_FILES, datasets, strict=False):
            dataset.save_as(stage / name)
    return list(DICOM_FILES[: len(datasets)])


@english()
def _pair(
    reading: Reading, source: SourceSeries, segments: Sequence[Segment], others: Sequence[Entry], what: str, number: int
) -> list[Any]:
    limits = " ".join(quality_and_cautions(reading))
    seg = segmentation(segments, source, limits, **_series(number, f"LungTextureCAD {what} (research)"))
    series = _series(number + 1, f"LungTextureCAD measurements of {what} (research)")
    shown = [segment.entry for segment in segments]
    return [seg, measurement_report(reading, source.headers, seg, shown, others, **series)]


def _series(number: int, description: str) -> dict[str, Any]:
    return {
        "series_instance_uid": hd.UID(),
        "series_number": number,
        "series_description": description,
        "sop_instance_uid": hd.UID(),
        "instance_number": 1,
        "manufacturer": "LungTextureCAD",
        "manufacturer_model_name": "LungTextureCAD",
        "software_versions": __version__,
        "device_serial_number": "0",
    }
