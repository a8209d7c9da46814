"""The regions of the lungs, defined once for counting, tables, text, the panel and DICOM."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lungtexture.anatomy.sections import LungSection
from lungtexture.errors import LungTextureError
from lungtexture.i18n import _, later, translated
from lungtexture.scan.crops import crop_around
from lungtexture.scan.scan import Scan

RIGHT_LUNG = 1
LEFT_LUNG = 2
LUNG_CODE = ("39607008", "SCT", "Lung")
LOCATING_REACH_MM = 10
"""The radius of a large nodule, which the lung map may leave out."""
"""A nodule at the pleura may lie outside the lung map, so its side is that of the lung within this reach."""


@dataclass(frozen=True)
class Region:
    """`key` is the name in files, `heading` that over a narrow column, and `phrase` that within a sentence."""

    key: str
    name: str
    heading: str
    phrase: str


@dataclass(frozen=True)
class Division:
    """Regions that together make up the lungs.

    `labels` gives each pixel of a section the number of its region, counted from 1, or one number for all of them.
    It is None for regions that have a map of their own.
    """

    title: str
    regions: tuple[Region, ...]
    labels: Callable[[LungSection], np.ndarray | int] | None = None


WHOLE = Region("whole", later._("Both lungs"), later._("Both"), later._("lungs"))
RIGHT = Region("right", later._("Right lung"), later._("Right"), later._("right lung"))
LEFT = Region("left", later._("Left lung"), later._("Left"), later._("left lung"))
SIDE_VALUES = {RIGHT: RIGHT_LUNG, LEFT: LEFT_LUNG}
SIDE_CODES = {RIGHT.key: ("24028007", "SCT", "Right"), LEFT.key: ("7771000", "SCT", "Left")}

RUL = Region("RUL", later._("Right upper lobe"), later._("RUL"), later._("right upper lobe"))
RML = Region("RML", later._("Right middle lobe"), later._("RML"), later._("right middle lobe"))
RLL = Region("RLL", later._("Right lower lobe"), later._("RLL"), later._("right lower lobe"))
LUL = Region("LUL", later._("Left upper lobe"), later._("LUL"), later._("left upper lobe"))
LLL = Region("LLL", later._("Left lower lobe"), later._("LLL"), later._("left lower lobe"))
LOBE_SIDES = {RUL: RIGHT, RML: RIGHT, RLL: RIGHT, LUL: LEFT, LLL: LEFT}
LOBES = tuple(LOBE_SIDES)
LOBE_VALUES = {lobe: value for value, lobe in enumerate(LOBES, 1)}
LOBE_BY_KEY = {lobe.key: lobe for lobe in LOBES}
_UPPER_CODE = ("45653009", "SCT", "Upper lobe of lung")
_MIDDLE_CODE = ("72481006", "SCT", "Middle lobe of right lung")
_LOWER_CODE = ("90572001", "SCT", "Lower lobe of lung")
LOBE_CODES = dict(zip(LOBE_BY_KEY, (_UPPER_CODE, _MIDDLE_CODE, _LOWER_CODE, _UPPER_CODE, _LOWER_CODE), strict=True))
LOBE_COLOURS = {
    RUL.key: (102, 194, 165),
    RML.key: (252, 141, 98),
    RLL.key: (141, 160, 203),
    LUL.key: (166, 216, 84),
    LLL.key: (231, 138, 195),
}
_EITHER_LOBE = {
    (RUL, RML): later._("right upper or middle lobe"),
    (RUL, RLL): later._("right upper or lower lobe"),
    (RML, RLL): later._("right middle or lower lobe"),
    (LUL, LLL): later._("left upper or lower lobe"),
}


def _zone(section: LungSection) -> int:
    """Thirds of the lungs' height, from the top."""
    if section.height >= 2 / 3:
        return 1
    return 2 if section.height >= 1 / 3 else 3


def _depth(section: LungSection) -> np.ndarray:
    return np.asarray(np.uint8(2) - section.periphery())


DIVISIONS = (
    Division(later._("By side"), (RIGHT, LEFT), lambda section: section.sides),
    Division(
        later._("By zone"),
        (
            Region("upper", later._("Upper zone"), later._("Upper"), later._("upper zone")),
            Region("middle", later._("Middle zone"), later._("Middle"), later._("middle zone")),
            Region("lower", later._("Lower zone"), later._("Lower"), later._("lower zone")),
        ),
        _zone,
    ),
    Division(
        later._("Peripheral and central"),
        (
            Region("peripheral", later._("Peripheral"), later._("Peripheral"), later._("periphery")),
            Region("central", later._("Central"), later._("Central"), later._("centre")),
        ),
        _depth,
    ),
)
REGIONS = (WHOLE, *(region for division in DIVISIONS for region in division.regions))
"""Those of every result. `PatternFigures.divisions` adds the lobes, where they were told."""
BY_LOBE = Division(later._("By lobe"), LOBES)


@dataclass(frozen=True)
class Location:
    """Where in the lungs something lies. None is what cannot be told.

    Near a fissure that was not seen, `lobe` is the likelier one and `other_lobe` that across the fissure.
    """

    side: Region | None = None
    lobe: Region | None = None
    other_lobe: Region | None = None

    @property
    def lobes(self) -> tuple[Region, ...]:
        """Those that it may lie in, from the top down."""
        return tuple(lobe for lobe in LOBES if lobe in (self.lobe, self.other_lobe))

    @property
    def lobe_key(self) -> str | None:
        """For files, such as "RUL" or "RUL|RML"."""
        return "|".join(lobe.key for lobe in self.lobes) or None

    @property
    def upper_lobe(self) -> bool | None:
        answers = {lobe in (RUL, LUL) for lobe in self.lobes}
        return answers.pop() if len(answers) == 1 else None

    @property
    def phrase(self) -> str:
        if self.lobe and self.other_lobe:
            first, second = self.lobes
            return translated(_EITHER_LOBE[first, second])
        region = self.lobe or self.side
        return translated(region.phrase) if region else ""


def chosen_location(key: str) -> Location:
    """For the lobe that the reader has named."""
    if key not in LOBE_BY_KEY:
        sentence = _("'{lobe}' is not a lobe. Choose one of: {lobes}.")
        raise LungTextureError(sentence.format(lobe=key, lobes=", ".join(LOBE_BY_KEY)))
    return Location(LOBE_SIDES[LOBE_BY_KEY[key]], LOBE_BY_KEY[key])


def locate(lungs: Scan, point: ArrayLike) -> Location:
    """Of an LPS point in mm, by a map of RIGHT_LUNG and LEFT_LUNG."""
    near = crop_around(lungs, point, LOCATING_REACH_MM).voxels
    sides = [side for side, value in SIDE_VALUES.items() if (near == value).any()]
    return Location(sides[0] if len(sides) == 1 else None)
