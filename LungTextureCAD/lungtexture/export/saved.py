"""A result folder, back as a reading, with all that the reader has corrected in its files since."""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from lungtexture.anatomy.regions import LEFT_LUNG, RIGHT_LUNG
from lungtexture.errors import LungTextureError
from lungtexture.export import first_release
from lungtexture.export.corrected import CorrectedMaps, on_grid_of
from lungtexture.export.reading_file import READING, StoredReading, read_reading
from lungtexture.export.results import CANDIDATES, HONEYCOMBING, LOBES, LUNGS, NODULES, OUTLINES, PATTERNS, SLICES
from lungtexture.export.slice_table import SliceLabels
from lungtexture.export.summary_file import SUMMARY, Summary, describes, is_as_written, read_summary
from lungtexture.export.tables import cell_text
from lungtexture.i18n import _
from lungtexture.nodules.clicks import Click, clicks_in
from lungtexture.nodules.marks import Overrides
from lungtexture.nodules.result import UNREAD, NoduleResult, Point
from lungtexture.patterns.result import PatternFigures, PatternResult
from lungtexture.reading import Reading
from lungtexture.reading.marking import Read, result_of, with_judged
from lungtexture.scan.points import PointsTable, read_points
from lungtexture.scan.scan import Scan
from lungtexture.scan.volume_files import read_volume

SAME_DENSITY_HU = 1.0
"""Release 0.1.0 kept no checksum of the scan, so its lungs' mean density tells it from another on the same grid."""
_SAME_CORNER_VOXELS = 0.25
"""Half of the shift at which a voxel would land on its neighbour."""
_MAPS = (PATTERNS, HONEYCOMBING, LUNGS, LOBES)


def read_results(folder: str | Path, scan: Scan, read: Read | None = None) -> Reading:
    """The reading that `write_results` saved, without its comparison. A result of another scan is refused.

    Maps, slice labels, nodules and verdicts that were edited in the folder count as the reader's.

    Args:
        folder: of this release or an earlier one.
        scan: the CT that it was made from, from `read_scan`.
        read: reads a point that was added to a table since, as in `partial(engine.read_nodule, scan)`.
    """
    folder = Path(folder)
    summary = read_summary(folder)
    if summary is None:
        message = _("{folder} holds no finished result. Give the result folder of one scan.")
        raise LungTextureError(message.format(folder=folder))
    if not describes(summary, scan):
        raise _of_another_scan(folder)
    edited = _edited_files(folder, summary)
    stored = _stored(folder, summary, scan)
    mapped = _mapped(folder, summary, scan, stored.figures, edited) if stored.figures else None
    if mapped and "checksum" not in summary["scan"] and LUNGS not in edited and not _has_its_density(scan, mapped):
        raise _of_another_scan(folder)
    reading = stored.reading(scan, mapped)
    reading = CorrectedMaps(*(folder / name if name in edited else None for name in _MAPS)).applied_to(reading)
    if SLICES in edited:
        reading = _with_new_labels(reading, folder / SLICES, repaint=PATTERNS not in edited)
    if NODULES in edited:
        reading = _with_edited_points(reading, folder / NODULES, summary, read or _unreadable)
    if CANDIDATES in edited:
        reading = _with_new_verdicts(reading, folder / CANDIDATES, summary, read or _unreadable, NODULES not in edited)
    return reading


def _edited_files(folder: Path, summary: Summary) -> set[str]:
    """Refuses a folder that cannot be opened whole."""
    needed = [name for name in (*_MAPS, READING) if name in summary["files"]]
    if READING not in needed:
        needed += [name for name in (SLICES, OUTLINES) if name in summary["files"]]
    present = [name for name in (*summary["files"], SUMMARY) if (folder / name).is_file()]
    edited = {name for name in present if not is_as_written(folder / name, summary)}
    if damaged := [*(name for name in needed if name not in present), *sorted(edited & {READING, SUMMARY, OUTLINES})]:
        message = _("The result in {folder} cannot be opened: {names} is missing or was changed. Restore it.")
        raise LungTextureError(message.format(folder=folder, names=", ".join(damaged)))
    return edited


def _stored(folder: Path, summary: Summary, scan: Scan) -> StoredReading:
    if READING in summary["files"]:
        return read_reading(folder)
    try:
        return first_release.stored_reading(folder, summary, scan)
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        message = _("The result in {folder} is damaged. Restore it, or analyse the scan again.")
        raise LungTextureError(message.format(folder=folder)) from error


