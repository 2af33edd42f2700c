"""Judge every sample by a baseline's written numbers, using no later sample."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twogate.analysis.baseline import HOURS, Baseline
from twogate.analysis.detector import tuning, views
from twogate.analysis.detector.ranks import Ints, latest
from twogate.analysis.detector.sizes import SIZE_RULES, ratio, size_ratios
from twogate.analysis.detector.stretches import Outside, persistence_of
from twogate.analysis.detector.timing import SLOTS, slots_of, step_of
from twogate.model import Bools, Floats, Series

# A verdict rests on a sample up to LASTING_S old, and that on a chain of medians and means.
LOOKBACK_S = tuning.LASTING_S + 4 * views.REACH_S
RULES = ("band", *SIZE_RULES)
_HELD = RULES.index("held")
_STRONGEST = 1000.0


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
    dismissed: Bools  # would pass, but is so far no more than a person has called noise
    stretch: Ints  # the index at which its stretch outside the band began; -1 inside the band
    frozen: Ints  # the index from which its value has not changed; -1 unless that is too long

    @cached_property
    def distance(self) -> Floats:
        """Half of each sample's distance from its median: the whole might not be finite."""
        return np.abs(self.series.values / 2 - self.median / 2)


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
    dismissed = np.zeros(count, dtype=bool)
    if side.any():
        counted = _without_rebounds(series, side, low, median, high, step_s)
        outside = Outside(series, counted, step_s)
        at = outside.index
        with np.errstate(all="ignore"):  # a person can write any number
            width = np.where(outside.side > 0, high[at], low[at]) - median[at]
            by_band = ratio(np.abs(series.values[at] - median[at]), np.abs(width))
            by_size, held_alone = size_ratios(outside, baseline, table[1], noise)
        ratios = np.vstack((by_band, by_size))
        ratios[0, ~band_decides[at]] = ratios[1:, band_decides[at]] = 0
        ratios = np.fmin(np.fmax(ratios, 0), _STRONGEST)
        severity[at], rule[at] = ratios.max(axis=0), ratios.argmax(axis=0)
        far = (severity[at] > 1) | (held_alone > 1)
        bursts = outside.join_bursts(np.where(band_decides[at], by_band > tuning.BURST_BANDS, far))
        held = bursts[severity[at[bursts]] <= 1]  # in a burst, samples are held without a row
        severity[at[held]], rule[at[held]] = held_alone[held].clip(max=_STRONGEST), _HELD
        passing[at] = outside.passing((severity[at] > 1) | band_decides[at], bursts)
        stretch[at] = at[outside.stretch]
        dismissed[at] = passing[at] & ~band_decides[at] & _like_noise(outside, baseline, median[at])
        passing &= ~dismissed
    frozen = _frozen(series, baseline, step_s, spared=band_decides | passing)
    passing |= frozen >= 0
    judged = severity, rule, passing, dismissed, stretch, frozen
    return Scan(series, step_s, low, median, high, side, *judged)


def _without_rebounds(
    series: Series, side: Ints, low: Floats, median: Floats, high: Floats, step_s: float
) -> Ints:
    """A slight stray to the other side, just after a lone far one, must not break up a burst."""
    flips = np.flatnonzero((side[2:] * side[1:-1] < 0) & (side[1:-1] != side[:-2])) + 2
    if not len(flips) or persistence_of(series.metric, step_s) == 1:
        return side
    with np.errstate(all="ignore"):
        reach = np.abs(np.where(side > 0, high, low) - median)
        far = np.abs(series.values - median) > tuning.BURST_BANDS * reach
    kept = side.copy()
    kept[flips[far[flips - 1] & ~far[flips]]] = 0
    return kept


def _like_noise(outside: Outside, baseline: Baseline, median: Floats) -> Bools:
    """Whether each sample's stretch has so far stayed within what was dismissed."""
    like = np.zeros(len(median), dtype=bool)
    for side, (far, long) in views.DISMISSED.items():
        if far in baseline.traits:
            values = outside.series.values[outside.index]
            stopped = (median > 0) & (values <= tuning.STOPPED * median)
            beyond = stopped | (np.abs(values - median) > baseline.traits[far])
            longest_s = min(baseline.traits.get(long, np.inf), tuning.LASTING_S)
            within = (latest(beyond) < outside.stretch) & (outside.age_s < longest_s)
            like |= within & (outside.side == side)
    return like


def _band_table(baseline: Baseline) -> Floats:
    """Rows of low, median, high, noise and pinned, with a column for each of the SLOTS."""
    slots = range(SLOTS if baseline.hours else 1)
    bands = [baseline.band(slot % HOURS, slot >= HOURS) for slot in slots]
    table = np.array([(b.low, b.median, b.high, b.noise or 1.0, float(b.pinned)) for b in bands])
    return table.T.repeat(SLOTS // len(bands), axis=1)


def _frozen(series: Series, baseline: Baseline, step_s: float, spared: Bools) -> Ints:
    after_s, times = baseline.traits.get(views.FROZEN_AFTER, 0), series.times
    frozen = np.full(len(series), -1)
    if after_s <= 0 or series.metric.per_run or after_s / step_s >= len(series):
        return frozen
    needed, changed = max(1, round(after_s / step_s)), series.values[1:] != series.values[:-1]
    if len(changed) - np.count_nonzero(changed) < needed:
        return frozen
    since = latest(np.concatenate(([True], changed)))
    at = np.flatnonzero((np.arange(len(series)) - since >= needed) & ~spared)
    at = at[times[at] - times[at - needed] < LOOKBACK_S]
    if series.metric.worse == "high":  # errors that stay at zero are not stuck
        at = at[series.values[at] != 0]
    frozen[at] = since[at]
    return frozen
