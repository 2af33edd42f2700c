"""Learn a metric's bands and limits from its history."""

import numpy as np

from twogate.analysis.baseline import HOURS, Band, Baseline, Limit
from twogate.analysis.detector import peaks, tuning, views
from twogate.analysis.detector.pattern import Pattern, pattern_of
from twogate.analysis.detector.ranks import Groups, percentile
from twogate.analysis.detector.rounding import rounded_band
from twogate.analysis.detector.timing import grid_of, step_of
from twogate.model import Floats, Series
from twogate.times import DAY, HOUR

_LEAST_SAMPLES = 3


def learn(series: Series, incidents_excluded: bool = False) -> Baseline | None:
    """None with under a day of data. The numbers come rounded as they will be written."""
    times, metric, step_s = series.times, series.metric, step_of(series)
    least = tuning.LEAST_RUNS if metric.per_run else _LEAST_SAMPLES
    if len(series) < least or times[-1] - times[0] + step_s < DAY:
        return None
    history = _History(series, step_s)
    if metric.percentiles:
        return history.percentile_baseline(*metric.percentiles)
    return history.baseline(incidents_excluded)


class _History:
    def __init__(self, series: Series, step_s: float) -> None:
        self.metric, self.times, self.step_s = series.metric, series.times, step_s
        self.values = series.values.clip(-views.LARGEST, views.LARGEST)
        self.ordered = np.sort(self.values)
        self.centre = percentile(self.ordered, 50)
        margin = tuning.MARGIN if self.metric.margin is None else self.metric.margin
        self.floor = margin * abs(self.centre)
        self.grid = grid_of(self.times)
        self.slots = self.grid.slots
        days = len(series) * step_s / DAY
        self.pattern = pattern_of(self.values, self.grid, self.centre, self.floor, days)
        self.traits = {views.STEP: float(f"{step_s:.6g}")}

    def percentile_baseline(self, *percents: float) -> Baseline:
        rows = self.pattern.rows
        groups = Groups(self.slots % rows, rows)
        low, high = groups.percentiles(self.values, percents, self.centre)
        for edge, percent in zip((low, high), percents, strict=True):
            edge[groups.sizes == 0] = percentile(self.ordered, percent)
        medians = self.pattern.medians[:rows].clip(low, high)
        return self._written(low, Pattern(rows, medians, np.ones(rows)), high, {})

    def baseline(self, cleared: bool) -> Baseline:
        pad = tuning.PAD * (percentile(self.ordered, 95) - percentile(self.ordered, 5))
        up, down = peaks.strays_of(self.times, self._views(), self.step_s, self.floor, pad)
        limits = peaks.limits_of(up, down, self.step_s, cleared)
        least, most = float(self.ordered[0]), float(self.ordered[-1])
        self.traits[views.CENTRE] = rounded_band(least, self.centre, most).median
        if not self.metric.per_run:
            self.traits[views.CLIFF] = peaks.least_cliff(down)
            if self.step_s >= HOUR:
                self.traits[views.TOWER] = peaks.least_tower(up, down, cleared)
            if (frozen_s := self._frozen_after_s()) <= tuning.MOST_FROZEN_S:
                self.traits[views.FROZEN_AFTER] = frozen_s
        low, high = self._edges(*peaks.band_widths(up, down))
        return self._written(low, self.pattern, high, limits)

    def _views(self) -> Floats:
        off = level = self.values - self.centre
        if self.pattern.rows > 1:
            # A median of few samples sits closer to those than it will to the next one.
            per_row = len(level) / self.pattern.rows
            off = self._off_the_pattern() * (1 + tuning.OVERFIT / per_row**2)
        noise = self.pattern.noise.take(self.slots)
        return views.views_of(self.times, level, off, noise, self.step_s)

    def _off_the_pattern(self) -> Floats:
        """Traffic glides from hour to hour, while a scheduled job steps: take the better fit."""
        medians = self.pattern.medians
        stepping: Floats = self.values - medians.take(self.slots)
        gliding: Floats = self.values - self.grid.usual(medians)
        if np.square(stepping).sum() <= np.square(gliding).sum():
            return stepping
        self.traits[views.MINUTE_PAST] = self.grid.minute
        return gliding

    def _frozen_after_s(self) -> float:
        changes = np.flatnonzero(
            np.concatenate(([True], self.values[1:] != self.values[:-1], [True]))
        )
        repeats = int((changes[1:] - changes[:-1]).max()) - 1
        return float(round(max((2 * repeats + 3) * self.step_s, tuning.LEAST_FROZEN_S)))

    def _edges(self, above: float, below: float) -> tuple[Floats, Floats]:
        """Each row's band holds the whole climb or fall of the usual value through its hour."""
        rows = self.pattern.rows
        medians, noise = self.pattern.medians[:rows], self.pattern.noise[:rows]
        days = medians.reshape(-1, min(rows, HOURS))
        # In a day of one row, as for a flat metric, each neighbour is the row itself.
        around = np.concatenate((days[:, -1:], days, days[:, :1]), axis=1)
        reach = max(HOUR - self.step_s, 0) / HOUR / 2 if views.MINUTE_PAST in self.traits else 0
        early, late = (reach * (near - days).ravel() for near in (around[:, :-2], around[:, 2:]))
        low = medians + np.minimum(np.minimum(early, late), 0) - noise * below
        high = medians + np.maximum(np.maximum(early, late), 0) + noise * above
        if self.ordered[0] >= 0:  # never negative; and where zero is abnormal, it stays outside
            low = np.maximum(low, np.minimum(percentile(self.ordered, 1), medians) / 2)
        return low, high

    def _written(
        self, low: Floats, pattern: Pattern, high: Floats, limits: dict[str, Limit]
    ) -> Baseline:
        columns = low, pattern.medians[: pattern.rows], high, pattern.noise[: pattern.rows]
        bands = list(map(rounded_band, *(column.tolist() for column in columns)))
        if len(bands) == 1:
            return Baseline(bands[0], {}, limits, self.traits)
        least, most = min(band.low for band in bands), max(band.high for band in bands)
        middle = min(max(rounded_band(least, self.centre, most).median, least), most)
        return Baseline(Band(least, middle, most), dict(enumerate(bands)), limits, self.traits)
