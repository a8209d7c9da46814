"""The scans of a cohort: finding them, telling which are done, and the steps for one."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lungtexture import __version__
from lungtexture.batch.earlier import EarlierResult
from lungtexture.errors import LungTextureError
from lungtexture.export.extras import EXTRA_FILES
from lungtexture.export.results import write_results
from lungtexture.export.summary_file import SUMMARY, describes
from lungtexture.export.totals import TOTAL_COLUMNS
from lungtexture.i18n import _, english, later
from lungtexture.models.tasks import LOBE_TASK, NODULE_TASK, PATTERN_TASK, SEARCH_TASK, TASKS, Task
from lungtexture.reading import Reading
from lungtexture.scan.dicom_headers import SLICES
from lungtexture.scan.reading import nothing_found, read_source
from lungtexture.scan.sources import UNREADABLE, Input, Skipped, Source, find_sources, header_of

Row = dict[str, object]

OK, FAILED = later._("ok"), later._("failed")
_DIGEST_DIGITS = 12


@dataclass(frozen=True)
class BatchOptions:
    """`extras` are keys of export.extras.EXTRAS. DICOM is written for the scans that came from DICOM."""

    extras: tuple[str, ...] = ()
    device: str = "auto"
    pattern_model: str | Path | None = None
    lobes: bool = True
    search: bool = True
    nodule_model: str | Path | None = None
    lobe_model: str | Path | None = None
    search_model: str | Path | None = None

    @property
    def models(self) -> dict[str, str | Path | None]:
        """As `Engine` takes them."""
        return {task.argument: getattr(self, task.argument) for task in TASKS.values()}

    @property
    def tasks(self) -> list[Task]:
        """Those whose models a run uses. The nodule model types and measures the proposals."""
        used = {PATTERN_TASK: True, LOBE_TASK: self.lobes, SEARCH_TASK: self.search, NODULE_TASK: self.search}
        return [task for task in TASKS.values() if used[task]]


@dataclass(frozen=True)
class Job:
    """`made_from` changes with the scan's files, the pattern model and the release. `stages` name the other models."""

    input: str
    source: Source
    folder: Path
    made_from: str
    extras: tuple[str, ...]
    stages: tuple[str, ...] = ()

    def finished_row(self) -> Row | None:
        """The cohort's row, if the folder holds a whole and current result, or one that must not be replaced."""
        try:
            earlier = EarlierResult.within(self.folder)
            if earlier is None:
                return None
            if earlier.work:
                return self._kept_row(earlier)
        except (LungTextureError, OSError) as error:
            return self.failed_row(error)
        made_from, *done = earlier.made_from
        if made_from != self.made_from or not {*self.extras, *self.stages} <= set(done) or earlier.lost:
            return None
        if earlier.totals.keys() < set(TOTAL_COLUMNS):  # Written before the table had all its columns.
            return None
        return self._ok_row(earlier)

    def write(self, reading: Reading) -> Row:
        for stage in self.folder.glob(".partial-*"):  # Left by a run that was killed.
            shutil.rmtree(stage, ignore_errors=True)
        earlier = EarlierResult.within(self.folder)
        if earlier and earlier.work:  # Begun while the scan waited for its turn.
            return self._kept_row(earlier)
        # Without a summary, nothing tells whose the files are.
        doubtful = earlier.lost if earlier else [path.name for path in self.folder.glob("*")]
        made_from = "+".join([self.made_from, *self.extras, *self.stages])
        write_results(reading, self.folder, self.extras, made_from, doubtful)
        return self.finished_row() or self.failed_row(
            LungTextureError(_("Another run changed this result. Run again."))
        )

    def failed_row(self, error: BaseException) -> Row:
        return self._row() | _failure(error)

    def _kept_row(self, earlier: EarlierResult) -> Row:
        """A reader's work stays as it is, and counts as long as it is of this scan."""
        if self.made_from not in earlier.made_from and not describes(earlier.summary, read_source(self.source)):
            message = _(
                "{name} holds a reader's work on another scan than this input now is, and is left as it stands. "
                "Move that folder away, and run the batch again."
            )
            raise LungTextureError(message.format(name=self.folder.name))
        wanted = [name for extra in self.extras for name in EXTRA_FILES[extra] if not (self.folder / name).is_file()]
        missing = [f"{name} is missing or damaged" for name in dict.fromkeys([*earlier.lost, *wanted])]
        return self._ok_row(earlier) | {"kept": "; ".join(earlier.work + missing)}

    def _ok_row(self, earlier: EarlierResult) -> Row:
        return self._row() | {"output": self.folder.name, "status": OK} | earlier.totals

    @english()
    def _row(self) -> Row:
        if not self.source.frames:
            return {"input": self.input, "series": ""}
        date = self.source.frames[0].identifiers.date
        return {"input": self.input, "series": self.source.label, "date": date.isoformat() if date else None}


