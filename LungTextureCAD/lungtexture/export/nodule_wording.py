"""The words for nodules that the report, the findings text, DICOM and the panel share."""

from lungtexture.nodules.classes import PART_SOLID
from lungtexture.nodules.guidelines import FLEISCHNER, GUIDELINE_SCOPE, GUIDELINE_TITLES, GuidelineChoice
from lungtexture.nodules.marks import INCOMPLETE_REASONS, ScanMarks
from lungtexture.nodules.result import REJECTED, REPEATED, NoduleFindings
from lungtexture.reading import Reading


def guideline_text(choice: GuidelineChoice) -> str:
    if choice.guideline is None:
        return ""
    risk = f"; {choice.risk}-risk patient" if choice.guideline == FLEISCHNER and choice.risk else ""
    return f"{GUIDELINE_TITLES[choice.guideline]} ({GUIDELINE_SCOPE[choice.guideline]}{risk})"


def lesion(nodule: NoduleFindings) -> str:
    """What it is, in a word or two: a nodule or a mass, a cavitary one, or a cyst."""
    if nodule.overrides.cyst or (nodule.cavity and not nodule.cavity.thick_walled):
        return "cyst"
    noun = "mass" if nodule.is_mass else "nodule"
    return f"cavitary {noun}" if nodule.cavity else noun


def kind_text(nodule: NoduleFindings) -> str:
    """As in "solid cavitary mass". A cyst's texture is that of its wall."""
    if lesion(nodule) != "cyst":
        return f"{nodule.texture} {lesion(nodule)}"
    return f"{nodule.overrides.cyst} cyst" if nodule.overrides.cyst else f"cyst with a {nodule.texture} wall"


def short_kind_text(nodule: NoduleFindings) -> str:
    """Where it goes without saying that it is a nodule."""
    return kind_text(nodule).removesuffix(" nodule")


def diameter_text(nodule: NoduleFindings) -> str:
    if nodule.diameter_mm is None:
        return "not measured"
    return f"at least {nodule.diameter_mm:.1f} mm" if nodule.gapped else f"{nodule.diameter_mm:.1f} mm"


def size_text(nodule: NoduleFindings) -> str:
    """The sizes in force, and the shape."""
    text = diameter_text(nodule)
    if nodule.overrides.diameter_mm is not None:
        text += " (the reader's size)"
    elif nodule.sizes:
        plane = "" if nodule.plane == "axial" else f" {nodule.plane}"
        volume = "" if nodule.volume_mm3 is None else f", {nodule.volume_mm3:.0f} mm³"
        text += f" ({nodule.long_axis_mm:.1f} x {nodule.short_axis_mm:.1f} mm{plane}{volume})"
    if nodule.texture == PART_SOLID and nodule.solid_diameter_mm is not None:
        text += f", solid part {nodule.solid_diameter_mm:.1f} mm"
    if cavity := nodule.cavity:
        space, wall = ("cavity", "thick") if cavity.thick_walled else ("air space", "thin")
        text += f", {space} of {cavity.air_mm:.1f} mm with a {wall} wall of {cavity.wall_mm:.1f} mm"
    return f"{text}, spiculated" if nodule.spiculated else text


def position_text(nodule: NoduleFindings) -> str:
    return "LPS ({:.0f}, {:.0f}, {:.0f}) mm".format(*nodule.centre)


def nodule_overrides(nodule: NoduleFindings) -> list[str]:
    """What the reader said of a nodule, beside what the model had said."""
    given = nodule.overrides
    sizes = nodule.sizes
    said = []
    if given.texture:
        said.append(f"type set to {given.texture} (model: {nodule.model_texture})")
    for what, value, measured in (
        ("size", given.diameter_mm, sizes and sizes.diameter_mm),
        ("solid part", given.solid_diameter_mm, sizes and sizes.solid_diameter_mm),
    ):
        if value is not None:
            said.append(f"{what} set to {value:.1f} mm" + (f" (measured: {measured:.1f} mm)" if sizes else ""))
    marks = {
        "benign calcification or fat": given.benign,
        "not benign": given.benign is False,
        "juxtapleural": given.juxtapleural,
        "suspicious (4X)": given.suspicious,
        "spiculated": given.spiculated,
        "not spiculated": given.spiculated is False,
        "in an upper lobe": given.upper_lobe,
        "not in an upper lobe": given.upper_lobe is False,
        f"a {given.cyst} cyst": given.cyst,
        f"in a {given.airway} airway": given.airway,
        "a nodule where the model saw none": given.forced and nodule.forced,
    }
    return said + [f"marked as {text}" for text, applies in marks.items() if applies]


def other_points(reading: Reading) -> list[str]:
    """Sentences on the points that are no findings, or on there being no point."""
    points = reading.marked_points
    if not points and not reading.marks.clear:
        return ["No nodule was marked. The software does not search for nodules."]
    sentences = []
    names = {point.findings.id: point.name for point in reading.found_nodules}
    for point in points:
        nodule = point.findings
        if nodule.turned_down:
            sentences.append(f"{point.name}, marked at {position_text(nodule)}: {'; '.join(nodule.remarks)}.")
        elif nodule.status == REPEATED and nodule.id in names:
            sentences.append(f"{point.name} is a further point on {names[nodule.id]}, which counts once.")
    if rejected := [point.name for point in points if point.findings.status == REJECTED]:
        sentences.append(f"Marked, and rejected by the reader: {', '.join(rejected)}.")
    return sentences


def scan_sentences(reading: Reading) -> list[str]:
    """What the reader has said of the whole scan and its patient. It holds under any guideline, or none."""
    marks = reading.marks
    sentences = []
    if marks.clear:
        sentences.append(f"The reader found no {'other ' if reading.found_nodules else ''}nodule.")
    if marks.incomplete:
        sentences.append(f"The reading is incomplete: {INCOMPLETE_REASONS[marks.incomplete]}.")
    if marks.other_finding:
        sentences.append(f"Other significant finding: {marks.other_finding.rstrip('.')}.")
    if patient := _patient_facts(marks):
        sentences.append(f"Given for the Brock risk: {', '.join(patient)}.")
    return sentences


def _patient_facts(marks: ScanMarks) -> list[str]:
    facts = [f"{marks.age:g} years" if marks.age else None, marks.sex]
    for answer, what in ((marks.family_history, "lung cancer in the family"), (marks.emphysema, "emphysema")):
        if answer is not None:
            facts.append(what if answer else f"no {what}")
    return list(filter(None, facts))
