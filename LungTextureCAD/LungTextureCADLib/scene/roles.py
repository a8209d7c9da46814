"""The nodes that a reading can have, each known by the role of the reference to it."""

from slicer.i18n import tr as _

from LungTextureCADLib.scene import kinds

READING = "reading"
CT, PRIOR = "ct", "prior"
PATTERNS, LUNGS, LOBES, PREVIEW, NEW_DISEASE = "patterns", "lungs", "lobes", "preview", "newDisease"
POINTS, OUTLINES = "points", "outlines"
LABELS, BOX, PROPOSALS, PLACE = "labels", "box", "proposals", "place"
LUNGS_3D, PATTERNS_3D, NODULES_3D = "lungs3D", "patterns3D", "nodules3D"

SEGMENTATIONS = (PATTERNS, LUNGS, LOBES, PREVIEW, NEW_DISEASE, OUTLINES)
SURFACES = (LUNGS_3D, PATTERNS_3D, NODULES_3D)
ROLES = (*SEGMENTATIONS, *SURFACES, POINTS, LABELS, BOX, PROPOSALS, PLACE)
"""Those of the reading's own nodes, which go when it does."""

KINDS = {PATTERNS: kinds.PATTERN_KINDS, LUNGS: kinds.LUNG_KINDS, LOBES: kinds.LOBE_KINDS}
"""The segments of the maps that the reader can edit."""
OUR_KINDS = KINDS | {
    PATTERNS: [*kinds.PATTERN_KINDS, *kinds.COVERED_KINDS.values()],
    NEW_DISEASE: kinds.NEW_DISEASE_KINDS,
}
OUR_IDS = {role: "|".join(kind.id for kind in ours) for role, ours in OUR_KINDS.items()} | {OUTLINES: kinds.OUTLINE_IDS}


def nodeClass(role: str) -> str:
    if role in SEGMENTATIONS:
        return "vtkMRMLSegmentationNode"
    if role in SURFACES:
        return "vtkMRMLModelNode"
    return "vtkMRMLMarkupsROINode" if role == BOX else "vtkMRMLMarkupsFiducialNode"


def title(role: str, ct: str) -> str:
    titles = {
        READING: _("{ct} reading"),
        PATTERNS: _("{ct} patterns"),
        LUNGS: _("{ct} lungs"),
        LOBES: _("{ct} lobes"),
        PREVIEW: _("{ct} preview"),
        NEW_DISEASE: _("{ct} new since the prior"),
        POINTS: _("{ct} nodules"),
        OUTLINES: _("{ct} nodule outlines"),
        LABELS: _("{ct} labels"),
        BOX: _("{ct} nodule cube"),
        PROPOSALS: _("{ct} proposals"),
        PLACE: _("{ct} matching place"),
        LUNGS_3D: _("{ct} lungs in 3D"),
        PATTERNS_3D: _("{ct} patterns in 3D"),
        NODULES_3D: _("{ct} nodules in 3D"),
    }
    return str(titles[role].format(ct=ct))
