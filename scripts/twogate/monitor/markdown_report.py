"""The report that a person reads. `references/report-template.md` describes the same form."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from twogate.base.text import code_span, counted, listed, one_line, suggested
from twogate.base.text import escape_markdown as plain
from twogate.base.times import age, duration, iso, short_time
from twogate.judge.causes.wording import began, series_name, short_name
from twogate.model.evidence_text import reading_text
from twogate.model.kinds import quantity
from twogate.model.report import (
    Anomaly,
    ContextReason,
    Incident,
    Reading,
    Report,
    SkillHealth,
    Suspect,
    Unknown,
    Verdict,
    all_incidents,
)
from twogate.model.rules import metric_of

_MOST_LINES = 60  # of a service's report
_ROWS = (40, 12, 8, 6, 4, 3, 2, 1)  # in one section: the first of these with which it fits
_READINGS_SHOWN = 6
_RIVALS_SHOWN = 4
_FEW_REPORTS = 3  # among more than this, a healthy one is little more than its heading
_BARS = "▁▂▃▄▅▆▇█"
_WHY_NOT_A_FINDING: Mapping[ContextReason, str] = {
    "no-impact": "no impact on users seen",
    "brief": "too brief to count",
    "dismissed": "like an incident that was dismissed",
    "first-weekend": "no weekend has been learned yet",
    "first-weekday": "no working day has been learned yet",
}
_Row = TypeVar("_Row", Anomaly, Unknown, Reading)


def render_all(
    reports: Sequence[Report], targets: Sequence[str], sparklines: bool = False, full: bool = False
) -> list[tuple[str, Verdict]]:
    """A text for each report, but one for all that share an incident.

    `targets` says how to name each in a suggested command, when that is not by its name.
    """
    names = {r.healthcheck: t or r.healthcheck for r, t in zip(reports, targets, strict=True)}
    shared = [r for r in reports if any(len(i.healthchecks) > 1 for i in r.incidents)]
    if shared and not full:
        reports = [_merged(shared), *(r for r in reports if all(r is not s for s in shared))]
    terse = len(names) > _FEW_REPORTS
    return [
        (_fitted(_Form(report, names, sparklines, full, terse)), report.verdict)
        for report in reports
    ]


def render(report: Report, target: str = "", sparklines: bool = False) -> str:
    return render_all([report], [target], sparklines)[0][0]


def join_blocks(blocks: Sequence[Sequence[str]]) -> str:
    """Blocks of lines, with a blank line between them. Empty ones are left out."""
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def section(title: str, rows: Sequence[str], most: int = _ROWS[0]) -> list[str]:
    return [f"## {title}", "", *_bullets(rows, most, "`--format json`")] if rows else []


def sparkline(values: Sequence[float]) -> str:
    low, spread = min(values), max(values) - min(values)
    shares = ((value - low) / spread if 0 < spread < float("inf") else 0 for value in values)
    return "".join(_BARS[round(share * (len(_BARS) - 1))] for share in shares)


def cause_rows(incident: Incident, at: float, rivals: int, brief: bool = False) -> list[str]:
    """The suspects with their evidence, what was ruled out, and what was learned before.

    `brief` is for a report whose Findings have already listed each suspect's moves.
    """
    rows = [plain(incident.note)] if incident.note else []
    suspects = [_suspect(suspect, at, brief) for suspect in incident.suspects]
    if incident.confidence == "likely":
        rows.append(f"Likely {suspects[0]}")
    elif len(suspects) == 1:
        rows.append(f"Unproven. The only suspect is {suspects[0]}")
    elif suspects:
        ranked = (f"\n  {place}. {text}" for place, text in enumerate(suspects[:3], 1))
        rows.append(f"Unproven. The suspects, likeliest first:{''.join(ranked)}")
    if step := incident.next_check:
        rows.append(f"To settle it, {plain(step[0].lower() + step[1:])}")
    rows += [plain(incident.precedent)] if incident.precedent else []
    return rows + [
        f"Ruled out {plain(who)}: {plain(why)}." for who, why in incident.rivals[:rivals]
    ]


@dataclass(frozen=True)
class _Form:
    """A report, and how much of it to show."""

    report: Report
    targets: Mapping[str, str]
    sparklines: bool
    full: bool
    terse: bool
    rows: int = _ROWS[0]

    @property
    def by_component(self) -> bool:
        """Whether it is about a system, which is told by component and not series by series."""
        report = self.report
        if self.full or report.is_fleet:
            return False
        named = {r.component for r in report.readings} | {u.component for u in report.unknown}
        named |= {finding.component for finding in report.findings}
        many = len(report.readings) + len(report.unknown) > _READINGS_SHOWN
        return len(named - {""}) > (0 if many else 1)

    def text(self) -> str:
        report = self.report
        blocks = [self._stale(), [self._heading()]]
        if report.findings:
            blocks.append([_summary(report)])
            blocks.append([] if self.by_component else self._section("Impact", self._impact()))
            blocks += [["## Findings"], *self._incidents()]
        elif self.full or not self.terse or report.is_fleet:
            blocks.append(self._bullets(self._impact()))
        blocks.append(self._section("Unknown", self._unknown()))
        blocks.append(self._section("Context", self._context()))
        if report.findings:
            blocks += [["## Cause"], *self._causes(), ["## Next step"], [self._next_step()]]
        blocks.append([f"Note: {plain(note)}" for note in report.notes])
        return join_blocks(blocks)

    def _section(self, title: str, rows: Sequence[str]) -> list[str]:
        return [f"## {title}", "", *self._bullets(rows)] if rows else []

    def _bullets(self, rows: Sequence[str]) -> list[str]:
        return _bullets(rows, self.rows, "`check --full`")

    def _stale(self) -> list[str]:
        report = self.report
        if report.stale_age_s is None:
            return []
        alone = report.healthcheck in self.targets
        command = suggested("refresh", report.healthcheck) if alone else "twogate refresh"
        stale = f"the baselines are stale ({age(report.stale_age_s)} old)"
        return [f"> **Warning:** {stale}. Run {code_span(command)}."]

    def _heading(self) -> str:
        report = self.report
        verdict = counted(len(report.findings), "finding") if report.findings else report.verdict
        if self.by_component and len(report.findings) > 1:
            verdict += f" in {counted(len(report.incidents), 'incident')}"
        window = "at" if report.is_fleet else f"{duration(report.window_s)} to"
        return f"# {plain(report.healthcheck)}: {verdict} ({window} {iso(report.at)})"

    def _impact(self) -> list[str]:
        report, found = self.report, {finding.subject for finding in self.report.findings}
        if report.is_fleet:
            return _tally(report.skills or {}, found, {gap.subject for gap in report.unknown})
        if self.by_component:
            return _components_now(report.readings)
        felt = [reading for reading in report.readings if reading.role == "impact"]
        felt.sort(key=lambda reading: reading.subject not in found)
        shown = felt if self.full else felt[:_READINGS_SHOWN]
        lines = [_reading(reading, self.sparklines) for reading in shown]
        if others := len(report.readings) - len(lines):
            lines.append(f"{counted(others, 'other metric' if lines else 'metric')} judged")
        return lines

    def _incidents(self) -> Iterator[list[str]]:
        report = self.report
        findings = {finding.subject: finding for finding in report.findings}
        titled = False
        for incident in report.incidents[: self.rows]:
            if self.by_component:
                rows = [f"**{plain(name)}**: {plain(text)}." for name, text in incident.effects]
            else:
                rows = [_finding(findings[subject], incident) for subject in incident.subjects]
            is_group = len(rows) > 1 and (len(report.incidents) > 1 or not self.by_component)
            titled = is_group or (titled and report.is_fleet)  # or it would read as of the group
            yield [f"### {plain(incident.title)}", ""] * titled + self._bullets(rows)
        yield _more(len(report.incidents) - self.rows, "`check --full`")

    def _unknown(self) -> list[str]:
        """Series that are unknown for one reason share a line."""
        rows = [plain(self.report.error)] if self.report.error else []
        if not self.by_component:
            return [f"{plain(u.subject)}: {plain(u.why)}" for u in self.report.unknown] + rows
        reasons: dict[str, list[Unknown]] = defaultdict(list)
        for unknown in self.report.unknown:
            if unknown.reason != "unconfirmed" or not self.report.findings:
                reasons[unknown.why].append(unknown)
        for why, gaps in reasons.items():
            names = listed(list(_by_component(gaps)))
            which = (
                series_name(gaps[0].subject, gaps[0].component)
                if len(gaps) == 1
                else counted(len(gaps), "series", "series")
            )
            whose = names if which == names else f"{names} ({which})"
            rows.append(f"{plain(whose)}: {plain(why)}")
        return rows

    def _context(self) -> list[str]:
        if not self.by_component:
            return [_context(context, f"{context.subject}:") for context in self.report.context]
        rows = []
        for name, own in _by_component(self.report.context).items():
            for why in dict.fromkeys((context.why, context.entry) for context in own):
                first, *others = (c for c in own if (c.why, c.entry) == why)
                label = (
                    f"{name}: {series_name(first.subject, name)}" if first.component else f"{name}:"
                )
                more = f" (and {counted(len(others), 'more series', 'more series')})"
                rows.append(_context(first, label) + (more if others else ""))
        return rows

    def _causes(self) -> Iterator[list[str]]:
        report = self.report
        if report.is_fleet:
            yield self._bullets([_skill_cause(incident, report) for incident in report.incidents])
            return
        for incident in report.incidents[: self.rows]:
            rivals = self.rows if self.full else min(self.rows, _RIVALS_SHOWN)
            title = [f"### {plain(incident.title)}", ""] * (len(report.incidents) > 1)
            rows = cause_rows(incident, report.at, rivals, brief=self.by_component)
            yield title + [f"- {row}" for row in rows]

    def _next_step(self) -> str:
        report, incident = self.report, self.report.incidents[0]
        name = (
            report.healthcheck if report.healthcheck in self.targets else incident.healthchecks[0]
        )
        subject = incident.subjects[0]
        if self.by_component and incident.components[0] != name:
            subject = incident.components[0]
        command = suggested("explain", self.targets[name], subject, "--at", iso(report.at))
        step = f"Gather the evidence: {code_span(one_line(command))}"
        if costly := next((f for f in report.findings if f.kind == "cost" and f.is_skill), None):
            command = suggested("accept", self.targets[name], costly.subject)
            step += f"\n\nIf the new cost is intended, accept it: {code_span(one_line(command))}"
        return step


def _fitted(form: _Form) -> str:
    if form.full:
        return replace(form, rows=10**9).text()
    for rows in _ROWS:
        text = replace(form, rows=rows).text()
        if form.report.is_fleet or text.count("\n") <= _MOST_LINES:
            break
    return text


def _merged(reports: Sequence[Report]) -> Report:
    """One report in place of several, in which each healthcheck is a component."""

    def named(rows: Iterable[tuple[Report, Sequence[_Row]]]) -> tuple[_Row, ...]:
        return tuple(
            replace(row, component=row.component or report.healthcheck)
            for report, own in rows
            for row in own
        )

    incidents = all_incidents(reports)
    names = [*(name for i in incidents for name in i.healthchecks)]
    return replace(
        reports[0],
        healthcheck=listed(list(dict.fromkeys(names)), most=8),
        findings=tuple(
            replace(found, component=found.component or report.healthcheck)
            for report in reports
            for found in report.findings
        ),
        incidents=tuple(incidents),
        context=named((report, report.context) for report in reports),
        unknown=named((report, report.unknown) for report in reports),
        readings=named((report, report.readings) for report in reports),
        stale_age_s=max((r.stale_age_s for r in reports if r.stale_age_s), default=None),
        notes=tuple(dict.fromkeys(note for report in reports for note in report.notes)),
        error=" ".join(dict.fromkeys(report.error for report in reports if report.error)),
    )


def _summary(report: Report) -> str:
    lead = report.incidents[0]
    title = f"{lead.title.rstrip('.')} ({lead.severity})." if report.is_fleet else lead.headline
    state = f"ended at {short_time(lead.end, report.at)}" if lead.end else "is still going on"
    text = f"{plain(title)} It began {began(lead, report.findings, report.at)} and {state}."
    if others := len(report.incidents) - 1:
        text += f" There {'is' if others == 1 else 'are'} {counted(others, 'other incident')}."
    return text


def _by_component(rows: Iterable[_Row]) -> dict[str, list[_Row]]:
    grouped: dict[str, list[_Row]] = defaultdict(list)
    for row in rows:
        grouped[row.component or row.subject].append(row)
    return grouped


def _components_now(readings: Sequence[Reading]) -> list[str]:
    """For each component its traffic in all, and the worst of its errors and of its latency."""
    lines: list[str] = []
    others = []
    for name, own in _by_component(readings).items():
        parts = []
        for kind, combine in (("traffic", sum), ("errors", max), ("latency", max)):
            if first := next((reading for reading in own if reading.metric_kind == kind), None):
                metric = metric_of(first.subject)
                value = combine(r.value for r in own if metric_of(r.subject) == metric)
                parts.append(
                    f"{short_name(metric, name, first.unit)} {quantity(value, first.unit)}"
                )
        if parts and len(lines) < 2 * _READINGS_SHOWN:
            said = ", ".join(parts)
            if not own[0].component:  # it is named by its metric already
                said = quantity(own[0].value, own[0].unit)
            lines.append(plain(f"{name}: {said}"))
        else:
            others.append(name)
    rest = f", including those of {plain(listed(others, most=8))}" if others else ""
    return [*lines, f"{counted(len(readings), 'series', 'series')} judged{rest}"] * bool(readings)


def _tally(skills: Mapping[str, SkillHealth], found: set[str], unread: set[str]) -> list[str]:
    def label(name: str, health: SkillHealth) -> str:
        runs_fine = health.status in ("HEALTHY", "WARNING")
        return "running, but with a finding" if runs_fine and name in found else health.status

    counts = Counter(label(*skill) for skill in skills.items())
    tally = ", ".join(f"{count} {status}" for status, count in counts.items())
    named = {
        "Not yet run": [
            n for n, each in skills.items() if each.status == "NO DATA" and n not in unread
        ],
        "Idle since it last failed": [
            name
            for name, health in skills.items()
            if health.status == "HEALTHY"
            and (health.last_failure or 0) > (health.last_success or 0)
        ],
    }
    lines = [f"{counted(len(skills), 'skill')}: {tally}"] if skills else []
    return lines + [f"{what}: {plain(', '.join(names))}" for what, names in named.items() if names]


def _reading(reading: Reading, sparklines: bool) -> str:
    line = f"{plain(reading.subject)}: {plain(reading_text(reading))}"
    return f"{line} {sparkline(reading.recent)}" if sparklines and reading.recent else line


def _finding(finding: Anomaly, incident: Incident) -> str:
    line = f"**{plain(finding.subject)}** ({finding.kind}, {finding.severity}): "
    line += plain(finding.evidence.rstrip(".")) + "."
    if finding.is_skill:
        line += f" Error: {plain(finding.cause)}." if finding.cause and not incident.cause else ""
        line += "".join(f" Also {plain(signal)}." for signal in finding.moved_with)
        line += f" Action: {finding.action}."
    elif others := [subject for subject in incident.subjects[:4] if subject != finding.subject]:
        line += f" Moved with {plain(', '.join(others[:3]))}."
    elif len(incident.components) < 2 and finding.kind not in ("full", "filling"):
        line += " A lone signal, so weaker evidence."
    return line + (f"\n  Reproduce: {code_span(one_line(finding.query))}" if finding.query else "")


def _context(context: Anomaly, label: str) -> str:
    why = "not a finding yet" if context.kind == "cost" else _WHY_NOT_A_FINDING.get(context.why)
    if context.why == "chronic":
        why = f'known chronic: "{plain(context.entry)}"'
    return f"{plain(label)} {plain(context.evidence.rstrip('.'))}" + (f"; {why}" if why else "")


def _suspect(suspect: Suspect, at: float, brief: bool) -> str:
    text = f"**{plain(suspect.component)}**: {plain(suspect.brief if brief else suspect.evidence)}."
    if change := suspect.change:
        text += f" It changed just before, at {short_time(change.at, at)}: {plain(change.what)}."
    return text


def _skill_cause(incident: Incident, report: Report) -> str:
    lead = next(found for found in report.findings if found.subject == incident.subjects[0])
    count, name = len(incident.subjects), plain(lead.subject)
    if incident.note:
        return plain(incident.note)
    sentences = []
    if lead.change:
        when = short_time(lead.change.at, report.at)
        sentences.append(f"{name} got worse after a change at {when}: {plain(lead.change.what)}.")
    cause = (incident.cause or lead.cause).rstrip(".")
    if cause and not (lead.change and lead.change.what.startswith(cause)):
        shared = f"{plain(cause)} (shared by {counted(count, 'skill')})."
        sentences.append(shared if count > 1 else f"{name}: {plain(cause)}.")
    whom = name if count == 1 else counted(count, "skill")
    text = " ".join(sentences) or f"Unproven for {whom}: no error or change says why."
    return f"{text} {plain(incident.precedent)}".rstrip()


def _bullets(rows: Sequence[str], most: int, elsewhere: str) -> list[str]:
    most += len(rows) == most + 1  # a line that says "1 more" could as well show it
    return [f"- {row}" for row in rows[:most]] + _more(len(rows) - most, elsewhere)


def _more(count: int, elsewhere: str) -> list[str]:
    return [f"- and {count} more; {elsewhere} has them all"] if count > 0 else []
