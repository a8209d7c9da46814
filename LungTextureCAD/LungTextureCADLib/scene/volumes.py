"""Volume nodes as the engine's scans, in world coordinates whatever their parent transform."""

import itertools
import zlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike
from slicer.i18n import tr as _
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from lungtexture.anatomy.midline import Midline, find_midline
from lungtexture.anatomy.quality import ScanQuality
from lungtexture.errors import LungTextureError
from lungtexture.export.cautions import quality_line, scan_cautions
from lungtexture.scan.gaps import Gaps, find_gaps
from lungtexture.scan.hounsfield import check_shape, check_volume
from lungtexture.scan.scan import Scan
from lungtexture.scan.stacking import EvenGrid, ShiftedSlicesError, even_grid
from LungTextureCADLib.blocks import LoadedCt, rightHanded
from LungTextureCADLib.jobs import Steps
from LungTextureCADLib.scene import tree
from LungTextureCADLib.scene.origin import Origin, OriginRecord, storeOrigin
from LungTextureCADLib.scene.pose import POSE_SAMPLES, SAME_PLACE_MM, Pose
from LungTextureCADLib.scene.records import OnDamaged
from LungTextureCADLib.scene.views import setLungWindow
from LungTextureCADLib.worker import services
from LungTextureCADLib.worker.orders import HeldScan
from LungTextureCADLib.worker.runner import Runner, ask

FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])  # RAS to LPS, and back
WARP_SAMPLES = 25  # along each side of a slice; the transform is taken as linear between them
SLICE_SAMPLES = 5
WHOLE_SLICE_MM = 0.25  # a slice whose points move alike to within this is shifted, not warped


_owners = itertools.count()


def flipped(point: ArrayLike) -> np.ndarray:
    """An RAS point as LPS, or the reverse."""
    return np.asarray(np.asarray(point, float) * FLIP.diagonal()[:3] + 0.0)  # never -0.0


@dataclass(frozen=True, eq=False)
class Frame:
    """A scan in world coordinates, and where segments on its grid go: LPS `local`, under the transform `parent`."""

    scan: Scan
    local: np.ndarray
    parent: Any
    key: Hashable
    ownSlices: bool

    @cached_property
    def gaps(self) -> Gaps | None:
        return find_gaps(self.scan)

    @cached_property
    def midline(self) -> Midline | None:
        return find_midline(self.scan)


def addVolume(ct: LoadedCt, name: str) -> Any:
    image = vtk.vtkImageData()
    image.SetDimensions(*ct.slabs[0].shape[:0:-1], sum(map(len, ct.slabs)))
    image.AllocateScalars(vtk.VTK_SHORT, 1)
    unfilled = vtk_to_numpy(image.GetPointData().GetScalars())
    while ct.slabs:
        slab = ct.slabs.pop(0).ravel()
        unfilled[: len(slab)], unfilled = slab, unfilled[len(slab) :]
    volume = slicer.mrmlScene.CreateNodeByClass("vtkMRMLScalarVolumeNode")
    volume.UnRegister(None)
    volume.SetName(slicer.mrmlScene.GenerateUniqueName(name))
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(FLIP @ ct.affine))
    origin = ct.origin
    storeOrigin(
        volume, OriginRecord(ct.info, origin.dicom_files, ct.affine.tolist(), origin.identifiers, images=origin.images)
    )
    slicer.mrmlScene.AddNode(volume)
    tree.putUnderPatient(volume, ct.origin.identifiers)
    setLungWindow(volume)  # first, or Slicer would stall on a histogram for a window of its own
    volume.SetAndObserveImageData(image)
    return volume


