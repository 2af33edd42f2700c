"""Learn a metric's bands and limits from its history."""

import math

import numpy as np

from twogate.analysis.baseline import HOURS, Band, Baseline, Limit
from twogate.analysis.detector.ranks import Groups, Ints, percentile
from twogate.analysis.detector.timing import SLOTS, slots_of, step_of
from twogate.analysis.detector.views import (
    CENTRE,
    HELD,
    LARGEST,
    REACH_S,
    STEP,
    STILL,
    VIEWS,
    stillness,
    views_of,
)
from twogate.model import Floats, Series
from twogate.times import DAY, HOUR

MARGIN = 0.10
PAD = 0.05


def learn(series: Series, incidents_excluded: bool = False) -> Baseline | None:
    """None when there is under a day of data. Numbers come rounded as they will be written."""
    times, metric, step_s = series.times, series.metric, step_of(series)
    if len(series) < (8 if metric.per_run else 3) or times[-1] - times[0] + step_s < DAY:
        return None
    values = series.values.clip(-LARGEST, LARGEST)
    ordered, slots = np.sort(values), slots_of(times)
    centre = percentile(ordered, 50)
    medians, noise, rows = _schedule(values, slots, centre)
    traits = {STEP: float(f"{step_s:.6g}")}
    limits = {}
    if metric.percentiles:
        groups = Groups(slots % rows, rows)
        low, high = (
            np.nan_to_num(groups.percentiles(values, p), nan=percentile(ordered, p))
            for p in metric.percentiles
        )
        medians = medians[:rows].clip(low, high)
    else:
        views = views_of(times, values, medians[slots], noise[slots], centre, step_s)
        margin = MARGIN if metric.margin is None else metric.margin
        pad = PAD * (percentile(ordered, 95) - percentile(ordered, 5))
        sizes = np.maximum(_ordinary(times, views), margin * abs(centre)) + pad
        sizes *= 1.33 if incidents_excluded else 1
        limits = {
            name: Limit(float(f"{rise:.4g}"), float(f"{fall:.4g}"))
            for name, (rise, fall) in zip(VIEWS, sizes.tolist(), strict=True)
        }
        low, high = medians - noise * sizes[HELD, 1], medians + noise * sizes[HELD, 0]
        if ordered[0] >= 0:
            low = np.maximum(low, min(ordered[0], medians.min()) / 2)
        traits[CENTRE] = _band(centre - sizes[0, 1], centre, centre + sizes[0, 0], 1).median
        still_s = max(2 * float(stillness(times, values).max()) + 5 * step_s, HOUR)
        if still_s <= REACH_S and not metric.per_run:
            traits[STILL] = float(math.ceil(still_s))
    bands = [_band(low[i], medians[i], high[i], noise[i]) for i in range(rows)]
    if rows == 1:
        return Baseline(bands[0], {}, limits, traits)
    pooled = _band(min(b.low for b in bands), centre, max(b.high for b in bands), 1)
    return Baseline(pooled, dict(enumerate(bands)), limits, traits)


def _schedule(values: Floats, slots: Ints, centre: float) -> tuple[Floats, Floats, int]:
    hours = slots % HOURS
    groups = Groups(hours, HOURS)
    flat = np.full(SLOTS, centre), np.ones(SLOTS), 1
    if np.sort(groups.sizes)[4] < 2:
        return flat
    medians, rows = np.tile(np.nan_to_num(groups.percentiles(values), nan=centre), 2), HOURS
    off = np.abs(values - medians[slots])
    split = Groups(slots, SLOTS)
    if split.sizes[HOURS:].min() >= 2 and split.sizes[:HOURS].min() >= 4:
        apart, cap = split.percentiles(values), percentile(np.sort(off), 90)
        off_apart = np.abs(values - apart[slots])
        if np.minimum(off_apart, cap).sum() < 0.8 * np.minimum(off, cap).sum():
            medians, off, rows = apart, off_apart, SLOTS
    if off.sum() >= 0.95 * np.abs(values - centre).sum():
        return flat
    spread = np.nan_to_num(groups.percentiles(off))
    spread = spread + np.roll(spread, 1) + np.roll(spread, -1)
    noise = 0.5 + 0.5 * spread / spread.mean() if spread.any() else np.ones(HOURS)
    return medians, np.tile(noise.round(2), 2), rows


def _ordinary(times: Floats, views: Floats) -> Floats:
    days = (times / DAY).astype(np.intp)
    firsts = np.flatnonzero(np.diff(days, prepend=-1))
    sizes = np.zeros((len(views), 2))
    for column, signed in enumerate((views, -views)):
        peaks = np.sort(np.maximum.reduceat(signed, firsts, axis=1), axis=1)
        for row, ordered in enumerate(np.sort(signed, axis=1)):
            if len(moved := peaks[row][peaks[row] > 0]):
                typical, often = percentile(moved, 50), percentile(ordered, 99)
                sizes[row, column] = np.cbrt(
                    [often if often > 0 else typical, typical, moved[-1]]
                ).prod()
    return sizes


def _band(low: float, median: float, high: float, noise: float) -> Band:
    width = high - low or abs(median) or 1
    places = max(
        3 - math.floor(math.log10(abs(median) or width)), 2 - math.floor(math.log10(width))
    )
    unit = 10.0**-places
    down, up = round(float(low), places), round(float(high), places)
    return Band(
        (round(down - unit, places) if down > low else down) + 0.0,
        round(float(median), places) + 0.0,
        (round(up + unit, places) if up < high else up) + 0.0,
        float(noise),
    )
