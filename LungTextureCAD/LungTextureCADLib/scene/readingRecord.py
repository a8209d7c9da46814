"""What a scene keeps of a CT's reading as a whole, and what it says when a record is damaged."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from lungtexture.nodules.guidelines import GuidelineChoice
from lungtexture.nodules.marks import ScanMarks
from lungtexture.reading import ReaderNotes
from LungTextureCADLib.scene.pose import Pose

RECORD = "case"  # its name in saved scenes


@dataclass(frozen=True)
class ReadingRecord:
    """`pose` is where the CT lay when the nodes were last put on it."""

    pose: Pose
    guideline: GuidelineChoice = field(default_factory=GuidelineChoice)
    marks: ScanMarks = field(default_factory=ScanMarks)
    notes: ReaderNotes = field(default_factory=ReaderNotes)

    @property
    def hasReadersWords(self) -> bool:
        return self.marks != ScanMarks() or self.notes != ReaderNotes()

    def movedTo(self, pose: Pose) -> "ReadingRecord":
        """The key images stay on their anatomy."""
        move = self.pose.moveTo(pose)
        heights = self.notes.key_images
        if move is not None:
            heights = tuple(self.pose.movedHeight(height, move) for height in heights)
        return replace(self, pose=pose, notes=replace(self.notes, key_images=heights))


def damageError(records: Iterable[str]) -> LungTextureError:
    comparison = _("the comparison: compare again, and check the matches that you mended")
    losses = {
        "origin": _("the CT's origin: check the patient ID in the report"),
        RECORD: _("the guideline and what you said of the scan: check them"),
        "nodules": _("the nodules' findings: they are read again, so check what you said of each"),
        "patterns": _("the patterns' figures and slice labels: the map itself is unchanged"),
        "search": _("the search's proposals: search again, and check those that you rejected"),
        "comparison": comparison,
        "registration": comparison,
    }
    other = _("a note on the lungs' map, which is made again")
    listed = dict.fromkeys(losses.get(record, other) for record in records)
    message = _("This scene holds a damaged record. All else is kept, with every point and segment. Damaged:")
    return LungTextureError("\n• ".join([message, *listed]))
