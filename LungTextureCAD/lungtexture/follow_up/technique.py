"""The differences in technique that weaken a comparison."""

from lungtexture.anatomy.quality import ScanQuality
from lungtexture.anatomy.regions import WHOLE
from lungtexture.follow_up.study import Study
from lungtexture.i18n import _
from lungtexture.patterns.result import PatternFigures

THICKNESS_RATIO = 1.4
"""It doubles the variance of the blur along the body. 1.25 mm against 1, or 3 against 2.5, does not."""
NOISE_RATIO = 1.6
"""That of 40 % of the dose."""
BREATH_PERCENT = 10
"""A change in lung volume from which the depth of the breath is named. It moves normal lung by 15 HU."""


def technique_cautions(current: Study, prior: Study) -> list[str]:
    """Sentences, each of which gives this scan's figure before the prior's."""
    return [*_breath(current, prior), *_images(current.mapped.figures, prior.mapped.figures), *_extent(current, prior)]


def images_differ(current: PatternFigures, prior: PatternFigures) -> bool:
    """In slice thickness, kernel, noise or compression."""
    return bool(_images(current, prior))


def _breath(current: Study, prior: Study) -> list[str]:
    now, before = current.mapped.figures, prior.mapped.figures
    percent = 100 * (now.regions[WHOLE.key].lung_ml / before.regions[WHOLE.key].lung_ml - 1)
    cautions = []
    if abs(percent) >= BREATH_PERCENT and not (now.partial or before.partial):
        if percent < 0:
            text = _(
                "The lungs are {percent:.0f} % smaller than in the prior. That may be a loss of volume, "
                "or a shallower breath, which mimics ground glass and hides emphysema."
            )
        else:
            text = _(
                "The lungs are {percent:.0f} % larger than in the prior. "
                "A deeper breath hides ground glass and mimics emphysema."
            )
        cautions.append(text.format(percent=abs(percent)))
    if current.quality.prone != prior.quality.prone:
        cautions.append(_("One scan is prone and the other supine, which moves dependent opacity."))
    return cautions


def _images(current: PatternFigures, prior: PatternFigures) -> list[str]:
    now, before = (
        each.quality or ScanQuality(thickness_mm=each.densitometry.thickness_mm) for each in (current, prior)
    )
    kernel, prior_kernel = current.densitometry.kernel, prior.densitometry.kernel
    cautions = []
    if _differ(now.thickness_mm, before.thickness_mm, THICKNESS_RATIO):
        text = _("The slices are {now:g} mm thick, and {before:g} mm in the prior.")
        cautions.append(text.format(now=now.thickness_mm, before=before.thickness_mm))
    if kernel and prior_kernel and kernel.casefold() != prior_kernel.casefold():
        cautions.append(_("The kernel is {now}, and {before} in the prior.").format(now=kernel, before=prior_kernel))
    if _differ(now.noise_hu, before.noise_hu, NOISE_RATIO):
        text = _("The noise is {now:.0f} HU, and {before:.0f} HU in the prior.")
        cautions.append(text.format(now=now.noise_hu, before=before.noise_hu))
    if now.lossy != before.lossy:
        cautions.append(_("One of the scans was compressed with loss."))
    return cautions


def _extent(current: Study, prior: Study) -> list[str]:
    now, before = current.mapped.figures, prior.mapped.figures
    cautions = []
    if now.partial or before.partial:
        cautions.append(_("A scan cuts the lungs off, so the volumes and shares may not be of the same lung."))
    if current.quality.gaps or prior.quality.gaps:
        cautions.append(_("A scan has gaps between its slices, so the two do not show the same sections."))
    if now.lobes and before.lobes and (now.lobes.missed or before.lobes.missed):
        cautions.append(_("Not all fissures were seen in both scans, so a lobe's volume may change with its border."))
    if now.model != before.model:
        cautions.append(_("The patterns of the two scans come from different models."))
    if now.edited != before.edited:
        cautions.append(_("The reader has corrected the patterns of only one of the scans."))
    return cautions


def _differ(one: float | None, other: float | None, ratio: float) -> bool:
    return bool(one and other and max(one, other) >= ratio * min(one, other))
