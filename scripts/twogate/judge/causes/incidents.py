"""Incidents, from the findings of one healthcheck or of several, each with its suspects."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from twogate.judge.causes.fault import findings_of, incident_of
from twogate.judge.causes.graph import Graph
from twogate.judge.causes.grouping import Grouping, at_once_s
from twogate.judge.causes.moves import stores_among
from twogate.judge.causes.signs import moves_in
from twogate.judge.causes.suspects import System
from twogate.judge.causes.verdict import verdict_on
from twogate.judge.parts import pod_labels
from twogate.judge.signals import Signal
from twogate.model.changes import Call, Change
from twogate.model.mechanism import Evidence
from twogate.model.report import SEVERITIES, UNFELT, Anomaly, Incident, Report

_COMPANIONS = 4


@dataclass(frozen=True)
class Judged:
    """A service's report, and the signals that it was made from."""

    report: Report
    signals: Sequence[Signal]


def join_reports(
    judged: Sequence[Judged],
    together_s: float,
    calls: Sequence[Call] = (),
    changes: Sequence[Change] = (),
    evidence: Sequence[Evidence] = (),
) -> list[Report]:
    """Return the reports with their incidents, one for each fault however many of them show it.

    This also settles the impact gate for what hurts nobody by itself: Context that explains
    another report's finding becomes a finding, and a finding that belongs to no fault is Context.
    """
    if not any(each.report.findings for each in judged):
        return [each.report for each in judged]
    blamed = {link for each in evidence for link in each.blamed}
    traced = [call for each in evidence for call in each.calls]
    depended = [call for each in judged for call in _dependencies(each)]
    system = _system(judged, Graph([*calls, *traced, *depended], blamed), changes)
    moves = [m for place, j in enumerate(judged) for m in moves_in(j.report, j.signals, place)]
    found = []
    for fault in Grouping(system.graph, system.serving, together_s, blamed).faults(moves):
        near = [e for e in evidence if e.since <= fault.start <= e.since + at_once_s(fault.step_s)]
        verdict = verdict_on(fault, system, near[-1].mechanisms if near else ())
        own = findings_of(fault, verdict)
        found.append((incident_of(fault, verdict, own, system), own))
    found.sort(key=lambda pair: _urgency(pair[0]), reverse=True)
    parts = defaultdict[int, list[tuple[Incident, list[Anomaly]]]](list)
    for incident, own in found:
        for place in {move.report for move in own}:
            its = [f for f, m in zip(incident.findings, own, strict=True) if m.report == place]
            parts[place].append((replace(incident, subjects=tuple(f.subject for f in its)), its))
    return [_regrouped(each.report, parts[place]) for place, each in enumerate(judged)]


def _system(judged: Sequence[Judged], graph: Graph, changes: Sequence[Change]) -> System:
    watched, metrics, unconfirmed = defaultdict[str, list[str]](list), [], set()
    for each in judged:
        report = each.report
        read = {reading.subject for reading in report.readings}
        for series in (signal.series for signal in each.signals):
            component = series.component or report.healthcheck
            is_replaced = series.name not in read and pod_labels(series.name, series.metric)
            watched[component] += [] if is_replaced else [series.name]
            metrics.append((component, series.metric))
        unconfirmed |= {gap.component for gap in report.unknown if gap.reason == "unconfirmed"}
    return System(
        judged[0].report.at,
        graph,
        changes,
        watched,
        serving={component for component, metric in metrics if metric.kind == "latency"},
        stores=stores_among(metrics),
        overdue={name: last for each in judged for name, last in _unseen(each).items()},
        unconfirmed=unconfirmed,
    )


def _urgency(incident: Incident) -> tuple[bool, int, float]:
    return incident.end is None, SEVERITIES.index(incident.severity), incident.start


def _unseen(judged: Judged) -> dict[str, float]:
    """Return the last sample's time for each overdue component, and 0 for one that is unknown."""
    report, lasts, prompt = judged.report, defaultdict[str, float](float), set()
    for signal in (signal for signal in judged.signals if len(signal.series)):
        name, last = signal.series.component or report.healthcheck, float(signal.series.times[-1])
        lasts[name] = max(lasts[name], last)
        if report.at - last <= signal.step_s + signal.lag_s:
            prompt.add(name)
    overdue = {name: last for name, last in lasts.items() if name not in prompt}
    return overdue | {gap.component or report.healthcheck: 0 for gap in report.unknown}


def _dependencies(judged: Judged) -> Iterator[Call]:
    """Yield a call for each `depends_on` between two metrics that have one component each."""
    owners = defaultdict[str, set[str]](set)
    for series in (signal.series for signal in judged.signals):
        owners[series.metric.name].add(series.component or judged.report.healthcheck)
    for metric in {s.series.metric.name: s.series.metric for s in judged.signals}.values():
        for needed in metric.depends_on:
            if len(owners[metric.name]) == len(owners[needed]) == 1:
                yield min(owners[metric.name]), min(owners[needed])


def _regrouped(report: Report, parts: Sequence[tuple[Incident, list[Anomaly]]]) -> Report:
    if not parts and not report.findings:
        return report
    kept = {f.subject: _with_company(f, findings) for _, findings in parts for f in findings}
    was = {finding.subject: place for place, finding in enumerate(report.findings)}
    context = [c for c in report.context if c.subject not in kept or c.why not in UNFELT]
    context += [
        replace(found, why="no-impact") for found in report.findings if found.subject not in kept
    ]
    return replace(
        report,
        findings=tuple(sorted(kept.values(), key=lambda found: was.get(found.subject, -1))),
        incidents=tuple(incident for incident, _ in parts),
        context=tuple(context),
    )


def _with_company(finding: Anomaly, findings: Sequence[Anomaly]) -> Anomaly:
    """Return the finding with a few others of the same fault as its companions."""
    others = [other for other in findings[: _COMPANIONS + 1] if other is not finding]
    return replace(finding, companions=tuple(others[:_COMPANIONS]))
