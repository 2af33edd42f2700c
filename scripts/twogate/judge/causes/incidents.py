"""Incidents, from the findings of one healthcheck or of several, each with its suspects."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from twogate.judge.causes.fault import Fault
from twogate.judge.causes.grouping import Grouping
from twogate.judge.causes.ranking import Graph
from twogate.judge.causes.signs import moves_in
from twogate.judge.causes.suspects import System
from twogate.judge.parts import pod_labels
from twogate.judge.signals import Signal
from twogate.model.changes import Call, Change
from twogate.model.report import (
    UNFELT,
    Anomaly,
    Incident,
    Report,
    Suspect,
)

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
) -> list[Report]:
    """The reports with their incidents, one for each fault however many of them show it.

    This also settles the impact gate for what hurts nobody by itself: Context that explains
    another report's finding becomes a finding, and a finding that belongs to no fault is Context.
    """
    if not any(each.report.findings for each in judged):
        return [each.report for each in judged]
    watched, serving = defaultdict[str, list[str]](list), set()
    for each in judged:
        read = {reading.subject for reading in each.report.readings}
        for series in (signal.series for signal in each.signals):
            component = series.component or each.report.healthcheck
            is_replaced = series.name not in read and pod_labels(series.name, series.metric)
            watched[component] += [] if is_replaced else [series.name]
            if series.metric.kind == "latency":
                serving.add(component)
    graph = Graph([*calls, *(call for each in judged for call in _dependencies(each))])
    system = System(judged[0].report.at, graph, changes, watched)
    moves = [
        move for place, j in enumerate(judged) for move in moves_in(j.report, j.signals, place)
    ]
    unseen = {name: last for each in judged for name, last in _unseen(each).items()}
    faults = [
        Fault(troubles, system, serving, moves, unseen)
        for troubles in Grouping(graph, serving, together_s).faults(moves)
    ]
    faults.sort(key=lambda fault: fault.urgency, reverse=True)
    parts = defaultdict[int, list[tuple[Incident, list[Anomaly]]]](list)
    for fault in faults:
        incident = fault.incident()
        for place, findings in fault.findings_by_report().items():
            parts[place].append(
                (replace(incident, subjects=tuple(f.subject for f in findings)), findings)
            )
    return [_regrouped(each.report, parts[place]) for place, each in enumerate(judged)]


def with_skill_suspects(report: Report) -> Report:
    """A fleet groups its own findings. Its suspects are the skills, in the order it gives them."""
    findings = {finding.subject: finding for finding in report.findings}

    def completed(incident: Incident) -> Incident:
        own = [replace(findings[s], healthcheck=report.healthcheck) for s in incident.subjects]
        suspects = tuple(_skill_suspect(finding, report.healthcheck) for finding in own)
        alone = len(own) == 1
        return replace(
            incident,
            components=incident.subjects,
            suspects=suspects,
            confidence="likely" if alone and own[0].change else "unproven",
            impact=f"{own[0].subject}: {own[0].evidence}" if alone else incident.title,
            healthchecks=(report.healthcheck,),
            findings=tuple(own),
        )

    return replace(report, incidents=tuple(map(completed, report.incidents)))


def _skill_suspect(finding: Anomaly, healthcheck: str) -> Suspect:
    evidence = "; ".join(filter(None, (finding.evidence, finding.cause)))
    return Suspect(finding.subject, evidence, finding.change, (finding.subject,), healthcheck)


def _unseen(judged: Judged) -> dict[str, float]:
    """The last sample's time for each component that is overdue, and 0 for one that is unknown."""
    report, lasts, prompt = judged.report, defaultdict[str, float](float), set()
    for signal in (signal for signal in judged.signals if len(signal.series)):
        name, last = signal.series.component or report.healthcheck, float(signal.series.times[-1])
        lasts[name] = max(lasts[name], last)
        if report.at - last <= signal.step_s + signal.lag_s:
            prompt.add(name)
    overdue = {name: last for name, last in lasts.items() if name not in prompt}
    return overdue | {gap.component or report.healthcheck: 0 for gap in report.unknown}


def _dependencies(judged: Judged) -> Iterator[Call]:
    """`depends_on` joins metrics. Where each is of one component, that is a call."""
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
    """Only what belongs to the same fault has moved with it."""
    others = [other for other in findings[: _COMPANIONS + 1] if other is not finding]
    return replace(finding, companions=tuple(others[:_COMPANIONS]))
