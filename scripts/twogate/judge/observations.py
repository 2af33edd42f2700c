"""A signal's anomalies: what passed the baseline gate, a hard threshold or an alarm."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from twogate.base.times import HOUR
from twogate.judge.alarms import Alarm
from twogate.judge.harm import harm_in
from twogate.judge.recent import FELT_DELAY, large_moves, retimed
from twogate.judge.signals import Signal, breaches_in
from twogate.judge.volume import is_thin, tally
from twogate.model.report import Anomaly
from twogate.model.rules import Rules
from twogate.model.series import Span

_SUDDEN = 0.4  # a rise is slow if no hour made this share of it
_ALARM_GAP = 3  # samples; an alarm that is off for fewer has not ended


def observations(
    signal: Signal, rules: Rules, window: Span, deviations: list[Anomaly]
) -> list[Anomaly]:
    """What passed the baseline gate or is plain harm, then hard thresholds, then alarms.

    Harm that is not yet confirmed is among them, and has not `passed`.
    """
    at, slack_s = window[1], rules.check.together_s
    seen = [described(signal, found, at) for found in _passed(deviations, slack_s)]
    seen += _not_within(seen, [of_signal(signal, each, at) for each in harm_in(signal, window)])
    limits = breaches_in(signal, rules, window)
    limits += [each for alarm in signal.alarms for each in _from_alarm(signal, alarm, window)]
    seen += [of_signal(signal, each, at) for each in limits]
    return _with_scrapes(signal, signal.recent, window, seen) if signal.recent else seen


def _with_scrapes(
    signal: Signal, recent: Signal, window: Span, seen: list[Anomaly]
) -> list[Anomaly]:
    """Adds what the newest scrapes show, and gives the rest their true times."""
    at = window[1]
    early = list(harm_in(recent, window))
    early += _not_within([each for each in early if each.passed], [*large_moves(recent, window)])
    early = [of_signal(signal, each, at) for each in early]
    early = [replace(each, hurts=_hurts(signal, each)) for each in early]

    def tells_of(quick: Anomaly, slow: Anomaly) -> bool:
        ends_later = quick.end is None or quick.end > slow.last - slow.step_s
        is_alike = quick.passed and quick.side == slow.side and not slow.needs_no_band
        return is_alike and quick.start <= slow.start and ends_later

    # Whole steps have nothing to add to the scrapes about harm that has only just begun.
    rest = (slow for slow in seen if slow.passed and not any(tells_of(q, slow) for q in early))
    slower = [found for slow in rest if (found := retimed(slow, recent, at))]
    return slower + _not_within([each for each in slower if not each.needs_no_band], early)


def _not_within(known: list[Anomaly], others: list[Anomaly]) -> list[Anomaly]:
    """The `others` that add something to the known anomalies."""

    def covers(one: Anomaly, other: Anomaly) -> bool:
        overlaps = one.side == other.side and one.start <= other.last
        return overlaps and (one.end is None or (other.end is not None and other.start < one.end))

    return [other for other in others if not any(covers(one, other) for one in known)]


def of_signal(signal: Signal, seen: Anomaly, at: float) -> Anomaly:
    """The anomaly with the name, metric and step of the signal in which it was seen."""
    series = signal.series
    return replace(
        seen,
        subject=series.name,
        metric=series.metric,
        component=series.component,
        step_s=seen.step_s or signal.step_s,
        at=at,
    )


def described(signal: Signal, found: Anomaly, at: float) -> Anomaly:
    """A stretch outside the band, with the events behind it and whether users feel it."""
    series, span, value = signal.series, (found.start, found.last), found.value
    counts = None if found.side == "frozen" else tally(series, span)
    thin, measures = is_thin(series, span), dict(found.measures)
    if counts and counts.events:
        measures |= {"failed": counts.failed, "events": counts.events}
        if thin:  # a pooled sample also holds the good steps before these, as does the first step
            later = tally(series, (found.start + signal.step_s, found.last))
            mean = later.mean if later and later.events > counts.events / 2 else counts.mean
            value = (max if found.side == "high" else min)(value, mean)
    if found.start == series.times.item(0):
        measures["start_unseen"] = 1
    found = replace(found, value=value, measures=measures, is_thin=thin)
    kind = "creep" if _is_slow_rise(signal, found) else found.kind
    hurts = found.hurts and _hurts(signal, found)
    return of_signal(signal, replace(found, kind=kind, hurts=hurts), at)


def _hurts(signal: Signal, found: Anomaly) -> bool:
    """Whether it opens the impact gate."""
    metric = signal.series.metric
    is_new = metric.kind == "latency" and signal.baseline and signal.baseline.provisional
    if is_new and found.value - found.high < FELT_DELAY.get(metric.unit, -np.inf) / 2:
        return False  # minutes of history do not show how far a few milliseconds may stray
    bad_way = found.side == "frozen" or metric.worse in ("both", found.side)
    return metric.role == "impact" and bad_way


def _passed(deviations: list[Anomaly], slack_s: float) -> list[Anomaly]:
    """Those that passed, each drawn out by the lesser stretches close behind it."""
    passed: list[Anomaly] = []
    for found in deviations:
        before = passed[-1] if passed else None
        if found.passed:
            passed.append(found)
        elif before and before.side == found.side and found.start - before.last <= slack_s:
            outside = before.outside + found.outside
            passed[-1] = replace(before, end=found.end, last=found.last, outside=outside)
    return passed


def _is_slow_rise(signal: Signal, found: Anomaly) -> bool:
    """Whether it climbed for hours, as a leak does, and never jumped."""
    metric, piece_s = signal.series.metric, max(HOUR, signal.step_s)
    fills = metric.kind in ("capacity", "resource")
    if found.side != "high" or not (fills or found.kind == "spike"):
        return False
    if found.last - found.start < 2 * piece_s:
        return False
    rise = signal.series.between(found.start - 2 * piece_s, found.last)
    _, pieces = np.unique((rise.times - found.start) // piece_s, return_inverse=True)
    gains = np.diff(np.bincount(pieces, rise.values) / np.bincount(pieces))
    risen = float(gains.sum())
    return risen > _SUDDEN * (found.value - found.median) and gains.max() < _SUDDEN * risen


def _from_alarm(signal: Signal, alarm: Alarm, window: Span) -> Iterator[Anomaly]:
    times = signal.series.times
    first, stop = times.searchsorted(window, side="right").tolist()
    on = np.flatnonzero(alarm.strength[:stop])
    for stretch in np.split(on, np.flatnonzero(np.diff(on) > _ALARM_GAP) + 1):
        if len(stretch) and (last := int(stretch[-1])) >= first:
            begin = stretch[0] - np.broadcast_to(alarm.waits, len(times))[stretch[0]]
            yield Anomaly(
                kind=alarm.kind,
                side=alarm.side,
                start=times.item(max(begin, 0)),
                last=times.item(last),
                end=times.item(last + 1) if last + 1 < stop else None,
                strength=alarm.strength.item(last),
                value=signal.series.values.item(last),
                measures={name: each.item(last) for name, each in alarm.measures.items()},
            )
