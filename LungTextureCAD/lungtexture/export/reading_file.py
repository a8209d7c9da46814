"""reading.json: all of a reading that its scan and its maps do not hold, so that a result folder opens again."""

import base64
import json
import math
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lungtexture.i18n import _
from lungtexture.nodules.guidelines import GuidelineChoice
from lungtexture.nodules.marks import ScanMarks
from lungtexture.nodules.result import NoduleFindings, NoduleResult
from lungtexture.nodules.search.result import SearchRecord, SearchResult
from lungtexture.patterns.result import PatternFigures, PatternResult
from lungtexture.reading import ReaderNotes, Reading
from lungtexture.records import check_format_version, from_plain, to_plain
from lungtexture.scan.scan import Scan

READING = "reading.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class StoredMask:
    """`voxels` are bytes, deflated and in base 64."""

    shape: tuple[int, int, int]
    affine: list[list[float]]
    voxels: str

    @classmethod
    def of(cls, mask: Scan) -> "StoredMask":
        depth, rows, columns = mask.voxels.shape
        packed = base64.b64encode(zlib.compress(mask.voxels.astype(np.uint8).tobytes()))
        return cls((depth, rows, columns), mask.affine.tolist(), packed.decode())

    def scan(self) -> Scan:
        content = zlib.decompressobj().decompress(base64.b64decode(self.voxels), math.prod(self.shape) + 1)
        voxels = np.frombuffer(content, np.uint8).reshape(self.shape).copy()
        return Scan(voxels, np.array(self.affine, float).reshape(4, 4))


@dataclass(frozen=True)
class StoredNodule:
    findings: NoduleFindings
    mask: StoredMask | None

    @classmethod
    def of(cls, result: NoduleResult) -> "StoredNodule":
        return cls(result.findings, StoredMask.of(result.mask) if result.mask else None)

    def result(self) -> NoduleResult:
        return NoduleResult(self.findings, self.mask.scan() if self.mask else None)


@dataclass(frozen=True)
class StoredReading:
    """`figures` are those of the folder's maps. A comparison is not kept, since the folder lacks the prior scan."""

    format_version: int
    figures: PatternFigures | None
    nodules: tuple[StoredNodule, ...]
    names: tuple[str, ...]
    search: SearchRecord | None
    proposals: tuple[StoredNodule, ...]
    guideline: GuidelineChoice
    marks: ScanMarks
    notes: ReaderNotes

    def reading(self, scan: Scan, mapped: PatternResult | None) -> Reading:
        proposals = tuple(proposal.result() for proposal in self.proposals)
        return Reading(
            scan,
            mapped,
            [nodule.result() for nodule in self.nodules],
            self.guideline,
            self.names,
            marks=self.marks,
            search=SearchResult(self.search, proposals) if self.search else None,
            notes=self.notes,
        )


def write_reading(reading: Reading, folder: Path) -> None:
    stored = StoredReading(
        format_version=FORMAT_VERSION,
        figures=reading.patterns.figures if reading.patterns else None,
        nodules=tuple(map(StoredNodule.of, reading.nodules)),
        names=tuple(point.name for point in reading.marked_points),
        search=reading.search.record if reading.search else None,
        proposals=tuple(map(StoredNodule.of, reading.search.proposals if reading.search else ())),
        guideline=reading.guideline,
        marks=reading.marks,
        notes=reading.notes,
    )
    (folder / READING).write_text(json.dumps(to_plain(stored), separators=(",", ":")) + "\n", encoding="utf-8")


def read_reading(folder: Path) -> StoredReading:
    """For a file whose checksum has been verified."""
    plain = json.loads((folder / READING).read_bytes())
    check_format_version(plain["format_version"], FORMAT_VERSION, _("The result in {folder}").format(folder=folder))
    return from_plain(StoredReading, plain)
