"""The three nodule textures, defined once."""

from dataclasses import dataclass

from lungtexture.i18n import later

NO_NODULE = later._("none")
NON_SOLID, PART_SOLID, SOLID = later._("non-solid"), later._("part-solid"), later._("solid")


@dataclass(frozen=True)
class Texture:
    """A texture class: its name in files, its probability column, its colour and its RadLex code."""

    name: str
    column: str
    color: tuple[int, int, int]
    code: tuple[str, str, str]  # value, coding scheme, meaning


TEXTURES = (
    Texture(NON_SOLID, "p_non_solid", (120, 220, 255), ("RID50153", "RADLEX", "non-solid pulmonary nodule")),
    Texture(PART_SOLID, "p_part_solid", (255, 190, 60), ("RID50152", "RADLEX", "part-solid pulmonary nodule")),
    Texture(SOLID, "p_solid", (255, 110, 160), ("RID50151", "RADLEX", "solid pulmonary nodule")),
)
TEXTURE_NAMES = tuple(texture.name for texture in TEXTURES)
TEXTURE_BY_NAME = {texture.name: texture for texture in TEXTURES}
CORE_COLOR = (255, 255, 255)
