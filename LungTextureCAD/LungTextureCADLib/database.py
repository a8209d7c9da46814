"""The CT series of Slicer's DICOM database, as inputs of a batch and as priors."""

import re
from dataclasses import dataclass
from typing import Any

import slicer

from lungtexture.scan.scan import Identifiers

MODALITY, PATIENT_ID, STUDY_DATE = "0008,0060", "0010,0020", "0008,0020"
IMAGE_TYPE = "0008,0008"


@dataclass(frozen=True)
class DatabaseSeries:
    """`title` tells it from the patient's other series."""

    patient: str
    title: str
    files: tuple[str, ...]
    uid: str
    date: str

    @property
    def label(self) -> str:
        return f"{self.patient} {self.title}".strip()


def openDatabase() -> Any:
    """The database, or None if there is no open one."""
    database = getattr(slicer, "dicomDatabase", None)
    return database if database and database.isOpen else None


def ctSeries() -> list[DatabaseSeries]:
    database = openDatabase()
    patients = database.patients() if database else ()
    return [series for patient in patients for study in database.studiesForPatient(patient) for series in _ctIn(study)]


def otherStudies(scan: Identifiers | None) -> list[DatabaseSeries]:
    """The CT series of a patient's other studies: the latest study first, and in each the longest series."""
    database = openDatabase()
    if not (database and scan and scan.patient_id):
        return []
    studies = [study for patient in database.patients() for study in database.studiesForPatient(patient)]
    others = [study for study in studies if study != scan.study_uid and _patientOf(study) == scan.patient_id]
    found = [series for study in others for series in _ctIn(study) if not _isScout(series)]
    return sorted(found, key=lambda series: (series.date, len(series.files)), reverse=True)


def _isScout(series: DatabaseSeries) -> bool:
    return "LOCALIZER" in openDatabase().fileValue(series.files[0], IMAGE_TYPE)


def _patientOf(study: str) -> str:
    database = openDatabase()
    files = (file for uid in database.seriesForStudy(study) for file in database.filesForSeries(uid, 1))
    return next((database.fileValue(file, PATIENT_ID).strip() for file in files), "")


def _ctIn(study: str) -> list[DatabaseSeries]:
    database = openDatabase()
    found = []
    for uid in database.seriesForStudy(study):
        files = tuple(database.filesForSeries(uid))
        if files and database.fileValue(files[0], MODALITY) == "CT":
            patient = database.fileValue(files[0], PATIENT_ID)
            date = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", database.fileValue(files[0], STUDY_DATE))
            words = [date, database.descriptionForSeries(uid), f"({len(files)})"]
            found.append(DatabaseSeries(patient, " ".join(filter(None, words)), files, uid, date))
    return found
