"""What a scene keeps of a CT's nodules."""

from dataclasses import dataclass

from lungtexture.nodules.result import NoduleFindings
from LungTextureCADLib.scene.records import require
from LungTextureCADLib.scene.shelf import Shelved, requireSound


@dataclass(frozen=True)
class Nodule:
    """A marked point. While `outdated`, the findings are from before the CT changed, and are not to be shown.

    The last two fields are fingerprints of the model's mask and of the one that the sizes come from.
    """

    number: int
    pointId: str
    findings: NoduleFindings
    outdated: bool = False
    modelMask: int = 0
    measuredMask: int = 0

    def __post_init__(self) -> None:
        require(self.number > 0)
        requireSound(self.findings)

    @property
    def name(self) -> str:
        return f"N{self.number}"


@dataclass(frozen=True)
class NoduleRecord:
    nodules: tuple[Nodule, ...] = ()
    selected: str | None = None
    shelf: tuple[Shelved, ...] = ()