@dataclass
class Plan:
    """`failures` are the rows of inputs that hold no scan."""

    jobs: list[Job] = field(default_factory=list)
    failures: list[Row] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def plan_batch(
    inputs: Iterable[Input], out: Path, extras: Sequence[str], checksums: dict[Task, str], on_file: Callable[[], None]
) -> Plan:
    plan = Plan()
    jobs: dict[Path, Job] = {}
    for given in _with_loose_slices_together(inputs):
        try:
            survey = find_sources(given, on_file)
            plan.skipped += [skipped for skipped in survey.skipped if not _is_result(Path(skipped.input))]
            if not survey.sources:
                raise nothing_found(given, survey)
            closed = _failure(LungTextureError(_("This folder may not be read. Check its access rights.")))
            plan.failures += [{"input": one.input} | closed for one in survey.skipped if one.reason == UNREADABLE]
            for source in _axial_only(survey.sources, plan.skipped):
                job = _job(source, out, extras, checksums)
                jobs.setdefault(job.folder, job)
        except (LungTextureError, OSError) as error:
            name = given if isinstance(given, str | Path) else next(iter(given), "")
            plan.failures.append({"input": str(name)} | _failure(error))
    plan.jobs = list(jobs.values())
    return plan


def _with_loose_slices_together(inputs: Iterable[Input]) -> Iterator[Input]:
    """A shell gives `*.dcm` as single files, which are the slices of a series and not a scan each."""
    loose = []
    for given in inputs:
        if isinstance(given, str | Path) and os.path.isfile(given) and _is_slice(Path(given)):
            loose.append(given)
        else:
            yield given
    if loose:
        yield loose


def _is_slice(path: Path) -> bool:
    header = header_of(path)
    return header is not None and header.identity.kind == SLICES


def _axial_only(sources: Sequence[Source], skipped: list[Skipped]) -> Iterator[Source]:
    """A reformat is analysed only where its study has no axial series."""

    def study(source: Source) -> object:
        return source.identity and (source.identity.patient, source.identity.study or source.path.parent)

    with_axial = {study(source) for source in sources if source.plane == "axial" and len(source.frames) > 1}
    for source in sources:
        if source.plane in ("coronal", "sagittal") and study(source) in with_axial:
            skipped.append(
                Skipped(str(source.path), source.label, later._("a reformat of a study that has an axial series"))
            )
        else:
            yield source


def folder_name(source: Source) -> str:
    """A digest, since inputs share names, and are often named after the patient."""
    first = source.files[0].resolve()
    # A series keeps its folder when files are added to it or taken from it.
    stack = source.identity, min(((frame.acquisition, frame.axes) for frame in source.frames), default=None)
    place = first.parent if source.is_dicom and source.frames[1:] else first
    return f"scan-{_digest(str(place), stack)}"


def _job(source: Source, out: Path, extras: Sequence[str], checksums: dict[Task, str]) -> Job:
    files = [path.resolve() for path in source.files]
    if not source.is_dicom:
        # A detached header's voxels lie beside it.
        files += sorted(p for p in files[0].parent.glob("*raw*") if p.name.startswith(f"{files[0].stem}."))
    state = [(str(path), (status := path.stat()).st_size, status.st_mtime_ns) for path in files]
    wanted = tuple(extra for extra in extras if source.is_dicom or extra != "dicom")
    # Workers elsewhere have another working folder.
    frames = tuple(replace(frame, path=frame.path.absolute()) for frame in source.frames)
    anywhere = replace(source, path=source.path.absolute(), frames=frames)
    made_from = _digest(state, checksums[PATTERN_TASK], __version__)
    stages = tuple(f"{task.key}-{_digest(sha256)}" for task, sha256 in checksums.items() if task != PATTERN_TASK)
    return Job(str(source.path), anywhere, out / folder_name(source), made_from, wanted, stages)


def _is_result(path: Path) -> bool:
    return ((path if path.is_dir() else path.parent) / SUMMARY).is_file()


def _failure(error: BaseException) -> Row:
    known = isinstance(error, LungTextureError)
    reason = _("There is not enough memory for this scan.") if isinstance(error, MemoryError) else str(error)
    return {"status": FAILED, "error": reason if known else f"{type(error).__name__}: {reason}"}


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:_DIGEST_DIGITS]
