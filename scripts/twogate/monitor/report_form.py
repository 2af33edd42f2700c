"""The sections of a report in Markdown, series by series. Systems and fleets vary some of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from twogate.base.text import capped, code_span, counted, one_line, suggested
from twogate.base.text import escape_markdown as plain
from twogate.base.times import age, duration, iso, short_time
from twogate.judge.causes.wording import began
from twogate.model.evidence_text import reading_text
from twogate.model.mechanism_text import mechanism_text
from twogate.model.report import (
    Anomaly,
    ContextReason,
    Incident,
    Reading,
    Report,
    Suspect,
)

_MOST_LINES = 60  # of a service's report
ALL_ROWS = 10**9
_MORE = "- and {} more; `check --full` has them all"
_MORE_IN_JSON = "- and {} more; `--format json` has them all"
ROWS = (40, 12, 8, 6, 4, 3, 2, 1)  # in one section: the first of these with which it fits
READINGS_SHOWN = 6
_RIVALS_SHOWN = 4
_BARS = "▁▂▃▄▅▆▇█"
_WHY_NOT_A_FINDING: Mapping[ContextReason, str] = {
    "no-impact": "no impact on users seen",
    "not-enough": "not far enough to page alone, and too few moved with it",
    "brief": "too brief to count",
    "dismissed": "like an incident that was dismissed",
    "first-weekend": "no weekend has been learned yet",
    "first-weekday": "no working day has been learned yet",
}
_MORE_MECHANISMS = 2


def join_blocks(blocks: Sequence[Sequence[str]]) -> str:
    """Blocks of lines, with a blank line between them. Empty ones are left out."""
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def section(
    title: str, rows: Sequence[str], most: int = ROWS[0], more: str = _MORE_IN_JSON
) -> list[str]:
    return [f"## {title}", "", *_bullets(rows, most, more)] if rows else []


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
    for lead in incident.suspects[:1]:
        more = [mechanism_text(each, "") for each in lead.mechanisms[lead.told :]]
        rows += [f"Also, {plain(text)}." for text in more[: _MORE_MECHANISMS if brief else None]]
    if step := incident.next_check:
        rows.append(f"To settle it, {plain(step[0].lower() + step[1:])}")
    rows += [plain(incident.precedent)] if incident.precedent else []
    return rows + [
        f"Ruled out {plain(who)}: {plain(why)}." for who, why in incident.rivals[:rivals]
    ]


@dataclass(frozen=True)
class Form:
    """A report, and how much of it to show."""

    report: Report
    targets: Mapping[str, str]
    sparklines: bool = False
    terse: bool = False  # if it is healthy, it is little more than its heading
    rows: int = ROWS[0]  # in one section
    lists_moves: ClassVar[bool] = False  # its Findings say all that each suspect's evidence does

    def fitted(self) -> str:
        """Its text, with as many rows in each section as fit on a screen."""
        for rows in (self.rows,) if self.rows == ALL_ROWS else ROWS:
            text = replace(self, rows=rows).text()
            if text.count("\n") <= _MOST_LINES:
                break
        return text

    def text(self) -> str:
        report = self.report
        heading = (
            f"{plain(report.healthcheck)}: {self._verdict()} ({self._period()} {iso(report.at)})"
        )
        blocks = [self._stale(), [f"# {heading}"]]
        if report.findings:
            blocks += [[self._summary()], self._section("Impact", self._impact()), ["## Findings"]]
            blocks += self._incidents()
            blocks.append(capped([""] * len(report.incidents), self.rows, _MORE)[self.rows :])
        elif not self.terse:
            blocks.append(self._bullets(self._impact()))
        errors = [plain(report.error)] if report.error else []
        blocks.append(self._section("Unknown", self._unknown() + errors))
        blocks.append(self._section("Context", self._context()))
        if report.findings:
            blocks += [["## Cause"], *self._causes(), ["## Next step"], [self._next_step()]]
        blocks.append([f"Note: {plain(note)}" for note in report.notes])
        return join_blocks(blocks)

    def _section(self, title: str, rows: Sequence[str]) -> list[str]:
        return section(title, rows, self.rows, _MORE)

    def _bullets(self, rows: Sequence[str]) -> list[str]:
        return _bullets(rows, self.rows, _MORE)

    def _stale(self) -> list[str]:
        report = self.report
        if report.stale_age_s is None:
            return []
        alone = report.healthcheck in self.targets
        command = suggested("refresh", report.healthcheck) if alone else "twogate refresh"
        stale = f"the baselines are stale ({age(report.stale_age_s)} old)"
        return [f"> **Warning:** {stale}. Run {code_span(command)}."]

    def _verdict(self) -> str:
        findings = self.report.findings
        return counted(len(findings), "finding") if findings else self.report.verdict

    def _period(self) -> str:
        return f"{duration(self.report.window_s)} to"

    def _headline(self, lead: Incident) -> str:
        return lead.headline

    def _summary(self) -> str:
        report, lead = self.report, self.report.incidents[0]
        state = f"ended at {short_time(lead.end, report.at)}" if lead.end else "is still going on"
        when = began(lead, report.findings, report.at)
        text = f"{plain(self._headline(lead))} It began {when} and {state}."
        if others := len(report.incidents) - 1:
            text += f" There {'is' if others == 1 else 'are'} {counted(others, 'other incident')}."
        return text

    def _impact(self) -> list[str]:
        report, found = self.report, {finding.subject for finding in self.report.findings}
        felt = [reading for reading in report.readings if reading.role == "impact"]
        felt.sort(key=lambda reading: reading.subject not in found)
        shown = felt if self.rows == ALL_ROWS else felt[:READINGS_SHOWN]
        lines = [_reading(reading, self.sparklines) for reading in shown]
        if others := len(report.readings) - len(lines):
            lines.append(f"{counted(others, 'other metric' if lines else 'metric')} judged")
        return lines

    def _findings_of(self, incident: Incident) -> list[Anomaly]:
        findings = {finding.subject: finding for finding in self.report.findings}
        return [findings[subject] for subject in incident.subjects]

    def _incidents(self) -> Iterator[list[str]]:
        for incident in self.report.incidents[: self.rows]:
            rows = [finding_line(f, _company(f, incident)) for f in self._findings_of(incident)]
            yield [f"### {plain(incident.title)}", ""] * (len(rows) > 1) + self._bullets(rows)

    def _unknown(self) -> list[str]:
        return [f"{plain(each.subject)}: {plain(each.why)}" for each in self.report.unknown]

    def _context(self) -> list[str]:
        return [context_line(context, f"{context.subject}:") for context in self.report.context]

    def _causes(self) -> Iterator[list[str]]:
        report = self.report
        rivals = self.rows if self.rows == ALL_ROWS else min(self.rows, _RIVALS_SHOWN)
        for incident in report.incidents[: self.rows]:
            title = [f"### {plain(incident.title)}", ""] * (len(report.incidents) > 1)
            rows = cause_rows(incident, report.at, rivals, brief=self.lists_moves)
            yield title + [f"- {row}" for row in rows]

    def _to_explain(self, incident: Incident, healthcheck: str) -> str:
        return incident.subjects[0]

    def _next_step(self) -> str:
        report, incident = self.report, self.report.incidents[0]
        name = (
            report.healthcheck if report.healthcheck in self.targets else incident.healthchecks[0]
        )
        subject = self._to_explain(incident, name)
        command = suggested("explain", self.targets[name], subject, "--at", iso(report.at))
        return f"Gather the evidence: {code_span(one_line(command))}"


def finding_line(finding: Anomaly, remark: str) -> str:
    line = f"**{plain(finding.subject)}** ({finding.kind}, {finding.severity}): "
    line += f"{plain(finding.evidence.rstrip('.'))}.{remark}"
    return line + (f"\n  Reproduce: {code_span(one_line(finding.query))}" if finding.query else "")


def context_line(context: Anomaly, label: str) -> str:
    why = "not a finding yet" if context.kind == "cost" else _WHY_NOT_A_FINDING.get(context.why)
    if context.why == "chronic":
        why = f'known chronic: "{plain(context.entry)}"'
    return f"{plain(label)} {plain(context.evidence.rstrip('.'))}" + (f"; {why}" if why else "")


def _company(finding: Anomaly, incident: Incident) -> str:
    if others := [subject for subject in incident.subjects[:4] if subject != finding.subject]:
        return f" Moved with {plain(', '.join(others[:3]))}."
    is_weak = len(incident.components) < 2 and finding.kind not in ("full", "filling")
    return " A lone signal, so weaker evidence." if is_weak and finding.rule != "harm" else ""


def _reading(reading: Reading, sparklines: bool) -> str:
    line = f"{plain(reading.subject)}: {plain(reading_text(reading))}"
    return f"{line} {sparkline(reading.recent)}" if sparklines and reading.recent else line


def _suspect(suspect: Suspect, at: float, brief: bool) -> str:
    text = f"**{plain(suspect.component)}**: {plain(suspect.brief if brief else suspect.evidence)}."
    if change := suspect.change:
        text += f" It changed just before, at {short_time(change.at, at)}: {plain(change.what)}."
    return text


def _bullets(rows: Sequence[str], most: int, more: str) -> list[str]:
    most += len(rows) == most + 1  # a line that says "1 more" could as well show it
    return capped([f"- {row}" for row in rows], most, more)
