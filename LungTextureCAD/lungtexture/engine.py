"""The engine's front door: a model for each task, loaded once, on a device that works."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from lungtexture.anatomy.coverage import lungs_are_cut_off
from lungtexture.anatomy.lobes.analysis import find_lobes, warm_up_lobes
from lungtexture.anatomy.lobes.settings import lobe_settings
from lungtexture.anatomy.plausibility import plainly_shows_lungs
from lungtexture.errors import LungTextureError
from lungtexture.follow_up.analysis import compare, rematch
from lungtexture.follow_up.checks import check_comparable, days_between
from lungtexture.i18n import _
from lungtexture.measurement.corrections import with_lobes
from lungtexture.measurement.volumes import Conditions, measure_maps
from lungtexture.models.holder import ModelHolder
from lungtexture.models.manifest import Manifest, bundled_model, model_file, read_manifest
from lungtexture.models.runtime import Device, Model
from lungtexture.models.tasks import LOBE_TASK, NODULE_TASK, PATTERN_TASK, SEARCH_TASK, TASKS, Task
from lungtexture.nodules.analysis import read_nodule, warm_up_nodules
from lungtexture.nodules.cube import cube_of
from lungtexture.nodules.given import Points, clicks_for, named
from lungtexture.nodules.guidelines import GuidelineChoice
from lungtexture.nodules.marks import ScanMarks
from lungtexture.nodules.result import NoduleResult
from lungtexture.nodules.search.analysis import search_nodules, warm_up_search
from lungtexture.nodules.search.result import SearchResult
from lungtexture.nodules.search.settings import search_settings
from lungtexture.patterns.analysis import map_patterns, range_examples, stage, warm_up_patterns
from lungtexture.patterns.classes import HONEYCOMBING
from lungtexture.patterns.overlay import split
from lungtexture.patterns.resolution import pixel_mm
from lungtexture.patterns.result import PatternResult
from lungtexture.patterns.segmenter import Progress, segmenter_settings
from lungtexture.patterns.slice_classifier import SLICE_CLASSIFIER, classifier_settings, label_whole_slices
from lungtexture.reading import ReaderNotes, Reading
from lungtexture.reading.marking import Matches, mended, with_clicks, with_compared, with_judged
from lungtexture.scan.reading import read_scan
from lungtexture.scan.scan import Scan
from lungtexture.scan.sources import Input

PATTERNS_MAPPED, LOBES_FOUND = 0.55, 0.7
"""About the share of the time of one scan that has passed by then."""
SCAN_READ, PRIOR_READ = 0.35, 0.7
"""About the share of the time of a follow-up that has passed by then."""
LUNGS_FOUND = 0.1
"""About the share of a slice classifier's time that goes into finding the lungs."""


def _check_pattern_model(manifest: Manifest) -> object:
    if manifest.architecture == SLICE_CLASSIFIER:
        return classifier_settings(manifest)
    return segmenter_settings(manifest)


_CHECKS: dict[Task, Callable[[Manifest], object]] = {
    PATTERN_TASK: _check_pattern_model,
    NODULE_TASK: cube_of,
    LOBE_TASK: lobe_settings,
    SEARCH_TASK: search_settings,
}


