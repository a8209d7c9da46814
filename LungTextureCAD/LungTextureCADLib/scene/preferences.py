"""The guideline that a new CT starts with."""

import qt
import slicer

from lungtexture.nodules.guidelines import GUIDELINE_TITLES, GuidelineChoice

SETTING = "LungTextureCAD/Guideline"


class Preferences:
    """A patient's risk is never carried over to the next."""

    def __init__(self) -> None:
        saved = slicer.util.settingsValue(SETTING, "")
        self.guideline = GuidelineChoice(saved if saved in GUIDELINE_TITLES else None)

    def setGuideline(self, guideline: str | None, lasting: bool) -> None:
        """Unless `lasting`, it holds until Slicer exits."""
        self.guideline = GuidelineChoice(guideline)
        if lasting:
            qt.QSettings().setValue(SETTING, guideline or "")
