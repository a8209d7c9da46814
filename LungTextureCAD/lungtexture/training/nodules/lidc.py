"""The nodules in one of LIDC-IDRI's XML files."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image, ImageDraw

from lungtexture.errors import LungTextureError
from lungtexture.scan.scan import Scan

NO_CALCIFICATION = 6


@dataclass(frozen=True)
class Annotation:
    """One reader's nodule. `voxels` are flat indices into the series."""

    reader: int
    texture: int
    calcification: int
    spiculation: int
    voxels: np.ndarray


def read_message(path: Path) -> tuple[str, ElementTree.Element] | None:
    """The series UID and the content of a CT reading; None for any other XML, such as a radiograph's."""
    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise LungTextureError(f"{path} is damaged ({error}). Download it again, or remove it.") from error
    uid = root.findtext("{*}ResponseHeader/{*}SeriesInstanceUid")
    return (uid.strip(), root) if uid and root.tag.endswith("LidcReadMessage") else None


def read_nodules(message: ElementTree.Element, scan: Scan) -> list[list[Annotation]]:
    """The outlined nodules of a series in its DICOM pixel order, each as the annotations that overlap."""
    nodules: list[list[Annotation]] = []
    for reader, session in enumerate(message.iterfind("{*}readingSession")):
        for element in session.iterfind("{*}unblindedReadNodule"):
            if annotation := _annotation(reader, element, scan):
                shared = [_shared_voxels(annotation, nodule) for nodule in nodules]
                if any(shared):
                    nodules[int(np.argmax(shared))].append(annotation)
                else:
                    nodules.append([annotation])
    return nodules


def _shared_voxels(annotation: Annotation, nodule: list[Annotation]) -> int:
    if any(other.reader == annotation.reader for other in nodule):
        return 0
    return max(len(np.intersect1d(annotation.voxels, other.voxels)) for other in nodule)


def _annotation(reader: int, element: ElementTree.Element, scan: Scan) -> Annotation | None:
    """None for a nodule under 3 mm, which has only a point and no scores."""
    texture, calcification, spiculation = (
        int(element.findtext(f"{{*}}characteristics/{{*}}{name}") or 0)
        for name in ("texture", "calcification", "spiculation")
    )
    drawn: dict[bool, list[np.ndarray]] = {True: [], False: []}
    for roi in element.iterfind("{*}roi"):
        drawn[roi.findtext("{*}inclusion", "").strip().upper() != "FALSE"].append(_enclosed(roi, scan))
    included, excluded = (np.concatenate([np.empty(0, int), *drawn[key]]) for key in (True, False))
    voxels = np.setdiff1d(included, excluded)
    if not (1 <= texture <= 5 and len(voxels)):
        return None
    return Annotation(reader, texture, calcification or NO_CALCIFICATION, spiculation, voxels)


def _enclosed(roi: ElementTree.Element, scan: Scan) -> np.ndarray:
    """LIDC's contours run through the first pixels outside what they enclose."""
    depth, rows, columns = scan.voxels.shape
    points = [
        (int(edge.findtext("{*}xCoord", "")), int(edge.findtext("{*}yCoord", "")))
        for edge in roi.iterfind("{*}edgeMap")
    ]
    if len(points) < 3:
        return np.empty(0, int)
    picture = Image.new("1", (columns, rows))
    ImageDraw.Draw(picture).polygon(points, fill=1)
    ImageDraw.Draw(picture).line([*points, points[0]], fill=0)
    heights = scan.to_world([(0, 0, k) for k in range(depth)])[:, 2]
    k = np.abs(heights - float(roi.findtext("{*}imageZposition", ""))).argmin()
    return np.flatnonzero(np.asarray(picture)) + k * rows * columns