class Engine:
    """Reads chest CTs. Bad input raises `LungTextureError`.

    When the GPU runs out of memory, a request is repeated in smaller batches, then on the CPU. When a model gives
    NaN, it is repeated in 32 bits, then on the CPU. `device` says so.

    Args:
        device: "cpu", "cuda", or "auto" for a GPU if a trial run on it succeeds.
        models: `pattern_model`, `nodule_model`, `lobe_model` and `search_model`, each the path of a .pt file with its
            manifest beside it. By default the bundled ones; `nodule_model="paper"` is the nodule paper's network. A
            model file is code: take one only from a source that you trust.
    """

    def __init__(self, device: str = "auto", **models: str | Path | None) -> None:
        self.models: dict[Task, Path] = {}
        for task in TASKS.values():
            path = model_file(models.pop(task.argument, None) or bundled_model(task.key))
            _CHECKS[task](read_manifest(path, task.key))
            self.models[task] = path
        if models:
            raise TypeError(f"Engine takes no argument named {', '.join(models)}")
        self._holder = ModelHolder(device)

    @property
    def device(self) -> Device:
        return self._holder.device

    def read(
        self,
        ct: Input | Scan,
        points: Points = (),
        *,
        names: Sequence[str] = (),
        verdicts: Points = (),
        guideline: GuidelineChoice | None = None,
        marks: ScanMarks | None = None,
        notes: ReaderNotes | None = None,
        force: bool = False,
        patterns: bool = True,
        lobes: bool = True,
        search: bool = True,
        prior: Input | Scan | Reading | None = None,
        prior_points: Points = (),
        days: int | None = None,
        same_patient: bool = False,
        progress: Progress | None = None,
    ) -> Reading:
        """Map a CT's patterns and lobes, search it for nodules, read those at the points, and compare it with a prior.

        Args:
            ct: a DICOM folder, a list of DICOM files, an NRRD, NIfTI or MetaImage file, or a scan from `read_scan`.
            points: (L, P, S) in mm or a `Click` for each nodule, or a file of points as the command line takes it.
            names: one for each point; by default those in the file, or else N1, N2 and so on.
            verdicts: a candidates.csv whose `status` column the reader has filled in, or a `Click` for each verdict.
            guideline: by which the nodules get their suggestions; by default none.
            marks: what the reader says of the whole scan and its patient.
            notes: the reader's UIP category, comment, name and key images.
            force: give a texture and an outline even where the model sees no nodule.
            patterns: False reads only the nodules at the points.
            lobes: False leaves the lobes out.
            search: False leaves the search for nodules out.
            prior: an earlier CT to compare with, or its reading, which keeps its corrections.
            prior_points: as `points`, in the prior. They are added to those of its reading.
            days: between the scans, where their dates do not tell.
            same_patient: compare although the patient IDs, the lungs or the order of the dates speak against it.
            progress: gets the fraction that is done, from 0 to 1. It may raise `Cancelled`.
        """
        scan = _scan(ct)
        clicks = named(clicks_for(points, ct, scan), names)
        judged = clicks_for(verdicts, ct, scan, proposals=True)
        tell = progress or _ignore
        earlier = prior if prior is None or isinstance(prior, Reading) else Reading(_scan(prior))
        if earlier:
            _check_pair(scan, earlier.scan, patterns, days, same_patient)
            earlier_clicks = clicks_for(prior_points, prior, earlier.scan)
        reading = Reading(
            scan, guideline=guideline or GuidelineChoice(), marks=marks or ScanMarks(), notes=notes or ReaderNotes()
        )
        if patterns:
            reading = self.complete(reading, lobes, search, stage(tell, 0, SCAN_READ if earlier else 1))
        elif not plainly_shows_lungs(scan):
            self.analyze(scan)  # Which refuses what is no chest.
        read = partial(self.read_nodule, scan)
        reading = with_judged(with_clicks(reading, clicks, read, force), judged, read)
        if earlier is None:
            return reading
        earlier = self.complete(earlier, lobes, search, stage(tell, SCAN_READ, PRIOR_READ))
        earlier = with_clicks(earlier, earlier_clicks, partial(self.read_nodule, earlier.scan), force)
        return self.compare(reading, earlier, days, same_patient, stage(tell, PRIOR_READ, 1))

    def complete(
        self, reading: Reading, lobes: bool = True, search: bool = True, progress: Progress | None = None
    ) -> Reading:
        """With the patterns, the lobes and the search, as far as the reading lacks them. All that it has stays."""
        tell = progress or _ignore
        scan = reading.scan
        mapped = reading.mapped or self.analyze(scan, stage(tell, 0, PATTERNS_MAPPED if lobes or search else 1))
        if lobes and mapped.lobes is None:
            mapped = self.find_lobes(scan, mapped)
        found = reading.search
        if search and found is None:
            found = self.search(scan, mapped.lungs, stage(tell, LOBES_FOUND, 1))
        tell(1)
        return replace(reading, mapped=mapped, search=found)

    def analyze(self, scan: Scan, progress: Progress | None = None) -> PatternResult:
        """The first step of `read`: lungs, patterns and their figures, with no regard to nodules."""
        return self._holder.retrying(lambda: self._analyze(scan, progress or _ignore))

    def find_lobes(self, scan: Scan, mapped: PatternResult) -> PatternResult:
        """The result with its lobes and their figures, or with the reason why a lung's cannot be told."""
        quality = mapped.figures.quality
        lobes = self._holder.retrying(lambda: find_lobes(scan, mapped.lungs, self.model(LOBE_TASK), quality))
        return with_lobes(scan, mapped, lobes)

    def search(
        self, scan: Scan, lungs: np.ndarray, progress: Progress | None = None, threshold: float | None = None
    ) -> SearchResult:
        """Propose nodules in the `lungs`, a map on the scan's grid. `threshold` stands for the model's least score."""
        read = partial(self.read_nodule, scan)
        tell = progress or _ignore
        return self._holder.retrying(
            lambda: search_nodules(scan, lungs, self.model(SEARCH_TASK), read, tell, threshold)
        )

    def read_nodule(self, scan: Scan, point: ArrayLike, force: bool = False) -> NoduleResult:
        """The nodule at one LPS point, in mm."""
        return self._holder.retrying(lambda: read_nodule(scan, point, self.model(NODULE_TASK), force))

    def compare(
        self,
        reading: Reading,
        prior: Reading,
        days: int | None = None,
        same_patient: bool = False,
        progress: Progress | None = None,
        matches: Matches = (),
    ) -> Reading:
        """The reading with its comparison. The prior's nodules that are still there become its findings too.

        `matches` are the reader's, as for `rematch`. Raises `DaysNeededError` without dates and `days`, and
        `WordNeededError` where it needs `same_patient`.
        """
        compared = compare(reading.study, prior.study, self.read_nodule, days, same_patient, progress, self.analyze)
        result = with_compared(reading, compared)
        if not matches:
            return result
        # What was carried over by a match that the reader has now mended must not stay behind.
        comparison = mended(result, matches)
        named = {mend.nodule_id for mend in comparison.mends}
        for point in result.marked_points[len(reading.nodules) :]:
            if point.findings.id in named:
                reading = reading.with_nodule(point.result, point.name)
        return self.rematch(replace(reading, comparison=comparison))

    def rematch(self, reading: Reading, matches: Matches = ()) -> Reading:
        """Bring a comparison up to date with the reading's nodules, without registering again.

        `matches` are the reader's: the names of a nodule and of the prior's that it is. Without the second it is new,
        and without the first gone.
        """
        comparison = mended(reading, matches)
        return with_compared(reading, rematch(reading.study, comparison, self.read_nodule))

    def warm_up(self, lobes: bool = True, search: bool = True) -> None:
        """Load the models and run them once, so that the first request is as quick as the next."""
        self._holder.retrying(lambda: warm_up_patterns(self._segmenter(), self._holder.batch))
        self._holder.retrying(lambda: warm_up_nodules(self.model(NODULE_TASK)))
        if lobes:
            self._holder.retrying(lambda: warm_up_lobes(self.model(LOBE_TASK)))
        if search:
            self._holder.retrying(lambda: warm_up_search(self.model(SEARCH_TASK)))

    def model(self, task: Task) -> Model:
        """The model that serves a task, loaded on the engine's device."""
        return self._holder.load(self.models[task], task, range_examples)

    def _analyze(self, scan: Scan, progress: Progress) -> PatternResult:
        chosen = self.model(PATTERN_TASK)
        if chosen.manifest.architecture != SLICE_CLASSIFIER:
            return self._segment(scan, progress)
        lungs = self._segment(scan, stage(progress, 0, LUNGS_FOUND))
        return label_whole_slices(scan, lungs, chosen, stage(progress, LUNGS_FOUND, 1))

    def _segment(self, scan: Scan, progress: Progress) -> PatternResult:
        model = self._segmenter()
        mapped = map_patterns(scan, model, self._holder.batch, progress)
        view = mapped.view
        lungs = view.restore(mapped.lungs)
        conditions = Conditions(
            model=model.manifest.stamp,
            device=str(model.device),
            partial=lungs_are_cut_off(scan, lungs),
            pixel_mm=pixel_mm(view.scan),
            air_hu=mapped.air_hu,
            quality=mapped.quality,
        )
        figures = measure_maps(view.scan, mapped.overlay, mapped.lungs, conditions, mapped.stability)
        patterns, honeycombing = split(view.restore(mapped.overlay), HONEYCOMBING.key in figures.assessed)
        return PatternResult(patterns, lungs, figures, honeycombing)

    def _segmenter(self) -> Model:
        """The chosen model, or the bundled one for the lungs where the chosen one only labels slices."""
        chosen = self.model(PATTERN_TASK)
        if chosen.manifest.architecture == SLICE_CLASSIFIER:
            return self._holder.load(bundled_model(PATTERN_TASK.key), PATTERN_TASK, range_examples)
        return chosen


def _scan(ct: Input | Scan) -> Scan:
    return ct if isinstance(ct, Scan) else read_scan(ct)


def _check_pair(scan: Scan, prior: Scan, patterns: bool, days: int | None, same_patient: bool) -> None:
    """What the headers tell, before either scan is analysed."""
    if not patterns:
        raise LungTextureError(_("A comparison needs the lungs of both scans. Read both with their patterns."))
    days_between(scan, prior, days)
    if not same_patient:
        check_comparable(scan, prior)


def _ignore(fraction: float) -> None:
    pass
