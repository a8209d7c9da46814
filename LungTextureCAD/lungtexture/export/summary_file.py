"""summary.json as the record of a result folder: which files were written, and whether they still are as they were."""

import csv
import hashlib
import json
from pathlib import Path
from typing import Any

from lungtexture.export.tables import cell_text
from lungtexture.files import checksum_of
from lungtexture.i18n import _
from lungtexture.records import check_format_version
from lungtexture.scan.scan import Scan

SUMMARY = "summary.json"
FORMAT_VERSION = 1

Summary = dict[str, Any]

_KINDS = {"files": dict, "checksums": dict, "totals": dict, "scan": dict, "nodules": list, "made_from": str}
_TEXT_SUFFIXES = (".csv", ".txt", ".html")
_COPYING_SECONDS = 60
"""The files of a folder that was copied differ in their times by less."""
_SCAN_DIGITS = 16


def write_summary(content: Summary, stage: Path) -> None:
    """With the sizes and checksums of the files beside it, and a checksum of its own."""
    paths = sorted(stage.iterdir())
    sizes = {path.name: path.stat().st_size for path in paths}
    checksums = {path.name: checksum_of(path) for path in paths}
    content = content | {"files": sizes, "checksums": checksums}
    checksums[SUMMARY] = _own_checksum(content)
    (stage / SUMMARY).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def read_summary(folder: Path) -> Summary | None:
    """None where the folder holds no finished result."""
    try:
        content: Summary = json.loads((folder / SUMMARY).read_bytes())
        version = content["format_version"]
        json.dumps(content, ensure_ascii=False).encode(errors="surrogateescape")  # Its text goes into tables.
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
    check_format_version(version, FORMAT_VERSION, _("The result in {folder}").format(folder=folder))
    well_formed = all(isinstance(content.get(key, kind()), kind) for key, kind in _KINDS.items())
    return content if well_formed and "files" in content else None


def listed_files(folder: Path, summary: Summary | None) -> list[Path]:
    """Those of the result's files that are still there."""
    if summary is None:
        return []
    return [path for path in sorted(folder.iterdir()) if path.name in (*summary["files"], SUMMARY) and path.is_file()]


def is_as_written(path: Path, summary: Summary) -> bool:
    """For one of `listed_files`."""
    if "checksums" not in summary:
        return path.name == SUMMARY or _seems_as_written(path, summary)
    found = _own_checksum(summary) if path.name == SUMMARY else checksum_of(path)
    return bool(found == summary["checksums"].get(path.name))


def scan_checksum(scan: Scan) -> str:
    """The same for a scan in any order and direction of its axes."""
    facts = sorted(scan.voxels.shape), int(scan.voxels.sum(dtype="int64"))
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:_SCAN_DIGITS]


def describes(summary: Summary, scan: Scan) -> bool:
    """Whether the result is of this scan. Release 0.1.0 recorded only its grid."""
    stored = summary.get("scan", {})
    if "checksum" in stored:
        return bool(stored["checksum"] == scan_checksum(scan))
    grid = list(scan.voxels.shape[::-1]), scan.spacing.round(4).tolist()
    return (stored.get("size"), stored.get("spacing_mm")) == grid


def _own_checksum(summary: Summary) -> str:
    others = {name: checksum for name, checksum in summary["checksums"].items() if name != SUMMARY}
    return hashlib.sha256(json.dumps(summary | {"checksums": others}).encode()).hexdigest()


def _seems_as_written(path: Path, summary: Summary) -> bool:
    """Release 0.1.0 recorded only sizes. An edit changes that of a compressed file, but need not that of a text."""
    status = path.stat()
    if status.st_size != summary["files"][path.name]:
        return False
    if path.suffix not in _TEXT_SUFFIXES:
        return True
    if status.st_mtime > path.with_name(SUMMARY).stat().st_mtime + _COPYING_SECONDS:
        return False
    try:
        return path.suffix != ".csv" or _has_no_correction(path, summary)
    except (csv.Error, KeyError, TypeError, ValueError):
        return False


def _has_no_correction(path: Path, summary: Summary) -> bool:
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    if path.name == "slices.csv":
        return all(row["label"] == row["tags"].split("|")[0] for row in rows if row["tags"])
    pairs = zip(rows, summary["nodules"], strict=True)
    return all(cell == cell_text(dict(stored).get(column)) for row, stored in pairs for column, cell in row.items())
