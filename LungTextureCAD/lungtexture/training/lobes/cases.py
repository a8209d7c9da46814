"""Lobe maps to learn from and to score on: `<id>.lobes.nrrd` beside a cases.csv, with or without `<id>.ct.nrrd`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lungtexture.anatomy.regions import LOBE_SIDES, LOBES, SIDE_VALUES
from lungtexture.case_table import case_tables, rows_of
from lungtexture.errors import LungTextureError
from lungtexture.scan.scan import Scan
from lungtexture.scan.volume_files import read_volume
from lungtexture.training.provenance import credit_for, patient_of

_SIDES = np.array([0, *(SIDE_VALUES[LOBE_SIDES[lobe]] for lobe in LOBES)], np.uint8)


@dataclass(frozen=True)
class LobeCase:
    id: str
    patient: str
    fold: str
    credit: str
    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / f"{self.id}.lobes.nrrd"

    @property
    def ct_path(self) -> Path:
        return self.folder / f"{self.id}.ct.nrrd"

    def read(self) -> Scan:
        lobes = read_volume(self.path)
        if lobes.voxels.dtype.kind == "f" or lobes.voxels.min() < 0 or lobes.voxels.max() > len(LOBES):
            raise LungTextureError(f"{self.path} is not a lobe map: it must hold whole numbers from 0 to {len(LOBES)}.")
        return Scan(lobes.voxels.astype(np.uint8, copy=False), lobes.affine)


def lobe_cases(folders: Iterable[Path]) -> list[LobeCase]:
    cases = []
    for folder, table in case_tables(folders):
        for row in rows_of(table):
            patient = row.get("patient") or patient_of(row["id"])
            credit = credit_for("" if row.get("licence") else patient, row)  # A mask's terms are not its scan's.
            cases.append(LobeCase(row["id"], patient, row.get("fold", ""), credit, folder))
    cases = [case for case in cases if case.path.is_file()]
    if not cases:
        raise LungTextureError("No lobe maps were found. Give folders with a cases.csv and each case's .lobes.nrrd.")
    return cases


def lungs_of(lobes: np.ndarray) -> np.ndarray:
    return np.asarray(_SIDES[lobes])
