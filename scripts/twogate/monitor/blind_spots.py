"""What a check would otherwise pass over in silence."""

import json
from collections.abc import Iterable, Sequence
from math import ceil
from pathlib import Path

from twogate.base.errors import did_you_mean
from twogate.base.reading import shown
from twogate.base.text import counted, first_few, listed, suggested
from twogate.base.times import age, iso
from twogate.detect.learn import learn
from twogate.home.targets import Target
from twogate.judge.parts import is_retired
from twogate.judge.prepare import extent
from twogate.judge.signals import Signal
from twogate.model.baseline import PROVISIONAL
from twogate.model.components import names_in, route_of, template_labels
from twogate.model.report import Report
from twogate.model.rules import (
    Rules,
    Threshold,
    is_glob,
    metric_of,
    names_any,
    names_subject,
)
from twogate.model.series import Missing, Series
from twogate.monitor.load import load, located

_MOST_NAMED = 3
_VANISHED = "has a baseline, but the source no longer has it"


def unheard(
    target: Target,
    rules: Rules,
    learned: Iterable[str],
    series: Sequence[Series],
    missing: Sequence[Missing],
) -> list[Missing]:
    """What has a baseline or a threshold, but was not in the source's answer at all."""
    heard = {each.name for each in series} | {gap.subject for gap in missing}
    vanished = _vanished(target, learned, heard)
    return vanished + _unwatched(target, rules, heard | {gap.subject for gap in vanished})


def _vanished(target: Target, learned: Iterable[str], heard: set[str]) -> list[Missing]:
    """Series that have a baseline, and of which the source no longer says anything."""
    healthcheck = target.healthcheck
    declared = {metric_of(metric.name) for metric in healthcheck.metrics}
    return [
        located(Missing(subject, _VANISHED), healthcheck)
        for subject in sorted(learned)
        if not heard & {subject, metric_of(subject), healthcheck.name}
        and (not declared or metric_of(subject) in declared)
        and not is_retired(subject, healthcheck)
    ]


def _ended_file_notes(target: Target, report: Report) -> list[str]:
    """For an old export: when it ends, and the commands that can still judge it."""
    stopped = any(each.reason == "stopped" for each in report.unknown)
    if target.healthcheck.source_type != "file" or report.readings or not stopped:
        return []
    series = load(target, 0, report.at).split()[0]
    first, last = extent(series) or (report.at, report.at)
    if last > report.at - report.window_s:
        return []
    name = target.healthcheck.source.text("path") if target.is_path else target.name
    name, ends = shown(Path(name)), f"The file ends at {iso(last)}."
    if not any(learn(each.between(0, last - report.window_s)) for each in series):
        return [f"{ends} It covers {age(last - first)}, which is too little to learn from."]
    at = ("--at", iso(ceil(last)))
    check = suggested("check", name, *at)
    check = check if target.is_path else f"{suggested('refresh', name, *at)} && {check}"
    return [
        f"{ends} To judge that moment: {check}",
        f"To replay it all: {suggested('backtest', name)}",
    ]


def _unwatched(target: Target, rules: Rules, heard: set[str]) -> list[Missing]:
    """A Missing for each threshold on a metric that the source was never asked for."""
    if target.healthcheck.name in heard:
        return []  # the whole source failed
    missing = []
    for rule in _idle_thresholds(target, rules, heard):
        why = f"it has a threshold ({rule.where}), but is not watched. "
        why += did_you_mean(rule.subject, heard)
        if not target.is_path and not is_glob(rule.subject):
            why += f" To watch it: {suggested('watch', target.name, rule.subject)}"
        missing.append(Missing(rule.subject, why))
    return missing


def blind_spot_notes(
    target: Target, rules: Rules, report: Report, signals: Sequence[Signal]
) -> list[str]:
    return [
        *(_provisional_notes(signals) if report.readings else ()),
        *_discard_notes(signals),
        *_missing_label_notes(signals),
        *_unit_notes(rules, signals),
        *_idle_pin_notes(target, signals),
        *_ended_file_notes(target, report),
        *_retiring_notes(target, report),
        *_setup_notes(target, rules),
    ]


