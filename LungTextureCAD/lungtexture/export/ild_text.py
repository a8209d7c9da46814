"""The extent of interstitial disease, its distribution, and where it stands against published thresholds."""

from lungtexture.anatomy.regions import REGIONS
from lungtexture.anatomy.sections import PERIPHERY_MM
from lungtexture.export import wording
from lungtexture.export.extents import Extent
from lungtexture.export.prose import joined, listed
from lungtexture.i18n import _, translated
from lungtexture.measurement.table import ILD_EXTENT
from lungtexture.patterns.classes import FIBROSIS, HONEYCOMBING, ILD
from lungtexture.patterns.result import PatternFigures

ABNORMALITY_PERCENT = 5
"""Of a zone: ATS 2025's interstitial lung abnormality."""
DISEASE_PERCENT = 5
"""Of the lungs, with honeycombing or with reticulation and traction bronchiectasis: ATS 2025's disease."""
EXTENSIVE_PERCENT = 20
"""Of the lungs: Goh 2008's limit between limited and extensive disease in systemic sclerosis."""

_ZONES = [region for region in REGIONS if region.key in ("upper", "middle", "lower")]


def shows_ild(figures: PatternFigures) -> bool:
    extent = Extent(ILD, figures)
    in_a_zone = not figures.partial and any(_reaches(extent, zone.key) for zone in _ZONES)
    return extent.assessed and (extent.notable or in_a_zone)


def ild_sentence(figures: PatternFigures) -> str:
    share = ILD_EXTENT.of(figures)
    meaning = translated(wording.ILD_MEANING)
    if share is not None and ILD_EXTENT.simulated_only(figures.model):
        meaning += "; " + _("partly checked only on simulation")
    return f"{translated(ILD_EXTENT.name)} ({meaning}): {wording.amount(share, '%')}."


def ild_lines(figures: PatternFigures) -> list[str]:
    """For a scan that `shows_ild`."""
    extent = Extent(ILD, figures)
    lobes = ", ".join(f"{translated(lobe.heading)} {extent.share(lobe.key):.1f} %" for lobe in extent.lobes)
    zones = ", ".join(f"{translated(zone.phrase)} {extent.share(zone.key):.1f} %" for zone in _ZONES)
    depth = _("Within {depth:g} mm of the pleura {peripheral:.1f} %, central {central:.1f} %.").format(
        depth=PERIPHERY_MM, peripheral=extent.share("peripheral"), central=extent.share("central")
    )
    by_lobe = _("By lobe: {shares}.").format(shares=lobes) if lobes else ""
    by_height = "" if figures.partial else _("By height: {shares}.").format(shares=zones)
    return [joined([ild_sentence(figures), by_lobe, by_height, depth]), _thresholds(extent)]


def _thresholds(extent: Extent) -> str:
    if extent.figures.partial:
        return _("Published thresholds of extent do not apply to a part of the lungs.")
    facts = [_abnormality(extent), _disease(extent.figures), _staging(extent)]
    text = _("Against published thresholds, which were set for visual scores and are no diagnosis: {facts}.")
    return text.format(facts=joined(facts, "; "))


def _abnormality(extent: Extent) -> str:
    if zones := [translated(zone.phrase) for zone in _ZONES if _reaches(extent, zone.key)]:
        text = _("the extent reaches {percent} % in the {zones} (ATS 2025: limit for interstitial lung abnormality)")
    else:
        text = _("the extent is under {percent} % in every zone (ATS 2025: limit for interstitial lung abnormality)")
    return text.format(percent=ABNORMALITY_PERCENT, zones=listed(zones))


def _disease(figures: PatternFigures) -> str:
    if _shown(Extent((HONEYCOMBING,), figures).percent) >= DISEASE_PERCENT:
        text = _("honeycombing reaches {percent} % of the lungs (ATS 2025: limit for interstitial lung disease)")
    elif _shown(Extent((FIBROSIS,), figures).percent) >= DISEASE_PERCENT:
        text = _(
            "fibrosis reaches {percent} % of the lungs (ATS 2025: limit for interstitial lung disease, if it is "
            "honeycombing or has traction bronchiectasis, which is not assessed)"
        )
    else:
        text = _("fibrosis is under {percent} % of the lungs (ATS 2025: limit for interstitial lung disease)")
    return text.format(percent=DISEASE_PERCENT)


def _staging(extent: Extent) -> str:
    if _shown(extent.percent) >= EXTENSIVE_PERCENT:
        text = _(
            "the extent reaches {percent} % of the lungs (Goh 2008: limit for extensive disease in systemic sclerosis)"
        )
    else:
        text = _(
            "the extent is under {percent} % of the lungs (Goh 2008: limit for extensive disease in systemic sclerosis)"
        )
    return text.format(percent=EXTENSIVE_PERCENT)


def _reaches(extent: Extent, zone: str) -> bool:
    return _shown(extent.share(zone)) >= ABNORMALITY_PERCENT


def _shown(percent: float) -> float:
    """A figure that is printed as 5.0 % must not be called under 5 %."""
    return round(percent, 1)
