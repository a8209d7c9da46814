"""What the lobe analysis returns, and what it says that it cannot tell."""

from dataclasses import dataclass, field
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lungtexture.anatomy.regions import LEFT, LLL, LOBE_SIDES, LUL, RIGHT, RLL, RML, RUL, Region
from lungtexture.i18n import _, later, translated
from lungtexture.models.manifest import ModelStamp
from lungtexture.scan.scan import Scan

LEAST_SEEN_PERCENT = 25.0
"""Of a fissure's area, for it to count as seen. Swept: a surface beside the fissure has 3 or 4."""
PLACE_SPACING_MM = 10.0
"""Between the places that stand for the unseen parts of a fissure: under two of the search's cells."""


@dataclass(frozen=True)
class Fissure:
    """The surface between the lobes `above` and the lobe `below`."""

    key: str
    phrase: str
    side: Region
    above: tuple[Region, ...]
    below: Region


RIGHT_OBLIQUE = Fissure("right_oblique", later._("right oblique"), RIGHT, (RUL, RML), RLL)
HORIZONTAL = Fissure("horizontal", later._("horizontal"), RIGHT, (RUL,), RML)
LEFT_OBLIQUE = Fissure("left_oblique", later._("left oblique"), LEFT, (LUL,), LLL)
FISSURES = (RIGHT_OBLIQUE, HORIZONTAL, LEFT_OBLIQUE)

ABSENT, SMALL, DISPLACED = "absent", "small", "displaced"
CUT_OFF, MIRRORED, ERASED = "cut_off", "mirrored", "erased"
UNTOLD = {
    ABSENT: later._("No {lung} was found, so it has no lobes."),
    SMALL: later._(
        "The lobes of the {lung} cannot be told: it is much smaller than the other lung, as after a lobectomy or "
        "with a collapse."
    ),
    DISPLACED: later._(
        "The lobes of the {lung} cannot be told: it has no oblique fissure where one is expected, as after a "
        "lobectomy or with a collapse."
    ),
    CUT_OFF: later._("The lobes of the {lung} cannot be told: too little of it lies in the scan."),
    MIRRORED: later._("The lobes of the {lung} cannot be told: with the heart on the right, they may be mirrored."),
    ERASED: later._("No lobe is drawn in the {lung}."),
}
"""Why a lung has no lobes."""

PARTIAL, GAPS, THICK = "partial", "gaps", "thick"
LIMITS = {
    PARTIAL: later._("The scan cuts the lungs off: lobes are less certain, and their volumes are of the part scanned."),
    GAPS: later._("Fissures cannot be followed across the gaps between slices."),
    THICK: later._("Fissures cannot be seen on slices as thick as these."),
}
"""What makes the lobes that were told less certain."""


@dataclass(frozen=True)
class LobeFindings:
    """All but the map; fits in JSON.

    Attributes:
        seen_percent: by Fissure.key, how much of it the image showed. Only for the lungs that the model divided.
        unseen: places on the other parts of the fissures, as `grid_position` gives them.
        doubt_mm: how far from such a place the true fissure may well lie.
        untold: by the key of a lung that has no lobes, a key of UNTOLD.
        limits: keys of LIMITS.
        edited: the reader has changed the map.
    """

    model: ModelStamp
    seen_percent: dict[str, float] = field(default_factory=dict)
    unseen: tuple[tuple[int, int, int], ...] = ()
    doubt_mm: float = 0.0
    untold: dict[str, str] = field(default_factory=dict)
    limits: tuple[str, ...] = ()
    edited: bool = False

    def __post_init__(self) -> None:
        if not (UNTOLD.keys() >= set(self.untold.values()) and LIMITS.keys() >= set(self.limits)):
            raise ValueError("the lobes have an unknown limit")

    @property
    def told(self) -> tuple[Region, ...]:
        """The lobes that have figures."""
        return tuple(lobe for lobe, side in LOBE_SIDES.items() if side.key not in self.untold)

    @property
    def missed(self) -> list[Fissure]:
        """The fissures that the image did not show, unless the reader has edited the lobes since."""
        unseen = [fissure for fissure in FISSURES if self.seen_percent.get(fissure.key, 100) < LEAST_SEEN_PERCENT]
        return [] if self.edited else unseen

    @property
    def cautions(self) -> list[str]:
        sentences = [
            translated(UNTOLD[self.untold[side.key]]).format(lung=translated(side.phrase))
            for side in (RIGHT, LEFT)
            if side.key in self.untold
        ]
        if not self.told:
            return sentences
        sentences += [translated(LIMITS[limit]) for limit in self.limits]
        if missed := self.missed:
            sentence = _("Fissures not seen: {fissures}. Lobes there are estimates, and assume no lobectomy.")
            sentences.append(sentence.format(fissures=", ".join(translated(fissure.phrase) for fissure in missed)))
        return sentences

    def summary(self) -> dict[str, Any]:
        return {
            "told": [lobe.key for lobe in self.told],
            "untold": self.untold,
            "limits": list(self.limits),
            "fissures_seen_percent": self.seen_percent,
            "edited": self.edited,
        }


@dataclass(frozen=True, eq=False)
class LobeResult:
    """`labels` is uint8 on the CT's grid: LOBE_VALUES, and 0 outside the lungs and in a lung that is untold."""

    labels: np.ndarray
    findings: LobeFindings


def grid_position(scan: Scan, points: ArrayLike) -> np.ndarray:
    """LPS points as millimetres from the middle of the scan, along those of its axes that are nearest to L, P and S.

    These stay the same when the scan is moved, or stored with its axes in another order.
    """
    middle = (np.array(scan.voxels.shape[::-1]) - 1) / 2
    cosines = np.abs(scan.affine[:3, :3] / scan.spacing)
    columns = list(max(permutations(range(3)), key=lambda order: cosines[range(3), order].sum()))
    directions = np.sign(scan.affine[range(3), columns])
    return np.asarray(((scan.to_index(points) - middle) * scan.spacing)[..., columns] * directions)
