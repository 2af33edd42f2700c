"""What is a system's own in the report that a person reads: it is told by component."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from twogate.base.text import counted, listed
from twogate.base.text import escape_markdown as plain
from twogate.judge.causes.wording import series_name, short_name
from twogate.model.kinds import quantity
from twogate.model.report import Anomaly, Incident, Reading, Report, Unknown
from twogate.model.rules import metric_of
from twogate.monitor.report_form import READINGS_SHOWN, Form, context_line

_Row = TypeVar("_Row", Anomaly, Unknown, Reading)


def is_system(report: Report) -> bool:
    """Whether a service has several components, or one with too many series to list."""
    named = {row.component for row in report.readings} | {u.component for u in report.unknown}
    named |= {finding.component for finding in report.findings}
    many = len(report.readings) + len(report.unknown) > READINGS_SHOWN
    return len(named - {""}) > (0 if many else 1)


class SystemForm(Form):
    lists_moves = True

    def _verdict(self) -> str:
        among = f" in {counted(len(self.report.incidents), 'incident')}"
        return super()._verdict() + among * (len(self.report.findings) > 1)

    def _impact(self) -> list[str]:
        """For each component its traffic in all, and the worst of its errors and its latency."""
        readings = () if self.report.findings else self.report.readings
        lines: list[str] = []
        others = []
        for name, own in _by_component(readings).items():
            parts = []
            for kind, combine in (("traffic", sum), ("errors", max), ("latency", max)):
                if first := next((each for each in own if each.metric_kind == kind), None):
                    metric, unit = metric_of(first.subject), first.unit
                    value = combine(r.value for r in own if metric_of(r.subject) == metric)
                    parts.append(f"{short_name(metric, name, unit)} {quantity(value, unit)}")
            if parts and len(lines) < 2 * READINGS_SHOWN:
                said = ", ".join(parts)
                if not own[0].component:  # it is named by its metric already
                    said = quantity(own[0].value, own[0].unit)
                lines.append(plain(f"{name}: {said}"))
            else:
                others.append(name)
        rest = f", including those of {plain(listed(others, most=8))}" if others else ""
        total = f"{counted(len(readings), 'series', 'series')} judged{rest}"
        return [*lines, total] if readings else []

    def _incidents(self) -> Iterator[list[str]]:
        for incident in self.report.incidents[: self.rows]:
            rows = [f"**{plain(name)}**: {plain(text)}." for name, text in incident.effects]
            titled = len(rows) > 1 and len(self.report.incidents) > 1
            yield [f"### {plain(incident.title)}", ""] * titled + self._bullets(rows)

    def _unknown(self) -> list[str]:
        """A line for each reason, with the series that are unknown for it."""
        reasons: dict[str, list[Unknown]] = defaultdict(list)
        for unknown in self.report.unknown:
            if unknown.reason != "unconfirmed" or not self.report.findings:
                reasons[unknown.why].append(unknown)
        rows = []
        for why, gaps in reasons.items():
            names, which = listed(list(_by_component(gaps))), counted(len(gaps), "series", "series")
            if len(gaps) == 1:
                which = series_name(gaps[0].subject, gaps[0].component)
            whose = names if which == names else f"{names} ({which})"
            rows.append(f"{plain(whose)}: {plain(why)}")
        return rows

    def _context(self) -> list[str]:
        rows = []
        for name, own in _by_component(self.report.context).items():
            for why in dict.fromkeys((context.why, context.entry) for context in own):
                first, *others = (c for c in own if (c.why, c.entry) == why)
                label = (
                    f"{name}: {series_name(first.subject, name)}" if first.component else f"{name}:"
                )
                more = f" (and {len(others)} more series)" if others else ""
                rows.append(context_line(first, label) + more)
        return rows

    def _to_explain(self, incident: Incident, healthcheck: str) -> str:
        component = incident.components[0]
        return incident.subjects[0] if component == healthcheck else component


def _by_component(rows: Iterable[_Row]) -> dict[str, list[_Row]]:
    grouped: dict[str, list[_Row]] = defaultdict(list)
    for row in rows:
        grouped[row.component or row.subject].append(row)
    return grouped
