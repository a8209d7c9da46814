"""What limits the figures of a scan, in the words that every output shares."""

from dataclasses import replace

from lungtexture.anatomy.quality import HEADING, ScanQuality
from lungtexture.export.wording import NOT_ASSESSED, PARTIAL
from lungtexture.patterns.classes import LISTED
from lungtexture.patterns.resolution import too_fine_for
from lungtexture.patterns.result import PatternFigures
from lungtexture.reading import Reading
from lungtexture.scan.gaps import Gaps
from lungtexture.scan.scan import ScanInfo
from lungtexture.scan.stacking import UNEVEN


def cautions(reading: Reading) -> list[str]:
    of_patterns = pattern_cautions(reading.patterns.figures) if reading.patterns else []
    return of_patterns + scan_cautions(reading.scan.info, reading.gaps)


def quality_and_cautions(reading: Reading) -> list[str]:
    """For text that is read as a whole: the quality line, then the cautions that it does not hold."""
    line = quality_line(reading.quality, reading.scan.info, reading.gaps)
    return [line, *(caution for caution in cautions(reading) if caution not in line)]


def quality_line(quality: ScanQuality, info: ScanInfo, gaps: Gaps | None) -> str:
    """`quality.text`, with gaps and compression told in the words of their cautions."""
    in_full = list(filter(None, [_gaps_text(gaps), _lossy_text(info)]))
    rest = replace(quality, gaps=quality.gaps and gaps is None, lossy=quality.lossy and not info.lossy)
    return " ".join([HEADING if in_full and not rest.remarks else rest.text, *in_full])


def scan_cautions(info: ScanInfo, gaps: Gaps | None) -> list[str]:
    """Those that hold with or without an analysis."""
    notes = [note for note in info.notes if not (gaps and note == UNEVEN)]  # The gaps' own text says more.
    return list(filter(None, [_gaps_text(gaps), _lossy_text(info), *notes]))


def pattern_cautions(figures: PatternFigures) -> list[str]:
    return list(filter(None, [PARTIAL if figures.partial else "", coarse_text(figures)]))


def _gaps_text(gaps: Gaps | None) -> str:
    if gaps is None:
        return ""
    facts = []
    if gaps.largest_step_mm is not None:
        facts.append(f"slices lie up to {gaps.largest_step_mm:.3g} mm apart")
    if gaps.imaged_percent is None:
        facts.append("their thickness is not recorded, so they are taken to be thin")
    else:
        facts.append(f"{int(round(gaps.imaged_percent, 1))} % of the scan's length was imaged")
    counted = "1 gap" if gaps.count == 1 else f"{gaps.count} gaps"
    text = f"The scan has gaps between its slices ({counted}): {', and '.join(facts)}."
    if not gaps.throughout:
        return f"{text} The nearest slice stands in for what is missing."
    return f"{text} Each slice stands for its interval, so volumes are estimates, and small lesions can be missed."


def coarse_text(figures: PatternFigures) -> str:
    """Why some patterns are not assessed, if the pixels are the reason."""
    names = [pattern.name.lower() for pattern in LISTED if pattern.key in too_fine_for(figures.pixel_mm)]
    if not names:
        return ""
    listed = f"{', '.join(names[:-1])} and {names[-1]}"
    return f"Pixels of {figures.pixel_mm:g} mm are too coarse to show {listed}, which are {NOT_ASSESSED}."


def _lossy_text(info: ScanInfo) -> str:
    if not info.lossy:
        return ""
    ratio = f" ({info.lossy_ratio:.3g}:1)" if info.lossy_ratio else ""
    return f"The images went through lossy compression{ratio}, which changes texture and density figures."
