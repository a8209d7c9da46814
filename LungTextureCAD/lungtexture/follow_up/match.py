"""What was seen of a nodule in both scans. These records fit in JSON."""

from dataclasses import dataclass, replace

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _, later
from lungtexture.nodules.result import NoduleFindings, Point

NOT_LOOKED_FOR = later._("it has not been looked for in the other scan")
NOT_COVERED = later._("the other scan does not cover its place")
IN_GAPS = later._("the slices leave gaps there")
TOO_SMALL = later._("it is too small for the other scan's slices")
UNLIKE_PLACE = later._("the lung around it differs too much between the scans")
UNCLEAR_REMAINS = later._("the other scan shows something there, but no clear nodule")
NO_OUTLINE = later._("it has no outline to measure")
NOT_WHOLE = later._("it is not seen whole")
REJECTED_HERE = later._("the reader has rejected it in this scan")
TOO_NOISY = later._("repeat scans of this quality could differ as much")
SLIGHT_GAIN = later._("it has gained more than repeat scans differ, but too little to be called growing")
HIDDEN_GROWTH = later._("it lies against the pleura or other tissue, which can hide its growth")


@dataclass(frozen=True)
class Sighting:
    """A nodule, or its empty place, in one of the scans.

    Attributes:
        point: its middle or the matching place, in that scan's LPS millimetres.
        nodule_id: of the point or proposal that stands on it, if there is one.
        texture: None where no nodule is seen.
        diameter_mm: of its own outline, as is `solid_diameter_mm`.
        volume_mm3: measured below the voxel and alike in both scans, as is `solid_volume_mm3`.
        outline_mm3: tells when the outline has changed.
    """

    point: Point
    nodule_id: str = ""
    texture: str | None = None
    diameter_mm: float | None = None
    solid_diameter_mm: float | None = None
    volume_mm3: float | None = None
    solid_volume_mm3: float | None = None
    outline_mm3: float | None = None

    @classmethod
    def of(cls, nodule: NoduleFindings) -> "Sighting":
        sighting = cls(nodule.centre, nodule.id, nodule.texture, solid_diameter_mm=nodule.solid_diameter_mm)
        if nodule.sizes is None:
            return sighting
        return replace(sighting, diameter_mm=nodule.sizes.diameter_mm, outline_mm3=nodule.sizes.volume_mm3)

    def is_of(self, nodule: NoduleFindings) -> bool:
        """Whether it was made from this nodule as it is outlined and typed now."""
        now = Sighting.of(nodule)
        same_outline = self.diameter_mm == now.diameter_mm and self.outline_mm3 in (None, now.outline_mm3)
        return (self.nodule_id, self.texture) == (now.nodule_id, now.texture) and same_outline


@dataclass(frozen=True)
class Match:
    """One nodule in both scans.

    Attributes:
        noise_mm3: the difference in volume that repeat scans would stay within.
        doubt: why its change cannot be told, if so: one of this module's constants.
        mended: the reader has paired it, or has said that it has no partner.
        free_share: of its surface, that borders on aerated lung. Only there can growth show.
    """

    current: Sighting
    prior: Sighting
    noise_mm3: float | None = None
    doubt: str = ""
    mended: bool = False
    free_share: float = 1.0


@dataclass(frozen=True)
class Mend:
    """The reader's word that two nodules are one. Without a `prior_id` it is new, and without a `nodule_id` gone."""

    nodule_id: str | None = None
    prior_id: str | None = None

    def __post_init__(self) -> None:
        if not self.nodule_id and not self.prior_id:
            raise LungTextureError(_("Name a nodule of this scan, of the prior scan, or of both."))

    def replaces(self, earlier: "Mend") -> bool:
        """Whether both speak of one nodule."""
        same_current = bool(self.nodule_id) and self.nodule_id == earlier.nodule_id
        return same_current or (bool(self.prior_id) and self.prior_id == earlier.prior_id)
