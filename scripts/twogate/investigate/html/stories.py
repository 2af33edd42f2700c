"""An incident as the page tells it: which series to draw, in what order, and how close up."""

from collections.abc import Iterable, Sequence

from twogate.base.times import DAY, MINUTE, age, iso, short_time
from twogate.investigate.html.panels import Chart, Figure, Line, Mark, Story
from twogate.judge.signals import Signal
from twogate.model.report import SEVERITIES, Anomaly, Incident, Report
from twogate.model.series import Span
from twogate.monitor.check import Checked

_MOST_FIGURES = 8
_PER_SUSPECT = 4  # for the first, and half as many for each rival
_LEAST_SAMPLES = 12  # before the incident, to show what was usual
_LONG_S = 2 * DAY  # today beside yesterday


def story_of(results: Sequence[Checked], incident: Incident | None, subject: str = "") -> Story:
    """An incident's story. `subject`, of the first result, is drawn even if it is not in it."""
    first, at = results[0], results[0].report.at
    signals = {
        (c.report.healthcheck, s.series.name): (c, s)
        for c in results
        for s in c.signals
        if len(s.series)
    }
    wanted = _series_of(incident, results) if incident else {}
    chosen = [where for where in wanted if where in signals]
    shown, asked = chosen[:_MOST_FIGURES], (first.report.healthcheck, subject)
    if asked in signals and asked not in shown:
        shown.append(asked)
    start, end = (
        (incident.start, incident.end or at) if incident else (at - first.report.window_s, at)
    )
    suspects = incident.suspects if incident else ()
    start_shown = min([start, *(suspect.change.at for suspect in suspects[:1] if suspect.change)])
    span, long_span = _spans(start_shown, end, at, [signals[where][1] for where in shown])
    reports = [c.report for c in results if not incident or _is_in(incident, c.report)]
    changes = sorted({c for r in reports for c in r.changes if c.at <= end}, key=lambda c: c.at)
    implicated = {suspect.change for suspect in suspects}
    lines = [
        Line(
            c.component or c.kind,
            "implicated" * (c in implicated),
            f"{c.what}, at {iso(c.at)}",
            "finding",
        )
        for c in changes
    ]
    lasted = f"for {age(at - start)} so far" if end == at else f"to {short_time(end, start)}"
    names = ", ".join(report.healthcheck for report in reports)
    figures = [_figure(*signals[where], wanted.get(where, ""), len(reports) > 1) for where in shown]
    return Story(
        (incident.impact or incident.title) if incident else subject,
        f"{names} · from {iso(start)}, {lasted}" if incident else f"{names} · at {iso(at)}",
        span,
        long_span,
        incident,
        [figure for figure in figures if len(figure.chart.within(span).series)],
        max(len(chosen) - _MOST_FIGURES, 0),
        {"Changes nearby": lines},
        [call for checked in results for call in checked.report.calls],
        sorted({gap.component for checked in results for gap in checked.report.unknown} - {""}),
    )


def chart_of(checked: Checked, signal: Signal) -> Chart:
    """A signal's chart, with its own component's changes and those that name none."""
    series, report = signal.series, checked.report
    own = ("", series.component or report.healthcheck)
    thresholds = [rule.condition for rule in checked.rules.thresholds_for(series.name)]
    changes = [change for change in report.changes if change.component in own]
    return Chart(series, [(0, signal.baseline)], thresholds, changes)


def marks_of(report: Report) -> list[Mark]:
    marks = [Mark(found.subject, found.start, found.end or report.at) for found in report.findings]
    return marks + [
        Mark(context.subject, context.start, context.end or report.at, muted=True)
        for context in report.context
        if context.why == "chronic" and context.start is not None
    ]


def _series_of(incident: Incident, results: Sequence[Checked]) -> dict[tuple[str, str], str]:
    """The series to draw, each with its part: suspects' first, then what users feel."""
    likely, wanted = incident.confidence == "likely", {}
    for rank, suspect in enumerate(incident.suspects[: 1 if likely else 3]):
        where = suspect.healthcheck or results[0].report.healthcheck
        for subject in suspect.subjects[: _PER_SUSPECT // (2 if rank else 1)]:
            wanted[where, subject] = "likely cause" if likely else f"suspect {rank + 1}"
    found = [(c.report.healthcheck, f) for c in results for f in _findings(incident, c.report)]
    found.sort(key=lambda each: (not each[1].hurts, -SEVERITIES.index(each[1].severity)))
    # One chart of every component comes before a second of any.
    firsts = {(name, f.component): f for name, f in reversed(found)}
    found.sort(key=lambda each: firsts[each[0], each[1].component] is not each[1])
    for name, finding in found:
        wanted.setdefault((name, finding.subject), "affected")
    return wanted


def _is_in(incident: Incident, report: Report) -> bool:
    return report.healthcheck in incident.healthchecks or not incident.healthchecks


def _findings(incident: Incident, report: Report) -> Iterable[Anomaly]:
    its = {f.subject for f in incident.findings if f.healthcheck == report.healthcheck}
    return [f for f in report.findings if f.subject in its] if _is_in(incident, report) else []


def _spans(start: float, end: float, at: float, signals: Sequence[Signal]) -> tuple[Span, Span]:
    """The close view, of which the incident is about a third, and the longer one."""
    step_s = max([MINUTE, *(signal.step_s for signal in signals)])
    oldest = min([start, *(float(signal.series.times[0]) for signal in signals)])
    around_s = max(2 * (end - start), _LEAST_SAMPLES * step_s)
    close = max(start - around_s, oldest), min(end + around_s / 2, at)
    return close, (max(min(at - _LONG_S, start - 4 * around_s), oldest), at)


def _figure(checked: Checked, signal: Signal, remark: str, with_healthcheck: bool) -> Figure:
    report, name = checked.report, signal.series.name
    marks = [mark for mark in marks_of(report) if mark.subject == name]
    remarks = [report.healthcheck if with_healthcheck else "", remark]
    return Figure(
        chart_of(checked, signal), marks, report.healthcheck, " · ".join(filter(None, remarks))
    )
