"""The words for a nodule that the report, the findings text, DICOM and the panel share."""

from collections.abc import Sequence

from lungtexture.anatomy.regions import LOBE_BY_KEY, Location
from lungtexture.i18n import _, later, translated
from lungtexture.nodules.classes import PART_SOLID, TEXTURE_NAMES
from lungtexture.nodules.course import SLOWLY_GROWING
from lungtexture.nodules.fleischner import HIGH_RISK
from lungtexture.nodules.guidelines import FLEISCHNER, GUIDELINE_TITLES, Courses, GuidelineChoice, guideline_scope
from lungtexture.nodules.result import UNREAD, NoduleFindings
from lungtexture.reading import Reading
from lungtexture.scan.images import ImagePlace

NODULE, MASS, CYST = "nodule", "mass", "cyst"

_KINDS = {
    NODULE: later._("{texture} nodule"),
    MASS: later._("{texture} mass"),
    f"cavitary {NODULE}": later._("{texture} cavitary nodule"),
    f"cavitary {MASS}": later._("{texture} cavitary mass"),
    CYST: later._("cyst with a {texture} wall"),
}
_OTHER_PLANES = {"coronal": later._("coronal"), "sagittal": later._("sagittal")}


def guideline_text(choice: GuidelineChoice, nodules: Sequence[NoduleFindings] = (), courses: Courses = None) -> str:
    """Its title, and what its suggestions rest on. `courses` are those of a comparison."""
    if choice.guideline is None:
        return ""
    scope = guideline_scope(choice, nodules, courses)
    if choice.guideline == FLEISCHNER and choice.risk:
        scope += "; " + (_("high-risk patient") if choice.risk == HIGH_RISK else _("low-risk patient"))
    return f"{GUIDELINE_TITLES[choice.guideline]} ({scope})"


def readings_guideline_text(reading: Reading) -> str:
    return guideline_text(reading.guideline, [nodule.findings for nodule in reading.nodules], reading.courses)


def lesion(nodule: NoduleFindings) -> str:
    """What it is, as files have it: a nodule or a mass, a cavitary one, or a cyst."""
    if nodule.overrides.cyst or (nodule.cavity and not nodule.cavity.thick_walled):
        return CYST
    noun = MASS if nodule.is_mass else NODULE
    return f"cavitary {noun}" if nodule.cavity else noun


def kind_text(nodule: NoduleFindings) -> str:
    """As in "solid cavitary mass". A cyst's texture is that of its wall."""
    if nodule.overrides.cyst:
        return _("{kind} cyst").format(kind=translated(nodule.overrides.cyst))
    return translated(_KINDS[lesion(nodule)]).format(texture=translated(nodule.texture))


def short_kind_text(nodule: NoduleFindings) -> str:
    """Where it goes without saying that it is a nodule."""
    return translated(nodule.texture) if lesion(nodule) == NODULE else kind_text(nodule)


def diameter_text(nodule: NoduleFindings) -> str:
    if nodule.diameter_mm is None:
        return _("not measured")
    size = _("at least {size:.1f} mm") if nodule.size_is_lower_bound else _("{size:.1f} mm")
    return size.format(size=nodule.diameter_mm)


def size_text(nodule: NoduleFindings) -> str:
    """The sizes in force, and the shape."""
    size = diameter_text(nodule)
    if nodule.overrides.diameter_mm is not None:
        size = _("{size} (the reader's size)").format(size=size)
    elif nodule.sizes:
        axes = _("{long:.1f} x {short:.1f} mm").format(long=nodule.long_axis_mm, short=nodule.short_axis_mm)
        plane = f" {translated(_OTHER_PLANES[nodule.plane])}" if nodule.plane in _OTHER_PLANES else ""
        volume = "" if nodule.volume_mm3 is None else f", {nodule.volume_mm3:.0f} mm³"
        size += f" ({axes}{plane}{volume})"
    facts = [size, solid_part_text(nodule), _cavity_text(nodule), _("spiculated") if nodule.spiculated else ""]
    return ", ".join(filter(None, facts))


def solid_part_text(nodule: NoduleFindings) -> str:
    if nodule.texture != PART_SOLID or nodule.solid_diameter_mm is None:
        return ""
    return _("solid part {size:.1f} mm").format(size=nodule.solid_diameter_mm)


