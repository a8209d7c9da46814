"""Slice views, rendered off screen by Slicer's own slice logic and displayable managers, and their layout."""

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

from host.signals import Emitter

VIEW_SIZE = 420
ORIENTATIONS = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
FOUR_UP = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView
LAYOUTS = {FOUR_UP: tuple(ORIENTATIONS), slicer.vtkMRMLLayoutNode.SlicerLayoutSideBySideView: ("Red", "Yellow")}
MANAGERS = ("vtkMRMLSegmentationsDisplayableManager2D", "vtkMRMLMarkupsDisplayableManager")


class qMRMLSliceView:
    """Renders only when its picture is asked for, and only if a render has been scheduled since the last one."""

    def __init__(self, logic):
        self._logic = logic
        self._stale = True
        self._window = vtk.vtkRenderWindow()
        self._window.SetOffScreenRendering(True)
        self._window.SetMultiSamples(0)
        self._window.SetSize(VIEW_SIZE, VIEW_SIZE)
        renderer = vtk.vtkRenderer()
        renderer.GetActiveCamera().ParallelProjectionOn()
        self._window.AddRenderer(renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor()
        self._interactor.SetRenderWindow(self._window)
        self._interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        self._interactor.EnableRenderOff()
        self._interactor.Initialize()
        self._add_image(renderer)
        self._add_managers(renderer)

    def _add_image(self, renderer):
        self._mapper = vtk.vtkImageMapper()
        self._mapper.SetColorWindow(255)
        self._mapper.SetColorLevel(127.5)
        self._image = vtk.vtkActor2D()
        self._image.SetMapper(self._mapper)
        self._image.GetProperty().SetDisplayLocationToBackground()
        renderer.AddViewProp(self._image)
        self._logic.AddObserver(vtk.vtkCommand.ModifiedEvent, lambda *_: self.scheduleRender())

    def _add_managers(self, renderer):
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        factory.SetMRMLApplicationLogic(self._logic.GetMRMLApplicationLogic())
        for name in MANAGERS:
            if not factory.IsDisplayableManagerRegistered(name):
                factory.RegisterDisplayableManager(name)
        self._managers = slicer.vtkMRMLDisplayableManagerGroup()
        self._managers.Initialize(factory, renderer)
        self._managers.SetMRMLDisplayableNode(self._logic.GetSliceNode())
        self._managers.AddObserver(vtk.vtkCommand.UpdateEvent, lambda *_: self.scheduleRender())
        self._observer = slicer.vtkMRMLSliceViewInteractorStyle()
        self._observer.SetSliceLogic(self._logic)
        self._observer.SetDisplayableManagers(self._managers)
        self._observer.SetInteractor(self._interactor)

    def renderWindow(self):
        return self._window

    def interactorStyle(self):
        return self._interactor.GetInteractorStyle()

    def scheduleRender(self):
        self._stale = True

    def forceRender(self):
        connection = self._logic.GetImageDataConnection()
        self._mapper.SetInputConnection(connection)
        self._image.SetVisibility(connection is not None)
        self._window.Render()
        pixels = vtk.vtkUnsignedCharArray()
        width, height = self._window.GetSize()
        self._window.GetPixelData(0, 0, width - 1, height - 1, 0, pixels, 0)
        self._picture = np.array(vtk_to_numpy(pixels)).reshape(height, width, 3)[::-1]
        self._stale = False

    def _pixels(self):
        if self._stale:
            self.forceRender()
        return self._picture


class qMRMLSliceWidget:
    def __init__(self, name, application_logic):
        self._logic = slicer.vtkMRMLSliceLogic()
        self._logic.SetMRMLApplicationLogic(application_logic)
        self._logic.SetMRMLScene(slicer.mrmlScene)
        application_logic.GetSliceLogics().AddItem(self._logic)
        node = self._logic.AddSliceNode(name)
        node.SetDefaultOrientation(ORIENTATIONS[name])
        node.SetMappedInLayout(True)
        self._view = qMRMLSliceView(self._logic)
        self._fit_to_view()
        node.SetOrientationToDefault()
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndBatchProcessEvent, self._fit_to_view, -10.0)

    def _fit_to_view(self, *_):
        self._logic.ResizeSliceNode(VIEW_SIZE, VIEW_SIZE)
        self.mrmlSliceNode().Modified()  # Displayable managers catch up with a loaded scene only when asked to draw.

    def _pixels_at(self, width, height):
        """What the view shows, drawn at another size."""
        self._resize(width, height)
        pixels = self._view._pixels()
        self._resize(VIEW_SIZE, VIEW_SIZE)
        return pixels

    def _resize(self, width, height):
        node = self.mrmlSliceNode()
        *field, depth = node.GetFieldOfView()
        pixel_mm = min(field) / min(width, height)
        self._view.renderWindow().SetSize(width, height)
        node.SetDimensions(width, height, 1)
        node.SetFieldOfView(width * pixel_mm, height * pixel_mm, depth)

    def sliceLogic(self):
        return self._logic

    def mrmlSliceNode(self):
        return self._logic.GetSliceNode()

    def mrmlSliceCompositeNode(self):
        return self._logic.GetSliceCompositeNode()

    def sliceView(self):
        return self._view

    def interactorStyle(self):
        return self._view.interactorStyle()


class qMRMLThreeDView:
    def resetFocalPoint(self):
        """There is no camera."""


class qMRMLThreeDWidget:
    def threeDView(self):
        return qMRMLThreeDView()


class qSlicerLayoutManager(Emitter):
    """The three slice views, of which a layout may show fewer. The 3D view draws nothing."""

    _SIGNALS = ("layoutChanged(int)",)
    threeDViewCount = 1

    def __init__(self, application_logic):
        self._add_signals()
        self._widgets = {name: qMRMLSliceWidget(name, application_logic) for name in ORIENTATIONS}
        self._logics = application_logic.GetSliceLogics()
        self._layout = FOUR_UP
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndCloseEvent, lambda *_: self.setLayout(FOUR_UP))

    @property
    def layout(self):
        return self._layout

    def setLayout(self, layout, /):
        changed, self._layout = layout != self._layout, layout
        for name, widget in self._widgets.items():
            widget.mrmlSliceNode().SetMappedInLayout(name in LAYOUTS[layout])
        if changed:
            self.layoutChanged(layout)

    def threeDWidget(self, index, /):
        return qMRMLThreeDWidget() if index == 0 else None

    def sliceViewNames(self):
        return tuple(self._widgets)

    def sliceWidget(self, name):
        return self._widgets.get(name)

    def mrmlSliceLogics(self):
        return self._logics