class Ct:
    """A volume node, read as a CT. `onRead` is called when more has become known of it.

    `keepsOwnSlices` is false while the CT has results of a release that resampled under any non-linear transform.
    """

    def __init__(self, volume: Any, runner: Runner, onRead: Callable[[], None], onDamaged: OnDamaged) -> None:
        self.volume = volume
        self.keepsOwnSlices = True
        self._onRead = onRead
        self.origin = Origin(volume, runner, onDamaged)
        self._runner = runner
        self._owner = next(_owners)
        self._checksums: dict[int, int] = {}
        self._frame: Frame | None = None
        self._judged: tuple[Hashable, ScanQuality] | None = None

    @property
    def voxelsKey(self) -> int:
        """Changes whenever the voxels may have."""
        return int(self.volume.GetImageData().GetMTime()) if self.hasVoxels else 0

    @property
    def hasVoxels(self) -> bool:
        image = self.volume.GetImageData()
        return bool(image and image.GetPointData().GetScalars())

    @property
    def linearParent(self) -> Any:
        parent = self.volume.GetParentTransformNode()
        return parent if parent and parent.IsTransformToWorldLinear() else None

    def key(self) -> Hashable:
        """Changes whenever the scan may have."""
        parent = self.parentMatrix()
        place = np.array(self.pose().landmarks if parent is None else [parent, self._ownMatrix()])
        return self.voxelsKey, place.tobytes(), self.volume.GetTransformNodeID(), self.origin.instances

    def pose(self) -> Pose:
        scan = self._localScan()
        matrix = self.parentMatrix()
        shape = scan.voxels.shape[:3]
        voxels = _lattice(*(np.linspace(0, size - 1, POSE_SAMPLES).round() for size in shape)).reshape(-1, 3)
        world = None if matrix is None else (matrix @ scan.affine).tolist()
        return Pose(list(shape), scan.affine.tolist(), world, self._toWorld(scan.to_world(voxels)).round(3).tolist())

    def parentMatrix(self) -> np.ndarray | None:
        """From the volume's own LPS to the world's, or None under a non-linear transform."""
        if not self.volume.GetParentTransformNode():
            return np.eye(4)
        parent = self.linearParent
        return FLIP @ slicer.util.arrayFromTransformMatrix(parent, toWorld=True) @ FLIP if parent else None

    def checksum(self) -> int:
        """Of the voxels."""
        if self.voxelsKey not in self._checksums:
            checksum = 0
            for plane in self._localScan().voxels:
                checksum = zlib.crc32(plane, checksum)
            self._checksums = {self.voxelsKey: checksum}
        return self._checksums[self.voxelsKey]

    def prepare(self) -> Steps[None]:
        """Do now what the first request would otherwise wait for."""
        frame = yield from self.frame()
        self._judged = frame.key, (yield from ask(self._runner, services.prepare(self.held(frame))))
        self.checksum()
        self._onRead()

    @property
    def readyFrame(self) -> Frame | None:
        """What `frame` gives, if that needs no waiting."""
        frame = self._frame
        return frame if frame and (frame.key, frame.ownSlices) == (self.key(), self._usesOwnSlices) else None

    def requireUnchanged(self, frame: Frame) -> None:
        if frame.key != self.key():
            raise LungTextureError(_("The CT was changed or moved during the analysis. Analyze it again."))

    def held(self, frame: Frame) -> HeldScan:
        """The frame's scan, as an order's argument."""
        return HeldScan(self._owner, (frame.key, frame.ownSlices), frame.scan)

    def release(self) -> None:
        """Free the worker's copy."""
        self._runner.release(self._owner)

    def check(self) -> None:
        """Refuse what is not a CT in Hounsfield units."""
        if self.volume.IsA("vtkMRMLLabelMapVolumeNode"):
            raise LungTextureError(_("This is a label map, not a CT. Choose the CT that it was drawn on."))
        scan = self._localScan()
        check_volume(scan.voxels, scan.affine)

    def cautions(self) -> tuple[str, ...]:
        """Those of the last frame, or before there is one, what loading found."""
        if self._frame:
            return tuple(scan_cautions(self._frame.scan.info, self._frame.gaps))
        stored = self.origin.stored
        if stored is None or not self.hasVoxels:
            return ()
        scan = self._localScan()
        scan = replace(scan, info=stored.infoAt(scan.affine))
        return tuple(scan_cautions(scan.info, find_gaps(scan)))

    def qualityLine(self, ofAnalysis: ScanQuality | None) -> str:
        """As the analysis judged it, or else `prepare`. Empty while neither has."""
        frame = self._frame
        if frame is None:
            return ofAnalysis.text if ofAnalysis else ""
        quality = ofAnalysis
        if quality is None and self._judged and self._judged[0] == frame.key:
            quality = self._judged[1]
        return quality_line(quality, frame.scan.info, frame.gaps) if quality else ""

    def frame(self, ownSlices: bool = False) -> Steps[Frame]:
        """The checked CT as it is now: its own voxels, or under a non-linear transform a copy on an even grid.

        `ownSlices` overrules `keepsOwnSlices`, for a new analysis.
        """
        ownSlices = ownSlices or self._usesOwnSlices
        while self._frame is None or (self._frame.key, self._frame.ownSlices) != (self.key(), ownSlices):
            self._frame = None
            self.check()
            yield from self.origin.checkFile(self._localScan().voxels.shape, self._ownMatrix())
            origin = yield from self.origin.read()
            key = self.key()
            matrix = self.parentMatrix()
            scan = self._localScan()
            if matrix is None:
                scan = yield from self._evened(replace(scan, info=origin.infoAt(scan.affine)), ownSlices)
                self._frame = Frame(scan, scan.affine, None, key, ownSlices)
            else:
                inWorld = Scan(scan.voxels, matrix @ scan.affine, origin.infoAt(matrix @ scan.affine))
                self._frame = Frame(inWorld, scan.affine, self.linearParent, key, ownSlices)
            self._onRead()
        return self._frame

    @property
    def _usesOwnSlices(self) -> bool:
        return self.keepsOwnSlices or self.parentMatrix() is not None

    def _ownMatrix(self) -> np.ndarray:
        matrix = vtk.vtkMatrix4x4()
        self.volume.GetIJKToRASMatrix(matrix)
        return np.asarray(FLIP @ slicer.util.arrayFromVTKMatrix(matrix))

    def _localScan(self) -> Scan:
        voxels = np.zeros((0, 0, 0), np.int16)
        if self.hasVoxels:
            image = self.volume.GetImageData()
            values = vtk_to_numpy(image.GetPointData().GetScalars())
            voxels = values.reshape(image.GetDimensions()[::-1] + values.shape[1:])
        return rightHanded(Scan(voxels, self._ownMatrix()))

    def _toWorld(self, points: np.ndarray, inverse: bool = False) -> np.ndarray:
        """(n, 3) LPS points through the parent transforms."""
        transform = vtk.vtkGeneralTransform()
        ends = [self.volume.GetParentTransformNode(), None]
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*(ends[::-1] if inverse else ends), transform)
        given = vtk.vtkPoints()
        moved = vtk.vtkPoints()
        given.SetData(numpy_to_vtk(np.ascontiguousarray(flipped(points)), deep=True))
        moved.SetDataTypeToDouble()
        transform.TransformPoints(given, moved)
        return flipped(vtk_to_numpy(moved.GetData()))

    def _evened(self, scan: Scan, ownSlices: bool) -> Steps[Scan]:
        grid = self._gridOfMovedSlices(scan) if ownSlices else None
        if grid is None:
            return (yield from self._unwarped(scan, gapped=ownSlices and find_gaps(scan) is not None))
        check_shape((grid.count, *scan.voxels.shape[1:]))
        return grid.filled(scan.voxels, replace(scan.info, slice_positions=()))

    def _gridOfMovedSlices(self, scan: Scan) -> EvenGrid | None:
        """If the transform only shifts whole slices, as the DICOM module's does for uneven ones: the grid they form."""
        count, rows, columns = scan.voxels.shape
        across = (np.linspace(0, size - 1, SLICE_SAMPLES) for size in (rows, columns))
        points = scan.to_world(_lattice(np.arange(count), *across).reshape(count, -1, 3))
        shifts = self._toWorld(points.reshape(-1, 3)).reshape(points.shape) - points
        positions = points[:, 0] + shifts[:, 0]
        whole = np.ptp(shifts, axis=1).max() <= WHOLE_SLICE_MM
        if not whole or (np.diff(scan.to_index(positions)[:, 2]) * scan.spacing[2] <= SAME_PLACE_MM).any():
            return None
        try:
            return even_grid(scan.affine, positions)
        except ShiftedSlicesError:
            return None

    def _unwarped(self, scan: Scan, gapped: bool) -> Steps[Scan]:
        """The scan resampled on its own axes and spacing, over all that the transform makes of it."""
        reach = scan.to_index(self.pose().landmarks)
        first = np.floor(reach.min(axis=0) + 0.5)
        last = np.floor(reach.max(axis=0) + 0.5)
        affine = scan.affine.copy()
        affine[:3, 3] = scan.to_world(first)
        shape = tuple(int(size) for size in (last - first + 1)[::-1])
        voxels = _lattice(np.arange(shape[0]), *(np.linspace(0, size - 1, WARP_SAMPLES) for size in shape[1:]))
        grid = Scan(scan.voxels, affine, replace(scan.info, slice_positions=()))
        sources = scan.to_index(self._toWorld(grid.to_world(voxels.reshape(-1, 3)), inverse=True))
        sources = np.moveaxis(sources[:, ::-1].reshape(voxels.shape), -1, 1)
        resampled = yield from ask(self._runner, services.unwarp(scan.voxels, sources, shape, gapped))
        return replace(grid, voxels=resampled)


def _lattice(k: np.ndarray, j: np.ndarray, i: np.ndarray) -> np.ndarray:
    """(i, j, k) for every combination, as [k, j, i, 3]."""
    return np.stack(np.meshgrid(k, j, i, indexing="ij")[::-1], axis=-1)
