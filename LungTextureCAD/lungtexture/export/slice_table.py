"""Slice labels that the reader has set in a table, back into a reading."""

from dataclasses import dataclass
from pathlib import Path

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _
from lungtexture.patterns.classes import BY_KEY
from lungtexture.reading import Reading
from lungtexture.scan.table import heading_key, parse_table, read_text

_YES, _NO = ("yes", "true"), ("no", "false")


@dataclass(frozen=True)
class SliceLabels:
    """Pairs of a slice's S in mm and its label.

    Attributes:
        earlier: were the reader's already when the table was written.
        new: have been set since.
        reverted: have been set back to the model's since.
    """

    earlier: list[tuple[float, str]]
    new: list[tuple[float, str]]
    reverted: list[tuple[float, str]]

    @classmethod
    def read(cls, path: Path) -> "SliceLabels":
        """A whole slices.csv also repeats the labels of the model and of an edited map, which are not the reader's."""
        table = parse_table(read_text(path), path.name, [("s", "label")])
        labels = cls([], [], [])
        for row, s_mm, place in zip(table.rows, table.millimetres("s"), table.places, strict=True):
            cells = {heading_key(column): heading_key(cell) for column, cell in row.items()}
            label, model_label = cells["label"], cells.get("model_label", "")
            if model_label and model_label not in BY_KEY:
                message = _("{place}: the model_label '{label}' is not a pattern. Change only label.")
                raise LungTextureError(message.format(place=place, label=model_label))
            # The first tag is the label as it was written.
            unchanged = bool(label) and label == cells.get("tags", "").partition("|")[0]
            overridden = cells.get("overridden") if unchanged else None
            if overridden in _NO:
                continue
            if label == model_label and overridden not in _YES:
                if label and cells.get("tags") and not unchanged:
                    labels.reverted.append((s_mm, label))
                continue
            if label not in BY_KEY:
                message = _("{place}: '{label}' is not a pattern. Choose one of: {patterns}.")
                raise LungTextureError(message.format(place=place, label=label, patterns=", ".join(BY_KEY)))
            (labels.earlier if overridden in _YES else labels.new).append((s_mm, label))
        return labels

    def applied_to(self, reading: Reading, repaint: bool) -> Reading:
        """A map that the reader has drawn says more than a slice's label, so beside one `repaint` is False."""
        reverted = [(s_mm, label) for s_mm, label in self.reverted if _label_at(reading, s_mm) != label]
        labels = [*self.earlier, *self.new, *reverted]
        return reading.with_slice_labels(labels, repaint) if labels else reading


def _label_at(reading: Reading, s_mm: float) -> str | None:
    row = reading.patterns.figures.slice_at(s_mm) if reading.patterns else None
    return row.label if row else None
