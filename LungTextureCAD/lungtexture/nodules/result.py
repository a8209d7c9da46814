"""What one click returns: a JSON-able record and a small mask."""

import hashlib
import math
import uuid
from dataclasses import dataclass, field, replace

import numpy as np

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _, later, translated
from lungtexture.models.manifest import ModelStamp
from lungtexture.nodules.classes import NO_NODULE, PART_SOLID, SOLID, TEXTURE_NAMES
from lungtexture.nodules.cube import CUBE_SIDE_MM
from lungtexture.nodules.marks import MULTILOCULAR, THICK_WALLED, Overrides
from lungtexture.scan.scan import Scan

Point = tuple[float, float, float]

OUTLINE, CORE = 1, 2
THIN_SLICE_MM = 1.5
"""The thickest slices on which Fleischner 2017 has nodules typed and measured."""
MASS_MM = 30
"""What is larger, in whole millimetres, is a mass."""
THICK_WALL_MM = 2.0
"""Lung-RADS v2022 calls a cyst's wall thick from here."""
SPICULATED_FROM = 0.25
"""The probability at which the answers match the readers' best, by F1, in the sweep of Testing/nodule_limits.py."""

CLICKED, PROPOSED = "clicked", "proposed"
ACCEPTED, REJECTED, REPEATED, UNREAD = STATUSES = ("accepted", "rejected", "repeated", "unread")
"""Only an accepted nodule is a finding. A repeated one is a further point on a nodule that is listed already, and an
unread one a proposal that the reader has not judged."""

_ATYPICAL_CYSTS = {THICK_WALLED: later._("thick-walled cyst"), MULTILOCULAR: later._("multilocular cyst")}
_THICK_WALLED_CAVITY = later._("thick-walled cavity")
_UUID_ROOT = "2.25"
_UUID_BYTES = 16
_ROUNDING_SLACK = 1e-9


def rounded(size: float, decimals: int) -> float:
    """Halves go up, as they do on paper."""
    return float(math.floor(size * 10**decimals + 0.5 + _ROUNDING_SLACK) / 10**decimals)


@dataclass(frozen=True)
class NoduleSizes:
    """Measurements of a mask. The axes lie in its largest section, in `plane`, and the diameter is their mean.

    The solid part is measured by its longest diameter.
    """

    long_axis_mm: float
    short_axis_mm: float
    diameter_mm: float
    volume_mm3: float
    mean_hu: float
    solid_diameter_mm: float
    solid_volume_mm3: float
    plane: str = "axial"  # or "coronal" or "sagittal"


@dataclass(frozen=True)
class Cavity:
    """Air within a nodule's outline: the longest diameter of that space, and its wall where that is thickest."""

    air_mm: float
    wall_mm: float

    @property
    def thick_walled(self) -> bool:
        return rounded(self.wall_mm, 1) >= THICK_WALL_MM