def _mapped(folder: Path, summary: Summary, scan: Scan, figures: PatternFigures, edited: set[str]) -> PatternResult:
    """An edited map is then checked and fitted as a correction."""
    maps = {}
    for name in _MAPS:
        if name in summary["files"]:
            labels = read_volume(folder / name)
            if name not in edited and not _has_same_corners(labels, scan):
                raise _of_another_scan(folder)
            maps[name] = on_grid_of(scan, labels)
    if LUNGS in edited:  # The patterns still cover the lungs as they were.
        maps[LUNGS] = maps[LUNGS].clip(RIGHT_LUNG, LEFT_LUNG) * (maps[PATTERNS] > 0)
    stale = READING not in summary["files"]
    return PatternResult(maps[PATTERNS], maps[LUNGS], figures, maps.get(HONEYCOMBING), stale, maps.get(LOBES))


def _has_same_corners(labels: Scan, scan: Scan) -> bool:
    corners = scan.to_index(labels.to_world([(0, 0, 0), np.array(labels.voxels.shape[::-1]) - 1]))
    wanted = [(0, 0, 0), np.array(scan.voxels.shape[::-1]) - 1]
    return np.allclose(np.sort(corners, axis=0), wanted, rtol=0, atol=_SAME_CORNER_VOXELS)


def _has_its_density(scan: Scan, mapped: PatternResult) -> bool:
    mean_hu = float(scan.voxels[mapped.lungs > 0].mean())
    return abs(mean_hu - mapped.figures.densitometry.mean_hu) <= SAME_DENSITY_HU


def _with_new_labels(reading: Reading, path: Path, repaint: bool) -> Reading:
    """The table also lists the labels that are in force already, and no longer those that were taken back."""
    if reading.patterns is None:
        return reading
    figures = reading.patterns.figures
    labels = SliceLabels.read(path)
    listed = [figures.slice_at(s_mm) for s_mm, _label in (*labels.earlier, *labels.new)]
    taken_back = [(row.s_mm, None) for row in figures.slices if row.overridden and row not in listed]
    return replace(labels, earlier=[]).applied_to(reading.with_slice_labels(taken_back, repaint), repaint)


def _with_edited_points(reading: Reading, path: Path, summary: Summary, read: Read) -> Reading:
    """A row keeps its nodule's outline, and gives way only in the cells that were changed."""
    written = dict(enumerate(_as_written(summary["nodules"], path)))
    nodules, names = [], []
    for click in clicks_in(read_points(path)):
        if click.status == UNREAD:
            continue
        names.append(click.name)
        if saved := click.among(reading.nodules[index] for index in written):
            index = next(index for index in written if reading.nodules[index] is saved)
            nodules.append(_with_changes(saved, written.pop(index), click))
        else:
            nodules.append(result_of(click, reading, read))
    return replace(reading, nodules=nodules, nodule_names=names)


def _with_changes(saved: NoduleResult, before: Click, after: Click) -> NoduleResult:
    said = {each.name: getattr(after.overrides, each.name) for each in fields(Overrides)}
    changed = {name: answer for name, answer in said.items() if answer != getattr(before.overrides, name)}
    return saved.with_overrides(replace(saved.findings.overrides, **changed)).with_status(after.status)


def _with_new_verdicts(reading: Reading, path: Path, summary: Summary, read: Read, overrule: bool) -> Reading:
    """Only the rows that were changed. The others repeat what the reading's points said."""
    written = _as_written(summary["search"]["candidates"], path)
    clicks = clicks_in(read_points(path), proposals=True)
    new = [click for click in clicks if not any(click.repeats(earlier) for earlier in written)]
    return with_judged(reading, new, read, overrule)


def _as_written(rows: list[dict[str, object]], path: Path) -> list[Click]:
    """The summary has the rows of both tables."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    cells = [{column: cell_text(row.get(column)) for column in columns} for row in rows]
    points = [(float(row["l"]), float(row["p"]), float(row["s"])) for row in cells]
    return clicks_in(PointsTable(columns, cells, [SUMMARY] * len(rows), points, path))


def _unreadable(point: Point, force: bool) -> NoduleResult:
    raise LungTextureError(
        _("A point was added to this result's tables, or moved. Have `lungtexture analyze` read that table first.")
    )


def _of_another_scan(folder: Path) -> LungTextureError:
    message = _("The result in {folder} is of another scan, or this one was moved. Give the CT that it came from.")
    return LungTextureError(message.format(folder=folder))
