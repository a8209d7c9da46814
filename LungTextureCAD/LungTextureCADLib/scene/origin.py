"""Where a CT came from. Its identifiers are saved with the scene; paths, which often hold a name, never are."""

import uuid
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from lungtexture.errors import LungTextureError
from lungtexture.scan.images import ImageNumbers
from lungtexture.scan.scan import Identifiers, ScanInfo
from LungTextureCADLib.blocks import FileFault, SeriesWanted
from LungTextureCADLib.database import DatabaseSeries, openDatabase
from LungTextureCADLib.jobs import Steps
from LungTextureCADLib.scene.records import OnDamaged, isMatrix, readRecord, recordText, require, writeRecord
from LungTextureCADLib.worker import services
from LungTextureCADLib.worker.runner import Runner, ask

RECORD = "origin"
INSTANCES = "DICOM.instanceUIDs"  # set by the DICOM module once it has loaded the voxels
SAME_AXES_MM = 1e-4

_filesByKey: dict[str, tuple[str, ...]] = {}
"""Until Slicer exits."""


@dataclass(frozen=True)
class OriginRecord:
    """`affine` is the matrix that the CT was loaded with, for which `info` holds.

    Only the first release stored `dicomFiles`. `instances` is a checksum of the UIDs that the DICOM module gave.
    """

    info: ScanInfo = field(default_factory=ScanInfo)
    dicomFiles: tuple[str, ...] = ()
    affine: list[list[float]] | None = None
    identifiers: Identifiers | None = None
    filesKey: str = ""
    fileCount: int = 0
    instances: int | None = None
    images: ImageNumbers | None = None

    def __post_init__(self) -> None:
        require(self.affine is None or (isMatrix(self.affine) and np.linalg.det(self.affine)))
        require(all(len(position) == 3 for position in self.info.slice_positions))

    def infoAt(self, affine: np.ndarray) -> ScanInfo:
        """For the CT's voxels under the matrix that they have now."""
        return self.info if self.affine is None else self.info.moved(affine @ np.linalg.inv(self.affine))


def storeOrigin(volume: Any, record: OriginRecord) -> OriginRecord:
    """Store a record with a key in place of its paths, and return that."""
    if files := record.dicomFiles:
        record = replace(record, dicomFiles=(), filesKey=uuid.uuid4().hex, fileCount=len(files))
        _filesByKey[record.filesKey] = files
    writeRecord(volume, RECORD, record)
    return record


def hasOrigin(volume: Any) -> bool:
    return bool(recordText(volume, RECORD))


def mayBeFromDicom(volume: Any) -> bool:
    return hasOrigin(volume) or bool(volume.GetAttribute(INSTANCES))


class Origin:
    """`fileIsTrusted` spares the check of a file from which results have been made already."""

    def __init__(self, volume: Any, runner: Runner, onDamaged: OnDamaged) -> None:
        self.fileIsTrusted = False
        self.foundFiles: tuple[str, ...] = ()
        self._volume = volume
        self._runner = runner
        self._onDamaged = onDamaged
        self._faults: dict[str, FileFault | None] = {}
        self._load()

    @property
    def instances(self) -> str:
        return self._volume.GetAttribute(INSTANCES) or ""

    @property
    def stored(self) -> OriginRecord | None:
        """Copying another volume into this node brings that one's record."""
        if self._text != recordText(self._volume, RECORD):
            self._load()
        if self._record and self._record.instances in (None, self._instancesChecksum):
            return self._record
        return None

    def read(self) -> Steps[OriginRecord]:
        """Of a volume that the DICOM module loaded, its files are asked once, if they still hold its images."""
        if self.stored is None and (files := self._filesInDatabase()):
            instances = self.instances
            described = yield from ask(self._runner, services.describeDicom(files, instances.split()))
            if described and instances == self.instances:
                info, origin = described
                record = OriginRecord(info, identifiers=origin.identifiers, images=origin.images)
                storeOrigin(self._volume, replace(record, instances=self._instancesChecksum))
        return self.stored or OriginRecord()

    def isOf(self, series: DatabaseSeries) -> bool:
        if self.stored and self.stored.identifiers:
            return self.stored.identifiers.series_uid == series.uid
        return set(self._filesInDatabase()) == set(series.files)

    def wantedSeries(self, source: Path | None) -> SeriesWanted | None:
        """How to know the CT's DICOM files, and where to look. None if it did not come from DICOM."""
        record = self.stored or OriginRecord()
        instances = frozenset(() if record.filesKey else self.instances.split())
        if not record.filesKey and not instances:
            return None
        places = [self.foundFiles, _filesByKey.get(record.filesKey, ()), self._filesInDatabase()]
        if record.identifiers and record.identifiers.series_uid and (database := openDatabase()):
            places.append(tuple(database.filesForSeries(record.identifiers.series_uid)))
        if source:
            places = [(str(source),)]
        return SeriesWanted(
            list(filter(None, places)), record.identifiers, instances, record.fileCount or len(instances)
        )

    def checkFile(self, shape: tuple[int, ...], affine: np.ndarray) -> Steps[None]:
        """Refuse a volume that Slicer read from a file which this module's own reader would refuse."""
        storage = self._volume.GetStorageNode()
        if self.fileIsTrusted or self.stored or not (storage and storage.GetFileName()):
            return
        path = storage.GetFullNameFromFileName()
        if path not in self._faults:
            self._faults[path] = yield from ask(self._runner, services.checkFile(path))
        fault = self._faults[path]
        if fault is None or fault.shape != shape:
            return
        if fault.damaged:
            raise LungTextureError(fault.message)
        if np.allclose(fault.axes, affine[:3, :3], atol=SAME_AXES_MM):
            remedy = _("If you know the true spacing and directions, enter them in the Volumes module.")
            raise LungTextureError(f"{fault.message} {remedy}")

    @property
    def _instancesChecksum(self) -> int:
        return zlib.crc32(self.instances.encode())

    def _filesInDatabase(self) -> tuple[str, ...]:
        database = openDatabase()
        return tuple(filter(None, map(database.fileForInstance, self.instances.split()))) if database else ()

    def _load(self) -> None:
        self._record: OriginRecord | None = None
        self.foundFiles = ()
        if hasOrigin(self._volume):
            self._record = readRecord(self._volume, RECORD, OriginRecord, self._onDamaged, OriginRecord())
        if self._record and self._record.dicomFiles:
            self._record = storeOrigin(self._volume, self._record)
        self._text = recordText(self._volume, RECORD)
