"""One scan, as a comparison takes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lungtexture.anatomy.quality import ScanQuality
from lungtexture.errors import LungTextureError
from lungtexture.i18n import _
from lungtexture.nodules.result import ACCEPTED, UNREAD, NoduleResult
from lungtexture.patterns.result import PatternResult
from lungtexture.scan.scan import Scan


@dataclass(frozen=True, eq=False)
class Study:
    """A scan with what was read in it.

    Attributes:
        patterns: with the nodules taken out.
        nodules: the reader's points, whatever their status, and the unread proposals.
        names: one for each of `nodules`.
    """

    scan: Scan
    patterns: PatternResult | None
    nodules: Sequence[NoduleResult] = ()
    names: Sequence[str] = ()

    @property
    def mapped(self) -> PatternResult:
        if self.patterns is None:
            raise LungTextureError(_("A comparison needs the lungs of both scans. Read both with their patterns."))
        return self.patterns

    @property
    def quality(self) -> ScanQuality:
        return self.mapped.figures.quality or ScanQuality(thickness_mm=self.scan.info.thickness_mm)

    def followed(self) -> Iterator[tuple[str, NoduleResult]]:
        """The findings and the unread proposals, with their names."""
        for name, nodule in zip(self.names or [""] * len(self.nodules), self.nodules, strict=True):
            if nodule.findings.is_nodule and nodule.findings.status in (ACCEPTED, UNREAD):
                yield name, nodule
