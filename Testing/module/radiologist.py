"""The steps that the module's tests share."""

import numpy as np
import slicer
import vtk
from scipy import ndimage
from vtkmodules.util.numpy_support import vtk_to_numpy

from host.application import PANEL_HEIGHT, PANEL_WIDTH
from lungtexture.scan.crops import crop
from lungtexture.simulation.phantom import NODULES

FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])
NON_SOLID, PART_SOLID, SOLID = (np.array(nodule.point) * (-1, -1, 1) for nodule in NODULES)
CHEST_WALL = np.array([0.0, 92.0, 0.0])


def inside(labels, value, affine):
    """The RAS point that lies deepest in a label."""
    depth = ndimage.distance_transform_edt(labels[::2, ::2, ::2] == value)
    index = 2 * np.array(np.unravel_index(depth.argmax(), depth.shape))
    return (FLIP @ affine @ (*index[::-1], 1))[:3]


def slab_around(scan, s_mm, reach_mm=14):
    """A few slices, which are analysed in a fraction of the time."""
    first, last = (round(scan.to_index((0, 0, s_mm + step))[2]) for step in (-reach_mm, reach_mm))
    return crop(scan, (slice(max(first, 0), last + 1), *(slice(0, size) for size in scan.voxels.shape[1:])))


def is_tinted(pixel):
    return np.ptp(pixel) > 20


def reopen(host, folder):
    slicer.util.saveScene(str(folder / "reading.mrb"))
    slicer.mrmlScene.Clear()
    host.settle()
    slicer.util.loadScene(str(folder / "reading.mrb"))
    host.settle()


def slice_shifter(shifts_mm, first_mm, step_mm):
    """As the DICOM loader makes it: a grid that moves each slice along S by an amount of its own."""
    grid = vtk.vtkImageData()
    grid.SetDimensions(2, 2, len(shifts_mm))
    grid.SetOrigin(-300, -300, first_mm)
    grid.SetSpacing(600, 600, step_mm)
    grid.AllocateScalars(vtk.VTK_DOUBLE, 3)
    transform = slicer.vtkOrientedGridTransform()
    transform.SetDisplacementGridData(grid)
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLGridTransformNode")
    node.SetAndObserveTransformToParent(transform)
    shifts = vtk_to_numpy(grid.GetPointData().GetScalars()).reshape(-1, 4, 3)
    shifts[:] = 0
    shifts[..., 2] = np.reshape(shifts_mm, (len(shifts_mm), -1))
    return node


def fits(host):
    """Whether the open tab needs no scroll bar on a screen of 1920 x 1080."""
    window = slicer.util.mainWindow()
    size = window.size
    window.resize(PANEL_WIDTH, PANEL_HEIGHT)
    for _ in range(3):
        host.settle()
    panel = host.widget.parent
    width, height = panel.width, panel.height
    window.resize(size)
    host.settle()
    return width <= PANEL_WIDTH and height <= PANEL_HEIGHT


def node_ids():
    return {node.GetID() for node in slicer.mrmlScene.GetNodes() if not node.IsA("vtkMRMLSubjectHierarchyNode")}


