"""A CT's reading with all that follows it: its comparison, its surfaces, and the views that show them."""

from collections.abc import Callable
from typing import Any

from LungTextureCADLib.scene import roles, views
from LungTextureCADLib.scene.followUp import FollowUp
from LungTextureCADLib.scene.linkedViews import Link
from LungTextureCADLib.scene.reading import SceneReading
from LungTextureCADLib.scene.surfaces import Surfaces

MAPS = (roles.PATTERNS, roles.LUNGS, roles.LOBES)
MARKS = (roles.PREVIEW, roles.POINTS, roles.OUTLINES, roles.LABELS, roles.BOX, roles.PROPOSALS, roles.PLACE)


class Case:
    def __init__(self, reading: SceneReading, readingOf: Callable[[Any], SceneReading | None]) -> None:
        self.reading = reading
        self.followUp = FollowUp(reading, readingOf)
        self.surfaces = Surfaces(reading)

    @property
    def hasResults(self) -> bool:
        reading = self.reading
        return bool(reading.patterns.figures or reading.nodules.all or reading.record.hasReadersWords)

    def links(self) -> list[Link]:
        prior, registration = self.followUp.prior, self.followUp.registration
        if not (prior and registration):
            return []
        return [Link(self.reading, prior, registration, True), Link(prior, self.reading, registration, False)]

    def follow(self) -> None:
        """Something has changed in the scene."""
        get = self.reading.nodes.get
        volume = self.reading.ct.volume
        views.confine(map(get, MAPS), volume, not self.reading.patterns.outdated)
        views.confine(map(get, MARKS), volume)
        if newDisease := get(roles.NEW_DISEASE):
            views.confine([newDisease], volume, self.followUp.comparison is not None)
        self.followUp.follow()
        self.surfaces.follow()

    def close(self) -> None:
        for part in (self.followUp, self.surfaces, self.reading):
            part.close()
