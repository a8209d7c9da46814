"""Scoring the comparison through `Engine.read` and `Engine.compare`."""

import logging
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lungtexture.anatomy.regions import WHOLE
from lungtexture.engine import Engine
from lungtexture.errors import LungTextureError
from lungtexture.follow_up.changes import NoduleChange, Size
from lungtexture.follow_up.looking import covers
from lungtexture.follow_up.registration import Registration
from lungtexture.nodules.result import Point
from lungtexture.reading import Reading
from lungtexture.scan.points import read_points
from lungtexture.scan.reading import read_scan
from lungtexture.scan.table import read_text
from lungtexture.training.follow_up.scores import Score, largest_change, score_of, summary
from lungtexture.training.follow_up.trials import trials

log = logging.getLogger(__name__)
_DAYS = 365
_IGNORED = "ignored"


def evaluate_follow_up(arguments: Namespace) -> None:
    if arguments.repeats < 0:
        raise LungTextureError("The number of repeats must be 0 or more.")
    engine = Engine(arguments.device)
    engine.warm_up()
    if arguments.landmarks:
        print(_landmark_line(engine, *arguments.landmarks))
    for ct, prior in arguments.pair:
        print("\n".join(_pair_lines(engine, ct, prior, arguments.nodules)))
    if arguments.repeats:
        print("\n".join(_simulated_lines(engine, arguments)))


def _simulated_lines(engine: Engine, arguments: Namespace) -> Iterator[str]:
    scores: list[Score] = []
    strangers = []
    earlier: Reading | None = None
    for number, path in enumerate(arguments.data):
        rng = np.random.default_rng([arguments.seed, number])
        for trial in trials(engine, read_scan(path), _points_of(path, arguments.nodules), arguments.repeats, rng):
            compared = _compared(engine, trial.current, trial.prior)
            scores.append(score_of(path.name, trial, compared))
            log.info("%s", scores[-1].line)
        bare = Reading(trial.prior.scan, trial.prior.mapped)
        if earlier:
            strangers.append(_registration(_compared(engine, bare, earlier)).agreement)
        earlier = bare
    yield from summary(scores)
    if strangers:
        yield f"Agreement of each CT with the one before it: {min(strangers):.2f} to {max(strangers):.2f}"


def _landmark_line(engine: Engine, ct: Path, prior: Path, points: Path, prior_points: Path) -> str:
    ours, theirs = _read_landmarks(points), _read_landmarks(prior_points)
    if len(ours) != len(theirs):
        raise LungTextureError(f"{points.name} and {prior_points.name} differ in their number of points.")
    current, earlier = (engine.read(path, lobes=False, search=False) for path in (ct, prior))
    pairs = zip(ours, theirs, strict=True)
    inside = [covers(current.scan, one) and covers(earlier.scan, other) for one, other in pairs]
    if not any(inside):
        raise LungTextureError("No pair of landmarks lies within both scans. Give each scan's points in its own LPS.")
    registration = _registration(_compared(engine, current, earlier))
    steps = ours[inside] - theirs[inside]
    errors = np.linalg.norm(registration.to_prior(ours[inside]) - theirs[inside], axis=1)
    back = np.linalg.norm(registration.to_current(theirs[inside]) - ours[inside], axis=1)
    return (
        f"Real landmarks, {len(errors)} pairs: mean error {errors.mean():.2f} mm, median {np.median(errors):.2f}, "
        f"largest {errors.max():.2f}; from the prior to the scan {back.mean():.2f}; after the best translation alone "
        f"{np.linalg.norm(steps - steps.mean(0), axis=1).mean():.2f}. Agreement {registration.agreement:.2f}"
    )


def _pair_lines(engine: Engine, ct: Path, prior: Path, tables: Sequence[Path]) -> Iterator[str]:
    scans = [read_scan(path) for path in (ct, prior)]
    start = time.process_time()
    current, earlier = (
        engine.read(scan, _points_of(path, tables), force=True, search=False)
        for scan, path in zip(scans, (ct, prior), strict=True)
    )
    lung_ml = [reading.study.mapped.figures.regions[WHOLE.key].lung_ml for reading in (earlier, current)]
    middle = time.process_time()
    compared = _compared(engine, current, earlier)
    yield f"Real pair {ct.name}, prior {prior.name}: agreement {_registration(compared).agreement:.2f}"
    yield f"  CPU time: {time.process_time() - middle:.1f} s to compare, {middle - start:.1f} s for both readings"
    yield "  lungs: {:.0f} to {:.0f} mL".format(*lung_ml)
    yield "  largest change in a share: {1:+.2f} points of {0}".format(*largest_change(compared))
    yield "  with emphysema at today's breath: {1:+.2f} points of {0}".format(*largest_change(compared, alike=True))
    yield from (f"  {_row_text(row)}" for row in compared.nodule_changes)


def _row_text(row: NoduleChange) -> str:
    def size(each: Size | None) -> str:
        return f"{each.diameter_mm:.1f} mm" if each and each.diameter_mm else "none"

    text = f"{row.name or '-'} and prior {row.prior_name or '-'}: {row.change}"
    text += f", {size(row.prior_size)} to {size(row.size)}"
    if row.volume_change_percent is not None:
        text += f", volume {row.volume_change_percent:+.0f} % (noise {row.noise_percent:.0f} %)"
    return f"{text}; {row.doubt}" if row.doubt else text


def _compared(engine: Engine, current: Reading, prior: Reading) -> Reading:
    return engine.compare(current, prior, days=_DAYS, same_patient=True)


def _registration(compared: Reading) -> Registration:
    assert compared.comparison is not None
    return compared.comparison.registration


def _points_of(ct: Path, tables: Sequence[Path]) -> list[Point]:
    """Without the rows whose `role` is "ignored"."""
    points = []
    for table in map(read_points, tables):
        if not table.has(["series"]):
            raise LungTextureError(f"{table.path.name} has no column `series`. Give each nodule's CT there, by name.")
        roles = table.column("role") or [""] * len(table.rows)
        rows = zip(table.column("series"), roles, table.points, strict=True)
        points += [point for series, role, point in rows if series == ct.name and role != _IGNORED]
    return points


def _read_landmarks(path: Path) -> np.ndarray:
    """The word "point", their number, and then L, P and S of each."""
    words = read_text(path).split()
    try:
        if words[:1] == ["point"]:
            return np.array(words[2:], float).reshape(int(words[1]), 3)
    except (ValueError, IndexError):
        pass
    raise LungTextureError(f"{path.name} is no list of points in elastix's format: 'point', their number, the points.")
