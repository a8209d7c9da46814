"""The options of `lungtexture analyze` that compare the scan with a prior."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lungtexture.commands.common import clicks_of, points_table
from lungtexture.errors import LungTextureError
from lungtexture.export.results import CANDIDATES, NODULES
from lungtexture.export.saved import read_results
from lungtexture.export.summary_file import SUMMARY
from lungtexture.follow_up.checks import DaysNeededError, WordNeededError, check_comparable, days_between
from lungtexture.reading import Reading
from lungtexture.reading.marking import with_clicks
from lungtexture.scan.points import PointsTable
from lungtexture.scan.reading import SeveralSeriesError, choose_source, read_source
from lungtexture.scan.scan import Scan
from lungtexture.scan.sources import Source

if TYPE_CHECKING:
    from lungtexture.engine import Engine

_DEPENDENT_OPTIONS = ("prior_series", "prior_nodules", "prior_results", "days", "same_patient", "match")


@dataclass(frozen=True)
class Prior:
    options: argparse.Namespace
    source: Source
    points: PointsTable | None
    matches: list[tuple[str, str]]

    @classmethod
    def of(cls, options: argparse.Namespace) -> "Prior | None":
        """None without --prior. No voxel is read yet."""
        if options.prior is None:
            if given := [name for name in _DEPENDENT_OPTIONS if getattr(options, name)]:
                raise LungTextureError(f"--{given[0].replace('_', '-')} needs the earlier CT. Give it with --prior.")
            return None
        _check_results_stay(options)
        points = points_table(options.prior_nodules) if options.prior_nodules else None
        return cls(options, _source(options.prior, options.prior_series), points, list(map(_match, options.match)))

    def opened(self, scan: Scan, engine: "Engine") -> Reading:
        """The prior as it was saved, or else unread. Refuses a pair that the headers speak against."""
        earlier = read_source(self.source)
        with _naming_options():
            days_between(scan, earlier, self.options.days)
            if not self.options.same_patient:
                check_comparable(scan, earlier)
        if self.options.prior_results:
            return read_results(self.options.prior_results, earlier, partial(engine.read_nodule, earlier))
        return Reading(earlier)

    def compared(self, reading: Reading, earlier: Reading, engine: "Engine") -> Reading:
        options = self.options
        clicks = clicks_of(self.points, earlier.scan, options.prior)
        earlier = engine.complete(earlier, options.lobes, options.search)
        earlier = with_clicks(earlier, clicks, partial(engine.read_nodule, earlier.scan), options.force)
        with _naming_options():
            return engine.compare(reading, earlier, options.days, options.same_patient, matches=self.matches)


def _source(ct: Path, series: str | None) -> Source:
    try:
        return choose_source(ct, series)
    except SeveralSeriesError as error:
        message = f"The prior has several CT series. Choose one (--prior-series):\n{error.listing}"
        raise LungTextureError(message) from error
    except LungTextureError as error:
        if (ct / SUMMARY).is_file():
            message = f"{ct} holds results, but no CT. Give it with --prior-results, and its CT with --prior."
            raise LungTextureError(message) from error
        raise


def _check_results_stay(options: argparse.Namespace) -> None:
    table = options.prior_nodules
    folders = [options.prior_results, table.parent if table and table.name in (NODULES, CANDIDATES) else None]
    if any(folder.resolve() == options.out.resolve() for folder in folders if folder):
        raise LungTextureError("--out holds the prior's results, which would be lost. Choose another folder.")


def _match(text: str) -> tuple[str, str]:
    name, equals, prior_name = (part.strip() for part in text.partition("="))
    if not equals or not (name or prior_name):
        raise LungTextureError(f"--match {text} names no pair. Write N1=N2, or N1= for new, or =N2 for gone.")
    return name, prior_name


@contextmanager
def _naming_options() -> Iterator[None]:
    try:
        yield
    except DaysNeededError as error:
        raise LungTextureError(f"{error} The option is --days.") from error
    except WordNeededError as error:
        raise LungTextureError(f"{error} The option that confirms it is --same-patient.") from error
