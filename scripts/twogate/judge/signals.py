"""A series with its baseline: its window, and where it was abnormal in that."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import nan

import numpy as np

from twogate.base.times import DAY, HOUR, MINUTE, just_before
from twogate.detect.deviation import deviations
from twogate.detect.long_term import NIGHT_S
from twogate.detect.scan import Scan, scan
from twogate.detect.timing import local_times, on_holiday, step_of
from twogate.judge.alarms import Alarm, alarms, silence
from twogate.judge.stretches import Samples
from twogate.judge.volume import (
    ENOUGH_EVENTS,
    SIGNIFICANT,
    events_in_each_step,
    has_more_failures,
    is_few,
    is_thin,
    is_unlikely_count,
    shortfalls,
    tally,
)
from twogate.model.baseline import HOURS, SILENCE, STEP, WEEKEND_UNSEEN, Baseline
from twogate.model.check_limits import CheckLimits
from twogate.model.conditions import breaches
from twogate.model.report import Anomaly, Reading
from twogate.model.rules import Rules, Threshold
from twogate.model.series import HARMFUL_SHARE, Floats, Series, Span

_SHORTEST_SILENCE_S = 15 * MINUTE  # exports and scrapes run a few minutes behind
HARMLESS_SHARE = 0.005  # of events: a smaller rise in failures counts only if it doubles them
_THIN_ROOM = 3  # times the share of the day before, which ordinary failures may reach
_SILENCES = 1.5  # times its usual silence
_RECENT_SAMPLES = 48
_NEWEST_SCRAPES = 3
_DEFAULT_LIMITS = CheckLimits()


@dataclass(frozen=True, eq=False)
class Signal:
    series: Series
    baseline: Baseline | None
    lag_s: float = 0  # how far its source runs behind the clock
    why_no_baseline: str = "no baseline yet"
    scrapes: Series | None = None  # its newest samples, where they come much faster than its step
    coarse: "Signal | None" = None  # for the signal of such samples: the one that they belong to

    @cached_property
    def recent(self) -> "Signal | None":
        if self.scrapes is None:
            return None
        known = self.series.metric if len(self.series) else self.scrapes.metric
        metric = replace(self.scrapes.metric, unit=known.unit, bounds=known.bounds)
        return Signal(replace(self.scrapes, metric=metric), None, self.lag_s, coarse=self)

    @cached_property
    def scan(self) -> Scan | None:
        if self.baseline is None or not len(self.series):
            return None
        baseline = self.baseline
        if baseline.provisional:  # it may have been learned scrape by scrape
            baseline = replace(baseline, traits={**baseline.traits, STEP: 0})
        return scan(self.series, baseline)

    @cached_property
    def step_s(self) -> float:
        return self.scan.step_s if self.scan else step_of(self.series)

    @cached_property
    def alarms(self) -> list[Alarm]:
        metric, usual = self.series.metric, None
        if metric.kind == "traffic" and metric.role == "impact" and self.usual_silence_s:
            if not self.scan:
                return []
            usual_s = self.usual_silence_s
            usual_s += DAY * (NIGHT_S < usual_s < DAY and _may_rest_on_weekends(self.scan.baseline))
            lost = self.scan.strayed & (self.scan.side < 0)
            return [silence(self.series, usual_s, lost)]
        if metric.kind != "capacity" and metric.objective is None:
            return []
        if self.scan and self.baseline:
            day = self.baseline.pooled
            usual = np.minimum(self.scan.low, day.low), np.maximum(self.scan.high, day.high)
        return [alarm for alarm in alarms(self.series, self.step_s, usual) if alarm.strength.any()]

    @property
    def usual_silence_s(self) -> float:
        """The longest that it ordinarily goes with no sample or, if it is traffic, no events."""
        return self.baseline.traits.get(SILENCE, 0) if self.baseline else 0

    @cached_property
    def has_harm_edge(self) -> bool:
        """Whether it is a share of events that users feel, so that too many failures are plain."""
        metric = self.series.metric
        return metric.best is not None and metric.bounds[1] < np.inf and metric.role == "impact"

    @cached_property
    def harmful_times(self) -> Floats:
        """The times at which more than the harmless share of events failed."""
        series = self.series
        own = series.events if series.events is not None and series.metric.volume else series
        shares = shortfalls(series, own.values) if self.has_harm_edge else None
        return np.empty(0) if shares is None else own.times[shares > HARMFUL_SHARE]

    def band_at(self, time: float) -> tuple[float, float, float]:
        """The low edge, median and high edge of the last whole step by then. NaN with no band."""
        if (scan := (self.coarse or self).scan) is None:
            return nan, nan, nan
        place = max(int(scan.series.times.searchsorted(time, side="right")) - 1, 0)
        return scan.low.item(place), scan.median.item(place), scan.high.item(place)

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
        """The span that is judged, widened to hold a slow or lagging metric's newest sample."""
        # A row dated today may be a total that is still growing, so the one before it counts too.
        steps = 2 if self.step_s > HOUR else 1
        after, times = at - max(window_s, steps * self.step_s + self.lag_s), self.series.times
        stop = times.searchsorted(at, side="right")
        if stop and (newest := times.item(stop - 1)) <= after:
            age_s = self.expected_s(newest, at) if self.step_s > HOUR else at - newest
            after = just_before(newest) if age_s <= self.silence_limit_s(limits) else after
        return after, at

    def silence_limit_s(self, limits: CheckLimits) -> float:
        """How long it may go without a sample. Its traffic or `expect` may excuse longer gaps."""
        is_excused = self.series.metric.kind in ("errors", "latency") or self.series.metric.expect
        usual_s = 0 if is_excused else min(self.usual_silence_s, limits.window_s)
        return max(silence_limit_s(self.step_s, limits), _SILENCES * usual_s) + self.lag_s

    def expected_s(self, after: float, until: float) -> float:
        """How much of this time lies in the hours in which the metric has samples."""
        hours = self.series.metric.expect
        if hours is None or until <= after:
            return until - after
        times = np.linspace(after, until, min(int((until - after) / MINUTE), 20_000) + 2)
        calendar = self.series.metric.calendar
        is_due = hours.cover(times) & ~on_holiday(local_times(times, calendar.zone), calendar)
        return float(is_due.mean()) * (until - after)


