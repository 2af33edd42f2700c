"""Learn a metric's bands and limits from its history."""

import math

import numpy as np

from twogate.analysis.baseline import Band, Baseline, Limit
from twogate.analysis.detector import tuning, views
from twogate.analysis.detector.pattern import Pattern, pattern_of
from twogate.analysis.detector.ranks import Groups, Ints, percentile
from twogate.analysis.detector.rounding import rounded, rounded_band
from twogate.analysis.detector.timing import slots_of, step_of, usual_at
from twogate.model import Floats, Series
from twogate.times import DAY, HOUR, MINUTE

_LEAST_SAMPLES = 3
_SAMPLES_IN_A_DAY = 6  # a sparser metric's "day" is stretched to hold this many
_ORDINARY_DAYS = 3  # a move seen on fewer days than this is not yet ordinary
_LONGEST_FROZEN_S = 12 * HOUR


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
    """Distances come in pairs: above the usual value, then below it."""

    def __init__(self, series: Series, step_s: float) -> None:
        self.metric, self.times, self.step_s = series.metric, series.times, step_s
        self.values = series.values.clip(-views.LARGEST, views.LARGEST)
        self.ordered = np.sort(self.values)
        self.centre = percentile(self.ordered, 50)
        self.slots = slots_of(self.times)
        self.pattern = pattern_of(self.values, self.slots, self.centre)
        self.traits = {views.STEP: float(f"{step_s:.6g}")}

    def percentile_baseline(self, *percents: float) -> Baseline:
        rows = self.pattern.rows
        groups = Groups(self.slots % rows, rows)
        low, high = (
            groups.percentiles(self.values, each, percentile(self.ordered, each))
            for each in percents
        )
        medians = self.pattern.medians[:rows].clip(low, high)
        return self._written(low, Pattern(rows, medians, np.ones(rows)), high, {})

    def baseline(self, cleared: bool) -> Baseline:
        pattern, level = self.pattern, self.values - self.centre
        noise, off, minute = pattern.noise.take(self.slots), level, 0.0
        if pattern.rows > 1:
            hours = self.times / HOUR
            minute = round(float((hours - np.floor(hours)).mean()) * HOUR / MINUTE, 1)
            off = self.values - usual_at(self.times, pattern.medians, minute)
            self.traits[views.MINUTE_PAST] = minute
        seen = views.views_of(self.times, level, off, noise, self.step_s)
        margin = tuning.MARGIN if self.metric.margin is None else self.metric.margin
        pad = tuning.PAD * (percentile(self.ordered, 95) - percentile(self.ordered, 5))
        shown = np.maximum(self._shown(seen), margin * abs(self.centre)) + pad
        sizes = (shown * self._factors(cleared)).tolist()
        limits = {
            name: Limit(rounded(rise), rounded(fall))
            for name, (rise, fall) in zip(views.VIEWS, sizes, strict=True)
        }
        rise, fall = sizes[views.RECORD]
        centre = rounded_band(self.centre - fall, self.centre, self.centre + rise).median
        self.traits[views.CENTRE] = centre
        if frozen_s := self._frozen_after_s():
            self.traits[views.FROZEN_AFTER] = frozen_s
        errors = np.sort(seen[views.JUMP])
        spread = np.multiply(tuning.BAND_SPREAD, (percentile(errors, 95), -percentile(errors, 5)))
        low, high = self._edges(np.maximum(shown[views.HELD], spread + pad))
        return self._written(low, pattern, high, limits)

    def _shown(self, seen: Floats) -> Floats:
        """How far each view has gone: a row for each, from the peaks of the days."""
        firsts = self._first_of_each_day()
        extremes = np.maximum.reduceat(seen, firsts, 1), -np.minimum.reduceat(seen, firsts, 1)
        rises, falls = np.sort(np.maximum(extremes, 0)).tolist()
        # Two outages in a short history would make a drop look typical, so take a lower day.
        return np.array([_from_peaks(rises, 50), _from_peaks(falls, 25)]).T

    def _first_of_each_day(self) -> Ints:
        """Days count back from the newest sample, so that only the oldest is a part of one."""
        times, day_s = self.times, max(DAY, _SAMPLES_IN_A_DAY * self.step_s)
        ends = times[-1] - day_s * np.arange((times[-1] - times[0]) // day_s + 1, 0, -1)
        return np.array(sorted(set(times.searchsorted(ends, side="right").tolist())))

    def _factors(self, cleared: bool) -> Floats:
        fineness = min(max(self.step_s, MINUTE) / (5 * MINUTE), 1)
        abrupt = tuning.ABRUPT * fineness**tuning.FINE_STEP_POWER
        factors = np.empty((len(views.VIEWS), 2))
        factors[views.JUMP] = factors[views.SURGE] = abrupt
        factors[views.RECORD] = tuning.RECORD
        factors[views.HELD] = tuning.HELD_RISE, tuning.HELD_FALL
        factors[views.DRIFT] = tuning.DRIFT
        if cleared:
            factors *= tuning.CLEARED
            factors[views.RECORD] = tuning.RECORD * tuning.CLEARED_RECORD
            factors[views.HELD, 1] = tuning.HELD_FALL
        return factors

    def _frozen_after_s(self) -> float:
        """0 for a metric that ordinarily stands still for too long to tell."""
        still = int(views.repeats(self.values).max())
        after_s = max((2 * still + 3) * self.step_s, tuning.LEAST_FROZEN_S)
        return 0 if self.metric.per_run or after_s > _LONGEST_FROZEN_S else float(round(after_s))

    def _edges(self, widths: Floats) -> tuple[Floats, Floats]:
        """Each row's band holds the whole climb or fall of the usual value through its hour."""
        rows = self.pattern.rows
        medians, noise = self.pattern.medians[:rows], self.pattern.noise[:rows]
        days = medians.reshape(-1, min(rows, DAY // HOUR))
        # In a day of one row, as for a flat metric, each neighbour is the row itself.
        around = np.concatenate((days[:, -1:], days, days[:, :1]), axis=1)
        reach = max(HOUR - self.step_s, 0) / HOUR / 2
        early, late = (reach * (near - days).ravel() for near in (around[:, :-2], around[:, 2:]))
        low = medians + np.minimum(np.minimum(early, late), 0) - noise * widths[1]
        high = medians + np.maximum(np.maximum(early, late), 0) + noise * widths[0]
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
        middle = rounded_band(least, min(max(self.centre, least), most), most).median
        return Baseline(Band(least, middle, most), dict(enumerate(bands)), limits, self.traits)


def _from_peaks(peaks: list[list[float]], held_percent: float) -> list[float]:
    """One distance for each view, from its sorted daily peaks on one side."""
    jump, surge, record, held, drift = peaks
    # Isolated counts never move a median, yet two or three together are no surprise.
    isolated = _typical(jump)
    return [
        math.sqrt(jump[-1] * jump[max(-2, -len(jump))]),
        _typical(surge),
        record[-1],
        _typical(held, held_percent) or isolated,
        math.sqrt(_typical(drift) * drift[-1]) or isolated,
    ]


def _typical(peaks: list[float], percent: float = 50) -> float:
    """Among the sorted peaks of the days on which the view moved at all."""
    moved = len(peaks) - peaks.count(0)
    return percentile(peaks[-max(moved, _ORDINARY_DAYS) :], percent)
