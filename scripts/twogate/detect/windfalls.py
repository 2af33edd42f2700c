"""Weekends of extra traffic. A fortnight holds only two, so older ones say which is ordinary."""

import numpy as np

from twogate.base.times import DAY, WEEK
from twogate.detect.timing import local_times
from twogate.detect.tuning import FEW, MOST
from twogate.model.baseline import HOURS, SATURDAY
from twogate.model.series import Bools, Series


def windfalls(series: Series) -> Bools:
    """Whether each sample is of a past weekend that was far busier, for its week, than most."""
    found = np.zeros(len(series), dtype=bool)
    if not len(series) or series.times[-1] - series.times[0] < 2 * WEEK:
        return found
    first = int(series.times.searchsorted(series.times[-1] - FEW * WEEK))
    local = local_times(series.times[first:], series.metric.calendar.zone)
    days = (local // DAY).astype(np.intp) + 3  # the epoch was a Thursday
    days -= days.min() // 7 * 7
    whole = days.max() // 7 * 7  # the last week is not over
    with np.errstate(all="ignore"):  # a day may have no sample
        means = np.bincount(days, series.values[first:]) / np.bincount(days)
        weekdays, weekends = np.hsplit(means[:whole].reshape(-1, 7), [SATURDAY // HOURS])
        shares = weekends.mean(axis=1) / np.median(weekdays, axis=1)
    if len(known := shares[np.isfinite(shares)]) > 2:
        is_busy = np.append(MOST * shares > np.median(known), False)
        found[first:] = is_busy[days // 7] & (days % 7 >= SATURDAY // HOURS)
    return found
