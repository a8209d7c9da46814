"""Writing a reading's DICOM objects, and looking into them."""

import os
import shutil
import subprocess
import sysconfig

import pydicom
import pytest
from ct_files import write_series
from true_reading import with_origin

from lungtexture.export.dicom import write_dicom
from lungtexture.scan.scan import ScanOrigin


def export(reading, slices, folder):
    files = list(write_series(slices, folder / "ct").iterdir())
    files *= int(slices[0].get("NumberOfFrames", 1))  # Slicer may name a file once for each of its frames.
    return write_dicom(with_origin(reading, ScanOrigin(dicom_files=tuple(files))), folder / "out")


def run(program, *arguments):
    path = shutil.which(program, path=os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]))
    if path is None:
        pytest.skip(f"{program} is not installed")
    return subprocess.run([path, *map(str, arguments)], capture_output=True, text=True, errors="replace", check=False)


def assert_valid(*paths):
    for path in paths:
        checked = run("dciodvfy", path)
        assert [line for line in checked.stderr.splitlines() if line.startswith(("Error", "Abort"))] == []


def part_of(path, meaning):
    """The items of one of a report's containers."""
    (part,) = (item for item in pydicom.dcmread(path).ContentSequence if meaning_of(item) == meaning)
    return part.ContentSequence


def meaning_of(item):
    return item.ConceptNameCodeSequence[0].CodeMeaning


def by_meaning(items):
    """With the further measurements among them."""
    found = {meaning_of(item): item for item in reversed(items)}
    further = found.get("Further measurements")
    return found | (by_meaning(further.ContentSequence) if further else {})


def groups_in(path, meaning):
    groups = [by_meaning(item.ContentSequence) for item in part_of(path, meaning) if item.ValueType == "CONTAINER"]
    return {group["Tracking Identifier"].TextValue: group for group in groups}


def value_of(item):
    if item.ValueType == "NUM":
        return float(item.MeasuredValueSequence[0].NumericValue)
    return item.ConceptCodeSequence[0].CodeMeaning
