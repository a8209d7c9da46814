"""Lungs, patterns and nodules in the 3D view. They are coarse, so that making them holds nothing up."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import numpy_to_vtk

from lungtexture.export.codes import LUNG_COLOUR
from lungtexture.nodules.classes import TEXTURE_BY_NAME
from lungtexture.scan.crops import crop
from lungtexture.scan.scan import Scan
from LungTextureCADLib.blocks import overlap, wholeBox
from LungTextureCADLib.jobs import Steps, Updater
from LungTextureCADLib.scene import segments
from LungTextureCADLib.scene.kinds import LUNG_KINDS, TINTED_KINDS
from LungTextureCADLib.scene.reading import SceneReading
from LungTextureCADLib.scene.roles import LUNGS, LUNGS_3D, NODULES_3D, PATTERNS, PATTERNS_3D, SURFACES
from LungTextureCADLib.scene.volumes import FLIP, Frame
from LungTextureCADLib.worker import services
from LungTextureCADLib.worker.runner import ask

Colour = tuple[int, int, int]
STEP_MM = 2.5
DELAY_MS = 500
OPACITY = {LUNGS_3D: 0.15, PATTERNS_3D: 0.55, NODULES_3D: 1.0}
COLOURS = "Colours"


class Surfaces:
    """While they are `shown`, they follow the reading. Patterns that are hidden in the slice views are left out."""

    def __init__(self, reading: SceneReading) -> None:
        self._reading = reading
        self._nodes = reading.nodes
        self._madeOf = self._basis()
        self._updater = Updater(self._update, DELAY_MS, reading.onError)

    @property
    def shown(self) -> bool:
        return any(map(self._nodes.get, SURFACES))

    def show(self, onlyIfShown: bool = False) -> Steps[None]:
        yield self._reading.settleNodules()
        frame = yield from self._reading.ct.frame()
        self._madeOf = self._basis()
        parts = self._parts(frame)
        masks = [mask for role in SURFACES for mask, _colour in parts[role]]
        fields = iter((yield from ask(self._reading.runner, services.soften(masks))))
        if onlyIfShown and not self.shown:
            return
        for role in SURFACES:
            self._setMeshes(role, [_mesh(next(fields), colour) for _mask, colour in parts[role]])
        self._reading.changed()

    def hide(self) -> None:
        for role in SURFACES:
            self._nodes.remove(role)
        self._reading.changed()

    def follow(self) -> None:
        if self._isStale():
            self._updater.request()

    def close(self) -> None:
        self._updater.close()

    def _isStale(self) -> bool:
        return self.shown and self._madeOf != self._basis()

    def _update(self) -> Steps[None]:
        while self._isStale():
            self._madeOf = self._basis()
            yield from self.show(onlyIfShown=True)

    def _basis(self) -> object:
        reading = self._reading
        nodules = [
            (each.measuredMask, each.findings.texture, each.findings.status, each.outdated)
            for each in reading.nodules.all
        ]
        maps = tuple(map(reading.patterns.overlay.version, (PATTERNS, LUNGS)))
        return maps, tuple(nodules), tuple(self._visibleKinds()), reading.patterns.outdated, reading.record.pose

    def _visibleKinds(self) -> list[segments.SegmentKind]:
        node = self._nodes.get(PATTERNS)
        present = [kind for kind in TINTED_KINDS if segments.segmentOf(node, kind.id) and node.GetDisplayNode()]
        return [kind for kind in present if node.GetDisplayNode().GetSegmentVisibility(kind.id)]

    def _parts(self, frame: Frame) -> dict[str, list[tuple[Scan, Colour]]]:
        parts: dict[str, list[tuple[Scan, Colour]]] = {role: [] for role in SURFACES}
        if self._reading.patterns.figures:
            for kind in LUNG_KINDS:
                parts[LUNGS_3D] += [(mask, LUNG_COLOUR) for mask in _coarse(self._nodes.get(LUNGS), kind.id, frame)]
            for kind in self._visibleKinds():
                parts[PATTERNS_3D] += [
                    (mask, kind.colour) for mask in _coarse(self._nodes.get(PATTERNS), kind.id, frame)
                ]
        for result in self._reading.nodules.results(frame):
            if result.mask and result.findings.is_finding:
                parts[NODULES_3D].append((result.mask, TEXTURE_BY_NAME[result.findings.texture].color))
        return parts

    def _setMeshes(self, role: str, meshes: Sequence[Any]) -> None:
        joined = vtk.vtkAppendPolyData()
        for mesh in meshes:
            joined.AddInputData(mesh)
        if not any(mesh.GetNumberOfPoints() for mesh in meshes):
            self._nodes.remove(role)
            return
        joined.Update()
        node = self._nodes.get(role)
        if node:
            node.SetAndObservePolyData(joined.GetOutput())
            return
        node = self._nodes.create(role)
        node.SetAndObservePolyData(joined.GetOutput())
        node.CreateDefaultDisplayNodes()
        with slicer.util.NodeModify(node.GetDisplayNode()) as display:
            display.SetActiveScalar(COLOURS, vtk.vtkAssignAttribute.POINT_DATA)
            display.SetScalarRangeFlag(display.UseDirectMapping)
            display.SetScalarVisibility(True)
            display.SetOpacity(OPACITY[role])


def _coarse(node: Any, segmentId: str, frame: Frame) -> list[Scan]:
    """A segment on a coarse grid, unless nothing of it is left there."""
    masks = []
    for layer in segments.readLayers(node, frame, {segmentId: 1}):
        box = overlap(layer.block.box, wholeBox(frame.scan.voxels.shape))
        i, j, k = np.maximum(np.rint(STEP_MM / frame.scan.spacing), 1).astype(int)
        (value,) = layer.meanings
        voxels = layer.block.within(box)[::k, ::j, ::i] == value
        if voxels.any():
            masks.append(Scan(voxels, crop(frame.scan, box).affine @ np.diag([i, j, k, 1])))
    return masks


def _mesh(field: Scan, colour: Colour) -> Any:
    image = vtk.vtkImageData()
    image.SetDimensions(*field.voxels.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(field.voxels.ravel()))
    contour = vtk.vtkFlyingEdges3D()
    contour.SetInputData(image)
    contour.SetValue(0, services.SURFACE_LEVEL)
    contour.ComputeScalarsOff()
    toRas = vtk.vtkTransform()
    toRas.SetMatrix((FLIP @ field.affine).ravel().tolist())
    placed = vtk.vtkTransformPolyDataFilter()
    placed.SetTransform(toRas)
    placed.SetInputConnection(contour.GetOutputPort())
    placed.Update()
    mesh = placed.GetOutput()
    colours = numpy_to_vtk(np.tile(np.array(colour, np.uint8), (mesh.GetNumberOfPoints(), 1)), deep=True)
    colours.SetName(COLOURS)
    mesh.GetPointData().SetScalars(colours)
    return mesh