def slice_nodule_text(name: str, nodule: NoduleFindings) -> str:
    """As in "N1: solid nodule, 28.0 mm"."""
    text = _("{name} (unread proposal): {kind}, {size}") if nodule.status == UNREAD else _("{name}: {kind}, {size}")
    return text.format(name=name, kind=kind_text(nodule), size=diameter_text(nodule))


def probabilities_text(nodule: NoduleFindings) -> str:
    """As in "non-solid 2 %, part-solid 8 %, solid 90 %"."""
    chances = (_("not assessed") if each is None else f"{100 * each:.0f} %" for each in nodule.assessed_probabilities)
    return ", ".join(f"{translated(name)} {chance}" for name, chance in zip(TEXTURE_NAMES, chances, strict=True))


def short_place_text(location: Location) -> str:
    """For a narrow column, as in "LLL", "RUL/RML" or "Left"."""
    regions = location.lobes or ([location.side] if location.side else [])
    return "/".join(translated(region.heading) for region in regions)


def place_text(location: Location, image: ImagePlace | None) -> str:
    """As in "left lower lobe, series 3, image 74"."""
    return ", ".join(filter(None, [location.phrase, image_text(image)]))


def image_text(image: ImagePlace | None) -> str:
    """A volume file has no numbers, so there it is the slice's height."""
    if image is None:
        return ""
    if image.number is None:
        text = _("slice at S {height:.1f} mm").format(height=image.s_mm)
    else:
        text = _("image {number}").format(number=image.number)
    return _("series {series}, {image}").format(series=image.series, image=text) if image.series else text


def nodule_overrides(nodule: NoduleFindings) -> list[str]:
    """What the reader said of a nodule, beside what the model had said."""
    given = nodule.overrides
    sizes = nodule.sizes
    said = []
    if given.texture:
        change = _("type set to {texture} (model: {before})")
        said.append(change.format(texture=translated(given.texture), before=translated(nodule.model_texture)))
    for change, value, measured in (
        (_("size set to {size:.1f} mm"), given.diameter_mm, sizes and sizes.diameter_mm),
        (_("solid part set to {size:.1f} mm"), given.solid_diameter_mm, sizes and sizes.solid_diameter_mm),
    ):
        if value is not None:
            before = " " + _("(measured: {size:.1f} mm)").format(size=measured) if sizes else ""
            said.append(change.format(size=value) + before)
    if given.lobe:
        said.append(_("placed in the {lobe}").format(lobe=translated(LOBE_BY_KEY[given.lobe].phrase)))
    return said + [_("marked as {mark}").format(mark=mark) for mark in _marks(nodule)]


def readers_change_text(nodule: NoduleFindings) -> str:
    """The reader's word on its change, as in "growing over 6 months"."""
    given = nodule.overrides
    if given.change is None:
        return ""
    change = _("slowly growing") if given.change == SLOWLY_GROWING else translated(given.change)
    if given.change_months is None:
        return change
    return _("{change} over {months:g} months").format(change=change, months=given.change_months)


def _marks(nodule: NoduleFindings) -> list[str]:
    given = nodule.overrides
    marks = {
        _("benign calcification or fat"): given.benign,
        _("not benign"): given.benign is False,
        _("juxtapleural"): given.juxtapleural,
        _("suspicious (4X)"): given.suspicious,
        _("spiculated"): given.spiculated,
        _("not spiculated"): given.spiculated is False,
        _("in an upper lobe"): given.upper_lobe,
        _("not in an upper lobe"): given.upper_lobe is False,
        _("a {kind} cyst").format(kind=translated(given.cyst or "")): given.cyst,
        _("in a {level} airway").format(level=translated(given.airway or "")): given.airway,
        _("a nodule where the model saw none"): given.forced and nodule.forced,
        readers_change_text(nodule): given.change,
    }
    return [text for text, applies in marks.items() if applies]


def _cavity_text(nodule: NoduleFindings) -> str:
    if nodule.cavity is None:
        return ""
    if nodule.cavity.thick_walled:
        text = _("cavity of {air:.1f} mm with a thick wall of {wall:.1f} mm")
    else:
        text = _("air space of {air:.1f} mm with a thin wall of {wall:.1f} mm")
    return text.format(air=nodule.cavity.air_mm, wall=nodule.cavity.wall_mm)
