"""A short text to copy into a dictation."""

from lungtexture.anatomy.regions import DIVISIONS
from lungtexture.export import nodule_wording, wording
from lungtexture.export.cautions import quality_and_cautions
from lungtexture.measurement.table import ILD_EXTENT
from lungtexture.patterns.classes import ABNORMAL, BY_KEY, FIBROSIS, HONEYCOMBING, TINTED, Pattern
from lungtexture.patterns.result import PatternFigures
from lungtexture.reading import MarkedPoint, Reading

# Below this share of the lungs a pattern is named as a trace, without a distribution.
NOTABLE_PERCENT = 1.0
_TRACE_PERCENT = 0.1
_PREDOMINANCE = 1.5
"""A pattern is most marked in a region that has so many times the share of the next."""


def findings_text(reading: Reading) -> str:
    paragraphs = [
        "\n".join([*pattern_sentences(reading), *quality_and_cautions(reading)]),
        "\n".join(_nodule_lines(reading)),
        " ".join(["Changed by the reader:", *changes]) if (changes := wording.reader_changes(reading)) else "",
        f"LungTextureCAD. {wording.DISCLAIMER}",
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def pattern_sentences(reading: Reading) -> list[str]:
    if reading.patterns is None:
        return [f"Lung patterns: {wording.NOT_ASSESSED}."]
    figures = reading.patterns.figures
    volumes = {region: f"{figures.regions[region].lung_ml:.0f} mL" for region in ("whole", "right", "left")}
    extent, *details = _share_sentences(figures) if figures.has_volumes else _slice_sentences(figures)
    return [
        "Lung volume {whole} (right {right}, left {left}). {}".format(extent, **volumes),
        *details,
        wording.densitometry_text(figures),
    ]


def location_text(point: MarkedPoint) -> str:
    """The side comes from the lungs around the nodule, so it is given only where they have been outlined."""
    position = nodule_wording.position_text(point.findings)
    side = point.location.side
    return f"{side.phrase}, {position}" if side else position


def _share_sentences(figures: PatternFigures) -> list[str]:
    whole = figures.regions["whole"]
    shares = {pattern: share for pattern in TINTED if (share := whole.share(pattern)) is not None}
    sentences = [f"Abnormal pattern in {wording.amount(whole.abnormal_percent, '%')} of the lungs."]
    notable = [pattern for pattern in ABNORMAL if shares.get(pattern, 0) >= NOTABLE_PERCENT]
    named = list(notable)
    for pattern in sorted(notable, key=shares.__getitem__, reverse=True):
        sentence = f"{_name(pattern, figures).capitalize()}: {_extent(pattern, figures)}."
        # Even a little honeycombing bears on the diagnosis, so within fibrosis it gets its figures.
        if pattern == FIBROSIS and shares.get(HONEYCOMBING, 0) >= _TRACE_PERCENT:
            sentence += f" This includes {_name(HONEYCOMBING, figures)}: {_extent(HONEYCOMBING, figures)}."
            named.append(HONEYCOMBING)
        sentences.append(sentence)
    rest = _traces({pattern: share for pattern, share in shares.items() if pattern not in named}, figures)
    rest += _unassessed([pattern for pattern in TINTED if pattern not in shares])
    if rest:
        sentences.append(" ".join(rest))
    return [*sentences, _ild_sentence(figures)]


def _extent(pattern: Pattern, figures: PatternFigures) -> str:
    whole = figures.regions["whole"]
    share = wording.amount(whole.share(pattern), "%")
    volume = wording.amount(whole.volume(pattern), "mL", 0)
    return f"{share} ({volume}){_distribution(pattern, figures)}"


def _traces(shares: dict[Pattern, float], figures: PatternFigures) -> list[str]:
    groups = {
        f"Under {NOTABLE_PERCENT:g} %": [p for p, share in shares.items() if share >= _TRACE_PERCENT],
        f"None, or under {_TRACE_PERCENT:g} %": [
            pattern for pattern, share in shares.items() if share < _TRACE_PERCENT
        ],
    }
    return [f"{what}: {', '.join(_name(p, figures) for p in found)}." for what, found in groups.items() if found]


def _ild_sentence(figures: PatternFigures) -> str:
    share = ILD_EXTENT.of(figures)
    meaning = wording.ILD_MEANING
    if share is not None and ILD_EXTENT.simulated_only(figures.model):
        meaning += f"; partly {wording.SIMULATED_ONLY}"
    return f"{ILD_EXTENT.name} ({meaning}): {wording.amount(share, '%')}."


def _slice_sentences(figures: PatternFigures) -> list[str]:
    """For a model that labels whole slices, and measures no volumes."""
    labels = [row.label for row in figures.slices]
    counts = [f"{_name(pattern, figures)} {labels.count(key)}" for key, pattern in BY_KEY.items() if key in labels]
    return [
        f"Labels of {len(labels)} slices: {', '.join(counts)}. Pattern volumes: {wording.NOT_ASSESSED}.",
        *_unassessed([pattern for pattern in TINTED if pattern.key not in figures.assessed]),
    ]


def _unassessed(patterns: list[Pattern]) -> list[str]:
    names = ", ".join(pattern.name.lower() for pattern in patterns)
    return [f"{names.capitalize()}: {wording.NOT_ASSESSED}."] if names else []


def _name(pattern: Pattern, figures: PatternFigures) -> str:
    return wording.qualified_name(pattern, figures.model).lower()


def _distribution(pattern: Pattern, figures: PatternFigures) -> str:
    """The regions in which the pattern takes a clearly larger share than in any other of their kind."""
    leading = []
    for division in DIVISIONS:
        shares = {region: figures.regions[region.key].share(pattern) or 0 for region in division.regions}
        first, second, *_ = sorted(shares, key=shares.__getitem__, reverse=True)
        if shares[first] > _PREDOMINANCE * shares[second]:
            leading.append(first.phrase)
    return f", most marked in the {', '.join(leading)}" if leading else ""


def _nodule_lines(reading: Reading) -> list[str]:
    overall = reading.overall_suggestion
    found = reading.found_nodules
    lines = []
    for point in found:
        nodule = point.findings
        facts = f"{nodule_wording.kind_text(nodule)}, {nodule_wording.size_text(nodule)}, {location_text(point)}"
        sentences = [f"{point.name}: {'; '.join([facts, *nodule.remarks])}."]
        if point.suggestion and len(found) > 1:
            sentences.append(f"{point.suggestion.text}.")
        if point.brock:
            sentences.append(f"{point.brock.text}.")
        lines.append(" ".join(sentences))
    lines += [*nodule_wording.other_points(reading), *nodule_wording.scan_sentences(reading)]
    if overall:
        lines.append(f"{nodule_wording.guideline_text(reading.guideline)}: {overall.text}.")
    return lines
