"""A reading as two new series in the source's study."""

from pathlib import Path
from typing import Any

import highdicom as hd

from lungtexture import __version__
from lungtexture.export.dicom_seg import segmentation
from lungtexture.export.dicom_source import source_series
from lungtexture.export.dicom_sr import measurement_report
from lungtexture.export.extras import EXTRA_FILES
from lungtexture.export.folders import check_replaceable, staged
from lungtexture.reading import Reading
from lungtexture.scan.dicom_headers import sloppy_values_allowed

SEG_FILE, SR_FILE = EXTRA_FILES["dicom"]
SEG_SERIES, SR_SERIES = 9001, 9002
"""Series numbers far above those that scanners give."""


def write_dicom(reading: Reading, folder: str | Path) -> list[Path]:
    """Write the segmentation and the measurement report: both, or neither."""
    check_replaceable(Path(folder), (SEG_FILE, SR_FILE))
    with staged(Path(folder)) as stage:
        save_dicom(reading, stage)
    return [Path(folder, name) for name in (SEG_FILE, SR_FILE)]


def save_dicom(reading: Reading, stage: Path) -> None:
    with sloppy_values_allowed():
        source = source_series(reading)
        seg, segments = segmentation(reading, source, **_series(SEG_SERIES, "LungTextureCAD segmentation (research)"))
        series = _series(SR_SERIES, "LungTextureCAD measurements (research)")
        report = measurement_report(reading, source.headers, seg, segments, **series)
        for dataset, name in ((seg, SEG_FILE), (report, SR_FILE)):
            dataset.SpecificCharacterSet = "ISO_IR 192"
            dataset.save_as(stage / name)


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
