"""A series with its baseline: its window, and where it was abnormal in that."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from twogate.base.times import DAY, HOUR, MINUTE, just_before
from twogate.detect.deviation import deviations
from twogate.detect.scan import Scan, scan
from twogate.detect.timing import step_of
from twogate.judge.alarms import Alarm, alarms
from twogate.judge.volume import (
    ENOUGH_EVENTS,
    events_in_each_step,
    has_more_failures,
    is_few,
    is_thin,
    is_unlikely_count,
    shortfalls,
    tally,
)
from twogate.model.baseline import Baseline
from twogate.model.check_limits import CheckLimits
from twogate.model.conditions import breaches
from twogate.model.report import Anomaly, Reading
from twogate.model.rules import Rules, Threshold
from twogate.model.series import Floats, Series, Span

_SHORTEST_SILENCE_S = 15 * MINUTE  # exports and scrapes run a few minutes behind
HARMLESS_SHARE = 0.005  # of events: a smaller rise in failures counts only if it doubles them
_THIN_ROOM = 3  # times the share of the day before, which ordinary failures may reach
_RECENT_SAMPLES = 48
_DEFAULT_LIMITS = CheckLimits()


@dataclass(frozen=True, eq=False)
class Signal:
    series: Series
    baseline: Baseline | None
    lag_s: float = 0  # how far its source runs behind the clock
    why_no_baseline: str = "no baseline yet"

    @cached_property
    def scan(self) -> Scan | None:
        if self.baseline is None or not len(self.series):
            return None
        return scan(self.series, self.baseline)

    @cached_property
    def step_s(self) -> float:
        return self.scan.step_s if self.scan else step_of(self.series)

    @cached_property
    def alarms(self) -> list[Alarm]:
        metric, usual = self.series.metric, None
        if metric.kind != "capacity" and metric.objective is None:
            return []
        if self.scan and self.baseline:
            day = self.baseline.pooled
            usual = np.minimum(self.scan.low, day.low), np.maximum(self.scan.high, day.high)
        return [alarm for alarm in alarms(self.series, self.step_s, usual) if alarm.strength.any()]

    @cached_property
    def heard(self) -> Floats:
        """The times of its samples, and of the steps that had too few events to give one."""
        events = self.series.events
        if events is None or not self.series.metric.volume:
            return self.series.times
        totals, valued = events.counts.cumsum(), np.isfinite(events.values)
        unanswered = totals - np.maximum.accumulate(np.where(valued, totals, 0))
        return np.union1d(self.series.times, events.times[unanswered < events.enough])

    def window(self, at: float, window_s: float, limits: CheckLimits = _DEFAULT_LIMITS) -> Span:
        """Long enough to hold the newest complete period of a slow or lagging metric."""
        if self.series.metric.per_run:
            return at - max(window_s, self.step_s), at
        # A row dated today may be a total that is still growing, so the one before it counts too.
        steps = 2 if self.step_s > HOUR else 1
        after, times = at - max(window_s, steps * self.step_s + self.lag_s), self.series.times
        stop = times.searchsorted(at, side="right")
        if stop and (newest := times.item(stop - 1)) <= after:
            age_s = self.expected_s(newest, at) if self.step_s > HOUR else at - newest
            after = just_before(newest) if age_s <= self.silence_limit_s(limits) else after
        return after, at

    def silence_limit_s(self, limits: CheckLimits) -> float:
        return silence_limit_s(self.step_s, limits) + self.lag_s

    def expected_s(self, after: float, until: float) -> float:
        """How much of this time lies in the hours in which the metric has samples."""
        hours = self.series.metric.expect
        if hours is None or until <= after:
            return until - after
        times = np.linspace(after, until, min(int((until - after) / MINUTE), 20_000) + 2)
        return float(hours.cover(times).mean()) * (until - after)


def deviations_in(signal: Signal, window: Span) -> list[Anomaly]:
    """The stretches outside the band. One that chance explains has not passed."""
    if signal.scan is None:
        return []
    found = deviations(signal.scan, window[1], window[1] - window[0])
    if (best := signal.series.metric.best) is not None:
        found = [each for each in found if each.value != best]
    if signal.series.events is None:
        return found
    return [replace(each, why="few") if _is_chance(signal, each) else each for each in found]


def _is_chance(signal: Signal, found: Anomaly) -> bool:
    """Whether it rests on so few events that its size means nothing."""
    series, span = signal.series, (found.start, found.last)
    if not series.metric.volume:
        return _is_chance_in_volume(signal, found)
    thin, counted = is_thin(series, span), tally(series, span)
    if counted is None:  # a latency
        return thin and (found.side == "frozen" or is_few(series, span))
    if found.side != ("high" if series.metric.kind == "errors" else "low"):
        return thin
    if series.metric.min_volume and not thin:  # a person has said that this many are enough
        return False
    return not has_more_failures(counted, _ordinary_share(series, found, thin))


def _is_chance_in_volume(signal: Signal, found: Anomaly) -> bool:
    series = signal.series
    usual = found.median * (signal.step_s if series.metric.unit.endswith("/s") else 1)
    if found.side == "frozen" or usual >= ENOUGH_EVENTS:
        return False
    counts = events_in_each_step(series.between(just_before(found.start), found.last))
    return not is_unlikely_count(float(counts.sum()), usual * len(counts))


def _ordinary_share(series: Series, found: Anomaly, thin: bool) -> float:
    """The largest share of events that may fail with nothing wrong."""
    band = shortfalls(series, np.array([found.low, found.median, found.high]))
    usual, edge = (0, 0) if band is None else (band.item(1), float(band.max()))
    if thin and (before := tally(series, (found.start - DAY, just_before(found.start)))):
        # A quiet series has a wide band by chance alone, and the test allows for chance already.
        edge = min(edge, _THIN_ROOM * max(usual, (before.failed + 1) / (before.events + 1)))
    # Failure rates drift by themselves, and among many routes one is always at the top of a drift.
    return edge if series.metric.sensitivity == "high" else edge + min(edge, HARMLESS_SHARE)


def thresholds_on(series: Series, rules: Rules) -> list[Threshold]:
    """Those that test its value: a glob can also catch a threshold that is meant for skills."""
    return [rule for rule in rules.thresholds_for(series.name) if rule.condition.is_about(series)]


def breaches_in(signal: Signal, rules: Rules, window: Span) -> list[Anomaly]:
    return [
        breach
        for rule in thresholds_on(signal.series, rules)
        for breach in breaches(rule.condition, signal.series, signal.step_s, *window)
        if not is_few(signal.series, (breach.start, breach.last))
    ]


def abnormal_times(signal: Signal, rules: Rules) -> Floats:
    """The samples that could be part of a finding. Outside their windows there is none."""
    series = signal.series
    abnormal = signal.scan.passing.copy() if signal.scan else np.zeros(len(series), dtype=bool)
    for rule in thresholds_on(series, rules):
        abnormal |= rule.condition.holds_each(series.values)
    for alarm in signal.alarms:
        abnormal |= alarm.strength > 0
    return series.times[abnormal]


def silence_limit_s(step_s: float, limits: CheckLimits) -> float:
    """How long a metric may go without a sample and still be judged."""
    return max(limits.silent_steps * step_s, _SHORTEST_SILENCE_S)


def reading(signal: Signal, at: float) -> Reading:
    """The newest sample; there must be one."""
    series, scan = signal.series, signal.scan
    stop = int(series.times.searchsorted(at, side="right"))
    low, high = (float(scan.low[stop - 1]), float(scan.high[stop - 1])) if scan else (None, None)
    recent = tuple(series.values[max(0, stop - _RECENT_SAMPLES) : stop].tolist())
    metric, name = series.metric, series.name
    return Reading(
        name, metric.role, recent[-1], metric.unit, low, high, recent, series.component, metric.kind
    )
