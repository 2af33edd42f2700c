"""Learn a metric's bands and limits from its history."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from twogate.base.times import DAY, HOUR
from twogate.detect import peaks, tuning, views
from twogate.detect.bands import explained_by
from twogate.detect.pattern import (
    Weekdays,
    pattern_of,
    weekday_unseen,
    weekdays_of,
    weekend_unseen,
    without_growth,
)
from twogate.detect.ranks import Groups, percentile
from twogate.detect.rounding import rounded, rounded_band
from twogate.detect.timing import SLOT_OF_HOUR, grid_of, local_times, on_holiday, step_of
from twogate.model import baseline as names
from twogate.model.baseline import HOURS, MONDAY_ROWS, Band, Baseline, Limit
from twogate.model.series import Floats, Metric, Series

_LEAST_SAMPLES = 3


def learn(series: Series, incidents_excluded: bool = False) -> Baseline | None:
    """None with under a day of data. The numbers come rounded as they will be written."""
    metric, step_s = series.metric, step_of(series)
    series = without_holidays(series)
    least = tuning.LEAST_RUNS if metric.per_run else _LEAST_SAMPLES
    if len(series) < least or series.times[-1] - series.times[0] + step_s < DAY:
        return None
    history = _History(series, step_s)
    if metric.percentiles:
        return history.percentile_baseline(*metric.percentiles)
    return history.baseline()


def learn_all(histories: Sequence[Series]) -> list[Baseline | None]:
    return [learn(each) for each in histories]


def least_move(metric: Metric, level: float) -> float:
    """The smallest move that matters. For 99.95% it is a share of the 0.05 that is missing."""
    margin = tuning.MARGIN if metric.margin is None else metric.margin
    return margin * min(abs(level), abs(metric.bounds[1] - level))


def without_holidays(series: Series) -> Series:
    calendar = series.metric.calendar
    if not (calendar.holidays or calendar.dates):
        return series
    ordinary = ~on_holiday(local_times(series.times, calendar.zone), calendar)
    return replace(series, times=series.times[ordinary], values=series.values[ordinary])


class _History:
    """`values` are the samples with growth taken out; `raw` are as they were measured."""

    def __init__(self, series: Series, step_s: float) -> None:
        self.metric, self.times, self.step_s = series.metric, series.times, step_s
        self.grid = grid_of(self.times, self.metric.calendar.zone, step_s)
        self.slots, self.raw = self.grid.slots, series.values.clip(-tuning.LARGEST, tuning.LARGEST)
        self.traits = {names.STEP: float(f"{step_s:.6g}")}
        self._take(self.raw)
        if not (self.metric.per_run or self.metric.percentiles):
            level, growth = without_growth(self.times, self.raw, self.grid, self.floor)
            if growth:
                self._take(level)
                self.traits[names.GROWTH] = rounded(growth * DAY)
                self.traits[names.GROWTH_FROM] = float(round(self.times[-1]))
        self.pattern = pattern_of(self.values, self.grid, self.centre, self.floor)

    def _take(self, values: Floats) -> None:
        self.values, self.ordered = values, np.sort(values)
        self.centre = percentile(self.ordered, 50)
        self.floor = least_move(self.metric, self.centre)

    def percentile_baseline(self, *percents: float) -> Baseline:
        rows = self.pattern.rows
        groups = Groups(self.slots % rows, rows)
        low, high = groups.percentiles(self.values, percents, self.centre)
        for edge, percent in zip((low, high), percents, strict=True):
            edge[groups.sizes == 0] = percentile(self.ordered, percent)
        medians = self.pattern.medians[:rows].clip(low, high)
        return self._written(self._bands(low, medians, high, np.ones(rows)), {}, {})

    def baseline(self) -> Baseline:
        per_run, step_s = self.metric.per_run, self.step_s
        pad = tuning.PAD * (percentile(self.ordered, 95) - percentile(self.ordered, 5))
        off, noise = self._off_the_pattern(), self.pattern.noise.take(self.slots)
        weekdays = None if per_run else weekdays_of(off, self.grid, self.floor + pad)
        values = self.values
        if weekdays:  # the limits are those of an ordinary day
            usual, off = values - off, self._off_the_weekdays(off, weekdays)
            values = usual + off
        if self.pattern.rows > 1:
            # A median of few samples sits closer to those than it will to the next one.
            per_row = len(off) / min(self.pattern.rows, self.pattern.rows * HOUR / step_s)
            off = off * (1 + tuning.OVERFIT / per_row**2)
        seen = views.views_of(self.times, values - self.centre, off, noise, step_s)
        if step_s >= tuning.SLOW_STEP_S and not per_run:
            seen = views.Views(*np.multiply(seen, 1 + tuning.FEW_SAMPLES / len(values)))
        least, most = float(self.ordered[0]), float(self.ordered[-1])
        margins = np.array([least_move(self.metric, most), least_move(self.metric, least)])
        strays = peaks.strays_of(self.times, seen, step_s, self.floor, pad, margins)
        limits = {name: Limit(*map(rounded, pair.tolist())) for name, pair in strays.limits.items()}
        self.traits[names.CENTRE] = rounded_band(least, self.centre, most).median
        if not per_run:
            self._learn_traits()
        low, high = self._edges(*strays.widths.tolist())
        rows = self.pattern.rows
        bands = self._bands(low, self.pattern.medians[:rows], high, self.pattern.noise[:rows])
        return self._written(bands, self._weekday_bands(bands, weekdays), limits)

    def _learn_traits(self) -> None:
        if (frozen_s := self._frozen_after_s()) <= tuning.MOST_FROZEN_S:
            self.traits[names.FROZEN_AFTER] = frozen_s
        if weekend_unseen(self.grid, self.pattern):
            self.traits[names.WEEKEND_UNSEEN] = 1.0
        if self.metric.kind == "traffic" and weekday_unseen(self.grid):
            self.traits[names.WEEKDAY_UNSEEN] = 1.0

    def _off_the_pattern(self) -> Floats:
        """Traffic glides from hour to hour, while a scheduled job steps: take the better fit."""
        if self.pattern.rows == 1:
            return self.values - self.centre
        medians = self.pattern.medians
        stepping: Floats = self.values - medians.take(self.slots)
        gliding: Floats = self.values - self.grid.usual(medians)
        if np.square(stepping).sum() <= np.square(gliding).sum():
            return stepping
        self.traits[names.MINUTE_PAST] = self.grid.minute
        return gliding

    def _off_the_weekdays(self, off: Floats, weekdays: Weekdays) -> Floats:
        hours = self.grid.weekday_hours
        extra = weekdays.extra.take(hours)
        partly = explained_by(extra, off)
        explained = np.where(weekdays.always.take(hours), extra, partly)
        left: Floats = (off - explained) / _noisier(self.pattern.medians.take(self.slots), extra)
        return left

    def _weekday_bands(self, bands: list[Band], weekdays: Weekdays | None) -> dict[int, Band]:
        """The ordinary band, moved. For a weekly job it still holds the ordinary one as well."""
        if weekdays is None:
            return {}
        hours = np.flatnonzero(weekdays.extra)
        low, median, high, noise = np.array(bands)[SLOT_OF_HOUR[hours] % len(bands), :4].T
        extra, always = weekdays.extra[hours], weekdays.always[hours]
        wider, moved = _noisier(median, extra), median + extra
        under, over = moved - wider * (median - low), moved + wider * (high - median)
        under = self._above_zero(np.where(always, under, np.minimum(under, low)), moved)
        over = np.where(always, over, np.maximum(over, high))
        rows = self._bands(under, moved, over, (noise * wider).round(2))
        return dict(zip((MONDAY_ROWS + hours).tolist(), rows, strict=True))

    def _frozen_after_s(self) -> float:
        changes = np.flatnonzero(np.concatenate(([True], self.raw[1:] != self.raw[:-1], [True])))
        repeats = int((changes[1:] - changes[:-1]).max()) - 1
        return float(round(max((2 * repeats + 3) * self.step_s, tuning.LEAST_FROZEN_S)))

    def _edges(self, above: float, below: float) -> tuple[Floats, Floats]:
        """Each row's band holds the whole climb or fall of the usual value through its hour."""
        rows = self.pattern.rows
        medians, noise = self.pattern.medians[:rows], self.pattern.noise[:rows]
        days = medians.reshape(-1, min(rows, HOURS))
        # In a day of one row, as for a flat metric, each neighbour is the row itself.
        around = np.concatenate((days[:, -1:], days, days[:, :1]), axis=1)
        reach = max(HOUR - self.step_s, 0) / HOUR / 2 if names.MINUTE_PAST in self.traits else 0
        early, late = (reach * (near - days).ravel() for near in (around[:, :-2], around[:, 2:]))
        low = medians + np.minimum(np.minimum(early, late), 0) - noise * below
        high = medians + np.maximum(np.maximum(early, late), 0) + noise * above
        return self._above_zero(low, medians), high

    def _above_zero(self, low: Floats, medians: Floats) -> Floats:
        """What was never negative has no negative low, and an abnormal zero stays outside."""
        if self.ordered[0] < 0:
            return low
        least: Floats = np.minimum(percentile(self.ordered, 1), medians.clip(0)) / 2
        return np.maximum(low, least)

    def _bands(self, low: Floats, medians: Floats, high: Floats, noise: Floats) -> list[Band]:
        # Bounds are a guess from the metric's name, and its own samples overrule them.
        least, most = self.metric.bounds
        least = least if self.raw.min() >= least else -np.inf
        most = most if self.raw.max() <= most else np.inf
        columns = np.array([np.minimum(low, medians), medians, high]).clip(least, most)
        return list(map(rounded_band, *columns.tolist(), noise.tolist()))

    def _written(
        self, bands: list[Band], weekdays: dict[int, Band], limits: dict[str, Limit]
    ) -> Baseline:
        zone = self.metric.calendar.zone
        labels = {} if zone == "UTC" else {names.ZONE: zone}
        if len(bands) == 1:
            return Baseline(bands[0], weekdays, limits, self.traits, labels=labels)
        least, most = min(band.low for band in bands), max(band.high for band in bands)
        middle = min(max(rounded_band(least, self.centre, most).median, least), most)
        hours = dict(enumerate(bands)) | weekdays
        return Baseline(Band(least, middle, most), hours, limits, self.traits, labels=labels)


def _noisier(usual: Floats, extra: Floats) -> Floats:
    """Three times the load comes with about three times the noise."""
    times = np.divide(usual + extra, usual, out=np.ones(len(extra)), where=usual > 1e-100)
    return times.clip(1, tuning.NOISIEST)
