"""Segmentation nodes, written and read through their own label images: exporting them takes a second or more."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

from lungtexture.i18n import translated
from lungtexture.scan.crops import Box
from LungTextureCADLib.blocks import Block, Layer, Runs, wholeBox
from LungTextureCADLib.scene.terminology import Term
from LungTextureCADLib.scene.volumes import FLIP, Frame

LABELMAP = "Binary labelmap"
SAME_AXES = 1e-4  # what saving a scene does to a matrix
SAME_START_VOXELS = 0.05
EDIT_EVENTS = (
    slicer.vtkSegmentation.SourceRepresentationModified,
    slicer.vtkSegmentation.SegmentRemoved,
    slicer.vtkSegmentation.SegmentModified,  # the only one that Undo sends
)


@dataclass(frozen=True)
class SegmentKind:
    """A segment is known by its ID alone: Slicer changes label values as it edits and saves."""

    id: str
    name: str
    colour: tuple[int, int, int]
    term: Term
    value: int = 1


def prepare(node: Any, frame: Frame) -> None:
    """Make a new segmentation lie on a scan's grid, so that Segment Editor paints on that."""
    node.CreateDefaultDisplayNodes()
    node.SetAndObserveTransformNodeID(frame.parent.GetID() if frame.parent else None)
    _setReferenceGeometry(node, frame.local, frame.scan.voxels.shape)


def setSegments(node: Any, frame: Frame, labels: Runs, kinds: Sequence[SegmentKind]) -> None:
    """Segments that share one label image. Those that exist keep their names and how they are shown."""
    image = _emptyImage(frame.local, labels.box)
    image.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
    labels.fill(_voxelsOf(image))
    replaced = [kind.id for kind in kinds if segmentOf(node, kind.id)]
    _eraseFromSharedImages(node, replaced)
    for kind in kinds:
        putOnImage(node, kind, image, kind.value)
    if replaced:
        image.Modified()


def putOnImage(node: Any, kind: SegmentKind, image: Any, value: int) -> None:
    """Make a segment, new or not, stand for a value of a label image."""
    existing = segmentOf(node, kind.id)
    segment = existing or slicer.vtkSegment()
    segment.SetLabelValue(value)
    segment.AddRepresentation(LABELMAP, image)
    if not existing:
        describe(segment, kind)
        node.GetSegmentation().AddSegment(segment, kind.id)


def removeSegments(node: Any, segmentIds: Iterable[str]) -> None:
    """Left to itself, Slicer would first copy each into an image of its own."""
    present = [segmentId for segmentId in segmentIds if segmentOf(node, segmentId)]
    _eraseFromSharedImages(node, present)
    for segmentId in present:
        segmentOf(node, segmentId).AddRepresentation(LABELMAP, slicer.vtkOrientedImageData())
    for segmentId in present:
        node.GetSegmentation().RemoveSegment(segmentId)


def imageOf(node: Any, segmentId: str) -> Any:
    """None for a segment that is missing or has no voxels."""
    segment = segmentOf(node, segmentId)
    image = segment.GetRepresentation(LABELMAP) if segment else None
    return image if image and not image.IsEmpty() and image.GetPointData().GetScalars() else None


def valuesOn(node: Any, image: Any) -> dict[str, int]:
    """The label value of each segment that shares an image."""
    sharing = (each for each in node.GetSegmentation().GetSegmentIDs() if imageOf(node, each) is image)
    return {segmentId: segmentOf(node, segmentId).GetLabelValue() for segmentId in sharing}


def writableBlock(image: Any, frame: Frame) -> Block | None:
    """A label image's own voxels, if they lie on the scan's grid."""
    start = _startOn(image, frame.local)
    return None if start is None else Block(_voxelsOf(image), start.tolist())


def addEmptySegment(node: Any, kind: SegmentKind) -> None:
    node.GetSegmentation().AddEmptySegment(kind.id, kind.name)
    describe(segmentOf(node, kind.id), kind)


