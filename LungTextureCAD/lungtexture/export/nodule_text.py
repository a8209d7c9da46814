"""The nodules in the impression and in the findings."""

from lungtexture.export import change_wording, nodule_wording
from lungtexture.export.nodule_list import ListedNodule, NoduleList
from lungtexture.export.prose import joined, listed, sentence
from lungtexture.export.urgency import Item, Urgency
from lungtexture.follow_up.changes import NoduleChange
from lungtexture.i18n import _, translated
from lungtexture.nodules.course import CHANGES, GONE, GROWING, NEW, SLOWLY_GROWING
from lungtexture.nodules.guidelines import GUIDELINE_TITLES
from lungtexture.nodules.marks import INCOMPLETE_REASONS, ScanMarks
from lungtexture.nodules.result import CLICKED, REJECTED, REPEATED
from lungtexture.reading import MarkedPoint, Reading

MOST_NAMED = 3
"""Of the nodules in the impression. The rest are counted."""
MOST_PROPOSALS = 5


def nodule_items(reading: Reading, nodules: NoduleList) -> list[Item]:
    """For the impression. The scan's advice follows the nodule that calls for it."""
    items = [_leading_item(reading, nodules), *_further_items(nodules.found[1:]), *_prior_items(nodules.of_prior)]
    if nodules.unread:
        items.append(_unread_item(reading, nodules.unread))
    items += [Item(Urgency.OPEN_QUESTION, line) for line in turned_down_lines(reading)]
    marks = reading.marks
    overall = reading.overall_suggestion
    if marks.incomplete and not (overall and overall.category == "0"):
        reason = translated(INCOMPLETE_REASONS[marks.incomplete])
        items.append(Item(Urgency.OTHER_FINDING, _("The reading is incomplete: {reason}.").format(reason=reason)))
    if marks.other_finding:
        other = _("Other significant finding: {finding}").format(finding=marks.other_finding)
        items.append(Item(Urgency.OTHER_FINDING, sentence(other)))
    return items


def found_lines(reading: Reading, nodules: NoduleList) -> list[str]:
    """A line for each of `nodules.found`. Advice that the impression or an earlier line gives is not repeated."""
    given = {nodule.point.suggestion.advice for nodule in nodules.found[:1] if nodule.point.suggestion}
    lines = []
    for nodule in nodules.found:
        point = nodule.point
        sentences = [_description(nodule)]
        if suggestion := point.suggestion:
            if suggestion.category and len(nodules.found) > 1:
                text = _("Category {category} ({rule}).")
                sentences.append(text.format(category=suggestion.category, rule=suggestion.rule))
            elif not suggestion.category and suggestion.advice not in given:
                sentences.append(_("By itself: {advice}.").format(advice=suggestion.text))
                given.add(suggestion.advice)
        if point.brock and point.brock.percent is not None:
            sentences.append(sentence(point.brock.text))
        lines.append(joined(sentences))
    return lines


def prior_line(reading: Reading, row: NoduleChange) -> str:
    """For one of `NoduleList.of_prior`."""
    place = nodule_wording.place_text(reading.locate(row.point), reading.image_at(row.point))
    line = _("{name} of the prior scan: {place}.").format(name=row.prior_name, place=place)
    return f"{line} {change_wording.change_text(row)}"


def other_lines(reading: Reading, nodules: NoduleList) -> list[str]:
    """On what is no finding, and on the search, as far as the impression does not tell of it."""
    lines = [_("Unread proposal {proposal}").format(proposal=_description(one)) for one in nodules.unread]
    if len(lines) > MOST_PROPOSALS + 1:
        rest = _("{count} more proposals, none more pressing than these, are unread.")
        lines[MOST_PROPOSALS:] = [rest.format(count=len(lines) - MOST_PROPOSALS)]
    sentences = _other_points(reading)
    if nodules.found and reading.marks.clear:
        sentences.append(_("No other nodule."))
    if nodules.unread and reading.search:
        sentences += reading.search.record.limits
    elif nodules.found or reading.marks.clear:
        sentences += reading.search_sentences
    if any(nodule.point.brock and nodule.point.brock.percent is not None for nodule in nodules.found):
        sentences.append(_("Given for the Brock risk: {facts}.").format(facts=_patient_facts(reading.marks)))
    return [*lines, joined(sentences)]


def turned_down_lines(reading: Reading) -> list[str]:
    return [
        f"{point.name} ({_place(point)}): {'; '.join(point.findings.remarks)}."
        for point in reading.marked_points
        if point.findings.turned_down
    ]


def _leading_item(reading: Reading, nodules: NoduleList) -> Item:
    if nodules.found:
        urgency = min(nodule.urgency for nodule in nodules.found)
        text = sentence(_summary(nodules.found[0]))
    elif reading.marks.clear:
        urgency = Urgency.NO_NODULE
        text = _("No pulmonary nodule is confirmed.") if _is_open(reading, nodules) else _("No pulmonary nodule.")
    else:
        urgency = Urgency.NO_NODULE
        text = _("No pulmonary nodule is confirmed.") if _is_open(reading, nodules) else _("No nodule is marked.")
        text = joined([text, *([] if nodules.unread else reading.search_sentences)])
    overall = reading.overall_suggestion
    if overall is None or reading.guideline.guideline is None:
        return Item(urgency, text)
    title = GUIDELINE_TITLES[reading.guideline.guideline]
    if overall.category:
        title = _("{guideline} Category {category}").format(
            guideline=title, category=overall.category + overall.modifier
        )
    advice = _("{title} ({rule}). Recommendation: {advice}.").format(
        title=title, rule=overall.rule, advice=overall.advice
    )
    return Item(min(urgency, Urgency.OTHER_FINDING) if reading.marks.incomplete else urgency, f"{text} {advice}")


