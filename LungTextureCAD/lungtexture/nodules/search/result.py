"""What the search returns: its proposals, and a JSON-able record of what it could not see."""

import math
from dataclasses import dataclass

from lungtexture.i18n import _
from lungtexture.models.manifest import ModelStamp
from lungtexture.nodules.result import NoduleResult

SMALLEST_MM = 4
"""On the thinnest slices. It is where Lung-RADS begins to count a new nodule."""
SECTIONS_NEEDED = 2
"""A nodule that fills fewer slices is dimmed, and cannot be told from a vessel."""
THIN_ENOUGH_MM = 2.5
"""The thickest slices that LUNA16 admits."""


@dataclass(frozen=True)
class SearchRecord:
    """A search that was run. It is no proof that there is no other nodule.

    `thickness_mm` is that of the slices, or their spacing where the file does not tell. `gap_mm` is the largest step
    between slices that leave gaps, and `partial` says that the scan cuts the lungs off. `unlisted` counts the places
    that scored as proposals but were left out, since the list was full, and `unlisted_patches` those that were
    taken for patches of a pneumonia. `floor_mm` is the size under which these slices let it propose nothing.
    """

    model: ModelStamp
    thickness_mm: float
    gap_mm: float | None = None
    partial: bool = False
    unlisted: int = 0
    unlisted_patches: int = 0
    floor_mm: int = 0

    @property
    def smallest_mm(self) -> int:
        """The diameter under which these slices can hide a nodule from the search."""
        step_mm = max(self.thickness_mm, self.gap_mm or 0)
        return max(SMALLEST_MM, math.ceil(round(SECTIONS_NEEDED * step_mm, 1)))

    @property
    def limits(self) -> tuple[str, ...]:
        """Sentences on what the search cannot find in this scan. They go wherever its proposals go."""
        limits = []
        if self.gap_mm:
            text = _(
                "The slices lie up to {step:.3g} mm apart: the search cannot find a nodule between them, "
                "and may miss or mistake any under {size} mm."
            )
            limits.append(text.format(step=self.gap_mm, size=self.smallest_mm))
        elif round(self.thickness_mm, 1) > THIN_ENOUGH_MM:
            text = _(
                "The slices are {thickness:.3g} mm thick: the search cannot be relied on for nodules under "
                "{size} mm, or for faint ones."
            )
            limits.append(text.format(thickness=self.thickness_mm, size=self.smallest_mm))
        if self.floor_mm:
            text = _("It proposes nothing under about {size} mm, which these slices do not tell from a vessel.")
            limits.append(text.format(size=self.floor_mm))
        if self.partial:
            limits.append(_("The scan cuts the lungs off: the search saw only the part within it."))
        if self.unlisted_patches:
            text = _("The search found many faint places, and proposes only the likeliest. Left out: {count}.")
            limits.append(text.format(count=self.unlisted_patches))
        if self.unlisted:
            text = _("The list of proposals is full. Less likely places that it leaves out: {count}.")
            limits.append(text.format(count=self.unlisted))
        return tuple(limits)


@dataclass(frozen=True)
class SearchResult:
    """`proposals` are unread, typed and measured, the likeliest first."""

    record: SearchRecord
    proposals: tuple[NoduleResult, ...] = ()
