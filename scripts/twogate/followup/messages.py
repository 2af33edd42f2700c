"""What is new in some reports, as messages for people."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Any

from twogate.base.text import capped, one_line
from twogate.base.times import iso, short_time
from twogate.followup.channels.message import Message, whole_lines
from twogate.followup.news import Notice
from twogate.followup.story import NAMED, Story, name_list, stale_line
from twogate.followup.track import key_of
from twogate.judge.causes.wording import began, series_name
from twogate.judge.recall import mechanism_of
from twogate.model.report import SEVERITIES, Anomaly, Incident, worst_severity
from twogate.monitor.chat_report import chat_form

_LINE_CHARACTERS = 300
_MOST_DETAILED = 100  # findings in a webhook's JSON
_TROUBLE = {"New": "new", "Worse": "worse", "Reminder, still open": "reminders"}


def messages_for(stories: Sequence[Story]) -> Iterator[tuple[Message, list[int]]]:
    """Yields each message, with the indexes of the stories that it tells.

    A fleet gets one. So does each incident of a service, whatever healthchecks it spans. What was
    over before it could be told goes in one more, with what cannot be judged.
    """
    lasting = {
        each.incident for story in stories for each in story.troubles.values() if each.ongoing
    }
    subjects: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for index, story in enumerate(stories):
        name = story.report.healthcheck
        if story.report.is_fleet:
            if story.notice:
                yield _fleet_message(story), [index]
            continue
        for subject, told in story.troubles.items():
            incident = story.incidents.get(subject)
            home = incident.healthchecks[0] if incident and incident.healthchecks else name
            title = told.incident if told.incident and told.incident in lasting else home
            subjects[title][index].add(subject)
        subjects[name].setdefault(index, set())
    for title, its in subjects.items():
        parts = [_Part(stories[index], own, title) for index, own in its.items()]
        if told_in := [i for i, part in zip(its, parts, strict=True) if part.notice]:
            yield _service_message(title, parts), told_in


@dataclass(frozen=True, eq=False)
class _Part:
    """The share that one healthcheck has in a message."""

    story: Story
    subjects: set[str]
    title: str

    @cached_property
    def notice(self) -> Notice:
        whole = self.story.notice
        is_rest = self.title == self.story.report.healthcheck

        def own(subjects: Sequence[str]) -> tuple[str, ...]:
            troubles = self.story.troubles
            return tuple(s for s in subjects if (s in self.subjects if s in troubles else is_rest))

        lists = whole.new, whole.worse, whole.reminders, whole.cleared, whole.unknown
        new, worse, reminders, cleared, unknown = map(own, lists)
        stale = whole.stale and is_rest
        return Notice(new, worse, reminders, cleared, unknown, stale, own(whole.dropped))

    @property
    def still_open(self) -> list[str]:
        return sorted(self.subjects & self.story.open.keys())

    def named(self, subjects: Iterable[str], alone: bool, by_series: bool = False) -> list[str]:
        """Returns their components, which are what a person pages about. In a message about this
        healthcheck `alone`, a metric that belongs to the whole of it goes by its own name."""
        names = []
        for subject in subjects:
            component = self.story.troubles[subject].component
            if not component or (alone and component == self.story.report.healthcheck):
                names.append(subject)
            else:
                names.append(
                    f"{component} {series_name(subject, component)}" if by_series else component
                )
        return names


def _service_message(title: str, parts: Sequence[_Part]) -> Message:
    incidents = {
        key_of(incident.findings[0]): incident
        for part in parts
        for subject in (*part.notice.new, *part.notice.worse, *part.notice.reminders)
        if (incident := part.story.incidents.get(subject))
    }
    leading = sorted(incidents.values(), key=lambda i: -SEVERITIES.index(i.severity))
    home = leading[0].healthchecks[:1] if leading else ()
    parts = sorted(parts, key=lambda part: part.story.report.healthcheck not in home)
    findings = [
        (part.story, part.story.findings[subject])
        for part in parts
        for subject, incident in part.story.incidents.items()
        if subject in part.subjects and key_of(incident.findings[0]) in incidents
    ]
    open_now = [part.story.troubles[s].severity for part in parts for s in part.still_open]
    blind = any(part.notice.unknown or part.notice.stale for part in parts)
    severities = [*(incident.severity for incident in leading), *open_now]
    return Message(
        partial(_service_text, leading, parts, findings),
        worst_severity(severities) if severities else "",
        _details([(part.story, part.notice) for part in parts], leading),
        title,
        all_clear=not (severities or blind),
    )


def _service_text(
    incidents: Sequence[Incident],
    parts: Sequence[_Part],
    findings: Sequence[tuple[Story, Anomaly]],
    room: int,
) -> str:
    """Returns the text. To fit, rows of evidence go first, and then lines from the end."""
    where = name_list([part.story.report.healthcheck for part in parts], NAMED)
    headlines = [_headline(incident, parts) for incident in incidents[:NAMED]]
    lines = [*headlines[:1], *_changes(parts, incidents[0].components if incidents else ())]
    lines.insert(1, f"{where} at {iso(parts[0].story.report.at)}")
    lines += [f"Also: {headline}" for headline in headlines[1:]]
    if len(incidents) == 1 and len(incidents[0].components) > 1:
        rows = [f"• {name} — {text}" for name, text in incidents[0].effects]
    else:
        rows = [_row(story, finding, len(parts) > 1) for story, finding in findings]
    rows = [one_line(row, _LINE_CHARACTERS) for row in rows]
    after = [*(line for incident in incidents[:1] for line in _about_the_cause(incident))]
    runbooks = (story.runbook(finding.subject) for story, finding in findings)
    issues = (story.ledger.by_subject.get(finding.subject, "") for story, finding in findings)
    for label, some in (("Runbook", runbooks), ("Issue", issues)):
        after += [f"{label}: {one}" for one in list(dict.fromkeys(filter(None, some)))[:2]]
    for shown in range(NAMED, -1, -1):
        fitted = [*map(one_line, (*lines, *capped(rows, shown), *after))]
        if len("\n".join(fitted)) <= room:
            break
    return whole_lines(fitted, room)


def _headline(incident: Incident, parts: Sequence[_Part]) -> str:
    at = parts[0].story.report.at
    if incident.end is None:
        return f"{incident.headline} It began {began(incident, incident.findings, at)}."
    if any(part.still_open for part in parts):
        ending = f"It stopped at {short_time(incident.end, at)}, too recently for an all-clear."
        return f"{incident.headline} {ending}"
    return f"{incident.headline} It ended at {iso(incident.end)}."


def _changes(parts: Sequence[_Part], components: Sequence[str]) -> Iterator[str]:
    """Yields a line for each kind of news. It names `components` in their order."""
    alone, at = len(parts) == 1, parts[0].story.report.at
    place = {name: index for index, name in enumerate(components)}
    for label, key in _TROUBLE.items():
        if names := [n for part in parts for n in part.named(getattr(part.notice, key), alone)]:
            names.sort(key=lambda name: place.get(name, len(place)))
            yield f"{label}: {name_list(names, NAMED)}"
    earlier = [part.story.troubles[s].previous_end for part in parts for s in part.notice.new]
    missed = [
        event.trouble for p in parts for event in p.story.news.missed if event.key[1] in p.subjects
    ]
    if missed:
        spans = (f"{short_time(t.start, at)} to {short_time(t.seen_at, at)}" for t in missed)
        yield f"It also happened since the last check: {name_list([*spans], NAMED)}."
    elif earlier and all(earlier):
        yield f"It is back: it was last seen at {short_time(max(earlier), at)}."
    yield from _recoveries(parts)
    for part in parts:
        if part.notice.dropped:
            yield f"No longer watched: {name_list(part.notice.dropped, NAMED)}"
        yield from part.story.blind_lines(part.notice.unknown, NAMED)
        if part.notice.stale:
            yield stale_line(part.story.report)


def _recoveries(parts: Sequence[_Part]) -> Iterator[str]:
    cleared = [(part.story, subject) for part in parts for subject in part.notice.cleared]
    if not cleared:
        return
    alone, report = len(parts) == 1, parts[0].story.report
    # After a gap in the data, the report may not show when it recovered.
    since = max(story.troubles[s].seen_at if s in story.findings else 0 for story, s in cleared)
    ending = f"back to normal since {short_time(since, report.at)}" if since else "back to normal"
    settled = [
        name
        for part in parts
        for each in part.story.report.context
        if each.why == "settled" and each.subject in part.notice.cleared
        for name in part.named([each.subject], alone, True)
    ]
    if len(settled) == len(cleared):
        ending = "settled at a new level"
    odd = [
        (part, each.subject)
        for part in parts
        for each in (*part.story.report.findings, *part.story.report.context)
        if each.subject in part.notice.cleared and each.end is None and not each.hurts
    ]
    still_open = [n for part in parts for n in part.named(part.still_open, alone, True)]
    names = [
        name
        for part in parts
        for name in part.named(
            [s for s in part.notice.cleared if (part, s) not in odd or len(odd) == len(cleared)],
            alone,
            bool(still_open),
        )
    ]
    by_metric = alone and not set(names).isdisjoint(parts[0].notice.cleared)
    what = name_list(names, NAMED) + (f" of {report.healthcheck}" if by_metric else "")
    yield f"{'Recovered' if still_open else 'All clear'}: {what}, {ending}"
    if still_open:
        yield f"Still open: {name_list(still_open, NAMED)}"
    if 0 < len(settled) < len(cleared):
        yield f"Settled at a new level: {name_list(settled, NAMED)}"
    if unfelt := [name for part, s in odd for name in part.named([s], alone, True)]:
        yield f"Still unusual, though users do not feel it: {name_list(unfelt, NAMED)}"


def _row(story: Story, finding: Anomaly, with_healthcheck: bool) -> str:
    where = f"{story.report.healthcheck} / " if with_healthcheck else ""
    if finding.component not in ("", story.report.healthcheck):
        where += f"{finding.component} "
    return f"• {where}{series_name(finding.subject, finding.component)} — {finding.evidence}"


def _about_the_cause(incident: Incident) -> Iterator[str]:
    lines = [incident.next_check, incident.precedent, incident.note]
    if incident.confidence == "likely" or mechanism_of(incident):
        lead, why = incident.suspects[0], "Why" if incident.confidence == "likely" else "Perhaps"
        lines.insert(0, f"{why} {lead.component}: {lead.brief}" if lead.brief else "")
    return (one_line(line, _LINE_CHARACTERS) for line in lines if line)


def _fleet_message(story: Story) -> Message:
    """Returns the news in the chat form of aeon's own health skill, with what changed."""
    report, notice, ledger = story.report, story.notice, story.ledger
    form = partial(chat_form, report, ledger.by_subject, len(ledger.open), len(ledger.resolved))
    runbook = [f"Runbook: {story.runbook('')}"] if story.runbook("") and report.findings else []

    def write(room: int) -> str:
        text = form(room, _fleet_news(story, room // 2))
        return whole_lines([*text.split("\n"), *runbook], room)

    return Message(
        write,
        worst_severity(f.severity for f in report.findings) if report.findings else "",
        _details([(story, notice)]),
        report.healthcheck,
        all_clear=bool(notice.cleared or notice.dropped)
        and not (story.open or notice.unknown or notice.stale),
    )


def _fleet_news(story: Story, room: int) -> list[str]:
    """Returns what changed, naming fewer subjects until it fits."""
    report, notice = story.report, story.notice
    over = "All clear" if report.verdict == "healthy" and not report.only_skill else "Cleared"
    labels = _TROUBLE | {over: "cleared", "No longer watched": "dropped"}
    groups = {label: getattr(notice, key) for label, key in labels.items()}
    for named in range(NAMED, -1, -1):
        lines = [f"{report.healthcheck} at {iso(report.at)}"]
        lines += [f"{label}: {name_list(some, named)}" for label, some in groups.items() if some]
        lines += story.blind_lines(notice.unknown, named)
        lines += [stale_line(report)] if notice.stale else []
        if len("\n".join(lines)) <= room:
            break
    return whole_lines([one_line(line) for line in lines], room).split("\n")


def _details(
    parts: Sequence[tuple[Story, Notice]], incidents: Sequence[Incident] = ()
) -> dict[str, Any]:
    """Returns the fields for a program. `findings` has all the findings of these healthchecks."""
    report = parts[0][0].report
    findings = [(story, finding) for story, _ in parts for finding in story.report.findings]
    changes = [asdict(notice) for _, notice in parts]
    return {
        "view": "health",
        "healthcheck": report.healthcheck,
        "verdict": report.verdict,
        "at": iso(report.at),
        "changes": {
            key: any(each[key] for each in changes)
            if isinstance(value, bool)
            else [subject for each in changes for subject in each[key]]
            for key, value in changes[0].items()
        },
        "findings": [_finding_json(*each) for each in findings[:_MOST_DETAILED]],
        "findings_left_out": max(len(findings) - _MOST_DETAILED, 0),
        "healthchecks": [story.report.healthcheck for story, _ in parts],
        "headline": incidents[0].headline if incidents else None,
    }


def _finding_json(story: Story, finding: Anomaly) -> dict[str, Any]:
    return {
        "subject": finding.subject,
        "kind": finding.kind,
        "severity": finding.severity,
        "start": iso(finding.start),
        "end": None if finding.end is None else iso(finding.end),
        "evidence": finding.evidence,
        "issue": story.ledger.by_subject.get(finding.subject),
        "healthcheck": story.report.healthcheck,
        "component": story.report.component_of(finding),
        "runbook": story.runbook(finding.subject) or None,
    }
