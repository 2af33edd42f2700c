"""Learn bands and limits from history, for a matrix of series at a time. One series is one row."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from twogate.base.times import DAY, HOUR
from twogate.detect import peaks, tuning, views
from twogate.detect.bands import explained_by
from twogate.detect.long_term import records_of
from twogate.detect.pattern import (
    growth_of,
    pattern_of,
    weekday_unseen,
    weekdays_of,
    weekend_unseen,
)
from twogate.detect.ranks import Groups, columns_at, percentile
from twogate.detect.rounding import rounded, rounded_bands
from twogate.detect.timing import (
    SLOT_OF_HOUR,
    Grid,
    grid_of,
    is_weekend,
    local_times,
    on_holiday,
    step_of,
)
from twogate.model import baseline as names
from twogate.model.baseline import HOURS, MONDAY_ROWS, SLOTS, Band, Baseline, Limit
from twogate.model.series import Bools, Floats, Metric, Series

_MATRIX_CELLS = 1 << 17  # measured: smaller matrices repeat work, and larger ones miss the cache


def learn(series: Series) -> Baseline | None:
    return learn_all([series])[0]


def learn_all(histories: Sequence[Series]) -> list[Baseline | None]:
    """A baseline for each; None with under a day of data. Numbers come rounded as when written."""
    histories = [without_holidays(each) for each in histories]
    alike: defaultdict[tuple[Grid, object, type], list[int]] = defaultdict(list)
    for index, each in enumerate(histories):
        metric = each.metric
        if len(each) > 2:
            grid = Grid(each.times, metric.calendar.zone, metric.step_s)
            alike[grid, metric.percentiles, _number_type(each)].append(index)
    learned: dict[int, Baseline] = {}
    for (shared, _, number_type), indexes in alike.items():
        first = histories[indexes[0]]
        if first.times[-1] - first.times[0] + (step_s := step_of(first)) < DAY:
            continue
        grid = grid_of(shared.times, shared.zone, step_s)
        for start in range(0, len(indexes), size := _MATRIX_CELLS // len(first) + 1):
            some = indexes[start : start + size]
            matrix = _Matrix([histories[index] for index in some], grid, number_type)
            learned.update(zip(some, matrix.baselines(), strict=True))
    return [learned.get(index) for index in range(len(histories))]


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


def _number_type(series: Series) -> type:
    """Single precision is twice as fast, and enough where only a move of a tenth matters.

    A large counter, or anything else that varies little beside its level, keeps every digit.
    """
    metric, least, most = series.metric, float(series.values.min()), float(series.values.max())
    size, single = max(most, -least), np.finfo(np.float32)
    is_fine = metric.margin is not None or metric.percentiles or metric.bounds[1] < np.inf
    is_wide = (
        most - least > tuning.MARGIN * size and float(single.eps) < size < float(single.eps) ** -2
    )
    return np.float32 if is_wide and not is_fine else np.float64


class _Matrix:
    """Series with the same times. `values` have growth taken out, and `raw` are as measured."""

    def __init__(self, series: Sequence[Series], grid: Grid, number_type: type) -> None:
        self.metrics, self.grid, self.step_s = [each.metric for each in series], grid, grid.step_s
        self.raw = np.array([each.values for each in series], float)
        self.least, self.most = self.raw.min(axis=1), self.raw.max(axis=1)
        if max(self.most.max(), -self.least.min()) > tuning.LARGEST:
            for each in (self.raw, self.least, self.most):
                each.clip(-tuning.LARGEST, tuning.LARGEST, out=each)
        self.traits = [{names.STEP: float(f"{grid.step_s:.6g}")} for _ in series]
        self._take(self.raw.astype(number_type))
        if not self.metrics[0].percentiles:
            self._take_out_growth()
        is_traffic = np.array([metric.kind == "traffic" for metric in self.metrics])
        self.pattern = pattern_of(self.values, grid, self.centre, self.floor, is_traffic)

    def _take(self, values: Floats) -> None:
        self.values, self.ordered = values, np.sort(values)
        self.centre = percentile(self.ordered, 50)
        self.floor = self._least_moves(self.centre)

    def _least_moves(self, levels: Floats) -> Floats:
        return np.array(list(map(least_move, self.metrics, levels.tolist())))

    def _take_out_growth(self) -> None:
        growing = growth_of(self.raw, self.grid.times, self.grid, self.floor)
        for row, (level, growth) in growing.items():
            self.values[row] = level
            self.traits[row][names.GROWTH] = rounded(growth * DAY)
            self.traits[row][names.GROWTH_FROM] = float(round(self.grid.times[-1]))
        if growing:
            self._take(self.values)

    def baselines(self) -> list[Baseline]:
        if percents := self.metrics[0].percentiles:
            return self._written(self._percentile_bands(percents), {}, {})
        pad = tuning.PAD * (
            percentile(self.ordered, tuning.TAIL) - percentile(self.ordered, 100 - tuning.TAIL)
        )
        off, glides = self._off_the_pattern()
        extra, always = weekdays_of(off, self.grid, self.floor + pad)
        strays = self._strays(off, extra, always, pad)
        self._learn_traits(glides)
        low, high = self._edges(strays.widths, glides)
        bands = self._bands(slice(None), low, self.pattern.medians, high, self.pattern.noise)
        weekdays = {
            row: self._weekday_bands(row, bands[row], extra[row], always[row])
            for row in np.flatnonzero(extra.any(axis=1)).tolist()
        }
        return self._written(bands, weekdays, strays.limits)

    def _percentile_bands(self, percents: tuple[float, float]) -> Floats:
        """The bands of `band = [5, 95]`: plain percentiles of the samples of each row."""
        edges = np.array([percentile(self.ordered, percent) for percent in percents])
        edges = edges[..., None].repeat(SLOTS, axis=2)
        for rows in (HOURS, SLOTS):
            groups, its = Groups(self.grid.slots % rows, rows), self.pattern.rows == rows
            own = groups.percentiles(self.values[its], percents)
            edges[:, its, :rows] = np.where(groups.sizes > 0, own, edges[:, its, :rows])
        low, high = edges
        medians = self.pattern.medians.clip(low, high)
        return self._bands(slice(None), low, medians, high, np.ones_like(low))

    def _off_the_pattern(self) -> tuple[Floats, Bools]:
        """Each sample's distance from its usual value, and in which series that value glides.

        Traffic glides from hour to hour, while a scheduled job steps: each takes the better fit.
        """
        stepping, glides = self.pattern.off, self.pattern.rows > 1
        if not glides.any():
            return stepping, glides
        gliding = self.values - self.grid.usual(self.pattern.medians, self.grid.minute)
        errors = [np.einsum("ij,ij->i", each, each) for each in (gliding, stepping)]
        glides &= errors[0] < errors[1]
        gliding[~glides] = stepping[~glides]
        return gliding, glides

    def _strays(self, off: Floats, extra: Floats, always: Bools, pad: Floats) -> peaks.Strays:
        """How far each series strays on an ordinary day: its weekdays' own levels are taken out."""
        grid, level = self.grid, self.values - self.centre[:, None]
        if (some := extra.any(axis=1)).any():
            shift, fixed = extra[some][:, grid.weekday_hours], always[some][:, grid.weekday_hours]
            left = off[some] - np.where(fixed, shift, explained_by(shift, off[some]))
            left /= _noisier(self.pattern.medians[some][:, grid.slots], shift)
            level[some] += left - off[some]
            off[some] = left
        # A median of few samples sits closer to those than it will to the next one.
        rows, count = self.pattern.rows, len(grid.times)
        per_row = count / (rows * min(1, HOUR / self.step_s))
        off *= np.where(rows > 1, 1 + tuning.OVERFIT / per_row**2, 1).astype(off.dtype)[:, None]
        noise = columns_at(self.pattern.noise, grid.slots)
        seen = views.views_of(grid.times, level, off, noise, self.step_s)
        if self.step_s >= tuning.SLOW_STEP_S:  # a few samples rarely show how far it strays
            seen = views.Views(*np.multiply(seen, 1 + tuning.APART / count))
        margins = np.array([self._least_moves(self.ordered[:, end]) for end in (-1, 0)])
        return peaks.strays_of(grid.times, seen, self.step_s, self.floor, pad, margins)

    def _learn_traits(self, glides: Bools) -> None:
        no_weekend, no_weekday = weekend_unseen(self.grid), weekday_unseen(self.grid)
        frozen_s = self._frozen_after_s()
        least, most = self.ordered[:, [0, -1]].T.astype(float)
        centres = rounded_bands(least, self.centre.astype(float), most)[1].tolist()
        records = records_of(self.grid.times, self.raw, self.metrics)
        for row, traits in enumerate(self.traits):
            if glides[row]:
                traits[names.MINUTE_PAST] = self.grid.minute
            traits[names.CENTRE] = centres[row]
            if frozen_s[row] <= DAY / 2:
                traits[names.FROZEN_AFTER] = float(round(frozen_s[row]))
            if no_weekend and self.pattern.rows[row] < SLOTS:
                traits[names.WEEKEND_UNSEEN] = 1.0
            if no_weekday and self.metrics[row].kind == "traffic":
                traits[names.WEEKDAY_UNSEEN] = 1.0
            traits |= records[row]

    def _frozen_after_s(self) -> Floats:
        """Twice each series' longest stillness, unless that is so rare that it was a fault."""
        width, same = self.raw.shape[1], np.zeros(self.raw.shape, dtype=bool)
        np.equal(self.raw[:, 1:], self.raw[:, :-1], out=same[:, 1:])
        at = np.flatnonzero(same)
        firsts = np.flatnonzero(np.diff(at, prepend=-1) > 1)
        rows, lengths = at[firsts] // width, np.diff(firsts, append=len(at)).astype(float)
        longest, second = np.zeros((2, len(self.raw)))
        np.maximum.at(longest, rows, lengths)
        tops = np.flatnonzero(lengths == longest[rows])
        tops = tops[np.diff(rows[tops], prepend=-1) > 0]
        starts = at[firsts[tops]] % width
        ends = self.grid.times[starts], self.grid.times[starts + lengths[tops].astype(np.intp) - 1]
        lengths[tops[~is_weekend(*ends, self.grid.zone)]] = 0
        np.maximum.at(second, rows, lengths)
        runs = np.array([longest, second])
        limits = np.maximum((2 * runs + tuning.HELD_SAMPLES) * self.step_s, tuning.LEAST_FROZEN_S)
        is_rare = longest * self.step_s > tuning.FAR * limits[1]
        is_fault = is_rare & (longest < tuning.QUARTER * width)
        chosen: Floats = np.where(is_fault, limits[1], limits[0])
        return chosen

    def _edges(self, widths: Floats, glides: Bools) -> tuple[Floats, Floats]:
        """Each hour's band holds the whole climb or fall of the usual value through that hour."""
        medians, noise = self.pattern.medians, self.pattern.noise
        days = medians.reshape(len(medians), 2, HOURS)
        around = np.concatenate((days[..., -1:], days, days[..., :1]), axis=2)
        reach = glides[:, None] * max(HOUR - self.step_s, 0) / HOUR / 2
        early, late = (
            reach * (near - days).reshape(medians.shape)
            for near in (around[..., :-2], around[..., 2:])
        )
        above, below = widths[..., None]
        low = medians + np.minimum(np.minimum(early, late), 0) - noise * below
        high = medians + np.maximum(np.maximum(early, late), 0) + noise * above
        return self._above_zero(slice(None), low, medians), high

    def _weekday_bands(
        self, row: int, bands: Floats, extra: Floats, always: Bools
    ) -> dict[int, Band]:
        """The ordinary band, moved. For a weekly job it still holds the ordinary one as well."""
        hours, its = np.flatnonzero(extra), slice(row, row + 1)
        low, median, high, noise = bands[SLOT_OF_HOUR[hours] % self.pattern.rows[row]].T[:, None]
        extra, always = extra[hours], always[hours]
        wider, moved = _noisier(median, extra), median + extra
        under, over = moved - wider * (median - low), moved + wider * (high - median)
        under = self._above_zero(its, np.where(always, under, np.minimum(under, low)), moved)
        over = np.where(always, over, np.maximum(over, high))
        rows = self._bands(its, under, moved, over, noise * wider)[0].tolist()
        return {MONDAY_ROWS + h: Band(*band) for h, band in zip(hours.tolist(), rows, strict=True)}

    def _above_zero(self, rows: slice, low: Floats, medians: Floats) -> Floats:
        """What was never negative has no negative low, and an abnormal zero stays outside."""
        ordered = self.ordered[rows]
        least = np.minimum(percentile(ordered, 1)[:, None], np.maximum(medians, 0)) / 2
        return np.where(ordered[:, :1] < 0, low, np.maximum(low, least))

    def _bands(
        self, rows: slice, low: Floats, medians: Floats, high: Floats, noise: Floats
    ) -> Floats:
        """Rounded, by series and hour, with low, median, high and noise along the last axis."""
        # Bounds are a guess from the metric's name, and its own samples overrule them.
        least, most = np.array([metric.bounds for metric in self.metrics[rows]]).T
        least = np.where(self.least[rows] >= least, least, -np.inf)[:, None]
        most = np.where(self.most[rows] <= most, most, np.inf)[:, None]
        edges = np.array([np.minimum(low, medians), medians, high], float).clip(least, most)
        return np.stack((*rounded_bands(*edges), noise.astype(float).round(2)), axis=-1)

    def _written(
        self, bands: Floats, weekdays: dict[int, dict[int, Band]], limits: dict[str, Floats]
    ) -> list[Baseline]:
        zone = self.metrics[0].calendar.zone
        labels = {} if zone == "UTC" else {names.ZONE: zone}
        distinct = np.arange(SLOTS) < self.pattern.rows[:, None]
        least = bands[..., 0].min(axis=1, where=distinct, initial=np.inf)
        most = bands[..., 2].max(axis=1, where=distinct, initial=-np.inf)
        middle = rounded_bands(least, self.centre.astype(float), most)[1].clip(least, most)
        pooled = map(Band, least.tolist(), middle.tolist(), most.tolist())
        sizes = {name: pair.T.tolist() for name, pair in limits.items()}
        baselines = []
        for row, (whole, count) in enumerate(zip(pooled, self.pattern.rows.tolist(), strict=True)):
            own = list(map(Band, *bands[row, :count].T.tolist()))
            hours = dict(enumerate(own if count > 1 else ())) | weekdays.get(row, {})
            its = {name: Limit(*map(rounded, both[row])) for name, both in sizes.items()}
            whole = whole if count > 1 else own[0]
            baselines.append(Baseline(whole, hours, its, self.traits[row], labels=labels))
        return baselines


def _noisier(usual: Floats, extra: Floats) -> Floats:
    """Three times the load comes with about three times the noise."""
    with np.errstate(all="ignore"):
        return np.where(usual > 0, (usual + extra) / usual, 1).clip(1, tuning.FEW)
