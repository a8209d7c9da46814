"""The options by which the reader adds to the report."""

import argparse

import numpy as np

from lungtexture.errors import LungTextureError
from lungtexture.reading import ReaderNotes
from lungtexture.scan.geometry import axial_view, slice_heights
from lungtexture.scan.names import readable
from lungtexture.scan.scan import Scan


def reader_notes(options: argparse.Namespace, scan: Scan) -> ReaderNotes:
    heights = [_height_of_image(scan, number) for number in options.key_image]
    heights += [_within(scan, s_mm) for s_mm in options.key_slice]
    return ReaderNotes(options.uip, readable(options.comment), readable(options.reader), tuple(heights))


def _height_of_image(scan: Scan, number: int) -> float:
    images = scan.origin.images
    if images is None or np.abs(images.normal).argmax() != 2:
        raise LungTextureError("This scan has no numbered axial images. Give each slice's S in mm with --key-slice.")
    if number not in images.numbers:
        span = f"{min(images.numbers)} to {max(images.numbers)}"
        raise LungTextureError(f"This series has no image {number}. Its numbers run from {span}.")
    middle = scan.to_world((np.array(scan.voxels.shape[::-1]) - 1) / 2)
    return float(images.point_on(number, middle)[2])


def _within(scan: Scan, s_mm: float) -> float:
    upright = axial_view(scan).scan
    low, high = slice_heights(upright, (-0.5, len(upright.voxels) - 0.5))
    if not low <= s_mm <= high:
        raise LungTextureError(f"This scan has no slice at S {s_mm:g} mm. It runs from S {low:.0f} to {high:.0f} mm.")
    return s_mm
