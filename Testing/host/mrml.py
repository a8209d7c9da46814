"""The scene, the module logics and the file readers, wired together as the application does."""

from pathlib import Path

import slicer
import vtk

MODULE_LOGICS = {
    "Colors": slicer.vtkMRMLColorLogic,
    "Volumes": slicer.vtkSlicerVolumesLogic,
    "Markups": slicer.vtkSlicerMarkupsLogic,
    "Terminologies": slicer.vtkSlicerTerminologiesModuleLogic,
    "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "SubjectHierarchy": slicer.vtkSlicerSubjectHierarchyModuleLogic,
    "Tables": slicer.vtkSlicerTablesLogic,
    "Transforms": slicer.vtkSlicerTransformLogic,
    "Data": slicer.vtkSlicerDataModuleLogic,
}


@vtk.calldata_type(vtk.VTK_OBJECT)
def _remove_tree_item(scene, _event, node):
    """The application's subject hierarchy plugins do this. Here only a loaded scene or a script makes such items."""
    if not scene.IsClosing() and node.IsA("vtkMRMLDisplayableNode"):
        tree = scene.GetSubjectHierarchyNode()
        if item := tree.GetItemByDataNode(node):
            tree.RemoveItem(item, False, False)


class Core:
    """Sets `slicer.mrmlScene`, and owns the logics that work on it."""

    def __init__(self, temporary_path):
        scene = slicer.mrmlScene = slicer.vtkMRMLScene()
        crosshair = slicer.vtkMRMLCrosshairNode()
        crosshair.SetCrosshairName("default")
        scene.AddNode(crosshair)
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
        self.application_logic = slicer.vtkSlicerApplicationLogic()
        self.application_logic.SetMRMLScene(scene)
        self.application_logic.SetTemporaryPath(temporary_path)
        self.application_logic.SetSliceLogics(vtk.vtkCollection())
        self.application_logic.SetViewLogics(vtk.vtkCollection())
        self.remote_io = slicer.vtkMRMLRemoteIOLogic()
        self.remote_io.SetMRMLScene(scene)
        self.remote_io.GetCacheManager().SetRemoteCacheDirectory(temporary_path)
        self.remote_io.AddDataIOToScene()
        self.logics = {name: self._module_logic(name, cls()) for name, cls in MODULE_LOGICS.items()}
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, _remove_tree_item)

    def _module_logic(self, name, logic):
        logic.SetMRMLApplicationLogic(self.application_logic)
        warnings = vtk.vtkObject.GetGlobalWarningDisplay()
        vtk.vtkObject.SetGlobalWarningDisplay(False)  # The wheel has none of the terminology files that load here.
        logic.SetMRMLScene(slicer.mrmlScene)
        vtk.vtkObject.SetGlobalWarningDisplay(warnings)
        self.application_logic.SetModuleLogic(name, logic)
        return logic


class qSlicerCoreIOManager:
    """Volumes and .mrb scenes, for the functions of `slicer.util`."""

    def __init__(self, core):
        self._core = core

    def loadNodes(self, fileType, properties, loadedNodes, userMessages):
        if fileType == "SceneFile":
            return slicer.mrmlScene.ReadFromMRB(properties["fileName"], properties.get("clear", False), userMessages)
        if fileType != "VolumeFile":
            raise NotImplementedError(f"The test host does not read a {fileType}")
        name = properties.get("name", Path(properties["fileName"]).name.partition(".")[0])
        node = self._core.logics["Volumes"].AddArchetypeVolume(properties["fileName"], name, 0)
        if node:
            loadedNodes.AddItem(node)
        if node and properties.get("show", True):
            self._core.application_logic.GetSelectionNode().SetActiveVolumeID(node.GetID())
            self._core.application_logic.PropagateVolumeSelection()
        return node is not None

    def saveNodes(self, fileType, properties, userMessages):
        if fileType != "SceneFile":
            raise NotImplementedError(f"The test host does not write a {fileType}")
        return slicer.mrmlScene.WriteToMRB(properties["fileName"], None, userMessages)