def describe(segment: Any, kind: SegmentKind) -> None:
    segment.SetName(translated(kind.name))
    segment.SetColor(*(channel / 255 for channel in kind.colour))
    segment.SetTerminology(kind.term.entry)


def segmentOf(node: Any, segmentId: str) -> Any:
    return node.GetSegmentation().GetSegment(segmentId) if node else None


def readLayers(node: Any, frame: Frame, meanings: Mapping[str, int]) -> list[Layer]:
    """The segments with these IDs on the scan's grid, as views of their voxels where they lie on it already."""
    byImage: dict[Any, dict[int, int]] = {}
    for segmentId, meaning in meanings.items():
        if image := imageOf(node, segmentId):
            byImage.setdefault(image, {})[segmentOf(node, segmentId).GetLabelValue()] = meaning
    return [Layer(_blockOf(image, frame), values) for image, values in byImage.items()]


def regrid(node: Any, old: np.ndarray, new: np.ndarray, shape: Sequence[int]) -> None:
    """Follow a CT whose own matrix has changed, unless the segmentation has been moved with it."""
    segmentation = node.GetSegmentation()
    for index in range(segmentation.GetNumberOfLayers()):
        image = segmentation.GetLayerDataObject(index)
        start = _startOn(image, old)
        if start is not None:
            shift = np.eye(4)
            shift[:3, 3] = start[::-1] - image.GetExtent()[::2]
            image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(FLIP @ new @ shift))
    _setReferenceGeometry(node, new, shape)


def _eraseFromSharedImages(node: Any, segmentIds: Sequence[str]) -> None:
    """Values that no segment stands for would turn up in the next segment that is added."""
    for image in filter(None, {imageOf(node, segmentId) for segmentId in segmentIds}):
        values = valuesOn(node, image)
        if values.keys() - set(segmentIds):
            erased = [value for segmentId, value in values.items() if segmentId in segmentIds]
            for plane in _voxelsOf(image):
                for value in erased:
                    plane[plane == value] = 0
            image.Modified()


def _setReferenceGeometry(node: Any, local: np.ndarray, shape: Sequence[int]) -> None:
    converter = slicer.vtkSegmentationConverter
    geometry = converter.SerializeImageGeometry(_emptyImage(local, wholeBox(shape)))
    node.GetSegmentation().SetConversionParameter(converter.GetReferenceImageGeometryParameterName(), geometry)


def _emptyImage(local: np.ndarray, box: Box) -> Any:
    image = slicer.vtkOrientedImageData()
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(FLIP @ local))
    image.SetExtent(*(end for side in reversed(box) for end in (side.start, side.stop - 1)))
    return image


def _startOn(image: Any, local: np.ndarray) -> np.ndarray | None:
    """The (k, j, i) of an image's first voxel on a grid, if its voxels are that grid's."""
    matrix = slicer.util.vtkMatrixFromArray(np.eye(4))
    image.GetImageToWorldMatrix(matrix)
    toGrid = np.linalg.solve(FLIP @ local, slicer.util.arrayFromVTKMatrix(matrix))
    shift = np.rint(toGrid[:3, 3])
    parallel = np.allclose(toGrid[:3, :3], np.eye(3), atol=SAME_AXES)
    aligned = parallel and np.allclose(toGrid[:3, 3], shift, atol=SAME_START_VOXELS)
    return (shift.astype(int) + image.GetExtent()[::2])[::-1] if aligned else None


def _blockOf(image: Any, frame: Frame) -> Block:
    start = _startOn(image, frame.local)
    if start is None:
        source = image
        image = slicer.vtkOrientedImageData()
        grid = _emptyImage(frame.local, wholeBox(frame.scan.voxels.shape))
        slicer.vtkOrientedImageDataResample.ResampleOrientedImageToReferenceOrientedImage(source, grid, image)
        start = np.array(image.GetExtent()[::2][::-1])
    return Block(_voxelsOf(image), start.tolist())


def _voxelsOf(image: Any) -> np.ndarray:
    return np.asarray(vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1]))
