"""From a path to a checked CT."""

from dataclasses import replace
from pathlib import Path

from lungtexture.errors import LungTextureError
from lungtexture.i18n import _, translated
from lungtexture.scan.dicom_pixels import damaged
from lungtexture.scan.dicom_stack import numbers_of_frames, read_stack
from lungtexture.scan.hounsfield import checked_scan
from lungtexture.scan.scan import Scan, ScanOrigin
from lungtexture.scan.sources import Input, Source, Survey, find_sources
from lungtexture.scan.volume_files import read_volume

_MOST_LISTED = 20


class SeveralSeriesError(LungTextureError):
    """The input holds several scans, and the user has to choose among `sources`."""

    def __init__(self, sources: list[Source]) -> None:
        super().__init__(sources)
        self.sources = sources

    @property
    def listing(self) -> str:
        return _listing(self.sources)

    def __str__(self) -> str:
        message = _(
            "There are {count} CT series here. Choose one by its number in this list (--series), or analyse them "
            "all as a batch.\n{listing}"
        )
        return message.format(count=len(self.sources), listing=self.listing)


def read_scan(path: Input, series: int | str | None = None) -> Scan:
    """Read a CT in Hounsfield units. What is not one raises `LungTextureError`.

    Args:
        path: a DICOM folder, a list of DICOM files, or an NRRD, NIfTI or MetaImage file.
        series: which of several CT series: its number in their list, from 1, or its UID.
    """
    return read_source(choose_source(path, series))


def choose_source(path: Input, series: int | str | None = None) -> Source:
    """The input's one scan. Of several, `series` picks one by its number in the list, or by its series UID."""
    survey = find_sources(path)
    if not survey.sources:
        raise nothing_found(path, survey)
    chosen = survey.sources
    if series is not None:
        chosen = [s for s in chosen if str(series) in (str(s.number), s.identity and s.identity.series_uid)]
        if not chosen:
            message = _("There is no series {series} here. Choose from:\n{listing}")
            raise LungTextureError(message.format(series=series, listing=_listing(survey.sources)))
    if len(chosen) > 1:
        raise SeveralSeriesError(chosen)
    return chosen[0]


def read_source(source: Source) -> Scan:
    """The checked CT, with its origin."""
    if source.damaged:
        raise damaged(source.damaged[0].name)
    if source.identity:
        files = tuple(str(path.absolute()) for path in source.files)
        origin = ScanOrigin("", files, source.frames[0].identifiers, numbers_of_frames(source.frames))
        return replace(read_stack(source.frames, source.identity), origin=origin)
    volume = read_volume(source.path)
    return replace(checked_scan(volume.voxels, volume.affine), origin=ScanOrigin(title=source.label))


def nothing_found(path: Input, survey: Survey) -> LungTextureError:
    name = path if isinstance(path, str | Path) else _("This list of files")
    if survey.skipped:
        held = ", ".join(dict.fromkeys(translated(skipped.reason) for skipped in survey.skipped))
        message = _("{name} holds no CT slices, only {held}. Choose the axial series of a chest CT.")
        return LungTextureError(message.format(name=name, held=held))
    message = _("{name} holds no CT. Give a DICOM folder, or an NRRD, NIfTI or MetaImage file.")
    return LungTextureError(message.format(name=name))


def _listing(sources: list[Source]) -> str:
    lines = [f"  {source.number}  {source.label}" for source in sources[:_MOST_LISTED]]
    if len(sources) > _MOST_LISTED:
        lines.append("  ...")
    return "\n".join(lines)
