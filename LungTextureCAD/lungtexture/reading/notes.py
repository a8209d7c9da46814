"""What the reader adds to the report."""

import math
from dataclasses import dataclass

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _
from lungtexture.nodules.marks import one_line
from lungtexture.patterns.uip import UIP_CATEGORIES


@dataclass(frozen=True)
class ReaderNotes:
    """The reader's own words. The software never fills them in.

    Attributes:
        uip: "uip", "probable-uip", "indeterminate" or "alternative".
        comment: any text, of several lines if need be.
        reader: the reader's name.
        key_images: the S in mm of each axial slice that the report shows. With none, the report chooses.
    """

    uip: str | None = None
    comment: str = ""
    reader: str = ""
    key_images: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.uip is not None and self.uip not in UIP_CATEGORIES:
            raise LungTextureError(
                _("'{value}' is not a UIP category. Use {choices}.").format(
                    value=self.uip, choices=", ".join(UIP_CATEGORIES)
                )
            )
        heights = tuple(dict.fromkeys(map(float, self.key_images)))
        if not all(map(math.isfinite, heights)):
            raise LungTextureError(_("A key image is given by its S in millimetres, which must be a number."))
        object.__setattr__(self, "key_images", heights)
        object.__setattr__(self, "comment", "\n".join(map(one_line, (self.comment or "").splitlines())).strip())
        object.__setattr__(self, "reader", one_line(self.reader or ""))
