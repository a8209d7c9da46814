"""The engine's front door: a model for each task, loaded once, on a device that works."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from lungtexture.anatomy.coverage import lungs_are_cut_off
from lungtexture.anatomy.plausibility import plainly_shows_lungs
from lungtexture.errors import LungTextureError
from lungtexture.measurement.volumes import Conditions, measure_maps
from lungtexture.models.holder import ModelHolder
from lungtexture.models.manifest import Manifest, bundled_model, model_file, read_manifest
from lungtexture.models.runtime import Device, Model
from lungtexture.models.tasks import NODULE_TASK, PATTERN_TASK, TASKS, Task
from lungtexture.nodules.analysis import read_nodule, warm_up_nodules
from lungtexture.nodules.clicks import Click, clicks_in
from lungtexture.nodules.cube import cube_of
from lungtexture.nodules.guidelines import GuidelineChoice
from lungtexture.nodules.marks import ScanMarks
from lungtexture.nodules.result import NoduleResult, Point
from lungtexture.patterns.analysis import map_patterns, stage, warm_up_patterns
from lungtexture.patterns.classes import HONEYCOMBING
from lungtexture.patterns.overlay import split
from lungtexture.patterns.resolution import pixel_mm
from lungtexture.patterns.result import PatternResult
from lungtexture.patterns.segmenter import Progress, segmenter_settings
from lungtexture.patterns.slice_classifier import SLICE_CLASSIFIER, classifier_settings, label_whole_slices
from lungtexture.reading import ReaderNotes, Reading
from lungtexture.scan.points import points_of_scan, read_points
from lungtexture.scan.reading import read_scan
from lungtexture.scan.scan import Scan
from lungtexture.scan.sources import Input

LUNGS_FOUND = 0.1
"""About the share of a slice classifier's time that goes into finding the lungs."""


def _check_pattern_model(manifest: Manifest) -> object:
    if manifest.architecture == SLICE_CLASSIFIER:
        return classifier_settings(manifest)
    return segmenter_settings(manifest)


_CHECKS: dict[Task, Callable[[Manifest], object]] = {PATTERN_TASK: _check_pattern_model, NODULE_TASK: cube_of}


class Engine:
    """Reads chest CTs. Bad input raises `LungTextureError`.

    When the GPU runs out of memory, a request is repeated in smaller batches, then on the CPU. When a model gives
    NaN, it is repeated in 32 bits, then on the CPU. `device` says so.

    Args:
        device: "cpu", "cuda", or "auto" for a GPU if a trial run on it succeeds.
        models: `pattern_model` and `nodule_model`, each the path of a .pt file with its manifest beside it. By
            default the bundled ones; `nodule_model="paper"` is the nodule paper's network. A model file is code: take
            one only from a source that you trust.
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
        points: Iterable[ArrayLike | Click] | str | Path = (),
        *,
        names: Sequence[str] = (),
        guideline: GuidelineChoice | None = None,
        marks: ScanMarks | None = None,
        notes: ReaderNotes | None = None,
        force: bool = False,
        patterns: bool = True,
        lobes: bool = True,
        search: bool = True,
        progress: Progress | None = None,
    ) -> Reading:
        """Map a CT's lungs and patterns, and read the nodule at each point.

        Args:
            ct: a DICOM folder, a list of DICOM files, an NRRD, NIfTI or MetaImage file, or a scan from `read_scan`.
            points: (L, P, S) in mm or a `Click` for each nodule, or a file of points as the command line takes it.
            names: one for each point; by default those in the file, or else N1, N2 and so on.
            guideline: by which the nodules get their suggestions; by default none.
            marks: what the reader says of the whole scan and its patient.
            notes: the reader's UIP category, comment, name and key images.
            force: give a texture and an outline even where the model sees no nodule.
            patterns: False reads only the nodules at the points.
            lobes: False leaves the lobes out.
            search: False leaves the search for nodules out.
            progress: gets the fraction of the patterns that is done, from 0 to 1. It may raise `Cancelled`.
        """
        scan = ct if isinstance(ct, Scan) else read_scan(ct)
        if isinstance(points, str | Path):
            path = Path(ct) if isinstance(ct, str | Path) else None
            points = clicks_in(points_of_scan(read_points(points), scan.origin, path))
        clicks = [_as_click(point) for point in points]
        if names and len(names) != len(clicks):
            raise LungTextureError(f"There are {len(names)} names for {len(clicks)} points. Give one for each.")
        if not patterns and not plainly_shows_lungs(scan):
            self.analyze(scan)  # Which refuses what is no chest.
        return Reading(
            scan,
            nodules=[self._read_click(scan, click, force) for click in clicks],
            mapped=self.analyze(scan, progress) if patterns else None,
            guideline=guideline or GuidelineChoice(),
            nodule_names=names or [click.name for click in clicks],
            marks=marks or ScanMarks(),
            notes=notes or ReaderNotes(),
        )

    def analyze(self, scan: Scan, progress: Progress | None = None) -> PatternResult:
        """The first half of `read`: lungs, patterns and their figures, with no regard to nodules."""
        return self._holder.retrying(lambda: self._analyze(scan, progress or _ignore))

    def read_nodule(self, scan: Scan, point: ArrayLike, force: bool = False) -> NoduleResult:
        """The second half of `read`: the nodule at one LPS point, in mm."""
        return self._holder.retrying(lambda: read_nodule(scan, point, self.model(NODULE_TASK), force))

    def warm_up(self) -> None:
        """Load the models and run them once, so that the first request is as quick as the next."""
        self._holder.retrying(lambda: warm_up_patterns(self._segmenter(), self._holder.batch))
        self._holder.retrying(lambda: warm_up_nodules(self.model(NODULE_TASK)))

    def model(self, task: Task) -> Model:
        """The model that serves a task, loaded on the engine's device."""
        return self._holder.load(self.models[task], task)

    def _read_click(self, scan: Scan, click: Click, force: bool) -> NoduleResult:
        result = self.read_nodule(scan, click.point, force or click.overrides.forces)
        return result.with_overrides(click.overrides).with_status(click.status)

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
            return self._holder.load(bundled_model(PATTERN_TASK.key), PATTERN_TASK)
        return chosen


def _as_click(point: ArrayLike | Click) -> Click:
    return replace(point, point=_as_point(point.point)) if isinstance(point, Click) else Click(_as_point(point))


def _as_point(point: Any) -> Point:
    try:
        left, posterior, superior = map(float, point)
    except (TypeError, ValueError) as error:
        raise LungTextureError(f"{point} is not a point. Give a list of points, each as (L, P, S) in mm.") from error
    return left, posterior, superior


def _ignore(fraction: float) -> None:
    pass