def _may_rest_on_weekends(baseline: Baseline) -> bool:
    """Whether a weekend may be silent for longer than any night was."""
    weekday, weekend = (
        any(baseline.band(h, day).median for h in range(HOURS)) for day in (False, True)
    )
    return bool(baseline.traits.get(WEEKEND_UNSEEN)) or (weekday and not weekend)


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
    if found.side == "frozen":  # its first step may be the last that had any events
        return is_thin(series, (found.start + signal.step_s, found.last))
    thin, counted = is_thin(series, span), tally(series, span)
    if counted is None:  # a latency
        return is_few(series, span)
    if found.side != ("high" if series.metric.kind == "errors" else "low"):
        return thin
    if series.metric.min_volume and not thin:  # a person has said that this many are enough
        return False
    return not has_more_failures(counted, _ordinary_share(series, found, thin))


def _is_chance_in_volume(signal: Signal, found: Anomaly) -> bool:
    series = signal.series
    usual = found.median * (signal.step_s if series.metric.unit.endswith("/s") else 1)
    if usual >= ENOUGH_EVENTS:
        return False
    counts = events_in_each_step(series.between(just_before(found.start), found.last))
    if found.side == "frozen":  # a small count comes up again once in about sqrt(2 pi n) steps
        count = float(counts[-1]) if len(counts) else 0
        return count >= 1 and len(counts) * np.log(2 * np.pi * count) / 2 < 2 * SIGNIFICANT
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
    """The thresholds on its value. A glob can also catch one that is meant for skills."""
    return [rule for rule in rules.thresholds_for(series.name) if rule.condition.is_about(series)]


def breaches_in(signal: Signal, rules: Rules, window: Span) -> list[Anomaly]:
    return [
        breach
        for rule in thresholds_on(signal.series, rules)
        for breach in breaches(rule.condition, signal.series, signal.step_s, *window, signal.lag_s)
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
    return np.union1d(series.times[abnormal], signal.harmful_times)


def silence_limit_s(step_s: float, limits: CheckLimits) -> float:
    """How long a metric may go without a sample and still be judged."""
    return max(limits.silent_steps * step_s, _SHORTEST_SILENCE_S)


def reading(signal: Signal, at: float, is_moving: bool = False) -> Reading:
    """The newest sample; there must be one. If it `is_moving`, the mean of its newest scrapes."""
    series, metric = signal.series, signal.series.metric
    stop = int(series.times.searchsorted(at, side="right"))
    low, _, high = signal.band_at(at) if signal.scan else (None, None, None)
    recent = tuple(series.values[max(0, stop - _RECENT_SAMPLES) : stop].tolist())
    value = recent[-1]
    if is_moving and signal.recent:
        scrapes = Samples.of(signal.recent.series, 0, at)
        value = scrapes.mean(slice(-_NEWEST_SCRAPES, None)) if len(scrapes.times) else value
    return Reading(
        series.name,
        metric.role,
        value,
        metric.unit,
        low,
        high,
        recent,
        series.component,
        metric.kind,
    )
