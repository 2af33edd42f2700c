"""Whether a metric was seen well enough to be called healthy, and if not, why not."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from twogate.base.times import HOUR, MINUTE, short_time
from twogate.detect.long_term import NIGHT_S
from twogate.judge.parts import family_of, pod_labels
from twogate.judge.signals import Signal, deviations_in
from twogate.judge.volume import SIGNIFICANT
from twogate.model.check_limits import CheckLimits
from twogate.model.report import Reading, Unknown
from twogate.model.rules import metric_of
from twogate.model.series import Floats, Series, Span

_LEAST_COVERAGE = 0.25  # of the samples that the window should hold
_RECENT_S = 2 * HOUR
_MISSED_SCRAPES = 3  # while other components' go on
_ALL_LATE_S = 3 * MINUTE  # a source that is written to remotely may run this far behind
_OF_REQUESTS = ("errors", "latency")  # kinds that have no value while there are no requests


def why_unknown(signal: Signal, limits: CheckLimits, window: Span) -> Unknown | None:
    """Why the metric cannot be called healthy at the window's end; None if it can."""
    (after, at), times, series = window, signal.heard, signal.series
    unknown = partial(Unknown, series.name, component=series.component)
    first, stop = times.searchsorted(window, side="right").tolist()
    if not stop:
        return unknown("no samples")
    newest, silence_s = float(times[stop - 1]), signal.silence_limit_s(limits)
    lost = _discarded(signal, window)
    thrown_away = f"{lost} of the window's {lost + stop - first} samples were thrown away"
    if signal.expected_s(newest, at) > silence_s:
        why = f"no samples since {short_time(newest, at)}" + (f"; {thrown_away}" if lost else "")
        if NIGHT_S < signal.usual_silence_s >= at - newest and not series.metric.expect:
            why += "; if it has none at this hour, set 'expect' in its healthcheck"
        return unknown(why, reason="stopped")
    if lost and lost >= stop - first:
        return unknown(thrown_away)
    if signal.baseline is None:
        return unknown(signal.why_no_baseline, reason="no-baseline") if len(series) else None
    if signal.baseline.provisional or pod_labels(series.name, series.metric):
        after = max(after, float(times[0]))  # it owes no samples from before it started
    due_s = signal.expected_s(after, at)
    expected = int((due_s - signal.lag_s) // signal.step_s) if signal.step_s else 0
    if expected >= 1 / _LEAST_COVERAGE and stop - first < _LEAST_COVERAGE * expected:
        return unknown(f"only {stop - first} of the window's {expected} samples")
    allowed_s = max(_LEAST_COVERAGE * due_s, limits.window_s, silence_s)
    edges = np.append(after, times[first:stop])
    hole = _hole(signal, edges, at, allowed_s) if due_s > allowed_s else ""
    return unknown(hole) if hole else None


def unscraped(signals: Sequence[Signal], at: float) -> Iterator[Unknown]:
    """The series of each component whose scrapes have all stopped, as when its exporter dies."""
    components: defaultdict[str, list[Signal]] = defaultdict(list)
    lasts: defaultdict[str, float] = defaultdict(float)
    for signal in signals:
        if signal.recent and len(times := signal.recent.heard):
            metric, name = signal.series.metric, signal.series.component
            # An exporter's own `up` goes on without it, and says nothing of the component.
            if (metric.kind, metric.role) != ("availability", "context"):
                components[name].append(signal.recent)
                lasts[name] = max(lasts[name], times.item(-1))
    for name, own in components.items():
        now = max(*lasts.values(), at - own[0].lag_s - _ALL_LATE_S)
        silent_s = min(each.expected_s(lasts[name], now) for each in own)
        is_steady = any(each.series.metric.kind not in _OF_REQUESTS for each in own)
        usual_s = min((each.coarse or each).usual_silence_s for each in own)
        if is_steady and silent_s >= _MISSED_SCRAPES * max(each.step_s for each in own) + usual_s:
            why = f"no samples since {short_time(lasts[name], at)}"
            yield from (Unknown(each.series.name, why, name, "stopped") for each in own)


def only_zeros(signals: Sequence[Signal], window: Span) -> str:
    """Why nothing is known if every series reads zero, as a dead source's would; or else empty."""
    if any(s.series.between(*window).values.any() for s in signals):
        return ""
    if all(s.series.metric.sparse for s in signals):
        return "every metric is sparse and empty, as a dead source's would be. Add one that is not"
    sampled = (s for s in signals if len(s.series.between(*window)))
    lively = (s for s in sampled if all(s.band_at(time)[0] > 0 for time in window))
    if any(not s.series.metric.may_be_zero for s in lively):
        return "every metric reads 0, as a dead source's would"
    return ""


def excused(
    unknown: Sequence[Unknown], signals: Sequence[Signal], readings: Sequence[Reading], window: Span
) -> set[str]:
    """The unknown subjects to pass over: replaced pods and quiet routes of a judged service."""
    by_name = {signal.series.name: signal for signal in signals}
    metrics = {metric_of(name): signal.series.metric for name, signal in by_name.items()}
    families = {family_of(r.subject, metrics[metric_of(r.subject)]) for r in readings} - {None}
    # `up` has a sample whether or not the component answers.
    answering = {r.component for r in readings if r.metric_kind != "availability"} - {""}
    judged = (by_name[r.subject].series for r in readings if r.subject in by_name)
    traffic = [s for s in judged if s.metric.kind == "traffic" and s.metric.role == "impact"]

    def is_excused(subject: str) -> bool:
        signal, metric = by_name.get(subject), metrics.get(metric_of(subject))
        if signal and signal.series.component in answering and _may_be_idle(signal, window[1]):
            return True
        if signal and _lacks_only_idle_steps(signal, traffic, window):
            return True
        if metric is None or family_of(subject, metric) not in families:
            return False
        # A route's ratio that stops while its requests go on is not quiet, but lost.
        counted = signal and signal.baseline and metric.volume and not pod_labels(subject, metric)
        return not counted

    return {u.subject for u in unknown if u.reason != "unconfirmed" and is_excused(u.subject)}


def _may_be_idle(signal: Signal, at: float) -> bool:
    """Whether so few events were arriving that there may have been none since its last sample."""
    events = signal.series.events
    if events is None or not (stop := int(events.times.searchsorted(at, side="right"))):
        return False
    newest = float(events.times[stop - 1])
    recent = events.counts[events.times.searchsorted(newest - _RECENT_S) : stop]
    stopped = at - newest > signal.step_s + signal.lag_s
    return stopped and recent.mean() * (at - newest - signal.lag_s) / signal.step_s < SIGNIFICANT


def _lacks_only_idle_steps(signal: Signal, traffic: Sequence[Series], window: Span) -> bool:
    """With no `volume` stated: whether the traffic beside it was zero whenever it has no sample."""
    series = signal.series
    if not signal.baseline or series.metric.volume or series.metric.kind not in _OF_REQUESTS:
        return False
    beside = [s for s in traffic if (s.component, s.labels) == (series.component, series.labels)]
    steps = [s.between(*window) for s in beside]
    lacking = np.concatenate([[], *(s.values[~np.isin(s.times, series.times)] for s in steps)])
    return len(lacking) > 0 and not lacking.any()


def frozen_components(signals: Sequence[Signal], at: float, window_s: float) -> Iterator[Unknown]:
    """The stuck series of each component in which nothing moves, as when its exporter hangs."""
    components: defaultdict[str, list[Signal]] = defaultdict(list)
    for signal in signals:
        components[signal.series.component].append(signal)
    for component, own in components.items():
        stuck = {
            signal: found
            for signal in own
            if signal.scan and signal.scan.frozen.max() >= 0
            for found in deviations_in(signal, signal.window(at, window_s))
            if found.side == "frozen" and found.passed and found.end is None
        }
        # Rates take a few steps to settle at zero once their counters have stopped.
        since = (min((found.start for found in stuck.values()), default=at) + at) / 2
        if stuck and all(len(set(s.series.between(since, at).values)) < 2 for s in own):
            for signal, found in stuck.items():
                why = f"frozen since {short_time(found.start, at)}, with nothing beside it moving"
                yield Unknown(signal.series.name, f"{why}; its exporter may be stuck", component)


def _discarded(signal: Signal, window: Span) -> int:
    times = signal.series.discarded
    return 0 if times is None else int(np.count_nonzero((times > window[0]) & (times <= window[1])))


def _hole(signal: Signal, edges: Floats, at: float, allowed_s: float) -> str:
    for index in np.flatnonzero(np.diff(edges) > allowed_s).tolist():
        start, end = edges[index : index + 2].tolist()
        if signal.expected_s(start, end) > allowed_s:
            return f"no samples from {short_time(start, at)} to {short_time(end, at)}"
    return ""
