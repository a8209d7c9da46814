"""How a nodule has changed since an earlier scan, as the guidelines need to know it."""

from dataclasses import dataclass

from lungtexture.i18n import later

NEW = later._("new")
GROWING = later._("growing")
STABLE = later._("stable")
SMALLER = later._("smaller")
GONE = later._("gone")
UNCERTAIN = later._("uncertain")
CHANGES = (NEW, GROWING, STABLE, SMALLER, GONE, UNCERTAIN)
"""What a comparison finds."""
SLOWLY_GROWING = later._("slowly-growing")
READER_CHANGES = (SMALLER, STABLE, NEW, GROWING, SLOWLY_GROWING)
"""What a reader can say of a nodule, with or without a prior scan; the mildest first."""

DAYS_PER_MONTH = 365.25 / 12
GROWTH_MM = 1.5
"""Lung-RADS calls it growth when a diameter gains more than this."""


@dataclass(frozen=True)
class Course:
    """`change` is one of CHANGES or READER_CHANGES, over so many `months`.

    `growth_mm` and `solid_growth_mm` are what the diameter and the solid part have gained, and are None where nothing
    was measured. `solid_grew` says that the solid part is new, or has grown beyond the noise.
    """

    change: str
    months: float | None = None
    growth_mm: float | None = None
    solid_growth_mm: float | None = None
    solid_grew: bool = False
    by_reader: bool = False
