"""A point to read with what the reader says of it, as a script or a points table gives it."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _
from lungtexture.nodules.cells import PARSERS, Cells, letters, parsed, verdict
from lungtexture.nodules.classes import NO_NODULE
from lungtexture.nodules.marks import Overrides
from lungtexture.nodules.result import (
    ACCEPTED,
    CLICKED,
    PROPOSED,
    REJECTED,
    UNREAD,
    NoduleResult,
    Point,
)
from lungtexture.scan.points import PointsTable
from lungtexture.scan.table import heading_key, number_in

READER_PREFIX, MODEL_PREFIX = "reader_", "model_"
SAME_SIZE_MM = 0.051
"""A spreadsheet that shows one decimal saves one, and that is no correction."""
SAME_POINT_MM = 1.0
"""It may also show none."""

_PROPOSAL_NAME = re.compile(r"P\d+")
_RESULT_KEY = f"{MODEL_PREFIX}texture"
_WITH_ANSWERS_OF_ITS_OWN = ("lobe", "change")
"""Here the software can say what a reader cannot: two lobes, or that a change is uncertain."""
_ANSWERED_BY_THE_MODEL = ("texture", "diameter_mm", "solid_diameter_mm", "spiculated", *_WITH_ANSWERS_OF_ITS_OWN)


@dataclass(frozen=True)
class Click:
    """A point for `Engine.read`, with what the reader says of it.

    Attributes:
        point: (L, P, S) in mm.
        name: by default N1, N2 and so on.
        overrides: any that describes a lesion also forces a reading where the model sees none.
        status: "rejected" keeps the point listed, and out of the findings. An "unread" one is passed over.
        origin: "proposed" for a point that the search gave.
    """

    point: Point
    name: str = ""
    overrides: Overrides = field(default_factory=Overrides)
    status: str = ACCEPTED
    origin: str = CLICKED

    def among(self, results: Iterable[NoduleResult]) -> NoduleResult | None:
        """The one that was read at this point, if any."""
        nearest = min(results, key=self._distance_mm, default=None)
        return nearest if nearest and self._distance_mm(nearest) <= SAME_POINT_MM else None

    def repeats(self, other: "Click") -> bool:
        """Whether it says the same of the same point."""
        same_point = math.dist(self.point, other.point) <= SAME_POINT_MM
        return same_point and (self.status, self.overrides) == (other.status, other.overrides)

    def applied_to(self, result: NoduleResult) -> NoduleResult:
        findings = replace(result.findings, overrides=self.overrides, status=self.status, origin=self.origin)
        return replace(result, findings=findings)

    def _distance_mm(self, result: NoduleResult) -> float:
        return math.dist(result.findings.point, self.point)


def clicks_in(table: PointsTable, proposals: bool = False) -> list[Click]:
    """A `reader_` column is the reader's word. So, in a table of results, is a cell that differs from the model's.

    A table of `proposals` has their verdicts under `status`. A proposal without one stays unread.
    """
    if proposals and not (table.has(["status"]) or table.has([f"{READER_PREFIX}status"])):
        message = _("{name} has no status column. Add one, with accepted or rejected for each proposal.")
        raise LungTextureError(message.format(name=table.path.name))
    keys = [heading_key(column) for column in table.columns]
    clicks = []
    for row, place, point, label in zip(table.rows, table.places, table.points, table.names, strict=True):
        cells = dict(zip(keys, row.values(), strict=True))
        try:
            clicks.append(_click(point, label, cells, proposals))
        except LungTextureError as error:
            raise LungTextureError(f"{place}: {error}") from error
    return clicks


def unread_columns(table: PointsTable) -> list[str]:
    """Those that look like the reader's word and are not taken for it: a cohort's truth has such names too."""
    known = {heading_key(name) for name in (*PARSERS, "status")}
    read = {READER_PREFIX + key for key in known} | (known if table.has([_RESULT_KEY]) else set())
    return [
        column
        for column in table.columns
        if (key := heading_key(column)) not in read and (key in known or key.startswith(READER_PREFIX))
    ]


def _click(point: Point, label: str, cells: Cells, is_proposal: bool) -> Click:
    is_result = _RESULT_KEY in cells
    is_proposal |= is_result and cells.get("origin", "").lower() == PROPOSED
    said = {name: answer for name in PARSERS if (answer := _answer(cells, name)) is not None}
    status = _status(cells, is_result or is_proposal) or (UNREAD if is_proposal else ACCEPTED)
    if said.get("texture") == NO_NODULE:
        del said["texture"]
        status = REJECTED
    if not is_proposal:
        return Click(point, label, Overrides(**said), status)
    said.pop("forced", None)  # The search may have forced it, and the verdict says as much.
    if status == UNREAD and any(said.values()):
        raise LungTextureError(_("This proposal is corrected, but unread. Set its status to accepted or rejected."))
    return Click(point, "" if _PROPOSAL_NAME.fullmatch(label) else label, Overrides(**said), status, PROPOSED)


def _status(cells: Cells, has_own_column: bool) -> str | None:
    given = verdict(cells, f"{READER_PREFIX}status")
    listed = verdict(cells, "status") if has_own_column else None
    if listed == REJECTED and given not in (None, REJECTED):
        raise _disagreement("status")
    return given or listed


def _answer(cells: Cells, name: str) -> Any:
    given = parsed(cells, READER_PREFIX, name)
    corrected = _correction(cells, name) if _RESULT_KEY in cells else None
    if given is not None and corrected is not None and not _same(given, corrected):
        raise _disagreement(name)
    return corrected if given is None else given


def _disagreement(name: str) -> LungTextureError:
    message = _("{column} and {readers_column} disagree. Empty one of them.")
    return LungTextureError(message.format(column=name, readers_column=READER_PREFIX + name))


def _correction(cells: Cells, name: str) -> Any:
    models = cells.get(heading_key(MODEL_PREFIX + name))
    if name in _ANSWERED_BY_THE_MODEL and models is None:
        return _changed_diameter(cells) if name == "diameter_mm" else None
    if name in _WITH_ANSWERS_OF_ITS_OWN:
        return None if letters(cells.get(name, "")) == letters(models or "") else parsed(cells, "", name)
    value = parsed(cells, "", name)
    return None if _same(value, parsed(cells, MODEL_PREFIX, name)) else value


def _changed_diameter(cells: Cells) -> float | None:
    """The first release's tables tell the measured diameter only by its axes."""
    diameter, long_axis, short_axis = (number_in(cells.get(key, "")) for key in ("diameter", "long_axis", "short_axis"))
    if long_axis is None or short_axis is None or _same(diameter, (long_axis + short_axis) / 2):
        return None
    return diameter


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return abs(one - other) < SAME_SIZE_MM
    return bool(one == other)
