"""The measurements of a scan and of a nodule, defined once for tables, text, the panel and DICOM."""

from collections.abc import Callable
from dataclasses import dataclass

from lungtexture.i18n import later
from lungtexture.models.manifest import ModelStamp
from lungtexture.nodules.result import NoduleFindings
from lungtexture.patterns.classes import ILD, Pattern
from lungtexture.patterns.result import PatternFigures

Code = tuple[str, str, str]
"""Value, scheme and meaning."""
PRIVATE_SCHEME = "99LUNGTEXTURE"


@dataclass(frozen=True)
class Unit:
    symbol: str
    digits: int
    code: Code


PERCENT = Unit("%", 1, ("%", "UCUM", "percent"))
MILLILITRES = Unit("mL", 0, ("ml", "UCUM", "milliliter"))
MILLIMETRES = Unit("mm", 1, ("mm", "UCUM", "millimeter"))
CUBIC_MILLIMETRES = Unit("mm³", 0, ("mm3", "UCUM", "cubic millimeter"))
HOUNSFIELD = Unit("HU", 0, ("[hnsf'U]", "UCUM", "Hounsfield unit"))


@dataclass(frozen=True)
class Measurement:
    """`key` is the name in files, and `of` gives the value or None. A sum is as well checked as its parts."""

    key: str
    name: str
    unit: Unit
    code: Code
    of: Callable[[PatternFigures], float | None]
    adds_up: tuple[Pattern, ...] = ()

    def simulated_only(self, model: ModelStamp) -> bool:
        return any(pattern.key in model.simulated_only for pattern in self.adds_up)


LUNG_VOLUME = Measurement(
    "lung_ml",
    later._("Lung volume"),
    MILLILITRES,
    ("118565006", "SCT", "Volume"),
    lambda figures: figures.regions["whole"].lung_ml,
)
MEAN_DENSITY = Measurement(
    "mean_hu",
    later._("Mean lung density"),
    HOUNSFIELD,
    ("112031", "DCM", "Attenuation Coefficient"),
    lambda figures: figures.densitometry.mean_hu,
)
LAA_950 = Measurement(
    "laa950_percent",
    "LAA-950",
    PERCENT,
    ("LAA950", PRIVATE_SCHEME, "Lung under -950 HU, kernel-normalised"),
    lambda figures: figures.densitometry.laa950_percent,
)
PERC_15 = Measurement(
    "perc15_hu",
    "Perc15",
    HOUNSFIELD,
    ("PERC15", PRIVATE_SCHEME, "15th percentile of lung density, kernel-normalised"),
    lambda figures: figures.densitometry.perc15_hu,
)
UNSMOOTHED_LAA_950 = Measurement(
    "laa950_unsmoothed_percent",
    later._("Unsmoothed LAA-950"),
    PERCENT,
    ("LAA950RAW", PRIVATE_SCHEME, "Lung under -950 HU, unsmoothed"),
    lambda figures: figures.densitometry.laa950_unsmoothed_percent,
)
AIR = Measurement(
    "air_hu",
    later._("Air"),
    HOUNSFIELD,
    ("AIR", PRIVATE_SCHEME, "Air as scanned, on which LAA-950 and Perc15 are calibrated"),
    lambda figures: figures.densitometry.air_hu,
)
ILD_EXTENT = Measurement(
    "ild_percent",
    later._("ILD extent"),
    PERCENT,
    ("ILD", PRIVATE_SCHEME, "Share of the lungs with ground glass or fibrosis"),
    lambda figures: figures.regions["whole"].ild_percent,
    adds_up=ILD,
)

MEASUREMENTS = (LUNG_VOLUME, MEAN_DENSITY, LAA_950, PERC_15, UNSMOOTHED_LAA_950, AIR, ILD_EXTENT)


@dataclass(frozen=True)
class NoduleMeasurement:
    """`key` is the name in files, and `of` gives the value or None. Without a `code` it is left out of DICOM."""

    key: str
    unit: Unit
    code: Code | None
    of: Callable[[NoduleFindings], float | None]


SOLID_DIAMETER = NoduleMeasurement(
    "solid_diameter_mm",
    MILLIMETRES,
    ("SOLIDPART", PRIVATE_SCHEME, "Diameter of the solid part"),
    lambda nodule: nodule.solid_diameter_mm,
)
NODULE_MEASUREMENTS = (
    NoduleMeasurement("diameter_mm", MILLIMETRES, ("81827009", "SCT", "Diameter"), lambda nodule: nodule.diameter_mm),
    SOLID_DIAMETER,
    NoduleMeasurement(
        "long_axis_mm", MILLIMETRES, ("103339001", "SCT", "Long axis"), lambda nodule: nodule.long_axis_mm
    ),
    NoduleMeasurement(
        "short_axis_mm", MILLIMETRES, ("103340004", "SCT", "Short axis"), lambda nodule: nodule.short_axis_mm
    ),
    NoduleMeasurement("volume_mm3", CUBIC_MILLIMETRES, LUNG_VOLUME.code, lambda nodule: nodule.volume_mm3),
    NoduleMeasurement("solid_volume_mm3", CUBIC_MILLIMETRES, None, lambda nodule: nodule.solid_volume_mm3),
    NoduleMeasurement(
        "mean_hu", HOUNSFIELD, MEAN_DENSITY.code, lambda nodule: nodule.sizes.mean_hu if nodule.sizes else None
    ),
    NoduleMeasurement(
        "cavity_mm",
        MILLIMETRES,
        ("CAVITY", PRIVATE_SCHEME, "Longest diameter of the air space"),
        lambda nodule: nodule.cavity.air_mm if nodule.cavity else None,
    ),
    NoduleMeasurement(
        "wall_mm",
        MILLIMETRES,
        ("WALL", PRIVATE_SCHEME, "Greatest thickness of the wall"),
        lambda nodule: nodule.cavity.wall_mm if nodule.cavity else None,
    ),
)
