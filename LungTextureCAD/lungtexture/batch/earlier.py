"""What a batch finds in a scan's folder: nothing, its own result, or one that a reader has worked on."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lungtexture.errors import LungTextureError
from lungtexture.export.ownership import has_export
from lungtexture.export.results import CANDIDATES, SLICES
from lungtexture.export.summary_file import SUMMARY, Summary, is_as_written, listed_files, read_summary
from lungtexture.export.totals import TOTAL_COLUMNS, proposal_cells
from lungtexture.nodules.clicks import clicks_in
from lungtexture.patterns.classes import NORMAL
from lungtexture.scan.points import read_points
from lungtexture.scan.table import heading_key, number_in, parse_table, read_text
from lungtexture.scan.volume_files import read_volume


@dataclass(frozen=True)
class EarlierResult:
    """Of the files that are no longer as written, `edited` are somebody's work, and `lost` are gone or damaged."""

    folder: Path
    summary: Summary
    edited: list[str]
    lost: list[str]

    @classmethod
    def within(cls, folder: Path) -> "EarlierResult | None":
        summary = read_summary(folder)
        if summary is None:
            return None
        present = listed_files(folder, summary)
        changed = [path for path in present if not is_as_written(path, summary)]
        edited = [path.name for path in changed if not _is_damaged(path)]
        whole = {path.name for path in present if path not in changed}.union(edited)
        return cls(folder, summary, edited, [name for name in (*summary["files"], SUMMARY) if name not in whole])

    @property
    def made_from(self) -> list[str]:
        """The batch's digest of its inputs, then the extras and the stages. Empty if no batch wrote the result."""
        return list(filter(None, self.summary.get("made_from", "").split("+")))

    @property
    def work(self) -> list[str]:
        """What a reader has done here, in words."""
        work = [f"{name} was edited" for name in self.edited]
        if not self.made_from:
            work.append("the scan was read again outside the batch")
        if has_export(self.folder):
            work.append("an export was added")
        return work

    @property
    def totals(self) -> dict[str, object]:
        """As they stand: slices are counted by their corrected labels, and proposals by their verdicts."""
        totals = {column: cell for column, cell in self.summary.get("totals", {}).items() if column in TOTAL_COLUMNS}
        if SLICES in self.edited:
            totals |= _slice_counts(self.folder / SLICES)
        if CANDIDATES in self.edited:
            totals |= _proposal_counts(self.folder / CANDIDATES)
        return totals


def _slice_counts(path: Path) -> dict[str, int | None]:
    with suppress(LungTextureError):
        labels = [
            heading_key(cell) for cell in parse_table(read_text(path), path.name, [("s", "label")]).column("label")
        ]
        return {"lung_slices": len(labels), "abnormal_slices": sum(label != NORMAL.key for label in labels)}
    return {"lung_slices": None, "abnormal_slices": None}


def _proposal_counts(path: Path) -> dict[str, object]:
    with suppress(LungTextureError):
        table = read_points(path)
        rows = zip(clicks_in(table, proposals=True), table.column("diameter"), table.column("texture"), strict=False)
        if table.has(["diameter", "texture"]):
            return proposal_cells([(click.status, number_in(size), texture) for click, size, texture in rows])
    return dict.fromkeys(proposal_cells([]))


def _is_damaged(path: Path) -> bool:
    """For a changed file. The summary is not for editing, and its figures are no longer those of the maps."""
    if path.suffix == ".nrrd":
        try:
            read_volume(path)
        except LungTextureError:
            return True
    return path.name == SUMMARY or not path.stat().st_size
