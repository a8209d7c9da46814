"""A point or a proposal with all that the reading knows of it."""

from dataclasses import dataclass

from lungtexture.anatomy.regions import Location
from lungtexture.nodules.brock import BrockRisk
from lungtexture.nodules.result import NoduleFindings, NoduleResult
from lungtexture.nodules.suggestion import Suggestion
from lungtexture.scan.images import ImagePlace


@dataclass(frozen=True)
class MarkedPoint:
    """A point that was marked or proposed, under the name that every export gives it."""

    name: str
    result: NoduleResult
    suggestion: Suggestion | None
    location: Location
    brock: BrockRisk | None = None
    image: ImagePlace | None = None

    @property
    def findings(self) -> NoduleFindings:
        return self.result.findings
