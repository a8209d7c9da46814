"""Places in the Data module's tree of patients and studies."""

from typing import Any

import slicer

from lungtexture.scan.scan import Identifiers

DICOM_UID = "DICOM"


def putBeside(node: Any, volume: Any) -> None:
    """Give a node its CT's study or folder, unless it has been put somewhere already."""
    tree = _tree()
    parent = _parentOf(volume)
    if parent != tree.GetSceneItemID() and _parentOf(node) == tree.GetSceneItemID():
        tree.CreateItem(parent, node)


def putUnderPatient(volume: Any, identifiers: Identifiers | None) -> None:
    """Only a patient who is in the tree already, so that a scene gains no identifier that it did not have."""
    tree = _tree()
    if not (identifiers and identifiers.patient_id and identifiers.study_uid):
        return
    patient = tree.GetItemByUID(DICOM_UID, identifiers.patient_id)
    if not patient:
        return
    study = tree.GetItemByUID(DICOM_UID, identifiers.study_uid)
    if not study:
        study = tree.CreateStudyItem(patient, identifiers.study_date or volume.GetName())
        tree.SetItemUID(study, DICOM_UID, identifiers.study_uid)
    tree.CreateItem(study, volume)


def _tree() -> Any:
    return slicer.mrmlScene.GetSubjectHierarchyNode()


def _parentOf(node: Any) -> int:
    item = _tree().GetItemByDataNode(node)
    return int(_tree().GetItemParent(item) if item else _tree().GetSceneItemID())
