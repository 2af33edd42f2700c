"""Judge every sample by a baseline's written numbers, using no later sample."""

from dataclasses import dataclass

import numpy as np

from twogate.analysis.baseline import HOURS, Baseline, Limit
from twogate.analysis.detector import tuning, views
from twogate.analysis.detector.ranks import Ints, latest
from twogate.analysis.detector.timing import SLOTS, slots_of, step_of, usual_at
from twogate.model import Bools, Floats, Series
from twogate.times import DAY, HOUR

# A verdict rests on a sample up to LASTING_S old, and that on a chain of medians and means.
LOOKBACK_S = 2 * DAY
_STRONGEST = 1000.0
_JUST_OVER = 1.01


@dataclass(frozen=True, eq=False)
class Scan:
    """Each array has one entry for each sample of `series`."""

    series: Series
    step_s: float
    low: Floats
    median: Floats
    high: Floats
    side: Ints  # -1 below the band, 0 inside it, 1 above
    severity: Floats  # over 1: a limit is passed; 0 inside the band
    rule: Ints  # an index into RULES: the one that gave the severity
    passing: Bools  # passes the baseline gate, by being outside the band or frozen
    stretch: Ints  # the index at which its stretch outside the band began; -1 inside the band
    frozen: Ints  # the index from which its value has not changed; -1 unless that is too long


RULES = ("band", "abrupt", "record", "held", "drift")


def scan(series: Series, baseline: Baseline) -> Scan:
    metric, count = series.metric, len(series)
    written_s = baseline.traits.get(views.STEP, 0)
    step_s = metric.step_s or (written_s if written_s > 0 else step_of(series))
    table = _band_table(baseline)
    low, median, high, noise, pinned = table.take(slots_of(series.times), axis=1)
    side = (series.values > high).astype(np.intp) - (series.values < low)
    unlimited = bool(metric.percentiles) or baseline.limits.keys().isdisjoint(views.VIEWS)
    band_decides = (pinned > 0) | unlimited
    severity, passing = np.zeros(count), np.zeros(count, dtype=bool)
    rule, stretch = np.zeros(count, dtype=np.intp), np.full(count, -1)
    if side.any():
        outside = _Outside(series, side, step_s)
        at = outside.index
        with np.errstate(all="ignore"):  # a person can write any number
            ratios = outside.ratios(baseline, table[1], noise)
            edge = np.where(side[at] > 0, high[at], low[at])
            ratios[0] = _ratio(np.abs(series.values[at] - median[at]), np.abs(edge - median[at]))
        ratios[0, ~band_decides[at]] = ratios[1:, band_decides[at]] = 0
        ratios = np.fmin(np.fmax(ratios, 0), _STRONGEST)
        severity[at], rule[at] = ratios.max(axis=0), ratios.argmax(axis=0)
        passing[at] = outside.passing((severity[at] > 1) | band_decides[at])
        stretch[at] = at[outside.stretch]
    frozen = _frozen(series, baseline, step_s, spared=band_decides | passing)
    passing |= frozen >= 0
    return Scan(series, step_s, low, median, high, side, severity, rule, passing, stretch, frozen)