class Radiologist:
    def __init__(self, host):
        self.host = host

    @property
    def ui(self):
        return self.host.widget.ui

    @property
    def logic(self):
        return self.host.widget.logic

    @property
    def ct(self):
        return self.ui.ctSelector.currentNode()

    @property
    def figures(self):
        return self.logic.figures(self.ct)

    @property
    def findings(self):
        return [nodule.findings for nodule in self.logic.nodules(self.ct)]

    def add(self, scan, name="CT"):
        """Put a volume in the scene as any other module would, and choose it."""
        volume = slicer.util.addVolumeFromArray(scan.voxels, FLIP @ scan.affine, name)
        self.ui.ctSelector.setCurrentNode(volume)
        self.host.settle()
        return volume

    def press(self, name, *answers):
        """Press a button, and wait for the long job that it may start."""
        self.host.answers.extend(answers)
        self.host.press(self.reach(name))
        self.wait()

    def reach(self, name):
        """A widget, with the tab and the form that hold it opened."""
        ui, widget = self.ui, getattr(self.ui, name)
        self.host.turn_to(widget)
        for form, button in ((ui.correctionSection, ui.correctButton), (ui.scanMarkSection, ui.scanMarkButton)):
            if form.isAncestorOf(widget) and not button.checked:
                self.host.press(button)
        return widget

    def wait(self):
        while True:
            self.host.wait_until(lambda: not self.ui.progressRow.visible)
            self.host.settle()
            if not self.ui.progressRow.visible:
                return

    def analyze(self):
        self.press("analyzeButton")

    def mark(self, ras, view="Red"):
        self.host.press(self.ui.markButton)
        self.host.click(view, ras)
        self.catch_up()

    def catch_up(self):
        self.logic.update(self.ct)
        self.host.settle()

    def choose(self, name, text):
        box = self.reach(name)
        assert box.enabled and box.visible and box.findText(text) >= 0
        box.currentIndex = box.findText(text)
        self.host.settle()

    def table(self, name):
        table = getattr(self.ui, name)
        rows, columns = range(table.rowCount), range(table.columnCount)
        return [[table.item(row, column).text() for column in columns] for row in rows]

    def message(self):
        """The one message that is shown next."""
        self.host.wait_until(lambda: self.host.messages, seconds=60)
        (text,) = self.host.messages
        self.host.messages.clear()
        self.host.settle()
        return text

    def edit(self, name):
        """Press a button that opens Segment Editor, come back, and return the segmentation that it was given."""
        self.press(name)
        self.host.wait_until(lambda: slicer.util.selectedModule() == "SegmentEditor", seconds=60)
        slicer.util.moduleSelector().selectModule("LungTextureCAD")
        return slicer.util.getModuleWidget("SegmentEditor").editor.segmentationNode()

    def paint(self, segmentation, segment_id, ras, radius_mm, erase=False):
        """A ball, applied by Segment Editor's own logic with its default settings. Returns its Undo."""
        editor, settings = slicer.vtkSlicerSegmentEditorLogic(), slicer.vtkMRMLSegmentEditorNode()
        slicer.mrmlScene.AddNode(settings)
        editor.SetMRMLScene(slicer.mrmlScene)
        editor.SetSegmentEditorNode(settings)
        editor.SetSegmentationHistory(slicer.vtkSegmentationHistory())
        editor.SetSegmentationNode(segmentation)
        editor.SetSourceVolumeNode(self.ct)
        editor.SetCurrentSegmentID(segment_id)
        editor.ResetModifierLabelmapToDefault()
        brush, matrix = editor.GetModifierLabelmap(), vtk.vtkMatrix4x4()
        brush.GetImageToWorldMatrix(matrix)
        to_world = slicer.util.arrayFromVTKMatrix(matrix)
        if parent := segmentation.GetParentTransformNode():
            to_world = slicer.util.arrayFromTransformMatrix(parent, toWorld=True) @ to_world
        centre = np.linalg.solve(to_world, (*ras, 1))[2::-1]
        voxels = vtk_to_numpy(brush.GetPointData().GetScalars()).reshape(brush.GetDimensions()[::-1])
        axes = zip(np.indices(voxels.shape, sparse=True), centre, brush.GetSpacing()[::-1], strict=True)
        voxels[
            sum(((index - middle) * step).astype(np.float32) ** 2 for index, middle, step in axes) <= radius_mm**2
        ] = 1
        brush.Modified()
        editor.SaveStateForUndo()
        mode = editor.ModificationModeRemove if erase else editor.ModificationModeAdd
        editor.ModifySegmentByLabelmap(segmentation, segment_id, brush, mode, True, False)
        return editor.Undo