@dataclass(frozen=True)
class NoduleFindings:
    """The model's answer and the reader's overrides, side by side. The properties give the values in force.

    `id` is a DICOM UID, and the nodule's tracking UID. It is made once, from the first click and the model's answer
    to it, and lasts through every edit and new reading.
    """

    point: Point  # the click, LPS mm
    centre: Point  # the middle of the nodule and of its cube; the click where there is no nodule
    model_texture: str  # one of TEXTURE_NAMES, or NO_NODULE
    probabilities: tuple[float, float, float]  # in the order of TEXTURES, given that there is a nodule
    nodule_probability: float
    sizes: NoduleSizes | None  # None where there is no outline
    thickness_mm: float  # of the scan's slices, or their spacing if that is larger
    model: ModelStamp
    runner_up: str | None = None  # the other class of a close call
    calcified: bool = False
    cut_off: bool = False  # the outline reaches the edge of what was seen: sizes are lower bounds
    forced: bool = False  # the model saw no nodule, and the reader asked for a class all the same
    edited: bool = False  # the sizes come from a mask that the reader changed
    overrides: Overrides = field(default_factory=Overrides)
    cube_mm: float = CUBE_SIDE_MM  # the side of the cube that the model saw
    id: str = ""
    origin: str = CLICKED
    status: str = ACCEPTED
    gapped: bool = False  # the scan's slices leave gaps here: there is no volume, and sizes are lower bounds
    cavity: Cavity | None = None
    spiculation_probability: float | None = None  # None where the model does not assess it
    score: float | None = None  # the search's, from 0 to 1, if it proposed the nodule

    def __post_init__(self) -> None:
        if self.origin not in (CLICKED, PROPOSED):
            message = _("'{origin}' is not a nodule's origin. Use {clicked} or {proposed}.")
            raise LungTextureError(message.format(origin=self.origin, clicked=CLICKED, proposed=PROPOSED))
        if self.status not in STATUSES:
            message = _("'{status}' is not a nodule's status. Use {accepted} or {rejected}.")
            raise LungTextureError(message.format(status=self.status, accepted=ACCEPTED, rejected=REJECTED))
        if not self.id:
            answer = np.array([*self.point, *self.probabilities, self.nodule_probability], "<f8")
            digest = hashlib.sha256(answer.tobytes()).digest()
            object.__setattr__(self, "id", f"{_UUID_ROOT}.{uuid.UUID(bytes=digest[:_UUID_BYTES], version=5).int}")

    @property
    def texture(self) -> str:
        return self.overrides.texture or self.model_texture

    @property
    def is_nodule(self) -> bool:
        return self.texture != NO_NODULE

    @property
    def is_finding(self) -> bool:
        """Whether it counts: for a guideline, in the text and in DICOM, and as no pattern."""
        return self.is_nodule and self.status == ACCEPTED

    @property
    def turned_down(self) -> bool:
        """The model sees no nodule at the reader's point, and the reader has neither forced nor rejected it."""
        return not self.is_nodule and self.status == ACCEPTED

    @property
    def assessed_probabilities(self) -> tuple[float | None, ...]:
        """`probabilities`, with None for a class that the model was not trained on."""
        pairs = zip(TEXTURE_NAMES, self.probabilities, strict=True)
        return tuple(probability if name in self.model.assessed else None for name, probability in pairs)

    @property
    def close_call(self) -> bool:
        return self.runner_up is not None

    @property
    def diameter_mm(self) -> float | None:
        if self.overrides.diameter_mm is not None:
            return self.overrides.diameter_mm
        return self.sizes.diameter_mm if self.sizes else None

    @property
    def size_is_lower_bound(self) -> bool:
        """A size of the reader's stands as given."""
        return (self.gapped or self.cut_off) and self.overrides.diameter_mm is None

    @property
    def long_axis_mm(self) -> float | None:
        return self._outline_in_force.long_axis_mm if self._outline_in_force else None

    @property
    def short_axis_mm(self) -> float | None:
        return self._outline_in_force.short_axis_mm if self._outline_in_force else None

    @property
    def plane(self) -> str | None:
        return self._outline_in_force.plane if self._outline_in_force else None

    @property
    def volume_mm3(self) -> float | None:
        return self._outline_in_force.volume_mm3 if self._outline_in_force and not self.gapped else None

    @property
    def solid_volume_mm3(self) -> float | None:
        if self.volume_mm3 is None or self.sizes is None or self.texture == SOLID:
            return self.volume_mm3
        if self.texture != PART_SOLID:
            return 0.0
        return min(self.sizes.solid_volume_mm3, self.volume_mm3) if self.overrides.solid_diameter_mm is None else None

    @property
    def solid_diameter_mm(self) -> float | None:
        """A solid nodule's diameter, the longest one of a part-solid nodule's core, and 0 for a non-solid nodule."""
        if self.texture == SOLID or self.diameter_mm is None:
            return self.diameter_mm
        if self.texture != PART_SOLID:
            return 0.0
        core = self.overrides.solid_diameter_mm
        if core is None and self.sizes:
            core = self.sizes.solid_diameter_mm
        return None if core is None else min(core, self._longest_possible_mm(self.diameter_mm))

    @property
    def is_mass(self) -> bool:
        return rounded(self.diameter_mm or 0, 0) > MASS_MM

    @property
    def is_cystic(self) -> bool:
        return self.cavity is not None or self.overrides.cyst is not None

    @property
    def atypical_cyst(self) -> str:
        """What makes it one, in words, or else nothing. The reader's mark comes before the measured wall."""
        if self.overrides.cyst:
            return _ATYPICAL_CYSTS.get(self.overrides.cyst, "")
        return _THICK_WALLED_CAVITY if self.cavity and self.cavity.thick_walled else ""

    @property
    def model_spiculated(self) -> bool | None:
        return None if self.spiculation_probability is None else self.spiculation_probability >= SPICULATED_FROM

    @property
    def spiculated(self) -> bool | None:
        """None where neither the model nor the reader has judged."""
        return self.model_spiculated if self.overrides.spiculated is None else self.overrides.spiculated

    @property
    def less_reliable(self) -> bool:
        """Thick slices blur a small solid nodule into a subsolid one, and hide a small core."""
        return self.is_nodule and self.texture != SOLID and round(self.thickness_mm, 2) > THIN_SLICE_MM

    @property
    def remarks(self) -> list[str]:
        """The cautions that go wherever this nodule's figures go."""
        if self.turned_down:
            return [_("the model saw no nodule here: check the point, then force or reject it")]
        if not self.is_nodule:
            return []
        unassessed = _(" or ").join(translated(name) for name in TEXTURE_NAMES if name not in self.model.assessed)
        runner_up = translated(self.runner_up or "")
        thick = _("type and solid part less reliable on {thickness:.3g} mm slices").format(thickness=self.thickness_mm)
        by_model = not self.overrides.texture
        cautions = {
            _("close call with {texture}").format(texture=runner_up): self.close_call and by_model,
            _("the model does not assess {textures}").format(textures=unassessed): bool(unassessed) and by_model,
            _("type checked only on simulation"): self.texture in self.model.simulated_only and by_model,
            _("no solid part was outlined"): self.texture == PART_SOLID and not self.solid_diameter_mm,
            _("the solid part is held to the nodule's length"): self._core_is_capped,
            _("calcified"): self.calcified,
            _("gaps between the slices: sizes are lower bounds, and there is no volume"): self.gapped,
            _("not seen whole: sizes are lower bounds"): self.cut_off,
            thick: self.less_reliable,
            _("class forced: the model saw no nodule here"): self.forced and self.origin == CLICKED,
            _("the nodule model doubts that this is a nodule"): self.forced and self.origin == PROPOSED,
            _("outline edited by the reader"): self.edited,
        }
        return [text for text, applies in cautions.items() if applies]

    @property
    def _outline_in_force(self) -> NoduleSizes | None:
        """A size of the reader's says that the outline is wrong, and so are its axes and volume."""
        return self.sizes if self.overrides.diameter_mm is None else None

    @property
    def _core_is_capped(self) -> bool:
        given = self.overrides.solid_diameter_mm
        return self.texture == PART_SOLID and given is not None and given > (self.solid_diameter_mm or given)

    def _longest_possible_mm(self, diameter_mm: float) -> float:
        """The long axis. Of a reader's diameter it is not known: the outline's shape tells, or the reader's word."""
        if self.long_axis_mm is not None:
            return self.long_axis_mm
        if self.sizes and self.overrides.solid_diameter_mm is None:
            return diameter_mm * self.sizes.long_axis_mm / self.sizes.diameter_mm
        return 2 * diameter_mm


@dataclass(frozen=True)
class NoduleResult:
    """`mask` is a crop of the scan's own grid: OUTLINE in the nodule, CORE in its solid part, 0 elsewhere."""

    findings: NoduleFindings
    mask: Scan | None = None

    def with_overrides(self, overrides: Overrides) -> "NoduleResult":
        return replace(self, findings=replace(self.findings, overrides=overrides))

    def with_status(self, status: str) -> "NoduleResult":
        """`status` is ACCEPTED or REJECTED."""
        return replace(self, findings=replace(self.findings, status=status))

    def in_place_of(self, earlier: NoduleFindings) -> "NoduleResult":
        """This new reading of a nodule, under its lasting identity and with all that the reader has said of it."""
        findings = replace(self.findings, id=earlier.id, origin=earlier.origin, score=earlier.score)
        return replace(self, findings=replace(findings, status=earlier.status, overrides=earlier.overrides))