def _band_table(baseline: Baseline) -> Floats:
    """Rows of low, median, high, noise and pinned, with a column for each of the SLOTS."""
    slots = range(SLOTS if baseline.hours else 1)
    bands = [baseline.band(slot % HOURS, slot >= HOURS) for slot in slots]
    table = np.array([(b.low, b.median, b.high, b.noise or 1.0, float(b.pinned)) for b in bands])
    return table.T.repeat(SLOTS // len(bands), axis=1)


class _Outside:
    """The samples outside the band; its arrays have one entry for each of those."""

    def __init__(self, series: Series, side: Ints, step_s: float) -> None:
        self._series, self._step_s = series, step_s
        self.index = np.flatnonzero(side)
        self._times, self._side = series.times[self.index], side[self.index]
        self._place = np.arange(len(self.index))
        apart = np.full(len(self.index), np.inf)  # in samples, from the one before on its side
        linked = self._side[1:] == self._side[:-1]
        if not series.metric.per_run:
            linked &= self._times[1:] - self._times[:-1] <= max(views.REACH_S, 2 * step_s)
        np.copyto(apart[1:], self.index[1:] - self.index[:-1], where=linked)
        self._in_a_row = self._place - latest(apart > 1) + 1
        self.stretch = latest(apart > 2)  # one sample back inside the band is not a recovery

    def ratios(self, baseline: Baseline, medians: Floats, noise: Floats) -> Floats:
        """A row for each of RULES. That of the band is left at 0, as is any with no limit."""
        times, values = self._series.times, self._series.values.clip(-views.LARGEST, views.LARGEST)
        usual = usual_at(times, medians, baseline.traits.get(views.MINUTE_PAST, 30) % 60)
        level = values - baseline.traits.get(views.CENTRE, baseline.pooled.median)
        seen = views.views_of(times, level, values - usual, noise, self._step_s)[:, self.index]
        values, usual, rising = values[self.index], usual[self.index], self._side > 0
        seen[views.HELD] = (values - usual) / noise[self.index]
        limits = [baseline.limits.get(name, Limit(np.inf, np.inf)) for name in views.VIEWS]
        sizes = np.array([(limit.fall, limit.rise) for limit in limits])[:, rising.astype(np.intp)]
        jump, surge, record, held, drift = _ratio(np.maximum(seen * self._side, 0), sizes)
        far = np.where(
            rising, values > tuning.SPIKE_TIMES * usual, values < tuning.CLIFF_SHARE * usual
        )
        stopped = (values == 0) & (usual > 0) & (sizes[views.HELD] < np.inf)
        held = np.where(stopped, np.maximum(held, _JUST_OVER), held * far)
        # Held and drift limits rest on calm days, so a fault passes them many times over. Their
        # roots keep all the rules on one scale of strength.
        held, drift = np.sqrt(self._least(held)), np.sqrt(drift)
        return np.array([np.zeros(len(jump)), np.sqrt(jump * surge), record, held, drift])

    def _least(self, ratios: Floats) -> Floats:
        """The least of each HELD_SAMPLES in a row."""
        least = ratios * (self._in_a_row >= tuning.HELD_SAMPLES)
        for back in range(1, tuning.HELD_SAMPLES):
            np.minimum(least[back:], ratios[:-back], out=least[back:])
        return least

    def passing(self, large: Bools) -> Bools:
        """A stretch passes once it has persisted and is large, and from then on while it lasts."""
        metric, times = self._series.metric, self._times
        alone = self._step_s >= HOUR and not metric.per_run
        needed = metric.persistence or (1 if alone else tuning.PERSISTENCE)
        last_large = latest(large)
        recently_large = (last_large >= 0) & (self._place - last_large < needed)
        opened = latest((self._in_a_row >= needed) & recently_large)
        still_open = (opened >= self.stretch) & (times - times[opened] <= tuning.LASTING_S)
        lasting = (times - times[self.stretch] > tuning.LASTING_S) & (self._in_a_row >= needed)
        passing: Bools = still_open | lasting
        return passing


def _ratio(distance: Floats, limit: Floats) -> Floats:
    """Any move passes a limit of 0, and a larger move must still count as larger."""
    return np.where(limit > 0, distance / limit, np.sign(distance) + distance)


def _frozen(series: Series, baseline: Baseline, step_s: float, spared: Bools) -> Ints:
    after_s, times = baseline.traits.get(views.FROZEN_AFTER, 0), series.times
    frozen = np.full(len(series), -1)
    if after_s <= 0 or series.metric.per_run or after_s / step_s >= len(series):
        return frozen
    needed, repeats = max(1, round(after_s / step_s)), views.repeats(series.values)
    at = np.flatnonzero((repeats >= needed) & ~spared)
    at = at[times[at] - times[at - needed] < LOOKBACK_S]
    if series.metric.worse == "high":  # errors that stay at zero are not stuck
        at = at[series.values[at] != 0]
    frozen[at] = at - repeats[at]
    return frozen