def _unread_item(reading: Reading, unread: list[ListedNodule]) -> Item:
    if len(unread) == 1:
        text = _("Unread proposal of the search, which is no finding until accepted: {nodule}")
    else:
        text = _("Unread proposals of the search, which are no findings until accepted: {count}, led by a {nodule}")
    text = sentence(text.format(count=len(unread), nodule=_summary(unread[0])))
    warning = "" if reading.overall_suggestion else reading.unread_warning
    return Item(min(Urgency.OPEN_QUESTION, *(nodule.urgency for nodule in unread)), joined([text, warning]))


def _is_open(reading: Reading, nodules: NoduleList) -> bool:
    undecided = any(row.change != GONE for row in nodules.of_prior)
    return bool(nodules.unread) or undecided or any(nodule.findings.turned_down for nodule in reading.nodules)


def _further_items(nodules: list[ListedNodule]) -> list[Item]:
    named = [each for each in nodules if each.urgency < Urgency.ROUTINE or _change(each) in (NEW, GROWING)]
    named = named[: MOST_NAMED - 1]
    rest = [each for each in nodules if not any(each is other for other in named)]
    if len(rest) == 1:
        named, rest = [*named, *rest], []
    items = [Item(nodule.urgency, joined([sentence(_summary(nodule)), _own_category(nodule)])) for nodule in named]
    if not rest:
        return items
    facts = [_("Further nodules: {count}").format(count=len(rest))]
    if sizes := [size for nodule in rest if (size := nodule.point.findings.diameter_mm) is not None]:
        facts.append(_("the largest {size:.1f} mm").format(size=max(sizes)))
    changes = [_change(nodule) for nodule in rest]
    counts = {translated(change): changes.count(change) for change in (*CHANGES, SLOWLY_GROWING) if change in changes}
    if len(rest) in counts.values():
        facts.append(_("all {change}").format(change=next(iter(counts))))
    else:
        facts.append(listed([f"{count} {change}" for change, count in counts.items()]))
    return [*items, Item(min(nodule.urgency for nodule in rest), sentence(joined(facts, ", ")))]


def _own_category(nodule: ListedNodule) -> str:
    suggestion = nodule.point.suggestion
    if suggestion is None or not suggestion.category:
        return ""
    return _("By itself category {category}.").format(category=suggestion.category)


def _prior_items(rows: list[NoduleChange]) -> list[Item]:
    items = []
    if gone := [row.prior_name for row in rows if row.change == GONE]:
        text = _("Of the prior scan's nodules, no longer seen: {names}.")
        items.append(Item(Urgency.ROUTINE, text.format(names=listed(gone))))
    if undecided := [row.prior_name for row in rows if row.change != GONE]:
        text = _("Of the prior scan's nodules, neither marked in this scan nor shown to be gone: {names}.")
        items.append(Item(Urgency.OPEN_QUESTION, text.format(names=listed(undecided))))
    return items


def _summary(nodule: ListedNodule) -> str:
    point = nodule.point
    findings = point.findings
    facts = [nodule_wording.kind_text(findings), nodule_wording.diameter_text(findings)]
    facts += [nodule_wording.solid_part_text(findings), _("spiculated") if findings.spiculated else ""]
    facts.append(point.location.phrase)
    reference = joined([point.name, nodule_wording.image_text(point.image)], "; ")
    change = nodule_wording.readers_change_text(findings)
    if nodule.change and nodule.change.change == nodule.change.measured_change:
        change = change_wording.short_change_text(nodule.change)
    return joined([f"{joined(facts, ', ')} ({reference})", change], ", ")


def _description(nodule: ListedNodule) -> str:
    point = nodule.point
    findings = point.findings
    facts = f"{nodule_wording.kind_text(findings)}, {nodule_wording.size_text(findings)}"
    if nodule.change:
        change = change_wording.change_text(nodule.change)
    else:
        change = sentence(nodule_wording.readers_change_text(findings))
    return joined([f"{point.name}: {facts}; {_place(point)}.", change, sentence("; ".join(findings.remarks))])


def _change(nodule: ListedNodule) -> str | None:
    return nodule.change.change if nodule.change else nodule.point.findings.overrides.change


def _place(point: MarkedPoint) -> str:
    return nodule_wording.place_text(point.location, point.image)


def _other_points(reading: Reading) -> list[str]:
    points = reading.marked_points
    names = {point.findings.id: point.name for point in points if point.findings.is_finding}
    repeated = _("{name} is a further point on {other}, which counts once.")
    sentences = [
        repeated.format(name=point.name, other=names[point.findings.id])
        for point in points
        if point.findings.status == REPEATED and point.findings.id in names
    ]
    rejected = [point for point in points if point.findings.status == REJECTED]
    clicked = [point.name for point in rejected if point.findings.origin == CLICKED]
    if clicked:
        sentences.append(_("Marked, and rejected by the reader: {names}.").format(names=", ".join(clicked)))
    if proposed := len(rejected) - len(clicked):
        sentences.append(_("Proposals that the reader has rejected: {count}.").format(count=proposed))
    return sentences


def _patient_facts(marks: ScanMarks) -> str:
    """The risk has a figure only when all of these are known."""
    return ", ".join(
        [
            _("{age:g} years").format(age=marks.age),
            translated(marks.sex or ""),
            _("lung cancer in the family") if marks.family_history else _("no lung cancer in the family"),
            _("emphysema") if marks.emphysema else _("no emphysema"),
        ]
    )
