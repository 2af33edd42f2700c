"""Judge every sample by a baseline's written numbers, using no later sample."""

from dataclasses import dataclass

import numpy as np

from twogate.analysis.baseline import HOURS, Baseline
from twogate.analysis.detector.ranks import Ints
from twogate.analysis.detector.timing import SLOTS, slots_of, step_of
from twogate.analysis.detector.views import (
    CENTRE,
    LARGEST,
    REACH_S,
    SLOW,
    STEP,
    STILL,
    VIEWS,
    stillness,
    views_of,
)
from twogate.model import Bools, Floats, Series
from twogate.times import HOUR

LASTING_S = 12 * HOUR
LOOKBACK_S = LASTING_S + 2 * REACH_S


@dataclass(frozen=True, eq=False)
class Scan:
    """Each array has one entry for each sample of `series`."""

    series: Series
    step_s: float
    low: Floats
    median: Floats
    high: Floats
    side: Ints  # -1 below the band, 0 inside it, 1 above
    severity: Floats  # over 1: further than the metric strays on an ordinary day
    passing: Bools  # passes the baseline gate, by being outside the band or frozen
    frozen: Bools
    stretch: Ints  # the index at which this sample's stretch began; -1 if it is in none


def scan(series: Series, baseline: Baseline) -> Scan:
    times, metric = series.times, series.metric
    values = series.values.clip(-LARGEST, LARGEST)
    step_s = metric.step_s or max(baseline.traits.get(STEP, 0), 0) or step_of(series)
    bands = [baseline.band(slot % HOURS, slot >= HOURS) for slot in range(SLOTS)]
    table = np.array([(b.low, b.median, b.high, b.noise or 1, b.pinned) for b in bands])
    low, median, high, noise, pinned = table.T[:, slots_of(times)]
    side = (series.values > high).astype(np.intp) - (series.values < low)
    index = np.arange(len(series))
    alone = (pinned > 0) | bool(metric.percentiles) | any(v not in baseline.limits for v in VIEWS)
    with np.errstate(all="ignore"):
        severity = np.nan_to_num((values - median) / (np.where(side > 0, high, low) - median))
        if not alone.all():
            centre = baseline.traits.get(CENTRE, baseline.pooled.median)
            views = views_of(times, values, median, noise, centre, step_s)
            limits = np.array([(baseline.limits[v].rise, baseline.limits[v].fall) for v in VIEWS])
            ratios = np.nan_to_num(
                np.abs(views / np.where(views > 0, limits[:, :1], limits[:, 1:]))
            )
            size = np.maximum(ratios[:SLOW].mean(axis=0) / 1.35, ratios[SLOW] / 2.7)
            severity = np.where(alone, severity, size)
        severity = np.minimum(np.abs(severity), 1000)
    needed = metric.persistence or (1 if step_s >= HOUR and not metric.per_run else 2)
    joined = np.zeros(len(series), dtype=bool)
    joined[1:] = side[1:] == side[:-1]
    if not metric.per_run:
        joined[1:] &= np.diff(times) <= max(REACH_S, 2 * step_s)
    first = np.maximum.accumulate(np.where(joined, 0, index))
    deep = (side < 0) & (values < 0.7 * median) & ((values < 2 * low - median) | (values == 0))
    cliff = index - np.maximum.accumulate(np.where(deep, -1, index)) >= 3
    large = np.maximum.accumulate(np.where((severity > 1) | alone | cliff, index, -1))
    sized = (large >= first) & (times - times[large] <= LASTING_S)
    lasting = times - times[first] >= LASTING_S
    passing = (side != 0) & (index - first + 1 >= needed) & (sized | lasting)
    frozen = np.zeros(len(series), dtype=bool)
    stretch = np.where(side != 0, first, -1)
    if STILL in baseline.traits and not metric.per_run:
        still = stillness(times, values)
        frozen = (still >= max(baseline.traits[STILL], step_s)) & ~alone & ~passing
        stretch = np.where(frozen, times.searchsorted(times - still - 1e-3), stretch)
    return Scan(
        series, step_s, low, median, high, side, severity, passing | frozen, frozen, stretch
    )
