"""How a nodule has changed since an earlier scan, as the guidelines need to know it."""

import math
from dataclasses import dataclass

from lungtexture.i18n import _, later, translated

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

    @property
    def whole_months(self) -> int:
        """A scan that is due at 3 months is seldom made on the very day. An unknown time counts as none."""
        return math.floor((self.months or 0) + 0.5)

    @property
    def persists(self) -> bool:
        """It was there in the earlier scan."""
        return self.change in (GROWING, SLOWLY_GROWING, STABLE, SMALLER)

    @property
    def has_not_grown(self) -> bool:
        return self.change in (STABLE, SMALLER)

    @property
    def has_grown(self) -> bool:
        """By any amount. Each guideline has its own threshold."""
        return self.change in (GROWING, SLOWLY_GROWING)

    @property
    def words(self) -> str:
        if self.change == UNCERTAIN:
            return _("its change is uncertain")
        change = _("slowly growing") if self.change == SLOWLY_GROWING else translated(self.change)
        if self.change == GROWING and self.growth_mm and self.growth_mm > 0:
            change = _("grown by {size:.1f} mm").format(size=self.growth_mm)
        if self.whole_months > 1 and self.change != NEW:
            change = _("{change} over {months} months").format(change=change, months=self.whole_months)
        return _("{change}, by the reader's word").format(change=change) if self.by_reader else change
