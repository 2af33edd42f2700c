"""Where samples fall in the day and the week, and how far apart they are."""

import numpy as np

from twogate.analysis.baseline import HOURS
from twogate.analysis.detector.ranks import Ints
from twogate.model import Floats, Series
from twogate.times import HOUR, MINUTE

SLOTS = 2 * HOURS  # the hours of a weekday, then those of a weekend day
# The epoch fell on a Thursday, so its third and fourth days were a weekend.
_WEEK = np.array([hour + HOURS * (day in (2, 3)) for day in range(7) for hour in range(HOURS)])
_STEP_OF_ONE_SAMPLE_S = 5 * MINUTE


def step_of(series: Series) -> float:
    """The metric's declared step, or else the median spacing of its samples, in seconds."""
    if series.metric.step_s:
        return series.metric.step_s
    if len(series) < 2:
        return _STEP_OF_ONE_SAMPLE_S
    gaps = np.sort(series.times[1:] - series.times[:-1])
    return float(gaps[(len(gaps) - 1) // 2])


def slots_of(times: Floats) -> Ints:
    """The key in `Baseline.hours` of each time."""
    return _WEEK.take(_hour_of_week(np.floor(times / HOUR)))


def usual_at(times: Floats, medians: Floats, minute: float) -> Floats:
    """A line through the medians of the SLOTS, each of which stands `minute` past its hour."""
    hours = (times - minute * MINUTE) / HOUR
    whole, week = np.floor(hours), medians.take(_WEEK)
    index, slopes = _hour_of_week(whole), np.concatenate((week[1:], week[:1])) - week
    usual: Floats = week.take(index) + slopes.take(index) * (hours - whole)
    return usual


def _hour_of_week(hours: Floats) -> Ints:
    whole = hours.astype(np.intp)
    return whole - whole // len(_WEEK) * len(_WEEK)  # numpy's `%` takes four times as long