def _provisional_notes(signals: Sequence[Signal]) -> list[str]:
    learned = [signal.baseline for signal in signals if signal.baseline]
    spans_s = [baseline.traits[PROVISIONAL] for baseline in learned if baseline.provisional]
    if not spans_s:
        return []
    bands = (
        "The bands are"
        if len(spans_s) == len(learned)
        else f"{len(spans_s)} of {len(learned)} bands are"
    )
    return [
        f"{bands} provisional: learned from {age(max(spans_s))} of history, they find only large "
        "moves. They sharpen once there is a day of it."
    ]


def _retiring_notes(target: Target, report: Report) -> list[str]:
    """How to stop watching a component or a host that has fallen silent while others report."""
    failing = {finding.component for finding in report.findings}
    gone = [u for u in report.unknown if u.reason == "stopped" and u.component not in failing]
    if target.is_path or not gone or not report.readings:
        return []
    live = {name for r in report.readings for name in (r.component, *names_in(r.subject))}
    live |= {"", *(route_of(each.subject) for each in gone)}
    names = [
        next((n for n in (u.component, *names_in(u.subject)) if n not in live), "") for u in gone
    ]
    if not (shown_names := sorted(set(names) - {""})[:_MOST_NAMED]):
        return []
    line = f"retired = {json.dumps(shown_names, ensure_ascii=False)}"
    where = f"above [source] in healthchecks/{target.healthcheck.name}.md"
    return [
        f"If {listed(shown_names, 'or')} is gone for good, stop watching it: write {line} {where}"
    ]


def _missing_label_notes(signals: Sequence[Signal]) -> list[str]:
    """Names each label of `component` or `parts` that is misspelt, or was summed away."""
    metrics = {signal.series.metric.name: signal.series.metric for signal in signals}
    labels: dict[str, set[str]] = {name: set() for name in metrics}
    for signal in signals:
        labels[signal.series.metric.name].update(signal.series.labels)
    return [
        f"{name} has no label '{label}', though its component or parts name one. "
        + did_you_mean(label, labels[name])
        for name, metric in metrics.items()
        for label in (*template_labels(metric.component), *metric.parts)
        if label not in labels[name]
    ]


def _unit_notes(rules: Rules, signals: Sequence[Signal]) -> list[str]:
    """Names each condition that seems to be in a report's unit, as 62 for a ratio of 0.62."""
    notes = {}
    for signal in signals:
        name, unit = signal.series.name, signal.series.metric.unit
        written = [(rule.where, rule.condition) for rule in rules.thresholds_for(name)]
        written += [(e.where, e.ceiling) for e in rules.entries_for(name) if e.ceiling]
        for where, condition in written:
            if signal.baseline and (
                warning := condition.misread(unit, signal.baseline.pooled.median)
            ):
                notes[where] = f"{where}: {warning}."
    return list(notes.values())


def _idle_pin_notes(target: Target, signals: Sequence[Signal]) -> list[str]:
    """Name each pinned row that no rule reads: it is misspelt, or its rule has been removed."""
    return [
        f"{target.name} / {signal.series.name}: the pinned row '{name}' is kept, but no rule reads "
        "it. The limits are record, jump, held (spikes and cliffs) and drift: edit one of those, "
        "and delete this row."
        for signal in signals
        for name in (signal.baseline.idle_pins if signal.baseline else ())
    ]


def _discard_notes(signals: Sequence[Signal]) -> list[str]:
    lost = {
        s.series.name: len(t) for s in signals if (t := s.series.discarded) is not None and len(t)
    }
    if not lost:
        return []
    total, each = sum(lost.values()), [f"{name} ({count})" for name, count in lost.items()]
    return [
        f"{counted(total, 'sample')} thrown away as not finite, unreadable or dated in the future: "
        + first_few(each, 3)
    ]


def _setup_notes(target: Target, rules: Rules) -> list[str]:
    metrics = target.healthcheck.metrics
    if metrics and not rules.thresholds and not any(metric.can_hurt for metric in metrics):
        return [f'no metric of {target.name} has role = "impact", so it can never have a finding']
    return []


def _idle_thresholds(target: Target, rules: Rules, subjects: set[str]) -> list[Threshold]:
    """Those meant for this very target that name none of its subjects."""
    return [
        rule
        for rule in rules.thresholds
        if target.is_called(rule.healthcheck)
        # `errors{code="5*"}` may wait for its first series.
        if not (
            is_glob(rule.subject) and names_any(metric_of(rule.subject), map(metric_of, subjects))
        )
        if not any(names_subject(rule.subject, s) or metric_of(rule.subject) == s for s in subjects)
    ]
