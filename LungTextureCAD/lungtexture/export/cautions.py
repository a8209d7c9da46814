"""What limits the figures of a scan, in the words that every output shares."""

from dataclasses import replace

from lungtexture.anatomy.quality import HEADING, ScanQuality
from lungtexture.export.prose import listed
from lungtexture.export.wording import PARTIAL, phrase
from lungtexture.i18n import _, translated
from lungtexture.patterns.classes import LISTED
from lungtexture.patterns.resolution import too_fine_for
from lungtexture.patterns.result import PatternFigures
from lungtexture.reading import Reading
from lungtexture.scan.gaps import Gaps
from lungtexture.scan.scan import ScanInfo
from lungtexture.scan.stacking import UNEVEN


def cautions(reading: Reading) -> list[str]:
    of_scan = scan_cautions(reading.scan.info, reading.gaps)
    if reading.patterns is None:
        return of_scan
    figures = reading.patterns.figures
    return [*pattern_cautions(figures), *of_scan, *lobe_cautions(figures)]


def quality_and_cautions(reading: Reading) -> list[str]:
    """For text that is read as a whole: the quality line, then the cautions that it does not hold."""
    line = quality_line(reading.quality, reading.scan.info, reading.gaps)
    return [line, *(caution for caution in cautions(reading) if caution not in line)]


def quality_line(quality: ScanQuality, info: ScanInfo, gaps: Gaps | None) -> str:
    """`quality.text`, with gaps and compression told in the words of their cautions."""
    in_full = list(filter(None, [_gaps_text(gaps), _lossy_text(info)]))
    rest = replace(quality, gaps=quality.gaps and gaps is None, lossy=quality.lossy and not info.lossy)
    return " ".join([translated(HEADING) if in_full and not rest.remarks else rest.text, *in_full])


def scan_cautions(info: ScanInfo, gaps: Gaps | None) -> list[str]:
    """Those that hold with or without an analysis."""
    notes = [translated(note) for note in info.notes if not (gaps and note == UNEVEN)]  # The gaps' text says more.
    return list(filter(None, [_gaps_text(gaps), _lossy_text(info), *notes]))


def pattern_cautions(figures: PatternFigures) -> list[str]:
    return list(filter(None, [translated(PARTIAL) if figures.partial else "", coarse_text(figures)]))


def lobe_cautions(figures: PatternFigures) -> list[str]:
    return figures.lobes.cautions if figures.lobes else []


def coarse_text(figures: PatternFigures) -> str:
    """Why some patterns are not assessed, if the pixels are the reason."""
    names = [phrase(pattern) for pattern in LISTED if pattern.key in too_fine_for(figures.pixel_mm)]
    if not names:
        return ""
    text = _("Pixels of {size:g} mm are too coarse to show {patterns}, which are not assessed.")
    return text.format(size=figures.pixel_mm, patterns=listed(names))


def _gaps_text(gaps: Gaps | None) -> str:
    if gaps is None:
        return ""
    if gaps.imaged_percent is None:
        facts = _("their thickness is not recorded, so they are taken to be thin")
    else:
        facts = _("{percent} % of the scan's length was imaged").format(percent=int(round(gaps.imaged_percent, 1)))
    if gaps.largest_step_mm is not None:
        facts = _("slices lie up to {step:.3g} mm apart, and {more}").format(step=gaps.largest_step_mm, more=facts)
    counted = _("1 gap") if gaps.count == 1 else _("{count} gaps").format(count=gaps.count)
    text = _("The scan has gaps between its slices ({count}): {facts}.").format(count=counted, facts=facts)
    if gaps.throughout:
        effect = _("Each slice stands for its interval, so volumes are estimates, and small lesions can be missed.")
    else:
        effect = _("The nearest slice stands in for what is missing.")
    return f"{text} {effect}"


def _lossy_text(info: ScanInfo) -> str:
    if not info.lossy:
        return ""
    ratio = f" ({info.lossy_ratio:.3g}:1)" if info.lossy_ratio else ""
    text = _("The images went through lossy compression{ratio}, which changes texture and density figures.")
    return text.format(ratio=ratio)
